//! A pod cannot read its node's labels, so those that give its zone or an option go in its orders. Each is read once
//! for as long as the member stays on that node: relabelling must not move a process that merely restarts.

use kube::api::ObjectMeta;

use crate::cluster::desired::Desired;
use crate::cluster::member::{Member, node_name};
use crate::cluster::names::{ZONE_LABEL_ANNOTATION, annotation, label};
use crate::cluster::official::node_label_variable;
use crate::cluster::plan::options::OPTIONS_FIELD;
use crate::cluster::plan::{Facts, Output};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{MemberOrders, NodeLabels, NodeZone, Orders, variable_in};

/// The node-label variables that the member's wanted or present options read.
fn variables<'a>(desired: &'a Desired, orders: &'a Orders, member: &'a Member) -> impl Iterator<Item = &'a str> {
    let options =
        [&desired.arguments, &orders.arguments].into_iter().filter_map(|all| all.get(&member.class)).flatten();
    options.filter_map(|option| variable_in(option)).filter(|name| desired.is_node_label(member.class, name))
}

fn known_value<'a>(orders: &'a Orders, member: &Member, node: &str, variable: &str) -> Option<&'a String> {
    orders.members.get(&member.id)?.labels.as_ref().filter(|labels| labels.node == node)?.values.get(variable)
}

fn lacks_variable(desired: &Desired, orders: &Orders, member: &Member, node: &str) -> bool {
    variables(desired, orders, member).any(|name| known_value(orders, member, node, name).is_none())
}

/// The member's node, if the orders lack one of its labels.
pub fn node_to_read<'a>(desired: &Desired, orders: &Orders, member: &Member<'a>) -> Option<&'a str> {
    let pod = member.live_pod()?;
    let (node, zone) = (node_name(pod)?, orders.members.get(&member.id).and_then(|own| own.zone.as_ref()));
    let lacks_zone = annotation(&pod.metadata, ZONE_LABEL_ANNOTATION)
        .is_some_and(|key| zone.is_none_or(|zone| zone.node != node || zone.label != key));
    (lacks_zone || lacks_variable(desired, orders, member, node)).then_some(node)
}

/// Whether the orders have every node label that the member's options read.
pub fn are_ordered(facts: &Facts, member: &Member) -> bool {
    let place = facts.orders.as_ref().zip(member.live_pod().and_then(node_name));
    place.is_none_or(|(orders, node)| !lacks_variable(facts.desired, orders, member, node))
}

/// Whether the member's node lacks a label that its orders still need.
pub fn is_lacking(facts: &Facts, member: &Member) -> bool {
    let Some((pod, orders)) = member.live_pod().zip(facts.orders.as_ref()) else { return false };
    node_to_read(facts.desired, orders, member).and_then(|node| facts.snapshot.nodes.get(node)).is_some_and(|node| {
        annotation(&pod.metadata, ZONE_LABEL_ANNOTATION).is_some_and(|key| by_key(node, key).is_none())
            || variables(facts.desired, orders, member).any(|name| by_variable(node, name).is_none())
    })
}

fn by_variable<'a>(node: &'a ObjectMeta, variable: &str) -> Option<&'a str> {
    let mut labels = node.labels.iter().flatten().filter(|(_, value)| !value.is_empty());
    labels.find(|(key, _)| node_label_variable(key) == variable).map(|(_, value)| value.as_str())
}

/// The value of a node's label. `key` is the label's key, or its `$VARIABLE`.
fn by_key<'a>(node: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    match key.strip_prefix('$') {
        Some(variable) => by_variable(node, variable),
        None => label(node, key).filter(|value| !value.is_empty()),
    }
}

fn name_missing(facts: &Facts, out: &mut Output, member: &Member, cause: String, field: &str) {
    let problem = Problem::new(Step::SendOrders, Reason::NodeLabelMissing, cause).field(field);
    out.problem(facts.at(problem, "Pod", &member.pod_name).help("Label the node, or name another label."));
}

pub fn zone(facts: &Facts, out: &mut Output, member: &Member, before: Option<&MemberOrders>) -> Option<NodeZone> {
    let known = before.and_then(|before| before.zone.clone());
    let Some((pod, node)) = member.live_pod().and_then(|pod| Some((pod, node_name(pod)?))) else { return known };
    let key = annotation(&pod.metadata, ZONE_LABEL_ANNOTATION)?;
    if let Some(known) = known.filter(|known| known.node == node && known.label == key) {
        return Some(known);
    }
    let zone = by_key(facts.snapshot.nodes.get(node)?, key);
    if zone.is_none() {
        let field = if key.starts_with('$') { "spec.faultDomain.valueFrom" } else { "spec.faultDomain.key" };
        name_missing(facts, out, member, format!("its node {node} has no label {key}, so it has no zone"), field);
    }
    Some(NodeZone { node: node.into(), label: key.into(), zone: zone?.into() })
}

pub fn for_options(facts: &Facts, out: &mut Output, orders: &Orders, member: &Member) -> Option<NodeLabels> {
    let Some(node) = member.live_pod().and_then(node_name) else {
        return orders.members.get(&member.id)?.labels.clone();
    };
    let (mut labels, labelled) = (NodeLabels { node: node.into(), values: [].into() }, facts.snapshot.nodes.get(node));
    for variable in variables(facts.desired, orders, member) {
        let known = known_value(orders, member, node, variable).map(String::as_str);
        match known.or_else(|| by_variable(labelled?, variable)) {
            Some(value) => drop(labels.values.insert(variable.into(), value.into())),
            None if labelled.is_some() => {
                let cause = format!("its node {node} has no label for ${variable}");
                name_missing(facts, out, member, cause, OPTIONS_FIELD);
            }
            None => {}
        }
    }
    (!labels.values.is_empty()).then_some(labels)
}
