//! Names what is wrong with each member, and with the database.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::ContainerStatus;

use super::{Pass, WaitReason};
use crate::cluster::member::{Member, claim_name, list, node_name};
use crate::cluster::record::Phase;
use crate::cluster::resources::claim;
use crate::cluster::snapshot::Database;
use crate::fdb::DatabaseStatus;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{AGENT_PORT, Report};

/// The scheduler often turns a pod down once while its volume is being bound.
const SCHEDULING_PATIENCE: SignedDuration = SignedDuration::from_secs(5);
const ENDING_PATIENCE: SignedDuration = SignedDuration::from_secs(30);
const AGENT_PATIENCE: SignedDuration = SignedDuration::from_secs(20);
/// How long after its start a process may be unknown to the database, or the database be recovering.
const JOIN_PATIENCE: SignedDuration = SignedDuration::from_secs(60);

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
    let absent: Vec<&String> =
        members.iter().filter(|member| member.report().is_none()).map(|member| &member.id).collect();
    let is_blocked = pass.snapshot.pods.is_empty() && pass.plan.problems.iter().any(Problem::is_error);
    if !absent.is_empty() && !is_blocked {
        pass.wait(Step::CreatePods, WaitReason::WaitingForPods, format!("waiting for the pods of {}", list(absent)));
    }
    if pass.record.phase == Phase::Configured {
        check_database(pass);
    }
}

/// A container that Kubernetes cannot keep running.
pub fn container_fault(member: &Member) -> Option<Problem> {
    member.containers().find_map(|ContainerStatus { name, image, state, last_state, .. }| {
        let waiting = state.as_ref()?.waiting.as_ref();
        let ended = state.iter().chain(last_state).find_map(|state| state.terminated.as_ref());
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

fn check_pod(pass: &mut Pass, member: &Member) {
    check_stuck(pass, member);
    let problem = if let Some(condition) = member.unschedulable() {
        let since = condition.last_transition_time.as_ref().map_or(pass.now, |time| time.0);
        let cause =
            format!("member {} has no node: {}", member.id, condition.message.as_deref().unwrap_or("it is held back"));
        let unbound = member.claim.filter(|claim| !claim::is_bound(claim));
        let claim = unbound.map(|claim| {
            let class = claim::storage_class(claim).map_or("none", String::as_str);
            format!(" Its claim {} (storage class: {class}) is not bound yet", claim_name(&member.pod_name))
        });
        let problem = Problem::new(Step::CreatePods, Reason::PodUnschedulable, cause + &claim.unwrap_or_default());
        pass.has_lasted(since, SCHEDULING_PATIENCE)
            .then(|| problem.help("Check its requests, its affinity and its claim."))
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
        pass.problem(pass.at(problem, "Pod", &member.pod_name));
    }
}

fn check_processes(pass: &mut Pass, member: &Member, report: &Report) {
    let warnings = report.processes.iter().flat_map(|process| &process.warnings).map(|warning| {
        Problem::new(Step::StartProcesses, Reason::ServerWarning, format!("fdbserver says: {warning}"))
            .help("Check customParameters.")
    });
    // Every pod would say the same of one bad file or knob, so the first speaks for all.
    for problem in report.problems.iter().cloned().chain(warnings) {
        let is_shared = problem.step == Step::LoadPodTls || problem.reason == Reason::ServerWarning;
        let said = |other: &Problem| Problem { object: None, ..other.clone() } == problem;
        if !is_shared || !pass.plan.problems.iter().any(said) {
            pass.problem(pass.at(problem, "Pod", &member.pod_name));
        }
    }
    if let Some(exit) = report.failure() {
        let words = if exit.stderr.is_empty() { String::new() } else { format!(": {}", exit.stderr) };
        let cause = format!("soon after it started, fdbserver of member {} {}{words}", member.id, exit.how);
        let problem = Problem::new(Step::StartProcesses, Reason::ProcessExited, cause);
        pass.problem(pass.at(problem, "Pod", &member.pod_name).help("It is being restarted; `kubectl logs` has more."));
    } else if let Some(fault) = container_fault(member) {
        pass.problem(pass.at(fault, "Pod", &member.pod_name));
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

fn check_database(pass: &mut Pass) {
    let members = pass.members.clone();
    let started = |member: &Member| member.report()?.running().map(|running| running.since).max();
    let outage = match &pass.snapshot.database {
        Database::Status(status) if status.available => {
            let mut joining = Vec::new();
            for member in members.iter().filter(|member| member.report().is_some() && !member.serves(status)) {
                match started(member).filter(|_| member.is_ready()) {
                    Some(since) if pass.has_lasted(since, JOIN_PATIENCE) => {
                        let cause = format!("member {} runs, but the database does not list it", member.id);
                        let problem = Problem::new(Step::CheckDatabase, Reason::ProcessMissing, cause);
                        pass.problem(
                            pass.at(problem, "Pod", &member.pod_name).help("Check the network between the pods."),
                        );
                    }
                    _ => joining.push(&member.id),
                }
            }
            if !joining.is_empty() {
                pass.wait(
                    Step::CheckDatabase,
                    WaitReason::WaitingForDatabase,
                    format!("waiting for {} to join", list(joining)),
                );
            }
            return;
        }
        // A new operator has not heard yet what the last one knew.
        Database::Awaited if pass.snapshot.cluster.was_ready() && members.iter().all(Member::is_ready) => return,
        Database::Awaited | Database::NotPolled => None,
        Database::Unreadable(error) => Some(format!("it gives no status: {error}")),
        Database::Status(status) => Some(describe_outage(status)),
    };
    let last_start = members.iter().filter(|member| member.is_ready()).filter_map(started).max();
    match outage.filter(|_| last_start.is_none_or(|since| pass.has_lasted(since, JOIN_PATIENCE))) {
        Some(cause) => {
            let problem = Problem::new(Step::CheckDatabase, Reason::DatabaseUnavailable, cause);
            pass.problem(
                problem.help("Mend the members named in status.problems, or run `fdbcli --exec status` in a pod."),
            );
        }
        None => {
            pass.wait(Step::CheckDatabase, WaitReason::WaitingForDatabase, "waiting for the database to be available")
        }
    }
}

pub fn describe_outage(status: &DatabaseStatus) -> String {
    let cause =
        if status.quorum_reachable { "the database is unavailable" } else { "no quorum of coordinators answers" };
    match status.unreachable_coordinators.as_slice() {
        [] => cause.into(),
        silent => format!("{cause}; out of reach: {}", list(silent)),
    }
}
