//! A cluster as its owner can see it: the resource and its pods.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use miette::{IntoDiagnostic, Result, miette};
use serde_json::{Value, json};

use super::kubectl::{Kubectl, failed};
use crate::api::FoundationDBCluster;
use crate::api::status::ProcessGroup;
use crate::cluster::member::{self, containers_of, list};
use crate::cluster::names::{CLUSTER_LABEL, MEMBER_LABEL, Names, STAGING_ANNOTATION, annotation, label};
use crate::cluster::observe::by_name;
use crate::cluster::resources::pod::MAIN_CONTAINER;
use crate::cluster::snapshot::Cluster;
use crate::fdb::{ProcessClass, Version};
use crate::protocol::layout;
use crate::reconcile::kube_calls::CallError;

#[derive(Debug, clap::Args)]
pub struct Choice {
    /// The FoundationDBCluster. It may be left out where the namespace has only one.
    #[arg(value_name = "CLUSTER")]
    name: Option<String>,
    /// The same, as a flag.
    #[arg(long, short = 'c', value_name = "CLUSTER", conflicts_with = "name")]
    fdb_cluster: Option<String>,
}

impl Choice {
    pub async fn find(&self, kubectl: &Kubectl) -> Result<Seen> {
        Seen::find(kubectl, self.name.as_deref().or(self.fdb_cluster.as_deref())).await
    }
}

pub struct Seen {
    pub cluster: Cluster,
    /// The cluster's pods, by name.
    pub pods: BTreeMap<String, Pod>,
}

/// Lists untyped objects, so that one that does not parse is still seen. With no namespace, all are searched.
pub async fn list_kind<K: Resource<DynamicType = ()>>(
    kubectl: &Kubectl,
    namespace: Option<&str>,
) -> Result<Vec<DynamicObject>> {
    let resource = ApiResource::erase::<K>(&());
    let api: Api<DynamicObject> = match namespace {
        Some(namespace) => Api::namespaced_with(kubectl.reader(), namespace, &resource),
        None => Api::all_with(kubectl.reader(), &resource),
    };
    match api.list(&ListParams::default()).await {
        Ok(found) => Ok(found.items),
        Err(kube::Error::Api(status)) if status.code == 404 => Err(miette!(
            help = "Install the operator: kubectl apply -k config/base",
            "this Kubernetes cluster does not know the resource {}",
            resource.kind
        )),
        Err(error) => Err(failed(&format!("list {}", resource.plural), error)),
    }
}

pub fn no_such_cluster(kubectl: &Kubectl, name: Option<&str>, others: &[DynamicObject]) -> miette::Report {
    let (namespace, names) = (&kubectl.namespace, list(others.iter().map(ResourceExt::name_any)));
    match name {
        _ if others.is_empty() => {
            let help = "Choose another namespace with -n. If this one was deleted, `kubectl fdb recover NAME` looks for its volumes.";
            miette!(help = help, "namespace {namespace} has no FoundationDBCluster")
        }
        Some(name) => {
            miette!(help = format!("It has {names}."), "namespace {namespace} has no FoundationDBCluster {name:?}")
        }
        None => miette!(help = format!("Name one of {names}."), "namespace {namespace} has several clusters"),
    }
}

/// A verification's cluster comes and goes by itself, so no command is about it unless it is named.
pub fn is_scratch(cluster: &DynamicObject) -> bool {
    label(&cluster.metadata, crate::backup::scratch::LABEL).is_some() && !cluster.owner_references().is_empty()
}

pub fn is_running(pod: &Pod) -> bool {
    let mut main = containers_of(pod).filter(|container| container.name == MAIN_CONTAINER);
    member::is_live(pod) && main.any(|container| container.state.as_ref().is_some_and(|state| state.running.is_some()))
}

impl Seen {
    /// Sets a field of the spec, unless that has changed since it was read. Returns the new generation.
    pub async fn set(&self, kubectl: &Kubectl, field: &str, value: Value) -> Result<Option<i64>> {
        let (metadata, names) = (&self.cluster.metadata, self.names());
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": metadata.uid},
            {"op": "test", "path": "/metadata/generation", "value": metadata.generation},
            {"op": "add", "path": format!("/spec/{field}"), "value": value},
        ]);
        let patch = Patch::<()>::Json(serde_json::from_value(patch).into_diagnostic()?);
        let api = Api::<FoundationDBCluster>::namespaced(kubectl.client.clone(), &names.namespace);
        let patched = api.patch_metadata(&names.cluster, &PatchParams::default(), &patch).await.map_err(|error| {
            let words = CallError::from(error);
            miette!(help = "If its spec was edited meanwhile, run this again.", "{names} was not changed: {words}")
        })?;
        Ok(patched.metadata.generation)
    }

    pub async fn of(kubectl: &Kubectl, object: &DynamicObject) -> Result<Self> {
        let cluster = Cluster::parse(object);
        let ours = ListParams::default().labels(&format!("{CLUSTER_LABEL}={}", cluster.names.cluster));
        let pods = Api::<Pod>::namespaced(kubectl.reader(), &cluster.names.namespace).list(&ours).await;
        Ok(Self { pods: by_name(pods.map_err(|error| failed("list pods", error))?), cluster })
    }

    pub async fn find(kubectl: &Kubectl, name: Option<&str>) -> Result<Self> {
        let mut all = list_kind::<FoundationDBCluster>(kubectl, Some(&kubectl.namespace)).await?;
        all.retain(|object| name.is_some() || !is_scratch(object));
        let chosen = all.iter().find(|object| name.map_or(all.len() == 1, |name| object.name_any() == name));
        Self::of(kubectl, chosen.ok_or_else(|| no_such_cluster(kubectl, name, &all))?).await
    }

    pub fn names(&self) -> &Names {
        &self.cluster.names
    }

    /// Each member in the status, with its pod if it has one.
    pub fn members(&self) -> Vec<(&ProcessGroup, Option<&Pod>)> {
        let pods: BTreeMap<&str, &Pod> =
            self.pods.values().filter_map(|pod| Some((label(&pod.metadata, MEMBER_LABEL)?, pod))).collect();
        self.cluster
            .status
            .process_groups
            .iter()
            .flatten()
            .map(|group| (group, pods.get(group.id()).copied()))
            .collect()
    }

    /// The running pods, the best for `exec` first: ready, staying and stateless, as a command there takes memory.
    pub fn hosts(&self) -> Vec<&Pod> {
        let mut members = self.members();
        members.sort_by_key(|(group, _)| {
            let is_stateful = group
                .process_class
                .as_deref()
                .and_then(|class| class.parse().ok())
                .is_none_or(ProcessClass::is_stateful);
            (group.ready != Some(true), group.removal_cause.is_some(), is_stateful)
        });
        members.into_iter().filter_map(|(_, pod)| pod.filter(|pod| is_running(pod))).collect()
    }

    pub fn host(&self) -> Result<&Pod> {
        let none = || miette!(help = "`kubectl fdb doctor` says why.", "no pod of {} is running", self.names());
        self.hosts().first().copied().ok_or_else(none)
    }

    /// The fdbcli to run in `pod`. From an upgrade's restart until the pod is recreated, the image's own is too old.
    pub fn fdbcli_in(&self, pod: &Pod) -> String {
        let staged = annotation(&pod.metadata, STAGING_ANNOTATION)
            .and_then(|note| note.split(' ').next()?.parse::<Version>().ok());
        match staged.filter(|staged| Some(staged.to_string()) == self.cluster.status.running_version) {
            Some(version) => format!("{}/{}/{version}/fdbcli", layout::SHARED_BINARIES, layout::STAGED_FOLDER),
            None => "fdbcli".into(),
        }
    }

    /// The output of `status json`.
    pub async fn ask_database(&self, kubectl: &Kubectl) -> Result<Vec<u8>> {
        let pod = self.host()?;
        let words = [&self.fdbcli_in(pod), "--timeout", "15", "--exec", "status json"];
        let output = kubectl.exec(&self.names().namespace, &pod.name_any(), &words).await;
        output.map_err(|why| miette!("the database could not be asked from pod {}: {why}", pod.name_any()))
    }
}
