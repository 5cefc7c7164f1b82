//! When the next pass is due if no input changes.

use std::time::Duration;

use jiff::Timestamp;

use super::plan::Plan;
use crate::problem::Problem;
use crate::runtime;

/// Every input has a watch, so this only bounds the cost of a missed event.
const RESYNC: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Pace {
    /// Passes in a row that failed, or that repeated the last one's actions to no effect.
    fruitless: u32,
    last_actions: Vec<String>,
}

impl Pace {
    /// `taken` are the actions that were done, or that met a newer state.
    pub fn after(&mut self, plan: &Plan, taken: Vec<String>, now: Timestamp) -> Duration {
        let made_progress = !taken.is_empty() && taken != self.last_actions;
        self.last_actions = taken;
        let pause = if !made_progress && (!plan.actions.is_empty() || plan.problems.iter().any(Problem::is_error)) {
            self.after_failure()
        } else {
            self.fruitless = 0;
            if made_progress { Duration::ZERO } else { RESYNC }
        };
        plan.recheck_at.map_or(pause, |time| pause.min(time.duration_since(now).try_into().unwrap_or_default()))
    }

    pub fn after_failure(&mut self) -> Duration {
        self.fruitless = self.fruitless.saturating_add(1);
        runtime::backoff(self.fruitless)
    }
}
