//! Tells a failure of DNS from a failure of members, so that nothing is replaced for it.

use jiff::SignedDuration;

use super::Pass;
use crate::cluster::member::Member;
use crate::dns::{Failure, Fault};
use crate::problem::{Problem, Reason, Step};

/// A new pod's name takes a moment to appear, and resolvers remember a miss.
const PATIENCE: SignedDuration = SignedDuration::from_secs(40);

pub fn check(pass: &mut Pass) {
    let members = pass.members.clone();
    let mut seen = members.iter().rev().filter_map(|member| Some((member, member.report()?)));
    let Some((member, fault)) =
        seen.find_map(|(member, report)| Some((member, report.dns_faults.iter().find(|fault| counts(pass, fault))?)))
    else {
        return;
    };
    let help = "Check this Kubernetes cluster's DNS. No member is replaced and no coordinator changed for it.";
    pass.problem(
        pass.at(Problem::new(Step::ResolveNames, Reason::DnsFailed, fault), "Pod", &member.pod_name).help(help),
    );
}

/// A coordinator with no pod rightly has no name.
fn counts(pass: &mut Pass, fault: &Fault) -> bool {
    let members = pass.members.clone();
    let named = members.iter().find(|member| member.host == fault.name && member.report().is_some());
    fault.failure != Failure::NoSuchName || named.is_some_and(|member| should_resolve(pass, member))
}

pub fn should_resolve(pass: &mut Pass, member: &Member) -> bool {
    let started = member.pod.and_then(|pod| pod.status.as_ref()?.start_time.as_ref()).map_or(pass.now, |time| time.0);
    pass.has_lasted(started, PATIENCE)
}
