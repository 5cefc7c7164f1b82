use k8s_openapi::api::core::v1::{Service, ServiceSpec};

use super::Stamp;
use crate::cluster::names::CLUSTER_LABEL;

/// Gives each pod its DNS name.
pub fn headless(stamp: &Stamp) -> Service {
    let name = &stamp.names.cluster;
    let spec = ServiceSpec {
        cluster_ip: Some("None".into()),
        selector: Some([(CLUSTER_LABEL.into(), name.clone())].into()),
        // Coordinators must be found before anything can be ready.
        publish_not_ready_addresses: Some(true),
        ..ServiceSpec::default()
    };
    Service { metadata: stamp.owned(name), spec: Some(spec), status: None }
}
