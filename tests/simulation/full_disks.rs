//! Volumes that are full, of a class that cannot grow.

use serde_json::{Value, json};

use crate::model::world::World;
use crate::support::{crash_everywhere, on_nodes, spawns, until_problem};

fn claims(class: &str, size: &str) -> Value {
    let claim = json!({"spec": {"storageClassName": class, "resources": {"requests": {"storage": size}}}});
    json!({"processes": {"general": {"volumeClaimTemplate": claim}}})
}

fn fill(world: &mut World, class: &str) {
    let agents = world.agents.values_mut().filter(|agent| agent.report.member.starts_with(class));
    agents.for_each(|agent| agent.report.low_on_space = true);
}

fn out_of_space() -> World {
    let mut world = on_nodes(3, claims("fixed", "8Gi"));
    world.tick *= 4;
    fill(&mut world, "storage");
    assert!(until_problem(&mut world, "DatabaseUnavailable").contains("out of space"));
    world
}

fn has_lower_reserve(world: &World) -> bool {
    let runs = world.agents.values().flat_map(|agent| agent.report.running());
    runs.flat_map(|run| &run.arguments).any(|option| option.contains("min_available_space"))
}

#[test]
fn a_larger_size_is_the_way_out_wherever_the_operator_dies() {
    crash_everywhere(&out_of_space(), |world| {
        world.edit_spec(json!({"processes": {"storage": claims("fixed", "16Gi")["processes"]["general"]}}));
        while world.database.excluded.is_empty() {
            world.run_until(|_| true);
            assert!(world.now < "2030-01-01T01:00:00Z".parse().unwrap(), "nothing is excluded");
        }
        assert_eq!(Vec::from_iter(&world.database.excluded), ["storage-1", "storage-2", "storage-3"]);
        world.settle();
        assert!(!has_lower_reserve(world) && world.status.problems.is_none());
    });
}

#[test]
fn the_reserve_is_kept_until_the_successors_run() {
    let mut world = out_of_space();
    world.run_for(300);
    world.edit_spec(claims("missing", "16Gi"));
    world.run_for(300);
    assert_eq!(spawns(&world), [1; 5]);
    world.edit_spec(claims("fixed", "16Gi"));
    world.settle();
    assert!(!has_lower_reserve(&world));
}

#[test]
fn a_coordinators_volume_is_warned_of() {
    let mut world = on_nodes(3, json!({"processCounts": {"coordinator": 1}}));
    fill(&mut world, "coordinator");
    assert!(until_problem(&mut world, "DiskNearlyFull").contains("coordinator-1, and a coordinator that cannot write"));
}

#[test]
fn the_reserve_is_not_spent_on_a_lower_count() {
    let mut world = out_of_space();
    world.edit_spec(json!({"processCounts": {"storage": 2}}));
    world.run_for(300);
    assert_eq!(spawns(&world), [1; 5]);
}
