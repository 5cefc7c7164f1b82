//! The Service, the claims and the pods. None of it needs the database.

use kube::Resource;
use kube::api::ObjectMeta;
use serde_json::json;

use super::tls::TlsState;
use super::{Pass, WaitReason};
use crate::cluster::action::{Verb, Write};
use crate::cluster::member::{self, Member, claim_name};
use crate::cluster::names::{CLUSTER_ID_LABEL, INPUTS_ANNOTATION, REFRESH_ANNOTATION, annotation, label};
use crate::cluster::record::Phase;
use crate::cluster::resources::pod::PodBuilder;
use crate::cluster::resources::{claim, merge_metadata, service};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::MemberState;

pub fn plan(pass: &mut Pass, tls: &TlsState) {
    pass.ensure(Step::CreateService, pass.snapshot.service.as_ref(), service::headless(&pass.stamp));
    if pass.desired.is_stopped() {
        return stop(pass);
    }
    delete_strays(pass);
    let is_held_back = !pass.record.has_started() && (!tls.can_start || !pass.may_create());
    if is_held_back || every_volume_is_gone(pass) {
        return;
    }
    for member in pass.members.clone().iter() {
        let has_claim = !member.class.is_stateful() || ensure_claim(pass, member);
        // Pods are created together, so those that need no claim wait out the pass that makes the first claims.
        ensure_pod(pass, member, has_claim && !pass.snapshot.claims.is_empty());
    }
}

pub fn builder<'a>(pass: &'a Pass, member: &'a Member) -> PodBuilder<'a> {
    PodBuilder {
        stamp: &pass.stamp,
        desired: pass.desired,
        record: pass.record,
        settings: &pass.snapshot.settings,
        member,
    }
}

pub fn is_outdated(pass: &Pass, member: &Member) -> bool {
    let made_from = member.live_pod().map(|pod| annotation(&pod.metadata, INPUTS_ANNOTATION));
    made_from.is_some_and(|made_from| made_from != Some(&builder(pass, member).inputs_digest()))
}

/// An outdated pod in which nothing works is replaced at once: the edit may well be its cure.
pub fn is_due_for_replacement(pass: &Pass, member: &Member) -> bool {
    let serves_nothing = match member.report() {
        Some(report) => {
            report.start.is_none() || report.failure().is_some() || report.running().count() == 0 && !report.can_start
        }
        None => {
            member.live_pod().is_some_and(|pod| member::phase(pod) == "Pending")
                || super::health::container_fault(member).is_some_and(|_| !member.main_container_runs())
        }
    };
    serves_nothing && is_outdated(pass, member)
}

fn stop(pass: &mut Pass) {
    let orders = pass.orders.iter().flat_map(|orders| orders.members.values());
    let is_ordered = pass.orders.is_some() && orders.into_iter().all(|member| member.state == MemberState::Stopped);
    if pass.snapshot.pods.is_empty() {
        return pass.wait(Step::StopProcesses, WaitReason::Stopped, "spec.stopped is set; the volumes are kept");
    }
    pass.wait(Step::StopProcesses, WaitReason::Stopping, "spec.stopped is set, and the pods are being deleted");
    for pod in pass.snapshot.pods.values().filter(|pod| is_ordered && pod.metadata.deletion_timestamp.is_none()) {
        pass.write(Step::StopProcesses, Write::delete(pod));
    }
}

/// Pods of members that were dropped before any process had started.
fn delete_strays(pass: &mut Pass) {
    for (name, pod) in &pass.snapshot.pods {
        let is_member = pass.members.iter().any(|member| member.pod_name == *name);
        let is_held = !pass.record.has_started()
            || member::phase(pod) == "Pending"
            || pass
                .snapshot
                .agents
                .get(name)
                .is_some_and(|contact| contact.as_ref().is_ok_and(|report| report.start.is_none()));
        if !is_member && is_held && pod.metadata.deletion_timestamp.is_none() {
            pass.write(Step::CreatePods, Write::delete(pod));
        }
    }
}

/// Empty volumes under the old connection string would give a cluster that never comes up, and no word of why.
fn every_volume_is_gone(pass: &mut Pass) -> bool {
    let gone = pass.record.phase == Phase::Configured && pass.snapshot.claims.is_empty();
    if gone {
        let problem = Problem::new(
            Step::CreateVolumes,
            Reason::VolumesMissing,
            "it records a database, but none of its claims exist",
        );
        let help = "Restore the claims with their labels. To start an empty database instead, delete this ConfigMap.";
        pass.problem(pass.at(problem, "ConfigMap", &pass.names.record()).help(help));
    }
    gone
}

fn is_of_this_database(pass: &Pass, metadata: &ObjectMeta) -> bool {
    label(metadata, CLUSTER_ID_LABEL) == Some(&pass.record.cluster_id)
}

pub fn has_own_claim(pass: &Pass, member: &Member) -> bool {
    member.claim.is_some_and(|claim| is_of_this_database(pass, &claim.metadata))
}

/// Returns whether a pod may use it.
fn ensure_claim(pass: &mut Pass, member: &Member) -> bool {
    let mut wanted = claim::build(&pass.stamp, pass.desired, member);
    let Some(claim) = member.claim else {
        pass.write(Step::CreateVolumes, Write::put(&wanted));
        return false;
    };
    if !has_own_claim(pass, member) {
        let problem =
            Problem::new(Step::CreateVolumes, Reason::ForeignData, "it was made for another database of this name");
        let help = "Restore that database's record, or delete the claim and lose its data.";
        pass.problem(pass.at(problem, "PersistentVolumeClaim", &claim_name(&member.pod_name)).help(help));
        return false;
    }
    wanted.metadata.annotations.iter_mut().for_each(|annotations| drop(annotations.remove(INPUTS_ANNOTATION)));
    sync_metadata(pass, Step::CreateVolumes, claim, &wanted.metadata);
    claim.metadata.deletion_timestamp.is_none()
}

fn ensure_pod(pass: &mut Pass, member: &Member, may_create: bool) {
    match member.pod {
        None if may_create => create_pod(pass, member),
        None => {}
        Some(pod) if pod.metadata.deletion_timestamp.is_some() => {}
        Some(pod) if !is_of_this_database(pass, &pod.metadata) => {
            let problem =
                Problem::new(Step::CreatePods, Reason::ObjectNotOwned, "it runs another database of this name");
            pass.problem(
                pass.at(problem, "Pod", &member.pod_name).help("Delete it if that database is no longer wanted."),
            );
        }
        Some(pod) if !member::is_live(pod) || is_due_for_replacement(pass, member) => {
            pass.write(Step::CreatePods, Write::delete(pod))
        }
        Some(pod) => sync_metadata(pass, Step::CreatePods, pod, &builder(pass, member).metadata()),
    }
}

/// Only once the agent will find its orders and its access list in its mounts.
fn create_pod(pass: &mut Pass, member: &Member) {
    let orders = pass.orders.as_ref().and_then(|orders| orders.members.get(&member.id));
    let is_ordered = orders.is_some_and(|orders| orders.state != MemberState::Stopped);
    if let Some(access) = pass.access.as_ref().filter(|_| is_ordered) {
        let mut pod = builder(pass, member).build();
        let annotations = pod.metadata.annotations.get_or_insert_default();
        annotations.insert(REFRESH_ANNOTATION.into(), access.list.generation.to_string());
        pass.write(Step::CreatePods, Write::put(&pod));
    }
}

fn sync_metadata<K: Resource<DynamicType = ()>>(pass: &mut Pass, step: Step, object: &K, wanted: &ObjectMeta) {
    let mut merged = object.meta().clone();
    merge_metadata(&mut merged, wanted);
    if merged != *object.meta() {
        let ObjectMeta { labels, annotations, owner_references, resource_version, .. } = merged;
        let metadata = ObjectMeta { labels, annotations, owner_references, resource_version, ..ObjectMeta::default() };
        pass.write(step, Write::patch(Verb::Patch, object, json!({"metadata": metadata})));
    }
}
