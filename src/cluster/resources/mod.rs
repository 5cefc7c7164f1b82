//! Builds the objects that a cluster should have.

pub mod budget;
pub mod certificate;
pub mod claim;
mod metadata;
pub mod pod;
pub mod service;
pub mod volume;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service, ServiceSpec};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Resource;
use kube::api::ObjectMeta;
use serde::Serialize;

use crate::api::cert_manager::Certificate;
use crate::protocol::Entries;
pub use metadata::{Marks, MetaBuilder, has_metadata, merge_metadata};

pub fn config_map(metadata: ObjectMeta, entries: Entries) -> ConfigMap {
    ConfigMap { metadata, data: (!entries.is_empty()).then_some(entries), ..ConfigMap::default() }
}

pub fn secret(metadata: ObjectMeta, entries: Entries) -> Secret {
    let data = entries.into_iter().map(|(key, value)| (key, ByteString(value.into_bytes()))).collect();
    Secret { metadata, data: Some(data), ..Secret::default() }
}

/// A kind whose objects are kept as the operator wants them. What it does not set is left as others set it.
pub trait Maintained: Resource<DynamicType = ()> + Clone + Serialize {
    fn has_content(&self, wanted: &Self) -> bool;
    fn take_content(&mut self, wanted: Self);
}

macro_rules! maintained {
    ($($kind:ident . $content:ident),*) => {$(
        impl Maintained for $kind {
            fn has_content(&self, wanted: &Self) -> bool {
                self.$content == wanted.$content
            }

            fn take_content(&mut self, wanted: Self) {
                self.$content = wanted.$content;
            }
        }
    )*};
}

maintained!(ConfigMap.data, Secret.data, Certificate.spec, PodDisruptionBudget.spec);

fn has_ports(spec: &ServiceSpec, wanted: &ServiceSpec) -> bool {
    wanted.ports.iter().flatten().all(|wanted| spec.ports.iter().flatten().any(|own| own.port == wanted.port))
}

impl Maintained for Service {
    fn has_content(&self, wanted: &Self) -> bool {
        self.spec.as_ref().zip(wanted.spec.as_ref()).is_some_and(|(spec, wanted)| {
            spec.selector == wanted.selector
                && spec.publish_not_ready_addresses == wanted.publish_not_ready_addresses
                && has_ports(spec, wanted)
        })
    }

    fn take_content(&mut self, wanted: Self) {
        let (spec, wanted) = (self.spec.get_or_insert_default(), wanted.spec.unwrap_or_default());
        if !has_ports(spec, &wanted) {
            spec.ports = wanted.ports;
        }
        (spec.selector, spec.publish_not_ready_addresses) = (wanted.selector, wanted.publish_not_ready_addresses);
    }
}

/// A digest of the settings that an object was made from. Hashing the object itself would make every pod look
/// outdated whenever a new operator builds it a little differently.
pub fn inputs_digest(inputs: impl Serialize) -> String {
    crate::tls::digest(serde_json::json!(inputs).to_string())
}
