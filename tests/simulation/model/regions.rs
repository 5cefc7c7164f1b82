//! The second region's copy, the satellites' logs, and how the database moves between regions.

use fdb_operator::fdb::admin::Answer;
use fdb_operator::fdb::changes::Outcome;
use fdb_operator::fdb::regions::{Layout, Region};
use fdb_operator::fdb::{DataState, DatabaseStatus};
use jiff::Timestamp;

use super::database::{Database, Members, SHARDS};

const CATCHING_UP_SECONDS: i64 = 10;
const FAILOVER_SECONDS: i64 = 30;

#[derive(Clone, Debug)]
pub struct Standby {
    pub id: String,
    pub shards: Vec<Members>,
    /// It has once had all of the data.
    pub is_filled: bool,
    /// Since when it has been reading the logs.
    fed_since: Option<Timestamp>,
    /// Since when the active region has been unable to serve.
    needed_since: Option<Timestamp>,
}

impl Standby {
    fn is_current(&self, now: Timestamp) -> bool {
        self.fed_since.is_some_and(|since| now.duration_since(since).as_secs() >= CATCHING_UP_SECONDS)
    }
}

impl Database {
    pub fn all_shards(&self) -> impl Iterator<Item = &Members> {
        self.shards.iter().chain(self.standby.iter().flat_map(|standby| &standby.shards))
    }

    fn can_read(&self, shards: &[Members]) -> bool {
        shards.iter().all(|holders| !holders.is_disjoint(&self.up))
    }

    /// Empty if the region needs none, and `None` if it cannot have them.
    fn recruit_satellite_logs(&self, region: &Region) -> Option<Members> {
        match region.satellites.mode.filter(|_| self.layout.has_two_copies) {
            // A region keeps some of its processes for its own logs.
            Some(_) => region.satellites.ids().find_map(|id| {
                let own = self
                    .layout
                    .region(id)
                    .map_or(Some(Members::new()), |_| self.recruit_logs_in(Some(id), &Members::new()))?;
                self.recruit_logs_in(Some(id), &own)
            }),
            None => Some(Members::new()),
        }
    }

    fn active_region(&self) -> Option<&Region> {
        self.layout.region(self.active.as_ref()?)
    }

    pub fn has_satellite_logs(&self) -> bool {
        let needs_them =
            self.layout.has_two_copies && self.active_region().is_some_and(|it| it.satellites.mode.is_some());
        !needs_them || !self.satellite_logs.is_empty() && self.satellite_logs.is_subset(&self.up)
    }

    fn can_serve(&self, region: &Region, shards: &[Members]) -> bool {
        self.can_read(shards)
            && self.recruit_logs_in(Some(&region.id), &Members::new()).is_some()
            && self.recruit_satellite_logs(region).is_some()
    }

    fn swap_regions(&mut self) {
        let standby = self.standby.as_mut().unwrap();
        std::mem::swap(&mut standby.shards, &mut self.shards);
        std::mem::swap(&mut standby.id, self.active.as_mut().unwrap());
    }

    fn serve_from_standby(&mut self, now: Timestamp) {
        self.swap_regions();
        self.standby.iter_mut().for_each(|standby| (standby.fed_since, standby.needed_since) = (None, None));
        (self.logs, self.old_logs, self.recovered_at) = (self.recruit_logs().unwrap(), None, Some(now));
        self.satellite_logs.clear();
    }

    /// The cluster controller's part. It takes a quorum.
    pub fn choose_region(&mut self, now: Timestamp) {
        let active = self.active_region().unwrap().clone();
        let works = self.can_serve(&active, &self.shards) && !self.logs.is_disjoint(&self.up);
        if let Some(standby) = &mut self.standby {
            standby.needed_since = standby.needed_since.or(Some(now)).filter(|_| !works);
        }
        if let Some(standby) = &self.standby {
            let other = self.layout.region(&standby.id).unwrap();
            let is_needed = standby.needed_since.is_some_and(|at| now.duration_since(at).as_secs() >= FAILOVER_SECONDS);
            let has_newest_commits = [&self.logs, &self.satellite_logs].iter().any(|it| !it.is_disjoint(&self.up));
            if other.priority >= 0
                && has_newest_commits
                && (is_needed || other.priority > active.priority && standby.is_current(now))
                && self.can_serve(other, &standby.shards)
            {
                self.serve_from_standby(now);
            }
        }
        // A recovery reads the old satellite logs or the main ones, and needs new ones of both kinds.
        let recruited = self.recruit_satellite_logs(self.active_region().unwrap());
        if let Some(logs) = recruited.filter(|_| !self.logs.is_disjoint(&self.up)) {
            self.satellite_logs = logs;
        }
    }

    /// One step of the standby's, while the database is available. Returns whether it is still behind.
    pub fn feed_standby(&mut self, now: Timestamp) -> bool {
        let Some(id) = self.standby.as_ref().map(|standby| standby.id.clone()) else { return false };
        let has_logs = self.recruit_logs_in(Some(&id), &Members::new()).is_some();
        self.swap_regions();
        let has_moved = has_logs && self.move_data(now);
        let is_fed = has_logs && self.can_read(&self.shards);
        self.swap_regions();
        let standby = self.standby.as_mut().unwrap();
        standby.is_filled |= is_fed && !has_moved;
        standby.fed_since = standby.fed_since.or(Some(now)).filter(|_| is_fed);
        has_moved || !standby.is_current(now)
    }

    /// `status` is what the active region alone would give.
    pub fn with_standby(&self, now: Timestamp, mut status: DatabaseStatus) -> DatabaseStatus {
        status.region_data.extend(self.active.clone().map(|id| (id, status.data)));
        let Some(standby) = &self.standby else { return status };
        status.configuration.iter_mut().for_each(|live| live.usable_regions = Some(2));
        status.full_replication = standby.is_filled;
        if self.recruit_logs_in(Some(&standby.id), &Members::new()).is_none() {
            status.region_data.clear();
            let (data, fault_tolerance) = (DataState::Unknown, 0);
            return DatabaseStatus {
                has_recruited_logs: false,
                logs_are_whole: false,
                data,
                fault_tolerance,
                ..status
            };
        }
        let copies = |holders: &Members| self.zones(holders.iter().filter(|member| self.counts(member, now))).len();
        let is_short = standby.shards.iter().any(|holders| copies(holders) < self.replicas());
        let data = if is_short && status.data != DataState::Unknown { DataState::Healing } else { status.data };
        status.region_data.insert(standby.id.clone(), data);
        let lag = if standby.is_current(now) { 5 } else { 30 };
        DatabaseStatus { data, standby_lag_under: Some(lag), ..status }
    }

    /// Refuses what FoundationDB refuses, and panics on what it would let through to the data's harm.
    pub fn configure_regions(&mut self, to: &Layout, force: bool) -> Outcome {
        let first = self.shards[0].first().map(|member| self.data_center(member).to_owned()).unwrap();
        let active = self.active.clone().unwrap_or(first);
        let eligible = Vec::from_iter(to.regions().iter().filter(|region| region.priority >= 0));
        if to.has_two_copies != self.layout.has_two_copies {
            let is_kept = |old: &Region| to.region(&old.id).is_some_and(|new| new.priority == old.priority);
            assert!(self.layout.regions().iter().all(is_kept), "REGIONS_CHANGED");
            assert!(eligible.len() == 1, "MULTIPLE_ACTIVE_REGIONS");
        }
        if !force && to.regions().iter().any(|region| self.recruit_logs_in(Some(&region.id), &Members::new()).is_none())
        {
            return Err(Answer::Refused("Not enough processes exist to support the specified configuration".into()));
        }
        let filled = self.standby.as_ref().filter(|standby| standby.is_filled && to.has_two_copies);
        let has_copy = |region: &&Region| region.id == active || filled.is_some_and(|standby| standby.id == region.id);
        assert!(!eligible.is_empty() && eligible.iter().all(has_copy), "rule 16: a region with no copy may serve");
        let second = to.other_than(&active).filter(|_| to.has_two_copies).map(|region| region.id.clone());
        let shards = vec![Members::new(); SHARDS];
        let empty = |id| Standby { id, shards, is_filled: false, fed_since: None, needed_since: None };
        self.standby = second.map(|id| self.standby.take().unwrap_or(empty(id)));
        (self.layout, self.active) = (to.clone(), Some(active));
        Ok(())
    }

    pub fn force_recovery(&mut self, kept: &str) -> Outcome {
        // It does nothing in a region that has no logs, or is the active one.
        let standby = self.standby.as_ref().filter(|standby| standby.id == kept);
        let Some(standby) = standby else { return Err(Answer::Failed("timed out".into())) };
        let lost = self.active.as_ref().unwrap();
        assert!(self.forsaken_regions.contains(lost), "rule 16: nobody has given {lost} up");
        assert!(standby.is_filled, "rule 16: {kept} has no copy");
        if !self.can_read(&standby.shards) || self.recruit_logs_in(Some(kept), &Members::new()).is_none() {
            return Err(Answer::Failed("timed out".into()));
        }
        self.serve_from_standby(self.recovered_at.unwrap_or(Timestamp::UNIX_EPOCH));
        let barred = |region: &Region| Region { priority: if region.id == kept { 1 } else { -1 }, ..region.clone() };
        (self.layout, self.standby) = (Layout::new(self.layout.regions().iter().map(barred), false), None);
        Ok(())
    }
}
