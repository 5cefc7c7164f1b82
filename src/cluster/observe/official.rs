//! Looks for the official operator, and for what it has made. `preflight` and `handback` look the same way.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::objects::{Kind, by_name};
use crate::api::ClusterSpec;
use crate::cluster::context::Context;
use crate::cluster::names::Names;
use crate::cluster::official::{self, Official};
use crate::problem::{Problem, Step};
use crate::reconcile::kube_calls::{api_in, within_deadline};

pub async fn leases(client: &Client, namespace: Option<&str>, name: &str) -> Result<Vec<Lease>, Problem> {
    let api = api_in::<Lease>(client, namespace);
    let leases = within_deadline(api.list(&ListParams::default().fields(&format!("metadata.name={name}")))).await;
    leases.map(|list| list.items).map_err(|error| error.problem(Step::Observe, "list Leases"))
}

/// The first Lease of this name that is held, in one namespace or in any.
pub async fn held_lease(client: &Client, namespace: Option<&str>, name: &str) -> Result<Option<String>, Problem> {
    let leases = leases(client, namespace, name).await?;
    let held = leases.into_iter().find(|lease| is_held(lease, Timestamp::now()));
    Ok(held.map(|lease| format!("{}/{name}", lease.namespace().unwrap_or_default())))
}

/// A Lease counts as held for twice its duration, as its renewal time is by another node's clock.
fn is_held(lease: &Lease, now: Timestamp) -> bool {
    lease.spec.as_ref().is_some_and(|spec| {
        let lasts = SignedDuration::from_secs(2 * i64::from(spec.lease_duration_seconds.unwrap_or(15)));
        spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty())
            && spec.renew_time.as_ref().is_some_and(|renewed| now.duration_since(renewed.0) < lasts)
    })
}

/// The cluster's objects that have the official operator's labels. `held_lease` is left empty.
pub async fn objects(client: &Client, names: &Names, spec: &ClusterSpec) -> Result<Official, Problem> {
    let labels = official::match_labels(names, spec);
    let selector = labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",");
    let (mut pods, mut claims, mut services, config) = tokio::try_join!(
        list(client, names, &selector),
        list(client, names, &selector),
        list(client, names, &selector),
        get(client, names, names.config())
    )?;
    // `matchLabels` can be anything, and two clusters may share them, so the names are checked too.
    pods.retain(|name, _| names.member_of_pod(name).is_some());
    claims.retain(|name, _| names.member_of_claim(name).is_some());
    services.retain(|name, _| names.member_of_pod(name).is_some());
    Ok(Official { held_lease: None, pods, claims, services, config })
}

async fn list<K: Kind<Scope = NamespaceResourceScope>>(
    client: &Client,
    names: &Names,
    selector: &str,
) -> Result<BTreeMap<String, K>, Problem> {
    let api = Api::<K>::namespaced(client.clone(), &names.namespace);
    let found = within_deadline(api.list(&ListParams::default().labels(selector))).await;
    found
        .map(by_name)
        .map_err(|error| error.problem(Step::Observe, &format!("list {} by spec.labels.matchLabels", K::plural(&()))))
}

pub async fn get<K: Kind<Scope = NamespaceResourceScope>>(
    client: &Client,
    names: &Names,
    name: String,
) -> Result<Option<K>, Problem> {
    let found = within_deadline(Api::<K>::namespaced(client.clone(), &names.namespace).get_opt(&name)).await;
    found.map_err(|error| error.problem(Step::Observe, "read").object(&K::kind(&()), &names.namespace, &name))
}

/// Finds the official operator's Lease and, given a `spec`, the cluster's objects.
pub(super) async fn look(context: &Context, names: &Names, spec: Option<&ClusterSpec>) -> Result<Official, Problem> {
    let scope = context.settings.is_confined.then_some(names.namespace.as_str());
    let held_lease = held_lease(&context.client, scope, &context.settings.official_lease).await?;
    let found = match spec {
        Some(spec) => objects(&context.client, names, spec).await?,
        None => Official::default(),
    };
    Ok(Official { held_lease, ..found })
}
