//! From a snapshot and its plan to status. The same inputs give the same status, so a settled cluster is not written.

pub mod applications;
mod conditions;
mod members;
mod official;
mod sites;

use super::member;
use super::plan::{Plan, has_older_agent, is_copy};
use super::record::Phase;
use super::snapshot::{Database, Snapshot};
use crate::api::ClusterStatus;
use crate::api::database::DatabaseConfiguration;
use crate::api::status::{Health, RequiredAddresses};
use crate::fdb::{LiveConfiguration, StorageMigration};
use crate::problem::Problem;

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
        crate::reconcile::conditions::problems(&plan.problems, previous.problems.as_deref(), snapshot.now);
    status.waiting_for =
        crate::reconcile::conditions::waits(&plan.waits, previous.waiting_for.as_deref(), snapshot.now);
    status.tls = plan.tls.clone().or(status.tls);
    if let Some(budgets) = &plan.budgets {
        status.disruption_budgets = crate::reconcile::listed(budgets.iter().cloned());
    }
    if let Some(startup) = &plan.startup {
        status.startup.clone_from(&startup.round);
    }

    let mut everyone_is_ready = false;
    if let Some(record) = snapshot.readable_record() {
        let members = member::members(snapshot, record);
        let groups = members::groups(snapshot, plan, &members);
        status.agent_version = Some(env!("CARGO_PKG_VERSION").into());
        status.older_agents = Some(members.iter().filter(|member| has_older_agent(member)).count() as i64);
        let staying = || groups.iter().filter(|group| group.removal_cause.is_none());
        let (ready, desired) = (staying().filter(|group| group.ready == Some(true)).count(), staying().count());
        everyone_is_ready = ready == desired;
        status.members = Some(format!("{ready}/{desired}"));
        (status.reconciled_process_groups, status.desired_process_groups) = (Some(ready as i64), Some(desired as i64));
        status.process_groups = Some(groups);
        status.configured = Some(record.phase == Phase::Configured);
        status.connection_string =
            record.published_connection_string().filter(|_| !is_copy(snapshot, record) && !record.awaits_restore);
        official::describe_members(&mut status, snapshot, record);
        sites::describe(&mut status, snapshot, record);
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
        perpetual_storage_wiggle_engine: live.perpetual_storage_wiggle_engine.clone(),
        perpetual_storage_wiggle_locality: live.perpetual_storage_wiggle_locality.clone(),
        log_spill: count(live.log_spill),
        log_version: count(live.log_version),
        storage_migration_type: named::<StorageMigration>(&live.storage_migration_type).map(|kind| kind.to_string()),
        remote_logs: count(live.remote_logs),
        log_routers: count(live.log_routers),
        usable_regions: count(live.usable_regions),
        regions: serde_json::from_value(serde_json::json!(live.regions)).unwrap_or_default(),
        ..DatabaseConfiguration::default()
    }
}
