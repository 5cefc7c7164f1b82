//! What is generated, documented or recorded stays in step with the code.
#![allow(clippy::unwrap_used, clippy::panic)]

use std::process::Command;

use fdb_operator::api::schema::{backup_crd, cluster_crd, restore_crd};
use fdb_operator::api::support::{self, FIELDS, Support};
use fdb_operator::cluster::desired::Desired;
use fdb_operator::cluster::names::Names;
use fdb_operator::fdb::DatabaseStatus;
use fdb_operator::problem::{Problem, Reason, Step};
use fdb_operator::reconcile::WaitReason;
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
fn the_crds_are_current_and_fit_kubectl_apply() {
    for (kind, crd) in [("clusters", cluster_crd()), ("backups", backup_crd()), ("restores", restore_crd())] {
        let printed = Command::new(env!("CARGO_BIN_EXE_fdb-operator")).args(["crds", kind]).output().unwrap().stdout;
        let file = format!("crds/foundationdb{kind}.yaml");
        assert!(printed == read(&file).as_bytes(), "run: cargo run -- crds {kind} > {file}");
        assert!(crd.unwrap().to_string().len() < 200_000);
    }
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
    for field in FIELDS {
        assert!(fields.iter().any(|(path, _)| path == field.path), "{} is not in the schema", field.path);
    }
}

#[test]
fn the_table_of_compatibility_has_each_field_under_its_heading_and_no_other() {
    let manual = read("docs/compatibility.md");
    for (support, heading) in
        [(Support::Works, "Works"), (Support::NoEffect, "No effect"), (Support::Ignored, "Ignored")]
    {
        let section = manual.split("\n#").find(|section| section.starts_with(&format!("## {heading}\n"))).unwrap();
        let cells = section.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
        let mut documented: Vec<&str> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
        let mut listed: Vec<&str> =
            FIELDS.iter().filter(|field| field.support == support).map(|field| field.path).collect();
        documented.sort_unstable();
        listed.sort_unstable();
        assert_eq!(documented, listed, "{heading}");
    }
    for flag in fdb_operator::operator::official_flags::WITHOUT_EFFECT {
        let is_named = manual
            .split('`')
            .skip(1)
            .step_by(2)
            .filter_map(|code| code.strip_prefix("--"))
            .any(|name| name.strip_suffix('*').map_or(name == *flag, |start| flag.starts_with(start)));
        assert!(is_named, "--{flag} is missing");
    }
}

#[test]
fn the_official_operators_flags_are_taken_and_a_slip_is_not() {
    use clap::Parser;
    let parse = |flags: &str| {
        fdb_operator::operator::Cli::try_parse_from(format!("fdb-operator run --pod-name=p {flags}").split(' '))
    };
    parse("--metrics-addr=:9090 --health-probe-bind-address localhost:9443 --enable-leader-election --cli-timeout 20 --compress=false").unwrap();
    assert!(parse("--cli-timeuot=20").is_err() && parse("--allow-host-pid=no").is_err());
}

#[test]
fn each_limit_on_templates_forbids_its_own_field() {
    #[derive(clap::Parser)]
    struct Flags {
        #[command(flatten)]
        policy: fdb_operator::cluster::pod_policy::PodPolicy,
    }
    let pod = json!({
        "hostNetwork": true, "hostPID": true, "hostIPC": true, "serviceAccountName": "a", "volumes": [{"name": "v", "hostPath": {"path": "/"}}],
        "containers": [], "initContainers": [{"name": "c", "volumeMounts": [{"name": "v", "mountPath": "/v"}]}],
    });
    let spec =
        serde_json::from_value(json!({"version": "7.3.79", "processes": {"log": {"podTemplate": {"spec": pod}}}}))
            .unwrap();
    for (flag, field) in [
        ("--allow-host-network=false", Some("hostNetwork")),
        ("--allow-host-pid=false", Some("hostPID")),
        ("--allow-host-ipc=false", Some("hostIPC")),
        ("--allow-automount-service-account-token=false", Some("automountServiceAccountToken")),
        ("--allowed-service-account-names=b", Some("serviceAccountName")),
        ("--allowed-additional-volume-sources=emptyDir", Some("volumes")),
        ("--allowed-additional-volume-mounts=w", Some("containers[*].volumeMounts")),
        ("--allowed-additional-volume-sources=emptyDir,hostPath", None),
        ("--allow-host-pid", None),
    ] {
        let problems = <Flags as clap::Parser>::parse_from(["run", flag]).policy.check("prod", &spec);
        let named = Vec::from_iter(problems.into_iter().map(|problem| problem.field.unwrap()));
        assert_eq!(
            named,
            Vec::from_iter(field.map(|field| format!("spec.processes.log.podTemplate.spec.{field}"))),
            "{flag}"
        );
    }
}

#[test]
fn recorded_clients_are_left_behind_unless_they_are_in_a_database_pod() {
    use fdb_operator::fdb::clients::parse;
    let text = read("tests/recordings/status/healthy.json");
    let (clients, status) = (parse(text.as_bytes()).unwrap(), DatabaseStatus::parse(text.as_bytes()).unwrap());
    let mut beside = status.clone();
    beside.processes[0].ip = Some([127, 0, 0, 1].into());
    let behind = |version: &str, status| Vec::from_iter(clients.left_behind(version.parse().unwrap(), &[], status));
    let mut more: Value = serde_json::from_str(&text).unwrap();
    more["cluster"]["clients"]["supported_versions"][0]["max_protocol_count"] = json!(21);
    let crowded = parse(more.to_string().as_bytes()).unwrap();
    assert_eq!(
        [&clients, &crowded].map(|all| all.are_all_known("7.4.6".parse().unwrap(), &[], &status)),
        [true, false]
    );

    assert_eq!(behind("7.4.6", &status), ["127.0.0.1 (log group default, up to 7.3.79)"]);
    assert!(behind("7.3.80", &status).is_empty() && behind("7.4.6", &beside).is_empty());
    let mut on_host = beside.clone();
    on_host.processes[0].is_on_host_network = true;
    assert_eq!(behind("7.4.6", &on_host).len(), 1);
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

fn site_in(data_center: &str) -> Value {
    let region = |id: &str, priority: i64| {
        let data_centers = json!([{"id": id, "priority": priority}, {"id": "mid", "satellite": 1}]);
        json!({"datacenters": data_centers, "satellite_logs": 3, "satellite_redundancy_mode": "one_satellite_double"})
    };
    let regions = [region("east", 1), region("west", 0)];
    json!({"dataCenter": data_center, "databaseConfiguration": {"usable_regions": 2, "regions": regions}})
}

#[test]
fn the_counts_of_sites_are_the_official_operators() {
    let counts = |spec| check(spec).0["counts"].clone();
    assert_eq!(counts(site_in("east")), json!({"storage": 3, "log": 4, "stateless": 9}));
    assert_eq!(counts(site_in("mid")), json!({"log": 4}));
    let zone = |index| json!({"faultDomain": {"key": "foundationdb.org/kubernetes-cluster", "value": "a", "zoneIndex": index}});
    assert_eq!(counts(zone(0)), json!({"storage": 1, "log": 2, "stateless": 3}));
    assert_eq!(counts(zone(1)), json!({"storage": 1, "log": 1, "stateless": 3}));
}

#[test]
fn a_site_that_could_not_work_is_refused_by_its_field() {
    let only = |region| json!({"databaseConfiguration": {"usable_regions": 1, "regions": [region]}});
    for (change, field) in [
        (json!({"dataCenter": null}), "dataCenter"),
        (json!({"databaseConfiguration": {"usable_regions": 3}}), "usable_regions"),
        (json!({"databaseConfiguration": {"regions": null}}), "regions"),
        (only(json!({"datacenters": []})), "regions[0].datacenters"),
        (only(json!({"datacenters": [{"id": "east; kill"}]})), "datacenters[0].id"),
        (only(json!({"datacenters": [{"id": "east", "priority": -1}]})), "regions"),
        (only(json!({"datacenters": [{"id": "east", "priority": i64::MIN}]})), "priority"),
        (only(json!({"datacenters": [{"id": "east"}], "satellite_redundancy_mode": "one_satellite_single"})), "_mode"),
        (json!({"routing": {"useDNSInClusterFile": false}}), "useDNSInClusterFile"),
        (json!({"failover": {"revision": 1, "acceptDataLossIn": "east"}}), "acceptDataLossIn"),
        (json!({"failover": {"revision": 1, "dropRegion": "east", "activeRegion": "east"}}), "activeRegion"),
    ] {
        let mut spec = site_in("east");
        json_patch::merge(&mut spec, &change);
        let (desired, problems) = check(spec);
        let is_named = problems.iter().any(|problem| problem.field.as_ref().unwrap().ends_with(field));
        assert!(desired.is_null() && is_named, "{change}: {problems:?}");
    }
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
    let (_, problems) = check(json!({"processCounts": {"tester": 1, "test": -1}}));
    let named: Vec<_> =
        problems.iter().map(|problem| (problem.field.as_deref().unwrap(), problem.is_error())).collect();
    assert_eq!(named, [("spec.processCounts.tester", false)]);
}

#[test]
fn the_status_of_7_4_is_understood() {
    let text = |name: &str| read(&format!("tests/recordings/status-7.4/{name}.json"));
    let status = |name: &str| DatabaseStatus::parse(text(name).as_bytes()).unwrap();
    let states = ["healthy", "one-coordinator-down", "quorum-lost", "nothing-running", "unconfigured"];
    let seen = states.map(|name| (status(name).available, status(name).spare_zones()));
    assert_eq!(seen, [(true, 1), (true, 0), (false, 0), (false, 0), (false, 0)]);
    assert_eq!(status("one-coordinator-down").unreachable_coordinators.len(), 1);
    assert_eq!(
        ["storage-3", "log-1"].map(|zone| status("maintenance").check_can_lose(zone, None).is_ok()),
        [true, false]
    );
    let is_idle = |state: &str| status(&format!("excluded-{state}")).check_idle("storage-4").is_ok();
    assert_eq!(["drained", "still-holding-data"].map(is_idle), [true, false]);
    let clients = fdb_operator::fdb::clients::parse(text("healthy").as_bytes()).unwrap();
    let behind = Vec::from_iter(clients.left_behind("8.0.0".parse().unwrap(), &[], &status("healthy")));
    assert_eq!(behind, ["127.0.0.1 (log group default, up to 7.4.6)"]);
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
        status("maintenance.json").check_can_lose("storage-3", None).is_ok()
            && status("maintenance.json").check_can_lose("log-1", None).is_err()
    );
    let is_idle = |state: &str| status(&format!("excluded-{state}.json")).check_idle("storage-4").is_ok();
    assert_eq!(["drained", "still-holding-data", "holding-data-and-down"].map(is_idle), [true, false, false]);
    assert_eq!(status("unconfigured.json").places(&[]).count(), 5);
    assert_eq!(status("healthy.json").configuration.unwrap().logs, Some(2));
    assert!(DatabaseStatus::parse(b"{\"client\": 3}").unwrap_err().starts_with("client"));
}

#[test]
fn an_earlier_count_holds_only_for_the_same_storage_servers_and_while_the_database_has_none() {
    let text = read("tests/recordings/status/healthy.json");
    let healthy: Value = serde_json::from_str(&text[text.find('{').unwrap()..]).unwrap();
    let parse = |document: &Value| DatabaseStatus::parse(document.to_string().as_bytes()).unwrap();
    let counted = parse(&healthy).counted_census().unwrap().to_owned();
    let mut counting = healthy.clone();
    counting["cluster"]["data"]["state"] = json!({"name": "initializing", "healthy": false});
    assert!(parse(&counting).counted_census().is_none() && parse(&counting).check_can_lose("log-1", None).is_err());
    assert_eq!(parse(&counting).check_can_lose("log-1", Some(&counted)), Ok(()));

    let (process, role) = (healthy["cluster"]["processes"].as_object().unwrap().iter())
        .find_map(|(id, process)| {
            Some((id, process["roles"].as_array()?.iter().position(|role| role["role"] == "storage")?))
        })
        .unwrap();
    let server = format!("processes/{process}/roles/{role}");
    for (path, value) in [
        (format!("{server}/id"), json!("0123456789abcdef")),
        (format!("{server}/role"), json!("none")),
        (format!("{server}/data_lag/seconds"), json!(6)),
        (format!("{server}/data_lag"), Value::Null),
        (format!("processes/{process}/locality/zoneid"), json!("elsewhere")),
        ("configuration/redundancy_mode".into(), json!("triple")),
        ("data/state/name".into(), json!("healing")),
        ("recovery_state/name".into(), json!("accepting_commits")),
    ] {
        let mut changed = counting.clone();
        *changed.pointer_mut(&format!("/cluster/{path}")).unwrap() = value;
        assert!(parse(&changed).check_can_lose("log-1", Some(&counted)).is_err(), "{path}");
    }
}

#[test]
fn the_field_reference_is_current() {
    let printed = Command::new(env!("CARGO_BIN_EXE_fdb-operator")).arg("fields").output().unwrap().stdout;
    assert!(printed == read("docs/fields.md").as_bytes(), "run: cargo run -- fields > docs/fields.md");
}

#[test]
fn every_figure_is_in_a_recorded_status_and_in_the_manual() {
    use fdb_operator::fdb::figures::{Figures, OF_DATABASE, OF_PROCESS};
    let parse = |name: &str| {
        Figures::parse(format!("WARNING: slow\n{}", read(&format!("tests/recordings/status/{name}.json"))).as_bytes())
    };
    let (healthy, manual) = (parse("healthy").unwrap(), read("docs/monitoring.md"));
    let storage = healthy.of_member("storage-1").next().unwrap();
    for (known, found) in [(OF_DATABASE, &healthy.database), (OF_PROCESS, &storage.values)] {
        for figure in known {
            assert!(
                found.contains_key(figure.name) && manual.contains(&format!("`{}`", figure.name)),
                "{}",
                figure.name
            );
        }
    }
    assert_eq!((healthy.database["kv_bytes"], storage.values["resident_bytes"]), (503_500.0, 96_141_312.0));
    assert_eq!(storage.roles, ["coordinator", "resolver", "storage"]);
    assert_eq!(parse("nothing-running").unwrap_or_default(), Figures::default());
    assert_eq!(Figures::parse(b"{\"cluster\": {\"processes\": 3, \"data\": []}}"), Some(Figures::default()));
}
