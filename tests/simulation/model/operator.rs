//! One reconcile by the real planner and the real executor, with all that can go wrong around it.

use fdb_operator::api::ClusterStatus;
use fdb_operator::cluster::act::{Outcome, act};
use fdb_operator::cluster::action::{Action, Change};
use fdb_operator::cluster::names::SHARING_FINALIZER;
use fdb_operator::cluster::pace::Pace;
use fdb_operator::cluster::plan::plan;
use fdb_operator::cluster::report;
use fdb_operator::cluster::snapshot::Snapshot;
use fdb_operator::reconcile::{Verb, Write};
use jiff::Timestamp;

use super::effects::Simulated;
use super::rules::check_is_public;
use super::world::World;

#[derive(Clone, Default)]
pub struct Operator {
    /// To Kubernetes, an agent or the database.
    pub writes: usize,
    /// It dies on making this write, before anything else of its reconcile.
    pub crash_at: Option<usize>,
    /// Of a hundred calls, how many fail, before or after they take effect; and how many passes see old pods.
    pub mishaps: u8,
    /// A plan's actions are carried out in a random order.
    pub shuffles: bool,
    pub agent_image: String,
    pub is_traced: bool,
    /// Why `fdb-admin` last answered "not yet".
    pub last_refusal: String,
    pub view: Option<Box<Snapshot>>,
    pace: Pace,
    rest: Option<Rest>,
}

#[derive(Clone, Copy)]
struct Rest {
    versions: u64,
    /// When time alone calls for the next reconcile.
    until: Timestamp,
    /// The events that would have told it that its view is stale were dropped.
    is_deaf: bool,
}

impl Operator {
    pub fn wake(&mut self) {
        self.rest = None;
    }
}

impl World {
    pub fn has_mishap(&mut self) -> bool {
        self.random.u8(..100) < self.operator.mishaps
    }

    fn is_resting(&self) -> bool {
        self.operator.rest.zip(self.operator.view.as_ref()).is_some_and(|(rest, view)| {
            rest.versions == self.versions && self.now < rest.until && (rest.is_deaf || !self.has_news_for(view))
        })
    }

    pub fn run_operator(&mut self) {
        let last = self.installations.last_to_act;
        if self.objects.clusters.is_empty() || self.installations.admit(self.now).is_none() {
            return;
        }
        if last != self.installations.last_to_act {
            (self.operator.rest, self.operator.pace) = (None, Pace::default());
        }
        if !self.is_resting() {
            let is_stale = self.has_mishap();
            let mut snapshot = self.snapshot(is_stale);
            snapshot.cluster.status = std::mem::take(&mut self.status);
            let written = self.reconcile(&snapshot, is_stale);
            self.status = written.unwrap_or_else(|| std::mem::take(&mut snapshot.cluster.status));
            self.operator.view = Some(snapshot);
        }
    }

    /// Returns the status, if one is written.
    fn reconcile(&mut self, snapshot: &Snapshot, is_stale: bool) -> Option<ClusterStatus> {
        let (mut plan, versions, mut taken) = (plan(snapshot), self.versions, Vec::new());
        self.operator.rest = None;
        self.witness.was_held = snapshot.cluster.held_by().any(|name| name == SHARING_FINALIZER);
        if self.operator.shuffles {
            self.random.shuffle(&mut plan.actions);
        }
        plan.actions.iter().for_each(|action| self.check_action(action));
        if !plan.actions.is_empty() {
            self.witness.record_seen = snapshot.readable_record().cloned();
        }
        let outcomes = self.act(&plan.actions)?;
        let mut failures = Vec::new();
        for (action, outcome) in plan.actions.iter().zip(outcomes) {
            match outcome {
                Outcome::Done | Outcome::Overtaken => taken.push(action.to_string()),
                Outcome::NotYet(why) => self.operator.last_refusal = why,
                Outcome::Failed(problem) => failures.push(*problem),
            }
        }
        taken.sort();
        plan.problems.extend(failures);
        report::in_order(&mut plan.problems);
        let until = self.now + self.operator.pace.after(&plan, taken, self.now);
        let status = Some(report::status(snapshot, &plan)).filter(|status| *status != snapshot.cluster.status);
        let stored = self.objects.clusters.get("db").map(|cluster| &cluster.metadata.resource_version);
        if status.is_some() && (stored != Some(&snapshot.cluster.metadata.resource_version) || self.has_mishap()) {
            return None;
        }
        // A stale cache catches up, unless its events were dropped.
        let rests = !is_stale || self.random.bool();
        self.operator.rest = rests.then_some(Rest { versions, until, is_deaf: is_stale });
        status.map(|status| self.write_status(snapshot, status))
    }

    fn write_status(&mut self, snapshot: &Snapshot, status: ClusterStatus) -> ClusterStatus {
        self.operator.writes += 1;
        let text = serde_json::to_string(&status).unwrap();
        check_is_public("status", &text);
        if self.operator.is_traced {
            println!("{:.0}   {:?}", self.now, super::world::told(&status));
        }
        if !status.is("Ready") {
            return status;
        }
        if !snapshot.cluster.status.is("Ready") {
            self.check_orders(snapshot);
        }
        // Rule 10 needs a status that reads back as it was written.
        serde_json::from_str(&text).unwrap()
    }

    /// Returns nothing if the operator dies meanwhile.
    fn act(&mut self, actions: &[Action]) -> Option<Vec<Outcome>> {
        let effects = Simulated::new(self);
        let outcomes = futures::executor::block_on(act(&effects, actions));
        if effects.has_died() {
            (self.operator.crash_at, self.operator.pace) = (None, Pace::default());
            return None;
        }
        Some(outcomes)
    }

    fn check_action(&self, action: &Action) {
        check_is_public("the log", &action.to_string());
        if self.operator.is_traced {
            println!("{:.0} {action}", self.now);
        }
        let is_harmless = |write: &Write| {
            let (kind, name) = (write.resource.kind.as_str(), write.name.as_str());
            let is_copied =
                kind == "Pod" || name.starts_with("db-client") || ["db-config", "db-tls-active"].contains(&name);
            ["db", "db-state"].contains(&name) || write.verb == Verb::Delete && is_copied
        };
        assert!(
            !self.is_copy || matches!(&action.change, Change::Write(write) if is_harmless(write)),
            "rule 11: a copy is to {action}"
        );
    }
}
