//! What backups and restores share.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::status::{ProblemStatus, WaitStatus};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BlobStoreConfiguration {
    /// The store, as `[access key]@host[:port]`. The port is 443, or 80 with `secure_connection=0`.
    #[schemars(length(max = 100))]
    pub account_name: String,
    /// The backup's name in the bucket. The default is this resource's name.
    #[schemars(length(max = 1024))]
    pub backup_name: Option<String>,
    /// The default is `fdb-backups`.
    #[schemars(length(min = 3, max = 63))]
    pub bucket: Option<String>,
    /// FoundationDB's options for the store, as `name=value`, such as `region=eu-west-1`.
    #[schemars(length(max = 100), inner(length(max = 1024)))]
    pub url_parameters: Option<Vec<String>>,
    /// A Secret with `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY` and perhaps `AWS_SESSION_TOKEN`, or with FoundationDB's
    /// credentials file as `credentials`.
    pub credentials_secret_ref: Option<SecretName>,
    /// The roots of the store's certificate. The default key is `ca.crt`. Without it, the image's public roots are used.
    pub ca_secret_ref: Option<SecretKey>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretName {
    /// A Secret in this namespace.
    #[schemars(length(min = 1, max = 253), regex(pattern = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretKey {
    /// A Secret in this namespace.
    #[schemars(length(min = 1, max = 253), regex(pattern = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// One of its keys.
    #[schemars(length(min = 1, max = 253))]
    pub key: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobStatus {
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Option<Vec<Condition>>,
    /// Everything that is wrong, errors first.
    pub problems: Option<Vec<ProblemStatus>>,
    /// What the operator is waiting for.
    pub waiting_for: Option<Vec<WaitStatus>>,
    /// The generation of the spec that this status is about.
    pub observed_generation: Option<i64>,
    /// How far it has come, in one word.
    pub state: Option<String>,
    /// The agents that are up to date and ready.
    pub agent_count: Option<i64>,
    /// How the files are encrypted: in blocks of `4KiB` or `1MiB`, or as only the version named here is known to.
    pub encryption_format: Option<String>,
}
