//! A database that another resource runs too, as while it is being moved from that one to this.
//!
//! There is no lock between the two. The one that has the coordinators leads, and only it changes the database or
//! takes pods down. The other leads once every process that is not its own is excluded.

use super::start::Queue;
use super::tls::TlsState;
use super::{Pass, WaitReason};
use crate::cluster::record::{Phase, Record};
use crate::fdb::admin::Request;
use crate::fdb::{ConnectionString, ListedProcess};
use crate::problem::{Problem, Reason, Step};

const STEP: Step = Step::JoinDatabase;
pub const ANOTHER_LEADS: &str = "the coordinators are another resource's";

/// In place of choosing coordinators. It never leads to `configure new`.
pub fn join(pass: &mut Pass, tls: &TlsState, queue: &Queue, seed: &ConnectionString) {
    let invalid = |field, cause| Problem::new(STEP, Reason::InvalidSpec, cause).field(field);
    let Some(prefix) = &pass.record.id_prefix else {
        let problem = invalid("spec.processGroupIDPrefix", "members that join a database need IDs of their own");
        return pass.problem(problem.help("Set one that no other member of the database has."));
    };
    if seed.coordinators.iter().any(|one| one.tls != pass.record.tls.enabled) {
        let problem = invalid("spec.mainContainer.enableTls", "spec.seedConnectionString has the other TLS mode");
        return pass.problem(problem.help("Set it as the database has it."));
    }
    if !pass.may_create() || !queue.is_complete(pass) || pass.snapshot.claims.is_empty() {
        return;
    }
    let join = |record: &mut Record| (record.connection_string, record.phase) = (Some(seed.clone()), Phase::Configured);
    let mut joined = pass.record.clone();
    join(&mut joined);
    if let Some(target) = tls.admin_target(&joined) {
        let (request, on_success) = (Request::CheckJoinable(format!("{prefix}-")), Some(pass.record_edit(join).into()));
        pass.act(STEP, crate::cluster::action::Change::Admin { target, request, on_success });
    }
    pass.wait(STEP, WaitReason::WaitingForDatabase, "looking for the database of spec.seedConnectionString");
}

pub fn is_shared(pass: &Pass) -> bool {
    let is_foreign = |process: &ListedProcess| !process.excluded && pass.record.parse_id(&process.member).is_none();
    pass.live().is_some_and(|live| live.processes.iter().any(is_foreign))
}

pub fn another_leads(pass: &Pass) -> bool {
    is_shared(pass) && !pass.members.iter().any(|member| pass.is_coordinator(member))
}

pub fn explain(pass: &mut Pass) {
    if another_leads(pass) {
        let message = format!("{ANOTHER_LEADS}; this one takes them once the other's processes are excluded");
        pass.wait(STEP, WaitReason::SharingDatabase, message);
    }
}
