//! Metrics are rendered afresh from each cluster's last pass, so a deleted cluster leaves no series behind.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::api::ClusterStatus;
use crate::backup::metrics::JobMetrics;
use crate::cluster::journal::News;
use crate::cluster::names::Names;
use crate::problem::{Problem, Reason, Step};

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct Metrics {
    clusters: Mutex<BTreeMap<Names, ClusterMetrics>>,
    pub jobs: JobMetrics,
}

#[derive(Default)]
struct ClusterMetrics {
    passes: u64,
    conditions: Vec<(String, bool)>,
    /// By holder, in Unix seconds.
    expiry: Vec<(String, i64)>,
    current: Vec<(Step, Reason)>,
    begun: BTreeMap<(Step, Reason), u64>,
}

impl Metrics {
    fn clusters(&self) -> MutexGuard<'_, BTreeMap<Names, ClusterMetrics>> {
        self.clusters.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record_failure(&self, names: &Names, problems: &[Problem]) {
        let mut clusters = self.clusters();
        let cluster = clusters.entry(names.clone()).or_default();
        cluster.passes += 1;
        cluster.current = problems.iter().map(|problem| (problem.step, problem.reason)).collect();
    }

    pub fn record(&self, names: &Names, status: &ClusterStatus, problems: &[Problem], news: &[News]) {
        self.record_failure(names, problems);
        let mut clusters = self.clusters();
        let cluster = clusters.entry(names.clone()).or_default();
        cluster.conditions = status
            .conditions
            .iter()
            .flatten()
            .map(|condition| (condition.type_.clone(), condition.status == "True"))
            .collect();
        let expiry = status.tls.iter().flat_map(|tls| {
            let clients = tls.clients.iter().flatten().map(|client| (client.secret.as_str(), &client.expires));
            std::iter::once(("servers", &tls.expires)).chain(clients)
        });
        cluster.expiry =
            expiry.filter_map(|(holder, time)| Some((holder.into(), time.as_ref()?.0.as_second()))).collect();
        for item in news {
            if let News::Began(problem) = item {
                *cluster.begun.entry((problem.step, problem.reason)).or_default() += 1;
            }
        }
    }

    pub fn retain(&self, exists: impl Fn(&Names) -> bool) {
        self.clusters().retain(|names, _| exists(names));
    }

    pub fn render(&self) -> String {
        let [conditions, problems, expiry] = [(); 3].map(|()| Family::<Labels, Gauge>::default());
        let [passes, begun] = [(); 2].map(|()| Family::<Labels, Counter>::default());
        for (names, cluster) in self.clusters().iter() {
            // Every value is a Kubernetes name or one of our own words, so none needs escaping.
            let with = |more: Labels| {
                [vec![("namespace", names.namespace.clone()), ("name", names.cluster.clone())], more].concat()
            };
            let of_problem = |(step, reason): &(Step, Reason)| {
                with(vec![
                    ("step", step.to_string()),
                    ("reason", reason.to_string()),
                    ("severity", reason.severity().to_string()),
                ])
            };
            passes.get_or_create(&with(Vec::new())).inc_by(cluster.passes);
            for (kind, holds) in &cluster.conditions {
                conditions.get_or_create(&with(vec![("condition", kind.clone())])).set(i64::from(*holds));
            }
            for (holder, time) in &cluster.expiry {
                expiry.get_or_create(&with(vec![("holder", holder.clone())])).set(*time);
            }
            for problem in &cluster.current {
                problems.get_or_create(&of_problem(problem)).inc();
            }
            for (problem, count) in &cluster.begun {
                begun.get_or_create(&of_problem(problem)).inc_by(*count);
            }
        }
        let mut registry = Registry::with_prefix("fdb_operator");
        registry.register("cluster_condition", "1 if the condition is True", conditions);
        registry.register("problems", "Problems that stand now", problems);
        registry.register("problems_begun", "Problems that have begun", begun);
        registry.register("tls_expiry_timestamp_seconds", "The earliest expiry in a certificate's chain", expiry);
        registry.register("passes", "Passes over the cluster", passes);
        self.jobs.register(&mut registry);
        let mut text = String::new();
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}
