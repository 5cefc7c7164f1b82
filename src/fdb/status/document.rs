//! The parts of `status json` that are read. Any of them can be missing, so every field has a default. Where a default
//! would read as good news, the field is an `Option`.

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
    Coordinator { address: String, reachable: bool, protocol: String }
    Health { available: bool, healthy: bool }
    Message { name: Option<String>, description: String, reasons: Vec<Message> }
    Cluster {
        active_primary_dc: Option<String>,
        clients: Clients,
        connection_string: String,
        configuration: Option<Configuration>,
        data: Data,
        datacenter_lag: Lag,
        full_replication: bool,
        fault_tolerance: FaultTolerance,
        logs: Vec<LogGeneration>,
        maintenance_zone: Option<String>,
        maintenance_seconds_remaining: Option<f64>,
        messages: Option<Vec<Message>>,
        processes: BTreeMap<String, Process>,
        qos: Qos,
        recovery_state: Recovery
    }
    Clients { count: Option<usize>, supported_versions: Vec<ClientVersion> }
    ClientVersion {
        client_version: String,
        count: Option<usize>,
        connected_clients: Vec<Sample>,
        max_protocol_count: usize,
        max_protocol_clients: Vec<Sample>
    }
    Sample { address: String, log_group: String }
    Exclusion { locality: Option<String>, address: Option<String> }
    Data { state: DataState, team_trackers: Vec<Tracker> }
    Tracker { primary: Option<bool>, state: DataState }
    DataState { name: Option<String>, healthy: bool }
    FaultTolerance { max_zone_failures_without_losing_availability: i64, max_zone_failures_without_losing_data: i64 }
    LogGeneration { current: bool, log_interfaces: Vec<Log> }
    Log { address: String, healthy: bool }
    Qos { worst_data_lag_storage_server: Lag, performance_limited_by: Message }
    Lag { seconds: Option<f64> }
    Recovery { name: String }
    Process {
        address: String,
        class_type: String,
        command_line: Option<String>,
        excluded: Option<bool>,
        locality: Locality,
        roles: Option<Vec<Role>>
    }
    Locality { instance_id: String, zoneid: String, data_hall: String, dcid: String, dns_name: String }
    Role { role: String, id: String, data_lag: Option<Lag>, storage_metadata: StorageMetadata }
    StorageMetadata { storage_engine: Option<String> }
}

#[derive(Deserialize)]
pub struct Configuration {
    pub excluded_servers: Option<Vec<Exclusion>>,
    #[serde(flatten)]
    pub settings: LiveConfiguration,
}

pub fn parse<D: serde::de::DeserializeOwned>(output: &[u8]) -> Result<D, String> {
    let text = String::from_utf8_lossy(output);
    let json = text.find('{').map(|start| &text[start..]).ok_or("it holds no JSON")?;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| error.to_string())
}
