use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::cluster::ImageType;
use super::processes::ContainerOverrides;
use super::store::{BlobStoreConfiguration, JobStatus, SecretKey};
use super::verification::{VerificationSpec, VerificationStatus};

/// What is backed up, where to, and for how long.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(group = "apps.foundationdb.org", version = "v1beta2", kind = "FoundationDBBackup", shortname = "fdbbackup")]
#[kube(namespaced, status = "BackupStatus", doc = "A backup of a FoundationDB database to an S3-compatible store.")]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".spec.clusterName"}"#,
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.state"}"#,
    printcolumn = r#"{"name":"Restorable to","type":"string","jsonPath":".status.latestRestorableTime"}"#,
    printcolumn = r#"{"name":"Lag seconds","type":"integer","jsonPath":".status.lagSeconds"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[x_kube(validation = Rule::new("(has(self.tag) ? self.tag : 'default') == (has(oldSelf.tag) ? oldSelf.tag : 'default')").message("tag cannot be changed"))]
#[serde(rename_all = "camelCase")]
pub struct BackupSpec {
    /// The FoundationDBCluster, in this namespace.
    #[schemars(length(max = 253))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot be changed"))]
    pub cluster_name: String,
    /// Where the backup goes.
    pub blob_store_configuration: Option<BlobStoreConfiguration>,
    /// The default is `Running`. Pausing holds every backup and restore of the database.
    pub backup_state: Option<BackupState>,
    /// `continuous`, the default, or `oneTime` to end once it is restorable.
    pub backup_mode: Option<BackupMode>,
    /// `unmanaged` only runs agents. `partitioned_log` is refused.
    pub backup_type: Option<BackupType>,
    /// The time over which each snapshot but the first is spread. The default is 10 days.
    pub snapshot_period_seconds: Option<i64>,
    /// How far back a restore must be able to go. Older files are deleted. Without it, none is.
    #[schemars(range(min = 1))]
    pub retention_seconds: Option<i64>,
    /// How far the store may lag before the backup counts as stalled. The default is 300.
    #[schemars(range(min = 30))]
    pub max_lag_seconds: Option<i64>,
    /// What deleting this resource does: `stop`, the default, ends the backup; `cleanup` also deletes its files; `noop`
    /// leaves it running with no agents.
    pub deletion_policy: Option<BackupDeletionPolicy>,
    /// Proves the backup by restoring it into a scratch cluster, and comparing that with the source.
    pub verification: Option<VerificationSpec>,
    /// Tells the backups of one database apart. The default is `default`.
    #[schemars(length(max = 64))]
    pub tag: Option<String>,
    /// A key of 32 bytes that encrypts the files. The default key of the Secret is `key`.
    pub encryption_key_secret_ref: Option<SecretKey>,
    /// The same, from a file that the pod template mounts.
    #[schemars(length(max = 4096))]
    pub encryption_key_path: Option<String>,
    /// The default is 2. With 0, other backups' agents do the work, and one pod stays to run commands.
    pub agent_count: Option<i32>,
    /// The base of the agents' pods. Their container is named `foundationdb`.
    pub pod_template_spec: Option<PodTemplateSpec>,
    /// Labels and annotations for the agents' Deployment.
    pub backup_deployment_metadata: Option<ObjectMeta>,
    /// Further options of `backup_agent`, as `name=value`. Knobs go to `fdbbackup` too.
    #[schemars(length(max = 100), inner(length(max = 100)))]
    pub custom_parameters: Option<Vec<String>>,
    /// The `dcid` locality of the agents.
    pub data_center: Option<String>,
    /// Only `imageConfigs` has an effect. The default is the cluster's image.
    pub main_container: Option<ContainerOverrides>,
    /// Lets the pod template's image have a tag of its own.
    pub allow_tag_override: Option<bool>,
    /// Has no effect: the agents follow the version that the cluster runs.
    pub version: Option<String>,
    /// Has no effect.
    pub image_type: Option<ImageType>,
    /// Has no effect.
    pub sidecar_container: Option<ContainerOverrides>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum BackupState {
    Running,
    Stopped,
    Paused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum BackupMode {
    Continuous,
    OneTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BackupType {
    BackupAgent,
    PartitionedLog,
    Unmanaged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BackupDeletionPolicy {
    Noop,
    Stop,
    Cleanup,
}

/// What the operator last saw. The figures that drift are written at most every 30 s.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupStatus {
    #[serde(flatten)]
    pub job: JobStatus,
    /// Where this resource's backup was last seen to write. It has no credentials.
    pub destination: Option<String>,
    /// The part in which an encrypted backup goes on, after an upgrade to a version that encrypts in another format.
    pub continued_in: Option<String>,
    /// The earliest time that a restore can go to. It is checked every hour, or more often with a short retention.
    pub earliest_restorable_time: Option<Time>,
    /// The latest time that a restore can go to.
    pub latest_restorable_time: Option<Time>,
    /// The database's version at that time.
    pub latest_restorable_version: Option<i64>,
    /// How far that time was behind the present, while the backup is under way.
    pub lag_seconds: Option<i64>,
    /// When the backup last reached the store with anything, or else was started.
    pub last_progress_time: Option<Time>,
    /// The verification that is under way, and how the last ones ended.
    pub verification: Option<VerificationStatus>,
    /// What the database says of the tag.
    pub backup_details: Option<BackupDetails>,
    /// Whether the agents' Deployment is as specified.
    pub deployment_configured: Option<bool>,
    pub generations: Option<BackupGenerations>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupDetails {
    pub url: Option<String>,
    pub running: Option<bool>,
    pub paused: Option<bool>,
    pub snapshot_time: Option<i64>,
    pub restorable: Option<bool>,
    pub tag: Option<String>,
}

/// The last generation that was fully acted on, or that awaits each step.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupGenerations {
    pub reconciled: Option<i64>,
    pub needs_backup_agent_update: Option<i64>,
    pub needs_backup_start: Option<i64>,
    pub needs_backup_stop: Option<i64>,
    pub needs_backup_pause_toggle: Option<i64>,
    pub needs_backup_modification: Option<i64>,
}
