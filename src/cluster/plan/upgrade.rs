//! Moves to another version. Pods stage its programs, and one write to the record commits it. From there on, `restart`
//! and `roll` do what they would for any other edit.

use jiff::SignedDuration;
use serde_json::json;

use super::tls::TlsState;
use super::{Pass, WaitReason, record};
use crate::cluster::action::{Verb, Write};
use crate::cluster::member::{Member, image_of, list};
use crate::cluster::names::{STAGING_ANNOTATION, annotation};
use crate::cluster::resources::pod::{MAIN_CONTAINER, SIDECAR_CONTAINER};
use crate::fdb::admin::Request;
use crate::fdb::{DatabaseStatus, Version};
use crate::problem::{Problem, Reason, Step};

const STEP: Step = Step::UpgradeVersion;
/// While clients are being counted no agent polls the database, and so none wakes the operator.
const POLL_EVERY: SignedDuration = SignedDuration::from_secs(5);
/// Time enough to pull an image.
const STAGING_PATIENCE: SignedDuration = SignedDuration::from_secs(300);

pub fn plan(pass: &mut Pass, tls: &TlsState, is_guarded: bool) {
    let (running, wanted) = (pass.record.running_version, pass.desired.version);
    // Never by the last valid spec: the edit that is not valid may be the one that calls it off.
    let is_due = wanted != running && pass.snapshot.cluster.desired.is_some() && is_allowed(pass);
    if wanted.protocol() > running.protocol() {
        pass.has_lasted(pass.now, POLL_EVERY);
    }
    let members = pass.members.clone();
    for member in members.iter() {
        // Once the version is committed, an image that cannot be pulled would only hold up the roll.
        let is_imageless =
            super::health::container_fault(member).is_some_and(|one| one.reason == Reason::ImageUnavailable);
        let is_of_use = |version| version == running && !is_imageless || is_due && version == wanted;
        if given(member).is_some_and(|(version, _)| !is_of_use(version)) {
            unstage(pass, member);
        }
    }
    if !is_due {
        return;
    }
    let until = match wanted.protocol() == running.protocol() {
        true => change_patch(pass, &members, is_guarded),
        false => change_protocol(pass, tls, &members, is_guarded),
    };
    pass.wait(STEP, WaitReason::Upgrading, format!("moving from {running} to {wanted} once {until}"));
}

fn is_allowed(pass: &mut Pass) -> bool {
    let (running, wanted) = (pass.record.running_version, pass.desired.version);
    let not_applied =
        |field, cause: String, help: &str| Problem::new(STEP, Reason::ChangeNotApplied, cause).field(field).help(help);
    let problem = if wanted.protocol() < running.protocol() {
        let cause = format!("the cluster runs {running}, and its data cannot be taken back to {}", wanted.series());
        not_applied(
            "spec.version",
            cause,
            &format!("Set spec.version to {running}. To go back, restore a backup into a new cluster."),
        )
    } else if let Some(file) = &pass.snapshot.missing_next_client {
        record::client_missing(wanted, file)
    } else if wanted.protocol() > running.protocol() && !pass.desired.automation.may_restart {
        let cause = format!("every process must restart for {wanted}");
        not_applied("spec.automationOptions.killProcesses", cause, "Allow it, or restore the version.")
    } else if pass.record.takeover.is_some() {
        // It needs the roll, which an upgrade would hold up.
        pass.wait(STEP, WaitReason::TakingOver, format!("{wanted} comes after the take-over"));
        return false;
    } else {
        return true;
    };
    pass.problem(problem);
    false
}

/// The roll brings it. Staging only shows that the image is there, and is skipped where no process could be harmed.
fn change_patch(pass: &mut Pass, members: &[Member], is_guarded: bool) -> String {
    let is_blind = members.iter().any(|member| member.report().is_some()) && !members.iter().any(can_stage);
    let is_unchecked = pass.desired.spec.ignore_upgradability_checks == Some(true) || is_blind;
    if is_unchecked || !members.iter().any(Member::works) || members.iter().any(|member| has_it(pass, member)) {
        pass.next.running_version = pass.desired.version;
        return "it is recorded".into();
    }
    try_image(pass, members, is_guarded)
}

fn change_protocol(pass: &mut Pass, tls: &TlsState, members: &[Member], is_guarded: bool) -> String {
    let Some(live) = pass.live().filter(|_| !pass.desired.is_stopped()) else {
        let is_imageless = pass.has_problem(Reason::ImageUnavailable);
        let hint =
            if is_imageless { "; if the present version cannot be had, first set another of its series" } else { "" };
        return format!("the database is available{hint}");
    };
    let (staged, unstaged): (Vec<&Member>, Vec<&Member>) = members.iter().partition(|member| has_it(pass, member));
    let (down, awaited): (Vec<&Member>, Vec<&Member>) = unstaged.iter().partition(|member| is_down(pass, live, member));
    if staged.is_empty() {
        return try_image(pass, members, is_guarded);
    }
    unstaged.iter().filter(|_| is_guarded).for_each(|member| stage(pass, member));
    if !awaited.is_empty() {
        return await_staging(pass, &awaited);
    }
    if pass.record.roll.is_some() || super::options::are_changing(pass) {
        return "the restarts that are under way have ended".into();
    }
    if let Some(member) = staged.iter().find(|member| !member.serves(live) && !is_down(pass, live, member)) {
        return format!("{} serves", member.id);
    }
    if !pass.has_been_up_long_enough() {
        return "minimumUptimeSecondsForBounce has passed".into();
    }
    let (to, spec) = (pass.desired.version, &pass.desired.spec);
    let ignored = spec.automation_options.as_ref().and_then(|options| options.ignore_log_groups_for_upgrade.clone());
    let request = Request::CheckUpgrade {
        to,
        staged: staged.iter().map(|member| member.id.clone()).collect(),
        ignored_log_groups: (spec.ignore_upgradability_checks != Some(true)).then(|| ignored.unwrap_or_default()),
    };
    pass.ask(STEP, tls, request, Some(pass.record_edit(|record| record.running_version = to)));
    match list(down.iter().map(|member| &member.id)).as_str() {
        "" => "the database has confirmed it".into(),
        down => format!("the database has confirmed it, with {down} to join later"),
    }
}

fn has_it(pass: &Pass, member: &Member) -> bool {
    member.report().is_some_and(|report| report.has_version(pass.desired.version))
}

fn can_stage(member: &Member) -> bool {
    member.report().is_some_and(|report| report.staged.is_some())
}

fn is_down(pass: &mut Pass, live: &DatabaseStatus, member: &Member) -> bool {
    let patience = pass.desired.automation.missing_time;
    live.processes_of(&member.id).next().is_none()
        && pass.missing_since(member).is_some_and(|since| pass.has_lasted(since, patience))
}

/// On one pod, as a pod whose second container cannot start is not ready.
fn try_image(pass: &mut Pass, members: &[Member], is_guarded: bool) -> String {
    let rank = |member: &&Member| {
        let is_trying = given(member).is_some_and(|(version, _)| version == pass.desired.version);
        (!can_stage(member), !is_trying, member.class.is_stateful())
    };
    let Some(first) = members.iter().filter(|member| member.report().is_some()).min_by_key(rank) else {
        return "an agent answers".into();
    };
    if is_guarded {
        stage(pass, first);
    }
    await_staging(pass, &[first])
}

fn await_staging(pass: &mut Pass, members: &[&Member]) -> String {
    let (version, step) = (pass.desired.version, STEP.to_string());
    let mut waits = pass.snapshot.cluster.status.waiting_for.iter().flatten();
    let since =
        waits.find(|wait| wait.step == step).and_then(|wait| wait.since.as_ref()).map_or(pass.now, |time| time.0);
    let is_overdue = pass.has_lasted(since, STAGING_PATIENCE);
    // Every pod would say the same of one bad image, so the first speaks for all.
    if let Some((member, (cause, help))) =
        members.iter().find_map(|member| Some((member, staging_fault(pass, member, is_overdue)?)))
    {
        let problem = Problem::new(STEP, Reason::StagingFailed, format!("{version} is not staged, as {cause}"));
        pass.problem(
            pass.at(problem, "Pod", &member.pod_name).help(format!("{help} Until then the version is unchanged.")),
        );
    }
    format!("it is staged on {}", list(members.iter().map(|member| &member.id)))
}

fn staging_fault(pass: &Pass, member: &Member, is_overdue: bool) -> Option<(String, &'static str)> {
    const CORRECT_THE_IMAGE: &str = "Correct spec.mainContainer.imageConfigs, or restore the version.";
    let (report, image) = (member.report()?, wanted_image(pass, member));
    let Some(staged) = &report.staged else {
        return Some((
            "its agent is too old".into(),
            "Restore the version, and roll the pods with any change to their template.",
        ));
    };
    if let Some(fault) = staged.iter().find(|one| one.version == pass.desired.version).and_then(|one| one.fault.clone())
    {
        Some((fault, "Choose an image whose programs run on this node, in the present image."))
    } else if image_of(member.pod?, MAIN_CONTAINER) == Some(&image) {
        Some((format!("image {image} has {}", report.version), CORRECT_THE_IMAGE))
    } else {
        let is_named = super::health::container_fault(member).is_some();
        (is_overdue && !is_named)
            .then(|| (format!("image {image} is still being pulled, or has another version"), CORRECT_THE_IMAGE))
    }
}

fn wanted_image(pass: &Pass, member: &Member) -> String {
    let template = pass.desired.pod_template(member.class).and_then(|template| template.spec.as_ref());
    let main = template.and_then(|spec| spec.containers.iter().find(|container| container.name == MAIN_CONTAINER));
    pass.desired
        .image(pass.desired.version, main.and_then(|main| main.image.as_deref()).filter(|name| !name.is_empty()))
}

/// By the annotation, as admission may rewrite the image itself.
fn given<'a>(member: &Member<'a>) -> Option<(Version, &'a str)> {
    let (version, image) = annotation(&member.live_pod()?.metadata, STAGING_ANNOTATION)?.split_once(' ')?;
    Some((version.parse().ok()?, image))
}

fn stage(pass: &mut Pass, member: &Member) {
    let (version, image) = (pass.desired.version, wanted_image(pass, member));
    let is_being_unstaged =
        given(member).is_some_and(|(given, _)| given != version && given != pass.record.running_version);
    if can_stage(member) && !is_being_unstaged && given(member) != Some((version, &image)) {
        set_image(pass, member, &image, Some(format!("{version} {image}")));
    }
}

fn unstage(pass: &mut Pass, member: &Member) {
    if let Some(image) = member.pod.and_then(|pod| image_of(pod, MAIN_CONTAINER)) {
        set_image(pass, member, image, None);
    }
}

/// The kubelet restarts that container alone.
fn set_image(pass: &mut Pass, member: &Member, image: &str, note: Option<String>) {
    let containers = json!([{"name": SIDECAR_CONTAINER, "image": image}]);
    let patch = json!({"metadata": {"annotations": {STAGING_ANNOTATION: note}}, "spec": {"containers": containers}});
    member.pod.into_iter().for_each(|pod| pass.write(STEP, Write::patch(Verb::PatchContainers, pod, patch.clone())));
}
