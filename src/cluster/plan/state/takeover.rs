//! Takes the official operator's objects as ours, the claims first. The roll then recreates its pods.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::Resource;
use serde_json::json;

use crate::api::FoundationDBCluster;
use crate::cluster::member::{Member, claim_name, list};
use crate::cluster::names::{CLUSTER_ID_LABEL, CLUSTER_LABEL, MEMBER_LABEL, ZONE_INPUTS_ANNOTATION};
use crate::cluster::official::Official;
use crate::cluster::plan::{Facts, Output, after};
use crate::cluster::record::{Origin, Record, Takeover};
use crate::cluster::resources::{Maintained, claim, merge_metadata};
use crate::cluster::snapshot::Snapshot;
use crate::problem::Step;
use crate::reconcile::{WaitReason, Write};

const STEP: Step = Step::TakeOver;
/// Nothing wakes the operator for a Lease, or for a database that has no agent yet.
const POLL_EVERY: SignedDuration = SignedDuration::from_secs(5);

/// Returns true if the official operator runs, and nothing may be done.
pub fn gives_way(snapshot: &Snapshot, out: &mut Output) -> bool {
    let Some(lease) = snapshot.official.as_ref().and_then(|found| found.held_lease.as_ref()) else { return false };
    let message = format!("the official operator holds Lease {lease}; nothing is changed until it is stopped");
    out.wait(STEP, WaitReason::OfficialOperatorRunning, message);
    out.recheck_at(after(snapshot.now, POLL_EVERY));
    true
}

/// Returns whether the other steps may run.
pub fn plan(facts: &Facts, out: &mut Output, next: &mut Record) -> bool {
    let Some((stage, found)) = facts.record.takeover.zip(facts.snapshot.official.as_ref()) else { return true };
    if gives_way(facts.snapshot, out) {
        return false;
    }
    facts.has_lasted(facts.now, POLL_EVERY);
    match stage {
        Takeover::Marking => mark(facts, out, next, found),
        Takeover::Moving => follow(facts, out, next),
    }
    stage == Takeover::Moving
}

fn mark(facts: &Facts, out: &mut Output, next: &mut Record, found: &Official) {
    out.wait(STEP, WaitReason::TakingOver, "marking the official operator's objects as ours");
    let members: Vec<&Member> = facts.members.iter().chain(facts.released).collect();
    let labels = json!({CLUSTER_LABEL: facts.names.cluster, CLUSTER_ID_LABEL: facts.record.cluster_id});

    let claims = members.iter().filter_map(|member| Some((member, found.claims.get(&claim_name(&member.pod_name))?)));
    let mut writes: Vec<Write> = claims.filter_map(|(member, claim)| free(facts, member, claim, &labels)).collect();
    let pods = || members.iter().filter_map(|member| found.pods.get_key_value(&member.pod_name));
    if writes.is_empty() {
        let annotations = json!({ZONE_INPUTS_ANNOTATION: facts.desired.zone_digest});
        for (member, pod) in members.iter().filter_map(|member| Some((member, found.pods.get(&member.pod_name)?))) {
            let mut patch = json!({"metadata": {"labels": labels, "annotations": annotations}});
            patch["metadata"]["labels"][MEMBER_LABEL] = json!(member.id);
            writes.extend((!facts.record.marks(&pod.metadata)).then(|| Write::patch(pod, patch)));
        }
        for service in members.iter().filter_map(|member| found.services.get(&member.pod_name)) {
            let mut freed = service.clone();
            freed.metadata.owner_references = None;
            writes.extend(relabel(facts, Some(&freed)));
        }
        writes.extend(relabel(facts, facts.snapshot.service.as_ref()));
        writes.extend(relabel(facts, found.config.as_ref()));
    }
    // The Services will select by our labels, and a pod that the watch lacks would count as lost.
    if writes.is_empty() && pods().all(|(name, _)| facts.snapshot.pods.contains_key(name)) {
        next.takeover = Some(Takeover::Moving);
    }
    writes.into_iter().for_each(|write| out.write(STEP, write));
}

/// Labels a claim as ours, and removes the resource from its owners so that it is not deleted along with it.
fn free(facts: &Facts, member: &Member, stored: &PersistentVolumeClaim, labels: &serde_json::Value) -> Option<Write> {
    let owners = stored.metadata.owner_references.as_deref().unwrap_or_default();
    let others: Vec<_> = owners.iter().filter(|owner| owner.kind != FoundationDBCluster::kind(&())).collect();
    if facts.record.marks(&stored.metadata) && others.len() == owners.len() {
        return None;
    }
    let annotations: BTreeMap<_, _> = claim::likely_made_from(stored, facts.desired.templates(member.class)).collect();
    let owners = Some(others).filter(|others| !others.is_empty());
    let patch = json!({"metadata": {"labels": labels, "annotations": annotations, "ownerReferences": owners}});
    Some(Write::patch(stored, patch).if_unchanged(stored))
}

fn relabel<K: Maintained>(facts: &Facts, stored: Option<&K>) -> Option<Write> {
    let mut object = stored.filter(|stored| !facts.names.owns(stored.meta()))?.clone();
    merge_metadata(object.meta_mut(), &facts.meta.kept(""));
    Some(Write::put(&object))
}

fn follow(facts: &Facts, out: &mut Output, next: &mut Record) {
    let has_arrived =
        |member: &&Member| member.origin == Some(Origin::Unified) && !member.has_official_pod() && facts.serves(member);
    let inherited = facts.members.iter().chain(facts.released).filter(|member| member.origin.is_some());
    let (arrived, left): (Vec<&Member>, Vec<&Member>) = inherited.partition(has_arrived);
    if arrived.is_empty() && left.is_empty() {
        (next.takeover, next.official_pods_are_behind) = (None, false);
    }
    for member in arrived {
        next.entry(member).into_iter().for_each(|entry| entry.origin = None);
    }
    if !left.is_empty() && !facts.desired.is_stopped() {
        let ids = list(left.iter().map(|member| &member.id));
        let message = format!("{} still to move from the official operator's pods: {ids}", left.len());
        out.wait(STEP, WaitReason::TakingOver, message);
    }
}
