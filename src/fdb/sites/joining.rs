//! What must hold before a new site starts its first process.

use serde::{Deserialize, Serialize};

use super::{Note, called, changes, probes};
use crate::fdb::admin::Answer::{self, Failed, NotYet, Refused};
use crate::fdb::changes::{Database, Outcome};
use crate::fdb::safety::require;
use crate::fdb::{Coordinator, DatabaseStatus};

/// A site that is about to start its processes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Newcomer {
    pub name: String,
    /// Set if its manifest has regions.
    pub data_center: Option<String>,
    /// What the DNS names of its pods end with.
    pub dns_suffix: String,
    /// Where one of its processes will listen.
    pub address: Coordinator,
    /// Those of its seed.
    pub coordinators: Vec<Coordinator>,
    pub note: Note,
}

/// Tells names and routes from trust, for a newcomer that no quorum of coordinators has answered.
pub async fn explain_silence(database: &impl Database, newcomer: &Newcomer) -> Answer {
    let faults = probes::faults(database, newcomer.coordinators.iter()).await;
    Failed(match faults.first().filter(|_| 2 * faults.len() >= newcomer.coordinators.len()) {
        Some(fault) => fault.clone(),
        None => "the operator of this site resolves and reaches the coordinators, and they do not admit it".into(),
    })
}

pub async fn check(database: &impl Database, status: &DatabaseStatus, newcomer: &Newcomer) -> Outcome {
    let (sites, listed) = (changes::read(database).await?, status.listed_sites());
    let names = || status.processes.iter().filter_map(|process| process.address.as_ref());
    if let Some(twin) = names().find(|address| address.host.ends_with(&newcomer.dns_suffix)) {
        return Err(Refused(format!("it has a process called {:.253}, as this site's would be", twin.host)));
    }
    // Until the database has regions, it gives data and roles to every process, in whichever data centre.
    if newcomer.data_center.is_some() && status.usable_regions().next().is_none() {
        return Err(NotYet("the database has no regions yet; set them in the manifest of the first site".into()));
    }
    // These run, so it is only this site that does not hear them.
    let is_silent = |one: &&Coordinator| status.unreachable_coordinators.iter().any(|it| it.starts_with(&one.host));
    if let Some(fault) = probes::faults(database, names().filter(is_silent)).await.into_iter().next() {
        return Err(NotYet(fault));
    }
    let ours = || sites.notes.iter().filter(|(name, _)| listed.contains(name.as_str()) && !status.is_official(name));
    ours().try_for_each(|(name, note)| check_trust(name, note, &newcomer.note)).map_err(NotYet)?;
    let asked = ours().map(|(name, _)| name).filter(|name| newcomer.note.deny_list.get(*name) != Some(&true));
    probes::ask(database, &newcomer.name, &newcomer.address, &Vec::from_iter(asked)).await
}

fn check_trust(name: &str, theirs: &Note, own: &Note) -> Result<(), String> {
    let distrusts = |one: &Note, other: &Note| one.trusts.as_ref().is_some_and(|all| !other.serves.is_subset(all));
    let (site, link) = (called(name), "yet; run `kubectl fdb link`");
    require(!distrusts(theirs, own), format!("{site} does not trust this site's CA {link}"))?;
    require(!distrusts(own, theirs), format!("this site does not trust {site} {link}"))?;
    let grace = format!("the applications of {site} have its spec.tls.gracePeriod to trust this site's CA");
    require(theirs.newly_trusts.is_disjoint(&own.serves), grace)
}
