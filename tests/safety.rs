//! Each clause of `fdb::safety`. A sound database passes a check, and fails it once one fact is changed.
#![allow(clippy::unwrap_used)]

use fdb_operator::fdb::{Configuration, DataState, DatabaseStatus, ListedProcess, LiveConfiguration, RedundancyMode};
use fdb_operator::fdb::{Proxies, StorageEngine};

type Change = fn(&mut DatabaseStatus);

/// Each member is a zone. Its class is in its name, and its data hall is the first letter of its index.
fn database(mode: &str, members: &str) -> DatabaseStatus {
    let process = |member: &str| {
        let (class, index) = member.split_once('-').unwrap();
        let (member, zone, class, hall) = (member.into(), member.into(), class.into(), index[..1].into());
        ListedProcess { member, zone, class, hall, has_roles: true, ..ListedProcess::default() }
    };
    let mut processes = Vec::from_iter(members.split(' ').map(process));
    processes.sort();
    let configuration = LiveConfiguration {
        redundancy_mode: Some(mode.into()),
        storage_engine: Some("ssd-2".into()),
        ..LiveConfiguration::default()
    };
    DatabaseStatus {
        available: true,
        fault_tolerance: 1,
        data: DataState::Healthy,
        logs_are_whole: true,
        census: Some("counted".into()),
        configuration: Some(configuration),
        processes,
        ..DatabaseStatus::default()
    }
}

fn sound() -> DatabaseStatus {
    database("double", "log-1 log-2 stateless-1 storage-1 storage-2 storage-3")
}

fn but(change: Change) -> DatabaseStatus {
    let mut status = sound();
    change(&mut status);
    status
}

/// Each fault comes with words from the reason that the check must give.
fn check(ask: impl Fn(&DatabaseStatus) -> Result<(), String>, faults: &[(&str, Change)]) {
    assert_eq!(ask(&sound()), Ok(()));
    for (words, change) in faults {
        let answer = ask(&but(*change));
        assert!(answer.as_ref().is_err_and(|why| why.contains(words)), "{answer:?} lacks {words:?}");
    }
}

const DOWN: (&str, Change) = ("not available", |it| it.available = false);
const IN_DOUBT: (&str, Change) = ("incomplete (logs)", |it| it.doubts.push("logs".into()));
const EMPTY: (&str, Change) = ("lists no process", |it| it.processes.clear());
const UNDESCRIBED: (&str, Change) = ("who and where", |it| it.lacks_process_details = true);
const RECOVERING: (&str, Change) = ("recovering", |it| it.logs_are_whole = false);
const UNCOUNTED: (&str, Change) = ("not counted", |it| it.data = DataState::Unknown);
const HEALING: (&str, Change) = ("short of copies", |it| it.data = DataState::Healing);
const NO_TOLERANCE: (&str, Change) = ("cannot lose a zone", |it| it.fault_tolerance = 0);
const NOT_WHOLE: [(&str, Change); 11] = [
    ("about to stop", |it| it.processes[0].is_handing_over = true),
    DOWN,
    IN_DOUBT,
    EMPTY,
    UNDESCRIBED,
    RECOVERING,
    UNCOUNTED,
    HEALING,
    ("short of copies", |it| it.data = DataState::MissingData),
    ("coordinator", |it| it.unreachable_coordinators.push("one".into())),
    ("behind", |it| it.storage_lags = true),
];

#[test]
fn a_zone_is_spare_only_in_a_whole_database() {
    check(DatabaseStatus::check_whole, &NOT_WHOLE);
    let can_lose = |it: &DatabaseStatus| it.check_can_lose("log-1", None);
    check(can_lose, &NOT_WHOLE);
    check(can_lose, &[NO_TOLERANCE, ("log-2 is in maintenance", |it| it.maintenance_zone = Some("log-2".into()))]);
    assert_eq!(can_lose(&but(|it| (it.maintenance_zone, it.fault_tolerance) = (Some("log-1".into()), 0))), Ok(()));
    assert_eq!([but(|it| it.fault_tolerance = 2), sound(), but(HEALING.1)].map(|it| it.spare_zones()), [2, 1, 0]);
}

#[test]
fn an_earlier_census_stands_in_only_while_it_matches() {
    let uncounted = but(UNCOUNTED.1);
    assert_eq!((sound().counted_census(), uncounted.counted_census()), (Some("counted"), None));
    let passes = |counted| uncounted.check_can_lose("log-1", counted).is_ok();
    assert_eq!([Some("counted"), Some("other"), None].map(passes), [true, false, false]);
    assert!(but(|it| (it.data, it.census) = (DataState::Unknown, None)).check_whole().is_err());
}

#[test]
fn three_data_halls_spare_no_zone_that_their_logs_need() {
    let spare = |members| database("three_data_hall", members).spare_zones();
    assert_eq!(spare("log-a1 log-b1 log-c1 storage-a2 storage-b2 storage-c2"), 1);
    assert_eq!(spare("log-a1 log-b1 storage-a2 storage-b2 storage-c2"), 0);
}

#[test]
fn a_prefix_is_free_only_if_no_member_has_it() {
    let running: Change = |it| it.processes[0].member = "east-log-1".into();
    let excluded: Change = |it| it.excluded = ["east-log-2".into()].into();
    check(|it| it.check_has_no_member("east-"), &[IN_DOUBT, ("east-log-1", running), ("east-log-2", excluded)]);
}

#[test]
fn members_leave_only_if_enough_zones_are_left() {
    let without = |status: DatabaseStatus, members: &str| {
        status.check_can_do_without(&Vec::from_iter(members.split(' ').map(String::from))).err().unwrap_or_default()
    };
    check(|it| it.check_can_do_without(&["storage-1".into()]), &[EMPTY, ("redundancy", |it| it.configuration = None)]);
    assert!(without(sound(), "storage-1 storage-2").contains("storage servers in 2 zones, and would have 1"));
    assert!(without(sound(), "log-1 log-2 storage-1").contains("coordinators in 3 zones"));
    let tight = || database("double", "coordinator-1 stateless-1 storage-1 storage-2 storage-3");
    assert!(without(tight(), "storage-1").contains("for its fault tolerance"));
    // With no process of the storage class, the log class has the storage servers.
    assert_eq!(without(database("double", "log-1 log-2 log-3 log-4"), "log-1"), "");
    assert!(without(database("double", "storage-1 storage-2"), "storage-1").contains("would have 1"));
    // One that is short of zones already may lose what it does not need.
    assert_eq!(without(database("double", "stateless-1 storage-1 storage-2"), "stateless-1"), "");
}

#[test]
fn more_copies_need_the_zones_for_them_in_a_status_that_lists_its_processes() {
    check(|it| it.check_can_meet(RedundancyMode::Triple), &[UNDESCRIBED]);
    assert_eq!(database("double", "log-1 log-2 log-3 log-4 log-5").check_can_meet(RedundancyMode::Triple), Ok(()));
}

fn wanted(redundancy: RedundancyMode, engine: StorageEngine) -> Configuration {
    let (version, proxies) = ("7.3.79".parse().unwrap(), Proxies::Combined(3));
    Configuration {
        remote_logs: None,
        log_routers: None,
        version,
        redundancy,
        engine,
        logs: 3,
        proxies,
        resolvers: 1,
        migration: None,
        wiggle: None,
        tuning: Default::default(),
    }
}

#[test]
fn only_a_change_that_copies_data_needs_a_whole_database() {
    let (ssd, memory) = (serde_json::from_str("\"ssd-2\"").unwrap(), serde_json::from_str("\"memory\"").unwrap());
    let few: (&str, Change) = ("in 5 zones, and the database lists 4", |it| drop(it.processes.remove(0)));
    check(|it| it.check_can_configure(&wanted(RedundancyMode::Triple, ssd)), &[DOWN, HEALING, UNDESCRIBED, few]);
    check(|it| it.check_can_configure(&wanted(RedundancyMode::Double, memory)), &[HEALING]);
    let mut unwell = database("double", "storage-1 storage-2");
    unwell.data = DataState::Healing;
    for mode in [RedundancyMode::Single, RedundancyMode::Double] {
        check(
            |it| it.check_can_configure(&wanted(mode, ssd)),
            &[DOWN, ("configuration", |it| it.configuration = None)],
        );
        assert_eq!(unwell.check_can_configure(&wanted(mode, ssd)), Ok(()));
    }
}

#[test]
fn a_restart_needs_every_process_and_all_the_data() {
    let members = Vec::from_iter(sound().processes.into_iter().map(|process| process.member));
    let missing: (&str, Change) = ("out of reach", |it| it.data = DataState::MissingData);
    let stranger: (&str, Change) = ("\"east-1\"", |it| it.processes[0].member = "east-1".into());
    check(|it| it.check_can_restart_on(&members), &[DOWN, missing, UNCOUNTED, EMPTY, stranger]);
}

#[test]
fn a_member_is_dropped_undrained_only_if_its_copies_can_be_spared() {
    let last_zone: (&str, Change) = ("would have 1", |it| drop(it.processes.pop()));
    check(|it| it.check_can_drop("storage-1"), &[EMPTY, NO_TOLERANCE, last_zone]);
    let mut unwell = but(NO_TOLERANCE.1);
    assert_eq!(["stateless-1", "storage-9"].map(|member| unwell.check_can_drop(member)), [Ok(()), Ok(())]);
    unwell.processes.iter_mut().for_each(|process| process.has_roles = false);
    assert_eq!(unwell.check_can_drop("storage-1"), Ok(()));
    IN_DOUBT.1(&mut unwell);
    assert_eq!(["stateless-1", "storage-1"].map(|member| unwell.check_can_drop(member).is_ok()), [true, false]);
}

#[test]
fn a_member_is_idle_once_it_is_excluded_and_has_no_role() {
    let mut status = sound();
    assert_eq!(status.check_idle("log-1"), Err("log-1 is not excluded".into()));
    status.excluded.insert("log-1".into());
    assert_eq!(status.check_idle("log-1"), Err("log-1 still has roles".into()));
    status.processes[0].has_roles = false;
    assert_eq!(status.check_idle("log-1"), Ok(()));
    RECOVERING.1(&mut status);
    assert!(status.check_idle("log-1").is_err());
}

/// Each process's command line has its member's name as its digest, and `stateless-1` is the cluster controller.
fn before_hand_over(change: Change) -> DatabaseStatus {
    let mut status = database("double", "log-1 log-2 stateless-1 stateless-2 storage-1");
    status.has_recruited_logs = true;
    status.processes.iter_mut().for_each(|process| process.command_digest.clone_from(&process.member));
    status.processes[2].is_cluster_controller = true;
    change(&mut status);
    status
}

#[test]
fn roles_are_handed_over_only_if_other_zones_can_take_them() {
    let ask = |member: &str, change| before_hand_over(change).check_can_hand_over(member, &[member.into()]);
    assert_eq!(["log-1", "stateless-1"].map(|member| ask(member, |_| ())), [Ok(()), Ok(())]);
    let faults: [(&str, (&str, Change)); 9] = [
        ("log-1", DOWN),
        ("log-1", ("recovering", |it| it.has_recruited_logs = false)),
        ("log-1", ("does not list", |it| it.processes[0].command_digest.clear())),
        ("log-1", ("redundancy", |it| it.configuration = None)),
        ("log-1", ("without this zone", |it| it.processes.truncate(2))),
        ("log-1", ("without this zone", |it| it.processes[2..].iter_mut().for_each(|one| one.zone.clear()))),
        ("stateless-1", ("cluster controller", |it| it.processes[3].excluded = true)),
        ("stateless-1", ("cluster controller", |it| it.processes[3].zone = "stateless-1".into())),
        ("stateless-1", ("cluster controller", |it| it.processes[3].class = "log".into())),
    ];
    for (member, (words, change)) in faults {
        let answer = ask(member, change);
        assert!(answer.as_ref().is_err_and(|why| why.contains(words)), "{answer:?} lacks {words:?}");
    }
}

#[test]
fn a_hand_over_is_done_once_the_excluded_process_has_no_transaction_role() {
    let is_done = |change: Change| {
        let mut status = before_hand_over(|it| it.processes[0].excluded = true);
        change(&mut status);
        status.has_handed_over(&["log-1".into()])
    };
    assert!(is_done(|_| ()));
    let faults: [Change; 4] = [
        DOWN.1,
        |it| it.has_recruited_logs = false,
        |it| it.processes[0].excluded = false,
        |it| it.processes[0].has_transaction_roles = true,
    ];
    assert_eq!(faults.map(is_done), [false; 4]);
}
