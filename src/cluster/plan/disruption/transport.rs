//! Moves a live cluster between plain text and TLS: listen on both, move the coordinators, close the old listener.

use crate::cluster::member::{Member, list};
use crate::cluster::plan::coordinators::overlap;
use crate::cluster::plan::{Facts, Gate, Intent, Output, TlsState, after};
use crate::cluster::record::Record;
use crate::fdb::admin::Request;
use crate::problem::Step;
use crate::protocol::Listeners;
use crate::reconcile::WaitReason;

pub fn is_changing(facts: &Facts) -> bool {
    let tls = &facts.record.tls;
    facts.record.has_started() && tls.transport.listeners != Listeners::only(tls.enabled) && !facts.desired.is_stopped()
}

pub fn choose_listeners(facts: &Facts, gate: &Gate, out: &mut Output, tls: &TlsState, revised: &Record) {
    let (wanted, listeners) = (facts.record.tls.enabled, facts.record.tls.transport.listeners);
    let Some(connection_string) = facts.record.connection_string.as_ref().filter(|_| is_changing(facts)) else {
        return;
    };
    let goal = if wanted { "TLS" } else { "plain text" };
    let wait = |out: &mut Output, what: &str| {
        out.wait(Step::RestartProcesses, WaitReason::ChangingTransport, format!("moving to {goal}: {what}"));
    };
    let coordinators_have_moved = connection_string.coordinators.iter().all(|coordinator| coordinator.tls == wanted);

    let intent = if listeners == Listeners::Both { Intent::CloseListener } else { Intent::OpenListener };
    let permit = match gate.permit(intent) {
        Ok(permit) => permit,
        Err(blocked) => return wait(out, &blocked.why),
    };
    let lagging = list(facts.members.iter().filter(|one| !can_follow(facts, one, wanted)).map(|one| &one.id));
    if !lagging.is_empty() {
        return wait(out, &format!("waiting for {lagging}"));
    }
    if tls.admin_target(facts, facts.record).is_none() || wanted && !tls.can_start {
        return wait(out, "waiting for TLS files that work");
    }
    if listeners != Listeners::Both {
        out.edit_record(|record| record.tls.transport.listeners = Listeners::Both);
        wait(out, "opening the second listener");
    } else if !coordinators_have_moved {
        let to = connection_string.coordinators.iter().map(|coordinator| coordinator.with_tls(wanted)).collect();
        if revised.connection_string == facts.record.connection_string {
            let request = Request::SetCoordinators { from: connection_string.id.clone(), to };
            out.ask(Step::ChangeCoordinators, permit, request, None);
        }
        wait(out, "moving the coordinators");
    } else {
        let overlap = overlap(facts);
        let closes_at = facts.record.coordinators_changed_at.map_or(facts.now, |changed| after(changed, overlap));
        if facts.has_come(closes_at) && revised.connection_string == facts.record.connection_string {
            // `fdb-admin` checks afresh, as polled status may not show yet that an undone edit moved the coordinators.
            let close = facts.record_edit(|record| record.tls.transport.listeners = Listeners::only(wanted));
            let request = Request::CheckCoordinators(connection_string.id.clone());
            out.ask(Step::ChangeCoordinators, permit, request, Some(close));
        }
        wait(out, &format!("the old listener closes once applications have had {overlap:#} to follow"));
    }
}

/// Whether the member is ready for the next step. One with no running pod is, as it will start from the latest orders.
fn can_follow(facts: &Facts, member: &Member, wants_tls: bool) -> bool {
    let Some(report) = member.report() else { return !member.is_out_of_sight() };
    let transport = &facts.record.tls.transport;
    (!wants_tls || report.tls.is_some())
        && report.running().all(|running| running.listening && running.transport.acts_like(transport))
}
