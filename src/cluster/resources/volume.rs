//! Our labels and annotations on a PersistentVolume. They outlast the namespace, and are enough to recreate its claim.

use k8s_openapi::api::core::v1::{
    ObjectReference, PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec, PersistentVolumeSpec,
    VolumeResourceRequirements,
};
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::claim::{self, MADE_FROM, STORAGE};
use crate::cluster::names::{
    CLAIMED_AT_ANNOTATION, CLUSTER_ID_LABEL, CLUSTER_LABEL, NAMESPACE_LABEL, Names, OWN_POLICY_ANNOTATION,
    RECORD_COPY_ANNOTATION, SIZE_ANNOTATION, annotation, label,
};

pub const RETAIN: &str = "Retain";

pub fn selector(names: &Names) -> String {
    format!("{CLUSTER_LABEL}={},{NAMESPACE_LABEL}={}", names.cluster, names.namespace)
}

pub fn claim_ref(volume: &PersistentVolume) -> Option<&ObjectReference> {
    volume.spec.as_ref()?.claim_ref.as_ref()
}

/// The name of the member's claim that the volume is, or last was, bound to.
pub fn claim_name<'a>(volume: &'a PersistentVolume, names: &Names) -> Option<&'a String> {
    let reference = claim_ref(volume).filter(|reference| reference.namespace.as_ref() == Some(&names.namespace))?;
    reference.name.as_ref().filter(|name| names.member_of_claim(name).is_some())
}

pub fn cluster_id(volume: &PersistentVolume) -> Option<&str> {
    label(&volume.metadata, CLUSTER_ID_LABEL)
}

/// Whether the volume is labelled as the cluster's, and no claim that exists asks for it.
pub fn is_released<'a>(
    volume: &PersistentVolume,
    names: &Names,
    mut claims: impl Iterator<Item = &'a PersistentVolumeClaim>,
) -> bool {
    names.owns(&volume.metadata)
        && volume.metadata.deletion_timestamp.is_none()
        && claim_name(volume, names).is_some()
        && !claims.any(|one| claim::volume_name(one) == volume.metadata.name.as_ref())
}

pub fn have_one_disk(one: &PersistentVolume, other: &PersistentVolume) -> bool {
    let disk = |volume: &PersistentVolume| {
        let spec = volume.spec.clone().unwrap_or_default();
        match spec.csi {
            Some(csi) => json!([csi.driver, csi.volume_handle]),
            None => json!(PersistentVolumeSpec {
                access_modes: None,
                capacity: None,
                claim_ref: None,
                mount_options: None,
                persistent_volume_reclaim_policy: None,
                storage_class_name: None,
                ..spec
            }),
        }
    };
    disk(one) == disk(other)
}

fn policy(volume: &PersistentVolume) -> &str {
    volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref()).unwrap_or(RETAIN)
}

/// The patch that sets the volume to `Retain` and labels it as ours. `None` if that is done already.
pub fn retaining(
    volume: &PersistentVolume,
    claim: &PersistentVolumeClaim,
    names: &Names,
    cluster_id: &str,
) -> Option<Value> {
    let noted = annotation(&volume.metadata, OWN_POLICY_ANNOTATION).filter(|_| policy(volume) == RETAIN);
    let claimed_at = claim.metadata.creation_timestamp.as_ref().map(|time| time.0.to_string());
    let labels =
        [(CLUSTER_LABEL, &*names.cluster), (NAMESPACE_LABEL, &names.namespace), (CLUSTER_ID_LABEL, cluster_id)];
    let annotations =
        [(OWN_POLICY_ANNOTATION, noted.or(Some(policy(volume)))), (CLAIMED_AT_ANNOTATION, claimed_at.as_deref())];
    let annotations = annotations.into_iter().chain(MADE_FROM.map(|key| (key, annotation(&claim.metadata, key))));
    let is_done = noted.is_some()
        && labels.iter().all(|(key, value)| label(&volume.metadata, key) == Some(value))
        && annotations.clone().all(|(key, value)| annotation(&volume.metadata, key) == value);
    (!is_done).then(|| {
        let metadata = json!({"labels": Value::from_iter(labels), "annotations": Value::from_iter(annotations)});
        json!({"metadata": metadata, "spec": {"persistentVolumeReclaimPolicy": RETAIN}})
    })
}

/// The patch that restores the volume's own reclaim policy, and removes our labels and annotations.
pub fn giving_back(volume: &PersistentVolume) -> Value {
    let without = |keys: &[&str]| Value::from_iter(keys.iter().map(|key| (*key, Value::Null)));
    let own = [OWN_POLICY_ANNOTATION, CLAIMED_AT_ANNOTATION, RECORD_COPY_ANNOTATION];
    json!({
        "metadata": {
            "labels": without(&[CLUSTER_LABEL, NAMESPACE_LABEL, CLUSTER_ID_LABEL]),
            "annotations": without(&[own, MADE_FROM].concat()),
        },
        "spec": {"persistentVolumeReclaimPolicy": own_policy(volume)},
    })
}

pub fn own_policy(volume: &PersistentVolume) -> &str {
    annotation(&volume.metadata, OWN_POLICY_ANNOTATION).unwrap_or(policy(volume))
}

/// A claim that asks for this volume. The operator adds the labels of the cluster's spec.
pub fn claim_for(volume: &PersistentVolume, metadata: ObjectMeta) -> PersistentVolumeClaim {
    let spec = volume.spec.clone().unwrap_or_default();
    let noted = |key| annotation(&volume.metadata, key).map(String::from);
    let capacity = spec.capacity.and_then(|mut capacity| capacity.remove(STORAGE));
    let asked = noted(SIZE_ANNOTATION).map(k8s_openapi::apimachinery::pkg::api::resource::Quantity);
    let size = asked.into_iter().chain(capacity).min_by_key(|size| claim::bytes(size).unwrap_or(u64::MAX));
    let annotations = MADE_FROM.into_iter().filter_map(|key| Some((key.into(), noted(key)?))).collect();
    PersistentVolumeClaim {
        metadata: ObjectMeta { annotations: Some(annotations), ..metadata },
        spec: Some(PersistentVolumeClaimSpec {
            volume_name: volume.metadata.name.clone(),
            storage_class_name: Some(spec.storage_class_name.unwrap_or_default()),
            volume_attributes_class_name: spec.volume_attributes_class_name,
            access_modes: spec.access_modes,
            volume_mode: spec.volume_mode,
            resources: Some(VolumeResourceRequirements {
                requests: size.map(|size| [(STORAGE.into(), size)].into()),
                limits: None,
            }),
            ..PersistentVolumeClaimSpec::default()
        }),
        status: None,
    }
}
