//! What applications mount: `<cluster>-config`, and a Secret each.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{rewiring, unrevoked};
use crate::api::status::ClientStatus;
use crate::cluster::desired::{BACKUP, ClientSpec};
use crate::cluster::names::{
    ACCEPT_CLIENTS_ANNOTATION, CLUSTER_FILE_KEY, NAMESPACE_LABEL, RUNNING_VERSION_KEY, annotation,
};
use crate::cluster::official::MONITOR_CONFIG_PREFIX;
use crate::cluster::plan::{Facts, Output, TlsState, sites};
use crate::cluster::record::Phase;
use crate::cluster::resources::{self, pod::CA_FILE_KEY};
use crate::cluster::snapshot::text_entries;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{Entries, bundle_entries, bundle_from};
use crate::reconcile::{WaitReason, Write};
use crate::tls::{self, Accepted, Bundle};

const STEP: Step = Step::PublishClients;

pub fn publish(facts: &Facts, out: &mut Output, tls: &TlsState) -> Vec<ClientStatus> {
    publish_config(facts, out);
    let admitted: Vec<&ClientSpec> =
        facts.desired.tls.clients.iter().filter(|client| admit(facts, out, client)).collect();
    withdraw_others(facts, out, tls, &admitted);
    let mut statuses = Vec::new();
    for client in admitted {
        // Backups get the connection string in their orders, and the restore that fills a database must not wait.
        let cluster_file = cluster_file(facts).filter(|_| client.holder != BACKUP);
        if cluster_file.is_none() && (client.holder != BACKUP || facts.record.phase != Phase::Configured) {
            continue;
        }
        let key = (client.namespace.clone(), client.secret.clone());
        let name = format!("{}/{}", client.namespace, client.secret);
        // A Secret is recorded before it is written, so that it can be withdrawn whenever the operator dies.
        let is_recorded = client.field.is_none() || facts.record.client_secrets.contains(&key);
        let stored = facts.snapshot.secrets.get(&key);
        let (files, identity) = files(facts, tls, client, stored);
        statuses.extend(identity.map(|Accepted { leaf, expires, .. }| ClientStatus {
            secret: name.clone(),
            serial: leaf.serial,
            expires: Some(Time(expires)),
        }));
        if let Some(mut entries) = files.filter(|_| is_recorded) {
            entries.extend(cluster_file.map(|text| (CLUSTER_FILE_KEY.into(), text)));
            let metadata = facts.meta.in_namespace(&client.namespace, &client.secret);
            out.ensure(STEP, stored, resources::secret(metadata, entries));
        }
        if stored.is_none() {
            // Where the database has been in use without it, as after an upgrade, the backups' Secret holds nothing up.
            let is_addition = client.holder == BACKUP && facts.snapshot.secret(&facts.names.client()).is_some();
            let reason = if is_addition { WaitReason::RotatingTls } else { WaitReason::WaitingForCertificates };
            out.wait(STEP, reason, format!("publishing Secret {name}"));
        }
    }
    statuses
}

/// Applications are not told where the database is until it has the data that it was created for.
fn cluster_file(facts: &Facts) -> Option<String> {
    facts.record.published_connection_string().filter(|_| !facts.record.awaits_restore)
}

fn publish_config(facts: &Facts, out: &mut Output) {
    let mut entries = Entries::from([(RUNNING_VERSION_KEY.into(), facts.record.running_version.to_string())]);
    entries.extend(cluster_file(facts).map(|text| (CLUSTER_FILE_KEY.into(), text)));
    entries.extend(facts.desired.spec.trusted_cas.as_ref().map(|roots| (CA_FILE_KEY.into(), roots.join("\n"))));
    let name = facts.names.config();
    let stored = facts.snapshot.config_maps.get(&name);
    // The official operator's pods cannot restart without their monitor configuration, so a take-over keeps it.
    let inherited = stored.filter(|_| facts.record.takeover.is_some()).and_then(|stored| stored.data.clone());
    entries.extend(inherited.into_iter().flatten().filter(|(key, _)| key.starts_with(MONITOR_CONFIG_PREFIX)));
    let mut metadata = facts.meta.owned(&name);
    if let Some(template) = &facts.desired.spec.config_map {
        let (labels, annotations) = (template.metadata.labels.clone(), template.metadata.annotations.clone());
        let ours = std::mem::take(&mut metadata.labels);
        metadata.labels =
            Some(labels.into_iter().chain(ours).flatten().filter(|(key, _)| key != NAMESPACE_LABEL).collect());
        metadata.annotations = annotations;
        let given = template.data.clone().into_iter().flatten();
        entries = given.filter(|(key, _)| key != CLUSTER_FILE_KEY).chain(entries).collect();
    }
    out.ensure(STEP, stored, resources::config_map(metadata, entries));
}

fn admit(facts: &Facts, out: &mut Output, client: &ClientSpec) -> bool {
    let tls = &facts.record.tls;
    let Some(field) = &client.field else { return client.holder != BACKUP || tls.issues() };
    let is_about_to = rewiring::holds_roll(facts) && facts.desired.tls.source.iter().any(|next| next.can_issue());
    let names_us = |namespace| {
        annotation(namespace, ACCEPT_CLIENTS_ANNOTATION)
            .is_some_and(|list| list.split(',').any(|entry| entry.trim() == facts.names.to_string()))
    };
    let problem = if tls.in_use() && !tls.source.can_issue() && !is_about_to {
        let cause = "nothing can issue its certificate, and applications never get a server's key";
        Problem::new(STEP, Reason::CannotIssue, cause)
            .help("Remove it and issue the certificate from your own CA, or use the operator's CA or cert-manager.")
    } else if client.namespace != facts.names.namespace
        && !facts.snapshot.namespaces.get(&client.namespace).is_some_and(names_us)
    {
        let cause =
            format!("namespace {} does not exist, or does not accept Secrets from this cluster", client.namespace);
        let help = format!(
            "Its owner can run: kubectl annotate namespace {} {ACCEPT_CLIENTS_ANNOTATION}={}",
            client.namespace, facts.names
        );
        Problem::new(STEP, Reason::NamespaceNotOptedIn, cause).help(help)
    } else {
        return true;
    };
    out.problem(problem.field(field));
    false
}

fn withdraw_others(facts: &Facts, out: &mut Output, tls: &TlsState, admitted: &[&ClientSpec]) {
    let listed = admitted.iter().filter(|client| client.field.is_some());
    let mut known = BTreeSet::from_iter(listed.map(|client| (client.namespace.clone(), client.secret.clone())));
    let own =
        |key: &(String, String)| facts.snapshot.secrets.get(key).filter(|secret| facts.names.owns(&secret.metadata));
    for key in &facts.record.client_secrets {
        if let Some(secret) = own(key)
            && known.insert(key.clone())
        {
            // An entry whose Secret only changes its name keeps its certificate.
            let is_gone = |held: &Bundle| tls.issued.values().all(|one| one.bundle.certificate != held.certificate);
            let name = format!("{}/{}", key.0, key.1);
            let held = bundle_from(&text_entries(secret)).filter(is_gone);
            if held.is_none_or(|held| unrevoked::remember(facts, out, tls, name, held.certificate)) {
                out.write_notably(STEP, Write::delete(secret), format!("withdraw Secret {}/{}", key.0, key.1));
            }
        }
    }
    let for_backups = (facts.names.namespace.clone(), facts.names.for_backups());
    if let Some(secret) = own(&for_backups).filter(|_| !facts.record.tls.issues()) {
        out.write(STEP, Write::delete(secret));
    }
    out.edit_record(|record| record.client_secrets.clone_from(&known));
}

/// The TLS entries of an application's Secret, or `None` if it should not be made yet; and the identity among them.
fn files(
    facts: &Facts,
    tls: &TlsState,
    client: &ClientSpec,
    stored: Option<&Secret>,
) -> (Option<Entries>, Option<Accepted>) {
    let kept = stored.filter(|secret| facts.names.owns(&secret.metadata)).map(text_entries);
    if !facts.record.tls.is_managed() {
        let roots =
            facts.reports().find_map(|report| Some(&report.hand_wired.as_ref()?.ca).filter(|ca| !ca.is_empty()));
        let is_turned_away = |entries: &Entries| {
            let identity = bundle_from(entries).zip(roots).map(|(identity, ca)| Bundle { ca: ca.clone(), ..identity });
            facts.record.tls.is_hand_wired()
                && identity
                    .is_some_and(|identity| tls::validate(identity.client_files(), "", facts.now).accepted.is_none())
        };
        // An application's variables may still name the files, so they stay unless they would fail.
        return (Some(kept.filter(|entries| !is_turned_away(entries)).unwrap_or_default()), None);
    }
    let Some(active) = &tls.active else { return (kept, None) };
    let admitted = |bundle: &Bundle| {
        tls::validate(tls.as_admitted(bundle)?.client_files(), &facts.record.tls.transport.peer_rules, facts.now)
            .accepted
    };
    let old = kept.as_ref().and_then(bundle_from).as_ref().and_then(admitted);
    // A certificate under a new root is published only once every server trusts that root. A client that has nothing
    // else does not wait for a pod that may never answer.
    let is_safe = |new: &Accepted| {
        let is_trusted_elsewhere = || old.is_none() || sites::trust::distrust(facts, &new.root).is_none();
        old.as_ref().unwrap_or(active).root == new.root
            || tls.is_loaded && is_trusted_elsewhere()
            || old.is_none() && tls.is_loaded_in_sight
    };
    let new = tls.issued.get(&client.holder).and_then(|issued| admitted(&issued.bundle)).filter(is_safe);
    match new.or(old) {
        Some(identity) => (Some(bundle_entries(&identity.bundle)), Some(identity)),
        None if facts.record.tls.source.can_issue() => (kept, None),
        None => (Some([("ca.crt".into(), active.bundle.ca.clone())].into()), None),
    }
}

fn secrets<'a>(facts: &'a Facts) -> impl Iterator<Item = (String, Entries)> + 'a {
    let has_secret = |client: &&ClientSpec| client.holder != BACKUP || facts.record.tls.issues();
    facts.desired.tls.clients.iter().filter(has_secret).filter_map(|client| {
        let secret = facts.snapshot.secrets.get(&(client.namespace.clone(), client.secret.clone()))?;
        let is_ours = facts.names.owns(&secret.metadata);
        is_ours.then(|| (format!("{}/{}", client.namespace, client.secret), text_entries(secret)))
    })
}

/// The identities that applications hold, by Secret.
pub fn published(facts: &Facts) -> Vec<(String, Bundle)> {
    secrets(facts).filter_map(|(name, entries)| Some((name, bundle_from(&entries)?))).collect()
}

/// The Secrets whose applications would be cut off if the servers went on to `next`.
pub fn not_prepared_for(facts: &Facts, tls: &TlsState, next: &Accepted) -> Vec<String> {
    let Some(current) = &tls.active else { return Vec::new() };
    // Hand-wired files come with no certificates for applications, so there is nothing to wait for.
    let is_reissued = facts.record.tls.source.can_issue() && !rewiring::is_under_way(facts);
    let loses_trust = |identity: Bundle| {
        let admitted = tls::validate(tls.as_admitted(&identity)?.client_files(), "", facts.now).accepted?;
        let works_next = || tls::validate(identity.trusting(&next.bundle.roots()).client_files(), "", facts.now);
        let keeps_own_root =
            tls.client_roots.0.contains(&admitted.root) && next.bundle.roots().has_key_of(&admitted.root);
        Some(!keeps_own_root && works_next().accepted.is_none())
    };
    let is_behind = |entries: &Entries| {
        entries.get("ca.crt").is_none_or(|ca| !ca.starts_with(&current.bundle.ca))
            || is_reissued && bundle_from(entries).and_then(loses_trust) == Some(true)
    };
    secrets(facts).filter(|(_, entries)| is_behind(entries)).map(|(name, _)| name).collect()
}
