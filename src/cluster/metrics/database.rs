//! The database's own figures, so that it needs no exporter.

use std::time::{Duration, Instant};

use crate::api::ClusterStatus;
use crate::api::sites::RegionState;
use crate::exposition::Scope;
use crate::fdb::figures::{Figure, Figures, OF_DATABASE, OF_PROCESS, Values};
use crate::protocol::WATCH_SECONDS;

/// Older figures are not served, as they could make a database that is down look well.
const LONGEST_AGE: Duration = Duration::from_secs(4 * WATCH_SECONDS);

pub fn if_fresh(latest: Option<&(Instant, Box<Figures>)>) -> Option<&Figures> {
    latest.filter(|(heard, _)| heard.elapsed() < LONGEST_AGE).map(|(_, figures)| &**figures)
}

/// Exposes only the figures that this operator knows, whatever an agent sends.
fn expose_values(scope: &mut Scope, prefix: &str, known: &[Figure], values: &Values) {
    for (figure, value) in known.iter().filter_map(|figure| Some((figure, values.get(figure.name)?))) {
        scope.gauge(&format!("{prefix}_{}", figure.name), figure.help, *value);
    }
}

pub fn expose(scope: &mut Scope, status: &ClusterStatus, figures: Option<&Figures>) {
    if let Some(zones) = status.health.as_ref().and_then(|health| health.fault_tolerance) {
        scope.gauge("fdb_database_fault_tolerance", "How many zones could fail now", zones as f64);
    }
    if let Some(mode) = status.database_configuration.as_ref().and_then(|configuration| configuration.redundancy_mode) {
        scope.gauge(
            "fdb_database_configured_fault_tolerance",
            "How many its redundancy is meant to bear",
            mode.fault_tolerance(),
        );
    }
    for region in status.regions.iter().flatten() {
        let (state, at_risk) = (region.state.to_string(), region.at_risk.to_string());
        let mut scope = scope.with(&[("region", &region.data_center), ("state", &state), ("at_risk", &at_risk)]);
        scope.gauge("fdb_database_region", "1 for each region, with its state and what its loss would cost", 1);
    }
    let Some(figures) = figures else { return };
    expose_values(scope, "fdb_database", OF_DATABASE, &figures.database);
    let is_one_away = status.regions.iter().flatten().any(|region| region.state == RegionState::Away);
    if let Some(seconds) = figures.log_room_seconds().filter(|_| is_one_away) {
        scope.gauge("fdb_database_log_room_seconds", "How long the logs' disks last while a region is away", seconds);
    }
    for process in &figures.processes {
        let mut scope = scope.with(&[
            ("process", &process.id),
            ("member", &process.member),
            ("process_class", &process.class),
            ("zone", &process.zone),
        ]);
        expose_values(&mut scope, "fdb_process", OF_PROCESS, &process.values);
        for role in &process.roles {
            scope.with(&[("role", role)]).gauge("fdb_process_role", "1 for each role that it has", 1);
        }
    }
}
