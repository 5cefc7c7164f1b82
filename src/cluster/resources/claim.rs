use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::{Stamp, inputs_digest};
use crate::cluster::desired::Desired;
use crate::cluster::member::{Member, claim_name};
use crate::cluster::names::{INPUTS_ANNOTATION, SHAPE_ANNOTATION, SIZE_ANNOTATION};
use crate::fdb::ProcessClass;

const STORAGE: &str = "storage";

pub fn build(stamp: &Stamp, desired: &Desired, member: &Member) -> PersistentVolumeClaim {
    let template = desired.claim_template(member.class).map(|template| &template.metadata);
    let mut metadata = stamp.for_member(stamp.kept(&claim_name(&member.pod_name)), member, template);
    let spec = spec(desired, member.class);
    let shape = inputs_digest(PersistentVolumeClaimSpec { resources: None, ..spec.clone() });
    let size = spec
        .resources
        .as_ref()
        .and_then(|resources| resources.requests.as_ref()?.get(STORAGE))
        .cloned()
        .unwrap_or_default();
    let made_from = [(INPUTS_ANNOTATION, digest(&spec)), (SHAPE_ANNOTATION, shape), (SIZE_ANNOTATION, size.0)];
    metadata.annotations.get_or_insert_default().extend(made_from.map(|(key, value)| (key.into(), value)));
    PersistentVolumeClaim { metadata, spec: Some(spec), status: None }
}

pub fn spec(desired: &Desired, class: ProcessClass) -> PersistentVolumeClaimSpec {
    let mut spec = desired.claim_template(class).and_then(|template| template.spec.clone()).unwrap_or_default();
    spec.access_modes.get_or_insert_with(|| vec!["ReadWriteOnce".into()]);
    let requests = spec.resources.get_or_insert_default().requests.get_or_insert_default();
    requests.entry(STORAGE.into()).or_insert_with(|| Quantity("128G".into()));
    spec
}

pub fn digest(spec: &PersistentVolumeClaimSpec) -> String {
    inputs_digest(spec)
}

pub fn requested(claim: &PersistentVolumeClaim) -> Option<&Quantity> {
    claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get(STORAGE)
}

pub fn capacity(claim: &PersistentVolumeClaim) -> Option<&Quantity> {
    claim.status.as_ref()?.capacity.as_ref()?.get(STORAGE)
}

pub fn storage_class(claim: &PersistentVolumeClaim) -> Option<&String> {
    claim.spec.as_ref()?.storage_class_name.as_ref().filter(|name| !name.is_empty())
}

pub fn is_bound(claim: &PersistentVolumeClaim) -> bool {
    claim.spec.as_ref().is_some_and(|spec| spec.volume_name.is_some())
}

pub fn bytes(Quantity(text): &Quantity) -> Option<u64> {
    let scale = |unit: char, base: f64| "kMGTPE".find(unit).map(|power| base.powi(power as i32 + 1));
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let scale = match text[number.len()..].chars().collect::<Vec<_>>()[..] {
        [] => 1.0,
        ['m'] => 0.001,
        ['K', 'i'] => 1024.0,
        [unit, 'i'] => scale(unit, 1024.0)?,
        [unit] => scale(unit, 1000.0)?,
        _ => return None,
    };
    Some((number.parse::<f64>().ok()? * scale).round() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_compare_across_units() {
        let sizes =
            ["1.5Gi", "1536Mi", "128G", "128e9", "2Ki", "1000m", "lots", ""].map(|text| bytes(&Quantity(text.into())));
        let expected = [3 << 29, 3 << 29, 128_000_000_000, 128_000_000_000, 2048, 1].map(Some);
        assert_eq!(sizes[..], [&expected[..], &[None, None]].concat());
    }
}
