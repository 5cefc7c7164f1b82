//! The API server: stored objects, and what a write does to them.

use std::collections::BTreeMap;

use fdb_operator::api::status::to_second;
use fdb_operator::cluster::record::Record;
use fdb_operator::problem::{Problem, Reason, Step};
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolume, PersistentVolumeClaim, Pod, Secret, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Resource;
use kube::api::{DynamicObject, ObjectMeta};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::world::{CLAIM, CLUSTER, Fault, VOLUME, World};
use fdb_operator::reconcile::{Verb, Write};

/// Each by name.
#[derive(Clone, Default)]
pub struct Objects {
    pub clusters: BTreeMap<String, DynamicObject>,
    pub pods: BTreeMap<String, Pod>,
    pub claims: BTreeMap<String, PersistentVolumeClaim>,
    pub volumes: BTreeMap<String, PersistentVolume>,
    pub config_maps: BTreeMap<String, ConfigMap>,
    pub secrets: BTreeMap<String, Secret>,
    pub services: BTreeMap<String, Service>,
    pub budgets: BTreeMap<String, PodDisruptionBudget>,
}

/// The objects of one kind, whichever it is.
pub trait Shelf {
    fn metadata(&self, name: &str) -> Option<&ObjectMeta>;
    fn metadata_mut(&mut self, name: &str) -> &mut ObjectMeta;
    fn names_where(&self, test: &dyn Fn(&ObjectMeta) -> bool) -> Vec<String>;
    fn json(&self, name: &str) -> Option<Value>;
    fn put(&mut self, name: &str, object: &Value);
    fn take_away(&mut self, name: &str) -> bool;
}

impl<K: Resource + Serialize + DeserializeOwned> Shelf for BTreeMap<String, K> {
    fn metadata(&self, name: &str) -> Option<&ObjectMeta> {
        self.get(name).map(K::meta)
    }

    fn metadata_mut(&mut self, name: &str) -> &mut ObjectMeta {
        self.get_mut(name).unwrap().meta_mut()
    }

    fn names_where(&self, test: &dyn Fn(&ObjectMeta) -> bool) -> Vec<String> {
        self.iter().filter(|(_, object)| test(object.meta())).map(|(name, _)| name.clone()).collect()
    }

    fn json(&self, name: &str) -> Option<Value> {
        self.get(name).map(|object| serde_json::to_value(object).unwrap())
    }

    fn put(&mut self, name: &str, object: &Value) {
        self.insert(name.into(), K::deserialize(object).unwrap());
    }

    fn take_away(&mut self, name: &str) -> bool {
        self.remove(name).is_some()
    }
}

macro_rules! shelves {
    ($($kind:tt => $field:ident),*) => {
        pub const KINDS: &[&str] = &[$($kind),*];

        impl Objects {
            pub fn of(&self, kind: &str) -> &dyn Shelf {
                match kind {
                    $($kind => &self.$field,)*
                    _ => panic!("the model has no {kind}"),
                }
            }

            fn of_mut(&mut self, kind: &str) -> &mut dyn Shelf {
                match kind {
                    $($kind => &mut self.$field,)*
                    _ => panic!("the model has no {kind}"),
                }
            }
        }
    };
}

shelves! {
    "ConfigMap" => config_maps, CLUSTER => clusters, CLAIM => claims, "Pod" => pods,
    "PodDisruptionBudget" => budgets, "Secret" => secrets, "Service" => services, VOLUME => volumes
}

impl Objects {
    /// The kind and name of each in the namespace.
    pub fn keys(&self) -> Vec<(&'static str, String)> {
        let of_kind =
            |kind: &'static str| self.of(kind).names_where(&|_| true).into_iter().map(move |name| (kind, name));
        KINDS.iter().copied().filter(|kind| *kind != VOLUME).flat_map(of_kind).collect()
    }
}

/// Validation, and a policy that forbids `hostAliases`.
pub fn admit(write: &Write) -> Result<(), Problem> {
    match ["no spaces", "hostAliases"]
        .into_iter()
        .find(|words| write.resource.kind == "Pod" && write.json.contains(words))
    {
        Some(words) => Err(Problem::new(Step::ValidateSpec, Reason::ObjectRefused, format!("refused: {words}"))),
        None => Ok(()),
    }
}

pub fn is_ending(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

impl World {
    /// A policy that refuses one pod by its name. Like any other, it refuses dry runs too.
    pub fn admit_by_name(&self, write: &Write) -> Result<(), Problem> {
        match self.faults.get(&write.name) {
            Some(Fault::RefusedAtAdmission) => Err(Problem::new(Step::ValidateSpec, Reason::ObjectRefused, "refused")),
            _ => Ok(()),
        }
    }

    pub fn object(&self, kind: &str, name: &str) -> Option<Value> {
        self.objects.of(kind).json(name)
    }

    pub fn store(&mut self, kind: &str, name: &str, object: &Value) {
        self.objects.of_mut(kind).put(name, object);
        self.touch(kind, name);
        if name == "db-state" {
            self.record = Record::read(&self.objects.config_maps[name]).ok();
        }
    }

    /// After any change to an object.
    pub fn touch(&mut self, kind: &str, name: &str) {
        self.versions += 1;
        let metadata = self.objects.of_mut(kind).metadata_mut(name);
        metadata.resource_version = Some(self.versions.to_string());
        metadata.uid.get_or_insert_with(|| format!("uid-{}", self.versions));
        metadata.creation_timestamp.get_or_insert(to_second(self.now));
    }

    pub fn merge(&mut self, kind: &str, name: &str, patch: &Value) {
        let mut object = self.object(kind, name).unwrap();
        json_patch::merge(&mut object, patch);
        self.store(kind, name, &object);
    }

    pub fn remove(&mut self, kind: &str, name: &str) {
        if kind == CLAIM {
            self.release_volume(name);
        }
        self.versions += u64::from(self.objects.of_mut(kind).take_away(name));
        match (kind, name) {
            (CLUSTER, _) => {
                self.status = Default::default();
                self.installations.forget_resource();
            }
            (_, "db-state") => self.record = None,
            _ => {}
        }
    }

    /// Pods, claims and the resource linger until they may go.
    pub fn delete(&mut self, kind: &str, name: &str) {
        match self.objects.of(kind).metadata(name) {
            Some(metadata) if metadata.deletion_timestamp.is_some() => {}
            Some(_) if ["Pod", CLAIM, CLUSTER].contains(&kind) => {
                self.objects.of_mut(kind).metadata_mut(name).deletion_timestamp = Some(to_second(self.now));
                self.touch(kind, name);
            }
            _ => self.remove(kind, name),
        }
    }

    /// The error is the API server's status code.
    pub fn write(&mut self, write: &Write) -> Result<(), u16> {
        let (kind, name) = (write.resource.kind.as_str(), write.name.as_str());
        let (stored, body) = (self.objects.of(kind).metadata(name), write.body());
        let agrees = |field, of: fn(&ObjectMeta) -> &Option<String>| {
            let given = body["metadata"][field].as_str();
            given.is_none() || stored.is_some_and(|stored| of(stored).as_deref() == given)
        };
        if stored.is_none() && write.verb != Verb::Create {
            return Err(404);
        }
        if !agrees("uid", |stored| &stored.uid)
            || !agrees("resourceVersion", |stored| &stored.resource_version)
            || stored.is_some() && write.verb == Verb::Create
        {
            return Err(409);
        }
        self.check_write(write, &body);
        match write.verb {
            Verb::Create | Verb::Replace if name == "db-state" => {
                let before = self.record.take();
                self.store(kind, name, &body);
                self.check_record(before);
            }
            Verb::Create if kind == "Service" => {
                self.store(kind, name, &body);
                self.give_address(name);
            }
            Verb::Create | Verb::Replace => self.store(kind, name, &body),
            Verb::Patch | Verb::PatchStatus => self.merge(kind, name, &body),
            Verb::PatchContainers => {
                self.merge(kind, name, &serde_json::json!({"metadata": body["metadata"]}));
                let containers = &mut self.objects.pods.get_mut(name).unwrap().spec.as_mut().unwrap().containers;
                let patch = &body["spec"]["containers"][0];
                let container = containers.iter_mut().find(|container| container.name == patch["name"]).unwrap();
                container.image = patch["image"].as_str().map(Into::into);
            }
            Verb::Delete => self.delete(kind, name),
        }
        Ok(())
    }
}
