//! A resource that shares its database is stopped or deleted only once the others can do without it, or go too.

use std::sync::Arc;

use crate::api::ClusterSpec;
use crate::api::cluster::DeletionPolicy;
use crate::cluster::desired::Desired;
use crate::cluster::member::Member;
use crate::cluster::names::{ALLOW_OUTAGE_ANNOTATION, annotation};
use crate::cluster::plan::{Blocker, Facts, Gate, Intent, Output, guest, options, sites, working_spec};
use crate::cluster::record::{Record, Sharing};
use crate::cluster::snapshot::Snapshot;
use crate::fdb::admin::Request;
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::WaitReason;

const STEP: Step = Step::StopProcesses;

/// The spec to work from, which lacks `stopped` for as long as that must wait.
pub fn without_early_stop(snapshot: &Snapshot, record: &Record, desired: Arc<Desired>) -> Option<Arc<Desired>> {
    if record.sharing != Some(Sharing::Needed) || desired.spec.stopped != Some(true) {
        return Some(desired);
    }
    let running = ClusterSpec { stopped: None, ..desired.spec.clone() };
    Desired::new(snapshot.names(), &running, &mut Vec::new()).map(Arc::new)
}

pub fn is_asked_for(facts: &Facts) -> bool {
    let is_stopped = || working_spec(facts.snapshot, &mut Vec::new()).is_some_and(|it| it.spec.stopped == Some(true));
    facts.record.sharing.is_some() && (facts.snapshot.cluster.is_being_deleted() || is_stopped())
}

pub fn members(facts: &Facts) -> Vec<String> {
    facts.members.iter().map(|member| member.id.clone()).collect()
}

/// Whether there is no database left to keep up. Volumes that are to be destroyed may be needed to bring it back.
fn is_down_already(facts: &Facts) -> bool {
    let destroys = facts.desired.spec.deletion_policy == Some(DeletionPolicy::Delete);
    let is_down = facts.snapshot.status().is_some() && options::is_in_outage(facts);
    let runs = |member: &Member| member.pod_is_ready() || member.works();
    (is_down || facts.snapshot.pods.is_empty() && !facts.members.iter().any(runs))
        && !(destroys && facts.snapshot.cluster.is_being_deleted())
}

pub fn plan(facts: &Facts, gate: &Gate, out: &mut Output) {
    let (metadata, sharing) = (&facts.snapshot.cluster.metadata, facts.record.sharing);
    let has_other_sites =
        facts.record.site.as_ref().and_then(|site| site.others.as_ref()).is_some_and(|it| !it.is_empty());
    let is_shared = match facts.live().filter(|live| live.check_whole().is_ok()) {
        _ if has_other_sites || guest::is_shared(facts) => true,
        Some(_) => false,
        None => sharing.is_some(),
    };
    if !is_asked_for(facts) || !is_shared && sharing == Some(Sharing::Needed) {
        return out.edit_record(|record| record.sharing = is_shared.then_some(Sharing::Needed));
    }
    if sharing == Some(Sharing::MayLeave) {
        return;
    }
    let let_go = |record: &mut Record| record.sharing = Some(Sharing::MayLeave);
    let is_allowed =
        annotation(metadata, ALLOW_OUTAGE_ANNOTATION).is_some_and(|uid| metadata.uid.as_deref() == Some(uid));
    out.wait(STEP, WaitReason::Stopping, "checking that the database can do without this resource");
    if is_allowed || is_down_already(facts) || sites::are_all_leaving(facts) {
        return out.edit_record(let_go);
    }
    match gate.permit(Intent::Leave) {
        // The last of the sites to go must be able to tell that the others went on purpose.
        Ok(_) if !sites::is_alone(facts) && !sites::note::stored(facts).is_some_and(|own| own.is_leaving) => {}
        Ok(permit) => out.ask(STEP, permit, Request::CheckCanLeave(members(facts)), Some(facts.record_edit(let_go))),
        Err(blocked) if blocked.by == Blocker::NoLock => {}
        Err(blocked) => {
            let cause =
                format!("another resource shares the database, so these processes go on running: {}", blocked.why);
            let help = format!(
                "Switch over or exclude them first, or stop every site. To take the database down, annotate this resource with {ALLOW_OUTAGE_ANNOTATION}={}.",
                metadata.uid.as_deref().unwrap_or_default()
            );
            out.problem(Problem::new(STEP, Reason::NeededByDatabase, cause).help(help));
        }
    }
}
