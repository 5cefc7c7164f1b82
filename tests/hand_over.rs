//! What the agent and the operator read from the recorded status of a real hand-over.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;

use fdb_operator::fdb::DatabaseStatus;

/// Each version, with the member that handed its log over. It has a storage server too.
const RECORDED: [(&str, &str); 2] = [("7.3.79", "storage-2"), ("7.4.6", "storage-3")];

fn before_during_and_after(version: &str) -> [DatabaseStatus; 3] {
    ["before", "during", "after"].map(|moment| {
        let path = format!("{}/tests/recordings/hand-over/{version}/{moment}.json", env!("CARGO_MANIFEST_DIR"));
        DatabaseStatus::parse(&std::fs::read(path).unwrap()).unwrap()
    })
}

#[test]
fn a_run_has_handed_over_only_while_it_is_excluded_with_storage_alone() {
    for (version, member) in RECORDED {
        let moments = before_during_and_after(version);
        let run = Vec::from_iter(moments[0].processes_of(member).map(|process| process.command_digest.clone()));
        assert_eq!(moments[0].check_can_hand_over(member, &run), Ok(()), "{version}");
        assert_eq!(moments.each_ref().map(|status| status.has_handed_over(&run)), [false, true, false], "{version}");
        let seen = moments.each_ref().map(|status| {
            let process = status.processes_of(member).next().unwrap();
            (process.is_handing_over, process.has_transaction_roles, process.storage_servers)
        });
        assert_eq!(seen, [(false, true, 1), (true, false, 1), (false, false, 1)], "{version}");
        assert!(moments.iter().all(|status| status.excluded.is_empty()), "{version}: no member is being drained");
    }
}

#[test]
fn another_zone_waits_until_the_excluded_run_has_ended() {
    for (version, member) in RECORDED {
        let [_, during, after] = before_during_and_after(version);
        let runs = BTreeSet::from([format!("{member}.1")]);
        assert!(during.check_have_ended(&runs).is_err(), "{version}");
        assert_eq!(after.check_have_ended(&runs), Ok(()), "{version}");
    }
}

#[test]
fn a_zone_asks_again_only_while_status_cannot_tell_who_hands_over() {
    for (version, member) in RECORDED {
        let unsure = |status| DatabaseStatus { lacks_process_details: true, ..status };
        let [_, during, after] = before_during_and_after(version);
        assert!(!after.may_hide_ended_runs("other") && unsure(after).may_hide_ended_runs("other"), "{version}");
        let during = unsure(during);
        assert_eq!(["other", member].map(|zone| during.may_hide_ended_runs(zone)), [false, true], "{version}");
    }
}
