//! What is generated, documented or recorded stays in step with the code.
#![allow(clippy::unwrap_used, clippy::panic)]

use std::process::Command;

use fdb_operator::api::schema::cluster_crd;
use fdb_operator::api::support::{self, FIELDS, Support};
use fdb_operator::cluster::desired::Desired;
use fdb_operator::cluster::names::Names;
use fdb_operator::cluster::plan::WaitReason;
use fdb_operator::fdb::DatabaseStatus;
use fdb_operator::problem::{Problem, Reason, Step};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Each named field of the spec, down to Kubernetes' own types.
fn spec_fields() -> Vec<(String, Value)> {
    fn walk(schema: &Value, path: &str, found: &mut Vec<(String, Value)>) {
        let inner = ["items", "additionalProperties"].iter().find_map(|key| schema.get(key)).unwrap_or(schema);
        for (name, child) in inner["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}").trim_start_matches('.').to_owned();
            if !["podTemplate", "volumeClaimTemplate", "configMap"].contains(&name.as_str()) {
                walk(child, &path, found);
            }
            found.push((path, child.clone()));
        }
    }
    let mut found = Vec::new();
    walk(
        &cluster_crd().unwrap()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"],
        "",
        &mut found,
    );
    found
}

#[test]
fn the_crd_is_current_and_fits_kubectl_apply() {
    let printed = Command::new(env!("CARGO_BIN_EXE_fdb-operator")).arg("crds").output().unwrap().stdout;
    assert!(
        printed == read("crds/foundationdbclusters.yaml").as_bytes(),
        "run: cargo run -- crds > crds/foundationdbclusters.yaml"
    );
    assert!(cluster_crd().unwrap().to_string().len() < 200_000);
}

#[test]
fn every_field_is_accounted_for_and_ours_are_described() {
    let fields = spec_fields();
    for (path, schema) in &fields {
        let is_listed = FIELDS.iter().any(|field| format!("{path}.").starts_with(&format!("{}.", field.path)));
        assert!(is_listed || schema.get("properties").is_some(), "{path} is not in api::support");
        let is_ours = ["tls", "stopped", "startup", "deletionPolicy", "disruptionBudget"]
            .contains(&path.split('.').next().unwrap());
        assert!(!is_ours || schema.get("description").is_some(), "{path} has no description");
    }
    let manual = read("docs/clusters.md");
    for field in FIELDS {
        assert!(fields.iter().any(|(path, _)| path == field.path), "{} is not in the schema", field.path);
        let last = field.path.rsplit('.').next().unwrap();
        let is_documented = [field.path, last].iter().any(|name| manual.contains(&format!("`{name}`")));
        assert!(field.support == Support::Works || is_documented, "{} is not in docs/clusters.md", field.path);
    }
}

#[test]
fn every_reason_and_step_is_in_the_manual() {
    let manual = read("docs/errors.md");
    for reason in Reason::iter() {
        let row = manual
            .lines()
            .find(|line| line.starts_with(&format!("| `{reason}`")))
            .unwrap_or_else(|| panic!("{reason} is missing"));
        assert_eq!(row.split(" | ").filter(|cell| cell.len() > 5).count(), 3, "{reason} needs a cause and a fix");
    }
    for name in Step::iter().map(|step| step.to_string()).chain(WaitReason::iter().map(|reason| reason.to_string())) {
        assert!(manual.contains(&format!("`{name}`")), "{name} is missing");
    }
}

fn check(mut spec: Value) -> (Value, Vec<Problem>) {
    spec["version"] = json!("7.3.79");
    let (spec, mut problems) = (serde_json::from_value(spec).unwrap(), Vec::new());
    let names = Names { namespace: "prod".into(), cluster: "db".into() };
    let desired = Desired::new(&names, &spec, &mut problems);
    (desired.map_or(Value::Null, |desired| json!({"counts": desired.counts, "arguments": desired.arguments})), problems)
}

#[test]
fn default_counts_are_the_official_operators() {
    let counts = |spec| check(spec).0["counts"].clone();
    let mode = |mode| counts(json!({"databaseConfiguration": {"redundancy_mode": mode}}));
    assert_eq!(mode("single"), json!({"storage": 1, "log": 3, "stateless": 8}));
    assert_eq!(counts(json!({})), json!({"storage": 3, "log": 4, "stateless": 9}));
    assert_eq!(mode("triple"), json!({"storage": 5, "log": 5, "stateless": 10}));
    assert_eq!(
        counts(
            json!({"processCounts": {"cluster_controller": 1, "log": -1}, "databaseConfiguration": {"grv_proxies": 2}})
        ),
        json!({"storage": 3, "cluster_controller": 1, "stateless": 9}),
    );
}

#[test]
fn parameters_that_would_undo_the_operators_work_are_refused_unquoted() {
    let with = |parameters| check(json!({"processes": {"general": {"customParameters": parameters}}}));
    assert_eq!(with(json!(["knob_a = b=c"])).0["arguments"]["log"], json!(["--knob_a=b=c", "--loggroup=db"]));
    for bad in [
        json!(["tls-password=hunter2"]),
        json!(["--x=hunter2"]),
        json!(["Public_Address=1"]),
        json!(["knob_a=1", "knob-a=2"]),
        json!(["d=/x"]),
    ] {
        let (desired, problems) = with(bad.clone());
        assert!(
            desired.is_null() && problems.len() == 1 && !problems[0].to_string().contains("hunter2"),
            "{bad}: {problems:?}"
        );
    }
}

#[test]
fn only_settings_that_ask_for_something_are_named() {
    let stored_by_upstream = json!({
        "version": "7.3.79", "imageType": "unified", "minimumUptimeSecondsForBounce": 600, "buggify": {}, "lockOptions": {},
        "partialConnectionString": {}, "automationOptions": {"deletionMode": "Zone", "replacements": {"maxConcurrentReplacements": 1}},
    });
    assert_eq!(support::check(&serde_json::from_value(stored_by_upstream).unwrap()), []);
    let (_, problems) = check(json!({"routing": {"useDNSInClusterFile": false}, "maxZonesWithUnavailablePods": 1}));
    let named: Vec<_> =
        problems.iter().map(|problem| (problem.field.as_deref().unwrap(), problem.is_error())).collect();
    assert_eq!(named, [("spec.routing.useDNSInClusterFile", true), ("spec.maxZonesWithUnavailablePods", false)]);
}

#[test]
fn recorded_status_documents_are_understood() {
    let status =
        |name: &str| DatabaseStatus::parse(read(&format!("tests/recordings/status/{name}")).as_bytes()).unwrap();
    let folder = std::fs::read_dir(format!("{}/tests/recordings/status", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut unavailable: Vec<String> = folder
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(|name| !status(name).available)
        .collect();
    unavailable.sort();
    let expected = [
        "client-with-untrusted-certificate",
        "memory-engine-out-of-space",
        "nothing-running",
        "quorum-lost",
        "unavailable-after-impossible-configure",
        "unconfigured",
    ];
    assert_eq!(unavailable, expected.map(|name| format!("{name}.json")));
    assert!(status("memory-engine-out-of-space.json").is_out_of_space && !status("quorum-lost.json").is_out_of_space);
    assert_eq!(status("one-coordinator-down.json").unreachable_coordinators.len(), 1);
    assert!(status("healthy.json").spare_zones() == 1 && status("one-coordinator-down.json").spare_zones() == 0);
    assert!(
        status("maintenance.json").check_can_lose("storage-3").is_ok()
            && status("maintenance.json").check_can_lose("log-1").is_err()
    );
    let is_idle = |state: &str| status(&format!("excluded-{state}.json")).check_idle("storage-4").is_ok();
    assert_eq!(["drained", "still-holding-data", "holding-data-and-down"].map(is_idle), [true, false, false]);
    assert_eq!(status("unconfigured.json").classes_and_zones(&[]).count(), 5);
    assert_eq!(status("healthy.json").configuration.unwrap().logs, Some(2));
    assert!(DatabaseStatus::parse(b"{\"client\": 3}").unwrap_err().starts_with("client"));
}
