//! `deletionPolicy: Delete`: a finalizer, behind which the data goes first and the record last.

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde_json::json;

use crate::api::cluster::DeletionPolicy;
use crate::cluster::member::list;
use crate::cluster::names::{FINALIZER, SHARING_FINALIZER};
use crate::cluster::plan::{Exemption, Output, is_copy, leaving, restored, retention};
use crate::cluster::resources::volume;
use crate::cluster::snapshot::Snapshot;
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::WaitReason;

const STEP: Step = Step::DeleteData;

/// Whether to delete the data. Only the current spec may ask for that, never the last valid one.
fn is_wanted(snapshot: &Snapshot) -> Result<bool, &Problem> {
    snapshot.cluster.spec.as_ref().map(|spec| spec.deletion_policy == Some(DeletionPolicy::Delete))
}

pub fn keep_finalizers(snapshot: &Snapshot, out: &mut Output) {
    let is_guarded = snapshot.cluster.held_by().any(|name| name == SHARING_FINALIZER);
    let is_needed = snapshot.readable_record().map_or(is_guarded, |record| leaving::holds_deletion(snapshot, record))
        && !leaving::is_outage_allowed(&snapshot.cluster);
    if is_guarded != is_needed && (is_guarded || !snapshot.cluster.is_being_deleted()) {
        set_finalizer(snapshot, SHARING_FINALIZER, is_needed, out);
        out.wait(STEP, WaitReason::Preparing, "recording whether the database is shared");
    } else if snapshot.cluster.is_being_deleted() {
        let cause = format!("the resource has been deleted, and is kept up only until {} goes", holders(snapshot));
        let help = match is_wanted(snapshot) {
            Ok(true) => "Its data is then destroyed. To keep it, set spec.deletionPolicy to Retain.",
            _ => "Its pods are then deleted, and its volumes stay. Apply the manifest again to start on them.",
        };
        out.problem(Problem::new(STEP, Reason::BeingDeleted, cause).help(help));
    } else if let Ok(wanted) = is_wanted(snapshot)
        && wanted != snapshot.cluster.has_finalizer()
    {
        set_finalizer(snapshot, FINALIZER, wanted, out);
        out.wait(STEP, WaitReason::Preparing, "recording the deletion policy");
    }
}

fn holders(snapshot: &Snapshot) -> String {
    format!("the finalizer {}", list(snapshot.cluster.held_by()))
}

fn set_finalizer(snapshot: &Snapshot, finalizer: &str, wanted: bool, out: &mut Output) {
    let metadata = &snapshot.cluster.metadata;
    let others = metadata.finalizers.iter().flatten().map(String::as_str).filter(|name| *name != finalizer);
    let mut all = Vec::from_iter(others.chain(wanted.then_some(finalizer)));
    // The manual has scripts wait for the first finalizer to be that of the deletion policy.
    all.sort_by_key(|name| *name == SHARING_FINALIZER);
    let patch = json!({"metadata": {"finalizers": all}});
    out.write(STEP, snapshot.cluster.patch(patch));
}

pub fn carry_out(snapshot: &Snapshot, out: &mut Output) {
    let names = snapshot.names();
    // Kubernetes is deleting the pods whatever holds the resource. The volumes can still be kept for the other resources.
    if snapshot.cluster.held_by().any(|name| name == SHARING_FINALIZER) {
        let keeps_data = snapshot.cluster.has_finalizer() && !leaving::is_outage_allowed(&snapshot.cluster);
        return set_finalizer(snapshot, if keeps_data { FINALIZER } else { SHARING_FINALIZER }, false, out);
    }
    if snapshot.cluster.held_by().next().is_some() {
        let message =
            format!("the resource has been deleted, and is no longer kept up; it waits for {}", holders(snapshot));
        return out.wait(STEP, WaitReason::Deleting, message);
    }
    if is_wanted(snapshot) == Ok(true) && snapshot.cluster.has_finalizer() && give_volumes_back(snapshot, out) {
        return out.wait(STEP, WaitReason::Deleting, "giving the volumes their own reclaim policy back");
    }
    let record = match (is_wanted(snapshot), &snapshot.record) {
        _ if !snapshot.cluster.has_finalizer() => return,
        (Err(problem), _) => return out.problem(problem.clone()),
        (Ok(false), _) | (_, None) => return set_finalizer(snapshot, FINALIZER, false, out),
        (_, Some(Ok(record))) => record,
        (_, Some(Err(cause))) => {
            let help = "Restore it, or set spec.deletionPolicy to Retain.";
            let problem = Problem::new(STEP, Reason::RecordUnreadable, cause).help(help);
            return out.problem(problem.object("ConfigMap", &names.namespace, &names.record()));
        }
    };
    let is_ours = |metadata: &ObjectMeta| names.owns(metadata);
    let is_of_this_database = |metadata: &ObjectMeta| is_ours(metadata) && record.marks(metadata);
    let certificates = snapshot.cert_manager.iter().flat_map(|objects| objects.certificates.values());
    let mut left = [
        delete(out, snapshot.pods.values(), is_of_this_database),
        delete(out, snapshot.claims.values(), is_of_this_database),
        delete(out, snapshot.services.values(), is_of_this_database),
        delete(out, certificates, is_ours),
    ]
    .concat();
    // Secrets go after the Certificates, or cert-manager would recreate them.
    if left.is_empty() {
        left = delete(out, snapshot.secrets.values(), is_ours);
    }
    if left.is_empty() {
        left = delete(out, snapshot.config_maps.get(&names.record()), |_| true);
    }
    out.wait(STEP, WaitReason::Deleting, format!("spec.deletionPolicy is Delete; deleting {}", list(left)));
}

/// Restores the volumes' reclaim policies, even if the record and claims are gone. Returns whether any still needed it.
fn give_volumes_back(snapshot: &Snapshot, out: &mut Output) -> bool {
    let cluster_id = match &snapshot.record {
        // A copy's volume may be the original's very disk.
        Some(Ok(record)) => Some(&*record.cluster_id).filter(|_| !is_copy(snapshot, record)),
        Some(Err(_)) => None,
        None => restored::own_cluster_id(&snapshot.cluster),
    };
    let names = snapshot.names();
    let ours = Vec::from_iter(snapshot.all_volumes().filter(|one| {
        cluster_id.is_some() && volume::cluster_id(one) == cluster_id && volume::claim_name(one, names).is_some()
    }));
    for one in &ours {
        out.write(STEP, retention::give_back(one));
        if volume::own_policy(one) == volume::RETAIN {
            let cause =
                format!("PersistentVolume {} keeps its data, as its own reclaim policy is Retain", one.name_any());
            out.problem(Problem::new(STEP, Reason::VolumeLeftOver, cause).help("Erase its disk, and delete it."));
        }
    }
    !ours.is_empty()
}

/// Deletes the objects that are due, and returns the names of those that still exist.
fn delete<'a, K: Resource<DynamicType = ()> + 'a>(
    out: &mut Output,
    objects: impl IntoIterator<Item = &'a K>,
    is_due: impl Fn(&ObjectMeta) -> bool,
) -> Vec<String> {
    let mut left = Vec::new();
    for object in objects.into_iter().filter(|object| is_due(object.meta())) {
        left.push(format!("{} {}", K::kind(&()), object.meta().name.as_deref().unwrap_or_default()));
        if object.meta().deletion_timestamp.is_none() {
            out.write(STEP, Exemption::AskedFor.permit().delete(object));
        }
    }
    left
}
