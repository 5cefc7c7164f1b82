//! Moves a live cluster between plain text and TLS: listen on both, move the coordinators, close the old listener.

use super::coordinators::overlap;
use super::pass::after;
use super::tls::TlsState;
use super::{Pass, WaitReason};
use crate::cluster::member::{Member, list};
use crate::cluster::record::Phase;
use crate::fdb::admin::Request;
use crate::problem::Step;
use crate::protocol::Listeners;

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

    // Opening a listener needs no database: the coordinators may be waiting for that very one.
    if pass.live().is_none() && (listeners == Listeners::Both || pass.record.phase != Phase::Configured) {
        return wait(pass, "waiting for the database to be available");
    }
    if super::guest::is_shared(pass) {
        return wait(pass, "waiting until the database has no other resource's processes");
    }
    let lagging: Vec<String> =
        pass.members.iter().filter(|member| !can_follow(pass, member, wanted)).map(|m| m.id.clone()).collect();
    if !lagging.is_empty() {
        return wait(pass, &format!("waiting for {}", list(lagging)));
    }
    if tls.admin_target(pass.record).is_none() || wanted && !tls.can_start {
        return wait(pass, "waiting for TLS files that work");
    }
    if listeners != Listeners::Both {
        pass.next.tls.transport.listeners = Listeners::Both;
        wait(pass, "opening the second listener");
    } else if !coordinators_have_moved {
        let to = connection_string.coordinators.iter().map(|coordinator| coordinator.with_tls(wanted)).collect();
        if pass.next.connection_string == pass.record.connection_string {
            pass.ask(
                Step::ChangeCoordinators,
                tls,
                Request::SetCoordinators { from: connection_string.id.clone(), to },
                None,
            );
        }
        wait(pass, "moving the coordinators");
    } else {
        let overlap = overlap(pass);
        let closes_at = pass.record.coordinators_changed_at.map_or(pass.now, |changed| after(changed, overlap));
        if pass.has_come(closes_at) && pass.next.connection_string == pass.record.connection_string {
            // Polled status may not show yet that they were moved away, for an edit that has just been undone.
            let close = pass.record_edit(|record| record.tls.transport.listeners = Listeners::only(wanted));
            pass.ask(
                Step::ChangeCoordinators,
                tls,
                Request::CheckCoordinators(connection_string.id.clone()),
                Some(close),
            );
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
