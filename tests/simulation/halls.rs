//! `three_data_hall`. The model places copies by zone alone, so these show only what the operator decides.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::model::world::World;
use crate::support::*;

fn mode(name: &str) -> Value {
    json!({"databaseConfiguration": {"redundancy_mode": name}})
}

/// Each member is alone on a node, which is in one of three halls by its index.
fn in_halls(redundancy: &str) -> World {
    let mut world = World::new(plain(json!({"processCounts": {"storage": 6, "log": 6}})));
    world.edit_spec(parameters("general", json!(["locality_data_hall=$NODE_LABEL_HALL"])));
    world.edit_spec(mode(redundancy));
    for index in 1..=9 {
        world.halls.extend(["storage", "log"].map(|class| (format!("{class}-{index}"), format!("h{}", index % 3))));
    }
    world.tick *= 4;
    world
}

fn coordinators_by_hall(world: &World) -> Vec<usize> {
    let mut counts = BTreeMap::<&String, usize>::new();
    world.database.coordinators().iter().for_each(|member| *counts.entry(&world.halls[*member]).or_default() += 1);
    counts.into_values().collect()
}

#[test]
fn each_hall_has_three_coordinators_also_after_a_replacement() {
    let mut world = in_halls("three_data_hall");
    world.halls.insert("log-2".into(), "h1".into());
    world.settle();
    assert_eq!(coordinators_by_hall(&world), [3, 3, 3]);
    world.edit_spec(json!({"processGroupsToRemove": ["log-3"]}));
    world.settle();
    assert_eq!(coordinators_by_hall(&world), [3, 3, 3]);
}

#[test]
fn the_mode_is_configured_only_once_there_are_three_halls() {
    let mut world = in_halls("triple");
    world.halls.values_mut().filter(|hall| *hall == "h0").for_each(|hall| *hall = "h1".into());
    world.settle();
    world.edit_spec(mode("three_data_hall"));
    assert!(until_problem(&mut world, "NotEnoughFaultDomains").contains("3 data halls"));
    assert_eq!(world.database.coordinators().len(), 5);
    world.halls.extend(["storage-7", "storage-8", "storage-9"].map(|node| (node.into(), "h0".into())));
    world.edit_spec(json!({"processCounts": {"storage": 9}}));
    world.settle();
    assert_eq!(coordinators_by_hall(&world), [3, 3, 3]);
}

#[test]
fn a_node_without_the_label_holds_only_its_own_member() {
    let mut world = in_halls("three_data_hall");
    world.halls.insert("storage-6".into(), String::new());
    assert!(until_problem(&mut world, "NodeLabelMissing").contains("$NODE_LABEL_HALL"));
    world.run_until(serves("11/12"));
    world.halls.insert("storage-6".into(), "h0".into());
    world.settle();
}

#[test]
fn halls_do_not_change_while_the_database_rests_on_them() {
    let mut world = in_halls("three_data_hall");
    world.settle();
    world.halls.values_mut().for_each(|hall| *hall = "relabelled".into());
    world.delete("Pod", "db-log-1");
    world.run_for(30);
    world.settle();
    assert_eq!(world.agents["db-log-1"].report.hall, "h1");
    world.edit_spec(parameters("general", json!(["locality_data_hall=$NODE_LABEL_OTHER"])));
    assert!(until_problem(&mut world, "ChangeNotApplied").contains("rests on the halls"));
    assert_eq!(spawns(&world), [1; 12]);
    world.edit_spec(parameters("general", json!(null)));
    world.edit_spec(mode("triple"));
    world.settle();
    assert!(world.agents.values().all(|agent| agent.report.hall.is_empty()));
}
