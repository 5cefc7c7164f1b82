//! `configure new`: the one command that can destroy old data.

use super::coordinators::not_enough_zones;
use super::start::Queue;
use super::tls::TlsState;
use super::{Pass, WaitReason, volumes};

use crate::cluster::record::Phase;
use crate::fdb::admin::{Listener, Request};
use crate::problem::Step;

pub fn create(pass: &mut Pass, tls: &TlsState, queue: &Queue) {
    if pass.record.phase != Phase::Creating || !pass.record.has_started() {
        return;
    }
    if !queue.is_idle() {
        let is_starting = pass.plan.actions.iter().any(|action| action.step == Step::StartProcesses);
        let will_create = is_starting && pass.may_create() && pass.desired.automation.may_configure;
        pass.plan.soon_created = tls.admin_target(pass.record).filter(|_| will_create);
        return;
    }
    let all_claims_are_ours =
        pass.members.iter().all(|member| member.claim.is_none() || volumes::has_own_claim(pass, member));
    if !all_claims_are_ours || !pass.may_create() {
        return;
    }
    let configuration = pass.configuration();
    let listening = Vec::from_iter(pass.members.iter().filter_map(|member| {
        let report = member.report().filter(|report| report.is_listening())?;
        Some(Listener { ip: member.ip, class: member.class, zone: report.zone.clone(), hall: report.hall.clone() })
    }));
    if let Some(shortfall) = configuration.shortfall(listening.iter().map(Listener::place)) {
        return match pass.members.iter().all(|member| member.is_ready()) {
            true => pass.problem(not_enough_zones(Step::ConfigureDatabase, shortfall)),
            false => pass.wait(Step::ConfigureDatabase, WaitReason::CreatingDatabase, shortfall),
        };
    }

    let request = match pass.desired.automation.may_configure {
        true => Request::CreateDatabase(configuration, listening),
        false => Request::CheckCreated,
    };
    // It must follow any other change to the record in this pass, and so would be refused as stale.
    if pass.next == *pass.record {
        let configured = pass.record_edit(|record| record.phase = Phase::Configured);
        pass.ask(Step::ConfigureDatabase, tls, request, Some(configured));
    }
    match pass.desired.automation.may_configure {
        true => pass.wait(Step::ConfigureDatabase, WaitReason::CreatingDatabase, "creating the database"),
        false => {
            let message = "automationOptions.configureDatabase is false; run `configure new` with fdbcli in a pod";
            pass.wait(Step::ConfigureDatabase, WaitReason::ConfigureDisabled, message);
        }
    }
}
