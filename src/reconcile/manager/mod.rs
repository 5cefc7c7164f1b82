//! One installation of the operator acts on a resource, however many of them watch it.
//!
//! The first to meet a resource becomes its manager, and puts its name in an annotation. Another asks, through a Lease,
//! whether that one still manages the resource, and takes its place if no answer comes.

pub mod decision;
mod lease;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use super::kube_calls::{CallError, FIELD_MANAGER, within_deadline};
use super::{annotation, lock};
use crate::problem::{Problem, Reason, Step};
use decision::{Decision, Facts, LeaseState, PATIENCE, decide};

pub const MANAGER_ANNOTATION: &str = "foundationdb.org/managed-by";
/// How often a manager looks for questions, and another installation for the answer.
pub const POLL: Duration = Duration::from_secs(5);
/// Any question that a list of Leases missed came after it began, so nobody can displace us until [`PATIENCE`] later.
const LIST_TRUSTED_FOR: Duration = Duration::from_secs(10);
const ANSWERS_AT_ONCE: usize = 16;

pub struct Manager {
    client: Client,
    own_name: String,
    /// Everything in here names resources by their UIDs.
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// When the last list of Leases began, and the resources whose Leases were another's or unanswered.
    in_doubt: Option<(Instant, BTreeSet<String>)>,
    reconciling: BTreeSet<String>,
    questions: BTreeMap<String, Question>,
}

/// A question to a resource's manager that we have seen go unanswered.
struct Question {
    manager: String,
    /// The Lease's `resourceVersion`. `None` in a namespace that is being deleted, where no Lease can be created.
    version: Option<String>,
    since: Instant,
}

pub enum Admission<'a> {
    Granted(ReconcileGuard<'a>),
    /// The resource or its Lease has changed, so the reconcile must begin again.
    Again,
    /// Nothing may be written, status included.
    Refused(Problem),
}

/// While this lives we go on answering questions about the resource, even if it has left our watch.
pub struct ReconcileGuard<'a> {
    manager: &'a Manager,
    uid: String,
}

impl Drop for ReconcileGuard<'_> {
    fn drop(&mut self) {
        lock(&self.manager.known).reconciling.remove(&self.uid);
    }
}

impl Manager {
    pub fn new(client: Client, election_lease: &str) -> Self {
        Self { own_name: format!("{}/{election_lease}", client.default_namespace()), client, known: Mutex::default() }
    }

    /// Decides whether this installation may reconcile `resource`, which has just been read from `api`.
    pub async fn admit(&self, api: &Api<DynamicObject>, resource: &DynamicObject) -> Admission<'_> {
        match self.try_admit(api, resource).await {
            Ok(admission) => admission,
            Err(error) if error.code() == Some(409) => Admission::Again,
            Err(error) => Admission::Refused(error.problem(Step::Observe, "settle which operator manages it")),
        }
    }

    async fn try_admit(&self, api: &Api<DynamicObject>, resource: &DynamicObject) -> Result<Admission<'_>, CallError> {
        let uid = resource.uid().unwrap_or_default();
        let annotated = annotation(&resource.metadata, MANAGER_ANNOTATION);
        let stored = match annotated == Some(&self.own_name) && self.is_beyond_doubt(&uid) {
            true => None,
            false => lease::read(&self.client, resource).await?,
        };
        let state = stored.as_ref().map(lease::state);
        let silence = self.silence(&uid, state.map(|state| state.holder).or(annotated), stored.as_ref());
        let write = async |holder: &str, is_answered: bool| {
            let lease = stored.clone().unwrap_or_else(|| lease::blank(resource));
            match lease::write(&self.client, lease, LeaseState { holder, is_answered }).await {
                Err(error) if is_namespace_ending(&error) => Ok(None),
                written => written.map(Some),
            }
        };
        match decide(Facts { own_name: &self.own_name, annotated, lease: state, silence }) {
            Decision::Act => {
                let mut known = lock(&self.known);
                known.questions.remove(&uid);
                known.reconciling.insert(uid.clone());
                Ok(Admission::Granted(ReconcileGuard { manager: self, uid }))
            }
            Decision::Annotate => self.annotate(api, resource).await,
            Decision::Hold => match write(&self.own_name, true).await? {
                Some(_) => Ok(Admission::Again),
                // A terminating namespace takes no Lease, but its finalizers still need us. The annotation has to do.
                None => self.annotate(api, resource).await,
            },
            Decision::Ask(manager) => {
                let asked = write(manager, false).await?;
                Ok(self.stand_by(uid, manager, asked.as_ref()))
            }
            Decision::Wait(manager) => Ok(self.stand_by(uid, manager, stored.as_ref())),
        }
    }

    fn is_beyond_doubt(&self, uid: &str) -> bool {
        let known = lock(&self.known);
        known.in_doubt.as_ref().is_some_and(|(listed, uids)| listed.elapsed() < LIST_TRUSTED_FOR && !uids.contains(uid))
    }

    /// How long `manager` has left a question unanswered. It stands if the Lease goes, as in foreground deletion.
    fn silence(&self, uid: &str, manager: Option<&str>, lease: Option<&Lease>) -> Option<Duration> {
        let mut known = lock(&self.known);
        let question = known.questions.remove(uid).filter(|question| {
            Some(question.manager.as_str()) == manager
                && lease.is_none_or(|lease| lease.metadata.resource_version == question.version)
        })?;
        let silence = question.since.elapsed();
        known.questions.insert(uid.into(), question);
        Some(silence)
    }

    fn stand_by(&self, uid: String, manager: &str, lease: Option<&Lease>) -> Admission<'_> {
        let mut known = lock(&self.known);
        let since = known.questions.get(&uid).map_or_else(Instant::now, |question| question.since);
        let version = lease.and_then(ResourceExt::resource_version);
        known.questions.insert(uid, Question { manager: manager.into(), version, since });
        let cause =
            format!("the operator with Lease {manager} manages it, so the one with Lease {} stands by", self.own_name);
        let help = format!(
            "This one takes over once that one has not answered for {} s. If both run, remove one, or give each its own namespace or labels.",
            PATIENCE.as_secs()
        );
        Admission::Refused(Problem::new(Step::Observe, Reason::ManagedByAnother, cause).help(help))
    }

    async fn annotate(&self, api: &Api<DynamicObject>, resource: &DynamicObject) -> Result<Admission<'_>, CallError> {
        let annotations = json!({MANAGER_ANNOTATION: self.own_name});
        let patch = json!({"metadata": {"resourceVersion": resource.resource_version(), "annotations": annotations}});
        let parameters = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        match within_deadline(api.patch(&resource.name_any(), &parameters, &Patch::Merge(patch))).await {
            Err(error) if error.code() != Some(404) => Err(error),
            _ => Ok(Admission::Again),
        }
    }

    /// Answers other installations' questions until dropped. `watched` gives the UIDs of the resources that we watch.
    pub async fn keep_answering(&self, namespace: Option<&str>, watched: impl Fn() -> BTreeSet<String>) {
        loop {
            let began = Instant::now();
            // If the list fails, each reconcile reads its own Lease, and reports any failure.
            if let Ok(leases) = lease::list(&self.client, namespace).await {
                self.answer(began, leases, watched()).await;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn answer(&self, listed: Instant, mut leases: Vec<Lease>, watched: BTreeSet<String>) {
        let is_ours = |lease: &Lease| lease::state(lease).holder == self.own_name;
        leases.retain(|lease| !(is_ours(lease) && lease::state(lease).is_answered));
        {
            let mut known = lock(&self.known);
            known.in_doubt = Some((listed, leases.iter().map(|lease| lease::resource_uid(lease).into()).collect()));
            known.questions.retain(|uid, _| watched.contains(uid));
            let is_managed = |uid: &str| watched.contains(uid) || known.reconciling.contains(uid);
            leases.retain(|lease| is_ours(lease) && is_managed(lease::resource_uid(lease)));
        }
        let answer = async |lease| {
            let state = LeaseState { holder: &self.own_name, is_answered: true };
            if let Err(error) = lease::write(&self.client, lease, state).await {
                tracing::debug!(%error, "another operator's question was not answered");
            }
        };
        futures::stream::iter(leases).for_each_concurrent(ANSWERS_AT_ONCE, &answer).await;
    }
}

fn is_namespace_ending(error: &CallError) -> bool {
    let CallError::Answered(status) = error else { return false };
    status.details.iter().flat_map(|details| &details.causes).any(|cause| cause.reason == "NamespaceTerminating")
}
