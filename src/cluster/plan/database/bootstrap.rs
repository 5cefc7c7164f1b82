//! `spec.restoreFrom`: a FoundationDBRestore of the cluster's own name fills the new database.

use jiff::SignedDuration;
use serde_json::json;

use crate::api::restore::{FoundationDBRestore, RestoreFrom};
use crate::cluster::desired::Desired;
use crate::cluster::names::{CLUSTER_ID_LABEL, INPUTS_ANNOTATION, annotation, label};
use crate::cluster::plan::{Facts, Output};
use crate::cluster::record::{Phase, Record};
use crate::cluster::resources::inputs_digest;
use crate::cluster::snapshot::Snapshot;
use crate::problem::{Problem, Reason, Severity, Step};
use crate::reconcile::{WaitReason, Write, not_owned};

const STEP: Step = Step::Restore;
/// The cluster's controller does not watch restores.
const POLL: SignedDuration = SignedDuration::from_secs(3);

fn own_restore<'a>(snapshot: &'a Snapshot, record: &Record) -> Option<&'a FoundationDBRestore> {
    let is_ours =
        |metadata| snapshot.names().owns(metadata) && label(metadata, CLUSTER_ID_LABEL) == Some(&record.cluster_id);
    snapshot.restore.as_deref().filter(|restore| is_ours(&restore.metadata))
}

fn is_made_from(restore: &FoundationDBRestore, from: &RestoreFrom) -> bool {
    annotation(&restore.metadata, INPUTS_ANNOTATION) == Some(&inputs_digest(from))
}

fn is_ready(restore: &FoundationDBRestore) -> bool {
    let mut conditions = restore.status.iter().flat_map(|status| status.job.conditions.iter().flatten());
    conditions.any(|one| {
        one.type_ == "Ready" && one.status == "True" && one.observed_generation == restore.metadata.generation
    })
}

/// Whether applications must still be kept out. If the field is removed, that lasts until its restore has gone.
pub fn is_awaited(snapshot: &Snapshot, record: &Record, desired: &Desired) -> bool {
    let restore = own_restore(snapshot, record);
    match &desired.spec.restore_from {
        from if record.phase != Phase::Configured => from.is_some(),
        Some(from) => record.awaits_restore && !restore.is_some_and(|one| is_made_from(one, from) && is_ready(one)),
        None => record.awaits_restore && restore.is_some(),
    }
}

pub fn plan(facts: &Facts, out: &mut Output) {
    let (record, name) = (facts.record, &facts.names.cluster);
    if !record.awaits_restore || record.phase != Phase::Configured {
        return;
    }
    let (own, from) = (own_restore(facts.snapshot, record), facts.desired.spec.restore_from.as_ref());
    let goal = if from.is_some() { "is complete" } else { "has gone" };
    out.recheck_at(facts.now + POLL);
    out.wait(
        STEP,
        WaitReason::Restoring,
        format!("applications get their Secrets once FoundationDBRestore {name} {goal}"),
    );
    match (own, from) {
        (Some(stored), _) if stored.metadata.deletion_timestamp.is_some() => relay_error(facts, out, stored),
        (Some(stored), None) => out.write(STEP, Write::delete(stored)),
        (Some(stored), Some(from)) if is_made_from(stored, from) => relay_error(facts, out, stored),
        (None, None) => {}
        (None, _) if facts.snapshot.restore.is_some() => {
            out.problem(facts.at(not_owned(STEP), "FoundationDBRestore", name))
        }
        (stored, Some(from)) => out.write(STEP, Write::put(&restore(facts, from, stored))),
    }
}

fn restore(facts: &Facts, from: &RestoreFrom, stored: Option<&FoundationDBRestore>) -> FoundationDBRestore {
    let mut metadata = stored.map_or_else(|| facts.meta.owned(&facts.names.cluster), |stored| stored.metadata.clone());
    // With the cluster's labels, an operator that has a label selector manages the restore too.
    let labels = facts.snapshot.cluster.metadata.labels.clone().into_iter().chain(metadata.labels).flatten();
    metadata.labels = Some(labels.chain([(CLUSTER_ID_LABEL.into(), facts.record.cluster_id.clone())]).collect());
    metadata.annotations.get_or_insert_default().insert(INPUTS_ANNOTATION.into(), inputs_digest(from));
    let mut spec = json!(from);
    spec["destinationClusterName"] = json!(facts.names.cluster);
    FoundationDBRestore { metadata, spec: serde_json::from_value(spec).unwrap_or_default(), status: None }
}

fn relay_error(facts: &Facts, out: &mut Output, stored: &FoundationDBRestore) {
    let name = &facts.names.cluster;
    let mut problems = stored.status.iter().flat_map(|status| status.job.problems.iter().flatten());
    if let Some(theirs) = problems.find(|problem| problem.severity == Severity::Error.to_string()) {
        let reason = serde_json::from_value(json!(theirs.reason)).unwrap_or(Reason::Unknown);
        let problem = Problem::new(STEP, reason, format!("it fails in {}", theirs.message.trim_end_matches('.')));
        let help = format!("{} Make any edit in spec.restoreFrom.", theirs.help.as_deref().unwrap_or_default());
        out.problem(facts.at(problem, "FoundationDBRestore", name).help(help.trim()));
    }
}
