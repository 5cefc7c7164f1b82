//! The first site creates the database with what it has by itself. The others join it, and the rest follows from there.

use super::{is_site, own_names, told, trust};
use crate::cluster::member::Member;
use crate::cluster::names::CREATE_ANNOTATION;
use crate::cluster::plan::{Facts, Gate, Output, TlsState};
use crate::fdb::RedundancyMode::{self, Double, Single, Triple};
use crate::fdb::admin::Request;
use crate::fdb::sites::Note;
use crate::fdb::sites::changes::SiteRequest;
use crate::fdb::sites::joining::Newcomer;
use crate::fdb::{ConnectionString, Coordinator};
use crate::problem::Step;
use crate::reconcile::WaitReason;

/// Whether a site with no seed must wait for one. One of several cannot tell a new database from one that it has lost
/// touch with, so it creates none unasked.
pub fn awaits_seed(facts: &Facts, out: &mut Output) -> bool {
    let (desired, is_asked) = (facts.desired, facts.snapshot.cluster.is_marked(CREATE_ANNOTATION));
    let why = match desired.layout.preferred() {
        _ if desired.spec.failover.is_some() => "spec.failover shows that the database exists already".into(),
        Some(first) if desired.data_center() != Some(&first.id) => {
            format!("the site in {} creates the database", first.id)
        }
        _ if desired.expects_other_sites() && !is_asked => "another site may have the database already".into(),
        _ => return false,
    };
    let message = format!("{why}; run `kubectl fdb link` with every site, and with --create if the database is new");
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

/// `present` is a member that has its pod.
pub fn newcomer(facts: &Facts, tls: &TlsState, seed: &ConnectionString, present: &Member) -> Option<Box<Newcomer>> {
    let (has_regions, uses_tls) = (!facts.desired.layout.regions().is_empty(), facts.record.tls.enabled);
    is_site(facts).then(|| {
        Box::new(Newcomer {
            name: facts.desired.claimant().site,
            data_center: facts.desired.data_center().filter(|_| has_regions).map(Into::into),
            dns_suffix: facts.record.pod_dns_name(facts.names, ""),
            address: Coordinator { host: present.host.clone(), port: present.port(1, uses_tls), tls: uses_tls },
            coordinators: seed.coordinators.clone(),
            note: Note { deny_list: facts.desired.deny_list(), ..trust::note(facts, tls) },
        })
    })
}

/// Tries to reach a site that is joining and has asked for that. One at a time, as a try can take seconds.
pub fn answer_probes(facts: &Facts, gate: &Gate, out: &mut Output) {
    let mut probes = told(facts).into_iter().flat_map(|told| &told.probes);
    let unanswered = probes.find_map(|(newcomer, probe)| {
        Some((newcomer.clone(), own_names(facts.record).into_iter().find(|site| probe.awaits(site))?))
    });
    if let Some((newcomer, site)) = unanswered {
        out.check(Step::MeetSites, gate.target(), Request::Site(SiteRequest::AnswerProbe { newcomer, site }), None);
    }
}
