//! Everything that a reconcile over a job knows.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, Secret};

use super::job::Job;
use crate::cluster::record::Record;
use crate::cluster::snapshot::{Cluster, Settings, text_entries};
use crate::pod_client::OperatorTls;
use crate::protocol::Document;
use crate::protocol::backup::Report;

/// It holds keys, so it has no `Debug`.
#[derive(Clone)]
pub struct Snapshot {
    pub now: Timestamp,
    pub settings: Settings,
    pub operator: OperatorTls,
    pub job: Job,
    /// Those of its namespace, and of every namespace where it may delete files.
    pub others: Vec<Job>,
    pub cluster: Option<Cluster>,
    pub record: Option<Record>,
    /// By name: the cluster's active TLS files, the store's, and the orders of the cluster's jobs.
    pub secrets: BTreeMap<String, Secret>,
    pub deployment: Option<Deployment>,
    pub pods: BTreeMap<String, Pod>,
    /// By pod name.
    pub agents: BTreeMap<String, Result<Report, String>>,
}

impl Snapshot {
    /// A job with no objects.
    pub fn new(job: Job, settings: Settings, now: Timestamp) -> Self {
        Self {
            now,
            settings,
            operator: OperatorTls::default(),
            job,
            others: Vec::new(),
            cluster: None,
            record: None,
            secrets: BTreeMap::new(),
            deployment: None,
            pods: BTreeMap::new(),
            agents: BTreeMap::new(),
        }
    }

    pub fn neighbours(&self) -> Vec<Job> {
        self.others.iter().filter(|other| other.id.namespace == self.job.id.namespace).cloned().collect()
    }

    /// The cluster's other jobs that are under way, or mean to be.
    pub fn siblings(&self) -> impl Iterator<Item = &Job> {
        self.others.iter().filter(|other| other.cluster == self.job.cluster && other.is_active())
    }

    /// From the Secret of this job's agents, or of a sibling's.
    pub fn document<D: Document>(&self, of: &Job) -> Option<D> {
        D::from_entries(&text_entries(self.secrets.get(&of.id.agents()).filter(|secret| of.owns(&secret.metadata))?))
    }

    pub fn reports(&self) -> impl Iterator<Item = (&String, &Report)> {
        self.agents.iter().filter_map(|(pod, contact)| Some((pod, contact.as_ref().ok()?)))
    }
}
