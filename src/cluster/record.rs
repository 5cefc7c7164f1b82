//! `<cluster>-state`: all that protects the data, kept where deleting the resource cannot reach it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::member::Member;
use super::names::{CLUSTER_ID_LABEL, Names, label};
use crate::api::tls::{IssuerRef, PasswordRef, SecretRef};
use crate::fdb::{ConnectionString, IpFamily, ProcessClass, Version};
use crate::protocol::{Listeners, Transport};

pub const KEY: &str = "record.json";
/// Raised when an older operator could do harm with the record. It then refuses to touch the cluster.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub format: u32,
    /// Rises with every write, so that the newest copy can be told.
    #[serde(default)]
    pub revision: u64,
    pub cluster_id: String,
    /// Absent from a record that 0.1.0 wrote last.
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
    /// The hosts from before that change. They point clients with the old cluster file to the new coordinators.
    #[serde(default)]
    pub earlier_coordinators: Vec<String>,
    pub running_version: Version,
    /// Of new members.
    pub id_prefix: Option<String>,
    /// The oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_prefixes: Vec<EarlierPrefix>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ip_family: Option<IpFamily>,
    /// While coordinators are named by address: the pod that has, or last had, each address that could be one's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub addresses: BTreeMap<IpAddr, String>,
    /// The same for coordinators that were asked for. Their pods may be gone before the change is heard of.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub proposed_addresses: BTreeMap<IpAddr, String>,
    pub dns_domain: String,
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
    /// While the fault domain has this digest, each node is a zone whatever its key, as with the official operator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nodes_are_zones_under: Option<String>,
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
    /// Of namespace `kube-system`, which lasts as long as its Kubernetes cluster.
    pub kubernetes_uid: Option<String>,
}

/// A copy that is becoming a database of its own.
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

/// How far a cluster of the official operator's has become ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Takeover {
    /// Its objects are getting our labels, and nothing else is done.
    Marking,
    Moving,
}

/// The image with which the official operator ran a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    Unified,
    /// Its volume has another layout, so it is replaced.
    Split,
}

/// New options, on one member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Canary {
    pub member: String,
    /// Of the options, which could hold a password.
    pub digest: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// If the canary ends the outage, the options were its cure.
    #[serde(default, rename = "beganInOutage", skip_serializing_if = "std::ops::Not::not")]
    pub began_in_outage: bool,
    /// What happened, if it failed.
    pub rejection: Option<String>,
}

/// New options, on every member of their classes. The orders keep the earlier ones until there is a verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Probation {
    /// Of each class's options.
    pub digests: BTreeMap<ProcessClass, String>,
    /// When the processes were found to run on them.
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

/// When, during a roll, the database said that it had every copy, and on which storage servers.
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
    /// The mode to reach. `transport` is how far the cluster has come.
    pub enabled: bool,
    pub source: TlsSource,
    pub transport: Transport,
    /// Whether cert-manager Certificates of ours may exist. Otherwise cert-manager is never asked for anything.
    pub has_certificates: bool,
    /// How many rotations have been asked for.
    pub leaf_rotations: u64,
    pub ca_rotations: u64,
    /// The request that has been counted, while its annotation is still to be removed.
    pub rotation_taken: Option<String>,
    /// The operator's CA that was last in use.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca: Option<KnownCa>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KnownCa {
    /// As its Secret says.
    pub issued_for: String,
    /// The count of rotations that it answers.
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
    /// It had a claim while the database existed, so a missing one is a loss.
    pub has_volume: bool,
    /// The database has listed it.
    #[serde(default)]
    pub has_joined: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removal: Option<Removal>,
    /// Until an agent has made its volume ours.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// It is reached through a Service of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_service: bool,
    /// That Service is recreated with the same address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_ip: Option<IpAddr>,
    /// It fails on the last template that worked, so its next pod is made from the new one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tries_template: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Removal {
    pub cause: Cause,
    pub since: Timestamp,
    pub stage: Stage,
}

/// Public, as `status.processGroups[].removalCause`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter)]
pub enum Cause {
    Failed,
    NodeTainted,
    Requested,
    RequestedWithoutExclusion,
    /// Its claim, its number of servers, its ID prefix, its kind of address, its split image or its pod is not to be changed in place.
    Outdated,
    ScaledDown,
}

/// Each stage is recorded before the database is told, so an exclusion is never forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// It serves as before, and no longer counts towards its class.
    Marked,
    Excluding,
    /// The removal was called off, and it may still be excluded.
    Returning,
    /// The database confirmed at this time that it can go. There is no way back.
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
        }
    }

    pub fn stays(&self) -> bool {
        self.removal.is_none_or(|removal| removal.stage == Stage::Returning)
    }

    pub fn pod_name(&self, names: &Names) -> String {
        [names.cluster.as_str(), &<&str>::from(self.class).replace('_', "-"), &self.index.to_string()].join("-")
    }
}

impl Record {
    pub fn read(config_map: &ConfigMap) -> Result<Self, String> {
        Self::parse(config_map.data.as_ref().and_then(|data| data.get(KEY)).ok_or("there is no such key")?)
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }

        // The slow way is needed only to say what is wrong.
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

    /// For the members to come.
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

    /// The class and index, if it has the form of this cluster's IDs.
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

    /// During a separation, the original's counts too.
    pub fn has_id(&self, id: &str) -> bool {
        id == self.cluster_id || self.separation.as_ref().is_some_and(|separation| separation.from == id)
    }

    /// Whether the operator has found it to be this very resource's, and no copy.
    pub fn is_of(&self, resource: &ObjectMeta) -> bool {
        self.home.as_ref().is_some_and(|home| home.resource_uid == resource.uid)
    }

    /// Of the members that stay.
    pub fn count(&self, class: ProcessClass) -> usize {
        self.members.iter().filter(|member| member.class == class && member.stays()).count()
    }

    /// Whether a member that stays has yet to join.
    pub fn is_growing(&self) -> bool {
        self.members.iter().any(|member| member.stays() && !member.has_joined)
    }

    /// What a CA that is issued now is marked with.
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

    /// Until then no process has run, and every setting may still change.
    pub fn has_started(&self) -> bool {
        self.connection_string.is_some()
    }

    /// What clients may have: nothing until the database exists, and has forgotten any backups of its original.
    pub fn published_connection_string(&self) -> Option<String> {
        let is_own = self.separation.as_ref().is_none_or(|separation| !separation.has_backups);
        self.connection_string.as_ref().filter(|_| self.phase == Phase::Configured && is_own).map(ToString::to_string)
    }
}
