//! Turns changes to backups, restores and their inputs into reconciles.

use std::convert::Infallible;
use std::sync::Arc;

use futures::channel::mpsc::unbounded;
use futures::{FutureExt, StreamExt};
use kube::api::DynamicObject;
use kube::runtime::controller::Action;
use kube::runtime::reflector::{ObjectRef, store::Writer};
use kube::runtime::watcher::{self, Event};
use kube::runtime::{Controller, WatchStreamExt, predicates};

use super::controller::watch;
use crate::backup::job::{JobId, Kind};
use crate::backup::reconcile::reconcile;
use crate::backup::tracking::Jobs;
use crate::cluster::context::Context;
use crate::reconcile::kube_calls::untyped_api_in;

/// Runs until it is dropped. The watch fails until the CRD is installed, which does not affect the clusters.
pub async fn run(
    context: Arc<Context>,
    jobs: Arc<Jobs>,
    (kind, writer): (Kind, Writer<DynamicObject>),
    namespace: Option<String>,
    selector: String,
) {
    let api = untyped_api_in(&context.client, namespace.as_deref(), &kind.resource());
    let (wake, woken) = unbounded::<JobId>();
    let reference = move |id: &JobId| ObjectRef::new_with(&id.name, kind.resource()).within(&id.namespace);
    let (store, known, tidy) = (writer.as_reader(), writer.as_reader(), jobs.clone());
    let changed = watch(api, watcher::Config::default().labels(&selector), true)
        .reflect(writer)
        .inspect(move |event| {
            if matches!(event, Ok(Event::Delete(_) | Event::InitDone)) {
                tidy.forget(|id| id.kind == kind && known.get(&reference(id)).is_none());
            }
        })
        .applied_objects()
        .predicate_filter(predicates::generation, Default::default());
    let run_once = move |object: Arc<DynamicObject>, context: Arc<Context>| {
        let id = JobId::of(kind, &object.metadata);
        let (journal, jobs) = (jobs.begin_reconcile(&id, &wake), jobs.clone());
        async move {
            let next = reconcile(&context, &jobs, &id, &mut *journal.lock().await).await;
            if next.is_none() {
                jobs.forget(|other| *other == id);
            }
            Ok::<_, Infallible>(next.map_or_else(Action::await_change, Action::requeue))
        }
        .boxed()
    };
    Controller::for_stream_with(changed, store, kind.resource())
        .reconcile_on(woken.map(move |id| reference(&id)))
        .run(run_once, |_, _, _| Action::await_change(), context)
        .for_each(|_| async {})
        .await;
}
