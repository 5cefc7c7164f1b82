//! The official operator's settings for how a change is made, and its fields of status.

use serde_json::json;

use crate::support::*;

#[test]
fn coordinators_come_from_the_selected_classes_and_follow_an_edit() {
    let only = |class| json!({"coordinatorSelection": [{"processClass": class}]});
    let mut world = running(only("storage"));
    assert_eq!(Vec::from_iter(world.database.coordinators()), ["storage-1", "storage-2", "storage-3"]);
    world.edit_spec(only("log"));
    assert!(until_problem(&mut world, "InvalidSpec").contains("have 2 pods"));
    world.edit_spec(json!({"processCounts": {"log": 3}}));
    world.settle();
    assert_eq!(Vec::from_iter(world.database.coordinators()), ["log-1", "log-2", "log-3"]);
    world.lost_nodes.insert("log-3".into(), world.now);
    assert!(until_problem(&mut world, "CoordinatorsNotSpread").contains("storage-1 must also coordinate"));
    world.lost_nodes.clear();
    world.settle();
    assert_eq!(Vec::from_iter(world.database.coordinators()), ["log-1", "log-2", "log-3"]);
}

#[test]
fn a_higher_priority_is_picked_first() {
    let world =
        running(json!({"coordinatorSelection": [{"processClass": "log"}, {"processClass": "storage", "priority": 5}]}));
    assert_eq!(Vec::from_iter(world.database.coordinators()), ["storage-1", "storage-2", "storage-3"]);
}

#[test]
fn with_replace_a_new_template_brings_new_members_even_to_one_copy() {
    let mut world = running(json!({
        "automationOptions": {"podUpdateStrategy": "Replace"},
        "processCounts": {"storage": 1, "log": 1},
        "databaseConfiguration": {"redundancy_mode": "single"},
    }));
    add_variable(&mut world);
    crash_everywhere(&world, |world| {
        world.settle();
        assert_eq!(Vec::from_iter(world.objects.pods.keys()), ["db-log-2", "db-storage-2"]);
    });
}

#[test]
fn a_limit_on_zones_overrides_the_deletion_mode() {
    let mut world = running(json!({"automationOptions": {"deletionMode": "All"}, "maxZonesWithUnavailablePods": 0}));
    add_variable(&mut world);
    assert!(until_problem(&mut world, "ChangeNotApplied").contains("maxZonesWithUnavailablePods"));
    world.edit_spec(json!({"maxZonesWithUnavailablePods": 2}));
    while world.starts.len() < 5 {
        world.pass();
        assert!(world.database.up.len() >= 4);
    }
}

#[test]
fn a_least_uptime_delays_a_restart_unless_it_is_the_stored_default() {
    for (least, waits) in [(500, true), (600, false)] {
        for change in [parameters("general", json!(["knob_a=1"])), json!({"version": "7.4.6"})] {
            let mut world = running(json!({"minimumUptimeSecondsForBounce": least}));
            world.edit_spec(change);
            world.run_for(30);
            assert_eq!(spawns(&world) == [1; 5], waits);
            world.settle();
        }
    }
}

#[test]
fn generations_say_what_is_still_needed() {
    let mut world = running(json!({}));
    assert_eq!(json!(world.status.generations), json!({"reconciled": 1}));
    world.edit_spec(json!({"storageServersPerPod": 2}));
    world.run_until(|status| status.storage_servers_per_disk == Some(vec![1, 2]));
    let generations = world.status.generations.clone().unwrap();
    assert_eq!([generations.reconciled, generations.needs_grow, generations.needs_shrink], [Some(1), Some(2), Some(2)]);
    world.settle();
    assert_eq!(
        json!([world.status.generations, world.status.storage_servers_per_disk]),
        json!([{"reconciled": 2}, [2]])
    );
}

#[test]
fn maintenance_that_others_began_ends_once_the_listed_members_have_restarted() {
    for is_asked in [true, false] {
        let mut world =
            running(json!({"automationOptions": {"maintenanceModeOptions": {"resetMaintenanceMode": is_asked}}}));
        world.database.maintenance = Some(("storage-1".into(), world.now + jiff::SignedDuration::from_hours(1)));
        world.run_for(60);
        let key = b"\xff\x02/org.foundationdb.kubernetes-operator/maintenance/storage-1";
        world.database.keys = [(key.into(), world.now.as_second().to_le_bytes().into())].into();
        world.run_for(60);
        assert!(world.database.maintenance.is_some());
        world.delete("Pod", "db-storage-1");
        world.run_for(90);
        assert_eq!([world.database.maintenance.is_none(), world.database.keys.is_empty()], [is_asked; 2]);
    }
}

#[test]
fn only_a_larger_request_replaces_members_when_resources_change() {
    let asking = |memory| {
        let main = json!({"name": "foundationdb", "resources": {"requests": {"cpu": "1", "memory": memory}}});
        json!({"replaceInstancesWhenResourcesChange": true, "processes": {"storage": {"podTemplate": {"spec": {"containers": [main]}}}}})
    };
    let storage = |world: &crate::model::world::World| {
        Vec::from_iter(world.objects.pods.keys().filter(|name| name.contains("storage")).cloned())
    };
    let mut world = running(asking("4Gi"));
    world.edit_spec(asking("3000Mi"));
    world.settle();
    assert_eq!(storage(&world), ["db-storage-1", "db-storage-2", "db-storage-3"]);
    world.edit_spec(asking("3Gi"));
    world.settle();
    assert_eq!(storage(&world), ["db-storage-4", "db-storage-5", "db-storage-6"]);
    assert!(world.objects.pods.contains_key("db-log-1"));
}
