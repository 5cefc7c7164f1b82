//! Verification: its samples, its check of the files, and the steps that the planner takes.

use fdb_operator::backup::job::{Job, Kind, Spec};
use fdb_operator::cluster::snapshot::Cluster;
use fdb_operator::fdb::backup::files::{Files, damage, gap_in_logs, windows};
use fdb_operator::fdb::backup::{Sample, escape};
use fdb_operator::problem::Reason;
use fdb_operator::protocol::backup::Task;
use serde_json::{Value, from_value, json};

use crate::notions::recorded;
use crate::plans::finish;
use crate::scene::{START, Scene, job};

const SCRIPT: &str = r#"begin; getversion; getrange "" \xff 2; getrange "\x7a" \xff 2; getrange "\x63" \xff 2"#;

fn sample(output: &str) -> Option<Sample> {
    Sample::parse(SCRIPT.into(), output, START)
}

#[test]
fn a_sample_differs_where_a_key_or_a_value_does_and_is_never_taken_from_half_an_answer() {
    let output = recorded("sample.txt");
    let source = sample(&output).unwrap();
    assert_eq!((source.version, source.keys()), (123_734, 3));
    for (from, to, differences) in
        [("123734", "9", 0), ("`1'", "`2'", 1), ("`a' is `1'\n", "", 1), ("' is", "x' is", 2)]
    {
        assert_eq!(source.differences(&sample(&output.replace(from, to)).unwrap()), differences, "{from}");
    }
    assert_eq!(sample(&output[..output.find(">>> getrange c").unwrap()]), None);
}

#[test]
fn a_sample_reads_only_within_its_ranges_and_from_other_shards_each_time() {
    let shards = String::from_iter((0..=255).map(|byte| format!("`\\xff/keyServers/{}'\n", escape(&[byte]))));
    let script = |ranges: &[String], seed| Sample::script(&Sample::ranges(ranges), &shards, seed);
    assert_eq!(script(&[], "one").matches(r"\xff 32").count(), 16);
    assert_ne!(script(&[], "one"), script(&[], "two"));
    let mut reads = Vec::from_iter(script(&[r"\x61 \x63".into()], "one").split("; ").skip(2).map(String::from));
    reads.sort();
    assert_eq!(reads, [r#"getrange "\x61" \x63 256"#, r#"getrange "\x62" \x63 256"#]);
}

#[test]
fn a_file_that_is_gone_or_altered_is_named_and_so_is_a_gap() {
    let logs = |spans: &[(i64, i64)]| {
        Files::from_iter(spans.iter().map(|(from, to)| (format!("logs/0/log,{from},{to},a1,9"), "tag".into())))
    };
    let known = logs(&[(5, 10), (10, 20), (8, 12), (20, 30)]);
    assert_eq!(
        [(5, 30), (4, 30), (5, 31)].map(|(from, to)| gap_in_logs(&known, from, to)),
        [None, Some((4, 5)), Some((30, 31))]
    );
    let mut present = logs(&[(5, 10), (8, 12), (20, 30), (30, 40)]);
    assert_eq!(
        [(5, 40), (5, 12), (20, 40)].map(|(from, to)| gap_in_logs(&present, from, to)),
        [Some((12, 20)), None, None]
    );
    present.insert("logs/0/log,20,30,a1,9".into(), "other".into());
    let found = Vec::from_iter(damage(&known, &present).map(|(file, fault)| format!("{file} {fault:.10}")));
    assert_eq!(found, ["logs/0/log,10,20,a1,9 is missing", "logs/0/log,20,30,a1,9 has been a"]);
}

fn ask(scene: &mut Scene, request: &str) -> Option<Task> {
    scene.object["metadata"]["annotations"] = json!({"foundationdb.org/verify": request});
    scene.settle()
}

fn take_sample(scene: &mut Scene, task: Option<Task>) -> String {
    let Some(Task::Sample { name, .. }) = task else { panic!("{task:?}") };
    scene.report.sample = Some((name.clone(), sample(&recorded("sample.txt")).unwrap()));
    assert_eq!(scene.settle(), None);
    // The orders have it now.
    scene.report.sample = None;
    scene.run().restorable.as_mut().unwrap().version = 123_734;
    assert_eq!(scene.settle(), None);
    name
}

fn restoring(spec: Value) -> (Scene, String) {
    let mut scene = Scene::running(json!({}));
    json_patch::merge(&mut scene.object["spec"], &spec);
    let task = ask(&mut scene, "first");
    let name = take_sample(&mut scene, task);
    (scene, name)
}

fn set_restore_status(scene: &mut Scene, status: Value) {
    let Job { metadata, spec: Ok(Spec::Restore(spec)), .. } = scene.snapshot.others.remove(0) else { panic!() };
    scene.snapshot.others.push(job(Kind::Restore, &json!({"metadata": metadata, "spec": spec, "status": status})));
}

fn complete_restore(scene: &mut Scene, name: &str) -> Task {
    set_restore_status(scene, json!({"state": "completed"}));
    let files = [("tls.crt", "a"), ("tls.key", "hunter2"), ("ca.crt", "c"), ("cluster-file", "d")];
    scene.put_secret(&format!("{name}-client"), &files);
    scene.wait(40).unwrap()
}

fn has_scratch(scene: &Scene) -> bool {
    !scene.snapshot.scratch_clusters.is_empty() || !scene.snapshot.others.is_empty()
}

#[test]
fn a_request_is_one_verification_which_leaves_nothing_behind() {
    let (mut scene, name) = restoring(json!({}));
    let Ok(Spec::Restore(restore)) = &scene.snapshot.others[0].spec else { panic!() };
    assert_eq!((&restore.destination_cluster_name, restore.backup_version), (&name, Some(123_734)));
    assert!(scene.snapshot.scratch_clusters[0].desired.is_some());
    assert_eq!([scene.condition("Ready"), scene.condition("Verified")], ["True Ready", "Unknown NotVerified"]);
    let compare = complete_restore(&mut scene, &name);
    assert_eq!(finish(&mut scene, compare, None), None);
    assert!(scene.condition("Verified") == "True Verified" && !has_scratch(&scene));
    let success = &scene.object["status"]["verification"]["lastSuccess"];
    assert_eq!([&success["restoredVersion"], &success["keysCompared"], &success["recoverySeconds"]], [123_734, 3, 40]);
    assert_eq!(scene.orders().work.verification, Some(Default::default()));
    assert_eq!(scene.wait(200), None);
    assert!(matches!(ask(&mut scene, "second"), Some(Task::Sample { name: next, .. }) if next != name));
}

#[test]
fn nothing_is_created_until_the_backup_has_the_sampled_version() {
    let mut scene = Scene::running(json!({}));
    let Some(Task::Sample { name, .. }) = ask(&mut scene, "first") else { panic!() };
    scene.report.sample = Some((name, sample(&recorded("sample.txt")).unwrap()));
    assert_eq!((scene.settle(), has_scratch(&scene)), (None, false));
}

#[test]
fn damage_makes_the_backup_unrestorable_until_a_verification_succeeds() {
    let (mut scene, name) = restoring(json!({"verification": {"intervalSeconds": 100}, "maxLagSeconds": 9999}));
    let compare = complete_restore(&mut scene, &name);
    finish(&mut scene, compare, Some(Reason::BackupDamaged));
    assert!(scene.condition("Restorable") == "False BackupDamaged" && !has_scratch(&scene));
    assert_eq!(scene.wait(59), None);
    let again = scene.wait(1).unwrap();
    finish(&mut scene, again, Some(Reason::StoreUnreachable));
    assert_eq!(scene.condition("Verified"), "False BackupDamaged");
    let task = scene.wait(100);
    let name = take_sample(&mut scene, task);
    let compare = complete_restore(&mut scene, &name);
    finish(&mut scene, compare, None);
    assert_eq!([scene.condition("Restorable"), scene.condition("Ready")], ["True Restorable", "True Ready"]);
}

#[test]
fn a_restore_that_keeps_failing_ends_the_verification_and_only_its_own_faults_count_against_the_backup() {
    for (reason, verified) in
        [("PodUnschedulable", "False VerificationFailed"), ("RestoreFailing", "False BackupDamaged")]
    {
        let (mut scene, _) = restoring(json!({"maxLagSeconds": 9999}));
        let problem =
            json!({"step": "Restore", "reason": reason, "severity": "error", "message": "no", "since": START});
        set_restore_status(&mut scene, json!({"problems": [problem]}));
        scene.wait(599);
        assert!(has_scratch(&scene));
        scene.wait(1);
        assert_eq!((scene.condition("Verified").as_str(), has_scratch(&scene)), (verified, false));
    }
}

#[test]
fn a_backup_that_stops_or_goes_takes_its_scratch_cluster_along_but_not_a_users_copy_of_it() {
    for edit in [Some("Paused"), Some("Stopped"), None] {
        let (mut scene, _) = restoring(json!({"deletionPolicy": "cleanup"}));
        let mut copy = scene.snapshot.scratch_clusters[0].clone();
        (copy.metadata.name, copy.names.cluster) = (Some("mine".into()), "mine".into());
        scene.snapshot.scratch_clusters.push(copy);
        match edit {
            Some(state) => scene.edit(json!({"backupState": state})),
            None => scene.delete(),
        };
        assert!(scene.snapshot.others.is_empty());
        assert_eq!(Vec::from_iter(scene.snapshot.scratch_clusters.iter().map(|one| &one.names.cluster)), ["mine"]);
    }
}

#[test]
fn the_scratch_cluster_shares_no_volume_label_or_identity_with_its_source() {
    let mut scene = Scene::running(json!({}));
    let main = json!({"name": "foundationdb", "resources": {"limits": {"memory": "3Gi"}}, "env": [{"name": "OWN", "value": "source"}]});
    let pod = json!({"metadata": {"labels": {"app": "source"}}, "spec": {"containers": [main], "nodeSelector": {"pool": "fast"}}});
    let claim = json!({"spec": {"storageClassName": "ssd", "selector": {"matchLabels": {"of": "source"}}}});
    let spec = json!({
        "version": "7.3.79", "processCounts": {"storage": 5},
        "processes": {"general": {"podTemplate": pod, "volumeClaimTemplate": claim}},
    });
    let source = json!({"metadata": {"name": "db", "namespace": "prod"}, "spec": spec});
    scene.snapshot.cluster = Some(Cluster::parse(&from_value(source).unwrap()));
    let task = ask(&mut scene, "first");
    take_sample(&mut scene, task);
    let scratch = json!(scene.snapshot.scratch_clusters[0].desired.as_ref().unwrap().spec);
    assert_eq!(scratch["processCounts"]["storage"], 3);
    let text = scratch.to_string();
    assert!(["3Gi", "fast", "ssd"].iter().all(|kept| text.contains(kept)) && !text.contains(r#""source""#), "{text}");
}

#[test]
fn a_window_reaches_from_a_snapshots_end_as_far_as_its_logs_have_no_gap() {
    let names = "logs/0/log,0,20,a,9 logs/0/log,20,50,a,9 logs/0/log,60,90,a,9 snapshots/snapshot,1,5,9 snapshots/snapshot,10,30,9 \
                 snapshots/snapshot,45,65,9 snapshots/snapshot,70,80,9 snapshots/snapshot,95,95,9 snapshots/snapshot,96,99,9";
    let files = Files::from_iter(names.split(' ').map(|name| (name.into(), String::new())));
    assert_eq!(windows(&files, 0), [(5, 49), (80, 89), (95, 95)]);
    assert_eq!(windows(&files, 10), [(30, 49), (80, 89), (95, 95)]);
}
