//! `link`: gives each site the others' roots and the database's connection string. No private key is read.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{ObjectMeta, Patch, PatchParams};
use miette::{IntoDiagnostic, Result, miette};
use serde_json::{Value, json};

use super::flags::{Flags, parse_name};
use super::kubectl::{Kubectl, failed};
use super::resource::Seen;
use crate::api::tls::BundleKind;
use crate::api::{ClusterSpec, FoundationDBCluster};
use crate::cluster::desired::non_empty;
use crate::cluster::names::{CREATE_ANNOTATION, annotation};
use crate::cluster::resources::config_map;
use crate::reconcile::Write;
use crate::terminal::say;
use crate::tls::{Roots, read_roots};

/// The key that `caBundleRef` reads. It has the roots of all the other keys, which are one for each site.
const ALL_ROOTS: &str = "ca.crt";
const CREATION_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Each site, as NAMESPACE/CLUSTER, with @CONTEXT after it if it is in another Kubernetes cluster.
    #[arg(value_name = "SITE", num_args = 2.., required = true, value_parser = parse_address)]
    sites: Vec<Address>,
    /// If the sites have no database yet, have one of them create it.
    #[arg(long)]
    create: bool,
    /// Print the objects, to commit for GitOps, in place of applying them.
    #[arg(long)]
    print: bool,
}

#[derive(Clone, Debug)]
struct Address {
    given: String,
    namespace: String,
    cluster: String,
    context: Option<String>,
}

fn parse_address(text: &str) -> Result<Address, &'static str> {
    let (names, context) = text.split_once('@').map_or((text, None), |(names, context)| (names, Some(context.into())));
    let (namespace, cluster) =
        names.split_once('/').ok_or("it must be NAMESPACE/CLUSTER or NAMESPACE/CLUSTER@CONTEXT")?;
    Ok(Address { given: text.into(), namespace: parse_name(namespace)?, cluster: parse_name(cluster)?, context })
}

struct Site {
    given: String,
    kubectl: Kubectl,
    seen: Seen,
    spec: ClusterSpec,
    /// `None` if it does not use TLS, or its files are hand-wired.
    roots: Option<Roots>,
}

impl Site {
    async fn read(flags: &Flags, Address { given, namespace, cluster, context }: &Address) -> Result<Self> {
        let kubectl = Kubectl::new(&flags.in_place(context.as_deref(), namespace))?;
        let seen = Seen::find(&kubectl, Some(cluster)).await?;
        let spec = seen.cluster.spec.clone()?;
        if !seen.cluster.desired.as_ref().is_some_and(|desired| desired.is_site()) {
            let help = "docs/regions.md has the layouts. `kubectl fdb status` shows what is wrong with its manifest.";
            return Err(miette!(
                help = help,
                "{given} is no site: it has no regions, and is not one data hall or zone"
            ));
        }
        let mut site = Self { given: given.clone(), kubectl, seen, spec, roots: None };
        let tls = site.seen.cluster.status.tls.as_ref();
        if tls.is_none_or(|tls| tls.source.as_ref().is_some_and(|source| source != "HandWired")) {
            let name = site.seen.names().roots();
            let pem = site.config_map(&name).await?.and_then(|map| map.data?.remove(ALL_ROOTS)).unwrap_or_default();
            let help =
                "Its operator writes that once it has certificates. `kubectl fdb status` says what it waits for.";
            let none = |_| miette!(help = help, "{given} has no roots in ConfigMap {name} yet");
            site.roots = Some(Roots(read_roots(pem.as_bytes()).map_err(none)?));
        }
        Ok(site)
    }

    async fn config_map(&self, name: &str) -> Result<Option<ConfigMap>> {
        let found = Api::<ConfigMap>::namespaced(self.kubectl.reader(), &self.kubectl.namespace).get_opt(name).await;
        found.map_err(|error| failed(&format!("read ConfigMap {name} of {}", self.given), error))
    }

    async fn patch(&self, change: Value) -> Result<()> {
        let api = Api::<FoundationDBCluster>::namespaced(self.kubectl.client.clone(), &self.kubectl.namespace);
        let patched =
            api.patch_metadata(&self.seen.names().cluster, &PatchParams::default(), &Patch::Merge(change)).await;
        patched.map(drop).map_err(|error| failed(&format!("change {}", self.given), error))
    }

    fn name(&self) -> &str {
        self.spec.process_group_id_prefix.as_deref().unwrap_or_default()
    }

    fn bundle_name(&self) -> String {
        self.seen.names().with("other-roots")
    }

    /// The ConfigMap with the other sites' roots. Those of a site that is not named this time stay in it.
    async fn bundle(&self, all: &[Site]) -> Result<Option<ConfigMap>> {
        let others = all.iter().filter(|other| other.name() != self.name());
        let theirs = BTreeMap::from_iter(
            others.filter_map(|it| Some((format!("site-{}.crt", it.name()), it.roots.as_ref()?.pem()))),
        );
        if self.roots.is_none() || theirs.is_empty() {
            return Ok(None);
        }
        let (name, namespace) = (self.bundle_name(), Some(self.kubectl.namespace.clone()));
        let in_use = self.spec.tls.as_ref().and_then(|tls| tls.ca_bundle_ref.as_ref());
        if let Some(other) = in_use.filter(|it| (it.kind, &it.name) != (BundleKind::ConfigMap, &name)) {
            let help = format!(
                "Move those roots to spec.trustedCAs. Or add each site's ConfigMap <cluster>-roots to {} yourself.",
                other.name
            );
            return Err(miette!(help = help, "{} has a spec.tls.caBundleRef of its own", self.given));
        }
        let blank =
            || config_map(ObjectMeta { name: Some(name.clone()), namespace, ..ObjectMeta::default() }, [].into());
        let mut bundle = self.config_map(&name).await?.unwrap_or_else(blank);
        let entries = bundle.data.get_or_insert_default();
        entries.remove(ALL_ROOTS);
        entries.extend(theirs);
        entries.insert(ALL_ROOTS.into(), entries.values().map(|pem| format!("{}\n", pem.trim_end())).collect());
        Ok(Some(bundle))
    }

    /// What to add to its spec. The first site gets the seed too, so that its manifest never creates a second database.
    fn additions(&self, has_bundle: bool, seed: Option<&str>) -> Value {
        let mut spec = json!({});
        if has_bundle {
            spec["tls"] = json!({"caBundleRef": {"kind": "ConfigMap", "name": self.bundle_name()}});
        }
        let has_one =
            non_empty(&self.spec.seed_connection_string).filter(|_| self.seen.cluster.status.configured == Some(true));
        if let Some(seed) = has_one.or(seed).filter(|_| self.spec.restore_from.is_none()) {
            spec["seedConnectionString"] = json!(seed);
        }
        spec
    }
}

/// The connection string of the one database that the sites run. `None` if none has created it yet.
fn seed(sites: &[Site]) -> Result<Option<&str>> {
    let serving = || sites.iter().filter(|site| site.seen.cluster.status.is("Available"));
    let strings =
        BTreeSet::from_iter(serving().filter_map(|site| site.seen.cluster.status.connection_string.as_deref()));
    if strings.len() > 1 {
        let names = Vec::from_iter(serving().map(|site| site.given.as_str())).join(", ");
        let help = "Two databases cannot be merged. If the coordinators have just changed, run this again.";
        return Err(miette!(help = help, "{names} do not have the same connection string, so nothing was changed"));
    }
    Ok(strings.first().copied())
}

/// The site that is to create the database, if no site knows of one.
fn founder(sites: &[Site]) -> Option<&Site> {
    let is_asked = |site: &&Site| annotation(&site.seen.cluster.metadata, CREATE_ANNOTATION).is_some();
    let knows_of_one = |site: &Site| {
        let has_seed = non_empty(&site.spec.seed_connection_string).is_some() || site.spec.failover.is_some();
        has_seed || site.seen.cluster.status.connection_string.is_some() && !is_asked(&site)
    };
    let can_create = |site: &&Site| {
        let desired = site.seen.cluster.desired.as_ref();
        desired.is_some_and(|it| it.layout.preferred().is_none_or(|first| it.data_center() == Some(&first.id)))
    };
    sites.iter().find(is_asked).or(sites.iter().find(can_create)).filter(|_| !sites.iter().any(knows_of_one))
}

async fn read_all(flags: &Flags, options: &Options) -> Result<Vec<Site>> {
    let mut sites = Vec::<Site>::new();
    for address in &options.sites {
        let site = Site::read(flags, address).await?;
        if let Some(twin) = sites.iter().find(|other| other.name() == site.name()) {
            return Err(miette!("{} and {} have the same processGroupIDPrefix", twin.given, site.given));
        }
        sites.push(site);
    }
    Ok(sites)
}

pub async fn run(flags: &Flags, options: &Options) -> Result<()> {
    let mut sites = read_all(flags, options).await?;
    if options.create && seed(&sites)?.is_none() {
        let help = "A site has a seed or a database already, or none is in the region of the highest priority.";
        let founder = founder(&sites).ok_or_else(|| miette!(help = help, "no site can create the database"))?;
        if !options.print {
            link(&sites, options).await?;
        }
        founder
            .patch(json!({"metadata": {"annotations": {CREATE_ANNOTATION: founder.seen.cluster.metadata.uid}}}))
            .await?;
        say(format!("# {} is creating the database.", founder.given));
        let created = async {
            while !Seen::find(&founder.kubectl, Some(&founder.seen.names().cluster))
                .await?
                .cluster
                .status
                .is("Available")
            {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            Ok::<_, miette::Report>(())
        };
        let help = "`kubectl fdb status` says what it waits for. Run this again once it is Available.";
        let late = |_| miette!(help = help, "{} has not created the database yet", founder.given);
        tokio::time::timeout(CREATION_PATIENCE, created).await.map_err(late)??;
        sites = read_all(flags, options).await?;
    }
    link(&sites, options).await?;
    let wanted = || sites.iter().filter_map(|site| site.seen.cluster.desired.as_ref());
    let regions = wanted().flat_map(|desired| desired.layout.regions());
    let places = BTreeSet::from_iter(regions.flat_map(|region| region.satellites.ids().chain([region.id.as_str()])));
    for id in places.into_iter().filter(|id| wanted().all(|desired| desired.data_center() != Some(id))) {
        say(format!("# The regions list {id}, and no site in it was named. Run this again with every site."));
    }
    if seed(&sites)?.is_none() {
        say("# No site has an available database, so there is no seed to give. For a new database, add --create.");
    }
    Ok(())
}

async fn link(sites: &[Site], options: &Options) -> Result<()> {
    let (seed, mut bundles) = (seed(sites)?, Vec::new());
    for site in sites {
        bundles.push(site.bundle(sites).await?);
    }
    for (site, bundle) in sites.iter().zip(bundles) {
        let (names, spec) = (site.seen.names(), site.additions(bundle.is_some(), seed));
        if options.print {
            let metadata = |name: &str| json!({"name": name, "namespace": names.namespace});
            let bundle = bundle.map(|it| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata(&site.bundle_name()), "data": it.data}));
            let patch = json!({"apiVersion": "apps.foundationdb.org/v1beta2", "kind": "FoundationDBCluster", "metadata": metadata(&names.cluster), "spec": spec});
            for (what, object) in
                bundle.iter().map(|it| ("Apply this", it)).chain([("Merge this into the manifest", &patch)])
            {
                say(format!(
                    "---\n# {what}, in {}.\n{}",
                    site.given,
                    serde_saphyr::to_string(object).into_diagnostic()?
                ));
            }
            continue;
        }
        if let Some(bundle) = &bundle {
            site.kubectl.write(&Write::put(bundle)).await?;
        }
        site.patch(json!({"spec": spec})).await?;
        say(format!(
            "{} has {}.",
            site.given,
            if seed.is_some() { "the other sites' roots, and the seed" } else { "the other sites' roots" }
        ));
    }
    Ok(())
}
