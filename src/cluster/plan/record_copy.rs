//! A copy of the record on the coordinators' claims. No database can start without most of those, so wherever
//! the data survives, the record can be had back.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Pass, volumes};
use crate::cluster::action::{Verb, Write};
use crate::cluster::member::Member;
use crate::cluster::names::{RECORD_COPY_ANNOTATION, annotation};
use crate::cluster::record::{MemberRecord, Phase, Record};
use crate::cluster::snapshot::Snapshot;
use crate::problem::Step;

/// An object's annotations may have 256 KiB together.
const LARGEST_COPY: usize = 240_000;

/// Never while `Creating`: restoring that phase would allow `configure new`.
pub fn keep(pass: &mut Pass) {
    if pass.record.phase != Phase::Configured {
        return;
    }
    let copy = serde_json::to_string(pass.record).ok().filter(|copy| copy.len() <= LARGEST_COPY);
    let members = pass.members.clone();
    let with_claims = || members.iter().filter(|member| volumes::has_own_claim(pass, member));
    let (mut holders, mut others): (Vec<&Member>, Vec<&Member>) =
        with_claims().partition(|member| pass.is_coordinator(member));
    // In another resource's database, the oldest members stand in.
    if !members.iter().any(|member| pass.is_coordinator(member)) {
        holders = others.split_off(others.len().saturating_sub(3));
    }
    let is_passed_on = !holders.is_empty() && holders.iter().all(|member| held_by(member) == copy.as_deref());
    let due = holders.iter().map(|member| (member, copy.as_deref()));
    for (member, copy) in due.chain(others.iter().filter(|_| is_passed_on).map(|member| (member, None))) {
        if let Some(claim) = member.claim.filter(|_| held_by(member) != copy) {
            let patch = json!({"metadata": {"annotations": {RECORD_COPY_ANNOTATION: copy}}});
            pass.write(Step::CopyRecord, Write::patch(Verb::Patch, claim, patch));
        }
    }
}

fn held_by<'a>(member: &Member<'a>) -> Option<&'a str> {
    annotation(&member.claim?.metadata, RECORD_COPY_ANNOTATION)
}

fn newest(pass: &Pass) -> Option<Record> {
    let texts: BTreeSet<&str> = pass.members.iter().chain(&*pass.released).filter_map(held_by).collect();
    texts.into_iter().filter_map(|text| Record::parse(text).ok()).max_by_key(|copy| copy.revision)
}

/// Whether the newest copy knows the coordinators of today, so that the old ones can go.
pub fn is_current(pass: &Pass) -> bool {
    newest(pass).is_none_or(|copy| copy.connection_string == pass.record.connection_string)
}

/// The newest copy's. A record that is restored must never take processes back to an earlier series.
pub fn version(pass: &Pass) -> crate::fdb::Version {
    newest(pass).map_or(pass.record.running_version, |copy| copy.running_version)
}

/// The newest copy, if every claim of this cluster's name is of the database that it describes.
pub fn restore(snapshot: &Snapshot) -> Option<Record> {
    let names = snapshot.names();
    let ours = || snapshot.claims.iter().filter(|(_, claim)| names.owns(&claim.metadata));
    let copies = ours().filter_map(|(_, claim)| annotation(&claim.metadata, RECORD_COPY_ANNOTATION)).map(Record::parse);
    let mut record = copies.collect::<Result<Vec<_>, _>>().ok()?.into_iter().max_by_key(|copy| copy.revision)?;
    if record.phase != Phase::Configured || ours().any(|(_, claim)| !record.marks(&claim.metadata)) {
        return None;
    }
    // Members that were added after the copy was made.
    for (class, index) in ours().filter_map(|(name, _)| names.member_of_claim(name)) {
        if record.last_index.get(&class).is_none_or(|last| index > *last) {
            let last = record.members.iter().rfind(|member| member.class == class);
            let (servers, has_service) = last.map_or((1, false), |member| (member.servers, member.has_service));
            record.members.push(MemberRecord {
                has_volume: true,
                has_service,
                ..MemberRecord::new(class, index, servers)
            });
        }
    }
    for member in &record.members {
        let last = record.last_index.entry(member.class).or_default();
        *last = member.index.max(*last);
    }
    Some(record)
}
