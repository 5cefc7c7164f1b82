//! Models of Kubernetes, the agents and the database, on simulated time, around the real planner.

use std::collections::{BTreeMap, BTreeSet};

use fdb_operator::api::ClusterStatus;
use fdb_operator::cluster::action::{Action, Change, Verb, Write};
use fdb_operator::cluster::plan::plan;
use fdb_operator::cluster::record::{Phase, Record};
use fdb_operator::cluster::report;
use fdb_operator::cluster::snapshot::{Cluster, Database, Settings, Snapshot};
use fdb_operator::fdb::admin::Request;
use fdb_operator::fdb::{ConnectionString, DatabaseStatus, ListedProcess};
use fdb_operator::pod_client::OperatorTls;
use fdb_operator::problem::{Problem, Reason};
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::agent::Agent;

const CLUSTER: &str = "FoundationDBCluster";
pub const TICK: SignedDuration = SignedDuration::from_millis(500);

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    Unschedulable,
    RefusedAtAdmission,
    RejectedByKubelet,
    Crashing,
    /// Its process runs, and neither listens nor reloads.
    Hanging,
    /// Its agent boots after this many seconds.
    Slow(i64),
}

#[derive(Clone)]
pub struct World {
    pub now: Timestamp,
    /// By kind and name.
    pub objects: BTreeMap<(String, String), Value>,
    /// By pod name.
    pub agents: BTreeMap<String, Agent>,
    pub faults: BTreeMap<String, Fault>,
    /// The database's own connection string, once it exists.
    pub database: Option<ConnectionString>,
    pub recorded_strings: BTreeSet<String>,
    /// The pods that were told to start, in order.
    pub starts: Vec<(String, Timestamp)>,
    pub writes: usize,
    /// The operator dies on making this write, before anything else of its pass.
    pub crash_at: Option<usize>,
    pub agent_image: String,
    versions: u64,
}

impl World {
    pub fn new(spec: Value) -> Self {
        let mut world = Self {
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            objects: BTreeMap::new(),
            agents: BTreeMap::new(),
            faults: BTreeMap::new(),
            database: None,
            recorded_strings: BTreeSet::new(),
            starts: Vec::new(),
            writes: 0,
            crash_at: None,
            agent_image: "operator:1".into(),
            versions: 0,
        };
        world.store(
            CLUSTER,
            "db",
            json!({"metadata": {"name": "db", "namespace": "prod", "generation": 1}, "spec": spec}),
        );
        world
    }

    pub fn store(&mut self, kind: &str, name: &str, mut object: Value) {
        self.versions += 1;
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = json!(self.versions.to_string());
        if metadata["uid"].is_null() {
            metadata["uid"] = json!(format!("uid-{}", self.versions));
            metadata["creationTimestamp"] = json!(format!("{:.0}", self.now));
        }
        self.objects.insert((kind.into(), name.into()), object);
    }

    pub fn object(&self, kind: &str, name: &str) -> Option<&Value> {
        self.objects.get(&(kind.into(), name.into()))
    }

    pub fn edit(&mut self, patch: Value) {
        let mut cluster = self.object(CLUSTER, "db").unwrap().clone();
        json_patch::merge(&mut cluster, &patch);
        cluster["metadata"]["generation"] = json!(cluster["metadata"]["generation"].as_i64().unwrap() + 1);
        self.store(CLUSTER, "db", cluster);
    }

    pub fn all<K: DeserializeOwned>(&self, kind: &str) -> BTreeMap<String, K> {
        let of_kind = self.objects.iter().filter(|((stored, _), _)| stored == kind);
        of_kind.map(|((_, name), object)| (name.clone(), K::deserialize(object).unwrap())).collect()
    }

    pub fn status(&self) -> ClusterStatus {
        serde_json::from_value(self.object(CLUSTER, "db").unwrap()["status"].clone()).unwrap_or_default()
    }

    pub fn record(&self) -> Option<Record> {
        serde_json::from_str(self.object("ConfigMap", "db-state")?["data"]["record.json"].as_str()?).ok()
    }

    /// Runs until `done`, and returns how many simulated seconds that took.
    pub fn run_until(&mut self, done: impl Fn(&ClusterStatus) -> bool) -> i64 {
        let began = self.now;
        loop {
            self.pass();
            let status = self.status();
            if json!(status.observed_generation) == self.object(CLUSTER, "db").unwrap()["metadata"]["generation"]
                && done(&status)
            {
                return self.now.duration_since(began).as_secs();
            }
            assert!(
                self.now.duration_since(began).as_secs() < 200,
                "stuck: {:#?} {:#?}",
                status.problems,
                status.waiting_for
            );
        }
    }

    /// Until it is Ready and a pass writes nothing.
    pub fn settle(&mut self) {
        loop {
            self.run_until(|status| status.is("Ready") && status.waiting_for.is_none());
            let writes = self.writes;
            self.pass();
            if self.writes == writes {
                return;
            }
        }
    }

    pub fn pass(&mut self) {
        self.now += TICK;
        self.run_kubelet();
        let snapshot = self.snapshot();
        let mut plan = plan(&snapshot);
        for action in &plan.actions {
            plan.problems.extend(self.perform(action).err());
            crate::rules::check(self);
            // Creating the database counts as one write, and recording that as another.
            if self.crash_at == Some(self.writes) && matches!(action.change, Change::Admin { .. })
                || self.counts_a_write_and_dies()
            {
                self.crash_at = None;
                return;
            }
        }
        report::in_order(&mut plan.problems);
        let status = report::status(&snapshot, &plan);
        let mut cluster = self.object(CLUSTER, "db").unwrap().clone();
        if status != snapshot.cluster.status
            && cluster["metadata"]["resourceVersion"] == json!(snapshot.cluster.metadata.resource_version)
        {
            cluster["status"] = json!(status);
            self.store(CLUSTER, "db", cluster);
            self.counts_a_write_and_dies();
        }
    }

    fn counts_a_write_and_dies(&mut self) -> bool {
        self.writes += 1;
        self.crash_at == Some(self.writes)
    }

    fn run_kubelet(&mut self) {
        let pods = self.all::<Value>("Pod");
        self.agents.retain(|name, agent| pods.get(name).is_some_and(|pod| pod["metadata"]["uid"] == agent.pod_uid));
        for (name, mut pod) in pods {
            let (fault, created) = (self.faults.get(&name).copied(), pod["metadata"]["creationTimestamp"].clone());
            let age = self.now.duration_since(created.as_str().unwrap().parse().unwrap()).as_secs();
            if let Some(agent) = self.agents.get_mut(&name) {
                agent.advance(self.now, fault);
            } else if fault == Some(Fault::RejectedByKubelet) {
                pod["status"] = json!({"phase": "Failed", "reason": "OutOfcpu"});
            } else if fault == Some(Fault::Unschedulable) {
                pod["status"] =
                    json!({"conditions": [{"type": "PodScheduled", "status": "False", "lastTransitionTime": created}]});
            } else if age >= if let Some(Fault::Slow(seconds)) = fault { seconds } else { 2 } {
                pod["status"] = json!({"phase": "Running", "podIP": "10.0.0.1"});
                self.agents.insert(name.clone(), Agent::boot(&pod));
            }
            self.objects.insert(("Pod".into(), name), pod);
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let cluster = Cluster::parse(&self.all(CLUSTER)["db"]);
        let settings =
            Settings { agent_image: self.agent_image.clone(), agent_pull_policy: None, tls_by_default: true };
        let mut snapshot = Snapshot::new(cluster, settings, self.now, format!("nonce{}", self.now.as_millisecond()));
        snapshot.operator = OperatorTls { key: Some("operator".into()), ..OperatorTls::default() };
        snapshot.config_maps = self.all("ConfigMap");
        snapshot.secrets =
            self.all("Secret").into_iter().map(|(name, secret)| (("prod".into(), name), secret)).collect();
        snapshot.service = self.all("Service").remove("db");
        (snapshot.claims, snapshot.pods) = (self.all("PersistentVolumeClaim"), self.all("Pod"));
        snapshot.agents = self.agents.iter().map(|(name, agent)| (name.clone(), Ok(agent.report.clone()))).collect();
        snapshot.dns = self.agents.keys().map(|name| (name.clone(), Ok(()))).collect();
        if self.record().is_some_and(|record| record.phase == Phase::Configured)
            && self.agents.values().any(|agent| agent.report.start.is_some())
        {
            snapshot.database = Database::Status(self.database_status().into());
        }
        snapshot
    }

    fn has_quorum(&self, string: &ConnectionString) -> bool {
        let answers =
            |host: &str, tls| self.agents.get(host.split('.').next().unwrap()).is_some_and(|agent| agent.listens(tls));
        string.coordinators.iter().filter(|coordinator| answers(&coordinator.host, coordinator.tls)).count()
            > string.coordinators.len() / 2
    }

    fn database_status(&self) -> DatabaseStatus {
        let available = self.database.as_ref().is_some_and(|string| self.has_quorum(string));
        let listening = self.agents.values().map(|agent| &agent.report).filter(|report| report.is_listening());
        let listed = listening.map(|report| ListedProcess {
            member: report.member.clone(),
            class: report.member.rsplit_once('-').unwrap().0.into(),
            zone: report.zone.clone(),
        });
        DatabaseStatus {
            available,
            healthy: available,
            can_lose_zone: available,
            connection_string: self.database.clone(),
            processes: listed.collect(),
            ..DatabaseStatus::default()
        }
    }

    fn perform(&mut self, action: &Action) -> Result<(), Problem> {
        match &action.change {
            Change::Write(write)
                if write.verb == Verb::Create && self.faults.get(&write.name) == Some(&Fault::RefusedAtAdmission) =>
            {
                return Err(write.locate(Problem::new(action.step, Reason::ObjectRefused, "refused")));
            }
            Change::Write(write) => self.write(write),
            Change::Issue(issuance) => self.write(&issuance.perform(action.step, self.now)?),
            Change::Command { pod, commands } => {
                let agent = self.agents.get_mut(pod).unwrap();
                let was_held = agent.report.start.is_none();
                commands.iter().for_each(|command| agent.obey(command, self.now));
                self.starts.extend(agent.report.start.filter(|_| was_held).map(|start| (pod.clone(), start.at)));
            }
            Change::Admin { target, request: Request::CreateDatabase(configuration), on_success } => {
                assert_eq!(self.record().unwrap().phase, Phase::Creating, "rule 1");
                if self.has_quorum(&target.connection_string)
                    && configuration.shortfall(self.database_status().classes_and_zones()).is_none()
                {
                    assert_eq!(
                        *self.database.get_or_insert(target.connection_string.clone()),
                        target.connection_string,
                        "rule 1"
                    );
                    if !self.counts_a_write_and_dies() {
                        self.write(on_success.as_ref().unwrap());
                    }
                }
            }
            Change::Admin { request: Request::SetCoordinators(coordinators), .. } => {
                let old = self.database.clone().unwrap();
                let new =
                    ConnectionString { id: format!("{}x", old.id), coordinators: coordinators.clone(), ..old.clone() };
                if old.coordinators != new.coordinators && self.has_quorum(&new) {
                    self.database = Some(new);
                }
            }
            Change::Admin { .. } => {}
        }
        Ok(())
    }

    fn write(&mut self, write: &Write) {
        let (kind, name) = (write.resource.kind.as_str(), write.name.as_str());
        let stored = self.object(kind, name).cloned();
        let agrees = |field| {
            write.body["metadata"][field].is_null()
                || stored.as_ref().is_some_and(|stored| stored["metadata"][field] == write.body["metadata"][field])
        };
        if !agrees("uid") || !agrees("resourceVersion") || stored.is_some() == (write.verb == Verb::Create) {
            return;
        }
        match write.verb {
            Verb::Create | Verb::Replace => self.store(kind, name, write.body.clone()),
            Verb::Patch | Verb::PatchStatus => {
                let mut patched = stored.unwrap();
                json_patch::merge(&mut patched, &write.body);
                self.store(kind, name, patched);
            }
            Verb::Delete => {
                assert_ne!(kind, "PersistentVolumeClaim", "rule 2");
                self.objects.remove(&(kind.into(), name.into()));
            }
        }
        self.recorded_strings.extend(self.record().and_then(|record| record.connection_string).map(|string| string.id));
    }
}
