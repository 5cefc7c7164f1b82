//! The `foundationdb.org/rotate-tls` annotation.

use serde_json::json;

use crate::cluster::names::{ROTATE_ANNOTATION, annotation};
use crate::cluster::plan::{Facts, Output};
use crate::cluster::record::{Record, TlsSource};
use crate::problem::{Problem, Reason, Step};
use crate::reconcile::WaitReason;

/// Counts the request in the record and, once that is stored, removes the annotation.
pub fn record_rotation(facts: &Facts, out: &mut Output) {
    let metadata = &facts.snapshot.cluster.metadata;
    let Some(request) = annotation(metadata, ROTATE_ANNOTATION) else {
        return out.edit_record(|record| record.tls.rotation_taken = None);
    };
    let tls = &facts.record.tls;
    let refusal = match request {
        "leaf" | "ca" if !tls.in_use() => Some("the cluster does not use TLS"),
        "leaf" if !tls.source.can_issue() => Some("this cluster's certificate is your own; replace it in its Secret"),
        "ca" if tls.source != TlsSource::Operator => {
            Some("the CA is not the operator's; change it at its source, and the cluster follows")
        }
        "leaf" | "ca" => None,
        _ => Some("it must be leaf or ca"),
    };
    if let Some(cause) = refusal {
        let problem = Problem::new(Step::RotateTls, Reason::CannotIssue, cause).help("Remove the annotation.");
        return out.problem(problem.field(format!("metadata.annotations[{ROTATE_ANNOTATION}]")));
    }
    if tls.rotation_taken.as_deref() == Some(request) {
        let patch = json!({"metadata": {"annotations": {ROTATE_ANNOTATION: null}}});
        out.write(Step::RotateTls, facts.snapshot.cluster.patch(patch));
    } else {
        out.edit_record(|Record { tls, .. }| {
            *if request == "ca" { &mut tls.ca_rotations } else { &mut tls.leaf_rotations } += 1;
            tls.rotation_taken = Some(request.into());
        });
    }
    out.wait(Step::RotateTls, WaitReason::RotatingTls, format!("taking the request to rotate the {request}"));
}
