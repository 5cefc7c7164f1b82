use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::ClusterStatus;
use super::automation::{AutomationOptions, Buggify, LockOptions};
use super::database::{CoordinatorSelection, DatabaseConfiguration, PartialConnectionString};
use super::processes::{ContainerOverrides, ProcessCounts, ProcessSettings};
use super::tls::TlsSpec;

/// What the database should be.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(group = "apps.foundationdb.org", version = "v1beta2", kind = "FoundationDBCluster", shortname = "fdb")]
#[kube(namespaced, status = "ClusterStatus", doc = "A FoundationDB database and the pods that run it.")]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Available","type":"string","jsonPath":".status.conditions[?(@.type==\"Available\")].status"}"#,
    printcolumn = r#"{"name":"TLS","type":"string","jsonPath":".status.tls.mode"}"#,
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.runningVersion"}"#,
    printcolumn = r#"{"name":"Members","type":"string","jsonPath":".status.members"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    /// The FoundationDB version, such as 7.3.79.
    #[schemars(length(max = 40))]
    #[x_kube(validation = Rule::new(r"self.matches('^[0-9]+\\.[0-9]+\\.[0-9]+(-rc[0-9]+)?$')").message("must look like 7.3.79"))]
    #[x_kube(validation = Rule::new(r"!self.matches('^([0-6]\\.|7\\.0\\.)')").message("must be 7.1.0 or later"))]
    pub version: String,
    /// Where certificates come from. Without it, a new cluster gets mutual TLS under a CA of its own.
    pub tls: Option<TlsSpec>,
    /// Fills a new database from a backup, before applications get their Secrets. It has no effect on one that exists.
    pub restore_from: Option<super::restore::RestoreFrom>,
    /// Switches the active region, drops one, or forces a recovery. `kubectl fdb` has a command for each.
    pub failover: Option<crate::fdb::regions::Failover>,
    /// Stops every process and deletes the pods. The volumes stay, and clearing it starts the processes again.
    pub stopped: Option<bool>,
    /// What deleting this resource does to the data. `Retain`, the default, keeps the volumes and all that is needed
    /// to start on them again. `Delete` deletes the PVCs, and each volume then follows its original reclaim policy.
    pub deletion_policy: Option<DeletionPolicy>,
    /// `Managed`, the default, keeps a PodDisruptionBudget that follows the database's fault tolerance.
    pub disruption_budget: Option<DisruptionBudget>,
    /// Moves a pod's transaction roles to other pods before it stops, so that commits hardly pause. The default is true.
    pub hand_over_roles: Option<bool>,
    /// How processes are started.
    pub startup: Option<Startup>,
    /// Makes the operator leave this cluster alone.
    pub skip: Option<bool>,
    /// Settings for each process class. A setting that a class lacks is taken whole from `general`.
    #[schemars(extend("maxProperties" = 32))]
    pub processes: Option<BTreeMap<String, ProcessSettings>>,
    /// Pods for each class: 0 infers the count and -1 means none.
    pub process_counts: Option<ProcessCounts>,
    /// Replication, storage engine and role counts.
    pub database_configuration: Option<DatabaseConfiguration>,
    /// What counts as one zone.
    pub fault_domain: Option<FaultDomain>,
    /// The image and the TLS mode of the database container.
    pub main_container: Option<ContainerOverrides>,
    /// How processes are addressed.
    pub routing: Option<Routing>,
    /// Labels for the objects that the operator makes.
    pub labels: Option<LabelConfig>,
    /// Further PEM roots that every process trusts.
    #[serde(rename = "trustedCAs")]
    pub trusted_cas: Option<Vec<String>>,
    /// Goes before each member's ID. Changing it replaces the members.
    #[serde(rename = "processGroupIDPrefix")]
    #[schemars(length(max = 43), regex(pattern = r"^[a-z0-9A-Z]([\-._a-z0-9A-Z])*[a-z0-9A-Z]$"))]
    pub process_group_id_prefix: Option<String>,
    /// The `dcid` locality of every process. It cannot be changed once the database has regions.
    pub data_center: Option<String>,
    /// The `data_hall` locality of every process.
    pub data_hall: Option<String>,
    /// The log group in trace files. The default is the cluster's name.
    pub log_group: Option<String>,
    /// Processes in each storage pod. The default is 1.
    pub storage_servers_per_pod: Option<i32>,
    /// Processes in each log and transaction pod. The default is 1.
    pub log_servers_per_pod: Option<i32>,
    /// What the operator may do unasked.
    pub automation_options: Option<AutomationOptions>,
    /// Faults to cause on purpose, in a test. They skip the safety checks.
    pub buggify: Option<Buggify>,
    /// Labels, annotations and keys to add to the ConfigMap `<cluster>-config`.
    pub config_map: Option<ConfigMap>,
    /// The classes that may coordinate. A higher priority is picked first.
    pub coordinator_selection: Option<Vec<CoordinatorSelection>>,
    /// Changes the version without checking the clients, or the image of a patch.
    pub ignore_upgradability_checks: Option<bool>,
    pub image_type: Option<ImageType>,
    /// The lock that lets one site at a time disrupt a database that several run.
    pub lock_options: Option<LockOptions>,
    /// A roll never takes more than one zone. Any value forbids `deletionMode: All`, and 0 forbids rolls.
    pub max_zones_with_unavailable_pods: Option<i64>,
    /// How long every process must have run before a restart for new options or a new version. 600 counts as unset.
    #[schemars(range(min = 1))]
    pub minimum_uptime_seconds_for_bounce: Option<i64>,
    /// Parts of a new database's first connection string. It has no effect afterwards.
    pub partial_connection_string: Option<PartialConnectionString>,
    /// Members to drain, delete and replace, by ID.
    #[schemars(length(max = 500))]
    pub process_groups_to_remove: Option<Vec<String>>,
    /// Members to delete and replace without draining them. Data that only they hold is lost.
    #[schemars(length(max = 500))]
    pub process_groups_to_remove_without_exclusion: Option<Vec<String>>,
    /// Replaces a member whose main container is to request more CPU or memory, instead of recreating its pod.
    pub replace_instances_when_resources_change: Option<bool>,
    /// Makes a new cluster join this database in place of creating one. It is read once, and needs processGroupIDPrefix.
    pub seed_connection_string: Option<String>,
    pub sidecar_container: Option<ContainerOverrides>,
    /// Variables of the template's sidecar or init container that the main container gets too.
    pub sidecar_variables: Option<Vec<String>>,
    pub use_explicit_listen_address: Option<bool>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Startup {
    /// How long a member may keep the others waiting once most have reported. The default is 10.
    #[schemars(range(min = 1, max = 3600))]
    pub late_after_seconds: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    Retain,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DisruptionBudget {
    Managed,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ImageType {
    Split,
    Unified,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FaultDomain {
    /// The node label whose value is a pod's zone. The default, `kubernetes.io/hostname`, makes each node a zone;
    /// `foundationdb.org/none` makes each pod one, for tests; `foundationdb.org/kubernetes-cluster` makes this whole site one.
    pub key: Option<String>,
    /// A pod field path, or `$VARIABLE`, that gives the zone in place of the label.
    pub value_from: Option<String>,
    /// The name of this site's zone, under the key `foundationdb.org/kubernetes-cluster`.
    pub value: Option<String>,
    /// How many such sites share the process counts that are inferred. The default is 1, 3 or 5, by the redundancy.
    pub zone_count: Option<i64>,
    /// This site's place among them, from 0. With a negative one, no count is inferred.
    pub zone_index: Option<i64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
pub struct Routing {
    /// The DNS suffix of this Kubernetes cluster. The default is that of the operator's own pod.
    #[schemars(length(min = 1, max = 253))]
    pub dns_domain: Option<String>,
    /// Names coordinators by DNS, the default, and not by IP address.
    #[serde(rename = "useDNSInClusterFile")]
    pub use_dns_in_cluster_file: Option<bool>,
    #[serde(rename = "defineDNSLocalityFields")]
    pub define_dns_locality_fields: Option<bool>,
    pub headless_service: Option<bool>,
    /// Which address of a dual-stack pod the processes use. It cannot be changed later.
    #[serde(rename = "podIPFamily")]
    #[x_kube(validation = Rule::new("self in [0, 4, 6]").message("must be 4 or 6"))]
    pub pod_ip_family: Option<i32>,
    /// `pod`, the default, or `service` for a Service for each member. Changing it replaces the members.
    #[serde(rename = "publicIPSource")]
    pub public_ip_source: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelConfig {
    /// Put on every object. The default is `foundationdb.org/fdb-cluster-name`.
    pub match_labels: Option<BTreeMap<String, String>>,
    /// Also put on every object, with the same default.
    pub resource_labels: Option<BTreeMap<String, String>>,
    /// The keys that hold a member's class.
    #[schemars(length(max = 100))]
    pub process_class_labels: Option<Vec<String>>,
    /// The keys that hold a member's ID.
    #[serde(rename = "processGroupIDLabels")]
    #[schemars(length(max = 100))]
    pub process_group_id_labels: Option<Vec<String>>,
    pub filter_on_owner_reference: Option<bool>,
}
