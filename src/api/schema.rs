//! The CRDs, cut down to what `kubectl apply` can store in its annotation.

use kube::CustomResourceExt;
use serde_json::{Map, Value, json};

use super::backup::FoundationDBBackup;
use super::restore::FoundationDBRestore;
use super::support::{self, Support};
use super::{FoundationDBCluster, cert_manager};

/// Kubernetes' own types, which its manual describes. Their descriptions alone exceed an annotation's 256 KiB.
pub(super) const FOREIGN: [&str; 6] =
    ["podTemplate", "podTemplateSpec", "backupDeploymentMetadata", "volumeClaimTemplate", "configMap", "conditions"];

pub(super) const NO_EFFECT: &str = "Has no effect.";

pub fn all_crds() -> serde_json::Result<Vec<Value>> {
    [cluster_crd(), backup_crd(), restore_crd()].into_iter().collect()
}

pub fn cluster_crd() -> serde_json::Result<Value> {
    crd::<FoundationDBCluster>("")
}

pub fn backup_crd() -> serde_json::Result<Value> {
    crd::<FoundationDBBackup>("backup")
}

pub fn restore_crd() -> serde_json::Result<Value> {
    crd::<FoundationDBRestore>("restore")
}

/// The table of supported fields is the cluster's, whose paths have no `root`.
fn crd<K: CustomResourceExt>(root: &str) -> serde_json::Result<Value> {
    let mut crd = serde_json::to_value(K::crd())?;
    // `crds/guard.yaml` would refuse the deletion, and these keep Argo CD and Flux from trying it for ever.
    crd["metadata"]["annotations"] = json!({
        "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
        "kustomize.toolkit.fluxcd.io/prune": "disabled",
    });
    if let Some(schema) = crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema") {
        tidy(schema, root, false);
    }
    Ok(crd)
}

/// What we assume of cert-manager's resources, as CRDs.
pub fn cert_manager_crds() -> serde_json::Result<Vec<Value>> {
    use cert_manager::{Certificate, CertificateRequest, ClusterIssuer, Issuer};
    [Certificate::crd(), CertificateRequest::crd(), Issuer::crd(), ClusterIssuer::crd()]
        .iter()
        .map(serde_json::to_value)
        .collect()
}

/// k8s-openapi requires two things that the official CRD does not: a template's metadata, and a reference's name.
fn loosen_required(node: &mut Map<String, Value>) {
    let name = node.get("properties").and_then(|properties| properties["name"]["description"].as_str());
    let name_is_optional = name.is_some_and(|description| description.contains("is allowed to be empty"));
    if let Some(Value::Array(required)) = node.get_mut("required") {
        required.retain(|field| field != "metadata" && !(field == "name" && name_is_optional));
        if required.is_empty() {
            node.remove("required");
        }
    }
}

fn tidy(schema: &mut Value, path: &str, foreign: bool) {
    let Some(node) = schema.as_object_mut() else { return };
    // An explicit null then means "unset", as it does with the official CRD.
    node.remove("nullable");
    if let Some(Value::Array(choices)) = node.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    loosen_required(node);
    let description = node.remove("description").and_then(|text| Some(text.as_str()?.replace('\n', " ")));
    let note = path.strip_prefix("spec.").and_then(support::listed).and_then(|field| match field.support {
        Support::Works => None,
        Support::NoEffect => Some(NO_EFFECT),
        Support::Ignored => Some("Not supported yet: when it is set, the SpecApplied condition names it."),
    });
    let text: Vec<&str> = description.as_deref().filter(|_| !foreign).into_iter().chain(note).collect();
    if !text.is_empty() {
        node.insert("description".into(), json!(text.join(" ")));
    }

    let foreign = foreign || FOREIGN.iter().any(|name| path.rsplit('.').next() == Some(name));
    for key in ["items", "additionalProperties"] {
        if let Some(child) = node.get_mut(key) {
            tidy(child, &format!("{path}.*"), foreign);
        }
    }
    for (name, child) in node.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        tidy(child, format!("{path}.{name}").trim_start_matches('.'), foreign);
    }
}
