//! What differs from one Kubernetes to another, and what `buggify` does.

use std::collections::BTreeSet;

use fdb_operator::cluster::desired::Image;
use fdb_operator::cluster::names::{CLUSTER_LABEL, FAULTS_ANNOTATION};
use fdb_operator::cluster::plan::plan;
use fdb_operator::cluster::resources::pod::host_network;
use fdb_operator::cluster::snapshot::Database;
use fdb_operator::cluster::user_ids::UserIds;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::{Value, json};

use crate::model::kubernetes::spec;
use crate::model::world::{Fault, World};
use crate::support::{on_nodes, plain, reasons, running, settled, spawns, stop_and_start, until_problem};

const RANGE: Option<UserIds> = Some(UserIds { user: 1_000_700_000, group: 7000 });

fn users(world: &World) -> Value {
    let of_pods = world.objects.pods.values().map(spec).map(|pod| {
        let user = pod.containers[0].security_context.as_ref().unwrap().run_as_user;
        (user.unwrap(), pod.security_context.as_ref().unwrap().fs_group.unwrap())
    });
    json!(BTreeSet::from_iter(of_pods))
}

/// Leaves the record as release 0.1.0 wrote it.
fn forget_home(world: &mut World) {
    let mut record = world.record.clone().unwrap();
    (record.home, record.revision) = (None, record.revision + 1);
    world.merge("ConfigMap", "db-state", &json!({"data": record.entries()}));
}

#[test]
fn a_new_cluster_runs_in_its_namespaces_range_and_one_that_has_run_keeps_its_user() {
    let mut new = World::new(plain(json!({})));
    new.user_ids = RANGE;
    new.settle();
    assert_eq!(users(&new), json!([[1_000_700_000, 7000]]));

    let mut old = running(json!({}));
    forget_home(&mut old);
    old.user_ids = RANGE;
    old.run_for(20);
    old.delete("Pod", "db-log-1");
    old.settle();
    assert_eq!(users(&old), json!([[4059, 4059]]));
}

#[test]
fn the_default_image_names_its_registry_outside_the_digest_and_exists_for_old_releases() {
    let image = |version: &str, repository| {
        let Image { name, to_pull } = Image::new(None, version.parse().unwrap(), repository);
        [name, to_pull]
    };
    let monitor = "foundationdb/fdb-kubernetes-monitor";
    assert_eq!(image("7.3.79", None), [format!("{monitor}:7.3.79"), format!("docker.io/{monitor}:7.3.79")]);
    assert_eq!(
        image("7.1.15", None),
        [format!("{monitor}:7.1.15"), "docker.io/foundationdb/foundationdb:7.1.15".into()]
    );
    assert_eq!(image("7.1.15", Some("mine")), ["mine:7.1.15"; 2]);
}

#[test]
fn a_tag_in_the_template_gets_the_exact_edit() {
    let main = json!({"name": "foundationdb", "image": "mirror:5000/fdb:7.3.79-1@sha256:ab"});
    let mut world =
        World::new(plain(json!({"processes": {"general": {"podTemplate": {"spec": {"containers": [main]}}}}})));
    until_problem(&mut world, "InvalidSpec");
    let help = world.status.problems.clone().unwrap().remove(0).help.unwrap();
    let configs: Value = serde_json::from_str(&help[help.find('[').unwrap()..=help.rfind(']').unwrap()]).unwrap();
    let container = serde_json::from_value(json!({"imageConfigs": configs})).unwrap();
    assert_eq!(Image::new(Some(&container), "7.3.79".parse().unwrap(), None).to_pull, main["image"]);
}

fn host_ports(world: &World) -> Vec<i32> {
    let ports = world.objects.pods.values().flat_map(|pod| spec(pod).containers[0].ports.iter().flatten());
    ports.map(|port| port.container_port).collect()
}

#[test]
fn on_the_nodes_network_no_two_members_have_the_same_port_unless_the_template_declares_one() {
    let on_host = |ports| {
        let pod = json!({"hostNetwork": true, "containers": [{"name": "foundationdb", "ports": ports}]});
        running(json!({"storageServersPerPod": 2, "processes": {"general": {"podTemplate": {"spec": pod}}}}))
    };
    let world = on_host(json!([]));
    assert_eq!(BTreeSet::from_iter(host_ports(&world)).len(), 3 * 6 + 2 * 4);
    let coordinators = world.record.clone().unwrap().connection_string.unwrap().coordinators;
    assert!(coordinators.iter().all(|one| one.port > 20_000 && host_ports(&world).contains(&one.port.into())));
    assert!(world.objects.pods.values().all(|pod| spec(pod).dns_policy.as_deref() == Some("ClusterFirstWithHostNet")));
    let usual = BTreeSet::from_iter(host_ports(&on_host(json!([{"containerPort": 4501}]))));
    assert_eq!(Vec::from_iter(usual), [4480, 4481, 4500, 4501, 4502, 4503]);
}

#[test]
fn faults_that_the_first_release_ignored_stay_ignored_until_they_are_set_again() {
    let mut world = running(json!({}));
    let faults = json!({"buggify": {"emptyMonitorConf": true, "crashLoop": ["*"]}});
    forget_home(&mut world);
    world.edit_spec(faults);
    world.run_for(120);
    assert_eq!((spawns(&world), reasons(&world.status)), (vec![1; 5], vec!["FieldNotSupported"]));
    assert!(world.status.is("Ready"));

    world.edit_spec(json!({"buggify": null}));
    world.settle();
    world.edit_spec(json!({"buggify": {"crashLoop": ["log-1", "log-9"]}}));
    world.run_for(60);
    let has_faults =
        |pod: &str| world.objects.pods[pod].metadata.annotations.as_ref().unwrap().contains_key(FAULTS_ANNOTATION);
    assert_eq!(["db-log-1", "db-log-2"].map(has_faults), [true, false]);
    assert!(until_problem(&mut world, "NoSuchMember").contains("log-9"));
}

fn on_host() -> Value {
    json!({"processes": {"general": {"podTemplate": {"spec": {"hostNetwork": true, "containers": []}}}}})
}

#[test]
fn members_that_are_stopped_do_not_come_onto_the_nodes_network_in_place() {
    let mut world = running(json!({}));
    stop_and_start(&mut world);
    world.edit_spec(on_host());
    while world.objects.pods.keys().all(|name| name != "db-storage-4") || world.objects.claims.len() > 5 {
        world.pass();
        assert!(host_ports(&world).iter().all(|port| *port > 20_000));
    }
    world.settle();
    assert_eq!(host_ports(&world).len(), 5 * 4);
    let has_offset = |claim: &PersistentVolumeClaim| host_network::port_offset(&claim.metadata).is_some();
    assert!(world.objects.claims.values().all(has_offset));
}

#[test]
fn members_that_the_first_release_ran_on_the_nodes_network_stay() {
    let mut usual = on_host();
    usual["routing"] = json!({"useDNSInClusterFile": false});
    let mut world = running(usual);
    let (before, mut record) = (world.objects.pods.clone(), world.record.clone().unwrap());
    record.members.iter_mut().for_each(|member| member.port_offset = None);
    (record.home, record.revision) = (None, record.revision + 1);
    world.merge("ConfigMap", "db-state", &json!({"data": record.entries()}));
    world.run_for(120);
    assert!(world.objects.pods.keys().eq(before.keys()) && spawns(&world) == [1; 5]);
    assert!(world.record.unwrap().members.iter().all(|member| member.port_offset == Some(0)));
}

#[test]
fn a_budget_over_one_class_does_not_add_to_ours() {
    let mut world = running(json!({}));
    let selector = json!({"matchLabels": {"foundationdb.org/fdb-process-class": "storage"}});
    let theirs = json!({"metadata": {"name": "mine"}, "spec": {"minAvailable": 2, "selector": selector}});
    world.other_budgets = vec![serde_json::from_value(theirs).unwrap()];
    assert!(until_problem(&mut world, "BudgetUnfit").contains("together"));
    assert!(!world.evict("db-log-1") && !world.evict("db-storage-1"));
}

fn guarded_by_ours(world: &World) -> usize {
    let selector = world.objects.budgets["db"].spec.as_ref().unwrap().selector.as_ref().unwrap();
    selector.match_expressions.as_ref().unwrap()[0].values.iter().flatten().filter(|id| id.contains('-')).count()
}

fn own_budget(world: &mut World, spec: Value) {
    let mut theirs = json!({"metadata": {"name": "mine"}, "spec": spec});
    theirs["spec"]["selector"] = json!({"matchLabels": {CLUSTER_LABEL: "db"}});
    world.other_budgets = vec![serde_json::from_value(theirs).unwrap()];
}

#[test]
fn a_zone_that_is_open_for_a_cordon_closes_when_the_database_cannot_spare_it() {
    let mut world = on_nodes(3, json!({}));
    own_budget(&mut world, json!({"minAvailable": 1}));
    world.cordoned_nodes.insert("n1".into());
    world.run_for(70);
    assert!(guarded_by_ours(&world) < 5);
    let mut snapshot = world.snapshot(false);
    let Database::Status(status) = &mut snapshot.database else { panic!("there is no status") };
    status.storage_lags = true;
    assert!(plan(&snapshot).actions.iter().any(|planned| planned.to_string().contains("PodDisruptionBudget")));
}

#[test]
fn a_budget_that_lets_unready_pods_go_does_not_decide_while_a_version_is_staged() {
    let mut world = running(json!({}));
    own_budget(&mut world, json!({"minAvailable": 4, "unhealthyPodEvictionPolicy": "AlwaysAllow"}));
    world.run_for(70);
    assert_eq!(guarded_by_ours(&world), 0);
    world.edit_spec(json!({"version": "7.4.6"}));
    world.pass();
    assert_eq!(guarded_by_ours(&world), 5);
}

#[test]
fn the_first_process_waits_for_a_quorum_of_names_but_no_longer_than_for_a_late_pod() {
    let mut world = settled(plain(json!({"processCounts": {"storage": 5}})));
    let coordinators = Vec::from_iter(world.database.coordinators().into_iter().map(|id| format!("db-{id}")));
    assert!(!coordinators.contains(&"db-storage-5".into()));
    stop_and_start(&mut world);
    world.starts.clear();
    world.faults.extend(coordinators[..2].iter().map(|pod| (pod.clone(), Fault::Unschedulable)));
    world
        .run_until(|status| status.waiting_for.iter().flatten().any(|wait| wait.message.contains("most coordinators")));
    assert!(world.starts.is_empty());
    world.run_for(20);
    assert_eq!(world.starts.len(), 5);
}
