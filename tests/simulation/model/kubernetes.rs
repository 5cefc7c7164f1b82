//! The scheduler, the kubelets, the storage driver, the garbage collector and evictions.
//!
//! A template says what goes wrong with it: any `nodeSelector`, `dnsPolicy: Default`, the image tag or storage class
//! `missing`, and the variable `CRASH`. With a readiness gate a pod is never ready. Claims of the class `expandable` can grow. No image has the patch 999.

use fdb_operator::cluster::member::{claim_name, node_name, phase};
use fdb_operator::cluster::names::{CLASS_LABEL, label};
use fdb_operator::cluster::resources::claim::{is_bound, storage_class};
use fdb_operator::cluster::snapshot::text_entries;
use fdb_operator::protocol::bundle_from;
use k8s_openapi::api::core::v1::{
    ContainerState, ContainerStateWaiting, ContainerStatus, Pod, PodCondition, PodSpec, PodStatus,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ObjectMeta;

use super::agent::{Agent, ONE_RACK};
use super::api::{KINDS, is_ending};
use super::world::{CLUSTER, Fault, World};

/// The name of the Secret, and of the volume, with hand-wired files.
pub const HAND_WIRED: &str = "wired";

/// After this long on a lost node, a pod is not ready; after the second, it is evicted.
const NOT_READY_SECONDS: i64 = 40;
const EVICTION_SECONDS: i64 = 300;

/// Class and index, with no prefix.
pub fn bare(member: &str) -> &str {
    member.rmatch_indices('-').nth(1).map_or(member, |(at, _)| &member[at + 1..])
}

pub fn spec(pod: &Pod) -> &PodSpec {
    pod.spec.as_ref().unwrap()
}

/// Absent if there is no such image.
pub fn version_in(container: &k8s_openapi::api::core::v1::Container) -> Option<fdb_operator::fdb::Version> {
    let tag = container.image.as_ref()?.rsplit_once(':')?.1;
    tag.parse().ok().filter(|_| !tag.ends_with(".999"))
}

/// By its required node affinity, of which only `NotIn` is known.
fn must_avoid(pod: &Pod, node: &str) -> bool {
    let affinity = spec(pod).affinity.iter().flat_map(|affinity| &affinity.node_affinity);
    let required = affinity.flat_map(|affinity| &affinity.required_during_scheduling_ignored_during_execution);
    let terms = required.flat_map(|selector| &selector.node_selector_terms);
    terms.flat_map(|term| term.match_fields.iter().chain(&term.match_expressions).flatten()).any(|rule| {
        let value = if rule.key == "metadata.name" { node } else { ONE_RACK };
        rule.operator == "NotIn" && rule.values.iter().flatten().any(|avoided| avoided == value)
    })
}

fn has_condition(pod: &Pod, kind: &str, holds: bool) -> bool {
    let first = pod.status.as_ref().and_then(|status| status.conditions.as_ref()?.first());
    first.is_some_and(|first| first.type_ == kind && (first.status == "True") == holds)
}

impl World {
    pub fn member_of<'a>(&'a self, pod_or_claim: &'a str) -> &'a str {
        let pod = pod_or_claim.trim_end_matches("-data");
        self.ids.get(pod).map_or(bare(pod), String::as_str)
    }

    /// As the eviction API: returns whether the budget allowed it.
    pub fn evict(&mut self, pod: &str) -> bool {
        let is_ready = |member: &str| {
            let pod = self.objects.pods.get(&format!("db-{}", bare(member)));
            pod.is_some_and(|pod| !is_ending(pod) && has_condition(pod, "Ready", true))
        };
        let allowed = self.objects.budgets.get("db").and_then(|budget| budget.spec.as_ref()).is_none_or(|budget| {
            let guarded = budget.selector.as_ref().unwrap().match_expressions.as_ref().unwrap()[0].values.as_ref();
            let ready = Vec::from_iter(guarded.unwrap().iter().map(String::as_str).filter(|member| is_ready(member)));
            let Some(IntOrString::Int(least)) = budget.min_available else { panic!("it has no least count") };
            let is_free =
                budget.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow") || ready.len() as i32 >= least;
            if ready.contains(&self.member_of(pod)) { ready.len() as i32 > least } else { is_free }
        });
        if allowed {
            self.delete("Pod", pod);
        }
        allowed
    }

    pub fn run_kubernetes(&mut self) {
        self.collect_garbage();
        let pods = &self.objects.pods;
        self.agents
            .retain(|name, agent| pods.get(name).and_then(|pod| pod.metadata.uid.as_ref()) == agent.pod_uid.as_ref());
        for name in Vec::from_iter(self.objects.pods.keys().cloned()) {
            self.run_kubelet(&name);
        }
        self.run_storage_driver();
    }

    fn collect_garbage(&mut self) {
        let has_finalizer = |metadata: &ObjectMeta| metadata.finalizers.iter().flatten().next().is_some();
        if self.objects.clusters.values().any(|cluster| is_ending(cluster) && !has_finalizer(&cluster.metadata)) {
            self.remove(CLUSTER, "db");
        }
        let owner = self.objects.clusters.get("db").and_then(|cluster| cluster.metadata.uid.clone());
        let is_orphan =
            |object: &ObjectMeta| object.owner_references.iter().flatten().any(|own| Some(&own.uid) != owner.as_ref());
        for kind in KINDS {
            self.objects.of(kind).names_where(&is_orphan).iter().for_each(|name| self.delete(kind, name));
        }
    }

    fn set_status(&mut self, name: &str, change: impl FnOnce(&mut PodStatus)) {
        change(self.objects.pods.get_mut(name).unwrap().status.get_or_insert_default());
        self.touch("Pod", name);
    }

    fn set_condition(&mut self, name: &str, kind: &str, holds: bool) {
        let pod = &self.objects.pods[name];
        if !has_condition(pod, kind, holds) {
            let condition = PodCondition {
                type_: kind.into(),
                status: if holds { "True" } else { "False" }.into(),
                last_transition_time: pod.metadata.creation_timestamp.clone(),
                ..PodCondition::default()
            };
            self.set_status(name, |status| status.conditions = Some(vec![condition]));
        }
    }

    fn run_kubelet(&mut self, name: &str) {
        let (pod, fault) = (&self.objects.pods[name], self.faults.get(name).copied());
        let (container, created) = (&spec(pod).containers[0], pod.metadata.creation_timestamp.clone().unwrap());
        if let Some(since) = node_name(pod).and_then(|node| self.lost_nodes.get(node)).copied() {
            if self.seconds_since(since) >= EVICTION_SECONDS {
                self.delete("Pod", name);
            }
            if self.seconds_since(since) >= NOT_READY_SECONDS {
                self.set_condition(name, "Ready", false);
            }
        } else if is_ending(pod) {
            if !self.is_handing_over(name) {
                self.agents.remove(name);
                self.remove("Pod", name);
            }
        } else if let Some(agent) = self.agents.get_mut(name) {
            let crashes = container.env.as_ref().unwrap()[0].name == "CRASH";
            agent.advance(self.now, if crashes { Some(Fault::Crashing) } else { fault }, self.dns_is_down);
            let second = &spec(pod).containers[1];
            let has_failed = second.image != container.image && !agent.stage(version_in(second));
            let (is_ready, has_gate) = (agent.report.is_ready() && !has_failed, spec(pod).readiness_gates.is_some());
            // A gate hides nothing of the containers' own readiness.
            let told = (is_ready && has_gate).then(|| "ContainersReady".to_owned());
            if pod.status.as_ref().is_some_and(|status| status.message != told) {
                self.set_status(name, |status| status.message = told);
            }
            self.set_pull_failure(name, has_failed.then_some(1));
            self.set_condition(name, "Ready", is_ready && !has_gate);
        } else if phase(pod) == "Failed" {
        } else if fault == Some(Fault::RejectedByKubelet) {
            self.set_status(name, |status| {
                (status.phase, status.reason) = (Some("Failed".into()), Some("OutOfcpu".into()))
            });
        } else if node_name(pod).is_none() {
            match self.schedule(name, pod).filter(|_| fault != Some(Fault::Unschedulable)) {
                Some(node) => self.bind(name, node),
                None => self.set_condition(name, "PodScheduled", false),
            }
        } else if version_in(container).is_none() {
            self.set_pull_failure(name, Some(0));
        } else if self.seconds_since(created.0) >= if let Some(Fault::Slow(seconds)) = fault { seconds } else { 2 } {
            let ip = self.next_pod_ip();
            let mut agent =
                Agent::boot(&self.objects.pods[name], ip, self.cluster_files.get(&claim_name(name)).cloned());
            let mut volumes = spec(&self.objects.pods[name]).volumes.iter().flatten();
            let secret = self.objects.secrets.get(HAND_WIRED).filter(|_| volumes.any(|one| one.name == HAND_WIRED));
            agent.mounted = secret.and_then(|secret| bundle_from(&text_entries(secret)));
            if let Some(site) = self.site.as_ref().filter(|site| site.is_one_zone) {
                agent.report.zone.clone_from(&site.name);
            }
            agent.report.volume_version = self.volume_versions.get(&claim_name(name)).copied();
            self.ids.insert(name.into(), agent.report.member.clone());
            self.witness.last_running_nodes.insert(name.into(), agent.node.clone());
            self.agents.insert(name.into(), agent);
            self.set_status(name, |status| {
                (status.phase, status.pod_ip) = (Some("Running".into()), Some(ip.to_string()));
                status.start_time = Some(created);
            });
        }
    }

    /// Of the container at this position, or of none.
    fn set_pull_failure(&mut self, name: &str, position: Option<usize>) {
        let pod = &self.objects.pods[name];
        if pod.status.as_ref().is_some_and(|status| status.container_statuses.is_some()) != position.is_some() {
            let waiting = ContainerStateWaiting { reason: Some("ImagePullBackOff".into()), message: None };
            let state = Some(ContainerState { waiting: Some(waiting), ..ContainerState::default() });
            let failed = position.map(|position| spec(pod).containers[position].name.clone());
            let statuses = failed.map(|name| vec![ContainerStatus { name, state, ..ContainerStatus::default() }]);
            self.set_status(name, |status| status.container_statuses = statuses);
        }
    }

    fn bind(&mut self, name: &str, node: String) {
        self.witness.last_nodes.insert(name.into(), node.clone());
        if self.objects.claims.contains_key(&claim_name(name)) {
            self.provision(&claim_name(name), node.clone());
        }
        self.objects.pods.get_mut(name).unwrap().spec.as_mut().unwrap().node_name = Some(node);
        self.set_status(name, |status| status.conditions = None);
    }

    /// To its volume's node, or else away from the pods of its class, and then from those with volumes.
    fn schedule(&self, name: &str, pod: &Pod) -> Option<String> {
        let needs_claim = spec(pod).volumes.as_ref().unwrap()[0].persistent_volume_claim.is_some();
        let claim = self.objects.claims.get(&claim_name(name));
        let has_claim =
            claim.is_some_and(|claim| !is_ending(claim) && storage_class(claim).is_none_or(|class| class != "missing"));
        let is_released = claim.is_some_and(is_bound) && !self.volumes.contains_key(&claim_name(name));
        if spec(pod).node_selector.is_some() || needs_claim && (!has_claim || is_released) {
            return None;
        }
        let crowd = |node: &String| {
            let neighbours = self.objects.pods.values().filter(|other| node_name(other) == Some(node));
            let weight = |class| {
                5 * usize::from(class == label(&pod.metadata, CLASS_LABEL))
                    + usize::from(matches!(class, Some("storage" | "log")))
            };
            neighbours.map(|other| weight(label(&other.metadata, CLASS_LABEL))).sum::<usize>()
        };
        let nodes: Vec<String> = match self.volumes.get(&claim_name(name)).filter(|_| !self.has_network_volumes) {
            Some(node) => vec![node.clone()],
            None if let Some(site) = &self.site => vec![format!("{}-{}", site.name, bare(name))],
            None if self.nodes == 0 => vec![bare(name).into()],
            None => (1..=self.nodes)
                .map(|number| format!("n{number}"))
                .filter(|node| !self.tainted_nodes.contains(node))
                .collect(),
        };
        let is_open = |node: &String| !self.lost_nodes.contains_key(node) && !self.cordoned_nodes.contains(node);
        let allowed = nodes.into_iter().filter(|node| is_open(node) && !must_avoid(pod, node));
        allowed.min_by_key(|node| (self.favoured_node.as_ref() != Some(node), crowd(node)))
    }
}
