//! Who gets in, and who is said to have been turned away.

use fdb_operator::cluster::resources::secret;
use fdb_operator::protocol::{RefusalCause, Refused, bundle_entries};
use fdb_operator::tls::issue::{Request, issue};
use jiff::SignedDuration;
use serde_json::json;

use crate::model::world::{CLUSTER, World, told};
use crate::support::{admitted_by, ask_for, crash_everywhere, files_in, reasons, settled, small, spawns};

fn list(world: &mut World, names: &[&str]) {
    world.edit_spec(json!({"tls": {"clients": Vec::from_iter(names.iter().map(|name| json!({"name": name})))}}));
}

fn with_two_applications() -> World {
    let mut world = World::new(small());
    list(&mut world, &["shop", "billing"]);
    world.settle();
    world
}

#[test]
fn an_entry_that_is_removed_or_revoked_is_shut_out_wherever_the_operator_dies() {
    let start = with_two_applications();
    let [shop, billing] = ["db-client-shop", "db-client-billing"].map(|name| files_in(&start, name));
    for request in [None, Some("revoke:client-shop")] {
        crash_everywhere(&start, |world| {
            world.witness.unchanging = Some(billing.clone());
            match request {
                Some(request) => ask_for(world, request),
                None => list(world, &["billing"]),
            }
            world.settle();
            assert_eq!((admitted_by(world, &shop), reasons(&world.status)), (vec![false; 2], Vec::new()));
            list(world, &["shop", "billing"]);
            world.settle();
            assert_eq!(admitted_by(world, &shop), [false; 2]);
            assert_eq!(admitted_by(world, &files_in(world, "db-client-shop")), [true; 2]);
            assert_eq!((files_in(world, "db-client-billing"), spawns(world)), (billing.clone(), spawns(&start)));
        });
    }
}

#[test]
fn a_revocation_waits_for_no_grace_period_and_no_silent_pod_and_moves_neither() {
    let mut world = with_two_applications();
    let old = files_in(&world, "db-client-shop");
    world.edit_spec(json!({"tls": {"gracePeriod": "24h"}}));
    ask_for(&mut world, "ca");
    world.run_for(30);
    let (new, step) = (files_in(&world, "db-client-shop"), world.status.tls.clone().unwrap().last_step_time);
    assert!(new.certificate != old.certificate && step.is_some());
    world.lost_nodes.insert(world.agents["db-log-1"].node.clone(), world.now);
    world.run_for(20);
    list(&mut world, &["billing", "late"]);
    world.run_for(15);
    assert_eq!([&old, &new].map(|files| admitted_by(&world, files)), [[true, false], [true, false]]);
    assert_eq!(admitted_by(&world, &files_in(&world, "db-client-late")), [false, true]);
    assert_eq!(world.status.tls.clone().unwrap().last_step_time, step);
}

#[test]
fn certificates_outlast_renewals_and_the_resource_and_a_revoked_one_never_comes_back() {
    let mut world = with_two_applications();
    let (earlier, [shop, billing]) = (
        world.save(&["ConfigMap", "Secret"]),
        ["db-client-shop", "db-client-billing"].map(|name| files_in(&world, name)),
    );
    world.witness.unchanging = Some(billing);
    ask_for(&mut world, "revoke:client-shop");
    world.settle();
    world.witness.is_client_cut_off = true;
    world.put_back(&earlier);
    world.settle();
    assert_eq!(admitted_by(&world, &shop), [false; 2]);

    let roots = files_in(&world, "db-tls-active").ca;
    ask_for(&mut world, "leaf");
    world.settle();
    assert_eq!(files_in(&world, "db-tls-active").ca, roots);
    let spec = world.spec().clone();
    world.delete(CLUSTER, "db");
    world.run_for(9);
    world.apply(spec);
    world.settle();
    assert_eq!(admitted_by(&world, &shop), [false; 2]);
    assert_eq!(admitted_by(&world, world.witness.unchanging.as_ref().unwrap()), [true; 2]);
}

#[test]
fn a_request_that_cannot_be_met_is_named_and_changes_nothing() {
    let start = with_two_applications();
    for request in ["revoke:shop", "revoke:server", "revoke", "drop-old-root"] {
        let mut world = start.clone();
        ask_for(&mut world, request);
        world.run_for(10);
        assert_eq!((reasons(&world.status), &world.record), (vec!["CannotIssue"], &start.record), "{request}");
        assert!(told(&world.status)[0].contains("nothing was"));
    }
}

#[test]
fn a_crowd_of_refused_clients_is_one_warning_that_changes_once_a_minute() {
    let mut world = settled(small());
    world.tick = SignedDuration::from_secs(1);
    let before = world.operator.writes;
    for second in 0..170_u8 {
        for agent in world.agents.values_mut() {
            let addresses = (0..5).map(|host| [10, 9, second, host].into()).collect();
            agent.report.refused =
                vec![Refused { cause: RefusalCause::Expired, count: 1000 + usize::from(second), addresses }];
        }
        world.pass();
    }
    assert_eq!((world.operator.writes - before, reasons(&world.status)), (3, vec!["ClientsRefused"]));
    assert!(world.status.is("Ready") && world.status.is("TLSReady"));
    world.agents.values_mut().for_each(|agent| agent.report.refused.clear());
    world.pass();
    assert_eq!((world.status.problems, world.status.tls.unwrap().refused), (None, None));
}

#[test]
fn a_bundle_with_the_clusters_own_ca_admits_no_revoked_certificate_even_after_a_change_of_ca() {
    let mut world = with_two_applications();
    let (shop, ca) = (files_in(&world, "db-client-shop"), files_in(&world, "db-tls-ca").certificate);
    world.edit_spec(json!({"trustedCAs": [ca]}));
    list(&mut world, &["billing"]);
    world.settle();
    ask_for(&mut world, "ca");
    for _ in 0..30 {
        world.pass();
        assert_eq!(admitted_by(&world, &shop), [false; 2]);
    }
    world.settle();
    assert_eq!(admitted_by(&world, &shop), [false; 2]);
}

#[test]
fn a_move_to_a_secret_revokes_no_entry_before_the_old_root_goes() {
    let mut world = with_two_applications();
    let shop = files_in(&world, "db-client-shop");
    let year = SignedDuration::from_hours(365 * 24);
    let ca = issue(&Request::ca("company", year), None, world.now).unwrap();
    let files = bundle_entries(&issue(&Request::leaf("db", year), Some(&ca), world.now).unwrap());
    let metadata = serde_json::from_value(json!({"name": "own", "namespace": "prod"})).unwrap();
    world.store("Secret", "own", &json!(secret(metadata, files)));
    world.edit_spec(json!({"tls": {"secretRef": {"name": "own"}, "clients": [], "gracePeriod": "24h"}}));
    world.run_for(20);
    assert_eq!((admitted_by(&world, &shop), reasons(&world.status)), (vec![true; 2], vec!["NotRevocable"]));
    world.witness.is_client_cut_off = true;
    world.edit_spec(json!({"tls": {"gracePeriod": "1s"}}));
    world.settle();
    assert_eq!((admitted_by(&world, &shop), reasons(&world.status)), (vec![false; 2], Vec::new()));
    assert!(world.record.unwrap().tls.client_roots.is_empty());
}

#[test]
fn a_source_that_is_set_and_unset_in_plain_text_revokes_nobody() {
    let mut world = settled(small());
    let roots = world.record.as_ref().unwrap().tls.client_roots.clone();
    world.edit_spec(json!({"mainContainer": {"enableTls": false}}));
    world.settle();
    world.edit_spec(json!({"tls": {"secretRef": {"name": "missing"}}}));
    world.run_for(10);
    world.edit_spec(json!({"tls": {"secretRef": null}, "mainContainer": {"enableTls": true}}));
    world.settle();
    assert_eq!(world.record.unwrap().tls.client_roots, roots);
}
