//! Addresses, Services and cluster files: who can reach whom. A cluster file of DNS names always finds the database.

use std::net::{IpAddr, Ipv4Addr};

use fdb_operator::cluster::member::claim_name;
use fdb_operator::cluster::names::label;
use fdb_operator::cluster::resources::service;
use fdb_operator::fdb::{ConnectionString, Coordinator};

use super::agent::Agent;
use super::world::World;

impl World {
    pub fn next_pod_ip(&mut self) -> IpAddr {
        let ip = |number: u32| IpAddr::from(Ipv4Addr::from((10 << 24) + number));
        if !self.reuses_ips {
            return ip(self.versions as u32);
        }
        let free = (1..).map(ip).filter(|ip| self.agents.values().all(|agent| agent.pod_ip != *ip));
        self.random.choice(Vec::from_iter(free.take(3))).unwrap()
    }

    pub fn give_address(&mut self, name: &str) {
        let ip = Ipv4Addr::from((172 << 24) + self.versions as u32);
        let spec = self.objects.services.get_mut(name).unwrap().spec.as_mut().unwrap();
        spec.cluster_ip.get_or_insert_with(|| ip.to_string());
    }

    /// Whether the address that it advertises leads to it.
    pub fn is_routed(&self, pod: &str, agent: &Agent) -> bool {
        let selects = |(key, value): (&String, &String)| {
            self.objects.pods.get(pod).is_none_or(|pod| label(&pod.metadata, key) == Some(value))
        };
        agent.ip == agent.pod_ip
            || self.objects.services.values().any(|one| {
                service::address(one) == Some(agent.ip)
                    && one.spec.as_ref().unwrap().selector.iter().flatten().all(selects)
            })
    }

    pub fn agent_at(&self, coordinator: &Coordinator) -> Option<&Agent> {
        let Some(ip) = coordinator.ip() else { return self.agents.get(coordinator.host.split_once('.').unwrap().0) };
        self.agents.iter().find(|(pod, agent)| agent.ip == ip && self.is_routed(pod, agent)).map(|(_, agent)| agent)
    }

    /// It takes a quorum of the present coordinators, or one earlier one to point to them.
    pub fn finds_database(&self, file: &ConnectionString) -> bool {
        let Some(current) = self.database.string.as_ref().filter(|_| file.has_addresses()) else { return true };
        let holders = &self.database.coordinators_by_id[&file.id];
        let answering = file.coordinators.iter().filter_map(|one| self.agent_at(one)).filter(|agent| {
            agent.report.is_listening()
                && holders.contains(&agent.report.member)
                && !self.lost_nodes.contains_key(&agent.node)
        });
        answering.count() > if file.id == current.id { holders.len() / 2 } else { 0 }
    }

    /// Processes learn of a change of coordinators, and the database of addresses that were changed in their files.
    pub fn pass_on_cluster_files(&mut self) {
        let Some(current) = &self.database.string else { return };
        let running = || self.agents.iter().filter(|(_, agent)| agent.report.is_listening());
        let others =
            || running().filter_map(|(pod, agent)| Some((pod, agent.file.as_ref().filter(|file| *file != current)?)));
        let is_told = |(_, file): &(_, &ConnectionString)| file.id != current.id && self.finds_database(file);
        let told = Vec::from_iter(others().filter(is_told).map(|(pod, _)| pod.clone()));
        let holders = self.database.coordinators();
        let is_of_most = |file: &&ConnectionString| {
            let agree =
                |(_, agent): &(_, &Agent)| holders.contains(&*agent.report.member) && agent.file.as_ref() == Some(file);
            file.id == current.id && running().filter(agree).count() > holders.len() / 2
        };
        if let Some(readdressed) = others().map(|(_, file)| file).find(is_of_most) {
            self.database.string = Some(readdressed.clone());
        }
        for pod in told {
            self.agents.get_mut(&pod).unwrap().keep(self.database.string.clone());
        }
        for (pod, agent) in self.agents.iter_mut().filter(|(_, agent)| agent.has_unsaved_file) {
            agent.has_unsaved_file = false;
            if self.volumes.contains_key(&claim_name(pod)) {
                self.volume_versions.extend(agent.report.volume_version.map(|version| (claim_name(pod), version)));
                self.cluster_files.extend(agent.file.clone().map(|file| (claim_name(pod), file)));
            }
        }
    }
}
