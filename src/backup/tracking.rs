//! What is kept in memory for each job (a backup or a restore) between reconciles. No progress is lost with it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use futures::channel::mpsc::UnboundedSender;

use super::job::JobId;
use super::metrics::JobMetrics;
use crate::problem::journal::Journal;
use crate::reconcile::{Input, lock};

#[derive(Default)]
pub struct Jobs {
    tracked: Mutex<BTreeMap<JobId, Tracked>>,
    pub metrics: JobMetrics,
}

struct Tracked {
    journal: Arc<tokio::sync::Mutex<Journal>>,
    inputs: BTreeSet<Input>,
    wake: UnboundedSender<JobId>,
}

impl Jobs {
    pub fn begin_reconcile(&self, id: &JobId, wake: &UnboundedSender<JobId>) -> Arc<tokio::sync::Mutex<Journal>> {
        let new = || Tracked { journal: Arc::default(), inputs: BTreeSet::new(), wake: wake.clone() };
        lock(&self.tracked).entry(id.clone()).or_insert_with(new).journal.clone()
    }

    pub fn forget(&self, is_gone: impl Fn(&JobId) -> bool) {
        lock(&self.tracked).retain(|id, _| !is_gone(id));
        self.metrics.retain(|id| !is_gone(id));
    }

    pub fn note_input(&self, id: &JobId, input: Input) {
        if let Some(tracked) = lock(&self.tracked).get_mut(id) {
            tracked.inputs.insert(input);
        }
    }

    pub fn wake_readers_of(&self, input: &Input) {
        for (id, tracked) in lock(&self.tracked).iter().filter(|(_, tracked)| tracked.inputs.contains(input)) {
            // Sending fails only while the operator is shutting down.
            let _ = tracked.wake.unbounded_send(id.clone());
        }
    }
}
