//! The jobs (backups and restores) of a namespace.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};

use super::kubectl::Kubectl;
use super::output;
use super::resource::list_kind;
use crate::api::backup::FoundationDBBackup;
use crate::api::restore::FoundationDBRestore;
use crate::api::status::ProblemStatus;
use crate::backup::job::Kind;

pub struct Job {
    pub kind: Kind,
    pub object: DynamicObject,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobView {
    name: String,
    state: Option<String>,
    progress: Option<String>,
    latest_restorable_time: Option<String>,
    problems: Vec<ProblemStatus>,
}

/// Returns the jobs, and a note for each kind that could not be listed.
pub async fn list(kubectl: &Kubectl, namespace: Option<&str>) -> (Vec<Job>, Vec<String>) {
    let (backups, restores) = tokio::join!(
        list_kind::<FoundationDBBackup>(kubectl, namespace),
        list_kind::<FoundationDBRestore>(kubectl, namespace),
    );
    let (mut jobs, mut notes) = (Vec::new(), Vec::new());
    for (kind, listed) in [(Kind::Backup, backups), (Kind::Restore, restores)] {
        notes.extend(listed.as_ref().err().map(|error| format!("No {kind} was looked at: {error}")));
        jobs.extend(listed.into_iter().flatten().map(|object| Job { kind, object }));
    }
    (jobs, notes)
}

impl Job {
    pub fn cluster(&self) -> &str {
        let field = if self.kind == Kind::Backup { "clusterName" } else { "destinationClusterName" };
        self.object.data["spec"][field].as_str().unwrap_or_default()
    }

    pub fn subject(&self) -> String {
        format!("{} {}/{}", self.kind, self.object.namespace().unwrap_or_default(), self.object.name_any())
    }

    pub fn view(&self) -> JobView {
        JobView { name: self.subject(), ..JobView::deserialize(&self.object.data["status"]).unwrap_or_default() }
    }
}

impl JobView {
    pub fn line(&self) -> String {
        let parts = [
            self.state.clone().or(Some("not started".into())),
            self.progress.clone(),
            self.latest_restorable_time.as_ref().map(|time| format!("restorable to {time}")),
        ];
        let problems: String = self.problems.iter().map(|problem| format!("; {}", output::line(problem))).collect();
        format!("{}: {}{problems}", self.name, Vec::from_iter(parts.into_iter().flatten()).join(", "))
    }
}
