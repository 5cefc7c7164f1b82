//! Opens the record (ConfigMap `<cluster>-state`), or writes the first one, and keeps it in step with the spec.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::desired::Desired;
use crate::cluster::member::list;
use crate::cluster::names::label;
use crate::cluster::official::CLUSTER_NAME_LABEL;
use crate::cluster::plan::bootstrap;
use crate::cluster::plan::tls::{client_roots, rewiring, rules};
use crate::cluster::plan::{Facts, Output, record_copy, restored, services, survey, takeover};
use crate::cluster::record::{self, Phase, Record, TlsRecord};
use crate::cluster::resources::{self, MetaBuilder};
use crate::cluster::snapshot::Snapshot;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{Listeners, Transport};
use crate::reconcile::{WaitReason, Write};

pub fn open<'a>(snapshot: &'a Snapshot, desired: &Desired, out: &mut Output) -> Option<&'a Record> {
    let names = snapshot.names();
    let at_record = |reason, cause: String| {
        Problem::new(Step::WriteRecord, reason, cause).object("ConfigMap", &names.namespace, &names.record())
    };
    match &snapshot.record {
        Some(Ok(record)) => match record_copy::newer_than(snapshot, record) {
            None if describes_the_claims(snapshot, record) => return Some(record),
            None => {
                let cause = "it describes another database than the one whose data the claims hold".into();
                let help = "Delete it, and it is restored from its copy on the claims. Or delete the claims.";
                out.problem(at_record(Reason::ForeignData, cause).help(help));
            }
            Some(Ok(copy)) => {
                let cause = "it is older than its copy on the claims, which takes its place".into();
                out.problem(at_record(Reason::Recreated, cause).help("Find out what put it back."));
                write_first(snapshot, desired, &copy, out);
            }
            Some(Err(cause)) => out.problem(
                at_record(Reason::RecordUnreadable, format!("the claims have a newer copy of it, but {cause}"))
                    .help("Run the operator that wrote it. Nothing is changed until then."),
            ),
        },
        Some(Err(cause)) => out.problem(
            at_record(Reason::RecordUnreadable, cause.clone())
                .file(record::KEY)
                .help("Restore it, or run the operator that wrote it. Nothing is changed until then."),
        ),
        None => {
            let claims: Vec<&String> = snapshot.claims.keys().filter(|name| may_hold_data(snapshot, name)).collect();
            let copy = record_copy::restore(snapshot);
            let inherited =
                snapshot.official.as_ref().filter(|found| copy.is_none() && survey::finds_cluster(snapshot, found));
            if (claims.is_empty() || inherited.is_some()) && takeover::gives_way(snapshot, out) {
                return None;
            } else if let Some(found) = inherited {
                match survey::survey(snapshot, desired, found) {
                    Ok(record) => write_first(snapshot, desired, &record, out),
                    Err(obstacles) => out.problems(obstacles),
                }
            } else if claims.is_empty() {
                match restored::awaited(snapshot) {
                    Some(problem) => out.problem(problem),
                    None => write_first(snapshot, desired, &first(snapshot, desired), out),
                }
            } else if let Some(copy) = copy {
                let cause = "it does not exist, so it is restored from its copy on the claims".into();
                out.problem(at_record(Reason::Recreated, cause).help("Find out what deleted it."));
                write_first(snapshot, desired, &copy, out);
            } else {
                let cause = format!(
                    "it does not exist, but claims with no copy of it do ({}), and a new database would erase them",
                    list(claims)
                );
                let help = "Restore the ConfigMap. To start afresh and lose that data, delete the claims.";
                out.problem(at_record(Reason::RecordMissing, cause).help(help));
            }
        }
    }
    None
}

/// False only if every claim is another database's. A single such claim holds up only its own member.
fn describes_the_claims(snapshot: &Snapshot, record: &Record) -> bool {
    let mut claims = snapshot.claims.values().filter(|claim| snapshot.names().owns(&claim.metadata)).peekable();
    claims.peek().is_none() || claims.any(|claim| record.marks(&claim.metadata))
}

/// Whether the claim is ours, the official operator's for a cluster of this name, or named as a member's would be.
fn may_hold_data(snapshot: &Snapshot, claim: &str) -> bool {
    let names = snapshot.names();
    let labelled = snapshot.claims.get(claim).is_some_and(|claim| {
        names.owns(&claim.metadata) || label(&claim.metadata, CLUSTER_NAME_LABEL) == Some(&names.cluster)
    });
    labelled || names.member_of_claim(claim).is_some()
}

pub fn first(snapshot: &Snapshot, desired: &Desired) -> Record {
    let enabled = desired.tls.enabled.unwrap_or(snapshot.settings.tls_by_default);
    let mut record = Record {
        format: 1,
        revision: 0,
        earlier_coordinators: Vec::new(),
        home: snapshot.here.clone(),
        separation: None,
        canary: None,
        probation: None,
        roll: None,
        count: None,
        takeover: None,
        official_pods_are_behind: false,
        awaits_restore: false,
        ignores_buggify: false,
        nodes_are_zones_under: None,
        site: None,
        sharing: None,
        cluster_id: snapshot.nonce.to_lowercase(),
        phase: Phase::Creating,
        connection_string: None,
        superseded: Vec::new(),
        coordinators_changed_at: None,
        running_version: desired.version,
        id_prefix: None,
        earlier_prefixes: Vec::new(),
        ip_family: None,
        addresses: BTreeMap::new(),
        proposed_addresses: BTreeMap::new(),
        dns_domain: String::new(),
        headless_service: None,
        tls: TlsRecord {
            enabled,
            source: desired.tls.default_source.clone(),
            transport: Transport::default(),
            has_certificates: false,
            leaf_rotations: 0,
            ca_rotations: 0,
            rotation_taken: None,
            ca: None,
            own_ca_keys: Vec::new(),
            client_roots: BTreeMap::new(),
            withdrawn: Vec::new(),
            named_since: None,
            rewiring: None,
        },
        last_index: BTreeMap::new(),
        members: Vec::new(),
        client_secrets: BTreeSet::new(),
    };
    update(&mut record, snapshot, desired, true);
    record
}

/// A write over the ConfigMap as it was read, which fails if another write has come first.
pub fn write(snapshot: &Snapshot, desired: &Desired, record: &Record) -> Write {
    let name = snapshot.names().record();
    let wanted = MetaBuilder::new(&snapshot.cluster, &desired.spec, &record.cluster_id).kept(&name);
    let mut metadata = snapshot.config_maps.get(&name).map_or_else(|| wanted.clone(), |stored| stored.metadata.clone());
    resources::merge_metadata(&mut metadata, &wanted);
    Write::put(&resources::config_map(metadata, record.entries()))
}

fn write_first(snapshot: &Snapshot, desired: &Desired, record: &Record, out: &mut Output) {
    out.write(Step::WriteRecord, write(snapshot, desired, record));
    out.wait(Step::WriteRecord, WaitReason::Preparing, "recording the cluster's settings");
}

pub fn follow_spec(facts: &Facts, out: &mut Output, next: &mut Record) {
    let is_cold = facts.is_cold();
    update(next, facts.snapshot, facts.desired, is_cold);
    // The other steps still work from the stored record, so what they find says nothing of the new spec.
    if *next != *facts.record {
        out.wait(Step::WriteRecord, WaitReason::Preparing, "recording the cluster's settings");
    }
    if let Some(file) = &facts.snapshot.missing_client {
        out.problem(client_missing(facts.record.running_version, file));
    }
}

pub fn client_missing(version: crate::fdb::Version, fault: &crate::fdb::client_folder::ClientFault) -> Problem {
    let why = fault.flaw.as_ref().map_or(" without it".into(), |flaw| format!(", as {flaw}"));
    let problem =
        Problem::new(Step::ValidateSpec, Reason::ClientMissing, format!("the operator cannot manage {version}{why}"));
    let help = format!(
        "Check the version, or add an init container for {} to the operator's Deployment, as docs/install.md shows.",
        version.major_minor()
    );
    problem.file(fault.file.display()).field("spec.version").help(help)
}

fn update(record: &mut Record, snapshot: &Snapshot, desired: &Desired, is_cold: bool) {
    let is_unstarted = !record.has_started();
    record.set_prefix(desired.id_prefix());
    if desired.is_site() {
        record.site.get_or_insert_default();
    } else if is_unstarted {
        record.site = None;
    }
    record.format = if record.site.is_some() { record::FORMAT } else { 1 };
    let source = desired.tls.source.clone().or_else(|| is_unstarted.then(|| desired.tls.default_source.clone()));
    rewiring::follow_source(&mut record.tls, source, is_cold, desired.is_stopped());
    record.awaits_restore = bootstrap::is_awaited(snapshot, record, desired);
    let tls = &mut record.tls;
    tls.enabled = desired.tls.enabled.unwrap_or(tls.enabled);
    tls.has_certificates |= tls.uses_cert_manager();
    if is_unstarted {
        tls.transport.listeners = Listeners::only(tls.enabled);
        record.running_version = desired.version;
        if std::mem::replace(&mut record.ip_family, desired.routing.family) != record.ip_family {
            record.members.iter_mut().for_each(|member| member.service_ip = None);
        }
        let domain = desired.dns_domain.as_ref().or(snapshot.settings.dns_domain.as_ref());
        record.dns_domain = domain.map_or("cluster.local", String::as_str).into();
    }
    if services::must_be_renamed(snapshot, record) {
        record.headless_service = Some(snapshot.names().label_with("headless"));
    }
    client_roots::follow_spec(record, desired, &snapshot.nonce);
    let has_own_rules =
        record.tls.uses_cert_manager() || record.tls.transport.peer_rules == rules::own_rules(snapshot.names(), record);
    if is_unstarted || record.tls.transport.listeners == Listeners::Plain && has_own_rules {
        record.tls.transport.peer_rules = rules::wanted(snapshot.names(), desired, record, true);
    }
}
