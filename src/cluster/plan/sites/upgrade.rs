//! Moves all sites to a later minor version together. Once one has restarted, the database may be out of the others'
//! reach. So one commits when all have staged, the others follow it, and they restart when all have followed.

use super::{Other, edit, is_alone, note, others};
use crate::cluster::plan::{Facts, Output, options, upgrade};
use crate::fdb::sites::{called, site_of};
use crate::fdb::{DatabaseStatus, Version};

/// The version that this site is committed to, and does not run yet.
pub fn committed(facts: &Facts) -> Option<Version> {
    facts.record.site.as_ref()?.upgrade.filter(|to| to.protocol() > facts.record.running_version.protocol())
}

/// The later minor version that every member which is not down has staged.
pub fn staged(facts: &Facts) -> Option<Version> {
    let to = committed(facts).or(upgrade::is_due(facts).then_some(facts.desired.version))?;
    let is_later = to.protocol() > facts.record.running_version.protocol();
    (is_later && upgrade::awaited(facts, to).is_empty() && facts.reports().any(|report| report.has_version(to)))
        .then_some(to)
}

fn has_staged(other: &Other, to: Version) -> bool {
    other.note.and_then(|note| note.staged).is_some_and(|staged| staged.protocol() == to.protocol())
}

/// The other sites' members, if all of those sites have staged the version. Otherwise what to wait for.
pub fn staged_elsewhere(facts: &Facts, live: &DatabaseStatus, to: Version) -> Result<Vec<String>, String> {
    let others = if is_alone(facts) { Vec::new() } else { others(facts)? };
    // One that has only just gone does not count as away yet, and would be left behind all the same.
    let listed = live.listed_sites();
    match others.iter().find(|other| !listed.contains(other.name.as_str()) || !has_staged(other, to)) {
        Some(Other { name, .. }) if !listed.contains(name.as_str()) => {
            Err(format!("{} is back, or in lockOptions.denyList", called(name)))
        }
        Some(Other { name, note: None, .. }) => Err(format!("{} is under this operator too", called(name))),
        Some(Other { name, .. }) => Err(format!("{} has staged it too", called(name))),
        None => {
            let members = live.processes.iter().map(|process| process.member.clone());
            Ok(members.filter(|member| others.iter().any(|other| other.name == site_of(member))).collect())
        }
    }
}

fn is_spoken(facts: &Facts, to: Version) -> bool {
    facts.snapshot.status().is_some_and(|status| !status.available && status.latest_protocol == Some(to.protocol()))
}

/// Commits this site once another has, or the coordinators have gone ahead. Forgets the commitment when it is met.
pub fn follow(facts: &Facts, out: &mut Output) {
    if facts.record.site.is_none() || committed(facts).is_some() {
        return;
    }
    let (wanted, running) = (facts.desired.version, facts.record.running_version);
    let notes = others(facts).into_iter().flatten().filter_map(|other| other.note.filter(|_| !other.is_away));
    let of_others = notes.filter(|note| note.is_committed).find_map(|note| note.staged);
    // Any client can write a note, so one counts only for a version that this site has itself offered to go to.
    let offered = note::stored(facts).and_then(|own| own.staged).or(upgrade::is_due(facts).then_some(wanted));
    let is_shared =
        |own: &Version| of_others.is_some_and(|to| to.protocol() == own.protocol()) || is_spoken(facts, *own);
    let to = offered.filter(|own| own.protocol() > running.protocol() && is_shared(own));
    edit(out, |site| site.upgrade = to);
}

/// Records the version, which restarts the processes, if it is time. Returns what that waits for.
pub fn finish(facts: &Facts, out: &mut Output, to: Version) -> String {
    // A site with no coordinator may have taken the database down by going ahead. Mere silence does not show that.
    let is_down = facts.snapshot.status().is_some_and(|status| status.quorum_reachable && !status.available);
    let behind = match others(facts) {
        _ if is_spoken(facts, to) || is_down && options::is_in_outage(facts) => None,
        Ok(_) if !note::stored(facts).is_some_and(|own| own.is_committed) => Some("the other sites are told".into()),
        Ok(others) => {
            let has_followed = |other: &&Other| has_staged(other, to) && other.note.is_some_and(|it| it.is_committed);
            let late = others.iter().find(|other| !other.is_away && !has_followed(other));
            late.map(|other| format!("{} has followed", called(&other.name)))
        }
        Err(_) => Some("the other sites' notes have been read".into()),
    };
    behind.unwrap_or_else(|| {
        out.edit_record(|record| record.running_version = to);
        "it is recorded".into()
    })
}
