//! The official operator's conventions, as far as taking over its clusters and handing them back need them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, PersistentVolumeClaimSpec, Pod, Service};
use serde_json::json;

use super::names::{INPUTS_ANNOTATION, Names, annotation};
use super::resources::claim::STORAGE;

use crate::api::ClusterSpec;
use crate::fdb::ProcessClass;
use crate::protocol::NODE_LABEL_PREFIX;

pub const LEASE: &str = "fdb-kubernetes-operator";
pub const CLUSTER_NAME_LABEL: &str = "foundationdb.org/fdb-cluster-name";
/// On a pod. Without it, the image is the split one.
pub const IMAGE_TYPE_ANNOTATION: &str = "foundationdb.org/image-type";
/// On a pod: the variables that its command line reads, as JSON.
pub const ENVIRONMENT_ANNOTATION: &str = "foundationdb.org/launcher-environment";
/// On a pod. If neither this nor the pod's monitor gives the IP family, the official operator stalls on the cluster.
pub const IP_FAMILY_ANNOTATION: &str = "foundationdb.org/ip-family";
pub const ISOLATE_ANNOTATION: &str = "foundationdb.org/isolate-process-group";
/// On a pod or claim: a hash of the spec that it was made from.
pub const SPEC_HASH_ANNOTATION: &str = "foundationdb.org/last-applied-spec";
/// The prefix of the keys in `<cluster>-config` that the official operator's pods mount.
pub const MONITOR_CONFIG_PREFIX: &str = "fdbmonitor-conf-";
/// On a pod: `pod` or `service`; and with the latter, the Service's address.
pub const IP_SOURCE_ANNOTATION: &str = "foundationdb.org/public-ip-source";
pub const PUBLIC_IP_ANNOTATION: &str = "foundationdb.org/public-ip";

/// What was found of the official operator, and of a cluster that it may have created.
#[derive(Clone, Debug, Default)]
pub struct Official {
    /// The official operator's Lease, as `namespace/name`, while that is held.
    pub held_lease: Option<String>,
    /// Pods and claims are found by the official operator's labels, which ours have too.
    pub pods: BTreeMap<String, Pod>,
    pub claims: BTreeMap<String, PersistentVolumeClaim>,
    /// The members' own Services, without the headless one.
    pub services: BTreeMap<String, Service>,
    pub config: Option<ConfigMap>,
}

pub fn match_labels(names: &Names, spec: &ClusterSpec) -> BTreeMap<String, String> {
    let given = spec.labels.as_ref().and_then(|labels| labels.match_labels.clone());
    given.unwrap_or_else(|| [(CLUSTER_NAME_LABEL.into(), names.cluster.clone())].into())
}

/// The name of the environment variable that stands for a node's label.
pub fn node_label_variable(key: &str) -> String {
    format!("{NODE_LABEL_PREFIX}{}", key.replace(['/', '.'], "_").to_uppercase())
}

/// The variable with a pod's number of servers. It is set only where there are several.
pub fn servers_variable(class: ProcessClass) -> String {
    format!("{}_SERVERS_PER_POD", class.to_string().to_uppercase())
}

/// How many servers a pod runs. Every container is searched, as the split image has the variable on its sidecar.
pub fn servers_in(pod: &Pod, class: ProcessClass) -> u16 {
    let name = servers_variable(class);
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let variables = containers.flat_map(|one| one.env.iter().flatten());
    let mut counts = variables.filter(|one| one.name == name).filter_map(|one| one.value.as_ref()?.parse().ok());
    counts.next().unwrap_or(1).max(1)
}

pub fn is_unified(pod: &Pod) -> bool {
    annotation(&pod.metadata, IMAGE_TYPE_ANNOTATION) == Some("unified")
        || annotation(&pod.metadata, INPUTS_ANNOTATION).is_some()
}

/// An environment variable as the official operator's monitor in the pod saw it.
pub fn launch_variable(pod: &Pod, name: &str) -> Option<String> {
    let text = annotation(&pod.metadata, ENVIRONMENT_ANNOTATION)?;
    serde_json::from_str::<BTreeMap<String, String>>(text).ok()?.remove(name)
}

/// The official operator's hash of a claim's spec. It hashes Go's JSON, so this is `None` where that is uncertain.
pub fn claim_hash(spec: &PersistentVolumeClaimSpec) -> Option<String> {
    let PersistentVolumeClaimSpec { access_modes, resources, storage_class_name, volume_mode, .. } = spec.clone();
    let requests = resources.clone().filter(|resources| resources.limits.is_none())?.requests?;
    let size = canonical(&requests.get(STORAGE).filter(|_| requests.len() == 1)?.0)?;
    let mut text =
        format!(r#"{{"accessModes":{},"resources":{{"requests":{{"storage":"{size}"}}}}"#, json!(access_modes));
    for (key, value) in [("storageClassName", &storage_class_name), ("volumeMode", &volume_mode)] {
        text.extend(value.as_ref().map(|value| format!(r#","{key}":{}"#, json!(value))));
    }
    let known =
        PersistentVolumeClaimSpec { access_modes, resources, storage_class_name, volume_mode, ..Default::default() };
    (known == *spec).then(|| crate::tls::digest(text + "}\n"))
}

/// A quantity as Go prints it: in the largest unit that keeps it whole. `None` unless it is an integer with a unit.
fn canonical(quantity: &str) -> Option<String> {
    let (digits, unit) = quantity.split_at(quantity.find(|c: char| !c.is_ascii_digit())?);
    let (base, units) = match unit.ends_with('i') {
        true => (1024, ["Ki", "Mi", "Gi", "Ti", "Pi"]),
        false => (1000, ["k", "M", "G", "T", "P"]),
    };
    let mut number = digits.parse::<u64>().ok().filter(|number| *number > 0)?;
    let mut power = units.iter().position(|known| *known == unit)?;
    while number % base == 0 {
        (number, power) = (number / base, power + 1);
    }
    Some(format!("{number}{}", units.get(power)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash(size: &str, more: serde_json::Value) -> Option<String> {
        let mut spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
        json_patch::merge(&mut spec, &more);
        claim_hash(&serde_json::from_value(spec).unwrap())
    }

    #[test]
    fn a_claims_hash_is_the_recorded_one_or_unknown() {
        let recorded = Some("26c46a48b72a4b786be02e7290a9607cb265913105131323fb04e86284cea53d".into());
        assert_eq!([hash("16G", json!({})), hash("16000M", json!({}))], [recorded.clone(), recorded]);
        assert_eq!([hash("1.5Gi", json!({})), hash("16G", json!({"volumeName": "a"}))], [None, None]);
    }
}
