//! Writes the orders (the ConfigMap that tells each agent what to run), and pushes what is stored to agents lacking it.

use std::collections::BTreeMap;

use crate::cluster::member::Member;
use crate::cluster::plan::options::Options;
use crate::cluster::plan::tls::rewiring;
use crate::cluster::plan::{Facts, Gate, Intent, Output, Queue, TlsState, newest, node_labels, record_copy};
use crate::cluster::resources;
use crate::fdb::Version;
use crate::problem::Step;
use crate::protocol::{Command, Document, MemberOrders, MemberState, Orders, TlsFrom};
use crate::reconcile::WaitReason;

/// Returns whether the stored orders are already the wanted ones.
pub fn write(facts: &Facts, gate: &Gate, out: &mut Output, tls: &TlsState, queue: &Queue, options: &Options) -> bool {
    let (record, none) = (facts.record, Orders::default());
    let stored = facts.orders.as_ref().unwrap_or(&none);
    let is_running =
        || newest::latest_minor_version(facts).map(Version::protocol) == Some(record.running_version.protocol());
    let is_told = stored.version == Some(record.running_version) || !record.has_started() || is_running();
    let tls_from = if record.tls.is_hand_wired() { TlsFrom::HandWired } else { TlsFrom::Operator };
    let mut members = BTreeMap::new();
    for member in facts.members {
        let before = stored.members.get(&member.id);
        let own = MemberOrders {
            class: member.class,
            servers: member.servers,
            state: state(facts, member, before, queue),
            zone: node_labels::zone(facts, out, member, before),
            arguments: options.by_member.get(&member.id).cloned(),
            is_inherited: member.origin.is_some(),
            labels: node_labels::for_options(facts, out, stored, member),
            has_data: member.has_joined && member.class.is_stateful(),
            pod_uid: member.pod.map_or_else(|| before?.pod_uid.clone(), |pod| pod.metadata.uid.clone()),
            lacked_variable: options.lacked.get(&member.id).cloned(),
        };
        members.insert(member.id.clone(), own);
    }
    let mut orders = Orders {
        generation: stored.generation,
        cluster_id: record.cluster_id.clone(),
        separated_from: record.separation.as_ref().map(|separation| separation.from.clone()),
        version: Some(if is_told { record.running_version } else { record_copy::version(facts) }),
        connection_string: record.connection_string.clone(),
        superseded: record.superseded.clone(),
        transport: record.tls.transport.clone(),
        tls_from: record.tls.in_use().then_some(tls_from),
        root_change: tls.root_change.clone(),
        shares_mounted_tls: rewiring::is_under_way(facts),
        may_hand_over: gate.permit(Intent::HandOver).is_ok(),
        is_site: record.site.is_some(),
        arguments: options.by_class.clone(),
        earlier_arguments: options.earlier.clone(),
        members,
    };
    let is_changed = orders != *stored;
    if is_changed {
        orders.generation = facts.next_generation(Some(stored.generation), |held| held.orders);
    }
    // Ready promises that a member comes back without the operator, which takes `run` in its orders.
    let is_held = |member: &Member| facts.orders_of(member).is_none_or(|own| own.state != MemberState::Run);
    if is_changed && !facts.desired.is_stopped() && queue.is_idle() && facts.members.iter().any(is_held) {
        out.wait(Step::SendOrders, WaitReason::StartingProcesses, "recording which members have started");
    }
    let name = facts.names.orders();
    let wanted = resources::config_map(facts.meta.owned(&name), orders.to_entries());
    out.ensure(Step::SendOrders, facts.snapshot.config_maps.get(&name), wanted)
}

fn state(facts: &Facts, member: &Member, before: Option<&MemberOrders>, queue: &Queue) -> MemberState {
    // `Run` is set for all together once the start queue is idle, as every change is pushed to every agent.
    let has_started = member.has_started() && queue.is_idle();
    match before.map(|before| before.state) {
        _ if facts.desired.is_stopped() => MemberState::Stopped,
        Some(MemberState::Run) => MemberState::Run,
        Some(MemberState::Stopped) => MemberState::New,
        _ if has_started => MemberState::Run,
        _ => MemberState::New,
    }
}

pub fn push(facts: &Facts, out: &mut Output) {
    for member in facts.members {
        for command in lacked(facts, member) {
            out.command(Step::SendOrders, member, command);
        }
    }
}

/// The commands that give the member's agent the stored access list, TLS files and orders that it lacks.
pub fn lacked(facts: &Facts, member: &Member) -> Vec<Command> {
    let Some(held) = member.report().map(|report| report.generations) else { return Vec::new() };
    let orders = facts.orders.as_ref().filter(|orders| orders.generation > held.orders);
    let commands = [
        facts.access.as_ref().filter(|access| access.generation() > held.access).cloned().map(Command::Access),
        facts.active.as_ref().filter(|tls| tls.generation > held.tls).cloned().map(Command::Tls),
        orders.map(|orders| Command::Orders(orders.for_member(&member.id))),
    ];
    commands.into_iter().flatten().collect()
}
