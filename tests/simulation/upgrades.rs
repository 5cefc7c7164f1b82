//! Changes of version.

use fdb_operator::fdb::clients::{self, Clients};
use serde_json::json;

use crate::model::world::{Fault, World};
use crate::support::*;

fn versions(world: &World) -> Vec<String> {
    let runs = world.agents.values().flat_map(|agent| agent.report.running());
    let mut versions = Vec::from_iter(runs.map(|run| run.version.unwrap().to_string()));
    versions.dedup();
    versions
}

fn is_all_on(world: &World, version: &str) -> bool {
    world.agents.values().all(|agent| agent.report.version == version)
        && versions(world) == [version]
        && world.status.running_version.as_deref() == Some(version)
}

fn until_committed(world: &mut World) {
    for _ in 0..500 {
        world.pass();
        if world.record.as_ref().unwrap().running_version.minor == 4 {
            return;
        }
    }
    panic!("it is never committed: {:?}", world.status.waiting_for);
}

#[test]
fn a_new_protocol_takes_one_restart_and_one_roll_wherever_the_operator_dies() {
    let start = running(json!({}));
    crash_everywhere(&start, |world| {
        add_variable(world);
        world.edit_spec(json!({"version": "7.4.6"}));
        world.run_until(|status| status.running_version.as_deref() == Some("7.4.6") && status.is("Available"));
        assert!(world.starts.is_empty() && spawns(world) == [2; 5], "{:?}", spawns(world));
        world.settle();
        assert!(is_all_on(world, "7.4.6") && world.starts.len() == 5 && spawns(world) == [1; 5]);
    });
}

#[test]
fn a_patch_only_rolls_in_either_direction_wherever_the_operator_dies() {
    let start = running(json!({}));
    for version in ["7.3.80", "7.3.69"] {
        crash_everywhere(&start, |world| {
            world.starts.clear();
            world.edit_spec(json!({"version": version}));
            world.settle();
            assert!(is_all_on(world, version) && world.starts.len() == 5);
        });
    }
}

#[test]
fn a_crash_comes_back_on_the_version_in_the_record_at_any_point() {
    let mut moving = running(json!({}));
    moving.edit_spec(json!({"version": "7.4.6"}));
    while versions(&moving) != ["7.4.6"] {
        for lost in ["process", "pods", "record"] {
            let mut world = moving.clone();
            match lost {
                "process" => world.agents.get_mut("db-log-1").unwrap().kill(world.now, ""),
                "pods" => world.delete_every("Pod"),
                _ => world.remove("ConfigMap", "db-state"),
            }
            world.witness.last_fault = Some(world.now);
            world.settle();
            assert!(is_all_on(&world, "7.4.6"));
        }
        moving.pass();
    }
}

#[test]
fn once_recorded_it_goes_forward_with_no_database_whatever_the_spec_says() {
    let mut world = running(json!({}));
    world.edit_spec(json!({"version": "7.4.6"}));
    until_committed(&mut world);
    world.database.is_hung = true;
    world.edit_spec(json!({"version": "7.3.79", "automationOptions": {"killProcesses": false}}));
    world.run_for(30);
    assert_eq!(versions(&world), ["7.4.6"]);
    assert!(until_problem(&mut world, "ChangeNotApplied").contains("cannot be taken back to 7.3"));
}

#[test]
fn a_stuck_pod_is_named_and_joins_later() {
    let mut world = running(json!({"processCounts": {"storage": 4}}));
    world.faults.insert("db-storage-4".into(), Fault::Unschedulable);
    world.delete("Pod", "db-storage-4");
    world.edit_spec(json!({"version": "7.4.6", "processCounts": {"storage": 5}}));
    until_committed(&mut world);
    assert!(
        world.status.waiting_for.iter().flatten().any(|wait| wait.message.contains("with storage-4 to join later"))
    );
    world.run_until(|status| status.running_version.as_deref() == Some("7.4.6") && status.is("Available"));
    assert!(until_problem(&mut world, "PodUnschedulable").contains("storage-4"));
    world.faults.clear();
    world.settle();
    assert!(is_all_on(&world, "7.4.6"));
}

#[test]
fn a_process_that_was_cut_off_follows_when_it_is_back() {
    let mut world = running(json!({"processCounts": {"storage": 4}}));
    world.lost_nodes.insert("storage-4".into(), world.now);
    world.edit_spec(json!({"version": "7.4.6"}));
    until_committed(&mut world);
    world.run_for(30);
    world.lost_nodes.clear();
    world.settle();
    assert!(is_all_on(&world, "7.4.6"));
}

#[test]
fn what_cannot_be_done_is_named_and_touches_no_process() {
    for (change, reason, words) in [
        (json!({"version": "7.1.67"}), "ChangeNotApplied", "back to 7.1"),
        (json!({"version": "8.0.0"}), "ClientMissing", "8.0.0"),
        (json!({"version": "7.4.999"}), "ImageUnavailable", "7.4.999"),
        (json!({"version": "7.3.999"}), "ImageUnavailable", "7.3.999"),
        (
            json!({"version": "7.4.6", "mainContainer": {"imageConfigs": [{"tag": "7.3.79"}]}}),
            "StagingFailed",
            "has 7.3.79",
        ),
        (
            json!({"version": "7.4.6", "mainContainer": {"imageConfigs": [{"version": "7.4.6", "tag": "7.4.5"}]}}),
            "StagingFailed",
            "another version",
        ),
        (
            json!({"version": "7.4.6", "automationOptions": {"killProcesses": false}}),
            "ChangeNotApplied",
            "must restart",
        ),
    ] {
        let mut world = running(json!({}));
        let before =
            (world.spec().clone(), world.agents.values().map(|agent| agent.pod_uid.clone()).collect::<Vec<_>>());
        world.edit_spec(change);
        assert!(until_problem(&mut world, reason).contains(words), "{:?}", world.status.problems);
        world.run_for(600);
        assert!(
            world.objects.pods.values().filter(|pod| pod.status.as_ref().unwrap().container_statuses.is_some()).count()
                <= 1
        );
        world.set_spec(before.0);
        world.settle();
        assert_eq!(Vec::from_iter(world.agents.values().map(|agent| agent.pod_uid.clone())), before.1);
        assert_eq!(spawns(&world), [1; 5]);
    }
}

#[test]
fn clients_that_cannot_follow_are_named_until_they_can_or_are_ignored() {
    let mut blocked = running(json!({}));
    blocked.database.clients =
        connected(&[(1, "billing", "7.3.43"), (1, "search", "7.3.43 7.4.1"), (1, "fdb-kubernetes-operator", "7.3.79")]);
    blocked.edit_spec(json!({"version": "7.4.6"}));
    assert!(
        until_problem(&mut blocked, "ClientsCannotFollow")
            .contains("cut off: 172.16.0.1 (log group billing, up to 7.3.43)")
    );
    blocked.run_for(600);
    assert_eq!(spawns(&blocked), [1; 5]);
    for change in [
        json!({"ignoreUpgradabilityChecks": true}),
        json!({"automationOptions": {"ignoreLogGroupsForUpgrade": ["billing"]}}),
    ] {
        let mut world = blocked.clone();
        world.edit_spec(change);
        until_committed(&mut world);
    }
    let followers = (21, "search", "7.3.79 7.4.1");
    blocked.database.clients = connected(&[(21, "fdb-kubernetes-operator", "7.3.79"), followers]);
    blocked.run_for(600);
    assert_eq!(spawns(&blocked), [1; 5]);
    blocked.database.clients = connected(&[followers]);
    until_committed(&mut blocked);
}

#[test]
fn a_library_of_a_later_minor_version_is_no_substitute() {
    let mut world = running(json!({}));
    let (skips, has_all) = ((1, "billing", "7.3.79 7.5.0"), "7.3.79 7.4.1 7.5.0");
    world.database.clients = connected(&[skips, (1, "search", has_all)]);
    world.edit_spec(json!({"version": "7.4.6"}));
    let message = until_problem(&mut world, "ClientsCannotFollow");
    assert!(message.contains("172.16.0.1 (log group billing, with 7.5.0 but not 7.4)") && !message.contains("search"));
    // Among more than can be named, it shows only in the counts.
    world.database.clients = connected(&[(30, "search", has_all), skips]);
    world.run_for(600);
    assert_eq!(spawns(&world), [1; 5]);
    world.database.clients = connected(&[(30, "search", has_all)]);
    until_committed(&mut world);
}

/// As one coordinator lists them, from how many there are of each kind, their log group, and their libraries in order.
pub fn connected(kinds: &[(usize, &str, &str)]) -> Clients {
    let all = kinds.iter().flat_map(|(count, group, libraries)| std::iter::repeat_n((group, libraries), *count));
    let all = Vec::from_iter(all.zip(1..).map(|((group, libraries), number)| {
        (json!({"address": format!("172.16.0.{number}:4000"), "log_group": group}), libraries)
    }));
    let versions = std::collections::BTreeSet::from_iter(all.iter().flat_map(|(_, libraries)| libraries.split(' ')));
    let entries = versions.into_iter().map(|version| {
        let users = Vec::from_iter(all.iter().filter(|(_, has)| has.contains(version)).map(|(client, _)| client));
        let newest = Vec::from_iter(all.iter().filter(|(_, has)| has.ends_with(version)).map(|(client, _)| client));
        json!({
            "client_version": version,
            "count": users.len(), "connected_clients": users[..users.len().min(20)],
            "max_protocol_count": newest.len(), "max_protocol_clients": newest[..newest.len().min(20)],
        })
    });
    let listed = json!({"count": all.len(), "supported_versions": Vec::from_iter(entries)});
    clients::parse(json!({"cluster": {"clients": listed}}).to_string().as_bytes()).unwrap()
}

#[test]
fn a_pod_that_is_staging_is_not_taken_for_one_that_may_be_evicted() {
    let mut world = running(json!({}));
    world.edit_spec(json!({"version": "7.4.999"}));
    assert!(until_problem(&mut world, "ImageUnavailable").contains("db-storage-3"));
    world.agents.get_mut("db-log-1").unwrap().kill(world.now, "");
    world.faults.insert("db-log-1".into(), Fault::Crashing);
    world.run_for(10);
    assert!(!world.evict("db-storage-3"));
}

#[test]
fn agents_that_cannot_stage_take_a_patch_and_are_named_for_a_protocol() {
    let mut world = running(json!({}));
    world.agents.values_mut().for_each(|agent| agent.report.staged = None);
    world.edit_spec(json!({"version": "7.4.6"}));
    assert!(until_problem(&mut world, "StagingFailed").contains("too old"));
    for version in ["7.3.80", "7.4.6"] {
        world.edit_spec(json!({"version": version}));
        world.settle();
        assert!(is_all_on(&world, version));
    }
}

#[test]
fn an_edit_that_calls_it_off_does_so_even_with_a_slip_in_it() {
    let mut world = running(json!({}));
    world.edit_spec(json!({"version": "7.4.6"}));
    world.pass();
    world.edit_spec(json!({"version": "7.3.79", "processCounts": {"storage": -1, "log": -1}}));
    world.run_for(120);
    assert_eq!((reasons(&world.status), spawns(&world)), (vec!["InvalidSpec"], vec![1; 5]));
}
