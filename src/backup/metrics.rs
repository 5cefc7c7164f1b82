//! The metrics of backups and restores, from each one's last reconcile.

use std::collections::BTreeMap;
use std::sync::Mutex;

use jiff::Timestamp;

use super::job::{JobId, Kind};
use crate::api::backup::BackupStatus;
use crate::api::store::JobStatus;
use crate::exposition::Exposition;
use crate::reconcile::lock;

#[derive(Default)]
pub struct JobMetrics(Mutex<BTreeMap<JobId, Figures>>);

#[derive(Default)]
pub struct Figures {
    pub job: JobStatus,
    pub backup: BackupStatus,
    pub verification_interval: Option<i64>,
    /// A restore's blocks: those done, and the total.
    pub restored_blocks: Option<(i64, i64)>,
}

impl JobMetrics {
    pub fn record(&self, id: &JobId, figures: Figures) {
        lock(&self.0).insert(id.clone(), figures);
    }

    pub fn retain(&self, exists: impl Fn(&JobId) -> bool) {
        lock(&self.0).retain(|id, _| exists(id));
    }

    pub fn expose(&self, exposition: &mut Exposition) {
        for (id, Figures { job, backup, verification_interval, restored_blocks }) in lock(&self.0).iter() {
            let mut scope = exposition.resource(&id.namespace, &id.name);
            let named = |name| format!("fdb_operator_{}_{name}", id.kind);
            for condition in job.conditions.iter().flatten() {
                scope.with(&[("condition", &condition.type_)]).gauge(
                    &named("condition"),
                    "1 if the condition is True",
                    condition.status == "True",
                );
            }
            for wait in job.waiting_for.iter().flatten() {
                scope.with(&[("step", &wait.step), ("reason", &wait.reason)]).gauge(
                    &named("waits"),
                    "What is being waited for",
                    1,
                );
            }
            for problem in job.problems.iter().flatten() {
                scope
                    .with(&[("step", &problem.step), ("reason", &problem.reason), ("severity", &problem.severity)])
                    .gauge(&named("problems"), "Problems that stand now", 1);
            }
            let [earliest, latest] = [&backup.earliest_restorable_time, &backup.latest_restorable_time]
                .map(|time| Some(time.as_ref()?.0.as_second()));
            let lag = latest
                .filter(|_| backup.lag_seconds.is_some())
                .map(|latest| (Timestamp::now().as_second() - latest).max(0));
            let verified = backup.verification.as_ref().and_then(|verification| verification.last_success.as_ref());
            let figures = match id.kind {
                Kind::Backup => vec![
                    ("earliest_restorable_timestamp_seconds", "The earliest time that a restore can go to", earliest),
                    ("latest_restorable_timestamp_seconds", "The latest time that a restore can go to", latest),
                    ("lag_seconds", "How far that is behind the present, while the backup is under way", lag),
                    (
                        "verification_interval_seconds",
                        "How often a running backup is to be verified",
                        *verification_interval,
                    ),
                    (
                        "verified_timestamp_seconds",
                        "When a verification last succeeded",
                        verified.map(|it| it.time.0.as_second()),
                    ),
                    (
                        "verified_point_timestamp_seconds",
                        "The time that it restored to",
                        verified.map(|it| it.restored_time.0.as_second()),
                    ),
                    (
                        "verified_recovery_seconds",
                        "How long its cluster and restore took",
                        verified.map(|it| it.recovery_seconds),
                    ),
                ],
                Kind::Restore => vec![
                    ("blocks_done", "The blocks that have been written", restored_blocks.map(|(done, _)| done)),
                    ("blocks", "The blocks to write", restored_blocks.map(|(_, all)| all)),
                ],
            };
            for (name, help, value) in figures {
                value.into_iter().for_each(|value| scope.gauge(&named(name), help, value as f64));
            }
        }
    }
}
