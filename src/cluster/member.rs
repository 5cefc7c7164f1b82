//! A member (a process group) as the record lists it, joined with its pod, its claim and its agent's report.

use std::cmp::Reverse;
use std::net::IpAddr;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    Container, ContainerStatus, EnvVar, PersistentVolumeClaim, Pod, PodCondition, PodSpec, ResourceRequirements,
};

use super::desired::MountedTls;
use super::names::{INPUTS_ANNOTATION, annotation};
use super::record::{Cause, MemberRecord, Origin, Record, Removal, Stage};
use super::resources::pod::MAIN_CONTAINER;
use super::snapshot::Snapshot;
use crate::fdb::{DatabaseStatus, IpFamily, ProcessClass};
use crate::pod_client::Contact;
use crate::problem::{Problem, Reason};
use crate::protocol::{AGENT_PORT, READINESS_PORT, Report};

#[derive(Clone)]
pub struct Member<'a> {
    pub id: String,
    pub class: ProcessClass,
    pub index: u32,
    pub servers: u16,
    pub has_volume: bool,
    pub has_joined: bool,
    pub removal: Option<Removal>,
    pub origin: Option<Origin>,
    pub has_service: bool,
    pub service_ip: Option<IpAddr>,
    pub tries_template: bool,
    /// What is added to each of its ports.
    pub port_offset: u16,
    /// Its pod may be on its node's network, if the template asks for that.
    pub may_use_host_network: bool,
    /// The address that its processes advertise: its Service's if it has one, or else its pod's.
    pub ip: Option<IpAddr>,
    /// The DNS name that resolves to `ip`.
    pub host: String,
    pub pod_name: String,
    pub pod: Option<&'a Pod>,
    pub claim: Option<&'a PersistentVolumeClaim>,
    pub contact: Option<&'a Contact>,
}

/// The record's members in start order: the highest index first, and equal indexes by class name.
pub fn members<'a>(snapshot: &'a Snapshot, record: &Record) -> Vec<Member<'a>> {
    let mut sorted: Vec<&MemberRecord> = record.members.iter().collect();
    sorted.sort_by_key(|member| (Reverse(member.index), member.class));
    (sorted.into_iter())
        .map(|member| {
            let pod_name = member.pod_name(snapshot.names());
            let pod = snapshot.pods.get(&pod_name);
            Member {
                id: record.member_id(member),
                class: member.class,
                servers: member.servers,
                has_volume: member.has_volume,
                index: member.index,
                has_joined: member.has_joined,
                removal: member.removal,
                origin: member.origin,
                has_service: member.has_service,
                service_ip: member.service_ip,
                tries_template: member.tries_template,
                port_offset: member.port_offset.unwrap_or(0),
                may_use_host_network: member.port_offset.is_some() || record.home.is_none(),
                ip: if member.has_service {
                    member.service_ip
                } else {
                    pod.and_then(|pod| ip_in(pod, record.ip_family))
                },
                host: match member.has_service {
                    true => snapshot.names().service_dns_name(&pod_name, &record.dns_domain),
                    false => record.pod_dns_name(snapshot.names(), &pod_name),
                },
                pod,
                claim: snapshot.claims.get(&claim_name(&pod_name)),
                contact: snapshot.agents.get(&pod_name).filter(|_| pod.is_some_and(is_live)),
                pod_name,
            }
        })
        .collect()
}

/// Strips a pod down to what the planner reads, to save memory. An annotation has a digest of the rest of the spec.
pub fn essentials(pod: &Pod) -> Pod {
    let Some(spec) = pod.spec.as_ref().filter(|_| annotation(&pod.metadata, INPUTS_ANNOTATION).is_some()) else {
        return pod.clone();
    };
    // A hand-wired pod says where its TLS files are, even once the spec no longer does.
    let is_hand_wired = MountedTls::of_pods([pod]).iter().any(|mounted| !mounted.secrets().is_empty());
    if is_hand_wired || super::resources::pod::has_stray_data(pod) {
        return pod.clone();
    }
    let is_read =
        |variable: &&EnvVar| variable.name == "FDB_INSTANCE_ID" || variable.name.ends_with("_SERVERS_PER_POD");
    let brief = |containers: &Vec<Container>| {
        Vec::from_iter(containers.iter().map(|container| Container {
            name: container.name.clone(),
            image: container.image.clone(),
            resources: container.resources.as_ref().filter(|_| container.name == MAIN_CONTAINER).map(|all| {
                ResourceRequirements { requests: all.requests.clone().or(all.limits.clone()), ..Default::default() }
            }),
            env: crate::reconcile::listed(container.env.iter().flatten().filter(is_read).cloned()),
            ..Container::default()
        }))
    };
    let spec = PodSpec {
        node_name: spec.node_name.clone(),
        containers: brief(&spec.containers),
        init_containers: spec.init_containers.as_ref().map(brief),
        ..PodSpec::default()
    };
    let mut status = pod.status.clone();
    let lists =
        status.iter_mut().flat_map(|status| [&mut status.init_container_statuses, &mut status.container_statuses]);
    for container in lists.flatten().flatten() {
        (container.volume_mounts, container.resources, container.allocated_resources) = (None, None, None);
    }
    Pod { metadata: pod.metadata.clone(), spec: Some(spec), status }
}

pub fn claim_name(pod_name: &str) -> String {
    [pod_name, "-data"].concat()
}

pub fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
}

/// Neither being deleted nor finished.
pub fn is_live(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none() && !matches!(phase(pod), "Failed" | "Succeeded")
}

fn condition_of<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.iter().flatten().find(|condition| condition.type_ == kind)
}

fn is_ready(pod: &Pod) -> bool {
    condition_of(pod, "Ready").is_some_and(|ready| ready.status == "True")
}

pub fn pod_ip(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.pod_ip.as_deref()
}

/// The pod's address in `family`, or its first address if no family is given.
pub fn ip_in(pod: &Pod, family: Option<IpFamily>) -> Option<IpAddr> {
    let others = pod.status.iter().flat_map(|status| status.pod_ips.iter().flatten()).map(|other| other.ip.as_str());
    let mut all = pod_ip(pod).into_iter().chain(others).filter_map(|ip| ip.parse().ok());
    all.find(|ip| family.is_none_or(|family| family.has(*ip)))
}

pub fn image_of<'a>(pod: &'a Pod, container: &str) -> Option<&'a str> {
    let spec = pod.spec.as_ref()?;
    spec.containers
        .iter()
        .chain(spec.init_containers.iter().flatten())
        .find(|one| one.name == container)?
        .image
        .as_deref()
}

pub fn containers_of(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| status.init_container_statuses.iter().chain(&status.container_statuses).flatten())
}

pub fn node_name(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

impl<'a> Member<'a> {
    pub fn report(&self) -> Option<&'a Report> {
        self.contact?.as_ref().ok()
    }

    /// The port of its process `number`, counted from 1.
    pub fn port(&self, number: u16, tls: bool) -> u16 {
        crate::fdb::port(number, tls).saturating_add(self.port_offset)
    }

    pub fn agent_port(&self) -> u16 {
        AGENT_PORT.saturating_add(self.port_offset)
    }

    /// Every port on which its pod may listen.
    pub fn ports(&self) -> impl Iterator<Item = u16> {
        let of_servers = (1..=self.servers).flat_map(|number| [true, false].map(|tls| self.port(number, tls)));
        [self.agent_port(), READINESS_PORT.saturating_add(self.port_offset)].into_iter().chain(of_servers)
    }

    /// The problem with this reason that the member's agent reports, if any.
    pub fn problem(&self, reason: Reason) -> Option<&'a Problem> {
        self.report()?.problems.iter().find(|problem| problem.reason == reason)
    }

    pub fn live_pod(&self) -> Option<&'a Pod> {
        self.pod.filter(|pod| is_live(pod))
    }

    pub fn pod_condition(&self, kind: &str) -> Option<&'a PodCondition> {
        condition_of(self.live_pod()?, kind)
    }

    /// Whether the kubelet calls the pod Ready. This is the fallback for when the agent does not answer.
    pub fn pod_is_ready(&self) -> bool {
        self.live_pod().is_some_and(is_ready)
    }

    pub fn unschedulable(&self) -> Option<&'a PodCondition> {
        self.pod_condition("PodScheduled").filter(|scheduled| scheduled.status == "False")
    }

    pub fn containers(&self) -> impl Iterator<Item = &'a ContainerStatus> + use<'a> {
        self.live_pod().into_iter().flat_map(containers_of)
    }

    /// Kubernetes keeps such a claim only until the member's pod is deleted.
    pub fn claim_is_being_deleted(&self) -> bool {
        self.claim.is_some_and(|claim| claim.metadata.deletion_timestamp.is_some())
    }

    pub fn main_container_runs(&self) -> bool {
        let runs = |status: &ContainerStatus| status.state.as_ref().is_some_and(|state| state.running.is_some());
        self.containers().any(|status| status.name == MAIN_CONTAINER && runs(status))
    }

    /// Whether the member's pod was created by the official operator, and so has no agent.
    pub fn has_official_pod(&self) -> bool {
        self.origin.is_some() && self.pod.is_some_and(|pod| annotation(&pod.metadata, INPUTS_ANNOTATION).is_none())
    }

    /// Whether the pod runs but its agent is not heard from, so that nothing is known of its processes. A pod that is
    /// being deleted goes on serving while it hands its roles over.
    pub fn is_out_of_sight(&self) -> bool {
        self.report().is_none()
            && self.pod.is_some_and(|pod| phase(pod) == "Running" && (is_live(pod) || is_ready(pod)))
    }

    pub fn has_started(&self) -> bool {
        self.report().map_or_else(|| self.pod_is_ready(), |report| report.start.is_some())
    }

    /// When the last of its processes started.
    pub fn running_since(&self) -> Option<Timestamp> {
        self.report()?.running().map(|running| running.since).max()
    }

    pub fn is_ready(&self) -> bool {
        self.report().is_some_and(Report::is_ready)
    }

    /// Whether the member is ready: by its agent's report, or by the pod's Ready condition if the agent is silent.
    pub fn works(&self) -> bool {
        self.report().map_or_else(|| self.pod_is_ready(), Report::is_ready)
    }

    pub fn stage(&self) -> Option<Stage> {
        self.removal.map(|removal| removal.stage)
    }

    pub fn stays(&self) -> bool {
        matches!(self.stage(), None | Some(Stage::Returning))
    }

    pub fn skips_draining(&self) -> bool {
        self.removal.is_some_and(|removal| removal.cause == Cause::RequestedWithoutExclusion)
    }

    pub fn is_released(&self) -> bool {
        matches!(self.stage(), Some(Stage::Released(_)))
    }

    /// Whether the database lists all of its processes. It does for a while after they have ended.
    pub fn is_listed(&self, status: &DatabaseStatus) -> bool {
        status.processes_of(&self.id).count() >= self.servers.into()
    }

    /// Whether the member is ready, and the database lists its current processes rather than ones that have ended.
    pub fn serves(&self, status: &DatabaseStatus) -> bool {
        if self.has_official_pod() {
            return self.pod_is_ready()
                && self.is_listed(status)
                && status.processes_of(&self.id).all(|listed| listed.ip == self.ip);
        }
        self.is_ready() && self.has_listed_runs(status)
    }

    /// Whether the database lists the current processes. Unlike `serves`, this ignores an earlier failed start.
    pub fn has_listed_runs(&self, status: &DatabaseStatus) -> bool {
        let Some(report) = self.report().filter(|report| report.is_listening()) else { return false };
        let is_listed = |digest: &String| {
            status.processes_of(&self.id).any(|listed| listed.ip == self.ip && listed.command_digest == *digest)
        };
        // Once a process is stable its predecessor is off the list, so the command lines need not match.
        self.is_listed(status) && report.running().all(|running| running.stable || is_listed(&running.command_digest))
    }

    /// Whether each current process has opened its data and joined. Status can show that before it names the member.
    pub fn has_opened_storage(&self, status: &DatabaseStatus) -> bool {
        let is_open = |digest: &String| {
            let mut open = status.processes.iter().filter(|listed| listed.storage_is_open);
            open.any(|listed| listed.ip == self.ip && listed.command_digest == *digest)
        };
        self.report()
            .is_some_and(|report| report.is_ready() && report.running().all(|run| is_open(&run.command_digest)))
    }
}

/// `a, b, c and 4 more`, so that a message about many members stays short.
pub fn list<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 6;
    let names: Vec<T> = names.into_iter().collect();
    let shown = names.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}
