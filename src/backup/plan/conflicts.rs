//! A database's jobs (backups and restores) share its backup agents. Of two that conflict, the later gets no agents.

use super::Facts;
use crate::api::backup::BackupState;
use crate::backup::desired::{Desired, Encryption, Goal, STORE_FIELD};
use crate::backup::job::Job;
use crate::problem::{Problem, Reason, Step};

pub fn find(facts: &Facts) -> Option<Problem> {
    let (snapshot, job) = (facts.snapshot, facts.job);
    let desired = facts.desired.filter(|_| job.is_active() && !job.wants(BackupState::Stopped))?;
    let rank =
        |job: &Job| (!job.is_under_way(), job.metadata.creation_timestamp.as_ref().map(|time| time.0), job.id.clone());
    let neighbours = [snapshot.neighbours(), vec![job.clone()]].concat();
    let has_agents = |other: &&Job| other.cluster == job.cluster && !other.is_finished();
    let rivals = snapshot.others.iter().filter(has_agents);
    rivals.filter(|other| rank(other) < rank(job) || other.is_under_way()).find_map(|other| {
        let theirs = Desired::new(other, &neighbours, &snapshot.settings.pod_policy, &mut Vec::new())?;
        let (field, clash, help) = between((job, desired), (other, &theirs))?;
        let cause = format!("{} {clash}", other.id);
        Some(Problem::new(Step::ValidateSpec, Reason::BackupConflict, cause).field(field).help(help))
    })
}

fn between(
    (job, ours): (&Job, &Desired),
    (other, theirs): (&Job, &Desired),
) -> Option<(String, &'static str, &'static str)> {
    fn key(desired: &Desired) -> Option<&Encryption> {
        desired.store.as_ref()?.encryption.as_ref()
    }

    if let Some((key, _)) = key(ours).zip(key(theirs)).filter(|(own, other)| own != other) {
        return Some((
            key.field().into(),
            "has another encryption key, and FoundationDB's agents would use one key for both",
            "Name the same key, or delete that one first.",
        ));
    }
    if !other.is_active() {
        return None;
    }
    match (&ours.goal, &theirs.goal) {
        (Goal::Backup(_), Goal::Backup(_)) if job.tag() == other.tag() => {
            return Some((
                "spec.tag".into(),
                "has the same tag on this cluster",
                "This one starts once that has ended. To run both, create it again with another tag.",
            ));
        }
        (Goal::Restore(_), Goal::Restore(_)) => {
            return Some((
                "spec.destinationClusterName".into(),
                "is restoring into this cluster",
                "This one starts once that has ended.",
            ));
        }
        _ => {}
    }
    let (own, other) = ours.store.as_ref().zip(theirs.store.as_ref())?;
    let both_write = matches!((&ours.goal, &theirs.goal), (Goal::Backup(_), Goal::Backup(_)));
    if both_write && own.location.container() == other.location.container() {
        return Some((format!("{STORE_FIELD}.backupName"), "writes to the same place", "Choose another name."));
    }
    let is_ambiguous = own.location.access_key.is_empty() && own.location.account() == other.location.account();
    (is_ambiguous && own.credentials != other.credentials).then(|| {
        (
            format!("{STORE_FIELD}.accountName"),
            "has other credentials for the same account",
            "Name the same Secret, or put the access key before the @ in one of them.",
        )
    })
}
