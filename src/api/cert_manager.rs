//! The parts of cert-manager's resources that we write or read.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::tls::{IssuerRef, KeyAlgorithm, Subject};

pub const GROUP: &str = "cert-manager.io";
/// On a CertificateRequest: the Certificate that it was made for.
pub const CERTIFICATE_NAME_ANNOTATION: &str = "cert-manager.io/certificate-name";

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "cert-manager.io", version = "v1", kind = "Certificate", namespaced, status = "Status")]
#[kube(derive = "PartialEq", derive = "Default")]
#[serde(rename_all = "camelCase")]
pub struct CertificateSpec {
    pub secret_name: String,
    pub issuer_ref: IssuerRef,
    pub common_name: Option<String>,
    pub subject: Option<Subject>,
    pub dns_names: Option<Vec<String>>,
    pub duration: Option<String>,
    pub renew_before: Option<String>,
    pub usages: Option<Vec<String>>,
    pub private_key: Option<CertificateKey>,
    pub secret_template: Option<SecretTemplate>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretTemplate {
    pub labels: Option<std::collections::BTreeMap<String, String>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CertificateKey {
    pub algorithm: Option<KeyAlgorithm>,
    pub size: Option<i32>,
    pub rotation_policy: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "cert-manager.io", version = "v1", kind = "CertificateRequest", namespaced, status = "Status")]
#[serde(rename_all = "camelCase")]
pub struct CertificateRequestSpec {
    pub issuer_ref: IssuerRef,
}

/// Only an issuer's status is read.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "cert-manager.io", version = "v1", kind = "Issuer", namespaced, status = "Status")]
pub struct IssuerSpec {}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "cert-manager.io", version = "v1", kind = "ClusterIssuer", status = "Status")]
pub struct ClusterIssuerSpec {}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub conditions: Option<Vec<StatusCondition>>,
}

impl Status {
    pub fn condition(&self, kind: &str) -> Option<&StatusCondition> {
        self.conditions.iter().flatten().find(|condition| condition.r#type == kind)
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatusCondition {
    pub r#type: String,
    pub status: String,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub last_transition_time: Option<Time>,
    /// Differs from kind to kind, and is written back as it was read.
    #[serde(flatten)]
    #[schemars(skip)]
    pub rest: serde_json::Map<String, serde_json::Value>,
}

impl StatusCondition {
    pub fn holds(&self) -> bool {
        self.status == "True"
    }

    /// cert-manager's own words.
    pub fn words(&self) -> String {
        format!("{}: {}", self.reason.as_deref().unwrap_or(&self.r#type), self.message.as_deref().unwrap_or_default())
    }
}
