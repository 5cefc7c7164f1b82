//! A job: a FoundationDBBackup or a FoundationDBRestore, parsed in parts so that a bad spec can still get a status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

use crate::api::backup::{BackupMode, BackupSpec, BackupState, BackupStatus, BackupType, FoundationDBBackup};
use crate::api::restore::{FoundationDBRestore, RestoreSpec, RestoreStatus};
use crate::api::store::{BlobStoreConfiguration, JobStatus};
use crate::cluster::desired::non_empty;
use crate::cluster::names::{Names, annotation, label};
use crate::cluster::snapshot::parse_spec;
use crate::fdb::backup::{Format, RestoreState};
use crate::problem::Problem;

/// Labels a job's Deployment and Secret with its UID. This label and the next are the official operator's.
pub const OWNER_LABEL: &str = "foundationdb.org/backup-for";
/// Labels a pod with its Deployment's name.
pub const POD_LABEL: &str = "foundationdb.org/deployment-name";
/// Each new value asks for one verification of a backup.
const VERIFY_ANNOTATION: &str = "foundationdb.org/verify";
pub const DEFAULT_TAG: &str = "default";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Backup,
    Restore,
}

impl Kind {
    pub fn resource(self) -> ApiResource {
        match self {
            Self::Backup => ApiResource::erase::<FoundationDBBackup>(&()),
            Self::Restore => ApiResource::erase::<FoundationDBRestore>(&()),
        }
    }

    /// A backup's finalizer is the official operator's, so that either operator can remove it.
    pub fn finalizer(self) -> &'static str {
        match self {
            Self::Backup => "foundationdb.org/fdb-kubernetes-operator",
            Self::Restore => "foundationdb.org/abort-restore",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl JobId {
    pub fn of(kind: Kind, metadata: &ObjectMeta) -> Self {
        Self {
            kind,
            namespace: metadata.namespace.clone().unwrap_or_default(),
            name: metadata.name.clone().unwrap_or_default(),
        }
    }

    /// The name of the job's Deployment, and of the Secret with its agents' orders.
    pub fn agents(&self) -> String {
        format!("{}-{}-agents", self.name, self.kind)
    }
}

impl std::fmt::Display for JobId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

/// The names are public: they appear in a backup's `status.state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum BackupPhase {
    Running,
    Paused,
    Stopped,
    Completed,
}

#[derive(Clone)]
pub enum Spec {
    Backup(Box<BackupSpec>),
    Restore(Box<RestoreSpec>),
}

#[derive(Clone)]
pub struct Job {
    pub id: JobId,
    pub metadata: ObjectMeta,
    pub cluster: Names,
    pub spec: Result<Spec, Problem>,
    /// The stored status, read as both kinds. The other kind's has only the fields that the two share.
    pub backup: BackupStatus,
    pub restore: RestoreStatus,
}

impl Job {
    pub fn parse(kind: Kind, object: &DynamicObject) -> Self {
        let (spec, status): (&Value, &Value) = (&object.data["spec"], &object.data["status"]);
        let id = JobId::of(kind, &object.metadata);
        let (parsed, cluster) = match kind {
            Kind::Backup => (parse_spec(spec).map(Spec::Backup), &spec["clusterName"]),
            Kind::Restore => (parse_spec(spec).map(Spec::Restore), &spec["destinationClusterName"]),
        };
        Self {
            cluster: Names { namespace: id.namespace.clone(), cluster: cluster.as_str().unwrap_or_default().into() },
            id,
            metadata: object.metadata.clone(),
            spec: parsed,
            backup: BackupStatus::deserialize(status).unwrap_or_default(),
            restore: RestoreStatus::deserialize(status).unwrap_or_default(),
        }
    }

    pub fn status(&self) -> &JobStatus {
        &self.backup.job
    }

    pub fn backup_spec(&self) -> Option<&BackupSpec> {
        match &self.spec {
            Ok(Spec::Backup(spec)) => Some(spec),
            _ => None,
        }
    }

    pub fn store(&self) -> Option<&BlobStoreConfiguration> {
        match self.spec.as_ref().ok()? {
            Spec::Backup(spec) => spec.blob_store_configuration.as_ref(),
            Spec::Restore(spec) => spec.blob_store_configuration.as_ref(),
        }
    }

    pub fn phase(&self) -> Option<BackupPhase> {
        self.status().state.as_ref()?.parse().ok()
    }

    pub fn restore_state(&self) -> RestoreState {
        self.status().state.as_ref().and_then(|state| state.parse().ok()).unwrap_or_default()
    }

    fn is_status_current(&self) -> bool {
        self.status().observed_generation == self.metadata.generation
    }

    /// Whether the stored status says Ready, for the present spec.
    pub fn was_ready(&self) -> bool {
        self.is_status_current()
            && self.status().conditions.iter().flatten().any(|one| one.type_ == "Ready" && one.status == "True")
    }

    /// Whether the job needs no more agents. A restore is never run again, whatever becomes of its cluster.
    pub fn is_finished(&self) -> bool {
        match (self.id.kind, self.restore_state()) {
            (Kind::Restore, RestoreState::Refused) => self.is_status_current(),
            (Kind::Restore, state) => {
                matches!(state, RestoreState::Completed | RestoreState::Aborted | RestoreState::Cleared)
            }
            (Kind::Backup, _) => {
                self.phase() == Some(BackupPhase::Completed)
                    && self.backup_spec().is_some_and(|spec| {
                        spec.backup_mode == Some(BackupMode::OneTime)
                            && super::desired::container(self) == self.backup.destination
                    })
            }
        }
    }

    /// Whether, by the job's status, the database has backup or restore tasks for it.
    pub fn is_under_way(&self) -> bool {
        matches!(self.phase(), Some(BackupPhase::Running | BackupPhase::Paused)) || self.restore_state().is_under_way()
    }

    pub fn wants(&self, state: BackupState) -> bool {
        self.backup_spec().is_some_and(|spec| spec.backup_state.unwrap_or(BackupState::Running) == state)
    }

    /// Whether the job is under way, or is still to start.
    pub fn is_active(&self) -> bool {
        self.is_under_way() || !self.is_finished() && !self.wants(BackupState::Stopped) && !self.is_being_deleted()
    }

    pub fn is_being_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self) -> bool {
        self.metadata.finalizers.iter().flatten().any(|name| name == self.id.kind.finalizer())
    }

    /// A restore keeps the tag that it began with. The official operator's have the default.
    pub fn tag(&self) -> String {
        match self.id.kind {
            Kind::Backup => self.backup_spec().and_then(|spec| non_empty(&spec.tag)).unwrap_or(DEFAULT_TAG).into(),
            Kind::Restore => self.restore.tag.clone().unwrap_or_else(|| match self.restore.running {
                Some(true) => DEFAULT_TAG.into(),
                _ => super::desired::restore_tag(self),
            }),
        }
    }

    /// How the files that the job last wrote or read are encrypted, if they are.
    pub fn format(&self) -> Option<Format> {
        self.status().encryption_format.as_ref()?.parse().ok()
    }

    /// Whether the job is a backup that is verified, on a schedule or on request.
    pub fn is_verified(&self) -> bool {
        self.backup_spec().is_some_and(|spec| spec.verification.is_some() || self.verification_request().is_some())
    }

    pub fn verification_request(&self) -> Option<&str> {
        annotation(&self.metadata, VERIFY_ANNOTATION)
    }

    pub fn verification_interval(&self) -> Option<i64> {
        self.backup_spec()?.verification.as_ref()?.interval_seconds
    }

    /// Whether the job's pods run `backup_agent`, and not only commands.
    pub fn has_agents(&self) -> bool {
        self.backup_spec().is_none_or(|spec| spec.agent_count != Some(0))
    }

    pub fn is_unmanaged(&self) -> bool {
        self.backup_spec().is_some_and(|spec| spec.backup_type == Some(BackupType::Unmanaged))
    }

    pub fn runs_tag_of(&self, other: &Self) -> bool {
        self.id.kind == Kind::Backup
            && !self.is_unmanaged()
            && self.cluster == other.cluster
            && self.tag() == other.tag()
    }

    fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    pub fn owns(&self, object: &ObjectMeta) -> bool {
        label(object, OWNER_LABEL) == Some(self.uid())
    }

    /// Metadata for the job's Deployment and Secret. Once it is being deleted they have no owner, to outlast its work.
    pub fn meta(&self) -> ObjectMeta {
        let resource = self.id.kind.resource();
        let owner = OwnerReference {
            api_version: resource.api_version,
            kind: resource.kind,
            name: self.id.name.clone(),
            uid: self.uid().into(),
            controller: Some(true),
            block_owner_deletion: None,
        };
        ObjectMeta {
            name: Some(self.id.agents()),
            namespace: Some(self.id.namespace.clone()),
            labels: Some([(OWNER_LABEL.into(), self.uid().into())].into()),
            owner_references: (!self.is_being_deleted()).then(|| vec![owner]),
            ..ObjectMeta::default()
        }
    }
}
