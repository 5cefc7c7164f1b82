//! Moves a live cluster between plain text and TLS: listen on both, move the coordinators, close the old listener.

use jiff::SignedDuration;

use super::pass::after;
use super::tls::TlsState;
use super::{Pass, WaitReason};
use crate::cluster::action::Change;
use crate::cluster::member::{Member, list};
use crate::cluster::record::Phase;
use crate::fdb::admin::Request;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{Command, Listeners};

/// The kubelet takes up to 90 s to give applications the new cluster file.
const LONGEST_OVERLAP: SignedDuration = SignedDuration::from_secs(120);

pub fn choose_listeners(pass: &mut Pass, tls: &TlsState) {
    let (wanted, listeners) = (pass.record.tls.enabled, pass.record.tls.transport.listeners);
    let Some(connection_string) = &pass.record.connection_string else { return };
    if listeners == Listeners::only(wanted) || pass.desired.is_stopped() {
        return;
    }
    let goal = if wanted { "TLS" } else { "plain text" };
    let wait = |pass: &mut Pass, what: &str| {
        pass.wait(Step::RestartProcesses, WaitReason::ChangingTransport, format!("moving to {goal}: {what}"));
    };
    let coordinators_have_moved = connection_string.coordinators.iter().all(|coordinator| coordinator.tls == wanted);

    if pass.record.phase != Phase::Configured || !pass.snapshot.is_available() {
        return wait(pass, "waiting for the database to be available");
    }
    let lagging: Vec<String> =
        pass.members.iter().filter(|member| !can_follow(pass, member, wanted)).map(|m| m.id.clone()).collect();
    if !lagging.is_empty() {
        return wait(pass, &format!("waiting for {}", list(lagging)));
    }
    let Some(target) = tls.admin_target(pass.record).filter(|_| !wanted || tls.can_start) else {
        return wait(pass, "waiting for TLS files that work");
    };
    if listeners != Listeners::Both {
        pass.next.tls.transport.listeners = Listeners::Both;
        wait(pass, "opening the second listener");
    } else if !coordinators_have_moved {
        let request =
            Request::SetCoordinators(connection_string.coordinators.iter().map(|c| c.with_tls(wanted)).collect());
        if pass.next.connection_string == pass.record.connection_string {
            pass.act(Step::ChangeCoordinators, Change::Admin { target, request, on_success: None });
        }
        wait(pass, "moving the coordinators");
    } else {
        let overlap = pass.desired.tls.grace.min(LONGEST_OVERLAP);
        let closes_at = pass.record.coordinators_changed_at.map_or(pass.now, |changed| after(changed, overlap));
        if pass.has_come(closes_at) && pass.next.connection_string == pass.record.connection_string {
            pass.next.tls.transport.listeners = Listeners::only(wanted);
        }
        wait(pass, &format!("the old listener closes once applications have had {overlap:#} to follow"));
    }
}

/// A member with no running pod need not: it will start from the orders of its day.
fn can_follow(pass: &Pass, member: &Member, wants_tls: bool) -> bool {
    let Some(report) = member.report() else { return !member.is_out_of_sight() };
    let transport = &pass.record.tls.transport;
    (!wants_tls || report.tls.is_some())
        && report.running().all(|running| running.listening && running.transport.acts_like(transport))
}

/// All at one moment: each restart of a log or a proxy costs a recovery, and together they cost one.
pub fn restart_outdated(pass: &mut Pass, orders_are_current: bool) {
    let transport = &pass.record.tls.transport;
    let members = pass.members.clone();
    let is_outdated = |member: &&Member| {
        member.report().is_some_and(|report| report.running().any(|run| !run.transport.acts_like(transport)))
    };
    let outdated: Vec<&Member> = members.iter().filter(is_outdated).collect();
    if outdated.is_empty() {
        return;
    }
    let ids = list(outdated.iter().map(|member| &member.id));
    if !pass.desired.may_restart() {
        let problem = Problem::new(
            Step::RestartProcesses,
            Reason::ChangeNotApplied,
            format!("{ids} must restart for the new TLS settings"),
        );
        return pass.problem(
            problem.field("spec.automationOptions.killProcesses").help("Allow it, or restart them with fdbcli's kill."),
        );
    }
    pass.wait(
        Step::RestartProcesses,
        WaitReason::ChangingTransport,
        format!("restarting {ids} for the new TLS settings"),
    );
    let generation = pass.orders.as_ref().map(|orders| orders.generation);
    let is_prepared =
        |member: &&Member| member.report().is_some_and(|report| Some(report.generations.orders) >= generation);
    if orders_are_current && outdated.iter().all(is_prepared) {
        for member in outdated.iter().filter(|member| member.report().is_some_and(|report| report.can_start)) {
            pass.command(Step::RestartProcesses, member, Command::Restart);
        }
    }
}
