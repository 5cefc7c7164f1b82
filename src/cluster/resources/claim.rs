use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::{Marks, MetaBuilder};
use crate::cluster::desired::{Desired, Templates};
use crate::cluster::member::{Member, claim_name};
use crate::cluster::names::{INPUTS_ANNOTATION, SHAPE_ANNOTATION, SIZE_ANNOTATION};

pub const MADE_FROM: [&str; 3] = [INPUTS_ANNOTATION, SHAPE_ANNOTATION, SIZE_ANNOTATION];
pub const STORAGE: &str = "storage";

/// The labels and annotations that can be brought up to date on an existing claim.
pub fn marks<'a>(meta: &'a MetaBuilder, desired: &'a Desired, member: &'a Member) -> Marks<'a> {
    let mut marks = meta.for_member(member, desired.claim_template(member.class).map(|template| &template.metadata));
    marks.annotations.retain(|key, _| !MADE_FROM.contains(key));
    marks
}

pub fn build(meta: &MetaBuilder, desired: &Desired, member: &Member) -> PersistentVolumeClaim {
    let mut metadata = marks(meta, desired, member).named(&claim_name(&member.pod_name));
    let templates = desired.templates(member.class);
    let made_from = [&templates.claim_digest, &templates.claim_shape, &templates.claim_size.0].map(String::clone);
    metadata.annotations.get_or_insert_default().extend(MADE_FROM.map(Into::into).into_iter().zip(made_from));
    PersistentVolumeClaim { metadata, spec: Some(templates.claim.clone()), status: None }
}

/// The `MADE_FROM` annotations for a claim that someone else created. A digest is `unknown` where the claim differs.
pub fn likely_made_from(
    claim: &PersistentVolumeClaim,
    templates: &Templates,
) -> impl Iterator<Item = (&'static str, String)> {
    let has_class = templates
        .claim
        .storage_class_name
        .as_ref()
        .is_none_or(|class| storage_class(claim).map_or("", String::as_str) == class);
    let size = requested(claim).filter(|size| bytes(size) < bytes(&templates.claim_size));
    let digest = |holds: bool, digest: &String| if holds { digest.clone() } else { "unknown".into() };
    let made_from = [
        digest(has_class && size.is_none(), &templates.claim_digest),
        digest(has_class, &templates.claim_shape),
        size.unwrap_or(&templates.claim_size).0.clone(),
    ];
    MADE_FROM.into_iter().zip(made_from)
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

pub fn volume_name(claim: &PersistentVolumeClaim) -> Option<&String> {
    claim.spec.as_ref()?.volume_name.as_ref().filter(|name| !name.is_empty())
}

pub fn is_bound(claim: &PersistentVolumeClaim) -> bool {
    volume_name(claim).is_some()
}

pub fn bytes(size: &Quantity) -> Option<u64> {
    amount(size).map(|amount| amount.round() as u64)
}

pub fn amount(Quantity(text): &Quantity) -> Option<f64> {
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
    Some(number.parse::<f64>().ok()? * scale)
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
