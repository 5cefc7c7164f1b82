//! Scaling, replacing, reconfiguring, draining and deleting.

use fdb_operator::cluster::plan::plan;
use fdb_operator::cluster::record::Stage;
use fdb_operator::cluster::resources::claim::capacity;
use serde_json::{Value, json};

use crate::model::world::{CLAIM, CLUSTER, Fault, World};
use crate::support::*;

fn members(world: &World) -> String {
    Vec::from_iter(world.agents.values().map(|agent| agent.report.member.as_str())).join(" ")
}

fn claims(class: &str, size: &str) -> Value {
    let spec = json!({"storageClassName": class, "resources": {"requests": {"storage": size}}});
    json!({"processes": {"general": {"volumeClaimTemplate": {"spec": spec}}}})
}

fn impatient() -> Value {
    let taints = json!([{"key": "*", "durationInSeconds": 10}]);
    json!({"automationOptions": {"replacements": {"failureDetectionTimeSeconds": 90, "taintReplacementOptions": taints, "taintReplacementTimeSeconds": 5}}})
}

#[test]
fn shrinking_leaves_nothing_behind_wherever_the_operator_dies() {
    crash_everywhere(&running(json!({"processCounts": {"storage": 4}})), |world| {
        world.edit_spec(json!({"processCounts": {"storage": 2, "log": 1}}));
        world.settle();
        assert_eq!(members(world), "log-1 storage-1 storage-2");
        assert_eq!((world.objects.claims.len(), world.database.excluded.len()), (3, 0));
        assert_eq!(Vec::from_iter(world.database.coordinators()).join(" "), members(world));
    });
}

#[test]
fn both_removal_lists_replace_a_coordinator_wherever_the_operator_dies() {
    for field in ["processGroupsToRemove", "processGroupsToRemoveWithoutExclusion"] {
        crash_everywhere(&running(json!({})), |world| {
            world.edit_spec(json!({field: ["storage-1", "storage-4"]}));
            world.settle();
            assert_eq!(members(world), "log-1 log-2 storage-2 storage-3 storage-5");
        });
    }
}

#[test]
fn a_refused_shrink_is_shown_and_called_off_by_restoring_the_count() {
    let mut world = running(json!({}));
    world.database.has_no_room = true;
    world.edit_spec(json!({"processCounts": {"storage": 2}}));
    assert!(until_problem(&mut world, "DatabaseRefused").contains("below 10%"));
    world.edit_spec(json!({"processCounts": {"storage": 3}}));
    world.settle();
    assert_eq!(members(&world), "log-1 log-2 storage-1 storage-2 storage-3");
}

#[test]
fn a_member_that_is_down_is_not_taken_for_drained() {
    let mut world = running(json!({"processCounts": {"storage": 4}}));
    let holders = world.database.shards.iter().find(|holders| !holders.contains("storage-2")).unwrap().clone();
    world.edit_spec(json!({"processGroupsToRemove": holders}));
    world.run_until(|status| holders.iter().all(|member| status.member(member).unwrap().removal_cause.is_some()));
    world.lost_nodes.extend(holders.iter().map(|member| (member.clone(), world.now)));
    world.run_for(200);
    assert!(holders.iter().all(|member| {
        world.object(CLAIM, &format!("db-{member}-data")).unwrap()["metadata"]["deletionTimestamp"].is_null()
    }));
    world.lost_nodes.clear();
    world.settle();
    assert!(world.agents.len() == 6 && holders.iter().all(|member| !members(&world).contains(member)));
}

#[test]
fn removal_mode_none_keeps_a_drained_member() {
    let mut world = running(json!({"automationOptions": {"removalMode": "None"}}));
    world.edit_spec(json!({"processCounts": {"storage": 2}}));
    world.run_for(100);
    assert!(world.agents.contains_key("db-storage-3") && !world.database.holds_data("storage-3"));
}

#[test]
fn a_migration_needs_one_spare_pod_and_keeps_every_zone() {
    for change in [claims("expandable", "8Gi"), claims("fixed", "9Gi"), claims("fixed", "7Gi")] {
        let mut world = on_nodes(3, claims("fixed", "8Gi"));
        world.edit_spec(change);
        for _ in 0..1000 {
            world.pass();
            assert!(world.objects.pods.len() <= 6);
        }
        world.settle();
        assert_eq!(members(&world), "log-3 log-4 storage-4 storage-5 storage-6");
        assert_eq!((reasons(&world.status), world.status.health.clone().unwrap().fault_tolerance), (vec![], Some(1)));
    }
}

#[test]
fn claims_grow_in_place_with_no_database() {
    let mut world = running(claims("expandable", "8Gi"));
    world.dns_is_down = true;
    world.edit_spec(claims("expandable", "9G"));
    world.run_for(10);
    assert!(world.objects.claims.values().all(|claim| capacity(claim).unwrap().0 == "9G"));
    world.dns_is_down = false;
    world.settle();
    assert_eq!(spawns(&world), [1; 5]);
}

#[test]
fn a_claim_template_that_cannot_be_met_is_mended_by_an_edit() {
    let mut world = World::new(plain(claims("missing", "8Gi")));
    until_problem(&mut world, "PodUnschedulable");
    world.edit_spec(claims("fixed", "8Gi"));
    world.settle();
    let before = members(&world);
    world.edit_spec(claims("missing", "8Gi"));
    until_problem(&mut world, "PodUnschedulable");
    world.edit_spec(claims("fixed", "8Gi"));
    world.settle();
    assert_eq!((members(&world), spawns(&world)), (before, vec![1; 5]));
}

#[test]
fn a_lost_node_is_replaced_and_cleared_up_when_it_returns() {
    let mut start = on_nodes(4, impatient());
    start.tick *= 12;
    crash_everywhere(&start, |world| {
        world.lost_nodes.insert("n1".into(), world.now);
        world.run_for(30);
        world.run_until(|status| status.is("Ready"));
        assert!(reasons(&world.status).contains(&"PodStuck") && !world.database.excluded.is_empty());
        assert!(world.database.coordinators().iter().all(|member| world.database.up.contains(*member)));
        world.lost_nodes.clear();
        world.settle();
        assert!(world.agents.values().all(|agent| agent.node != "n1") && world.database.excluded.is_empty());
    });
}

#[test]
fn a_tainted_node_is_left_unless_too_many_are() {
    for (tainted, moves) in [(vec!["n1"], true), (vec!["n1", "n2"], false)] {
        let mut world = on_nodes(4, impatient());
        world.tainted_nodes = tainted.into_iter().map(Into::into).collect();
        world.run_for(200);
        world.settle();
        assert_eq!(world.agents.values().all(|agent| agent.node != "n1"), moves);
    }
}

#[test]
fn nothing_is_replaced_for_a_failure_of_dns() {
    let mut world = running(impatient());
    let before = world.record.clone();
    world.dns_is_down = true;
    assert!(
        until_problem(&mut world, "DnsFailed")
            .contains("db-log-1.db.prod.svc.cluster.local does not resolve: resolver 10.96.0.10:53")
    );
    world.run_for(300);
    world.dns_is_down = false;
    world.settle();
    assert_eq!(world.record.clone(), before);
}

#[test]
fn redundancy_waits_for_its_zones_wherever_the_operator_dies() {
    let mut cramped = on_nodes(3, json!({}));
    cramped.edit_spec(json!({"databaseConfiguration": {"redundancy_mode": "triple"}}));
    assert!(until_problem(&mut cramped, "NotEnoughFaultDomains").contains("in 5 zones, and the database lists 3"));
    assert_eq!(cramped.database.replicas(), 2);

    let single =
        json!({"databaseConfiguration": {"redundancy_mode": "single"}, "processCounts": {"storage": 1, "log": 1}});
    crash_everywhere(&running(single.clone()), |world| {
        world.edit_spec(
            json!({"databaseConfiguration": {"redundancy_mode": "double"}, "processCounts": {"storage": 2}}),
        );
        world.settle();
        assert_eq!((world.database.replicas(), world.database.coordinators().len()), (2, 3));
        world.edit_spec(single.clone());
        world.settle();
        assert_eq!((members(world).as_str(), world.database.coordinators().len()), ("log-1 storage-1", 1));
    });
}

#[test]
fn a_knob_restarts_only_its_class_once_wherever_the_operator_dies() {
    crash_everywhere(&running(json!({})), |world| {
        world.edit_spec(parameters("storage", json!(["knob_a=1"])));
        world.settle();
        assert_eq!(spawns(world), [1, 1, 2, 2, 2]);
    });
}

#[test]
fn a_canary_ends_once_the_data_is_open_and_need_not_wait_for_the_name() {
    let mut world = running(json!({}));
    (world.database.opening_seconds, world.database.nameless_seconds) = (30, 60);
    world.edit_spec(parameters("storage", json!(["knob_a=1"])));
    let restarted = |world: &World| spawns(world).iter().filter(|count| **count > 1).count();
    world.run_for(25);
    assert_eq!(restarted(&world), 1);
    world.run_for(30);
    assert_eq!(restarted(&world), 3);
    world.settle();
    assert_eq!(spawns(&world), [1, 1, 2, 2, 2]);
}

#[test]
fn the_next_canary_waits_until_the_last_restart_is_over() {
    let mut world = running(json!({}));
    world.database.nameless_seconds = 15;
    let (storage, log) = (json!({"customParameters": ["knob_a=1"]}), json!({"customParameters": ["knob_b=1"]}));
    world.edit_spec(json!({"processes": {"storage": storage, "log": log}}));
    for _ in 0..60 {
        if spawns(&world)[2..] != [2; 3] {
            world.run_for(1);
        }
    }
    world.run_for(8);
    assert_eq!(spawns(&world), [1, 1, 2, 2, 2]);
    world.settle();
    assert_eq!(spawns(&world), [2; 5]);
}

#[test]
fn a_canary_outlasts_the_first_check_of_the_memory_limit() {
    let mut world = running(json!({}));
    world.database.nameless_seconds = 60;
    world.edit_spec(parameters("storage", json!(["memory=16MiB"])));
    assert!(until_problem(&mut world, "OptionsRejected").contains("Out of memory"));
    assert_eq!(spawns(&world).iter().filter(|count| **count > 1).count(), 1);
}

#[test]
fn a_rejected_option_reaches_one_process_even_if_the_orders_or_every_pod_are_lost() {
    let mut world = running(json!({}));
    world.edit_spec(parameters("general", json!(["no_such_option=1"])));
    assert!(until_problem(&mut world, "OptionsRejected").contains("ERROR: unknown option"));
    world.remove("ConfigMap", "db-orders");
    world.run_for(60);
    assert_eq!(spawns(&world)[..4], [1; 4]);
    assert!(serves("5/5")(&world.status));
    stop_and_start(&mut world);
    world.run_until(serves("5/5"));
    world.edit_spec(json!({"processes": null}));
    world.settle();
    assert_eq!(spawns(&world), [1; 5]);
}

#[test]
fn storage_rolls_under_maintenance_wherever_the_operator_dies() {
    let mut start = on_nodes(3, json!({}));
    start.tick *= 4;
    crash_everywhere(&start, |world| {
        add_variable(world);
        while world.starts.len() < 5 {
            world.pass();
            let down =
                ORDER.iter().filter(|member| member.starts_with("storage") && !world.database.up.contains(**member));
            let zones = std::collections::BTreeSet::from_iter(down.map(|member| world.database.zone(member)));
            assert!(zones.iter().all(|zone| world.database.maintenance.as_ref().unwrap().0 == *zone));
            assert!(world.seconds_since(start.now) < 400);
        }
        world.settle();
        assert_eq!((&world.database.maintenance, &world.database.shards), (&None, &start.database.shards));
    });
}

#[test]
fn evictions_take_one_zone_and_then_wait_for_it() {
    let mut world = on_nodes(3, json!({}));
    let on = |world: &World, node| {
        Vec::from_iter(world.agents.iter().filter(|(_, agent)| agent.node == node).map(|(pod, _)| pod.clone()))
    };
    let (first, second) = (on(&world, "n1"), on(&world, "n2"));
    world.faults.extend(first.iter().map(|pod| (pod.clone(), Fault::Unschedulable)));
    assert_eq!([&first[0], &first[1], &second[0]].map(|pod| world.evict(pod)), [true, false, false]);
    world.run_for(60);
    assert_eq!([&second[0], &first[1]].map(|pod| world.evict(pod)), [false, true]);
    world.faults.clear();
    world.settle();
    assert!(world.evict(&second[0]));
}

#[test]
fn the_data_comes_back_with_the_record_gone_wherever_the_operator_dies() {
    let mut start = running(json!({}));
    start.edit_spec(json!({"processGroupsToRemove": ["log-1"]}));
    start.settle();
    crash_everywhere(&start, |world| {
        world.delete(CLUSTER, "db");
        world.remove("ConfigMap", "db-state");
        world.run_for(5);
        world.apply(plain(json!({"mainContainer": null})));
        world.settle();
        assert_eq!((members(world), &world.database.string), (members(&start), &start.database.string));
        assert_eq!(world.status.tls.clone().unwrap().mode, "Off");
    });
}

#[test]
fn the_delete_policy_leaves_nothing_wherever_the_operator_dies() {
    let mut start = settled(small());
    start.edit_spec(json!({"deletionPolicy": "Delete"}));
    start.settle();
    crash_everywhere(&start, |world| {
        world.delete(CLUSTER, "db");
        world.run_for(10);
        assert!(world.objects.keys().is_empty());
    });

    start.delete(CLUSTER, "db");
    start.edit_spec(json!({"deletionPolicy": "Retain"}));
    start.run_for(10);
    assert_eq!(
        Vec::from_iter(start.objects.keys().into_iter().map(|(_, name)| name)),
        ["db-state", "db-log-1-data", "db-storage-1-data", "db-tls-ca"]
    );
}

#[test]
fn a_claim_is_kept_while_someone_else_has_included_its_member() {
    let mut world = running(json!({}));
    world.edit_spec(json!({"processCounts": {"storage": 2}}));
    let is_released = |world: &World| {
        world
            .record
            .as_ref()
            .unwrap()
            .members
            .iter()
            .any(|member| matches!(member.removal.map(|removal| removal.stage), Some(Stage::Released(_))))
    };
    while !is_released(&world) {
        world.pass();
    }
    world.database.excluded.clear();
    world.database.shards[0].insert("storage-3".into());
    world.settle();
    assert_eq!(world.objects.claims.len(), 4);
}

#[test]
fn no_pod_is_taken_down_while_its_claim_is_being_deleted() {
    for mode in ["Zone", "All"] {
        let mut world = running(json!({"automationOptions": {"deletionMode": mode}}));
        world.delete_every(CLAIM);
        add_variable(&mut world);
        world.run_for(100);
        assert!(!world.evict("db-storage-3") && world.objects.claims.len() == 5);
    }
}

#[test]
fn undrained_members_go_one_healing_at_a_time_and_after_their_successors() {
    let mut world = running(json!({}));
    let team = world.database.shards[0].clone();
    world.faults.insert("db-storage-4".into(), Fault::Unschedulable);
    world.edit_spec(json!({"processGroupsToRemoveWithoutExclusion": team}));
    world.run_for(100);
    assert!(team.is_subset(&world.database.up));
    world.faults.clear();
    world.settle();
    assert!(team.is_disjoint(&world.database.up) && world.database.shards[0].is_subset(&world.database.up));
}

#[test]
fn the_only_copy_is_not_dropped_while_it_works() {
    let mut world = running(json!({"databaseConfiguration": {"redundancy_mode": "single"}}));
    world.edit_spec(json!({"processGroupsToRemoveWithoutExclusion": world.database.logs}));
    world.run_for(100);
    world.edit_spec(json!({"processGroupsToRemoveWithoutExclusion": null}));
    world.settle();
    assert_eq!(members(&world), "log-1 log-2 storage-1 storage-2 storage-3");
}

#[test]
fn a_coordinator_gets_no_empty_volume() {
    let mut world = running(json!({"processCounts": {"storage": 2, "log": 1}}));
    world.delete(CLAIM, "db-storage-1-data");
    world.delete("Pod", "db-storage-1");
    world.run_for(200);
    assert!(world.object(CLAIM, "db-storage-1-data").is_none() && reasons(&world.status).contains(&"VolumesMissing"));
    world.edit_spec(json!({"processCounts": {"storage": 3}}));
    world.settle();
    assert!(!world.database.coordinators().contains("storage-1"));
}

#[test]
fn a_template_whose_pods_run_but_never_join_is_healed_by_undoing_it() {
    let mut world = running(json!({}));
    world.edit_spec(
        json!({"processes": {"general": {"podTemplate": {"spec": {"dnsPolicy": "Default", "containers": []}}}}}),
    );
    until_problem(&mut world, "ProcessMissing");
    world.edit_spec(json!({"processes": null}));
    world.settle();
    assert_eq!(world.database.up.len(), 5);
}

#[test]
fn an_outage_during_a_roll_or_a_drain_blocks_neither_for_good() {
    let mut world = on_nodes(3, json!({}));
    let pods = Vec::from_iter(world.agents.iter().filter(|(_, agent)| agent.node == "n1").map(|(pod, _)| pod.clone()));
    world.faults.insert(pods[0].clone(), Fault::Unschedulable);
    assert!(world.evict(&pods[0]));
    world.run_for(2);
    world.dns_is_down = true;
    world.run_for(15);
    assert!(!world.evict(&pods[1]));
    world.dns_is_down = false;
    world.run_for(15);
    assert!(world.evict(&pods[1]));

    let mut world = running(json!({}));
    add_variable(&mut world);
    while world.record.as_ref().unwrap().roll.is_none() {
        world.pass();
    }
    world.dns_is_down = true;
    world.edit_spec(parameters("general", json!(["knob_cure=1"])));
    world.run_for(120);
    assert!(world.agents.values().all(|agent| agent.report.running().any(|run| run.arguments[0] == "--knob_cure=1")));
}

#[test]
fn a_claim_that_was_grown_by_hand_outlasts_a_smaller_increase() {
    let mut world = running(claims("expandable", "8Gi"));
    world.merge(CLAIM, "db-log-1-data", &json!({"spec": {"resources": {"requests": {"storage": "30Gi"}}}}));
    world.edit_spec(claims("expandable", "20Gi"));
    world.settle();
    let size = |claim| world.object(CLAIM, claim).unwrap()["status"]["capacity"]["storage"].clone();
    assert_eq!([size("db-log-1-data"), size("db-log-2-data")], ["30Gi", "20Gi"]);
}

#[test]
fn two_claims_lost_at_once_get_no_empty_volume_if_they_held_every_copy_of_some_data() {
    let mut world = running(json!({"processCounts": {"storage": 5, "log": 3}}));
    let team = world.database.shards[0].clone();
    for member in &team {
        world.delete(CLAIM, &format!("db-{member}-data"));
        world.delete("Pod", &format!("db-{member}"));
    }
    world.run_for(300);
    assert!(team.iter().all(|member| world.object(CLAIM, &format!("db-{member}-data")).is_none()));
    assert_eq!(reasons(&world.status).iter().filter(|reason| **reason == "VolumesMissing").count(), 2);
}

#[test]
fn deletion_mode_process_group_takes_one_pod_at_a_time() {
    let mut world = on_nodes(3, json!({"automationOptions": {"deletionMode": "ProcessGroup"}}));
    add_variable(&mut world);
    for _ in 0..400 {
        world.pass();
        assert!(world.database.up.len() >= 4);
    }
    assert!(world.status.is("Ready") && world.starts.len() == 5);
}

#[test]
fn a_new_number_of_servers_replaces_that_class_wherever_the_operator_dies() {
    crash_everywhere(&running(json!({"processCounts": {"storage": 2}})), |world| {
        world.edit_spec(json!({"storageServersPerPod": 2}));
        world.settle();
        assert_eq!(
            (members(world).as_str(), world.fresh_status().processes.len()),
            ("log-1 log-2 storage-3 storage-4", 6)
        );
    });
}

#[test]
fn claims_grow_or_are_replaced_wherever_the_operator_dies() {
    for (class, expected) in [("expandable", "log-1 storage-1 storage-2"), ("fixed", "log-2 storage-3 storage-4")] {
        let mut spec = claims(class, "8Gi");
        spec["processCounts"] = json!({"storage": 2, "log": 1});
        crash_everywhere(&running(spec), |world| {
            world.edit_spec(claims(class, "9Gi"));
            world.settle();
            assert_eq!(members(world), expected);
            assert!(world.objects.claims.values().all(|claim| capacity(claim).unwrap().0 == "9Gi"));
        });
    }
}

#[test]
fn an_undrained_member_whose_zone_is_needed_is_named() {
    let mut world = on_nodes(3, json!({"processCounts": {"storage": 2, "log": 1}}));
    world.tainted_nodes.insert(world.agents["db-log-1"].node.clone());
    world.edit_spec(json!({"processGroupsToRemoveWithoutExclusion": ["log-1"]}));
    assert!(until_problem(&mut world, "NotEnoughFaultDomains").contains("without log-1"));
}

#[test]
fn no_zone_is_taken_down_just_after_another_has_failed_unseen() {
    let mut start = settled(plain(json!({})));
    add_variable(&mut start);
    while start.record.as_ref().unwrap().roll.is_none() {
        start.pass();
    }
    start.pass();
    let partner =
        start.database.shards.iter().filter(|team| team.contains("storage-3")).flatten().next().unwrap().clone();
    for unseen in 0..12 {
        let mut world = start.clone();
        world.lost_nodes.insert(partner.clone(), world.now);
        (0..unseen).for_each(|_| world.advance());
        world.run_for(20);
        assert_eq!(world.agents["db-storage-3"].pod_uid, start.agents["db-storage-3"].pod_uid);
    }
}

#[test]
fn fault_tolerance_counts_losses_before_the_database_does() {
    let tolerance = |world: &World| world.status.health.clone().unwrap().fault_tolerance;
    let start = running(json!({"processCounts": {"storage": 4, "log": 3}}));
    let mut world = start.clone();
    world.lost_nodes.insert("storage-2".into(), world.now);
    world.run_for(30);
    assert_eq!((world.fresh_status().spare_zones(), tolerance(&world)), (1, Some(0)));
    world.run_for(120);
    assert_eq!(tolerance(&world), Some(1));

    let mut snapshot = start.clone().snapshot(false);
    assert_eq!(plan(&snapshot).spare_zones, Some(1));
    snapshot.pods.remove("db-storage-2");
    snapshot.agents.remove("db-storage-2");
    assert_eq!(plan(&snapshot).spare_zones, Some(0));

    let mut world = start;
    world.edit_spec(json!({"processGroupsToRemoveWithoutExclusion": ["storage-2"]}));
    while world.agents.contains_key("db-storage-2") {
        world.pass();
    }
    world.run_for(30);
    assert_eq!((world.fresh_status().spare_zones(), tolerance(&world)), (1, Some(0)));
}

#[test]
fn coordinators_stay_spread_while_undrained_members_wait_for_their_successors() {
    let mut world = on_nodes(3, json!({}));
    let third =
        world.database.coordinators().into_iter().find(|member| member.starts_with("storage")).unwrap().to_owned();
    let other = if third == "storage-1" { "storage-2" } else { "storage-1" };
    world.edit_spec(json!({"processGroupsToRemoveWithoutExclusion": [third, other]}));
    world.run_until(|status| {
        assert_eq!(reasons(status), [""; 0]);
        status.is("Ready")
    });
}

#[test]
fn drained_members_are_released_together() {
    let mut world = running(json!({"processCounts": {"storage": 5}}));
    world.edit_spec(json!({"processCounts": {"storage": 3}}));
    let released = |world: &World| {
        let removals = world.record.iter().flat_map(|record| &record.members).filter_map(|member| member.removal);
        removals.filter(|removal| matches!(removal.stage, Stage::Released(_))).count()
    };
    let first = (0..400).find_map(|_| {
        world.pass();
        Some(released(&world)).filter(|count| *count > 0)
    });
    assert_eq!(first, Some(2));
    world.settle();
    assert_eq!(members(&world), "log-1 log-2 storage-1 storage-2 storage-3");
}
