//! Roles move before a planned stop. No data moves for that, nothing stays excluded, and no repair waits for it.

use serde_json::json;

use crate::model::world::{Fault, World};
use crate::support::*;

/// Takes the first half of a pass, and returns whether it has stopped a process that was still a log.
fn stops_a_log(world: &mut World) -> bool {
    let logs = world.database.logs.clone();
    world.advance();
    !logs.is_subset(&world.database.up)
}

/// Runs until the cluster is Ready again, and returns how many processes stopped while they were logs.
fn count_stopped_logs(world: &mut World) -> usize {
    let (shards, mut stopped) = (world.database.shards.clone(), 0);
    for pass in 0.. {
        assert!(pass < 1000, "it is never Ready");
        stopped += usize::from(stops_a_log(world));
        world.run_operator();
        assert_eq!(world.database.shards, shards, "data has moved");
        assert!(!reasons(&world.status).contains(&"MemberExcluded"));
        if pass > 10 && world.status.is("Ready") && world.status.waiting_for.is_none() {
            break;
        }
    }
    world.settle();
    assert!(world.database.excluded_runs.is_empty());
    stopped
}

fn until_excluded(world: &mut World) {
    for _ in 0..500 {
        world.pass();
        if !world.database.excluded_runs.is_empty() {
            return;
        }
    }
    panic!("no hand-over begins");
}

#[test]
fn a_roll_stops_no_log_wherever_the_operator_dies() {
    // With no log class, each log shares its process with a storage server.
    for counts in [json!({}), json!({"storage": 4, "log": -1})] {
        crash_everywhere(&running(json!({"processCounts": counts})), |world| {
            add_variable(world);
            assert_eq!(count_stopped_logs(world), 0);
        });
    }
}

#[test]
fn with_hand_overs_off_a_roll_stops_logs() {
    let mut world = running(json!({"handOverRoles": false}));
    add_variable(&mut world);
    assert!(count_stopped_logs(&mut world) >= 2);
}

#[test]
fn zones_with_no_role_are_rolled_first() {
    let mut world = running(json!({"routing": {"publicIPSource": "service"}}));
    add_variable(&mut world);
    world.settle();
    assert_eq!(take_starts(&mut world), ["storage-3", "storage-2", "storage-1", "log-2", "log-1"]);
}

#[test]
fn an_eviction_hands_over_and_finishes_with_no_operator() {
    let mut world = running(json!({}));
    assert!(world.evict("db-log-1"));
    assert!(!(0..5).any(|_| stops_a_log(&mut world)));
    assert!(!world.objects.pods.contains_key("db-log-1"));
    // What is left in the database excludes no process, and the pod's successor takes its role back.
    assert_eq!(world.database.excluded_runs.len(), 1);
    assert!(world.fresh_status().processes.iter().all(|process| !process.excluded));
    count_stopped_logs(&mut world);
}

#[test]
fn a_users_own_exclusion_of_the_same_process_group_stays() {
    let mut world = running(json!({}));
    world.delete("Pod", "db-log-1");
    until_excluded(&mut world);
    world.database.excluded.insert("log-1".into());
    until_problem(&mut world, "MemberExcluded");
    world.run_for(60);
    assert_eq!((world.database.excluded.len(), world.database.excluded_runs.len()), (1, 0));
}

#[test]
fn with_nowhere_to_move_to_the_pod_stops_at_once() {
    let counts = json!({"storage": 1, "log": -1});
    let mut world = running(json!({"processCounts": counts, "databaseConfiguration": {"redundancy_mode": "single"}}));
    world.delete("Pod", "db-storage-1");
    world.advance();
    assert!(world.objects.pods.is_empty() && world.database.excluded_runs.is_empty());
}

/// For how many seconds the database is down when a pod is deleted, and `other` fails a moment later.
fn outage(hands_over: bool, other: &str, fail: fn(&mut World, &str)) -> i64 {
    let mut world = on_nodes(3, json!({"handOverRoles": hands_over}));
    world.delete("Pod", "db-log-1");
    world.pass();
    assert_eq!(world.database.excluded_runs.len(), usize::from(hands_over));
    fail(&mut world, other);
    let mut down = 0;
    for _ in 0..120 {
        world.pass();
        down += i64::from(!world.is_available());
    }
    world.faults.clear();
    world.settle();
    assert!(world.database.excluded_runs.is_empty());
    down / 2
}

#[test]
fn another_zone_that_fails_meanwhile_is_repaired_as_soon_as_without() {
    let faults: [fn(&mut World, &str); 3] = [
        |world, pod| world.remove("Pod", pod),
        |world, pod| world.delete("Pod", pod),
        |world, pod| {
            world.faults.insert(pod.into(), Fault::Crashing);
        },
    ];
    for (number, fail) in faults.into_iter().enumerate() {
        for other in ["db-log-2", "db-storage-1", "db-storage-2", "db-storage-3"] {
            let (with, without) = (outage(true, other, fail), outage(false, other, fail));
            assert!(with <= without + 6, "fault {number} of {other}: {with} s against {without} s");
        }
    }
}

#[test]
fn when_every_pod_is_deleted_only_one_zone_waits() {
    let mut world = running(json!({}));
    world.delete_every("Pod");
    world.advance();
    assert!(world.objects.pods.len() <= 1);
    world.advance();
    assert!(world.objects.pods.is_empty());
    world.settle();
    assert!(world.database.excluded_runs.is_empty());
}

#[test]
fn the_canary_is_a_member_with_no_transaction_role() {
    let mut world = running(json!({"processCounts": {"log": -1}}));
    world.database.logs = ["storage-2", "storage-3"].map(String::from).into();
    world.run_for(20);
    world.edit_spec(parameters("general", json!(["knob_a=1"])));
    world.run_until(|status| status.waiting_for.is_some());
    assert_eq!(world.record.unwrap().canary.unwrap().member, "storage-1");
}
