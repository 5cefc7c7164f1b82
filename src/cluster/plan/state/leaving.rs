//! A resource that shares its database is stopped or deleted only once the others can do without it, or go too.

use std::sync::Arc;

use crate::api::ClusterSpec;
use crate::api::cluster::DeletionPolicy;
use crate::cluster::desired::Desired;
use crate::cluster::names::ALLOW_OUTAGE_ANNOTATION;
use crate::cluster::plan::{Blocker, Facts, Gate, Intent, Output, guest, is_copy, options, sites, working_spec};
use crate::cluster::record::{Record, Sharing};
use crate::cluster::snapshot::{Cluster, Snapshot};
use crate::fdb::admin::Request;
use crate::fdb::{ListedProcess, ProcessClass};
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::WaitReason;

const STEP: Step = Step::StopProcesses;

/// The spec to work from, which lacks `stopped` for as long as that must wait.
pub fn without_early_stop(snapshot: &Snapshot, record: &Record, desired: Arc<Desired>) -> Option<Arc<Desired>> {
    if record.sharing != Some(Sharing::Needed) || desired.spec.stopped != Some(true) {
        return Some(desired);
    }
    let running = ClusterSpec { stopped: None, ..desired.spec.clone() };
    Desired::new(snapshot.names(), &running, &mut Vec::new()).map(Arc::new)
}

pub fn is_asked_for(facts: &Facts) -> bool {
    let is_stopped = || working_spec(facts.snapshot, &mut Vec::new()).is_some_and(|it| it.spec.stopped == Some(true));
    facts.record.sharing.is_some() && (facts.snapshot.cluster.is_being_deleted() || is_stopped())
}

pub fn members(facts: &Facts) -> Vec<String> {
    facts.members.iter().map(|member| member.id.clone()).collect()
}

pub fn is_outage_allowed(cluster: &Cluster) -> bool {
    cluster.is_marked(ALLOW_OUTAGE_ANNOTATION)
}

fn would_destroy(cluster: &Cluster) -> bool {
    cluster.spec.as_ref().is_ok_and(|spec| spec.deletion_policy == Some(DeletionPolicy::Delete))
}

/// Whether a deletion must wait. A copy runs nothing, and has volumes of its own.
pub fn holds_deletion(snapshot: &Snapshot, record: &Record) -> bool {
    let is_needed = match record.sharing {
        Some(Sharing::Needed) => true,
        Some(Sharing::MayStop) => would_destroy(&snapshot.cluster),
        Some(Sharing::MayGo) | None => false,
    };
    is_needed && !is_copy(snapshot, record)
}

/// An outage that begins while this resource is held back does not count, as its stopping would make that worse.
fn was_down_already(facts: &Facts) -> bool {
    let (available, held_since) = (facts.snapshot.cluster.status.condition("Available"), facts.waiting_since(STEP));
    let came_first = available.is_some_and(|down| held_since.is_none_or(|since| down.last_transition_time.0 <= since));
    facts.snapshot.status().is_some() && options::is_in_outage(facts) && came_first || facts.snapshot.pods.is_empty()
}

fn is_shared(facts: &Facts) -> bool {
    let mut other_sites = facts.record.site.iter().flat_map(|site| site.others.iter().flatten());
    // Any process has no ID for its first seconds, and a tester holds nothing.
    let is_anothers = |one: &ListedProcess| {
        !one.member.is_empty() && one.class.parse::<ProcessClass>().is_ok() && guest::is_foreign(facts, one)
    };
    let may_be = || {
        let mut coordinators = facts.record.connection_string.iter().flat_map(|string| &string.coordinators);
        let is_own = |host: &String| facts.members.iter().any(|member| facts.is_at(member, host));
        let has_joined = facts.desired.routing.seed.is_some() && coordinators.any(|one| !is_own(&one.host));
        facts.record.sharing.is_some()
            || has_joined
            || facts.record.takeover.is_some() && facts.desired.expects_other_sites()
    };
    other_sites.next().is_some()
        || facts.live().is_some_and(|live| live.processes.iter().any(is_anothers))
        || facts.live().is_none_or(|live| live.check_whole().is_err()) && may_be()
}

pub fn plan(facts: &Facts, gate: &Gate, out: &mut Output) {
    let (cluster, sharing) = (&facts.snapshot.cluster, facts.record.sharing);
    let set = |record: &mut Record, sharing| {
        record.sharing = sharing;
        record.site.iter_mut().for_each(|site| site.all_leaving = None);
    };
    let is_shared = is_shared(facts);
    if !is_shared || !is_asked_for(facts) {
        // One that had stopped before it was known to share is not started again.
        let known = if facts.desired.spec.stopped == Some(true) { Sharing::MayStop } else { Sharing::Needed };
        return out.edit_record(|record| set(record, is_shared.then_some(known)));
    }
    // Volumes may be needed to bring the database back, so its being down lets them stop and not go.
    let destroys = cluster.is_being_deleted() && would_destroy(cluster);
    let wanted = if destroys { Sharing::MayGo } else { Sharing::MayStop };
    if sharing == Some(wanted) || sharing == Some(Sharing::MayGo) {
        return;
    }
    let let_go = |record: &mut Record| set(record, Some(wanted));
    out.wait(STEP, WaitReason::Stopping, "checking that the database can do without this resource");
    if sites::are_all_leaving(facts, out, destroys)
        || is_outage_allowed(cluster)
        || was_down_already(facts) && !destroys
    {
        return out.edit_record(let_go);
    }
    match gate.permit(Intent::Leave) {
        // The last of the sites to go must be able to tell that the others went on purpose.
        Ok(_) if !sites::is_alone(facts) && !sites::note::stored(facts).is_some_and(|own| own.is_leaving) => {}
        Ok(permit) => out.ask(STEP, permit, Request::CheckCanLeave(members(facts)), Some(facts.record_edit(let_go))),
        Err(blocked) if blocked.by == Blocker::NoLock => {}
        Err(blocked) => {
            let cause =
                format!("the database is shared, and may need this resource's processes or volumes: {}", blocked.why);
            let help = format!(
                "Switch over or exclude them first, or stop every site. To go ahead at the risk of an outage, or of the data, annotate this resource with {ALLOW_OUTAGE_ANNOTATION}={}.",
                cluster.metadata.uid.as_deref().unwrap_or_default()
            );
            out.problem(Problem::new(STEP, Reason::NeededByDatabase, cause).help(help));
        }
    }
}
