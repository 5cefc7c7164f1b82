//! A copy of a cluster's objects names the original's coordinators and may hold its keys, so it starts nothing. A
//! person can make it a database of its own, or say that it is the database from now on.

use super::tls::TlsState;
use super::{Pass, WaitReason};
use crate::cluster::action::Write;
use crate::cluster::member::{Member, list};
use crate::cluster::names::{
    CLUSTER_ID_LABEL, Names, ORIGINAL_GONE_ANNOTATION, SEPARATE_ANNOTATION, annotation, label,
};
use crate::cluster::record::{Home, Record, Separation};
use crate::cluster::snapshot::Snapshot;
use crate::fdb::Coordinator;
use crate::fdb::admin::Request;
use crate::problem::{Problem, Reason, Step};

const STEP: Step = Step::SeparateCopy;

pub fn is_copy(snapshot: &Snapshot, record: &Record) -> bool {
    origin(snapshot, record).is_some()
}

/// Where the record was written, if not here.
fn origin(snapshot: &Snapshot, record: &Record) -> Option<String> {
    let names = snapshot.names();
    let Some(home) = &record.home else { return origin_by_coordinators(snapshot, record) };
    if record.is_of(&snapshot.cluster.metadata) {
        return None;
    }
    if (&home.namespace, &home.name) != (&names.namespace, &names.cluster) {
        return Some(format!("for {}/{}", home.namespace, home.name));
    }
    let is_same = |uid: fn(&Home) -> &Option<String>| {
        uid(home).as_ref().zip(snapshot.here.as_ref().and_then(|here| uid(here).as_ref())).map(|(a, b)| a == b)
    };
    // A namespace that was made again in the same Kubernetes cluster has taken the place of the first.
    match (is_same(|home| &home.namespace_uid), is_same(|home| &home.kubernetes_uid)) {
        (Some(true), _) | (_, Some(true)) => None,
        (_, Some(false)) => Some("in another Kubernetes cluster".into()),
        (_, None) => Some("in an earlier namespace of this name, or in another Kubernetes cluster".into()),
    }
}

/// For a record that does not say. What this very resource owns was made here.
fn origin_by_coordinators(snapshot: &Snapshot, record: &Record) -> Option<String> {
    let names = snapshot.names();
    let orders = snapshot.config_maps.get(&names.orders()).map(|orders| &orders.metadata);
    if snapshot.pods.values().map(|pod| &pod.metadata).chain(orders).any(|object| snapshot.cluster.is_owner_of(object))
    {
        return None;
    }
    let is_here = |one: &Coordinator| {
        let pod = one.host.split('.').next().unwrap_or_default();
        [names.dns_name(pod, &record.dns_domain), names.service_dns_name(pod, &record.dns_domain)].contains(&one.host)
    };
    let other = record.connection_string.as_ref()?.coordinators.iter().find(|one| !is_here(one))?;
    Some(format!("for a database with the coordinator {}", other.host))
}

/// Returns whether the other steps may run.
pub fn plan(pass: &mut Pass) -> bool {
    let Some(origin) = origin(pass.snapshot, pass.record) else {
        pass.next.home = pass.snapshot.here.clone().or(pass.next.home.take());
        return true;
    };
    let resource = &pass.snapshot.cluster.metadata;
    // With an agent of 0.1.0, they would start by themselves.
    let copied = pass.snapshot.pods.values().filter(|pod| !pass.snapshot.cluster.is_owner_of(&pod.metadata));
    for pod in copied.filter(|pod| pass.record.marks(&pod.metadata) && pod.metadata.deletion_timestamp.is_none()) {
        pass.write(STEP, Write::delete(pod));
    }
    let is_asked = |key| resource.uid.is_some() && annotation(resource, key) == resource.uid.as_deref();
    let problem =
        |cause: String| pass.at(Problem::new(STEP, Reason::CopyOfAnother, cause), "ConfigMap", &pass.names.record());
    let (separates, succeeds) = (is_asked(SEPARATE_ANNOTATION), is_asked(ORIGINAL_GONE_ANNOTATION));
    if separates == succeeds {
        let (Names { namespace, cluster }, uid) = (pass.names, resource.uid.as_deref().unwrap_or_default());
        let help = format!(
            "To make it a database of its own: kubectl annotate -n {namespace} fdb {cluster} {SEPARATE_ANNOTATION}={uid}. \
             If the original is gone for good, use {ORIGINAL_GONE_ANNOTATION} instead."
        );
        pass.problem(problem(format!("it was written {origin}, so this is a copy, and nothing is started")).help(help));
    } else if !pass.snapshot.pods.is_empty() {
        pass.wait(
            STEP,
            WaitReason::Preparing,
            format!("waiting for the copied pods to go: {}", list(pass.snapshot.pods.keys())),
        );
    } else {
        match move_here(pass, separates) {
            Ok(moved) => {
                pass.next = moved;
                pass.wait(STEP, WaitReason::Preparing, "recording that the database is here now");
            }
            Err(cause) => pass.problem(problem(cause).help("Restore a backup into a new cluster instead.")),
        }
    }
    false
}

/// The coordinators keep their state under the connection string's ID, so only their names change.
fn move_here(pass: &Pass, separates: bool) -> Result<Record, String> {
    let mut record = pass.record.clone();
    let cluster = record.home.as_ref().map_or(&pass.names.cluster, |home| &home.name).clone();
    let earlier = Names { namespace: String::new(), cluster };
    for one in record.connection_string.iter_mut().flat_map(|string| &mut string.coordinators) {
        let pod = match one.ip() {
            Some(ip) => pass.record.addresses.get(&ip).map(String::as_str),
            None => one.host.split('.').next(),
        };
        let place = pod.and_then(|pod| earlier.member_of_pod(pod));
        let member = pass.members.iter().find(|member| Some((member.class, member.index)) == place);
        let member = member.filter(|_| pass.desired.routing.seed.is_none());
        one.host = member.ok_or_else(|| format!("coordinator {one} may be another resource's"))?.host.clone();
    }
    record.members.iter_mut().for_each(|member| member.service_ip = None);
    record.addresses.clear();
    record.proposed_addresses.clear();
    record.earlier_coordinators.clear();
    record.client_secrets.clear();
    record.home.clone_from(&pass.snapshot.here);
    if separates {
        let from = std::mem::replace(&mut record.cluster_id, pass.snapshot.nonce.to_lowercase());
        record.separation = Some(Separation { from, has_backups: true });
        record.tls.ca_rotations = record.tls.ca_rotations.saturating_add(1);
    }
    Ok(record)
}

/// Once the copy runs.
pub fn finish_separation(pass: &mut Pass, tls: &TlsState) {
    let Some(separation) = &pass.record.separation else { return };
    let is_ours = |member: &&Member| {
        member.claim.is_none_or(|claim| label(&claim.metadata, CLUSTER_ID_LABEL) == Some(&pass.record.cluster_id))
            && member.works()
    };
    let left = list(pass.members.iter().filter(|member| !is_ours(member)).map(|member| &member.id));
    if separation.has_backups {
        if pass.live().is_some() {
            let done = pass.record_edit(|record| record.separation.iter_mut().for_each(|one| one.has_backups = false));
            pass.ask(STEP, tls, Request::ForgetBackups, Some(done));
        }
        pass.wait(STEP, WaitReason::WaitingForDatabase, "dropping the original's backups from the copy");
    } else if left.is_empty() && pass.released.is_empty() {
        pass.next.separation = None;
    }
}
