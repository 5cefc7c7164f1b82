//! Everything that a reconcile of a job (a backup or a restore) knows.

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

/// This holds secret keys, so it has no `Debug`.
#[derive(Clone)]
pub struct Snapshot {
    pub now: Timestamp,
    pub settings: Settings,
    pub operator: OperatorTls,
    pub job: Job,
    /// Read only while the job is being deleted. No pod can be created in such a namespace.
    pub is_namespace_terminating: bool,
    /// The namespace's other jobs. If this job may delete files, also those in other namespaces that could use them.
    pub others: Vec<Job>,
    pub cluster: Option<Cluster>,
    /// The clusters that are labelled as this backup's, which its verifications have made.
    pub scratch_clusters: Vec<Cluster>,
    pub record: Option<Record>,
    /// By name: the cluster's active TLS files, the store's Secrets, and the orders of the cluster's jobs.
    pub secrets: BTreeMap<String, Secret>,
    pub deployment: Option<Deployment>,
    pub pods: BTreeMap<String, Pod>,
    /// Each agent's report, or why there is none, by pod name.
    pub agents: BTreeMap<String, Result<Report, String>>,
}

impl Snapshot {
    /// A snapshot in which nothing but the job has been read.
    pub fn new(job: Job, settings: Settings, now: Timestamp) -> Self {
        Self {
            now,
            settings,
            operator: OperatorTls::default(),
            job,
            is_namespace_terminating: false,
            others: Vec::new(),
            cluster: None,
            scratch_clusters: Vec::new(),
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

    /// Reads a document from the agents' Secret of `of`, which is this job or a sibling.
    pub fn document<D: Document>(&self, of: &Job) -> Option<D> {
        D::from_entries(&text_entries(self.secrets.get(&of.id.agents()).filter(|secret| of.owns(&secret.metadata))?))
    }

    pub fn reports(&self) -> impl Iterator<Item = (&String, &Report)> {
        self.agents.iter().filter_map(|(pod, contact)| Some((pod, contact.as_ref().ok()?)))
    }
}
