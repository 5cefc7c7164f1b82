//! Times how long each member has been missing, or on a tainted node. The clocks are kept in status: losing them
//! only delays a replacement.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use crate::api::status::{ProcessGroup, ProcessGroupCondition};
use crate::cluster::member::{Member, node_name};
use crate::cluster::plan::Facts;
use crate::cluster::snapshot::Database;

/// FoundationDB takes 60 s to count a storage server as failed.
pub const GIVING_UP: SignedDuration = SignedDuration::from_secs(75);
/// How long after its start a process may be unknown to the database, or the database be recovering.
pub const JOIN_PATIENCE: SignedDuration = SignedDuration::from_secs(60);
/// Processes drop off the list for a moment around a recovery or a change of coordinators.
const REJOIN_PATIENCE: SignedDuration = SignedDuration::from_secs(20);
const MISSING: &str = "MissingProcesses";
const TAINTED: &str = "NodeTaintDetected";

#[derive(Clone, Copy, Debug, Default)]
pub struct Clocks {
    /// This clock runs only while the database is available without the member, and DNS works.
    pub missing_since: Option<Timestamp>,
    pub tainted_since: Option<Timestamp>,
}

impl Clocks {
    fn read(group: &ProcessGroup) -> Self {
        let since = |kind| {
            let mut conditions = group.process_group_conditions.iter().flatten();
            Timestamp::from_second(conditions.find(|condition| condition.r#type.as_deref() == Some(kind))?.timestamp?)
                .ok()
        };
        Self { missing_since: since(MISSING), tainted_since: since(TAINTED) }
    }

    pub fn conditions(self) -> Vec<ProcessGroupCondition> {
        let condition = |(kind, since): (&str, Option<Timestamp>)| {
            Some(ProcessGroupCondition { r#type: Some(kind.into()), timestamp: Some(since?.as_second()) })
        };
        [(MISSING, self.missing_since), (TAINTED, self.tainted_since)].into_iter().filter_map(condition).collect()
    }
}

pub fn clocks(facts: &Facts, member: &Member) -> Clocks {
    let before = facts.snapshot.cluster.status.member(&member.id).map(Clocks::read).unwrap_or_default();
    let missing_since = match facts.live() {
        _ if !can_tell_absence(facts) || is_in_database(facts, member) => None,
        Some(_) => before.missing_since.or(Some(facts.now)),
        None if matches!(facts.snapshot.database, Database::Awaited) => before.missing_since,
        None => None,
    };
    Clocks { missing_since, tainted_since: taint_patience(facts, member).and(before.tainted_since.or(Some(facts.now))) }
}

/// A member that the database cannot find by name, or that was told to stop, has not failed.
fn can_tell_absence(facts: &Facts) -> bool {
    facts.dns_fault.is_none()
        && !facts.desired.is_stopped()
        && facts.live().is_none_or(|live| !live.processes.is_empty())
}

pub fn is_in_database(facts: &Facts, member: &Member) -> bool {
    can_tell_absence(facts)
        && facts.live().is_some_and(|live| member.is_listed(live))
        && member.report().is_none_or(|report| report.failure().is_none())
}

/// How long the member may stay on its node, by the strictest of the node's taints. `None` if no rule matches one.
pub fn taint_patience(facts: &Facts, member: &Member) -> Option<SignedDuration> {
    let taints = facts.snapshot.taints.get(node_name(member.pod?)?)?;
    taints.iter().filter_map(|taint| facts.desired.automation.patience_for(&taint.key)).min()
}

/// Whether the member's processes have run for a while, and an available database has gone on without them. A short
/// absence is usual around a recovery. `more` lengthens the wait.
pub fn has_been_shut_out(facts: &Facts, member: &Member, more: SignedDuration) -> bool {
    let times = member.running_since().filter(|_| member.is_ready()).zip(facts.clocks(member).missing_since);
    facts.live().is_some_and(|live| !member.is_listed(live))
        && times.is_some_and(|(started, missing)| {
            facts.has_lasted(started, JOIN_PATIENCE + more) && facts.has_lasted(missing, REJOIN_PATIENCE + more)
        })
}

/// Whether the member has been shut out for 30 s more than it takes to be reported as `ProcessMissing`.
pub fn has_long_been_shut_out(facts: &Facts, member: &Member) -> bool {
    facts.live().is_some_and(|live| live.check_lists_processes().is_ok())
        && has_been_shut_out(facts, member, SignedDuration::from_secs(30))
}

/// Whether an available database has gone without the member for long enough to count it as failed.
pub fn has_been_given_up(facts: &Facts, member: &Member) -> bool {
    facts.live().is_some()
        && facts.clocks(member).missing_since.is_some_and(|since| facts.now.duration_since(since) >= GIVING_UP)
}

/// How many zones could fail: the database's own figure, less the losses that it has yet to count.
pub fn spare_zones(facts: &Facts) -> Option<u32> {
    let (live, mut uncounted) = (facts.live()?, BTreeSet::new());
    for member in facts.members.iter().filter(|member| member.has_joined && member.class.holds_data()) {
        // The database lists a process for some seconds after it has ended.
        if facts.clocks(member).missing_since.map_or(!member.works(), |since| !facts.has_lasted(since, GIVING_UP)) {
            uncounted.insert(facts.zone_of(member));
        }
    }
    uncounted.retain(|zone| live.maintenance_zone.as_ref() != Some(zone));
    let spare = live.spare_zones().saturating_sub(uncounted.len().try_into().unwrap_or(u32::MAX));
    Some(if facts.hidden_danger().is_some() { 0 } else { spare })
}
