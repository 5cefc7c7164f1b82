//! Role and pod counts, with the official operator's defaults.

use std::collections::BTreeMap;

use strum::IntoEnumIterator;

use super::{Desired, invalid, non_empty, site_zone};
use crate::api::database::DatabaseConfiguration;
use crate::api::{ClusterSpec, support};
use crate::fdb::regions::{Layout, Region};
use crate::fdb::tuning::{Tuning, WiggleEngine, WiggleLocality, log_versions};
use crate::fdb::{Configuration, ProcessClass, Proxies, RedundancyMode, StorageEngine, Version};
use crate::problem::Problem;

/// Status lists every member, and etcd stores at most 1.5 MiB of a resource.
const MAX_MEMBERS: u32 = 1200;

/// 0 or nothing means `default`, and a negative number means none.
fn count(value: Option<i32>, default: u32) -> u32 {
    match value {
        None | Some(0) => default,
        Some(value) => u32::try_from(value).unwrap_or(0).min(MAX_MEMBERS + 1),
    }
}

pub fn configuration(spec: &ClusterSpec, version: Version, problems: &mut Vec<Problem>) -> Configuration {
    let given = spec.database_configuration.clone().unwrap_or_default();
    let redundancy = given.redundancy_mode.unwrap_or_default();
    let mut role = |key: &str, value: Option<i32>, default: u32, least: u32| {
        let count = count(value, default);
        if !(least..=MAX_MEMBERS).contains(&count) {
            let cause = format!("it must be from {least} to {MAX_MEMBERS}");
            problems.push(invalid(&format!("spec.databaseConfiguration.{key}"), cause));
        }
        count
    };
    let proxies = if [given.commit_proxies, given.grv_proxies].iter().any(|count| count.unwrap_or(0) != 0) {
        let commit = role("commit_proxies", given.commit_proxies, 2, 1);
        Proxies::Split { commit, grv: role("grv_proxies", given.grv_proxies, 1, 1) }
    } else {
        Proxies::Combined(role("proxies", given.proxies, 3, 2))
    };
    let logs = role("logs", given.logs, if redundancy == RedundancyMode::ThreeDataHall { 4 } else { 3 }, 1);
    let mut remote = |key: &str, value: Option<i32>| {
        (given.usable_regions == Some(2) || value > Some(0))
            .then(|| role(key, value.filter(|count| *count > 0), logs, 1))
    };
    let (remote_logs, log_routers) =
        (remote("remote_logs", given.remote_logs), remote("log_routers", given.log_routers));
    let configuration = Configuration {
        version,
        redundancy,
        engine: given.storage_engine.unwrap_or_default(),
        logs,
        remote_logs,
        log_routers,
        proxies,
        resolvers: role("resolvers", given.resolvers, 1, 1),
        migration: given.storage_migration_type.as_ref().and_then(|kind| kind.parse().ok()),
        wiggle: given.perpetual_storage_wiggle.map(|speed| speed != 0),
        tuning: tuning(&given, version, problems),
    };
    if configuration.arguments().is_none() {
        let cause = format!("FoundationDB {version} cannot be configured with this engine");
        problems.push(invalid("spec.databaseConfiguration.storage_engine", cause));
    }
    configuration
}

/// A value that FoundationDB would not take is left out with a warning, as the database runs well without it.
fn tuning(given: &DatabaseConfiguration, version: Version, problems: &mut Vec<Problem>) -> Tuning {
    let number = |value: Option<i32>| value.filter(|value| *value != 0).map(i64::from);
    let engine = |name: &str| match name {
        "none" => Some(WiggleEngine::Usual),
        _ => serde_json::from_value::<StorageEngine>(name.into())
            .ok()
            .filter(|engine| engine.token(version).is_some())
            .map(WiggleEngine::Other),
    };
    let (spill, format, formats) = (number(given.log_spill), number(given.log_version), log_versions(version));
    let (name, locality) =
        (non_empty(&given.perpetual_storage_wiggle_engine), non_empty(&given.perpetual_storage_wiggle_locality));
    let tuning = Tuning {
        log_spill: spill.filter(|kind| (1..=2).contains(kind)),
        log_version: format.filter(|format| formats.contains(format)),
        wiggle_engine: name.and_then(engine),
        wiggle_locality: locality.and_then(WiggleLocality::parse),
    };
    for (key, is_wrong, right) in [
        ("log_spill", spill != tuning.log_spill, "1 or 2".into()),
        ("log_version", format != tuning.log_version, format!("from {} to {}", formats.start(), formats.end())),
        (
            "perpetual_storage_wiggle_engine",
            name.is_some() && tuning.wiggle_engine.is_none(),
            format!("none, or an engine of {version}"),
        ),
        (
            "perpetual_storage_wiggle_locality",
            locality.is_some() && tuning.wiggle_locality.is_none(),
            "key:value, or 0".into(),
        ),
    ] {
        let cause = format!("it is ignored, as it must be {right}");
        problems.extend(is_wrong.then(|| support::ignored(&format!("databaseConfiguration.{key}"), &cause)));
    }
    tuning
}

/// The number of pods of each class. Classes with none are left out.
pub fn pods(
    spec: &ClusterSpec,
    configuration: &Configuration,
    layout: &Layout,
    problems: &mut Vec<Problem>,
) -> BTreeMap<ProcessClass, u32> {
    use ProcessClass::*;
    let given = spec.process_counts.clone().unwrap_or_default();
    let tolerance = configuration.redundancy.fault_tolerance();
    let unless_dedicated = |classes: &[ProcessClass], roles: u32| {
        if classes.iter().any(|class| count(given.of(*class), 0) > 0) { 0 } else { roles }
    };
    let singletons =
        [Master, ClusterController, Ratekeeper, DataDistributor].map(|class| unless_dedicated(&[class], 1));
    let proxies = match configuration.proxies {
        Proxies::Combined(total) => unless_dedicated(&[Proxy], total),
        Proxies::Split { commit, grv } => unless_dedicated(&[CommitProxy], commit) + unless_dedicated(&[GrvProxy], grv),
    };
    let diskless = singletons.iter().sum::<u32>() + unless_dedicated(&[Resolution], configuration.resolvers) + proxies;
    let diskless = diskless.max(configuration.log_routers.unwrap_or(0));
    let data_center = non_empty(&spec.data_center).unwrap_or_default();
    let served = layout.regions().iter().filter(|region| region.satellites.ids().any(|id| id == data_center));
    let satellite_logs = served.map(|region| satellite_logs(region, configuration)).max();
    let is_only_satellite = layout.region(data_center).is_none() && given.log.unwrap_or(0) == 0;
    let logs = (configuration.logs + satellite_logs.unwrap_or(0)).max(configuration.remote_logs.unwrap_or(0));
    let storage = count(spec.database_configuration.as_ref().and_then(|given| given.storage), 2 * tolerance + 1);
    let default = |class| match (class, satellite_logs.filter(|_| is_only_satellite)) {
        (Log, Some(satellite_logs)) => satellite_logs + 1,
        (Storage, None) => share_of_site(spec, tolerance, storage),
        (Log, None) => share_of_site(spec, tolerance, logs + tolerance),
        (Stateless, None) if diskless > 0 => share_of_site(spec, tolerance, diskless + tolerance),
        _ => 0,
    };
    let counts: BTreeMap<ProcessClass, u32> = ProcessClass::iter()
        .map(|class| (class, count(given.of(class), default(class))))
        .filter(|(_, count)| *count > 0)
        .collect();
    if counts.values().sum::<u32>() > MAX_MEMBERS {
        let cause = format!("a cluster can have at most {MAX_MEMBERS} members, or its status might not fit in etcd");
        let help = "Run more processes in each pod, with storageServersPerPod and logServersPerPod.";
        problems.push(invalid("spec.processCounts", cause).help(help));
    }
    counts
}

/// The official operator counts 0 where `satellite_logs` is unset, which would be too few for a mode.
fn satellite_logs(region: &Region, configuration: &Configuration) -> u32 {
    let least = region.satellites.mode.map_or(0, |mode| configuration.logs.max(mode.spread().1 as u32));
    region.satellites.logs.map_or(least, |logs| logs.min(MAX_MEMBERS.into()) as u32)
}

/// Where each site is one zone, they divide a count, and the first ones take what is left over.
fn share_of_site(spec: &ClusterSpec, tolerance: u32, count: u32) -> u32 {
    let Some(domain) = spec.fault_domain.as_ref().filter(|_| site_zone(spec).is_some()) else { return count };
    let sites = domain
        .zone_count
        .filter(|sites| *sites > 0)
        .map_or(2 * tolerance + 1, |sites| sites.min(MAX_MEMBERS.into()) as u32);
    match domain.zone_index.unwrap_or(0) {
        ..0 => 0,
        index => count / sites + u32::from(index < (count % sites).into()),
    }
}

pub fn check_can_run(desired: &Desired, problems: &mut Vec<Problem>) {
    let total = |wanted: fn(ProcessClass) -> bool| {
        ProcessClass::iter().filter(|class| wanted(*class)).map(|class| desired.count(class)).sum::<usize>()
    };
    let (mode, holders, stateful) =
        (desired.configuration.redundancy, total(ProcessClass::holds_data), total(ProcessClass::is_stateful));
    if holders < mode.replicas() || stateful < mode.coordinators() {
        let cause = format!(
            "{mode} redundancy needs {} pods with volumes, {} of them storage or log pods; there are {stateful} and {holders}",
            mode.coordinators(),
            mode.replicas(),
        );
        problems.push(invalid("spec.processCounts", cause).help("Raise the counts, or lower redundancy_mode."));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::status::{ProcessGroup, ProcessGroupCondition, StartsLast, to_microsecond, to_second};

    #[test]
    fn the_most_members_fit_in_etcd_with_all_gone_wrong_and_one_more_is_refused() {
        let (now, text) = (jiff::Timestamp::now(), |length| Some("x".repeat(length)));
        let condition = ProcessGroupCondition { r#type: text(20), timestamp: Some(now.as_second()) };
        let worst = ProcessGroup {
            process_group_id: text(63),
            process_class: text(18),
            addresses: Some(vec!["x".repeat(39)]),
            fault_domain: text(63),
            ready: Some(false),
            started_at: Some(to_microsecond(now)),
            starts_last: Some(StartsLast::FailedStart),
            restarts: Some(99_999),
            last_exit: text(80),
            tls_serial: text(59),
            removal_cause: text(25),
            exclusion_skipped: Some(true),
            exclusion_timestamp: Some(to_second(now)),
            removal_timestamp: Some(to_second(now)),
            process_group_conditions: Some(vec![condition; 2]),
        };
        // The 66 bytes are for each member's ID in the list of those that wait to start.
        let members = (json!(worst).to_string().len() + 66) * MAX_MEMBERS as usize;
        assert!(members + (384 << 10) < 1536 << 10, "{members} bytes leave too little for the spec and the rest");

        let refusals = |storage: u32| {
            let spec = json!({"version": "7.3.79", "processCounts": {"storage": storage, "log": 3, "stateless": -1}});
            let (spec, mut problems) = (serde_json::from_value(spec).unwrap(), Vec::new());
            pods(
                &spec,
                &configuration(&spec, "7.3.79".parse().unwrap(), &mut problems),
                &Layout::default(),
                &mut problems,
            );
            Vec::from_iter(problems.into_iter().flat_map(|problem| problem.field))
        };
        assert_eq!([refusals(MAX_MEMBERS - 3), refusals(MAX_MEMBERS - 2)], [vec![], vec!["spec.processCounts"]]);
    }
}
