//! Makes pods with the faults that `spec.buggify` asks for. Nothing waits for that to be safe.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, Pod};

use crate::api::support;
use crate::cluster::desired::{Desired, Faults};
use crate::cluster::member::Member;
use crate::cluster::names::{FAULTS_ANNOTATION, annotation};
use crate::cluster::plan::{Facts, Output};
use crate::cluster::record::Record;
use crate::cluster::snapshot::Snapshot;

/// The official operator's label, which no node has.
const NO_SCHEDULE_LABEL: &str = "foundationdb.org/no-schedule-allowed";

/// Whether the faults were set under release 0.1.0 or the official operator. A change of operator must stop no process.
pub fn is_left_over(record: &Record, desired: &Desired) -> bool {
    (record.ignores_buggify || record.home.is_none() || record.takeover.is_some())
        && Faults::new(&desired.spec, &mut Vec::new()) != Faults::default()
}

pub fn without_leftovers(
    snapshot: &Snapshot,
    record: &Record,
    desired: Arc<Desired>,
    out: &mut Output,
) -> Option<Arc<Desired>> {
    if !is_left_over(record, &desired) {
        return Some(desired);
    }
    let problem = support::ignored("buggify", "it was set under an earlier operator, and is ignored");
    out.problem(problem.help("Remove it. Once it is set again, it is acted on."));
    let own = Arc::try_unwrap(desired)
        .map_or_else(|shared| Desired::new(snapshot.names(), &shared.spec, &mut Vec::new()), Some);
    own.map(|mut own| {
        own.faults = Faults::default();
        Arc::new(own)
    })
}

/// The faults of the member's pod, as its annotation lists them.
fn wanted(facts: &Facts, member: &Member) -> Option<String> {
    let faults = &facts.desired.faults;
    let crashes = faults.crashing(&member.id).into_iter().map(|container| format!("crashLoop={container}"));
    let all = Vec::from_iter(crashes.chain(faults.unschedulable.contains(&member.id).then(|| "noSchedule".into())));
    (!all.is_empty()).then(|| all.join(","))
}

pub fn has_other_faults(facts: &Facts, member: &Member) -> bool {
    member.pod.is_some_and(|pod| annotation(&pod.metadata, FAULTS_ANNOTATION) != wanted(facts, member).as_deref())
}

/// Changes a pod that is about to be created.
pub fn inject(facts: &Facts, member: &Member, pod: &mut Pod) {
    let Some((listed, spec)) = wanted(facts, member).zip(pod.spec.as_mut()) else { return };
    pod.metadata.annotations.get_or_insert_default().insert(FAULTS_ANNOTATION.into(), listed);
    let crashing = facts.desired.faults.crashing(&member.id);
    for container in spec.containers.iter_mut().filter(|container| crashing.contains(&container.name.as_str())) {
        // The agent has no such command, and says so as it exits.
        container.args = Some(vec!["crash-loop".into()]);
    }
    if facts.desired.faults.unschedulable.contains(&member.id) {
        let never = NodeSelectorRequirement { key: NO_SCHEDULE_LABEL.into(), operator: "Exists".into(), values: None };
        let term = NodeSelectorTerm { match_expressions: Some(vec![never]), match_fields: None };
        let affinity = spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
        affinity.required_during_scheduling_ignored_during_execution =
            Some(NodeSelector { node_selector_terms: vec![term] });
    }
}
