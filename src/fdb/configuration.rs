use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spread::{Place, Spread};
use super::tuning::Tuning;
use super::{LiveConfiguration, Version};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RedundancyMode {
    Single,
    #[default]
    Double,
    Triple,
    ThreeDataHall,
}

impl RedundancyMode {
    /// How many zones may fail.
    pub fn fault_tolerance(self) -> u32 {
        match self {
            Self::Single => 0,
            Self::Double => 1,
            Self::Triple | Self::ThreeDataHall => 2,
        }
    }

    pub fn replicas(self) -> usize {
        self.fault_tolerance() as usize + 1
    }

    pub fn coordinators(self) -> usize {
        // Three in each hall, so that a hall and one more can fail.
        if self == Self::ThreeDataHall { 9 } else { 2 * self.fault_tolerance() as usize + 1 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StorageEngine {
    Ssd,
    #[serde(rename = "ssd-1")]
    Ssd1,
    #[default]
    #[serde(rename = "ssd-2")]
    Ssd2,
    Memory,
    #[serde(rename = "memory-1")]
    Memory1,
    #[serde(rename = "memory-2")]
    Memory2,
    #[serde(alias = "memory-radixtree")]
    MemoryRadixtreeBeta,
    #[serde(rename = "ssd-redwood-1")]
    Redwood,
    #[serde(rename = "ssd-redwood-1-experimental")]
    RedwoodExperimental,
    SsdRocksdbExperimental,
    SsdRocksdbV1,
    SsdShardedRocksdb,
    Custom,
}

impl StorageEngine {
    /// The engine's name for `configure` in `version`, or `None` if that version lacks it.
    pub fn token(self, version: Version) -> Option<&'static str> {
        match self {
            Self::Ssd | Self::Ssd2 => Some("ssd-2"),
            Self::Ssd1 => Some("ssd-1"),
            Self::Memory | Self::Memory2 => Some("memory-2"),
            Self::Memory1 => Some("memory-1"),
            Self::MemoryRadixtreeBeta => Some("memory-radixtree-beta"),
            Self::Redwood | Self::RedwoodExperimental if version.at_least(7, 3) => Some("ssd-redwood-1"),
            Self::RedwoodExperimental => Some("ssd-redwood-1-experimental"),
            Self::SsdRocksdbExperimental | Self::SsdRocksdbV1 => Some("ssd-rocksdb-v1"),
            Self::SsdShardedRocksdb if version.at_least(7, 2) => Some("ssd-sharded-rocksdb"),
            Self::Redwood | Self::SsdShardedRocksdb | Self::Custom => None,
        }
    }

    /// The engine's name in the status of `version`.
    pub fn reported_name(self, version: Version) -> Option<&'static str> {
        match self {
            Self::Memory | Self::Memory1 | Self::Memory2 => Some("memory"),
            Self::MemoryRadixtreeBeta if version.at_least(7, 4) => Some("memory-radixtree"),
            _ => self.token(version),
        }
    }

    /// Whether status means this engine by `name`.
    pub fn is_called(self, name: &str, version: Version) -> bool {
        let name = if matches!(name, "memory-1" | "memory-2") { "memory" } else { name };
        self.reported_name(version) == Some(name) || self.token(version) == Some(name)
    }
}

/// How storage servers move to another engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum StorageMigration {
    Disabled,
    Gradual,
    Aggressive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Proxies {
    /// FoundationDB divides them between the two roles.
    Combined(u32),
    Split {
        commit: u32,
        grv: u32,
    },
}

impl Proxies {
    pub fn total(self) -> u32 {
        match self {
            Self::Combined(total) => total,
            Self::Split { commit, grv } => commit + grv,
        }
    }
}

/// What `configure` is given. It holds no unchecked text, so nothing can be slipped into the command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Configuration {
    pub version: Version,
    pub redundancy: RedundancyMode,
    pub engine: StorageEngine,
    pub logs: u32,
    pub proxies: Proxies,
    pub resolvers: u32,
    /// `None`, in these and in `wiggle`, leaves the database's setting as it is.
    pub remote_logs: Option<u32>,
    pub log_routers: Option<u32>,
    pub migration: Option<StorageMigration>,
    pub wiggle: Option<bool>,
    pub tuning: Tuning,
}

impl Configuration {
    pub fn arguments(&self) -> Option<String> {
        let proxies = match self.proxies {
            Proxies::Combined(total) => format!("proxies={total}"),
            Proxies::Split { commit, grv } => format!("commit_proxies={commit} grv_proxies={grv}"),
        };
        let Self { redundancy, logs, resolvers, .. } = self;
        let engine = self.engine.token(self.version)?;
        let migration = self.migration.map(|kind| format!(" storage_migration_type={kind}")).unwrap_or_default();
        let wiggle = self.wiggle.map(|on| format!(" perpetual_storage_wiggle={}", u8::from(on))).unwrap_or_default();
        let tuning = self.tuning.arguments(self.version)?;
        let remote = String::from_iter(self.remote_roles().map(|(key, count)| format!(" {key}={count}")));
        Some(format!(
            "{redundancy} {engine} logs={logs} resolvers={resolvers} {proxies}{remote}{migration}{wiggle}{tuning}"
        ))
    }

    fn remote_roles(&self) -> impl Iterator<Item = (&'static str, u32)> {
        let roles = [("remote_logs", self.remote_logs), ("log_routers", self.log_routers)];
        roles.into_iter().filter_map(|(key, count)| Some((key, count?)))
    }

    /// Whether `name`, as status reports it, is this configuration's engine.
    pub fn has_engine(&self, name: &str) -> bool {
        self.engine.is_called(name, self.version)
    }

    /// Why processes in these places could not keep the copies that this asks for.
    pub fn shortfall<'a>(&self, places: impl IntoIterator<Item = Place<'a>>) -> Option<String> {
        let needs = Spread::from_iter(places).to_run(self.redundancy);
        Some(needs.iter().find(|need| !need.is_met())?.describe(self.redundancy, "has"))
    }

    /// The keys of `databaseConfiguration` on which the database differs, with its value.
    pub fn differences(&self, live: &LiveConfiguration) -> Vec<(&'static str, String)> {
        let mut differences = Vec::new();
        if let Some(mode) = live.redundancy_mode.as_ref().filter(|mode| **mode != self.redundancy.to_string()) {
            differences.push(("redundancy_mode", mode.clone()));
        }
        if let Some(name) = live.storage_engine.as_ref().filter(|name| !self.has_engine(name)) {
            differences.push(("storage_engine", name.clone()));
        }
        if let Some((wanted, actual)) = self.migration.zip(live.storage_migration_type.as_ref())
            && wanted.to_string() != *actual
        {
            differences.push(("storage_migration_type", actual.clone()));
        }
        let mut counts = vec![("logs", self.logs, live.logs), ("resolvers", self.resolvers, live.resolvers)];
        counts.extend(self.wiggle.map(|on| ("perpetual_storage_wiggle", on.into(), live.perpetual_storage_wiggle)));
        for (key, wanted) in self.remote_roles() {
            // Status leaves out one that was never set, and there are then as many as logs.
            let actual = if key == "remote_logs" { live.remote_logs } else { live.log_routers };
            counts.push((key, wanted, actual.or(live.logs).filter(|_| live.usable_regions.is_some())));
        }
        match self.proxies {
            Proxies::Combined(total) => counts.push(("proxies", total, live.proxies)),
            Proxies::Split { commit, grv } => {
                counts
                    .extend([("commit_proxies", commit, live.commit_proxies), ("grv_proxies", grv, live.grv_proxies)]);
            }
        }
        differences.extend(counts.into_iter().filter_map(|(key, wanted, actual)| {
            actual.filter(|actual| *actual != i64::from(wanted)).map(|actual| (key, actual.to_string()))
        }));
        differences.extend(self.tuning.differences(self.version, live));
        differences
    }
}
