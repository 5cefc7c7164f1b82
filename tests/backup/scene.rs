//! One job beside a cluster, with one agent that does as the test says. Writes take effect at once.

use fdb_operator::backup::job::{Job, Kind};
use fdb_operator::backup::plan::{Plan, plan};
use fdb_operator::backup::report;
use fdb_operator::backup::snapshot::Snapshot;
use fdb_operator::cluster::resources::secret;
use fdb_operator::cluster::snapshot::{Cluster, Settings};
use fdb_operator::fdb::backup::{Point, Run, RunState};
use fdb_operator::problem::Step;
use fdb_operator::protocol::backup::{Command, Orders, Progress, Report, Task};
use fdb_operator::reconcile::{Verb, Write};
use jiff::{SignedDuration, Timestamp};
use kube::api::DynamicObject;
use serde_json::{Value, from_value, json};

pub const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub fn object(kind: Kind, name: &str, change: Value) -> Value {
    let store = json!({"accountName": "@store", "backupName": "first", "credentialsSecretRef": {"name": "keys"}});
    let cluster = if kind == Kind::Backup { "clusterName" } else { "destinationClusterName" };
    let mut object = json!({
    "metadata": {"name": name, "namespace": "prod", "uid": format!("uid-{name}"), "generation": 1, "creationTimestamp": START},
    "spec": {cluster: "db", "blobStoreConfiguration": store},
    });
    json_patch::merge(&mut object, &change);
    object
}

pub fn job(kind: Kind, object: &Value) -> Job {
    Job::parse(kind, &from_value::<DynamicObject>(object.clone()).unwrap())
}

pub struct Scene {
    kind: Kind,
    pub object: Value,
    pub snapshot: Snapshot,
    pub report: Report,
    pub progress: Progress,
}

impl Scene {
    pub fn new(kind: Kind, spec: Value) -> Self {
        let object = object(kind, "job", json!({"spec": spec}));
        let mut snapshot = Snapshot::new(job(kind, &object), Settings::default(), START);
        snapshot.operator.key = Some("operator".into());
        snapshot.cluster = Some(Cluster::parse(
            &from_value(json!({"metadata": {"name": "db", "namespace": "prod"}, "spec": {"version": "7.3.79"}}))
                .unwrap(),
        ));
        let tls = json!({"enabled": false, "source": {"kind": "Operator"}, "transport": {"listeners": "Plain"}, "hasCertificates": false, "leafRotations": 0, "caRotations": 0});
        let record = json!({
        "format": 1, "clusterId": "id", "phase": "Configured", "connectionString": "a:b@c:4501", "superseded": [], "runningVersion": "7.3.79",
        "dnsDomain": "cluster.local", "tls": tls, "lastIndex": {}, "members": [], "clientSecrets": [],
        "home": {"namespace": "prod", "name": "db"},
        });
        snapshot.record = Some(from_value(record).unwrap());
        let report = Report {
            can_connect: true,
            store_works: true,
            is_ready: true,
            leads: true,
            knows_parts: true,
            ..Report::default()
        };
        let mut scene = Self { kind, object, snapshot, report, progress: Progress::default() };
        scene.put_secret("keys", &[("AWS_ACCESS_KEY_ID", "user"), ("AWS_SECRET_ACCESS_KEY", "hunter2\n")]);
        scene
    }

    /// With its backup restorable up to the present.
    pub fn running(spec: Value) -> Self {
        let mut scene = Self::new(Kind::Backup, spec);
        assert!(matches!(scene.settle(), Some(Task::Start { .. })));
        let location = scene.orders().work.store.unwrap().location;
        scene.progress.backup.run = Some(Run {
            id: "run".into(),
            state: RunState::Running,
            container: location.container(),
            url_digest: fdb_operator::tls::digest(location.url()),
            snapshot_seconds: Some(864_000),
            restorable: Some(Point { version: 5, epoch_seconds: Some(START.as_second()) }),
            ..Run::default()
        });
        assert_eq!((scene.settle(), scene.condition("Ready").as_str()), (None, "True Ready"));
        scene
    }

    pub fn run(&mut self) -> &mut Run {
        self.progress.backup.run.as_mut().unwrap()
    }

    pub fn put_secret(&mut self, name: &str, entries: &[(&str, &str)]) {
        let entries = entries.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        self.snapshot.secrets.insert(name.into(), secret(Default::default(), entries));
    }

    pub fn edit(&mut self, spec: Value) -> Option<Task> {
        let generation = self.object["metadata"]["generation"].as_i64().unwrap() + 1;
        json_patch::merge(&mut self.object, &json!({"metadata": {"generation": generation}, "spec": spec}));
        self.settle()
    }

    pub fn delete(&mut self) -> Option<Task> {
        self.object["metadata"]["deletionTimestamp"] = json!(START);
        self.settle()
    }

    pub fn wait(&mut self, seconds: i64) -> Option<Task> {
        self.snapshot.now += SignedDuration::from_secs(seconds);
        self.settle()
    }

    pub fn orders(&self) -> Orders {
        self.snapshot.document(&self.snapshot.job).unwrap()
    }

    pub fn is_held(&self) -> bool {
        self.snapshot.job.has_finalizer()
    }

    pub fn condition(&self, kind: &str) -> String {
        let found = self.snapshot.job.status().conditions.iter().flatten().find(|one| one.type_ == kind).unwrap();
        format!("{} {}", found.status, found.reason)
    }

    /// Each as its reason and its file or field.
    pub fn problems(&self) -> Vec<String> {
        let problems = self.snapshot.job.status().problems.iter().flatten();
        problems
            .map(|one| {
                format!("{} {}", one.reason, one.file.as_ref().or(one.field.as_ref()).map_or("", String::as_str))
            })
            .collect()
    }

    /// Passes until one writes nothing, and returns the task that was sent.
    pub fn settle(&mut self) -> Option<Task> {
        let mut sent = None;
        for _ in 0..12 {
            let before = self.object.clone();
            let plan = self.pass();
            for (_, command) in &plan.commands {
                if let Command::Run { task, .. } = command {
                    assert!(
                        sent.replace(task.clone()).is_none_or(|earlier| earlier == *task),
                        "{task:?} followed another"
                    );
                }
            }
            if plan.writes.is_empty() && plan.issuance.is_none() && self.object == before {
                return sent;
            }
        }
        panic!("it keeps writing: {}", self.object["status"]);
    }

    fn pass(&mut self) -> Plan {
        self.snapshot.job = job(self.kind, &self.object);
        let orders =
            self.snapshot.document::<Orders>(&self.snapshot.job).filter(|_| self.snapshot.deployment.is_some());
        let report = |orders: Orders| Report {
            orders: orders.generation,
            progress: Some(Ok(self.progress.clone())),
            ..self.report.clone()
        };
        self.snapshot.agents = orders.map(|orders| ("pod".into(), Ok(report(orders)))).into_iter().collect();
        let plan = plan(&self.snapshot);
        let issued = plan.issuance.as_ref().map(|issuance| issuance.perform(Step::RunBackupAgents, START).unwrap());
        plan.writes.iter().map(|(_, write)| write).chain(&issued).for_each(|write| self.apply(write));
        match self.kind {
            Kind::Restore => self.object["status"] = json!(report::of_restore(&self.snapshot, &plan)),
            Kind::Backup => {
                let status = report::of_backup(&self.snapshot, &plan);
                if report::is_news(&status, &self.snapshot.job.backup) {
                    self.object["status"] = json!(status);
                }
            }
        }
        assert!(!self.object["status"].to_string().contains("hunter2"));
        plan
    }

    fn apply(&mut self, write: &Write) {
        let mut body = write.body();
        match (write.resource.kind.as_str(), write.verb) {
            ("Secret", Verb::Delete) => drop(self.snapshot.secrets.remove(&write.name)),
            ("Secret", Verb::Patch) => {
                let Some(secret) = self.snapshot.secrets.get_mut(&write.name) else { return };
                secret.metadata.owner_references = from_value(body["metadata"]["ownerReferences"].take()).unwrap();
            }
            ("Secret", _) => drop(self.snapshot.secrets.insert(write.name.clone(), from_value(body).unwrap())),
            ("FoundationDBCluster", Verb::Create) => {
                body["metadata"]["creationTimestamp"] = json!(self.snapshot.now);
                self.snapshot.scratch_clusters.push(Cluster::parse(&from_value(body).unwrap()));
            }
            ("FoundationDBCluster", _) => self.snapshot.scratch_clusters.retain(|one| one.names.cluster != write.name),
            ("FoundationDBRestore", Verb::Create) => self.snapshot.others.push(job(Kind::Restore, &body)),
            ("FoundationDBRestore", Verb::Delete) => self.snapshot.others.retain(|one| one.id.name != write.name),
            ("Deployment", Verb::Delete) => self.snapshot.deployment = None,
            ("Deployment", _) => {
                let count = body["spec"]["replicas"].clone();
                body["status"] = json!({"replicas": count, "updatedReplicas": count, "readyReplicas": count});
                self.snapshot.deployment = Some(from_value(body).unwrap());
            }
            _ => json_patch::merge(&mut self.object, &body),
        }
        write.then.iter().for_each(|next| self.apply(next));
    }
}
