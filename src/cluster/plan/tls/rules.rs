//! New peer rules take effect only once they admit every certificate in use.

use super::source::RULES_FIELD;
use crate::cluster::plan::{Facts, Output, TlsState, clients};
use crate::problem::Step;
use crate::reconcile::WaitReason;
use crate::tls::rules::Rules;
use crate::tls::{self, Accepted, Bundle, Files, Finding, Input};

const STEP: Step = Step::LoadClusterTls;

pub fn adopt_for_managed(facts: &Facts, out: &mut Output, target: Option<&Accepted>, state: &mut TlsState) {
    let mut holders: Vec<(String, Bundle)> = Vec::new();
    holders.extend(state.active.iter().chain(target).map(|files| ("the servers".into(), files.bundle.clone())));
    if let Some(active) = &state.active {
        let published = clients::published(facts).into_iter().filter(|_| facts.record.tls.source.can_issue());
        holders.extend(
            published.map(|(secret, files)| (format!("Secret {secret}"), files.trusting(&active.bundle.roots()))),
        );
    }
    holders.extend(state.issued.iter().map(|(holder, files)| (format!("the {holder}"), files.bundle.clone())));
    // Until every process serves the stored files, some may present a certificate that is not in this list.
    adopt(facts, out, &holders, state.is_loaded, state);
}

pub fn adopt(facts: &Facts, out: &mut Output, holders: &[(String, Bundle)], is_settled: bool, state: &mut TlsState) {
    let (rules, in_force) = (&facts.desired.tls.peer_rules, &facts.record.tls.transport.peer_rules);
    if rules == in_force {
        return;
    }
    let refusals = Rules::parse(rules).map_or_else(|finding| vec![finding], |_| refusals(facts, holders));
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
fn refusals(facts: &Facts, holders: &[(String, Bundle)]) -> Vec<Finding> {
    // Under the rules in force, these files may pass only because nothing is verified.
    let is_unverified = Rules::parse(&facts.record.tls.transport.peer_rules).is_ok_and(|old| old.skips_verification());
    let is_new = |finding: &Finding| finding.is_error() && (finding.input == Input::Rules || is_unverified);
    let (mut seen, mut refusals) = (Vec::new(), Vec::new());
    for (holder, bundle) in holders {
        let files = Files { key: None, client_only: true, ..bundle.files() };
        let found = tls::validate(files, &facts.desired.tls.peer_rules, facts.now).findings.into_iter().find(is_new);
        if let Some(finding) = found.map(|finding| Finding { span: None, ..finding }).filter(|it| !seen.contains(it)) {
            refusals.push(Finding { cause: format!("for {holder}, {}", finding.cause), ..finding.clone() });
            seen.push(finding);
        }
    }
    refusals
}
