//! Keeps the coordinators spread over all sites. Any site may make the change.

use std::collections::{BTreeMap, BTreeSet};

use strum::IntoEnumIterator;

use super::{check_agreed, check_all_are_ours, edit, quorum};
use crate::cluster::member::{Member, list};
use crate::cluster::plan::coordinators::{ABSENCE_PATIENCE, is_going};
use crate::cluster::plan::{Facts, Gate, Intent, Output, gate};
use crate::fdb::admin::Request;
use crate::fdb::{ConnectionString, DatabaseStatus, ListedProcess, ProcessClass};
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::WaitReason;

const STEP: Step = Step::ChangeCoordinators;

fn count_silent(live: &DatabaseStatus, current: &ConnectionString) -> usize {
    let listed =
        BTreeSet::from_iter(live.processes.iter().filter(|one| live.is_coordinator(one)).map(|one| &one.address));
    current.coordinators.len().saturating_sub(listed.len()).max(live.unreachable_coordinators.len())
}

/// A region that comes back finds the database soonest with the coordinators that it knows, so they stay if one more could fail.
fn awaits_region(live: &DatabaseStatus, current: &ConnectionString) -> bool {
    live.away_region().is_some() && 2 * (count_silent(live, current) + 1) < current.coordinators.len()
}

/// Whether a coordinator that does not answer is still being waited for.
fn may_come_back(facts: &Facts, live: &DatabaseStatus, current: &ConnectionString) -> bool {
    let since = facts.record.site.as_ref().and_then(|site| site.coordinator_silent_since);
    let is_recent = || since.is_none_or(|since| !facts.has_lasted(since, ABSENCE_PATIENCE));
    count_silent(live, current) > 0 && (awaits_region(live, current) || live.maintenance_zone.is_some() || is_recent())
}

/// The status and the connection string, if the record has that one and every process is described.
fn present<'a>(facts: &Facts<'a>) -> Option<(&'a DatabaseStatus, &'a ConnectionString)> {
    let live = facts.live().filter(|live| live.check_lists_processes().is_ok() && live.sites.is_some())?;
    Some((live, facts.record.connection_string.as_ref().filter(|own| live.connection_string.as_ref() == Some(own))?))
}

fn best<'a>(facts: &Facts<'a>, live: &'a DatabaseStatus) -> Option<Vec<&'a ListedProcess>> {
    // While the manifests differ, every class will do, so that no site moves the coordinators that another has chosen.
    let any_class =
        BTreeMap::from_iter(ProcessClass::iter().map(|class| (class, i64::from(class == ProcessClass::Storage))));
    let ranks = if check_agreed(facts).is_ok() { &facts.desired.coordinator_ranks } else { &any_class };
    let leaving = facts.members.iter().filter(|member: &&Member| is_going(facts, live, member));
    live.best_coordinators(ranks, &Vec::from_iter(leaving.map(|member| member.id.clone())))
}

/// The coordinators to change to, if it is time for that.
fn change<'a>(facts: &Facts<'a>) -> Option<Vec<&'a ListedProcess>> {
    let (live, current) = present(facts).filter(|_| check_all_are_ours(facts).is_ok())?;
    if may_come_back(facts, live, current) {
        return None;
    }
    let is_current = |chosen: &Vec<&ListedProcess>| {
        chosen.len() == current.coordinators.len() && chosen.iter().all(|process| live.is_coordinator(process))
    };
    best(facts, live).filter(|chosen| !is_current(chosen)).or_else(|| {
        // Only another set gets another ID. The best one follows at once.
        let is_other = |one: &&ListedProcess| live.is_coordinator(one) == (current.coordinators.len() > 1);
        let candidates = live.processes.iter().filter(|one| one.holds_data() && !one.excluded && one.address.is_some());
        candidates.filter(|_| quorum::is_reduced(facts, current)).find(is_other).map(|one| vec![one])
    })
}

pub fn are_changing(facts: &Facts) -> bool {
    change(facts).is_some()
}

pub fn keep_sound(facts: &Facts, gate: &Gate, out: &mut Output) {
    let Some((live, current)) = present(facts) else { return };
    let is_silent = count_silent(live, current) > 0 && !awaits_region(live, current);
    edit(out, |site| {
        site.coordinator_silent_since = site.coordinator_silent_since.or(Some(facts.now)).filter(|_| is_silent)
    });
    if best(facts, live).is_none() && !may_come_back(facts, live, current) {
        let cause = "the sites have pods with volumes in too few zones for the coordinators";
        out.problem(Problem::new(STEP, Reason::CoordinatorsNotSpread, cause).help("Mend or add nodes or sites."));
    }
    let Some(chosen) = change(facts) else { return };
    let permit = gate.permit(Intent::ChangeCoordinators);
    let ids = list(chosen.iter().map(|process| &process.member));
    out.wait(STEP, WaitReason::ChangingCoordinators, format!("making {ids} the coordinators{}", gate::but(&permit)));
    let uses_tls = current.coordinators.iter().any(|coordinator| coordinator.tls);
    let to = chosen.iter().filter_map(|process| Some(process.address.as_ref()?.with_tls(uses_tls))).collect();
    let request = Request::SetCoordinators { from: current.id.clone(), to };
    permit.into_iter().for_each(|permit| out.ask(STEP, permit, request.clone(), None));
}
