//! Times how long each member has been missing, or on a tainted node. The clocks are kept in status: losing them
//! only delays a replacement.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::Pass;
use crate::api::status::{ProcessGroup, ProcessGroupCondition};
use crate::api::support;
use crate::cluster::member::{Member, node_name};
use crate::cluster::snapshot::Database;
use crate::problem::Reason;

/// FoundationDB takes 60 s to count a storage server as failed.
pub const GIVING_UP: SignedDuration = SignedDuration::from_secs(75);
const LONGEST_ABSENCE: SignedDuration = SignedDuration::from_secs(30);
const MISSING: &str = "MissingProcesses";
const TAINTED: &str = "NodeTaintDetected";

#[derive(Clone, Copy, Debug, Default)]
pub struct Clocks {
    /// It runs only while the database is available without the member, and DNS works.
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

pub fn watch(pass: &mut Pass) -> BTreeMap<String, Clocks> {
    if pass.desired.automation.heeds_taints() && pass.snapshot.settings.is_confined {
        let field = "automationOptions.replacements.taintReplacementOptions";
        pass.problem(support::ignored(field, "it is ignored, as an operator for one namespace cannot read nodes"));
    }
    let is_excused = pass.has_problem(Reason::DnsFailed) || pass.desired.is_stopped();
    let mut all = BTreeMap::new();
    for member in pass.members.clone().iter() {
        let before = pass.snapshot.cluster.status.member(&member.id).map(Clocks::read).unwrap_or_default();
        let missing_since = match pass.live() {
            _ if is_excused => None,
            Some(live) if live.processes.is_empty() => None,
            Some(live) if member.is_listed(live) && member.report().is_none_or(|report| report.failure().is_none()) => {
                pass.next.entry(member).into_iter().for_each(|entry| entry.has_joined = true);
                None
            }
            Some(_) => before.missing_since.or(Some(pass.now)),
            None if matches!(pass.snapshot.database, Database::Awaited) => before.missing_since,
            None => None,
        };
        let tainted_since = taint_patience(pass, member).and(before.tainted_since.or(Some(pass.now)));
        all.insert(member.id.clone(), Clocks { missing_since, tainted_since });
    }
    all
}

/// The shortest that the taints of its node allow.
pub fn taint_patience(pass: &Pass, member: &Member) -> Option<SignedDuration> {
    let taints = pass.snapshot.taints.get(node_name(member.pod?)?)?;
    taints.iter().filter_map(|taint| pass.desired.automation.patience_for(&taint.key)).min()
}

/// It runs, and an available database has gone on without it. A short absence is usual around a recovery.
pub fn has_long_been_shut_out(pass: &Pass, member: &Member) -> bool {
    let told_since = || {
        let (reason, object) = (Reason::ProcessMissing.to_string(), format!("Pod/{}", member.pod_name));
        let mut told = pass.snapshot.cluster.status.problems.iter().flatten();
        told.find(|told| told.reason == reason && told.object.as_ref() == Some(&object))?.since.as_ref()
    };
    pass.live().is_some_and(|live| live.check_lists_processes().is_ok() && !member.is_listed(live))
        && told_since().is_some_and(|since| pass.now.duration_since(since.0) >= LONGEST_ABSENCE)
}

/// An available database has gone without it for long enough to count it as failed.
pub fn has_been_given_up(pass: &Pass, member: &Member) -> bool {
    pass.live().is_some() && pass.missing_since(member).is_some_and(|since| pass.now.duration_since(since) >= GIVING_UP)
}

/// The database's own figure, less the losses that it has yet to count.
pub fn spare_zones(pass: &mut Pass) -> Option<u32> {
    let (live, members) = (pass.live()?, pass.members.clone());
    let mut uncounted = BTreeSet::new();
    for member in members.iter().filter(|member| member.has_joined && member.class.holds_data()) {
        // The database lists a process for some seconds after it has ended.
        if pass.missing_since(member).map_or(!member.works(), |since| !pass.has_lasted(since, GIVING_UP)) {
            uncounted.insert(pass.zone_of(member));
        }
    }
    uncounted.retain(|zone| live.maintenance_zone.as_ref() != Some(zone));
    let spare = live.spare_zones().saturating_sub(uncounted.len().try_into().unwrap_or(u32::MAX));
    Some(if pass.hidden_danger().is_some() { 0 } else { spare })
}
