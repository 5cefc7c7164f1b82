//! Finds where a pod template would override the operator's own volumes, mounts, variables or annotations.
//!
//! This is no part of [`Desired::new`], as a last valid spec from an earlier release may fail it. Such a cluster is
//! kept up on that spec, just as it runs, until its manifest is corrected.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use strum::IntoEnumIterator;

use super::{Desired, NO_FAULT_DOMAIN_KEY, invalid, setting, site_zone, zone_value_from};
use crate::cluster::names::{
    AVOIDS_ANNOTATION, FAULTS_ANNOTATION, INPUTS_ANNOTATION, MADE_BY_ANNOTATION, MOUNTED_TLS_ANNOTATION,
    PORT_OFFSET_ANNOTATION, REFRESH_ANNOTATION, SPEC_KEYS_ANNOTATION, STAGING_ANNOTATION, ZONE_INPUTS_ANNOTATION,
    ZONE_LABEL_ANNOTATION, annotation,
};
use crate::cluster::resources::pod::reserved::{Identity, Reserved, ReservedContainer};
use crate::cluster::resources::pod::{MAIN_CONTAINER, SIDECAR_CONTAINER, volumes};
use crate::fdb::ProcessClass;
use crate::problem::Problem;

const ANNOTATIONS: [&str; 11] = [
    AVOIDS_ANNOTATION,
    FAULTS_ANNOTATION,
    INPUTS_ANNOTATION,
    MADE_BY_ANNOTATION,
    MOUNTED_TLS_ANNOTATION,
    PORT_OFFSET_ANNOTATION,
    REFRESH_ANNOTATION,
    SPEC_KEYS_ANNOTATION,
    STAGING_ANNOTATION,
    ZONE_INPUTS_ANNOTATION,
    ZONE_LABEL_ANNOTATION,
];

impl Desired {
    pub fn displacements(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (key, settings) in self.spec.processes.iter().flatten() {
            // Every class is checked, as one that is scaled to zero still has members for a time.
            let uses_it = |class: &ProcessClass| {
                setting(&self.spec, *class, |settings| settings.pod_template.as_ref())
                    .is_some_and(|(used, _)| used == key)
            };
            let classes = Vec::from_iter(ProcessClass::iter().filter(uses_it));
            let Some(template) = settings.pod_template.as_ref().filter(|_| !classes.is_empty()) else { continue };
            let path = format!("spec.processes.{key}.podTemplate");
            let reserved = self.reserved(classes.iter().any(|class| class.is_stateful()));
            problems.extend(template.spec.iter().flat_map(|pod| reserved.check(pod, &format!("{path}.spec"))));
            problems.extend(check_annotations(template, &path));
        }
        problems
    }

    fn reserved(&self, has_claim: bool) -> Reserved {
        let containers = vec![
            ReservedContainer { name: MAIN_CONTAINER, mounts: volumes::main_mounts(), variables: self.identity() },
            ReservedContainer { name: SIDECAR_CONTAINER, mounts: volumes::sidecar_mounts(), variables: Vec::new() },
        ];
        Reserved { containers, has_claim, mounts_win_by_name: true }
    }

    fn identity(&self) -> Vec<Identity> {
        let per_pod = self.fault_domain_key == NO_FAULT_DOMAIN_KEY;
        let machine = if per_pod { "metadata.name" } else { "spec.nodeName" };
        let mut variables = vec![
            Identity::new("FDB_INSTANCE_ID", None),
            Identity::new("FDB_POD_UID", Some("metadata.uid")),
            Identity::new("FDB_DNS_NAME", None),
            Identity::new("FDB_NODE_NAME", Some("spec.nodeName")),
            Identity::new("FDB_MACHINE_ID", Some(machine)),
            Identity::new("FDB_POD_IP", Some("status.podIP")),
            Identity::new("FDB_POD_IPS", Some("status.podIPs")),
            Identity::new("FDB_PUBLIC_IP", Some("status.podIP")),
        ];
        if site_zone(&self.spec).is_some() {
            variables.push(Identity::new("FDB_ZONE_ID", None));
        } else if zone_value_from(&self.spec) != Some("$FDB_ZONE_ID") {
            variables.push(Identity {
                help: "Remove it, or set spec.faultDomain.valueFrom to $FDB_ZONE_ID if it is meant to give the zone.",
                ..Identity::new("FDB_ZONE_ID", self.zone_value_from().filter(|_| !per_pod).or(Some(machine)))
            });
        }
        variables
    }
}

fn check_annotations(template: &PodTemplateSpec, path: &str) -> Vec<Problem> {
    let is_set = |key: &&str| template.metadata.as_ref().is_some_and(|metadata| annotation(metadata, key).is_some());
    let problem = |key| {
        invalid(&format!("{path}.metadata.annotations[{key}]"), "the operator sets it on each pod").help("Remove it.")
    };
    ANNOTATIONS.into_iter().filter(is_set).map(problem).collect()
}
