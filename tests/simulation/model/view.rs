//! What the operator sees of the world. It is kept between passes only so as not to copy what has not changed.

use std::collections::BTreeMap;

use fdb_operator::cluster::admission;
use fdb_operator::cluster::member::{essentials, is_live};
use fdb_operator::cluster::record::{Home, Phase, Record};
use fdb_operator::cluster::snapshot::{Cluster, Database, Settings, Snapshot};
use fdb_operator::fdb::DatabaseStatus;
use fdb_operator::pod_client::{Contact, OperatorTls, Silence};
use fdb_operator::protocol::Report;
use futures::executor::block_on;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;
use kube::Resource;
use kube::api::ObjectMeta;

use super::agent::Agent;
use super::api::admit;
use super::world::World;

/// How long an agent on a lost node is taken at its last word.
const SILENCE_SECONDS: i64 = 15;

fn version(object: &impl Resource) -> &Option<String> {
    &object.meta().resource_version
}

fn follow<K: Resource + Clone>(seen: &mut BTreeMap<String, K>, stored: &BTreeMap<String, K>, copy: fn(&K) -> K) {
    if !seen.keys().eq(stored.keys()) {
        seen.retain(|name, _| stored.contains_key(name));
        for (name, object) in stored {
            seen.entry(name.clone()).or_insert_with(|| copy(object));
        }
    }
    for (seen, stored) in seen.values_mut().zip(stored.values()).filter(|(a, b)| version(&**a) != version(*b)) {
        *seen = copy(stored);
    }
}

fn follow_one<K: Resource + Clone>(seen: &mut Option<K>, stored: Option<&K>) {
    if seen.as_ref().map(version) != stored.map(version) {
        *seen = stored.cloned();
    }
}

impl World {
    /// An agent's report, or since when it has been silent.
    fn word_of<'a>(&self, agent: &'a Agent) -> Result<&'a Report, Timestamp> {
        let silent_since = self.lost_nodes.get(&agent.node).filter(|at| self.seconds_since(**at) >= SILENCE_SECONDS);
        let is_unknown = self.record.as_ref().is_some_and(|record| record.parse_id(&agent.report.member).is_none());
        // An agent that gives another ID than its member's is taken for no answer.
        silent_since.copied().or(is_unknown.then_some(Timestamp::UNIX_EPOCH)).map_or(Ok(&agent.report), Err)
    }

    fn followed(&self) -> impl Iterator<Item = (&String, &Agent)> {
        self.agents
            .iter()
            .filter(|(name, agent)| !agent.is_monitor && self.objects.pods.get(*name).is_some_and(is_live))
    }

    fn has_heard(&self, contact: Option<&Contact>, agent: &Agent) -> bool {
        contact.is_some_and(|contact| contact.as_ref().map_err(|silence| silence.since) == self.word_of(agent))
    }

    fn polled(&self) -> Option<&DatabaseStatus> {
        self.polls.front().map(|(_, status)| status)
    }

    /// Whether an agent, the database or a node has changed since `view`.
    pub fn has_news_for(&self, view: &Snapshot) -> bool {
        self.followed().any(|(name, agent)| !self.has_heard(view.agents.get(name), agent))
            || !matches!(view.database, Database::NotPolled) && view.status() != self.polled()
            || !view.taints.keys().eq(&self.tainted_nodes)
    }

    /// Only the pods and the agents' reports come from a cache, and so can be stale. Status is left to the caller.
    pub fn snapshot(&mut self, is_stale: bool) -> Box<Snapshot> {
        let stored = &self.objects.clusters["db"];
        let mut view = self.operator.view.take().unwrap_or_else(|| {
            let settings = Settings { tls_by_default: true, ..Settings::default() };
            let mut view = Snapshot::new(Cluster::parse(stored), settings, self.now, String::new());
            view.operator = OperatorTls { key: Some("operator".into()), ..OperatorTls::default() };
            view.expandable = [("expandable".into(), true), ("fixed".into(), false), ("missing".into(), false)].into();
            view.into()
        });
        // A dry run may have made the spec invalid.
        if view.cluster.metadata.resource_version != stored.metadata.resource_version || view.cluster.desired.is_none()
        {
            view.cluster = Cluster::parse(stored);
        }
        let lacks_client = view.cluster.desired.as_ref().is_some_and(|desired| desired.version.at_least(8, 0));
        view.missing_next_client = lacks_client.then(|| "8.0/libfdb_c.so".into());
        let runs_without = self.record.as_ref().is_some_and(|record| record.running_version.at_least(8, 0));
        view.missing_client = runs_without.then(|| "8.0/libfdb_c.so".into());

        (view.now, view.nonce) = (self.now, format!("nonce{}", self.now.as_millisecond()));
        view.settings.agent_image.clone_from(&self.operator.agent_image);
        let record = self.objects.config_maps.get("db-state");
        if view.config_maps.get("db-state").map(version) != record.map(version) {
            view.record = self.record.clone().map(Ok).or_else(|| record.map(Record::read));
        }
        follow(&mut view.config_maps, &self.objects.config_maps, Clone::clone);
        follow(&mut view.claims, &self.objects.claims, Clone::clone);
        follow(view.volumes.as_mut().unwrap(), &self.objects.volumes, Clone::clone);
        let [kubernetes_uid, namespace_uid] = self.place.clone().map(Some);
        let resource_uid = stored.metadata.uid.clone();
        view.here = Some(Home {
            namespace: "prod".into(),
            name: "db".into(),
            resource_uid,
            namespace_uid,
            kubernetes_uid,
            user_ids: self.user_ids,
        });
        follow_one(&mut view.service, self.objects.services.get("db"));
        let of_members =
            self.objects.services.iter().filter(|(name, one)| *name != "db" && view.names().owns(&one.metadata));
        if !view.services.values().map(version).eq(of_members.clone().map(|(_, one)| version(one))) {
            view.services = of_members.map(|(name, one)| (name.clone(), one.clone())).collect();
        }
        let labelled = |hall: &String| ObjectMeta {
            labels: Some([("hall".into(), hall.clone())].into()),
            ..ObjectMeta::default()
        };
        view.nodes = self.halls.iter().map(|(node, hall)| (node.clone(), labelled(hall))).collect();
        view.other_budgets.clone_from(&self.other_budgets);
        view.cordoned.clone_from(&self.cordoned_nodes);
        follow_one(&mut view.budget, self.objects.budgets.get("db"));
        if !view.secrets.values().map(version).eq(self.objects.secrets.values().map(version)) {
            let secrets = self.objects.secrets.iter();
            view.secrets = secrets.map(|(name, secret)| (("prod".into(), name.clone()), secret.clone())).collect();
        }
        let taint = |node: &String| (node.clone(), vec![Taint { key: "retiring".into(), ..Taint::default() }]);
        view.taints = self.tainted_nodes.iter().map(taint).collect();
        if !is_stale {
            follow(&mut view.pods, &self.objects.pods, essentials);
            self.hear_agents(&mut view.agents);
        }
        self.see_official(&mut view);
        block_on(admission::check(&mut view, |write| {
            std::future::ready(admit(&write).and(self.admit_by_name(&write)))
        }));
        view.dns.clear();
        if !self.record.as_ref().is_some_and(|record| record.has_started()) {
            view.dns = view.agents.keys().map(|name| (name.clone(), Ok(()))).collect();
        }
        let is_configured = self.record.as_ref().is_some_and(|record| record.phase == Phase::Configured);
        let has_poller = view.agents.values().flatten().any(|report| report.start.is_some())
            || self.record.as_ref().is_some_and(|record| record.takeover.is_some()) && view.pods.values().any(is_live);
        match self.polled() {
            _ if !is_configured || !has_poller => view.database = Database::NotPolled,
            None => view.database = Database::Awaited,
            Some(status) if view.status() != Some(status) => view.database = Database::Status(status.clone().into()),
            Some(_) => {}
        }
        view
    }

    fn hear_agents(&self, heard: &mut BTreeMap<String, Contact>) {
        heard.retain(|name, _| self.agents.contains_key(name) && self.objects.pods.get(name).is_some_and(is_live));
        for (name, agent) in self.followed() {
            if !self.has_heard(heard.get(name), agent) {
                let contact =
                    self.word_of(agent).cloned().map_err(|since| Silence { since, error: "timed out".into() });
                heard.insert(name.clone(), contact);
            }
        }
    }
}
