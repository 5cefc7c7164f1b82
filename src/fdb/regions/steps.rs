//! The way from one layout to another. FoundationDB takes only some changes, and lets some through that lose data.

use serde::{Deserialize, Serialize};

use super::{Layout, Region};
use crate::fdb::DatabaseStatus;
use crate::fdb::safety::require;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegionStep {
    pub to: Layout,
    /// A region lacks processes, so `configure` needs FORCE, which skips every check of FoundationDB's.
    pub needs_force: bool,
    /// What the step does, to follow "could not".
    pub purpose: String,
}

type Next = Result<RegionStep, String>;

fn step(to: Layout, purpose: String) -> Next {
    Ok(RegionStep { to, needs_force: false, purpose })
}

impl DatabaseStatus {
    /// The next step towards `target`, or `None` if the database is there. The error says what the step waits for.
    pub fn next_region_step(&self, target: &Layout) -> Result<Option<RegionStep>, String> {
        let live = self.layout().ok_or("the database has not told its regions")?;
        if live == *target {
            return Ok(None);
        }
        self.check_available()?;
        self.check_lists_processes()?;
        if live.regions.is_empty() {
            return self.name_first_region(target).map(Some);
        }
        let active = self.active_region.as_ref().and_then(|id| live.region(id));
        let active = active.ok_or("the database has not told which region is active")?;
        let Some(standby) = live.other_than(&active.id).filter(|_| live.has_two_copies) else {
            return self.with_one_copy(&live, active, target).map(Some);
        };
        let is_usable = |wanted: &&Region| target.has_two_copies || target.preferred() == Some(wanted);
        match [active, standby].map(|region| target.region(&region.id).filter(is_usable)) {
            [_, None] => self.give_up(active, standby),
            [None, Some(wanted)] => self.leave(active, standby, wanted),
            [Some(wanted_active), Some(wanted_standby)] => {
                self.rearrange([active, standby], [wanted_active, wanted_standby])
            }
        }
        .map(Some)
    }

    /// The first region is the one that has the data, whatever its priority is to be.
    fn name_first_region(&self, target: &Layout) -> Next {
        let are_placed = self.processes.iter().all(|process| !process.data_center.is_empty());
        require(are_placed, "some processes have no data centre yet")?;
        let mut homes = self.processes.iter().filter(|one| one.storage_servers > 0).map(|one| &one.data_center);
        let home = homes.next().ok_or("the database lists no storage server")?;
        require(homes.all(|other| other == home), "storage servers are in several data centres")?;
        let region = target.region(home).ok_or_else(|| format!("the data is in {home}, which is no region"))?;
        self.check_has_room(region)?;
        step(Layout::new([region.eligible().without_satellites()], false), format!("make {home} the first region"))
    }

    fn with_one_copy(&self, live: &Layout, active: &Region, target: &Layout) -> Next {
        let wanted = target.region(&active.id).unwrap_or(active).eligible();
        let second = target.other_than(&active.id).map(|region| region.at(-1));
        let has_satellites = self.check_has_satellites(&wanted);
        let has_room = second.as_ref().map_or(Ok(()), |second| self.check_has_room(second));

        // `configure` refuses satellites and regions that have no processes. Those that it has already may stay.
        let listing = |keeps_listed: bool| {
            let with_satellites = has_satellites.is_ok() || keeps_listed && wanted.satellites == active.satellites;
            let first = if with_satellites { wanted.clone() } else { wanted.without_satellites() };
            let is_listed = |second: &Region| has_room.is_ok() || keeps_listed && live.regions.contains(second);
            Layout::new([first].into_iter().chain(second.clone().filter(is_listed)), false)
        };
        if listing(true) != *live {
            self.check_has_room(active)?;
            let to = listing(false);
            let names = Vec::from_iter(to.regions.iter().map(|region| region.id.as_str())).join(" and ");
            return step(to, format!("set the regions to {names}"));
        }
        has_room.and(has_satellites)?;
        let second = second.ok_or("the priorities allow no region to serve")?;
        self.check_has_room(active)?;
        self.check_whole()?;
        step(Layout { has_two_copies: true, ..live.clone() }, format!("begin copying the data to {}", second.id))
    }

    /// Takes two steps. Once it has priority -1, the standby can no longer become active between check and change.
    fn give_up(&self, active: &Region, standby: &Region) -> Next {
        self.check_can_stand_alone(active, standby)?;
        let is_barred = standby.priority < 0;
        let regions = [active.eligible(), standby.at(standby.priority.min(-1))];
        Ok(RegionStep {
            to: Layout::new(regions, !is_barred),
            needs_force: self.check_has_room(standby).and(self.check_has_satellites(active)).is_err(),
            purpose: match is_barred {
                true => format!("give up the copy in {}", standby.id),
                false => format!("keep {} from becoming active", standby.id),
            },
        })
    }

    /// The active region is to go, so the other takes over first.
    fn leave(&self, active: &Region, standby: &Region, wanted: &Region) -> Next {
        require(standby.priority <= active.priority, format!("{} has yet to become active", standby.id))?;
        self.check_can_take_over(&standby.id)?;
        // Soon there is one copy, and the satellites hold no logs.
        let has_satellites = self.check_has_satellites(wanted).is_ok();
        let next = if has_satellites { wanted.clone() } else { wanted.without_satellites() };
        self.check_has_room(active).and(self.check_has_room(standby)).and(self.check_has_satellites(active))?;
        let regions = [next.at(active.priority.saturating_add(1)), active.clone()];
        step(Layout::new(regions, true), format!("switch over to {}", standby.id))
    }

    /// Both regions keep their copies, and priorities or satellites change. Each pair has the active region first.
    fn rearrange(&self, live: [&Region; 2], wanted: [&Region; 2]) -> Next {
        let standby_leads = |[active, standby]: [&Region; 2]| standby.priority > active.priority;
        let is_switchover = standby_leads(wanted) && (!standby_leads(live) || wanted[0].priority < 0);
        let promotes = is_switchover || live[1].priority < 0 && wanted[1].priority >= 0;
        if promotes {
            self.check_can_take_over(&live[1].id)?;
        }
        let has_processes = wanted.into_iter().try_for_each(|region| {
            self.check_has_room(region)?;
            if region.priority < 0 { Ok(()) } else { self.check_has_satellites(region) }
        });
        let moves_satellites = live.into_iter().zip(wanted).any(|(live, wanted)| live.satellites != wanted.satellites);
        // FORCE only ever lowers the standby's claim, as when a person keeps a region that was lost from coming back.
        let needs_force = has_processes.is_err();
        if promotes || moves_satellites {
            has_processes?;
        }
        let purpose = match () {
            () if is_switchover => format!("switch over to {}", live[1].id),
            () if promotes => format!("let {} take over when it is needed", live[1].id),
            () => "change the regions' priorities or satellites".into(),
        };
        Ok(RegionStep { to: Layout::new(wanted.map(Region::clone), true), needs_force, purpose })
    }
}
