//! Volumes are retained, so that deleting a claim or a namespace destroys no data. Each gets its own reclaim policy
//! back as the operator deletes its claim.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::ResourceExt;
use serde_json::json;

use super::{Pass, volumes};
use crate::cluster::action::{Verb, Write};
use crate::cluster::member::{Member, list};
use crate::cluster::names::Names;
use crate::cluster::record::{Phase, Record};
use crate::cluster::resources::volume;
use crate::cluster::snapshot::Snapshot;
use crate::problem::{Problem, Reason, Step};

const STEP: Step = Step::RetainVolumes;

pub fn plan(pass: &mut Pass) {
    if pass.record.phase != Phase::Configured {
        return;
    }
    if let Err(words) = &pass.snapshot.volumes {
        return pass.problem(unprotected(words));
    }
    for member in pass.members.clone().iter() {
        retain(pass, member);
    }
    name_left_over(pass);
}

pub fn unprotected(words: &str) -> Problem {
    // The rest names the object, and would make a problem of each volume.
    let words = words.split_once("forbidden: ").map_or(words, |(_, why)| why);
    let cause = format!("the volumes cannot be set to Retain, so deleting the namespace may destroy them: {words}");
    Problem::new(STEP, Reason::VolumesUnprotected, cause)
        .help("Let the operator get, list, watch and patch persistentvolumes, or use a storage class that retains.")
}

fn retain(pass: &mut Pass, member: &Member) {
    let claim = member.claim.filter(|_| volumes::has_own_claim(pass, member));
    let Some((claim, volume)) = claim.and_then(|claim| Some((claim, pass.snapshot.volume_of(claim)?))) else { return };
    let is_marked = pass.record.marks(&volume.metadata);
    if volume::claim_ref(volume).is_some_and(|bound| bound.uid.is_some() && bound.uid != claim.metadata.uid) {
        // The claim was restored, and Kubernetes keeps the volume for the one that is gone.
        if is_marked {
            let patch = json!({"spec": {"claimRef": {"uid": claim.metadata.uid, "resourceVersion": null}}});
            pass.write(STEP, Write::patch(Verb::Patch, volume, patch).if_unchanged(volume));
        }
    // It may hold another database's data, or none while the member's is on an earlier volume. The agent finds out.
    } else if (is_marked
        || member.works()
        || volume::cluster_id(volume).is_none() && earlier_volume(pass, member).is_none())
        && let Some(patch) = volume::retaining(volume, claim, pass.names, &pass.record.cluster_id)
    {
        pass.write(STEP, Write::patch(Verb::Patch, volume, patch));
    }
}

/// Those that are marked as this cluster's and have lost their claim.
pub fn released(snapshot: &Snapshot) -> impl Iterator<Item = &PersistentVolume> {
    snapshot.all_volumes().filter(|one| volume::is_released(one, snapshot.names(), snapshot.claims.values()))
}

pub fn recover_command(Names { namespace, cluster }: &Names) -> String {
    format!("`kubectl fdb recover -n {namespace} {cluster}`")
}

/// A retained volume that the member had before its present claim, or before it lost its claim.
pub fn earlier_volume<'a>(pass: &Pass<'a>, member: &Member) -> Option<&'a PersistentVolume> {
    released(pass.snapshot).find(|one| is_of(pass.names, one, member) && pass.record.marks(&one.metadata))
}

fn is_of(names: &Names, volume: &PersistentVolume, member: &Member) -> bool {
    volume::claim_name(volume, names).and_then(|claim| claim.strip_suffix("-data")) == Some(&member.pod_name)
}

/// They are never let go unasked: after a restore from snapshots, they may hold the newest data.
fn name_left_over(pass: &mut Pass) {
    let is_missed = |volume: &PersistentVolume| {
        let mut owners = pass.members.iter().filter(|member| is_of(pass.names, volume, member));
        owners.any(|member| !pass.live().is_some_and(|live| member.serves(live)))
    };
    let names = list(released(pass.snapshot).filter(|volume| !is_missed(volume)).map(ResourceExt::name_any));
    if !names.is_empty() {
        let cause = format!("these volumes were retained when their claims went, and no member uses them: {names}");
        let Names { namespace, cluster } = pass.names;
        let help = format!("To let them go: `kubectl fdb discard -n {namespace} {cluster}`.");
        pass.problem(Problem::new(STEP, Reason::VolumeLeftOver, cause).help(help));
    }
}

pub fn give_back(volume: &PersistentVolume) -> Write {
    Write::patch(Verb::Patch, volume, volume::giving_back(volume))
}

/// For a claim whose data is no longer wanted.
pub fn delete_claim(snapshot: &Snapshot, record: &Record, claim: &PersistentVolumeClaim) -> Write {
    match snapshot.volume_of(claim).filter(|volume| record.marks(&volume.metadata)) {
        Some(volume) => give_back(volume).then(Write::delete(claim)),
        None => Write::delete(claim),
    }
}
