//! Warns of volumes that fill up, and gets a database off those that are full and cannot grow.
//!
//! FoundationDB stops transactions while it still has a reserve of 5%, and among them those that add a storage server.
//! So no successor can take over until the reserve is lowered. That is done only once the successors run, as
//! applications then write into the reserve too, and is undone when the full members have gone.

use std::sync::Arc;

use crate::cluster::desired::Desired;
use crate::cluster::member::{self, Member, list};
use crate::cluster::plan::{Facts, Output};
use crate::cluster::record::{Cause, Record};
use crate::cluster::snapshot::Snapshot;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{LOW_SPACE_PERCENT, Orders, option_name};

/// A fifth and a tenth of the defaults. The larger of the two is the reserve.
const LOWER_RESERVE: [(&str, &str); 2] =
    [("knob_min_available_space_ratio", "0.01"), ("knob_min_available_space", "10000000")];

pub const WAY_OUT: &str = "Raise the size in volumeClaimTemplate. Claims grow in place if their storage class allows \
    it, and otherwise their members are replaced, even while the database is out of space.";

pub fn is_low(member: &Member) -> bool {
    member.report().is_some_and(|report| report.low_on_space)
}

pub fn is_out_of_space(snapshot: &Snapshot) -> bool {
    snapshot.status().is_some_and(|status| status.is_out_of_space)
}

/// Members that are short of room are drained together, or the data of each would be moved to the others.
pub fn leaves_at_once(facts: &Facts, member: &Member) -> bool {
    let options = facts.desired.spec.automation_options.as_ref();
    member.class.holds_data()
        && is_low(member)
        && options.is_none_or(|options| options.max_concurrent_replacements.is_none())
}

/// The options that lower the reserve, without any that the user has set.
fn knobs(arguments: &[String]) -> impl Iterator<Item = String> {
    let unset = LOWER_RESERVE.iter().filter(move |(name, _)| !arguments.iter().any(|it| option_name(it) == *name));
    unset.map(|(name, value)| format!("--{name}={value}"))
}

fn needs_lower_reserve(snapshot: &Snapshot, record: &Record, desired: &Desired) -> bool {
    if record.members.iter().all(|member| member.stays()) {
        return false;
    }
    let members = member::members(snapshot, record);
    let leaving =
        || members.iter().filter(|member| member.class.holds_data() && !member.stays() && !member.is_released());
    let orders: Orders = snapshot.document(&snapshot.names().orders()).unwrap_or_default();
    let is_lowered = orders.members.values().any(|own| {
        let wanted = desired.arguments.get(&own.class);
        wanted.is_some_and(|wanted| knobs(wanted).any(|knob| orders.arguments_of(own).contains(&knob)))
    });
    if is_lowered {
        return leaving().any(|member| is_low(member) || member.has_joined && member.report().is_none());
    }
    let has_successors = |full: &Member| {
        let mut newcomers =
            members.iter().filter(|other| other.class == full.class && other.stays() && !other.has_joined);
        let has_room =
            |other: &Member| other.class == full.class && other.stays() && other.is_ready() && !is_low(other);
        full.removal.is_some_and(|removal| removal.cause != Cause::ScaledDown)
            && members.iter().any(has_room)
            && newcomers.all(Member::is_ready)
            && record.count(full.class) >= desired.count(full.class)
    };
    let mut full = leaving().filter(|member| is_low(member)).peekable();
    is_out_of_space(snapshot) && full.peek().is_some() && full.all(has_successors)
}

/// What the spec asks for, with the lower reserve among its options for as long as that is needed.
pub fn with_room_to_move(snapshot: &Snapshot, record: &Record, desired: Arc<Desired>) -> Arc<Desired> {
    let copy = needs_lower_reserve(snapshot, record, &desired)
        .then(|| Desired::new(snapshot.names(), &desired.spec, &mut Vec::new()));
    let Some(mut lowered) = copy.flatten() else { return desired };
    // Every class gets the knobs, as the ratekeeper, which applies them, can be on any process.
    for arguments in lowered.arguments.values_mut() {
        let added = Vec::from_iter(knobs(arguments));
        arguments.extend(added);
    }
    Arc::new(lowered)
}

pub fn warn(facts: &Facts, out: &mut Output) {
    let low = facts.members.iter().filter(|member| member.class.is_stateful() && is_low(member));
    let (holders, coordinators): (Vec<&Member>, Vec<&Member>) = low.partition(|member| member.class.holds_data());
    for (low, harm) in
        [(holders, "at 5% FoundationDB stops writes"), (coordinators, "a coordinator that cannot write fails")]
    {
        let ids = list(low.iter().map(|member| &member.id));
        if !ids.is_empty() {
            let cause = format!("under {LOW_SPACE_PERCENT}% is free on the volumes of {ids}, and {harm}");
            out.problem(Problem::new(Step::GrowVolumes, Reason::DiskNearlyFull, cause).help(WAY_OUT));
        }
    }
}
