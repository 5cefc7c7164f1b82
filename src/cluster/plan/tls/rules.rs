//! New peer rules take effect only once they admit every certificate in use.

use super::source::RULES_FIELD;
use super::{Pass, TlsState};
use crate::cluster::plan::{WaitReason, clients};
use crate::problem::Step;
use crate::tls::{self, Accepted, Bundle, Files, Input};

pub fn adopt_for_managed(pass: &mut Pass, target: Option<&Accepted>, state: &TlsState) {
    let mut holders: Vec<(String, Bundle)> = Vec::new();
    holders.extend(state.active.iter().chain(target).map(|files| ("the servers".into(), files.bundle.clone())));
    if let Some(active) = &state.active {
        let published = clients::published(pass).into_iter().filter(|_| pass.record.tls.source.can_issue());
        holders.extend(
            published.map(|(secret, files)| (format!("Secret {secret}"), files.trusting(&active.bundle.roots()))),
        );
    }
    holders.extend(state.issued.iter().map(|(holder, files)| (format!("the {holder}"), files.bundle.clone())));
    // Until every process serves the stored files, some may present a certificate that is not in this list.
    adopt(pass, &holders, state.is_loaded);
}

pub fn adopt(pass: &mut Pass, holders: &[(String, Bundle)], is_settled: bool) {
    let rules = &pass.desired.tls.peer_rules;
    if *rules == pass.next.tls.transport.peer_rules {
        return;
    }
    let mut refusals = Vec::new();
    refusals.extend(tls::rules::Rules::parse(rules).err().map(|finding| finding.problem(Step::LoadClusterTls)));
    for (holder, bundle) in holders.iter().filter(|_| refusals.is_empty()).collect::<Vec<_>>() {
        let findings = tls::judge(Files { key: None, client_only: true, ..bundle.files() }, rules, pass.now).findings;
        // Under the rules in force these files may pass only because nothing is verified.
        let is_new = |finding: &&tls::Finding| {
            finding.input == Input::Rules || pass.record.tls.transport.peer_rules.contains("Check.Valid=0")
        };
        if let Some(finding) = findings.iter().filter(is_new).find(|finding| finding.is_error())
            && !refusals.iter().any(|told| told.cause.contains(&finding.cause))
        {
            refusals.push(
                tls::Finding { cause: format!("for {holder}, {}", finding.cause), ..finding.clone() }
                    .problem(Step::LoadClusterTls),
            );
        }
    }
    if !refusals.is_empty() {
        refusals
            .into_iter()
            .for_each(|refusal| pass.problem(refusal.field(RULES_FIELD).help("The earlier rules stay in force.")));
    } else if is_settled {
        pass.next.tls.transport.peer_rules.clone_from(rules);
        pass.wait(Step::LoadClusterTls, WaitReason::ChangingTransport, "recording the new peer rules");
    } else {
        pass.wait(
            Step::LoadClusterTls,
            WaitReason::ChangingTransport,
            "the new peer rules wait until every process has the current files",
        );
    }
}
