//! Restarts the processes that do not run as their orders say. All go at one moment: each restart of a log or a
//! proxy costs a recovery, and together they cost one.

use super::{Pass, WaitReason};
use crate::cluster::member::{Member, list};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{Command, Report};

const STEP: Step = Step::RestartProcesses;

pub fn outdated(pass: &mut Pass, orders_are_current: bool) {
    let Some(orders) = pass.orders.clone() else { return };
    let (members, transport) = (pass.members.clone(), &pass.record.tls.transport);
    let version = Some(pass.record.running_version);
    let has_old_addresses = |report: &Report| report.has_old_addresses(pass.record.connection_string.as_ref());
    let is_outdated = |member: &&Member| {
        let ordered = orders.members.get(&member.id).map(|own| orders.arguments_of(own));
        member.report().zip(ordered).is_some_and(|(report, ordered)| {
            report
                .running()
                .any(|run| !run.follows(transport, ordered) || !run.speaks(version) || has_old_addresses(report))
        })
    };
    let outdated: Vec<&Member> = members.iter().filter(is_outdated).collect();
    if outdated.is_empty() {
        return;
    }
    let runs = || outdated.iter().filter_map(|member| member.report()).flat_map(|report| report.running());
    let is_upgrade = runs().any(|run| !run.speaks(version));
    let is_readdressed = outdated.iter().filter_map(|member| member.report()).any(has_old_addresses);
    let (reason, what) = match runs().any(|run| !run.transport.acts_like(transport)) {
        _ if is_upgrade => (WaitReason::Upgrading, "the new version"),
        _ if is_readdressed => (WaitReason::ChangingCoordinators, "the coordinators' new addresses"),
        true => (WaitReason::ChangingTransport, "the new TLS settings"),
        false => (WaitReason::ChangingOptions, "a change of options"),
    };
    let ids = list(outdated.iter().map(|member| &member.id));
    // Once it is recorded, an upgrade only goes forward.
    if !pass.desired.automation.may_restart && !is_upgrade {
        let problem = Problem::new(STEP, Reason::ChangeNotApplied, format!("{ids} must restart for {what}"));
        return pass.problem(
            problem.field("spec.automationOptions.killProcesses").help("Allow it, or restart them with fdbcli's kill."),
        );
    }
    pass.wait(STEP, reason, format!("restarting {ids} for {what}"));
    let is_prepared =
        |member: &&Member| member.report().is_some_and(|report| report.generations.orders >= orders.generation);
    if orders_are_current && orders.version == version && outdated.iter().all(is_prepared) {
        for member in outdated.iter().filter(|member| member.report().is_some_and(|report| report.can_start)) {
            pass.command(STEP, member, Command::Restart);
        }
    }
}
