//! Taking over the official operator's clusters, and handing them back.

use std::collections::BTreeMap;

use fdb_operator::api::ClusterStatus;
use fdb_operator::api::status::to_second;
use fdb_operator::cluster::handback::{self, Handback};
use fdb_operator::cluster::names::{CLUSTER_LABEL, annotation, label};
use fdb_operator::cluster::official::SPEC_HASH_ANNOTATION;
use fdb_operator::problem::Problem;
use serde_json::{Value, json};

use crate::model::storage::is_retained;
use crate::model::world::{CLAIM, CLUSTER, Fault, World};
use crate::support::*;

fn official(image_type: &str, change: Value) -> World {
    let mut world = running(change);
    world.make_official(image_type);
    world
}

fn claim_ids(world: &World) -> BTreeMap<String, Option<String>> {
    world.objects.claims.iter().map(|(name, claim)| (name.clone(), claim.metadata.uid.clone())).collect()
}

fn is_all_ours(world: &World) -> bool {
    let record = world.record.as_ref().unwrap();
    record.takeover.is_none()
        && world.agents.values().all(|agent| !agent.is_monitor)
        && world.objects.config_maps["db-config"].data.as_ref().unwrap().len() == 2
}

fn waits_for(reason: &'static str) -> impl Fn(&ClusterStatus) -> bool {
    move |status| status.waiting_for.iter().flatten().any(|wait| wait.reason == reason)
}

#[test]
fn official_pods_are_recreated_when_the_coordinators_that_they_know_by_address_are_gone() {
    let mut world = official("unified", json!({"routing": {"useDNSInClusterFile": false}}));
    world.run_until(|status| status.is("Available"));
    assert!(world.database.coordinators().is_superset(&["log-1", "log-2"].into()));
    ["db-log-1", "db-log-2"].iter().for_each(|pod| world.delete("Pod", pod));
    world.settle();
    assert!(is_all_ours(&world));
}

#[test]
fn faults_that_were_set_under_the_official_operator_stop_no_process() {
    let mut world = official("unified", json!({}));
    let sidecars = json!({"containerName": "foundationdb-kubernetes-sidecar", "targets": ["*"]});
    world.edit_spec(json!({"buggify": {"crashLoopContainers": [sidecars]}}));
    for _ in 0..1200 {
        world.pass();
        assert!(world.database.up.len() >= 4);
    }
    assert!(is_all_ours(&world));
    assert_eq!(reasons(&world.status), ["FieldNotSupported"]);
}

#[test]
fn a_pod_that_gets_a_coordinators_address_does_not_cut_the_official_pods_off() {
    for seed in 0..8 {
        let mut world = World::new(plain(json!({"routing": {"useDNSInClusterFile": false}})));
        (world.nodes, world.reuses_ips, world.random) = (4, true, fastrand::Rng::with_seed(seed));
        (world.tick, world.operator.shuffles) = (world.tick * 4, true);
        world.settle();
        world.make_official("unified");
        world.run_until(|status| status.is("Available"));
        while !is_all_ours(&world) {
            world.run_until(|_| true);
            assert!(
                !world.record.as_ref().unwrap().official_pods_are_behind
                    && world.now < "2030-01-02T00:00Z".parse().unwrap()
            );
        }
    }
}

#[test]
fn a_cluster_is_taken_over_in_place_wherever_the_operator_dies() {
    let start = official("unified", json!({}));
    crash_everywhere(&start, |world| {
        world.settle();
        assert!(is_all_ours(world));
        assert_eq!(claim_ids(world), claim_ids(&start));
        assert_eq!((&world.database.string, &world.database.shards), (&start.database.string, &start.database.shards));
    });
}

#[test]
fn members_of_the_split_image_are_replaced_wherever_the_operator_dies() {
    let start = official("split", json!({"processCounts": {"log": -1}}));
    crash_everywhere(&start, |world| {
        world.settle();
        assert!(is_all_ours(world));
        assert_eq!(Vec::from_iter(world.objects.pods.keys()), ["db-storage-4", "db-storage-5", "db-storage-6"]);
    });
}

#[test]
fn nothing_is_written_while_the_official_operator_runs_at_any_point() {
    let mut moving = official("unified", json!({}));
    while !moving.status.is("Ready") && moving.record.as_ref().is_none_or(|record| record.takeover.is_some()) {
        let mut world = moving.clone();
        world.official_runs = true;
        world.run_for(10);
        assert!(waits_for("OfficialOperatorRunning")(&world.status));
        moving.pass();
    }
    let mut new = World::new(spec());
    new.official_runs = true;
    new.run_for(60);
    new.official_runs = false;
    new.settle();
}

#[test]
fn a_pod_whose_process_is_down_is_made_again_first() {
    let mut world = official("unified", json!({}));
    world.agents.get_mut("db-log-1").unwrap().is_shut_out = true;
    world.starts.clear();
    world.settle();
    assert_eq!(take_starts(&mut world)[0], "log-1");
}

#[test]
fn a_first_pod_that_fails_stops_the_move_with_the_database_up() {
    // A dry run shows a refusal before the pod is deleted.
    for (fault, reason, kept) in
        [(Fault::RefusedAtAdmission, "ObjectRefused", 5), (Fault::Unschedulable, "PodUnschedulable", 4)]
    {
        let mut world = official("unified", json!({}));
        world.faults.insert("db-storage-3".into(), fault);
        world.run_for(900);
        assert!(world.status.is("Available"));
        assert_eq!(reasons(&world.status), [reason]);
        assert_eq!(world.agents.values().filter(|agent| agent.is_monitor).count(), kept);
        world.faults.clear();
        world.settle();
    }
}

#[test]
fn a_removal_under_way_goes_on_if_there_is_a_successor_and_is_called_off_if_not() {
    for (storage, is_kept) in [(3, false), (4, true)] {
        let mut world = official("unified", json!({"processCounts": {"storage": 4}}));
        world.edit_spec(json!({"processCounts": {"storage": storage}}));
        world.database.excluded.insert("storage-2".into());
        let mut groups = world.status.process_groups.iter_mut().flatten();
        groups.find(|group| group.process_group_id.as_deref() == Some("storage-2")).unwrap().removal_timestamp =
            Some(to_second(world.now));
        world.settle();
        assert_eq!(world.object(CLAIM, "db-storage-2-data").is_some(), is_kept);
        assert!(world.database.excluded.is_empty() && world.objects.pods.len() == storage + 2);
    }
}

#[test]
fn an_inherited_claim_follows_later_edits_of_its_template() {
    let size = |size: &str| json!({"processes": {"general": {"volumeClaimTemplate": {"spec": {"storageClassName": "expandable", "resources": {"requests": {"storage": size}}}}}}});
    let mut world = official("unified", size("10G"));
    let before = claim_ids(&world);
    world.edit_spec(size("20G"));
    world.settle();
    world.edit_spec(size("30G"));
    world.settle();
    assert_eq!(claim_ids(&world), before);
    assert_eq!(world.object(CLAIM, "db-log-1-data").unwrap()["status"]["capacity"]["storage"], "30G");
}

fn prepare(world: &mut World) -> Result<Handback, Vec<Problem>> {
    let mut snapshot = world.snapshot(false);
    (snapshot.pods, snapshot.claims) = (world.objects.pods.clone(), world.objects.claims.clone());
    snapshot.cluster.status = world.status.clone();
    handback::plan(&snapshot, snapshot.cluster.desired.as_ref().unwrap(), world.record.as_ref().unwrap())
}

#[test]
fn a_site_is_handed_back_only_as_the_official_operator_would_keep_it() {
    let start = linked(&two_regions(&json!({})));
    let obstacle = |change: fn(&mut World)| {
        let refused = start.clone().at(0, |world| {
            change(world);
            prepare(world).err()
        });
        refused.map(|problems| problems[0].cause.clone()).unwrap_or_default()
    };
    assert_eq!(obstacle(|_| {}), "");
    assert!(obstacle(|world| world.delete(CLUSTER, "db")).contains("deleted"));
    let dropped: fn(&mut World) =
        |world| world.status.failover = serde_json::from_value(json!({"revision": 1, "dropRegion": "west"})).ok();
    assert!(obstacle(dropped).contains("would undo it"));
    let no_count: fn(&mut World) = |world| {
        let mut spec = world.spec().clone();
        spec["databaseConfiguration"]["regions"][0].as_object_mut().unwrap().remove("satellite_logs");
        world.set_spec(spec);
    };
    assert!(obstacle(no_count).contains("satellite_logs"));
    let seven: fn(&mut World) = |world| {
        let record = world.record.as_mut().unwrap();
        record.connection_string.as_mut().unwrap().coordinators.truncate(7);
        world.status.connection_string = record.published_connection_string();
    };
    assert!(obstacle(seven).contains("nine coordinators"));
}

#[test]
fn a_handback_that_stops_at_any_write_can_be_repeated_or_undone() {
    let mut start = running(json!({"deletionPolicy": "Delete"}));
    let writes = prepare(&mut start).unwrap().writes;
    for count in 1..=writes.len() {
        let mut world = start.clone();
        world.witness.is_handing_back = true;
        assert!(writes[..count].iter().all(|write| world.write(write).is_ok()));
        // Without its annotation, the operator does not take a pod for one of its own.
        for (name, agent) in &mut world.agents {
            agent.is_monitor =
                annotation(&world.objects.pods[name].metadata, "foundationdb.org/inputs-digest").is_none();
        }
        let mut undone = world.clone();
        undone.witness.is_handing_back = false;
        undone.settle();
        assert!(undone.objects.volumes.values().all(is_retained));
        assert!(undone.record.as_ref().unwrap().takeover.is_none() && claim_ids(&undone) == claim_ids(&start));

        if count < writes.len() {
            let again = prepare(&mut world).unwrap();
            assert!(again.replaced.is_empty() && again.writes.iter().all(|write| world.write(write).is_ok()));
        }
        assert!(world.record.is_none() && world.objects.budgets.is_empty());
        assert!(!world.objects.volumes.values().any(is_retained));
        assert_eq!(world.objects.clusters["db"].metadata.finalizers, Some(Vec::new()));
        for claim in world.objects.claims.values().map(|claim| &claim.metadata) {
            assert!(label(claim, CLUSTER_LABEL).is_none() && annotation(claim, SPEC_HASH_ANNOTATION).is_some());
        }
    }
}

#[test]
fn a_handback_names_what_stands_in_the_way_and_what_will_be_replaced() {
    let refusal = |world: &mut World| prepare(world).err().unwrap()[0].cause.clone();
    assert!(refusal(&mut settled(small())).contains("hand-wired"));
    let mut world = running(json!({}));
    world.edit_spec(json!({"storageServersPerPod": 2}));
    assert_eq!(
        Vec::from_iter(prepare(&mut world).unwrap().replaced.into_keys()),
        ["storage-1", "storage-2", "storage-3"]
    );
    world.run_for(4);
    assert_eq!(refusal(&mut world), "storage-3 are being removed");
    world.settle();
    assert!(prepare(&mut world).unwrap().replaced.is_empty());
}

#[test]
fn the_config_map_template_adds_to_ours() {
    let template = json!({"metadata": {"labels": {"team": "data", CLUSTER_LABEL: "other"}}, "data": {"extra": "1", "cluster-file": "no"}});
    let world = running(json!({"configMap": template}));
    let config = world.object("ConfigMap", "db-config").unwrap();
    assert_eq!(
        [&config["data"]["extra"], &config["metadata"]["labels"]["team"], &config["metadata"]["labels"][CLUSTER_LABEL]],
        ["1", "data", "db"]
    );
    assert_eq!(config["data"]["cluster-file"], json!(world.status.connection_string));
}

#[test]
fn no_pod_is_touched_before_the_database_has_been_reached_even_if_all_may_go() {
    let mut world = official("unified", json!({"automationOptions": {"deletionMode": "All"}}));
    world.database.is_hung = true;
    (0..5).for_each(|_| world.advance());
    world.run_for(300);
    assert_eq!(world.agents.values().filter(|agent| agent.is_monitor).count(), 5);
    world.database.is_hung = false;
    world.settle();
}

#[test]
fn an_inherited_removal_waits_for_its_successor() {
    let mut world = official("unified", json!({"processCounts": {"storage": 4}}));
    world.edit_spec(json!({"processGroupsToRemove": ["storage-4"]}));
    world.status.process_groups.as_mut().unwrap().last_mut().unwrap().removal_timestamp = Some(to_second(world.now));
    world.faults.insert("db-storage-5".into(), Fault::Unschedulable);
    world.run_for(300);
    assert!(world.database.excluded.is_empty() && world.objects.pods.contains_key("db-storage-4"));
    world.faults.clear();
    world.settle();
    assert!(!world.objects.pods.contains_key("db-storage-4"));
}

#[test]
fn bad_options_that_came_with_the_take_over_can_be_undone() {
    let mut world = official("unified", json!({}));
    world.edit_spec(parameters("general", json!(["no_such_option=1"])));
    until_problem(&mut world, "ProcessExited");
    world.edit_spec(parameters("general", json!(null)));
    world.settle();
}

#[test]
fn one_copy_waits_for_a_stop_and_blames_no_edit() {
    let mut world = official("unified", json!({"databaseConfiguration": {"redundancy_mode": "single"}}));
    until_problem(&mut world, "ChangeNotApplied");
    let problem = &world.status.problems.as_ref().unwrap()[0];
    assert!(problem.message.contains("for the take-over") && problem.field.is_none());
}

#[test]
fn a_database_that_exists_is_never_filled_from_a_backup() {
    let restore_from = json!({"restoreFrom": {"blobStoreConfiguration": {"accountName": "@store"}}});
    for mut world in [official("unified", json!({})), running(json!({}))] {
        world.edit_spec(restore_from.clone());
        world.settle();
        assert!(is_all_ours(&world) && !world.record.as_ref().unwrap().awaits_restore);
    }
}
