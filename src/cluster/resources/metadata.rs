use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;
use kube::api::ObjectMeta;

use crate::api::cluster::LabelConfig;
use crate::api::{ClusterSpec, FoundationDBCluster};
use crate::cluster::member::Member;
use crate::cluster::names::{CLUSTER_ID_LABEL, CLUSTER_LABEL, NAMESPACE_LABEL, Names};
use crate::cluster::snapshot::Cluster;

/// What marks an object as one cluster's.
pub struct Stamp {
    pub names: Names,
    owner: OwnerReference,
    labels: BTreeMap<String, String>,
    config: LabelConfig,
}

impl Stamp {
    pub fn new(cluster: &Cluster, spec: &ClusterSpec, cluster_id: &str) -> Self {
        let config = spec.labels.clone().unwrap_or_default();
        let name = &cluster.names.cluster;
        let or_default = |labels: &Option<BTreeMap<String, String>>| {
            labels.clone().unwrap_or_else(|| [("foundationdb.org/fdb-cluster-name".into(), name.clone())].into())
        };
        let mut labels = or_default(&config.resource_labels);
        labels.extend(or_default(&config.match_labels));
        labels.extend([(CLUSTER_LABEL.into(), name.clone()), (CLUSTER_ID_LABEL.into(), cluster_id.into())]);
        labels.remove(NAMESPACE_LABEL);
        let owner = OwnerReference {
            api_version: FoundationDBCluster::api_version(&()).into(),
            kind: FoundationDBCluster::kind(&()).into(),
            name: name.clone(),
            uid: cluster.metadata.uid.clone().unwrap_or_default(),
            controller: Some(true),
            block_owner_deletion: None,
        };
        Self { names: cluster.names.clone(), owner, labels, config }
    }

    /// For what outlives the resource. A finalizer cannot stop foreground deletion, so it has no owner.
    pub fn kept(&self, name: &str) -> ObjectMeta {
        let (name, namespace) = (Some(name.into()), Some(self.names.namespace.clone()));
        ObjectMeta { name, namespace, labels: Some(self.labels.clone()), ..ObjectMeta::default() }
    }

    pub fn owned(&self, name: &str) -> ObjectMeta {
        ObjectMeta { owner_references: Some(vec![self.owner.clone()]), ..self.kept(name) }
    }

    /// An owner cannot be in another namespace, so there a label stands in for it.
    pub fn in_namespace(&self, namespace: &str, name: &str) -> ObjectMeta {
        if namespace == self.names.namespace {
            return self.owned(name);
        }
        let mut metadata = ObjectMeta { namespace: Some(namespace.into()), ..self.kept(name) };
        metadata.labels.get_or_insert_default().insert(NAMESPACE_LABEL.into(), self.names.namespace.clone());
        metadata
    }

    /// Adds the member's labels and the template's labels and annotations, under ours.
    pub fn for_member(&self, mut metadata: ObjectMeta, member: &Member, template: Option<&ObjectMeta>) -> ObjectMeta {
        let mut labels = template.and_then(|template| template.labels.clone()).unwrap_or_default();
        for (keys, default, value) in [
            (&self.config.process_class_labels, "foundationdb.org/fdb-process-class", member.class.to_string()),
            (&self.config.process_group_id_labels, "foundationdb.org/fdb-process-group-id", member.id.clone()),
        ] {
            let keys = keys.clone().filter(|keys| !keys.is_empty()).unwrap_or_else(|| vec![default.into()]);
            labels.extend(keys.into_iter().map(|key| (key, value.clone())));
        }
        labels.remove(NAMESPACE_LABEL);
        labels.extend(metadata.labels.take().unwrap_or_default());
        ObjectMeta {
            labels: Some(labels),
            annotations: template.and_then(|template| template.annotations.clone()),
            ..metadata
        }
    }
}

/// Adds what `wanted` has to `stored`. Our owner reference replaces one to an earlier resource of the same name.
pub fn merge_metadata(stored: &mut ObjectMeta, wanted: &ObjectMeta) {
    for (stored, wanted) in [(&mut stored.labels, &wanted.labels), (&mut stored.annotations, &wanted.annotations)] {
        for (key, value) in wanted.iter().flatten() {
            stored.get_or_insert_default().insert(key.clone(), value.clone());
        }
    }
    for owner in wanted.owner_references.iter().flatten() {
        let owners = stored.owner_references.get_or_insert_default();
        if !owners.iter().any(|other| other.uid == owner.uid) {
            owners.retain(|other| other.kind != owner.kind);
            owners.push(owner.clone());
        }
    }
}
