//! An edit is proven or taken back.

use serde_json::{Value, json};

use crate::model::world::{Fault, World, told};
use crate::support::*;

fn template(change: Value) -> Value {
    json!({"processes": {"general": {"podTemplate": change}}})
}

fn pod_uids(world: &World) -> Vec<Option<String>> {
    world.objects.pods.values().map(|pod| pod.metadata.uid.clone()).collect()
}

#[test]
fn options_that_stop_commits_are_put_back_and_stay_so() {
    let mut start = running(json!({}));
    start.edit_spec(parameters("general", json!(["knob_stall=1"])));
    crash_everywhere(&start, |world| {
        assert!((1..=55).contains(&longest_stall(world, 160)));
        assert!(world.status.is("Available") && reasons(&world.status) == ["OptionsRejected"]);
    });
    longest_stall(&mut start, 160);
    stop_and_start(&mut start);
    assert_eq!(longest_stall(&mut start, 100), 0);
    start.edit_spec(parameters("general", json!(["knob_a=1"])));
    start.settle();
}

#[test]
fn options_that_came_during_a_stop_are_put_back_too() {
    let mut world = running(json!({}));
    stop_and_start(&mut world);
    world.edit_spec(json!({"stopped": true, "processes": {"general": {"customParameters": ["knob_stall=1"]}}}));
    world.run_for(10);
    world.edit_spec(json!({"stopped": null}));
    assert!(longest_stall(&mut world, 200) > 0 && world.status.is("Available"));
}

#[test]
fn a_canary_vouches_only_for_its_own_template() {
    let mut world = running(json!({"processes": {"log": {"podTemplate": {"spec": {"priorityClassName": "logs"}}}}}));
    world.edit_spec(parameters("general", json!(["knob_a=1"])));
    let mut tried = std::collections::BTreeSet::new();
    for _ in 0..100 {
        world.pass();
        // By the key that released records have.
        tried.extend(json!(world.record)["trial"]["member"].as_str().map(|member| member[..3].to_owned()));
    }
    assert_eq!(Vec::from_iter(tried), ["log", "sto"]);
    world.settle();
}

#[test]
fn a_lost_pod_is_made_from_the_last_template_that_worked() {
    let mut start = running(json!({}));
    start.edit_spec(template(json!({"spec": {"nodeSelector": {"no": "where"}}})));
    until_problem(&mut start, "PodUnschedulable");
    // However long it takes to come up.
    start.faults.insert("db-storage-1".into(), Fault::Slow(90));
    start.delete("Pod", "db-storage-1");
    start.run_for(20);
    start.run_until(serves("4/5"));
    start.faults.clear();
    start.edit_spec(template(Value::Null));
    start.settle();
}

#[test]
fn a_member_that_fails_on_the_last_template_tries_the_new_one() {
    let mut world = running(json!({}));
    world.faults.insert("db-storage-1".into(), Fault::Crashing);
    world.delete("Pod", "db-storage-1");
    until_problem(&mut world, "ProcessExited");
    add_variable(&mut world);
    world.run_for(20);
    assert!(world.object("Pod", "db-storage-1").unwrap().to_string().contains("ADDED"));
}

#[test]
fn an_option_and_its_variable_come_change_and_go_in_one_edit_each() {
    let mut world = running(json!({}));
    for variable in [Some("ROW"), Some("LINE"), None] {
        let container = json!({"name": "foundationdb", "env": Vec::from_iter(variable.map(|name| json!({"name": name, "value": "1"})))});
        world.edit_spec(template(json!({"spec": {"containers": [container]}})));
        world.edit_spec(parameters(
            "general",
            json!(Vec::from_iter(variable.map(|name| format!("locality_row=${name}")))),
        ));
        world.run_until(|status| status.is("Ready") || reasons(status).contains(&"OptionsRejected"));
        assert!(world.status.is("Ready"), "{:?}", told(&world.status));
    }
}

#[test]
fn what_kubernetes_would_refuse_deletes_nothing_and_holds_up_no_repair() {
    for change in
        [json!({"metadata": {"labels": {"team": "no spaces"}}}), json!({"spec": {"hostAliases": [{"ip": "10.0.0.1"}]}})]
    {
        let mut world = running(json!({"automationOptions": {"deletionMode": "All"}}));
        let before = pod_uids(&world);
        world.edit_spec(template(change));
        assert!(until_problem(&mut world, "ObjectRefused").contains("spec.processes.general.podTemplate"));
        world.run_for(60);
        assert!(pod_uids(&world) == before && !world.status.is("SpecApplied"));
        world.delete_every("Pod");
        world.run_for(20);
        world.run_until(serves("5/5"));
    }
}

#[test]
fn a_roll_stops_at_the_first_pod_that_is_not_ready() {
    let mut world = running(json!({}));
    let before = pod_uids(&world);
    world.edit_spec(template(json!({"spec": {"readinessGates": [{"conditionType": "Never"}]}})));
    world.run_for(300);
    assert_eq!(pod_uids(&world).iter().filter(|uid| !before.contains(uid)).count(), 1);
    assert!(told(&world.status).iter().any(|said| said.contains("the new pod of storage-3 has a fault")));
    world.edit_spec(template(Value::Null));
    world.settle();
}

#[test]
fn an_outage_during_a_roll_is_not_put_down_to_options_that_have_long_run() {
    let edit = |world: &mut World, name: &str| {
        let container = json!({"name": "foundationdb", "env": [{"name": name, "value": "1"}]});
        world.edit_spec(template(json!({"spec": {"containers": [container]}})));
        world.edit_spec(parameters("general", json!([format!("locality_row=${name}")])));
    };
    let mut world = running(json!({}));
    edit(&mut world, "ROW");
    world.settle();
    edit(&mut world, "LINE");
    while !world.objects.pods.values().all(|pod| json!(pod).to_string().contains("LINE")) {
        world.pass();
    }
    world.database.is_hung = true;
    world.run_for(20);
    world.database.is_hung = false;
    world.run_until(|status| status.is("Ready") || reasons(status).contains(&"OptionsRejected"));
    assert!(world.status.is("Ready"), "{:?}", told(&world.status));
}

#[test]
fn pods_that_are_all_slow_to_come_back_do_not_all_try_a_bad_template() {
    let mut world = running(json!({}));
    world.edit_spec(json!({"mainContainer": {"imageConfigs": [{"tag": "missing"}]}}));
    world.run_for(700);
    world.faults = world.objects.pods.keys().map(|pod| (pod.clone(), Fault::Slow(100))).collect();
    world.delete_every("Pod");
    world.run_for(20);
    world.run_until(serves("4/5"));
}

#[test]
fn rejected_options_are_named_when_the_earlier_ones_have_gone_with_the_resource() {
    let mut world = running(json!({}));
    world.edit_spec(parameters("general", json!(["knob_stall=1"])));
    longest_stall(&mut world, 160);
    let spec = world.spec().clone();
    world.delete(crate::model::world::CLUSTER, "db");
    world.run_for(10);
    world.apply(spec);
    world.run_for(120);
    assert!(until_problem(&mut world, "OptionsRejected").contains("no longer stored"));
    world.edit_spec(parameters("general", json!([])));
    world.settle();
}
