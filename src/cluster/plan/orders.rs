//! Writes the orders, and pushes whatever is stored to the agents that lack it.

use super::options::Options;
use super::start::Queue;
use super::tls::TlsState;
use super::{Pass, WaitReason, newest, node_labels};
use crate::cluster::member::Member;
use crate::cluster::resources;
use crate::fdb::Version;
use crate::problem::Step;
use crate::protocol::{Command, Document, MemberOrders, MemberState, Orders, TlsFrom};

/// Returns whether the stored orders are already the wanted ones.
pub fn write(pass: &mut Pass, tls: &TlsState, queue: &Queue, options: &Options) -> bool {
    let (record, stored) = (pass.record, pass.orders.clone().unwrap_or_default());
    let members = pass.members.clone();
    let is_running = || newest::latest_series(pass).map(Version::protocol) == Some(record.running_version.protocol());
    let is_told = stored.version == Some(record.running_version) || !record.has_started() || is_running();
    let mut orders = Orders {
        generation: stored.generation,
        cluster_id: record.cluster_id.clone(),
        separated_from: record.separation.as_ref().map(|separation| separation.from.clone()),
        version: Some(if is_told { record.running_version } else { super::record_copy::version(pass) }),
        connection_string: record.connection_string.clone(),
        superseded: record.superseded.clone(),
        transport: record.tls.transport.clone(),
        tls_from: record.tls.in_use().then_some(if record.tls.is_hand_wired() {
            TlsFrom::HandWired
        } else {
            TlsFrom::Operator
        }),
        root_change: tls.root_change.clone(),
        arguments: options.by_class.clone(),
        earlier_arguments: options.earlier.clone(),
        members: (members.iter())
            .map(|member| {
                let before = stored.members.get(&member.id);
                let (state, zone) = (state(pass, member, before, queue), node_labels::zone(pass, member, before));
                let labels = node_labels::for_options(pass, &stored, member);
                let is_inherited = member.origin.is_some();
                let arguments = options.by_member.get(&member.id).cloned();
                let pod_uid = member.pod.map_or_else(|| before?.pod_uid.clone(), |pod| pod.metadata.uid.clone());
                (
                    member.id.clone(),
                    MemberOrders {
                        class: member.class,
                        servers: member.servers,
                        state,
                        zone,
                        arguments,
                        is_inherited,
                        labels,
                        has_data: member.has_joined && member.class.is_stateful(),
                        pod_uid,
                        lacked_variable: options.lacked.get(&member.id).cloned(),
                    },
                )
            })
            .collect(),
    };
    let is_changed = orders != *stored;
    if is_changed {
        orders.generation = pass.next_generation(Some(stored.generation), |held| held.orders);
    }
    // Ready promises that a member comes back without the operator, which takes `run` in its orders.
    if !pass.desired.is_stopped()
        && queue.is_idle()
        && members.iter().any(|member| stored.members.get(&member.id).is_none_or(|own| own.state != MemberState::Run))
        && is_changed
    {
        pass.wait(Step::SendOrders, WaitReason::StartingProcesses, "recording which members have started");
    }
    let name = pass.names.orders();
    let wanted = resources::config_map(pass.stamp.owned(&name), orders.to_entries());
    pass.ensure(Step::SendOrders, pass.snapshot.config_maps.get(&name), wanted)
}

fn state(pass: &Pass, member: &Member, before: Option<&MemberOrders>, queue: &Queue) -> MemberState {
    // Once for all when the queue rests, not once for each start: every change is pushed to every agent.
    let has_started = member.has_started() && queue.is_idle();
    match before.map(|before| before.state) {
        _ if pass.desired.is_stopped() => MemberState::Stopped,
        Some(MemberState::Run) => MemberState::Run,
        Some(MemberState::Stopped) => MemberState::New,
        _ if has_started => MemberState::Run,
        _ => MemberState::New,
    }
}

pub fn push(pass: &mut Pass) {
    for member in pass.members.clone().iter() {
        for command in lacked(pass, member) {
            pass.command(Step::SendOrders, member, command);
        }
    }
}

/// What is stored, and its agent does not have yet.
pub fn lacked(pass: &Pass, member: &Member) -> Vec<Command> {
    let Some(held) = member.report().map(|report| report.generations) else { return Vec::new() };
    let orders = pass.orders.as_deref().filter(|orders| orders.generation > held.orders);
    let commands = [
        pass.access.as_ref().filter(|access| access.generation() > held.access).cloned().map(Command::Access),
        pass.active.as_ref().filter(|tls| tls.generation > held.tls).cloned().map(Command::Tls),
        orders.map(|orders| Command::Orders(orders.for_member(&member.id))),
    ];
    commands.into_iter().flatten().collect()
}
