//! What must hold after every action.

use std::cell::RefCell;
use std::collections::HashSet;

use fdb_operator::cluster::record::Phase;
use fdb_operator::cluster::snapshot::text_entries;
use fdb_operator::protocol::bundle_from;
use fdb_operator::tls::{Bundle, judge};

use crate::world::World;

thread_local! {
    /// Certificates and roots already seen to go together. Judging is most of the simulation's cost.
    static TRUSTED: RefCell<HashSet<(String, String)>> = RefCell::default();
}

pub fn check(world: &World) {
    let record = world.record();
    assert!(record.is_some() || world.objects.len() == 1, "the record is the first write");
    for ((kind, name), object) in &world.objects {
        let outlives = kind == "PersistentVolumeClaim" || ["db-state", "db-tls-ca"].contains(&name.as_str());
        assert!(!outlives || object["metadata"]["ownerReferences"].is_null(), "rule 6: {name} has an owner");
        assert!(
            kind == "Secret" || kind == "Pod" || !object.to_string().contains("PRIVATE KEY"),
            "rule 9: {name} holds a key"
        );
        let is_configured = record.as_ref().is_some_and(|record| record.phase == Phase::Configured);
        assert!(is_configured || object["data"]["cluster-file"].is_null(), "{name} has a cluster file too early");
    }

    // Rule 5: every process and application trusts every process, and is trusted by it.
    let client = world
        .object("Secret", "db-client")
        .and_then(|secret| bundle_from(&text_entries(&serde::Deserialize::deserialize(secret).unwrap())));
    let servers: Vec<&Bundle> = world.agents.values().filter_map(|agent| agent.loaded.as_ref()).collect();
    for server in &servers {
        for peer in servers.iter().copied().chain(&client) {
            for (shown, judged_by) in [(*server, peer), (peer, *server)] {
                if TRUSTED.with_borrow_mut(|seen| seen.insert((shown.certificate.clone(), judged_by.ca.clone()))) {
                    let verdict = judge(shown.trusting(&judged_by.roots()).files(), "", world.now);
                    assert!(verdict.accepted.is_some(), "rule 5: {:?}", verdict.findings);
                }
            }
        }
    }
}
