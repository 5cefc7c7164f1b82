//! One pass of the real planner, with all that can go wrong around it.

use std::cell::RefCell;
use std::collections::BTreeMap;

use fdb_operator::cluster::action::{Action, Change, Verb, Write, refused};
use fdb_operator::cluster::member::is_live;
use fdb_operator::cluster::plan::plan;
use fdb_operator::cluster::record::Phase;
use fdb_operator::cluster::report;
use fdb_operator::cluster::snapshot::{Cluster, Database, Settings, Snapshot};
use fdb_operator::fdb::DatabaseStatus;
use fdb_operator::fdb::admin::Answer;
use fdb_operator::fdb::changes;
use fdb_operator::pod_client::{Contact, OperatorTls, Silence};
use fdb_operator::problem::{Problem, Reason};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Pod, Taint};
use serde_json::json;

use super::agent::Agent;
use super::database::Connection;
use super::world::{CLAIM, CLUSTER, Fault, World};

/// How long an agent on a lost node is taken at its last word.
const SILENCE_SECONDS: i64 = 15;
const RESYNC: SignedDuration = SignedDuration::from_secs(60);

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
    /// The pods and the agents' reports, which alone come from a cache.
    cached: (BTreeMap<String, Pod>, BTreeMap<String, Contact>),
    /// What the last pass saw, if it found nothing to do, and when time alone calls for the next.
    resting: Option<(Inputs, Timestamp)>,
}

/// All that wakes the operator by changing.
type Inputs = (u64, usize, Vec<Contact>, Option<DatabaseStatus>, usize);

enum Stop {
    Died,
    Overtaken,
    Failed(Box<Problem>),
}

impl World {
    fn has_mishap(&mut self) -> bool {
        self.random.u8(..100) < self.operator.mishaps
    }

    fn contact(&self, agent: &Agent) -> Contact {
        match self.lost_nodes.get(&agent.node) {
            Some(since) if self.seconds_since(*since) >= SILENCE_SECONDS => {
                Err(Silence { since: *since, error: "timed out".into() })
            }
            _ => Ok(agent.report.clone()),
        }
    }

    fn inputs(&self) -> Inputs {
        let contacts = self.agents.values().map(|agent| self.contact(agent)).collect();
        let polled = self.polls.front().map(|(_, status)| status.clone());
        (self.versions, self.objects.len(), contacts, polled, self.tainted_nodes.len())
    }

    pub fn snapshot(&mut self) -> Snapshot {
        let cluster = Cluster::parse(&self.all(CLUSTER)["db"]);
        let settings =
            Settings { agent_image: self.operator.agent_image.clone(), tls_by_default: true, ..Settings::default() };
        let mut snapshot = Snapshot::new(cluster, settings, self.now, format!("nonce{}", self.now.as_millisecond()));
        snapshot.operator = OperatorTls { key: Some("operator".into()), ..OperatorTls::default() };
        snapshot.config_maps = self.all("ConfigMap");
        snapshot.secrets =
            self.all("Secret").into_iter().map(|(name, secret)| (("prod".into(), name), secret)).collect();
        snapshot.service = self.all("Service").remove("db");
        snapshot.budget = self.all("PodDisruptionBudget").remove("db");
        snapshot.claims = self.all(CLAIM);
        snapshot.expandable = [("expandable".into(), true), ("fixed".into(), false), ("missing".into(), false)].into();
        let taint = Taint { key: "retiring".into(), ..Taint::default() };
        snapshot.taints = self.tainted_nodes.iter().map(|node| (node.clone(), vec![taint.clone()])).collect();
        if !self.has_mishap() {
            let pods: BTreeMap<String, Pod> = self.all("Pod");
            let followed = self.agents.iter().filter(|(name, _)| pods.get(*name).is_some_and(is_live));
            let contacts = followed.map(|(name, agent)| (name.clone(), self.contact(agent))).collect();
            self.operator.cached = (pods, contacts);
        }
        (snapshot.pods, snapshot.agents) = self.operator.cached.clone();
        snapshot.dns = snapshot.agents.keys().map(|name| (name.clone(), Ok(()))).collect();
        let is_configured = self.record().is_some_and(|record| record.phase == Phase::Configured);
        if is_configured && snapshot.agents.values().flatten().any(|report| report.start.is_some()) {
            snapshot.database =
                self.polls.front().map_or(Database::Awaited, |(_, status)| Database::Status(status.clone().into()));
        }
        snapshot
    }

    pub fn run_operator(&mut self) {
        let inputs = self.inputs();
        if self.object(CLUSTER, "db").is_none()
            || self.operator.resting.as_ref().is_some_and(|(seen, until)| *seen == inputs && self.now < *until)
        {
            return;
        }
        let snapshot = self.snapshot();
        let mut plan = plan(&snapshot);
        let until = plan.recheck_at.unwrap_or(Timestamp::MAX).min(self.now + RESYNC);
        self.operator.resting = plan.actions.is_empty().then_some((inputs, until));
        for action in &plan.actions {
            if self.operator.is_traced {
                println!("{:.0} {action}", self.now);
            }
            let outcome = self.perform(action);
            self.check_trust();
            match outcome {
                Err(Stop::Died) => return self.operator.crash_at = None,
                Err(Stop::Failed(problem)) => plan.problems.push(*problem),
                Ok(()) | Err(Stop::Overtaken) => {}
            }
        }
        report::in_order(&mut plan.problems);
        let status = report::status(&snapshot, &plan);
        let is_unchanged =
            self.cluster()["metadata"]["resourceVersion"] == json!(snapshot.cluster.metadata.resource_version);
        if status != snapshot.cluster.status {
            self.operator.resting = None;
        }
        if status != snapshot.cluster.status && is_unchanged && !self.has_mishap() {
            if status.is("Ready") && !snapshot.cluster.status.is("Ready") {
                self.check_orders(&snapshot);
            }
            let mut cluster = self.cluster().clone();
            cluster["status"] = json!(status);
            assert!(!cluster["status"].to_string().contains("PRIVATE KEY"), "rule 9: status holds a key");
            self.store(CLUSTER, "db", cluster);
            self.operator.writes += 1;
        }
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

    fn perform(&mut self, action: &Action) -> Result<(), Stop> {
        match &action.change {
            Change::Write(write)
                if write.verb == Verb::Create && self.faults.get(&write.name) == Some(&Fault::RefusedAtAdmission) =>
            {
                Err(Stop::Failed(write.locate(Problem::new(action.step, Reason::ObjectRefused, "refused")).into()))
            }
            Change::Write(write) => self.write_all(write),
            Change::Issue(issuance) => self.write_all(&issuance.perform(action.step, self.now).unwrap()),
            Change::Command { pod, commands } => self.call(|world| {
                let Some(agent) = world.agents.get_mut(pod).filter(|agent| !world.lost_nodes.contains_key(&agent.node))
                else {
                    return;
                };
                let was_held = agent.report.start.is_none();
                commands.iter().for_each(|command| agent.obey(command, world.now));
                world.starts.extend(agent.report.start.filter(|_| was_held).map(|start| (pod.clone(), start.at)));
                world.note_processes();
            }),
            Change::Admin { target, request, on_success } => {
                let serve = |world: &mut Self| {
                    futures::executor::block_on(changes::serve(
                        &Connection(RefCell::new(world), &target.connection_string),
                        request,
                    ))
                };
                match self.call(serve)? {
                    Answer::Done => on_success.as_ref().map_or(Ok(()), |write| self.write_all(write)),
                    Answer::Refused(words) => Err(Stop::Failed(refused(action.step, request, &words).into())),
                    Answer::NotYet(_) | Answer::Failed(_) => Err(Stop::Overtaken),
                }
            }
        }
    }
}
