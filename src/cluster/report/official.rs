//! The official operator's status fields that this one has no use for, kept true for the tools that read them.

use std::collections::BTreeSet;

use crate::api::ClusterStatus;
use crate::api::status::Generations;
use crate::cluster::plan::Plan;
use crate::cluster::record::{Origin, Record};
use crate::cluster::snapshot::Snapshot;
use crate::fdb::{ProcessClass, Version};
use crate::reconcile::WaitReason;

pub fn describe_members(status: &mut ClusterStatus, snapshot: &Snapshot, record: &Record) {
    status.running_version = Some(commonest_version(snapshot).unwrap_or(record.running_version).to_string());
    let servers = |classes: &[ProcessClass]| {
        let members = record.members.iter().filter(|member| classes.contains(&member.class));
        crate::reconcile::listed(BTreeSet::from_iter(members.map(|member| i64::from(member.servers))).into_iter())
    };
    status.storage_servers_per_disk = servers(&[ProcessClass::Storage]);
    status.log_servers_per_disk = servers(&[ProcessClass::Log, ProcessClass::Transaction]);
    let kinds =
        record.members.iter().map(|member| if member.origin == Some(Origin::Split) { "split" } else { "unified" });
    status.image_types = crate::reconcile::listed(BTreeSet::from_iter(kinds).into_iter().map(Into::into));
    status.has_listen_ips_for_all_pods = Some(true);
    (status.has_incorrect_config_map, status.has_incorrect_service_config) = (None, None);
    (status.locks, status.maintenance_mode_info) = (None, None);
}

/// The version that most processes run, or the newer on a tie.
fn commonest_version(snapshot: &Snapshot) -> Option<Version> {
    let runs = snapshot.agents.values().flatten().flat_map(|report| report.running());
    let mut versions: Vec<Version> = runs.filter_map(|run| run.version).collect();
    versions.sort_by_key(|version| (version.protocol(), version.patch));
    versions.chunk_by(|a, b| a == b).max_by_key(|alike| alike.len())?.first().copied()
}

pub fn describe_work(status: &mut ClusterStatus, snapshot: &Snapshot, plan: &Plan) {
    use WaitReason::*;
    let Some(record) = snapshot.readable_record() else { return };
    let (generation, is_ready) = (status.observed_generation, status.is("Ready"));
    let awaits =
        |reasons: &[WaitReason]| generation.filter(|_| plan.waits.iter().any(|wait| reasons.contains(&wait.reason)));
    status.needs_new_coordinators = awaits(&[ChangingCoordinators]).map(|_| true);
    status.generations = Some(Generations {
        reconciled: if is_ready {
            generation
        } else {
            status.generations.as_ref().and_then(|earlier| earlier.reconciled)
        },
        has_extra_listeners: awaits(&[ChangingTransport]),
        has_pending_removal: awaits(&[DeletingMembers]),
        has_unhealthy_process: generation.filter(|_| status.reconciled_process_groups != status.desired_process_groups),
        missing_database_status: generation.filter(|_| !status.is("Available")),
        needs_bounce: awaits(&[ChangingOptions, Upgrading]),
        needs_configuration_change: awaits(&[CreatingDatabase, ConfigureDisabled, Reconfiguring]),
        needs_coordinator_change: awaits(&[ChangingCoordinators]),
        needs_grow: generation.filter(|_| !is_ready && record.is_growing()),
        needs_pod_deletion: awaits(&[UpdatingPods]),
        needs_shrink: awaits(&[RemovingMembers]),
        ..Generations::default()
    });
}
