use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;
use kube::api::ObjectMeta;

use crate::api::cluster::LabelConfig;
use crate::api::{ClusterSpec, FoundationDBCluster};
use crate::cluster::member::Member;
use crate::cluster::names::{CLUSTER_ID_LABEL, CLUSTER_LABEL, NAMESPACE_LABEL, Names, annotation, label};
use crate::cluster::snapshot::Cluster;
use crate::protocol::Entries;

/// Builds the labels and owner references that mark an object as one cluster's.
pub struct MetaBuilder {
    pub names: Names,
    owner: OwnerReference,
    labels: BTreeMap<String, String>,
    config: LabelConfig,
}

impl MetaBuilder {
    pub fn new(cluster: &Cluster, spec: &ClusterSpec, cluster_id: &str) -> Self {
        let config = spec.labels.clone().unwrap_or_default();
        let name = &cluster.names.cluster;
        let or_default = |labels: &Option<BTreeMap<String, String>>| {
            labels
                .clone()
                .unwrap_or_else(|| [(crate::cluster::official::CLUSTER_NAME_LABEL.into(), name.clone())].into())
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

    /// Metadata for an object that outlives the resource. It has no owner, as no finalizer stops foreground deletion.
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

    /// The metadata for a member's object: the template's labels and annotations, overridden by our labels.
    pub fn for_member<'a>(&'a self, member: &'a Member, template: Option<&'a ObjectMeta>) -> Marks<'a> {
        let mut labels = BTreeMap::new();
        labels.extend(template.iter().flat_map(|template| borrowed(template.labels.iter().flatten())));
        for (keys, default, value) in [
            (&self.config.process_class_labels, "foundationdb.org/fdb-process-class", member.class.into()),
            (&self.config.process_group_id_labels, "foundationdb.org/fdb-process-group-id", member.id.as_str()),
        ] {
            let keys = keys.as_deref().unwrap_or_default();
            let keys = keys.iter().map(String::as_str).chain(keys.is_empty().then_some(default));
            labels.extend(keys.map(|key| (key, value)));
        }
        labels.remove(NAMESPACE_LABEL);
        labels.extend(borrowed(&self.labels));
        let annotations =
            template.iter().flat_map(|template| borrowed(template.annotations.iter().flatten())).collect();
        Marks { meta: self, labels, annotations, is_owned: false }
    }
}

fn borrowed<'a>(
    entries: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    entries.into_iter().map(|(key, value)| (key.as_str(), value.as_str()))
}

/// The metadata of a member's pod or claim. It is borrowed, as every reconcile checks it for every member.
pub struct Marks<'a> {
    meta: &'a MetaBuilder,
    pub labels: BTreeMap<&'a str, &'a str>,
    pub annotations: BTreeMap<&'a str, &'a str>,
    pub is_owned: bool,
}

impl Marks<'_> {
    pub fn are_on(&self, stored: &ObjectMeta) -> bool {
        self.labels.iter().all(|(key, value)| label(stored, key) == Some(value))
            && self.annotations.iter().all(|(key, value)| annotation(stored, key) == Some(value))
            && (!self.is_owned || has_owner(stored, &self.meta.owner))
    }

    pub fn named(&self, name: &str) -> ObjectMeta {
        let copy = |entries: &BTreeMap<&str, &str>| {
            (!entries.is_empty()).then(|| entries.iter().map(|(&key, &value)| (key.into(), value.into())).collect())
        };
        let metadata = if self.is_owned { self.meta.owned(name) } else { self.meta.kept(name) };
        ObjectMeta { labels: copy(&self.labels), annotations: copy(&self.annotations), ..metadata }
    }
}

fn has_owner(stored: &ObjectMeta, owner: &OwnerReference) -> bool {
    stored.owner_references.iter().flatten().any(|own| own.uid == owner.uid)
}

/// Whether [`merge_metadata`] would change nothing.
pub fn has_metadata(stored: &ObjectMeta, wanted: &ObjectMeta) -> bool {
    let has_entries = |stored: &Option<Entries>, wanted: &Option<Entries>| {
        wanted.iter().flatten().all(|(key, value)| stored.as_ref().and_then(|stored| stored.get(key)) == Some(value))
    };
    has_entries(&stored.labels, &wanted.labels)
        && has_entries(&stored.annotations, &wanted.annotations)
        && wanted.owner_references.iter().flatten().all(|owner| has_owner(stored, owner))
}

/// Adds what `wanted` has to `stored`. Our owner reference replaces one to an earlier resource of the same name.
pub fn merge_metadata(stored: &mut ObjectMeta, wanted: &ObjectMeta) {
    for (stored, wanted) in [(&mut stored.labels, &wanted.labels), (&mut stored.annotations, &wanted.annotations)] {
        for (key, value) in wanted.iter().flatten() {
            stored.get_or_insert_default().insert(key.clone(), value.clone());
        }
    }
    for owner in wanted.owner_references.iter().flatten() {
        if !has_owner(stored, owner) {
            let owners = stored.owner_references.get_or_insert_default();
            owners.retain(|other| other.kind != owner.kind);
            owners.push(owner.clone());
        }
    }
}
