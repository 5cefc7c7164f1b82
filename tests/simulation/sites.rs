//! One site under the operator. The other, `west`, is a process whose note and lock the scenario writes.

use fdb_operator::fdb::sites::lock::{DEFAULT_PREFIX, Lock};
use fdb_operator::fdb::sites::{Note, PREFIX, Sites};
use serde_json::{Value, json};

use crate::model::world::{Fault, World, told};
use crate::support::*;

const WEST: &str = "west-stateless-1";

fn east() -> Value {
    let regions = json!([{"datacenters": [{"id": "east", "priority": 1}]}]);
    json!({"processGroupIDPrefix": "east", "dataCenter": "east", "databaseConfiguration": {"regions": regions}})
}

fn lock_key() -> Vec<u8> {
    [DEFAULT_PREFIX, b"/global"].concat()
}

fn holder(world: &World) -> Option<String> {
    world.database.keys.get(&lock_key()).map(|value| Lock::decode(value).unwrap().holder)
}

fn lock_for_west(world: &mut World) {
    let start = world.now.as_second();
    world.database.keys.insert(lock_key(), Lock { holder: "west".into(), start, end: start + 600 }.encode());
}

fn own_note(world: &World) -> Note {
    Sites::from_keys(world.database.under(PREFIX)).notes["east"].clone()
}

fn leave_note_for_west(world: &mut World, note: Note) {
    world.database.keys.insert([PREFIX, b"sites/west"].concat(), json!(note).to_string().into());
}

/// As if west were given the same manifest, and did all that east has done.
fn let_west_follow(world: &mut World) {
    let note = Note { wants_lock: false, ..own_note(world) };
    leave_note_for_west(world, note);
}

fn two_sites() -> World {
    let mut world = running(east());
    let mut other =
        running(json!({"processGroupIDPrefix": "west", "dataCenter": "east", "processCounts": {"stateless": 1}}));
    let mut agent = other.agents.remove("db-stateless-1").unwrap();
    let ip = [10, 99, 0, 1].into();
    (agent.pod_uid, agent.ip, agent.pod_ip, agent.file) = (None, ip, ip, None);
    (agent.node, agent.report.zone) = (WEST.into(), WEST.into());
    world.agents.insert(WEST.into(), agent);
    let_west_follow(&mut world);
    world.run_until(|status| {
        status.sites.as_ref().is_some_and(|sites| sites.iter().all(|it| it.processes > 0) && sites.len() == 2)
    });
    world.settle();
    world.starts.clear();
    world
}

fn until_told(world: &mut World, words: &str) {
    world.run_until(|status| told(status).iter().any(|message| message.contains(words)));
}

#[test]
fn one_region_is_set_up_and_rolled_with_no_lock_wherever_the_operator_dies() {
    crash_everywhere(&World::new(plain(east())), |world| {
        world.settle();
        assert_eq!(world.database.layout.preferred().unwrap().id, "east");
    });
    let mut world = running(east());
    add_variable(&mut world);
    world.run_until(|status| status.waiting_for.is_some());
    world.run_for(10);
    assert_eq!(holder(&world), None);
    world.settle();
    assert_eq!(world.starts.len(), 5);
}

#[test]
fn only_a_site_has_a_record_that_release_0_1_0_refuses() {
    assert_eq!([json!({}), east()].map(|change| running(change).record.unwrap().format), [1, 2]);
}

#[test]
fn one_site_of_several_creates_the_database_only_when_asked_and_in_the_preferred_region() {
    let creates = |west: i64, failover: Value, is_asked: bool| {
        let regions = json!([{"datacenters": [{"id": "east", "priority": 1}]}, {"datacenters": [{"id": "west", "priority": west}]}]);
        let mut world = World::new(plain(east()));
        world.edit_spec(json!({"databaseConfiguration": {"regions": regions}, "failover": failover}));
        let uid = world.objects.clusters["db"].metadata.uid.clone().filter(|_| is_asked).unwrap_or("earlier".into());
        world.edit(json!({"metadata": {"annotations": {"foundationdb.org/create-database": uid}}}));
        world.run_for(120);
        !world.starts.is_empty()
    };
    assert!(creates(0, Value::Null, true));
    assert!(
        !creates(0, Value::Null, false) && !creates(2, Value::Null, true) && !creates(0, json!({"revision": 1}), true)
    );
}

#[test]
fn a_roll_waits_for_the_lock_holds_it_and_releases_it_wherever_the_operator_dies() {
    let mut start = two_sites();
    lock_for_west(&mut start);
    add_variable(&mut start);
    start.run_for(300);
    assert!(start.starts.is_empty() && own_note(&start).wants_lock && !start.evict("db-storage-1"));
    start.database.keys.remove(&lock_key());
    crash_everywhere(&start, |world| {
        for _ in 0..500 {
            world.pass();
            let is_down = world.database.up.len() < 6;
            assert!(!is_down || holder(world).as_deref() == Some("east"), "rule 3: a zone is down without the lock");
            if world.starts.len() == 5 {
                break;
            }
        }
        // It is kept until DNS caches have the last coordinator's new address.
        world.run_for(40);
        world.settle();
        assert_eq!((world.starts.len(), holder(world)), (5, None));
    });
}

#[test]
fn the_lock_is_taken_once_it_has_expired_or_its_holder_is_away_or_barred() {
    let mut waiting = two_sites();
    lock_for_west(&mut waiting);
    add_variable(&mut waiting);
    let seconds_until_roll = |change: fn(&mut World)| {
        let mut world = waiting.clone();
        change(&mut world);
        while world.starts.is_empty() && world.seconds_since(waiting.now) < 1000 {
            world.pass();
        }
        world.seconds_since(waiting.now)
    };
    assert!((600..1000).contains(&seconds_until_roll(|_| {})));
    assert!((60..600).contains(&seconds_until_roll(|world| drop(world.agents.remove(WEST)))));
    assert!(seconds_until_roll(|world| world.edit_spec(json!({"lockOptions": {"denyList": [{"id": "west"}]}}))) < 600);
}

#[test]
fn a_pod_is_repaired_while_another_site_has_the_lock() {
    let mut world = two_sites();
    lock_for_west(&mut world);
    world.delete("Pod", "db-storage-2");
    world.run_for(60);
    assert_eq!((world.database.up.len(), holder(&world).as_deref()), (6, Some("west")));
}

#[test]
fn a_pod_is_evicted_only_once_its_site_has_the_lock() {
    let mut world = two_sites();
    lock_for_west(&mut world);
    let node = world.agents["db-storage-1"].node.clone();
    world.cordoned_nodes.insert(node.clone());
    world.run_for(60);
    assert!(!world.clone().evict("db-storage-1"));
    world.database.keys.remove(&lock_key());
    world.run_for(60);
    assert!(holder(&world).as_deref() == Some("east") && world.clone().evict("db-storage-1"));

    // The cordon does not keep the lock from a site that has work to do.
    let note = Note { wants_lock: true, ..own_note(&world) };
    leave_note_for_west(&mut world, note);
    world.run_for(60);
    assert!(holder(&world).is_none() && !world.evict("db-storage-1"));
}

#[test]
fn the_lock_is_kept_while_an_evicted_pod_is_down() {
    let mut world = two_sites();
    world.cordoned_nodes.insert(world.agents["db-storage-1"].node.clone());
    world.run_for(30);
    world.faults.insert("db-storage-1".into(), Fault::Unschedulable);
    assert!(world.evict("db-storage-1"));
    world.run_for(90);
    assert_eq!(holder(&world).as_deref(), Some("east"));
    world.run_for(90);
    assert_eq!(holder(&world), None);
}

#[test]
fn work_that_the_database_refuses_does_not_keep_the_lock_from_another_site() {
    let mut world = two_sites();
    world.database.has_no_room = true;
    world.edit_spec(json!({"processGroupsToRemove": ["east-storage-3"]}));
    until_problem(&mut world, "DatabaseRefused");
    world.run_for(200);
    assert_eq!(holder(&world).as_deref(), Some("east"));
    let note = own_note(&world);
    leave_note_for_west(&mut world, note);
    let free = (0..100).filter(|_| {
        world.pass();
        holder(&world).is_none()
    });
    assert!(free.count() > 10);
}

#[test]
fn the_configuration_changes_only_once_every_manifest_has_the_change() {
    let mut world = two_sites();
    let logs = |world: &World| world.database.configuration.as_ref().unwrap().logs;
    world.edit_spec(json!({"databaseConfiguration": {"logs": 7}}));
    until_told(&mut world, "site west has another databaseConfiguration");
    world.run_for(300);
    assert_eq!((logs(&world), holder(&world)), (3, None));

    let mut with_official_operator = world.clone();
    with_official_operator.database.keys.remove(&[PREFIX, b"sites/west"].concat());
    until_told(&mut with_official_operator, "may run the official operator");
    assert_eq!(logs(&with_official_operator), 3);

    let_west_follow(&mut world);
    world.settle();
    assert_eq!(logs(&world), 7);

    // A manifest that is behind undoes nothing.
    world.edit_spec(json!({"databaseConfiguration": {"logs": null}}));
    world.run_for(300);
    assert_eq!(logs(&world), 7);
}

#[test]
fn a_later_minor_version_waits_for_every_site_and_then_only_goes_forward() {
    let mut world = two_sites();
    let minor = |world: &World| world.record.as_ref().unwrap().running_version.minor;
    world.edit_spec(json!({"version": "7.4.6"}));
    until_told(&mut world, "site west has staged it too");
    world.run_for(300);
    assert_eq!(minor(&world), 3);

    let mut with_west_away = world.clone();
    with_west_away.agents.remove(WEST);
    until_told(&mut with_west_away, "site west is back, or in lockOptions.denyList");
    with_west_away.edit_spec(json!({"lockOptions": {"denyList": [{"id": "west"}]}}));
    with_west_away.run_until(|status| status.running_version.as_deref() == Some("7.4.6") && status.is("Available"));

    let_west_follow(&mut world);
    until_told(&mut world, "site west has followed");
    world.edit_spec(json!({"version": "7.3.79"}));
    world.run_for(60);
    assert_eq!(minor(&world), 3);
    let_west_follow(&mut world);
    world.run_until(|status| status.running_version.as_deref() == Some("7.4.6") && status.is("Available"));
}

#[test]
fn a_note_that_a_client_has_forged_starts_no_upgrade() {
    let mut world = two_sites();
    let note = Note { staged: "7.4.6".parse().ok(), is_committed: true, ..own_note(&world) };
    leave_note_for_west(&mut world, note);
    world.run_for(300);
    assert!(world.record.as_ref().unwrap().running_version.minor == 3 && world.starts.is_empty());
}

#[test]
fn the_data_centre_does_not_change_under_regions() {
    let mut world = running(east());
    world.edit_spec(json!({"dataCenter": "north"}));
    assert!(until_problem(&mut world, "ChangeNotApplied").contains("data centres"));
    stop_and_start(&mut world);
    world.run_until(serves("5/5"));
    assert!(world.fresh_status().processes.iter().all(|process| process.data_center == "east"));
}
