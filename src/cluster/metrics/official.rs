//! The official operator's metrics, for the dashboards and alerts that read them.

use std::collections::BTreeMap;

use crate::api::ClusterStatus;
use crate::api::status::ProcessGroup;
use crate::cluster::snapshot::Cluster;
use crate::exposition::Scope;
use crate::fdb::figures::Figures;

/// The official operator's process group conditions that this one has too. Each is served even at 0.
const CONDITIONS: [&str; 3] = ["Ready", "MissingProcesses", "NodeTaintDetected"];

pub struct Summary {
    created: Option<i64>,
    generation: Option<i64>,
    listed_to_remove: usize,
    listed_without_exclusion: usize,
    classes: BTreeMap<String, Class>,
}

#[derive(Default)]
struct Class {
    desired: Option<u32>,
    by_condition: [u32; CONDITIONS.len()],
    marked: u32,
    excluded: u32,
}

fn has_condition(group: &ProcessGroup, kind: &str) -> bool {
    match kind {
        "Ready" => group.ready == Some(true) && group.process_group_conditions.is_none(),
        _ => group.has_condition(kind),
    }
}

impl Summary {
    pub fn new(cluster: &Cluster, status: &ClusterStatus) -> Self {
        let mut classes = BTreeMap::<String, Class>::new();
        for (class, count) in cluster.desired.iter().flat_map(|desired| &desired.counts) {
            classes.entry(class.to_string()).or_default().desired = Some(*count);
        }
        for group in status.process_groups.iter().flatten() {
            let class = classes.entry(group.process_class.clone().unwrap_or_default()).or_default();
            class.marked += u32::from(group.removal_timestamp.is_some());
            class.excluded += u32::from(group.exclusion_timestamp.is_some() || group.exclusion_skipped == Some(true));
            for (count, kind) in class.by_condition.iter_mut().zip(CONDITIONS) {
                *count += u32::from(has_condition(group, kind));
            }
        }
        let spec = cluster.spec.as_ref().ok();
        let length = |list: Option<&Vec<String>>| list.map_or(0, Vec::len);
        Self {
            created: cluster.metadata.creation_timestamp.as_ref().map(|time| time.0.as_second()),
            generation: cluster.metadata.generation,
            listed_to_remove: length(spec.and_then(|spec| spec.process_groups_to_remove.as_ref())),
            listed_without_exclusion: length(
                spec.and_then(|spec| spec.process_groups_to_remove_without_exclusion.as_ref()),
            ),
            classes,
        }
    }

    pub fn expose(&self, scope: &mut Scope, status: &ClusterStatus, figures: Option<&Figures>) {
        let reconciled = status.generations.as_ref().and_then(|generations| generations.reconciled);
        for (name, help, value) in [
            ("cluster_created_time", "When the resource was made", self.created.unwrap_or(0) as f64),
            ("cluster_latest_reconciled_status", "The last generation that was Ready", reconciled.unwrap_or(0) as f64),
            ("cluster_reconciled_status", "1 if that is the current one", (reconciled == self.generation).into()),
            ("process_groups_to_remove_total", "IDs in processGroupsToRemove", self.listed_to_remove as f64),
            (
                "process_group_to_remove_without_exclusion_total",
                "IDs in processGroupsToRemoveWithoutExclusion",
                self.listed_without_exclusion as f64,
            ),
        ] {
            scope.gauge(&format!("fdb_operator_{name}"), help, value);
        }
        let health = status.health.clone().unwrap_or_default();
        let flag = |holds| f64::from(holds == Some(true));
        let priority = figures.and_then(|figures| figures.database.get("data_movement_priority").copied());
        for (kind, value) in [
            ("health", flag(health.healthy)),
            ("available", flag(health.available)),
            ("replication", flag(health.full_replication)),
            ("datamovementpriority", priority.unwrap_or(0.0)),
        ] {
            scope.with(&[("status_type", kind)]).gauge(
                "fdb_operator_cluster_status",
                "The database's word on itself",
                value,
            );
        }
        for (name, class) in &self.classes {
            let mut scope = scope.with(&[("process_class", name)]);
            scope.gauge("fdb_operator_process_group_marked_removal", "Members that are marked to leave", class.marked);
            scope.gauge(
                "fdb_operator_process_group_marked_excluded",
                "Those that are drained, or need not be",
                class.excluded,
            );
            if let Some(count) = class.desired {
                scope.gauge("fdb_operator_desired_process_group_total", "Members that the spec asks for", count);
            }
            for (count, kind) in class.by_condition.into_iter().zip(CONDITIONS) {
                scope.with(&[("condition", kind)]).gauge(
                    "fdb_operator_process_group_total",
                    "Members in this condition",
                    count,
                );
            }
        }
    }
}
