//! Joining another resource's database with `seedConnectionString`.

use serde_json::{Value, json};

use crate::model::world::{CLUSTER, World};
use crate::support::*;

/// A database whose processes belong to no pod that the operator sees, and a new resource that names it.
fn guest(change: Value) -> World {
    let mut host = running(json!({"processGroupIDPrefix": "old", "processCounts": {"log": -1}}));
    let seed = host.database.string.take().unwrap().to_string().replace("db-", "old-");
    let mut world = World::new(plain(
        json!({"processGroupIDPrefix": "new", "seedConnectionString": seed, "processCounts": {"log": -1}}),
    ));
    world.edit_spec(change);
    (world.now, world.tick, world.versions, world.database) = (host.now, host.tick, host.versions, host.database);
    (world.database.string, world.is_guest) = (seed.parse().ok(), true);
    world.witness.latest_minor_version = host.witness.latest_minor_version;
    for (pod, mut agent) in host.agents {
        agent.pod_uid = None;
        agent.keep(seed.parse().ok());
        world.agents.insert(pod.replace("db-", "old-"), agent);
    }
    world
}

fn all_start_with(prefix: &str, members: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
    members.into_iter().all(|member| member.as_ref().starts_with(prefix))
}

#[test]
fn a_guest_leads_only_once_the_others_are_excluded_wherever_the_operator_dies() {
    let start = guest(json!({"databaseConfiguration": {"logs": 7}}));
    crash_everywhere(&start, |world| {
        world.run_until(|status| status.is("Ready"));
        world.run_for(20);
        assert!(all_start_with("old", world.database.coordinators()));
        assert_eq!((world.database.up.len(), &world.database.configuration), (6, &start.database.configuration));
        world.database.excluded = start.database.up.clone();
        world.settle();
        assert!(all_start_with("new", world.database.coordinators()));
        assert!(all_start_with("new", world.database.shards.iter().flatten()));
        assert_eq!(world.database.configuration.as_ref().unwrap().logs, 7);
    });
}

#[test]
fn a_guest_takes_no_pod_down() {
    let mut world = guest(json!({}));
    world.run_until(|status| status.is("Ready"));
    add_variable(&mut world);
    assert!(until_problem(&mut world, "ChangeNotApplied").contains("another resource's"));
    assert!(!world.evict("db-storage-1") && world.starts.is_empty());
}

#[test]
fn nothing_starts_with_ids_or_a_tls_mode_that_do_not_fit() {
    for (change, reason, words) in [
        (json!({"processGroupIDPrefix": null}), "InvalidSpec", "IDs of their own"),
        (json!({"processGroupIDPrefix": "old"}), "DatabaseRefused", "a member called old-"),
        (json!({"mainContainer": {"enableTls": true}}), "InvalidSpec", "other TLS mode"),
    ] {
        let mut world = guest(change);
        assert!(until_problem(&mut world, reason).contains(words));
        world.run_for(90);
        assert!(world.starts.is_empty());
        world.edit_spec(json!({"processGroupIDPrefix": "new", "mainContainer": {"enableTls": false}}));
        world.run_until(|status| status.is("Ready"));
    }
}

#[test]
fn a_resource_that_shares_a_database_is_stopped_or_deleted_only_once_it_is_drained() {
    let mut start = guest(json!({}));
    start.run_until(|status| status.is("Ready"));
    let own = std::collections::BTreeSet::from_iter(start.ids.values().cloned());
    start.database.shards[0] = own.iter().take(2).cloned().collect();
    let leavings: [fn(&mut World); 3] = [
        |world| world.edit_spec(json!({"stopped": true})),
        |world| world.delete(CLUSTER, "db"),
        |world| {
            world.edit_spec(json!({"skip": true}));
            world.delete(CLUSTER, "db");
        },
    ];
    for leave in leavings {
        let mut world = start.clone();
        leave(&mut world);
        until_problem(&mut world, "NeededByDatabase");
        world.run_for(300);
        assert_eq!(world.database.up.len(), 6);
        world.database.excluded.clone_from(&own);
        world.run_for(120);
        assert!(world.objects.pods.is_empty() && world.is_available());
    }
}
