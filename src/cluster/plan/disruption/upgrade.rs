//! Moves to another version. Pods stage its programs, and one write to the record commits it. From there on, `restart`
//! and `roll` do what they would for any other edit.

use jiff::SignedDuration;
use serde_json::json;

use crate::cluster::desired::non_empty;
use crate::cluster::member::{Member, image_of, list};
use crate::cluster::names::{STAGING_ANNOTATION, annotation};
use crate::cluster::plan::{Facts, Gate, Intent, Output, health, record, sites};
use crate::cluster::resources::pod::{MAIN_CONTAINER, SIDECAR_CONTAINER};
use crate::fdb::admin::Request;
use crate::fdb::{DatabaseStatus, Version};
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::{WaitReason, Write};

const STEP: Step = Step::UpgradeVersion;
/// While `fdb-admin` checks the clients' versions, no agent polls the database, and so none wakes the operator.
const POLL_EVERY: SignedDuration = SignedDuration::from_secs(5);
/// Time enough to pull an image.
const STAGING_PATIENCE: SignedDuration = SignedDuration::from_secs(300);

/// Whether the spec asks for another version. The last valid spec does not count: the invalid edit may call it off.
fn is_asked_for(facts: &Facts) -> bool {
    facts.wants_other_version() && facts.snapshot.cluster.desired.is_some()
}

/// The spec's version, unless the sites are committed to another.
fn wanted(facts: &Facts) -> Version {
    sites::upgrade::committed(facts).unwrap_or(facts.desired.version)
}

/// Whether an upgrade should go ahead. It waits for a take-over, whose roll it would hold up.
pub fn is_due(facts: &Facts) -> bool {
    is_asked_for(facts) && refusal(facts).is_none() && facts.record.takeover.is_none()
        || sites::upgrade::committed(facts).is_some()
}

pub fn plan(facts: &Facts, gate: &Gate, out: &mut Output, is_guarded: bool) {
    sites::upgrade::follow(facts, out);
    let (running, wanted, is_due) = (facts.record.running_version, wanted(facts), is_due(facts));
    match refusal(facts) {
        _ if is_due || !is_asked_for(facts) => {}
        Some(problem) => out.problem(problem),
        None => out.wait(STEP, WaitReason::TakingOver, format!("{wanted} comes after the take-over")),
    }
    if wanted.protocol() > running.protocol() {
        facts.has_lasted(facts.now, POLL_EVERY);
    }
    for member in facts.members {
        // Once the version is committed, an image that cannot be pulled would only hold up the roll.
        let is_of_use = |version| version == running && !lacks_image(member) || is_due && version == wanted;
        if staged_image(member).is_some_and(|(version, _)| !is_of_use(version)) {
            unstage(out, member);
        }
    }
    if !is_due {
        return;
    }
    let until = match wanted.protocol() == running.protocol() {
        true => change_patch(facts, out, is_guarded),
        false if sites::upgrade::committed(facts).is_some() => keep_commitment(facts, out, wanted),
        false => change_protocol(facts, gate, out, is_guarded),
    };
    out.wait(STEP, WaitReason::Upgrading, format!("moving from {running} to {wanted} once {until}"));
}

fn lacks_image(member: &Member) -> bool {
    health::container_fault(member).is_some_and(|fault| fault.reason == Reason::ImageUnavailable)
}

fn refusal(facts: &Facts) -> Option<Problem> {
    let (running, wanted) = (facts.record.running_version, facts.desired.version);
    let not_applied =
        |field, cause: String, help: &str| Problem::new(STEP, Reason::ChangeNotApplied, cause).field(field).help(help);
    Some(if wanted.protocol() < running.protocol() {
        let cause =
            format!("the cluster runs {running}, and its data cannot be taken back to {}", wanted.major_minor());
        let help = format!("Set spec.version to {running}. To go back, restore a backup into a new cluster.");
        not_applied("spec.version", cause, &help)
    } else if let Some(file) = &facts.snapshot.missing_next_client {
        record::client_missing(wanted, file)
    } else if wanted.protocol() > running.protocol() && !facts.desired.automation.may_restart {
        let cause = format!("every process must restart for {wanted}");
        not_applied("spec.automationOptions.killProcesses", cause, "Allow it, or restore the version.")
    } else {
        return None;
    })
}

/// Records a patch release, for the roll to apply. Staging only proves the image, and is skipped if no process works.
fn change_patch(facts: &Facts, out: &mut Output, is_guarded: bool) -> String {
    let is_blind = facts.reports().next().is_some() && !facts.members.iter().any(can_stage);
    let is_unchecked = facts.desired.spec.ignore_upgradability_checks == Some(true) || is_blind;
    if is_unchecked
        || !facts.members.iter().any(Member::works)
        || facts.members.iter().any(|member| has_wanted_version(facts, member))
    {
        out.edit_record(|record| record.running_version = facts.desired.version);
        return "it is recorded".into();
    }
    try_image(facts, out, is_guarded)
}

fn change_protocol(facts: &Facts, gate: &Gate, out: &mut Output, is_guarded: bool) -> String {
    let Some(live) = facts.live().filter(|_| !facts.desired.is_stopped()) else {
        let hint = match facts.members.iter().any(lacks_image) {
            true => "; if the present version cannot be had, first set another patch release of it",
            false => "",
        };
        return format!("the database is available{hint}");
    };
    let (staged, unstaged): (Vec<&Member>, Vec<&Member>) =
        facts.members.iter().partition(|member| has_wanted_version(facts, member));
    let (down, awaited): (Vec<&Member>, Vec<&Member>) =
        unstaged.iter().partition(|member| is_down(facts, live, member));
    if staged.is_empty() {
        return try_image(facts, out, is_guarded);
    }
    unstaged.iter().filter(|_| is_guarded).for_each(|member| stage(facts, out, member));
    if !awaited.is_empty() {
        return await_staging(facts, out, &awaited);
    }
    let elsewhere = match sites::upgrade::staged_elsewhere(facts, live, facts.desired.version) {
        Ok(members) => members,
        Err(awaited) => return awaited,
    };
    let permit = match gate.permit(Intent::Upgrade) {
        Ok(permit) => permit,
        Err(blocked) => return format!("it is safe; for now {}", blocked.why),
    };
    let (to, spec) = (facts.desired.version, &facts.desired.spec);
    let ignored = spec.automation_options.as_ref().and_then(|options| options.ignore_log_groups_for_upgrade.clone());
    let request = Request::CheckUpgrade {
        to,
        staged: staged.iter().map(|member| member.id.clone()).chain(elsewhere).collect(),
        ignored_log_groups: (spec.ignore_upgradability_checks != Some(true)).then(|| ignored.unwrap_or_default()),
    };
    let commit = facts.record_edit(|record| match &mut record.site {
        Some(site) if !sites::is_alone(facts) => site.upgrade = Some(to),
        _ => record.running_version = to,
    });
    out.ask(STEP, permit, request, Some(commit));
    match list(down.iter().map(|member| &member.id)).as_str() {
        "" => "the database has confirmed it".into(),
        down => format!("the database has confirmed it, with {down} to join later"),
    }
}

/// For a site, the commit point comes before the version is recorded. Pods that have lost it stage it again.
fn keep_commitment(facts: &Facts, out: &mut Output, to: Version) -> String {
    let awaited = awaited(facts, to);
    awaited.iter().for_each(|member| stage(facts, out, member));
    if awaited.is_empty() { sites::upgrade::finish(facts, out, to) } else { await_staging(facts, out, &awaited) }
}

/// The members that have not staged the version, and are not known to be down.
pub fn awaited<'a>(facts: &Facts<'a>, version: Version) -> Vec<&'a Member<'a>> {
    let is_awaited = |member: &&Member| match (member.report(), facts.live()) {
        (Some(report), _) if report.has_version(version) => false,
        (_, Some(live)) => !is_down(facts, live, member),
        (report, None) => report.is_some(),
    };
    facts.members.iter().filter(is_awaited).collect()
}

fn has_wanted_version(facts: &Facts, member: &Member) -> bool {
    member.report().is_some_and(|report| report.has_version(wanted(facts)))
}

fn can_stage(member: &Member) -> bool {
    member.report().is_some_and(|report| report.staged.is_some())
}

/// Whether the member has been missing for so long that the upgrade goes ahead without it.
pub fn is_down(facts: &Facts, live: &DatabaseStatus, member: &Member) -> bool {
    let patience = facts.desired.automation.missing_time;
    live.processes_of(&member.id).next().is_none() && facts.has_been_missing_for(member, patience)
}

/// Stages the new image on one pod only, as a pod whose sidecar container cannot start is not ready.
fn try_image(facts: &Facts, out: &mut Output, is_guarded: bool) -> String {
    let rank = |member: &&Member| {
        let is_trying = staged_image(member).is_some_and(|(version, _)| version == facts.desired.version);
        (!can_stage(member), !is_trying, member.class.is_stateful())
    };
    let Some(first) = facts.members.iter().filter(|member| member.report().is_some()).min_by_key(rank) else {
        return "an agent answers".into();
    };
    if is_guarded {
        stage(facts, out, first);
    }
    await_staging(facts, out, &[first])
}

fn await_staging(facts: &Facts, out: &mut Output, members: &[&Member]) -> String {
    let (version, since) = (wanted(facts), facts.waiting_since(STEP).unwrap_or(facts.now));
    let is_overdue = facts.has_lasted(since, STAGING_PATIENCE);
    // Every pod would say the same of one bad image, so the first speaks for all.
    if let Some((member, (cause, help))) =
        members.iter().find_map(|member| Some((member, staging_fault(facts, member, is_overdue)?)))
    {
        let problem = Problem::new(STEP, Reason::StagingFailed, format!("{version} is not staged, as {cause}"));
        let help = format!("{help} Until then the version is unchanged.");
        out.problem(facts.at(problem, "Pod", &member.pod_name).help(help));
    }
    format!("it is staged on {}", list(members.iter().map(|member| &member.id)))
}

fn staging_fault(facts: &Facts, member: &Member, is_overdue: bool) -> Option<(String, &'static str)> {
    const CORRECT_THE_IMAGE: &str = "Correct spec.mainContainer.imageConfigs, or restore the version.";
    let (report, image) = (member.report()?, wanted_image(facts, member));
    let Some(staged) = &report.staged else {
        let help = "Restore the version, and roll the pods with any change to their template.";
        return Some(("its agent is too old".into(), help));
    };
    if let Some(fault) = staged.iter().find(|one| one.version == wanted(facts)).and_then(|one| one.fault.clone()) {
        Some((fault, "Choose an image whose programs run on this node, in the present image."))
    } else if image_of(member.pod?, MAIN_CONTAINER) == Some(&image) {
        Some((format!("image {image} has {}", report.version), CORRECT_THE_IMAGE))
    } else {
        let is_named = health::container_fault(member).is_some();
        (is_overdue && !is_named)
            .then(|| (format!("image {image} is still being pulled, or has another version"), CORRECT_THE_IMAGE))
    }
}

fn wanted_image(facts: &Facts, member: &Member) -> String {
    let template = facts.desired.pod_template(member.class).and_then(|template| template.spec.as_ref());
    let main = template.and_then(|spec| spec.containers.iter().find(|container| container.name == MAIN_CONTAINER));
    let given = main.and_then(|main| non_empty(&main.image));
    facts.desired.image(wanted(facts), given).to_pull
}

/// The version and image that the pod's sidecar was given. An annotation says so, as admission may rewrite the image.
fn staged_image<'a>(member: &Member<'a>) -> Option<(Version, &'a str)> {
    let (version, image) = annotation(&member.live_pod()?.metadata, STAGING_ANNOTATION)?.split_once(' ')?;
    Some((version.parse().ok()?, image))
}

fn stage(facts: &Facts, out: &mut Output, member: &Member) {
    let (version, image) = (wanted(facts), wanted_image(facts, member));
    let is_being_unstaged =
        staged_image(member).is_some_and(|(given, _)| given != version && given != facts.record.running_version);
    if can_stage(member) && !is_being_unstaged && staged_image(member) != Some((version, &image)) {
        set_image(out, member, &image, Some(format!("{version} {image}")));
    }
}

fn unstage(out: &mut Output, member: &Member) {
    if let Some(image) = member.pod.and_then(|pod| image_of(pod, MAIN_CONTAINER)) {
        set_image(out, member, image, None);
    }
}

/// Changes the sidecar container's image. The kubelet restarts that container alone.
fn set_image(out: &mut Output, member: &Member, image: &str, note: Option<String>) {
    let containers = json!([{"name": SIDECAR_CONTAINER, "image": image}]);
    let patch = json!({"metadata": {"annotations": {STAGING_ANNOTATION: note}}, "spec": {"containers": containers}});
    member.pod.into_iter().for_each(|pod| out.write(STEP, Write::patch_containers(pod, patch.clone())));
}
