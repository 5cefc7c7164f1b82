//! A slip in the manifest must not stop repairs or renewals, so a running cluster falls back on its last valid spec.

use std::sync::Arc;

use super::Pass;
use crate::api::ClusterSpec;
use crate::cluster::desired::Desired;
use crate::cluster::resources;
use crate::cluster::snapshot::{Snapshot, text_entries};
use crate::problem::{Problem, Step};

const KEY: &str = "spec.json";

/// What to act on. The faults of the resource's own spec go to `problems`.
pub fn working_spec(snapshot: &Snapshot, problems: &mut Vec<Problem>) -> Option<Arc<Desired>> {
    let found = snapshot.cluster.spec_problems.iter().cloned();
    if let Some(desired) = &snapshot.cluster.desired {
        problems.extend(found);
        return Some(desired.clone());
    }
    let stored =
        snapshot.secret(&snapshot.names().last_valid_spec()).filter(|secret| snapshot.names().owns(&secret.metadata));
    let earlier: Option<ClusterSpec> =
        stored.and_then(|secret| serde_json::from_str(text_entries(secret).get(KEY)?).ok());
    let earlier = earlier.filter(|spec| snapshot.settings.pod_policy.check(spec).is_empty());
    let help = match earlier {
        Some(_) => "Until it is corrected, the cluster is kept up on its last valid spec.",
        None => "Nothing is done until it is corrected.",
    };
    problems.extend(found.map(|problem| if problem.is_error() { problem.help(help) } else { problem }));
    let earlier = earlier?;
    let stopped = snapshot.cluster.spec.as_ref().map_or(earlier.stopped, |given| given.stopped);
    Desired::new(snapshot.names(), &ClusterSpec { stopped, ..earlier }, &mut Vec::new()).map(Arc::new)
}

/// In a Secret, as a pod template can hold a password.
pub fn store(pass: &mut Pass) {
    if pass.record.has_started() {
        let name = pass.names.last_valid_spec();
        let entries = [(KEY.into(), pass.desired.spec_json.clone())].into();
        pass.ensure(
            Step::WriteRecord,
            pass.snapshot.secret(&name),
            resources::secret(pass.stamp.owned(&name), entries),
        );
    }
}
