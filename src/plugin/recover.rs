//! `recover` and `discard`: the two ends of a retained volume that has lost its claim.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client};
use miette::{Result, miette};

use super::edits::Consent;
use super::kubectl::{Kubectl, failed, parse_name};
use crate::api::FoundationDBCluster;
use crate::cluster::observe::official::get;
use crate::cluster::observe::{Reader, by_name};
use crate::cluster::plan::give_back;
use crate::cluster::record::Record;
use crate::cluster::recovery;
use crate::cluster::resources::volume;
use crate::cluster::snapshot::{Cluster, Settings, Snapshot};
use crate::terminal::{bullets, say};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The FoundationDBCluster's name. The resource itself need not exist.
    #[arg(value_name = "CLUSTER", value_parser = parse_name)]
    name: String,
    /// Only the volumes with this label foundationdb.org/cluster-id, where several databases have had the name.
    #[arg(long, value_name = "ID")]
    cluster_id: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

async fn read(client: &Client, namespace: &str, options: &Options) -> Result<Snapshot> {
    let kind = ApiResource::erase::<FoundationDBCluster>(&());
    let stored = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind).get_opt(&options.name).await;
    let stored = stored.map_err(|error| failed("read the cluster", error))?;
    let resource = stored.unwrap_or_else(|| DynamicObject::new(&options.name, &kind).within(namespace));
    let mut snapshot = Snapshot::new(Cluster::parse(&resource), Settings::default(), Timestamp::now(), String::new());
    let names = snapshot.names().clone();
    let claims = Api::namespaced(client.clone(), namespace).list(&ListParams::default()).await;
    snapshot.claims = by_name(claims.map_err(|error| failed("list claims", error))?);
    let mut volumes = Reader { client, names: names.clone(), note: &drop }.volumes(&snapshot).await?;
    if let Ok(found) = &mut volumes {
        found.retain(|_, one| options.cluster_id.is_none() || volume::cluster_id(one) == options.cluster_id.as_deref());
    }
    snapshot.volumes = Ok(volumes.map_err(|words| miette!("could not list volumes: {words}"))?);
    snapshot.record = get::<ConfigMap>(client, &names, names.record()).await?.as_ref().map(Record::read);
    Ok(snapshot)
}

pub async fn recover(kubectl: &Kubectl, options: &Options) -> Result<()> {
    let client = kubectl.reader();
    let snapshot = read(&client, &kubectl.namespace, options).await?;
    let names = snapshot.names();
    let has_ca = get::<Secret>(&client, names, names.ca()).await?.is_some();
    let recovery = recovery::plan(&snapshot, has_ca)?;
    options.consent.get(&format!("For {names}, this will\n{}", bullets(&recovery.steps).trim_end()))?;
    for write in &recovery.writes {
        kubectl.write(write).await?;
    }
    say(format!("Done. The operator starts {names} on them once its manifest is applied."));
    Ok(())
}

pub async fn discard(kubectl: &Kubectl, options: &Options) -> Result<()> {
    let snapshot = read(&kubectl.reader(), &kubectl.namespace, options).await?;
    let (names, volumes) = (snapshot.names(), recovery::discardable(&snapshot)?);
    if volumes.is_empty() {
        say(format!("No retained volume of {names} has lost its claim, so nothing was changed."));
        return Ok(());
    }
    let fates = volumes.iter().map(|one| {
        let claim = volume::claim_name(one, names).map_or("", String::as_str);
        format!("{}, of claim {claim}: {}", one.name_any(), volume::own_policy(one))
    });
    let question = format!("These volumes of {names} get their own reclaim policy back. Delete DESTROYS the data.");
    options.consent.get(&format!("{question}\n{}", bullets(fates).trim_end()))?;
    for one in volumes {
        kubectl.write(&give_back(one).if_unchanged(one)).await?;
        say(format!("{} is no longer retained for {names}.", one.name_any()));
    }
    Ok(())
}
