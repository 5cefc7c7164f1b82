//! Two regions: what their status means, and the steps between layouts, against a model of what `configure` refuses.
#![allow(clippy::unwrap_used, clippy::panic)]

use std::collections::{BTreeMap, BTreeSet};

use fdb_operator::fdb::regions::{Failover, Layout, Region, RegionStep};
use fdb_operator::fdb::sites::lock::Lock;
use fdb_operator::fdb::sites::{Note, Sites, site_of};
use fdb_operator::fdb::{DataState, DatabaseStatus, ProcessClass};
use serde_json::json;

fn recorded(name: &str) -> DatabaseStatus {
    let path = format!("{}/tests/recordings/regions/{name}.json", env!("CARGO_MANIFEST_DIR"));
    let mut status = DatabaseStatus::parse(&std::fs::read(path).unwrap()).unwrap();
    // The recorded processes had no DNS names.
    status.processes.iter_mut().for_each(|one| one.address = format!("{}.test:4500:tls", one.member).parse().ok());
    status
}

fn region(id: &str, priority: i64) -> Region {
    let data_centers = json!([{"id": id, "priority": priority}, {"id": "mid", "priority": 1, "satellite": 1}]);
    let region =
        json!({"datacenters": data_centers, "satellite_logs": 2, "satellite_redundancy_mode": "one_satellite_double"});
    serde_json::from_value(region).unwrap()
}

fn both(east: i64, west: i64) -> Layout {
    Layout::new([region("east", east), region("west", west)], true)
}

fn dropping(id: &str) -> Failover {
    Failover { drop_region: Some(id.into()), ..Failover::default() }
}

#[test]
fn a_region_is_promoted_only_once_it_has_the_data() {
    let step = recorded("one-usable-region").next_region_step(&both(2, 1)).unwrap().unwrap();
    assert_eq!((step.to, step.needs_force), (both(2, -1), false));
    assert!(recorded("populating").next_region_step(&both(2, 1)).unwrap_err().contains("still being copied to west"));
    assert_eq!(recorded("two-regions").next_region_step(&both(2, 1)), Ok(None));
    assert_eq!(recorded("two-regions").next_region_step(&both(1, 2)).unwrap().unwrap().purpose, "switch over to west");
}

#[test]
fn the_other_region_does_not_count_as_a_spare_zone() {
    let status = recorded("two-regions");
    assert_eq!((status.fault_tolerance, status.spare_zones()), (2, 1));
    for members in [["west-storage-1", "west-storage-2"], ["mid-log-1", "mid-log-2"]] {
        assert!(status.check_can_do_without(&members.map(String::from)).is_err(), "{members:?}");
    }
    assert_eq!(recorded("populating").data, DataState::Healing);
}

#[test]
fn a_lost_region_can_be_dropped_and_the_one_that_is_left_cannot() {
    let status = recorded("region-lost");
    assert!(status.available && status.away_region().unwrap().id == "west" && !status.standby_keeps_up());
    let step = status.next_region_step(&both(1, 2).under(&dropping("west"))).unwrap().unwrap();
    assert_eq!((step.to, step.needs_force), (both(1, -1), true));
    assert!(status.next_region_step(&both(1, 2).under(&dropping("east"))).is_err());
    assert_eq!(recorded("region-dropped").away_region(), None);
}

#[test]
fn no_place_has_a_majority_of_the_coordinators() {
    let by_place = |status: &DatabaseStatus| {
        let ranks = BTreeMap::from([(ProcessClass::Log, 1), (ProcessClass::Storage, 2)]);
        let mut counts = BTreeMap::<String, usize>::new();
        for process in status.best_coordinators(&ranks, &[]).unwrap() {
            *counts.entry(process.data_center.clone()).or_default() += 1;
        }
        json!(counts)
    };
    let mut status = recorded("switched-over");
    assert_eq!(by_place(&status), json!({"east": 3, "mid": 3, "west": 3}));
    status.processes.retain(|process| !["mid-log-1", "mid-log-2"].contains(&process.member.as_str()));
    assert_eq!(by_place(&status), json!({"east": 3, "mid": 1, "west": 3}));
    assert_eq!(by_place(&recorded("region-dropped")), json!({"west": 3}));
}

#[test]
fn the_lock_is_a_tuple_of_holder_start_and_end() {
    let (lock, bytes) = (
        Lock { holder: "dc1".into(), start: 0x6000_0000, end: 0x6000_0258 },
        b"\x02dc1\0\x18\x60\0\0\0\x18\x60\0\x02\x58",
    );
    assert_eq!(lock.encode(), bytes);
    assert_eq!(Lock::decode(&[bytes.as_slice(), b"\x15\x01"].concat()), Some(lock));
    assert!((0..bytes.len()).all(|length| Lock::decode(&bytes[..length]).is_none()));
}

#[test]
fn notes_are_read_from_fdbcli_and_a_damaged_one_counts_as_empty() {
    let output = r#"
Range limited to 100 keys
`\xff\x02/fdb-operator/failover' is `{"revision":3,"dropRegion":"east"}'
`\xff\x02/fdb-operator/sites/us-east' is `{"wants":"a","fromALaterRelease":1}'
`\xff\x02/fdb-operator/sites/west' is `\x00{'
"#;
    let notes = [("us-east".into(), Note { wants: "a".into(), ..Note::default() }), ("west".into(), Note::default())];
    assert_eq!(
        Sites::parse(output),
        Sites { notes: notes.into(), failover: Failover { revision: 3, ..dropping("east") }, ..Sites::default() }
    );
    assert_eq!(["us-east-commit_proxy-12", "log-1"].map(site_of), ["us-east", ""]);
}

#[test]
fn an_id_that_fdbcli_would_misread_reaches_no_command() {
    assert!(both(2, 1).arguments().unwrap().starts_with(r#"usable_regions=2 regions=[{\"datacenters\""#));
    assert_eq!(Layout::new([region("east;kill", 1)], false).arguments(), None);
}

/// A database that moves between regions as FoundationDB does, and panics on a step that it would refuse or be hurt by.
#[derive(Debug)]
struct Model {
    layout: Layout,
    active: String,
    /// The regions that have been given all of the data.
    copies: BTreeSet<String>,
    away: Option<&'static str>,
    /// The standby has yet to catch up.
    lags: bool,
}

impl Model {
    fn is_up(&self, id: &str) -> bool {
        self.away != Some(id)
    }

    fn standby(&self) -> Option<&Region> {
        self.layout.other_than(&self.active).filter(|_| self.layout.has_two_copies)
    }

    fn status(&self, healthy: &DatabaseStatus) -> DatabaseStatus {
        let mut status = healthy.clone();
        status.processes.retain(|process| self.is_up(&process.data_center));
        status
            .processes
            .iter_mut()
            .filter(|it| !self.copies.contains(&it.data_center))
            .for_each(|it| it.storage_servers = 0);
        let live = status.configuration.as_mut().unwrap();
        live.regions = Some(self.layout.regions().to_vec()).filter(|regions| !regions.is_empty());
        live.usable_regions = Some(1 + i64::from(self.layout.has_two_copies));
        let is_recovered = self.standby().is_none_or(|standby| self.is_up(&standby.id));
        DatabaseStatus {
            available: self.is_up(&self.active),
            active_region: Some(self.active.clone()),
            full_replication: self.standby().is_none_or(|standby| self.copies.contains(&standby.id)),
            region_data: self
                .copies
                .iter()
                .filter(|_| is_recovered)
                .map(|id| (id.clone(), DataState::Healthy))
                .collect(),
            standby_lag_under: self.standby().map(|_| if self.lags { 300 } else { 5 }),
            has_recruited_logs: is_recovered,
            logs_are_whole: is_recovered,
            ..status
        }
    }

    fn configure(&mut self, RegionStep { to, needs_force, .. }: RegionStep) {
        let eligible = Vec::from_iter(to.regions().iter().filter(|region| region.priority >= 0));
        assert!(!eligible.is_empty() && (!to.has_two_copies || to.regions().len() == 2), "INVALID_CONFIGURATION");
        if to.has_two_copies != self.layout.has_two_copies {
            let is_kept = |old: &Region| to.region(&old.id).is_some_and(|new| new.priority == old.priority);
            assert!(self.layout.regions().iter().all(is_kept), "REGIONS_CHANGED");
            assert!(eligible.len() == 1, "MULTIPLE_ACTIVE_REGIONS");
        }
        assert!(self.copies.iter().all(|id| to.region(id).is_some()), "STORAGE_IN_UNKNOWN_DCID");
        let has_workers = to.regions().iter().all(|region| self.is_up(&region.id))
            && eligible.iter().all(|region| region.satellites.mode.is_none() || self.is_up("mid"));
        assert!(needs_force || has_workers, "NOT_ENOUGH_WORKERS");

        assert!(eligible.iter().all(|region| self.copies.contains(&region.id)), "a region with no copy may serve");
        let is_fit = |region: &&Region| region.id == self.active || self.is_up(&region.id) && !self.lags;
        assert!(eligible.iter().any(is_fit), "only a region that is away or behind may serve");
        if !to.has_two_copies {
            assert!(eligible.len() == 1 && eligible[0].id == self.active, "rule 16: the current copy is given up");
            self.copies.retain(|id| *id == self.active);
        }
        self.layout = to;
    }

    /// One step of FoundationDB's own.
    fn go_on(&mut self) {
        let Some(standby) = self.standby().cloned() else { return };
        let outranks = standby.priority > self.layout.region(&self.active).unwrap().priority;
        if !self.is_up(&standby.id) {
            self.lags = true;
        } else if standby.priority >= 0 && (!self.is_up(&self.active) || outranks && !self.lags) {
            self.active = standby.id;
        } else if self.is_up(&self.active) {
            self.lags = self.copies.insert(standby.id);
        }
    }
}

fn random_target(random: &mut fastrand::Rng) -> Layout {
    let [first, second] = if random.bool() { ["east", "west"] } else { ["west", "east"] };
    let mut regions = vec![region(first, random.i64(2..4)), region(second, random.i64(-1..2))];
    regions.truncate(random.usize(1..5));
    let has_two_copies = regions.len() == 2 && random.u8(..4) > 0;
    let failover = match random.u8(..4) {
        0 => dropping(first),
        1 => Failover { active_region: Some(second.into()), ..Failover::default() },
        _ => Failover::default(),
    };
    Layout::new(regions, has_two_copies).made_safe().under(&failover)
}

#[test]
fn any_layout_is_reached_from_any_other_with_no_refusal_and_no_loss() {
    let healthy = recorded("two-regions");
    for seed in 0..2000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (layout, active) = (Layout::default(), String::from("east"));
        let mut model = Model { layout, copies: [active.clone()].into(), active, away: None, lags: false };
        let mut target = both(2, 1);
        for turn in 0..100 {
            match random.u8(..10) {
                _ if turn >= 70 => model.away = None,
                0 if !model.layout.regions().is_empty() => target = random_target(random),
                1 => model.away = random.choice([None, None, Some("east"), Some("west"), Some("mid")]).unwrap(),
                _ => {}
            }
            if let Ok(Some(step)) = model.status(&healthy).next_region_step(&target) {
                println!("seed {seed}: {} in {model:?}", step.purpose);
                model.configure(step);
            }
            if turn >= 70 || random.bool() {
                model.go_on();
            }
        }
        assert_eq!(model.status(&healthy).next_region_step(&target), Ok(None), "seed {seed}: {model:?} {target:?}");
    }
}
