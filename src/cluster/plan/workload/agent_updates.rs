//! A pod keeps the `fdb-agent` that it was created with. Upgrading the operator recreates no pod; an annotation does.

use crate::cluster::member::Member;
use crate::cluster::names::{MADE_BY_ANNOTATION, UPDATE_AGENTS_ANNOTATION, annotation};
use crate::cluster::plan::{Facts, Output};
use crate::cluster::snapshot::{Cluster, Snapshot};
use crate::fdb::Version;
use crate::problem::{Problem, Reason, Step};

const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

/// A sort key for a version. One that cannot be parsed gives `None`, which is older than all else.
fn rank(version: &str) -> Option<(u32, u32, u32)> {
    version.parse().ok().map(|version: Version| (version.major, version.minor, version.patch))
}

fn made_by(member: &Member) -> Option<(u32, u32, u32)> {
    rank(annotation(&member.pod?.metadata, MADE_BY_ANNOTATION)?)
}

pub fn has_older_agent(member: &Member) -> bool {
    member.pod.is_some() && !member.has_official_pod() && made_by(member) < rank(OWN_VERSION)
}

/// The annotation names a version, so that one which is left in place asks nothing of a later operator.
pub fn wants_newer_agent(snapshot: &Snapshot, member: &Member) -> bool {
    let wanted = annotation(&snapshot.cluster.metadata, UPDATE_AGENTS_ANNOTATION);
    wanted.is_some_and(|wanted| has_older_agent(member) && made_by(member) < rank(wanted))
}

pub fn asks_for_present_agent(cluster: &Cluster) -> bool {
    annotation(&cluster.metadata, UPDATE_AGENTS_ANNOTATION).and_then(rank) >= rank(OWN_VERSION)
}

pub fn check_request(facts: &Facts, out: &mut Output) {
    if annotation(&facts.snapshot.cluster.metadata, UPDATE_AGENTS_ANNOTATION).is_some_and(|text| rank(text).is_none()) {
        let problem = Problem::new(Step::UpdatePods, Reason::FieldNotSupported, "it is ignored, as it is no version");
        let field = format!("metadata.annotations[{UPDATE_AGENTS_ANNOTATION}]");
        out.problem(problem.field(field).help(format!("Set it to {OWN_VERSION}.")));
    }
}
