//! The official operator's settings for its own behaviour. `support` says which of them work here.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AutomationOptions {
    /// Lets the operator run `configure`, the first one included. The default is true.
    pub configure_database: Option<bool>,
    /// Lets the operator restart processes. The default is true.
    pub kill_processes: Option<bool>,
    pub cache_database_status_for_reconciliation: Option<bool>,
    pub database_interaction_mode: Option<String>,
    /// How many outdated pods are recreated at once. The default is `Zone`. `All` is an outage.
    pub deletion_mode: Option<BatchMode>,
    pub failed_pod_duration_seconds: Option<i64>,
    /// Clients in these log groups do not hold up an upgrade.
    #[schemars(length(max = 10))]
    pub ignore_log_groups_for_upgrade: Option<Vec<String>>,
    /// After this long, an upgrade goes on without a missing member. The default is 30.
    pub ignore_missing_processes_seconds: Option<i64>,
    pub ignore_pending_pods_duration: Option<i64>,
    pub ignore_terminating_pods_seconds: Option<i64>,
    /// How a roll uses FoundationDB's maintenance mode.
    pub maintenance_mode_options: Option<MaintenanceModeOptions>,
    /// Replacements at a time for a change of the spec. The default is a tenth of the cluster, from 1 to 5.
    #[schemars(range(min = 0))]
    pub max_concurrent_replacements: Option<i64>,
    /// `Replace` replaces the members whose pods are outdated. Otherwise the pods are recreated on their volumes.
    pub pod_update_strategy: Option<PodUpdateStrategy>,
    /// `None` keeps drained process groups from being deleted. The other modes all behave alike.
    pub removal_mode: Option<BatchMode>,
    /// How process groups that have failed, or whose nodes are tainted, are replaced.
    pub replacements: Option<Replacements>,
    pub synchronization_mode: Option<SynchronizationMode>,
    pub use_localities_for_exclusion: Option<bool>,
    #[serde(rename = "useManagementAPI")]
    pub use_management_api: Option<bool>,
    pub use_non_blocking_excludes: Option<bool>,
    pub wait_between_removals_seconds: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum BatchMode {
    All,
    Zone,
    ProcessGroup,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PodUpdateStrategy {
    Replace,
    ReplaceTransactionSystem,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SynchronizationMode {
    Local,
    Global,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MaintenanceModeOptions {
    /// False rolls without maintenance mode. True implies `resetMaintenanceMode`.
    #[serde(rename = "UseMaintenanceModeChecker")]
    pub use_maintenance_mode_checker: Option<bool>,
    /// Ends the maintenance even if the zone is not back. The default is 600.
    pub maintenance_mode_time_seconds: Option<i64>,
    /// Ends maintenance that another tool began, once the process groups that it listed have restarted.
    pub reset_maintenance_mode: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replacements {
    /// The default is true.
    pub enabled: Option<bool>,
    /// How long a process group must have failed before it is replaced. The default is 7200.
    pub failure_detection_time_seconds: Option<i64>,
    /// Counts zones, not process groups, against `maxConcurrentReplacements`.
    pub fault_domain_based_replacements: Option<bool>,
    /// How many are replaced at a time. The default is 1.
    #[schemars(range(min = 0))]
    pub max_concurrent_replacements: Option<i64>,
    /// With more tainted zones than this number or percentage, none is replaced. The default is 10%.
    pub max_fault_domains_with_tainted_process_groups: Option<IntOrString>,
    /// The taints that move a process group off its node.
    #[schemars(length(max = 32))]
    pub taint_replacement_options: Option<Vec<TaintReplacement>>,
    /// The wait after a taint's own `durationInSeconds`. The default is 1800.
    pub taint_replacement_time_seconds: Option<i64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaintReplacement {
    /// `*` matches any key.
    pub key: String,
    #[schemars(range(min = 0))]
    pub duration_in_seconds: i64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LockOptions {
    /// Sites that may not take the lock, and that this one does not wait for.
    pub deny_list: Option<Vec<LockDenial>>,
    pub disable_locks: Option<bool>,
    /// The default is 10, and less than 3 counts as 3.
    pub lock_duration_minutes: Option<i64>,
    /// What the lock's keys start with. Every site must have the same.
    pub lock_key_prefix: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LockDenial {
    /// Lifts the bar. Removing the entry does not.
    pub allow: Option<bool>,
    /// The site's `processGroupIDPrefix`.
    pub id: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Buggify {
    /// Process groups that are drained when they leave, but not deleted.
    pub block_removal: Option<Vec<String>>,
    /// Process groups whose main container keeps crashing, or `*` for all.
    pub crash_loop: Option<Vec<String>>,
    /// The same for a named container.
    pub crash_loop_containers: Option<Vec<CrashLoopContainer>>,
    /// Stops every process, and keeps the pods.
    pub empty_monitor_conf: Option<bool>,
    /// Process groups that are left out when processes restart.
    pub ignore_during_restart: Option<Vec<String>>,
    /// Process groups whose pods are recreated so that no node takes them.
    pub no_schedule: Option<Vec<String>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CrashLoopContainer {
    /// `foundationdb` or `foundationdb-kubernetes-sidecar`.
    pub container_name: Option<String>,
    /// Process groups, or `*` for all.
    pub targets: Option<Vec<String>>,
}
