//! From a snapshot to actions, waits and problems, with no I/O and no memory.
//!
//! A step reads [`Facts`] and the results that are handed to it, and puts what it decides in [`Output`], which it
//! cannot read. Whatever disrupts the database needs a permit from the [`Gate`]. A step acts only on what is already
//! stored, so a write is always read back before anything builds on it.

mod assess;
mod database;
mod disruption;
mod facts;
pub mod forecast;
pub mod gate;
mod members;
mod output;
mod sites;
mod state;
mod tls;
mod workload;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::action::Action;
use super::desired::Desired;
use super::member;
use super::record::Record;
use super::snapshot::Snapshot;
use crate::api::status::{StartsLast, StartupStatus, TlsStatus};
use crate::fdb::admin_pool::Target;
use crate::problem::{Problem, Step};
use crate::reconcile::{Wait, WaitReason};
pub use agent_updates::{asks_for_present_agent, has_older_agent};
use assess::*;
pub use copies::is_copy;
use database::*;
use disruption::*;
use facts::{Facts, after};
pub use failures::Clocks;
use gate::{Blocker, Exemption, Gate, Intent, Permit, Subject};
pub use health::pod_fault;
pub use last_template::LastTemplate;
pub use last_valid::{has_last_valid_spec, last_valid_spec, working_spec};
use members::*;
pub use node_labels::node_to_read;
pub use other_budgets::has_other_budget;
pub use outage::describe as describe_outage;
use output::Output;
pub use pods::is_outdated as is_pod_outdated;
pub use refusals::{addresses_to_name, may_still_be_named};
pub use retention::{give_back, released as released_volumes, unprotected};
pub use sites::own_names as own_site_names;
use start::Queue;
pub use state::survey;
use state::*;
pub use tls::hand_wired::identity as hand_wired_identity;
use tls::{TlsState, clients};
use workload::*;

#[derive(Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    pub waits: Vec<Wait>,
    pub problems: Vec<Problem>,
    /// Each intent that a step put to the gate, with its blocker if it was blocked.
    pub intents: BTreeMap<Intent, Option<Blocker>>,
    pub changes_peer_rules: bool,
    /// When time alone will change the plan.
    pub recheck_at: Option<Timestamp>,
    /// A database that is about to be created, for which `fdb-admin` may get ready.
    pub soon_created: Option<Target>,
    /// This and the fields below are for status. Where one is `None`, status keeps its value or works it out.
    pub startup: Option<Startup>,
    pub tls: Option<TlsStatus>,
    /// How many zones could fail, while the database is available.
    pub spare_zones: Option<u32>,
    /// Since when each member has been missing or on a tainted node, by member ID.
    pub clocks: Option<BTreeMap<String, Clocks>>,
    /// The disruption budgets that decide on evictions.
    pub budgets: Option<Vec<String>>,
}

#[derive(Default)]
pub struct Startup {
    pub round: Option<StartupStatus>,
    pub starts_last: BTreeMap<String, StartsLast>,
}

impl Plan {
    pub fn at_most_until_recheck(&self, pause: Duration, now: Timestamp) -> Duration {
        self.recheck_at.map_or(pause, |time| pause.min(time.duration_since(now).try_into().unwrap_or_default()))
    }
}

pub fn plan(snapshot: &Snapshot) -> Plan {
    let mut out = Output::new(snapshot);
    let Some((desired, record)) = open(snapshot, &mut out) else { return out.into_plan() };
    let mut members = member::members(snapshot, record);
    let facts = &Facts::new(snapshot, &desired, record, &mut members);
    if snapshot.cluster.has_skip() {
        return only_leave(facts, out);
    }

    let mut revised = record.clone();
    let may_go_on = revise(facts, &mut out, &mut revised);
    out.edit_record(|record| record.clone_from(&revised));
    if may_go_on { keep_up(facts, out, &revised) } else { out.finish(facts) }
}

/// The spec and the record to work from. `None` if no other step may run, as when skipped or deleted.
fn open<'a>(snapshot: &'a Snapshot, out: &mut Output) -> Option<(Arc<Desired>, &'a Record)> {
    if snapshot.cluster.is_skipped() {
        out.wait(Step::ValidateSpec, WaitReason::Skipped, "spec.skip is set, so nothing is checked or changed");
        return None;
    }
    if snapshot.cluster.is_going() || snapshot.cluster.is_being_deleted() && snapshot.record.is_none() {
        deletion::carry_out(snapshot, out);
        return None;
    }
    deletion::keep_finalizers(snapshot, out);
    let mut problems = snapshot.operator.problems.clone();
    let desired = working_spec(snapshot, &mut problems);
    out.problems(problems);
    let record = record::open(snapshot, desired.as_ref()?, out)?;
    let desired = leaving::without_early_stop(snapshot, record, desired?)?;
    let desired = full_disks::with_room_to_move(snapshot, record, desired);
    Some((buggify::without_leftovers(snapshot, record, desired, out)?, record))
}

/// For a resource with `spec.skip` that has been deleted while it shares its database.
fn only_leave(facts: &Facts, mut out: Output) -> Plan {
    let tls = tls::plan(facts, &mut Output::new(facts.snapshot));
    let gate = Gate::new(facts).with_tls(&tls);
    leaving::plan(facts, &gate, &mut out);
    sites::lock::plan(facts, &gate, &mut out, true);
    sites::note::plan(facts, &gate, &mut out, &tls);
    out.finish(facts)
}

/// Brings the record up to date with the spec and the database. Returns whether the other steps may run.
fn revise(facts: &Facts, out: &mut Output, next: &mut Record) -> bool {
    if !copies::plan(facts, out, next) || !takeover::plan(facts, out, next) || !newest::catch_up(facts, out, next) {
        return false;
    }
    record::follow_spec(facts, out, next);
    out.problems(facts.dns_fault.clone());
    membership::plan(facts, &Gate::new(facts), out, next);
    // Before the first start, the other steps would work from settings that are about to change.
    if !facts.record.has_started() && next != facts.record {
        return false;
    }
    coordinators::follow_database(facts, out, next);
    addresses::plan(facts, out, next);
    true
}

/// Runs the steps that maintain the cluster. Their order sets that of the waits and actions, never what is safe.
fn keep_up(facts: &Facts, mut output: Output, revised: &Record) -> Plan {
    let out = &mut output;
    retention::plan(facts, out);
    record_copy::keep(facts, out);
    restored::mark(facts, out);
    last_valid::store(facts, out);

    let tls = tls::plan(facts, out);
    let gate = Gate::new(facts).with_tls(&tls);
    agent_access::plan(facts, out);
    transport::choose_listeners(facts, &gate, out, &tls, revised);
    let clients = clients::publish(facts, out, &tls);
    sites::trust::publish(facts, out, &tls);
    sites::take_roll_call(facts, out);

    let (queue, startup) = start::queue(facts, out);
    let options = options::plan(facts, &gate, out, &tls, &queue);
    let gate = gate.with_record_current(revised == facts.record && options.canary == facts.record.canary);
    let orders_are_current = orders::write(facts, &gate, out, &tls, &queue, &options);
    services::plan(facts, out);
    pods::plan(facts, out, &tls);
    growth::plan(facts, out);
    full_disks::warn(facts, out);
    orders::push(facts, out);

    let mut is_starting = false;
    if !facts.desired.is_stopped() {
        match &facts.desired.routing.seed {
            _ if facts.record.has_started() => guest::explain(facts, out),
            Some(seed) => guest::join(facts, out, &tls, &queue, seed),
            None if sites::founding::awaits_seed(facts, out) => {}
            None => coordinators::choose(facts, out, &tls, &queue),
        }
        is_starting = orders_are_current && start::release_next(facts, out, &queue);
        crowding::plan(facts, out);
        placement::plan(facts, out);
        restart::plan(facts, &gate, out, orders_are_current);
        create::plan(facts, &gate, out, &queue);
        bootstrap::plan(facts, out);
        health::check(facts, out);
        backups::check(facts, out);
        separation::finish(facts, &gate, out);
        coordinators::keep_sound(facts, &gate, out);
        if !sites::failover::plan(facts, &gate, out) {
            sites::regions::plan(facts, &gate, out);
        }
        let is_reconfiguring = reconfigure::plan(facts, &gate, out, revised);
        removal::plan(facts, &gate, out, revised, is_reconfiguring);
        maintenance::plan(facts, &gate, out);
        hand_over::clear_ended(facts, &gate, out);
    }
    let refused = refusals::check(facts, out);
    changes::name_unapplied(facts, out);
    agent_updates::check_request(facts, out);
    let is_guarded = budget::plan(facts, &gate, out);
    let budgets = other_budgets::check(facts, out);
    upgrade::plan(facts, &gate, out, is_guarded);
    roll::plan(facts, &gate, out, is_guarded);
    leaving::plan(facts, &gate, out);
    sites::founding::answer_probes(facts, &gate, out);
    sites::lock::plan(facts, &gate, out, is_guarded);
    sites::note::plan(facts, &gate, out, &tls);

    Plan {
        intents: gate.into_intents(),
        changes_peer_rules: tls.changes_peer_rules,
        soon_created: is_starting.then(|| create::upcoming(facts, &tls)).flatten(),
        startup: Some(startup),
        tls: Some(tls::status(facts, &tls, clients, refused)),
        spare_zones: failures::spare_zones(facts),
        budgets: Some(budgets),
        clocks: Some(facts.all_clocks.clone()),
        ..output.finish(facts)
    }
}
