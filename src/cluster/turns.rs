//! Shares the API server among the clusters. A reconcile makes a dozen calls, and each takes a connection.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit, watch};

use crate::cluster::pace::RESYNC;

/// More would be no faster against a busy API server, and would slow the other lane.
const READERS_IN_A_LANE: usize = 3;
/// How long other reconciles wait for those of edits to finish reading. A stream of edits must not stop them.
const LONGEST_GIVING_WAY: Duration = Duration::from_millis(250);
/// However many clusters there are, the settled ones together are resynced about once in this time at most.
const BETWEEN_RESYNCS: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// A reconcile of a new spec. Someone is waiting for it, so it queues behind no other kind.
    Edit,
    Other,
}

/// A reconcile's turn to read from the API server, which ends when it is dropped.
pub struct Turn<'a> {
    _permit: Option<SemaphorePermit<'a>>,
    _edit: Option<watch::Receiver<()>>,
}

pub struct Turns {
    lanes: [Semaphore; 2],
    /// Each edit's turn holds a receiver, so `closed` resolves once no edit is being read.
    edits: watch::Sender<()>,
}

impl Default for Turns {
    fn default() -> Self {
        Self { lanes: [READERS_IN_A_LANE; 2].map(Semaphore::new), edits: watch::Sender::default() }
    }
}

impl Turns {
    pub async fn take(&self, lane: Lane) -> Turn<'_> {
        let permit = self.lanes[lane as usize].acquire().await.ok();
        if lane == Lane::Other {
            let _ = tokio::time::timeout(LONGEST_GIVING_WAY, self.edits.closed()).await;
        }
        Turn { _permit: permit, _edit: (lane == Lane::Edit).then(|| self.edits.subscribe()) }
    }
}

/// Stretches a resync's pause in a large fleet. `chance`, from 0 to 1, adds jitter so that clusters drift apart.
pub fn spread(pause: Duration, clusters: usize, chance: f64) -> Duration {
    if pause < RESYNC {
        return pause;
    }
    pause.max(BETWEEN_RESYNCS.saturating_mul(clusters.try_into().unwrap_or(u32::MAX))).mul_f64(1.0 - chance / 4.0)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn other_passes_give_way_to_an_edit_but_not_for_ever() {
        let turns = Turns::default();
        let edit = turns.take(Lane::Edit).await;
        assert!(turns.take(Lane::Other).now_or_never().is_none());
        turns.take(Lane::Other).await;
        drop(edit);
        assert!(turns.take(Lane::Other).now_or_never().is_some());
    }

    #[tokio::test]
    async fn an_edit_passes_a_full_queue() {
        let turns = Turns::default();
        let is_free = || [Lane::Other, Lane::Edit].map(|lane| turns.take(lane).now_or_never().is_some());
        let taken = [(); READERS_IN_A_LANE].map(|()| turns.take(Lane::Other).now_or_never().unwrap());
        assert_eq!(is_free(), [false, true]);
        drop(taken);
        assert_eq!(is_free(), [true, true]);
    }

    #[test]
    fn only_a_resync_is_put_off_in_a_large_fleet() {
        let cases = [(30, 500, 1.0), (60, 3, 0.0), (60, 3, 1.0), (60, 500, 0.0)];
        let pauses =
            cases.map(|(seconds, clusters, chance)| spread(Duration::from_secs(seconds), clusters, chance).as_secs());
        assert_eq!(pauses, [30, 60, 45, 500]);
    }
}
