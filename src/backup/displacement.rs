//! Finds where the pod template of a backup or a restore would override the operator's own mounts or variables.

use k8s_openapi::api::core::v1::PodSpec;

use super::deployment::{CLUSTER_MOUNTS, CLUSTER_VOLUME_PREFIX, own_mounts};
use crate::cluster::desired::invalid;
use crate::cluster::resources::pod::MAIN_CONTAINER;
use crate::cluster::resources::pod::reserved::{Identity, Reserved, ReservedContainer, cleaned};
use crate::problem::Problem;

/// `path` is the field path of `pod` in the manifest.
pub fn check(pod: &PodSpec, path: &str) -> Vec<Problem> {
    let variables = vec![
        Identity::new("FDB_POD_IP", Some("status.podIP")),
        Identity::new("FDB_MACHINE_ID", Some("metadata.name")),
        Identity::new("FDB_ZONE_ID", None),
    ];
    let main = ReservedContainer { name: MAIN_CONTAINER, mounts: own_mounts(), variables };
    let mut problems =
        Reserved { containers: vec![main], has_claim: false, mounts_win_by_name: false }.check(pod, path);
    problems.extend(over_cluster_files(pod).map(|field| {
        invalid(&format!("{path}.{field}"), "it would take the place of a hand-wired cluster's TLS files")
            .help("Give it another name and path.")
    }));
    problems
}

fn over_cluster_files(pod: &PodSpec) -> impl Iterator<Item = String> {
    let is_numbered =
        |name: &str| name.strip_prefix(CLUSTER_VOLUME_PREFIX).is_some_and(|rest| rest.parse::<u32>().is_ok());
    let volumes = pod.volumes.iter().flatten().filter(move |volume| is_numbered(&volume.name));
    let main = pod.containers.iter().filter(|container| container.name == MAIN_CONTAINER);
    let mounts = main.flat_map(|container| container.volume_mounts.iter().flatten());
    let mounts = mounts.filter(|mount| cleaned(&mount.mount_path).starts_with(CLUSTER_MOUNTS));
    (volumes.map(|volume| format!("volumes[{}]", volume.name)))
        .chain(mounts.map(|mount| format!("containers[{MAIN_CONTAINER}].volumeMounts[{}]", mount.name)))
}
