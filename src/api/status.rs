//! Status holds states and the times they changed. Figures that drift go to metrics.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::database::DatabaseConfiguration;
use super::sites::{RegionStatus, SiteStatus};

/// As it will be read back, so that an unchanged status compares equal and is not written again.
pub fn to_second(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

pub fn to_microsecond(time: Timestamp) -> MicroTime {
    MicroTime(Timestamp::from_microsecond(time.as_microsecond()).unwrap_or(time))
}

/// What the operator last saw.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    /// Ready, Available, TLSReady, Progressing, Degraded and SpecApplied.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Option<Vec<Condition>>,
    /// Everything that is wrong, errors first.
    pub problems: Option<Vec<ProblemStatus>>,
    /// What the operator is waiting for.
    pub waiting_for: Option<Vec<WaitStatus>>,
    /// The generation of the spec that this status is about.
    pub observed_generation: Option<i64>,
    /// Ready members and desired members, such as `5/6`.
    pub members: Option<String>,
    /// Each member.
    pub process_groups: Option<Vec<ProcessGroup>>,
    /// The TLS mode and the certificate in use.
    pub tls: Option<TlsStatus>,
    /// The PodDisruptionBudgets that decide on evictions while the database can spare a zone.
    pub disruption_budgets: Option<Vec<String>>,
    /// The start that is under way.
    pub startup: Option<StartupStatus>,
    /// Whether the database has been created.
    pub configured: Option<bool>,
    /// The content of the cluster file, once the database has been created.
    pub connection_string: Option<String>,
    /// The version that most processes run.
    pub running_version: Option<String>,
    /// The version of the agent that new pods get.
    pub agent_version: Option<String>,
    /// How many pods have an older agent. The annotation `foundationdb.org/update-agents` rolls them.
    pub older_agents: Option<i64>,
    /// The database's own word on its health.
    pub health: Option<Health>,
    /// The configuration that the database reports.
    pub database_configuration: Option<DatabaseConfiguration>,
    /// The database's regions, as last seen.
    pub regions: Option<Vec<RegionStatus>>,
    /// The resources that run the database, as last seen.
    pub sites: Option<Vec<SiteStatus>>,
    /// The failover that is in force, from whichever site.
    pub failover: Option<crate::fdb::regions::Failover>,
    /// `reconciled` is the last generation that was Ready.
    pub generations: Option<Generations>,
    /// The listeners that processes have.
    pub required_addresses: Option<RequiredAddresses>,
    pub desired_process_groups: Option<i64>,
    pub reconciled_process_groups: Option<i64>,
    pub has_incorrect_config_map: Option<bool>,
    pub has_incorrect_service_config: Option<bool>,
    #[serde(rename = "hasListenIPsForAllPods")]
    pub has_listen_ips_for_all_pods: Option<bool>,
    pub image_types: Option<Vec<String>>,
    pub locks: Option<Locks>,
    pub log_servers_per_disk: Option<Vec<i64>>,
    pub maintenance_mode_info: Option<MaintenanceModeInfo>,
    pub needs_new_coordinators: Option<bool>,
    pub storage_servers_per_disk: Option<Vec<i64>>,
}

impl ClusterStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().flatten().find(|condition| condition.type_ == kind)
    }

    pub fn is(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == "True")
    }

    pub fn member(&self, id: &str) -> Option<&ProcessGroup> {
        self.process_groups.iter().flatten().find(|group| group.process_group_id.as_deref() == Some(id))
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProblemStatus {
    /// What the operator was doing.
    pub step: String,
    /// Why it failed, in one word.
    pub reason: String,
    /// `error` blocks Ready; `warning` does not.
    pub severity: String,
    /// The object at fault, as `Kind/name`.
    pub object: Option<String>,
    /// A Secret's key, or a path in a container.
    pub file: Option<String>,
    /// The environment variable at fault, or that names the file.
    pub variable: Option<String>,
    /// The path of a fault in the manifest.
    pub field: Option<String>,
    /// What is wrong.
    pub message: String,
    /// What to do.
    pub help: Option<String>,
    /// When it began.
    pub since: Option<Time>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WaitStatus {
    /// The step that waits.
    pub step: String,
    /// For what, in one word.
    pub reason: String,
    /// For what, in full.
    pub message: String,
    /// When it began.
    pub since: Option<Time>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProcessGroup {
    /// Such as `storage-3`.
    #[serde(rename = "processGroupID")]
    pub process_group_id: Option<String>,
    pub process_class: Option<String>,
    /// Its pod's IP address.
    pub addresses: Option<Vec<String>>,
    /// Its zone.
    pub fault_domain: Option<String>,
    /// Whether its processes run and the database lists them.
    pub ready: Option<bool>,
    /// When its processes were last released.
    pub started_at: Option<MicroTime>,
    /// Why it starts after the others, until it has run for 30 s.
    pub starts_last: Option<StartsLast>,
    /// How often its processes have restarted in this container.
    pub restarts: Option<i64>,
    /// How and when one of them last ended.
    pub last_exit: Option<String>,
    /// The serial of the certificate that its processes serve.
    pub tls_serial: Option<String>,
    /// Why it is being removed.
    pub removal_cause: Option<String>,
    /// Whether it goes without being drained.
    pub exclusion_skipped: Option<bool>,
    /// When the database confirmed that it can go.
    pub exclusion_timestamp: Option<Time>,
    /// When it was marked for removal.
    pub removal_timestamp: Option<Time>,
    /// `MissingProcesses` and `NodeTaintDetected`, each with the Unix time at which it began.
    pub process_group_conditions: Option<Vec<ProcessGroupCondition>>,
}

impl ProcessGroup {
    pub fn id(&self) -> &str {
        self.process_group_id.as_deref().unwrap_or_default()
    }

    pub fn has_condition(&self, kind: &str) -> bool {
        self.process_group_conditions.iter().flatten().any(|condition| condition.r#type.as_deref() == Some(kind))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StartsLast {
    Late,
    FailedStart,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProcessGroupCondition {
    pub timestamp: Option<i64>,
    pub r#type: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StartupStatus {
    /// The members that have not been started.
    pub waiting: Vec<String>,
    /// How many have been.
    pub started: i64,
    /// When those that have not reported go to the back of the queue.
    pub late_at: Option<MicroTime>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TlsStatus {
    /// `Mutual`, `Off`, or `Both` during a change between them.
    pub mode: String,
    /// `Operator`, `CertManager`, `Secret` or `HandWired`.
    pub source: Option<String>,
    /// The serial of the certificate that processes are given.
    pub serial: Option<String>,
    /// The earliest expiry in that certificate's chain.
    pub expires: Option<Time>,
    /// The step of a rotation that is under way or next: `TrustBoth`, `RenewLeaf`, `SwapLeaves` or `DropOldRoots`.
    pub rotation: Option<String>,
    /// When that rotation last took a step. An application that started later has its files.
    pub last_step_time: Option<Time>,
    /// The certificates of applications and backups.
    pub clients: Option<Vec<ClientStatus>>,
    /// The clients that were turned away in the last two minutes, by cause.
    pub refused: Option<Vec<RefusedStatus>>,
    /// Which key the operator shows to this cluster's agents.
    pub pod_client: Option<String>,
    /// SHA-256 of the public keys that this cluster's processes and applications hold.
    pub key_fingerprints: Option<Vec<String>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientStatus {
    /// As `namespace/name`.
    pub secret: String,
    /// Its certificate's serial.
    pub serial: String,
    /// The earliest expiry in its chain.
    pub expires: Option<Time>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RefusedStatus {
    /// `UnknownCa`, `Expired`, `NoCertificate`, `PeerRule`, `DistrustsServers`, `NoTls` or `BadCertificate`.
    pub cause: String,
    /// At least this many addresses were turned away.
    pub count: i64,
    /// Up to five of them, each with its pod if that is known.
    pub clients: Vec<String>,
    /// When this entry last changed.
    pub last_update_time: Option<Time>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub available: Option<bool>,
    pub data_movement_priority: Option<i64>,
    /// Why data is being moved: `Healthy`, `Draining`, `Healing`, `MissingData` or `Unknown`.
    pub data_state: Option<String>,
    /// How many zones could fail now with no loss of data or availability.
    pub fault_tolerance: Option<i64>,
    /// FoundationDB's own verdict. It stays true for a minute after a storage server is lost, so go by `faultTolerance`.
    pub full_replication: Option<bool>,
    /// FoundationDB's own verdict, which lags in the same way.
    pub healthy: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Generations {
    pub reconciled: Option<i64>,
    pub has_extra_listeners: Option<i64>,
    pub has_pending_removal: Option<i64>,
    pub has_unhealthy_process: Option<i64>,
    pub missing_database_status: Option<i64>,
    pub needs_bounce: Option<i64>,
    pub needs_configuration_change: Option<i64>,
    pub needs_coordinator_change: Option<i64>,
    pub needs_grow: Option<i64>,
    pub needs_lock_configuration_changes: Option<i64>,
    pub needs_monitor_conf_update: Option<i64>,
    pub needs_pod_deletion: Option<i64>,
    pub needs_service_update: Option<i64>,
    pub needs_shrink: Option<i64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RequiredAddresses {
    pub tls: Option<bool>,
    #[serde(rename = "nonTLS")]
    pub non_tls: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Locks {
    pub lock_deny_list: Option<Vec<String>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MaintenanceModeInfo {
    pub process_groups: Option<Vec<String>>,
    pub start_timestamp: Option<Time>,
    #[serde(rename = "zoneID")]
    pub zone_id: Option<String>,
}
