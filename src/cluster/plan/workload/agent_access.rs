//! Secret `<cluster>-agent`: the TLS identity of the agents (PID 1 in each pod), and the operator keys that they admit.

use jiff::SignedDuration;

use crate::cluster::action::Issuance;
use crate::cluster::names::{REFRESH_ANNOTATION, annotation};
use crate::cluster::plan::{Facts, Output};
use crate::cluster::resources;
use crate::problem::Step;
use crate::protocol::{Access, AccessList, Document};
use crate::tls::issue::Request;
use crate::tls::pinned::Identity;

const LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);

pub fn plan(facts: &Facts, out: &mut Output) {
    let Some(operator_key) = facts.snapshot.operator.key.clone() else { return };
    let stored = facts.access.clone();
    let mut list = stored.as_ref().map(|access| access.list.clone()).unwrap_or_default();
    let usable = stored.filter(|access| Identity::new(&access.identity).is_ok());
    let Some((access, leaf)) = usable.and_then(|access| access.identity.leaf().map(|leaf| (access, leaf))) else {
        list.operator_keys.insert(operator_key);
        return issue(facts, out, list);
    };

    // A new key is listed before an old one is dropped. An agent that cannot be reached gets both from its mount.
    let everyone_has_it = facts.reports().all(|report| report.generations.access >= list.generation);
    if everyone_has_it {
        list.agent_keys = [leaf.key_fingerprint.clone()].into();
        if list.operator_keys.contains(&operator_key) {
            list.operator_keys.clear();
        }
    }
    list.operator_keys.insert(operator_key);
    if facts.has_come(leaf.time_at_fraction(2, 3)) || list.rotation != rotations(facts) {
        return issue(facts, out, list);
    }
    let is_put_back = facts.reports().any(|one| one.generations.access > list.generation);
    if list != access.list || is_put_back {
        list.generation = facts.next_generation(Some(list.generation), |held| held.access);
    }
    let stored_generation = access.list.generation.to_string();
    out.ensure_secret(facts, Step::AdmitOperator, &facts.names.agent(), Access { list, ..access }.to_entries());
    hasten_refresh(facts, out, &stored_generation);
}

fn rotations(facts: &Facts) -> u64 {
    facts.record.tls.leaf_rotations.saturating_add(facts.record.tls.ca_rotations)
}

fn issue(facts: &Facts, out: &mut Output, mut list: AccessList) {
    list.generation = facts.next_generation(Some(list.generation), |held| held.access);
    list.rotation = rotations(facts);
    let name = facts.names.agent();
    let blank = resources::secret(facts.meta.owned(&name), [].into());
    if let Some(secret) = out.merge_if_owned(Step::AdmitOperator, facts.snapshot.secret(&name), blank) {
        let issuance = Issuance { secret, request: Request::leaf(&name, LIFETIME), issuer: None, access: Some(list) };
        out.issue(Step::AdmitOperator, issuance);
    }
}

/// Has the kubelet refresh silent agents' mounts. An agent that turns us away can learn the new list only from there.
fn hasten_refresh(facts: &Facts, out: &mut Output, generation: &str) {
    for member in facts.members.iter().filter(|member| member.contact.is_some_and(Result::is_err)) {
        if let Some(pod) = member.pod.filter(|pod| annotation(&pod.metadata, REFRESH_ANNOTATION) != Some(generation)) {
            out.annotate(Step::AdmitOperator, pod, REFRESH_ANNOTATION, Some(generation));
        }
    }
}
