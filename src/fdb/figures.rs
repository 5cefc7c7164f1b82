//! The numbers of `status json` that keep changing. They become metrics, and no decision rests on them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

pub struct Figure {
    /// The metric's name, after `fdb_database_` or `fdb_process_`.
    pub name: &'static str,
    /// A JSON pointer.
    source: &'static str,
    pub help: &'static str,
}

const fn figure(name: &'static str, source: &'static str, help: &'static str) -> Figure {
    Figure { name, source, help }
}

/// These use the database's own rates: its counters are sums over the current roles, and fall when a role moves.
#[rustfmt::skip]
pub const OF_DATABASE: &[Figure] = &[
    figure("clients", "/clients/count", "Connected clients"),
    figure("generation", "/generation", "Rises by at least two with each recovery"),
    figure("locked", "/database_lock_state/locked", "1 while the database is locked"),
    figure("degraded_processes", "/degraded_processes", "Processes that call themselves degraded"),
    figure("kv_bytes", "/data/total_kv_size_bytes", "Keys and values, one copy"),
    figure("disk_used_bytes", "/data/total_disk_used_bytes", "Disk space in use, all copies"),
    figure("moving_bytes", "/data/moving_data/in_flight_bytes", "Data that is being moved"),
    figure("queued_to_move_bytes", "/data/moving_data/in_queue_bytes", "Data that waits to be moved"),
    figure("data_movement_priority", "/data/moving_data/highest_priority", "The priority of the most urgent move"),
    figure("least_replicas", "/data/state/min_replicas_remaining", "The fewest copies that any data has"),
    figure("transactions_started_per_second", "/workload/transactions/started/hz", "Transactions that start"),
    figure("transactions_committed_per_second", "/workload/transactions/committed/hz", "Transactions that commit"),
    figure("transactions_conflicted_per_second", "/workload/transactions/conflicted/hz", "Transactions that conflict"),
    figure("transaction_limit_per_second", "/qos/transactions_per_second_limit", "What the ratekeeper allows"),
    figure("reads_per_second", "/workload/operations/reads/hz", "Read operations"),
    figure("writes_per_second", "/workload/operations/writes/hz", "Write operations"),
    figure("read_bytes_per_second", "/workload/bytes/read/hz", "Bytes read"),
    figure("written_bytes_per_second", "/workload/bytes/written/hz", "Bytes written"),
    figure("start_latency_seconds", "/latency_probe/transaction_start_seconds", "A probe's time to start a transaction"),
    figure("read_latency_seconds", "/latency_probe/read_seconds", "A probe's time to read"),
    figure("commit_latency_seconds", "/latency_probe/commit_seconds", "A probe's time to commit"),
    figure("storage_lag_seconds", "/qos/worst_data_lag_storage_server/seconds", "How far the slowest storage server is behind"),
    figure("storage_durability_lag_seconds", "/qos/worst_durability_lag_storage_server/seconds", "The same for its disk"),
    figure("region_lag_seconds", "/datacenter_lag/seconds", "How far the standby region's logs are behind"),
    figure("storage_queue_bytes", "/qos/worst_queue_bytes_storage_server", "The longest queue of a storage server"),
    figure("log_queue_bytes", "/qos/worst_queue_bytes_log_server", "The longest queue of a log"),
];

#[rustfmt::skip]
pub const OF_PROCESS: &[Figure] = &[
    figure("cpu_cores", "/cpu/usage_cores", "CPU in use"),
    figure("run_loop_busy_ratio", "/run_loop_busy", "The share of time in which its main thread works"),
    figure("resident_bytes", "/memory/rss_bytes", "Resident memory"),
    figure("memory_limit_bytes", "/memory/limit_bytes", "The memory at which it ends itself"),
    figure("disk_free_bytes", "/disk/free_bytes", "Free space on its volume"),
    figure("disk_size_bytes", "/disk/total_bytes", "The size of its volume"),
    figure("disk_busy_ratio", "/disk/busy", "The share of time in which its disk works"),
    figure("connections", "/network/current_connections", "Open connections"),
    figure("tls_policy_failures_per_second", "/network/tls_policy_failures/hz", "Peers that it turns away"),
    figure("uptime_seconds", "/uptime_seconds", "Time since it started"),
    figure("excluded", "/excluded", "1 if it is excluded"),
    figure("stored_bytes", "/roles/*/stored_bytes", "Keys and values on its storage servers"),
];

/// Keyed by [`Figure::name`]. A figure that the status lacks is absent.
pub type Values = BTreeMap<String, f64>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Figures {
    pub database: Values,
    pub processes: Vec<ProcessFigures>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProcessFigures {
    /// The member's ID and the process's number in it.
    pub id: String,
    pub member: String,
    pub class: String,
    pub zone: String,
    pub roles: Vec<String>,
    pub values: Values,
}

fn number_at(value: &Value, pointer: &str) -> Option<f64> {
    if let Some((list, rest)) = pointer.split_once("/*") {
        return value.pointer(list)?.as_array()?.iter().filter_map(|item| number_at(item, rest)).reduce(|a, b| a + b);
    }
    let found = value.pointer(pointer)?;
    found.as_f64().or(found.as_bool().map(f64::from))
}

fn values(value: &Value, wanted: &[Figure]) -> Values {
    wanted.iter().filter_map(|figure| Some((figure.name.into(), number_at(value, figure.source)?))).collect()
}

impl ProcessFigures {
    fn of(process: &Value) -> Option<Self> {
        let text = |pointer| process.pointer(pointer)?.as_str().map(String::from);
        let roles = process["roles"].as_array().into_iter().flatten().filter_map(|role| role["role"].as_str());
        let mut roles: Vec<String> = roles.map(Into::into).collect();
        roles.sort();
        roles.dedup();
        Some(Self {
            id: text("/locality/process_id").or_else(|| text("/address"))?,
            member: text("/locality/instance_id")?,
            class: text("/class_type").unwrap_or_default(),
            zone: text("/locality/zoneid").unwrap_or_default(),
            roles,
            values: values(process, OF_PROCESS),
        })
    }
}

impl Figures {
    /// Parses fdbcli's output a part at a time, to save memory: this runs in the container of a database process.
    pub fn parse(output: &[u8]) -> Option<Self> {
        fn parts(text: &str) -> Option<BTreeMap<String, &RawValue>> {
            serde::Deserialize::deserialize(&mut serde_json::Deserializer::from_str(text)).ok()
        }
        let tree = |part: &RawValue| serde_json::from_str::<Value>(part.get()).ok();
        let text = String::from_utf8_lossy(output);
        let mut cluster = parts(parts(&text[text.find('{')?..])?.get("cluster")?.get())?;
        let listed = cluster.remove("processes").and_then(|processes| parts(processes.get())).unwrap_or_default();
        let mut processes = Vec::from_iter(listed.into_values().filter_map(|one| ProcessFigures::of(&tree(one)?)));
        // A process that has ended stays listed beside its successor for a while, with no figures.
        processes.sort_by(|a, b| a.id.cmp(&b.id).then(b.values.len().cmp(&a.values.len())));
        processes.dedup_by(|later, first| later.id == first.id);
        cluster.retain(|name, _| OF_DATABASE.iter().any(|figure| figure.source.split('/').nth(1) == Some(name)));
        let cluster: Value = cluster.into_iter().filter_map(|(name, part)| Some((name, tree(part)?))).collect();
        Some(Self { database: values(&cluster, OF_DATABASE), processes })
    }

    /// In flight and queued.
    pub fn bytes_to_move(&self) -> Option<f64> {
        Some(self.database.get("moving_bytes")? + self.database.get("queued_to_move_bytes")?)
    }

    /// How long the logs' disks last if nothing leaves them. It takes every log to get every write, which errs on the short side.
    pub fn log_room_seconds(&self) -> Option<f64> {
        let logs = self.processes.iter().filter(|process| process.roles.iter().any(|role| role == "log"));
        let free = logs.filter_map(|process| process.values.get("disk_free_bytes").copied()).reduce(f64::min)?;
        Some(free / self.database.get("written_bytes_per_second")?.max(1.0))
    }

    pub fn of_member<'a>(&'a self, member: &'a str) -> impl Iterator<Item = &'a ProcessFigures> {
        self.processes.iter().filter(move |process| process.member == member)
    }
}
