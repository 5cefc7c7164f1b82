//! Tries new fdbserver options on one member before any other is given them.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::changes::STOP_AND_START;
use super::start::Queue;
use super::{Pass, WaitReason, node_labels};
use crate::cluster::member::{Member, list};
use crate::cluster::record::{Phase, Trial};
use crate::fdb::{HALL_OPTION, ProcessClass, RedundancyMode};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{Report, option_value};

const STEP: Step = Step::RestartProcesses;
const JOIN_PATIENCE: SignedDuration = SignedDuration::from_secs(90);
/// Bounded, as the next options may be what a member needs to come back.
const RETURN_PATIENCE: SignedDuration = SignedDuration::from_secs(30);

/// What the orders should say.
pub struct Options {
    pub by_class: BTreeMap<ProcessClass, Vec<String>>,
    /// The member, and what it runs in place of its class's.
    pub on_trial: Option<(String, Vec<String>)>,
}

enum Verdict {
    Passed,
    Pending,
    Rejected(String),
}

fn digest(arguments: &[String]) -> String {
    crate::tls::digest(arguments.join("\0"))
}

pub fn plan<'a>(pass: &mut Pass<'a>, queue: &Queue) -> Options {
    let (members, desired) = (pass.members.clone(), pass.desired);
    let mut options = Options { by_class: BTreeMap::new(), on_trial: None };
    for member in members.iter() {
        options.by_class.entry(member.class).or_insert_with(|| proven(pass, member.class));
    }
    let untried = |member: &Member| -> Option<&'a Vec<String>> {
        desired.arguments.get(&member.class).filter(|wanted| options.by_class.get(&member.class) != Some(wanted))
    };
    let due: Vec<(&Member, &Vec<String>)> =
        members.iter().filter_map(|member| Some((member, untried(member)?))).collect();
    try_out(pass, queue, &due, &mut options);
    options
}

/// `due` are the members whose class has new options, with those.
fn try_out(pass: &mut Pass, queue: &Queue, due: &[(&Member, &Vec<String>)], options: &mut Options) {
    let desired = pass.desired;
    let trial = pass.record.trial.as_ref().filter(|trial| due.iter().any(|(_, wanted)| digest(wanted) == trial.digest));
    pass.next.trial = trial.cloned();
    if let Some(cause) = trial.and_then(|trial| trial.rejection.as_ref()) {
        let help = "That member has gone back to its old options, and no other was given them. Correct them, or undo the \
            edit. If something else ended it, undo the edit and make it again.";
        let problem = Problem::new(STEP, Reason::OptionsRejected, cause).field("spec.processes.*.customParameters");
        pass.problem(problem.help(help));
        return;
    }
    if due.is_empty() || desired.is_stopped() {
        return;
    }
    let ids = list(due.iter().map(|(member, _)| &member.id));
    if !desired.automation.may_restart {
        let problem = Problem::new(STEP, Reason::ChangeNotApplied, format!("{ids} must restart for their new options"));
        pass.problem(problem.field("spec.automationOptions.killProcesses").help(STOP_AND_START));
        return;
    }
    if moves_halls(pass, due, options) {
        let cause = "three_data_hall rests on the halls that the processes have";
        return match desired.configuration.redundancy {
            RedundancyMode::ThreeDataHall => {
                let problem =
                    Problem::new(STEP, Reason::ChangeNotApplied, cause).field("spec.processes.*.customParameters");
                pass.problem(problem.help("Restore locality_data_hall, or change to triple redundancy first."))
            }
            _ => pass.wait(
                STEP,
                WaitReason::Reconfiguring,
                format!("{ids} get their new options once the redundancy has changed"),
            ),
        };
    }
    let running = trial.and_then(|trial| {
        due.iter().find(|(member, wanted)| member.id == trial.member && digest(wanted) == trial.digest)
    });
    let Some((member, wanted)) =
        running.filter(|(member, _)| member.report().is_some_and(|report| report.start.is_some()))
    else {
        let is_rested = pass.has_been_up_long_enough();
        let is_calm = pass.members.clone().iter().all(|member| !is_between_runs(pass, member));
        pass.next.trial = choose(pass, queue, due).filter(|_| is_rested && is_calm);
        let first = match (is_rested, is_calm) {
            (false, _) => "minimumUptimeSecondsForBounce and ",
            (true, false) => "the last restart and ",
            (true, true) => "",
        };
        pass.wait(
            STEP,
            WaitReason::ChangingOptions,
            format!("{ids} get their new options after {first}a trial on one that works"),
        );
        return;
    };
    match member.report().map_or(Verdict::Pending, |report| judge(pass, member, report, wanted)) {
        Verdict::Passed => {
            let alike = due.iter().filter(|(_, theirs)| theirs == wanted);
            options.by_class.extend(alike.map(|(member, _)| (member.class, (*wanted).clone())));
        }
        Verdict::Pending => options.on_trial = Some((member.id.clone(), (*wanted).clone())),
        Verdict::Rejected(what) => {
            let rejection = Some(format!("with the new options, fdbserver of member {} {what}", member.id));
            pass.next.trial = trial.map(|trial| Trial { rejection, ..trial.clone() });
            // Until that is recorded, the evidence must stay.
            options.on_trial = Some((member.id.clone(), (*wanted).clone()));
        }
    }
    pass.wait(STEP, WaitReason::ChangingOptions, format!("trying the new options on {}", member.id));
}

/// It is about to restart on its orders, or just has and is not back. One that fails on them is not waited for.
fn is_between_runs(pass: &mut Pass, member: &Member) -> bool {
    let orders = pass.orders.clone();
    let ordered = orders.as_ref().and_then(|orders| Some(orders.arguments_of(orders.members.get(&member.id)?)));
    let report = member.report().filter(|report| report.can_start && report.start.is_some());
    let Some((ordered, report)) = ordered.zip(report) else { return false };
    if report.failure().is_some_and(|exit| exit.arguments == ordered) {
        return false;
    }
    let last_exit = report.processes.iter().filter_map(|process| Some(process.last_exit.as_ref()?.at)).max();
    report.running().filter(|run| run.arguments == ordered).count() < report.processes.len()
        || !pass.live().is_some_and(|live| member.has_listed_runs(live))
            && last_exit.is_some_and(|at| !pass.has_lasted(at, RETURN_PATIENCE))
}

fn moves_halls(pass: &Pass, due: &[(&Member, &Vec<String>)], options: &Options) -> bool {
    let moves = |(member, wanted): &(&Member, &Vec<String>)| {
        let present = options.by_class.get(&member.class).and_then(|present| option_value(present, HALL_OPTION));
        member.class.is_stateful() && present.is_some_and(|hall| Some(hall) != option_value(wanted, HALL_OPTION))
    };
    // In an outage too, unless the halls are what it lacks.
    let last_seen = pass.snapshot.cluster.status.database_configuration.as_ref().and_then(|seen| seen.redundancy_mode);
    let mode = pass.live().map_or(last_seen, |live| live.redundancy());
    mode == Some(RedundancyMode::ThreeDataHall) && pass.zone_shortfall.is_none() && due.iter().any(moves)
}

/// The options that a class may be started with. They skip the trial where nothing works that they could break,
/// and in an outage if they are the ones from before.
fn proven(pass: &Pass, class: ProcessClass) -> Vec<String> {
    let peers = || pass.members.iter().filter(|member| member.class == class);
    let trial = pass.record.trial.as_ref();
    let wanted = pass.desired.arguments.get(&class);
    let stored = pass.orders.as_ref().and_then(|orders| orders.arguments.get(&class));
    // With the orders lost, what runs outside the trial is what has been proven.
    let outside = peers().filter(|member| trial.is_none_or(|trial| trial.member != member.id));
    let running =
        outside.filter_map(|member| member.report()?.running().next()).map(|running| &running.arguments).next();
    let kept = stored.or(running);

    let is_on_trial = trial.zip(wanted).is_some_and(|(trial, wanted)| trial.digest == digest(wanted));
    let fails = |member: &Member| {
        member.report().is_some_and(|report| report.failure().is_some() || lacks_variable(report).is_some())
    };
    let is_broken =
        !peers().any(Member::works) && (pass.record.phase == Phase::Creating || trial.is_none() && peers().any(fails));
    // The official operator's pods can try nothing, and are not given them.
    let is_inherited =
        peers().any(Member::has_official_pod) && peers().all(|member| member.has_official_pod() || !member.works());
    let is_undo =
        || pass.live().is_none() && wanted.is_some_and(|wanted| peers().all(|member| last_ran(member, wanted)));
    let skips_trial = !is_on_trial && (pass.is_cold() || is_broken || is_inherited || is_undo());
    if skips_trial { wanted.or(kept) } else { kept.or(wanted) }.cloned().unwrap_or_default()
}

/// Whether it ran well with these until it was restarted.
fn last_ran(member: &Member, arguments: &[String]) -> bool {
    let exit = member.report().and_then(|report| report.processes.first()?.last_exit.as_ref());
    exit.is_some_and(|exit| !exit.early && exit.arguments == arguments)
}

fn lacks_variable(report: &Report) -> Option<&String> {
    let mut unset = report
        .problems
        .iter()
        .filter(|problem| (problem.step, problem.reason) == (Step::StartProcesses, Reason::VariableUnset));
    unset.next()?.variable.as_ref()
}

/// A storage member that is no coordinator restarts with no recovery. Where it has the only copy, any other is better.
fn choose(pass: &Pass, queue: &Queue, due: &[(&Member, &Vec<String>)]) -> Option<Trial> {
    let has_copies = pass.live().and_then(|live| live.keeps_copies()) == Some(true);
    let is_spare = has_copies && pass.live().is_some_and(|live| live.check_whole().is_ok());
    let is_cheap =
        |member: &Member| if is_spare { member.class == ProcessClass::Storage } else { !member.class.is_stateful() };
    let (member, wanted) = due
        .iter()
        .filter(|(member, _)| member.is_ready())
        .min_by_key(|(member, _)| (!is_cheap(member), pass.is_coordinator(member)))?;
    // A pod that is about to be made again may get the variable that an option reads.
    let reads_variable = wanted.iter().any(|option| option.contains("=$"));
    let is_rolling = reads_variable && due.iter().any(|(member, _)| pass.has_outdated_pod(member));
    // In an outage no roll can finish, and the options may be the cure.
    let is_free = pass.live().is_none() || pass.record.roll.is_none() && !is_rolling;
    (queue.is_idle() && is_free && due.iter().all(|(member, _)| node_labels::are_ordered(pass, member)))
        .then(|| Trial { member: member.id.clone(), digest: digest(wanted), rejection: None })
}

fn judge(pass: &mut Pass, member: &Member, report: &Report, wanted: &[String]) -> Verdict {
    let is_ordered = pass.orders.as_ref().is_some_and(|orders| {
        orders.generation <= report.generations.orders
            && orders.members.get(&member.id).is_some_and(|own| orders.arguments_of(own) == wanted)
    });
    if let Some(exit) = report.failure().filter(|exit| exit.arguments == wanted) {
        return Verdict::Rejected(format!("{}: {}", exit.how, exit.stderr));
    }
    if let Some(variable) = lacks_variable(report).filter(|_| is_ordered) {
        return Verdict::Rejected(format!("could not start, as the container has no variable {variable}"));
    }
    let Some(since) = report.running().map(|run| Some(run.since).filter(|_| run.arguments == wanted)).min().flatten()
    else {
        return Verdict::Pending;
    };
    match pass.live() {
        Some(live) if member.serves(live) => Verdict::Passed,
        Some(live) if member.has_opened_storage(live) && report.running().all(|run| run.fits_in_memory) => {
            Verdict::Passed
        }
        // The new options may be the cure of an outage.
        None if report.is_stable() && !was_available_before(pass, since) => Verdict::Passed,
        _ if pass.has_lasted(since, JOIN_PATIENCE) => {
            Verdict::Rejected(format!("did not serve within {JOIN_PATIENCE:#}"))
        }
        _ => Verdict::Pending,
    }
}

fn was_available_before(pass: &Pass, time: jiff::Timestamp) -> bool {
    let condition = pass.snapshot.cluster.status.condition("Available");
    condition.is_some_and(|available| available.status == "True" || available.last_transition_time.0 > time)
}
