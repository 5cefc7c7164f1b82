//! What the long-running programs share: logs, signals, children and memory.

use nix::sys::wait::{Id, WaitPidFlag, waitid, waitpid};
use nix::unistd::Pid;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Logs to standard error, filtered by `RUST_LOG`.
pub fn start_logging(format: LogFormat) {
    // kube's own complaints repeat on every retry, and we report each of them once ourselves.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,kube=off,fdb_operator=info".into());
    let builder = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .with_target(false);
    match format {
        LogFormat::Text => builder.init(),
        LogFormat::Json => builder.json().flatten_event(true).init(),
    }
}

/// Completes on SIGTERM or SIGINT. The handlers are in place as soon as this returns.
pub fn shutdown_signal() -> std::io::Result<impl Future<Output = ()> + Send + Sync> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Saves memory: glibc otherwise gives each thread a malloc arena, and one arena cannot use another's free space.
pub fn use_one_arena() {
    // SAFETY: it takes no pointer, and only sets a limit.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    unsafe {
        nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1);
    }
}

/// Gives freed heap back to the system. glibc otherwise keeps the process at its peak size.
pub fn return_free_memory() {
    // SAFETY: it takes no pointer, and locks the allocator's arenas itself.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    unsafe {
        nix::libc::malloc_trim(0);
    }
}

/// Reaps the zombies that PID 1 inherits from `kubectl exec` or a killed child. Holds the one seen at the last call.
#[derive(Default)]
pub struct Orphans(Option<Pid>);

impl Orphans {
    /// Reaps a zombie only if the previous call saw it too, so as not to take a child that tokio is about to reap.
    pub fn reap_one(&mut self) {
        let peek = waitid(Id::All, WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT);
        let zombie = peek.ok().and_then(|status| status.pid());
        if zombie.is_some() && zombie == self.0 {
            let _ = waitpid(zombie, Some(WaitPidFlag::WNOHANG));
        }
        self.0 = zombie;
    }
}

/// A task that is aborted when this handle is dropped.
pub struct OwnedTask(tokio::task::JoinHandle<()>);

impl OwnedTask {
    pub fn spawn(task: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(task))
    }
}

impl Drop for OwnedTask {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The wait before attempt `failures + 1`: 1 s, doubling up to 30 s.
pub fn backoff(failures: u32) -> std::time::Duration {
    std::time::Duration::from_secs((1u64 << failures.saturating_sub(1).min(5)).min(30))
}

#[cfg(test)]
mod tests {
    #[test]
    fn backoff_runs_from_one_second_to_thirty() {
        let seconds = [1, 2, 3, 5, 6, 7, u32::MAX].map(|failures| super::backoff(failures).as_secs());
        assert_eq!(seconds, [1, 2, 4, 16, 30, 30, 30]);
    }
}
