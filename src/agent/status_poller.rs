//! Reads the database's status with the fdbcli that goes with the servers.

use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::process::Command;
use tokio::sync::{mpsc, watch};

use super::settings::Settings;
use super::supervisor::Event;
use crate::fdb::backup::{Lookup, Unserved};
use crate::fdb::figures::Figures;
use crate::fdb::{DatabaseStatus, cli, clients};
use crate::protocol::layout;

const TIMEOUT: Duration = Duration::from_secs(12);
/// A database that starts no transaction takes half a minute to say why.
const TIMEOUT_WHILE_SILENT: Duration = Duration::from_secs(45);
const WHILE_HEALTHY: Duration = Duration::from_secs(5);
const WHILE_CHANGING: Duration = Duration::from_secs(1);
const WHILE_AWAITED: Duration = Duration::from_millis(200);
/// The pause before the first poll after a change. One that meets a restarting process blocks all polls for seconds.
const AFTER_A_CHANGE: Duration = Duration::from_millis(800);
/// The time between lookups of backups that no agent serves. Each is one more client for the coordinators to remember.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(60);
/// Short, as the status that was just read waits for the lookup.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn poll(
    settings: Settings,
    programs: PathBuf,
    events: mpsc::Sender<Event>,
    mut changed_at: watch::Receiver<Option<Timestamp>>,
) {
    let (mut was_available, mut timeout) = (false, TIMEOUT);
    let mut backups = Backups { unserved: Unserved::default(), last: Instant::now() };
    loop {
        let (status, figures) = match read(&settings, &programs, timeout, &mut backups).await {
            Ok((status, figures)) => (Ok(status), figures),
            Err(error) => (Err(error), None),
        };
        let available = status.as_ref().is_ok_and(|status| status.available);
        let pause = if status.as_ref().is_ok_and(|status| status.healthy) { WHILE_HEALTHY } else { WHILE_CHANGING };
        let is_slow = status.as_ref().map_or(!was_available, |status| status.is_out_of_space);
        timeout = if is_slow { TIMEOUT_WHILE_SILENT } else { TIMEOUT };
        // One poll can meet a brief recovery, so an outage is reported only when the next poll agrees.
        if (available || !was_available) && events.send(Event::Database(status.into(), figures)).await.is_err() {
            return;
        }
        was_available = available;
        // Never cut the pause short while unavailable, so that the two polls that establish an outage stay apart.
        if available {
            let _ = tokio::time::timeout(pause, until_awaited(&mut changed_at)).await;
        } else {
            tokio::time::sleep(pause).await;
        }
    }
}

/// Completes when an early poll is due because the operator awaits a change. Never completes while it awaits none.
async fn until_awaited(changed_at: &mut watch::Receiver<Option<Timestamp>>) {
    let mut pause = WHILE_AWAITED;
    loop {
        let is_awaited = changed_at.borrow().is_some();
        tokio::select! {
        Ok(()) = changed_at.changed() => pause = AFTER_A_CHANGE,
        () = tokio::time::sleep(pause), if is_awaited => return,
        else => return std::future::pending().await,
        }
    }
}

struct Backups {
    unserved: Unserved,
    /// When an agent was last seen or a lookup made. So an agent that is about to start is not missed.
    last: Instant,
}

async fn read(
    settings: &Settings,
    programs: &Path,
    timeout: Duration,
    backups: &mut Backups,
) -> Result<(DatabaseStatus, Option<Box<Figures>>), String> {
    let output = run(settings, programs, "status json", timeout).await?;
    let status = DatabaseStatus::parse(&output.stdout).map_err(|error| match output.status.success() {
        true => format!("the output of `status json` cannot be parsed: {error}"),
        false => format!("`status json` failed: {}", String::from_utf8_lossy(&output.stderr).trim()),
    })?;
    match Lookup::after(&output.stdout) {
        None => *backups = Backups { unserved: Unserved::default(), last: Instant::now() },
        Some(lookup) if status.available && backups.last.elapsed() >= LOOKUP_INTERVAL => {
            let answer = run(settings, programs, &lookup.command(), LOOKUP_TIMEOUT).await.ok();
            let found =
                answer.filter(|answer| answer.status.success()).map(|answer| Unserved::parse(&cli::words(&answer)));
            *backups = Backups { unserved: found.unwrap_or(backups.unserved), last: Instant::now() };
        }
        Some(_) => {}
    }
    Ok((DatabaseStatus { unserved: backups.unserved, ..status }, Figures::parse(&output.stdout).map(Box::new)))
}

async fn run(settings: &Settings, programs: &Path, command: &str, timeout: Duration) -> Result<Output, String> {
    let mut fdbcli = Command::new(programs.join("fdbcli"));
    cli::use_tls_files(&mut fdbcli, &settings.path(layout::RUN_TLS));
    // With this set, every poll would leave a trace file behind.
    fdbcli.env_remove("FDB_NETWORK_OPTION_TRACE_ENABLE");
    // Marks fdbcli as ours. With Services, its address is no process's, and it would be taken for an application.
    fdbcli.env("FDB_NETWORK_OPTION_TRACE_LOG_GROUP", clients::OWN_LOG_GROUP);
    cli::run(fdbcli, &settings.path(layout::RUN_CLUSTER_FILE), command, timeout).await
}
