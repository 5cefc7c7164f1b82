//! What the database remembers of a restore, and when one counts as failing.

use fdb_operator::backup::job::Kind;
use fdb_operator::fdb::backup::{RestoreProgress, RestoreState};
use fdb_operator::problem::Reason;
use fdb_operator::protocol::backup::Task;
use serde_json::json;

use crate::plans::finish;
use crate::scene::Scene;

fn running() -> Scene {
    let mut scene = Scene::new(Kind::Restore, json!({}));
    scene.settle().unwrap();
    scene.progress.restore.state = RestoreState::Running;
    scene.settle();
    scene
}

fn finding(state: RestoreState, bytes_written: i64, is_undone: bool) -> Scene {
    let mut scene = Scene::new(Kind::Restore, json!({}));
    scene.progress.restore = RestoreProgress { state, bytes_written, is_undone, ..RestoreProgress::default() };
    scene
}

#[test]
fn an_error_is_a_failure_only_without_progress() {
    let mut scene = running();
    scene.progress.restore.error = Some("task_interrupted".into());
    for _ in 0..3 {
        scene.wait(179);
        assert_eq!(scene.problems(), [""; 0]);
        scene.progress.restore.blocks_done += 1;
        scene.settle();
    }
    scene.wait(180);
    assert_eq!(scene.problems(), ["RestoreFailing "]);
    scene.progress.restore.error = None;
    scene.wait(5);
    assert_eq!(scene.problems(), ["RestoreFailing "]);
    scene.progress.restore.bytes_written += 1;
    scene.settle();
    assert_eq!(scene.problems(), [""; 0]);
}

#[test]
fn a_deleted_restore_is_finished_unless_a_person_says_otherwise() {
    let mut scene = running();
    assert_eq!((scene.delete(), scene.is_held()), (None, true));
    scene.progress.restore.state = RestoreState::Completed;
    assert_eq!((scene.settle(), scene.is_held()), (None, false));

    let mut scene = running();
    scene.object["metadata"]["annotations"] = json!({"foundationdb.org/abort-on-delete": "true"});
    assert_eq!((scene.settle(), scene.delete()), (None, Some(Task::AbortRestore)));
}

#[test]
fn the_tag_follows_the_manifest_until_the_restore_begins() {
    let mut scene = Scene::new(Kind::Restore, json!({}));
    scene.object["metadata"]["uid"] = json!("another");
    scene.settle();
    // Databases store it, so every release must give this one.
    assert_eq!(scene.snapshot.job.tag(), "job-b98e22c3ba9773f4");
    scene.report.busy_with = Some(Task::Restore(Default::default()));
    scene.edit(json!({"backupVersion": 7}));
    assert_eq!(scene.snapshot.job.tag(), running().snapshot.job.tag());
    scene.report.busy_with = None;
    assert!(scene.settle().is_some());
    let begun_with = scene.snapshot.job.tag();
    assert_ne!(begun_with, running().snapshot.job.tag());
    scene.progress.restore.state = RestoreState::Queued;
    scene.edit(json!({"backupVersion": 8}));
    assert_eq!(scene.snapshot.job.tag(), begun_with);
}

#[test]
fn a_restore_that_is_created_again_does_not_run_again() {
    for (is_undone, ready, problem) in
        [(false, "True Completed", "NotRestoredAgain "), (true, "False RestoredBefore", "RestoredBefore metadata.name")]
    {
        let mut scene = finding(RestoreState::Completed, 9, is_undone);
        assert_eq!((scene.settle(), scene.condition("Ready").as_str()), (None, ready));
        assert_eq!(scene.problems(), [problem]);
        assert!(scene.snapshot.deployment.is_none());
    }
}

#[test]
fn one_that_was_aborted_runs_again_if_nothing_of_it_is_left() {
    for (bytes, ready) in [(9, "False RestoreAborted"), (0, "False DestinationNotEmpty")] {
        let mut scene = finding(RestoreState::Aborted, bytes, false);
        let task = scene.settle().unwrap();
        finish(&mut scene, task, Some(Reason::DestinationNotEmpty));
        assert_eq!(scene.condition("Ready"), ready);
    }
}

#[test]
fn an_aborted_restore_of_another_tag_counts_once_it_has_written() {
    let queued = crate::notions::recorded("restoring.txt");
    let aborted = queued.replace("queued", "aborted");
    let half = aborted.replace("BytesWritten: 0", "BytesWritten: 7");
    assert_eq!(
        [aborted, half].map(|other| RestoreProgress::lists_half_of_one(&format!("{queued}{other}"))),
        [false, true]
    );
}

#[test]
fn a_clusters_own_restore_is_not_ready_with_another_point_than_it_names() {
    let mut scene = running();
    scene.object["metadata"]["labels"] = json!({"foundationdb.org/cluster-id": "id"});
    scene.edit(json!({"backupVersion": 7}));
    scene.progress.restore.state = RestoreState::Completed;
    scene.settle();
    assert_eq!(scene.condition("Ready"), "False ChangeNotApplied");
    scene.edit(json!({"backupVersion": null}));
    assert_eq!(scene.condition("Ready"), "True Completed");
}
