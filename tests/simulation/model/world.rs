//! All the models together, and the clock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fdb_operator::api::ClusterStatus;
use fdb_operator::cluster::record::Record;
use fdb_operator::fdb::{ConnectionString, DatabaseStatus, Version};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::agent::Agent;
use super::api::Objects;
use super::backups::Backups;
use super::database::Database;
use super::installations::Installations;
use super::operator::Operator;
use super::rules::Witness;
use super::sites::Site;
use super::storage::Disk;

pub const CLUSTER: &str = "FoundationDBCluster";
pub const VOLUME: &str = "PersistentVolume";
pub const CLAIM: &str = "PersistentVolumeClaim";

#[derive(Clone, Copy, Debug, PartialEq)]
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
    pub tick: SignedDuration,
    pub random: fastrand::Rng,
    pub objects: Objects,
    /// The resource's, kept apart from it.
    pub status: ClusterStatus,
    /// As stored, if it can be read.
    pub record: Option<Record>,
    /// How many there are. With none, each pod is alone on one.
    pub nodes: usize,
    /// Cut off from everything, since then.
    pub lost_nodes: BTreeMap<String, Timestamp>,
    pub tainted_nodes: BTreeSet<String>,
    /// They take no new pod.
    pub cordoned_nodes: BTreeSet<String>,
    /// The scheduler's other scores favour it over any preference of a pod's.
    pub favoured_node: Option<String>,
    /// A volume follows its pod to any node.
    pub has_network_volumes: bool,
    /// The node of each bound claim's volume.
    pub volumes: BTreeMap<String, String>,
    /// By claim.
    pub cluster_files: BTreeMap<String, ConnectionString>,
    /// By claim: a version of the latest minor version that has run on its volume.
    pub volume_versions: BTreeMap<String, Version>,
    /// What the volumes that have lost their claims hold, by volume.
    pub retained: BTreeMap<String, Disk>,
    /// The UIDs of namespace `kube-system` and of the cluster's own.
    pub place: [String; 2],
    /// The user's own. The operator sees them, and evictions do not heed them.
    pub other_budgets: Vec<k8s_openapi::api::policy::v1::PodDisruptionBudget>,
    /// What OpenShift gives the namespace.
    pub user_ids: Option<fdb_operator::cluster::user_ids::UserIds>,
    /// Its objects were copied from another Kubernetes cluster.
    pub is_copy: bool,
    /// The ID under which each pod, or an earlier one of its name, has run.
    pub ids: BTreeMap<String, String>,
    /// A new pod may get the address that another has just given up.
    pub reuses_ips: bool,
    /// By node, the value of its label `hall`.
    pub halls: BTreeMap<String, String>,
    pub dns_is_down: bool,
    /// The official operator holds its Lease.
    pub official_runs: bool,
    /// The database was there before the resource.
    pub is_guest: bool,
    /// Set if it is one of [`super::sites::AllSites`].
    pub site: Option<Site>,
    /// By pod name.
    pub agents: BTreeMap<String, Agent>,
    pub faults: BTreeMap<String, Fault>,
    pub database: Database,
    /// What polls have read, the newest last.
    pub polls: VecDeque<(Timestamp, DatabaseStatus)>,
    pub operator: Operator,
    pub backups: Option<Box<Backups>>,
    pub installations: Installations,
    pub witness: Witness,
    /// The pods that were told to start, in order.
    pub starts: Vec<(String, Timestamp)>,
    pub versions: u64,
}

/// Its problems and waits.
pub fn told(status: &ClusterStatus) -> Vec<&String> {
    let problems = status.problems.iter().flatten().map(|problem| &problem.message);
    problems.chain(status.waiting_for.iter().flatten().map(|wait| &wait.message)).collect()
}

impl World {
    pub fn new(spec: Value) -> Self {
        let mut world = Self {
            // Finer than any time in status is stored.
            now: "2030-01-01T00:00:00.000000001Z".parse().unwrap(),
            tick: SignedDuration::from_millis(500),
            random: fastrand::Rng::with_seed(0),
            objects: Objects::default(),
            status: ClusterStatus::default(),
            record: None,
            nodes: 0,
            lost_nodes: BTreeMap::new(),
            tainted_nodes: BTreeSet::new(),
            cordoned_nodes: BTreeSet::new(),
            favoured_node: None,
            has_network_volumes: false,
            volumes: BTreeMap::new(),
            cluster_files: BTreeMap::new(),
            volume_versions: BTreeMap::new(),
            retained: BTreeMap::new(),
            place: ["kubernetes".into(), "namespace".into()],
            user_ids: None,
            other_budgets: Vec::new(),
            is_copy: false,
            ids: BTreeMap::new(),
            reuses_ips: false,
            halls: BTreeMap::new(),
            dns_is_down: false,
            official_runs: false,
            is_guest: false,
            site: None,
            agents: BTreeMap::new(),
            faults: BTreeMap::new(),
            database: Database::default(),
            polls: VecDeque::new(),
            operator: Operator::default(),
            backups: None,
            installations: Installations::default(),
            witness: Witness::default(),
            starts: Vec::new(),
            versions: 0,
        };

        world.apply(spec);
        world
    }

    pub fn apply(&mut self, spec: Value) {
        self.store(
            CLUSTER,
            "db",
            &json!({"metadata": {"name": "db", "namespace": "prod", "generation": 1}, "spec": spec}),
        );
    }

    pub fn edit(&mut self, patch: Value) {
        let mut cluster = self.object(CLUSTER, "db").unwrap();
        json_patch::merge(&mut cluster, &patch);
        cluster["metadata"]["generation"] = json!(cluster["metadata"]["generation"].as_i64().unwrap() + 1);
        self.store(CLUSTER, "db", &cluster);
    }

    pub fn set_spec(&mut self, spec: Value) {
        let cluster = self.objects.clusters.get_mut("db").unwrap();
        (cluster.data["spec"], cluster.metadata.generation) = (spec, cluster.metadata.generation.map(|last| last + 1));
        self.touch(CLUSTER, "db");
    }

    pub fn edit_spec(&mut self, patch: Value) {
        self.edit(json!({"spec": patch}));
    }

    pub fn spec(&self) -> &Value {
        &self.objects.clusters["db"].data["spec"]
    }

    pub fn seconds_since(&self, time: Timestamp) -> i64 {
        self.now.duration_since(time).as_secs()
    }

    /// Time goes by, with no operator.
    pub fn advance(&mut self) {
        self.now += self.tick;
        self.run_kubernetes();
        self.run_database();
    }

    pub fn delete_every(&mut self, kind: &str) {
        self.objects.of(kind).names_where(&|_| true).iter().for_each(|name| self.delete(kind, name));
    }

    pub fn pass(&mut self) {
        self.advance();
        self.run_operator();
        self.run_backups();
    }

    pub fn run_for(&mut self, seconds: i64) {
        let began = self.now;
        while self.seconds_since(began) < seconds {
            self.pass();
        }
    }

    /// Runs until `done`, and returns how many simulated seconds that took.
    pub fn run_until(&mut self, done: impl Fn(&ClusterStatus) -> bool) -> i64 {
        let began = self.now;
        for _ in 0..1000 {
            self.pass();
            if self.status.observed_generation == self.objects.clusters["db"].metadata.generation && done(&self.status)
            {
                return self.seconds_since(began);
            }
        }
        panic!("rule 7: stuck: {:#?}\n{}\n{:?}", told(&self.status), json!(self.record), self.database);
    }

    /// Until it is Ready, the database is at rest and a reconcile writes nothing.
    pub fn settle(&mut self) {
        for _ in 0..200 {
            self.run_until(|status| status.is("Ready") && status.waiting_for.is_none());
            let writes = self.operator.writes;
            self.operator.wake();
            self.pass();
            let is_at_rest =
                self.database.is_at_rest && self.polls.iter().all(|(_, polled)| *polled == self.fresh_status());
            if self.operator.writes == writes && is_at_rest {
                return;
            }
        }
        panic!("rule 10: it never stops writing: {:?}", self.database);
    }
}
