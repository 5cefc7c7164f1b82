//! Grows claims in place. It never needs the database, which a full disk may have stopped.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::json;

use super::{Pass, WaitReason, volumes};
use crate::cluster::action::{Verb, Write};
use crate::cluster::member::{Member, claim_name, list};
use crate::cluster::names::{INPUTS_ANNOTATION, SHAPE_ANNOTATION, SIZE_ANNOTATION, annotation};
use crate::cluster::resources::claim::{self, bytes, capacity, requested};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::LOW_SPACE_PERCENT;

const STEP: Step = Step::GrowVolumes;

/// Whether a member's claim can be what the template asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    Already,
    InPlace,
    Never,
}

/// By the template that the claim was made from, so one that someone has grown by hand is left alone.
pub fn fit(pass: &Pass, member: &Member) -> Fit {
    let Some(stored) = member.claim.filter(|_| volumes::has_own_claim(pass, member)) else { return Fit::Already };
    // A claim that was restored by hand has no digest.
    let made_from = annotation(&stored.metadata, INPUTS_ANNOTATION);
    if made_from.is_none_or(|digest| digest == claim::digest(&claim::spec(pass.desired, member.class))) {
        return Fit::Already;
    }
    let wanted = claim::build(&pass.stamp, pass.desired, member);
    let (from, to) = (requested(stored).and_then(bytes), requested(&wanted).and_then(bytes));
    // Of a class that cannot be read, Kubernetes will say.
    let can_grow = claim::is_bound(stored)
        && claim::storage_class(stored).is_some_and(|class| pass.snapshot.expandable.get(class) != Some(&false));
    let has_shape = annotation(&stored.metadata, SHAPE_ANNOTATION) == annotation(&wanted.metadata, SHAPE_ANNOTATION);
    let was = annotation(&stored.metadata, SIZE_ANNOTATION).and_then(|size| bytes(&Quantity(size.into())));
    if has_shape && to >= was.min(from) && (to <= from || can_grow) { Fit::InPlace } else { Fit::Never }
}

pub fn plan(pass: &mut Pass) {
    let mut growing = Vec::new();
    for member in pass.members.clone().iter().filter(|member| !member.claim_is_being_deleted()) {
        let Some(stored) = member.claim else { continue };
        let has = capacity(stored).and_then(bytes);
        match fit(pass, member) {
            Fit::InPlace => {
                let wanted = claim::build(&pass.stamp, pass.desired, member);
                let annotations = BTreeMap::from(
                    [INPUTS_ANNOTATION, SIZE_ANNOTATION].map(|key| (key, annotation(&wanted.metadata, key))),
                );
                let size = requested(&wanted).into_iter().chain(requested(stored)).max_by_key(|size| bytes(size));
                let resources = json!({"requests": {"storage": size}});
                let patch = json!({"metadata": {"annotations": annotations}, "spec": {"resources": resources}});
                pass.write(STEP, Write::patch(Verb::Patch, stored, patch));
                growing.push(claim_name(&member.pod_name));
            }
            Fit::Already if has.is_some() && has < requested(stored).and_then(bytes) => {
                growing.push(claim_name(&member.pod_name))
            }
            _ => {}
        }
    }
    if !growing.is_empty() {
        let message =
            format!("waiting for the storage driver to grow {}; `kubectl describe pvc` has its words", list(growing));
        pass.wait(STEP, WaitReason::GrowingVolumes, message);
    }
    warn_of_full_disks(pass);
}

fn warn_of_full_disks(pass: &mut Pass) {
    let is_low =
        |member: &&Member| member.class.holds_data() && member.report().is_some_and(|report| report.low_on_space);
    let ids = list(pass.members.iter().filter(is_low).map(|member| &member.id));
    if !ids.is_empty() {
        let cause =
            format!("under {LOW_SPACE_PERCENT}% is free on the volumes of {ids}, and at 5% FoundationDB stops writes");
        let help = "Raise the size in volumeClaimTemplate: claims grow in place if their storage class allows it, and are \
            otherwise replaced while the database still has room to move data. Or add members.";
        pass.problem(Problem::new(STEP, Reason::DiskNearlyFull, cause).help(help));
    }
}
