//! Upgrades that change how backups are encrypted.

use fdb_operator::agent::backup::NAME_FIELD;
use fdb_operator::backup::job::Kind;
use fdb_operator::fdb::backup::{Format, RestoreState, RunState};
use fdb_operator::protocol::backup::Task;
use serde_json::{Value, json};

use crate::scene::{Scene, job};

fn encrypted() -> Value {
    json!({"encryptionKeyPath": "/key"})
}

fn upgrade(scene: &mut Scene, version: &str) -> Option<Task> {
    scene.snapshot.record.as_mut().unwrap().running_version = version.parse().unwrap();
    scene.settle()
}

fn name(scene: &Scene) -> String {
    scene.orders().work.store.unwrap().location.name
}

#[test]
fn a_version_that_was_not_checked_reads_only_its_own_files() {
    let groups: [&[&str]; 5] =
        [&["7.3.73", "7.3.77", "7.4.6"], &["7.3.78", "7.3.79"], &["7.3.80"], &["7.4.7"], &["7.4.6-rc1"]];
    for (writer, reader) in
        groups.concat().into_iter().flat_map(|one| groups.concat().into_iter().map(move |other| (one, other)))
    {
        let stored: Format = Format::of(writer.parse().unwrap()).to_string().parse().unwrap();
        let are_alike = groups.iter().any(|group| group.contains(&writer) && group.contains(&reader));
        assert_eq!(stored.suits(reader.parse().unwrap()), are_alike, "{writer} and {reader}");
    }
}

#[test]
fn a_backup_is_ended_with_its_agents_held_and_goes_on_in_a_new_part() {
    for version in ["7.4.6", "7.3.77", "7.3.80"] {
        let mut scene = Scene::running(encrypted());
        assert_eq!(upgrade(&mut scene, version), Some(Task::Abort("run".into())));
        assert_eq!((scene.orders().work.runs_agent, name(&scene).as_str()), (false, "first"));
        scene.run().state = RunState::Aborted;
        assert!(matches!(scene.settle(), Some(Task::Start { after: Some(_), .. })));
        let work = scene.orders().work;
        assert!(work.runs_agent && work.is_continuation && name(&scene) == "first-part2");
        assert_eq!(scene.problems(), ["BackupContinued "]);

        let location = work.store.unwrap().location;
        let run = scene.run();
        (run.state, run.container) = (RunState::Running, location.container());
        run.url_digest = fdb_operator::tls::digest(location.url());
        assert_eq!((scene.settle(), scene.condition("Ready").as_str()), (None, "True Ready"));
        assert_eq!(
            (scene.problems(), scene.snapshot.job.format()),
            (vec![], Some(Format::of(version.parse().unwrap())))
        );

        let mut again = Scene::new(Kind::Backup, encrypted());
        (again.progress, again.snapshot.record) = (scene.progress.clone(), scene.snapshot.record.clone());
        assert_eq!((again.settle(), name(&again).as_str()), (None, "first-part2"));

        scene.edit(json!({"blobStoreConfiguration": {"bucket": "another"}}));
        assert!(name(&scene) == "first" && !scene.orders().work.is_continuation);
    }
}

#[test]
fn a_plain_backup_and_one_of_the_same_format_go_on() {
    for (spec, version) in [(json!({}), "7.4.6"), (encrypted(), "7.3.78")] {
        let mut scene = Scene::running(spec);
        assert_eq!((upgrade(&mut scene, version), scene.orders().work.runs_agent), (None, true));
    }
}

#[test]
fn the_agents_of_the_databases_other_backups_are_held_too() {
    let (mut secret, mut plain) = (Scene::running(encrypted()), Scene::running(json!({})));
    json_patch::merge(
        &mut secret.object,
        &json!({"metadata": {"name": "other"}, "spec": {"tag": "other", "blobStoreConfiguration": {"backupName": "other"}}}),
    );
    plain.snapshot.others = vec![job(Kind::Backup, &secret.object)];
    assert_eq!((upgrade(&mut plain, "7.4.6"), plain.orders().work.runs_agent), (None, false));
    secret.object["status"]["state"] = json!("Stopped");
    plain.snapshot.others = vec![job(Kind::Backup, &secret.object)];
    assert_eq!((plain.settle(), plain.orders().work.runs_agent), (None, true));
}

#[test]
fn what_the_store_says_of_the_format_comes_first_and_a_bad_spec_does_not_hold_the_agents_for_ever() {
    let mut mixed = Scene::running(encrypted());
    mixed.report.format = Some(Format::SmallBlocks);
    assert_eq!(mixed.settle(), Some(Task::Abort("run".into())));

    let mut invalid = Scene::running(encrypted());
    invalid.edit(json!({"retentionSeconds": 0}));
    assert_eq!(upgrade(&mut invalid, "7.4.6"), Some(Task::Abort("run".into())));
}

#[test]
fn a_restore_that_is_under_way_is_held_and_the_database_stays_locked() {
    let mut scene = Scene::new(Kind::Restore, encrypted());
    scene.settle().unwrap();
    scene.progress.restore.state = RestoreState::Running;
    scene.settle();
    assert_eq!((upgrade(&mut scene, "7.4.6"), scene.orders().work.runs_agent), (None, false));
    assert_eq!(scene.condition("Ready"), "False EncryptionFormatDiffers");
}

#[test]
fn no_later_part_is_started_while_a_pod_has_the_agent_of_the_first_release() {
    let mut scene = Scene::running(encrypted());
    scene.report.knows_parts = false;
    assert_eq!(upgrade(&mut scene, "7.3.77"), Some(Task::Abort("run".into())));
    scene.run().state = RunState::Aborted;
    assert_eq!((scene.settle(), scene.orders().work.runs_agent), (None, false));
    scene.report.knows_parts = true;
    assert!(scene.settle().is_some() && scene.orders().work.runs_agent);
}

#[test]
fn a_backup_that_could_not_start_holds_no_others_agents() {
    let (mut refused, mut restore) = (Scene::new(Kind::Backup, encrypted()), Scene::new(Kind::Restore, encrypted()));
    refused.settle().unwrap();
    restore.snapshot.secrets.extend(refused.snapshot.secrets.clone());
    let refusal = json!([{"step": "StartBackup", "reason": "StoreInUse", "field": NAME_FIELD, "severity": "error", "message": ""}]);
    for (state, problems, holds) in
        [(None, None, true), (None, Some(&refusal), false), (Some("Running"), Some(&refusal), true)]
    {
        json_patch::merge(&mut refused.object["status"], &json!({"state": state, "problems": problems}));
        restore.snapshot.others = vec![job(Kind::Backup, &refused.object)];
        restore.settle();
        assert_eq!(restore.orders().other_stores[0].is_written, holds);
    }
}

#[test]
fn cleanup_spares_a_backup_that_another_resource_takes_over_by_its_parts_name() {
    let mut scene = Scene::running(json!({"deletionPolicy": "cleanup"}));
    let part = scene.orders().work.store.unwrap().location.next_part();
    (scene.object["status"]["continuedIn"], scene.run().container) = (json!(part.container()), part.container());
    let heir = json!({"spec": {"blobStoreConfiguration": {"backupName": part.name}}});
    scene.snapshot.others = vec![job(Kind::Backup, &crate::scene::object(Kind::Backup, "heir", heir))];
    assert_eq!((scene.delete(), scene.is_held()), (None, false));
}
