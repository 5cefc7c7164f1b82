//! What it takes to bring a cluster back from its retained volumes, as data. `kubectl fdb recover` carries it out.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::PersistentVolume;
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::member::list;
use super::names::{CLAIMED_AT_ANNOTATION, CLUSTER_ID_LABEL, CLUSTER_LABEL, RECORD_COPY_ANNOTATION, annotation};
use super::plan::released_volumes;
use super::record::{Record, TlsSource};
use super::resources::{self, volume};
use super::snapshot::Snapshot;
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::Write;

#[derive(Default)]
pub struct Recovery {
    /// The writes, in order: the record first, so that the operator creates no other. Empty if no volume lacks a claim.
    pub writes: Vec<Write>,
    /// A description of the recovery, for the user.
    pub steps: Vec<String>,
}

fn obstacle(reason: Reason, cause: impl std::fmt::Display, help: &str) -> Problem {
    Problem::new(Step::RetainVolumes, reason, cause).help(help)
}

/// `snapshot` must hold the record, if there is one, every claim of the namespace, and the cluster's volumes.
pub fn plan(snapshot: &Snapshot, has_ca: bool) -> Result<Recovery, Problem> {
    let (names, mut recovery) = (snapshot.names(), Recovery::default());
    let ours = || snapshot.claims.values().filter(|claim| names.owns(&claim.metadata));
    let going = list(ours().filter(|claim| claim.metadata.deletion_timestamp.is_some()).map(ResourceExt::name_any));
    if !going.is_empty() {
        let cause = format!("these claims are still being deleted, and hold their volumes until then: {going}");
        let help = "Delete their pods, or wait for the namespace to go and create it again. Then run this again.";
        return Err(obstacle(Reason::VolumeBeingDeleted, cause, help));
    }
    if released_volumes(snapshot).next().is_none() && ours().next().is_some() {
        return Ok(recovery);
    }
    let mut record = newest_record(snapshot)?;
    let metadata = |name: &str| ObjectMeta {
        name: Some(name.into()),
        namespace: Some(names.namespace.clone()),
        labels: Some(
            [(CLUSTER_LABEL.into(), names.cluster.clone()), (CLUSTER_ID_LABEL.into(), record.cluster_id.clone())]
                .into(),
        ),
        ..ObjectMeta::default()
    };
    let claims = Vec::from_iter(by_claim(snapshot, &record).into_iter().map(|(name, one)| (metadata(name), name, one)));
    if snapshot.record.is_none() {
        let metadata = metadata(&names.record());
        if !has_ca && record.tls.source == TlsSource::Operator && record.tls.in_use() {
            record.tls.ca_rotations = record.tls.ca_rotations.saturating_add(1);
            record.revision = record.revision.saturating_add(1);
            recovery.steps.push(format!("give it a new CA; to keep the old one, restore Secret {} first", names.ca()));
        }
        recovery.writes.push(Write::put(&resources::config_map(metadata, record.entries())));
        recovery.steps.push(format!("make ConfigMap {} from its copy on the volumes", names.record()));
    }
    for (metadata, name, one) in claims {
        if snapshot.claims.contains_key(name) {
            recovery.steps.push(format!("leave volume {} out, as claim {name} exists on another", one.name_any()));
        } else {
            recovery.writes.push(Write::put(&volume::claim_for(one, metadata)));
            recovery.steps.push(format!("make claim {name} on volume {}", one.name_any()));
        }
    }
    if recovery.writes.is_empty() {
        let cause = format!("every member of {names} that has a retained volume has a claim");
        return Err(obstacle(
            Reason::VolumeLeftOver,
            cause,
            "To give one its old volume, first delete its claim and its pod.",
        ));
    }
    Ok(recovery)
}

/// The stored record, or else its newest copy on the volumes.
fn newest_record(snapshot: &Snapshot) -> Result<Record, Problem> {
    let names = snapshot.names();
    let ids = BTreeSet::from_iter(released_volumes(snapshot).filter_map(volume::cluster_id));
    let unreadable = |cause| {
        obstacle(
            Reason::RecordUnreadable,
            format!("the record cannot be used: {cause}"),
            "Use the plugin of the operator that wrote it.",
        )
    };
    match (&snapshot.record, Vec::from_iter(&ids).as_slice()) {
        (_, []) => {
            let cause = format!("no retained volume of {names} has lost its claim");
            let help = format!("Check the name and the namespace: kubectl get pv -l {CLUSTER_LABEL} --show-labels");
            Err(obstacle(Reason::VolumesMissing, cause, &help))
        }
        (Some(Ok(record)), _) if ids.iter().any(|id| record.has_id(id)) => Ok(record.clone()),
        (Some(Ok(_)), _) => {
            let cause = format!("ConfigMap {} describes another database than the one on the volumes", names.record());
            Err(obstacle(
                Reason::ForeignData,
                cause,
                "If that one is not wanted, first delete its resource, record and claims.",
            ))
        }
        (Some(Err(cause)), _) => Err(unreadable(cause.clone())),
        (None, [id]) => {
            let ours = snapshot.all_volumes().filter(|one| volume::cluster_id(one) == Some(id));
            let copies = ours.filter_map(|one| annotation(&one.metadata, RECORD_COPY_ANNOTATION)).map(Record::parse);
            let copies = copies.collect::<Result<Vec<_>, _>>().map_err(unreadable)?;
            copies.into_iter().filter(|copy| copy.cluster_id == **id).max_by_key(|copy| copy.revision).ok_or_else(
                || {
                    let help = format!("Restore ConfigMap {}, and run this again.", names.record());
                    obstacle(Reason::RecordMissing, "no volume has a copy of the record", &help)
                },
            )
        }
        (None, _) => {
            let cause = format!("the volumes are of several databases: {}", list(&ids));
            Err(obstacle(Reason::ForeignData, cause, "Choose one with --cluster-id."))
        }
    }
}

/// The volume that each member had last, by claim name. Volumes of members that were removed are left out.
fn by_claim<'a>(snapshot: &'a Snapshot, record: &Record) -> BTreeMap<&'a str, &'a PersistentVolume> {
    let mut volumes = Vec::from_iter(released_volumes(snapshot).filter(|one| record.marks(&one.metadata)));
    volumes.sort_by_key(|one| annotation(&one.metadata, CLAIMED_AT_ANNOTATION));
    let is_member = |claim: &&String| {
        snapshot.names().member_of_claim(claim).is_some_and(|(class, index)| {
            record.members.iter().any(|member| (member.class, member.index) == (class, index))
                || record.last_index.get(&class).is_none_or(|last| index > *last)
        })
    };
    let named = |one| Some((volume::claim_name(one, snapshot.names()).filter(is_member)?.as_str(), one));
    volumes.into_iter().filter_map(named).collect()
}

/// The retained volumes that may be discarded. Fails if one is a member's while the cluster is not Ready.
pub fn discardable(snapshot: &Snapshot) -> Result<Vec<&PersistentVolume>, Problem> {
    let (names, status) = (snapshot.names(), &snapshot.cluster.status);
    let Some(record) = snapshot.readable_record() else { return Ok(released_volumes(snapshot).collect()) };
    let is_needed = |one: &&PersistentVolume| {
        let place = volume::claim_name(one, names).and_then(|claim| names.member_of_claim(claim));
        record.marks(&one.metadata) && record.members.iter().any(|member| Some((member.class, member.index)) == place)
    };
    let needed = list(released_volumes(snapshot).filter(is_needed).map(ResourceExt::name_any));
    if needed.is_empty() || status.is("Ready") {
        return Ok(released_volumes(snapshot).collect());
    }
    let cause = format!("{names} is not Ready, and may need what its members' volumes hold: {needed}");
    let help = format!(
        "Run `kubectl fdb recover`. To give the database up, first delete ConfigMap {} and any claims.",
        names.record()
    );
    Err(obstacle(Reason::VolumesReleased, cause, &help))
}
