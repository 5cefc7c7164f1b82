//! Coordinators named by IP address, a Service for each member, and ID prefixes.

use serde_json::{Value, json};

use crate::model::world::{CLUSTER, Fault, World};
use crate::support::*;

fn routing(source: &str, uses_dns: bool) -> Value {
    json!({"routing": {"publicIPSource": source, "useDNSInClusterFile": uses_dns}})
}

fn names_addresses(world: &World) -> bool {
    let string = world.database.string.as_ref().unwrap();
    assert_eq!(world.status.connection_string.as_ref().unwrap().parse().as_ref(), Ok(string));
    assert!(string.coordinators.iter().all(|one| world.agent_at(one).is_some()));
    string.has_addresses()
}

#[test]
fn every_kind_of_address_is_created_and_rolled() {
    for (source, uses_dns) in [("pod", false), ("service", false), ("service", true)] {
        let mut world = running(routing(source, uses_dns));
        add_variable(&mut world);
        world.settle();
        assert_eq!(names_addresses(&world), !uses_dns);
        assert_eq!(world.objects.services.len(), if source == "service" { 6 } else { 1 });
    }
}

#[test]
fn services_and_addresses_are_recorded_wherever_the_operator_dies() {
    let mut start = World::new(small());
    start.edit_spec(plain(routing("service", false)));
    start.edit_spec(json!({"processCounts": {"storage": 1, "log": -1}}));
    start.tick *= 4;
    crash_everywhere(&start, |world| {
        world.settle();
        assert!(names_addresses(world));
    });
}

#[test]
fn addresses_are_rewritten_when_every_pod_is_lost_wherever_the_operator_dies() {
    for reuses_ips in [false, true] {
        let mut start = World::new(plain(routing("pod", false)));
        (start.reuses_ips, start.tick) = (reuses_ips, start.tick * 4);
        start.settle();
        start.delete_every("Pod");
        crash_everywhere(&start, |world| {
            world.run_for(6);
            world.settle();
            assert!(names_addresses(world));
            assert_eq!(world.database.shards, start.database.shards);
        });
    }
}

#[test]
fn a_survivor_is_restarted_for_the_new_addresses() {
    let mut start = running(routing("pod", false));
    ["db-log-1", "db-log-2"].iter().for_each(|pod| start.delete("Pod", pod));
    assert!(start.database.coordinators().is_superset(&["log-1", "log-2"].into()));
    crash_everywhere(&start, |world| {
        world.run_for(6);
        world.settle();
        assert_eq!(world.database.up.len(), 5);
    });
}

#[test]
fn a_pod_with_the_address_of_an_absent_coordinator_is_held() {
    let mut world = running(routing("pod", false));
    let address = world.agents["db-log-1"].ip;
    world.faults.insert("db-log-1".into(), Fault::Unschedulable);
    ["db-log-1", "db-storage-3"].iter().for_each(|pod| world.delete("Pod", pod));
    world.pass();
    while !world.agents.contains_key("db-storage-3") {
        world.run_operator();
        world.advance();
    }
    let usurper = world.agents.get_mut("db-storage-3").unwrap();
    (usurper.ip, usurper.pod_ip) = (address, address);
    world.merge("Pod", "db-storage-3", &json!({"status": {"podIP": address}}));
    assert!(until_problem(&mut world, "AddressUnusable").contains("storage-3"));
    assert_eq!(world.agents["db-storage-3"].spawns, 0);
    world.run_until(serves("4/5"));
    world.faults.clear();
    world.settle();
}

#[test]
fn names_and_addresses_are_swapped_with_no_restart() {
    let mut world = running(json!({}));
    for uses_dns in [false, true] {
        world.edit_spec(routing("pod", uses_dns));
        world.settle();
        assert_eq!((names_addresses(&world), spawns(&world)), (!uses_dns, vec![1; 5]));
    }
    assert!(world.record.unwrap().addresses.is_empty());
}

#[test]
fn services_keep_their_addresses_whatever_is_deleted() {
    let mut world = running(routing("service", false));
    let (string, spec) = (world.database.string.clone(), world.spec().clone());
    world.delete_every("Service");
    world.run_for(6);
    world.settle();
    world.delete(CLUSTER, "db");
    world.run_for(20);
    assert_eq!((world.objects.pods.len(), world.objects.services.len()), (0, 5));
    world.apply(spec);
    world.settle();
    assert_eq!(world.database.string, string);
    world.edit_spec(json!({"deletionPolicy": "Delete"}));
    world.settle();
    world.delete(CLUSTER, "db");
    world.run_for(30);
    assert_eq!(world.objects.keys(), []);
}

#[test]
fn another_source_or_prefix_replaces_the_members() {
    let few = json!({"processCounts": {"log": -1}});
    for change in [routing("service", true), json!({"processGroupIDPrefix": "east"})] {
        let mut world = running(few.clone());
        world.edit_spec(change);
        world.settle();
        assert_eq!(Vec::from_iter(world.objects.pods.keys()), ["db-storage-4", "db-storage-5", "db-storage-6"]);
        assert!(world.objects.services.len() == 4 || world.database.up.contains("east-storage-4"));
        world.set_spec(plain(few.clone()));
        world.settle();
        assert_eq!(Vec::from_iter(&world.database.up), ["storage-7", "storage-8", "storage-9"]);
        assert_eq!(world.objects.services.len(), 1);
    }
}

#[test]
fn addresses_are_taken_over_also_if_the_operator_dies_early() {
    for (source, crashes) in [("pod", 1..2), ("service", 1..14)] {
        let mut spec = routing(source, false);
        spec["processCounts"] = json!({"log": -1});
        let mut start = running(spec);
        start.make_official("unified");
        for write in crashes {
            let mut world = start.clone();
            world.operator.crash_at = Some(world.operator.writes + write);
            world.settle();
            assert!(names_addresses(&world) && world.agents.values().all(|agent| !agent.is_monitor));
            assert_eq!(world.database.shards, start.database.shards);
            assert_eq!(world.database.string == start.database.string, source == "service");
        }
    }
}

#[test]
fn a_change_of_coordinators_is_found_after_their_addresses_have_gone_to_others() {
    for seed in 0..6 {
        let mut world = World::new(plain(routing("pod", false)));
        (world.reuses_ips, world.tick, world.random) = (true, world.tick * 4, fastrand::Rng::with_seed(seed));
        world.edit_spec(json!({"processCounts": {"log": 3}}));
        world.settle();
        world.edit_spec(json!({"coordinatorSelection": [{"processClass": "storage"}]}));
        while !world.database.coordinators().contains("storage-3") {
            world.pass();
        }
        world.advance();
        world.delete_every("Pod");
        (0..6).for_each(|_| world.advance());
        world.settle();
        assert!(names_addresses(&world) && world.database.coordinators().contains("storage-3"));
    }
}

#[test]
fn a_member_that_missed_a_change_of_coordinators_gets_the_new_cluster_file() {
    let mut world = running(routing("pod", false));
    let earlier = world.database.string.clone();
    world.edit_spec(json!({"processGroupsToRemove": ["log-1", "log-2", "storage-1"]}));
    world.settle();
    world.agents.get_mut("db-storage-3").unwrap().keep(earlier);
    assert!(until_problem(&mut world, "ProcessMissing").contains("storage-3"));
    world.settle();
    assert!(world.database.up.contains("storage-3"));
    assert_eq!(world.agents["db-storage-3"].file, world.database.string);
}
