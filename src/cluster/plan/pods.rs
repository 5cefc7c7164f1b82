//! The pods. None of it needs the database.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use kube::api::ObjectMeta;
use serde_json::json;

use super::tls::{TlsState, mounts};
use super::{Pass, WaitReason, failures, last_template, placement, volumes};
use crate::cluster::action::{Verb, Write};
use crate::cluster::member::{self, Member};
use crate::cluster::names::{MOUNTED_TLS_ANNOTATION, REFRESH_ANNOTATION, ZONE_INPUTS_ANNOTATION, annotation};
use crate::cluster::resources::pod::{MAIN_CONTAINER, PodBuilder, has_stray_data};
use crate::cluster::resources::{Marks, merge_metadata};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::MemberState;

pub const SHORTEST_POD_LIFE: SignedDuration = SignedDuration::from_secs(30);

pub fn plan(pass: &mut Pass, tls: &TlsState) {
    volumes::watch(pass);
    if pass.desired.is_stopped() {
        return stop(pass);
    }
    delete_strays(pass);
    volumes::delete_strays(pass);
    let is_held_back = !pass.record.has_started() && (!tls.can_start || !pass.may_create());
    if is_held_back || volumes::all_are_gone(pass) {
        return;
    }
    for member in pass.members.clone().iter() {
        let has_claim = !member.class.is_stateful() || volumes::ensure(pass, member);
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

/// An outdated pod in which nothing works is replaced at once: the edit may well be its cure.
pub fn is_due_for_replacement(pass: &Pass, member: &Member) -> bool {
    pass.has_outdated_pod(member) && serves_nothing(pass, member) && would_get_another(pass, member)
}

/// Whether deleting its outdated pod could help.
fn would_get_another(pass: &Pass, member: &Member) -> bool {
    pass.snapshot.admission.refusals.is_empty()
        && !needs_its_pod(member)
        && (!last_template::is_on_it(pass, member) || last_template::may_be_cured(pass, member))
}

pub fn serves_nothing(pass: &Pass, member: &Member) -> bool {
    match member.report() {
        Some(report) => {
            report.start.is_none()
                || report.failure().is_some()
                || !report.can_start && report.running().all(|run| !run.speaks(Some(pass.record.running_version)))
                || failures::has_long_been_shut_out(pass, member)
                || pass.zone_shortfall.is_some() && changes_zone(pass, member)
        }
        None => {
            member.live_pod().is_some_and(|pod| member::phase(pod) == "Pending")
                || super::health::container_fault(member).is_some_and(|_| !member.main_container_runs())
                || member.has_official_pod() && failures::has_been_given_up(pass, member)
                || has_another_id(member)
        }
    }
}

/// Its data is not on its claim, so a new pod would come up without it.
fn needs_its_pod(member: &Member) -> bool {
    let running = member.live_pod().filter(|pod| member::phase(pod) == "Running");
    member.has_joined && !member.has_official_pod() && running.is_some_and(has_stray_data)
}

/// Where a repair would make the same pod again, the record first says that this one is to try the edit.
fn replace_outdated(pass: &mut Pass, member: &Member, deletion: Write) {
    if last_template::is_on_it(pass, member) && !member.tries_template {
        pass.next.entry(member).into_iter().for_each(|entry| entry.tries_template = true);
    } else {
        pass.write(Step::CreatePods, deletion);
    }
}

/// The prefix was corrected before anything had started. Its agent is not listened to.
fn has_another_id(member: &Member) -> bool {
    let specs = member.live_pod().filter(|_| !member.has_official_pod()).into_iter().flat_map(|pod| &pod.spec);
    let main = specs.flat_map(|spec| &spec.containers).filter(|container| container.name == MAIN_CONTAINER);
    let mut ids = main.flat_map(|container| container.env.iter().flatten()).filter(|one| one.name == "FDB_INSTANCE_ID");
    ids.any(|id| id.value.as_ref().is_some_and(|id| *id != member.id))
}

/// Whether its pod is outdated, and is to give way to another member rather than be made again.
pub fn takes_successor(pass: &Pass, member: &Member) -> bool {
    let is_asked_for =
        pass.desired.automation.updates_by_replacing && !member.has_official_pod() && !changes_zone(pass, member);
    pass.has_outdated_pod(member) && (is_asked_for || needs_its_pod(member))
}

pub fn changes_zone(pass: &Pass, member: &Member) -> bool {
    member.pod.and_then(|pod| annotation(&pod.metadata, ZONE_INPUTS_ANNOTATION)) != Some(&pass.desired.zone_digest)
}

fn stop(pass: &mut Pass) {
    let orders = pass.orders.iter().flat_map(|orders| orders.members.values());
    let is_ordered = pass.orders.is_some() && orders.into_iter().all(|member| member.state == MemberState::Stopped);
    if pass.snapshot.pods.is_empty() {
        return pass.wait(Step::StopProcesses, WaitReason::Stopped, "spec.stopped is set; the volumes are kept");
    }
    let message = match pass.members.iter().any(needs_its_pod) {
        true => "spec.stopped is set, but pods whose data is not on their claims are kept, with no process running",
        false => "spec.stopped is set, and the pods are being deleted",
    };
    pass.wait(Step::StopProcesses, WaitReason::Stopping, message);
    for (name, pod) in
        pass.snapshot.pods.iter().filter(|(_, pod)| is_ordered && pod.metadata.deletion_timestamp.is_none())
    {
        let is_kept = |member: &Member| member.claim_is_being_deleted() || needs_its_pod(member);
        if !pass.members.iter().any(|member| member.pod_name == *name && is_kept(member)) {
            pass.write(Step::StopProcesses, Write::delete(pod));
        }
    }
}

/// Pods of members that were dropped before any process had started.
fn delete_strays(pass: &mut Pass) {
    for (name, pod) in &pass.snapshot.pods {
        let is_member = pass.members.iter().chain(&*pass.released).any(|member| member.pod_name == *name);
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

/// A pod that the kubelet turns away fails at once, and so would its successor.
fn replace_finished(pass: &mut Pass, member: &Member, pod: &Pod) {
    let status = pod.status.clone().unwrap_or_default();
    let words = [status.reason, status.message].into_iter().flatten().collect::<Vec<_>>().join(": ");
    let problem =
        Problem::new(Step::CreatePods, Reason::PodFailed, format!("it has ended ({}) {words}", member::phase(pod)));
    pass.problem(
        pass.at(problem, "Pod", &member.pod_name).help("It is made again; if that repeats, check the pod template."),
    );
    let created = pod.metadata.creation_timestamp.as_ref().map_or(pass.now, |time| time.0);
    if pass.has_outdated_pod(member) && would_get_another(pass, member) {
        replace_outdated(pass, member, Write::delete(pod));
    } else if pass.has_lasted(created, SHORTEST_POD_LIFE) {
        pass.write(Step::CreatePods, Write::delete(pod));
    }
}

fn ensure_pod(pass: &mut Pass, member: &Member, may_create: bool) {
    if member.tries_template && member.pod.is_some() && (!pass.has_outdated_pod(member) || member.works()) {
        pass.next.entry(member).into_iter().for_each(|entry| entry.tries_template = false);
    }
    if let Some(made) = member.pod.filter(|_| !member.works()).and_then(|pod| pod.metadata.creation_timestamp.as_ref())
        && pass.last_template.is_some()
    {
        pass.has_lasted(made.0, last_template::START_PATIENCE);
    }
    match member.pod {
        None if may_create && !placement::awaits_turn(pass, member) => create_pod(pass, member),
        None => {}
        Some(pod) if pod.metadata.deletion_timestamp.is_some() => {}
        // A pod that has no node holds nothing but its claim back.
        Some(pod) if member.claim_is_being_deleted() && member::node_name(pod).is_none() => {
            pass.write(Step::CreatePods, Write::delete(pod))
        }
        Some(_) if member.claim_is_being_deleted() => {}
        Some(pod) if !pass.record.marks(&pod.metadata) => {
            let problem =
                Problem::new(Step::CreatePods, Reason::ObjectNotOwned, "it runs another database of this name");
            pass.problem(
                pass.at(problem, "Pod", &member.pod_name).help("Delete it if that database is no longer wanted."),
            );
        }
        Some(pod) if !member::is_live(pod) => replace_finished(pass, member, pod),
        // It may have come up since it was last heard of.
        Some(pod) if is_due_for_replacement(pass, member) => {
            replace_outdated(pass, member, Write::delete(pod).if_unchanged(pod))
        }
        Some(pod) => {
            let write = marking(pod, &builder(pass, member).marks());
            write.into_iter().for_each(|write| pass.write(Step::CreatePods, write));
        }
    }
}

/// Only once the agent will find its orders and its access list in its mounts.
fn create_pod(pass: &mut Pass, member: &Member) {
    let orders = pass.orders.as_ref().and_then(|orders| orders.members.get(&member.id));
    let is_ordered = orders.is_some_and(|orders| orders.state != MemberState::Stopped);
    if let Some(access) =
        pass.access.as_ref().filter(|_| is_ordered && member.has_service == member.service_ip.is_some())
    {
        let mut pod = last_template::builder(pass, member).build();
        placement::steer(pass, member, &mut pod);
        let annotations = pod.metadata.annotations.get_or_insert_default();
        annotations.insert(REFRESH_ANNOTATION.into(), access.list.generation.to_string());
        annotations.extend(mounts::stamp(pass, member).map(|stamp| (MOUNTED_TLS_ANNOTATION.into(), stamp)));
        pass.write(Step::CreatePods, Write::put(&pod));
    }
}

/// The write that an object needs to have these marks, if any.
pub fn marking<K: Resource<DynamicType = ()>>(object: &K, marks: &Marks) -> Option<Write> {
    (!marks.are_on(object.meta())).then(|| {
        let mut merged = object.meta().clone();
        merge_metadata(&mut merged, &marks.named(""));
        let ObjectMeta { labels, annotations, owner_references, resource_version, .. } = merged;
        let metadata = ObjectMeta { labels, annotations, owner_references, resource_version, ..ObjectMeta::default() };
        Write::patch(Verb::Patch, object, json!({"metadata": metadata}))
    })
}
