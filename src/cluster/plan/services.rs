//! The headless Service, and with `publicIPSource: service` one for each member.

use k8s_openapi::api::core::v1::Service;

use super::{Pass, WaitReason};
use crate::cluster::action::Write;
use crate::cluster::member::list;
use crate::cluster::resources::service;
use crate::problem::Step;

const STEP: Step = Step::CreateService;

pub fn plan(pass: &mut Pass) {
    let (snapshot, family, members) = (pass.snapshot, pass.record.ip_family, pass.members.clone());
    keep(pass, snapshot.service.as_ref(), service::headless(&pass.stamp, family));
    let mut awaited = Vec::new();
    for member in members.iter().filter(|member| member.has_service) {
        let stored = snapshot.services.get(&member.pod_name);
        let is_there = keep(pass, stored, service::of_member(&pass.stamp, member, family));
        if let Some(entry) = pass.next.entry(member).filter(|entry| is_there && entry.service_ip.is_none()) {
            entry.service_ip = stored.and_then(service::address);
        }
        awaited.extend((!is_there).then_some(&member.id));
    }
    if !awaited.is_empty() {
        pass.wait(STEP, WaitReason::WaitingForPods, format!("making the Services of {}", list(awaited)));
    }
    for (name, stored) in &snapshot.services {
        // A released member may have a pod that the watch has yet to show.
        let is_wanted =
            members.iter().chain(&*pass.released).any(|member| member.has_service && member.pod_name == *name);
        if !is_wanted && !snapshot.pods.contains_key(name) && pass.record.marks(&stored.metadata) {
            pass.write(STEP, Write::delete(stored));
        }
    }
}

/// Returns whether it exists, with the address and family that it should have.
fn keep(pass: &mut Pass, stored: Option<&Service>, wanted: Service) -> bool {
    let cannot_be_changed = |stored: &&Service| {
        !service::has_family(stored, pass.record.ip_family)
            || service::address(&wanted).is_some_and(|ip| service::address(stored) != Some(ip))
    };
    if let Some(wrong) = stored.filter(|stored| pass.names.owns(&stored.metadata)).filter(cannot_be_changed) {
        pass.write(STEP, Write::delete(wrong));
        return false;
    }
    pass.ensure(STEP, stored, wanted);
    stored.is_some()
}
