//! Restarts the processes that do not run as their orders say. All go at one moment: each restart of a log or a
//! proxy costs a recovery, and together they cost one.

use crate::cluster::member::{Member, list};
use crate::cluster::plan::{Facts, Gate, Intent, Output};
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

/// The members whose processes must restart, and why.
fn outdated<'a>(facts: &Facts<'a>) -> Option<(Vec<&'a Member<'a>>, Cause)> {
    let (orders, transport) = (facts.orders.as_ref()?, &facts.record.tls.transport);
    let version = Some(facts.record.running_version);
    let has_old_addresses = |report: &Report| report.has_old_addresses(facts.record.connection_string.as_ref());
    let is_outdated = |member: &&Member| {
        let ordered = orders.members.get(&member.id).map(|own| orders.arguments_of(own));
        member.report().zip(ordered).is_some_and(|(report, ordered)| {
            report
                .running()
                .any(|run| !run.follows(transport, ordered) || !run.speaks(version) || has_old_addresses(report))
        })
    };
    let outdated: Vec<&Member> = facts.members.iter().filter(is_outdated).collect();
    let reports = || outdated.iter().filter_map(|member| member.report());
    let cause = match reports().flat_map(Report::running).any(|run| !run.transport.acts_like(transport)) {
        _ if reports().flat_map(Report::running).any(|run| !run.speaks(version)) => Cause::Version,
        _ if reports().any(has_old_addresses) => Cause::Addresses,
        true => Cause::Transport,
        false => Cause::Options,
    };
    (!outdated.is_empty()).then_some((outdated, cause))
}

fn can_restart(member: &Member) -> bool {
    member.report().is_some_and(|report| report.can_start)
}

/// The members that are to restart, and why, unless the spec forbids it.
fn allowed<'a>(facts: &Facts<'a>) -> Option<(Vec<&'a Member<'a>>, Cause)> {
    outdated(facts).filter(|(_, cause)| facts.desired.automation.may_restart || *cause == Cause::Version)
}

pub fn upcoming(facts: &Facts) -> Option<Cause> {
    allowed(facts).map(|(_, cause)| cause)
}

/// A process that could not start again is not restarted, and may need a new pod first, so it holds nothing up.
pub fn is_imminent(facts: &Facts) -> bool {
    allowed(facts).is_some_and(|(members, _)| members.into_iter().any(can_restart))
}

pub fn plan(facts: &Facts, gate: &Gate, out: &mut Output, orders_are_current: bool) {
    let Some((orders, (outdated, cause))) = facts.orders.as_ref().zip(outdated(facts)) else { return };
    let (intent, reason, what) = match cause {
        Cause::Version => (Intent::FinishUpgrade, WaitReason::Upgrading, "the new version"),
        Cause::Addresses => (Intent::Restart, WaitReason::ChangingCoordinators, "the coordinators' new addresses"),
        Cause::Transport => (Intent::Restart, WaitReason::ChangingTransport, "the new TLS settings"),
        Cause::Options => (Intent::Restart, WaitReason::ChangingOptions, "a change of options"),
    };
    let ids = list(outdated.iter().map(|member| &member.id));
    let Ok(permit) = gate.permit(intent) else {
        let problem = Problem::new(STEP, Reason::ChangeNotApplied, format!("{ids} must restart for {what}"));
        return out.problem(
            problem.field("spec.automationOptions.killProcesses").help("Allow it, or restart them with fdbcli's kill."),
        );
    };
    out.wait(STEP, reason, format!("restarting {ids} for {what}"));
    let is_prepared =
        |member: &&Member| member.report().is_some_and(|report| report.generations.orders >= orders.generation);
    if orders_are_current && orders.version == Some(facts.record.running_version) && outdated.iter().all(is_prepared) {
        outdated.iter().filter(|one| can_restart(one)).for_each(|member| out.restart(STEP, permit, member));
    }
}
