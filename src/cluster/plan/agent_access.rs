//! `<cluster>-agent`: who the agents are, and whom they admit.

use jiff::SignedDuration;
use serde_json::json;

use super::Pass;
use crate::cluster::action::{Change, Issuance, Verb, Write};
use crate::cluster::member::Member;
use crate::cluster::names::{REFRESH_ANNOTATION, annotation};
use crate::cluster::resources;
use crate::problem::Step;
use crate::protocol::{Access, AccessList, Document};
use crate::tls::issue::Request;
use crate::tls::pinned::Identity;

const LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);

pub fn plan(pass: &mut Pass) {
    let Some(operator_key) = pass.snapshot.operator.key.clone() else { return };
    let stored = pass.access.clone();
    let mut list = stored.as_ref().map(|access| access.list.clone()).unwrap_or_default();
    let usable = stored.filter(|access| Identity::new(&access.identity).is_ok());
    let Some((access, leaf)) = usable.and_then(|access| access.identity.leaf().map(|leaf| (access, leaf))) else {
        list.operator_keys.insert(operator_key);
        return issue(pass, list);
    };

    // A new key is listed before an old one is dropped. An agent that cannot be reached gets both from its mount.
    let mut reports = pass.members.iter().filter_map(Member::report);
    let everyone_has_it = reports.all(|report| report.generations.access >= list.generation);
    if everyone_has_it {
        list.agent_keys = [leaf.key_fingerprint.clone()].into();
        if list.operator_keys.contains(&operator_key) {
            list.operator_keys.clear();
        }
    }
    list.operator_keys.insert(operator_key);
    if pass.has_come(leaf.time_at_fraction(2, 3)) || list.rotation != rotations(pass) {
        return issue(pass, list);
    }
    let is_put_back =
        pass.members.iter().filter_map(Member::report).any(|one| one.generations.access > list.generation);
    if list != access.list || is_put_back {
        list.generation = pass.next_generation(Some(list.generation), |held| held.access);
    }
    let name = pass.names.agent();
    let stored_generation = access.list.generation.to_string();
    let wanted = resources::secret(pass.stamp.owned(&name), Access { list, ..access }.to_entries());
    pass.ensure(Step::AdmitOperator, pass.snapshot.secret(&name), wanted);
    hasten_refresh(pass, &stored_generation);
}

fn rotations(pass: &Pass) -> u64 {
    pass.record.tls.leaf_rotations.saturating_add(pass.record.tls.ca_rotations)
}

fn issue(pass: &mut Pass, mut list: AccessList) {
    list.generation = pass.next_generation(Some(list.generation), |held| held.access);
    list.rotation = rotations(pass);
    let name = pass.names.agent();
    let blank = resources::secret(pass.stamp.owned(&name), [].into());
    if let Some(secret) = pass.over(Step::AdmitOperator, pass.snapshot.secret(&name), blank) {
        let issuance = Issuance { secret, request: Request::leaf(&name, LIFETIME), issuer: None, access: Some(list) };
        pass.act(Step::AdmitOperator, Change::Issue(issuance.into()));
    }
}

/// An agent that turns us away can learn the new list only from its mount.
fn hasten_refresh(pass: &mut Pass, generation: &str) {
    for member in pass.members.clone().iter().filter(|member| member.contact.is_some_and(Result::is_err)) {
        if let Some(pod) = member.pod.filter(|pod| annotation(&pod.metadata, REFRESH_ANNOTATION) != Some(generation)) {
            let patch = json!({"metadata": {"annotations": {REFRESH_ANNOTATION: generation}}});
            pass.write(Step::AdmitOperator, Write::patch(Verb::Patch, pod, patch));
        }
    }
}
