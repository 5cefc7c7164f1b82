//! The first site creates the database with what it has by itself. The others join it, and the rest follows from there.

use super::{is_site, trust};
use crate::cluster::names::{CREATE_ANNOTATION, annotation};
use crate::cluster::plan::{Facts, Output, TlsState};
use crate::fdb::RedundancyMode::{self, Double, Single, Triple};
use crate::fdb::sites::changes::Newcomer;
use crate::problem::Step;
use crate::reconcile::WaitReason;

/// Whether a site with no seed must wait for one. One of several cannot tell a new database from one that it has lost
/// touch with, so it creates none unasked.
pub fn awaits_seed(facts: &Facts, out: &mut Output) -> bool {
    let (desired, metadata) = (facts.desired, &facts.snapshot.cluster.metadata);
    let is_asked = annotation(metadata, CREATE_ANNOTATION).is_some_and(|uid| metadata.uid.as_deref() == Some(uid));
    let why = match desired.layout.preferred() {
        _ if desired.spec.failover.is_some() => "spec.failover shows that the database exists already".into(),
        Some(first) if desired.data_center() != Some(&first.id) => {
            format!("the site in {} creates the database", first.id)
        }
        _ if desired.expects_other_sites() && !is_asked => "another site may have the database already".into(),
        _ => return false,
    };
    let message = format!("{why}; run `kubectl fdb link` with every site");
    out.wait(Step::JoinDatabase, WaitReason::WaitingForSites, message);
    true
}

/// The redundancy to create the database with, given how many zones have volumes. One hall or zone cannot meet the spec's.
pub fn redundancy(facts: &Facts, zones: usize) -> RedundancyMode {
    let wanted = facts.desired.configuration.redundancy;
    if !is_site(facts) || !facts.desired.layout.regions().is_empty() {
        return wanted;
    }
    let can_be_met = |mode: &RedundancyMode| mode.coordinators() <= zones.min(wanted.coordinators());
    [Triple, Double].into_iter().find(can_be_met).unwrap_or(Single)
}

pub fn newcomer(facts: &Facts, tls: &TlsState) -> Option<Newcomer> {
    let has_regions = !facts.desired.layout.regions().is_empty();
    is_site(facts).then(|| Newcomer {
        data_center: facts.desired.data_center().filter(|_| has_regions).map(Into::into),
        dns_suffix: facts.record.pod_dns_name(facts.names, ""),
        note: trust::note(facts, tls),
    })
}
