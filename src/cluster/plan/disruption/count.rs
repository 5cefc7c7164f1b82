//! Remembers, during a roll, on which storage servers the database last counted every copy.
//!
//! The database cannot count for 30 s after a recovery, and rolling each zone causes one. Copies are lost only with a
//! storage server, so while the very same ones run and are up to date, the last count still holds.

use jiff::SignedDuration;

use crate::cluster::plan::{Facts, Output};
use crate::cluster::record::Count;
use crate::fdb::{DataState, DatabaseStatus};
use crate::reconcile::Write;

/// Bounds what can have happened while the operator was not looking.
const LIFETIME: SignedDuration = SignedDuration::from_secs(600);

/// The census (a digest of the storage servers) of the last count, if that can still be relied on.
pub fn trusted<'a>(facts: &Facts<'a>) -> Option<&'a str> {
    let count = facts.record.count.as_ref().filter(|count| !is_contradicted(facts, count))?;
    (facts.now.duration_since(count.at).abs() < LIFETIME).then_some(&count.census)
}

fn is_contradicted(facts: &Facts, count: &Count) -> bool {
    facts.live().is_some_and(|live| match live.data {
        DataState::Healing | DataState::MissingData => true,
        // While a zone is being rolled its own servers are missing, so another census proves nothing.
        _ => facts.record.roll.is_none() && live.counted_census().is_some_and(|census| census != count.census),
    })
}

pub fn drop_if_void(facts: &Facts, out: &mut Output, has_pods_to_roll: bool) {
    if facts.record.count.as_ref().is_some_and(|count| !has_pods_to_roll || is_contradicted(facts, count)) {
        out.edit_record(|record| record.count = None);
    }
}

/// A write that records a fresh count, if one is needed. Send it only once `fdb-admin` finds every storage server up.
pub fn renewal(facts: &Facts, live: &DatabaseStatus) -> Option<Write> {
    let census = live.counted_census().filter(|census| trusted(facts) != Some(census))?;
    Some(facts.record_edit(|record| record.count = Some(Count { census: census.into(), at: facts.now })))
}
