//! What must hold after every action, numbered as in `docs/architecture.md`. Rules 7 and 10 are in `settle`.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};

use fdb_operator::cluster::action::{Verb, Write};
use fdb_operator::cluster::member::members;
use fdb_operator::cluster::record::{Phase, Record, Stage};
use fdb_operator::cluster::snapshot::{Snapshot, text_entries};
use fdb_operator::protocol::{Listeners, MemberState, Orders, bundle_from};
use fdb_operator::tls::{Bundle, judge};
use jiff::Timestamp;
use serde_json::json;

use super::kubernetes::{is_ending, member_of};
use super::world::{CLAIM, World};

/// For this long, neither the agents nor the database need have told of a fault.
const UNKNOWABLE_SECONDS: i64 = 15;

thread_local! {
    /// Certificates and roots already seen to go together. Judging is most of the simulation's cost.
    static TRUSTED: RefCell<HashSet<(String, String)>> = RefCell::default();
}

#[derive(Clone, Default)]
pub struct Witness {
    pub connection_strings: BTreeSet<String>,
    pub last_fault: Option<Timestamp>,
    /// Members that the user has ever listed for removal with no draining.
    pub forsaken: BTreeSet<String>,
}

impl World {
    /// Just before one of the operator's writes takes effect.
    pub fn check_write(&mut self, write: &Write) {
        let (kind, name, body) = (write.resource.kind.as_str(), write.name.as_str(), &write.body);
        let cluster = self.cluster().clone();
        let is_destroying = is_ending(&cluster) && cluster["spec"]["deletionPolicy"] == "Delete";
        let listed = cluster["spec"]["processGroupsToRemoveWithoutExclusion"].as_array().into_iter().flatten();
        self.witness.forsaken.extend(listed.map(|member| member.as_str().unwrap().into()));

        let outlives = kind == CLAIM || ["db-state", "db-tls-ca"].contains(&name);
        assert!(!outlives || body["metadata"]["ownerReferences"].is_null(), "rule 6: {name} has an owner");
        assert!(!is_ending(&cluster) || is_destroying || !outlives, "rule 6: {name} is touched as the resource goes");
        assert!(kind == "Secret" || !body.to_string().contains("PRIVATE KEY"), "rule 9: {name} holds a key");

        let record = self.record();
        assert!(record.is_some() || ["db-state", "db"].contains(&name), "the record is the first write");
        let is_configured = record.as_ref().is_some_and(|record| record.phase == Phase::Configured);
        assert!(is_configured || body["data"]["cluster-file"].is_null(), "{name} has a cluster file too early");

        match (write.verb, kind) {
            (Verb::Delete, _) if is_destroying => {
                assert!(
                    name != "db-state" || self.of_kind(CLAIM).next().is_none(),
                    "rule 6: the record goes before the claims"
                );
            }
            (Verb::Delete, CLAIM) => {
                let member = member_of(name);
                assert!(
                    !self.database.holds_data(member) || self.witness.forsaken.contains(member),
                    "rule 2: {member} holds data"
                );
                assert!(!self.database.coordinators().contains(member), "rule 4: {member} is a coordinator");
            }
            (Verb::Delete, "Pod") => self.check_takedown(member_of(name)),
            _ if name == "db-state" => {
                self.check_record(record, Record::parse(body["data"]["record.json"].as_str().unwrap()).unwrap())
            }
            _ => {}
        }
    }

    fn check_record(&mut self, before: Option<Record>, after: Record) {
        assert!(self.database.string.is_none() || after.has_started(), "rule 1: a new record over old data");
        self.witness.connection_strings.extend(after.connection_string.iter().map(|string| string.id.clone()));
        for member in after
            .members
            .iter()
            .filter(|member| member.removal.is_some_and(|removal| matches!(removal.stage, Stage::Released(_))))
        {
            assert!(
                !self.database.coordinators().contains(&after.member_id(member)),
                "rule 4: a coordinator is released"
            );
        }
        let Some(before) = before else { return };
        assert!(
            before.last_index.iter().all(|(class, index)| after.last_index[class] >= *index),
            "an index could be used twice"
        );
        let is_asked = self.cluster()["spec"]["mainContainer"]["enableTls"] == false || !before.tls.enabled;
        let was_tls = before.tls.transport.listeners == Listeners::Tls;
        assert!(is_asked || !was_tls || after.tls.transport.listeners == Listeners::Tls, "rule 5: plain text, unasked");
    }

    fn check_takedown(&self, member: &str) {
        let (spec, database) = (&self.cluster()["spec"], &self.database);
        let orders = self.object("ConfigMap", "db-orders").map(|orders| orders["data"]["orders.json"].to_string());
        let is_exempt = spec["stopped"] == true
            || spec["automationOptions"]["deletionMode"] == json!("All")
            || orders.is_some_and(|orders| orders.contains("stopped"));
        let is_needed = database.holds_data(member) || database.coordinators().contains(member);
        let is_well = self.agents.get(&format!("db-{member}")).is_some_and(|agent| agent.report.is_ready());
        let is_unknowable = self.witness.last_fault.is_some_and(|at| self.seconds_since(at) <= UNKNOWABLE_SECONDS);
        if is_exempt || is_unknowable || !is_needed || !is_well || !database.up.contains(member) {
            return;
        }
        let is_left = |other: &String| {
            database.up.contains(other)
                && database.zone(other) != database.zone(member)
                && self.object("Pod", &format!("db-{other}")).is_some_and(|pod| !is_ending(pod))
        };
        assert!(database.survives_on(is_left), "rule 3: the database cannot bear to lose {member}: {database:?}");
    }

    /// As it becomes Ready: a pod that boots with no operator has only the stored orders to go by.
    pub fn check_orders(&self, snapshot: &Snapshot) {
        let orders: Orders = snapshot.document("db-orders").expect("rule 8: there are no orders");
        for member in members(snapshot, &snapshot.record().unwrap().unwrap()).iter().filter(|member| member.stays()) {
            assert_eq!(
                orders.members[&member.id].state,
                MemberState::Run,
                "rule 8: {} would not start by itself",
                member.id
            );
        }
    }

    /// Every process and application trusts every process, and is trusted by it.
    pub fn check_trust(&self) {
        let reachable = self.agents.values().filter(|agent| !self.lost_nodes.contains_key(&agent.node));
        let mut servers: Vec<&Bundle> = reachable.filter_map(|agent| agent.loaded.as_ref()).collect();
        let client = self.object("Secret", "db-client").filter(|_| !servers.is_empty());
        let client =
            client.and_then(|secret| bundle_from(&text_entries(&serde::Deserialize::deserialize(secret).unwrap())));
        servers.dedup();
        for server in &servers {
            for peer in servers.iter().copied().chain(&client) {
                for (shown, judged_by) in [(*server, peer), (peer, *server)] {
                    if TRUSTED.with_borrow_mut(|seen| seen.insert((shown.certificate.clone(), judged_by.ca.clone()))) {
                        let verdict = judge(shown.trusting(&judged_by.roots()).files(), "", self.now);
                        assert!(verdict.accepted.is_some(), "rule 5: {:?}", verdict.findings);
                    }
                }
            }
        }
    }
}
