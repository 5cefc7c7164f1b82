//! One fdbserver: its runs, its exits and the wait between them.

use std::collections::{BTreeSet, VecDeque};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nix::sys::signal::Signal;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::{mpsc, oneshot};

use super::command_line::Launch;
use super::listening;
use super::supervisor::Event;
use crate::problem::shorten;
use crate::protocol::{Exit, ProcessReport, Running, ServedTls};
use crate::{fdb, runtime};

/// fdbserver listens before it opens its data, so an exit before this is a failed start.
pub const STABLE_AFTER: Duration = Duration::from_secs(30);
/// fdbserver first checks its memory limit one second after it listens.
const MEMORY_CHECKED_AFTER: Duration = Duration::from_millis(1500);
/// How often to check whether a first start is listening. Often, as the next member's start waits for that.
const LOOK_AT_FIRST_START: Duration = Duration::from_millis(10);
/// The same for a restart. Nothing waits for it, and all of a node's processes may be competing for its cores.
const LOOK_AT_OTHER_STARTS: Duration = Duration::from_millis(200);
const KEPT_LINES: usize = 4;
const MAX_LINE_BYTES: u64 = 4096;

pub struct Process {
    pub number: u16,
    port_offset: u16,
    pub report: ProcessReport,
    /// The ID of the last run, by which a hand-over excludes it.
    pub run_id: String,
    run: Option<Run>,
    failures: u32,
    not_before: Instant,
    stderr: VecDeque<String>,
    /// The options of the last run.
    arguments: Vec<String>,
    /// When the process last began to reread its TLS files, in Unix time.
    pub reload_began: f64,
    /// A handshake is under way to check which certificate the process serves.
    pub being_checked: bool,
}

struct Run {
    pid: Option<u32>,
    since: Instant,
    listening_since: Option<Instant>,
    /// Dropping this sender kills the process.
    keep_alive: Option<oneshot::Sender<()>>,
}

impl Process {
    pub fn new(number: u16, port_offset: u16) -> Self {
        Self {
            number,
            port_offset,
            report: ProcessReport::default(),
            run_id: String::new(),
            run: None,
            failures: 0,
            not_before: Instant::now(),
            stderr: VecDeque::new(),
            arguments: Vec::new(),
            reload_began: 0.0,
            being_checked: false,
        }
    }

    pub fn is_alive(&self) -> bool {
        self.run.is_some()
    }

    pub fn is_stopping(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.keep_alive.is_none())
    }

    pub fn is_due(&self) -> bool {
        self.run.is_none() && Instant::now() >= self.not_before
    }

    /// How soon [`Self::check`] may have news that no event would bring.
    pub fn next_look(&self) -> Option<Duration> {
        let (run, running) = self.run.as_ref().zip(self.report.running.as_ref())?;
        let is_first_start = self.report.last_exit.is_none() && run.since.elapsed() < STABLE_AFTER;
        match run.listening_since {
            None if is_first_start => Some(LOOK_AT_FIRST_START),
            None => Some(LOOK_AT_OTHER_STARTS),
            Some(since) => (!running.fits_in_memory).then(|| MEMORY_CHECKED_AFTER.saturating_sub(since.elapsed())),
        }
    }

    fn is_starting(&self) -> bool {
        self.report.running.as_ref().is_some_and(|running| !running.listening)
    }

    /// Whether the ports are worth reading. After 1 s they always are, as `pid` may be a wrapper that has no socket.
    pub fn may_have_begun_listening(&self) -> bool {
        let may_listen =
            |run: &Run| run.since.elapsed().as_secs() >= 1 || run.pid.is_none_or(listening::may_have_a_socket);
        self.is_starting() && self.run.as_ref().is_some_and(may_listen)
    }

    /// Ends the wait after a failure, because something has changed that may cure it.
    pub fn retry_now(&mut self) {
        self.not_before = Instant::now();
    }

    pub fn spawn(
        &mut self,
        mut command: Command,
        launch: &Launch,
        tls: Option<ServedTls>,
        events: &mpsc::Sender<Event>,
    ) {
        self.stderr.clear();
        self.arguments.clone_from(&launch.arguments);
        let words = std::iter::once(command.as_std().get_program()).chain(command.as_std().get_args());
        let command_digest =
            fdb::command_digest(&words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" "));
        self.report.warnings.clear();
        let child = match command.stdin(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true).spawn() {
            Ok(child) => child,
            Err(error) => return self.record_exit(format!("could not be run: {error}"), true),
        };
        let pid = child.id();
        tracing::info!(process = self.number, pid, "started fdbserver");
        let (keep_alive, dropped) = oneshot::channel();
        tokio::spawn(watch(self.number, child, dropped, events.clone()));
        self.run = Some(Run { pid, since: Instant::now(), listening_since: None, keep_alive: Some(keep_alive) });
        self.report.restarts += u32::from(self.report.last_exit.is_some());
        self.report.running = Some(Running {
            arguments: launch.arguments.clone(),
            command_digest,
            version: launch.programs.version,
            transport: launch.transport.clone(),
            since: Timestamp::now(),
            listening: false,
            fits_in_memory: false,
            stable: false,
            tls: tls.filter(|_| launch.transport.listeners.has(true)),
        });
    }

    /// Kills the process. fdbserver has no clean shutdown: it is built to be killed at any moment.
    pub fn stop(&mut self) {
        if let Some(run) = &mut self.run {
            run.keep_alive = None;
            self.report.running = None;
        }
    }

    pub fn check(&mut self, listening_ports: &BTreeSet<u16>) {
        let (Some(run), Some(running)) = (&mut self.run, &mut self.report.running) else { return };
        let mut ports =
            running.transport.listeners.each().map(|tls| fdb::port(self.number, tls).saturating_add(self.port_offset));
        running.listening |= ports.all(|port| listening_ports.contains(&port));
        if running.listening {
            running.fits_in_memory =
                run.listening_since.get_or_insert_with(Instant::now).elapsed() >= MEMORY_CHECKED_AFTER;
            running.stable = run.since.elapsed() >= STABLE_AFTER;
        }
    }

    pub fn said(&mut self, line: &str) {
        let line = shorten(line, 300);
        if line.starts_with("WARNING")
            && self.report.warnings.len() < KEPT_LINES
            && !self.report.warnings.contains(&line)
        {
            self.report.warnings.push(line.clone());
        }
        // The first lines hold the cause; a backtrace or usage text follows.
        if self.stderr.len() == KEPT_LINES && line.starts_with("ERROR") {
            self.stderr.pop_front();
        }
        if self.stderr.len() < KEPT_LINES && !line.is_empty() {
            self.stderr.push_back(line);
        }
    }

    pub fn exited(&mut self, status: Option<ExitStatus>) {
        let Some(run) = self.run.take() else { return };
        self.report.running = None;
        if run.keep_alive.is_none() {
            self.record_exit("was stopped as planned".into(), false);
            return self.retry_now();
        }
        let how = match status.map(|status| (status.code(), status.signal().and_then(|n| Signal::try_from(n).ok()))) {
            Some((Some(code), _)) => format!("exited with code {code}"),
            Some((_, Some(Signal::SIGKILL))) => "was killed by SIGKILL, as happens when memory runs out".into(),
            Some((_, Some(signal))) => format!("was killed by {signal}"),
            _ => "ended".into(),
        };
        // Code 0 is how fdbcli's `kill` restarts a process.
        self.record_exit(how, run.since.elapsed() < STABLE_AFTER && !status.is_some_and(|status| status.success()));
    }

    fn record_exit(&mut self, how: String, early: bool) {
        self.failures = if early { self.failures + 1 } else { 0 };
        self.not_before = Instant::now() + runtime::backoff(self.failures);
        tracing::warn!(process = self.number, "fdbserver {how}");
        let stderr = Vec::from(std::mem::take(&mut self.stderr)).join(" ");
        self.report.last_exit =
            Some(Exit { at: Timestamp::now(), how, stderr, early, arguments: self.arguments.clone() });
    }
}

/// Passes on the child's standard error, then its exit.
async fn watch(number: u16, mut child: Child, dropped: oneshot::Receiver<()>, events: mpsc::Sender<Event>) {
    let stderr = child.stderr.take();
    let relay = async {
        let Some(mut stderr) = stderr.map(BufReader::new) else { return };
        let mut line = Vec::new();
        while (&mut stderr).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await.is_ok_and(|count| count > 0) {
            let text = String::from_utf8_lossy(&line).trim_end().to_owned();
            tracing::warn!(process = number, "fdbserver: {text}");
            let _ = events.send(Event::Stderr(number, text)).await;
            line.clear();
        }
    };
    let wait = async {
        tokio::select! {
            _ = child.wait() => {}
            _ = dropped => { let _ = child.start_kill(); }
        }
        child.wait().await.ok()
    };
    tokio::pin!(relay, wait);
    let status = tokio::select! {
        () = &mut relay => wait.await,
        status = &mut wait => {
            // A grandchild could hold the pipe open for ever.
            let _ = tokio::time::timeout(Duration::from_millis(500), relay).await;
            status
        }
    };
    let _ = events.send(Event::Exited(number, status)).await;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_memory_check_is_timed_from_listening_and_not_from_a_slow_start() {
        let mut process = Process::new(1, 0);
        let since = Instant::now() - 2 * MEMORY_CHECKED_AFTER;
        process.run = Some(Run { pid: None, since, listening_since: None, keep_alive: None });
        process.report.running = Some(Running::default());
        let ports = BTreeSet::from([true, false].map(|tls| fdb::port(1, tls)));
        let fits = |process: &mut Process| {
            process.check(&ports);
            process.report.running.as_ref().is_some_and(|running| running.fits_in_memory)
        };
        assert!(!fits(&mut process));
        std::thread::sleep(MEMORY_CHECKED_AFTER);
        assert!(fits(&mut process));
    }

    #[test]
    fn only_a_first_start_is_watched_closely_and_a_settled_process_not_at_all() {
        let mut process = Process::new(1, 0);
        assert_eq!(process.next_look(), None);
        process.run = Some(Run { pid: None, since: Instant::now(), listening_since: None, keep_alive: None });
        process.report.running = Some(Running::default());
        assert_eq!(process.next_look(), Some(LOOK_AT_FIRST_START));
        process.record_exit("ended".into(), false);
        assert_eq!(process.next_look(), Some(LOOK_AT_OTHER_STARTS));

        process.check(&BTreeSet::from([true, false].map(|tls| fdb::port(1, tls))));
        std::thread::sleep(process.next_look().unwrap());
        process.check(&BTreeSet::new());
        assert!(process.report.running.as_ref().unwrap().fits_in_memory);
        assert_eq!(process.next_look(), None);
    }
}
