//! The API server, the scheduler, the kubelets and the garbage collector.
//!
//! A template says what goes wrong with it: any `nodeSelector`, `dnsPolicy: Default`, the image tag or storage class `missing`, and the
//! variable `CRASH`. Claims of the class `expandable` can grow.

use std::rc::Rc;

use fdb_operator::cluster::action::{Verb, Write};
use serde_json::{Value, json};

use super::agent::Agent;
use super::world::{CLAIM, CLUSTER, Fault, World};

/// After this long on a lost node, a pod is evicted.
const EVICTION_SECONDS: i64 = 300;

pub fn is_ending(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn member_of(pod_or_claim: &str) -> &str {
    pod_or_claim["db-".len()..].trim_end_matches("-data")
}

impl World {
    pub fn store(&mut self, kind: &str, name: &str, mut object: Value) {
        self.versions += 1;
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = json!(self.versions.to_string());
        if metadata["uid"].is_null() {
            metadata["uid"] = json!(format!("uid-{}", self.versions));
            metadata["creationTimestamp"] = json!(format!("{:.0}", self.now));
        }
        self.objects.insert((kind.into(), name.into()), Rc::new(object));
    }

    pub fn merge(&mut self, kind: &str, name: &str, patch: &Value) {
        let stored = self.object(kind, name).unwrap();
        let mut patched = stored.clone();
        json_patch::merge(&mut patched, patch);
        if patched != *stored {
            self.store(kind, name, patched);
        }
    }

    pub fn remove(&mut self, kind: &str, name: &str) {
        self.objects.remove(&(kind.into(), name.into()));
        if kind == CLAIM {
            self.volumes.remove(name);
            self.database.lose_volume(member_of(name));
        }
    }

    /// Pods, claims and the resource linger until they may go.
    pub fn delete(&mut self, kind: &str, name: &str) {
        match self.object(kind, name) {
            Some(object) if is_ending(object) => {}
            Some(_) if ["Pod", CLAIM, CLUSTER].contains(&kind) => {
                self.merge(kind, name, &json!({"metadata": {"deletionTimestamp": format!("{:.0}", self.now)}}));
            }
            _ => self.remove(kind, name),
        }
    }

    /// Returns whether it took effect.
    pub fn write(&mut self, write: &Write) -> bool {
        let (kind, name) = (write.resource.kind.as_str(), write.name.as_str());
        let stored = self.object(kind, name);
        let agrees = |field| {
            write.body["metadata"][field].is_null()
                || stored.is_some_and(|stored| stored["metadata"][field] == write.body["metadata"][field])
        };
        if !agrees("uid") || !agrees("resourceVersion") || stored.is_some() == (write.verb == Verb::Create) {
            return false;
        }
        self.check_write(write);
        match write.verb {
            Verb::Create | Verb::Replace => self.store(kind, name, write.body.clone()),
            Verb::Patch | Verb::PatchStatus => self.merge(kind, name, &write.body),
            Verb::Delete => self.delete(kind, name),
        }
        true
    }

    /// As the eviction API: returns whether the budget allowed it.
    pub fn evict(&mut self, pod: &str) -> bool {
        let is_ready = |member: &str| {
            let name = format!("db-{member}");
            self.object("Pod", &name).is_some_and(|pod| {
                !is_ending(pod) && pod["status"]["conditions"][0] == json!({"type": "Ready", "status": "True"})
            })
        };
        let allowed = self.object("PodDisruptionBudget", "db").is_none_or(|budget| {
            let guarded = budget["spec"]["selector"]["matchExpressions"][0]["values"].as_array().unwrap();
            let ready = guarded.iter().filter(|member| is_ready(member.as_str().unwrap())).count() as u64;
            !guarded.contains(&json!(member_of(pod)))
                || !is_ready(member_of(pod))
                || ready > budget["spec"]["minAvailable"].as_u64().unwrap()
        });
        if allowed {
            self.delete("Pod", pod);
        }
        allowed
    }

    pub fn run_kubernetes(&mut self) {
        self.collect_garbage();
        let pods: Vec<(String, Rc<Value>)> =
            self.of_kind("Pod").map(|(name, pod)| (name.clone(), pod.clone())).collect();
        self.agents.retain(|name, agent| {
            pods.iter().any(|(pod_name, pod)| pod_name == name && pod["metadata"]["uid"] == agent.pod_uid)
        });
        for (name, pod) in pods {
            self.run_kubelet(&name, &pod);
        }
        let claims: Vec<(String, Rc<Value>)> =
            self.of_kind(CLAIM).map(|(name, claim)| (name.clone(), claim.clone())).collect();
        for (name, claim) in claims {
            let size = &claim["spec"]["resources"]["requests"]["storage"];
            if is_ending(&claim) && self.object("Pod", name.trim_end_matches("-data")).is_none() {
                self.remove(CLAIM, &name);
            } else if self.volumes.contains_key(&name) && claim["status"]["capacity"]["storage"] != *size {
                assert!(
                    claim["status"].is_null() || claim["spec"]["storageClassName"] == "expandable",
                    "{name} cannot grow"
                );
                self.merge(
                    CLAIM,
                    &name,
                    &json!({"spec": {"volumeName": name}, "status": {"capacity": {"storage": size}}}),
                );
            }
        }
    }

    fn collect_garbage(&mut self) {
        let cluster = self.object(CLUSTER, "db");
        if cluster.is_some_and(|cluster| is_ending(cluster) && cluster["metadata"]["finalizers"][0].is_null()) {
            self.remove(CLUSTER, "db");
        }
        let owner = self.object(CLUSTER, "db").map(|cluster| &cluster["metadata"]["uid"]);
        let is_orphan =
            |object: &Value| object["metadata"]["ownerReferences"][0].get("uid").is_some_and(|uid| Some(uid) != owner);
        let orphans: Vec<(String, String)> =
            self.objects.iter().filter(|(_, object)| is_orphan(object)).map(|(key, _)| key.clone()).collect();
        orphans.iter().for_each(|(kind, name)| self.delete(kind, name));
    }

    fn run_kubelet(&mut self, name: &str, pod: &Value) {
        let (fault, created) = (self.faults.get(name).copied(), &pod["metadata"]["creationTimestamp"]);
        let (node, container) = (pod["spec"]["nodeName"].as_str(), &pod["spec"]["containers"][0]);
        let age = self.seconds_since(created.as_str().unwrap().parse().unwrap());
        let ready =
            |holds: bool| json!({"conditions": [{"type": "Ready", "status": if holds { "True" } else { "False" }}]});
        let status = if let Some(lost) =
            node.and_then(|node| self.lost_nodes.get(node)).map(|since| self.seconds_since(*since))
        {
            if lost >= EVICTION_SECONDS {
                self.delete("Pod", name);
            }
            if lost >= 40 { ready(false) } else { json!({}) }
        } else if is_ending(pod) {
            self.agents.remove(name);
            return self.remove("Pod", name);
        } else if let Some(agent) = self.agents.get_mut(name) {
            let crashes = container["env"][0]["name"] == "CRASH";
            agent.advance(self.now, if crashes { Some(Fault::Crashing) } else { fault }, self.dns_is_down);
            ready(agent.report.is_ready())
        } else if fault == Some(Fault::RejectedByKubelet) || pod["status"]["phase"] == "Failed" {
            json!({"phase": "Failed", "reason": "OutOfcpu"})
        } else if node.is_none() {
            match self.schedule(name, pod).filter(|_| fault != Some(Fault::Unschedulable)) {
                Some(node) => {
                    if self.object(CLAIM, &format!("{name}-data")).is_some() {
                        self.volumes.insert(format!("{name}-data"), node.clone());
                    }
                    return self.merge(
                        "Pod",
                        name,
                        &json!({"spec": {"nodeName": node}, "status": {"conditions": null}}),
                    );
                }
                None => {
                    json!({"conditions": [{"type": "PodScheduled", "status": "False", "lastTransitionTime": created}]})
                }
            }
        } else if container["image"].as_str().unwrap().ends_with(":missing") {
            let state = json!({"waiting": {"reason": "ImagePullBackOff"}});
            json!({"containerStatuses": [{"name": "foundationdb", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state}]})
        } else if age >= if let Some(Fault::Slow(seconds)) = fault { seconds } else { 2 } {
            let ip = std::net::Ipv4Addr::from((10 << 24) + self.versions as u32);
            self.agents.insert(name.into(), Agent::boot(pod, ip));
            json!({"phase": "Running", "podIP": ip, "startTime": created})
        } else {
            return;
        };
        if status.as_object().unwrap().iter().any(|(key, value)| pod["status"][key] != *value) {
            self.merge("Pod", name, &json!({"status": status}));
        }
    }

    /// To its volume's node, or else away from the pods of its class, and then from those with volumes.
    fn schedule(&self, name: &str, pod: &Value) -> Option<String> {
        let claim_name = format!("{name}-data");
        let needs_claim = pod["spec"]["volumes"][0].get("persistentVolumeClaim").is_some();
        let has_claim = self
            .object(CLAIM, &claim_name)
            .is_some_and(|claim| !is_ending(claim) && claim["spec"]["storageClassName"] != "missing");
        if !pod["spec"]["nodeSelector"].is_null() || needs_claim && !has_claim {
            return None;
        }
        let class = |pod: &Value| pod["metadata"]["labels"]["foundationdb.org/managed-class"].clone();
        let crowd = |node: &String| {
            let neighbours = || self.of_kind("Pod").filter(|(_, other)| other["spec"]["nodeName"] == *node);
            let count = |classes: &[Value]| neighbours().filter(|(_, other)| classes.contains(&class(other))).count();
            5 * count(&[class(pod)]) + count(&[json!("storage"), json!("log")])
        };
        let nodes: Vec<String> = match self.volumes.get(&claim_name) {
            Some(node) => vec![node.clone()],
            None if self.nodes == 0 => vec![member_of(name).into()],
            None => (1..=self.nodes)
                .map(|number| format!("n{number}"))
                .filter(|node| !self.tainted_nodes.contains(node))
                .collect(),
        };
        nodes.into_iter().filter(|node| !self.lost_nodes.contains_key(node)).min_by_key(crowd)
    }
}
