//! Tells a failure of DNS from a failure of members, so that nothing is replaced for it.

use jiff::SignedDuration;

use crate::cluster::member::Member;
use crate::cluster::plan::Facts;
use crate::dns::{Failure, Fault};
use crate::problem::{Problem, Reason, Step};

/// A new pod's name takes a moment to appear, and resolvers remember a miss.
const PATIENCE: SignedDuration = SignedDuration::from_secs(40);

pub fn fault(facts: &Facts) -> Option<Problem> {
    let mut seen = facts.members.iter().rev().filter_map(|member| Some((member, member.report()?)));
    let (member, fault) =
        seen.find_map(|(member, report)| Some((member, report.dns_faults.iter().find(|fault| counts(facts, fault))?)))?;
    let help = "Check this Kubernetes cluster's DNS. No member is replaced and no coordinator changed for it.";
    Some(facts.at(Problem::new(Step::ResolveNames, Reason::DnsFailed, fault), "Pod", &member.pod_name).help(help))
}

/// Whether a failed lookup is the fault of DNS. A coordinator with no pod rightly has no name.
fn counts(facts: &Facts, fault: &Fault) -> bool {
    let named = facts.members.iter().find(|member| member.host == fault.name && member.report().is_some());
    // Another site's DNS may have gone with that site, which must not hold up repairs here.
    let is_ours = facts.record.site.is_none() || facts.members.iter().any(|member| member.host == fault.name);
    is_ours && fault.failure != Failure::NoSuchName || named.is_some_and(|member| should_resolve(facts, member))
}

pub fn should_resolve(facts: &Facts, member: &Member) -> bool {
    let started = member.pod.and_then(|pod| pod.status.as_ref()?.start_time.as_ref()).map_or(facts.now, |time| time.0);
    facts.has_lasted(started, PATIENCE)
}
