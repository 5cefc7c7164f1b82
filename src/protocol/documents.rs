//! The three documents that the operator stores for a pod to mount, and also pushes. The higher generation wins.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fdb::cli::TLS_FILE_NAMES;
use crate::fdb::{ConnectionString, ProcessClass, Version};
use crate::tls::rotation::Phase;
use crate::tls::{Bundle, Hidden, Roots};

/// The keys of a ConfigMap or Secret, or the files of its mount.
pub type Entries = BTreeMap<String, String>;

pub trait Document: Clone + Serialize + DeserializeOwned {
    /// The name of the entry that holds the document's JSON, which is everything but the PEM files.
    const FILE: &str;

    fn generation(&self) -> u64;

    fn to_entries(&self) -> Entries {
        with_json::<Self>(Entries::new(), self)
    }

    fn from_entries(entries: &Entries) -> Option<Self> {
        json::<Self, _>(entries)
    }
}

pub fn bundle_entries(bundle: &Bundle) -> Entries {
    let contents = [&bundle.certificate, &bundle.key.0, &bundle.ca];
    TLS_FILE_NAMES.into_iter().zip(contents).map(|(name, content)| (name.into(), content.clone())).collect()
}

pub fn bundle_from(entries: &Entries) -> Option<Bundle> {
    let [certificate, key, ca] = TLS_FILE_NAMES.map(|name| entries.get(name).cloned());
    Some(Bundle { certificate: certificate?, key: Hidden(key?), ca: ca? })
}

fn with_json<D: Document>(mut entries: Entries, value: &impl Serialize) -> Entries {
    entries.insert(D::FILE.into(), serde_json::to_string(value).unwrap_or_default());
    entries
}

fn json<D: Document, T: DeserializeOwned>(entries: &Entries) -> Option<T> {
    serde_json::from_str(entries.get(D::FILE)?).ok()
}

/// ConfigMap `<cluster>-orders`, which tells each agent whether to run and with which options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Orders {
    pub generation: u64,
    pub cluster_id: String,
    /// If this database is a copy of another, the original's cluster ID, which its volumes may still be marked with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub separated_from: Option<String>,
    /// No program of another minor version may touch the data.
    pub version: Option<Version>,
    pub connection_string: Option<ConnectionString>,
    /// IDs of earlier connection strings. A volume that still has one gets the current string.
    #[serde(default)]
    pub superseded: Vec<String>,
    pub transport: Transport,
    /// Absent while the cluster neither uses TLS nor is about to.
    pub tls_from: Option<TlsFrom>,
    /// For hand-wired files (mounted by the pod template): how far every pod may go in a change of CA.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root_change: Option<RootChange>,
    /// The cluster is moving to or from hand-wired files, so agents report those files with their key.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shares_mounted_tls: bool,
    /// Agents may move their processes' roles elsewhere before a planned stop.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_hand_over: bool,
    /// The agent that polls the database also reads what the sites tell each other.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_site: bool,
    /// Options beyond those that the agent derives from the pod. A value of `$NAME` is read from the environment.
    pub arguments: BTreeMap<ProcessClass, Vec<String>>,
    /// The options that each class goes back to unless commits succeed under `arguments`. Agents do not read this.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub earlier_arguments: BTreeMap<ProcessClass, Vec<String>>,
    pub members: BTreeMap<String, MemberOrders>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TlsFrom {
    Operator,
    /// The files that the pod template's `FDB_TLS_*` name.
    HandWired,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RootChange {
    /// The digest of the roots that the change ends with.
    pub roots: String,
    pub phase: Phase,
}

/// The settings that decide who can talk to a process. Changing them takes a restart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Transport {
    pub listeners: Listeners,
    #[serde(default)]
    pub peer_rules: String,
}

impl Transport {
    /// Peer rules mean nothing without a TLS listener.
    pub fn acts_like(&self, other: &Self) -> bool {
        self.listeners == other.listeners && (self.listeners == Listeners::Plain || self.peer_rules == other.peer_rules)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Listeners {
    #[default]
    Tls,
    Plain,
    Both,
}

impl Listeners {
    pub fn only(tls: bool) -> Self {
        if tls { Self::Tls } else { Self::Plain }
    }

    pub fn has(self, tls: bool) -> bool {
        self == Self::Both || self == Self::only(tls)
    }

    /// Whether each listener uses TLS, the primary first.
    pub fn each(self) -> impl Iterator<Item = bool> {
        [true, false].into_iter().filter(move |tls| self.has(*tls))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberOrders {
    pub class: ProcessClass,
    pub servers: u16,
    pub state: MemberState,
    /// If `None`, the zone is the pod's `FDB_ZONE_ID`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<NodeZone>,
    /// Options for this member alone, as when it is a canary, in place of its class's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Vec<String>>,
    /// The member was taken over: its volume has this database's data, but may lack our cluster ID file.
    #[serde(default, rename = "isInherited", skip_serializing_if = "std::ops::Not::not")]
    pub is_inherited: bool,
    /// The labels of the member's node that its options read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels: Option<NodeLabels>,
    /// The database has used the member's volume, so finding it empty means that data was lost.
    #[serde(default, rename = "hasData", skip_serializing_if = "std::ops::Not::not")]
    pub has_data: bool,
    /// Only this pod may start without the operator's word. Any other may be a copy that a backup tool has made.
    #[serde(default, rename = "podUid", skip_serializing_if = "Option::is_none")]
    pub pod_uid: Option<String>,
    /// For the operator alone: a variable that the class's options read, and that the pod `pod_uid` does not have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lacked_variable: Option<String>,
}

/// A node's labels, by the variable that stands for each. An agent on any other node ignores them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeLabels {
    pub node: String,
    pub values: BTreeMap<String, String>,
}

/// A zone read from a node's label. An agent on any other node ignores it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeZone {
    pub node: String,
    pub label: String,
    pub zone: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MemberState {
    /// The agent starts the processes only when the operator tells it to.
    New,
    /// The agent also starts the processes by itself when the operator is silent.
    Run,
    Stopped,
}

impl Orders {
    /// The orders with only one member's entry. An agent reads no other, and sending all to all would be quadratic.
    pub fn for_member(&self, id: &str) -> Self {
        Self {
            generation: self.generation,
            cluster_id: self.cluster_id.clone(),
            separated_from: self.separated_from.clone(),
            version: self.version,
            connection_string: self.connection_string.clone(),
            superseded: self.superseded.clone(),
            transport: self.transport.clone(),
            tls_from: self.tls_from,
            root_change: self.root_change.clone(),
            shares_mounted_tls: self.shares_mounted_tls,
            may_hand_over: self.may_hand_over,
            is_site: self.is_site,
            arguments: self.arguments.clone(),
            earlier_arguments: BTreeMap::new(),
            members: self.members.get(id).map(|own| (id.into(), own.clone())).into_iter().collect(),
        }
    }

    pub fn arguments_of<'a>(&'a self, member: &'a MemberOrders) -> &'a [String] {
        member.arguments.as_ref().or(self.arguments.get(&member.class)).map_or(&[], Vec::as_slice)
    }
}

impl Document for Orders {
    const FILE: &str = "orders.json";

    fn generation(&self) -> u64 {
        self.generation
    }
}

/// Secret `<cluster>-tls-active`: the last TLS files that passed validation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ActiveTls {
    pub generation: u64,
    /// When a root was last added or first served. Grace periods count from here.
    pub grace_from: Option<Timestamp>,
    pub bundle: Bundle,
    /// How many roots at the end of the CA file each admit one client. The others are the servers' and the user's.
    #[serde(default)]
    pub client_roots: usize,
}

impl ActiveTls {
    /// The files without the clients' roots, and those roots.
    pub fn split(&self) -> (Bundle, Roots) {
        let ca = &self.bundle.ca;
        let starts = ca.rmatch_indices("-----BEGIN").take(self.client_roots);
        let (shared, clients) = ca.split_at(starts.last().map_or(ca.len(), |(start, _)| start));
        let clients = Roots(crate::tls::read_roots(clients.as_bytes()).unwrap_or_default());
        (
            Bundle { ca: shared.into(), certificate: self.bundle.certificate.clone(), key: self.bundle.key.clone() },
            clients,
        )
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TlsMetadata {
    generation: u64,
    grace_from: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    client_roots: Option<NonZeroUsize>,
}

impl Document for ActiveTls {
    const FILE: &str = "generation.json";

    fn generation(&self) -> u64 {
        self.generation
    }

    fn to_entries(&self) -> Entries {
        let client_roots = NonZeroUsize::new(self.client_roots);
        let metadata = TlsMetadata { generation: self.generation, grace_from: self.grace_from, client_roots };
        with_json::<Self>(bundle_entries(&self.bundle), &metadata)
    }

    fn from_entries(entries: &Entries) -> Option<Self> {
        let TlsMetadata { generation, grace_from, client_roots } = json::<Self, _>(entries)?;
        Some(Self {
            generation,
            grace_from,
            bundle: bundle_from(entries)?,
            client_roots: client_roots.map_or(0, Into::into),
        })
    }
}

/// Secret `<cluster>-agent`: the agents' identity, and the operator keys that they admit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    /// What the agents present to the operator.
    pub identity: Bundle,
    pub list: AccessList,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AccessList {
    pub generation: u64,
    /// Fingerprints of the keys that agents admit.
    pub operator_keys: BTreeSet<String>,
    /// Fingerprints of the keys that the operator expects of agents: two, while the identity is being replaced.
    pub agent_keys: BTreeSet<String>,
    /// How many rotations had been requested when the agents' identity was issued. Another request reissues it.
    #[serde(default)]
    pub rotation: u64,
}

impl Document for Access {
    const FILE: &str = "access.json";

    fn generation(&self) -> u64 {
        self.list.generation
    }

    fn to_entries(&self) -> Entries {
        with_json::<Self>(bundle_entries(&self.identity), &self.list)
    }

    fn from_entries(entries: &Entries) -> Option<Self> {
        Some(Self { identity: bundle_from(entries)?, list: json::<Self, _>(entries)? })
    }
}
