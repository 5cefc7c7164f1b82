//! `recover` and `discard`: put a retained PersistentVolume that has lost its PVC back to use, or let it go.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client};
use miette::{Result, miette};

use super::edits::Consent;
use super::flags::parse_name;
use super::kubectl::{Kubectl, failed};
use crate::api::FoundationDBCluster;
use crate::cluster::member::list;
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
    let volumes = Reader { client, names: names.clone(), note: &drop }.volumes(&snapshot).await?;
    let mut volumes = volumes.map_err(|words| miette!("could not list volumes: {words}"))?;
    if let Some(wanted) = options.cluster_id.as_deref() {
        let ids = BTreeSet::from_iter(volumes.values().filter_map(volume::cluster_id));
        if !ids.contains(wanted) {
            return Err(miette!("no volume of {names} has the cluster ID {wanted:?}; they have: {}", list(ids)));
        }
        volumes.retain(|_, one| volume::cluster_id(one) == Some(wanted));
    }
    snapshot.volumes = Ok(volumes);
    snapshot.record = get::<ConfigMap>(client, &names, names.record()).await?.as_ref().map(Record::read);
    Ok(snapshot)
}

pub async fn recover(kubectl: &Kubectl, options: &Options) -> Result<()> {
    let client = kubectl.reader();
    let snapshot = read(&client, &kubectl.namespace, options).await?;
    let names = snapshot.names();
    let has_ca = get::<Secret>(&client, names, names.ca()).await?.is_some();
    let recovery = recovery::plan(&snapshot, has_ca)?;
    if recovery.writes.is_empty() {
        say(format!("Every volume of {names} has its claim, so there is nothing to recover."));
        return Ok(());
    }
    // A user who may not read the namespace learns that it is missing from the first write.
    if let Ok(None) = Api::<Namespace>::all(client).get_opt(&names.namespace).await {
        let help = format!("The volumes are there. First run: kubectl create namespace {}", names.namespace);
        return Err(miette!(help = help, "namespace {} does not exist", names.namespace));
    }
    say(format!("For {names}, this will\n{}", bullets(&recovery.steps).trim_end()));
    options.consent.get("It deletes nothing.")?;
    for write in &recovery.writes {
        kubectl.write(write).await?;
    }
    say(format!("Done. With its manifest applied, {names} starts on those volumes."));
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
    let mut question = format!("These volumes of {names} get their own reclaim policy back:\n{}", bullets(fates));
    question += "Delete DESTROYS the data. With any policy, `kubectl fdb recover` no longer finds them.";
    if snapshot.claims.values().all(|claim| !names.owns(&claim.metadata)) {
        question += " No claim is left, so they may be the database's only copy.";
    }
    options.consent.get(&question)?;
    for one in volumes {
        kubectl.write(&give_back(one).if_unchanged(one)).await?;
        say(format!("{} is no longer retained for {names}.", one.name_any()));
    }
    Ok(())
}
