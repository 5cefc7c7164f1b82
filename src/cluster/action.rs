//! What a plan asks for, as data. No action depends on another of the same pass, so any of them may fail.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Resource;
use kube::api::ApiResource;
use serde::Serialize;
use serde_json::{Value, json};

use super::resources;
use super::snapshot::Cluster;
use crate::api::FoundationDBCluster;
use crate::fdb::{admin, admin_pool};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{Access, AccessList, Command, Document, bundle_entries};
use crate::tls::{Bundle, issue};

pub struct Action {
    pub step: Step,
    pub change: Change,
}

pub enum Change {
    Write(Write),
    Issue(Box<Issuance>),
    /// In order, stopping at the first that fails.
    Command {
        pod: String,
        commands: Vec<Command>,
    },
    /// Starts each pod's processes once those of the last listen. It may stop after any, and leave the rest to the next pass.
    StartInTurn(Vec<String>),
    Admin {
        target: admin_pool::Target,
        request: admin::Request,
        on_success: Option<Box<Write>>,
    },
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
    /// JSON. As a tree, a pass that makes a thousand pods would take ten times the memory.
    pub json: String,
    /// Made only if this one succeeds.
    pub then: Option<Box<Write>>,
}

impl Write {
    fn new<K: Resource<DynamicType = ()>>(verb: Verb, object: &K, body: &impl Serialize) -> Self {
        let (namespace, name) = (object.meta().namespace.clone(), object.meta().name.clone());
        let (namespace, name) = (namespace.unwrap_or_default(), name.unwrap_or_default());
        let json = serde_json::to_string(body).unwrap_or_default();
        Self { verb, resource: ApiResource::erase::<K>(&()), namespace, name, json, then: None }
    }

    /// Its `metadata.uid` keeps a write from reaching a later object of the same name, and its
    /// `metadata.resourceVersion` one that has changed.
    pub fn body(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// Replaces `object` if it was read from the API, and otherwise creates it.
    pub fn put<K: Resource<DynamicType = ()> + Serialize>(object: &K) -> Self {
        let verb = if object.meta().resource_version.is_some() { Verb::Replace } else { Verb::Create };
        Self::new(verb, object, object)
    }

    pub fn patch<K: Resource<DynamicType = ()>>(verb: Verb, object: &K, mut patch: Value) -> Self {
        patch["metadata"]["uid"] = json!(object.meta().uid);
        Self::new(verb, object, &patch)
    }

    /// Fails if the resource has changed since it was read.
    pub fn patch_cluster(cluster: &Cluster, patch: Value) -> Self {
        let bare = FoundationDBCluster { metadata: cluster.metadata.clone(), spec: Default::default(), status: None };
        Self::patch(Verb::Patch, &bare, patch).if_unchanged(&bare)
    }

    pub fn delete<K: Resource<DynamicType = ()>>(object: &K) -> Self {
        Self::patch(Verb::Delete, object, json!({}))
    }

    /// Fails if the object has changed since it was read.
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
}

/// Makes a key, which takes randomness and so is no part of planning, and stores it.
pub struct Issuance {
    /// Complete but for its data.
    pub secret: Secret,
    pub request: issue::Request,
    pub issuer: Option<Bundle>,
    /// Present when this is the agents' identity.
    pub access: Option<AccessList>,
}

impl Issuance {
    pub fn perform(&self, step: Step, now: Timestamp) -> Result<Write, Problem> {
        let bundle = issue::issue(&self.request, self.issuer.as_ref(), now).map_err(|error| {
            let problem = Problem::new(step, Reason::IssueFailed, format!("no certificate could be made: {error}"));
            Write::put(&self.secret).locate(problem).help("Check spec.tls.certificate.")
        })?;
        let entries = match self.access.clone() {
            None => bundle_entries(&bundle),
            Some(mut list) => {
                list.agent_keys.extend(bundle.leaf().map(|leaf| leaf.key_fingerprint));
                Access { identity: bundle, list }.to_entries()
            }
        };
        Ok(Write::put(&resources::secret(self.secret.metadata.clone(), entries)))
    }
}

pub fn refused(step: Step, request: &admin::Request, words: &str) -> Problem {
    if let admin::Request::CheckUpgrade { to, .. } = request {
        let cause = format!("these clients have no library for {}, and would be cut off: {words}", to.series());
        let help = "Give them one, or list their log groups in automationOptions.ignoreLogGroupsForUpgrade. \
                    Until then the version is unchanged.";
        return Problem::new(step, Reason::ClientsCannotFollow, cause).field("spec.version").help(help);
    }
    let help = match step {
        Step::JoinDatabase => "Choose another spec.processGroupIDPrefix.",
        Step::RemoveMembers => "It is never forced. Make room, or undo the edit to call the removal off.",
        _ => "Correct spec.databaseConfiguration, or undo the edit.",
    };
    Problem::new(step, Reason::DatabaseRefused, format!("the database would not {request}: {words}")).help(help)
}

impl std::fmt::Display for Write {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {} {}", self.verb, self.resource.kind, self.name)?;
        self.then.as_ref().map_or(Ok(()), |next| write!(f, ", then {next}"))
    }
}

/// One line for the log. It never holds an object's content.
impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.change {
            Change::Write(write) => write.fmt(f),
            Change::Issue(issuance) => {
                write!(f, "issue {}", issuance.secret.metadata.name.as_deref().unwrap_or_default())
            }
            Change::Command { pod, commands } => {
                let names: Vec<&str> = commands.iter().map(Into::into).collect();
                write!(f, "send {} to {pod}", names.join(", "))
            }
            Change::StartInTurn(pods) => write!(f, "start {}", super::member::list(pods)),
            Change::Admin { request, on_success: None, .. } => request.fmt(f),
            Change::Admin { request, on_success: Some(write), .. } => write!(f, "{request}, then {write}"),
        }
    }
}
