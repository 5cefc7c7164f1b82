//! Remembers, during a roll, on which storage servers the database last counted every copy.
//!
//! It cannot count for 30 s after a recovery, and each zone's turn causes one. Copies are lost only with a storage
//! server, so while the very same ones run and are up to date, the last count still holds.

use jiff::SignedDuration;

use super::Pass;
use crate::cluster::action::Write;
use crate::cluster::record::Count;
use crate::fdb::{DataState, DatabaseStatus};

/// Bounds what can have happened while the operator was not looking.
const LIFETIME: SignedDuration = SignedDuration::from_secs(600);

/// The census of a count that can still be relied on.
pub fn trusted<'a>(pass: &Pass<'a>) -> Option<&'a str> {
    let count = pass.record.count.as_ref().filter(|count| pass.next.count.as_ref() == Some(count))?;
    (pass.now.duration_since(count.at).abs() < LIFETIME).then_some(&count.census)
}

pub fn drop_if_void(pass: &mut Pass, has_pods_to_roll: bool) {
    let Some(count) = &pass.record.count else { return };
    let is_contradicted = |live: &DatabaseStatus| match live.data {
        DataState::Healing | DataState::MissingData => true,
        // During a turn, the zone's own servers are missing.
        _ => pass.record.roll.is_none() && live.counted_census().is_some_and(|census| census != count.census),
    };
    if !has_pods_to_roll || pass.live().is_some_and(is_contradicted) {
        pass.next.count = None;
    }
}

/// To follow `fdb-admin`'s word that every storage server runs.
pub fn renewal(pass: &Pass, live: &DatabaseStatus) -> Option<Write> {
    let census = live.counted_census().filter(|census| trusted(pass) != Some(census))?;
    Some(pass.record_edit(|record| record.count = Some(Count { census: census.into(), at: pass.now })))
}
