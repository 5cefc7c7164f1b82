//! Every call to Kubernetes has a deadline: kube's client has none, and retries for minutes.

use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use kube::api::{ApiResource, DynamicObject, PostParams};
use kube::{Api, Client, Resource, ResourceExt};

use crate::problem::{Problem, Reason, Step, cause_chain};

pub const FIELD_MANAGER: &str = "fdb-operator";
const DEADLINE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{}", .0.message)]
    Answered(Box<kube::core::Status>),
    #[error("{0}")]
    Unanswered(String),
}

impl From<kube::Error> for CallError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Answered(status),
            other => Self::Unanswered(cause_chain(&other)),
        }
    }
}

impl CallError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Answered(status) => Some(status.code),
            Self::Unanswered(_) => None,
        }
    }

    /// `what` completes "could not ...".
    pub fn problem(&self, step: Step, what: &str) -> Problem {
        match self.code() {
            Some(400 | 403 | 413 | 422) => {
                Problem::new(step, Reason::ObjectRefused, format!("Kubernetes refused to {what}: {self}"))
                    .help("Check the manifest, the namespace's quotas and admission policies, and the operator's RBAC.")
            }
            _ => Problem::new(step, Reason::ApiError, format!("could not {what}: {self}")).help("It is tried again."),
        }
    }
}

/// The objects of one namespace, or of all.
pub fn api_in<K>(client: &Client, namespace: Option<&str>) -> Api<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    namespace.map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace))
}

pub fn untyped_api_in(client: &Client, namespace: Option<&str>, resource: &ApiResource) -> Api<DynamicObject> {
    match namespace {
        None => Api::all_with(client.clone(), resource),
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
    }
}

pub async fn within_deadline<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    let late = |_| CallError::Unanswered(format!("the API server gave no answer in {} s", DEADLINE.as_secs()));
    Ok(tokio::time::timeout(DEADLINE, call).await.map_err(late)??)
}

/// Checks by a dry run that the installed CRD is ours. The official one drops our status fields, so under it we would
/// act and could tell nobody. Returns false if the resource has changed meanwhile.
pub async fn check_schema(api: &Api<DynamicObject>, object: &DynamicObject) -> Result<bool, Problem> {
    const FIELD: &str = "observedGeneration";
    if !object.data["status"][FIELD].is_null() {
        return Ok(true);
    }
    let mut probe = object.clone();
    probe.data["status"] = serde_json::json!({FIELD: 1});
    let dry_run = PostParams { dry_run: true, field_manager: None };
    match within_deadline(api.replace_status(&object.name_any(), &dry_run, &probe)).await {
        Ok(echo) if echo.data["status"][FIELD].is_null() => Err(Problem::new(
            Step::Observe,
            Reason::WrongCrd,
            "the official operator's CRD is installed, so nothing is changed",
        )
        .help("Run: kubectl apply -k crds")),
        Ok(_) => Ok(true),
        Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(false),
        Err(error) => Err(error.problem(Step::WriteStatus, "write the status")),
    }
}

/// Returns false if the resource changed meanwhile, in which case this status is already out of date.
pub async fn write_status(
    api: &Api<DynamicObject>,
    mut object: DynamicObject,
    status: serde_json::Value,
) -> Result<bool, Problem> {
    object.data["status"] = status;
    let parameters = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
    match within_deadline(api.replace_status(&object.name_any(), &parameters, &object)).await {
        Ok(_) => Ok(true),
        Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(false),
        Err(error) => Err(error.problem(Step::WriteStatus, "write the status")),
    }
}

/// Connects by the kubeconfig, or else by the pod's service account.
pub async fn connect() -> Result<Client, Problem> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    Client::try_default().await.map_err(|error| {
        let cause = format!("there is no way to Kubernetes: {}", cause_chain(&error));
        Problem::new(Step::StartOperator, Reason::InternalError, cause)
    })
}
