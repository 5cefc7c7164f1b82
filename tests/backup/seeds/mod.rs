//! Random edits, deletions, upgrades and faults, from a seed. `SEEDS=from..to` chooses others, and one alone is traced.

mod database;
mod world;

use fdb_operator::api::backup::BackupState;
use fdb_operator::backup::desired;
use fdb_operator::backup::job::{Job, Kind};
use fdb_operator::cluster::snapshot::text_entries;
use fdb_operator::fdb::backup::{Format, RestoreState};
use fdb_operator::protocol::backup::Identity;
use fdb_operator::protocol::{ActiveTls, Document};
use serde_json::{Value, json};

use crate::scene::object;
use world::World;

const EVENTS: usize = 16;
const USUAL_SEEDS: std::ops::Range<u64> = 0..20;
const VERSIONS: [&str; 6] = ["7.3.77", "7.3.78", "7.3.79", "7.3.80", "7.4.6", "7.4.7"];

#[test]
fn backups_and_restores_converge_and_no_two_formats_ever_mix() {
    let chosen = std::env::var("SEEDS").ok().map(|text| {
        let (from, to) = text.split_once("..").expect("SEEDS must be from..to");
        from.parse().unwrap()..to.parse().unwrap()
    });
    let seeds = chosen.unwrap_or(USUAL_SEEDS);
    let is_traced = seeds.end - seeds.start == 1;
    let failed =
        Vec::from_iter(seeds.filter(|seed| std::panic::catch_unwind(|| play(*seed, is_traced)).is_err()).take(10));
    assert_eq!(failed, [0; 0], "these seeds failed");
}

fn play(seed: u64, is_traced: bool) {
    let mut world = World::new(seed, is_traced);
    world.common.record.as_mut().unwrap().running_version = VERSIONS[0].parse().unwrap();
    world.mishaps = 8;
    for name in ["plain", "secret"] {
        create(&mut world, name);
    }
    for _ in 0..EVENTS {
        (0..world.random.u8(..14)).for_each(|_| world.pass());
        happen(&mut world);
    }

    (world.mishaps, world.database.store_is_down) = (0, false);
    for name in ["plain", "secret"] {
        edit(&mut world, name, json!({"spec": {"backupState": null}}));
    }
    settle(&mut world);
    // A backup that was deleted with `noop` may still be running, or have left the database paused.
    for name in ["plain", "secret"] {
        create(&mut world, name);
    }
    settle(&mut world);
    for name in ["plain", "secret"] {
        check_running(&world, &world.job(name));
        edit(&mut world, name, json!({"spec": {"deletionPolicy": null}}));
    }
    assert!(world.common.scratch_clusters.is_empty() && world.scratch_restores.is_empty());
    assert!(world.database.restores.values().all(|restore| !restore.state.is_under_way()));

    settle(&mut world);
    for name in ["plain", "secret", "restore"] {
        delete(&mut world, name);
    }
    settle(&mut world);
    assert!(world.jobs.is_empty() && world.deployments.is_empty());
    assert!(world.common.secrets.keys().all(|name| !name.ends_with("-agents")));
    assert!(world.database.runs.values().all(|run| !run.is_under_way()));
}

/// Runs until the operator has written nothing for longer than it waits before a retry.
fn settle(world: &mut World) {
    let mut quiet = 0;
    for _ in 0..400 {
        let before = world.writes;
        world.pass();
        let is_waiting = world.jobs.values().any(|(_, object)| {
            let reasons = object["status"]["waitingFor"].as_array().into_iter().flatten().map(|wait| &wait["reason"]);
            reasons.into_iter().any(|reason| reason != "Paused") && !world.database.is_paused
        });
        quiet = if world.writes == before && !is_waiting { quiet + 1 } else { 0 };
        if quiet > 5 {
            return;
        }
    }
    panic!("it never settles");
}

fn check_running(world: &World, job: &Job) {
    let (run, name) = (&world.database.runs[&job.tag()], &job.id.name);
    assert!(job.was_ready() && job.wants(BackupState::Running), "{name}: {:?}", job.status().problems);
    assert!(run.is_under_way() && Some(&run.container) == desired::container(job).as_ref());
    assert_eq!(run.restorable.unwrap().time(), Some(world.common.now), "{name} makes no progress");
    assert_eq!(world.database.store[&run.container], (name == "secret").then(|| Format::of(world.version())));
    let active = ActiveTls::from_entries(&text_entries(&world.common.secrets["db-tls-active"])).unwrap();
    assert_eq!(world.pods[&job.id.agents()].orders.as_ref().unwrap().database.identity, Identity::Files(active.bundle));
    if let Some(request) = job.verification_request() {
        let status = job.backup.verification.clone().unwrap();
        assert!(status.request.as_deref() == Some(request) && status.running.is_none());
    }
}

fn happen(world: &mut World) {
    let (name, now) = (["plain", "secret"][world.random.usize(..2)], world.common.now);
    let event = world.random.u8(..14);
    world.trace(|| format!("EVENT {event} for {name}"));
    let mut one_of = |choices: &[&str]| choices[world.random.usize(..choices.len())].to_owned();
    match event {
        0 => {
            let state = one_of(&["Running", "Paused", "Stopped"]);
            edit(world, name, json!({"spec": {"backupState": state}}))
        }
        1 => {
            let policy = one_of(&["stop", "cleanup", "noop"]);
            edit(world, name, json!({"spec": {"deletionPolicy": policy}}))
        }
        2 => edit(world, name, json!({"spec": {"snapshotPeriodSeconds": now.as_second() % 1000}})),
        3 => edit(world, name, json!({"metadata": {"annotations": {"foundationdb.org/verify": now}}})),
        4 => delete(world, name),
        5 => create(world, name),
        6 | 7 => {
            let present = VERSIONS.iter().position(|version| *version == world.version().to_string()).unwrap();
            let next = VERSIONS[(present + world.random.usize(1..3)).min(VERSIONS.len() - 1)];
            world.common.record.as_mut().unwrap().running_version = next.parse().unwrap();
        }
        8 => world.change_ca(),
        9 => world.database.store_is_down ^= true,
        10 => world.pods.retain(|pod, _| !pod.starts_with(name)),
        11 => create(world, "restore"),
        12 => delete(world, "restore"),
        _ => {
            let is_running =
                world.jobs.contains_key("restore") && world.job("restore").restore_state() == RestoreState::Running;
            world.database.may_abort |= is_running;
            if is_running {
                edit(
                    world,
                    "restore",
                    json!({"metadata": {"annotations": {"foundationdb.org/abort-on-delete": "true"}}}),
                );
            }
        }
    }
}

fn create(world: &mut World, name: &str) {
    let store = json!({"backupName": name});
    let (kind, spec) = match name {
        "restore" => (Kind::Restore, json!({"blobStoreConfiguration": store})),
        "secret" => (Kind::Backup, json!({"tag": name, "blobStoreConfiguration": store, "encryptionKeyPath": "/key"})),
        _ => (Kind::Backup, json!({"tag": name, "blobStoreConfiguration": store})),
    };
    let metadata = json!({"uid": format!("{name}-{}", world.random.u64(..)), "creationTimestamp": world.common.now});
    world.jobs.entry(name.into()).or_insert((kind, object(kind, name, json!({"metadata": metadata, "spec": spec}))));
}

fn edit(world: &mut World, name: &str, change: Value) {
    let Some((_, object)) = world.jobs.get_mut(name) else { return };
    json_patch::merge(object, &change);
    object["metadata"]["generation"] = json!(object["metadata"]["generation"].as_i64().unwrap() + 1);
    if change["spec"]["deletionPolicy"] == "cleanup" {
        world.database.erasable.extend(desired::named_location(&world.job(name)).map(|named| named.container()));
    }
}

fn delete(world: &mut World, name: &str) {
    edit(world, name, json!({"metadata": {"deletionTimestamp": world.common.now}}));
}
