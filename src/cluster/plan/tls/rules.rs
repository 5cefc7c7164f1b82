//! The peer rules. New ones take effect only once they admit every certificate in use.

use super::source::RULES_FIELD;
use crate::cluster::desired::Desired;
use crate::cluster::names::Names;
use crate::cluster::plan::{Facts, Output, TlsState, after, clients};
use crate::cluster::record::Record;
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::WaitReason;
use crate::tls::rules::Rules;
use crate::tls::{self, Accepted, Bundle, Files, Finding, Input};

const STEP: Step = Step::LoadClusterTls;

/// The DNS names of the servers' certificate and of every client's. No other cluster is issued either.
pub fn own_names(names: &Names, record: &Record) -> [String; 2] {
    ["*", "client"].map(|first| names.dns_name(first, &record.dns_domain))
}

/// The rules that admit only what was issued for this cluster. A suffix would not do, as a manifest chooses its domain.
pub fn own_rules(names: &Names, record: &Record) -> String {
    own_names(names, record).map(|name| format!("S.subjectAltName=DNS:{name}")).join("|")
}

/// The spec's rules, or else the cluster's own where others may share its issuer. `is_new` if no client uses TLS yet.
pub fn wanted(names: &Names, desired: &Desired, record: &Record, is_new: bool) -> String {
    let (own, in_force) = (own_rules(names, record), &record.tls.transport.peer_rules);
    // Processes that share a database with another resource's must admit those.
    let is_shared = desired.routing.seed.is_some() || desired.expects_other_sites();
    let is_guarded = record.tls.uses_cert_manager() && !is_shared && (is_new || !in_force.is_empty());
    match desired.tls.peer_rules.as_str() {
        "" if is_guarded || !is_new && *in_force == own => own,
        given => given.into(),
    }
}

pub fn adopt_for_managed(facts: &Facts, out: &mut Output, target: Option<&Accepted>, state: &mut TlsState) {
    let mut holders: Vec<(String, Bundle)> = Vec::new();
    holders.extend(state.active.iter().chain(target).map(|files| ("the servers".into(), files.bundle.clone())));
    let published = clients::published(facts).into_iter().filter(|_| facts.record.tls.source.can_issue());
    holders
        .extend(published.filter_map(|(secret, files)| Some((format!("Secret {secret}"), state.as_admitted(&files)?))));
    holders.extend(state.issued.iter().map(|(holder, files)| (format!("the {holder}"), files.bundle.clone())));
    if !awaits_names(facts, out, &holders) {
        // Until every process serves the stored files, some may present a certificate that is not in this list.
        let has_no_files = facts.active.is_none() && facts.reports().all(|report| report.running().next().is_none());
        adopt(facts, out, &holders, state.is_loaded || has_no_files, state);
    }
}

/// Warns of an issuer that admits all its certificates. Returns whether the rules that end that must wait, as running
/// applications may still hold certificates from before these had the cluster's name.
fn awaits_names(facts: &Facts, out: &mut Output, holders: &[(String, Bundle)]) -> bool {
    let (record, own) = (&facts.record.tls, own_rules(facts.names, facts.record));
    let is_open = record.uses_cert_manager() && record.transport.peer_rules != own && facts.record.has_started();
    let is_named = is_open && !holders.is_empty() && refusals(facts, &own, holders).is_empty();
    let since = is_named.then(|| record.named_since.unwrap_or(facts.now));
    out.edit_record(|record| record.tls.named_since = since);
    let wanted = wanted(facts.names, facts.desired, facts.record, false);
    if is_open && wanted.is_empty() {
        let cause = "every certificate that the issuer signs is admitted, also those that it signs for others";
        let help = format!(
            "Set it to `{own}`, which restarts every process. `kubectl fdb clients` shows who has other certificates."
        );
        out.problem(Problem::new(Step::AdmitClients, Reason::IssuerShared, cause).field(RULES_FIELD).help(help));
    }
    let due = since.map(|since| after(since, facts.desired.tls.grace));
    let Some(due) = due.filter(|due| wanted == own && !facts.is_cold() && !facts.has_come(*due)) else { return false };
    let message = format!(
        "applications have until {due:.0} to load certificates with this cluster's name (spec.tls.gracePeriod); \
         then every process restarts, and admits no other"
    );
    out.wait(Step::AdmitClients, WaitReason::RotatingTls, message);
    true
}

pub fn adopt(facts: &Facts, out: &mut Output, holders: &[(String, Bundle)], is_settled: bool, state: &mut TlsState) {
    let rules = &wanted(facts.names, facts.desired, facts.record, !facts.record.has_started());
    if *rules == facts.record.tls.transport.peer_rules {
        return;
    }
    let refusals = Rules::parse(rules).map_or_else(|finding| vec![finding], |_| refusals(facts, rules, holders));
    state.changes_peer_rules = refusals.is_empty();
    state.is_sound &= refusals.is_empty();
    if !refusals.is_empty() {
        let help = "The earlier rules stay in force.";
        out.problems(refusals.iter().map(|finding| finding.problem(STEP).field(RULES_FIELD).help(help)));
    } else if is_settled {
        out.edit_record(|record| record.tls.transport.peer_rules.clone_from(rules));
        out.wait(STEP, WaitReason::ChangingTransport, "recording the new peer rules");
    } else {
        let message = "the new peer rules wait until every process has the current files";
        out.wait(STEP, WaitReason::ChangingTransport, message);
    }
}

/// Why the new rules would reject the holders' certificates. Each finding names only the first holder that has it.
fn refusals(facts: &Facts, rules: &str, holders: &[(String, Bundle)]) -> Vec<Finding> {
    // Under the rules in force, these files may pass only because nothing is verified.
    let is_unverified = Rules::parse(&facts.record.tls.transport.peer_rules).is_ok_and(|old| old.skips_verification());
    let is_new = |finding: &Finding| finding.is_error() && (finding.input == Input::Rules || is_unverified);
    let (mut seen, mut refusals) = (Vec::new(), Vec::new());
    for (holder, bundle) in holders {
        let files = Files { key: None, ..bundle.client_files() };
        let found = tls::validate(files, rules, facts.now).findings.into_iter().find(is_new);
        if let Some(finding) = found.map(|finding| Finding { span: None, ..finding }).filter(|it| !seen.contains(it)) {
            refusals.push(Finding { cause: format!("for {holder}, {}", finding.cause), ..finding.clone() });
            seen.push(finding);
        }
    }
    refusals
}
