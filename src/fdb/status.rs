//! The parts of `status json` that we act on. Figures that drift are left out, so an idle database's summary is constant.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{ConnectionString, ProcessClass};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DatabaseStatus {
    pub available: bool,
    pub healthy: bool,
    pub full_replication: bool,
    /// One more zone could fail with no loss of data or availability. It lags a failure by 12 s or more.
    pub can_lose_zone: bool,
    pub quorum_reachable: bool,
    pub unreachable_coordinators: Vec<String>,
    pub connection_string: Option<ConnectionString>,
    /// Its absence does not mean that the database is new.
    pub configuration: Option<LiveConfiguration>,
    pub processes: Vec<ListedProcess>,
    /// What the client had to say about reaching the database.
    pub messages: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LiveConfiguration {
    pub redundancy_mode: Option<String>,
    pub storage_engine: Option<String>,
    pub logs: Option<i64>,
    pub proxies: Option<i64>,
    pub commit_proxies: Option<i64>,
    pub grv_proxies: Option<i64>,
    pub resolvers: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct ListedProcess {
    pub member: String,
    pub class: String,
    pub zone: String,
}

impl DatabaseStatus {
    /// Parses fdbcli's output, which may start with warnings, or the value of the status key.
    pub fn parse(output: &[u8]) -> Result<Self, String> {
        let text = String::from_utf8_lossy(output);
        let json = text.find('{').map(|start| &text[start..]).ok_or("it holds no JSON")?;
        let Document { client, cluster } =
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
                .map_err(|error| error.to_string())?;
        let mut processes: Vec<ListedProcess> = (cluster.processes.into_values())
            .map(|process| ListedProcess {
                member: process.locality.instance_id,
                class: process.class_type,
                zone: process.locality.zoneid,
            })
            .collect();
        processes.sort();
        let unreachable = client.coordinators.coordinators.into_iter().filter(|coordinator| !coordinator.reachable);
        let mut unreachable_coordinators: Vec<String> = unreachable.map(|coordinator| coordinator.address).collect();
        unreachable_coordinators.sort();
        Ok(Self {
            available: client.database_status.available,
            healthy: client.database_status.healthy,
            full_replication: cluster.full_replication,
            can_lose_zone: cluster.fault_tolerance.max_zone_failures_without_losing_availability > 0
                && cluster.fault_tolerance.max_zone_failures_without_losing_data > 0,
            quorum_reachable: client.coordinators.quorum_reachable,
            unreachable_coordinators,
            connection_string: cluster.connection_string.parse().ok(),
            configuration: cluster.configuration,
            processes,
            messages: client.messages.into_iter().map(|message| message.description).collect(),
        })
    }

    pub fn classes_and_zones(&self) -> impl Iterator<Item = (ProcessClass, &str)> {
        self.processes.iter().filter_map(|process| Some((process.class.parse().ok()?, process.zone.as_str())))
    }
}

/// Parts of the document come and go, so every field has a default.
macro_rules! lenient {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct $name { $($field: $type),* }
    )*};
}

lenient! {
    Document { client: Client, cluster: Cluster }
    Client { coordinators: Coordinators, database_status: Health, messages: Vec<Message> }
    Coordinators { coordinators: Vec<Coordinator>, quorum_reachable: bool }
    Coordinator { address: String, reachable: bool }
    Health { available: bool, healthy: bool }
    Message { description: String }
    Cluster {
        connection_string: String,
        configuration: Option<LiveConfiguration>,
        full_replication: bool,
        fault_tolerance: FaultTolerance,
        processes: BTreeMap<String, Process>
    }
    FaultTolerance { max_zone_failures_without_losing_availability: i64, max_zone_failures_without_losing_data: i64 }
    Process { class_type: String, locality: Locality }
    Locality { instance_id: String, zoneid: String }
}
