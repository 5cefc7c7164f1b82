//! Turns changes to backups, restores and their inputs into passes.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::{FutureExt, StreamExt};
use kube::Api;
use kube::api::DynamicObject;
use kube::runtime::controller::Action;
use kube::runtime::reflector::{ObjectRef, Store, store::Writer};
use kube::runtime::watcher::{self, Event};
use kube::runtime::{Controller, WatchStreamExt, predicates};

use super::context::{Context, Input};
use super::controller::watch;
use crate::backup::job::{JobId, Kind};
use crate::backup::reconcile::reconcile;
use crate::cluster::journal::Journal;

/// What is kept of jobs between passes. None of it is progress.
#[derive(Default)]
pub struct Jobs {
    tracked: Mutex<BTreeMap<JobId, Tracked>>,
    /// One for each kind.
    stores: Mutex<Vec<Store<DynamicObject>>>,
}

struct Tracked {
    journal: Arc<tokio::sync::Mutex<Journal>>,
    inputs: BTreeSet<Input>,
    wake: UnboundedSender<JobId>,
}

impl Jobs {
    fn tracked(&self) -> MutexGuard<'_, BTreeMap<JobId, Tracked>> {
        self.tracked.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stores(&self) -> MutexGuard<'_, Vec<Store<DynamicObject>>> {
        self.stores.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn watched(&self) -> Vec<Arc<DynamicObject>> {
        self.stores().iter().flat_map(Store::state).collect()
    }

    pub fn note_input(&self, id: &JobId, input: Input) {
        if let Some(tracked) = self.tracked().get_mut(id) {
            tracked.inputs.insert(input);
        }
    }

    pub(super) fn wake_readers_of(&self, input: &Input) {
        for (id, tracked) in self.tracked().iter().filter(|(_, tracked)| tracked.inputs.contains(input)) {
            // It fails only while shutting down.
            let _ = tracked.wake.unbounded_send(id.clone());
        }
    }
}

/// Runs until it is dropped. Its watch fails until the CRD is installed, which costs the clusters nothing.
pub async fn run(context: Arc<Context>, kind: Kind, namespace: Option<String>, selector: String) {
    let (client, resource) = (context.client.clone(), kind.resource());
    let api: Api<DynamicObject> = match &namespace {
        None => Api::all_with(client, &resource),
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
    };
    let (writer, (wake, woken)) = (Writer::new(resource.clone()), unbounded::<JobId>());
    let reference = move |id: &JobId| ObjectRef::new_with(&id.name, kind.resource()).within(&id.namespace);
    let (store, known, tidy) = (writer.as_reader(), writer.as_reader(), context.clone());
    context.jobs.stores().push(writer.as_reader());
    let jobs = watch(api, watcher::Config::default().labels(&selector), true)
        .reflect(writer)
        .inspect(move |event| {
            if matches!(event, Ok(Event::Delete(_) | Event::InitDone)) {
                forget(&tidy, |id| id.kind == kind && known.get(&reference(id)).is_none());
            }
        })
        .applied_objects()
        .predicate_filter(predicates::generation, Default::default());
    let pass = move |object: Arc<DynamicObject>, context: Arc<Context>| {
        let id = JobId::of(kind, &object.metadata);
        let new = || Tracked { journal: Arc::default(), inputs: BTreeSet::new(), wake: wake.clone() };
        let journal = context.jobs.tracked().entry(id.clone()).or_insert_with(new).journal.clone();
        async move {
            let next = reconcile(&context, &id, &mut *journal.lock().await).await;
            if next.is_none() {
                forget(&context, |other| *other == id);
            }
            Ok::<_, Infallible>(next.map_or_else(Action::await_change, Action::requeue))
        }
        .boxed()
    };
    Controller::for_stream_with(jobs, store, resource)
        .reconcile_on(woken.map(move |id| reference(&id)))
        .run(pass, |_, _, _| Action::await_change(), context)
        .for_each(|_| async {})
        .await;
}

fn forget(context: &Context, is_gone: impl Fn(&JobId) -> bool) {
    context.jobs.tracked().retain(|id, _| !is_gone(id));
    context.metrics.jobs.retain(|id| !is_gone(id));
}
