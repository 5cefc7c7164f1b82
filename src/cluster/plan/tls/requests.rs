//! The `foundationdb.org/rotate-tls` annotation.

use serde_json::json;

use super::Pass;
use crate::cluster::action::Write;
use crate::cluster::names::{ROTATE_ANNOTATION, annotation};
use crate::cluster::plan::WaitReason;
use crate::cluster::record::TlsSource;
use crate::problem::{Problem, Reason, Step};

/// Counts the request in the record and, once that is stored, removes the annotation.
pub fn record_rotation(pass: &mut Pass) {
    let metadata = &pass.snapshot.cluster.metadata;
    let Some(request) = annotation(metadata, ROTATE_ANNOTATION) else {
        pass.next.tls.rotation_taken = None;
        return;
    };
    let tls = &pass.record.tls;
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
        return pass.problem(problem.field(format!("metadata.annotations[{ROTATE_ANNOTATION}]")));
    }
    if tls.rotation_taken.as_deref() == Some(request) {
        let patch = json!({"metadata": {"annotations": {ROTATE_ANNOTATION: null}}});
        pass.write(Step::RotateTls, Write::patch_cluster(&pass.snapshot.cluster, patch));
    } else {
        let next = &mut pass.next.tls;
        *if request == "ca" { &mut next.ca_rotations } else { &mut next.leaf_rotations } += 1;
        next.rotation_taken = Some(request.into());
    }
    pass.wait(Step::RotateTls, WaitReason::RotatingTls, format!("taking the request to rotate the {request}"));
}
