//! Leads `<cluster>-tls-active` to the source's files, a step at a time.

use jiff::Timestamp;

use super::source::Source;
use super::{client_roots, lagging, rewiring};
use crate::cluster::member::{Member, list};
use crate::cluster::plan::{Facts, Output, TlsState, after, clients, sites};
use crate::problem::Step;
use crate::protocol::{ActiveTls, Document, ServedTls};
use crate::reconcile::WaitReason;
use crate::tls::rotation::{self, Phase};
use crate::tls::{self, Accepted, Bundle, Roots};

/// With no `target`, the source is at fault or being issued, and the last good files stay.
pub fn plan(facts: &Facts, out: &mut Output, target: Option<&Accepted>, state: &mut TlsState) {
    let (name, rules) = (facts.names.active_tls(), &facts.record.tls.transport.peer_rules);
    let Some(stored) = facts.active.clone() else {
        if let Some(target) = target {
            let clients = client_roots::admitted(facts, state, &Roots::default(), &target.bundle.roots());
            store(facts, out, &target.bundle, &clients, None);
            out.wait(Step::LoadClusterTls, WaitReason::Preparing, "storing the TLS files");
        }
        return;
    };
    let (current, trusted_clients) = stored.split();
    let verdict = tls::validate(current.files(), rules, facts.now);
    let digest = ServedTls::digest_of(&stored.bundle);
    let lagging = lagging(facts, |_| Some(digest.clone()));
    state.can_start = verdict.accepted.is_some();
    // A member that has not started yet could be started on its older files at any moment.
    let is_behind = |member: &&Member| {
        member.report().is_some_and(|report| report.start.is_none() && report.generations.tls < stored.generation)
    };
    let held = facts.members.iter().filter(is_behind).map(|member| member.id.clone());
    let unprepared: Vec<String> = lagging.iter().cloned().chain(held).collect();
    state.is_loaded = unprepared.is_empty();
    // A pod that is being deleted will soon be gone, so it is waited for.
    let is_silent = |member: &Member| member.is_out_of_sight() && member.live_pod().is_some();
    state.is_loaded_in_sight = facts.members.iter().all(|member| is_silent(member) || !unprepared.contains(&member.id));
    state.served = verdict.accepted.as_ref().map(ServedTls::of);
    state.admin = verdict.accepted.as_ref().map(|active| active.bundle.clone());
    (state.active, state.client_roots) = (verdict.accepted, trusted_clients);
    if let Some(active) = &state.active {
        facts.has_come(active.expires);
    }

    let step = match target {
        // Applications may rely on the old root once the cluster starts again.
        _ if facts.is_cold() && facts.record.tls.rewiring.is_some() => Ok(None),
        Some(target) if facts.is_cold() && target.bundle != current => Ok(Some((Phase::Replace, target.clone()))),
        Some(target) => rotation::next_step(&current, target, rules, facts.now),
        None => Ok(None),
    };
    let step = step.unwrap_or_else(|finding| {
        out.problem(facts.at(finding.problem(Step::RotateTls), "Secret", &name).file("ca.crt"));
        None
    });
    state.rotation = step.as_ref().map(|(phase, _)| *phase);
    let clients_beside = |files: &Bundle| client_roots::admitted(facts, state, &state.client_roots, &files.roots());
    match step {
        Some((phase, next)) if may_take(facts, out, phase, &stored, &next, state, &unprepared) => {
            // A replacement after an expiry keeps the old roots, which applications get their time to leave.
            let starts_grace =
                matches!(phase, Phase::TrustBoth | Phase::SwapLeaves | Phase::Replace) && !facts.is_cold();
            let grace_from = if starts_grace { Some(facts.now) } else { stored.grace_from };
            store(facts, out, &next.bundle, &clients_beside(&next.bundle), grace_from);
            return out.wait(Step::RotateTls, WaitReason::RotatingTls, format!("{phase}: storing the files"));
        }
        None if !lagging.is_empty() && facts.members.iter().all(|member| !member.is_out_of_sight()) => {
            let message = format!("waiting for {} to load the new files", list(lagging));
            out.wait(Step::RotateTls, WaitReason::RotatingTls, message);
        }
        _ => {}
    }
    // Clients come and go at once, whatever a rotation waits for.
    match clients_beside(&current) {
        clients if clients.0 == state.client_roots.0 => {
            out.ensure_secret(facts, Step::LoadClusterTls, &name, stored.to_entries())
        }
        clients => {
            store(facts, out, &current, &clients, stored.grace_from);
            out.wait(Step::AdmitClients, WaitReason::RotatingTls, "storing the clients' roots");
        }
    }
    // These are faults of the files in use. Any that the source shares has been reported already.
    for finding in &verdict.findings {
        out.problem_unless_told(Source::usual(&name).locate(facts, finding));
    }
}

fn may_take(
    facts: &Facts,
    out: &mut Output,
    phase: Phase,
    stored: &ActiveTls,
    next: &Accepted,
    state: &TlsState,
    lagging: &[String],
) -> bool {
    if !phase.needs_grace() {
        return true;
    }
    let due = end_of_grace(facts, phase, stored.grace_from, state.active.as_ref().map(|old| old.expires));
    let behind = clients::not_prepared_for(facts, state, next);
    let obstacle = if let Some(held) = rewiring::obstacle(facts, phase, state.active.as_ref()) {
        held
    } else if !lagging.is_empty() {
        format!("waiting for {} to load the last step's files", list(lagging))
    } else if let Some(held) = sites::trust::obstacle(facts, phase, state.active.as_ref(), next) {
        held
    } else if !behind.is_empty() {
        format!("waiting for Secret {} to be brought up to date", list(behind))
    } else if !facts.has_come(due) {
        grace_until(phase, due)
    } else {
        return true;
    };
    out.wait(Step::RotateTls, WaitReason::RotatingTls, format!("before {phase}: {obstacle}"));
    false
}

pub fn store(facts: &Facts, out: &mut Output, files: &Bundle, clients: &Roots, grace_from: Option<Timestamp>) {
    let generation = facts.next_generation(facts.active.as_ref().map(|active| active.generation), |held| held.tls);
    let bundle = Bundle { ca: files.ca.clone() + &clients.pem(), ..files.clone() };
    let active = ActiveTls { generation, grace_from, bundle, client_roots: clients.0.len() };
    out.ensure_secret(facts, Step::LoadClusterTls, &facts.names.active_tls(), active.to_entries());
}

/// When a grace that began at `from` lets `phase` be taken. `expires` is when the files in use do.
pub fn end_of_grace(facts: &Facts, phase: Phase, from: Option<Timestamp>, expires: Option<Timestamp>) -> Timestamp {
    let (Some(from), grace) = (from, facts.desired.tls.grace) else { return facts.now };
    // The old leaf cannot be renewed, so the grace must end well before it does.
    let limit = expires.filter(|_| phase == Phase::SwapLeaves).map(|expires| expires.duration_since(from) / 2);
    after(from, limit.map_or(grace, |limit| limit.min(grace)))
}

pub fn grace_until(phase: Phase, due: Timestamp) -> String {
    let (what, meanwhile) = match phase {
        Phase::SwapLeaves => ("trust the new CA", "keep their old certificate"),
        _ => ("load their new certificates", "still trust the old CA"),
    };
    format!("applications have until {due:.0} to {what} (spec.tls.gracePeriod), and until then the servers {meanwhile}")
}
