use crate::api::status::{ProcessGroup, to_microsecond, to_second};
use crate::cluster::member::Member;
use crate::cluster::plan::Plan;
use crate::cluster::record::Stage;
use crate::cluster::snapshot::{Database, Snapshot};
use crate::problem::shorten;
use crate::protocol::Exit;

pub fn groups(snapshot: &Snapshot, plan: &Plan, members: &[Member]) -> Vec<ProcessGroup> {
    let mut groups: Vec<ProcessGroup> = members.iter().map(|member| group(snapshot, plan, member)).collect();
    groups.sort_by(|a, b| a.process_group_id.cmp(&b.process_group_id));
    groups
}

/// A member's entry in status. While its agent is silent, the fields that come from it keep their last values.
fn group(snapshot: &Snapshot, plan: &Plan, member: &Member) -> ProcessGroup {
    let mut group = snapshot.cluster.status.member(&member.id).cloned().unwrap_or_default();
    let is_joined = match &snapshot.database {
        Database::Status(status) if status.available => member.is_listed(status),
        Database::Awaited => group.ready == Some(true),
        _ => false,
    };
    group.process_group_id = Some(member.id.clone());
    group.process_class = Some(member.class.to_string());
    group.addresses = member.live_pod().and(member.ip).map(|ip| vec![ip.to_string()]);
    group.ready = Some((member.is_ready() || member.has_official_pod() && member.works()) && is_joined);
    let removal = member.removal;
    group.removal_cause = removal.map(|removal| removal.cause.to_string());
    group.removal_timestamp = removal.map(|removal| to_second(removal.since));
    group.exclusion_skipped = member.skips_draining().then_some(true);
    group.exclusion_timestamp = if let Some(Stage::Released(at)) = member.stage() { Some(to_second(at)) } else { None };
    if let Some(clocks) = &plan.clocks {
        group.process_group_conditions =
            clocks.get(&member.id).and_then(|clocks| crate::reconcile::listed(clocks.conditions().into_iter()));
    }
    if let Some(startup) = &plan.startup {
        group.starts_last = startup.starts_last.get(&member.id).copied();
    }
    if let Some(report) = member.report() {
        let exit = report.processes.iter().filter_map(|process| process.last_exit.as_ref()).max_by_key(|exit| exit.at);
        let mut serials: Vec<&str> =
            report.running().filter_map(|running| Some(running.tls.as_ref()?.serial.as_str())).collect();
        serials.dedup();
        group.fault_domain = Some(report.zone.clone()).filter(|zone| !zone.is_empty()).or(group.fault_domain);
        group.started_at = report.start.map(|start| to_microsecond(start.at)).or(group.started_at);
        group.restarts = Some(report.processes.iter().map(|process| i64::from(process.restarts)).sum());
        group.last_exit = exit.map(describe);
        group.tls_serial = (!serials.is_empty()).then(|| serials.join(", "));
    }
    group
}

/// A process that exits long after its start raises no problem, so this is the only place in status for the cause.
fn describe(exit: &Exit) -> String {
    let error = exit.stderr.rfind("ERROR").map(|start| format!(": {}", shorten(&exit.stderr[start..], 80)));
    format!("{} at {:.0}{}", exit.how, exit.at, error.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exit_is_told_with_its_error_and_without_earlier_warnings() {
        let told = |stderr: &str| {
            let (at, how) = (jiff::Timestamp::UNIX_EPOCH, "exited with code 20".into());
            describe(&Exit { at, how, stderr: stderr.into(), early: false, arguments: Vec::new() })
        };
        assert_eq!(told("WARNING: a knob"), "exited with code 20 at 1970-01-01T00:00:00Z");
        assert!(told("WARNING: a knob ERROR: Out of memory").ends_with("00Z: ERROR: Out of memory"));
    }
}
