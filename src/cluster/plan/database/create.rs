//! `configure new`: the one command that can destroy old data.

use crate::cluster::plan::coordinators::not_enough_zones;
use crate::cluster::plan::{Facts, Gate, Intent, Output, Queue, TlsState, sites};
use crate::cluster::record::Phase;
use crate::cluster::snapshot::Snapshot;
use crate::fdb::Configuration;
use crate::fdb::admin::{Listener, Request};
use crate::fdb::admin_pool::Target;
use crate::problem::{Problem, Step};
use crate::reconcile::WaitReason;

/// Whether the spec and the files have no error. A running cluster falls back on its last good ones; a new one waits.
pub fn has_sound_inputs(facts: &Facts, tls: &TlsState) -> bool {
    let Snapshot { cluster, operator, admission, missing_client, .. } = facts.snapshot;
    let mut problems = cluster.spec_problems.iter().chain(&operator.problems).chain(&admission.refusals);
    tls.is_sound && missing_client.is_none() && !problems.any(Problem::is_error)
}

fn is_due(facts: &Facts) -> bool {
    facts.record.phase == Phase::Creating && facts.record.has_started()
}

/// The database that is about to be created, so that `fdb-admin` can get ready while the members start.
pub fn upcoming(facts: &Facts, tls: &TlsState) -> Option<Target> {
    let will_create = is_due(facts) && has_sound_inputs(facts, tls) && facts.desired.automation.may_configure;
    will_create.then(|| tls.admin_target(facts, facts.record))?
}

pub fn plan(facts: &Facts, gate: &Gate, out: &mut Output, queue: &Queue) {
    if !is_due(facts) || !queue.is_idle() {
        return;
    }
    // No wait is added here, as other steps report each of this intent's blockers.
    let Ok(permit) = gate.permit(Intent::CreateDatabase) else { return };
    let coordinators = facts.record.connection_string.as_ref().map_or(0, |string| string.coordinators.len());
    let configuration =
        Configuration { redundancy: sites::founding::redundancy(facts, coordinators), ..facts.configuration() };
    let listening = Vec::from_iter(facts.members.iter().filter_map(|member| {
        let report = member.report().filter(|report| report.is_listening())?;
        Some(Listener { ip: member.ip, class: member.class, zone: report.zone.clone(), hall: report.hall.clone() })
    }));
    if let Some(shortfall) = configuration.shortfall(listening.iter().map(Listener::place)) {
        return match facts.members.iter().all(|member| member.is_ready()) {
            true => out.problem(not_enough_zones(Step::ConfigureDatabase, shortfall)),
            false => out.wait(Step::ConfigureDatabase, WaitReason::CreatingDatabase, shortfall),
        };
    }

    let (request, reason, message) = if facts.desired.automation.may_configure {
        (Request::CreateDatabase(configuration, listening), WaitReason::CreatingDatabase, "creating the database")
    } else {
        let message = "automationOptions.configureDatabase is false; run `configure new` with fdbcli in a pod";
        (Request::CheckCreated, WaitReason::ConfigureDisabled, message)
    };
    let configured = facts.record_edit(|record| record.phase = Phase::Configured);
    out.ask(Step::ConfigureDatabase, permit, request, Some(configured));
    out.wait(Step::ConfigureDatabase, reason, message);
}
