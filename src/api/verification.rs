//! The part of a FoundationDBBackup that proves the backup by restoring it.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::restore::KeyRange;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VerificationSpec {
    /// The time from the start of one verification to the next. Without it, one runs only when the annotation
    /// `foundationdb.org/verify` gets a new value.
    #[schemars(range(min = 60))]
    pub interval_seconds: Option<i64>,
    /// The keys that are restored and compared. The default is every key.
    #[schemars(length(max = 100))]
    pub key_ranges: Option<Vec<KeyRange>>,
    /// The scratch cluster's storage pods. The default is one with `keyRanges`, and otherwise room for one copy of the
    /// source's volumes.
    #[schemars(range(min = 1))]
    pub storage_count: Option<i32>,
    /// The class of their volumes, which should reclaim by `Delete`. The default is the source's.
    pub storage_class_name: Option<String>,
    /// The size of each volume. The default is the source's.
    pub volume_size: Option<Quantity>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VerificationStatus {
    /// Whether the verification that began at `startTime` is under way.
    pub running: Option<bool>,
    /// When the latest one began.
    pub start_time: Option<Time>,
    /// The value of the annotation `foundationdb.org/verify` at that time.
    pub request: Option<String>,
    /// The location that it is about.
    pub destination: Option<String>,
    /// Why the last one that ended has failed.
    pub failure: Option<VerificationFailure>,
    pub last_success: Option<VerificationSuccess>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VerificationFailure {
    /// True if the backup is at fault, and false if the verification could not be carried out.
    pub backup_damaged: bool,
    /// The file in the bucket that is missing or altered.
    pub file: Option<String>,
    /// What went wrong.
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VerificationSuccess {
    /// When it ended.
    pub time: Time,
    /// The location that it restored.
    pub destination: String,
    /// The time that it restored to.
    pub restored_time: Time,
    /// The database's version at that time.
    pub restored_version: i64,
    /// The time from creating the scratch cluster until the restore was complete.
    pub recovery_seconds: i64,
    /// How many keys were compared with the source's.
    pub keys_compared: i64,
}
