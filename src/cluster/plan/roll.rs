//! Makes working pods again after an edit: one zone at a time, highest index first, and after all else.

use super::changes::STOP_AND_START;
use super::{Pass, WaitReason, is_listed, pods};
use crate::api::automation::BatchMode;
use crate::cluster::action::Write;
use crate::cluster::member::{Member, list};
use crate::cluster::names::{ZONE_INPUTS_ANNOTATION, annotation};
use crate::problem::{Problem, Reason, Step};

pub fn plan(pass: &mut Pass) {
    let members = pass.members.clone();
    let is_due = |member: &&Member| {
        member.live_pod().is_some() && pods::is_outdated(pass, member) && !pods::is_due_for_replacement(pass, member)
    };
    let outdated: Vec<&Member> = members.iter().filter(is_due).collect();
    let Some(first) = outdated.first().filter(|_| !pass.desired.is_stopped()) else { return };
    let ids = list(outdated.iter().map(|member| &member.id));
    if let Some(why) = why_never(pass, &outdated) {
        let cause = format!("the pods of {ids} are from before the last edit, and {why}");
        let problem = Problem::new(Step::UpdatePods, Reason::ChangeNotApplied, cause);
        return pass.problem(problem.field("spec.processes").help(STOP_AND_START));
    }
    let obstacle = why_not_yet(pass);
    if obstacle.is_none() {
        let zone = |member: &Member| member.report().map(|report| report.zone.clone());
        for pod in outdated.iter().filter(|member| zone(member) == zone(first)).filter_map(|member| member.pod) {
            pass.write(Step::UpdatePods, Write::delete(pod));
        }
    }
    let until = obstacle.map(|obstacle| format!(", once {obstacle}")).unwrap_or_default();
    pass.wait(Step::UpdatePods, WaitReason::UpdatingPods, format!("the pods of {ids} are to be made again{until}"));
}

fn why_never(pass: &Pass, outdated: &[&Member]) -> Option<&'static str> {
    let changes_zone = |member: &&Member| {
        let made_with = member.pod.and_then(|pod| annotation(&pod.metadata, ZONE_INPUTS_ANNOTATION));
        made_with != Some(&pods::builder(pass, member).zone_digest())
    };
    if pass.desired.spec.automation_options.as_ref().and_then(|options| options.deletion_mode) == Some(BatchMode::None)
    {
        Some("deletionMode is None")
    } else if pass.desired.configuration.redundancy.fault_tolerance() == 0 {
        Some("single redundancy cannot spare one")
    } else {
        outdated.iter().any(changes_zone).then_some("a new fault domain could leave the database with too few zones")
    }
}

fn why_not_yet(pass: &Pass) -> Option<&'static str> {
    let status = pass.snapshot.status().filter(|status| status.available && status.healthy && status.can_lose_zone);
    // Status lags a failure by less than it takes a process to count as stable.
    let is_steady = |member: &Member| member.is_ready() && member.report().is_some_and(|report| report.is_stable());
    if pass.plan.problems.iter().any(Problem::is_error) {
        Some("there is no error")
    } else if !pass.members.iter().all(is_steady) {
        Some("every member has run for 30 s")
    } else if pass.plan.waits.iter().any(|wait| wait.reason.blocks_ready()) {
        Some("the other changes are done")
    } else if !status.is_some_and(|status| pass.members.iter().all(|member| is_listed(status, member))) {
        Some("the database is healthy and can lose a zone")
    } else {
        None
    }
}
