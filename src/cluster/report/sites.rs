//! The regions and the sites, as the database last showed them. They stay in status while it is down.

use std::collections::BTreeSet;

use crate::api::ClusterStatus;
use crate::api::sites::{AtRisk, RegionState, RegionStatus, SiteState, SiteStatus};
use crate::api::status::to_second;
use crate::cluster::plan::{own_site_names, working_spec};
use crate::cluster::record::Record;
use crate::cluster::snapshot::Snapshot;
use crate::fdb::DatabaseStatus;
use crate::fdb::regions::{Layout, Region};
use crate::fdb::sites::{Sites, site_of};
use crate::reconcile::listed;

pub fn describe(status: &mut ClusterStatus, snapshot: &Snapshot, record: &Record) {
    let Some(live) = snapshot.live().filter(|live| record.site.is_some() && live.check_lists_processes().is_ok())
    else {
        for standby in status.regions.iter_mut().flatten().filter(|region| region.state == RegionState::Standby) {
            standby.behind_since.get_or_insert(to_second(snapshot.now));
        }
        return;
    };
    if let Some(layout) = live.layout().filter(|_| live.active_region.is_some()) {
        status.regions = listed(regions(snapshot, live, &layout).into_iter());
    }
    if let Some(told) = &live.sites {
        status.failover = Some(told.failover.clone()).filter(|failover| failover.revision > 0);
        status.sites = listed(sites(snapshot, record, live, told).into_iter());
    }
}

fn regions(snapshot: &Snapshot, live: &DatabaseStatus, layout: &Layout) -> Vec<RegionStatus> {
    let mut all = Vec::from_iter(layout.regions().iter().map(|region| {
        let is_active = live.active_region.as_ref() == Some(&region.id);
        let earlier = snapshot.cluster.status.regions.iter().flatten().find(|one| one.data_center == region.id);
        // A region is not given a priority of 0 or more before it has all of the data.
        let has_copy = is_active || layout.has_two_copies && (region.priority >= 0 || live.full_replication);
        let state = match () {
            () if is_active => RegionState::Active,
            () if !layout.has_two_copies => RegionState::Unused,
            () if live.is_away(&region.id) => RegionState::Away,
            () if has_copy => RegionState::Standby,
            () => RegionState::Copying,
        };
        let is_behind = has_copy && !is_active && !live.standby_keeps_up();
        let since = earlier.and_then(|earlier| earlier.behind_since.clone()).unwrap_or(to_second(snapshot.now));
        let (data_center, priority) = (region.id.clone(), region.priority);
        RegionStatus {
            data_center,
            state,
            priority,
            has_copy,
            behind_since: is_behind.then_some(since),
            at_risk: AtRisk::Nothing,
            if_lost: String::new(),
        }
    }));
    let others = Vec::from_iter(all.iter().map(|own| all.iter().find(|it| it.data_center != own.data_center).cloned()));
    for ((own, other), region) in all.iter_mut().zip(others).zip(layout.regions()) {
        (own.at_risk, own.if_lost) = loss(region, own, other.filter(|other| other.has_copy));
        if own.state != RegionState::Away && live.quorum_rests_on(&[region.id.as_str()].into()) {
            own.if_lost += ", and the quorum of coordinators would go with it";
        }
    }
    all
}

fn loss(region: &Region, own: &RegionStatus, other: Option<RegionStatus>) -> (AtRisk, String) {
    match other {
        _ if own.state != RegionState::Active => (AtRisk::Nothing, "no data".into()),
        None => (AtRisk::Everything, "all of the data".into()),
        Some(other) => {
            let unsent = other
                .behind_since
                .map_or("up to 5 s of commits".into(), |since| format!("the commits since {}", since.0));
            match region.satellites.mode {
                _ if other.state == RegionState::Away => (
                    AtRisk::Everything,
                    format!("all of the data until {} is back, and then {unsent}", other.data_center),
                ),
                Some(_) => (AtRisk::Nothing, format!("no data, or {unsent} if its satellites go too")),
                None => (AtRisk::Commits, unsent),
            }
        }
    }
}

fn sites(snapshot: &Snapshot, record: &Record, live: &DatabaseStatus, told: &Sites) -> Vec<SiteStatus> {
    let Some(desired) = working_spec(snapshot, &mut Vec::new()) else { return Vec::new() };
    let (own, wants, running) = (own_site_names(record), desired.shared_digest(), live.listed_sites());
    let names = BTreeSet::from_iter(running.iter().copied().chain(told.notes.keys().map(String::as_str)));
    let site = |name: &str| {
        let processes = || live.processes.iter().filter(|process| site_of(&process.member) == name);
        SiteStatus {
            name: name.into(),
            data_center: processes().map(|process| process.data_center.clone()).find(|id| !id.is_empty()),
            state: match told.notes.get(name) {
                _ if own.contains(name) => SiteState::This,
                _ if desired.bars(name) => SiteState::Barred,
                _ if !running.contains(name) => SiteState::Away,
                _ if live.is_official(name) => SiteState::Official,
                None => SiteState::Unknown,
                Some(note) if note.wants == wants => SiteState::Agrees,
                Some(_) => SiteState::Differs,
            },
            processes: processes().count() as i64,
            coordinators: processes().filter(|process| live.is_coordinator(process)).count() as i64,
        }
    };
    names.into_iter().take(100).map(site).collect()
}
