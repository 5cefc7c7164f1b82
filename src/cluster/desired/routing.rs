//! `routing`, and `seedConnectionString`.

use super::{invalid, non_empty};
use crate::api::ClusterSpec;
use crate::fdb::{ConnectionString, IpFamily};
use crate::problem::Problem;

pub struct Routing {
    pub uses_dns: bool,
    pub uses_services: bool,
    pub family: Option<IpFamily>,
    pub seed: Option<ConnectionString>,
}

impl Routing {
    pub fn new(spec: &ClusterSpec, problems: &mut Vec<Problem>) -> Self {
        let given = spec.routing.clone().unwrap_or_default();
        let source = non_empty(&given.public_ip_source).unwrap_or("pod");
        if !["pod", "service"].contains(&source) {
            problems.push(invalid("spec.routing.publicIPSource", "it must be pod or service"));
        }
        let seed = non_empty(&spec.seed_connection_string).map(str::parse).transpose();
        problems.extend(seed.as_ref().err().map(|cause| invalid("spec.seedConnectionString", cause)));
        Self {
            uses_dns: given.use_dns_in_cluster_file != Some(false),
            uses_services: source == "service",
            family: [IpFamily::V4, IpFamily::V6]
                .into_iter()
                .find(|family| Some(family.number()) == given.pod_ip_family),
            seed: seed.unwrap_or_default(),
        }
    }
}
