//! Changes the redundancy, the role counts and the storage engine, once the database shows that it can meet them.

use super::tls::TlsState;
use super::{Pass, WaitReason};
use crate::cluster::member::list;
use crate::fdb::admin::Request;
use crate::fdb::{DatabaseStatus, LiveConfiguration, StorageMigration};
use crate::problem::{Problem, Reason, Step};

const STEP: Step = Step::ConfigureDatabase;
const HOW_TO_MIGRATE: &str =
    "Set storage_migration_type to aggressive, or to gradual with perpetual_storage_wiggle: 1.";

pub fn plan(pass: &mut Pass, tls: &TlsState) {
    let Some((live, configured)) = pass.live().and_then(|live| Some((live, live.configuration.as_ref()?))) else {
        return;
    };
    let wanted = pass.configuration();
    // A refused field may be what the rest depends on, and an engine may have to wait for its version.
    if !pass.desired.automation.may_configure
        || super::guest::another_leads(pass)
        || pass.has_problem(Reason::FieldRefused)
        || wanted.engine.token(wanted.version).is_none()
    {
        return;
    }
    let keys: Vec<&str> = wanted.differences(configured).into_iter().map(|(key, _)| key).collect();
    if keys.is_empty() {
        return follow_migration(pass, live);
    }
    if keys.contains(&"storage_engine") && !can_migrate(pass, configured) {
        let problem =
            Problem::new(STEP, Reason::ChangeNotApplied, "nothing would move the storage servers to another engine");
        return pass.problem(problem.field("spec.databaseConfiguration.storage_engine").help(HOW_TO_MIGRATE));
    }
    let until = match (live.check_can_meet(wanted.redundancy), live.check_can_configure(&wanted)) {
        (Err(unknown), _) if live.check_lists_processes().is_err() => format!(", but {unknown}"),
        // New options may be about to give the processes their halls.
        (Err(shortfall), _) if !pass.next.is_growing() && !pass.is_waiting(&[WaitReason::ChangingOptions]) => {
            let problem = Problem::new(STEP, Reason::NotEnoughFaultDomains, shortfall)
                .field("spec.databaseConfiguration.redundancy_mode");
            return pass.problem(problem.help("Add members in more zones, or undo the edit."));
        }
        (_, Err(obstacle)) => format!(", but {obstacle}"),
        _ if pass.record.roll.is_some() => ", once the zone that is being rolled is back".into(),
        _ => {
            pass.ask(STEP, tls, Request::Configure(wanted), None);
            String::new()
        }
    };
    pass.wait(STEP, WaitReason::Reconfiguring, format!("changing {}{until}", list(keys)));
}

fn can_migrate(pass: &Pass, live: &LiveConfiguration) -> bool {
    let wanted = pass.desired.configuration;
    match wanted.migration.or_else(|| live.storage_migration_type.as_ref()?.parse().ok()) {
        Some(StorageMigration::Aggressive) => true,
        Some(StorageMigration::Gradual) => {
            wanted.wiggle.unwrap_or(live.perpetual_storage_wiggle.is_some_and(|speed| speed != 0))
        }
        Some(StorageMigration::Disabled) | None => false,
    }
}

fn follow_migration(pass: &mut Pass, live: &DatabaseStatus) {
    let wanted = pass.configuration();
    // A server that has just been recruited has no engine yet.
    let is_behind = |engine: &String| engine != "unknown" && !wanted.has_engine(engine);
    let behind = live.processes.iter().filter(|process| process.storage_engine.as_ref().is_some_and(is_behind));
    let ids = list(behind.map(|process| &process.member));
    if !ids.is_empty() {
        pass.wait(STEP, WaitReason::MigratingStorage, format!("the database has yet to move {ids} to the new engine"));
    }
}
