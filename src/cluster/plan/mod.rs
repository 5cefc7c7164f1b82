//! From a snapshot to actions, waits and problems, with no I/O and no memory.
//!
//! Each step acts only on what is already stored, so a write is always read back before anything builds on it.

mod addresses;
mod agent_access;
mod agent_updates;
mod budget;
mod changes;
mod clients;
mod coordinators;
mod copies;
mod count;
mod crowding;
mod database;
mod deletion;
mod dns;
mod failures;
pub mod forecast;
mod full_disks;
mod growth;
mod guest;
mod health;
mod last_template;
mod last_valid;
mod maintenance;
mod membership;
mod newest;
mod node_labels;
mod options;
mod orders;
mod outage;
mod pass;
mod placement;
mod pods;
mod probation;
mod reconfigure;
mod record;
mod record_copy;
mod removal;
mod restart;
mod restored;
mod retention;
mod roll;
mod separation;
mod services;
mod start;
pub mod survey;
mod takeover;
mod tls;
mod transport;
mod upgrade;
mod volumes;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::action::Action;
use super::snapshot::Snapshot;
use crate::api::status::{StartsLast, StartupStatus, TlsStatus};
use crate::fdb::admin_pool::Target;
use crate::problem::{Problem, Step};
pub use agent_updates::{asks_for_present_agent, has_older_agent, wants_newer_agent};
pub use copies::is_copy;
pub use failures::Clocks;
pub use health::pod_fault;
pub use last_template::LastTemplate;
pub use last_valid::{has_last_valid_spec, last_valid_spec, working_spec};
pub use node_labels::node_to_read;
pub use outage::describe as describe_outage;
use pass::Pass;
pub use pass::not_owned;
pub use retention::{give_back, released as released_volumes, unprotected};

#[derive(Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    pub waits: Vec<Wait>,
    pub problems: Vec<Problem>,
    /// When time alone will change the plan.
    pub recheck_at: Option<Timestamp>,
    /// A database that is about to be created, for which `fdb-admin` may get ready.
    pub soon_created: Option<Target>,
    /// For status. Where a plan has none, the previous status stands.
    pub startup: Option<Startup>,
    pub tls: Option<TlsStatus>,
    /// How many zones could fail, while the database is available.
    pub spare_zones: Option<u32>,
    /// By member.
    pub clocks: Option<BTreeMap<String, Clocks>>,
}

#[derive(Default)]
pub struct Startup {
    pub round: Option<StartupStatus>,
    pub starts_last: BTreeMap<String, StartsLast>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub step: Step,
    pub reason: WaitReason,
    pub message: String,
}

/// Public, as the reasons of `Ready` and `Progressing`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
pub enum WaitReason {
    Preparing,
    OfficialOperatorRunning,
    TakingOver,
    WaitingForCertificates,
    WaitingForPods,
    StartingProcesses,
    CreatingDatabase,
    ConfigureDisabled,
    WaitingForDatabase,
    SharingDatabase,
    ChangingTransport,
    ChangingOptions,
    ChangingCoordinators,
    Reconfiguring,
    Upgrading,
    MigratingStorage,
    RemovingMembers,
    DeletingMembers,
    GrowingVolumes,
    UpdatingPods,
    Deleting,
    RotatingTls,
    Stopping,
    Stopped,
    Skipped,

    // Of backups and restores.
    WaitingForCluster,
    StartingBackup,
    TakingFirstSnapshot,
    ChangingBackup,
    Paused,
    Expiring,
    Restoring,
}

impl WaitReason {
    /// These can take days, during which the cluster serves as it should.
    pub fn blocks_ready(self) -> bool {
        !matches!(
            self,
            Self::RotatingTls | Self::SharingDatabase | Self::MigratingStorage | Self::DeletingMembers | Self::Expiring
        )
    }

    /// Whether the operator is working towards something, rather than resting as told.
    pub fn is_progress(self) -> bool {
        !matches!(self, Self::Stopped | Self::Paused | Self::Skipped | Self::ConfigureDisabled)
    }
}

impl Plan {
    pub fn at_most_until_recheck(&self, pause: Duration, now: Timestamp) -> Duration {
        self.recheck_at.map_or(pause, |time| pause.min(time.duration_since(now).try_into().unwrap_or_default()))
    }

    pub fn wait(&mut self, step: Step, reason: WaitReason, message: impl Into<String>) {
        self.waits.push(Wait { step, reason, message: message.into() });
    }
}

pub fn plan(snapshot: &Snapshot) -> Plan {
    let mut plan = Plan::default();
    if snapshot.cluster.is_skipped() {
        plan.wait(Step::ValidateSpec, WaitReason::Skipped, "spec.skip is set, so nothing is checked or changed");
        return plan;
    }
    if snapshot.cluster.is_going() || snapshot.cluster.is_being_deleted() && snapshot.record.is_none() {
        deletion::carry_out(snapshot, &mut plan);
        return plan;
    }
    deletion::keep_finalizer(snapshot, &mut plan);
    plan.problems.extend(snapshot.operator.problems.iter().cloned());
    let Some(desired) = working_spec(snapshot, &mut plan.problems) else { return plan };
    let Some(record) = record::open(snapshot, &desired, &mut plan) else { return plan };
    let desired = full_disks::with_room_to_move(snapshot, record, desired);

    let mut pass = Pass::new(snapshot, &desired, record, plan);
    if !copies::plan(&mut pass) || !takeover::plan(&mut pass) || !newest::catch_up(&mut pass) {
        return pass.finish();
    }
    record::follow_spec(&mut pass);
    dns::check(&mut pass);
    let clocks = failures::watch(&mut pass);
    membership::plan(&mut pass, &clocks);
    pass.plan.clocks = Some(clocks);
    // Every other step would work from settings that are about to change.
    if !record.has_started() && pass.next != *record {
        return pass.finish();
    }
    retention::plan(&mut pass);
    record_copy::keep(&mut pass);
    restored::mark(&mut pass);
    last_valid::store(&mut pass);
    let tls = tls::plan(&mut pass);
    agent_access::plan(&mut pass);
    coordinators::follow_database(&mut pass);
    addresses::plan(&mut pass);
    transport::choose_listeners(&mut pass, &tls);
    clients::publish(&mut pass, &tls);
    let queue = start::queue(&mut pass);
    let options = options::plan(&mut pass, &tls, &queue);
    let orders_are_current = orders::write(&mut pass, &tls, &queue, &options);
    services::plan(&mut pass);
    pods::plan(&mut pass, &tls);
    growth::plan(&mut pass);
    full_disks::warn(&mut pass);
    orders::push(&mut pass);
    if !desired.is_stopped() {
        match &desired.routing.seed {
            _ if record.has_started() => guest::explain(&mut pass),
            Some(seed) => guest::join(&mut pass, &tls, &queue, seed),
            None => coordinators::choose(&mut pass, &queue),
        }
        if orders_are_current {
            start::release_next(&mut pass, &queue);
        }
        crowding::plan(&mut pass);
        placement::plan(&mut pass);
        restart::outdated(&mut pass, orders_are_current);
        database::create(&mut pass, &tls, &queue);
        health::check(&mut pass);
        separation::finish(&mut pass, &tls);
        coordinators::keep_sound(&mut pass, &tls);
        reconfigure::plan(&mut pass, &tls);
        removal::plan(&mut pass, &tls);
        maintenance::plan(&mut pass, &tls);
    }
    changes::name_unapplied(&mut pass);
    agent_updates::check_request(&mut pass);
    pass.plan.spare_zones = failures::spare_zones(&mut pass);
    let is_guarded = budget::plan(&mut pass);
    upgrade::plan(&mut pass, &tls, is_guarded);
    roll::plan(&mut pass, &tls, is_guarded);
    pass.finish()
}
