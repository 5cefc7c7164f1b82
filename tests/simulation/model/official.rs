//! A cluster as the official operator leaves it.

use fdb_operator::api::ClusterStatus;
use fdb_operator::api::status::ProcessGroup;
use fdb_operator::cluster::official::{CLUSTER_NAME_LABEL, IMAGE_TYPE_ANNOTATION, Official, PUBLIC_IP_ANNOTATION};
use fdb_operator::cluster::snapshot::Snapshot;
use serde_json::json;

use super::world::{CLAIM, World};

impl World {
    /// Of a settled cluster in plain text, keeps only what the official operator would have made.
    pub fn make_official(&mut self, image_type: &str) {
        let ours = [("ConfigMap", "db-state"), ("ConfigMap", "db-orders"), ("PodDisruptionBudget", "db")];
        ours.into_iter().for_each(|(kind, name)| self.remove(kind, name));
        self.delete_every("Secret");
        let owners = self.objects.services["db"].metadata.owner_references.clone();
        for (kind, name) in self.objects.keys().into_iter().filter(|(kind, _)| *kind != super::world::CLUSTER) {
            let mut object = self.object(kind, &name).unwrap();
            object["metadata"]["labels"] = json!({CLUSTER_NAME_LABEL: "db"});
            object["metadata"]["annotations"] =
                if kind == "Pod" { json!({IMAGE_TYPE_ANNOTATION: image_type}) } else { json!(null) };
            object["metadata"]["ownerReferences"] = json!(owners);
            if kind == "Service" {
                object["spec"]["selector"] = json!({CLUSTER_NAME_LABEL: "db"});
            } else if let Some(agent) = self.agents.get(&name).filter(|agent| agent.ip != agent.pod_ip) {
                object["metadata"]["annotations"][PUBLIC_IP_ANNOTATION] = json!(agent.ip);
            }
            self.store(kind, &name, &object);
        }
        assert!(self.object(CLAIM, "db-storage-1-data").unwrap()["metadata"]["ownerReferences"].is_array());
        self.merge("ConfigMap", "db-config", &json!({"data": {"fdbmonitor-conf-storage-json": "{}"}}));

        self.agents.values_mut().for_each(|agent| agent.is_monitor = true);

        let ClusterStatus {
            configured,
            connection_string,
            running_version,
            database_configuration,
            process_groups,
            ..
        } = self.status.clone();
        let bare = |ProcessGroup { process_group_id, fault_domain, .. }| ProcessGroup {
            process_group_id,
            fault_domain,
            ..ProcessGroup::default()
        };
        let process_groups = process_groups.map(|groups| groups.into_iter().map(bare).collect());
        self.status = ClusterStatus {
            configured,
            connection_string,
            running_version,
            database_configuration,
            process_groups,
            ..ClusterStatus::default()
        };
        self.operator.view = None;
    }

    /// Objects without our label are seen only where the official operator's are looked for.
    pub fn see_official(&self, view: &mut Snapshot) {
        if self.record.as_ref().is_some_and(|record| record.takeover.is_none()) {
            view.official = None;
            return;
        }
        let names = view.names().clone();
        view.pods.retain(|_, pod| names.owns(&pod.metadata));
        view.claims.retain(|_, claim| self.record.is_none() || names.owns(&claim.metadata));
        view.official = Some(Official {
            held_lease: self.official_runs.then(|| "prod/official".into()),
            pods: self.objects.pods.clone(),
            claims: self.objects.claims.clone(),
            services: self.objects.services.clone().into_iter().filter(|(name, _)| name != "db").collect(),
            config: self.objects.config_maps.get("db-config").cloned(),
        });
    }
}
