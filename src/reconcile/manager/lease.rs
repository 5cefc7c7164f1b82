//! The Lease that says which installation manages a resource. It is in the resource's namespace, where all have rights.
//!
//! Another installation asks by clearing `renewTime`, and the holder answers by setting it. So nothing is written
//! while only one installation runs, and no clock is compared with another's.

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference};
use kube::api::{DynamicObject, ListParams, ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};

use super::decision::{LeaseState, PATIENCE};
use crate::reconcile::kube_calls::{CallError, api_in, within_deadline};

/// The label that holds the resource's UID.
const LABEL: &str = "foundationdb.org/manager-of";

pub fn state(lease: &Lease) -> LeaseState<'_> {
    let spec = lease.spec.as_ref();
    LeaseState {
        holder: spec.and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default(),
        is_answered: spec.is_some_and(|spec| spec.renew_time.is_some()),
    }
}

pub fn resource_uid(lease: &Lease) -> &str {
    crate::reconcile::label(&lease.metadata, LABEL).unwrap_or_default()
}

/// The name has the UID, so that a Lease restored from a backup says nothing of the restored resource.
fn name(resource: &DynamicObject) -> String {
    format!("fdb-manager-{}", resource.uid().unwrap_or_default())
}

/// A Lease for `resource` that is not stored yet.
pub fn blank(resource: &DynamicObject) -> Lease {
    let (types, uid) = (resource.types.clone().unwrap_or_default(), resource.uid().unwrap_or_default());
    let owner = OwnerReference {
        api_version: types.api_version,
        kind: types.kind,
        name: resource.name_any(),
        uid: uid.clone(),
        ..OwnerReference::default()
    };
    let metadata = ObjectMeta {
        name: Some(name(resource)),
        namespace: resource.namespace(),
        labels: Some([(LABEL.into(), uid)].into()),
        owner_references: Some(vec![owner]),
        ..ObjectMeta::default()
    };
    Lease { metadata, spec: None }
}

/// Uses `list` and not `get`, as the RBAC rules of every release allow that.
pub async fn read(client: &Client, resource: &DynamicObject) -> Result<Option<Lease>, CallError> {
    let api = Api::<Lease>::namespaced(client.clone(), &resource.namespace().unwrap_or_default());
    let named = ListParams::default().fields(&format!("metadata.name={}", name(resource)));
    Ok(within_deadline(api.list(&named)).await?.items.pop())
}

pub async fn list(client: &Client, namespace: Option<&str>) -> Result<Vec<Lease>, CallError> {
    let api = api_in::<Lease>(client, namespace);
    Ok(within_deadline(api.list(&ListParams::default().labels(LABEL))).await?.items)
}

/// Fails with 409 if someone else has written the Lease since it was read.
pub async fn write(client: &Client, mut lease: Lease, state: LeaseState<'_>) -> Result<Lease, CallError> {
    lease.spec = Some(LeaseSpec {
        holder_identity: Some(state.holder.into()),
        renew_time: state.is_answered.then(|| MicroTime(Timestamp::now())),
        lease_duration_seconds: Some(PATIENCE.as_secs() as i32),
        ..LeaseSpec::default()
    });
    let api = Api::<Lease>::namespaced(client.clone(), &lease.namespace().unwrap_or_default());
    match lease.metadata.resource_version {
        Some(_) => within_deadline(api.replace(&lease.name_any(), &PostParams::default(), &lease)).await,
        None => within_deadline(api.create(&PostParams::default(), &lease)).await,
    }
}
