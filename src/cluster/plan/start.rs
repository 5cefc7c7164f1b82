//! Starts processes highest index first, with no bad member holding up the rest.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::pass::after;
use super::{Pass, Startup, WaitReason, addresses, health, node_labels, orders, pods};
use crate::api::status::{StartsLast, StartupStatus, to_microsecond};
use crate::cluster::action::Change;
use crate::cluster::member::Member;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{Command, Report};

/// How long a few members wait for most of the others to report, before the usual wait begins anyway.
const LONGEST_WAIT_FOR_MOST: SignedDuration = SignedDuration::from_secs(60);

#[derive(Default)]
pub struct Queue<'a> {
    /// The members that are still to start and can, or are still in time to. In order.
    due: Vec<Member<'a>>,
    /// The member that was started last and is not listening yet.
    starting: Option<String>,
}

impl<'a> Queue<'a> {
    /// Nothing more can be started.
    pub fn is_idle(&self) -> bool {
        self.due.is_empty() && self.starting.is_none()
    }

    /// Every member has reported or is late.
    pub fn is_complete(&self, pass: &Pass) -> bool {
        self.due.iter().all(|member| is_present(pass, member))
    }
}

/// Its agent answers, and has found nothing that would stop a start.
pub fn is_present(pass: &Pass, member: &Member) -> bool {
    let has_no_obstacle = |report: &Report| {
        report.can_start || !report.problems.iter().any(Problem::is_error) && !node_labels::is_lacking(pass, member)
    };
    member.report().is_some_and(has_no_obstacle)
        && !pods::is_due_for_replacement(pass, member)
        && !addresses::is_usurper(pass, member)
}

pub fn queue<'a>(pass: &mut Pass<'a>) -> Queue<'a> {
    let mut starts_last = previous_marks(pass);
    if pass.desired.is_stopped() || pass.snapshot.operator.key.is_none() {
        pass.plan.startup = Some(Startup { round: None, starts_last });
        return Queue::default();
    }
    let members = pass.members.clone();
    let waiting: Vec<&Member> = members.iter().filter(|member| !member.has_started()).collect();
    let round = round(pass, &waiting);
    let time_is_up = round.late_at.as_ref().is_some_and(|late_at| pass.has_come(late_at.0));
    let absent: Vec<&Member> = waiting.iter().copied().filter(|member| !is_present(pass, member)).collect();
    for member in absent.iter().filter(|_| time_is_up) {
        starts_last.entry(member.id.clone()).or_insert(StartsLast::Late);
        let cause = format!("member {} was not ready to start with the others, and goes last", member.id);
        let problem = Problem::new(Step::StartProcesses, Reason::MemberLate, cause);
        pass.problem(
            pass.at(problem, "Pod", &member.pod_name)
                .help("It starts by itself once its pod runs. Mend any other problem of that pod."),
        );
    }
    let (front, back): (Vec<&Member>, Vec<&Member>) =
        waiting.iter().partition(|member| !starts_last.contains_key(&member.id));
    // With no deadline running, members that are stuck would hold up all that waits for the queue to rest.
    let is_stalled =
        round.late_at.is_none() && waiting.len() < members.len() && absent.iter().all(|member| cannot_come_up(member));
    let front = if is_stalled { Vec::new() } else { front };
    let due = front.into_iter().chain(back.into_iter().filter(|member| is_present(pass, member))).cloned().collect();
    pass.plan.startup = Some(Startup { round: (!waiting.is_empty()).then_some(round), starts_last });
    Queue { due, starting: still_starting(pass) }
}

fn cannot_come_up(member: &Member) -> bool {
    member.live_pod().is_none() || member.unschedulable().is_some() || health::container_fault(member).is_some()
}

/// A mark outlives the pod and the operator, until the member has run for long enough.
fn previous_marks(pass: &Pass) -> BTreeMap<String, StartsLast> {
    let mark = |member: &Member| match member.report() {
        Some(report) if report.is_stable() => None,
        Some(report) if report.failure().is_some() => Some(StartsLast::FailedStart),
        _ => pass.snapshot.cluster.status.member(&member.id)?.starts_last,
    };
    pass.members.iter().filter_map(|member| Some((member.id.clone(), mark(member)?))).collect()
}

/// The members that start together share one deadline. A member that newly needs starting begins a new round.
fn round(pass: &Pass, waiting: &[&Member]) -> StartupStatus {
    let ids: Vec<String> = waiting.iter().map(|member| member.id.clone()).collect();
    let previous =
        pass.snapshot.cluster.status.startup.as_ref().filter(|round| ids.iter().all(|id| round.waiting.contains(id)));
    let started =
        previous.map_or(0, |round| round.started.saturating_add(round.waiting.len().saturating_sub(ids.len()) as i64));

    let reported = started as usize + waiting.iter().filter(|member| member.report().is_some()).count();
    // A pod that was refused or has no node is not on its way, and must not keep "most" out of reach.
    let on_its_way =
        |member: &&&Member| member.report().is_none() && member.pod.is_some() && member.unschedulable().is_none();
    let wait = match waiting.iter().filter(on_its_way).count() {
        _ if reported == 0 => None,
        coming if reported > coming => Some(pass.desired.late_after),
        _ => Some(pass.desired.late_after + LONGEST_WAIT_FOR_MOST),
    };
    let earlier = previous.and_then(|round| round.late_at.as_ref()).map(|late_at| late_at.0);
    let late_at: Option<Timestamp> = wait.map(|wait| after(pass.now, wait)).into_iter().chain(earlier).min();
    StartupStatus { waiting: ids, started, late_at: late_at.map(to_microsecond) }
}

/// Once one member has been too slow to listen, the next ones are not waited for: that wait is shared too.
fn still_starting(pass: &mut Pass) -> Option<String> {
    let starting = pass.members.iter().filter_map(|member| {
        let report = member.report().filter(|report| !report.is_listening() && report.can_start)?;
        let start = report.start.filter(|start| start.by_operator)?;
        report.processes.iter().all(|process| process.last_exit.is_none()).then(|| (start.at, member.id.clone()))
    });
    let (since, id) = starting.min()?;
    (!pass.has_lasted(since, pass.desired.late_after)).then_some(id)
}

fn needs_only_the_word(pass: &Pass, member: &Member) -> bool {
    is_present(pass, member)
        && member.report().is_some_and(|report| report.can_start)
        && orders::lacked(pass, member).is_empty()
}

pub fn release_next(pass: &mut Pass, queue: &Queue) {
    let has_files =
        !pass.record.tls.is_managed() || !pass.record.tls.transport.listeners.has(true) || pass.active.is_some();
    if !pass.record.has_started() || !has_files {
        return;
    }
    if let Some(id) = &queue.starting {
        pass.wait(Step::StartProcesses, WaitReason::StartingProcesses, format!("waiting for {id} to listen"));
    } else if let Some(next) = queue.due.first() {
        if is_present(pass, next) {
            let pods = Vec::from_iter(
                queue
                    .due
                    .iter()
                    .take_while(|member| needs_only_the_word(pass, member))
                    .map(|member| member.pod_name.clone()),
            );
            match pods.len() {
                0 | 1 => pass.command(Step::StartProcesses, next, Command::Start(pass.now)),
                _ => pass.act(Step::StartProcesses, Change::StartInTurn(pods)),
            }
            pass.wait(Step::StartProcesses, WaitReason::StartingProcesses, format!("starting {}", next.id));
        } else {
            pass.wait(
                Step::StartProcesses,
                WaitReason::WaitingForPods,
                format!("{} is next to start, once its agent reports", next.id),
            );
        }
    }
}
