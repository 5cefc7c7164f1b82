//! What a plan asks for, as data. No action depends on another of the same reconcile, so any of them may fail.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;

use super::resources;
use crate::fdb::sites::changes::SiteRequest;
use crate::fdb::{admin, admin_pool};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{Access, AccessList, Command, Document, bundle_entries};
use crate::reconcile::events::Note;
use crate::reconcile::{Verb, Write};
use crate::tls::{Bundle, issue};

pub struct Action {
    pub step: Step,
    pub change: Change,
    /// For its Event, if the change itself says too little.
    pub meaning: Option<String>,
}

pub enum Change {
    Write(Write),
    Issue(Box<Issuance>),
    /// Commands for one pod's agent, sent in order until one fails.
    Command {
        pod: String,
        commands: Vec<Command>,
    },
    /// Starts each pod's processes once the previous pod's listen. It may leave the later pods to the next reconcile.
    StartInTurn(Vec<String>),
    Admin {
        target: admin_pool::Target,
        request: admin::Request,
        on_success: Option<Box<Write>>,
    },
}

impl Action {
    /// The Event to publish once this is done, if it changes the database or its members.
    pub fn note(&self) -> Option<Note> {
        let is_notable = match &self.change {
            Change::Admin { request: admin::Request::Site(request), .. } => {
                !request.is_harmless() || matches!(request, SiteRequest::SetFailover(_))
            }
            Change::Admin { .. } => true,
            Change::Write(write) => {
                write.verb == Verb::Delete && ["Pod", "PersistentVolumeClaim"].contains(&write.resource.kind.as_str())
            }
            Change::Command { commands, .. } => commands.contains(&Command::Restart),
            Change::Issue(_) | Change::StartInTurn(_) => false,
        };
        let what = self.meaning.clone().or_else(|| is_notable.then(|| self.to_string()))?;
        Some(Note::normal(self.step, self.step, format!("Done: {what}.")))
    }
}

/// A key and certificate to generate and store. Generating takes randomness, so planning only describes it.
pub struct Issuance {
    /// The Secret to write, complete except for its data.
    pub secret: Secret,
    pub request: issue::Request,
    pub issuer: Option<Bundle>,
    /// The access list to store with the certificate, if that is the agents' identity.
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
        let cause = format!("these clients have no library for {}, and would be cut off: {words}", to.major_minor());
        let help = "Give them one, or list their log groups in automationOptions.ignoreLogGroupsForUpgrade. \
                    Until then the version is unchanged.";
        return Problem::new(step, Reason::ClientsCannotFollow, cause).field("spec.version").help(help);
    }
    let help = match step {
        Step::JoinDatabase => "Give each resource a spec.processGroupIDPrefix and a name of its own.",
        Step::TakeLock => "Give every site the same spec.lockOptions.lockKeyPrefix, which nothing else may use.",
        Step::RemoveMembers => "It is never forced. Make room, or undo the edit to call the removal off.",
        _ => "Correct spec.databaseConfiguration, or undo the edit.",
    };
    Problem::new(step, Reason::DatabaseRefused, format!("the database would not {request}: {words}")).help(help)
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
