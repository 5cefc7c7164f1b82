//! A database that is available, and whose status lists no process.

use jiff::SignedDuration;
use serde_json::json;

use crate::model::world::World;
use crate::support::{reasons, running, spawns};

fn lists_nothing(change: serde_json::Value) -> World {
    let mut world = running(change);
    world.database.lists_nothing_until = Some(world.now + SignedDuration::from_secs(400));
    world.run_for(10);
    world
}

#[test]
fn nobody_counts_as_failed() {
    let mut world = lists_nothing(json!({"automationOptions": {"replacements": {"failureDetectionTimeSeconds": 60}}}));
    let before = world.record.clone();
    world.run_for(300);
    assert_eq!((&world.record, reasons(&world.status)), (&before, vec![]));
    world.settle();
    assert_eq!(world.record, before);
}

#[test]
fn removals_and_upgrades_wait_for_the_list() {
    for edit in [
        json!({"processGroupsToRemoveWithoutExclusion": ["storage-3"], "processCounts": {"storage": 2}}),
        json!({"processCounts": {"storage": 2}}),
        json!({"version": "7.4.6"}),
    ] {
        let mut world = lists_nothing(json!({}));
        world.edit_spec(edit);
        world.run_for(300);
        assert_eq!((spawns(&world), reasons(&world.status)), (vec![1; 5], vec![]));
        assert!(world.database.excluded.is_empty());
        world.settle();
        assert!(world.agents.len() == 4 || world.status.running_version.as_deref() == Some("7.4.6"));
    }
}
