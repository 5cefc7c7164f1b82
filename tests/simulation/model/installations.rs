//! Installations of the operator that all watch the resource. The real `decide` says which of them acts.

use std::collections::BTreeMap;

use fdb_operator::reconcile::manager::decision::{Decision, Facts, LeaseState, decide};
use jiff::Timestamp;

type Name = &'static str;

#[derive(Clone)]
pub struct Installations {
    /// Each with the time since which it has known a question to go unanswered.
    pub running: BTreeMap<Name, Option<Timestamp>>,
    /// In the resource's annotation.
    pub annotated: Option<Name>,
    lease: Option<LeaseState<'static>>,
    pub last_to_act: Option<Name>,
}

impl Default for Installations {
    fn default() -> Self {
        Self { running: [("first", None)].into(), annotated: None, lease: None, last_to_act: None }
    }
}

impl Installations {
    /// The annotation, the Lease and any question in it go with the resource.
    pub fn forget_resource(&mut self) {
        (self.annotated, self.lease, self.last_to_act) = (None, None, None);
        self.running.values_mut().for_each(|asked| *asked = None);
    }

    /// The one that may act now, if any.
    pub fn admit(&mut self, now: Timestamp) -> Option<Name> {
        let names = Vec::from_iter(self.running.keys().copied());
        let admitted = Vec::from_iter(names.into_iter().filter(|name| self.admits(name, now)));
        assert!(admitted.len() <= 1, "rule 14: {admitted:?} all act");
        let (next, last) = (admitted.first().copied()?, self.last_to_act);
        let is_ousted = last.is_some_and(|last| last != next && self.running.contains_key(last));
        assert!(!is_ousted, "rule 14: {next} takes the place of {last:?}, which runs");
        self.last_to_act = Some(next);
        Some(next)
    }

    fn admits(&mut self, own_name: Name, now: Timestamp) -> bool {
        loop {
            let asked = self.running.get_mut(own_name).unwrap();
            let silence = asked.map(|since| now.duration_since(since).unsigned_abs());
            match decide(Facts { own_name, annotated: self.annotated, lease: self.lease, silence }) {
                Decision::Act => return true,
                Decision::Annotate => self.annotated = Some(own_name),
                Decision::Hold => {
                    (self.lease, *asked) = (Some(LeaseState { holder: own_name, is_answered: true }), None)
                }
                Decision::Ask(holder) => {
                    (self.lease, *asked) = (Some(LeaseState { holder, is_answered: false }), Some(now));
                    return false;
                }
                Decision::Wait(_) => {
                    asked.get_or_insert(now);
                    return false;
                }
            }
        }
    }
}
