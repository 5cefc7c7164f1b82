//! The `backup_agent` process. It keeps no state, so it is killed and started again for any change.

use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::sync::oneshot;

use super::access::Key;
use super::tools::{Tools, failure_words};
use crate::problem::{Problem, Reason, Step};
use crate::runtime::{OwnedTask, backoff};

/// `backup_agent` exits within this time if it rejects its options or its files.
const STARTED_AFTER: Duration = Duration::from_secs(2);
const STABLE_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Worker {
    run: Option<Run>,
    arguments: Vec<String>,
    keys: Vec<Key>,
    peer_rules: Option<String>,
    failures: u32,
    /// When it last failed, and how.
    last_exit: Option<(Instant, String)>,
}

struct Run {
    since: Instant,
    ended: oneshot::Receiver<String>,
    _task: OwnedTask,
}

impl Worker {
    pub fn stop(&mut self) {
        (self.run, self.failures, self.last_exit) = (None, 0, None);
    }

    /// Starts the process if it is due. Returns whether it has run for long enough to count as started.
    pub fn keep_running(&mut self, tools: &Tools, keys: Vec<Key>) -> bool {
        if (&self.arguments, &self.keys, &self.peer_rules) != (&tools.orders.work.arguments, &keys, &tools.peer_rules) {
            (self.arguments, self.keys, self.peer_rules) =
                (tools.orders.work.arguments.clone(), keys, tools.peer_rules.clone());
            self.stop();
        }
        if let Some(words) = self.run.as_mut().and_then(|run| (&mut run.ended).now_or_never()) {
            (self.run, self.failures) = (None, self.failures + 1);
            self.last_exit = Some((Instant::now(), words.unwrap_or_default()));
        }
        let is_due = self.last_exit.as_ref().is_none_or(|(at, _)| at.elapsed() >= backoff(self.failures));
        if self.run.is_none() && is_due && self.keys.iter().all(Key::is_unchanged) {
            self.run = Some(start(tools));
        }
        let age = self.run.as_ref().map(|run| run.since.elapsed()).unwrap_or_default();
        if age >= STABLE_AFTER {
            (self.failures, self.last_exit) = (0, None);
        }
        age >= STARTED_AFTER
    }

    pub fn problem(&self) -> Option<Problem> {
        let (_, words) = self.last_exit.as_ref().filter(|_| self.failures > 1)?;
        let problem =
            Problem::new(Step::RunBackupAgents, Reason::ProcessExited, format!("backup_agent keeps ending: {words}"));
        Some(problem.help("Check spec.customParameters and the memory limit."))
    }
}

fn start(tools: &Tools) -> Run {
    let mut command = tools.backup_agent();
    let (tell, ended) = oneshot::channel();
    tracing::info!("starting backup_agent");
    let task = OwnedTask::spawn(async move {
        let words = command
            .output()
            .await
            .map_or_else(|error| format!("it cannot be run: {error}"), |output| failure_words(&output));
        tracing::warn!("backup_agent ended: {words}");
        let _ = tell.send(words);
    });
    Run { since: Instant::now(), ended, _task: task }
}
