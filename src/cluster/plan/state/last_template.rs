//! A pod that is lost is made from the last template that worked, until the new one has. So a bad template reaches
//! only the zone that a roll tries it on, and members that were down anyway.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use crate::api::automation::BatchMode;
use crate::cluster::desired::Desired;
use crate::cluster::member::{self, Member};
use crate::cluster::names::{INPUTS_ANNOTATION, annotation};
use crate::cluster::plan::{Facts, health, last_valid, pods};
use crate::cluster::record::Record;
use crate::cluster::resources::pod::PodBuilder;
use crate::cluster::snapshot::Snapshot;
use crate::fdb::{ProcessClass, Version};
use crate::problem::Problem;

const SPEC_KEY: &str = "worked.json";
const VERSION_KEY: &str = "worked-version";
/// A pod that has not come up within this time has a fault, even if Kubernetes names none.
pub const START_PATIENCE: SignedDuration = SignedDuration::from_secs(60);

/// All that pods were made from when they last worked.
pub struct LastTemplate {
    pub desired: Desired,
    /// The current record, with the version that ran when the template last worked.
    record: Record,
}

impl LastTemplate {
    /// `None` if none is stored, if it is the same as `desired`, or if it is from another minor version.
    pub fn read(snapshot: &Snapshot, desired: &Desired, record: &Record) -> Option<Self> {
        let text = last_valid::entry(snapshot, SPEC_KEY)?;
        let version: Version = last_valid::entry(snapshot, VERSION_KEY)?.parse().ok()?;
        let running = record.running_version;
        if version.protocol() != running.protocol() || (text, version) == (&desired.spec_json, running) {
            return None;
        }
        let desired = Desired::new(snapshot.names(), &last_valid::parse(snapshot, text)?, &mut Vec::new())?;
        Some(Self { desired, record: Record { running_version: version, ..record.clone() } })
    }

    pub fn builder<'a>(&'a self, present: PodBuilder<'a>) -> PodBuilder<'a> {
        PodBuilder { desired: &self.desired, record: &self.record, ..present }
    }
}

/// The entries to store beside the last valid spec. A stop clears them, as it is the way to give every pod an edit.
pub fn entries(facts: &Facts) -> Vec<(String, String)> {
    let is_well = |member: &Member| !facts.has_outdated_pod(member) && facts.serves(member);
    let classes = || BTreeSet::from_iter(facts.members.iter().map(|member| member.class)).into_iter();
    let version = facts.record.running_version.to_string();
    let stored = [SPEC_KEY, VERSION_KEY].map(|key| last_valid::entry(facts.snapshot, key));
    if facts.desired.is_stopped()
        && facts.snapshot.pods.is_empty()
        && facts.last_template.as_ref().is_some_and(|last| differs(facts, last))
    {
        Vec::new()
    } else if stored == [Some(&*facts.desired.spec_json), Some(&*version)]
        || facts.last_template.as_ref().is_some_and(|last| !differs(facts, last))
        || facts.members.iter().all(is_well)
        || classes().all(|class| has_worked(facts, class))
    {
        vec![(SPEC_KEY.into(), facts.desired.spec_json.clone()), (VERSION_KEY.into(), version)]
    } else {
        let kept = [SPEC_KEY, VERSION_KEY].into_iter().zip(stored);
        kept.filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned()))).collect()
    }
}

fn differs(facts: &Facts, last: &LastTemplate) -> bool {
    facts.members.iter().any(|member| differs_for(facts, last, member))
}

fn differs_for(facts: &Facts, last: &LastTemplate, member: &Member) -> bool {
    last.builder(pods::builder(facts, member)).inputs_digest() != pods::builder(facts, member).inputs_digest()
}

/// The members, of any class, whose pods are from the current template of `class`.
fn on_template_of<'a, 'b>(facts: &'b Facts<'a>, class: ProcessClass) -> impl Iterator<Item = &'b Member<'a>> {
    facts.members.iter().filter(move |member| {
        member.pod.is_some()
            && !facts.has_outdated_pod(member)
            && facts.desired.templates(member.class).pod_json == facts.desired.templates(class).pod_json
    })
}

/// A template is trusted once a pod of it has run for 30 s, is in the database, and has nothing wrong with it.
pub fn has_worked(facts: &Facts, class: ProcessClass) -> bool {
    on_template_of(facts, class).any(|member| {
        member.report().is_some_and(|report| report.is_stable())
            && facts.serves(member)
            && health::flaw(member).is_none()
    })
}

/// Why the pods that a roll has already made do not vouch for their template yet.
pub fn doubt(facts: &Facts) -> Option<String> {
    let is_unproven =
        |member: &&Member| member.has_joined && !facts.has_outdated_pod(member) && !has_worked(facts, member.class);
    let member = facts.members.iter().find(is_unproven)?;
    Some(match health::flaw(member).filter(|_| member.report().is_some_and(|report| report.is_stable())) {
        Some(flaw) => format!("the new pod of {} has a fault ({})", member.id, flaw.message()),
        None => "the first new pods have not run for 30 s yet".into(),
    })
}

/// The last template that worked, if a lost pod of this member should be created from that and not from the spec.
fn fallback<'b>(facts: &'b Facts, member: &Member) -> Option<&'b LastTemplate> {
    let has_joined = member.has_joined || facts.live().is_some_and(|live| member.is_listed(live));
    let last = facts.last_template.as_ref().filter(|_| has_joined)?;
    let is_tried_here = match facts.desired.automation.deletion_mode {
        BatchMode::All => true,
        // With no roll, deleting a pod is how the user tries the edit.
        BatchMode::None => {
            facts.members.iter().all(|other| other.id == member.id || !other.has_joined || other.works())
        }
        _ => facts.record.roll.as_ref().is_some_and(|roll| roll.zone == facts.zone_of(member)),
    };
    let is_refused = facts.snapshot.admission.refuses_last_template.contains(&member.id);
    let takes_new = is_refused || is_tried_here || has_worked(facts, member.class);
    (differs_for(facts, last, member) && (!takes_new || !facts.snapshot.admission.refusals.is_empty())).then_some(last)
}

/// The builder for the member's next pod: from the last template that worked, or else from the spec.
pub fn builder<'a>(facts: &'a Facts, member: &'a Member) -> PodBuilder<'a> {
    match fallback(facts, member).filter(|_| !member.tries_template || !facts.snapshot.admission.refusals.is_empty()) {
        Some(last) => last.builder(pods::builder(facts, member)),
        None => pods::builder(facts, member),
    }
}

/// Whether the member's pod is from the last template that worked, and a repair would use that again.
pub fn runs_last_template(facts: &Facts, member: &Member) -> bool {
    let made_from = member.pod.and_then(|pod| annotation(&pod.metadata, INPUTS_ANNOTATION));
    fallback(facts, member)
        .is_some_and(|last| made_from == Some(&last.builder(pods::builder(facts, member)).inputs_digest()))
}

fn is_failing(facts: &Facts, member: &Member) -> bool {
    let Some(pod) = member.pod.filter(|pod| pod.metadata.deletion_timestamp.is_none()) else { return false };
    let age = facts.now.duration_since(facts.created_at(&pod.metadata));
    match member.report() {
        // A pod that ended this soon was refused by the kubelet. A later eviction says nothing of its template.
        _ if !member::is_live(pod) => age < pods::SHORTEST_POD_LIFE,
        Some(report) => {
            report.failure().is_some()
                || report.problems.iter().any(Problem::is_error)
                || age >= START_PATIENCE && !report.is_ready()
                || report.is_ready() && pods::serves_nothing(facts, member)
        }
        None => health::container_fault(member).is_some() || age >= START_PATIENCE,
    }
}

/// Whether the edit may be the cure of a member that fails on the last template. Until a pod of the new one works, only
/// one zone tries it, as every pod can be slow to come up after an outage.
pub fn may_be_cured(facts: &Facts, member: &Member) -> bool {
    let tried = || on_template_of(facts, member.class);
    let fails_too = tried().any(|other| is_failing(facts, other) || other.unschedulable().is_some());
    let mut trying = tried().chain(facts.members.iter().filter(|other| other.tries_template));
    let has_turn = trying.all(|other| facts.zone_of(other) == facts.zone_of(member));
    member.tries_template || is_failing(facts, member) && (!fails_too && has_turn || tried().any(Member::works))
}
