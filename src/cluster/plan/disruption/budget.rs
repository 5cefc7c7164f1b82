//! The disruption budget: evictions may take what the database can spare, and then the rest of that one zone.

use std::collections::BTreeSet;

use kube::ResourceExt;

use crate::api::cluster::DisruptionBudget;
use crate::cluster::member::{Member, node_name};
use crate::cluster::names::{OPEN_ZONE_ANNOTATION, annotation};
use crate::cluster::plan::{Facts, Gate, Intent, Output, other_budgets};
use crate::cluster::record::Phase;
use crate::cluster::resources::budget;
use crate::cluster::snapshot::Database;
use crate::problem::Step;
use crate::reconcile::Write;

const STEP: Step = Step::GuardPods;

/// Returns whether the stored budget is the wanted one, so that no eviction can cross a roll.
pub fn plan(facts: &Facts, gate: &Gate, out: &mut Output) -> bool {
    let stored = facts.snapshot.budget.as_ref();
    let guarded: Vec<&Member> = facts.members.iter().filter(|member| member.has_joined).collect();
    // With one copy no moment is safe, and a budget would block drains for good.
    let has_copies = facts.live().and_then(|live| live.keeps_copies()).unwrap_or(stored.is_some());
    let is_wanted = facts.desired.spec.disruption_budget != Some(DisruptionBudget::None)
        && facts.record.phase == Phase::Configured
        && !facts.desired.is_stopped();
    if !is_wanted || !has_copies || guarded.is_empty() {
        if let Some(stored) = stored.filter(|stored| facts.names.owns(&stored.metadata)) {
            out.write(STEP, Write::delete(stored));
        }
        return true;
    }
    // While the status is awaited, as after the operator starts, the stored budget stays. It still counts ready pods.
    if matches!(facts.snapshot.database, Database::Awaited) {
        return false;
    }
    let (spare, open_zone) = allowance(facts, gate, &guarded);
    // The open zone's pods are left out of the budget. In an outage none is, but the annotation remembers the zone.
    let is_closed = |member: &&&Member| {
        facts.live().is_none() || open_zone.as_ref().is_none_or(|open| *open != facts.zone_of(member))
    };
    let mut closed: Vec<&Member> = guarded.iter().filter(is_closed).copied().collect();
    if closed.is_empty() {
        closed = guarded;
    }
    let is_staging = facts.wants_other_version();
    // A pod under two budgets cannot be evicted. So one under the user's is in ours only while it must stay.
    let must_stay = |member: &Member| spare == 0 && (is_staging || member.pod_is_ready() || member.works());
    closed.retain(|member| must_stay(member) || other_budgets::over(facts, member).is_empty());
    let ids = closed.iter().map(|member| member.id.clone()).collect();
    let is_taken = facts.snapshot.other_budgets.iter().any(|other| other.name_any() == facts.names.cluster);
    let free = || if is_taken { facts.names.with("managed") } else { facts.names.cluster.clone() };
    let name = stored.map_or_else(free, ResourceExt::name_any);
    out.ensure(STEP, stored, budget::build(&facts.meta, &name, ids, spare, open_zone.as_deref(), is_staging))
}

fn allowance(facts: &Facts, gate: &Gate, guarded: &[&Member]) -> (u32, Option<String>) {
    if gate.permit(Intent::Evict).is_err() {
        return (0, None);
    }
    let is_down = |member: &&&Member| !facts.live().map_or_else(|| member.works(), |live| member.serves(live));
    let down: BTreeSet<String> = guarded.iter().filter(is_down).map(|member| facts.zone_of(member)).collect();
    let spare = facts.live().map_or(0, |live| live.spare_zones());
    let stored = facts.snapshot.budget.as_ref();
    let was_open =
        stored.and_then(|stored| annotation(&stored.metadata, OPEN_ZONE_ANNOTATION)).filter(|zone| !zone.is_empty());
    if down.is_empty() && spare > 0 {
        return match other_budgets::allow_too_much(facts, spare) {
            true => (0, cordoned_zone(facts, guarded, was_open)),
            false => (spare, None),
        };
    }
    // A drain evicts every pod of a node, and the first may not be able to come back before the last has gone.
    let could_spare = stored.and_then(budget::spare).is_some_and(|spare| spare > 0);
    match Vec::from_iter(down).as_slice() {
        [zone] if could_spare || was_open == Some(zone) => (0, Some(zone.clone())),
        // A zone that is open for a cordon has lost no pod yet, so no drain needs it to stay open.
        [] if !other_budgets::allow_too_much(facts, 1) => (0, was_open.map(Into::into)),
        _ => (0, None),
    }
}

/// One zone with a pod on a cordoned node, as every drain begins with a cordon. The one that is open stays so.
fn cordoned_zone(facts: &Facts, guarded: &[&Member], was_open: Option<&str>) -> Option<String> {
    let is_cordoned =
        |member: &&&Member| member.pod.and_then(node_name).is_some_and(|node| facts.snapshot.cordoned.contains(node));
    let zones = guarded.iter().filter(is_cordoned).map(|member| facts.zone_of(member));
    zones.min_by_key(|zone| (Some(zone.as_str()) != was_open, zone.clone()))
}
