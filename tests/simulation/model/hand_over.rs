//! What an agent does when its pod ends, with the real agent's checks and times.

use std::collections::BTreeSet;

use fdb_operator::fdb::hand_over::{LONGEST_OUTAGE, TO_MOVE, run_id, zone_prefix};

use super::agent::Agent;
use super::world::World;

impl Agent {
    pub fn run_id(&self) -> Option<String> {
        Some(run_id(&self.report.zone, &self.report.member, 1, self.report.running().next()?.since))
    }
}

impl World {
    /// Whether the agent of a pod that is ending still keeps its processes.
    pub fn is_handing_over(&mut self, pod: &str) -> bool {
        let Some(agent) = self.agents.get(pod).filter(|agent| agent.may_hand_over() && agent.report.can_start) else {
            return false;
        };
        let Some(run) = agent.run_id().filter(|_| self.database.up.contains(&agent.report.member)) else {
            return false;
        };
        let (zone, status) = (&agent.report.zone, self.fresh_status());
        let digests = Vec::from_iter(agent.report.running().take(1).map(|running| running.command_digest.clone()));
        if status.has_handed_over(&digests) {
            return false;
        }
        if let Some(since) = agent.handing_over_since {
            let patience = if status.available { TO_MOVE } else { LONGEST_OUTAGE };
            return status.quorum_reachable && self.seconds_since(since) < patience.as_secs() as i64;
        }
        let runs = &mut self.database.excluded_runs;
        let of_others = BTreeSet::from_iter(runs.iter().filter(|run| !run.starts_with(&zone_prefix(zone))).cloned());
        if status.check_can_hand_over(zone, &digests).and_then(|()| status.check_have_ended(&of_others)).is_err() {
            return false;
        }
        runs.retain(|run| !of_others.contains(run));
        runs.insert(run);
        self.agents.get_mut(pod).unwrap().handing_over_since = Some(self.now);
        self.check_hand_overs();
        true
    }

    fn check_hand_overs(&self) {
        let is_excluded = |agent: &&Agent| agent.run_id().is_some_and(|run| self.database.excluded_runs.contains(&run));
        let zones = BTreeSet::from_iter(self.agents.values().filter(is_excluded).map(|agent| &agent.report.zone));
        assert!(zones.len() <= 1, "rule 3: {zones:?} hand over together");
    }
}
