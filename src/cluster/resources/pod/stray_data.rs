//! Release 0.1.0 let a template put a member's data elsewhere than at the top of its claim. A pod that is recreated
//! from a corrected template would not find that data, so the planner replaces the member, and keeps its pod till then.

use k8s_openapi::api::core::v1::{Pod, VolumeMount};

use super::MAIN_CONTAINER;
use super::reserved::{cleaned, is_whole};
use crate::cluster::member::claim_name;
use crate::cluster::names::Names;
use crate::protocol::layout;

/// False for a pod with no volumes: the pod cache strips them only from pods for which this is false.
pub fn has_stray_data(pod: &Pod) -> bool {
    let name = pod.metadata.name.as_deref().unwrap_or_default();
    let member = Names::owner_of(&pod.metadata).and_then(|names| names.member_of_pod(name));
    let Some(spec) = pod.spec.as_ref().filter(|_| member.is_some_and(|(class, _)| class.is_stateful())) else {
        return false;
    };
    let Some(volumes) = &spec.volumes else { return false };
    let is_claim = |mount: &VolumeMount| {
        let volume = volumes.iter().find(|volume| volume.name == mount.name);
        let claim = volume.and_then(|volume| volume.persistent_volume_claim.as_ref());
        claim.is_some_and(|claim| claim.claim_name == claim_name(name))
            && is_whole(mount)
            && cleaned(&mount.mount_path).as_os_str() == layout::DATA
    };
    let main = spec.containers.iter().filter(|container| container.name == MAIN_CONTAINER);
    let mounts = main.flat_map(|container| container.volume_mounts.iter().flatten());
    let over_data = Vec::from_iter(mounts.filter(|mount| cleaned(&mount.mount_path).starts_with(layout::DATA)));
    !matches!(over_data[..], [only] if is_claim(only))
}
