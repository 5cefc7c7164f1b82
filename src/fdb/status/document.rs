//! The parts of `status json` that are read. They come and go, so every field has a default.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::LiveConfiguration;

macro_rules! lenient {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default)]
        pub struct $name { $(pub $field: $type),* }
    )*};
}

lenient! {
    Document { client: Client, cluster: Cluster }
    Client { coordinators: Coordinators, database_status: Health, messages: Vec<Message> }
    Coordinators { coordinators: Vec<Coordinator>, quorum_reachable: bool }
    Coordinator { address: String, reachable: bool }
    Health { available: bool, healthy: bool }
    Message { name: String, description: String }
    Cluster {
        connection_string: String,
        configuration: Option<Configuration>,
        data: Data,
        full_replication: bool,
        fault_tolerance: FaultTolerance,
        logs: Vec<LogGeneration>,
        maintenance_zone: Option<String>,
        messages: Vec<Message>,
        processes: BTreeMap<String, Process>,
        qos: Qos,
        recovery_state: Recovery
    }
    Exclusion { locality: String }
    Data { state: DataState }
    DataState { name: String, healthy: bool }
    FaultTolerance { max_zone_failures_without_losing_availability: i64, max_zone_failures_without_losing_data: i64 }
    LogGeneration { log_interfaces: Vec<Log> }
    Log { address: String, healthy: bool }
    Qos { worst_data_lag_storage_server: Lag, performance_limited_by: Message }
    Lag { seconds: f64 }
    Recovery { name: String }
    Process {
        address: String,
        class_type: String,
        command_line: String,

        excluded: bool,
        locality: Locality,
        roles: Vec<Role>
    }

    Locality { instance_id: String, zoneid: String }
    Role { role: String, storage_metadata: StorageMetadata }
    StorageMetadata { storage_engine: Option<String> }
}

#[derive(Deserialize)]
pub struct Configuration {
    #[serde(default)]
    pub excluded_servers: Vec<Exclusion>,
    #[serde(flatten)]
    pub settings: LiveConfiguration,
}
