//! The steps of a *site*: one of the resources that run a database together, each under an operator of its own.

pub mod coordinators;
pub mod failover;
pub mod founding;
pub mod lock;
pub mod note;
pub mod quorum;
pub mod regions;
pub mod trust;
pub mod upgrade;

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use crate::cluster::plan::{Facts, Output};
use crate::cluster::record::Record;
use crate::cluster::site_record::SiteRecord;
use crate::fdb::safety::Check;
use crate::fdb::sites::{Note, Sites, called};

/// A new cluster controller lists no process until each has registered again, and a roll can take a whole site.
const ABSENCE_PATIENCE: SignedDuration = SignedDuration::from_secs(60);
const TIME_TO_READ_NOTES: SignedDuration = SignedDuration::from_secs(20);

pub fn is_site(facts: &Facts) -> bool {
    facts.record.site.is_some()
}

/// The ID prefixes of this site's members: more than one while the prefix is being changed.
pub fn own_names(record: &Record) -> BTreeSet<String> {
    let of_members = record.members.iter().map(|member| record.prefix_of(member.class, member.index));
    of_members.chain([&record.id_prefix]).map(|prefix| prefix.clone().unwrap_or_default()).collect()
}

/// What the sites have told each other. `None` unless the database is available, and that could be read.
fn told<'a>(facts: &Facts<'a>) -> Option<&'a Sites> {
    facts.live()?.sites.as_ref()
}

fn edit(out: &mut Output, change: impl Fn(&mut SiteRecord)) {
    out.edit_record(|record| record.site.iter_mut().for_each(&change));
}

pub struct Other<'a> {
    pub name: String,
    /// `None` while the official operator has a process of the site.
    pub note: Option<&'a Note>,
    /// The database has long listed none of its processes.
    pub is_away: bool,
}

/// The other sites, without those that `lockOptions.denyList` bars. The error says why they are not known.
fn others<'a>(facts: &Facts<'a>) -> Result<Vec<Other<'a>>, String> {
    let (live, told) = facts.live().zip(told(facts)).ok_or("the other sites' notes have not been read")?;
    let (listed, own) = (live.listed_sites(), own_names(facts.record));
    let known = facts.record.site.as_ref().and_then(|site| site.others.as_ref());
    let mut names = listed.clone();
    names.extend(told.notes.keys().map(String::as_str));
    names.retain(|name| !own.contains(*name) && !facts.desired.bars(name) && !is_earlier_name(facts.record, name));
    let other = |name: &str| {
        let away_since = known.and_then(|known| *known.get(name)?).filter(|_| !listed.contains(name));
        let is_away = away_since.is_some_and(|since| facts.has_lasted(since, ABSENCE_PATIENCE));
        Other { name: name.into(), note: told.notes.get(name).filter(|_| !live.is_official(name)), is_away }
    };
    Ok(names.into_iter().map(other).collect())
}

fn is_earlier_name(record: &Record, name: &str) -> bool {
    record.earlier_prefixes.iter().any(|earlier| earlier.prefix.as_deref().unwrap_or_default() == name)
}

/// Whether no other site is known to run the database. A barred one counts for as long as its processes run.
pub fn is_alone(facts: &Facts) -> bool {
    let known = facts.record.site.as_ref().map(|site| site.others.as_ref());
    known.is_none_or(|others| others.is_some_and(BTreeMap::is_empty) && !super::guest::is_shared(facts))
}

/// Records which other sites there are, and since when each has been away.
pub fn take_roll_call(facts: &Facts, out: &mut Output) {
    let (Some(site), Ok(others)) = (&facts.record.site, others(facts)) else { return };
    let Some(live) = facts.live().filter(|live| live.check_lists_processes().is_ok()) else { return };
    let listed = live.listed_sites();
    let away_since = |name: &String| {
        let earlier = site.others.as_ref().and_then(|known| *known.get(name)?);
        (!listed.contains(name.as_str())).then(|| earlier.unwrap_or(facts.now))
    };
    let present = BTreeMap::from_iter(others.iter().map(|other| (other.name.clone(), away_since(&other.name))));
    edit(out, |site| site.others = Some(present.clone()));
}

/// Whether every site is to stop or go, and has had the time to learn that of the others. With `must_be_deleted`, a site
/// that merely stops does not count.
pub fn are_all_leaving(facts: &Facts, out: &mut Output, must_be_deleted: bool) -> bool {
    let is_leaving = |note: Option<&Note>| note.is_some_and(|it| it.is_leaving && (it.is_deleted || !must_be_deleted));
    let earlier = facts.record.site.as_ref().and_then(|site| site.all_leaving);
    let earlier = earlier.filter(|(_, are_deleted)| *are_deleted || !must_be_deleted).map(|(since, _)| since);
    let since = match others(facts) {
        Ok(others) if !others.is_empty() && others.iter().all(|other| is_leaving(other.note)) => {
            earlier.or(is_leaving(note::stored(facts)).then_some(facts.now))
        }
        Ok(_) => None,
        Err(_) => earlier,
    };
    edit(out, |site| site.all_leaving = since.map(|since| (since, must_be_deleted)));
    since.is_some_and(|since| facts.has_lasted(since, TIME_TO_READ_NOTES))
}

/// Checks that every other site has left a note. Otherwise the database is left to the official operator.
pub fn check_all_are_ours(facts: &Facts) -> Check {
    if is_alone(facts) {
        return Ok(());
    }
    match others(facts)?.iter().find(|other| other.note.is_none()) {
        Some(other) => Err(format!("{} has left no note, and may run the official operator", called(&other.name))),
        None => Ok(()),
    }
}

/// Checks that the sites which are not away all want what this one does, so that a manifest that is behind undoes nothing.
pub fn check_agreed(facts: &Facts) -> Check {
    if is_alone(facts) {
        return Ok(());
    }
    check_all_are_ours(facts)?;
    let wants = facts.desired.shared_digest();
    match others(facts)?.iter().find(|other| !other.is_away && other.note.is_some_and(|note| note.wants != wants)) {
        Some(other) => Err(format!(
            "{} has another databaseConfiguration, coordinatorSelection or lockKeyPrefix",
            called(&other.name)
        )),
        None => Ok(()),
    }
}
