//! One pass of the real planner, with all that can go wrong around it.

use std::cell::RefCell;

use fdb_operator::api::ClusterStatus;
use fdb_operator::cluster::action::{Action, Change, Verb, Write, refused};
use fdb_operator::cluster::pace::Pace;
use fdb_operator::cluster::plan::plan;
use fdb_operator::cluster::report;
use fdb_operator::cluster::snapshot::Snapshot;
use fdb_operator::fdb::admin::Answer;
use fdb_operator::fdb::changes;
use fdb_operator::problem::{Problem, Reason};
use fdb_operator::protocol::Command;
use jiff::Timestamp;

use super::api::admit;
use super::database::Connection;
use super::rules::check_is_public;
use super::world::{Fault, World};

#[derive(Clone, Default)]
pub struct Operator {
    /// To Kubernetes, an agent or the database.
    pub writes: usize,
    /// It dies on making this write, before anything else of its pass.
    pub crash_at: Option<usize>,
    /// Of a hundred calls, how many fail, before or after they take effect; and how many passes see old pods.
    pub mishaps: u8,
    pub agent_image: String,
    pub is_traced: bool,
    pub view: Option<Box<Snapshot>>,
    pace: Pace,
    rest: Option<Rest>,
}

#[derive(Clone, Copy)]
struct Rest {
    versions: u64,
    /// When time alone calls for the next pass.
    until: Timestamp,
    /// The events that would have told it that its view is stale were dropped.
    is_deaf: bool,
}

impl Operator {
    pub fn wake(&mut self) {
        self.rest = None;
    }
}

enum Stop {
    Died,
    Overtaken,
    NotYet,
    Failed(Box<Problem>),
}

impl World {
    fn has_mishap(&mut self) -> bool {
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
        for action in &plan.actions {
            let line = action.to_string();
            check_is_public("the log", &line);
            if self.operator.is_traced {
                println!("{:.0} {line}", self.now);
            }
            let outcome = self.perform(action);
            self.check_trust();
            match outcome {
                Ok(()) | Err(Stop::Overtaken) => taken.push(line),
                Err(Stop::NotYet) => {}
                Err(Stop::Failed(problem)) => plan.problems.push(*problem),
                Err(Stop::Died) => {
                    (self.operator.crash_at, self.operator.pace) = (None, Pace::default());
                    return None;
                }
            }
        }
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

    /// A call that fails may have taken effect all the same.
    fn call<T>(&mut self, effect: impl FnOnce(&mut Self) -> T) -> Result<T, Stop> {
        self.operator.writes += 1;
        let fails = self.has_mishap();
        let outcome = (!fails || self.random.bool()).then(|| effect(self));
        match outcome.filter(|_| !fails) {
            _ if self.operator.crash_at == Some(self.operator.writes) => Err(Stop::Died),
            outcome => outcome.ok_or(Stop::Overtaken),
        }
    }

    fn write_all(&mut self, write: &Write) -> Result<(), Stop> {
        if !self.call(|world| world.write(write))? {
            return Err(Stop::Overtaken);
        }
        write.then.as_ref().map_or(Ok(()), |next| self.write_all(next))
    }

    fn send(&mut self, pod: &str, commands: &[Command]) -> Result<(), Stop> {
        self.call(|world| {
            let Some(agent) = world.agents.get_mut(pod).filter(|agent| !world.lost_nodes.contains_key(&agent.node))
            else {
                return;
            };
            let was_held = agent.report.start.is_none();
            commands.iter().for_each(|command| agent.obey(command, world.now));
            world.starts.extend(agent.report.start.filter(|_| was_held).map(|start| (pod.to_owned(), start.at)));
            world.note_processes();
        })
    }

    fn perform(&mut self, action: &Action) -> Result<(), Stop> {
        if self.is_copy {
            let is_harmless = matches!(&action.change, Change::Write(write)
                if ["db", "db-state"].contains(&write.name.as_str()) || write.verb == Verb::Delete && (write.resource.kind == "Pod" || ["db-config", "db-client", "db-tls-active"].contains(&write.name.as_str())));
            assert!(is_harmless, "rule 11: a copy is to {action}");
        }
        match &action.change {
            Change::Write(write) if write.verb == Verb::Create && admit(write).is_err() => {
                assert!(
                    !self.objects.secrets.contains_key("db-last-valid-spec"),
                    "rule 13: a dry run would have refused {write}"
                );
                Err(Stop::Failed(admit(write).unwrap_err().into()))
            }
            Change::Write(write)
                if write.verb == Verb::Create && self.faults.get(&write.name) == Some(&Fault::RefusedAtAdmission) =>
            {
                Err(Stop::Failed(write.locate(Problem::new(action.step, Reason::ObjectRefused, "refused")).into()))
            }
            Change::Write(write) => self.write_all(write),
            Change::Issue(issuance) => self.write_all(&issuance.perform(action.step, self.now).unwrap()),
            Change::Command { pod, commands } => self.send(pod, commands),
            // No process of the model listens before the next tick.
            Change::StartInTurn(pods) => self.send(&pods[0], &[Command::Start(self.now)]),
            Change::Admin { target, request, on_success } => {
                let serve = |world: &mut Self| {
                    if world.database.protocol.is_some_and(|protocol| protocol != target.version.protocol())
                        || !world.finds_database(&target.connection_string)
                    {
                        return Answer::Failed("timed out".into());
                    }
                    futures::executor::block_on(changes::serve(
                        &Connection(RefCell::new(world), &target.connection_string),
                        request,
                    ))
                };
                match self.call(serve)? {
                    Answer::Done | Answer::Status(_) => {
                        on_success.as_ref().map_or(Ok(()), |write| self.write_all(write))
                    }
                    Answer::Refused(words) => Err(Stop::Failed(refused(action.step, request, &words).into())),
                    Answer::NotYet(_) | Answer::Failed(_) => Err(Stop::NotYet),
                }
            }
        }
    }
}
