//! A canary shows only that a process starts and joins. So once a class has new options, the orders keep its earlier
//! ones until a commit has succeeded, and otherwise go back to them.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use crate::cluster::member::{Member, list};
use crate::cluster::plan::options::{OPTIONS_FIELD, Options, digest};
use crate::cluster::plan::{Facts, Output, Queue, TlsState};
use crate::cluster::record::Probation;
use crate::fdb::admin::Request;
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::WaitReason;

const STEP: Step = Step::ApplyChanges;
/// The wait before a commit is tried, as until then roles may still be on processes that were not restarted.
const SETTLING: SignedDuration = SignedDuration::from_secs(10);
/// How long commits may fail before the options go back. With both restarts, commits return within a minute.
const COMMIT_PATIENCE: SignedDuration = SignedDuration::from_secs(25);

/// Whether the spec still asks for options under which commits failed.
pub fn has_failed(facts: &Facts) -> bool {
    facts.record.probation.as_ref().is_some_and(|probation| {
        let is_wanted =
            |(class, failed)| facts.desired.arguments.get(class).map(|wanted| digest(wanted)).as_ref() == Some(failed);
        probation.has_passed == Some(false) && probation.digests.iter().all(is_wanted)
    })
}

/// Advances the probation, if there is one. Returns whether other options may be tried.
pub fn plan(facts: &Facts, out: &mut Output, tls: &TlsState, queue: &Queue, options: &mut Options) -> bool {
    for (class, earlier) in &options.earlier {
        if facts.desired.arguments.get(class) == Some(earlier) {
            options.by_class.insert(*class, earlier.clone());
        }
    }
    options.earlier.retain(|class, earlier| options.by_class.get(class).is_some_and(|present| present != earlier));
    let digests = options.by_class.iter().filter(|(class, _)| options.earlier.contains_key(class));
    let digests = BTreeMap::from_iter(digests.map(|(class, present)| (*class, digest(present))));
    let is_barred = has_failed(facts) && options.by_class != facts.desired.arguments;
    if is_barred {
        let cause = "no commit succeeded under the new options, so the earlier ones are put back";
        let help =
            "Correct them, or undo the edit. If something else stopped the database, undo the edit and make it again.";
        out.problem(Problem::new(STEP, Reason::OptionsRejected, cause).field(OPTIONS_FIELD).help(help));
    }
    // The earlier options were lost with the orders, as happens when the resource is deleted.
    if has_failed(facts) && !is_barred && digests.is_empty() && facts.live().is_none() {
        let cause = "no commit succeeded under these options before, and the earlier ones are no longer stored";
        out.problem(Problem::new(STEP, Reason::OptionsRejected, cause).field(OPTIONS_FIELD).help("Correct them."));
        return false;
    }
    let stored = facts.record.probation.as_ref().filter(|stored| stored.digests == digests);
    if digests.is_empty() || facts.desired.is_stopped() && stored.is_none_or(|stored| stored.has_passed.is_none()) {
        out.edit_record(|record| drop(record.probation.take_if(|_| !is_barred)));
        return !is_barred && digests.is_empty();
    }
    let mut store = |probation: Option<Probation>| out.edit_record(|record| record.probation.clone_from(&probation));
    match stored {
        None => {
            let probation = Probation { digests, since: facts.now, asked_since: None, has_passed: None };
            store(have_restarted(facts, queue, options).then_some(probation));
        }
        Some(Probation { has_passed: Some(true), .. }) => options.earlier.clear(),
        Some(Probation { has_passed: Some(false), .. }) => options.by_class.append(&mut options.earlier),
        Some(stored @ Probation { asked_since: None, .. }) => {
            let asked_since = facts.has_lasted(stored.since, SETTLING).then_some(facts.now);
            store(Some(Probation { asked_since, ..stored.clone() }));
        }
        Some(stored @ Probation { asked_since: Some(since), .. }) => {
            let with = |has_passed| Some(Probation { has_passed: Some(has_passed), ..stored.clone() });
            if facts.has_lasted(*since, COMMIT_PATIENCE) {
                store(with(false));
            } else {
                let passed = facts.record_edit(|record| record.probation = with(true));
                out.check(STEP, tls.admin_target(facts, facts.record).as_ref(), Request::CheckCommits, Some(passed));
            }
        }
    }
    let classes = list(options.earlier.keys().map(ToString::to_string));
    let message = match classes.as_str() {
        "" => "recording which options hold".into(),
        classes => format!("the earlier options of {classes} are kept until a commit succeeds under the new"),
    };
    out.wait(STEP, WaitReason::ChangingOptions, message);
    false
}

/// Whether the processes run on the new options. Before that, neither a commit nor its failure says anything of them.
fn have_restarted(facts: &Facts, queue: &Queue, options: &Options) -> bool {
    let is_behind = |member: &Member| {
        let mut runs =
            member.report().filter(|report| report.can_start).into_iter().flat_map(|report| report.running());
        options.earlier.contains_key(&member.class)
            && runs.any(|run| options.by_class.get(&member.class) != Some(&run.arguments))
    };
    let started = facts.reports().filter(|report| report.start.is_some());
    (facts.live().is_some() || queue.is_idle() && 2 * started.count() > facts.members.len())
        && !facts.members.iter().any(is_behind)
}
