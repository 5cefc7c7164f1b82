//! Grows claims in place. It never needs the database, which a full disk may have stopped.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::json;

use crate::cluster::member::{Member, claim_name, list};
use crate::cluster::names::{INPUTS_ANNOTATION, SHAPE_ANNOTATION, SIZE_ANNOTATION, annotation};
use crate::cluster::plan::{Facts, Output, volumes};
use crate::cluster::resources::claim::{self, bytes, capacity, requested};
use crate::problem::Step;
use crate::reconcile::{WaitReason, Write};

const STEP: Step = Step::GrowVolumes;

/// Whether a member's claim can be what the template asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    Already,
    InPlace,
    Never,
}

/// Compares with the template that the claim was made from, so one that someone has grown by hand is left alone.
pub fn fit(facts: &Facts, member: &Member) -> Fit {
    let Some(stored) = member.claim.filter(|_| volumes::has_own_claim(facts, member)) else { return Fit::Already };
    let wanted = facts.desired.templates(member.class);
    // A claim that was restored by hand has no digest.
    if annotation(&stored.metadata, INPUTS_ANNOTATION).is_none_or(|digest| digest == wanted.claim_digest) {
        return Fit::Already;
    }
    let (from, to) = (requested(stored).and_then(bytes), bytes(&wanted.claim_size));
    // If the storage class cannot be read, growing is tried, and Kubernetes refuses if it must.
    let can_grow = claim::is_bound(stored)
        && claim::storage_class(stored).is_some_and(|class| facts.snapshot.expandable.get(class) != Some(&false));
    let has_shape = annotation(&stored.metadata, SHAPE_ANNOTATION) == Some(&wanted.claim_shape);
    let was = annotation(&stored.metadata, SIZE_ANNOTATION).and_then(|size| bytes(&Quantity(size.into())));
    if has_shape && to >= was.min(from) && (to <= from || can_grow) { Fit::InPlace } else { Fit::Never }
}

pub fn plan(facts: &Facts, out: &mut Output) {
    let mut growing = Vec::new();
    for member in facts.members.iter().filter(|member| !member.claim_is_being_deleted()) {
        let Some(stored) = member.claim else { continue };
        match fit(facts, member) {
            Fit::InPlace => {
                let wanted = facts.desired.templates(member.class);
                let annotations = json!({INPUTS_ANNOTATION: wanted.claim_digest, SIZE_ANNOTATION: wanted.claim_size});
                let size = [&wanted.claim_size].into_iter().chain(requested(stored)).max_by_key(|size| bytes(size));
                let resources = json!({"requests": {"storage": size}});
                let patch = json!({"metadata": {"annotations": annotations}, "spec": {"resources": resources}});
                out.write(STEP, Write::patch(stored, patch));
                growing.push(claim_name(&member.pod_name));
            }
            Fit::Already if is_short(stored) => growing.push(claim_name(&member.pod_name)),
            _ => {}
        }
    }
    if !growing.is_empty() {
        let message =
            format!("waiting for the storage driver to grow {}; `kubectl describe pvc` has its words", list(growing));
        out.wait(STEP, WaitReason::GrowingVolumes, message);
    }
}

fn is_short(claim: &PersistentVolumeClaim) -> bool {
    let (has, wants) = (capacity(claim), requested(claim));
    has != wants && has.and_then(bytes).is_some_and(|has| Some(has) < wants.and_then(bytes))
}
