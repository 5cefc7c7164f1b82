//! Names the edits that the operator cannot make to a cluster that has started.

use super::Pass;
use crate::problem::{Problem, Reason, Step};

const REVERT: &str = "This cannot be changed yet; restore the earlier value.";
pub const STOP_AND_START: &str = "Restore the earlier value, or apply it with an outage: set spec.stopped, and clear it \
    once every pod is gone. The outage lasts until the new pods run, so check the edit first.";

pub fn awaits_stop_for_tls(pass: &Pass) -> bool {
    pass.desired.tls.source.as_ref().is_some_and(|source| *source != pass.next.tls.source)
}

pub fn name_unapplied(pass: &mut Pass) {
    let (desired, record) = (pass.desired, pass.record);
    let mut changes: Vec<(String, String, &str)> = Vec::new();
    let mut name = |field: &str, cause: String, help| changes.push((format!("spec.{field}"), cause, help));

    if desired.routing.family != record.ip_family {
        name("routing.podIPFamily", "the names in DNS can lead to one family only".into(), REVERT);
    }
    if desired.dns_domain.as_ref().is_some_and(|domain| *domain != record.dns_domain) {
        name("routing.dnsDomain", format!("coordinators are named under {}", record.dns_domain), REVERT);
    }
    if awaits_stop_for_tls(pass) {
        name("tls", "running pods cannot move to or from hand-wired files".into(), STOP_AND_START);
    }
    for (field, cause, help) in changes {
        pass.problem(Problem::new(Step::ApplyChanges, Reason::ChangeNotApplied, cause).field(field).help(help));
    }
}
