//! A summary of `status json`. Figures that drift are left out, so an idle database's summary is constant.

pub(super) mod document;
mod doubts;
mod regions;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::backup::Unserved;
use super::hand_over::{RUN_LOCALITY, RUN_OPTION};
use super::regions::Region;
use super::sites::Sites;
use super::{ConnectionString, Coordinator, MEMBER_LOCALITY, Place, ProcessClass, RedundancyMode};
use document::Document;

/// A storage server this far behind is no stand-in for another.
const LONGEST_LAG_SECONDS: f64 = 30.0;
/// Within this lag, a storage server counts as up to date. An idle database has a lag of about two seconds.
const CENSUS_LAG_SECONDS: f64 = 5.0;
const OFFICIAL_OPTION: &str = "--seed_cluster_file=/var/dynamic-conf/fdb.cluster";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DatabaseStatus {
    pub available: bool,
    pub healthy: bool,
    pub full_replication: bool,
    /// How many zones could fail with no loss of data or availability. FoundationDB's figure lags a storage failure by
    /// 60 s, counts a zone in maintenance as failed, and takes an unknown data state for a healthy one.
    pub fault_tolerance: u32,
    /// With two usable regions, the worse of their states.
    pub data: DataState,
    /// The state of each usable region's copies, by its main data centre. The database leaves it out while one is away.
    pub region_data: BTreeMap<String, DataState>,
    pub active_region: Option<String>,
    /// A round number of seconds that the region which is not active lags by less than.
    pub standby_lag_under: Option<u32>,
    /// While a region is away: a round number of hours that the logs' disks last at least, at the present rate of writes.
    pub log_room_hours: Option<u32>,
    /// Recovery has finished, so no log of an earlier generation is needed, and every log answers.
    pub logs_are_whole: bool,
    /// The last recovery has recruited every log, though it may not have finished.
    pub has_recruited_logs: bool,
    pub storage_lags: bool,
    /// A digest of the redundancy mode and the storage servers' IDs and places. `None` unless all are up to date.
    pub census: Option<String>,
    /// The database starts no transaction, as a storage server or log has no room. `available` is then false.
    pub is_out_of_space: bool,
    /// What the database says that it could not find out, and the sections that it left out.
    pub doubts: Vec<String>,
    /// A listed process has no ID, place or roles, as in its first 5 s.
    pub lacks_process_details: bool,
    pub maintenance_zone: Option<String>,
    /// The members that are excluded by their ID, whether or not they run.
    pub excluded: BTreeSet<String>,
    /// The runs that were excluded for a hand-over, and are known to have left the database.
    pub ended_hand_overs: BTreeSet<String>,
    pub quorum_reachable: bool,
    pub unreachable_coordinators: Vec<String>,
    /// The latest minor version that a coordinator speaks. A client of another version learns this much, and no more.
    pub latest_protocol: Option<(u32, u32)>,
    pub connection_string: Option<ConnectionString>,
    /// `None` does not mean that the database is new.
    pub configuration: Option<LiveConfiguration>,
    /// Sorted by member.
    pub processes: Vec<ListedProcess>,
    /// The messages of fdbcli or the client library about reaching the database.
    pub messages: Vec<String>,
    /// This is not in `status json`. The agent that polls looks it up.
    pub unserved: Unserved,
    /// Nor is this. It is looked up only for a site, and is `None` if that failed.
    pub sites: Option<Sites>,
}

/// Why data is being moved. Routine balancing counts as `Healthy`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum DataState {
    Healthy,
    Draining,
    Healing,
    MissingData,
    /// The state for some seconds after each recovery.
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LiveConfiguration {
    pub redundancy_mode: Option<String>,
    pub storage_engine: Option<String>,
    pub storage_migration_type: Option<String>,
    pub perpetual_storage_wiggle: Option<i64>,
    pub perpetual_storage_wiggle_engine: Option<String>,
    pub perpetual_storage_wiggle_locality: Option<String>,
    pub log_spill: Option<i64>,
    pub log_version: Option<i64>,
    pub logs: Option<i64>,
    pub proxies: Option<i64>,
    pub commit_proxies: Option<i64>,
    pub grv_proxies: Option<i64>,
    pub resolvers: Option<i64>,
    pub remote_logs: Option<i64>,
    pub log_routers: Option<i64>,
    pub usable_regions: Option<i64>,
    /// The highest priority first.
    pub regions: Option<Vec<Region>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListedProcess {
    /// Empty, like its zone and hall, for a process's first 5 s.
    pub member: String,
    pub class: String,
    pub zone: String,
    pub hall: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub data_center: String,
    /// Its DNS name and port, by which another site can make it a coordinator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Coordinator>,
    /// With `command_digest`, it tells a process from its predecessor, which stays listed for a while.
    pub ip: Option<IpAddr>,
    pub command_digest: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_on_host_network: bool,
    /// It was started by the official operator's monitor.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_official: bool,
    pub excluded: bool,
    /// It is excluded for a hand-over, which moves no data.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_handing_over: bool,
    pub has_roles: bool,
    /// It has a role other than storage server, coordinator or log of an earlier generation.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_transaction_roles: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_cluster_controller: bool,
    pub storage_servers: usize,
    /// The process has storage servers, and each reports its lag, as it does once it has opened its data and joined.
    pub storage_is_open: bool,
    /// The engine of the process's storage server, if it has one.
    pub storage_engine: Option<String>,
}

/// A digest of a process's program and options, by which a run that an agent reports is found in the status.
pub fn command_digest(command_line: &str) -> String {
    crate::tls::digest(command_line)
}

pub fn ip_of(address: &str) -> Option<IpAddr> {
    let address = address.trim_end_matches("(fromHostname)").trim_end_matches(":tls");
    address.parse().ok().map(|address: SocketAddr| address.ip())
}

fn named(address: &str, dns_name: &str) -> Option<Coordinator> {
    let address: Coordinator = address.trim_end_matches("(fromHostname)").parse().ok()?;
    Coordinator { host: dns_name.into(), ..address }.to_string().parse().ok()
}

/// `0fdb00b073000000` is the protocol of 7.3.
fn minor_version_of(protocol: &str) -> Option<(u32, u32)> {
    let mut digits = protocol.strip_prefix("0fdb00b0")?.chars().map(|digit| digit.to_digit(16));
    digits.next()?.zip(digits.next()?)
}

impl DataState {
    fn of(state: &document::DataState) -> Self {
        match state.name.as_deref().unwrap_or_default() {
            "" => Self::Unknown,
            "healthy_removing_server" => Self::Draining,
            "healing" | "healthy_populating_region" => Self::Healing,
            "missing_data" => Self::MissingData,
            _ if state.healthy => Self::Healthy,
            _ => Self::Unknown,
        }
    }
}

fn run_of(process: &document::Process) -> Option<&str> {
    process.command_line.as_ref()?.split(' ').find_map(|option| option.strip_prefix(RUN_OPTION))
}

impl ListedProcess {
    /// Whether FoundationDB will put logs and storage servers on it.
    pub fn holds_data(&self) -> bool {
        self.class.parse().is_ok_and(ProcessClass::holds_data)
    }

    /// Whether it is excluded for good, and not only for a hand-over.
    pub fn is_being_drained(&self) -> bool {
        self.excluded && !self.is_handing_over
    }

    /// `logs` are the addresses of the current generation's.
    fn of(process: document::Process, logs: &[&str], excluded_runs: &BTreeSet<String>) -> Self {
        let is_handing_over = run_of(&process).is_some_and(|run| excluded_runs.contains(run));
        let roles = process.roles.unwrap_or_default();
        let is_for_transactions = |role: &document::Role| match role.role.as_str() {
            "storage" | "coordinator" => false,
            "log" => logs.is_empty() || logs.contains(&process.address.as_str()),
            _ => true,
        };
        let storage = Vec::from_iter(roles.iter().filter(|role| role.role == "storage"));
        let command_line = process.command_line.unwrap_or_default();
        Self {
            member: process.locality.instance_id,
            class: process.class_type,
            zone: process.locality.zoneid,
            hall: process.locality.data_hall,
            data_center: process.locality.dcid,
            address: named(&process.address, &process.locality.dns_name),
            ip: ip_of(&process.address),
            command_digest: command_digest(&command_line),
            is_on_host_network: command_line.split(' ').any(|option| option == super::HOST_NETWORK_OPTION),
            is_official: command_line.split(' ').any(|option| option == OFFICIAL_OPTION),
            excluded: process.excluded.unwrap_or_default(),
            is_handing_over,
            has_roles: !roles.is_empty(),
            has_transaction_roles: roles.iter().any(is_for_transactions),
            is_cluster_controller: roles.iter().any(|role| role.role == "cluster_controller"),
            storage_servers: storage.len(),
            storage_is_open: !storage.is_empty() && storage.iter().all(|role| role.data_lag.is_some()),
            storage_engine: roles.into_iter().find_map(|role| role.storage_metadata.storage_engine),
        }
    }
}

impl DatabaseStatus {
    /// Parses fdbcli's output, which may start with warnings, or the value of the status key.
    pub fn parse(output: &[u8]) -> Result<Self, String> {
        let Document { client, cluster } = document::parse(output)?;
        let (logs_are_whole, census) = (logs_are_whole(&cluster), census(&cluster));
        let (doubts, lacks_process_details) =
            (doubts::all(&client, &cluster), !cluster.processes.values().all(doubts::is_described));
        let (region_data, standby_lag_under) = (regions::data(&cluster), regions::standby_lag_under(&cluster));
        let data = regions::worst_data(&cluster, &region_data);
        let latest_protocol =
            client.coordinators.coordinators.iter().filter_map(|one| minor_version_of(&one.protocol)).max();
        let (is_full, is_stalled) = (is_limited_by_space(&cluster), starts_no_transaction(&cluster));
        let exclusions = cluster.configuration.iter().flat_map(|configuration| &configuration.excluded_servers);
        let localities = exclusions.flatten().filter_map(|exclusion| exclusion.locality.as_ref());
        let excluded_by = |prefix| {
            BTreeSet::<String>::from_iter(localities.clone().filter_map(|one| Some(one.strip_prefix(prefix)?.into())))
        };
        let (excluded, excluded_runs) = (excluded_by(MEMBER_LOCALITY), excluded_by(RUN_LOCALITY));
        let listed_runs = BTreeSet::from_iter(cluster.processes.values().filter_map(run_of));
        // A process that has just died is listed without its command line, and could still be recruited.
        let knows_all_runs = !lacks_process_details && !cluster.processes.is_empty();
        let has_ended = |run: &&String| knows_all_runs && !listed_runs.contains(run.as_str());
        let ended_hand_overs = excluded_runs.iter().filter(has_ended).cloned().collect();
        let current_logs = cluster.logs.iter().filter(|logs| logs.current).flat_map(|logs| &logs.log_interfaces);
        let logs = Vec::from_iter(current_logs.map(|log| log.address.as_str()));
        let mut processes =
            Vec::from_iter(cluster.processes.into_values().map(|one| ListedProcess::of(one, &logs, &excluded_runs)));
        processes.sort();
        let unreachable = client.coordinators.coordinators.into_iter().filter(|coordinator| !coordinator.reachable);
        let mut unreachable_coordinators: Vec<String> = unreachable.map(|coordinator| coordinator.address).collect();
        unreachable_coordinators.sort();
        let tolerance = (cluster.fault_tolerance.max_zone_failures_without_losing_availability)
            .min(cluster.fault_tolerance.max_zone_failures_without_losing_data);
        let status = Self {
            available: client.database_status.available && (is_full == Some(false) || is_stalled == Some(false)),
            is_out_of_space: is_full == Some(true) && is_stalled == Some(true),
            healthy: client.database_status.healthy,
            unserved: Unserved::default(),
            full_replication: cluster.full_replication,
            fault_tolerance: tolerance.try_into().unwrap_or(0),
            data,
            region_data,
            active_region: cluster.active_primary_dc.filter(|id| !id.is_empty()),
            standby_lag_under,
            log_room_hours: None,
            latest_protocol,
            sites: None,
            logs_are_whole,
            has_recruited_logs: ["all_logs_recruited", "fully_recovered"]
                .contains(&cluster.recovery_state.name.as_str()),
            census,
            storage_lags: cluster.qos.worst_data_lag_storage_server.seconds > Some(LONGEST_LAG_SECONDS)
                || standby_lag_under.is_some_and(|seconds| f64::from(seconds) > LONGEST_LAG_SECONDS),
            doubts,
            lacks_process_details,
            maintenance_zone: cluster.maintenance_zone,
            excluded,
            ended_hand_overs,
            quorum_reachable: client.coordinators.quorum_reachable,
            unreachable_coordinators,
            connection_string: cluster.connection_string.parse().ok(),
            configuration: cluster.configuration.map(|configuration| configuration.settings),
            processes,
            messages: client.messages.into_iter().map(|message| message.description).collect(),
        };
        Ok(Self { log_room_hours: status.away_region().and_then(|_| regions::log_room_hours(output)), ..status })
    }

    pub fn processes_of<'a>(&'a self, member: &'a str) -> impl Iterator<Item = &'a ListedProcess> {
        let first = self.processes.partition_point(|process| process.member.as_str() < member);
        self.processes[first..].iter().take_while(move |process| process.member == member)
    }

    /// The places of the processes that are not excluded, leaving out the members in `without`.
    pub fn places<'a>(&'a self, without: &'a [String]) -> impl Iterator<Item = Place<'a>> {
        let usable = self.processes.iter().filter(|process| !process.excluded && !without.contains(&process.member));
        usable.filter_map(|process| {
            Some(Place { class: process.class.parse().ok()?, zone: &process.zone, hall: &process.hall })
        })
    }

    /// How many zones have a process of this class that is not excluded, leaving out the members in `without`.
    pub fn zones_with(&self, class: ProcessClass, without: &[String]) -> usize {
        BTreeSet::from_iter(self.places(without).filter(|place| place.class == class).map(|place| place.zone)).len()
    }

    /// Whether the database is configured for more than one copy. `None` if the status does not say.
    pub fn keeps_copies(&self) -> Option<bool> {
        self.redundancy().map(|mode| mode.replicas() > 1)
    }

    pub fn redundancy(&self) -> Option<RedundancyMode> {
        self.configuration.as_ref()?.redundancy_mode.as_ref()?.parse().ok()
    }
}

fn is_limited_by_space(cluster: &document::Cluster) -> Option<bool> {
    Some(cluster.qos.performance_limited_by.name.as_ref()?.contains("min_free_space"))
}

fn starts_no_transaction(cluster: &document::Cluster) -> Option<bool> {
    let names: Option<Vec<_>> = cluster.messages.as_ref()?.iter().map(|message| message.name.as_deref()).collect();
    Some(names?.contains(&"transaction_start_probe_timeout"))
}

fn logs_are_whole(cluster: &document::Cluster) -> bool {
    let is_listed = |address: &str| cluster.processes.values().any(|process| process.address == address);
    let [current] = cluster.logs.as_slice() else { return false };
    cluster.recovery_state.name == "fully_recovered"
        && !current.log_interfaces.is_empty()
        && current.log_interfaces.iter().all(|log| log.healthy && is_listed(&log.address))
}

/// A recreated storage server has a new ID, on any volume. So an unchanged digest means that no copy has been lost.
fn census(cluster: &document::Cluster) -> Option<String> {
    let mut servers = BTreeSet::new();
    for process in cluster.processes.values() {
        for role in process.roles.iter().flatten().filter(|role| role.role == "storage") {
            role.data_lag.as_ref()?.seconds.filter(|lag| *lag <= CENSUS_LAG_SECONDS && !role.id.is_empty())?;
            servers.insert([&role.id, &process.locality.zoneid, &process.locality.data_hall]);
        }
    }
    let redundancy = cluster.configuration.as_ref()?.settings.redundancy_mode.as_ref()?;
    serde_json::to_string(&(redundancy, &servers)).ok().filter(|_| !servers.is_empty()).map(crate::tls::digest)
}
