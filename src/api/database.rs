use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::fdb::{RedundancyMode, StorageEngine};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DatabaseConfiguration {
    /// How many copies are kept. The default is `double`.
    pub redundancy_mode: Option<RedundancyMode>,
    /// The default is `ssd-2`.
    pub storage_engine: Option<StorageEngine>,
    /// The default number of storage pods.
    pub storage: Option<i32>,
    /// Transaction logs. The default is 3.
    pub logs: Option<i32>,
    /// Proxies of both kinds together, unless either is counted by itself. The default is 3.
    pub proxies: Option<i32>,
    /// The default is 2 once `grv_proxies` is set.
    pub commit_proxies: Option<i32>,
    /// The default is 1 once `commit_proxies` is set.
    pub grv_proxies: Option<i32>,
    /// The default is 1.
    pub resolvers: Option<i32>,
    #[schemars(length(max = 1024))]
    pub excluded_servers: Option<Vec<ExcludedServer>>,
    /// With two usable regions, the default is the number of logs.
    pub log_routers: Option<i32>,
    /// How logs spill to disk: 1 by value, 2 by reference. If unset, it stays as the database has it.
    pub log_spill: Option<i32>,
    /// The logs' format: 6, or 7 from FoundationDB 7.2. If unset, it stays as the database has it.
    pub log_version: Option<i32>,
    /// 1 has FoundationDB recreate its storage servers one after another, for ever.
    pub perpetual_storage_wiggle: Option<i32>,
    /// The engine that the wiggle gives to the servers that it recreates, or `none` for `storage_engine`.
    pub perpetual_storage_wiggle_engine: Option<String>,
    /// Limits the wiggle to servers with a locality `key:value`, or with any of several between semicolons. `0` ends that.
    pub perpetual_storage_wiggle_locality: Option<String>,
    /// At most two. Write the final layout in every site, and the operator finds the steps to it.
    pub regions: Option<Vec<Region>>,
    /// With two usable regions, the default is the number of logs.
    pub remote_logs: Option<i32>,
    /// How data moves to a new storage engine: `gradual`, which needs the wiggle, `aggressive` or `disabled`.
    #[schemars(regex(pattern = "^(|disabled|aggressive|gradual)$"))]
    pub storage_migration_type: Option<String>,
    /// How many regions hold the data: 1, the default, or 2.
    pub usable_regions: Option<i32>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExcludedServer {
    pub address: Option<String>,
    pub locality: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Region {
    pub datacenters: Option<Vec<DataCenter>>,
    pub satellite_logs: Option<i32>,
    pub satellite_redundancy_mode: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DataCenter {
    pub id: Option<String>,
    pub priority: Option<i64>,
    #[schemars(range(min = 0, max = 1))]
    pub satellite: Option<i32>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CoordinatorSelection {
    pub priority: Option<i64>,
    pub process_class: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PartialConnectionString {
    pub coordinators: Option<Vec<String>>,
    /// The description, of letters, digits and `_`. The default is the cluster's name.
    pub database_name: Option<String>,
    /// The ID, of letters and digits. The default is random, and every change of coordinators gives a random one.
    #[serde(rename = "generationID")]
    pub generation_id: Option<String>,
}
