//! Volumes are retained, so that deleting a claim or a namespace destroys no data. Each gets its own reclaim policy
//! back as the operator deletes its claim.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::ResourceExt;
use serde_json::json;

use crate::cluster::member::{Member, list};
use crate::cluster::names::Names;
use crate::cluster::plan::{Facts, Output, Permit, volumes};
use crate::cluster::record::Phase;
use crate::cluster::resources::volume;
use crate::cluster::snapshot::Snapshot;
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::Write;

const STEP: Step = Step::RetainVolumes;

pub fn plan(facts: &Facts, out: &mut Output) {
    if facts.record.phase != Phase::Configured {
        return;
    }
    if let Err(words) = &facts.snapshot.volumes {
        return out.problem(unprotected(words));
    }
    for member in facts.members {
        retain(facts, out, member);
    }
    name_left_over(facts, out);
}

pub fn unprotected(words: &str) -> Problem {
    // The start of the message names the volume, and would make a separate problem of each.
    let words = words.split_once("forbidden: ").map_or(words, |(_, why)| why);
    let cause = format!("the volumes cannot be set to Retain, so deleting the namespace may destroy them: {words}");
    Problem::new(STEP, Reason::VolumesUnprotected, cause)
        .help("Let the operator get, list, watch and patch persistentvolumes, or use a storage class that retains.")
}

fn retain(facts: &Facts, out: &mut Output, member: &Member) {
    let claim = member.claim.filter(|_| volumes::has_own_claim(facts, member));
    let Some((claim, volume)) = claim.and_then(|claim| Some((claim, facts.snapshot.volume_of(claim)?))) else { return };
    let is_marked = facts.record.marks(&volume.metadata);
    if volume::claim_ref(volume).is_some_and(|bound| bound.uid.is_some() && bound.uid != claim.metadata.uid) {
        // The claim was restored, and Kubernetes keeps the volume for the one that is gone.
        if is_marked {
            let patch = json!({"spec": {"claimRef": {"uid": claim.metadata.uid, "resourceVersion": null}}});
            out.write(STEP, Write::patch(volume, patch).if_unchanged(volume));
        }
    // An unmarked volume may hold another database's data, or be empty, so it is marked once that is ruled out.
    } else if (is_marked
        || member.works()
        || volume::cluster_id(volume).is_none() && earlier_volume(facts, member).is_none())
        && let Some(patch) = volume::retaining(volume, claim, facts.names, &facts.record.cluster_id)
    {
        out.write(STEP, Write::patch(volume, patch));
    }
}

/// The volumes that are marked as this cluster's and have lost their claim.
pub fn released(snapshot: &Snapshot) -> impl Iterator<Item = &PersistentVolume> {
    snapshot.all_volumes().filter(|one| volume::is_released(one, snapshot.names(), snapshot.claims.values()))
}

pub fn recover_command(Names { namespace, cluster }: &Names) -> String {
    format!("`kubectl fdb recover -n {namespace} {cluster}`")
}

/// A retained volume that the member had before its present claim, or before it lost its claim.
pub fn earlier_volume<'a>(facts: &Facts<'a>, member: &Member) -> Option<&'a PersistentVolume> {
    released(facts.snapshot).find(|one| is_of(facts.names, one, member) && facts.record.marks(&one.metadata))
}

fn is_of(names: &Names, volume: &PersistentVolume, member: &Member) -> bool {
    volume::claim_name(volume, names).and_then(|claim| claim.strip_suffix("-data")) == Some(&member.pod_name)
}

/// Reports unused volumes. None is let go unasked: after a restore from snapshots, it may hold the newest data.
fn name_left_over(facts: &Facts, out: &mut Output) {
    let is_missed = |volume: &PersistentVolume| {
        let mut owners = facts.members.iter().filter(|member| is_of(facts.names, volume, member));
        owners.any(|member| !facts.serves(member))
    };
    let names = list(released(facts.snapshot).filter(|volume| !is_missed(volume)).map(ResourceExt::name_any));
    if !names.is_empty() {
        let cause = format!("these volumes were retained when their claims went, and no member uses them: {names}");
        let Names { namespace, cluster } = facts.names;
        let help = format!("To let them go: `kubectl fdb discard -n {namespace} {cluster}`.");
        out.problem(Problem::new(STEP, Reason::VolumeLeftOver, cause).help(help));
    }
}

pub fn give_back(volume: &PersistentVolume) -> Write {
    Write::patch(volume, volume::giving_back(volume))
}

/// Deletes a claim whose data is not wanted, after giving its volume its own reclaim policy back.
pub fn delete_claim(facts: &Facts, permit: Permit, claim: &PersistentVolumeClaim) -> Write {
    match facts.own_volume_of(claim) {
        Some(volume) => give_back(volume).then(permit.delete(claim)),
        None => permit.delete(claim),
    }
}
