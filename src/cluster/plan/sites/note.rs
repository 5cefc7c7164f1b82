//! Keeps this site's note in the database, which tells the other sites what it wants and has.

use super::{lock, own_names, told, trust, upgrade};
use crate::cluster::plan::{Facts, Gate, Output, TlsState, leaving};
use crate::fdb::admin::Request;
use crate::fdb::sites::Note;
use crate::fdb::sites::changes::SiteRequest;
use crate::problem::Step;
use crate::reconcile::WaitReason;

const STEP: Step = Step::MeetSites;

/// The note as it is stored, which may be some seconds old.
pub fn stored<'a>(facts: &Facts<'a>) -> Option<&'a Note> {
    told(facts)?.notes.get(facts.record.id_prefix.as_deref().unwrap_or_default())
}

/// Call it after every step that asks the gate.
pub fn plan(facts: &Facts, gate: &Gate, out: &mut Output, tls: &TlsState) {
    let Some((site, told)) = facts.record.site.as_ref().zip(told(facts)) else { return };
    // `fdb-admin` has the recorded version, which the database does not speak before its restart.
    if facts.reports().flat_map(|report| report.running()).any(|run| !run.speaks(Some(facts.record.running_version))) {
        return;
    }
    let staged = upgrade::staged(facts);
    let note = Note {
        wants: facts.desired.shared_digest(),
        staged,
        is_committed: site.upgrade.is_some() && site.upgrade == staged,
        wants_lock: lock::is_needed_for_work(facts, gate),
        is_taking_over: facts.record.takeover.is_some(),
        is_leaving: leaving::is_asked_for(facts),
        is_deleted: facts.snapshot.cluster.is_being_deleted(),
        deny_list: facts.desired.deny_list(),
        ..trust::note(facts, tls)
    };
    let names = own_names(facts.record);
    if names.iter().any(|name| told.notes.get(name) != Some(&note)) {
        let request = SiteRequest::LeaveNote { claimant: facts.desired.claimant(), names, note };
        out.check(STEP, gate.target(), Request::Site(request), None);
        out.wait(STEP, WaitReason::Preparing, "storing this site's note in the database");
    }
}
