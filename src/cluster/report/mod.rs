//! From a snapshot and its plan to status. The same inputs give the same status, so a settled cluster is not written.

mod conditions;
mod members;
mod official;

use jiff::Timestamp;

use super::member;
use super::plan::Plan;
use super::record::Phase;
use super::snapshot::{Database, Snapshot};
use crate::api::ClusterStatus;
use crate::api::database::DatabaseConfiguration;
use crate::api::status::{Health, ProblemStatus, RequiredAddresses, WaitStatus, to_second};
use crate::fdb::{LiveConfiguration, StorageMigration};
use crate::problem::Problem;

const MAX_PROBLEMS: usize = 32;

/// Errors first, and the earliest step first, as that is likeliest to be the cause of the rest.
pub fn in_order(problems: &mut Vec<Problem>) {
    problems.sort_by_key(|problem| (problem.reason.severity(), problem.step));
    problems.dedup();
}

pub fn status(snapshot: &Snapshot, plan: &Plan) -> ClusterStatus {
    let previous = &snapshot.cluster.status;
    let mut status = previous.clone();
    status.observed_generation = snapshot.cluster.metadata.generation;
    status.problems =
        listed(plan.problems.iter().take(MAX_PROBLEMS).map(|problem| problem_status(problem, previous, snapshot.now)));
    status.waiting_for = listed(plan.waits.iter().take(MAX_PROBLEMS).map(|wait| {
        let (step, reason) = (wait.step.to_string(), wait.reason.to_string());
        let earlier =
            previous.waiting_for.iter().flatten().find(|earlier| earlier.step == step && earlier.reason == reason);
        let since = earlier.and_then(|earlier| earlier.since.clone()).or(Some(to_second(snapshot.now)));
        WaitStatus { step, reason, message: wait.message.clone(), since }
    }));
    status.tls = plan.tls.clone().or(status.tls);
    if let Some(startup) = &plan.startup {
        status.startup.clone_from(&startup.round);
    }

    let mut everyone_is_ready = false;
    if let Some(record) = snapshot.readable_record() {
        let groups = members::groups(snapshot, plan, &member::members(snapshot, record));
        let staying = || groups.iter().filter(|group| group.removal_cause.is_none());
        let (ready, desired) = (staying().filter(|group| group.ready == Some(true)).count(), staying().count());
        everyone_is_ready = ready == desired;
        status.members = Some(format!("{ready}/{desired}"));
        (status.reconciled_process_groups, status.desired_process_groups) = (Some(ready as i64), Some(desired as i64));
        status.process_groups = Some(groups);
        status.configured = Some(record.phase == Phase::Configured);
        status.connection_string = record.published_connection_string();
        official::describe_members(&mut status, snapshot, record);
        let listeners = record.tls.transport.listeners;
        status.required_addresses =
            Some(RequiredAddresses { tls: Some(listeners.has(true)), non_tls: Some(listeners.has(false)) });
    }
    if !matches!(snapshot.database, Database::Awaited) {
        status.health = snapshot.status().map(|live| Health {
            available: Some(live.available),
            healthy: Some(live.healthy),
            full_replication: Some(live.full_replication),
            data_movement_priority: None,
            data_state: Some(live.data.to_string()),
            fault_tolerance: Some(plan.spare_zones.unwrap_or_else(|| live.spare_zones()).into()),
        });
    }
    if let Some(live) = snapshot.status().and_then(|live| live.configuration.as_ref()) {
        status.database_configuration = Some(configuration(live));
    }
    status.conditions = Some(conditions::all(snapshot, plan, everyone_is_ready));
    official::describe_work(&mut status, snapshot, plan);
    status
}

fn listed<T>(items: impl Iterator<Item = T>) -> Option<Vec<T>> {
    Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty())
}

pub fn problem_status(problem: &Problem, previous: &ClusterStatus, now: Timestamp) -> ProblemStatus {
    let mut status = ProblemStatus {
        step: problem.step.to_string(),
        reason: problem.reason.to_string(),
        severity: problem.reason.severity().to_string(),
        object: problem.object.as_ref().map(|object| format!("{}/{}", object.kind, object.name)),
        file: problem.file.clone(),
        variable: problem.variable.clone(),
        field: problem.field.clone(),
        message: problem.message(),
        help: problem.help.clone(),
        since: None,
    };
    let place = |of: &ProblemStatus| {
        (of.step.clone(), of.reason.clone(), of.object.clone(), of.file.clone(), of.variable.clone(), of.field.clone())
    };
    let earlier = previous.problems.iter().flatten().find(|earlier| place(earlier) == place(&status));
    status.since = earlier.and_then(|earlier| earlier.since.clone()).or(Some(to_second(now)));
    status
}

fn configuration(live: &LiveConfiguration) -> DatabaseConfiguration {
    // A name that the schema does not list is left out, or the whole status would be refused.
    fn named<T: serde::de::DeserializeOwned>(name: &Option<String>) -> Option<T> {
        serde_json::from_value(serde_json::json!(name)).ok()
    }
    let count = |count: Option<i64>| i32::try_from(count?).ok();
    DatabaseConfiguration {
        redundancy_mode: named(&live.redundancy_mode),
        storage_engine: named(&live.storage_engine),
        logs: count(live.logs),
        proxies: count(live.proxies),
        commit_proxies: count(live.commit_proxies),
        grv_proxies: count(live.grv_proxies),
        resolvers: count(live.resolvers),
        perpetual_storage_wiggle: count(live.perpetual_storage_wiggle),
        storage_migration_type: named::<StorageMigration>(&live.storage_migration_type).map(|kind| kind.to_string()),
        ..DatabaseConfiguration::default()
    }
}
