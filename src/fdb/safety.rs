//! Whether a database can bear a change. A failed check gives the reason why not.
//!
//! The planner asks these of the polled status, and `fdb-admin` again of a fresh one just before it acts.

use super::spread::{Need, Spread};
use super::{Configuration, DataState, DatabaseStatus, ListedProcess, ProcessClass, RedundancyMode};

pub type Check = Result<(), String>;

pub(super) fn require(holds: bool, otherwise: impl Into<String>) -> Check {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

impl DatabaseStatus {
    fn needs(&self, mode: RedundancyMode, without: &[String]) -> Vec<Need> {
        let has_storage = self.processes.iter().any(|process| process.class == ProcessClass::Storage.to_string());
        Spread::from_iter(self.places(without)).to_be_sound(mode, has_storage)
    }

    fn tolerance(&self) -> u32 {
        match self.redundancy() {
            Some(RedundancyMode::ThreeDataHall) => {
                self.fault_tolerance.min(Spread::from_iter(self.places(&[])).spare_log_zones() as u32)
            }
            // FoundationDB counts the other region as one more zone, and losing that zone would mean a failover.
            mode => match self.spare_region_zones(&[]).zip(mode) {
                Some((spare, mode)) => {
                    self.fault_tolerance.min(mode.fault_tolerance()).min(spare.try_into().unwrap_or(0))
                }
                None => self.fault_tolerance,
            },
        }
    }

    pub fn check_available(&self) -> Check {
        require(self.available, "the database is not available")
    }

    /// A weaker `check_complete`, for checks that need only the processes: a repair should not wait for the rest.
    pub fn check_lists_processes(&self) -> Check {
        require(!self.processes.is_empty(), "the database's status lists no process")?;
        require(!self.lacks_process_details, "a process has not told the database who and where it is yet")
    }

    fn check_complete(&self) -> Check {
        self.check_available()?;
        require(self.doubts.is_empty(), format!("the database's status is incomplete ({})", self.doubts.join(", ")))?;
        self.check_lists_processes()
    }

    /// Fails if any member, running or excluded, has an ID with this prefix.
    pub fn check_has_no_member(&self, prefix: &str) -> Check {
        match self.member_with(prefix) {
            Some(id) => Err(format!("it has a member called {id:.80}")),
            None => self.check_complete(),
        }
    }

    pub fn member_with(&self, prefix: &str) -> Option<&String> {
        self.processes.iter().map(|process| &process.member).chain(&self.excluded).find(|id| id.starts_with(prefix))
    }

    pub fn check_recovered(&self) -> Check {
        self.check_complete()?;
        require(self.logs_are_whole, "the database has not finished recovering")
    }

    /// Checks that every copy of all data is there.
    pub fn check_whole(&self) -> Check {
        self.check_whole_since(None)
    }

    /// The [`Self::census`] of the storage servers, if the database says that they hold every copy.
    pub fn counted_census(&self) -> Option<&str> {
        self.census.as_deref().filter(|_| matches!(self.data, DataState::Healthy | DataState::Draining))
    }

    /// `counted` is an earlier [`Self::counted_census`]. If it still matches, it stands in for an unknown data state.
    fn check_whole_since(&self, counted: Option<&str>) -> Check {
        self.check_recovered()?;
        require(self.unreachable_coordinators.is_empty(), "a coordinator does not answer")?;
        require(!self.processes.iter().any(|process| process.is_handing_over), "a process is about to stop")?;
        match self.data {
            DataState::Healing | DataState::MissingData => Err("the database is short of copies of some data".into()),
            DataState::Unknown if counted.is_none() || counted != self.census.as_deref() => {
                Err("the database has not counted its copies yet".into())
            }
            DataState::Healthy | DataState::Draining | DataState::Unknown => {
                require(!self.storage_lags, "a storage server is behind")
            }
        }
    }

    /// If `zone` is in maintenance, fault tolerance is not checked: that lowers it, and began only after this check.
    pub fn check_can_lose(&self, zone: &str, counted: Option<&str>) -> Check {
        self.check_whole_since(counted)?;
        match self.maintenance_zone.as_deref() {
            Some(other) => require(other == zone, format!("zone {other} is in maintenance")),
            None => require(self.tolerance() > 0, "the database cannot lose a zone"),
        }
    }

    /// How many zones could fail. It is 0 unless every copy of the data is known to be there.
    pub fn spare_zones(&self) -> u32 {
        self.check_whole().map_or(0, |()| self.tolerance())
    }

    /// A database that already makes do with fewer zones than it should is only kept from losing more.
    pub fn check_can_do_without(&self, members: &[String]) -> Check {
        let mode = self.redundancy().ok_or("the database has not told its redundancy")?;
        self.check_lists_processes()?;
        let loses_some =
            |id: &str| self.processes.iter().any(|one| one.data_center == id && members.contains(&one.member));
        for id in self.usable_regions().map(|region| &region.id).filter(|id| loses_some(id)) {
            self.within(id).check_can_do_without(members).map_err(|why| format!("in {id}, {why}"))?;
        }
        if let Some((now, then)) = self.spare_region_zones(&[]).zip(self.spare_region_zones(members)) {
            let least = now.min(mode.fault_tolerance().min(1) as isize);
            require(then >= least, "a region or its satellites would have too few zones for their logs")?;
        }
        let needs = |without| {
            self.needs(mode, without)
                .into_iter()
                .chain([Spread::from_iter(self.places(without)).to_tolerate_faults(mode)])
        };
        let changes = needs(&[]).zip(needs(members));
        let worse = changes.filter(|(now, then)| then.found < now.found).map(|(_, then)| then);
        let unmet = worse.chain(Spread::from_iter(self.places(members)).to_run(mode)).find(|need| !need.is_met());
        unmet.map_or(Ok(()), |need| Err(need.describe(mode, "would have")))
    }

    /// FoundationDB accepts a redundancy that it cannot meet, and is then unavailable.
    pub fn check_can_meet(&self, mode: RedundancyMode) -> Check {
        if !self.would_add_copies(mode) {
            return Ok(());
        }
        self.check_lists_processes()?;
        for id in self.usable_regions().map(|region| &region.id) {
            self.within(id).check_can_meet(mode).map_err(|why| format!("in {id}, {why}"))?;
        }
        let unmet = self.needs(mode, &[]).into_iter().find(|need| !need.is_met());
        unmet.map_or(Ok(()), |need| Err(need.describe(mode, "the database lists")))
    }

    fn would_add_copies(&self, mode: RedundancyMode) -> bool {
        self.redundancy().is_none_or(|live| live.coordinators() < mode.coordinators())
    }

    /// A change that copies no data is not held up by poor health, as it may be the cure.
    pub fn check_can_configure(&self, wanted: &Configuration) -> Check {
        self.check_available()?;
        let live = self.configuration.as_ref().ok_or("the database has not told its configuration")?;
        self.check_can_meet(wanted.redundancy)?;
        let adds_copies = self.would_add_copies(wanted.redundancy);
        let rewrites_data = live.storage_engine.as_ref().is_none_or(|engine| !wanted.has_engine(engine));
        if adds_copies || rewrites_data { self.check_whole() } else { Ok(()) }
    }

    /// Checks that the database is available on these members alone, so that it will recover on them after a restart.
    pub fn check_can_restart_on(&self, members: &[String]) -> Check {
        self.check_available()?;
        require(self.data != DataState::MissingData, "some of the data is out of reach")?;
        require(self.data != DataState::Unknown, "the database has not counted its copies yet")?;
        self.check_lists_processes()?;
        match self.processes.iter().find(|process| !members.contains(&process.member)) {
            Some(other) => Err(format!("the database has a process of {:?}, which is not ready for it", other.member)),
            None => Ok(()),
        }
    }

    pub fn relies_on(&self, member: &str) -> bool {
        self.processes_of(member).any(|process| process.has_roles && process.holds_data())
    }

    /// Checks that a member can be deleted undrained. One that is already down takes nothing more with it.
    pub fn check_can_drop(&self, member: &str) -> Check {
        self.check_lists_processes()?;
        if !self.relies_on(member) {
            // Roles are left out when the database cannot list its storage servers or logs.
            let could_hold_data = self.processes_of(member).any(ListedProcess::holds_data);
            return if could_hold_data { self.check_complete() } else { Ok(()) };
        }
        require(self.spare_zones() > 0, "the database cannot lose a zone")?;
        self.check_can_do_without(&[member.into()])
    }

    /// Checks that the member is drained, as far as status can tell. A process that is down has no roles and may still
    /// hold data, so storage servers must also be looked up in the database itself.
    pub fn check_idle(&self, member: &str) -> Check {
        self.check_recovered()?;
        require(self.excluded.contains(member), format!("{member} is not excluded"))?;
        require(self.processes_of(member).all(|process| !process.has_roles), format!("{member} still has roles"))
    }
}
