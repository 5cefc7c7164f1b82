//! Rendered afresh from each job's last pass, so a deleted one leaves no series behind.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::job::{JobId, Kind};
use crate::api::backup::BackupStatus;
use crate::api::store::JobStatus;

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct JobMetrics(Mutex<BTreeMap<JobId, Figures>>);

#[derive(Default)]
pub struct Figures {
    pub job: JobStatus,
    pub backup: BackupStatus,
    /// Done, and in all.
    pub restored_blocks: Option<(i64, i64)>,
}

impl JobMetrics {
    fn jobs(&self) -> MutexGuard<'_, BTreeMap<JobId, Figures>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self, id: &JobId, figures: Figures) {
        self.jobs().insert(id.clone(), figures);
    }

    pub fn retain(&self, exists: impl Fn(&JobId) -> bool) {
        self.jobs().retain(|id, _| exists(id));
    }

    pub fn register(&self, registry: &mut Registry) {
        let mut families = BTreeMap::<(String, &str), Family<Labels, Gauge>>::new();
        for (id, Figures { job, backup, restored_blocks }) in self.jobs().iter() {
            // Every value is a Kubernetes name or one of our own words, so none needs escaping.
            let mut gauge = |name: &str, help, more: Labels| {
                let labels = [vec![("namespace", id.namespace.clone()), ("name", id.name.clone())], more].concat();
                families.entry((format!("{}_{name}", id.kind), help)).or_default().get_or_create_owned(&labels)
            };
            for condition in job.conditions.iter().flatten() {
                gauge("condition", "1 if the condition is True", vec![("condition", condition.type_.clone())])
                    .set((condition.status == "True").into());
            }
            for problem in job.problems.iter().flatten() {
                let labels = vec![
                    ("step", problem.step.clone()),
                    ("reason", problem.reason.clone()),
                    ("severity", problem.severity.clone()),
                ];
                gauge("problems", "Problems that stand now", labels).inc();
            }
            let [earliest, latest] = [&backup.earliest_restorable_time, &backup.latest_restorable_time]
                .map(|time| Some(time.as_ref()?.0.as_second()));
            let lag = latest
                .filter(|_| backup.lag_seconds.is_some())
                .map(|latest| (Timestamp::now().as_second() - latest).max(0));
            let figures = match id.kind {
                Kind::Backup => vec![
                    ("earliest_restorable_timestamp_seconds", "The earliest time that a restore can go to", earliest),
                    ("latest_restorable_timestamp_seconds", "The latest time that a restore can go to", latest),
                    ("lag_seconds", "How far that is behind the present, while the backup is under way", lag),
                ],
                Kind::Restore => vec![
                    ("blocks_done", "The blocks that have been written", restored_blocks.map(|(done, _)| done)),
                    ("blocks", "The blocks to write", restored_blocks.map(|(_, all)| all)),
                ],
            };
            for (name, help, value) in figures {
                value.into_iter().for_each(|value| {
                    gauge(name, help, Vec::new()).set(value);
                });
            }
        }
        families.into_iter().for_each(|((name, help), family)| registry.register(name, help, family));
    }
}
