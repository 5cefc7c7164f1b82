//! Creating, stopping and starting a cluster, and its TLS.

use fdb_operator::api::ClusterStatus;
use fdb_operator::api::status::StartsLast;
use serde_json::{Value, json};

use crate::model::world::{CLAIM, Fault, World};
use crate::support::*;

#[test]
fn creation_ends_in_one_database_wherever_the_operator_dies() {
    crash_everywhere(&World::new(spec()), |world| {
        world.settle();
        assert_eq!(take_starts(world), ORDER);
        assert_eq!(world.witness.connection_strings.len(), 1);
        assert_eq!(world.status.connection_string, world.database.string.as_ref().map(ToString::to_string));
    });
}

#[test]
fn stop_and_start_keep_the_order_wherever_the_operator_dies() {
    crash_everywhere(&settled(small()), |world| {
        world.starts.clear();
        stop_and_start(world);
        world.settle();
        assert_eq!(take_starts(world), ["log-1", "storage-1"]);
    });
}

#[test]
fn a_ca_change_locks_nobody_out_wherever_the_operator_dies() {
    let start = settled(small());
    crash_everywhere(&start, |world| {
        world.edit(json!({"metadata": {"annotations": {"foundationdb.org/rotate-tls": "ca"}}}));
        world.settle();
        let root = |world: &World, secret| world.object("Secret", secret).unwrap()["data"]["ca.crt"].clone();
        assert_ne!(root(world, "db-tls-ca"), root(&start, "db-tls-ca"));
        let keys = |secret| {
            let roots = files_in(world, secret).roots().0;
            std::collections::BTreeSet::from_iter(roots.into_iter().map(|root| root.key_fingerprint))
        };
        assert_eq!([keys("db-client"), keys("db-tls-active")], [(); 2].map(|()| keys("db-tls-ca")));
        assert_eq!(world.record.as_ref().unwrap().tls.ca_rotations, 1);
        assert_eq!(world.starts, start.starts);
    });
}

#[test]
fn tls_goes_off_and_on_again_wherever_the_operator_dies() {
    let mut start = settled(small());
    start.tick *= 4;
    crash_everywhere(&start, |world| {
        for (enabled, mode) in [(false, "Off"), (true, "Mutual")] {
            world.edit(json!({"spec": {"mainContainer": {"enableTls": enabled}}}));
            world.settle();
            assert_eq!(world.status.tls.clone().unwrap().mode, mode);
            assert_eq!(world.status.connection_string.clone().unwrap().ends_with(":tls"), enabled);
            assert!(world.agents.values().all(|agent| agent.listens(enabled) && !agent.listens(!enabled)));
        }
    });
}

#[test]
fn a_bad_highest_member_is_named_and_goes_last() {
    for fault in [Fault::Unschedulable, Fault::RefusedAtAdmission, Fault::Crashing] {
        let mut world = with_faults(&[("storage-3", fault)]);
        assert!(world.run_until(serves("4/5")) < 30);
        assert_eq!(take_starts(&mut world), ORDER[usize::from(fault != Fault::Crashing)..]);
        let status = world.status.clone();
        assert_eq!(status.problems.as_ref().unwrap()[0].object.as_deref(), Some("Pod/db-storage-3"));
        let mark = if fault == Fault::Crashing { StartsLast::FailedStart } else { StartsLast::Late };
        assert_eq!(status.member("storage-3").unwrap().starts_last, Some(mark));

        // Mended, it still goes last once; after running for 30 s it has its place back.
        stop_and_start(&mut world);
        world.faults.clear();
        world.run_until(|status| status.is("Ready") && status.member("storage-3").unwrap().starts_last.is_none());
        assert_eq!(take_starts(&mut world), [&ORDER[1..], &ORDER[..1]].concat());
        stop_and_start(&mut world);
        world.settle();
        assert_eq!(take_starts(&mut world), ORDER);
    }
}

#[test]
fn a_slow_member_is_waited_for_and_late_ones_share_one_wait() {
    let mut in_time = with_faults(&[("storage-3", Fault::Slow(9))]);
    in_time.settle();
    assert_eq!(take_starts(&mut in_time), ORDER);

    let seconds_to_last_start = |faults: &[(&str, Fault)]| {
        let mut world = with_faults(faults);
        let began = world.now;
        world.run_until(|status| status.member("storage-1").is_some_and(|member| member.started_at.is_some()));
        world.now.duration_since(began).as_secs()
    };
    // Each process that hangs ends a run of starts, after that run's 3 s.
    for (fault, more) in [(Fault::Slow(150), 0), (Fault::Hanging, 3)] {
        let (one, two) = (
            seconds_to_last_start(&[("storage-3", fault)]),
            seconds_to_last_start(&[("storage-3", fault), ("storage-2", fault)]),
        );
        assert!(one > 10 && two <= one + more, "{one} s with one late member, {two} s with two");
    }
}

#[test]
fn a_few_members_do_not_wait_for_ever_on_most() {
    let mut world = settled(spec());
    stop_and_start(&mut world);
    world.faults = ORDER[..3].iter().map(|member| (format!("db-{member}"), Fault::Slow(9999))).collect();
    world.starts.clear();
    world.run_until(|status| status.is("Available"));
    assert_eq!(take_starts(&mut world), ORDER[3..]);
}

#[test]
fn a_settled_cluster_is_not_written_to_even_by_a_new_operator() {
    let mut world = settled(spec());
    (world.operator.agent_image, world.operator.writes) = ("operator:2".into(), 0);
    for _ in 0..20 {
        world.now += jiff::SignedDuration::from_hours(1);
        world.pass();
    }
    assert_eq!(world.operator.writes, 0);
}

#[test]
fn certificates_and_the_ca_renew_by_themselves_for_years() {
    let mut world = settled(small());
    let ca = |world: &World| world.object("Secret", "db-client").unwrap()["data"]["ca.crt"].clone();
    let first = ca(&world);
    for _ in 0..8 * 4 {
        world.now += jiff::SignedDuration::from_hours(90 * 24);
        world.settle();
        assert!(
            world.status.tls.clone().unwrap().expires.unwrap().0
                > world.now + jiff::SignedDuration::from_hours(100 * 24)
        );
    }
    assert_ne!(ca(&world), first);
}

#[test]
fn an_index_is_never_used_twice() {
    let mut world = World::new(spec());
    world.faults = ORDER.iter().map(|member| (format!("db-{member}"), Fault::Unschedulable)).collect();
    world.run_until(|status| status.problems.is_some());
    for storage in [2, 3] {
        world.edit(json!({"spec": {"processCounts": {"storage": storage}}}));
        world.run_until(|_| true);
    }
    world.faults.clear();
    world.settle();
    assert_eq!(take_starts(&mut world), [&["storage-4"], &ORDER[1..]].concat());
    assert!(world.object("Pod", "db-storage-3").is_none());
}

#[test]
fn a_record_that_is_lost_with_its_copies_damaged_or_from_the_future_stops_everything() {
    let start = settled(small());
    for (text, reason) in
        [(None, "RecordMissing"), (Some("{"), "RecordUnreadable"), (Some(r#"{"format": 3}"#), "RecordUnreadable")]
    {
        let mut world = start.clone();
        let mut state = world.object("ConfigMap", "db-state").unwrap();
        world.remove("ConfigMap", "db-state");
        forget_copies(&mut world);
        if let Some(text) = text {
            state["data"]["record.json"] = json!(text);
            world.store("ConfigMap", "db-state", &state);
        }
        let plan = fdb_operator::cluster::plan::plan(&world.snapshot(false));
        assert_eq!((plan.actions.len(), plan.problems[0].reason.to_string().as_str()), (0, reason));
    }
}

#[test]
fn an_invalid_edit_stops_neither_repair_nor_renewal() {
    let mut world = settled(small());
    let serial = world.status.tls.clone().unwrap().serial;
    world.edit(json!({"spec": {"processes": {"general": {"customParameters": ["--knob_a=1"]}}}}));
    world.remove("Pod", "db-log-1");
    world.now += jiff::SignedDuration::from_hours(300 * 24);
    world.run_until(|status| serves("2/2")(status) && status.tls.as_ref().unwrap().serial != serial);
    assert_eq!(reasons(&world.status), ["InvalidSpec"]);
    world.edit(json!({"spec": {"stopped": true}}));
    world.run_until(|status| status.condition("Progressing").unwrap().reason == "Stopped");
}

#[test]
fn refused_peer_rules_stay_refused_through_a_stop() {
    let mut world = settled(small());
    world.edit(json!({"spec": {"stopped": true, "mainContainer": {"peerVerificationRules": "S.CN=db-server"}}}));
    world.run_until(|status| status.condition("Progressing").unwrap().reason == "Stopped");
    world.edit(json!({"spec": {"stopped": false}}));
    world.run_until(serves("2/2"));
    assert_eq!(
        (world.record.as_ref().unwrap().tls.transport.peer_rules.as_str(), reasons(&world.status)),
        // One is for the applications' certificate, and one for the backups'.
        ("", vec!["PeerRulesReject"; 2])
    );
    assert!(!world.status.is("SpecApplied"));
}

#[test]
fn a_deleted_claim_is_told_of_and_replaced_only_if_the_database_can_spare_it() {
    let claim = "db-storage-1-data";
    for (spec, has_copies) in [(small(), false), (spec(), true)] {
        let mut world = settled(spec);
        world.delete(CLAIM, claim);
        world.edit(json!({"spec": {"stopped": true}}));
        (0..10).for_each(|_| world.pass());
        assert_eq!((reasons(&world.status), world.objects.pods.len()), (vec!["VolumeBeingDeleted"], 1));

        world.delete("Pod", "db-storage-1");
        world.edit(json!({"spec": {"stopped": false}}));
        world.run_for(150);
        assert_eq!(world.object(CLAIM, claim).is_some(), has_copies);
        assert_eq!(reasons(&world.status).contains(&"VolumesMissing"), !has_copies);
    }
}

#[test]
fn a_pod_that_the_kubelet_turns_away_is_named_and_made_again_slowly() {
    let mut world = with_faults(&[("storage-3", Fault::RejectedByKubelet)]);
    world.run_until(|status| status.is("Available") && reasons(status).contains(&"PodFailed"));
    let mut pods = std::collections::BTreeSet::new();
    for _ in 0..100 {
        world.pass();
        pods.extend(world.object("Pod", "db-storage-3").map(|pod| pod["metadata"]["uid"].to_string()));
    }
    assert!((2..=3).contains(&pods.len()), "{} pods in 50 s", pods.len());
}

#[test]
fn pods_roll_one_zone_at_a_time_even_though_status_lags() {
    let mut world = settled(spec());
    add_variable(&mut world);
    for _ in 0..400 {
        world.pass();
        assert!(world.agents.values().filter(|agent| agent.report.is_listening()).count() >= 4, "rule 3");
    }
    assert!(world.status.is("Ready"));
    assert_eq!(take_starts(&mut world), ["storage-3", "storage-2", "storage-1", "log-2", "log-1"]);
}

#[test]
fn a_template_that_fails_stops_at_one_pod_and_reverting_it_heals() {
    let mut world = settled(spec());
    world.faults.insert("db-storage-3".into(), Fault::Unschedulable);
    add_variable(&mut world);
    (0..200).for_each(|_| world.pass());
    assert!(serves("4/5")(&world.status));
    world.edit(json!({"spec": {"processes": null}}));
    world.pass();
    world.faults.clear();
    world.settle();
    assert_eq!(take_starts(&mut world), ["storage-3"]);
}

#[test]
fn pods_that_cannot_be_spared_are_left_alone() {
    let with = |change| {
        let mut world = settled(spec());
        world.edit(json!({"spec": change}));
        world
    };
    for mut world in [
        settled(small()),
        with(json!({"automationOptions": {"deletionMode": "None"}})),
        with(json!({"faultDomain": {"key": "rack"}})),
    ] {
        add_variable(&mut world);
        (0..80).for_each(|_| world.pass());
        assert_eq!((take_starts(&mut world).len(), reasons(&world.status)), (0, vec!["ChangeNotApplied"]));
    }
}

#[test]
fn no_pass_after_an_edit_is_ready_or_rolls_a_pod_too_early() {
    let mut start = settled(spec());
    start.now += jiff::SignedDuration::from_secs(60);
    start.pass();
    let has_rules = |world: &World| {
        world.agents.values().all(|agent| agent.report.running().all(|run| !run.transport.peer_rules.is_empty()))
    };
    type IsDone<'a> = &'a dyn Fn(&World) -> bool;
    let edits: [(Value, IsDone); 3] = [
        (json!({"processCounts": {"storage": 4}}), &|world| world.agents.len() == 6),
        (json!({"mainContainer": {"enableTls": false}}), &|world| {
            world.agents.values().all(|agent| !agent.listens(true))
        }),
        (json!({"mainContainer": {"peerVerificationRules": "S.CN>=db-"}}), &has_rules),
    ];
    for (edit, is_done) in edits {
        for changes_pods in [false, true] {
            let mut world = start.clone();
            world.edit(json!({"spec": edit}));
            if changes_pods {
                add_variable(&mut world);
            }
            while !is_done(&world) {
                assert!(start.agents.iter().all(|(pod, agent)| {
                    world.objects.pods.get(pod).is_some_and(|pod| pod.metadata.uid == agent.pod_uid)
                }));
                assert!(world.now.duration_since(start.now).as_secs() < 100, "{edit}");
                world.pass();
                assert!(!world.status.is("Ready") || is_done(&world), "{edit}");
            }
        }
    }
}

#[test]
fn a_secret_that_is_made_during_a_ca_change_waits_until_every_server_trusts_it() {
    let mut world = settled(small());
    world.faults.insert("db-log-1".into(), Fault::Hanging);
    world.edit(json!({"metadata": {"annotations": {"foundationdb.org/rotate-tls": "ca"}}}));
    world.run_for(10);
    world.remove("Secret", "db-client");
    world.run_for(10);
    assert!(world.object("Secret", "db-client").is_none());
    world.faults.clear();
    world.settle();
}

#[test]
fn a_leaf_is_rotated_once_wherever_the_operator_dies() {
    let start = settled(small());
    let serial = |world: &World| world.status.tls.clone().unwrap().serial;
    crash_everywhere(&start, |world| {
        world.edit(json!({"metadata": {"annotations": {"foundationdb.org/rotate-tls": "leaf"}}}));
        world.settle();
        assert_ne!(serial(world), serial(&start));
        assert!(world.status.process_groups.iter().flatten().all(|member| member.tls_serial == serial(world)));
        assert_eq!((world.record.as_ref().unwrap().tls.leaf_rotations, &world.starts), (1, &start.starts));
    });
}

#[test]
fn every_pod_and_the_service_come_back_wherever_the_operator_dies() {
    let start = settled(plain(json!({})));
    crash_everywhere(&start, |world| {
        world.starts.clear();
        world.delete_every("Pod");
        world.delete_every("Service");
        world.settle();
        assert_eq!(take_starts(world), ORDER);
        assert_eq!(world.database.string, start.database.string);
    });
}

#[test]
fn a_ca_change_waits_for_held_members_that_lack_the_last_files() {
    let mut world = settled(small());
    world.edit(json!({"metadata": {"annotations": {"foundationdb.org/rotate-tls": "ca"}}}));
    let phase = |status: &ClusterStatus| status.tls.as_ref().unwrap().rotation.clone();
    world.run_until(|status| phase(status).as_deref() == Some("TrustBoth"));
    for agent in world.agents.values_mut() {
        agent.report.start = None;
        // Its last report stands for a while, and it is sent nothing.
        world.lost_nodes.insert(agent.node.clone(), world.now);
    }
    world.run_for(12);
    assert_eq!(phase(&world.status).as_deref(), Some("SwapLeaves"));
}

/// If one of these changed, upgrading the operator would make every pod, or replace every member.
#[test]
fn the_digests_that_pods_and_claims_were_made_with_stay_the_same() {
    let mut world = World::new(spec());
    add_variable(&mut world);
    world.settle();
    let (pod, claim) = (&world.objects.pods["db-log-1"].metadata, &world.objects.claims["db-log-1-data"].metadata);
    let digests = [(pod, "inputs"), (pod, "zone-inputs"), (claim, "inputs"), (claim, "shape")]
        .map(|(object, of)| object.annotations.as_ref().unwrap()[&format!("foundationdb.org/{of}-digest")].clone());
    assert_eq!(
        digests.map(|digest| digest[..16].to_owned()),
        ["2672d5a48b5931fe", "8c6f6d487f0996c1", "bacb9a6a96fc3fa9", "d3a30cec9d11ec9a"]
    );
}
