use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::store::{BlobStoreConfiguration, JobStatus, SecretKey};

/// What is restored, and into which cluster.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(group = "apps.foundationdb.org", version = "v1beta2", kind = "FoundationDBRestore", shortname = "fdbrestore")]
#[kube(namespaced, status = "RestoreStatus", doc = "One restore of a backup into an empty FoundationDB database.")]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".spec.destinationClusterName"}"#,
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.state"}"#,
    printcolumn = r#"{"name":"Progress","type":"string","jsonPath":".status.progress"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct RestoreSpec {
    /// The FoundationDBCluster, in this namespace. It is locked until the restore ends.
    #[schemars(length(max = 253))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot be changed"))]
    pub destination_cluster_name: String,
    /// Where the backup is. With no credentials and no pod template, those of a backup with the same account are used.
    pub blob_store_configuration: Option<BlobStoreConfiguration>,
    /// The database version to restore to. The default is the latest that the backup has.
    pub backup_version: Option<i64>,
    /// In place of a version. Nothing committed after it is restored; up to about 11 s before it may be left out too.
    pub point_in_time: Option<Time>,
    /// The default is every key.
    pub key_ranges: Option<Vec<KeyRange>>,
    /// The key that the backup was encrypted with. The default key of the Secret is `key`.
    pub encryption_key_secret_ref: Option<SecretKey>,
    /// The same, from a file that the pod template mounts.
    #[schemars(length(max = 4096))]
    pub encryption_key_path: Option<String>,
    /// The default is 2. The agents go when the restore ends.
    #[schemars(range(min = 1))]
    pub agent_count: Option<i32>,
    /// The base of the agents' pods. Their container is named `foundationdb`.
    pub pod_template_spec: Option<PodTemplateSpec>,
    /// Further options of `backup_agent`, as `name=value`. Knobs go to `fdbrestore` too.
    #[schemars(length(max = 100), inner(length(max = 100)))]
    pub custom_parameters: Option<Vec<String>>,
}

/// The fields mean what they do in a FoundationDBRestore.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestoreFrom {
    /// Where the backup is. Its `backupName` is the cluster's name unless set.
    pub blob_store_configuration: BlobStoreConfiguration,
    /// The database version to restore to. The default is the latest that the backup has.
    pub backup_version: Option<i64>,
    /// In place of a version.
    pub point_in_time: Option<Time>,
    /// The key that the backup was encrypted with.
    pub encryption_key_secret_ref: Option<SecretKey>,
    /// The same, from a file that the pod template mounts.
    pub encryption_key_path: Option<String>,
    /// The default is 2.
    #[schemars(range(min = 1))]
    pub agent_count: Option<i32>,
    /// The base of the agents' pods.
    #[serde(default)]
    #[schemars(schema_with = "any_object")]
    pub pod_template_spec: Option<PodTemplateSpec>,
    /// Further options of `backup_agent`, as `name=value`.
    pub custom_parameters: Option<Vec<String>>,
}

/// A second pod template's schema would make the cluster's CRD too large for `kubectl apply`.
fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeyRange {
    /// The first key: letters, digits, `/`, `-` and `\xNN` escapes.
    pub start: String,
    /// The key after the last.
    pub end: String,
}

/// What the operator last saw.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RestoreStatus {
    #[serde(flatten)]
    pub job: JobStatus,
    /// Whether the database is being restored.
    pub running: Option<bool>,
    /// The database had completed the same restore before this resource was created.
    pub completed_earlier: Option<bool>,
    /// The share of the backup's blocks that have been written.
    pub progress: Option<String>,
    /// How many of the backup's blocks have been written.
    pub blocks_written: Option<i64>,
    /// When the restore last wrote anything, or else was started.
    pub last_progress_time: Option<Time>,
    /// What has been written so far.
    pub bytes_written: Option<i64>,
    /// The version that it goes to.
    pub version: Option<i64>,
    /// Its name to `fdbrestore`, by which the database remembers it.
    pub tag: Option<String>,
    /// Of the backup, version and ranges that it was started with.
    pub request_digest: Option<String>,
}
