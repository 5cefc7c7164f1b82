//! Objects that are restored, copied or deleted.

use fdb_operator::cluster::names::{ORIGINAL_GONE_ANNOTATION, OWN_POLICY_ANNOTATION, SEPARATE_ANNOTATION};
use fdb_operator::cluster::recovery::discardable;
use serde_json::json;

use crate::model::accidents::OTHERS_FINALIZER;
use crate::model::storage::is_retained;
use crate::model::world::{CLAIM, CLUSTER, VOLUME, World};
use crate::support::*;

fn ca(world: &World) -> serde_json::Value {
    world.object("Secret", "db-tls-ca").unwrap()["data"].clone()
}

fn has_every_copy(world: &World) -> bool {
    world.database.shards.iter().all(|holders| holders.len() == 2 && holders.is_subset(&world.database.up))
}

fn answer(copy: &mut World, annotation: &str) {
    let uid = copy.objects.clusters["db"].metadata.uid.clone();
    copy.edit(json!({"metadata": {"annotations": {annotation: uid}}}));
    copy.is_copy = false;
}

#[test]
fn a_copy_starts_nothing_until_a_person_says_what_it_is() {
    let original = settled(spec());
    let id = |world: &World| world.record.as_ref().unwrap().cluster_id.clone();
    let mut copy = original.copy_elsewhere();
    assert!(until_problem(&mut copy, "CopyOfAnother").contains("another Kubernetes cluster"));
    assert_eq!(copy.status.connection_string, None);
    assert!(copy.object("Secret", "db-client").is_none() && copy.object("ConfigMap", "db-config").is_none());

    let mut successor = copy.clone();
    answer(&mut successor, ORIGINAL_GONE_ANNOTATION);
    successor.settle();
    assert!(id(&successor) != id(&original) && ca(&successor) == ca(&original));

    let mut on_one_disk = copy.clone();
    let twin = on_one_disk.objects.volumes.values().next().unwrap().spec.clone().unwrap().local;
    on_one_disk.store("PersistentVolume", "twin", &json!({"metadata": {"name": "twin"}, "spec": {"local": twin}}));
    answer(&mut on_one_disk, SEPARATE_ANNOTATION);
    assert!(until_problem(&mut on_one_disk, "CopyOfAnother").contains("the very disk of volume twin"));

    answer(&mut copy, SEPARATE_ANNOTATION);
    crash_everywhere(&copy, |copy| {
        copy.settle();
        assert!(id(copy) != id(&original) && ca(copy) != ca(&original) && has_every_copy(copy));
        assert_eq!(copy.record.as_ref().unwrap().separation, None);
    });
    copy.settle();
    let mut next = copy.copy_elsewhere();
    next.place = ["third".into(), "third".into()];
    until_problem(&mut next, "CopyOfAnother");
}

#[test]
fn a_record_that_does_not_say_where_it_was_written_is_validated_by_its_coordinators() {
    let mut world = running(json!({}));
    let forget = |world: &mut World, namespace: &str| {
        let record =
            json!(fdb_operator::cluster::record::Record { home: None, revision: 999, ..world.record.clone().unwrap() });
        let text = record.to_string().replace(".prod.", &format!(".{namespace}."));
        world.merge("ConfigMap", "db-state", &json!({"data": {"record.json": text}}));
    };
    let mut copy = world.copy_elsewhere();
    forget(&mut copy, "original");
    assert!(until_problem(&mut copy, "CopyOfAnother").contains(".original.svc"));

    let before = spawns(&world);
    forget(&mut world, "prod");
    world.settle();
    assert!(world.record.as_ref().unwrap().home.is_some() && spawns(&world) == before);
}

#[test]
fn older_objects_lose_to_whatever_shows_a_later_time() {
    let mut world = running(json!({}));
    let (maps, claims) = (world.save(&["ConfigMap"]), world.save(&[CLAIM]));
    world.edit_spec(json!({"processGroupsToRemove": ["storage-1", "storage-2"]}));
    world.settle();
    world.edit_spec(json!({"processGroupsToRemove": null}));
    world.settle();
    let (members, before) = (world.record.clone().unwrap().members, spawns(&world));

    let mut with_claims = world.clone();
    world.put_back(&maps);
    world.settle();
    assert_eq!((&world.record.as_ref().unwrap().members, spawns(&world)), (&members, before.clone()));

    let existing = claims
        .into_iter()
        .filter(|(_, claim)| world.objects.claims.contains_key(claim["metadata"]["name"].as_str().unwrap()));
    with_claims.put_back(&maps.into_iter().chain(existing).collect());
    with_claims.settle();
    assert_eq!((&with_claims.record.as_ref().unwrap().members, spawns(&with_claims)), (&members, before));
}

#[test]
fn a_claim_that_the_record_lacks_becomes_a_member_again() {
    let mut world = running(json!({}));
    let older = world.save(&["ConfigMap"]);
    world.edit_spec(json!({"processCounts": {"storage": 5}}));
    world.settle();
    world.edit_spec(json!({"processCounts": {"storage": 3}, "automationOptions": {"removalMode": "None"}}));
    forget_copies(&mut world);
    world.put_back(&older);
    assert!(until_problem(&mut world, "Recreated").contains("member storage-4, member storage-5"));
    world.edit_spec(json!({"automationOptions": {"removalMode": null}}));
    world.settle();
    assert!(has_every_copy(&world) && world.objects.claims.len() == 5);
}

#[test]
fn a_record_from_before_an_upgrade_starts_nothing_on_the_earlier_minor_version() {
    let mut world = running(json!({}));
    let older = world.save(&["ConfigMap"]);
    world.edit_spec(json!({"version": "7.4.6"}));
    world.settle();
    for is_stopped in [false, true] {
        let mut world = world.clone();
        if is_stopped {
            stop_and_start(&mut world);
        }
        forget_copies(&mut world);
        world.put_back(&older);
        world.settle();
        assert!(world.agents.values().all(|agent| agent.protocol() == Some((7, 4))));
    }
}

#[test]
fn a_namespace_is_restored_in_any_order_with_the_same_ca() {
    let mut world = settled(spec());
    world.tick *= 4;
    let (parts, before) = ([CLUSTER, "ConfigMap", "Secret", CLAIM].map(|kind| world.save(&[kind])), ca(&world));
    world.delete_namespace();
    for order in [[0, 1, 3, 2], [0, 3, 2, 1], [2, 0, 1, 3], [3, 0, 1, 2], [1, 2, 3, 0]] {
        let mut world = world.clone();
        for part in order {
            let is_missing = |(kind, object): &(&str, serde_json::Value)| {
                world.object(kind, object["metadata"]["name"].as_str().unwrap()).is_none()
            };
            let missing = parts[part].iter().filter(|one| is_missing(one)).cloned().collect();
            world.put_back(&missing);
            world.run_for(60);
        }
        world.settle();
        assert!(ca(&world) == before && has_every_copy(&world), "in the order {order:?}");
    }
}

#[test]
fn a_restored_resource_waits_for_the_rest_even_where_no_volume_is_left() {
    let world = running(json!({}));
    let resource = world.save(&[CLUSTER]);
    let mut elsewhere = World::new(spec());
    elsewhere.remove(CLUSTER, "db");
    elsewhere.put_back(&resource);
    assert!(until_problem(&mut elsewhere, "RecordMissing").contains("saved from one that had a database"));
    elsewhere.edit(json!({"metadata": {"annotations": null}}));
    elsewhere.settle();
}

#[test]
fn a_deleted_namespace_is_recovered_and_volumes_get_their_policy_back_with_their_claims() {
    let mut world = settled(spec());
    world.tick *= 4;
    let before = ca(&world);
    world.delete_namespace();
    world.apply(spec());
    until_problem(&mut world, "VolumesReleased");
    world.recover();
    world.settle();
    assert!(ca(&world) != before && has_every_copy(&world) && reasons(&world.status).is_empty());

    world.edit_spec(json!({"processGroupsToRemove": ["storage-1"]}));
    world.settle();
    assert!(world.objects.volumes.len() == 5 && world.objects.volumes.values().all(is_retained));
    world.edit_spec(json!({"deletionPolicy": "Delete"}));
    world.settle();
    world.delete_every(CLAIM);
    world.remove("ConfigMap", "db-state");
    world.delete(CLUSTER, "db");
    world.run_for(30);
    assert!(world.objects.volumes.is_empty() && world.objects.clusters.is_empty());
}

#[test]
fn a_volume_that_was_retained_before_we_had_it_is_named_when_the_data_is_deleted() {
    let mut world = running(json!({"deletionPolicy": "Delete"}));
    let name = world.objects.volumes.keys().next().unwrap().clone();
    world.merge(VOLUME, &name, &json!({"metadata": {"annotations": {OWN_POLICY_ANNOTATION: "Retain"}}}));
    world.delete(CLUSTER, "db");
    assert!(until_problem(&mut world, "VolumeLeftOver").contains(&name));
    world.run_for(60);
    assert_eq!(Vec::from_iter(world.objects.volumes.keys()), [&name]);
}

#[test]
fn empty_volumes_are_held_while_the_database_needs_them() {
    let mut world = running(json!({"processCounts": {"log": -1}}));
    stop_and_start(&mut world);
    let mut one = world.clone();
    ["db-storage-1-data", "db-storage-2-data"].iter().for_each(|claim| world.empty_volume(claim));
    until_problem(&mut world, "VolumeEmpty");
    world.run_for(600);
    assert_eq!(spawns(&world), [0, 0, 1]);

    one.empty_volume("db-storage-1-data");
    one.settle();
    assert!(has_every_copy(&one) && !one.database.coordinators().contains("storage-1"));
}

#[test]
fn a_deleted_resource_is_kept_up_while_others_hold_it() {
    let mut world = running(json!({"deletionPolicy": "Delete"}));
    world.edit(json!({"metadata": {"finalizers": [OTHERS_FINALIZER, "foundationdb.org/delete-data"]}}));
    world.delete(CLUSTER, "db");
    world.delete_every("Pod");
    assert!(until_problem(&mut world, "BeingDeleted").contains(OTHERS_FINALIZER));
    world.run_for(20);
    world.settle();
    assert!(has_every_copy(&world));
    world.edit(json!({"metadata": {"finalizers": ["foundationdb.org/delete-data"]}}));
    world.run_for(60);
    assert_eq!(world.objects.keys(), []);
}

#[test]
fn another_databases_ca_is_never_overwritten() {
    let mut world = settled(spec());
    world.merge(
        "Secret",
        "db-tls-ca",
        &json!({"metadata": {"annotations": {"foundationdb.org/issued-for": "other/0"}}}),
    );
    assert!(until_problem(&mut world, "ObjectNotOwned").contains("db-tls-ca"));
    world.run_for(30);
    assert!(world.status.is("Available"));
}

#[test]
fn older_agents_are_counted_and_rolled_only_on_request() {
    let mut world = running(json!({}));
    let forget = json!({"metadata": {"annotations": {"foundationdb.org/operator-version": null}}});
    Vec::from_iter(world.objects.pods.keys().cloned()).iter().for_each(|name| world.merge("Pod", name, &forget));
    world.settle();
    assert_eq!(world.status.older_agents, Some(5));
    world.edit(json!({"metadata": {"annotations": {"foundationdb.org/update-agents": "yes"}}}));
    assert!(until_problem(&mut world, "FieldNotSupported").contains("update-agents"));
    world.edit(json!({"metadata": {"annotations": {"foundationdb.org/update-agents": world.status.agent_version}}}));
    world.settle();
    assert_eq!(world.status.older_agents, Some(0));
}

#[test]
fn claims_that_were_restored_on_empty_volumes_never_stand_in_for_the_retained_ones() {
    let mut world = running(json!({}));
    let mut saved = world.save(&[CLUSTER, "ConfigMap", CLAIM]);
    let claims = saved.iter_mut().filter(|(kind, _)| *kind == CLAIM);
    claims.for_each(|(_, claim)| claim["spec"]["volumeName"] = json!(null));
    let (volumes, database) = (Vec::from_iter(world.objects.volumes.keys().cloned()), world.database.clone());
    world.delete_namespace();
    world.put_back(&saved);
    assert!(until_problem(&mut world, "VolumesReleased").contains("is retained"));
    world.run_for(200);
    assert!(!reasons(&world.status).contains(&"VolumeLeftOver") && discardable(&world.snapshot(false)).is_err());

    world.delete_every(CLAIM);
    world.delete_every("Pod");
    world.run_for(20);
    // The model takes a member's data for lost as soon as it has another volume.
    world.database = database;
    world.recover();
    world.settle();
    assert_eq!(Vec::from_iter(world.objects.volumes.keys().cloned()), volumes);
}
