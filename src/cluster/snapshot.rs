//! Everything that a reconcile knows.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolume, PersistentVolumeClaim, Pod, Secret, Service, Taint};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{DynamicObject, ObjectMeta};

use super::desired::Desired;
use super::names::{FINALIZER, Names, SHARING_FINALIZER};
use super::official::Official;
use super::pod_policy::PodPolicy;
use super::record::{Home, Record};
use super::resources::claim::volume_name;
use crate::api::cert_manager::{self, Certificate, CertificateRequest};
use crate::api::restore::FoundationDBRestore;
use crate::api::{ClusterSpec, ClusterStatus, FoundationDBCluster};
use crate::fdb::client_folder::ClientFault;
use crate::fdb::{ConnectionString, DatabaseStatus};
pub use crate::pod_client::Database;
use crate::pod_client::{Contact, OperatorTls};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{Document, Entries};
use crate::reconcile::Write;

/// Kubernetes sets one of these while it deletes or orphans the resource's pods.
const COLLECTOR_FINALIZERS: [&str; 2] = ["foregroundDeletion", "orphan"];

/// The resource, parsed a part at a time so that a bad spec can still be given a status.
#[derive(Clone)]
pub struct Cluster {
    pub names: Names,
    pub metadata: ObjectMeta,
    pub spec: Result<ClusterSpec, Problem>,
    /// The validated spec. `None` if the spec cannot be acted on.
    pub desired: Option<Arc<Desired>>,
    pub spec_problems: Vec<Problem>,
    pub status: ClusterStatus,
}

pub fn parse_spec<T: serde::de::DeserializeOwned>(spec: &serde_json::Value) -> Result<T, Problem> {
    serde_path_to_error::deserialize(spec).map_err(|error| {
        let field = format!("spec.{}", error.path());
        Problem::new(Step::ValidateSpec, Reason::InvalidSpec, format!("it cannot be parsed: {}", error.inner()))
            .field(field.trim_end_matches('.'))
            .help("Correct the value.")
    })
}

impl Cluster {
    pub fn parse(object: &DynamicObject) -> Self {
        let spec: Result<ClusterSpec, _> = parse_spec(&object.data["spec"]);
        let status = serde::Deserialize::deserialize(&object.data["status"]).unwrap_or_default();
        let (names, mut spec_problems) = (Names::of(&object.metadata), Vec::from_iter(spec.as_ref().err().cloned()));
        let desired = spec.as_ref().ok().and_then(|spec| Desired::new(&names, spec, &mut spec_problems)).map(Arc::new);
        let displacements = desired.as_ref().map(|desired| desired.displacements()).unwrap_or_default();
        let desired = desired.filter(|_| displacements.is_empty());
        spec_problems.extend(displacements);
        Self { names, metadata: object.metadata.clone(), spec, desired, spec_problems, status }
    }

    /// Applies the pod policy: a spec that it forbids counts as invalid.
    pub fn under(mut self, policy: &PodPolicy) -> Self {
        let breaches = self.spec.as_ref().map(|spec| policy.check(&self.names.namespace, spec)).unwrap_or_default();
        self.desired.take_if(|_| !breaches.is_empty());
        self.spec_problems.extend(breaches);
        self
    }

    /// A patch of the resource, which fails if that has changed since it was read.
    pub fn patch(&self, patch: serde_json::Value) -> Write {
        let bare = FoundationDBCluster { metadata: self.metadata.clone(), spec: Default::default(), status: None };
        Write::patch(&bare, patch).if_unchanged(&bare)
    }

    /// Whether the stored status says Ready for the current spec.
    pub fn was_ready(&self) -> bool {
        self.status.is("Ready") && self.status.observed_generation == self.metadata.generation
    }

    /// Compares UIDs, so an earlier resource of the same name, or a copy of this one, is not the owner.
    pub fn is_owner_of(&self, object: &ObjectMeta) -> bool {
        object.owner_references.iter().flatten().any(|owner| Some(&owner.uid) == self.metadata.uid.as_ref())
    }

    pub fn is_being_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// The resource's finalizers, without ours and the garbage collector's.
    pub fn held_by(&self) -> impl Iterator<Item = &String> {
        let finalizers = self.metadata.finalizers.iter().flatten();
        finalizers.filter(|name| *name != FINALIZER && !COLLECTOR_FINALIZERS.contains(&name.as_str()))
    }

    /// Whether the resource is deleted and its upkeep has ended. Upkeep goes on while only `held_by` delays deletion.
    pub fn is_going(&self) -> bool {
        let mut finalizers = self.metadata.finalizers.iter().flatten();
        let is_collected = finalizers.any(|name| COLLECTOR_FINALIZERS.contains(&name.as_str()));
        self.is_being_deleted() && (is_collected || self.held_by().next().is_none())
    }

    pub fn has_finalizer(&self) -> bool {
        self.metadata.finalizers.iter().flatten().any(|finalizer| finalizer == FINALIZER)
    }

    /// A deletion that waits for a shared database is looked after even then, or it would never end.
    pub fn is_skipped(&self) -> bool {
        self.has_skip() && !(self.is_being_deleted() && self.held_by().any(|name| name == SHARING_FINALIZER))
    }

    /// Whether the annotation holds this resource's UID, so that it was not inherited from a copy or a manifest.
    pub fn is_marked(&self, key: &str) -> bool {
        super::names::annotation(&self.metadata, key).is_some_and(|uid| self.metadata.uid.as_deref() == Some(uid))
    }

    pub fn has_skip(&self) -> bool {
        self.spec.as_ref().is_ok_and(|spec| spec.skip == Some(true))
    }
}

/// The operator's flags that the planner reads.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub agent_image: String,
    pub agent_pull_policy: Option<String>,
    pub tls_by_default: bool,
    pub pod_policy: PodPolicy,
    /// The operator watches one namespace, and may have no rights elsewhere.
    pub is_confined: bool,
    /// The namespaces whose hand-wired clusters may be reached with the operator's own TLS files.
    pub lends_tls_to: Vec<String>,
    /// The name of the official operator's Lease.
    pub official_lease: String,
    /// The DNS domain of the operator's own pod.
    pub dns_domain: Option<String>,
}

/// Holds private keys, so it has no `Debug`.
#[derive(Clone)]
pub struct Snapshot {
    pub now: Timestamp,
    /// 32 random letters and digits, for a new ID.
    pub nonce: String,
    pub settings: Settings,
    pub cluster: Cluster,
    pub operator: OperatorTls,
    /// A FoundationDB client file for the running version that the operator lacks, or cannot use.
    pub missing_client: Option<ClientFault>,
    /// Like `missing_client`, for the version in the spec.
    pub missing_next_client: Option<ClientFault>,
    pub config_maps: BTreeMap<String, ConfigMap>,
    /// The record in ConfigMap `<cluster>-state`, or why it cannot be read. `None` if there is no such ConfigMap.
    pub record: Option<Result<Record, String>>,
    /// By namespace and name.
    pub secrets: BTreeMap<(String, String), Secret>,
    pub service: Option<Service>,
    /// The members' own Services, without the headless one.
    pub services: BTreeMap<String, Service>,
    pub budget: Option<PodDisruptionBudget>,
    /// The namespace's budgets that no operator of this kind has made.
    pub other_budgets: Vec<PodDisruptionBudget>,
    /// By storage class: whether its claims can grow. Filled only for outdated claims, and never if `is_confined`.
    pub expandable: BTreeMap<String, bool>,
    /// By node. This and the next are read only for `taintReplacementOptions`, a site, or under a user's budget.
    pub taints: BTreeMap<String, Vec<Taint>>,
    pub cordoned: BTreeSet<String>,
    /// The cluster's claims. While there is no record, every claim in the namespace.
    pub claims: BTreeMap<String, PersistentVolumeClaim>,
    /// The volumes that are labelled as ours or that our claims ask for, or why the operator may not read them.
    pub volumes: Result<BTreeMap<String, PersistentVolume>, String>,
    /// Where the resource is, to detect a copy. `None` once this very resource has started from the record.
    pub here: Option<Home>,
    pub admission: Admission,
    pub pods: BTreeMap<String, Pod>,
    /// Each agent's report, or why there is none, by pod name.
    pub agents: BTreeMap<String, Contact>,
    pub database: Database,
    /// The nodes whose zone or labels are not in the orders yet.
    pub nodes: BTreeMap<String, ObjectMeta>,
    /// Other namespaces that applications' Secrets should go to.
    pub namespaces: BTreeMap<String, ObjectMeta>,
    /// By pod name, while coordinators are being chosen: whether its DNS name leads to it.
    pub dns: BTreeMap<String, Result<(), String>>,
    /// For each refused address that status names: its pod as `namespace/name`, if it has one.
    pub pod_names: BTreeMap<IpAddr, Option<String>>,
    /// `None` when cert-manager is not installed, or not used.
    pub cert_manager: Option<CertManagerObjects>,
    /// The official operator's Lease and objects. Read only while there is no record, and during a take-over.
    pub official: Option<Official>,
    /// The restore of the cluster's name. Read only while the record awaits one.
    pub restore: Option<Box<FoundationDBRestore>>,
}

/// What the API server said to dry runs, where that does not make the spec invalid.
#[derive(Clone, Debug, Default)]
pub struct Admission {
    /// Why the API server would refuse pods from the spec that is being acted on.
    pub refusals: Vec<Problem>,
    /// The process groups whose lost pods cannot be made from the last template that worked.
    pub refuses_last_template: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub struct CertManagerObjects {
    pub certificates: BTreeMap<String, Certificate>,
    pub requests: Vec<CertificateRequest>,
    /// The issuer's status. It is known only for cert-manager's own kinds of issuer.
    pub issuer: Option<cert_manager::Status>,
}

impl Snapshot {
    /// A cluster with no objects.
    pub fn new(cluster: Cluster, settings: Settings, now: Timestamp, nonce: String) -> Self {
        Self {
            now,
            nonce,
            settings,
            cluster,
            operator: OperatorTls::default(),
            missing_client: None,
            missing_next_client: None,
            config_maps: BTreeMap::new(),
            record: None,
            secrets: BTreeMap::new(),
            service: None,
            services: BTreeMap::new(),
            budget: None,
            other_budgets: Vec::new(),
            expandable: BTreeMap::new(),
            taints: BTreeMap::new(),
            cordoned: BTreeSet::new(),
            claims: BTreeMap::new(),
            volumes: Ok(BTreeMap::new()),
            here: None,
            admission: Admission::default(),
            pods: BTreeMap::new(),
            agents: BTreeMap::new(),
            database: Database::NotPolled,
            nodes: BTreeMap::new(),
            namespaces: BTreeMap::new(),
            dns: BTreeMap::new(),
            pod_names: BTreeMap::new(),
            cert_manager: None,
            official: None,
            restore: None,
        }
    }

    pub fn names(&self) -> &Names {
        &self.cluster.names
    }

    /// The connection string for `fdb-admin`. As in a site's pods, the names of a site that is gone must not hold up the
    /// others (see `agent::hosts`). A name counts once most agents fail on it, as one node's DNS may be broken.
    pub fn admin_connection_string(&self, record: &Record) -> Option<ConnectionString> {
        let mut string = record.connection_string.clone()?;
        let reports = self.agents.values().flatten().filter(|report| record.site.is_some() && report.start.is_some());
        let mut by_name = BTreeMap::<&str, Vec<_>>::new();
        for fault in reports.clone().flat_map(|report| &report.dns_faults) {
            by_name.entry(&fault.name).or_default().push(fault);
        }
        let dead_ends =
            crate::dns::dead_ends(by_name.into_values().filter(|it| 2 * it.len() > reports.clone().count()).flatten());
        for one in &mut string.coordinators {
            if let Some(address) = dead_ends.get(one.host.as_str()) {
                one.host = address.to_string();
            }
        }
        Some(string)
    }

    pub fn readable_record(&self) -> Option<&Record> {
        self.record.as_ref()?.as_ref().ok()
    }

    pub fn all_volumes(&self) -> impl Iterator<Item = &PersistentVolume> {
        self.volumes.iter().flat_map(BTreeMap::values)
    }

    /// The volume that the claim asks for, if that volume's `claimRef` names the claim too.
    pub fn volume_of(&self, claim: &PersistentVolumeClaim) -> Option<&PersistentVolume> {
        let found = self.volumes.as_ref().ok()?.get(volume_name(claim)?)?;
        (super::resources::volume::claim_name(found, self.names()) == claim.metadata.name.as_ref()).then_some(found)
    }

    pub fn secret(&self, name: &str) -> Option<&Secret> {
        self.secrets.get(&(self.names().namespace.clone(), name.into()))
    }

    /// What a ConfigMap or Secret of ours holds.
    pub fn document<D: Document>(&self, name: &str) -> Option<D> {
        let ours = |metadata| self.names().owns(metadata);
        match self.config_maps.get(name).filter(|map| ours(&map.metadata)) {
            Some(map) => D::from_entries(map.data.as_ref()?),
            None => D::from_entries(&text_entries(self.secret(name).filter(|secret| ours(&secret.metadata))?)),
        }
    }

    pub fn status(&self) -> Option<&DatabaseStatus> {
        match &self.database {
            Database::Status(status) => Some(status),
            _ => None,
        }
    }

    pub fn live(&self) -> Option<&DatabaseStatus> {
        self.status().filter(|status| status.available)
    }
}

pub fn text_entries(secret: &Secret) -> Entries {
    let entries = secret.data.iter().flatten();
    // `from_utf8` is tried first, as it is several times as fast as the lossy conversion.
    let text =
        |bytes: &[u8]| str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes).into(), String::from);
    entries.map(|(key, value)| (key.clone(), text(&value.0))).collect()
}
