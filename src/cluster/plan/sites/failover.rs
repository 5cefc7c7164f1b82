//! `spec.failover`: stores it in the database, where every site obeys it, and forces a recovery if it asks for one.

use jiff::SignedDuration;

use super::{edit, quorum, told};
use crate::cluster::plan::{Facts, Gate, Intent, Output, gate};
use crate::fdb::admin::Request;
use crate::fdb::regions::Failover;
use crate::fdb::sites::changes::SiteRequest;
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::WaitReason;

const STEP: Step = Step::FailOver;
/// With its satellites the database fails over by itself in about 40 s, and loses nothing.
const OWN_RECOVERY: SignedDuration = SignedDuration::from_secs(60);

/// The failover that the database has. `None` if that is not known.
pub fn in_force<'a>(facts: &Facts<'a>) -> Option<&'a Failover> {
    told(facts).map(|told| &told.failover)
}

/// Why this site's failover cannot be taken, if it names something that is not one of two regions.
fn misnaming(facts: &Facts, asked: &Failover) -> Option<Problem> {
    let layout = &facts.desired.layout;
    let mut named = asked.active_region.iter().chain(&asked.drop_region);
    let id = named.find(|id| layout.region(id).and(layout.other_than(id)).is_none())?;
    let problem = Problem::new(STEP, Reason::ChangeNotApplied, format!("{id} is not one of two regions"));
    Some(problem.field("spec.failover").help("Name the main data centre of a region."))
}

/// Returns whether this site's failover is still to be stored, in which case the regions wait for it.
pub fn plan(facts: &Facts, gate: &Gate, out: &mut Output) -> bool {
    let Some(site) = &facts.record.site else { return false };
    let in_force = in_force(facts);
    let seen = in_force.map_or(site.failover_revision, |it| it.revision.max(site.failover_revision));
    edit(out, |site| site.failover_revision = seen);
    // The last valid spec does not count: the edit that is invalid may have been meant to call it off.
    let Some(asked) = facts.desired.spec.failover.as_ref().filter(|_| facts.snapshot.cluster.desired.is_some()) else {
        return false;
    };
    if in_force.is_some_and(|in_force| in_force.revision == asked.revision && in_force != asked) {
        let cause = format!("the database already has another failover of revision {}", asked.revision);
        let problem = Problem::new(STEP, Reason::ChangeNotApplied, cause).field("spec.failover.revision");
        out.problem(problem.help("Raise it, or remove spec.failover. status.failover shows the one in force."));
    }
    if asked.revision <= in_force.map_or(seen, |in_force| in_force.revision) {
        return false;
    }
    if let Some(problem) = misnaming(facts, asked) {
        out.problem(problem);
        return false;
    }
    match &asked.accept_data_loss_in {
        Some(lost) if facts.live().is_none() => {
            if asked.accept_lost_quorum != Some(true) || !quorum::reduce(facts, gate, out) {
                force_recovery(facts, gate, out, lost);
            }
        }
        _ => {
            let target = gate.target().filter(|_| facts.live().is_some());
            out.check(STEP, target, Request::Site(SiteRequest::SetFailover(asked.clone())), None);
            let message = format!("storing revision {} of spec.failover in the database", asked.revision);
            out.wait(STEP, WaitReason::FailingOver, message);
        }
    }
    true
}

fn force_recovery(facts: &Facts, gate: &Gate, out: &mut Output, lost: &str) {
    let Some(kept) = facts.desired.layout.other_than(lost).map(|region| region.id.clone()) else { return };
    let permit = gate.permit(Intent::ForceRecovery);
    let message = format!("forcing a recovery in {kept}, without {lost}{}", gate::but(&permit));
    out.wait(STEP, WaitReason::FailingOver, message);
    let request = Request::Site(SiteRequest::ForceRecovery { kept, lost: lost.into() });
    permit.into_iter().for_each(|permit| out.ask(STEP, permit, request.clone(), None));
}

/// Whether the database has not been down for long enough to tell that it will not come back by itself.
pub fn may_recover_by_itself(facts: &Facts) -> bool {
    let available = facts.snapshot.cluster.status.condition("Available").filter(|it| it.status != "True");
    facts.live().is_some() || available.is_none_or(|it| !facts.has_lasted(it.last_transition_time.0, OWN_RECOVERY))
}

/// The region that a forced recovery would keep.
pub fn kept_region<'a>(facts: &Facts<'a>) -> Option<&'a str> {
    let lost = facts.desired.spec.failover.as_ref()?.accept_data_loss_in.as_ref()?;
    Some(&facts.desired.layout.other_than(lost)?.id)
}

/// Whether the region that is to remain was last seen with all of the data. A database that is down does not tell.
pub fn leaves_a_copy(facts: &Facts) -> bool {
    let mut regions = facts.snapshot.cluster.status.regions.iter().flatten();
    kept_region(facts).is_some_and(|kept| regions.any(|region| region.data_center == kept && region.has_copy))
}
