//! What all members of a class are made from.

use k8s_openapi::api::core::v1::PersistentVolumeClaimSpec;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::json;

use super::Desired;
use crate::cluster::resources::claim::STORAGE;
use crate::cluster::resources::inputs_digest;
use crate::fdb::ProcessClass;

pub struct Templates {
    /// The spec of the pod template, with its keys in order.
    pub pod_json: String,
    /// The spec of the claim template, with its defaults.
    pub claim: PersistentVolumeClaimSpec,
    pub claim_size: Quantity,
    pub claim_digest: String,
    /// A digest of `claim` without its size.
    pub claim_shape: String,
}

impl Templates {
    pub(super) fn new(desired: &Desired, class: ProcessClass) -> Self {
        let pod = desired.pod_template(class).and_then(|template| template.spec.clone()).unwrap_or_default();
        let mut claim = desired.claim_template(class).and_then(|template| template.spec.clone()).unwrap_or_default();
        claim.access_modes.get_or_insert_with(|| vec!["ReadWriteOnce".into()]);
        let requests = claim.resources.get_or_insert_default().requests.get_or_insert_default();
        Self {
            pod_json: json!(pod).to_string(),
            claim_size: requests.entry(STORAGE.into()).or_insert_with(|| Quantity("128G".into())).clone(),
            claim_digest: inputs_digest(&claim),
            claim_shape: inputs_digest(PersistentVolumeClaimSpec { resources: None, ..claim.clone() }),
            claim,
        }
    }
}
