//! Successors and returning pods that the scheduler would put in too few zones.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::model::world::World;
use crate::support::{crash_everywhere, on_nodes, reasons, until_problem};

fn zones(world: &World, class: &str) -> usize {
    let agents = world.agents.values().filter(|agent| agent.report.member.starts_with(class));
    BTreeSet::from_iter(agents.map(|agent| &agent.node)).len()
}

fn node(world: &World, member: &str) -> String {
    world.agents[&format!("db-{member}")].node.clone()
}

fn quick(nodes: usize, change: Value) -> World {
    let mut world = on_nodes(nodes, change);
    world.tick *= 4;
    world
}

/// The zones that could fail, once a recovery is over.
fn tolerance(world: &World) -> u32 {
    world.fresh_status().spare_zones()
}

#[test]
fn a_successor_gets_a_zone_of_its_own_wherever_the_operator_dies() {
    let mut start = quick(3, json!({}));
    start.favoured_node = Some(node(&start, "storage-2"));
    crash_everywhere(&start, |world| {
        world.edit_spec(json!({"processGroupsToRemove": ["storage-1"]}));
        world.settle();
        assert_eq!((zones(world, "storage"), tolerance(world)), (3, 1));
    });
}

#[test]
fn successors_that_come_together_do_not_take_the_same_zone() {
    let mut world = quick(3, json!({}));
    world.favoured_node = Some("n1".into());
    world.edit_spec(json!({"processGroupsToRemove": ["storage-1", "storage-2", "storage-3"]}));
    world.settle();
    assert_eq!(zones(&world, "storage"), 3);
}

#[test]
fn a_successor_waits_for_a_zone_that_is_needed_and_takes_it_when_it_has_room() {
    for (counts, words) in [
        (json!({"log": 3}), "storage servers would be in 2 zones"),
        (json!({"storage": 2, "log": 1, "coordinator": 3}), ""),
    ] {
        let mut world = quick(3, json!({"processCounts": counts}));
        let before = zones(&world, "storage");
        world.cordoned_nodes.insert(node(&world, "storage-1"));
        world.edit_spec(json!({"processGroupsToRemove": ["storage-1"]}));
        let message = until_problem(&mut world, "NotEnoughFaultDomains");
        assert!(message.contains("finds no node in a zone of its own") && message.contains(words), "{message}");
        world.run_for(600);
        assert!(world.database.excluded.is_empty());
        world.cordoned_nodes.clear();
        world.settle();
        assert_eq!((zones(&world, "storage"), tolerance(&world)), (before, 1));
    }
}

#[test]
fn a_lower_count_does_not_take_the_last_spare_zone_of_the_logs() {
    let mut world = quick(0, json!({"processCounts": {"log": -1, "coordinator": 3}}));
    world.edit_spec(json!({"processCounts": {"storage": 2}}));
    assert!(until_problem(&mut world, "NotEnoughFaultDomains").contains("for its fault tolerance"));
    world.run_for(120);
    assert_eq!(tolerance(&world), 1);
}

#[test]
fn a_zone_that_can_be_spared_is_given_up_by_name() {
    let mut world = quick(4, json!({"processCounts": {"storage": 4}}));
    let left = node(&world, "storage-1");
    world.cordoned_nodes.insert(left.clone());
    world.edit_spec(json!({"processGroupsToRemove": ["storage-1"]}));
    assert!(until_problem(&mut world, "FewerFaultDomains").contains(&format!("in 3 zones, and none in {left}")));
    world.settle();
    assert_eq!((zones(&world, "storage"), reasons(&world.status)), (3, vec![]));
}

fn back_on_one_node(nodes: usize, change: Value) -> World {
    let mut world = quick(nodes, change);
    world.has_network_volumes = true;
    world.cordoned_nodes = (2..=nodes).map(|number| format!("n{number}")).collect();
    world.delete_every("Pod");
    while zones(&world, "") != 1 || world.agents.len() < world.objects.claims.len() {
        world.pass();
    }
    world
}

#[test]
fn pods_that_came_back_on_one_node_are_spread_wherever_the_operator_dies() {
    crash_everywhere(&back_on_one_node(3, json!({})), |world| {
        until_problem(world, "NotEnoughFaultDomains");
        world.run_for(120);
        assert!(!world.status.is("Available") && reasons(&world.status).contains(&"NotEnoughFaultDomains"));
        world.cordoned_nodes.clear();
        world.settle();
        assert_eq!((zones(world, "storage"), tolerance(world)), (3, 1));
    });
}

#[test]
fn triple_redundancy_comes_back_as_its_nodes_do() {
    let triple = json!({"databaseConfiguration": {"redundancy_mode": "triple"}, "processCounts": {"storage": 5}});
    let mut world = back_on_one_node(5, triple);
    world.cordoned_nodes.remove("n2");
    world.run_for(200);
    assert!(!world.status.is("Available"));
    world.cordoned_nodes.remove("n3");
    world.settle();
    assert_eq!(zones(&world, ""), 3);
}
