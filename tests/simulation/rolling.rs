//! A roll of a database that cannot say, after a recovery, whether it has every copy.

use fdb_operator::fdb::DataState;
use serde_json::json;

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
