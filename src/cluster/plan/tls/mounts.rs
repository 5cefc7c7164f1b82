//! The TLS Secrets that a pod template mounts (hand-wired): names their faults, and speeds changes to the pods.

use jiff::{SignedDuration, Timestamp};

use super::source::entry;
use crate::cluster::member::Member;
use crate::cluster::names::{MOUNTED_TLS_ANNOTATION, annotation};
use crate::cluster::plan::{Facts, Output};
use crate::problem::Step;
use crate::tls::{self, Files};

/// The kubelet has its own watch, which may not have seen the change when the pod is first touched.
const TOUCH_AGAIN_AFTER: SignedDuration = SignedDuration::from_secs(2);

/// Returns whether the mounted files pass validation. A Secret or key that is missing is left to the pods, as something
/// may create it for them.
pub fn validate(facts: &Facts, out: &mut Output) -> bool {
    let (snapshot, desired, mut is_sound) = (facts.snapshot, facts.desired, true);
    for files in desired.all_mounted_tls().iter().filter_map(|mounted| mounted.whole()) {
        let [certificate @ Some(_), key @ Some(_), ca @ Some(_)] =
            files.map(|file| entry(snapshot.secret(file.secret)?, file.key))
        else {
            continue;
        };
        let rules = &facts.record.tls.transport.peer_rules;
        let verdict = tls::validate(Files { certificate, key, ca, ..Files::default() }, rules, facts.now);
        for finding in verdict.findings.iter().filter(|finding| finding.is_error()) {
            if let Some(file) = files.get(finding.input as usize) {
                out.problem(facts.at(finding.problem(Step::LoadClusterTls), "Secret", file.secret).file(file.key));
                is_sound = false;
            }
        }
    }
    is_sound
}

/// The resource versions of the Secrets that the member's TLS files come from. `None` unless they are hand-wired.
pub fn versions_seen(facts: &Facts, member: &Member) -> Option<String> {
    let secrets = facts.desired.mounted_tls(member.class).secrets();
    let versions = Vec::from_iter(
        secrets.iter().filter_map(|name| facts.snapshot.secret(name)?.metadata.resource_version.as_deref()),
    );
    Some(versions.join(",")).filter(|versions_seen| !versions_seen.is_empty() && facts.record.tls.is_hand_wired())
}

/// Annotates pods when their Secrets change, as the kubelet otherwise takes up to 90 s to refresh a mount.
pub fn hasten(facts: &Facts, out: &mut Output) {
    for member in facts.members.iter().filter(|member| !member.has_official_pod()) {
        let Some((pod, versions_seen)) = member.live_pod().zip(versions_seen(facts, member)) else { continue };
        let stored = annotation(&pod.metadata, MOUNTED_TLS_ANNOTATION).unwrap_or_default();
        let first_touch = stored
            .split_once(' ')
            .filter(|(of, _)| *of == versions_seen)
            .and_then(|(_, at)| at.parse::<Timestamp>().ok());
        let next = match first_touch {
            _ if stored == versions_seen => continue,
            Some(at) if !facts.has_lasted(at, TOUCH_AGAIN_AFTER) => continue,
            Some(_) => versions_seen,
            None => format!("{versions_seen} {}", facts.now),
        };
        out.annotate(Step::RotateTls, pod, MOUNTED_TLS_ANNOTATION, Some(next.as_str()));
    }
}
