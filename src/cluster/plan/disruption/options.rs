//! Tries new fdbserver options on one member, the canary, before any other is given them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use crate::cluster::member::{Member, list};
use crate::cluster::plan::changes::STOP_AND_START;
use crate::cluster::plan::{Facts, Gate, Intent, Output, Queue, TlsState, after, gate, node_labels, probation};
use crate::cluster::record::{Canary, Phase};
use crate::fdb::regions::DATA_CENTER_OPTION;
use crate::fdb::{HALL_OPTION, ProcessClass, RedundancyMode};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{Report, option_value, variable_in};
use crate::reconcile::WaitReason;

const STEP: Step = Step::RestartProcesses;
pub const OPTIONS_FIELD: &str = "spec.processes.*.customParameters";
const JOIN_PATIENCE: SignedDuration = SignedDuration::from_secs(90);
/// A database that was available is given this long to recover from the canary's restart.
const OUTAGE_PATIENCE: SignedDuration = SignedDuration::from_secs(45);
/// How long a restarted member is waited for. It is bounded, as the next options may be what it needs to come back.
const RETURN_PATIENCE: SignedDuration = SignedDuration::from_secs(30);

/// The options that the orders should give the agents.
#[derive(Default)]
pub struct Options {
    pub by_class: BTreeMap<ProcessClass, Vec<String>>,
    /// By member: options that it runs in place of its class's.
    pub by_member: BTreeMap<String, Vec<String>>,
    /// By member: a variable that its class's options read and its pod does not have.
    pub lacked: BTreeMap<String, String>,
    /// By class: the options to go back to, while the new ones are on probation (no commit has succeeded under them).
    pub earlier: BTreeMap<ProcessClass, Vec<String>>,
    /// The canary that the record should have.
    pub canary: Option<Canary>,
}

enum Verdict {
    Passed,
    Pending,
    Rejected(String),
}

pub fn digest(arguments: &[String]) -> String {
    crate::tls::digest(arguments.join("\0"))
}

/// Whether a canary or a probation is under way. Options that have yet to be tried may need a roll, so they block none.
pub fn are_changing(facts: &Facts) -> bool {
    facts.record.canary.as_ref().is_some_and(|canary| canary.rejection.is_none())
        || facts.orders.as_ref().is_some_and(|orders| !orders.earlier_arguments.is_empty())
}

/// Whether processes are still to get options that have not been refused.
pub fn are_awaited(facts: &Facts) -> bool {
    let is_refused =
        facts.record.canary.as_ref().is_some_and(|canary| canary.rejection.is_some()) || probation::has_failed(facts);
    let is_behind = |member: &Member| {
        let mut runs = member.report().into_iter().flat_map(Report::running);
        runs.any(|run| facts.desired.arguments.get(&member.class).is_some_and(|wanted| run.arguments != *wanted))
    };
    are_changing(facts) || !is_refused && facts.desired.automation.may_restart && facts.members.iter().any(is_behind)
}

pub fn plan<'a>(facts: &Facts<'a>, gate: &Gate, out: &mut Output, tls: &TlsState, queue: &Queue) -> Options {
    let (members, desired, stored) = (facts.members, facts.desired, facts.orders.as_ref());
    let earlier = stored.map(|stored| stored.earlier_arguments.clone()).unwrap_or_default();
    let mut options = Options { earlier, ..Options::default() };
    for member in members {
        options.by_class.entry(member.class).or_insert_with(|| proven(facts, member.class));
    }
    if facts.is_cold() && facts.record.phase == Phase::Configured && desired.automation.may_restart {
        for (class, arguments) in stored.iter().flat_map(|stored| &stored.arguments) {
            options.earlier.entry(*class).or_insert_with(|| arguments.clone());
        }
    }
    let may_try = probation::plan(facts, out, tls, queue, &mut options);
    let untried = |member: &Member| -> Option<&'a Vec<String>> {
        desired.arguments.get(&member.class).filter(|wanted| options.by_class.get(&member.class) != Some(wanted))
    };
    let due: Vec<(&Member, &Vec<String>)> =
        members.iter().filter_map(|member| Some((member, untried(member)?))).collect();
    if may_try {
        try_out(facts, gate, out, queue, &due, &mut options);
    }
    out.edit_record(|record| record.canary.clone_from(&options.canary));
    for member in members {
        let is_read = |name: &&String| options.by_class.get(&member.class).is_some_and(|all| reads(all, name));
        let Some(name) = known_to_lack(facts, member).filter(is_read) else { continue };
        options.lacked.insert(member.id.clone(), name.clone());
        if let Some(own) = options_without(facts, member, name) {
            options.by_member.entry(member.id.clone()).or_insert_with(|| own.clone());
        }
    }
    options
}

/// A variable that the member's agent has said its present pod does not have.
fn known_to_lack<'a>(facts: &'a Facts, member: &'a Member) -> Option<&'a String> {
    let of_this_pod =
        facts.orders_of(member).filter(|own| member.pod.is_some_and(|pod| pod.metadata.uid == own.pod_uid));
    of_this_pod.and_then(|own| own.lacked_variable.as_ref()).or_else(|| lacks_variable(member.report()?))
}

/// What a member can run while its class's options read a variable that its pod lacks.
fn options_without<'a>(facts: &'a Facts, member: &'a Member, variable: &str) -> Option<&'a Vec<String>> {
    let wanted = facts.desired.arguments.get(&member.class).filter(|_| !facts.has_outdated_pod(member));
    let running = member.report().into_iter().flat_map(Report::running).map(|run| &run.arguments);
    let own = facts.orders_of(member).and_then(|own| own.arguments.as_ref());
    wanted.into_iter().chain(own).chain(running).find(|options| !reads(options, variable))
}

fn reads(options: &[String], variable: &str) -> bool {
    variables(options).any(|read| read == variable)
}

fn variables(options: &[String]) -> impl Iterator<Item = &str> {
    options.iter().filter_map(|option| variable_in(option))
}

/// Identifies the template of the member's pod, as far as it is known: whether it is outdated, and its JSON.
fn template_of<'a>(facts: &'a Facts, member: &Member) -> (bool, &'a str) {
    let is_outdated = facts.has_outdated_pod(member);
    let last = facts.last_template.as_ref().filter(|_| is_outdated);
    (is_outdated, &last.map_or(facts.desired, |last| &last.desired).templates(member.class).pod_json)
}

/// Whether a canary on `tried` would vouch for every pod of the class. A pod from before the edit may lack a variable
/// that only the new options read.
fn vouches_for(facts: &Facts, tried: &Member, class: ProcessClass, wanted: &[String], in_outage: bool) -> bool {
    let peers = || facts.members.iter().filter(|member| member.class == class);
    let present = facts.orders.as_ref().and_then(|orders| orders.arguments.get(&class));
    let is_new =
        |name: &str| !facts.desired.is_node_label(class, name) && !present.is_some_and(|present| reads(present, name));
    if variables(wanted).any(is_new) && peers().any(|member| facts.has_outdated_pod(member)) {
        return false;
    }
    // In an outage no roll can finish, and the options may be the cure.
    in_outage
        || peers().filter(|member| member.works()).all(|member| template_of(facts, member) == template_of(facts, tried))
}

/// Chooses the canary, or acts on its result. `due` pairs each member whose class has new options with those options.
fn try_out(
    facts: &Facts,
    gate: &Gate,
    out: &mut Output,
    queue: &Queue,
    due: &[(&Member, &Vec<String>)],
    options: &mut Options,
) {
    let desired = facts.desired;
    let canary =
        facts.record.canary.as_ref().filter(|canary| due.iter().any(|(_, wanted)| digest(wanted) == canary.digest));
    options.canary = canary.cloned();
    if let Some(cause) = canary.and_then(|canary| canary.rejection.as_ref()) {
        let help = "That member has gone back to its old options, and no other was given them. Correct them, or undo the \
            edit. If something else ended it, undo the edit and make it again.";
        return out.problem(Problem::new(STEP, Reason::OptionsRejected, cause).field(OPTIONS_FIELD).help(help));
    }
    if due.is_empty() || desired.is_stopped() {
        return;
    }
    let ids = list(due.iter().map(|(member, _)| &member.id));
    if !desired.automation.may_restart {
        let problem = Problem::new(STEP, Reason::ChangeNotApplied, format!("{ids} must restart for their new options"));
        return out.problem(problem.field("spec.automationOptions.killProcesses").help(STOP_AND_START));
    }
    let moves = |(member, wanted): &(&Member, &Vec<String>)| {
        leaves_data_center(facts, options.by_class.get(&member.class), Some(wanted))
    };
    if due.iter().any(moves) {
        let problem = Problem::new(STEP, Reason::ChangeNotApplied, "the regions rest on the processes' data centres");
        return out.problem(problem.field("spec.dataCenter").help("Restore it. For another data centre, add a site."));
    }
    if moves_halls(facts, due, options) {
        if desired.configuration.redundancy != RedundancyMode::ThreeDataHall {
            let message = format!("{ids} get their new options once the redundancy has changed");
            return out.wait(STEP, WaitReason::Reconfiguring, message);
        }
        let cause = "three_data_hall rests on the halls that the processes have";
        let problem = Problem::new(STEP, Reason::ChangeNotApplied, cause).field(OPTIONS_FIELD);
        return out.problem(problem.help("Restore locality_data_hall, or change to triple redundancy first."));
    }
    let permit = gate.permit(Intent::TryOptions);
    let running = canary.and_then(|canary| {
        due.iter().find(|(member, wanted)| member.id == canary.member && digest(wanted) == canary.digest)
    });
    let Some((member, wanted)) =
        running.filter(|(member, _)| member.report().is_some_and(|report| report.start.is_some()))
    else {
        options.canary = choose(facts, queue, due).filter(|_| permit.is_ok());
        let awaits_roll = options.canary.is_none() && due.iter().any(|(one, _)| facts.has_outdated_pod(one));
        let first = if awaits_roll { "the roll of their pods and " } else { "" };
        let message = format!("{ids} get their new options after {first}a canary has run them{}", gate::but(&permit));
        return out.wait(STEP, WaitReason::ChangingOptions, message);
    };
    match member.report().map_or(Verdict::Pending, |report| validate(facts, member, report, wanted)) {
        Verdict::Passed => {
            let in_outage = facts.live().is_none() || canary.is_some_and(|canary| canary.began_in_outage);
            let alike =
                BTreeSet::from_iter(due.iter().filter(|(_, theirs)| theirs == wanted).map(|(one, _)| one.class));
            for class in alike.into_iter().filter(|class| vouches_for(facts, member, *class, wanted, in_outage)) {
                // Options under which the database was down are nothing to go back to.
                let earlier = options.by_class.insert(class, (*wanted).clone()).filter(|_| !in_outage);
                options.earlier.extend(earlier.map(|earlier| (class, earlier)));
            }
            // The canary is dropped if it does not vouch for its own class, as pods have changed since it was chosen.
            options.canary.take_if(|_| options.by_class.get(&member.class) != Some(wanted));
        }
        Verdict::Pending => drop(options.by_member.insert(member.id.clone(), (*wanted).clone())),
        Verdict::Rejected(what) => {
            let rejection = Some(format!("with the new options, fdbserver of member {} {what}", member.id));
            options.canary = canary.map(|canary| Canary { rejection, ..canary.clone() });
            // The canary keeps the failing options until the rejection is stored, or the evidence would be lost.
            options.by_member.insert(member.id.clone(), (*wanted).clone());
        }
    }
    out.wait(STEP, WaitReason::ChangingOptions, format!("trying the new options on {}", member.id));
}

/// Whether the member is about to restart on its orders, or has and is not back. False if it fails on those orders.
pub fn is_between_runs(facts: &Facts, member: &Member) -> bool {
    let report = member.report().filter(|report| report.can_start && report.start.is_some());
    let Some((ordered, report)) = facts.ordered_arguments(member).zip(report) else { return false };
    if report.failure().is_some_and(|exit| exit.arguments == ordered) {
        return false;
    }
    let last_exit = report.processes.iter().filter_map(|process| Some(process.last_exit.as_ref()?.at)).max();
    report.running().filter(|run| run.arguments == ordered).count() < report.processes.len()
        || !facts.live().is_some_and(|live| member.has_listed_runs(live))
            && last_exit.is_some_and(|at| !facts.has_lasted(at, RETURN_PATIENCE))
}

/// Whether the new options would take a process out of its data centre, while the database has regions.
fn leaves_data_center(facts: &Facts, present: Option<&Vec<String>>, wanted: Option<&Vec<String>>) -> bool {
    let [present, wanted] = [present, wanted].map(|options| option_value(options?, DATA_CENTER_OPTION));
    facts.snapshot.cluster.status.regions.is_some() && present.is_some() && present != wanted
}

fn moves_halls(facts: &Facts, due: &[(&Member, &Vec<String>)], options: &Options) -> bool {
    let moves = |(member, wanted): &(&Member, &Vec<String>)| {
        let present = options.by_class.get(&member.class).and_then(|present| option_value(present, HALL_OPTION));
        member.class.is_stateful() && present.is_some_and(|hall| Some(hall) != option_value(wanted, HALL_OPTION))
    };
    // Halls must not move in an outage either, unless too few zones or halls are its cause.
    let mode = facts.live().map_or(facts.last_seen_redundancy(), |live| live.redundancy());
    mode == Some(RedundancyMode::ThreeDataHall) && facts.zone_shortfall.is_none() && due.iter().any(moves)
}

/// The options that a class may be started with. New ones skip the canary where nothing works that they could break,
/// and in an outage if they are the ones from before.
fn proven(facts: &Facts, class: ProcessClass) -> Vec<String> {
    let peers = || facts.members.iter().filter(|member| member.class == class);
    let canary = facts.record.canary.as_ref();
    let wanted = facts.desired.arguments.get(&class);
    let stored = facts.orders.as_ref().and_then(|orders| orders.arguments.get(&class));
    // With the orders lost, what runs outside the canary is what has been proven.
    let outside = peers().filter(|member| canary.is_none_or(|canary| canary.member != member.id));
    let running =
        outside.filter_map(|member| member.report()?.running().next()).map(|running| &running.arguments).next();
    let kept = stored.or(running);

    let is_under_test = canary.zip(wanted).is_some_and(|(canary, wanted)| canary.digest == digest(wanted))
        || probation::has_failed(facts);
    let fails = |member: &Member| {
        member.report().is_some_and(|report| report.failure().is_some() || lacks_variable(report).is_some())
    };
    let is_broken = !peers().any(Member::works)
        && (facts.record.phase == Phase::Creating || canary.is_none() && peers().any(fails));
    // The official operator's pods have no agent, so they can neither be a canary nor get the new options.
    let is_inherited =
        peers().any(Member::has_official_pod) && peers().all(|member| member.has_official_pod() || !member.works());
    let is_undo =
        || facts.live().is_none() && wanted.is_some_and(|wanted| peers().all(|member| last_ran(member, wanted)));
    let skips_canary = !is_under_test
        && !leaves_data_center(facts, kept, wanted)
        && (facts.is_cold() || is_broken || is_inherited || is_undo());
    if skips_canary { wanted.or(kept) } else { kept.or(wanted) }.cloned().unwrap_or_default()
}

/// Whether the member ran well with these options until it was last restarted.
fn last_ran(member: &Member, arguments: &[String]) -> bool {
    let exit = member.report().and_then(|report| report.processes.first()?.last_exit.as_ref());
    exit.is_some_and(|exit| !exit.early && exit.arguments == arguments)
}

fn lacks_variable(report: &Report) -> Option<&String> {
    let is_unset = |problem: &&Problem| (problem.step, problem.reason) == (Step::StartProcesses, Reason::VariableUnset);
    report.problems.iter().find(is_unset)?.variable.as_ref()
}

/// Picks the canary. A storage member with no other role restarts with no recovery, so it is best if copies allow.
fn choose(facts: &Facts, queue: &Queue, due: &[(&Member, &Vec<String>)]) -> Option<Canary> {
    let is_down = is_in_outage(facts);
    let has_copies = facts.live().and_then(|live| live.keeps_copies()) == Some(true);
    let is_spare = has_copies && facts.live().is_some_and(|live| live.check_whole().is_ok());
    let is_cheap =
        |member: &Member| if is_spare { member.class == ProcessClass::Storage } else { !member.class.is_stateful() };
    let cost = |member: &Member| {
        let processes = facts.live().into_iter().flat_map(|live| live.processes_of(&member.id));
        processes.map(|process| (process.is_cluster_controller, process.has_transaction_roles)).max()
    };
    let (member, wanted) = due
        .iter()
        .filter(|(member, wanted)| member.is_ready() && vouches_for(facts, member, member.class, wanted, is_down))
        .min_by_key(|(member, _)| (!is_cheap(member), cost(member), facts.is_coordinator(member)))?;
    (queue.is_idle() && due.iter().all(|(member, _)| node_labels::are_ordered(facts, member))).then(|| Canary {
        member: member.id.clone(),
        digest: digest(wanted),
        since: Some(facts.now),
        began_in_outage: is_down,
        rejection: None,
    })
}

fn validate(facts: &Facts, member: &Member, report: &Report, wanted: &[String]) -> Verdict {
    let is_ordered = facts.ordered_arguments(member) == Some(wanted)
        && facts.orders.as_ref().is_some_and(|orders| orders.generation <= report.generations.orders);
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
    // A pod that lacks a variable of the present options may have run the new ones since before the canary began.
    let since = since.max(facts.record.canary.as_ref().and_then(|canary| canary.since).unwrap_or(since));
    match facts.live() {
        Some(live) if member.serves(live) => Verdict::Passed,
        Some(live) if member.has_opened_storage(live) && report.running().all(|run| run.fits_in_memory) => {
            Verdict::Passed
        }
        // The new options may be the cure of an outage.
        None if report.is_stable() && !was_available_before(facts, since) => Verdict::Passed,
        None if was_available_before(facts, since) && facts.has_lasted(since, OUTAGE_PATIENCE) => {
            Verdict::Rejected(format!("left the database unavailable for {OUTAGE_PATIENCE:#}"))
        }
        _ if facts.has_lasted(since, JOIN_PATIENCE) => {
            Verdict::Rejected(format!("did not serve within {JOIN_PATIENCE:#}"))
        }
        _ => Verdict::Pending,
    }
}

/// Whether the database has been down for longer than the short outage that rolling a zone causes.
pub fn is_in_outage(facts: &Facts) -> bool {
    facts.live().is_none() && !was_available_before(facts, after(facts.now, -OUTAGE_PATIENCE))
}

fn was_available_before(facts: &Facts, time: jiff::Timestamp) -> bool {
    let condition = facts.snapshot.cluster.status.condition("Available");
    condition.is_some_and(|available| available.status == "True" || available.last_transition_time.0 > time)
}
