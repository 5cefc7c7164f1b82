//! The names of a cluster's objects, and of our labels and annotations.

use kube::api::ObjectMeta;

use crate::fdb::ProcessClass;
pub use crate::reconcile::{annotation, label};

/// Marks an object as the operator's, with its cluster's name. `spec.labels` cannot change it.
pub const CLUSTER_LABEL: &str = "foundationdb.org/managed-cluster";
/// The cluster's namespace, on objects outside it: PersistentVolumes, and Secrets in other namespaces.
pub const NAMESPACE_LABEL: &str = "foundationdb.org/managed-cluster-namespace";
pub const CLUSTER_ID_LABEL: &str = "foundationdb.org/cluster-id";
pub const CLASS_LABEL: &str = "foundationdb.org/managed-class";

/// On the pods of a backup or a restore: the name of its cluster.
pub const BACKUP_CLUSTER_LABEL: &str = "foundationdb.org/backup-cluster";
/// On a pod: its member's ID. The disruption budget selects by it.
pub const MEMBER_LABEL: &str = "foundationdb.org/managed-member";
/// On a claim: a digest of its template, but for the size.
pub const SHAPE_ANNOTATION: &str = "foundationdb.org/shape-digest";
/// On a claim: the size in its template. Someone may have asked for more since.
pub const SIZE_ANNOTATION: &str = "foundationdb.org/template-size";
/// A copy of the record (ConfigMap `<cluster>-state`), on the coordinators' and the newest member's claims and volumes.
pub const RECORD_COPY_ANNOTATION: &str = "foundationdb.org/record-copy";
/// On a volume: the reclaim policy that it had before it was retained.
pub const OWN_POLICY_ANNOTATION: &str = "foundationdb.org/own-reclaim-policy";
/// On a volume: when its claim was made.
pub const CLAIMED_AT_ANNOTATION: &str = "foundationdb.org/claimed-at";
/// On a cluster whose database exists: `name/resource UID/cluster ID`. Under another UID, it has been restored.
pub const DATABASE_ANNOTATION: &str = "foundationdb.org/database";
/// Lets one site of several create the database. Its value is the resource's UID, so a manifest cannot repeat it.
pub const CREATE_ANNOTATION: &str = "foundationdb.org/create-database";
/// On a copied cluster, from its user: make it a separate database. The value is its UID, so no later copy inherits it.
pub const SEPARATE_ANNOTATION: &str = "foundationdb.org/separate-from-original";
/// Like `SEPARATE_ANNOTATION`, for a copy that takes the place of an original that is gone.
pub const ORIGINAL_GONE_ANNOTATION: &str = "foundationdb.org/original-is-gone";
/// On a cluster, from its user: pods with an agent older than this version are recreated.
pub const UPDATE_AGENTS_ANNOTATION: &str = "foundationdb.org/update-agents";
/// On a pod, or a backup's Deployment: the version of the operator that made it.
pub const MADE_BY_ANNOTATION: &str = "foundationdb.org/operator-version";
/// On a claim: the zones that its member's next pod must stay out of, as they hold too many members.
pub const LEAVE_ZONES_ANNOTATION: &str = "foundationdb.org/leave-zones";
/// On a replacement member's claim: it may share a zone, as no other had room and the database can bear that.
pub const ANY_ZONE_ANNOTATION: &str = "foundationdb.org/any-zone";
/// On a pod: a digest of the zones that it was kept out of.
pub const AVOIDS_ANNOTATION: &str = "foundationdb.org/avoided-zones-digest";
/// On the disruption budget: the zone whose pods may all be evicted.
pub const OPEN_ZONE_ANNOTATION: &str = "foundationdb.org/open-zone";
/// On a cluster with `deletionPolicy: Delete`.
pub const FINALIZER: &str = "foundationdb.org/delete-data";
/// On the resource, while another one shares its database and may need it.
pub const SHARING_FINALIZER: &str = "foundationdb.org/shared-database";
/// On the resource, with its UID: it may stop or go though that takes down the database that it shares.
pub const ALLOW_OUTAGE_ANNOTATION: &str = "foundationdb.org/allow-outage";
/// On a pod or claim: a digest of the settings that it was made from.
pub const INPUTS_ANNOTATION: &str = "foundationdb.org/inputs-digest";
/// On a pod: the keys of the labels and annotations that the spec gave it, so that each goes when the spec drops it.
pub const SPEC_KEYS_ANNOTATION: &str = "foundationdb.org/keys-from-spec";
/// On a pod on its node's network, and on its claim: what is added to each of the usual ports.
pub const PORT_OFFSET_ANNOTATION: &str = "foundationdb.org/port-offset";
/// On a pod: the faults of `spec.buggify` that it was made with.
pub const FAULTS_ANNOTATION: &str = "foundationdb.org/buggify";
/// On a pod: the node label that gives its zone.
pub const ZONE_LABEL_ANNOTATION: &str = "foundationdb.org/zone-label";
/// On a pod: a digest of the settings that decide its zone.
pub const ZONE_INPUTS_ANNOTATION: &str = "foundationdb.org/zone-inputs-digest";
/// On a pod: `<version> <image>` that its sidecar container has been given, to stage an upgrade.
pub const STAGING_ANNOTATION: &str = "foundationdb.org/staging";
/// On a pod: changing it makes the kubelet refresh the mounts at once.
pub const REFRESH_ANNOTATION: &str = "foundationdb.org/refresh-mounts";
/// On a hand-wired pod: the versions of the Secrets that its mounts were last refreshed for.
pub const MOUNTED_TLS_ANNOTATION: &str = "foundationdb.org/mounted-tls";
/// On a Secret or Certificate: the request or rotation that it was last issued for. A change causes a reissue.
pub const ISSUED_FOR_ANNOTATION: &str = "foundationdb.org/issued-for";
/// On a Certificate: a digest of the new root CA for which it was last renewed.
pub const FOLLOWS_ANNOTATION: &str = "foundationdb.org/renewed-for-roots";
/// On a cluster, from its user: `leaf`, `ca`, `revoke:<holder>` or `drop-old-root`.
pub const ROTATE_ANNOTATION: &str = "foundationdb.org/rotate-tls";
/// On a namespace, from its owner: the clusters that may put Secrets in it, as `namespace/cluster,...`.
pub const ACCEPT_CLIENTS_ANNOTATION: &str = "foundationdb.org/accept-client-secrets-from";

/// The limit of a DNS label, and so of a pod's host name and a Service's name. A label's value has the same.
pub const MAX_LABEL_BYTES: usize = 63;

pub const CLUSTER_FILE_KEY: &str = "cluster-file";
pub const RUNNING_VERSION_KEY: &str = "running-version";

/// Whether `text` is safe as an object's name: kube's client puts a name into the URL unescaped.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_alphanumeric())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-.".contains(letter))
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Names {
    pub namespace: String,
    pub cluster: String,
}

impl Names {
    pub fn of(cluster: &ObjectMeta) -> Self {
        Self {
            namespace: cluster.namespace.clone().unwrap_or_default(),
            cluster: cluster.name.clone().unwrap_or_default(),
        }
    }

    /// The cluster that an object of ours belongs to.
    pub fn owner_of(object: &ObjectMeta) -> Option<Self> {
        let labels = object.labels.as_ref()?;
        let namespace = labels.get(NAMESPACE_LABEL).or(object.namespace.as_ref())?.clone();
        Some(Self { namespace, cluster: labels.get(CLUSTER_LABEL)?.clone() })
    }

    pub fn owns(&self, object: &ObjectMeta) -> bool {
        label(object, CLUSTER_LABEL) == Some(&self.cluster)
            && label(object, NAMESPACE_LABEL).or(object.namespace.as_deref()) == Some(&self.namespace)
    }

    pub fn with(&self, suffix: &str) -> String {
        [&self.cluster, "-", suffix].concat()
    }

    /// Like `with`, for a name that must be a DNS label. If it would be too long, the cluster's name is shortened.
    pub fn label_with(&self, suffix: &str) -> String {
        Some(self.with(suffix))
            .filter(|name| name.len() <= MAX_LABEL_BYTES)
            .unwrap_or_else(|| self.shortened() + suffix)
    }

    /// It leaves room for the longest class and the highest index.
    fn shortened(&self) -> String {
        format!("{:.24}-{:.8}-", self.cluster, crate::tls::digest(&self.cluster))
    }

    pub fn record(&self) -> String {
        self.with("state")
    }

    pub fn last_valid_spec(&self) -> String {
        self.with("last-valid-spec")
    }

    pub fn orders(&self) -> String {
        self.with("orders")
    }

    pub fn config(&self) -> String {
        self.with("config")
    }

    /// The ConfigMap with a site's own roots, for the other sites to trust.
    pub fn roots(&self) -> String {
        self.with("roots")
    }

    pub fn agent(&self) -> String {
        self.with("agent")
    }

    pub fn active_tls(&self) -> String {
        self.with("tls-active")
    }

    pub fn ca(&self) -> String {
        self.with("tls-ca")
    }

    pub fn client(&self) -> String {
        self.with("client")
    }

    /// What backups and restores connect with, if the cluster's certificates are issued for it.
    pub fn for_backups(&self) -> String {
        self.with("tls-for-backups")
    }

    /// The Secret with the certificate that the operator issued to `holder`: the servers, or an application.
    pub fn issued(&self, holder: &str) -> String {
        self.with(&format!("tls-{holder}"))
    }

    /// The cert-manager Certificate for `holder`, and its Secret.
    pub fn certificate(&self, holder: &str) -> String {
        self.with(&format!("cert-{holder}"))
    }

    /// Whether the operator needs this Secret name for itself.
    pub fn reserves(&self, secret: &str) -> bool {
        [self.agent(), self.last_valid_spec()].iter().any(|name| name == secret)
            || [self.issued(""), self.certificate("")].iter().any(|prefix| secret.starts_with(prefix))
    }

    /// The class and index of the member that a claim of this name would belong to.
    pub fn member_of_claim(&self, claim: &str) -> Option<(ProcessClass, u32)> {
        self.member_of_pod(claim.strip_suffix("-data")?).filter(|(class, _)| class.is_stateful())
    }

    pub fn member_of_pod(&self, pod: &str) -> Option<(ProcessClass, u32)> {
        let rest = pod.strip_prefix(&self.with("")).or_else(|| pod.strip_prefix(&self.shortened()))?;
        let (class, index) = rest.rsplit_once('-')?;
        class.replace('-', "_").parse().ok().zip(index.parse().ok())
    }

    pub fn service_dns_name(&self, service: &str, domain: &str) -> String {
        [service, &self.namespace, "svc", domain].join(".")
    }

    pub fn dns_name(&self, pod: &str, domain: &str) -> String {
        [pod, &self.cluster, &self.namespace, "svc", domain].join(".")
    }
}

impl std::fmt::Display for Names {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.cluster)
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;
    use crate::cluster::record::MemberRecord;

    #[test]
    fn every_pod_has_a_host_name_that_leads_back_to_its_member_alone() {
        for length in [2, 33, 34, 51, 63] {
            let [own, other] =
                ["a", "b"].map(|last| Names { cluster: "x".repeat(length - 1) + last, ..Names::default() });
            for (class, index) in ProcessClass::iter().flat_map(|class| [9, 10, u32::MAX].map(|index| (class, index))) {
                let pod = MemberRecord::new(class, index, 1).pod_name(&own);
                assert!(pod.len() <= MAX_LABEL_BYTES, "{pod}");
                assert_eq!((own.member_of_pod(&pod), other.member_of_pod(&pod)), (Some((class, index)), None));
            }
        }
    }
}
