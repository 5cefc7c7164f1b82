//! Changes the redundancy, the role counts and the storage engine, once the database shows that it can meet them.

use crate::cluster::member::list;
use crate::cluster::names::UPDATE_AGENTS_ANNOTATION;
use crate::cluster::plan::{Facts, Gate, Intent, Output, gate, guest, has_older_agent, options, sites};
use crate::cluster::record::Record;
use crate::fdb::admin::Request;
use crate::fdb::{DatabaseStatus, LiveConfiguration, StorageMigration};
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::WaitReason;

const STEP: Step = Step::ConfigureDatabase;
const HOW_TO_MIGRATE: &str =
    "Set storage_migration_type to aggressive, or to gradual with perpetual_storage_wiggle: 1.";

/// Returns whether a change is under way or awaited.
pub fn plan(facts: &Facts, gate: &Gate, out: &mut Output, revised: &Record) -> bool {
    let Some((live, configured)) = facts.live().and_then(|live| Some((live, live.configuration.as_ref()?))) else {
        return false;
    };
    let wanted = facts.configuration();
    // The wanted storage engine or log format may not exist in the running version, and must then wait for the upgrade.
    if !facts.desired.automation.may_configure || guest::another_leads(facts) || wanted.arguments().is_none() {
        return false;
    }
    if wanted.tuning.is_unknown_in(configured) && facts.members.iter().any(has_older_agent) {
        let cause =
            "an agent of release 0.1.0 does not report the logs' settings, nor the wiggle's engine and locality";
        let help = format!("Annotate the cluster with {UPDATE_AGENTS_ANNOTATION}={}.", env!("CARGO_PKG_VERSION"));
        out.problem(
            Problem::new(STEP, Reason::FieldNotSupported, cause).field("spec.databaseConfiguration").help(help),
        );
    }
    let keys: Vec<&str> = wanted.differences(configured).into_iter().map(|(key, _)| key).collect();
    // New members may be about to add zones, new options to give the processes their halls, and other sites to join.
    let is_final = || {
        let awaits_sites = sites::is_site(facts) && facts.desired.layout.regions().is_empty();
        live.check_lists_processes().is_ok() && !revised.is_growing() && !options::are_awaited(facts) && !awaits_sites
    };
    if keys.is_empty() {
        follow_migration(facts, out, live);
    } else if keys.contains(&"storage_engine") && !can_migrate(facts, configured) {
        let problem =
            Problem::new(STEP, Reason::ChangeNotApplied, "nothing would move the storage servers to another engine");
        out.problem(problem.field("spec.databaseConfiguration.storage_engine").help(HOW_TO_MIGRATE));
    } else if let Some(shortfall) = live.check_can_meet(wanted.redundancy).err().filter(|_| is_final()) {
        let problem = Problem::new(STEP, Reason::NotEnoughFaultDomains, shortfall)
            .field("spec.databaseConfiguration.redundancy_mode");
        out.problem(problem.help("Add members in more zones, or undo the edit."));
    } else {
        let permit = gate.permit(Intent::Configure);
        out.wait(STEP, WaitReason::Reconfiguring, format!("changing {}{}", list(keys), gate::but(&permit)));
        permit.into_iter().for_each(|permit| out.ask(STEP, permit, Request::Configure(wanted.clone()), None));
        return true;
    }
    false
}

fn can_migrate(facts: &Facts, live: &LiveConfiguration) -> bool {
    let wanted = &facts.desired.configuration;
    match wanted.migration.or_else(|| live.storage_migration_type.as_ref()?.parse().ok()) {
        Some(StorageMigration::Aggressive) => true,
        Some(StorageMigration::Gradual) => {
            wanted.wiggle.unwrap_or(live.perpetual_storage_wiggle.is_some_and(|speed| speed != 0))
        }
        Some(StorageMigration::Disabled) | None => false,
    }
}

fn follow_migration(facts: &Facts, out: &mut Output, live: &DatabaseStatus) {
    let wanted = facts.configuration();
    // A server that has just been recruited has no engine yet.
    let of_wiggle = live.configuration.as_ref().and_then(|live| live.perpetual_storage_wiggle_engine.as_ref());
    let is_behind = |engine: &String| engine != "unknown" && !wanted.has_engine(engine) && Some(engine) != of_wiggle;
    let behind = live.processes.iter().filter(|process| process.storage_engine.as_ref().is_some_and(is_behind));
    let ids = list(behind.map(|process| &process.member));
    if !ids.is_empty() {
        out.wait(STEP, WaitReason::MigratingStorage, format!("the database has yet to move {ids} to the new engine"));
    }
}
