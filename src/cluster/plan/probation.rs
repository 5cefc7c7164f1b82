//! A trial shows only that a process starts and joins. So once a class has new options, the orders keep its earlier
//! ones until a commit has succeeded, and otherwise go back to them.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::options::{Options, digest};
use super::start::Queue;
use super::tls::TlsState;
use super::{Pass, WaitReason};
use crate::cluster::member::{Member, list};
use crate::cluster::record::Probation;
use crate::fdb::admin::Request;
use crate::problem::{Problem, Reason, Step};

const STEP: Step = Step::ApplyChanges;
/// Until then, roles may still be on processes that were not restarted.
const SETTLING: SignedDuration = SignedDuration::from_secs(10);
/// With the restarts on either side, commits are back within a minute.
const COMMIT_PATIENCE: SignedDuration = SignedDuration::from_secs(25);

/// Whether the spec still asks for options under which commits failed.
pub fn bars(pass: &Pass) -> bool {
    pass.record.probation.as_ref().is_some_and(|probation| {
        let is_wanted =
            |(class, failed)| pass.desired.arguments.get(class).map(|wanted| digest(wanted)).as_ref() == Some(failed);
        probation.has_passed == Some(false) && probation.digests.iter().all(is_wanted)
    })
}

/// Returns whether other options may be tried.
pub fn plan(pass: &mut Pass, tls: &TlsState, queue: &Queue, options: &mut Options) -> bool {
    for (class, earlier) in &options.earlier {
        if pass.desired.arguments.get(class) == Some(earlier) {
            options.by_class.insert(*class, earlier.clone());
        }
    }
    options.earlier.retain(|class, earlier| options.by_class.get(class).is_some_and(|present| present != earlier));
    let digests = options.by_class.iter().filter(|(class, _)| options.earlier.contains_key(class));
    let digests = BTreeMap::from_iter(digests.map(|(class, present)| (*class, digest(present))));
    let is_barred = bars(pass) && options.by_class != pass.desired.arguments;
    if is_barred {
        let cause = "no commit succeeded under the new options, so the earlier ones are put back";
        let help =
            "Correct them, or undo the edit. If something else stopped the database, undo the edit and make it again.";
        pass.problem(
            Problem::new(STEP, Reason::OptionsRejected, cause).field("spec.processes.*.customParameters").help(help),
        );
    }
    // The earlier options went with the orders, as when the resource is deleted.
    if bars(pass) && !is_barred && digests.is_empty() && pass.live().is_none() {
        let cause = "no commit succeeded under these options before, and the earlier ones are no longer stored";
        let problem = Problem::new(STEP, Reason::OptionsRejected, cause).field("spec.processes.*.customParameters");
        pass.problem(problem.help("Correct them."));
        return false;
    }
    let stored = pass.record.probation.as_ref().filter(|stored| stored.digests == digests);
    if digests.is_empty() || pass.desired.is_stopped() && stored.is_none_or(|stored| stored.has_passed.is_none()) {
        pass.next.probation.take_if(|_| !is_barred);
        return !is_barred && digests.is_empty();
    }
    match stored {
        None => {
            let probation = Probation { digests, since: pass.now, asked_since: None, has_passed: None };
            pass.next.probation = have_restarted(pass, queue, options).then_some(probation);
        }
        Some(Probation { has_passed: Some(true), .. }) => options.earlier.clear(),
        Some(Probation { has_passed: Some(false), .. }) => options.by_class.append(&mut options.earlier),
        Some(stored @ Probation { asked_since: None, .. }) => {
            let asked_since = pass.has_lasted(stored.since, SETTLING).then_some(pass.now);
            pass.next.probation = Some(Probation { asked_since, ..stored.clone() });
        }
        Some(stored @ Probation { asked_since: Some(since), .. }) => {
            let with = |has_passed| Some(Probation { has_passed: Some(has_passed), ..stored.clone() });
            if pass.has_lasted(*since, COMMIT_PATIENCE) {
                pass.next.probation = with(false);
            } else {
                pass.ask(
                    STEP,
                    tls,
                    Request::CheckCommits,
                    Some(pass.record_edit(|record| record.probation = with(true))),
                );
            }
        }
    }
    let classes = list(options.earlier.keys().map(ToString::to_string));
    let message = match classes.as_str() {
        "" => "recording which options hold".into(),
        classes => format!("the earlier options of {classes} are kept until a commit succeeds under the new"),
    };
    pass.wait(STEP, WaitReason::ChangingOptions, message);
    false
}

/// A commit would say nothing of the new options before that, nor would its failure.
fn have_restarted(pass: &Pass, queue: &Queue, options: &Options) -> bool {
    let is_behind = |member: &Member| {
        let mut runs =
            member.report().filter(|report| report.can_start).into_iter().flat_map(|report| report.running());
        options.earlier.contains_key(&member.class)
            && runs.any(|run| options.by_class.get(&member.class) != Some(&run.arguments))
    };
    let started = pass.members.iter().filter(|member| member.report().is_some_and(|report| report.start.is_some()));
    (pass.live().is_some() || queue.is_idle() && 2 * started.count() > pass.members.len())
        && !pass.members.iter().any(is_behind)
}
