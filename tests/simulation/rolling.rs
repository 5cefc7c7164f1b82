//! What a roll waits for: a count of the copies, which the database cannot give after a recovery, and DNS.

use fdb_operator::fdb::DataState;
use serde_json::{Value, json};

use crate::model::world::World;
use crate::support::*;

/// Rolled as far as the first recovery, after which the database never counts again.
fn uncounted() -> World {
    let mut world = running(json!({}));
    world.run_for(40);
    world.database.counting_seconds = 30;
    add_variable(&mut world);
    world.run_until(|status| status.health.as_ref().unwrap().data_state.as_deref() == Some("Unknown"));
    world.database.counting_seconds = i64::MAX;
    world
}

fn stays_put(mut world: World) {
    world.run_for(60);
    let starts = world.starts.len();
    world.run_for(120);
    assert!(starts < 5 && world.starts.len() == starts, "{:?}", world.starts);
    assert!(world.status.waiting_for.iter().flatten().any(|wait| wait.message.contains("has not counted its copies")));
}

#[test]
fn it_goes_on_while_the_same_storage_servers_run() {
    let mut world = uncounted();
    world.run_until(|status| status.is("Ready"));
    assert_eq!((world.starts.len(), world.fresh_status().data), (5, DataState::Unknown));
    assert_eq!(world.record.unwrap().count, None);
}

#[test]
fn it_waits_for_a_count_when_a_storage_server_was_dropped_with_its_data() {
    let mut world = uncounted();
    // As `exclude failed` does.
    world.database.shards.iter_mut().for_each(|holders| holders.retain(|member| member != "storage-3"));
    world.database.moves_nothing = true;
    stays_put(world);
}

#[test]
fn it_waits_for_a_count_while_a_storage_server_is_behind() {
    let mut world = uncounted();
    world.database.is_catching_up = true;
    stays_put(world);
}

#[test]
fn an_old_count_is_not_relied_on() {
    let mut world = uncounted();
    world.database.is_catching_up = true;
    world.run_for(600);
    world.database.is_catching_up = false;
    stays_put(world);
}

/// The shortest time between the starts of two coordinators.
fn coordinators_apart(change: Value) -> i64 {
    let mut world = running(change);
    world.run_for(40);
    let coordinators = Vec::from_iter(world.database.coordinators().into_iter().map(|member| format!("db-{member}")));
    add_variable(&mut world);
    world.settle();
    let starts = Vec::from_iter(world.starts.iter().filter(|(pod, _)| coordinators.contains(pod)));
    assert_eq!(starts.len(), 3);
    starts.windows(2).map(|pair| pair[1].1.duration_since(pair[0].1).as_secs()).min().unwrap()
}

#[test]
fn it_waits_for_dns_between_two_coordinators_unless_their_addresses_stay() {
    assert!(coordinators_apart(json!({})) >= 30);
    assert!(coordinators_apart(json!({"routing": {"publicIPSource": "service"}})) < 30);
}
