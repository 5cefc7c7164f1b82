//! A database that another resource runs too, as while it is being moved from that one to this.
//!
//! Unless they are sites, there is no lock between the two. The one with the coordinators leads,
//! and only it changes the database or takes pods down.
//! The other leads once every process that is not its own is excluded.

use crate::cluster::plan::{Facts, Output, Queue, TlsState, create, sites};
use crate::cluster::record::{Phase, Record, Sharing};
use crate::fdb::admin::Request;
use crate::fdb::{ConnectionString, ListedProcess};
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::WaitReason;

const STEP: Step = Step::JoinDatabase;
pub const ANOTHER_LEADS: &str = "the coordinators are another resource's";

/// Joins the database of `seedConnectionString` in place of choosing coordinators. It never leads to `configure new`.
pub fn join(facts: &Facts, out: &mut Output, tls: &TlsState, queue: &Queue, seed: &ConnectionString) {
    let invalid = |field, cause| Problem::new(STEP, Reason::InvalidSpec, cause).field(field);
    let Some(prefix) = &facts.record.id_prefix else {
        let problem = invalid("spec.processGroupIDPrefix", "members that join a database need IDs of their own");
        return out.problem(problem.help("Set one that no other member of the database has."));
    };
    if seed.coordinators.iter().any(|one| one.tls != facts.record.tls.enabled) {
        let problem = invalid("spec.mainContainer.enableTls", "spec.seedConnectionString has the other TLS mode");
        return out.problem(problem.help("Set it as the database has it."));
    }
    if !create::has_sound_inputs(facts, tls) || !queue.is_complete(facts) || facts.snapshot.claims.is_empty() {
        return;
    }
    // The database's roots may be among the files that are about to be stored.
    if tls.is_changing() {
        return;
    }
    let Some(present) = facts.members.iter().find(|member| member.report().is_some()) else { return };
    let newcomer = sites::founding::newcomer(facts, tls, seed, present);
    let join = |record: &mut Record| {
        (record.connection_string, record.phase) = (Some(seed.clone()), Phase::Configured);
        record.sharing = Some(Sharing::Needed);
    };
    let mut joined = facts.record.clone();
    join(&mut joined);
    let request = Request::CheckJoinable(format!("{prefix}-"), newcomer);
    out.check(STEP, tls.admin_target(facts, &joined).as_ref(), request, Some(facts.record_edit(join)));
    out.wait(STEP, WaitReason::WaitingForDatabase, "looking for the database of spec.seedConnectionString");
}

pub fn is_foreign(facts: &Facts, process: &ListedProcess) -> bool {
    !process.is_being_drained() && facts.record.parse_id(&process.member).is_none()
}

pub fn is_shared(facts: &Facts) -> bool {
    facts.live().is_some_and(|live| live.processes.iter().any(|process| is_foreign(facts, process)))
}

pub fn another_leads(facts: &Facts) -> bool {
    !sites::is_site(facts) && is_shared(facts) && !facts.members.iter().any(|member| facts.is_coordinator(member))
}

pub fn explain(facts: &Facts, out: &mut Output) {
    if another_leads(facts) {
        let message = format!("{ANOTHER_LEADS}; this one takes them once the other's processes are excluded");
        out.wait(STEP, WaitReason::SharingDatabase, message);
    }
}
