//! Regions: the data centres that each hold a copy of the database, and the satellites that hold their newest commits.

mod health;
mod steps;

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_with::skip_serializing_none;

pub use steps::RegionStep;

pub const DATA_CENTER_OPTION: &str = "locality_dcid";

/// Whether the text can name a data centre or a zone in an fdbcli command, with no quoting.
pub fn is_plain_id(text: &str) -> bool {
    (1..=63).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum SatelliteMode {
    OneSatelliteSingle,
    OneSatelliteDouble,
    OneSatelliteTriple,
    TwoSatelliteSafe,
    TwoSatelliteFast,
}

impl SatelliteMode {
    /// How many satellites hold logs, and in how many zones of each.
    pub fn spread(self) -> (usize, usize) {
        match self {
            Self::OneSatelliteSingle => (1, 1),
            Self::OneSatelliteDouble => (1, 2),
            Self::OneSatelliteTriple => (1, 3),
            Self::TwoSatelliteSafe | Self::TwoSatelliteFast => (2, 2),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Satellites {
    /// Each one's priority and ID, the preferred first.
    pub data_centers: Vec<(Reverse<i64>, String)>,
    /// Without one, the satellites hold no logs.
    pub mode: Option<SatelliteMode>,
    pub logs: Option<i64>,
}

impl Satellites {
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.data_centers.iter().map(|(_, id)| id.as_str())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "RegionJson", into = "RegionJson")]
pub struct Region {
    /// The ID of its main data centre.
    pub id: String,
    /// The database serves from the region with the highest that works, and never from one below 0.
    pub priority: i64,
    pub satellites: Satellites,
}

/// A region as `configure` takes it and status gives it.
#[skip_serializing_none]
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct RegionJson {
    datacenters: Vec<DataCenterJson>,
    satellite_redundancy_mode: Option<String>,
    satellite_logs: Option<i64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct DataCenterJson {
    id: String,
    priority: i64,
    satellite: i64,
}

impl From<RegionJson> for Region {
    fn from(json: RegionJson) -> Self {
        let (satellites, main): (Vec<_>, Vec<_>) = json.datacenters.into_iter().partition(|one| one.satellite == 1);
        let DataCenterJson { id, priority, .. } = main.into_iter().next().unwrap_or_default();
        let mut data_centers = Vec::from_iter(satellites.into_iter().map(|one| (Reverse(one.priority), one.id)));
        data_centers.sort();
        let mode = json.satellite_redundancy_mode.and_then(|mode| mode.parse().ok());
        let logs = json.satellite_logs.filter(|logs| *logs > 0);
        Self { id, priority, satellites: Satellites { data_centers, mode, logs } }
    }
}

impl From<Region> for RegionJson {
    fn from(Region { id, priority, satellites }: Region) -> Self {
        let satellite = |(Reverse(priority), id)| DataCenterJson { id, priority, satellite: 1 };
        let mut datacenters = vec![DataCenterJson { id, priority, satellite: 0 }];
        datacenters.extend(satellites.data_centers.into_iter().map(satellite));
        let satellite_redundancy_mode = satellites.mode.map(|mode| mode.to_string());
        Self { datacenters, satellite_redundancy_mode, satellite_logs: satellites.logs }
    }
}

impl Region {
    fn at(&self, priority: i64) -> Self {
        Self { priority, ..self.clone() }
    }

    /// The same region, with a priority that lets it serve.
    fn eligible(&self) -> Self {
        self.at(self.priority.max(0))
    }

    fn without_satellites(&self) -> Self {
        Self { satellites: Satellites::default(), ..self.clone() }
    }
}

/// `regions` and `usable_regions`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// The highest priority first.
    regions: Vec<Region>,
    /// Both regions hold the data. Otherwise only the active one does.
    pub has_two_copies: bool,
}

impl Layout {
    pub fn new(regions: impl IntoIterator<Item = Region>, has_two_copies: bool) -> Self {
        let mut regions = Vec::from_iter(regions);
        regions.sort_by_key(|region| (Reverse(region.priority), region.id.clone()));
        Self { regions, has_two_copies }
    }

    /// The layout to aim for. A region with no copy gets priority -1, as FoundationDB would let it serve all the same.
    pub fn made_safe(mut self) -> Self {
        self.regions.iter_mut().skip(1).filter(|_| !self.has_two_copies).for_each(|region| region.priority = -1);
        self
    }

    pub fn regions(&self) -> &[Region] {
        &self.regions
    }

    pub fn preferred(&self) -> Option<&Region> {
        self.regions.first()
    }

    pub fn region(&self, id: &str) -> Option<&Region> {
        self.regions.iter().find(|region| region.id == id)
    }

    pub fn other_than(&self, id: &str) -> Option<&Region> {
        self.regions.iter().find(|region| region.id != id)
    }

    /// This layout, overridden by `failover`.
    pub fn under(&self, failover: &Failover) -> Self {
        let named = |id: &Option<String>| {
            let id = id.as_deref()?;
            self.region(id).zip(self.other_than(id))
        };
        match (named(&failover.drop_region), named(&failover.active_region)) {
            // Its satellites may have gone with the other region, and would hold no logs anyway.
            (Some((_, kept)), _) => Self::new([kept.eligible().without_satellites()], false),
            (_, Some((active, other))) if active.priority <= other.priority => {
                let lower = active.priority.max(0);
                let regions = [active.at(other.priority.max(lower.saturating_add(1))), other.at(lower)];
                Self::new(regions, self.has_two_copies).made_safe()
            }
            _ => self.clone(),
        }
    }

    /// The arguments for `configure`. `None` if fdbcli would misread an ID.
    pub fn arguments(&self) -> Option<String> {
        let mut ids = self.regions.iter().flat_map(|region| region.satellites.ids().chain([region.id.as_str()]));
        let regions = json!(self.regions).to_string().replace('"', "\\\"");
        ids.all(is_plain_id).then(|| format!("usable_regions={} regions={regions}", 1 + u8::from(self.has_two_copies)))
    }
}

/// Overrides `regions` for the whole database, from any one site. The database keeps the highest revision that it is given.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failover {
    /// Raise it with each change. A revision with no other field ends the override.
    #[schemars(range(min = 1))]
    pub revision: i64,
    /// The region to serve from, whatever the priorities say. It takes over once it has caught up, and nothing is lost.
    #[schemars(length(max = 63))]
    pub active_region: Option<String>,
    /// The region whose copy to give up, once the other one serves.
    #[schemars(length(max = 63))]
    pub drop_region: Option<String>,
    /// The same name as in `dropRegion`. If the database is down, forces it to recover without the commits that only
    /// that region has.
    #[schemars(length(max = 63))]
    pub accept_data_loss_in: Option<String>,
    /// With `acceptDataLossIn`, if most coordinators are gone too: this site's own become the only ones. Should the others
    /// still run, or return before the recovery is over, there are two databases.
    pub accept_lost_quorum: Option<bool>,
}
