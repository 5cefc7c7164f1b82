//! What the scripted scenarios share.

use fdb_operator::api::ClusterStatus;
use fdb_operator::cluster::snapshot::text_entries;
use fdb_operator::protocol::bundle_from;
use fdb_operator::tls::{Bundle, validate};
use serde_json::{Value, json};

use crate::model::sites::AllSites;
use crate::model::world::{Fault, World};

pub const ORDER: [&str; 5] = ["storage-3", "log-2", "storage-2", "log-1", "storage-1"];

pub fn spec() -> Value {
    json!({"version": "7.3.79", "processCounts": {"storage": 3, "log": 2, "stateless": -1}, "tls": {"gracePeriod": "2s"}})
}

pub fn small() -> Value {
    let mut spec = spec();
    json_patch::merge(
        &mut spec,
        &json!({"processCounts": {"storage": 1, "log": 1}, "databaseConfiguration": {"redundancy_mode": "single"}}),
    );
    spec
}

/// In plain text, which is quicker to simulate.
pub fn plain(change: Value) -> Value {
    let mut spec = spec();
    spec["mainContainer"] = json!({"enableTls": false});
    json_patch::merge(&mut spec, &change);
    spec
}

pub fn settled(spec: Value) -> World {
    let mut world = World::new(spec);
    world.settle();
    world
}

pub fn with_faults(faults: &[(&str, Fault)]) -> World {
    let mut world = World::new(spec());
    world.faults = faults.iter().map(|(member, fault)| (format!("db-{member}"), *fault)).collect();
    world
}

pub fn take_starts(world: &mut World) -> Vec<String> {
    world.starts.drain(..).map(|(pod, _)| pod["db-".len()..].to_owned()).collect()
}

pub fn stop_and_start(world: &mut World) {
    world.edit(json!({"spec": {"stopped": true}}));
    world.run_until(|status| status.condition("Progressing").unwrap().reason == "Stopped");
    assert!(world.objects.pods.is_empty());
    world.edit(json!({"spec": {"stopped": null}}));
}

/// Runs for that long, and returns the most seconds for which options stopped every commit.
pub fn longest_stall(world: &mut World, seconds: i64) -> i64 {
    let (began, mut since, mut longest) = (world.now, None, 0);
    while world.seconds_since(began) < seconds {
        world.pass();
        since = since.or(Some(world.now)).filter(|_| world.is_stalled());
        longest = longest.max(since.map_or(0, |since| world.seconds_since(since)));
    }
    longest
}

pub fn serves(members: &'static str) -> impl Fn(&ClusterStatus) -> bool {
    move |status| status.is("Available") && status.members.as_deref() == Some(members)
}

/// Plays `scenario` from `start` undisturbed, and then once for each write with the operator dying on it.
pub fn crash_everywhere(start: &World, scenario: impl Fn(&mut World)) {
    let mut undisturbed = start.clone();
    scenario(&mut undisturbed);
    assert!(undisturbed.operator.writes > start.operator.writes + 5);
    for write in start.operator.writes + 1..=undisturbed.operator.writes {
        println!("dying on write {write}");
        let mut world = start.clone();
        world.operator.crash_at = Some(write);
        scenario(&mut world);
        assert_eq!(world.objects.keys(), undisturbed.objects.keys());
    }
}

pub fn ask_for(world: &mut World, request: &str) {
    world.edit(json!({"metadata": {"annotations": {"foundationdb.org/rotate-tls": request}}}));
}

pub fn files_in(world: &World, secret: &str) -> Bundle {
    bundle_from(&text_entries(&world.objects.secrets[secret])).unwrap()
}

/// For each running process, whether it lets a client with this certificate in.
pub fn admitted_by(world: &World, client: &Bundle) -> Vec<bool> {
    let admits =
        |server: &Bundle| validate(client.trusting(&server.roots()).client_files(), "", world.now).accepted.is_some();
    world.agents.values().filter_map(|agent| agent.loaded.as_ref()).map(admits).collect()
}

pub fn reasons(status: &ClusterStatus) -> Vec<&str> {
    status.problems.iter().flatten().map(|problem| problem.reason.as_str()).collect()
}

pub fn add_variable(world: &mut World) {
    let container = json!({"name": "foundationdb", "env": [{"name": "ADDED", "value": "1"}]});
    world.edit(json!({"spec": {"processes": {"general": {"podTemplate": {"spec": {"containers": [container]}}}}}}));
    world.starts.clear();
}

pub fn running(change: Value) -> World {
    let mut world = settled(plain(change));
    world.tick *= 4;
    world
}

pub fn on_nodes(nodes: usize, change: Value) -> World {
    let mut world = World::new(plain(change));
    world.nodes = nodes;
    world.settle();
    world
}

pub fn spawns(world: &World) -> Vec<u32> {
    world.agents.values().map(|agent| agent.spawns).collect()
}

pub fn until_problem(world: &mut World, reason: &str) -> String {
    world.run_until(|status| reasons(status).contains(&reason));
    world.status.problems.clone().unwrap().into_iter().find(|problem| problem.reason == reason).unwrap().message
}

pub fn parameters(class: &str, list: Value) -> Value {
    json!({"processes": {class: {"customParameters": list}}})
}

pub fn forget_copies(world: &mut World) {
    let patch = json!({"metadata": {"annotations": {"foundationdb.org/record-copy": null}}});
    Vec::from_iter(world.objects.claims.keys().cloned())
        .iter()
        .for_each(|name| world.merge("PersistentVolumeClaim", name, &patch));
    let volumes = Vec::from_iter(world.objects.volumes.keys().cloned());
    volumes.iter().for_each(|name| world.merge("PersistentVolume", name, &patch));
}

fn site(name: &str, changes: [Value; 3]) -> Value {
    let mut spec = plain(json!({"processGroupIDPrefix": name, "routing": {"dnsDomain": format!("{name}.test")}}));
    changes.iter().for_each(|change| json_patch::merge(&mut spec, change));
    spec
}

/// The manifests of east, west, and mid, which is the satellite of both.
pub fn two_regions(change: &Value) -> Vec<Value> {
    let region = |id: &str, priority: i64, other: &str| {
        let satellites = [json!({"id": "mid", "priority": 1, "satellite": 1}), json!({"id": other, "satellite": 1})];
        let data_centers = json!([{"id": id, "priority": priority}, satellites[0], satellites[1]]);
        json!({"datacenters": data_centers, "satellite_redundancy_mode": "one_satellite_double", "satellite_logs": 2})
    };
    let regions = [region("east", 2, "west"), region("west", 1, "east")];
    let common = json!({"databaseConfiguration": {"usable_regions": 2, "regions": regions}});
    let own = |(name, storage, log)| {
        let own = json!({"dataCenter": name, "processCounts": {"storage": storage, "log": log}});
        site(name, [common.clone(), own, change.clone()])
    };
    [("east", 3, -1), ("west", 3, -1), ("mid", -1, 3)].map(own).into()
}

/// The manifests of three sites that are one zone each.
pub fn three_zones(change: &Value) -> Vec<Value> {
    let own = |name| {
        let domain = json!({"faultDomain": {"key": "foundationdb.org/kubernetes-cluster", "value": name}});
        site(name, [domain, json!({"processCounts": {"storage": 1, "log": 1}}), change.clone()])
    };
    ["one", "two", "three"].map(own).into()
}

pub fn linked(specs: &[Value]) -> AllSites {
    let mut all = AllSites::new(specs);
    all.ask_to_create();
    all.settle();
    all
}
