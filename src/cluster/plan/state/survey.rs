//! Builds the record (the operator's stored state) for a cluster of the official operator's, or names what prevents it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use k8s_openapi::api::core::v1::{Pod, PodSpec};

use crate::api::cluster::ImageType;
use crate::cluster::desired::{Desired, HOSTNAME_KEY, NO_FAULT_DOMAIN_KEY, SITE_ZONE_KEY, site_zone};
use crate::cluster::member::{claim_name, ip_in, list, node_name};
use crate::cluster::names::{
    CLUSTER_FILE_KEY, CLUSTER_ID_LABEL, MAX_LABEL_BYTES, RUNNING_VERSION_KEY, annotation, label,
};
use crate::cluster::official::{self, IP_FAMILY_ANNOTATION, ISOLATE_ANNOTATION, Official, PUBLIC_IP_ANNOTATION};
use crate::cluster::plan::ports;
use crate::cluster::plan::record::first;
use crate::cluster::record::{Cause, MemberRecord, Origin, Phase, Record, Removal, Stage, Takeover, TlsSource};
use crate::cluster::resources::service;
use crate::cluster::snapshot::Snapshot;
use crate::fdb::{ConnectionString, IpFamily};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::Listeners;

const LET_IT_FINISH: &str = "Let the official operator finish first.";

/// Whether there are volumes of the official operator's, and a connection string to go with them.
pub fn finds_cluster(snapshot: &Snapshot, found: &Official) -> bool {
    found.claims.values().any(|claim| !snapshot.names().owns(&claim.metadata))
        && stored_string(snapshot, found).is_some()
}

pub fn nothing_to_go_by(claims: String) -> Problem {
    let cause = format!("there are claims ({claims}), but neither a record nor a connection string");
    Problem::new(Step::TakeOver, Reason::CannotTakeOver, cause).help(LET_IT_FINISH)
}

fn in_config<'a>(found: &'a Official, key: &str) -> Option<&'a String> {
    found.config.as_ref()?.data.as_ref()?.get(key)
}

fn stored_string<'a>(snapshot: &'a Snapshot, found: &'a Official) -> Option<&'a String> {
    let seed = snapshot.cluster.spec.as_ref().ok().and_then(|spec| spec.seed_connection_string.as_ref());
    let places = [snapshot.cluster.status.connection_string.as_ref(), in_config(found, CLUSTER_FILE_KEY), seed];
    places.into_iter().flatten().find(|text| !text.is_empty())
}

pub fn survey(snapshot: &Snapshot, desired: &Desired, found: &Official) -> Result<Record, Vec<Problem>> {
    let mut survey = Survey { snapshot, desired, found, record: first(snapshot, desired), obstacles: Vec::new() };
    survey.check_state();
    survey.list_members();
    match stored_string(snapshot, found).map_or("", String::as_str).parse() {
        Ok(string) => survey.take_connection_string(string),
        Err(cause) => {
            survey.obstacle("status.connectionString", cause, "Restore it from a pod's /var/fdb/data/fdb.cluster.")
        }
    }
    survey.keep_zones();
    survey.keep_user();
    survey.check_names();
    ports::note_usual(desired, &mut survey.record);
    let Survey { mut record, obstacles, .. } = survey;
    // A take-over that lost its record midway has marked some claims already.
    if let Some(id) = found.claims.values().find_map(|claim| label(&claim.metadata, CLUSTER_ID_LABEL)) {
        record.cluster_id = id.into();
    }
    (record.phase, record.takeover, record.awaits_restore) = (Phase::Configured, Some(Takeover::Marking), false);
    if obstacles.is_empty() { Ok(record) } else { Err(obstacles) }
}

struct Survey<'a> {
    snapshot: &'a Snapshot,
    desired: &'a Desired,
    found: &'a Official,
    record: Record,
    obstacles: Vec<Problem>,
}

impl Survey<'_> {
    fn obstacle(&mut self, field: &str, cause: impl std::fmt::Display, help: &str) {
        self.obstacles.push(Problem::new(Step::TakeOver, Reason::CannotTakeOver, cause).field(field).help(help));
    }

    fn check_state(&mut self) {
        let (cluster, version) = (&self.snapshot.cluster, self.desired.version.to_string());
        let errors = cluster.spec_problems.iter().filter(|problem| problem.is_error());
        for field in errors.filter_map(|problem| problem.field.as_ref()) {
            self.obstacle(field, "this operator cannot run it", "Have the official operator change it first.");
        }
        if cluster.status.connection_string.is_some() && cluster.status.configured != Some(true) {
            self.obstacle("status.configured", "the database has not been created yet", LET_IT_FINISH);
        }
        let running = cluster.status.running_version.as_ref().or(in_config(self.found, RUNNING_VERSION_KEY));
        if let Some(running) = running.filter(|running| **running != version) {
            self.obstacle("spec.version", format!("the move from {running} is under way"), LET_IT_FINISH);
        }
        let family = self.record.ip_family.map_or(0, IpFamily::number).to_string();
        let is_moving = |pod: &Pod| annotation(&pod.metadata, IP_FAMILY_ANNOTATION).is_some_and(|own| own != family);
        if self.found.pods.values().any(is_moving) {
            self.obstacle("spec.routing.podIPFamily", "the move to it is under way", LET_IT_FINISH);
        }
        let is_isolated = |(_, pod): &(_, &Pod)| {
            annotation(&pod.metadata, ISOLATE_ANNOTATION).is_some_and(|value| value.starts_with(['1', 't', 'T']))
        };
        let isolated = list(self.found.pods.iter().filter(is_isolated).map(|(name, _)| name));
        if !isolated.is_empty() {
            let help = format!("Remove their annotation {ISOLATE_ANNOTATION}; they would be recreated.");
            self.obstacle("status.processGroups", format!("{isolated} are isolated for debugging"), &help);
        }
    }

    fn check_names(&mut self) {
        let names = self.snapshot.names();
        let claims = self.found.claims.keys().filter_map(|claim| claim.strip_suffix("-data"));
        let pods = BTreeSet::from_iter(self.found.pods.keys().map(String::as_str).chain(claims));
        let long =
            list(pods.into_iter().filter(|pod| pod.len() > MAX_LABEL_BYTES && names.member_of_pod(pod).is_some()));
        if !long.is_empty() {
            let cause = format!("{long} have names of over {MAX_LABEL_BYTES} characters, which no host can have");
            self.obstacle("metadata.name", cause, "Move the database to a resource with a shorter name.");
        }
    }

    fn list_members(&mut self) {
        let (names, status) = (self.snapshot.names(), &self.snapshot.cluster.status);
        let of_pods = self.found.pods.keys().filter_map(|pod| names.member_of_pod(pod));
        let of_claims = self.found.claims.keys().filter_map(|claim| names.member_of_claim(claim));
        let mut places = BTreeMap::from_iter(of_pods.chain(of_claims).map(|place| (place, None)));
        let mut strangers = Vec::new();
        for group in status.process_groups.iter().flatten() {
            let id = group.process_group_id.as_deref().unwrap_or_default();
            match self.record.parse_id(id) {
                Some(place) => drop(places.insert(place, group.removal_timestamp.as_ref().map(|time| time.0))),
                None => strangers.push(id),
            }
        }
        if !strangers.is_empty() {
            let cause =
                format!("{} have another ID prefix, or a class that this operator does not run", list(strangers));
            self.obstacle("status.processGroups", cause, "Have the official operator remove them first.");
        }
        for ((class, index), leaving_since) in places {
            let member =
                self.member(MemberRecord::new(class, index, self.desired.servers_per_pod(class)), leaving_since);
            self.record.members.push(member);
        }
        // An ID that is listed for removal was once a member's, so its index is not given again.
        let spec = &self.desired.spec;
        let listed =
            spec.process_groups_to_remove.iter().chain(&spec.process_groups_to_remove_without_exclusion).flatten();
        let mut used: Vec<_> = listed.filter_map(|id| self.record.parse_id(id)).collect();
        used.extend(self.record.members.iter().map(|member| (member.class, member.index)));
        used.sort();
        self.record.last_index = used.into_iter().collect();
    }

    fn member(&self, bare: MemberRecord, leaving_since: Option<jiff::Timestamp>) -> MemberRecord {
        let pod_name = bare.pod_name(self.snapshot.names());
        let (pod, has_claim) = (self.found.pods.get(&pod_name), self.found.claims.contains_key(&claim_name(&pod_name)));
        let mut image_types = self.snapshot.cluster.status.image_types.iter().flatten();
        let may_be_split =
            self.desired.spec.image_type == Some(ImageType::Split) || image_types.any(|kind| kind == "split");
        let is_split = pod.map_or(may_be_split, |pod| !official::is_unified(pod));
        // A pending removal becomes a scale-down, so the member goes only if its class has enough without it.
        let stage = if pod.is_some() || has_claim { Stage::Marked } else { Stage::Released(self.snapshot.now) };
        let service_ip = match pod {
            Some(pod) => annotation(&pod.metadata, PUBLIC_IP_ANNOTATION).and_then(|ip| ip.parse().ok()),
            None => self.found.services.get(&pod_name).and_then(service::address),
        };
        MemberRecord {
            has_service: service_ip.is_some(),
            service_ip,
            servers: pod.map_or(bare.servers, |pod| official::servers_in(pod, bare.class)),
            has_volume: bare.class.is_stateful(),
            has_joined: true,
            removal: leaving_since.map(|since| Removal { cause: Cause::ScaledDown, since, stage }),
            origin: Some(if is_split { Origin::Split } else { Origin::Unified }),
            ..bare
        }
    }

    fn take_connection_string(&mut self, string: ConnectionString) {
        let names = self.snapshot.names();
        let domain_of = |host: &str| {
            let pods = self.record.members.iter().map(|member| member.pod_name(names));
            let mut prefixes = pods.flat_map(|pod| [names.dns_name(&pod, ""), names.service_dns_name(&pod, "")]);
            prefixes.find_map(|prefix| host.strip_prefix(&prefix).map(String::from))
        };
        let domains: Option<Vec<String>> = string.coordinators.iter().map(|one| domain_of(&one.host)).collect();
        match domains.as_deref() {
            // Sites may have the same names under other domains, so only the official operator's own rule tells.
            _ if self.desired.is_site() && !string.has_addresses() => {
                self.record.dns_domain = self.desired.dns_domain.as_deref().unwrap_or("cluster.local").into()
            }
            Some([domain, others @ ..]) if others.iter().all(|other| other == domain) => {
                self.record.dns_domain.clone_from(domain)
            }
            _ if let Some(addresses) = self.owners(&string) => self.record.addresses = addresses,
            _ => {
                let cause = "not every coordinator is a pod of this resource";
                self.obstacle("status.connectionString", cause, LET_IT_FINISH);
            }
        }
        self.keep_tls_mode(&string);
        self.record.connection_string = Some(string);
    }

    /// The pod that has each coordinator's address. `None` unless every coordinator is named by a member's address.
    fn owners(&self, string: &ConnectionString) -> Option<BTreeMap<IpAddr, String>> {
        let owner = |ip| {
            self.record.members.iter().find_map(|member| {
                let name = member.pod_name(self.snapshot.names());
                let own = member.service_ip.or_else(|| ip_in(self.found.pods.get(&name)?, self.record.ip_family));
                (own == Some(ip)).then_some((ip, name))
            })
        };
        string.coordinators.iter().map(|one| owner(one.ip()?)).collect()
    }

    fn keep_tls_mode(&mut self, string: &ConnectionString) {
        let enabled = self.desired.tls.enabled == Some(true);
        let required = self.snapshot.cluster.status.required_addresses.clone().unwrap_or_default();
        if string.coordinators.iter().any(|one| one.tls != enabled)
            || [required.tls, required.non_tls] == [Some(true); 2]
        {
            let cause = "a move between plain text and TLS is under way";
            self.obstacle("spec.mainContainer.enableTls", cause, LET_IT_FINISH);
        } else if enabled && self.record.tls.source != TlsSource::HandWired {
            self.obstacle(
                "spec.processes",
                "the pods' TLS files must be named by FDB_TLS_* in the env of container foundationdb, with no source in spec.tls",
                "The source can be changed after the take-over.",
            );
        }
        (self.record.tls.enabled, self.record.tls.transport.listeners) = (enabled, Listeners::only(enabled));
    }

    /// Pods that OpenShift gave no user have run as the image's, which owns their files.
    fn keep_user(&mut self) {
        let has_user = |spec: &PodSpec| {
            let of_containers = spec.containers.iter().filter_map(|one| one.security_context.as_ref()?.run_as_user);
            of_containers.chain(spec.security_context.as_ref().and_then(|pod| pod.run_as_user)).next().is_some()
        };
        if !self.found.pods.values().flat_map(|pod| &pod.spec).all(has_user) {
            self.record.home.iter_mut().for_each(|home| home.user_ids = None);
        }
    }

    fn keep_zones(&mut self) {
        let desired = self.desired;

        if desired.has_value_from() {
            return;
        }
        let key = desired.fault_domain_key.as_str();
        // With the official operator, `faultDomain.key` alone only spreads the pods, and each node is still a zone.
        if ![HOSTNAME_KEY, NO_FAULT_DOMAIN_KEY, SITE_ZONE_KEY].contains(&key) {
            self.record.nodes_are_zones_under = Some(desired.zone_digest.clone());
        }
        let would_move = |(name, pod): &(&String, &Pod)| {
            let zone =
                site_zone(&desired.spec).or(if key == NO_FAULT_DOMAIN_KEY { Some(name) } else { node_name(pod) });
            official::launch_variable(pod, "FDB_ZONE_ID").is_some_and(|was| Some(was.as_str()) != zone)
        };
        let moving = list(self.found.pods.iter().filter(would_move).map(|(name, _)| name));
        if !moving.is_empty() {
            self.obstacle("spec.faultDomain", format!("{moving} are not in the zones that it gives"), LET_IT_FINISH);
        }
    }
}
