//! URLs, and what FoundationDB's programs really printed.

use fdb_operator::fdb::backup::*;
use jiff::{SignedDuration, Timestamp};

pub fn recorded(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/recordings/backup/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn no_secret_reaches_a_url_and_the_official_operators_url_is_ours() {
    let account = Account::parse("key:se/cr+et:token@s3.eu-west-1.amazonaws.com").unwrap();
    let location =
        Location::new(&account, "b.1", "a/b", [Location::parse_parameter("concurrent_uploads=3").unwrap()].into());
    assert_eq!(location.url(), "blobstore://key@s3.eu-west-1.amazonaws.com:443/a/b?bucket=b.1&concurrent_uploads=3");
    assert_eq!((location.region().as_str(), account.keys.unwrap().secret.0.as_str()), ("eu-west-1", "se/cr+et"));
    let theirs = "blobstore://key:se/cr+et@s3.eu-west-1.amazonaws.com/a/b/?header=x:y&bucket=b.1";
    assert_eq!(Location::parse(theirs).unwrap().container(), location.container());
    assert_eq!(
        redact(&format!("on URL '{theirs}'")),
        "on URL 'blobstore://s3.eu-west-1.amazonaws.com/a/b/?header=&bucket=b.1'"
    );
}

#[test]
fn what_could_change_a_urls_meaning_is_refused() {
    for account in
        ["", "k@", "https://host", "@host/path", "@host:0", "@host:x", "a@b@c", "@[::1]:1", "k y@host", "@host?sc=0"]
    {
        assert!(Account::parse(account).is_err(), "{account}");
    }
    for parameter in ["a", "=1", "a=", "a=1&sc=0", "a=b@c", "a=b c", "bucket=x"] {
        assert!(Location::parse_parameter(parameter).is_err(), "{parameter}");
    }
    assert!(["", "a//b", "../a", "a?b", "é"].iter().all(|name| !Location::is_name(name)));
}

#[test]
fn recorded_status_is_understood() {
    let run = |name| BackupProgress::parse(&format!("WARNING: x\n{}", recorded(name))).unwrap().run.unwrap();
    let [submitted, running, completed] = ["submitted.json", "running.json", "completed.json"].map(run);
    assert_eq!(
        [submitted.state, running.state, completed.state],
        [RunState::Submitted, RunState::Running, RunState::Completed]
    );
    assert_eq!(
        (submitted.restorable, running.restorable.unwrap().version, running.snapshot_seconds),
        (None, 901_171_003, Some(20))
    );
    assert_eq!(running.container, "blobstore://localhost:8333/two?bucket=fdb-backups");

    let text = recorded("restoring.txt");
    let queued = RestoreProgress::parse(&text).unwrap();
    assert_eq!((queued.state, queued.version, queued.error), (RestoreState::Queued, 901_171_003, None));
    let error =
        |age: u32| RestoreProgress::parse(&text.replace("None", &format!("'it's down' {age}s ago.\n"))).unwrap().error;
    assert_eq!([error(3), error(500)], [Some("it's down".into()), None]);
    for length in 0..text.len() {
        assert!(RestoreProgress::parse(&text[..length]).is_err() || text[..length].contains("  Version: 9"));
    }
}

#[test]
fn retention_keeps_the_newest_snapshot_that_covers_the_whole_time() {
    let description = Description::parse(&recorded("described.json")).unwrap();
    // Whole snapshots ended 79, 66, 45, 29 and 11 s before the latest point. A later one is not restorable yet.
    let kept = |seconds| description.cut(SignedDuration::from_secs(seconds)).map(|cut| cut.start);
    assert_eq!([1, 11, 12, 66].map(kept), [873_986_580, 873_986_580, 861_505_200, 826_525_811].map(Some));
    assert_eq!([67, 80, i64::MAX].map(kept), [None; 3]);
}

#[test]
fn a_time_gives_a_version_that_was_read_before_it() {
    let noted = times::parse(&recorded("times.txt"));
    assert_eq!(noted.len(), 12);
    let entries = Vec::from_iter(noted.clone());
    assert!(entries.windows(2).all(|pair| (10..=11).contains(&(pair[1].0 - pair[0].0)) && pair[0].1 < pair[1].1));
    let at = |second| times::version_at(&noted, Timestamp::from_second(second).unwrap(), 0);
    assert_eq!([at(entries[1].0), at(entries[1].0 + 1)], [Ok(entries[0].1), Ok(entries[1].1)]);
    assert!(at(entries[11].0 + 60).unwrap_err().contains("end"));

    // The time that it offers for one that is too early must work.
    let from_the_fourth = |time| times::version_at(&noted, time, entries[2].1 + 1);
    let refusal = from_the_fourth(Timestamp::from_second(entries[3].0).unwrap()).unwrap_err();
    assert_eq!(from_the_fourth(refusal.rsplit(' ').next().unwrap().parse().unwrap()), Ok(entries[3].1));
}

#[test]
fn versions_that_a_recovery_skipped_count_as_no_time() {
    const SECOND: i64 = 1_000_000;
    // The recovery is somewhere between the second note and the third.
    let notes = times::Times::from([(1000, 0), (1010, 10 * SECOND), (1020, 120 * SECOND)]);
    let covered = |present, seconds| times::covered_until(&notes, (1025, present * SECOND), seconds * SECOND);
    assert_eq!(
        [0, 7, 12, 60, 110, 117, 123].map(|at| covered(125, at)),
        [1000, 1007, 1010, 1010, 1010, 1017, 1023].map(Some)
    );
    // Another, of which there is no note yet.
    assert_eq!([160, 224].map(|at| covered(225, at)), [Some(1020), Some(1024)]);
    assert_eq!(covered(125, -1), None);
    assert!(times::covered_until(&notes, (i64::MAX, i64::MIN), i64::MAX).is_some());
}

fn located(account: &str, name: &str) -> Location {
    Location::new(&Account::parse(account).unwrap(), "bucket", name, Default::default())
}

#[test]
fn a_region_goes_into_the_url_wherever_foundationdb_would_guess_wrongly() {
    for (host, region, is_in_url) in [
        ("s3.amazonaws.com", "us-east-1", true),
        ("bucket.s3.amazonaws.com", "us-east-1", true),
        ("s3.dualstack.eu-west-1.amazonaws.com", "eu-west-1", true),
        ("s3-us-gov-west-1.amazonaws.com", "us-gov-west-1", true),
        ("bucket.vpce-1a.s3.eu-west-1.vpce.amazonaws.com", "eu-west-1", false),
        ("S3.CN-North-1.amazonaws.com.cn", "cn-north-1", false),
        ("oss-cn-hangzhou.aliyuncs.com", "oss-cn-hangzhou", false),
        ("mys3.example.com", "us-east-1", true),
    ] {
        let location = located(host, "db");
        assert_eq!((location.region().as_str(), location.url().contains("region=")), (region, is_in_url), "{host}");
    }
}

#[test]
fn a_backup_owns_no_file_of_a_longer_name() {
    let prod = located("store", "prod");
    for file in ["logs/0000/0000/log,1,2,a,3", "snapshots/snapshot,1,2,3", "fdb-operator/label.json", "properties/x"] {
        assert!(prod.has_file(&format!("data/prod/{file}")), "{file}");
        for other in ["prod2", "prod/eu", "prod/logs", "prod/logs/eu", "prod/eu/logs"] {
            assert!(!prod.has_file(&format!("data/{other}/{file}")), "{other} {file}");
        }
    }
}

#[test]
fn parts_are_numbered_from_the_second() {
    for (name, next) in [
        ("db", "db-part2"),
        ("db-part9", "db-part10"),
        ("db-part1", "db-part1-part2"),
        ("db-part02", "db-part02-part2"),
    ] {
        let (first, second) = (located("store", name), located("store", next));
        assert_eq!((first.next_part(), second.previous_part().as_ref()), (second.clone(), Some(&first)));
        assert_eq!(first.later_part(&second.container()).as_ref(), Some(&second));
        assert_eq!(
            [second.later_part(&first.container()), first.later_part(&located("other", next).container())],
            [None, None]
        );
    }
}

#[test]
fn peer_rules_name_the_stores_and_nothing_that_cannot_be_matched() {
    let names = |host| located(host, "db").certificate_names();
    assert_eq!(
        peer_rules("", &names("S3.example.com")).unwrap(),
        "S.subjectAltName=DNS:*.example.com|S.CN=*.example.com|S.subjectAltName=DNS:s3.example.com|S.CN=s3.example.com"
    );
    assert_eq!([peer_rules("", &names("10.0.0.1")), peer_rules("", &Default::default())], [None, None]);
}

#[test]
fn only_a_database_that_lists_no_agent_is_searched_for_backups() {
    let status = |layers| serde_json::json!({"cluster": {"layers": layers}}).to_string();
    let served = status(serde_json::json!({"_valid": true, "backup": {"instances": {"a": {"version": "7.3.77"}}}}));
    assert!(Lookup::after(served.as_bytes()).is_none());
    assert_eq!(agent_versions(served.as_bytes()), Ok(vec!["7.3.77".parse().unwrap()]));
    let unknown = status(serde_json::json!({"_valid": false}));
    assert!(Lookup::after(unknown.as_bytes()).is_none() && agent_versions(unknown.as_bytes()).is_err());
    assert!(Lookup::after(status(serde_json::json!({"_valid": true})).as_bytes()).is_some());
    assert_eq!(
        Unserved::parse("\nRange limited to 1 keys\n`\\xff/logRanges/a'\n"),
        Unserved { backup: true, restore: false }
    );
}
