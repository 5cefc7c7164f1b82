//! Names what is wrong with each member.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

use super::{Pass, WaitReason, outage};
use crate::cluster::member::{Member, claim_name, containers_of, image_of, list, node_name};
use crate::cluster::record::Phase;
use crate::cluster::resources::claim;
use crate::fdb::DatabaseStatus;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{AGENT_PORT, Report};

/// The scheduler often turns a pod down once while its volume is being bound.
const SCHEDULING_PATIENCE: SignedDuration = SignedDuration::from_secs(5);
const ENDING_PATIENCE: SignedDuration = SignedDuration::from_secs(30);
const AGENT_PATIENCE: SignedDuration = SignedDuration::from_secs(20);
/// How long after its start a process may be unknown to the database, or the database be recovering.
pub const JOIN_PATIENCE: SignedDuration = SignedDuration::from_secs(60);
/// Processes drop off the list for a moment around a recovery or a change of coordinators.
const REJOIN_PATIENCE: SignedDuration = SignedDuration::from_secs(20);

pub fn check(pass: &mut Pass) {
    if pass.snapshot.operator.key.is_none() {
        return;
    }
    let members = pass.members.clone();
    for member in members.iter() {
        match member.report() {
            Some(report) => check_processes(pass, member, report),
            None => check_pod(pass, member),
        }
    }
    let absent: Vec<&String> = members
        .iter()
        .filter(|member| member.report().is_none() && !member.has_official_pod())
        .map(|member| &member.id)
        .collect();
    let is_blocked = pass.snapshot.pods.is_empty() && pass.plan.problems.iter().any(Problem::is_error);
    if !absent.is_empty() && !is_blocked {
        pass.wait(Step::CreatePods, WaitReason::WaitingForPods, format!("waiting for the pods of {}", list(absent)));
    }
    match pass.live() {
        Some(live) => check_joined(pass, live),
        None if pass.record.phase == Phase::Configured => outage::explain(pass),
        None => {}
    }
}

/// A container that Kubernetes cannot keep running.
pub fn container_fault(member: &Member) -> Option<Problem> {
    pod_fault(member.live_pod()?)
}

/// What is wrong with a pod whose processes may run all the same.
pub fn flaw(member: &Member) -> Option<Problem> {
    member.problem(Reason::TraceFolderUnwritable).cloned().or_else(|| not_ready(member))
}

fn not_ready(member: &Member) -> Option<Problem> {
    member.live_pod().filter(|_| !member.pod_is_ready())?;
    let statuses = member.pod.iter().flat_map(|pod| &pod.status).flat_map(|status| &status.container_statuses);
    let cause = match list(statuses.flatten().filter(|one| !one.ready).map(|one| &one.name)) {
        names if names.is_empty() => "the pod is not ready".into(),
        names => format!("container {names} is not ready"),
    };
    let help = "Check the readiness probes and gates of the pod template.";
    Some(Problem::new(Step::CreatePods, Reason::ContainerNotReady, cause).help(help))
}

/// Just after the image is changed, a container's status is still about the last one.
fn names_another_tag(words: &str, image: &str) -> bool {
    let repository = image.rfind(':').map_or(image, |colon| &image[..=colon]);
    words.contains(repository) && !words.contains(image)
}

pub fn pod_fault(pod: &Pod) -> Option<Problem> {
    containers_of(pod).find_map(|ContainerStatus { name, image, state, last_state, .. }| {
        let waiting = state.as_ref()?.waiting.as_ref();
        // Its status keeps the image that last ran.
        let image = image_of(pod, name).unwrap_or(image);
        let ended = state.iter().chain(last_state).find_map(|state| state.terminated.as_ref());
        if waiting.and_then(|waiting| waiting.message.as_deref()).is_some_and(|words| names_another_tag(words, image)) {
            return None;
        }
        // The kubelet's messages for these alternate and count down, so they are not quoted.
        let (reason, cause, help) = match (waiting.and_then(|waiting| waiting.reason.as_deref()), ended) {
            (Some("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName"), _) => (
                Reason::ImageUnavailable,
                format!("image {image} of container {name} cannot be pulled"),
                "Check spec.version, mainContainer.imageConfigs and the pull secrets; `kubectl describe pod` has the registry's words.",
            ),
            (Some("CreateContainerConfigError" | "CreateContainerError"), _) => (
                Reason::ContainerFailing,
                format!("container {name} cannot be created: {}", waiting?.message.as_deref().unwrap_or_default()),
                "Check the pod template.",
            ),
            (Some("CrashLoopBackOff" | "RunContainerError"), Some(ended)) => (
                Reason::ContainerFailing,
                format!("container {name} keeps ending ({}, code {})", ended.reason.as_deref().unwrap_or("Error"), ended.exit_code),
                "See `kubectl logs --previous`.",
            ),
            _ => return None,
        };
        Some(Problem::new(Step::CreatePods, reason, cause).help(help))
    })
}

fn has_no_node(member: &Member, scheduler_says: Option<&str>) -> Problem {
    // What follows is about evicting other pods.
    let said = scheduler_says.and_then(|text| text.split("preemption:").next()).unwrap_or("it is held back");
    let cause = format!("member {} has no node: {}", member.id, said.trim_end_matches([' ', '.', ',']));
    let problem = |cause: String| Problem::new(Step::CreatePods, Reason::PodUnschedulable, cause);
    let Some(unbound) = member.claim.filter(|claim| !claim::is_bound(claim)) else {
        return problem(cause).help("Check its requests and its affinity.");
    };
    let (name, class) = (claim_name(&member.pod_name), claim::storage_class(unbound).map_or("none", String::as_str));
    problem(format!("{cause}. Its claim {name} (storage class: {class}) is not bound yet")).help(format!(
        "`kubectl describe pvc {name}` says why, such as a storage class that does not exist. If it waits for the pod, \
         check the pod's requests and affinity."
    ))
}

fn check_pod(pass: &mut Pass, member: &Member) {
    check_stuck(pass, member);
    let problem = if let Some(condition) = member.unschedulable() {
        let since = condition.last_transition_time.as_ref().map_or(pass.now, |time| time.0);
        pass.has_lasted(since, SCHEDULING_PATIENCE).then(|| has_no_node(member, condition.message.as_deref()))
    } else if let Some(fault) = container_fault(member) {
        Some(fault)
    } else if let Some(Err(silence)) = member.contact.filter(|_| member.main_container_runs()) {
        let started =
            member.containers().filter_map(|status| status.state.as_ref()?.running.as_ref()?.started_at.as_ref());
        let since = started.map(|time| time.0).fold(silence.since, Ord::max);
        let cause = format!("the agent of member {} does not answer: {}", member.id, silence.error);
        let help = format!("Check its node, and that network policies let the operator reach port {AGENT_PORT}.");
        pass.has_lasted(since, AGENT_PATIENCE)
            .then(|| Problem::new(Step::ContactAgents, Reason::AgentUnreachable, cause).help(help))
    } else {
        None
    };
    if let Some(problem) = problem {
        blame_pod(pass, member, problem);
    }
}

fn blame_pod(pass: &mut Pass, member: &Member, mut problem: Problem) {
    let is_of_template = problem.reason != Reason::AgentUnreachable && !pass.has_outdated_pod(member);
    if is_of_template && pass.members.iter().any(|other| other.works() && pass.has_outdated_pod(other)) {
        problem = problem.help("It is from the last edit. If that is the cause, undo or correct it.");
    }
    pass.problem(pass.at(problem, "Pod", &member.pod_name));
}

fn check_processes(pass: &mut Pass, member: &Member, report: &Report) {
    let warnings = report.processes.iter().flat_map(|process| &process.warnings).map(|warning| {
        Problem::new(Step::StartProcesses, Reason::ServerWarning, format!("fdbserver says: {warning}"))
            .help("It runs without that setting, as do all members that have it. Correct customParameters.")
    });
    // Every pod would say the same of one bad file or knob, so the first speaks for all.
    for problem in report.problems.iter().cloned().chain(warnings) {
        let is_shared = problem.step == Step::LoadPodTls
            || matches!(problem.reason, Reason::ServerWarning | Reason::TraceFolderUnwritable);
        let said = |other: &Problem| Problem { object: None, ..other.clone() } == problem;
        if !is_shared || !pass.plan.problems.iter().any(said) {
            pass.problem(pass.at(problem, "Pod", &member.pod_name));
        }
    }
    if let Some(exit) = report.failure() {
        let words = if exit.stderr.is_empty() { String::new() } else { format!(": {}", exit.stderr) };
        let cause = format!("soon after it started, fdbserver of member {} {}{words}", member.id, exit.how);
        let problem = Problem::new(Step::StartProcesses, Reason::ProcessExited, cause);
        blame_pod(pass, member, problem.help("It is being restarted; `kubectl logs` has more."));
    } else if let Some(fault) = container_fault(member) {
        blame_pod(pass, member, fault);
    } else if let Some(problem) = not_ready(member).filter(|_| report.is_stable() && report.is_ready()) {
        let since = member.pod_condition("Ready").and_then(|ready| ready.last_transition_time.as_ref());
        if since.is_some_and(|since| pass.has_lasted(since.0, JOIN_PATIENCE)) {
            blame_pod(pass, member, problem);
        }
    }
}

/// Its pod is long overdue to end, as on a node that is lost.
pub fn is_stuck(pass: &mut Pass, member: &Member) -> bool {
    member
        .pod
        .and_then(|pod| pod.metadata.deletion_timestamp.as_ref())
        .is_some_and(|due| pass.has_lasted(due.0, ENDING_PATIENCE))
}

/// It is never deleted by force: its processes may still run, and two must not share a volume.
pub fn check_stuck(pass: &mut Pass, member: &Member) {
    if is_stuck(pass, member) {
        let node = member.pod.and_then(node_name).unwrap_or_default();
        let problem = Problem::new(
            Step::CreatePods,
            Reason::PodStuck,
            format!("it was deleted, and node {node} has not ended it"),
        );
        let help = "If the node is gone for good, delete it, or taint it node.kubernetes.io/out-of-service.";
        pass.problem(pass.at(problem, "Pod", &member.pod_name).help(help));
    }
}

fn check_joined(pass: &mut Pass, live: &DatabaseStatus) {
    let (members, mut joining) = (pass.members.clone(), Vec::new());
    for member in members.iter().filter(|member| member.report().is_some() && !member.serves(live)) {
        let times = member.running_since().filter(|_| member.is_ready()).zip(pass.missing_since(member));
        if times.is_some_and(|(started, missing)| {
            pass.has_lasted(started, JOIN_PATIENCE) && pass.has_lasted(missing, REJOIN_PATIENCE)
        }) {
            let cause = format!("member {} runs, but the database does not list it", member.id);
            let problem = Problem::new(Step::CheckDatabase, Reason::ProcessMissing, cause);
            pass.problem(
                pass.at(problem, "Pod", &member.pod_name)
                    .help("Check that fdbserver does not hang, and the network between the pods."),
            );
        } else {
            joining.push(&member.id);
        }
    }
    if !joining.is_empty() {
        pass.wait(
            Step::CheckDatabase,
            WaitReason::WaitingForDatabase,
            format!("waiting for {} to join", list(joining)),
        );
    }
}
