//! What it takes to give a cluster to the official operator, as data. `fdb-operator handback` carries it out.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::desired::{Desired, NO_FAULT_DOMAIN_KEY};
use super::member::{self, Member, list};
use super::names::{self, FINALIZER, INPUTS_ANNOTATION, SHARING_FINALIZER, ZONE_LABEL_ANNOTATION, annotation};
use super::official;
use super::record::{Origin, Phase, Record, Takeover};
use super::resources;
use super::snapshot::Snapshot;
use crate::api::cluster::ImageType;
use crate::fdb::IpFamily;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::Listeners;
use crate::reconcile::Write;

pub struct Handback {
    /// The writes, in order. All are safe to repeat, and until the last, starting this operator takes the cluster back.
    pub writes: Vec<Write>,
    /// The fields that the writes set in the resource's spec.
    pub spec: Value,
    /// The members that the official operator will replace, with why.
    pub replaced: BTreeMap<String, &'static str>,
    pub notes: Vec<String>,
}

pub fn obstacle(cause: impl std::fmt::Display, help: &str) -> Problem {
    Problem::new(Step::HandBack, Reason::CannotHandBack, cause).help(help)
}

/// `snapshot` must hold the pods and claims that have the official operator's labels.
pub fn plan(snapshot: &Snapshot, desired: &Desired, record: &Record) -> Result<Handback, Vec<Problem>> {
    let members = member::members(snapshot, record);
    let obstacles = obstacles(snapshot, desired, record, &members);
    if !obstacles.is_empty() {
        return Err(obstacles);
    }
    let (names, spec) = (snapshot.names(), spec(desired, record));
    let mut handback = Handback {
        writes: Vec::new(),
        spec,
        replaced: BTreeMap::new(),
        notes: notes(snapshot, desired, record, &members),
    };
    let stored = snapshot.config_maps.get(&names.record());
    let mut undone =
        Record { takeover: Some(Takeover::Marking), revision: record.revision.saturating_add(1), ..record.clone() };
    undone.members.iter_mut().for_each(|member| member.origin = Some(Origin::Unified));
    handback
        .writes
        .extend(stored.map(|stored| Write::put(&resources::config_map(stored.metadata.clone(), undone.entries()))));

    let others = snapshot
        .cluster
        .metadata
        .finalizers
        .iter()
        .flatten()
        .filter(|name| ![FINALIZER, SHARING_FINALIZER].contains(&name.as_str()));
    let metadata = json!({"finalizers": others.collect::<Vec<_>>(), "annotations": {names::DATABASE_ANNOTATION: null}});
    let patch = json!({"metadata": metadata, "spec": handback.spec});
    handback.writes.push(snapshot.cluster.patch(patch));
    // The Service is patched before the pods, as they are about to lose the label that it selects by.
    if let Some(service) = &snapshot.service {
        let mut patch = unmarking(json!({}));
        patch["spec"]["selector"] = json!(official::match_labels(names, &desired.spec));
        patch["spec"]["selector"][names::CLUSTER_LABEL] = Value::Null;
        handback.writes.push(Write::patch(service, patch));
    }
    let config = snapshot.config_maps.get(&names.config());
    handback.writes.extend(config.map(|config| Write::patch(config, unmarking(json!({})))));
    handback.writes.extend(snapshot.budget.iter().filter(|budget| names.owns(&budget.metadata)).map(Write::delete));
    for member in &members {
        handback.give_service(snapshot, desired, member);
        handback.give_pod(snapshot, desired, record, member);
        handback.give_claim(snapshot, desired, member);
    }
    handback.writes.extend(stored.map(Write::delete));
    Ok(handback)
}

fn obstacles(snapshot: &Snapshot, desired: &Desired, record: &Record, members: &[Member]) -> Vec<Problem> {
    const LET_IT_FINISH: &str = "Start this operator and let it finish first.";
    let ids = |test: fn(&&Member) -> bool| list(members.iter().filter(test).map(|member| &member.id));
    let (tls, status) = (&record.tls, &snapshot.cluster.status);
    let leaving = ids(|member| member.removal.is_some());
    let diskless =
        ids(|member| member.class.is_stateful() && (member.claim.is_none() || member.claim_is_being_deleted()));
    let is_split = desired.spec.image_type == Some(ImageType::Split)
        || members.iter().any(|one| one.origin == Some(Origin::Split));
    let is_told = status.configured == Some(true) && status.connection_string == record.published_connection_string();
    let is_moving = tls.transport.listeners != Listeners::only(desired.tls.enabled.unwrap_or(tls.enabled));
    let checks = [
        (
            record.phase != Phase::Configured || !is_told,
            "status does not show the database yet, and the official operator would make a new one".into(),
            LET_IT_FINISH,
        ),
        (
            desired.is_stopped(),
            "spec.stopped is set, which the official operator does not know".into(),
            "Start the cluster first.",
        ),
        (
            desired.version != record.running_version
                || status.running_version != Some(record.running_version.to_string()),
            "a change of version is under way".into(),
            "Start this operator and let it finish, or restore spec.version.",
        ),
        (
            record.headless_service.is_some()
                || members.iter().any(|one| !one.pod_name.starts_with(&snapshot.names().with(""))),
            "its headless Service or a pod has a name that the official operator would not give it".into(),
            "Move the database to another resource first, as docs/clusters.md shows.",
        ),
        (
            members.iter().any(|one| one.port_offset > 0),
            "its members have ports of their own on the nodes' network".into(),
            "Declare containerPort 4500 in the pod template, which replaces them with members on the usual ports.",
        ),
        (
            status.failover.as_ref().is_some_and(|it| it.active_region.is_some() || it.drop_region.is_some()),
            "a failover overrides the regions of the manifests, and the official operator would undo it".into(),
            "Write the present regions in every site's manifest, and then run `kubectl fdb reset-regions`.",
        ),
        (
            record.site.as_ref().is_some_and(|site| site.upgrade.is_some()),
            "the sites are committed to a later version".into(),
            LET_IT_FINISH,
        ),
        (
            desired.layout.regions().iter().any(|it| it.satellites.mode.is_some() && it.satellites.logs.is_none()),
            "satellite_logs is unset, for which the official operator would remove the satellites' log pods".into(),
            "Set it in every site's manifest.",
        ),
        (
            desired.layout.has_two_copies
                && record.connection_string.as_ref().is_some_and(|string| string.coordinators.len() != 9),
            "the official operator would keep the lock until it had nine coordinators".into(),
            "Give three places pods with volumes in three zones each.",
        ),
        (snapshot.cluster.is_being_deleted(), "it has been deleted, and would go at once".into(), LET_IT_FINISH),
        (is_moving, "a move between plain text and TLS is under way".into(), LET_IT_FINISH),
        (
            tls.is_managed(),
            "its TLS files come from this operator, and the official one needs them hand-wired".into(),
            "docs/migrating.md shows how to move to them.",
        ),
        (!leaving.is_empty(), format!("{leaving} are being removed"), LET_IT_FINISH),
        (!diskless.is_empty(), format!("the claims of {diskless} are gone or going"), LET_IT_FINISH),
        (
            is_split,
            "it has members of the split image, or asks for them".into(),
            "Set spec.imageType to unified, and let this operator replace them.",
        ),
    ];
    checks
        .into_iter()
        .filter(|(holds, ..)| *holds)
        .map(|(_, cause, help): (_, String, _)| obstacle(cause, help))
        .collect()
}

/// The spec fields to set, because the official operator's defaults differ from what the cluster has.
fn spec(desired: &Desired, record: &Record) -> Value {
    let mut spec = json!({
        // Otherwise the official operator replaces every log and stateless member, as it did not create their pods.
        "automationOptions": {"podUpdateStrategy": "Delete"},
        "mainContainer": {"enableTls": record.tls.enabled},
    });

    if record.dns_domain != "cluster.local" && desired.dns_domain.is_none() {
        spec["routing"]["dnsDomain"] = json!(record.dns_domain);
    }
    spec
}

fn notes(snapshot: &Snapshot, desired: &Desired, record: &Record, members: &[Member]) -> Vec<String> {
    let mut notes = vec!["Applications' Secrets will no longer follow the coordinators; the ConfigMap will.".into()];
    if desired.configuration.redundancy.replicas() == 1 {
        notes.push(
            "There is one copy of the data, so the database will be unavailable while each pod is recreated.".into(),
        );
    }
    let unheeded = snapshot.cluster.spec_problems.iter().filter(|problem| problem.reason == Reason::FieldNotSupported);
    notes.extend(unheeded.filter_map(|problem| {
        Some(format!("The official operator will act on {}, which this one does not.", problem.field.as_ref()?))
    }));
    let reads_label =
        |member: &Member| member.pod.is_some_and(|pod| annotation(&pod.metadata, ZONE_LABEL_ANNOTATION).is_some());
    if members.iter().any(reads_label) && !desired.has_value_from() {
        notes.push(format!(
            "Each node will become a zone: the official operator does not read {} unasked.",
            desired.fault_domain_key
        ));
    }
    notes.extend(
        record.roll.as_ref().map(|roll| format!("Zone {} may be in maintenance, until that runs out.", roll.zone)),
    );
    notes
}

/// A merge patch that takes off all that marks an object as ours, and adds `annotations`.
fn unmarking(mut annotations: Value) -> Value {
    use names::*;
    for key in [INPUTS_ANNOTATION, SHAPE_ANNOTATION, SIZE_ANNOTATION, RECORD_COPY_ANNOTATION, ZONE_INPUTS_ANNOTATION] {
        annotations[key] = Value::Null;
    }
    let labels = json!({CLUSTER_LABEL: null, CLUSTER_ID_LABEL: null, CLASS_LABEL: null, MEMBER_LABEL: null});
    json!({"metadata": {"labels": labels, "annotations": annotations}})
}

impl Handback {
    fn give_service(&mut self, snapshot: &Snapshot, desired: &Desired, member: &Member) {
        let Some(service) = snapshot.services.get(&member.pod_name) else { return };
        let meta = resources::MetaBuilder::new(&snapshot.cluster, &desired.spec, "");
        let mut patch = unmarking(json!({}));
        // The member's labels, less ours.
        let mut selector = json!(meta.for_member(member, None).labels);
        for key in [names::CLUSTER_LABEL, names::CLUSTER_ID_LABEL, names::MEMBER_LABEL] {
            selector[key] = Value::Null;
        }
        patch["spec"]["selector"] = selector;
        patch["metadata"]["ownerReferences"] = json!(meta.owned("").owner_references);
        self.writes.push(Write::patch(service, patch));
    }

    fn give_pod(&mut self, snapshot: &Snapshot, desired: &Desired, record: &Record, member: &Member) {
        if *record.prefix_of(member.class, member.index) != desired.id_prefix()
            || member.has_service != desired.routing.uses_services
            || record.ip_family != desired.routing.family
        {
            self.replaced.insert(member.id.clone(), "its ID prefix or kind of address is from before the last edit");
        }
        let Some(pod) = member.pod else { return };
        if official::servers_in(pod, member.class) != desired.servers_per_pod(member.class) {
            self.replaced.insert(member.id.clone(), "its pod does not show the wanted number of servers");
        }
        let selector =
            desired.pod_template(member.class).and_then(|template| template.spec.as_ref()?.node_selector.as_ref());
        if pod.spec.as_ref().and_then(|spec| spec.node_selector.as_ref()) != selector {
            self.replaced.insert(member.id.clone(), "its pod has another node selector than the template");
        }
        let mut annotations = json!({
            official::IMAGE_TYPE_ANNOTATION: "unified",
            official::IP_FAMILY_ANNOTATION: record.ip_family.map_or(0, IpFamily::number).to_string(),
            official::IP_SOURCE_ANNOTATION: if member.has_service { "service" } else { "pod" },
            official::PUBLIC_IP_ANNOTATION: member.service_ip,
        });
        if annotation(&pod.metadata, official::ENVIRONMENT_ANNOTATION).is_none() {
            annotations[official::ENVIRONMENT_ANNOTATION] =
                json!(json!(environment(snapshot, desired, member)).to_string());
        }
        self.writes.push(Write::patch(pod, unmarking(annotations)));
    }

    fn give_claim(&mut self, snapshot: &Snapshot, desired: &Desired, member: &Member) {
        let Some(claim) = member.claim else { return };
        let retained = snapshot.volume_of(claim).filter(|volume| snapshot.names().owns(&volume.metadata));
        self.writes.extend(retained.map(super::plan::give_back));
        let templates = desired.templates(member.class);
        let is_current =
            annotation(&claim.metadata, INPUTS_ANNOTATION).is_none_or(|digest| digest == templates.claim_digest);
        let mut patch = unmarking(json!({}));
        match official::claim_hash(&templates.claim) {
            _ if !is_current => drop(self.replaced.insert(member.id.clone(), "its claim is from an earlier template")),
            Some(hash) => patch["metadata"]["annotations"][official::SPEC_HASH_ANNOTATION] = json!(hash),
            None => drop(self.replaced.insert(member.id.clone(), "its claim's hash cannot be worked out; it stays only if the official operator made it from this template")),
        }
        // The official operator needs an owner only with this setting, and an owned claim is deleted with the resource.
        if desired.spec.labels.as_ref().is_some_and(|labels| labels.filter_on_owner_reference == Some(true)) {
            let meta = resources::MetaBuilder::new(&snapshot.cluster, &desired.spec, "");
            patch["metadata"]["ownerReferences"] = json!(meta.owned("").owner_references);
        }
        self.writes.push(Write::patch(claim, patch));
    }
}

/// A pod's launch variables. The official operator rolls pods by the zone in them, and fails if an option's is missing.
fn environment(snapshot: &Snapshot, desired: &Desired, member: &Member) -> BTreeMap<String, String> {
    let node = member.pod.and_then(member::node_name).unwrap_or_default();
    let machine = if desired.fault_domain_key == NO_FAULT_DOMAIN_KEY { &member.pod_name } else { node };
    let zone =
        snapshot.cluster.status.member(&member.id).and_then(|group| group.fault_domain.as_deref()).unwrap_or(machine);
    let text = |ip: Option<std::net::IpAddr>| ip.map(|ip| ip.to_string()).unwrap_or_default();
    let (ip, public_ip) =
        (text(member.pod.and_then(|pod| member::ip_in(pod, desired.routing.family))), text(member.ip));
    let options = desired.arguments.get(&member.class).into_iter().flatten();
    let zone_variable =
        desired.spec.fault_domain.as_ref().and_then(|domain| domain.value_from.as_ref()?.strip_prefix('$'));
    let read = options.filter_map(|option| Some((option.split_once("=$")?.1, "")));
    let known = [
        ("BINARY_DIR", "/usr/bin"),
        ("FDB_DNS_NAME", &member.host),
        ("FDB_INSTANCE_ID", &member.id),
        ("FDB_MACHINE_ID", machine),
        ("FDB_POD_IP", &ip),
        ("FDB_PUBLIC_IP", &public_ip),
        ("FDB_ZONE_ID", zone),
        (zone_variable.unwrap_or("FDB_ZONE_ID"), zone),
    ];
    read.chain(known).map(|(name, value)| (name.into(), value.into())).collect()
}
