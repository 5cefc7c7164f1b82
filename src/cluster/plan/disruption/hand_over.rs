//! The operator's part in [hand-overs](crate::fdb::hand_over), which agents carry out as their pods end.

use crate::cluster::plan::{Facts, Gate, Output};
use crate::fdb::admin::Request;
use crate::problem::Step;

/// Clears the exclusions of runs that have ended. They exclude nothing, and in a roll each zone clears the last one's.
pub fn clear_ended(facts: &Facts, gate: &Gate, out: &mut Output) {
    let Some(live) = facts.live().filter(|live| live.logs_are_whole && !live.ended_hand_overs.is_empty()) else {
        return;
    };
    if facts.record.roll.is_none() && facts.members.iter().all(|member| member.serves(live) || !member.has_joined) {
        out.check(Step::EndHandOver, gate.target(), Request::ClearHandOvers, None);
    }
}
