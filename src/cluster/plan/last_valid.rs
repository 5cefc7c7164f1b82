//! A slip in the manifest must not stop repairs or renewals, so a running cluster falls back on its last valid spec.

use super::Pass;
use crate::api::ClusterSpec;
use crate::cluster::desired::Desired;
use crate::cluster::resources;
use crate::cluster::snapshot::{Snapshot, text_entries};
use crate::problem::{Problem, Step};

const KEY: &str = "spec.json";

/// The spec to act on. The faults of the resource's own go to `problems`.
pub fn working_spec(snapshot: &Snapshot, problems: &mut Vec<Problem>) -> Option<ClusterSpec> {
    let mut found = Vec::new();
    let given = snapshot.cluster.spec.clone().map_err(|problem| found.push(problem)).ok();
    if given.as_ref().is_some_and(|spec| Desired::new(snapshot.names(), spec, &mut found).is_some()) {
        problems.extend(found);
        return given;
    }
    let stored =
        snapshot.secret(&snapshot.names().last_valid_spec()).filter(|secret| snapshot.names().owns(&secret.metadata));
    let earlier: Option<ClusterSpec> =
        stored.and_then(|secret| serde_json::from_str(text_entries(secret).get(KEY)?).ok());
    let help = match earlier {
        Some(_) => "Until it is corrected, the cluster is kept up on its last valid spec.",
        None => "Nothing is done until it is corrected.",
    };
    problems.extend(found.into_iter().map(|problem| if problem.is_error() { problem.help(help) } else { problem }));
    earlier.map(|earlier| ClusterSpec { stopped: given.map_or(earlier.stopped, |given| given.stopped), ..earlier })
}

/// In a Secret, as a pod template can hold a password.
pub fn store(pass: &mut Pass) {
    if pass.record.has_started() {
        let name = pass.names.last_valid_spec();
        let entries = [(KEY.into(), serde_json::json!(pass.desired.spec).to_string())].into();
        pass.ensure(
            Step::WriteRecord,
            pass.snapshot.secret(&name),
            resources::secret(pass.stamp.owned(&name), entries),
        );
    }
}
