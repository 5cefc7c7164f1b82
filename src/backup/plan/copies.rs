//! Holds a job (a backup or a restore) copied with its cluster: it would act on the original's database and backup.

use super::{Facts, Output};
use crate::backup::job::OWNER_LABEL;
use crate::cluster::names::label;
use crate::problem::{Reason, Step};
use crate::reconcile::WaitReason;

/// Returns whether the job is held, in which case nothing else may be done.
pub fn hold(facts: &Facts, out: &mut Output) -> bool {
    let (cluster, names) = (facts.snapshot.cluster.as_ref(), &facts.job.cluster);
    let record = facts.snapshot.record.as_ref();
    let home = record.and_then(|record| record.home.as_ref());
    let mut problems = cluster.into_iter().flat_map(|cluster| cluster.status.problems.iter().flatten());
    let is_copy = home.is_some_and(|home| home.namespace != names.namespace)
        || problems.any(|problem| problem.reason == Reason::CopyOfAnother.to_string());
    let has_originals_backups = record.and_then(|record| record.separation.as_ref()).is_some_and(|one| one.has_backups);
    if is_copy || has_originals_backups {
        // A copied Deployment or Secret is labelled with the UID of the original's job, so match any UID.
        out.remove_agents_where(true, |object| label(object, OWNER_LABEL).is_some());
        if facts.job.is_being_deleted() {
            out.set_finalizer(false);
        }
    } else if record.zip(cluster).is_none_or(|(record, cluster)| {
        record.is_of(&cluster.metadata) || cluster.is_skipped() || cluster.is_being_deleted()
    }) {
        return false;
    }
    let message = format!("cluster {} may be a copy of another; its conditions say more", names.cluster);
    out.wait(Step::FindCluster, WaitReason::WaitingForCluster, message);
    true
}
