use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::{Stamp, inputs_digest};
use crate::cluster::desired::Desired;
use crate::cluster::member::{Member, claim_name};
use crate::cluster::names::INPUTS_ANNOTATION;

pub fn build(stamp: &Stamp, desired: &Desired, member: &Member) -> PersistentVolumeClaim {
    let template = desired.claim_template(member.class);
    let mut spec = template.and_then(|template| template.spec.clone()).unwrap_or_default();
    let kept = stamp.kept(&claim_name(&member.pod_name));
    let mut metadata = stamp.for_member(kept, member, template.map(|template| &template.metadata));
    metadata.annotations.get_or_insert_default().insert(INPUTS_ANNOTATION.into(), inputs_digest(&spec));
    spec.access_modes.get_or_insert_with(|| vec!["ReadWriteOnce".into()]);
    let requests = spec.resources.get_or_insert_default().requests.get_or_insert_default();
    requests.entry("storage".into()).or_insert_with(|| Quantity("128G".into()));
    PersistentVolumeClaim { metadata, spec: Some(spec), status: None }
}
