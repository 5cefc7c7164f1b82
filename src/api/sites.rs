//! The status of a database that has regions, or that several resources run together.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RegionStatus {
    /// Its main data centre.
    pub data_center: String,
    /// `Active`, `Standby`, `Copying`, `Away`, or `Unused` if it holds no data.
    pub state: RegionState,
    pub priority: i64,
    /// Whether it has been given all of the data.
    pub has_copy: bool,
    /// Since when it has not been known to be within 5 s of the active region.
    pub behind_since: Option<Time>,
    /// What the database would lose with this region alone: `Nothing`, the latest `Commits`, or `Everything`.
    pub at_risk: AtRisk,
    /// The same in words.
    pub if_lost: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum RegionState {
    Active,
    Standby,
    Copying,
    Away,
    Unused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum AtRisk {
    Nothing,
    Commits,
    Everything,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SiteStatus {
    /// Its `processGroupIDPrefix`.
    pub name: String,
    pub data_center: Option<String>,
    /// `This`; `Agrees` or `Differs` on the database's configuration; `Official` if the official operator has started
    /// its processes; `Unknown` until it has left a note; `Away`; or `Barred` by `lockOptions.denyList`.
    pub state: SiteState,
    /// How many of its processes the database lists.
    pub processes: i64,
    /// How many of those are coordinators.
    pub coordinators: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum SiteState {
    This,
    Agrees,
    Differs,
    Official,
    Unknown,
    Away,
    Barred,
}
