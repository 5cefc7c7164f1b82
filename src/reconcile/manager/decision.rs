//! Decides, with no I/O, which installation of the operator is a resource's manager: the one that acts on it.

use std::time::Duration;

/// How long a manager has to answer before another installation takes its place.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// An installation is named by the namespace and name of the Lease on which its replicas elect their leader.
#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    pub own_name: &'a str,
    /// The manager that the resource's annotation names. It may be stale, as in a resource restored from a backup.
    pub annotated: Option<&'a str>,
    /// The resource's Lease, which exists only once a second installation has met the resource.
    pub lease: Option<LeaseState<'a>>,
    /// How long we have seen the manager leave our question in the Lease unanswered. `None` if we know of none.
    pub silence: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub struct LeaseState<'a> {
    pub holder: &'a str,
    pub is_answered: bool,
}

/// Each write is a compare-and-swap on the object that was read, and the decision is then made afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision<'a> {
    /// The only decision that lets a reconcile go on.
    Act,
    /// Put our name in the annotation.
    Annotate,
    /// Write the Lease in our name, as answered. This both answers a question and takes a silent manager's place.
    Hold,
    /// Write the Lease in this manager's name, as unanswered.
    Ask(&'a str),
    /// This manager has been asked, and still has time.
    Wait(&'a str),
}

pub fn decide(facts: Facts<'_>) -> Decision<'_> {
    // Anyone's manifest can change the annotation, so the Lease outranks it.
    let manager = facts.lease.map(|lease| lease.holder).or(facts.annotated).filter(|name| !name.is_empty());
    let is_answered = facts.lease.map(|lease| lease.is_answered);
    match (manager.filter(|name| *name != facts.own_name), is_answered) {
        (None, Some(false)) => Decision::Hold,
        (None, Some(true)) if manager.is_none() => Decision::Hold,
        (None, _) if facts.annotated == Some(facts.own_name) => Decision::Act,
        (None, _) => Decision::Annotate,
        (Some(other), Some(true)) => Decision::Ask(other),
        (Some(_), _) if facts.silence.is_some_and(|silence| silence >= PATIENCE) => Decision::Hold,
        (Some(other), None) => Decision::Ask(other),
        (Some(other), Some(false)) => Decision::Wait(other),
    }
}
