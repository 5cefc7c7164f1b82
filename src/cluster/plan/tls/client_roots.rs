//! With the operator's CA, each client has a root of its own. FoundationDB checks no revocation list but does reload
//! its roots, so a client is revoked by dropping that root.

use crate::cluster::desired::{ClientSpec, Desired};
use crate::cluster::plan::{Facts, Output, TlsState};
use crate::cluster::record::{Record, TlsSource};
use crate::problem::Step;
use crate::reconcile::WaitReason;
use crate::tls::{self, Certificate, Roots};

/// The record is copied into annotations, which have little room.
const MOST_CAS_REMEMBERED: usize = 8;

/// Whether an entry that leaves the list is revoked. A move to a source that cannot issue has to empty the list, and
/// its applications keep working until the old root goes.
pub fn revokes_unlisted(record: &Record, desired: &Desired) -> bool {
    *desired.tls.source.as_ref().unwrap_or(&record.tls.source) == TlsSource::Operator
}

/// Names a root for each new client, and forgets those of clients that have left the list.
pub fn follow_spec(record: &mut Record, desired: &Desired, nonce: &str) {
    let (has_roots, clients) = (record.tls.issues() && record.tls.source == TlsSource::Operator, &desired.tls.clients);
    if revokes_unlisted(record, desired) {
        let listed = std::collections::BTreeSet::from_iter(clients.iter().map(|client| &client.root_key));
        record.tls.client_roots.retain(|key, _| listed.contains(key));
    }
    for client in clients.iter().filter(|_| has_roots) {
        record.tls.client_roots.entry(client.root_key.clone()).or_insert_with(|| new_qualifier(client, nonce));
    }
}

/// Forgets the clients' roots once another source's have taken their place. In plain text none has.
pub fn forget_unused(facts: &Facts, out: &mut Output) {
    let tls = &facts.record.tls;
    let is_trusted = tls.is_managed() && facts.active.as_ref().is_none_or(|active| active.client_roots > 0);
    if tls.source != TlsSource::Operator && tls.in_use() && !is_trusted {
        out.edit_record(|record| record.tls.client_roots.clear());
    }
}

/// Records the CA's key as one of the cluster's own. Returns whether the record has it already.
pub fn note_ca(facts: &Facts, out: &mut Output, ca: &Certificate) -> bool {
    let mut keys = facts.record.tls.own_ca_keys.clone();
    if keys.contains(&ca.key_fingerprint) {
        return true;
    }
    keys.push(ca.key_fingerprint.clone());
    keys.drain(..keys.len().saturating_sub(MOST_CAS_REMEMBERED));
    out.edit_record(|record| record.tls.own_ca_keys.clone_from(&keys));
    out.wait(Step::WriteRecord, WaitReason::Preparing, "recording the CA");
    false
}

/// It is random, so that an entry that comes back does not admit a revoked certificate again.
pub fn new_qualifier(client: &ClientSpec, nonce: &str) -> String {
    format!("{:.12} {}", tls::digest(format!("{nonce} {}", client.root_key)), client.holder)
}

/// The clients' roots to trust beside `shared`. Each has its CA's key, and goes when that CA does.
pub fn admitted(facts: &Facts, state: &TlsState, stored: &Roots, shared: &Roots) -> Roots {
    let current = std::collections::BTreeSet::from_iter(facts.record.tls.client_roots.values());
    let is_admitted =
        |root: &&Certificate| shared.has_key_of(root) && root.qualifier().is_some_and(|own| current.contains(&own));
    let mut roots: Vec<Certificate> = Vec::new();
    for root in stored.0.iter().chain(state.issued.values().map(|issued| &issued.root)).filter(is_admitted) {
        if !roots.iter().any(|known| (&known.subject, &known.key_fingerprint) == (&root.subject, &root.key_fingerprint))
        {
            roots.push(root.clone());
        }
    }
    Roots(roots)
}
