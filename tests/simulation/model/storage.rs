//! Volumes. They reclaim by `Delete`, as a cloud's do.

use fdb_operator::cluster::resources::claim::{capacity, requested, storage_class, volume_name};
use fdb_operator::cluster::resources::volume::claim_ref;
use fdb_operator::fdb::{ConnectionString, Version};
use k8s_openapi::api::core::v1::PersistentVolume;
use serde_json::json;

use super::api::is_ending;
use super::world::{CLAIM, VOLUME, World};

#[derive(Clone)]
pub struct Disk {
    claim: String,
    node: String,
    file: Option<ConnectionString>,
    version: Option<Version>,
    /// Its member has not run on another volume since.
    is_latest: bool,
}

pub fn is_retained(volume: &PersistentVolume) -> bool {
    volume.spec.as_ref().unwrap().persistent_volume_reclaim_policy.as_deref() == Some("Retain")
}

impl World {
    /// Makes a volume on that node, unless the claim has one.
    pub fn provision(&mut self, name: &str, node: String) {
        if self.volumes.insert(name.into(), node).is_some() {
            return;
        }
        let earlier = self.retained.values_mut().filter(|disk| disk.claim == name && disk.is_latest);
        if earlier.map(|disk| disk.is_latest = false).count() > 0 {
            self.lose_data(name);
        }
        let (claim, volume) = (self.objects.claims.get_mut(name).unwrap(), format!("volume-{}", self.versions));
        let spec = json!({
            "persistentVolumeReclaimPolicy": "Delete", "storageClassName": storage_class(claim), "local": {"path": volume},
            "claimRef": {"namespace": "prod", "name": name, "uid": claim.metadata.uid},
        });
        claim.spec.as_mut().unwrap().volume_name = Some(volume.clone());
        self.store(VOLUME, &volume, &json!({"metadata": {"name": volume}, "spec": spec}));
        self.touch(CLAIM, name);
    }

    fn lose_data(&mut self, claim: &str) {
        let member = self.member_of(claim).to_owned();
        self.database.lose_volume(&member);
    }

    /// As when a node comes back with a new disk. Its pod must be gone.
    pub fn empty_volume(&mut self, claim: &str) {
        self.cluster_files.remove(claim);
        self.volume_versions.remove(claim);
        self.lose_data(claim);
    }

    /// As its claim goes.
    pub fn release_volume(&mut self, name: &str) {
        let volume = self.objects.claims.get(name).and_then(volume_name).cloned();
        let Some((volume, node)) = volume.zip(self.volumes.remove(name)) else { return };
        let (file, version) = (self.cluster_files.remove(name), self.volume_versions.remove(name));
        self.retained.insert(volume, Disk { claim: name.into(), node, file, version, is_latest: true });
        self.reclaim();
    }

    fn reclaim(&mut self) {
        let volumes = &self.objects.volumes;
        for (volume, disk) in Vec::from_iter(self.retained.extract_if(.., |name, _| !is_retained(&volumes[name]))) {
            self.remove(VOLUME, &volume);
            if disk.is_latest {
                self.lose_data(&disk.claim);
            }
        }
    }

    pub fn run_storage_driver(&mut self) {
        self.reclaim();
        let is_due = |(_, claim): &(_, &_)| is_ending(*claim) || capacity(claim) != requested(claim);
        for name in Vec::from_iter(self.objects.claims.iter().filter(is_due).map(|(name, _)| name.clone())) {
            self.bind_again(&name);
            let claim = self.objects.claims.get_mut(&name).unwrap();
            if is_ending(claim) && !self.objects.pods.contains_key(name.trim_end_matches("-data")) {
                self.remove(CLAIM, &name);
            } else if self.volumes.contains_key(&name) && capacity(claim) != requested(claim) {
                assert!(claim.status.is_none() || storage_class(claim).unwrap() == "expandable", "{name} cannot grow");
                claim.status.get_or_insert_default().capacity = claim.spec.clone().unwrap().resources.unwrap().requests;
                self.agents
                    .get_mut(name.trim_end_matches("-data"))
                    .into_iter()
                    .for_each(|agent| agent.report.low_on_space = false);
                self.touch(CLAIM, &name);
            }
        }
    }

    /// A volume that was released takes only the claim whose UID it has been given.
    fn bind_again(&mut self, name: &str) {
        let claim = &self.objects.claims[name];
        let is_for_it = |volume: &&String| {
            self.objects.volumes.get(*volume).is_some_and(|volume| claim_ref(volume).unwrap().uid == claim.metadata.uid)
        };
        if let Some(disk) = volume_name(claim).filter(is_for_it).and_then(|volume| self.retained.remove(volume)) {
            self.volumes.insert(name.into(), disk.node);
            self.cluster_files.extend(disk.file.map(|file| (name.into(), file)));
            self.volume_versions.extend(disk.version.map(|version| (name.into(), version)));
        }
    }
}
