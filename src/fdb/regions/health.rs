//! What status says of each region. FoundationDB's own totals hide it: they add up all data centres.

use std::collections::BTreeMap;

use super::{Layout, Region};
use crate::fdb::safety::{Check, require};
use crate::fdb::{DataState, DatabaseStatus, LiveConfiguration};

/// FoundationDB's manual asks for less lag than this before a switchover.
const CURRENT_LAG_SECONDS: u32 = 5;

impl DatabaseStatus {
    /// `None` if the status does not say.
    pub fn layout(&self) -> Option<Layout> {
        let live = self.configuration.as_ref()?;
        let layout = Layout::new(live.regions.clone().unwrap_or_default(), live.usable_regions? > 1);
        (!layout.has_two_copies || layout.regions.len() == 2).then_some(layout)
    }

    /// The regions that hold the data, or are being given it.
    pub fn usable_regions(&self) -> impl Iterator<Item = &Region> {
        let live = self.configuration.as_ref();
        let is_only = live.is_some_and(|live| live.usable_regions == Some(1));
        let regions = live.into_iter().flat_map(|live| live.regions.iter().flatten());
        regions.filter(move |region| !is_only || self.active_region.as_ref().is_none_or(|active| *active == region.id))
    }

    /// A usable region of which no process is listed.
    pub fn away_region(&self) -> Option<&Region> {
        self.usable_regions().find(|region| self.is_away(&region.id))
    }

    pub fn is_away(&self, data_center: &str) -> bool {
        self.check_lists_processes().is_ok() && self.processes.iter().all(|one| one.data_center != data_center)
    }

    /// The status of one data centre, as if that were the whole database.
    pub fn within(&self, data_center: &str) -> Self {
        let without_regions = |live| LiveConfiguration { regions: None, usable_regions: Some(1), ..live };
        let mut part = Self { configuration: self.configuration.clone().map(without_regions), ..self.clone() };
        part.processes.retain(|process| process.data_center == data_center);
        part
    }

    /// For each zone of the data centre that can take logs, how many processes can. It leaves out the members in `without`.
    fn log_places(&self, data_center: &str, without: &[String]) -> BTreeMap<&str, usize> {
        let usable = self.processes.iter().filter(|one| !one.excluded && !without.contains(&one.member));
        let mut zones = BTreeMap::new();
        for process in usable.filter(|one| one.data_center == data_center && one.holds_data()) {
            *zones.entry(process.zone.as_str()).or_default() += 1;
        }
        zones
    }

    fn log_zones(&self, data_center: &str, without: &[String]) -> usize {
        self.log_places(data_center, without).len()
    }

    /// In the other region, FoundationDB first sets aside a process for each copy of that region's own logs.
    fn satellite_zones(&self, data_center: &str, without: &[String]) -> usize {
        let zones = self.log_places(data_center, without);
        let is_region = self.layout().is_some_and(|layout| layout.region(data_center).is_some());
        let set_aside = self.redundancy().filter(|_| is_region).map_or(0, |mode| mode.replicas());
        zones.len() - zones.values().filter(|processes| **processes == 1).count().min(set_aside)
    }

    /// How many zones the region's satellites have beyond their need. `None` if they hold no logs.
    pub(in crate::fdb) fn spare_satellite_zones(&self, region: &Region, without: &[String]) -> Option<isize> {
        let (satellites, needed) = region.satellites.mode?.spread();
        let mut zones = Vec::from_iter(region.satellites.ids().map(|id| self.satellite_zones(id, without)));
        zones.sort_unstable();
        Some(zones.into_iter().nth_back(satellites - 1).unwrap_or(0).cast_signed() - needed.cast_signed())
    }

    /// A satellite that the region, if active, would stop without. `two_satellite` modes fall back on one.
    pub fn vital_satellite<'a>(&self, region: &'a Region) -> Option<&'a str> {
        let (_, needed) = region.satellites.mode?.spread();
        let mut able = region.satellites.ids().filter(|id| self.satellite_zones(id, &[]) >= needed);
        able.next().filter(|_| able.next().is_none())
    }

    /// How many zones every usable region, and its satellites, could lose and still recruit logs. `None` with no regions.
    pub(in crate::fdb) fn spare_region_zones(&self, without: &[String]) -> Option<isize> {
        let (replicas, has_two) = (self.redundancy()?.replicas(), self.usable_regions().count() > 1);
        let spare = |region: &Region| {
            let main = self.log_zones(&region.id, without).cast_signed() - replicas.cast_signed();
            self.spare_satellite_zones(region, without).filter(|_| has_two).map_or(main, |spare| spare.min(main))
        };
        self.usable_regions().map(spare).min()
    }

    /// Checks that the region's main data centre could hold a copy. `configure` asks it of every region that is listed.
    pub(super) fn check_has_room(&self, region: &Region) -> Check {
        let needed = self.redundancy().ok_or("the database has not told its redundancy")?.replicas();
        let (id, found) = (&region.id, self.log_zones(&region.id, &[]));
        require(found >= needed, format!("{id} needs storage or log processes in {needed} zones, and has {found}"))
    }

    pub(super) fn check_has_satellites(&self, region: &Region) -> Check {
        let names = Vec::from_iter(region.satellites.ids()).join(", ");
        let has_them = self.spare_satellite_zones(region, &[]).is_none_or(|spare| spare >= 0);
        require(has_them, format!("the satellites of {} ({names}) have log processes in too few zones", region.id))
    }

    /// Whether the logs and storage servers of the region that is not active are within seconds of the active one's.
    pub fn standby_keeps_up(&self) -> bool {
        self.has_recruited_logs
            && self.away_region().is_none()
            && self.standby_lag_under.is_some_and(|seconds| seconds <= CURRENT_LAG_SECONDS)
    }

    fn check_has_every_copy(&self, id: &str) -> Check {
        let is_whole = matches!(self.region_data.get(id), Some(DataState::Healthy | DataState::Draining));
        require(is_whole, format!("{id} is not known to have every copy of the data yet"))
    }

    /// Checks that the region, which is not active, could take over now with no loss and no long pause.
    pub fn check_can_take_over(&self, id: &str) -> Check {
        require(!self.is_away(id), format!("{id} is away"))?;
        require(self.full_replication, format!("the data is still being copied to {id}"))?;
        self.check_recovered()?;
        self.check_has_every_copy(id)?;
        require(self.standby_keeps_up(), format!("{id} is more than {CURRENT_LAG_SECONDS} s behind"))
    }

    /// Checks that the active region can be left with the only copy (docs/architecture.md, rule 16).
    pub(super) fn check_can_stand_alone(&self, active: &Region, standby: &Region) -> Check {
        self.check_has_room(active)?;
        // While a region lacks its logs, the database never counts its copies. `fdb-admin` counts the servers instead.
        match self.region_data.get(&active.id) {
            Some(DataState::MissingData) => Err(format!("{} lacks some of the data", active.id)),
            Some(DataState::Healing) if self.is_away(&standby.id) => Ok(()),
            None | Some(DataState::Unknown) if self.check_has_room(standby).is_err() => Ok(()),
            _ => self.check_has_every_copy(&active.id),
        }
    }
}
