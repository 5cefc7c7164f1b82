//! Every member's pod, from the watch. They are kept as JSON, which takes a tenth of the memory.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::watcher::Event;
use tokio::sync::watch;

use crate::cluster::member;
use crate::cluster::names::{CLUSTER_LABEL, Names, label};
use crate::reconcile::lock;

#[derive(Default)]
pub struct PodCache {
    lists: Mutex<Lists>,
    is_filled: watch::Sender<bool>,
}

#[derive(Default)]
struct Lists {
    current: Pods,
    /// Filled while the watch lists all pods afresh. It replaces `current` once the list is complete.
    next: Pods,
}

/// By namespace and name.
type Pods = BTreeMap<(String, String), Kept>;

struct Kept {
    cluster: Box<str>,
    /// The pod's IP address, unless the pod is being deleted or has finished.
    address: Option<IpAddr>,
    json: Arc<str>,
}

fn key(pod: &Pod) -> (String, String) {
    (pod.namespace().unwrap_or_default(), pod.name_any())
}

/// Returns whether the pod's address has appeared, changed or gone.
fn insert(pods: &mut Pods, pod: &Pod) -> bool {
    let cluster = label(&pod.metadata, CLUSTER_LABEL).unwrap_or_default().into();
    let address = member::ip_in(pod, None).filter(|_| member::is_live(pod));
    let json = serde_json::to_string(&member::essentials(pod)).unwrap_or_default().into();
    pods.insert(key(pod), Kept { cluster, address, json }).and_then(|earlier| earlier.address) != address
}

/// Frees spare capacity: parsing leaves room for four items in each list, and a container takes kilobytes.
fn shrunk(mut pod: Pod) -> Pod {
    if let Some(spec) = &mut pod.spec {
        spec.init_containers.iter_mut().chain([&mut spec.containers]).for_each(Vec::shrink_to_fit);
    }
    if let Some(status) = &mut pod.status {
        status.init_container_statuses.iter_mut().chain(&mut status.container_statuses).for_each(Vec::shrink_to_fit);
    }
    pod
}

impl PodCache {
    /// Applies a watch event. Returns whether the pod's cluster should be reconciled at once.
    pub fn follow(&self, event: &Event<Pod>) -> bool {
        let mut lists = lock(&self.lists);
        match event {
            Event::Apply(pod) => return insert(&mut lists.current, pod),
            Event::Delete(pod) => drop(lists.current.remove(&key(pod))),
            Event::Init => lists.next.clear(),
            Event::InitApply(pod) => _ = insert(&mut lists.next, pod),
            Event::InitDone => {
                lists.current = std::mem::take(&mut lists.next);
                self.is_filled.send_replace(true);
            }
        }
        true
    }

    pub async fn filled(&self) {
        let _ = self.is_filled.subscribe().wait_for(|is_filled| *is_filled).await;
    }

    /// One cluster's pods, by name.
    pub fn of(&self, names: &Names) -> BTreeMap<String, Pod> {
        let texts = Vec::from_iter(
            (lock(&self.lists).current.range((names.namespace.clone(), String::new())..))
                .take_while(|((namespace, _), _)| *namespace == names.namespace)
                .filter(|(_, kept)| *kept.cluster == names.cluster)
                .map(|(_, kept)| kept.json.clone()),
        );
        let pods = texts.iter().flat_map(|json| serde_json::from_str(json)).map(shrunk);
        pods.filter(|pod| names.owns(&pod.metadata)).map(|pod| (pod.name_any(), pod)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(namespace: &str, name: &str, cluster: &str) -> Pod {
        let metadata = serde_json::json!({"namespace": namespace, "name": name, "labels": {CLUSTER_LABEL: cluster}});
        Pod { metadata: serde_json::from_value(metadata).unwrap(), ..Pod::default() }
    }

    #[test]
    fn only_a_change_of_address_and_the_end_are_urgent() {
        let cache = PodCache::default();
        let with = |status| Pod { status: serde_json::from_value(status).unwrap(), ..pod("b", "1", "db") };
        let statuses = [
            ("Pending", None),
            ("Pending", Some("10.0.0.1")),
            ("Running", Some("10.0.0.1")),
            ("Failed", Some("10.0.0.1")),
        ];
        let urgent = statuses
            .map(|(phase, ip)| cache.follow(&Event::Apply(with(serde_json::json!({"phase": phase, "podIP": ip})))));
        assert_eq!(urgent, [false, true, false, true]);
        assert!(cache.follow(&Event::Delete(pod("b", "1", "db"))));
    }

    #[test]
    fn a_cluster_has_its_own_pods_and_keeps_them_until_a_new_list_is_whole() {
        let (cache, names) = (PodCache::default(), Names { namespace: "b".into(), cluster: "db".into() });
        let after = |events: Vec<Event<Pod>>| {
            events.iter().for_each(|event| _ = cache.follow(event));
            Vec::from_iter(cache.of(&names).into_keys())
        };
        let pods = [
            ("a", "x", "db"),
            ("b", "1", "db"),
            ("b", "2", "db"),
            ("b", "3", "db"),
            ("b", "y", "other"),
            ("c", "z", "db"),
        ];
        assert_eq!(after(pods.map(|(a, b, c)| Event::Apply(pod(a, b, c))).into()), ["1", "2", "3"]);
        assert_eq!(after(vec![Event::Apply(pod("b", "2", "other")), Event::Delete(pod("b", "3", "db"))]), ["1"]);
        assert_eq!(after(vec![Event::Init, Event::InitApply(pod("b", "4", "db"))]), ["1"]);
        assert_eq!(after(vec![Event::InitDone]), ["4"]);
    }
}
