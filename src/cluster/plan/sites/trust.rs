//! Trust between sites. Each publishes its roots in a ConfigMap, which a person or GitOps gives to the others. The notes
//! in the database only say what has arrived.

use std::collections::BTreeSet;

use super::{Other, is_alone, is_site, note, others};
use crate::cluster::plan::{Facts, Output, TlsState};
use crate::cluster::resources;
use crate::fdb::sites::{Note, called};
use crate::problem::{Problem, Reason, Step};
use crate::tls::rotation::Phase;
use crate::tls::{Accepted, Certificate, Roots};

const STEP: Step = Step::MeetSites;
const RUN_LINK: &str = "Run `kubectl fdb link` with every site.";

fn ids<'a>(roots: impl IntoIterator<Item = &'a Certificate>) -> BTreeSet<String> {
    roots.into_iter().map(Certificate::short_id).collect()
}

/// The part of the note that is about roots. Until every process has the current files, it is true of the last ones too.
pub fn note(facts: &Facts, tls: &TlsState) -> Note {
    let mut serves = ids(tls.active.iter().map(|active| &active.root));
    let mut trusts = facts.active.as_ref().filter(|_| tls.active.is_some()).map(|active| ids(&active.bundle.roots().0));
    if let Some(earlier) = note::stored(facts).filter(|_| !tls.is_loaded && trusts.is_some()) {
        serves.extend(earlier.serves.iter().take(2).cloned());
        trusts.iter_mut().for_each(|all| all.retain(|id| earlier.trusts.as_ref().is_some_and(|it| it.contains(id))));
    }
    let grace_from = facts.active.as_ref().and_then(|active| active.grace_from);
    let is_in_grace = grace_from.is_some_and(|from| !facts.has_lasted(from, facts.desired.tls.grace));
    let is_new = |id: &&String| {
        let had_it =
            |earlier: &Note| earlier.trusts.iter().any(|all| all.contains(*id)) && !earlier.newly_trusts.contains(*id);
        is_in_grace && !note::stored(facts).is_some_and(had_it)
    };
    let newly_trusts = trusts.iter().flatten().filter(is_new).cloned().collect();
    Note { serves, trusts, newly_trusts, ..Note::default() }
}

fn lacks(other: &Other, root: &Certificate) -> bool {
    other.note.and_then(|note| note.trusts.as_ref()).is_some_and(|trusts| !trusts.contains(&root.short_id()))
}

/// Why a certificate under this root cannot be used yet. A site that is away counts, as it could not come back.
pub fn distrust(facts: &Facts, root: &Certificate) -> Option<String> {
    match others(facts) {
        _ if is_alone(facts) => None,
        Ok(others) => {
            Some(format!("{} does not trust the new CA", called(&others.iter().find(|it| lacks(it, root))?.name)))
        }
        Err(why) => Some(why),
    }
}

/// Why the other sites hold up this step of a rotation.
pub fn obstacle(facts: &Facts, phase: Phase, current: Option<&Accepted>, next: &Accepted) -> Option<String> {
    if phase == Phase::SwapLeaves || is_alone(facts) {
        // The old certificate cannot be renewed, so it must not expire during the wait.
        let can_wait = current.is_some_and(|old| old.expires.duration_since(facts.now) > facts.desired.tls.grace);
        let is_new_to =
            |other: &Other| can_wait && other.note.is_some_and(|it| it.newly_trusts.contains(&next.root.short_id()));
        let in_grace = others(facts).into_iter().flatten().find(is_new_to).map(|other| called(&other.name));
        let grace = in_grace
            .map(|site| format!("the applications of {site} have its spec.tls.gracePeriod to trust the new CA"));
        return distrust(facts, &next.root).or(grace);
    }
    let dropped = &ids(&current?.bundle.roots().0) - &ids(&next.bundle.roots().0);
    let needs_them = |other: &&Other| other.note.is_some_and(|note| !note.serves.is_disjoint(&dropped));
    match others(facts) {
        Ok(others) => {
            Some(format!("{} still serves a root that would go", called(&others.iter().find(needs_them)?.name)))
        }
        Err(why) => Some(why),
    }
}

/// Publishes this site's roots, and names the sites whose copy of them is out of date.
pub fn publish(facts: &Facts, out: &mut Output, tls: &TlsState) {
    let Roots(own) = &tls.own_roots;
    if !is_site(facts) || own.is_empty() {
        return;
    }
    let name = facts.names.roots();
    let wanted = resources::config_map(facts.meta.owned(&name), [("ca.crt".into(), tls.own_roots.pem())].into());
    out.ensure(STEP, facts.snapshot.config_maps.get(&name), wanted);

    let current = ids(own
        .iter()
        .chain(facts.active.iter().flat_map(|active| active.bundle.roots().0).collect::<Vec<_>>().iter()));
    let is_withdrawn = |id: &String| {
        let is_of_own_ca = facts.record.tls.own_ca_keys.iter().any(|key| Certificate::id_has_key(id, key));
        is_of_own_ca && !current.contains(id)
    };
    for other in others(facts).into_iter().flatten() {
        let site = called(&other.name);
        if let Some(root) = own.iter().find(|root| lacks(&other, root)) {
            let cause = format!("{site} does not trust this site's root {}, and turns its holders away", root.subject);
            out.problem(facts.at(Problem::new(STEP, Reason::SitesNotLinked, cause), "ConfigMap", &name).help(RUN_LINK));
        } else if other.note.iter().flat_map(|note| note.trusts.iter().flatten()).any(is_withdrawn) {
            let cause = format!("{site} still admits certificates that this site has revoked or replaced");
            let help = format!("{RUN_LINK} It drops them after its spec.tls.gracePeriod.");
            out.problem(facts.at(Problem::new(STEP, Reason::SitesNotLinked, cause), "ConfigMap", &name).help(help));
        }
    }
}
