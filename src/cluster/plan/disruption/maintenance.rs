//! `resetMaintenanceMode`: ends the maintenance that another tool began, once its restarts are over.

use crate::cluster::member::Member;
use crate::cluster::plan::{Facts, Gate, Intent, Output};
use crate::fdb::ProcessClass;
use crate::fdb::admin::Request;
use crate::problem::Step;

pub fn plan(facts: &Facts, gate: &Gate, out: &mut Output) {
    let Some(live) = facts.live().filter(|_| facts.desired.automation.ends_others_maintenance) else { return };
    let Some(zone) = live.maintenance_zone.clone() else { return };
    let is_covered = |member: &&Member| member.class == ProcessClass::Storage && facts.zone_of(member) == zone;
    // A member's start is that of its earliest process, so that it counts as restarted only once all have.
    let start = |member: &Member| {
        let since = member.report().filter(|_| member.serves(live))?.running().map(|run| run.since).min()?;
        Some((member.id.clone(), since.as_second()))
    };
    if let Some(started) = facts.members.iter().filter(is_covered).map(start).collect::<Option<Vec<_>>>()
        && !started.is_empty()
        && let Ok(permit) = gate.permit(Intent::EndOthersMaintenance)
    {
        let key_prefix = facts.desired.claimant().key_prefix;
        out.ask(Step::EndMaintenance, permit, Request::ResetMaintenance { zone, started, key_prefix }, None);
    }
}
