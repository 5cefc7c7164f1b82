//! Takes the database's lock when a step lacks nothing else, and releases it when the work is done. The record says
//! whether it is held, as a polled copy of the lock could be from before its release.

use jiff::SignedDuration;

use super::{edit, is_alone, is_site, others};
use crate::cluster::member::{Member, node_name};
use crate::cluster::plan::{Facts, Gate, Output, options};
use crate::cluster::record::Sharing;
use crate::cluster::site_record::LockRecord;
use crate::fdb::admin::Request;
use crate::fdb::sites::changes::SiteRequest;
use crate::problem::Step;
use crate::reconcile::WaitReason;

const STEP: Step = Step::TakeLock;
const RENEWED_AFTER: SignedDuration = SignedDuration::from_secs(60);
/// Far shorter than the lock lasts, as another site may take it early from one that is barred or away.
const RELIED_ON_FOR: SignedDuration = SignedDuration::from_secs(120);
/// Status calls the data healthy for a minute after a storage server has gone.
const KEPT_FOR_ABSENCE: SignedDuration = SignedDuration::from_secs(120);

fn recorded(facts: &Facts) -> Option<LockRecord> {
    facts.record.site.as_ref()?.lock
}

/// Whether the lock is all that keeps this site from disrupting the database. In an outage no site can take it.
pub fn is_lacking(facts: &Facts) -> bool {
    let granted_at = recorded(facts).and_then(|lock| lock.granted_at);
    !is_alone(facts) && granted_at.is_none_or(|at| facts.has_lasted(at, RELIED_ON_FOR)) && !options::is_in_outage(facts)
}

/// Whether another site could not yet see what this one has taken down, or a client could not yet find what is back.
fn is_under_way(facts: &Facts) -> bool {
    let is_unsettled = |member: &Member| match member.report().filter(|_| facts.serves(member)) {
        Some(report) => facts.is_coordinator(member) && !report.is_stable(),
        None => member.stays() && member.has_joined && !facts.has_been_missing_for(member, KEPT_FOR_ABSENCE),
    };
    let is_held = recorded(facts).is_some_and(|lock| lock.granted_at.is_some());
    let is_leaving = facts.record.sharing.is_some_and(|it| it != Sharing::Needed) && !facts.snapshot.pods.is_empty();
    facts.record.roll.is_some()
        || is_held && is_leaving
        || options::are_changing(facts)
        || is_held && facts.members.iter().any(|member| options::is_between_runs(facts, member) || is_unsettled(member))
}

fn is_wanted_elsewhere(facts: &Facts) -> bool {
    others(facts).into_iter().flatten().any(|other| !other.is_away && other.note.is_some_and(|note| note.wants_lock))
}

pub fn is_needed_for_work(facts: &Facts, gate: &Gate) -> bool {
    let gave_way_at = facts.record.site.as_ref().and_then(|site| site.gave_way_at);
    let is_giving_way = gave_way_at.is_some_and(|at| !facts.has_lasted(at, RENEWED_AFTER));
    !is_alone(facts) && (gate.needs_lock() && !is_giving_way || is_under_way(facts))
}

/// Every drain begins with a cordon. A node can stay cordoned for days, so this gives way to any other site's work.
fn is_needed_for_drain(facts: &Facts) -> bool {
    let mut nodes = facts.members.iter().filter_map(|member| node_name(member.pod?));
    !is_alone(facts)
        && facts.snapshot.budget.is_some()
        && nodes.any(|node| facts.snapshot.cordoned.contains(node))
        && !is_wanted_elsewhere(facts)
}

/// Call it after every step that asks the gate. `is_guarded` says that the stored disruption budget is the wanted one.
pub fn plan(facts: &Facts, gate: &Gate, out: &mut Output, is_guarded: bool) {
    if !is_site(facts) || facts.live().is_none() {
        return;
    }
    let is_for_work = is_needed_for_work(facts, gate);
    let is_needed = is_for_work || is_needed_for_drain(facts);
    let with = |lock| facts.record_edit(|record| record.site.iter_mut().for_each(|site| site.lock = lock));
    let claimant = facts.desired.claimant();
    match (is_needed, recorded(facts).map(|lock| lock.granted_at)) {
        (false, None) => {}
        (true, None) | (false, Some(Some(_))) => edit(out, |site| site.lock = Some(LockRecord::default())),
        // The database may refuse this site's work for days.
        (true, Some(Some(at)))
            if facts.has_lasted(at, RENEWED_AFTER) && is_wanted_elsewhere(facts) && !is_under_way(facts) =>
        {
            edit(out, |site| (site.lock, site.gave_way_at) = (Some(LockRecord::default()), Some(facts.now)));
        }
        (true, Some(granted_at)) if granted_at.is_none_or(|at| facts.has_lasted(at, RENEWED_AFTER)) => {
            let away = others(facts).into_iter().flatten().filter(|other| other.is_away).map(|other| other.name);
            let (now, seconds) = (facts.now.as_second(), facts.desired.lock_seconds());
            let request = SiteRequest::TakeLock { claimant, now, seconds, away: away.collect() };
            let granted = with(Some(LockRecord { granted_at: Some(facts.now) }));
            out.check(STEP, gate.target(), Request::Site(request), Some(granted));
        }
        (true, Some(_)) => {}
        (false, Some(None)) => {
            if is_guarded {
                out.check(STEP, gate.target(), Request::Site(SiteRequest::ReleaseLock(claimant)), Some(with(None)));
            }
            return out.wait(STEP, WaitReason::WaitingForLock, "releasing the lock");
        }
    }
    if is_lacking(facts) && is_needed {
        let purpose = if is_for_work { "" } else { ", so that pods on cordoned nodes can be evicted" };
        out.wait(STEP, WaitReason::WaitingForLock, format!("taking the lock{purpose}"));
    }
}
