//! `resetMaintenanceMode`: ends the maintenance that another tool began, once its restarts are over.

use super::Pass;
use super::tls::TlsState;
use crate::cluster::member::Member;
use crate::fdb::ProcessClass;
use crate::fdb::admin::Request;
use crate::problem::Step;

pub fn plan(pass: &mut Pass, tls: &TlsState) {
    let is_free = pass.desired.automation.ends_others_maintenance && pass.record.roll.is_none();
    let Some(live) = pass.live().filter(|_| is_free) else { return };
    let Some(zone) = live.maintenance_zone.clone() else { return };
    let is_covered = |member: &&Member| member.class == ProcessClass::Storage && pass.zone_of(member) == zone;
    // By the first of its processes to start, so that all have restarted.
    let start = |member: &Member| {
        let since = member.report().filter(|_| member.serves(live))?.running().map(|run| run.since).min()?;
        Some((member.id.clone(), since.as_second()))
    };
    if let Some(started) = pass.members.iter().filter(is_covered).map(start).collect() {
        pass.ask(Step::EndMaintenance, tls, Request::ResetMaintenance { zone, started }, None);
    }
}
