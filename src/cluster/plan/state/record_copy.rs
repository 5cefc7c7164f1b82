//! Copies of the record (the operator's stored state), on claims and their volumes. No database can start without most
//! of the coordinators' volumes, so wherever the data survives, a copy does. The newest member's claim has one too: it
//! is missing from any older backup, so restoring one cannot overwrite it.

use std::collections::BTreeSet;

use kube::api::ObjectMeta;
use serde::Deserialize;

use crate::cluster::member::Member;
use crate::cluster::names::{RECORD_COPY_ANNOTATION, annotation};
use crate::cluster::plan::{Facts, Output, volumes};
use crate::cluster::record::{Phase, Record};
use crate::cluster::snapshot::Snapshot;
use crate::problem::Step;

/// An object's annotations may have 256 KiB together.
const LARGEST_COPY: usize = 240_000;

/// Keeps the copies up to date. None is made while `Creating`, as restoring that phase would allow `configure new`.
pub fn keep(facts: &Facts, out: &mut Output) {
    if facts.record.phase != Phase::Configured {
        return;
    }
    let copy = serde_json::to_string(facts.record).ok().filter(|copy| copy.len() <= LARGEST_COPY);
    let with_claims = || facts.members.iter().filter(|member| volumes::has_own_claim(facts, member));
    let (mut holders, mut others): (Vec<&Member>, Vec<&Member>) =
        with_claims().partition(|member| facts.is_coordinator(member));
    // If the coordinators are another resource's, the three members with the lowest indexes hold the copies.
    if !facts.members.iter().any(|member| facts.is_coordinator(member)) {
        holders = others.split_off(others.len().saturating_sub(3));
    }
    let made_at =
        |member: &&Member| (member.claim.map(|claim| claim.metadata.creation_timestamp.clone()), member.index);
    let newest = with_claims().max_by_key(made_at);
    holders.extend(others.extract_if(.., |member| newest.is_some_and(|newest| newest.id == member.id)));

    let is_passed_on = !holders.is_empty() && holders.iter().all(|member| held_by(member) == copy.as_deref());
    let due = holders.iter().map(|member| (member, copy.as_deref()));
    for (member, copy) in due.chain(others.iter().filter(|_| is_passed_on).map(|member| (member, None))) {
        let Some(claim) = member.claim else { continue };
        if held_by(member) != copy {
            out.annotate(Step::CopyRecord, claim, RECORD_COPY_ANNOTATION, copy);
        }
        if let Some(volume) =
            facts.own_volume_of(claim).filter(|volume| !is_recent_enough(held_on(&volume.metadata), copy, facts.record))
        {
            out.annotate(Step::CopyRecord, volume, RECORD_COPY_ANNOTATION, copy);
        }
    }
}

/// Whether a volume's copy is recent enough. It is read only once every pod is gone, so work under way is ignored.
fn is_recent_enough(held: Option<&str>, wanted: Option<&str>, record: &Record) -> bool {
    let lasting = |mut record: Record| {
        record
            .site
            .iter_mut()
            .for_each(|site| (site.lock, site.gave_way_at, site.coordinator_silent_since) = (None, None, None));
        Record { revision: 0, canary: None, probation: None, roll: None, count: None, ..record }
    };
    held == wanted
        || held.zip(wanted).and_then(|(held, _)| Record::parse(held).ok()).map(lasting) == Some(lasting(record.clone()))
}

pub fn held_on(object: &ObjectMeta) -> Option<&str> {
    annotation(object, RECORD_COPY_ANNOTATION)
}

fn held_by<'a>(member: &Member<'a>) -> Option<&'a str> {
    held_on(&member.claim?.metadata)
}

fn newest(facts: &Facts) -> Option<Record> {
    let texts: BTreeSet<&str> = facts.members.iter().chain(facts.released).filter_map(held_by).collect();
    texts.into_iter().filter_map(|text| Record::parse(text).ok()).max_by_key(|copy| copy.revision)
}

/// Whether the newest copy has the current coordinators, so that the old ones can go.
pub fn is_current(facts: &Facts) -> bool {
    newest(facts).is_none_or(|copy| copy.connection_string == facts.record.connection_string)
}

/// The version in the newest copy. An upgrade reaches agents only once a copy has it, so no restore can take them back.
pub fn version(facts: &Facts) -> crate::fdb::Version {
    newest(facts).map_or(facts.record.running_version, |copy| copy.running_version)
}

/// The copies on this cluster's claims and on the volumes that they ask for. Any other volume may be of a later time
/// that a restore was meant to leave behind.
fn all(snapshot: &Snapshot) -> BTreeSet<&str> {
    let claims = snapshot.claims.values().filter(|claim| snapshot.names().owns(&claim.metadata));
    let volumes = claims.clone().filter_map(|claim| Some(&snapshot.volume_of(claim)?.metadata));
    claims.map(|claim| &claim.metadata).chain(volumes).filter_map(held_on).collect()
}

/// The newest copy, if it is newer than the record, or why it cannot be read.
pub fn newer_than(snapshot: &Snapshot, record: &Record) -> Option<Result<Record, String>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Header {
        revision: u64,
        cluster_id: String,
    }

    let headers = all(snapshot).into_iter().filter_map(|text| Some((serde_json::from_str::<Header>(text).ok()?, text)));
    let newer = headers.filter(|(copy, _)| copy.cluster_id == record.cluster_id && copy.revision > record.revision);
    newer.max_by_key(|(copy, _)| copy.revision).map(|(_, text)| Record::parse(text))
}

/// The newest copy, if every claim of this cluster's name is of the database that it describes.
pub fn restore(snapshot: &Snapshot) -> Option<Record> {
    let claims = || snapshot.claims.values().filter(|claim| snapshot.names().owns(&claim.metadata));
    let copies = all(snapshot).into_iter().map(Record::parse).collect::<Result<Vec<_>, _>>().ok()?;
    let fits = |copy: &Record| copy.phase == Phase::Configured && claims().all(|claim| copy.marks(&claim.metadata));
    copies.into_iter().filter(fits).max_by_key(|copy| copy.revision)
}
