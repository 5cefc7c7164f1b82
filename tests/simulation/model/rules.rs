//! What must hold after every action, numbered as in `docs/architecture.md`. Rules 7 and 10 are in `settle`.

use std::collections::BTreeSet;

use fdb_operator::cluster::member::members;
use fdb_operator::cluster::names::{CLUSTER_LABEL, ISSUED_FOR_ANNOTATION, RECORD_COPY_ANNOTATION, annotation, label};
use fdb_operator::cluster::record::{Phase, Record, Stage};
use fdb_operator::cluster::resources::volume::claim_ref;
use fdb_operator::cluster::snapshot::{Snapshot, text_entries};
use fdb_operator::protocol::{Listeners, MemberState, Orders, bundle_from};
use fdb_operator::tls::{Bundle, validate};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::accidents::OTHERS_FINALIZER;
use super::api::is_ending;
use super::storage::is_retained;
use super::world::{CLAIM, VOLUME, World};
use fdb_operator::reconcile::{Verb, Write};

/// For this long, neither the agents nor the database need have told of a fault.
const UNKNOWABLE_SECONDS: i64 = 15;

/// Seeds put it in a pod template, and in an option that is refused.
pub const PASSWORD: &str = "open-sesame";

pub fn check_is_public(place: &str, text: &str) {
    assert!(!text.contains("PRIVATE KEY") && !text.contains(PASSWORD), "rule 9: {place} holds a key or a password");
}

pub fn check_mutual_trust(servers: &[&Bundle], holders: &[&Bundle], now: Timestamp) {
    for (server, peer) in servers.iter().flat_map(|server| holders.iter().map(move |peer| (server, peer))) {
        for (shown, validated_by) in [(server, peer), (peer, server)] {
            let verdict = validate(shown.trusting(&validated_by.roots()).client_files(), "", now);
            assert!(verdict.accepted.is_some(), "rule 5: {:?}", verdict.findings);
        }
    }
}

fn each_text(value: &Value, visit: &impl Fn(&str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter().for_each(|item| each_text(item, visit)),
        Value::Object(fields) => fields.values().for_each(|field| each_text(field, visit)),
        _ => {}
    }
}

#[derive(Clone, Default)]
pub struct Witness {
    pub connection_strings: BTreeSet<String>,
    /// A finalizer held the resource when this reconcile began.
    pub was_held: bool,
    pub last_fault: Option<Timestamp>,
    /// By pod.
    pub last_nodes: std::collections::BTreeMap<String, String>,
    /// By pod, where its agent last ran. A pod that has moved on and never starts is known by that zone.
    pub last_running_nodes: std::collections::BTreeMap<String, String>,
    /// As the reconcile that creates pods saw it. Its own write to the record may come before or after theirs.
    pub record_seen: Option<Record>,
    /// Members that the user has ever listed for removal with no draining.
    pub forsaken: BTreeSet<String>,
    /// Of any record that the operator has written.
    pub latest_minor_version: Option<(u32, u32)>,
    /// The writes are those of `handback`, which leaves the volumes as the official operator would have them.
    pub is_handing_back: bool,
    /// The latest minor version that each member has run.
    protocols: std::collections::BTreeMap<String, (u32, u32)>,
    /// The files that were last found to go together.
    trusting: Vec<Bundle>,
    /// The files of an application that does not follow its Secret, and must keep working.
    pub unchanging: Option<Bundle>,
    /// The certificate in `db-client` has been revoked, or is about to lose its issuer as a person asked.
    pub is_client_cut_off: bool,
}

impl World {
    /// Just before one of the operator's writes takes effect.
    pub fn check_write(&mut self, write: &Write, body: &serde_json::Value) {
        let (kind, name) = (write.resource.kind.as_str(), write.name.as_str());
        let cluster = &self.objects.clusters["db"];
        let is_held = cluster.metadata.finalizers.iter().flatten().any(|name| name == OTHERS_FINALIZER);
        let is_going = is_ending(cluster) && !is_held && !self.witness.was_held;
        let is_destroying = is_going && cluster.data["spec"]["deletionPolicy"] == "Delete";
        let listed = cluster.data["spec"]["processGroupsToRemoveWithoutExclusion"].as_array().into_iter().flatten();
        self.witness.forsaken.extend(listed.map(|member| member.as_str().unwrap().into()));

        let outlives = kind == CLAIM || ["db-state", "db-tls-ca"].contains(&name);
        assert!(!outlives || body["metadata"]["ownerReferences"].is_null(), "rule 6: {name} has an owner");
        assert!(!is_going || is_destroying || !outlives, "rule 6: {name} is touched as the resource goes");
        assert!(!self.official_runs, "{name} is written while the official operator runs");
        assert!(
            kind != "Pod" || self.objects.claims.values().all(|claim| claim.metadata.owner_references.is_none()),
            "rule 6: {name} is touched while a claim has an owner"
        );
        match kind {
            "Secret" => {}
            "Pod" => {
                each_text(&body["metadata"], &|text| check_is_public(name, text));
                // The user's own template may put a password in its spec.
                each_text(body, &|text| assert!(!text.contains("PRIVATE KEY"), "rule 9: {name} holds a key"));
            }
            _ => each_text(body, &|text| check_is_public(name, text)),
        }

        let record = self.record.as_ref();
        assert!(
            record.is_some() || ["db-state", "db"].contains(&name) || is_destroying,
            "the record is the first write"
        );
        let is_configured = record.is_some_and(|record| record.phase == Phase::Configured);
        assert!(is_configured || body["data"]["cluster-file"].is_null(), "{name} has a cluster file too early");

        self.check_state_goes_forward(kind, name, body);
        match (write.verb, kind) {
            (Verb::Create, "Pod") => self.check_template(name, body),
            (Verb::Patch, VOLUME)
                if body["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
                    && !is_destroying
                    && !self.witness.is_handing_back =>
            {
                let member = self.member_of(claim_ref(&self.objects.volumes[name]).unwrap().name.as_ref().unwrap());
                assert!(
                    !self.database.holds_data(member) || self.witness.forsaken.contains(member),
                    "rule 6: the volume of {member} is no longer retained"
                );
            }
            (Verb::Delete, _) if is_destroying => {
                assert!(
                    name != "db-state" || self.objects.claims.is_empty(),
                    "rule 6: the record goes before the claims"
                );
            }
            (Verb::Delete, CLAIM) => {
                let member = self.member_of(name);
                assert!(
                    !self.database.holds_data(member) || self.witness.forsaken.contains(member),
                    "rule 2: {member} holds data"
                );
                assert!(!self.database.coordinators().contains(member), "rule 4: {member} is a coordinator");
            }
            (Verb::Delete, "Pod") => self.check_takedown(self.member_of(name).to_owned()),
            (Verb::Delete, "Service") => {
                let address = self.object(kind, name).unwrap()["spec"]["clusterIP"].to_string();
                let advertises_it = |pod: Value| pod.to_string().contains(&address);
                assert!(!self.object("Pod", name).is_some_and(advertises_it), "{name} loses its address");
            }
            (Verb::Replace, "Service") if body["spec"]["selector"].get(CLUSTER_LABEL).is_some() => {
                let is_selected = |pod: &Pod| label(&pod.metadata, CLUSTER_LABEL).is_some();
                assert!(self.objects.pods.values().all(is_selected), "a pod loses its name in DNS");
            }
            (Verb::Replace, "ConfigMap")
                if name == "db-config" && self.agents.values().any(|agent| agent.is_monitor) =>
            {
                let key = "fdbmonitor-conf-storage-json";
                assert_eq!(
                    body["data"][key],
                    self.object(kind, name).unwrap()["data"][key],
                    "rule 8: a monitor loses its file"
                );
            }
            _ => {}
        }
    }

    fn check_state_goes_forward(&self, kind: &str, name: &str, body: &Value) {
        let revision = |text: Option<&str>| Some(Record::parse(text?).unwrap().revision);
        let written =
            body["data"]["record.json"].as_str().or(body["metadata"]["annotations"][RECORD_COPY_ANNOTATION].as_str());
        let held = self.objects.of(kind).metadata(name).and_then(|stored| annotation(stored, RECORD_COPY_ANNOTATION));
        if let Some(written) = revision(written.filter(|_| written != held)) {
            let copies = self.objects.claims.values().map(|claim| annotation(&claim.metadata, RECORD_COPY_ANNOTATION));
            assert!(
                copies.filter_map(revision).all(|copy| copy <= written),
                "rule 12: {name} is given an older record"
            );
        }
        if let Some(stored) = self.objects.secrets.get(name).filter(|_| (kind, name) == ("Secret", "db-tls-ca")) {
            let id = |purpose: &str| purpose.split('/').next().map(String::from);
            let written = body["metadata"]["annotations"][ISSUED_FOR_ANNOTATION].as_str().and_then(id);
            let is_separating = self.record.as_ref().is_some_and(|record| record.separation.is_some());
            let stored = annotation(&stored.metadata, ISSUED_FOR_ANNOTATION).and_then(id);
            assert!(
                written.is_none() || written == stored || is_separating,
                "rule 12: another database's CA is overwritten"
            );
        }
    }

    /// A template that cannot work is given only to the zone of a roll, and to members that have never worked or are down.
    fn check_template(&self, name: &str, pod: &Value) {
        let is_bad =
            |text: &str| ["\"nodeSelector\"", "CRASH", "readinessGates"].iter().any(|words| text.contains(words));
        let (record, member) = (self.witness.record_seen.as_ref().unwrap(), self.member_of(name));
        let stored = self.objects.secrets.get("db-last-valid-spec").map(text_entries).unwrap_or_default();
        let has_better = stored.get("worked.json").is_some_and(|worked| !is_bad(worked))
            && stored["worked-version"].starts_with(&record.running_version.major_minor());
        let entry = record.members.iter().find(|entry| record.member_id(entry) == member);
        let is_repair = entry.is_some_and(|entry| entry.has_joined && !entry.tries_template)
            && record.roll.as_ref().is_none_or(|roll| {
                let nodes = [&self.witness.last_nodes, &self.witness.last_running_nodes].map(|nodes| nodes.get(name));
                roll.zone != self.database.zone(member) && !nodes.contains(&Some(&roll.zone))
            })
            && !["All", "None"].iter().any(|mode| self.spec()["automationOptions"]["deletionMode"] == *mode);
        assert!(
            !has_better || !is_repair || !is_bad(&pod["spec"].to_string()),
            "rule 13: {name} is repaired with a bad template"
        );
    }

    /// Just after the operator has written it.
    pub fn check_record(&mut self, before: Option<Record>) {
        let after = self.record.as_ref().unwrap();
        assert!(
            self.database.string.is_none() || self.is_guest || after.has_started(),
            "rule 1: a new record over old data"
        );
        assert!(
            after.sharing.is_none() || self.is_guest || after.site.is_some(),
            "rule 17: a lone cluster is held back"
        );
        self.witness.latest_minor_version =
            self.witness.latest_minor_version.max(Some(after.running_version.protocol()));
        self.witness.connection_strings.extend(after.connection_string.iter().map(|string| string.id.clone()));
        for member in after
            .members
            .iter()
            .filter(|member| member.removal.is_some_and(|removal| matches!(removal.stage, Stage::Released(_))))
        {
            assert!(
                !self.database.coordinators().contains(after.member_id(member).as_str()),
                "rule 4: a coordinator is released"
            );
        }
        let Some(before) = before else { return };
        assert!(
            before.last_index.iter().all(|(class, index)| after.last_index[class] >= *index),
            "an index could be used twice"
        );
        let is_asked = self.spec()["mainContainer"]["enableTls"] == false || !before.tls.enabled;
        let was_tls = before.tls.transport.listeners == Listeners::Tls;
        assert!(is_asked || !was_tls || after.tls.transport.listeners == Listeners::Tls, "rule 5: plain text, unasked");
    }

    /// No process is ahead of the record, or goes back to an earlier minor version.
    pub fn check_versions(&mut self) {
        for (name, protocol) in self.agents.iter().filter_map(|(name, agent)| Some((name, agent.protocol()?))) {
            assert!(
                self.witness
                    .latest_minor_version
                    .max(self.record.as_ref().map(|record| record.running_version.protocol()))
                    >= Some(protocol),
                "{name} is ahead of the record"
            );
            if self.witness.protocols.get(name) != Some(&protocol) {
                let earlier = self.witness.protocols.insert(name.clone(), protocol);
                assert!(earlier < Some(protocol), "{name} goes back to an earlier minor version");
            }
        }
    }

    fn check_takedown(&mut self, member: String) {
        let member = member.as_str();
        let (spec, database) = (self.spec(), &self.database);
        let orders =
            self.objects.config_maps.get("db-orders").map(|orders| &orders.data.as_ref().unwrap()["orders.json"]);
        let is_exempt = spec["stopped"] == true
            || spec["automationOptions"]["deletionMode"] == json!("All")
            || orders.is_some_and(|orders| orders.contains("stopped"));
        let is_needed = database.holds_data(member) || database.coordinators().contains(member);
        let is_well = self.agents.values().any(|agent| agent.report.member == member && agent.report.is_ready());
        let is_unknowable = self.witness.last_fault.is_some_and(|at| self.seconds_since(at) <= UNKNOWABLE_SECONDS);
        let holders = self.agents.values().filter(|agent| !agent.report.member.contains("stateless"));
        let zones = BTreeSet::from_iter(holders.map(|agent| &agent.report.zone));
        let has_no_way_up = zones.len() < database.replicas() && !self.fresh_status().available;
        if is_exempt || has_no_way_up || !is_needed || !is_well || !database.up.contains(member) {
            return;
        }
        self.check_is_only_site_to_disrupt(member);
        if is_unknowable {
            return;
        }
        let database = &self.database;
        let is_left = |other: &str| {
            database.up.contains(other)
                && database.zone(other) != database.zone(member)
                && (self.is_elsewhere(other) && database.staying.contains(other)
                    || self.agents.iter().any(|(pod, agent)| {
                        agent.report.member == other
                            && self.objects.pods.get(pod).map_or(agent.pod_uid.is_none(), |pod| !is_ending(pod))
                    }))
        };
        assert!(database.survives_on(is_left), "rule 3: the database cannot bear to lose {member}: {database:?}");
    }

    /// As it becomes Ready: a pod that boots with no operator has only the stored orders to go by.
    pub fn check_orders(&self, snapshot: &Snapshot) {
        let told = snapshot.live().and_then(|live| live.connection_string.as_ref());
        let record = snapshot.readable_record().unwrap();
        assert!(
            told.is_none_or(|told| record.superseded.contains(&told.id)
                || record.connection_string.as_ref().is_some_and(|own| own.id == told.id)),
            "Ready with an old connection string"
        );
        let bound = snapshot.claims.values().filter_map(|claim| Some((claim, snapshot.volume_of(claim)?)));
        for (claim, _) in bound.filter(|_| self.operator.mishaps == 0) {
            let member = self.member_of(claim.metadata.name.as_ref().unwrap());
            let volume = &self.objects.volumes[claim.spec.as_ref().unwrap().volume_name.as_ref().unwrap()];
            assert!(
                is_retained(volume) || !self.database.holds_data(member),
                "rule 6: Ready, and {member} is not retained"
            );
        }
        let orders: Orders = snapshot.document("db-orders").expect("rule 8: there are no orders");
        for member in members(snapshot, record).iter().filter(|member| member.stays()) {
            assert_eq!(
                orders.members[&member.id].state,
                MemberState::Run,
                "rule 8: {} would not start by itself",
                member.id
            );
        }
    }

    /// Every process and application trusts every process, and is trusted by it.
    pub fn check_trust(&mut self) {
        let reachable = self.agents.values().filter(|agent| !self.lost_nodes.contains_key(&agent.node));
        let mut servers: Vec<&Bundle> = reachable.filter_map(|agent| agent.loaded.as_ref()).collect();
        servers.dedup();
        let client =
            self.objects.secrets.get("db-client").filter(|_| !servers.is_empty() && !self.witness.is_client_cut_off);
        let client = client.and_then(|secret| bundle_from(&text_entries(secret)));
        let holders = Vec::from_iter(servers.iter().copied().chain(&client).chain(&self.witness.unchanging));
        if holders.iter().copied().eq(&self.witness.trusting) {
            return;
        }
        check_mutual_trust(&servers, &holders, self.now);
        self.witness.trusting = holders.into_iter().cloned().collect();
    }
}
