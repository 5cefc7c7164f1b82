//! Events on a resource. kube's recorder merges Events whose text differs, so they are created directly.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, Resource};

use super::kube_calls::within_deadline;
use crate::api::FoundationDBCluster;
use crate::api::status::ProblemStatus;
use crate::problem::journal::News;
use crate::problem::{Problem, Step, shorten};

const MAX_NOTE_BYTES: usize = 1024;
/// The most Events that one call publishes. Status and the log have the rest.
const MOST_AT_ONCE: usize = 8;

pub struct Note {
    kind: &'static str,
    step: Step,
    reason: String,
    text: String,
}

impl Note {
    pub fn of(problem: &Problem) -> Self {
        Self { kind: "Warning", step: problem.step, reason: problem.reason.to_string(), text: problem.to_string() }
    }

    pub fn normal(step: Step, reason: impl ToString, text: impl ToString) -> Self {
        Self { kind: "Normal", step, reason: reason.to_string(), text: text.to_string() }
    }
}

/// Logs the news of `subject`, and returns its Events. `told` are the problems in its stored status.
pub fn log_news(subject: &str, news: &[News], told: Option<&[ProblemStatus]>) -> Vec<Note> {
    let mut notes = Vec::new();
    for item in news {
        item.log(subject);
        // A problem that is in status already had its Event, perhaps from an earlier operator process.
        if let News::Began(problem) | News::Changed(problem) = item
            && !told.unwrap_or_default().iter().any(|told| told.message == problem.message())
        {
            notes.push(Note::of(problem));
        }
    }
    notes
}

/// A failure is only logged: no reconcile fails for want of an Event.
pub async fn publish(client: &Client, instance: &str, kind: &str, object: &ObjectMeta, notes: Vec<Note>) {
    let api = Api::<Event>::namespaced(client.clone(), object.namespace.as_deref().unwrap_or_default());
    let prefix = |name: &str| format!("{}-", name[..name.floor_char_boundary(50)].trim_end_matches('.'));
    for note in notes.into_iter().take(MOST_AT_ONCE) {
        let event = Event {
            metadata: ObjectMeta { generate_name: object.name.as_deref().map(prefix), ..ObjectMeta::default() },
            regarding: Some(ObjectReference {
                api_version: Some(FoundationDBCluster::api_version(&()).into()),
                kind: Some(kind.into()),
                name: object.name.clone(),
                namespace: object.namespace.clone(),
                uid: object.uid.clone(),
                ..ObjectReference::default()
            }),
            type_: Some(note.kind.into()),
            action: Some(note.step.to_string()),
            reason: Some(note.reason),
            note: Some(shorten(&note.text, MAX_NOTE_BYTES)),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some("foundationdb.org/fdb-operator".into()),
            reporting_instance: Some(instance.into()),
            ..Event::default()
        };
        if let Err(error) = within_deadline(api.create(&PostParams::default(), &event)).await {
            return tracing::debug!(%error, "an Event was not written");
        }
    }
}
