//! What every reconcile shares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::channel::mpsc::UnboundedSender;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::runtime::reflector::Store;
use kube::{Api, Client};
use tokio::sync::{Notify, watch};

use super::metrics::Metrics;
use super::pod_cache::PodCache;
use super::turns::Turns;
use crate::api::FoundationDBCluster;
use crate::cluster::names::Names;
use crate::cluster::reconcile::Memory;
use crate::cluster::snapshot::Settings;
use crate::fdb::admin_pool::AdminPool;
use crate::pod_client::{Agents, OperatorIdentity};
use crate::reconcile::events::{self, Note};
use crate::reconcile::manager::Manager;
use crate::reconcile::{Input, lock};

/// A new pod and its claim change a dozen times, and a reconcile for each would take the CPU that they need to start.
const GATHERING_MINOR_NEWS: Duration = Duration::from_millis(700);

pub struct Context {
    pub client: Client,
    pub settings: Settings,
    /// The name of the operator's pod.
    pub instance: String,
    pub identity: watch::Sender<OperatorIdentity>,
    pub manager: Manager,
    pub admins: AdminPool,
    pub resolver: crate::dns::Resolver,
    pub metrics: Arc<Metrics>,
    /// Tells the other controllers that a watched object has changed, as they share the clusters' watches.
    pub on_input: Box<dyn Fn(&Input) + Send + Sync>,
    pub pods: PodCache,
    pub turns: Turns,
    pub cluster_store: Store<DynamicObject>,
    pub wake: UnboundedSender<Names>,
    pub tracked: Mutex<BTreeMap<Names, Tracked>>,
    pub minor_news_came: Notify,
}

pub struct Tracked {
    memory: Arc<tokio::sync::Mutex<Memory>>,
    inputs: BTreeSet<Input>,
    /// `wake_soon` has been called since the cluster's last reconcile began.
    has_minor_news: bool,
}

/// A reconcile reads its own cluster afresh, so the cache keeps only the key fingerprints, for `is_key_in_use`.
pub fn trim_cluster(cluster: &mut DynamicObject) {
    cluster.data = cluster.data["status"]["tls"]["keyFingerprints"].clone();
}

pub fn cluster_resource() -> ApiResource {
    ApiResource::erase::<FoundationDBCluster>(&())
}

impl Context {
    /// Untyped, so that one resource that does not parse cannot fail a list or a watch.
    pub fn clusters(&self, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &cluster_resource())
    }

    pub fn cluster_count(&self) -> usize {
        lock(&self.tracked).len()
    }

    pub async fn publish(&self, kind: &str, object: &ObjectMeta, notes: Vec<Note>) {
        events::publish(&self.client, &self.instance, kind, object, notes).await;
    }

    /// Whether any cluster's processes hold this user-supplied key. If so, no agent may admit it as the operator's.
    pub fn is_key_in_use(&self, fingerprint: &str) -> bool {
        let holds =
            |cluster: &DynamicObject| cluster.data.as_array().into_iter().flatten().any(|key| key == fingerprint);
        self.cluster_store.find(holds).is_some()
    }

    pub fn note_input(&self, names: &Names, input: Input) {
        if let Some(tracked) = lock(&self.tracked).get_mut(names) {
            tracked.inputs.insert(input);
        }
    }

    pub fn wake(&self, names: Names) {
        // Sending fails only while the operator shuts down.
        let _ = self.wake.unbounded_send(names);
    }

    /// Schedules a reconcile after `GATHERING_MINOR_NEWS`, unless one begins meanwhile anyway.
    pub fn wake_soon(&self, names: Names) {
        match lock(&self.tracked).get_mut(&names) {
            Some(tracked) => tracked.has_minor_news = true,
            None => return self.wake(names),
        }
        self.minor_news_came.notify_one();
    }

    pub async fn pass_on_minor_news(self: Arc<Self>) {
        loop {
            self.minor_news_came.notified().await;
            tokio::time::sleep(GATHERING_MINOR_NEWS).await;
            lock(&self.tracked)
                .iter()
                .filter(|(_, tracked)| tracked.has_minor_news)
                .for_each(|(names, _)| self.wake(names.clone()));
        }
    }

    pub fn wake_readers_of(&self, input: &Input) {
        (self.on_input)(input);
        lock(&self.tracked)
            .iter()
            .filter(|(_, tracked)| tracked.inputs.contains(input))
            .for_each(|(names, _)| self.wake(names.clone()));
    }

    pub fn wake_all(&self) {
        lock(&self.tracked).keys().for_each(|names| self.wake(names.clone()));
    }

    pub fn begin_reconcile(&self, names: &Names) -> Arc<tokio::sync::Mutex<Memory>> {
        let mut tracked = lock(&self.tracked);
        let entry = tracked.entry(names.clone()).or_insert_with(|| {
            let (wake, woken) = (self.wake.clone(), names.clone());
            let agents = Agents::new(move || drop(wake.unbounded_send(woken.clone())));
            self.metrics.follow_figures(names, agents.figures.clone());
            Tracked { memory: Arc::new(Memory::new(agents).into()), inputs: BTreeSet::new(), has_minor_news: false }
        });
        entry.has_minor_news = false;
        entry.memory.clone()
    }

    /// Drops all that is kept for clusters that are gone, their connections to agents included.
    pub fn retain(&self, exists: impl Fn(&Names) -> bool) {
        lock(&self.tracked).retain(|names, _| exists(names));
        self.metrics.retain(exists);
    }
}
