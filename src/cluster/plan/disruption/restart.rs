//! Restarts the processes that do not run as their orders say. All go at one moment: each restart of a log or a
//! proxy costs a recovery, and together they cost one.

use crate::cluster::member::{Member, list};
use crate::cluster::plan::{Blocker, Facts, Gate, Intent, Output};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::Report;
use crate::reconcile::WaitReason;

const STEP: Step = Step::RestartProcesses;

/// The weightiest reason for a restart.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    Version,
    Addresses,
    Transport,
    Options,
}

pub struct Restart<'a> {
    members: Vec<&'a Member<'a>>,
    cause: Cause,
}

impl Restart<'_> {
    fn intent(&self) -> Intent {
        if self.cause == Cause::Version { Intent::FinishUpgrade } else { Intent::Restart }
    }
}

/// The members whose processes must restart, and why.
pub fn due<'a>(facts: &Facts<'a>) -> Option<Restart<'a>> {
    let transport = &facts.record.tls.transport;
    let version = Some(facts.record.running_version);
    let has_old_addresses = |report: &Report| report.has_old_addresses(facts.record.connection_string.as_ref());
    let is_outdated = |member: &&Member| {
        let Some((report, ordered)) = member.report().zip(facts.ordered_arguments(member)) else { return false };
        report
            .running()
            .any(|run| !run.follows(transport, ordered) || !run.speaks(version) || has_old_addresses(report))
    };
    let outdated: Vec<&Member> = facts.members.iter().filter(is_outdated).collect();
    let reports = || outdated.iter().filter_map(|member| member.report());
    let cause = match reports().flat_map(Report::running).any(|run| !run.transport.acts_like(transport)) {
        _ if reports().flat_map(Report::running).any(|run| !run.speaks(version)) => Cause::Version,
        _ if reports().any(has_old_addresses) => Cause::Addresses,
        true => Cause::Transport,
        false => Cause::Options,
    };
    (!outdated.is_empty()).then_some(Restart { members: outdated, cause })
}

fn can_restart(member: &Member) -> bool {
    member.report().is_some_and(|report| report.can_start)
}

fn permitted<'a>(facts: &'a Facts, gate: &Gate) -> Option<&'a Restart<'a>> {
    facts.restart.as_ref().filter(|restart| gate.would_permit(restart.intent()))
}

pub fn is_upcoming(facts: &Facts, gate: &Gate, cause: Cause) -> bool {
    permitted(facts, gate).is_some_and(|restart| restart.cause == cause)
}

/// A process that could not start again is not restarted, and may need a new pod first, so it holds nothing up.
pub fn is_imminent(facts: &Facts, gate: &Gate) -> bool {
    permitted(facts, gate).is_some_and(|restart| restart.members.iter().any(|member| can_restart(member)))
}

pub fn plan(facts: &Facts, gate: &Gate, out: &mut Output, orders_are_current: bool) {
    let Some((orders, restart)) = facts.orders.as_ref().zip(facts.restart.as_ref()) else { return };
    let outdated = &restart.members;
    let (reason, what) = match restart.cause {
        Cause::Version => (WaitReason::Upgrading, "the new version"),
        Cause::Addresses => (WaitReason::ChangingCoordinators, "the coordinators' new addresses"),
        Cause::Transport => (WaitReason::ChangingTransport, "the new TLS settings"),
        Cause::Options => (WaitReason::ChangingOptions, "a change of options"),
    };
    let ids = list(outdated.iter().map(|member| &member.id));
    let permit = match gate.permit(restart.intent()) {
        Ok(permit) => permit,
        Err(blocked) if blocked.by == Blocker::NoLock => {
            return out.wait(STEP, reason, format!("{ids} must restart for {what}, but {}", blocked.why));
        }
        Err(_) => {
            let problem = Problem::new(STEP, Reason::ChangeNotApplied, format!("{ids} must restart for {what}"));
            let help = "Allow it, or restart them with fdbcli's kill.";
            return out.problem(problem.field("spec.automationOptions.killProcesses").help(help));
        }
    };
    let (left_out, due): (Vec<&Member>, Vec<&Member>) =
        outdated.iter().partition(|member| facts.desired.faults.not_restarted.contains(&member.id));
    let but = if left_out.is_empty() { "" } else { ", but for those in spec.buggify.ignoreDuringRestart" };
    out.wait(STEP, reason, format!("restarting {ids} for {what}{but}"));
    let is_prepared =
        |member: &&Member| member.report().is_some_and(|report| report.generations.orders >= orders.generation);
    if orders_are_current && orders.version == Some(facts.record.running_version) && outdated.iter().all(is_prepared) {
        due.iter().filter(|one| can_restart(one)).for_each(|member| out.restart(STEP, permit, member));
    }
}
