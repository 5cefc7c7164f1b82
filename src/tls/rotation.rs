//! The steps of rotating from one set of TLS files to another, such that processes a step apart still trust each other.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Accepted, Bundle, Finding, Input, validate};
use crate::problem::Reason;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
pub enum Phase {
    /// The current files do not work, so they are replaced in one step.
    Replace,
    TrustBoth,
    /// A new leaf under the same root.
    RenewLeaf,
    SwapLeaves,
    DropOldRoots,
}

impl Phase {
    /// Whether this step must wait until every process and client has had time to take the previous one.
    pub fn needs_grace(self) -> bool {
        matches!(self, Self::SwapLeaves | Self::DropOldRoots)
    }
}

/// The next files on the way from `current` to `target`, or `None` if `current` is already there.
pub fn next_step(
    current: &Bundle,
    target: &Accepted,
    rules: &str,
    now: Timestamp,
) -> Result<Option<(Phase, Accepted)>, Finding> {
    let works = |bundle: &Bundle| validate(bundle.files(), rules, now).accepted;
    let (trusted, wanted) = (current.roots(), target.bundle.roots());
    let both = trusted.union(&wanted);
    let new_leaf = works(&target.bundle.trusting(&both));
    let Some(old) = works(current) else {
        return Ok(Some((Phase::Replace, new_leaf.unwrap_or_else(|| target.clone()))));
    };
    let (Some(old_leaf), Some(new_leaf)) = (works(&current.trusting(&both)), new_leaf) else {
        let cause = "the old and the new root cannot be trusted together: they share a name, and the certificates \
                     have no authority key identifier to tell them apart";
        let help = "Give the new root another name, or make the change while spec.stopped is set.";
        return Err(Finding::new(Input::Ca, Reason::InvalidChain, cause, help));
    };
    let same_root = old.root.key_fingerprint == target.root.key_fingerprint && old.root.subject == target.root.subject;
    Ok(if !trusted.includes(&wanted) {
        Some((Phase::TrustBoth, old_leaf))
    } else if old.bundle.certificate != target.bundle.certificate {
        Some((if same_root { Phase::RenewLeaf } else { Phase::SwapLeaves }, new_leaf))
    } else {
        (!wanted.includes(&trusted)).then(|| (Phase::DropOldRoots, target.clone()))
    })
}
