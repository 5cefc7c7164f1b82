//! The record, ConfigMap `<cluster>-state`: what the operator must remember about a database. It outlives the resource.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::member::Member;
use super::names::{CLUSTER_ID_LABEL, Names, label};
use super::site_record::SiteRecord;
use super::user_ids::UserIds;
use crate::api::tls::{IssuerRef, PasswordRef, SecretRef};
use crate::fdb::{ConnectionString, IpFamily, ProcessClass, Version};
use crate::protocol::{Listeners, Transport};

pub const KEY: &str = "record.json";
/// Raise this when an older operator could do harm with the record. That operator then refuses to touch the cluster.
/// Only a site's record has format 2, so any other can still be taken back to an operator that reads format 1.
pub const FORMAT: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub format: u32,
    /// Rises with every write, so that the newest copy can be told.
    #[serde(default)]
    pub revision: u64,
    pub cluster_id: String,
    /// `None` in a record that release 0.1.0 wrote last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<Home>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub separation: Option<Separation>,
    pub phase: Phase,
    /// No process starts before it is set.
    pub connection_string: Option<ConnectionString>,
    /// IDs of earlier connection strings, the newest last.
    pub superseded: Vec<String>,
    pub coordinators_changed_at: Option<Timestamp>,
    /// The coordinators' hosts before the last change. They point clients with the old cluster file to the new ones.
    #[serde(default)]
    pub earlier_coordinators: Vec<String>,
    pub running_version: Version,
    /// The process group ID prefix for new members.
    pub id_prefix: Option<String>,
    /// The prefixes that older members keep, the oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_prefixes: Vec<EarlierPrefix>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ip_family: Option<IpFamily>,
    /// While coordinators are named by IP address: the pod that has, or last had, each address that may be in use.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub addresses: BTreeMap<IpAddr, String>,
    /// Like `addresses`, for coordinators that were requested. Their pods may be gone before the change is seen.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub proposed_addresses: BTreeMap<IpAddr, String>,
    pub dns_domain: String,
    /// The name of the headless Service, if someone else's Service had the cluster's name when it was created.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headless_service: Option<String>,
    pub tls: TlsRecord,
    /// The highest index ever given in each class.
    pub last_index: BTreeMap<ProcessClass, u32>,
    pub members: Vec<MemberRecord>,
    /// Applications' Secrets that may exist, as namespace and name. Those in other namespaces have no owner.
    pub client_secrets: BTreeSet<(String, String)>,
    #[serde(default, rename = "trial", skip_serializing_if = "Option::is_none")]
    pub canary: Option<Canary>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probation: Option<Probation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roll: Option<Roll>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<Count>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub takeover: Option<Takeover>,
    /// The coordinators' addresses were rewritten, which the official operator's pods cannot be told.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub official_pods_are_behind: bool,
    /// The database was created for `spec.restoreFrom`, and that restore is not complete yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_restore: bool,
    /// `spec.buggify` has been set since release 0.1.0, which ignored it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignores_buggify: bool,
    /// While the fault domain has this digest, each node is a zone whatever its key, as with the official operator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes_are_zones_under: Option<String>,
    /// Once the cluster has run as a site it stays one, as other sites may share its database whatever its spec says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteRecord>,
    /// Set while another resource runs the database too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sharing: Option<Sharing>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sharing {
    /// `spec.stopped` and a deletion wait.
    Needed,
    /// It may stop, and its volumes are still needed.
    MayStop,
    /// It has been deleted, and may go with all that `deletionPolicy` asks.
    MayGo,
}

/// Where the record was written. Kubernetes gives every object that is restored or copied a new UID.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Home {
    pub namespace: String,
    pub name: String,
    pub resource_uid: Option<String>,
    /// This and the next are absent where the operator may not read them.
    pub namespace_uid: Option<String>,
    /// The UID of namespace `kube-system`, which lasts as long as its Kubernetes cluster.
    pub kubernetes_uid: Option<String>,
    /// What OpenShift gives the namespace. Absent too if the processes already ran there as another user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_ids: Option<UserIds>,
}

/// The state of a copied cluster that is becoming a database of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Separation {
    /// The original's cluster ID, which claims and volumes may still have.
    pub from: String,
    /// The database may still hold the original's backups, which a backup agent would go on writing.
    pub has_backups: bool,
}

/// The ID prefix of the members up to these indexes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EarlierPrefix {
    pub prefix: Option<String>,
    pub last_index: BTreeMap<ProcessClass, u32>,
}

/// How far the take-over of a cluster from the official operator has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Takeover {
    /// The cluster's objects are getting our labels, and nothing else is done.
    Marking,
    Moving,
}

/// The image with which the official operator ran a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    Unified,
    /// The split image lays its volume out differently, so such a member is replaced.
    Split,
}

/// A test of new fdbserver options on one member, before any other gets them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Canary {
    pub member: String,
    /// A digest of the options, which are not stored because they could hold a password.
    pub digest: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// The database was down when the canary began, so the earlier options are nothing to go back to.
    #[serde(default, rename = "beganInOutage", skip_serializing_if = "std::ops::Not::not")]
    pub began_in_outage: bool,
    /// Why the options were rejected, if they were.
    pub rejection: Option<String>,
}

/// A test of new options on all members of their classes. The orders keep the earlier ones until a commit succeeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Probation {
    /// A digest of each class's new options.
    pub digests: BTreeMap<ProcessClass, String>,
    /// When the processes were found to run on the new options.
    pub since: Timestamp,
    /// Since when a commit has been tried.
    pub asked_since: Option<Timestamp>,
    pub has_passed: Option<bool>,
}

/// The zone whose pods are being recreated, and that may be in maintenance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Roll {
    pub zone: String,
    pub since: Timestamp,
}

/// When, during a roll, the database last said that it had every copy. `census` is a digest of its storage servers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Count {
    pub census: String,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Creating,
    Configured,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TlsRecord {
    /// Whether TLS is wanted. `transport` says how far the cluster has come towards that.
    pub enabled: bool,
    pub source: TlsSource,
    pub transport: Transport,
    /// Whether cert-manager Certificates of ours may exist. Otherwise cert-manager is never asked for anything.
    pub has_certificates: bool,
    /// How many rotations have been asked for.
    pub leaf_rotations: u64,
    pub ca_rotations: u64,
    /// The value of the `rotate-tls` annotation, once it has been counted and until it is removed.
    pub rotation_taken: Option<String>,
    /// The operator's CA that was last in use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca: Option<KnownCa>,
    /// The key fingerprints of the latest CAs that gave each holder a root, the newest last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub own_ca_keys: Vec<String>,
    /// With the operator's CA: the qualifier of the one root that admits each client.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub client_roots: BTreeMap<String, String>,
    /// The certificates of applications that have left the list and are still admitted, with the Secret that had each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withdrawn: Vec<(String, String)>,
    /// While no peer rule asks for the cluster's names: since when every client's Secret has had them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub named_since: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewiring: Option<Rewiring>,
}

/// A running cluster's move to or from hand-wired files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rewiring {
    pub to_hand_wired: bool,
    /// A person has said that no application needs the old root any more.
    pub may_drop_old_root: bool,
    /// The key fingerprint of the root that the servers' certificate is under, in case their files are lost.
    pub served_root: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KnownCa {
    /// The `issued-for` annotation of the CA's Secret.
    pub issued_for: String,
    /// The value of `ca_rotations` while this CA was in use.
    pub rotation: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "kind", rename_all_fields = "camelCase")]
pub enum TlsSource {
    Operator,
    CertManager { issuer_ref: IssuerRef },
    Secret { secret_ref: SecretRef, password_ref: Option<PasswordRef> },
    HandWired,
}

impl TlsSource {
    pub fn can_issue(&self) -> bool {
        matches!(self, Self::Operator | Self::CertManager { .. })
    }
}

impl TlsRecord {
    /// Whether processes need TLS files, now or soon.
    pub fn in_use(&self) -> bool {
        self.enabled || self.transport.listeners != Listeners::Plain
    }

    pub fn is_hand_wired(&self) -> bool {
        self.in_use() && self.source == TlsSource::HandWired
    }

    pub fn uses_cert_manager(&self) -> bool {
        self.in_use() && matches!(self.source, TlsSource::CertManager { .. })
    }

    /// Whether certificates are issued for this cluster.
    pub fn issues(&self) -> bool {
        self.in_use() && self.source.can_issue()
    }

    /// Whether the operator delivers the files.
    pub fn is_managed(&self) -> bool {
        self.in_use() && self.source != TlsSource::HandWired
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberRecord {
    pub class: ProcessClass,
    pub index: u32,
    pub servers: u16,
    /// The member has had a claim while the database existed, so a missing one is a loss.
    pub has_volume: bool,
    /// The database has listed the member's processes at some time.
    #[serde(default)]
    pub has_joined: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removal: Option<Removal>,
    /// Set for a member that was taken over from the official operator, until it serves from a pod of ours.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// The member is reached through a Service of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_service: bool,
    /// The address of the member's Service, so that a deleted one is recreated with the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_ip: Option<IpAddr>,
    /// The member fails on the last pod template that worked, so its next pod is created from the new one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tries_template: bool,
    /// Set if it runs on its node's network: what is added to each of its ports, so that members can share a node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port_offset: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removal {
    pub cause: Cause,
    pub since: Timestamp,
    pub stage: Stage,
}

/// Why a member is removed. The names are public, in `status.processGroups[].removalCause`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter)]
pub enum Cause {
    Failed,
    NodeTainted,
    Requested,
    RequestedWithoutExclusion,
    /// Its claim, number of servers, ID prefix, kind of address, split image or pod cannot be changed in place.
    Outdated,
    ScaledDown,
}

/// Each stage is recorded before the database is told, so an exclusion is never forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// The member serves as before, but does not count towards its class.
    Marked,
    Excluding,
    /// The removal was called off, but the member may still be excluded.
    Returning,
    /// The database confirmed at this time that the member can go. There is no way back.
    Released(Timestamp),
}

impl MemberRecord {
    pub fn new(class: ProcessClass, index: u32, servers: u16) -> Self {
        Self {
            class,
            index,
            servers,
            has_volume: false,
            has_joined: false,
            removal: None,
            origin: None,
            has_service: false,
            service_ip: None,
            tries_template: false,
            port_offset: None,
        }
    }

    pub fn stays(&self) -> bool {
        self.removal.is_none_or(|removal| removal.stage == Stage::Returning)
    }

    pub fn pod_name(&self, names: &Names) -> String {
        names.label_with(&format!("{}-{}", <&str>::from(self.class).replace('_', "-"), self.index))
    }
}

impl Record {
    /// The name of the headless Service, which is the pods' subdomain.
    pub fn subdomain<'a>(&'a self, names: &'a Names) -> &'a str {
        self.headless_service.as_ref().unwrap_or(&names.cluster)
    }

    pub fn user_ids(&self) -> UserIds {
        self.home.as_ref().and_then(|home| home.user_ids).unwrap_or(UserIds::OF_IMAGE)
    }

    pub fn pod_dns_name(&self, names: &Names, pod: &str) -> String {
        [pod, self.subdomain(names), &names.namespace, "svc", &self.dns_domain].join(".")
    }

    pub fn read(config_map: &ConfigMap) -> Result<Self, String> {
        Self::parse(config_map.data.as_ref().and_then(|data| data.get(KEY)).ok_or("there is no such key")?)
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }

        // The slower parsing below is needed only to say what is wrong.
        if let Some(record) = serde_json::from_str(text).ok().filter(|record: &Self| record.format <= FORMAT) {
            return Ok(record);
        }
        let Header { format } = serde_json::from_str(text).map_err(|error| format!("it does not parse: {error}"))?;
        if format > FORMAT {
            return Err(format!("it has format {format}, from a later operator; this one reads up to {FORMAT}"));
        }
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
            .map_err(|error| format!("it does not parse: {error}"))
    }

    pub fn entries(&self) -> BTreeMap<String, String> {
        [(KEY.into(), serde_json::to_string_pretty(self).unwrap_or_default())].into()
    }

    pub fn prefix_of(&self, class: ProcessClass, index: u32) -> &Option<String> {
        let had_it = |earlier: &&EarlierPrefix| earlier.last_index.get(&class).is_some_and(|last| index <= *last);
        self.earlier_prefixes.iter().find(had_it).map_or(&self.id_prefix, |earlier| &earlier.prefix)
    }

    /// Sets the ID prefix for new members. Once processes have started, the existing members keep theirs.
    pub fn set_prefix(&mut self, prefix: Option<String>) {
        let earlier = EarlierPrefix {
            prefix: std::mem::replace(&mut self.id_prefix, prefix),
            last_index: self.last_index.clone(),
        };
        let was_used = self.earlier_prefixes.last().is_none_or(|last| last.last_index != earlier.last_index);
        if earlier.prefix != self.id_prefix && was_used && self.has_started() {
            self.earlier_prefixes.push(earlier);
        }
    }

    pub fn member_id(&self, member: &MemberRecord) -> String {
        let (class, index) = (<&str>::from(member.class), member.index.to_string());
        match self.prefix_of(member.class, member.index) {
            Some(prefix) => [prefix, class, &index].join("-"),
            None => [class, &index].join("-"),
        }
    }

    /// The class and index in a process group ID, or `None` if it is not of the form of this cluster's IDs.
    pub fn parse_id(&self, id: &str) -> Option<(ProcessClass, u32)> {
        let (rest, index) = id.rsplit_once('-').filter(|(_, index)| !index.starts_with(['0', '+']))?;
        let (prefix, class) = rest.rsplit_once('-').map_or((None, rest), |(prefix, class)| (Some(prefix), class));
        let (class, index) = class.parse().ok().zip(index.parse().ok())?;
        (self.prefix_of(class, index).as_deref() == prefix).then_some((class, index))
    }

    /// Whether an object was made for this database, and not for an earlier one of the same name.
    pub fn marks(&self, object: &ObjectMeta) -> bool {
        label(object, CLUSTER_ID_LABEL).is_some_and(|id| self.has_id(id))
    }

    /// Whether `id` is this database's cluster ID. During a separation, the original's counts too.
    pub fn has_id(&self, id: &str) -> bool {
        id == self.cluster_id || self.separation.as_ref().is_some_and(|separation| separation.from == id)
    }

    /// Whether the record was last written for this very resource, by its UID.
    pub fn is_of(&self, resource: &ObjectMeta) -> bool {
        self.home.as_ref().is_some_and(|home| home.resource_uid == resource.uid)
    }

    /// How many members the class has, without those that are being removed.
    pub fn count(&self, class: ProcessClass) -> usize {
        self.members.iter().filter(|member| member.class == class && member.stays()).count()
    }

    /// Whether a member that stays has yet to join.
    pub fn is_growing(&self) -> bool {
        self.members.iter().any(|member| member.stays() && !member.has_joined)
    }

    /// The `issued-for` annotation for a newly issued CA.
    pub fn ca_purpose(&self) -> String {
        format!("{}/{}", self.cluster_id, self.tls.ca_rotations)
    }

    pub fn member(&self, member: &Member) -> Option<&MemberRecord> {
        self.members.iter().find(|entry| (entry.class, entry.index) == (member.class, member.index))
    }

    pub fn entry(&mut self, member: &Member) -> Option<&mut MemberRecord> {
        self.members.iter_mut().find(|entry| (entry.class, entry.index) == (member.class, member.index))
    }

    pub fn forget(&mut self, member: &Member) {
        self.members.retain(|entry| (entry.class, entry.index) != (member.class, member.index));
    }

    pub fn set_removal(&mut self, member: &Member, removal: Option<Removal>) {
        self.entry(member).into_iter().for_each(|entry| entry.removal = removal);
    }

    pub fn set_stage(&mut self, member: &Member, stage: Stage) {
        self.set_removal(member, member.removal.map(|removal| Removal { stage, ..removal }));
    }

    /// Whether processes may have run. Until then, every setting may still change.
    pub fn has_started(&self) -> bool {
        self.connection_string.is_some()
    }

    /// The connection string for clients. `None` until the database exists and, if a copy, has dropped the old backups.
    pub fn published_connection_string(&self) -> Option<String> {
        let is_own = self.separation.as_ref().is_none_or(|separation| !separation.has_backups);
        self.connection_string.as_ref().filter(|_| self.phase == Phase::Configured && is_own).map(ToString::to_string)
    }
}
