//! Edits that do harm, what status says of them, and undoing them.

use serde_json::json;

use crate::model::world::{Fault, World};
use crate::support::*;

fn help(world: &World, reason: &str) -> String {
    world.status.problems.iter().flatten().find(|problem| problem.reason == reason).unwrap().help.clone().unwrap()
}

#[test]
fn a_fault_domain_with_one_zone_is_named_and_healed_by_undoing_it() {
    let mut world = running(json!({}));
    world.edit_spec(json!({"faultDomain": {"key": "rack"}}));
    assert!(until_problem(&mut world, "ChangeNotApplied").contains("field spec.faultDomain"));
    assert!(help(&world, "ChangeNotApplied").contains("with an outage"));
    stop_and_start(&mut world);
    assert!(until_problem(&mut world, "NotEnoughFaultDomains").contains("in 2 zones, and has 1"));
    // The edit may be undone while some pods are away, as the operator moves them in search of another zone.
    for _ in 0..3 {
        for away in [&[][..], &["db-log-1"], &["db-storage-2", "db-storage-3"]] {
            let mut undone = world.clone();
            away.iter().for_each(|pod| undone.delete("Pod", pod));
            undone.edit_spec(json!({"faultDomain": null}));
            undone.settle();
        }
        world.advance();
        world.run_operator();
    }
}

#[test]
fn an_outage_after_new_options_is_put_down_to_them_and_undoing_them_takes_no_canary() {
    let mut world = running(json!({}));
    world.edit_spec(parameters("general", json!(["knob_harm=1"])));
    world.settle();
    world.database.is_hung = true;
    until_problem(&mut world, "DatabaseUnavailable");
    assert!(help(&world, "DatabaseUnavailable").contains("new options"));
    world.edit_spec(json!({"processes": null}));
    for _ in 0..5 {
        world.pass();
        assert_eq!(reasons(&world.status), ["DatabaseUnavailable"]);
    }
    assert_eq!(spawns(&world), [3; 5]);
}

#[test]
fn a_cluster_that_is_created_with_a_fatal_option_is_healed_by_removing_it() {
    let mut world = World::new(plain(parameters("general", json!(["no_such_option=1"]))));
    until_problem(&mut world, "ProcessExited");
    world.edit_spec(json!({"processes": null}));
    world.settle();
}

#[test]
fn a_pod_that_fails_in_a_roll_points_at_the_edit() {
    let mut world = running(json!({}));
    world.faults.insert("db-storage-3".into(), Fault::Unschedulable);
    add_variable(&mut world);
    until_problem(&mut world, "PodUnschedulable");
    assert!(help(&world, "PodUnschedulable").contains("from the last edit"));
}

#[test]
fn ids_that_no_member_ever_had_are_named() {
    let mut world = running(json!({}));
    world.edit_spec(json!({"processGroupsToRemove": ["db-log-1", "storage-3", "storage-99", "log-01"]}));
    world.settle();
    assert!(until_problem(&mut world, "NoSuchMember").ends_with("called db-log-1, storage-99, log-01."));
}

#[test]
fn undoing_a_replacement_at_any_point_raises_no_alarm() {
    let mut replacing = on_nodes(3, json!({"processCounts": {"storage": 2, "log": 1}}));
    replacing.edit_spec(json!({"processGroupsToRemove": ["storage-1"]}));
    for _ in 0..60 {
        replacing.pass();
        let mut world = replacing.clone();
        world.edit_spec(json!({"processGroupsToRemove": null}));
        world.run_until(|status| {
            assert!(!status.is("Degraded"), "{:?}", status.problems);
            status.is("Ready")
        });
    }
}

#[test]
fn a_new_member_with_no_node_holds_up_neither_creation_nor_options() {
    let mut world = World::new(plain(json!({"automationOptions": {"configureDatabase": false}})));
    world.run_for(30);
    world.faults.insert("db-storage-4".into(), Fault::Unschedulable);
    world.edit_spec(json!({"processCounts": {"storage": 4}}));
    world.run_for(5);
    world.edit_spec(json!({"automationOptions": null}));
    world.run_until(serves("5/6"));
    world.edit_spec(parameters("general", json!(["knob_a=1"])));
    world.run_for(30);
    assert_eq!(spawns(&world), [2; 5]);
}

#[test]
fn turning_tls_off_and_on_again_at_any_point_leaves_the_coordinators_a_listener() {
    let mut turning_off = settled(small());
    turning_off.edit_spec(json!({"mainContainer": {"enableTls": false}}));
    for _ in 0..50 {
        turning_off.pass();
        let mut world = turning_off.clone();
        world.edit_spec(json!({"mainContainer": {"enableTls": true}}));
        world.settle();
    }
}

#[test]
fn coordinators_with_no_listener_get_one_when_it_is_asked_for() {
    let mut world = settled(small());
    let holders = world.database.coordinators().into_iter().map(String::from).collect();
    world.database.coordinators_by_id.insert("moved".into(), holders);
    let string = world.database.string.as_mut().unwrap();
    (string.id, string.coordinators[0]) = ("moved".into(), string.coordinators[0].with_tls(false));
    until_problem(&mut world, "DatabaseUnavailable");
    world.edit_spec(json!({"mainContainer": {"enableTls": false}}));
    world.settle();
}
