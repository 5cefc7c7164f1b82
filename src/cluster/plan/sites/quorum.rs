//! A quorum of coordinators that is lost for good. This site's own coordinators become the whole set, under the same ID,
//! so that they keep their state. The coordinators then change, which points any site that returns to the new ones.

use crate::cluster::member::Member;
use crate::cluster::plan::{Facts, Gate, Intent, Output, gate};
use crate::fdb::safety::Check;
use crate::fdb::{ConnectionString, Coordinator};
use crate::problem::Step;
use crate::reconcile::WaitReason;

fn holder<'a>(facts: &Facts<'a>, coordinator: &Coordinator) -> Option<&'a Member<'a>> {
    facts.members.iter().find(|member| facts.is_at(member, &coordinator.host))
}

/// The connection string without the other sites' coordinators. `None` if it has none of those.
fn reduced(facts: &Facts) -> Option<ConnectionString> {
    let mut string = facts.record.connection_string.clone()?;
    string.coordinators.retain(|one| holder(facts, one).is_some());
    (Some(&string) != facts.record.connection_string.as_ref()).then_some(string)
}

/// Checks that this site's coordinators all answer, are in the region that is kept, and are the only ones that answer.
pub fn check_is_sole_survivor(facts: &Facts) -> Check {
    let (own, all) = reduced(facts).zip(facts.record.connection_string.as_ref()).ok_or("this site has them all")?;
    let silent = &facts.snapshot.status().ok_or("the coordinators have not been asked")?.unreachable_coordinators;
    let kept = super::failover::kept_region(facts);
    let answers = |one: &Coordinator| !silent.iter().any(|address| address.starts_with(&one.host));
    let works = |one: &Coordinator| answers(one) && holder(facts, one).is_some_and(Member::works);
    match () {
        () if kept != facts.desired.data_center() => Err("this site is not in the region that is kept".into()),
        () if own.coordinators.is_empty() => Err("this site has no coordinator".into()),
        () if !own.coordinators.iter().all(works) => Err("a coordinator of this site is down".into()),
        () if all.coordinators.len() > own.coordinators.len() + silent.len() => {
            Err("a coordinator of another site answers; stop that site first".into())
        }
        () => Ok(()),
    }
}

/// Returns whether the coordinators are still to be reduced.
pub fn reduce(facts: &Facts, gate: &Gate, out: &mut Output) -> bool {
    let has_quorum = facts.snapshot.status().is_some_and(|status| status.quorum_reachable);
    let Some(own) = reduced(facts).filter(|_| !has_quorum) else { return false };
    let permit = gate.permit(Intent::ReduceCoordinators);
    let message = format!("going on with only this site's coordinators{}", gate::but(&permit));
    out.wait(Step::FailOver, WaitReason::FailingOver, message);
    if permit.is_ok() {
        out.edit_record(|record| {
            record.site.iter_mut().for_each(|site| site.reduced_id = Some(own.id.clone()));
            record.connection_string = Some(own.clone());
        });
    }
    true
}

/// Whether the other sites' coordinators could still form a quorum of their own under the present ID.
pub fn is_reduced(facts: &Facts, current: &ConnectionString) -> bool {
    facts.record.site.as_ref().is_some_and(|site| site.reduced_id.as_ref() == Some(&current.id))
}
