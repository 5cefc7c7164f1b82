//! Reads each region's health. `data.state` and the worst storage lag leave the second region out.

use std::collections::BTreeMap;

use super::DataState;
use super::document::Cluster;
use crate::fdb::figures::Figures;

const ROUND_LAGS: [u32; 4] = [5, 30, 300, 3600];
const ROUND_HOURS: [u32; 6] = [168, 24, 6, 3, 1, 0];

fn has_two_copies(cluster: &Cluster) -> bool {
    cluster.configuration.as_ref().is_some_and(|configuration| configuration.settings.usable_regions > Some(1))
}

/// The tracker that is marked as primary is that of the region with the highest priority, active or not.
pub fn data(cluster: &Cluster) -> BTreeMap<String, DataState> {
    let regions = cluster.configuration.as_ref().and_then(|configuration| configuration.settings.regions.as_ref());
    let of_tracker = |tracker: &super::document::Tracker| {
        let region = regions?.get(usize::from(!tracker.primary?))?;
        Some((region.id.clone(), DataState::of(&tracker.state)))
    };
    cluster.data.team_trackers.iter().filter_map(of_tracker).collect()
}

pub fn worst_data(cluster: &Cluster, regions: &BTreeMap<String, DataState>) -> DataState {
    let has = |state| regions.values().any(|own| *own == state);
    match DataState::of(&cluster.data.state) {
        state if !has_two_copies(cluster) || state == DataState::MissingData => state,
        DataState::Healing => DataState::Healing,
        _ if has(DataState::Healing) || has(DataState::MissingData) || !cluster.full_replication => DataState::Healing,
        _ if has(DataState::Unknown) || regions.len() < 2 => DataState::Unknown,
        DataState::Healthy if has(DataState::Draining) => DataState::Draining,
        state => state,
    }
}

/// `None` unless the standby has storage servers, and they and its logs all tell their lag.
pub fn standby_lag_under(cluster: &Cluster) -> Option<u32> {
    let active = cluster.active_primary_dc.as_ref().filter(|_| has_two_copies(cluster))?;
    let elsewhere = cluster.processes.values().filter(|process| process.locality.dcid != *active);
    let servers = elsewhere.flat_map(|process| process.roles.iter().flatten()).filter(|role| role.role == "storage");
    let lags: Option<Vec<f64>> = servers.map(|server| server.data_lag.as_ref()?.seconds).collect();
    let worst = lags?.into_iter().reduce(f64::max)?.max(cluster.datacenter_lag.seconds?);
    Some(ROUND_LAGS.into_iter().find(|round| worst < f64::from(*round)).unwrap_or(u32::MAX))
}

pub fn log_room_hours(output: &[u8]) -> Option<u32> {
    let hours = Figures::parse(output)?.log_room_seconds()? / 3600.0;
    ROUND_HOURS.into_iter().find(|round| hours >= f64::from(*round))
}
