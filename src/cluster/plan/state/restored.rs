//! Marks the resource once its database exists. A resource that is restored ahead of its record and claims can then be
//! told from a new one, and does not take their names for an empty database.

use kube::ResourceExt;
use serde_json::json;

use crate::cluster::member::list;
use crate::cluster::names::{DATABASE_ANNOTATION, Names, annotation};
use crate::cluster::plan::{Facts, Output, retention};
use crate::cluster::record::Phase;
use crate::cluster::snapshot::{Cluster, Snapshot};
use crate::problem::{Problem, Reason, Step};

pub fn mark(facts: &Facts, out: &mut Output) {
    let cluster = &facts.snapshot.cluster;
    if facts.record.phase == Phase::Configured && own_cluster_id(cluster) != Some(&facts.record.cluster_id) {
        let uid = cluster.metadata.uid.as_deref().unwrap_or_default();
        let mark = [&*facts.names.cluster, uid, &facts.record.cluster_id].join("/");
        let patch = json!({"metadata": {"annotations": {DATABASE_ANNOTATION: mark}}});
        out.write(Step::CopyRecord, cluster.patch(patch));
    }
}

/// The resource UID and cluster ID in the annotation. `None` if the manifest was renamed, which means a new database.
fn read(cluster: &Cluster) -> Option<(&str, &str)> {
    let (name, rest) = annotation(&cluster.metadata, DATABASE_ANNOTATION)?.split_once('/')?;
    rest.split_once('/').filter(|_| name == cluster.names.cluster)
}

/// The cluster ID in the annotation, if that was written on this very resource and not restored with it.
pub fn own_cluster_id(cluster: &Cluster) -> Option<&str> {
    read(cluster).filter(|(uid, _)| Some(*uid) == cluster.metadata.uid.as_deref()).map(|(_, id)| id)
}

/// Why a resource with neither record nor claims is not given a new database.
pub fn awaited(snapshot: &Snapshot) -> Option<Problem> {
    let names @ Names { namespace, cluster } = snapshot.names();
    let volumes = list(retention::released(snapshot).map(ResourceExt::name_any));
    let problem = if !volumes.is_empty() {
        let cause = format!("it does not exist, but volumes with the data of a database of this name do: {volumes}");
        Problem::new(Step::WriteRecord, Reason::VolumesReleased, cause).help(format!(
            "To bring it back, restore the namespace or run {}. To start afresh and lose that data, run \
             `kubectl fdb discard -n {namespace} {cluster}`, and remove any annotation {DATABASE_ANNOTATION}.",
            retention::recover_command(names)
        ))
    } else {
        read(&snapshot.cluster).filter(|_| own_cluster_id(&snapshot.cluster).is_none())?;
        let cause = "it does not exist, and this resource was saved from one that had a database";
        Problem::new(Step::WriteRecord, Reason::RecordMissing, cause).help(format!(
            "Restore the ConfigMaps, Secrets and claims too. For an empty database, remove annotation {DATABASE_ANNOTATION}."
        ))
    };
    Some(problem.object("ConfigMap", namespace, &names.record()))
}
