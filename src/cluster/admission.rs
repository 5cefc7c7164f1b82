//! Finds by dry runs what the API server would refuse, before a spec is stored as valid or a pod is deleted for it.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;

use super::desired::Desired;
use super::member::{self, Member};
use super::plan::{LastTemplate, has_last_valid_spec, is_copy, is_pod_outdated, last_valid_spec, working_spec};
use super::record::{MemberRecord, Record};
use super::resources::pod::PodBuilder;
use super::resources::{MetaBuilder, claim};
use super::snapshot::{Admission, Snapshot};
use crate::problem::{Problem, Reason};
use crate::reconcile::Write;

/// An object that the operator may have to create, to try in a dry run.
struct Sample {
    write: Write,
    field: String,
    purpose: Purpose,
    /// The pod asks for more resources than the one that it would replace. Only then is a full quota a refusal.
    is_larger: bool,
}

enum Purpose {
    /// The object differs from what the last valid spec would give, so a refusal makes the spec invalid.
    Edit,
    Roll,
    /// The lost pod of this process group, from the last template that worked.
    Repair(String),
}

/// Returns whether the spec has turned out invalid, so that the last valid one stands in for it.
pub async fn check<F: Future<Output = Result<(), Problem>>>(
    snapshot: &mut Snapshot,
    mut dry_run: impl FnMut(Write) -> F,
) -> bool {
    let is_invalid = check_working_spec(snapshot, &mut dry_run).await;
    if is_invalid {
        check_working_spec(snapshot, &mut dry_run).await;
    }
    is_invalid
}

async fn check_working_spec<F: Future<Output = Result<(), Problem>>>(
    snapshot: &mut Snapshot,
    dry_run: &mut impl FnMut(Write) -> F,
) -> bool {
    let (mut of_edit, mut admission) = (Vec::<Problem>::new(), Admission::default());
    for sample in samples(snapshot) {
        let Err(problem) = dry_run(sample.write).await else { continue };
        if problem.cause.contains("exceeded quota") && !sample.is_larger {
            continue;
        }
        let found = match sample.purpose {
            Purpose::Edit => &mut of_edit,
            Purpose::Roll => &mut admission.refusals,
            Purpose::Repair(id) => {
                admission.refuses_last_template.extend((problem.reason == Reason::ObjectRefused).then_some(id));
                continue;
            }
        };
        if found.iter().all(|other| other.field.as_ref() != Some(&sample.field)) {
            found.push(problem.field(sample.field));
        }
    }
    snapshot.admission = admission;
    let is_invalid = !of_edit.is_empty();
    snapshot.cluster.desired.take_if(|_| is_invalid);
    snapshot.cluster.spec_problems.extend(of_edit);
    is_invalid
}

/// The objects to try: at most one claim and one pod for each class, and each lost pod. A settled cluster needs none.
fn samples(snapshot: &Snapshot) -> Vec<Sample> {
    let is_kept_up = |record: &&Record| record.has_started() && !is_copy(snapshot, record);
    let record = snapshot.readable_record().filter(is_kept_up).filter(|_| !snapshot.cluster.is_going());
    let Some((record, desired)) = record.zip(working_spec(snapshot, &mut Vec::new())) else { return Vec::new() };
    let earlier = snapshot.cluster.desired.as_ref().and_then(|desired| last_valid_spec(snapshot, desired));
    let last_template = LastTemplate::read(snapshot, &desired, record);
    let meta = MetaBuilder::new(&snapshot.cluster, &desired.spec, &record.cluster_id);

    let mut with_newcomers = record.clone();
    for class in desired.counts.keys().filter(|class| record.count(**class) == 0) {
        let index = record.last_index.get(class).map_or(1, |last| last.saturating_add(1));
        with_newcomers.members.push(MemberRecord::new(*class, index, desired.servers_per_pod(*class)));
    }
    let members = member::members(snapshot, &with_newcomers);
    let mut samples = Vec::new();
    for class in BTreeSet::from_iter(members.iter().map(|member| member.class)) {
        let of_class = || members.iter().filter(|member| member.class == class && !member.is_released());
        let builder =
            |member| PodBuilder { meta: &meta, desired: &desired, record, settings: &snapshot.settings, member };
        let outdated = of_class().find(|member| is_pod_outdated(snapshot, &builder(member)));
        // A process group may lack its pod because a policy refuses that one alone, which says nothing of the template.
        let Some(member) = outdated.or_else(|| of_class().min_by_key(|member| member.pod.is_none())) else { continue };
        let sample = |write, setting, purpose, is_larger| Sample {
            write,
            field: desired.field_of(class, setting),
            purpose,
            is_larger,
        };

        let mut purpose = (outdated.is_some() || !has_last_valid_spec(snapshot)).then_some(Purpose::Roll);
        let mut is_larger = false;
        if let Some(earlier) = &earlier {
            let earlier_meta = MetaBuilder::new(&snapshot.cluster, &earlier.spec, &record.cluster_id);
            let before = PodBuilder { meta: &earlier_meta, desired: earlier, ..builder(member) }.build();
            let (after, is_new) = (builder(member).build(), earlier.count(class) == 0 && desired.count(class) > 0);
            purpose = (is_new || after != before).then_some(Purpose::Edit).or(purpose);
            is_larger = member.pod.is_some() && asks_for_more(&after, &before);
            let claim_of = |meta, desired: &Desired| claim::build(meta, desired, member);
            if class.is_stateful() && (is_new || claim_of(&meta, &desired) != claim_of(&earlier_meta, earlier)) {
                let write = Write::put(&claim_of(&meta, &desired));
                samples.push(sample(write, "volumeClaimTemplate", Purpose::Edit, false));
            }
        }
        if let Some(purpose) = purpose {
            samples.push(sample(Write::put(&builder(member).build()), "podTemplate", purpose, is_larger));
        }
        let is_lost = |member: &&Member| member.has_joined && member.pod.is_none() && !desired.is_stopped();
        for (last, lost) in of_class().filter(is_lost).filter_map(|lost| Some((last_template.as_ref()?, lost))) {
            let write = Write::put(&last.builder(builder(lost)).build());
            samples.push(sample(write, "podTemplate", Purpose::Repair(lost.id.clone()), false));
        }
    }
    samples
}

fn asks_for_more(pod: &Pod, other: &Pod) -> bool {
    let totals = |pod: &Pod| {
        let mut totals = BTreeMap::<(bool, String), f64>::new();
        for resources in pod.spec.iter().flat_map(|spec| &spec.containers).filter_map(|one| one.resources.as_ref()) {
            for (is_limit, amounts) in [(false, &resources.requests), (true, &resources.limits)] {
                for (name, amount) in amounts.iter().flatten() {
                    *totals.entry((is_limit, name.clone())).or_default() += claim::amount(amount).unwrap_or(0.0);
                }
            }
        }
        totals
    };
    let earlier = totals(other);
    totals(pod).iter().any(|(key, total)| *total > earlier.get(key).copied().unwrap_or(0.0))
}
