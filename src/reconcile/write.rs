//! A write to Kubernetes, as data, and how it is sent.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, Resource};
use serde::Serialize;
use serde_json::{Value, json};

use super::kube_calls::{CallError, FIELD_MANAGER, untyped_api_in, within_deadline};
use crate::api::cert_manager::Certificate;
use crate::api::restore::FoundationDBRestore;
use crate::problem::{Problem, Reason, Step};

/// What may be deleted. A pod or a PVC qualifies only in the wrapper that the cluster's gate gives with its permission.
pub trait Deletable {
    type Kind: Resource<DynamicType = ()>;

    fn object(&self) -> &Self::Kind;
}

trait HoldsNoProcessOrData: Resource<DynamicType = ()> {}

impl HoldsNoProcessOrData for Certificate {}
impl HoldsNoProcessOrData for ConfigMap {}
impl HoldsNoProcessOrData for Deployment {}
impl HoldsNoProcessOrData for FoundationDBRestore {}
impl HoldsNoProcessOrData for PodDisruptionBudget {}
impl HoldsNoProcessOrData for Secret {}
impl HoldsNoProcessOrData for Service {}

impl<K: HoldsNoProcessOrData> Deletable for K {
    type Kind = K;

    fn object(&self) -> &K {
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Create,
    /// Fails if the object has changed since it was read.
    Replace,
    /// A JSON merge patch.
    Patch,
    /// A strategic merge patch, which finds a container by its name.
    #[strum(to_string = "set an image of")]
    PatchContainers,
    #[strum(to_string = "set the status of")]
    PatchStatus,
    Delete,
}

pub struct Write {
    pub verb: Verb,
    pub resource: ApiResource,
    pub namespace: String,
    pub name: String,
    /// The body, as text. As a `Value`, a reconcile that creates a thousand pods would take ten times the memory.
    pub json: String,
    /// A further write, made only if this one succeeds.
    pub then: Option<Box<Write>>,
}

impl Write {
    fn new<K: Resource<DynamicType = ()>>(verb: Verb, object: &K, body: &impl Serialize) -> Self {
        let (namespace, name) = (object.meta().namespace.clone(), object.meta().name.clone());
        let (namespace, name) = (namespace.unwrap_or_default(), name.unwrap_or_default());
        let json = serde_json::to_string(body).unwrap_or_default();
        Self { verb, resource: ApiResource::erase::<K>(&()), namespace, name, json, then: None }
    }

    /// The body's `metadata.uid` keeps the write from reaching a later object of the same name, and its
    /// `metadata.resourceVersion` from reaching one that has changed.
    pub fn body(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// Replaces `object` if it was read from the API, and otherwise creates it.
    pub fn put<K: Resource<DynamicType = ()> + Serialize>(object: &K) -> Self {
        let verb = if object.meta().resource_version.is_some() { Verb::Replace } else { Verb::Create };
        Self::new(verb, object, object)
    }

    fn aimed_at<K: Resource<DynamicType = ()>>(verb: Verb, object: &K, mut patch: Value) -> Self {
        patch["metadata"]["uid"] = json!(object.meta().uid);
        Self::new(verb, object, &patch)
    }

    pub fn patch(object: &impl Resource<DynamicType = ()>, patch: Value) -> Self {
        Self::aimed_at(Verb::Patch, object, patch)
    }

    pub fn patch_containers(pod: &Pod, patch: Value) -> Self {
        Self::aimed_at(Verb::PatchContainers, pod, patch)
    }

    pub fn patch_status(object: &impl Resource<DynamicType = ()>, patch: Value) -> Self {
        Self::aimed_at(Verb::PatchStatus, object, patch)
    }

    pub fn delete(deletable: &impl Deletable) -> Self {
        Self::aimed_at(Verb::Delete, deletable.object(), json!({}))
    }

    /// Makes the write fail if the object has changed since it was read.
    pub fn if_unchanged<K: Resource>(self, object: &K) -> Self {
        let mut body = self.body();
        body["metadata"]["resourceVersion"] = json!(object.meta().resource_version);
        Self { json: body.to_string(), ..self }
    }

    pub fn then(self, next: Self) -> Self {
        let next = match self.then {
            Some(earlier) => earlier.then(next),
            None => next,
        };
        Self { then: Some(next.into()), ..self }
    }

    pub fn locate(&self, problem: Problem) -> Problem {
        problem.object(&self.resource.kind, &self.namespace, &self.name)
    }

    fn api(&self, client: &Client) -> Api<DynamicObject> {
        untyped_api_in(client, (!self.namespace.is_empty()).then_some(self.namespace.as_str()), &self.resource)
    }

    fn object(&self) -> kube::Result<DynamicObject> {
        serde_json::from_str(&self.json).map_err(kube::Error::SerdeError)
    }

    /// Reads the metadata of whichever object has this write's name at present.
    pub async fn stored_metadata(&self, client: &Client) -> Result<ObjectMeta, CallError> {
        Ok(within_deadline(self.api(client).get_metadata(&self.name)).await?.metadata)
    }

    /// Asks whether the object could be created, and stores nothing.
    pub async fn dry_run(self, client: &Client) -> Result<(), Problem> {
        let post = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: true };
        match within_deadline(async { self.api(client).create(&post, &self.object()?).await }).await {
            // A 409 is a success: the API server checks that the name is free only after validation and admission.
            Err(error) if error.code() != Some(409) => {
                Err(error.problem(Step::ValidateSpec, &format!("make a {} from it in a dry run", self.resource.kind)))
            }
            _ => Ok(()),
        }
    }

    /// Sends this write alone, without any in `then`.
    pub async fn send(&self, client: &Client) -> Result<(), CallError> {
        let (api, name) = (self.api(client), self.name.as_str());
        let post = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
        let patch = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        within_deadline(async {
            match self.verb {
                Verb::Create => api.create(&post, &self.object()?).await.map(drop),
                Verb::Replace => api.replace(name, &post, &self.object()?).await.map(drop),
                Verb::Patch => api.patch(name, &patch, &Patch::Merge(self.body())).await.map(drop),
                Verb::PatchContainers => api.patch(name, &patch, &Patch::Strategic(self.body())).await.map(drop),
                Verb::PatchStatus => api.patch_status(name, &patch, &Patch::Merge(self.body())).await.map(drop),
                Verb::Delete => {
                    let ObjectMeta { uid, resource_version, .. } = self.object()?.metadata;
                    let preconditions = Some(Preconditions { uid, resource_version });
                    api.delete(name, &DeleteParams { preconditions, ..DeleteParams::default() }).await.map(drop)
                }
            }
        })
        .await
    }
}

impl std::fmt::Display for Write {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} {}", self.verb, self.resource.kind, self.name)?;
        self.then.as_ref().map_or(Ok(()), |next| write!(f, ", then {next}"))
    }
}

pub fn not_owned(step: Step) -> Problem {
    Problem::new(step, Reason::ObjectNotOwned, "it exists, and was not made for this cluster")
        .help("It has not been touched. Delete it, or give the cluster another name.")
}
