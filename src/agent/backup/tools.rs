//! Runs the image's `backup_agent`, `fdbbackup`, `fdbrestore` and `fdbcli` on the installed files.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Output, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use tokio::process::Command;

use super::Settings;
use super::access::{Access, template_credentials};
use crate::fdb::backup::{
    BackupProgress, Description, Point, RestoreProgress, RestoreState, agent_versions, recent_errors, redact, times,
};
use crate::fdb::{Version, cli, clients};
use crate::protocol::backup::{CREDENTIALS_VARIABLE, Orders, Progress, Subject};
use crate::protocol::{layout, option_name};
use crate::tls::Bundle;
use crate::tls::environment::VERIFY_PEERS;

/// The timeout for commands that need only the database.
pub const SHORT: Duration = Duration::from_secs(30);
/// The timeout for commands that also make a few calls to the store.
pub const MEDIUM: Duration = Duration::from_secs(120);
/// The timeout for commands that list a backup's files.
pub const LONG: Duration = Duration::from_secs(3600);
const MISSING: &str = "Backup does not exist";

pub struct Tools {
    pub settings: Settings,
    pub orders: Orders,
    /// `None` unless the store of these orders has passed validation.
    pub access: Option<Access>,
    /// `None` if no rule can describe the peers, or the pod template has rules of its own.
    pub peer_rules: Option<String>,
    /// The last result of `dated`, cached because a backup's latest point changes less often than it is polled.
    last_dated: Mutex<Option<Point>>,
}

impl Tools {
    pub fn new(settings: Settings, orders: Orders, access: Option<Access>, peer_rules: Option<String>) -> Self {
        let peer_rules = peer_rules.filter(|_| std::env::var_os(VERIFY_PEERS).is_none());
        Self { settings, orders, access, peer_rules, last_dated: Mutex::default() }
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.settings.path(layout::PROGRAMS).join(name));
        cli::use_tls_files(&mut command, &self.settings.path(layout::RUN_TLS));
        let mut credentials = vec![self.settings.path(layout::RUN_CREDENTIALS).display().to_string()];
        credentials.extend(template_credentials(&self.settings));
        command
            .env(CREDENTIALS_VARIABLE, credentials.join(":"))
            .env("FDB_CLUSTER_FILE", self.settings.path(layout::RUN_CLUSTER_FILE));
        command
            .env_remove("FDB_NETWORK_OPTION_TRACE_ENABLE")
            .env("FDB_NETWORK_OPTION_TRACE_LOG_GROUP", clients::OWN_LOG_GROUP);
        command.envs(self.peer_rules.iter().map(|rules| (VERIFY_PEERS, rules)));
        command.stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    pub fn backup_agent(&self) -> Command {
        let mut command = self.program("backup_agent");
        trace_to(&mut command, &self.settings.path(layout::TRACE_LOGS));
        command
            .arg(format!("--locality_zoneid={}", self.settings.zone))
            .arg(format!("--locality_machineid={}", self.settings.machine));
        command.args(&self.orders.work.arguments);
        command
    }

    pub fn tag(&self) -> &str {
        match &self.orders.work.subject {
            Subject::Backup { tag, .. } | Subject::Restore { tag, .. } => tag,
            Subject::Nothing => "default",
        }
    }

    pub async fn fdbbackup(&self, arguments: &[&str], timeout: Duration) -> Result<String, String> {
        self.run("fdbbackup", arguments, timeout).await
    }

    pub async fn fdbrestore(&self, arguments: &[&str], timeout: Duration) -> Result<String, String> {
        self.fdbrestore_untagged(&[arguments, &["-t", self.tag()]].concat(), timeout).await
    }

    async fn fdbrestore_untagged(&self, arguments: &[&str], timeout: Duration) -> Result<String, String> {
        let cluster_file = self.settings.path(layout::RUN_CLUSTER_FILE).display().to_string();
        let arguments = [arguments, &["--dest-cluster-file", &cluster_file]].concat();
        self.run("fdbrestore", &arguments, timeout).await
    }

    async fn run(&self, name: &str, arguments: &[&str], timeout: Duration) -> Result<String, String> {
        let traces = self.trace_folder()?;
        let mut command = self.program(name);
        command
            .args(arguments)
            .args(self.orders.work.arguments.iter().filter(|option| option_name(option).starts_with("knob_")));
        trace_to(&mut command, traces.path());
        match tokio::time::timeout(timeout, command.output()).await {
            Ok(Ok(output)) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
            Ok(Ok(output)) => Err(failure_words(&output)),
            Ok(Err(error)) => Err(format!("{name} cannot be run: {error}")),
            Err(_) => Err(format!("{name} had no answer in {} s", timeout.as_secs())),
        }
    }

    pub async fn backup_progress(&self) -> Result<BackupProgress, String> {
        BackupProgress::parse(&self.fdbbackup(&["status", "--json", "-t", self.tag()], SHORT).await?)
    }

    pub async fn progress(&self) -> Result<Progress, String> {
        const QUIET_SECONDS: i64 = 45;
        let mut progress = Progress { backup: self.backup_progress().await?, ..Progress::default() };
        if let Subject::Restore { ranges, .. } = &self.orders.work.subject {
            progress.restore = RestoreProgress::parse(&self.fdbrestore(&["status"], SHORT).await?)?;
            if progress.restore.state == RestoreState::Completed {
                progress.restore.is_undone = progress.restore.bytes_written > 0 && self.is_empty(ranges).await?
                    || RestoreProgress::lists_half_of_one(&self.fdbrestore_untagged(&["status"], SHORT).await?);
            }
        }
        if let Some(run) = &mut progress.backup.run
            && let Some(point) = run.restorable
        {
            // `dated` runs fdbcli, and one more client in each poll could hold up the upgrade.
            let must_guess = run.is_under_way() && self.orders.database.awaits_upgrade;
            run.restorable = Some(if must_guess { not_after_now(point) } else { self.dated(point).await? });
        }
        if let Some(run) = progress.backup.run.as_mut().filter(|run| run.is_under_way()) {
            let last = run.restorable.and_then(|point| point.time());
            if last.is_none_or(|last| Timestamp::now().duration_since(last).as_secs() > QUIET_SECONDS) {
                run.errors = recent_errors(&self.fdbbackup(&["status", "-t", self.tag()], SHORT).await?);
            }
        }
        Ok(progress)
    }

    /// Whether the database has no key in these ranges, or if there are none, no key at all.
    async fn is_empty(&self, ranges: &[String]) -> Result<bool, String> {
        const RANGES_PER_COMMAND: usize = 50;
        let whole = [r#""" \xff"#.to_owned()];
        for ranges in if ranges.is_empty() { &whole } else { ranges }.chunks(RANGES_PER_COMMAND) {
            let reads = String::from_iter(ranges.iter().map(|range| format!("; getrangekeys {range} 1")));
            if self
                .fdbcli(&format!("option on READ_LOCK_AWARE{reads}"))
                .await?
                .lines()
                .any(|line| line.starts_with('`'))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub async fn agent_versions(&self) -> Result<Vec<Version>, String> {
        agent_versions(self.fdbcli("status json").await?.as_bytes())
    }

    /// `None` if there is no such backup. Times come from our database, so they hold only for its own backups.
    pub async fn describe(&self, url: &str, with_times: bool) -> Result<Option<Description>, String> {
        let arguments = Vec::from_iter(
            ["describe", "--json", "-d", url].into_iter().chain(with_times.then_some("--version-timestamps")),
        );
        let Some(output) = unless_missing(self.fdbbackup(&arguments, LONG).await)? else { return Ok(None) };
        let mut description = Description::parse(&output)?;
        if let Some(latest) = description.latest.filter(|_| with_times) {
            description.latest = Some(self.dated(latest).await?);
        }
        Ok(Some(description))
    }

    /// Gives `point` a time that it is sure to cover, in place of fdbbackup's estimate.
    async fn dated(&self, point: Point) -> Result<Point, String> {
        let Some(estimate) = point.epoch_seconds else { return Ok(point) };
        let known = self.last_dated.lock().ok().and_then(|last| *last);
        if let Some(known) = known.filter(|known| known.version == point.version) {
            return Ok(known);
        }
        let now = Timestamp::now().as_second();
        let output = self.fdbcli(&times::command_around(estimate)).await?;
        let covered = times::covered_until(&times::parse(&output), (now, version_in(&output)?), point.version);
        let dated = not_after_now(Point { epoch_seconds: covered.or(point.epoch_seconds), ..point });
        if let Ok(mut last) = self.last_dated.lock() {
            *last = Some(dated);
        }
        Ok(dated)
    }

    pub async fn present_version(&self) -> Result<i64, String> {
        version_in(&self.fdbcli(&times::version_command()).await?)
    }

    pub async fn times(&self, day: i64) -> Result<times::Times, String> {
        Ok(times::parse(&self.fdbcli(&times::command_for(day)).await?))
    }

    pub async fn fdbcli(&self, script: &str) -> Result<String, String> {
        self.run_fdbcli(self.program("fdbcli"), &self.settings.path(layout::RUN_CLUSTER_FILE), script).await
    }

    /// Runs a script on another database, given the content of its cluster file and its TLS files.
    pub async fn fdbcli_on(&self, cluster_file: &str, bundle: &Bundle, script: &str) -> Result<String, String> {
        let unwritable = |error| format!("{}: {error}", layout::RUN);
        let folder = tempfile::tempdir_in(self.settings.path(layout::RUN)).map_err(unwritable)?;
        let files = cli::TLS_FILE_NAMES.into_iter().zip([&*bundle.certificate, &bundle.key.0, &bundle.ca]);
        for (name, content) in files.chain([("fdb.cluster", cluster_file)]) {
            std::fs::write(folder.path().join(name), content).map_err(unwritable)?;
        }
        let mut command = self.program("fdbcli");
        cli::use_tls_files(command.env_remove(VERIFY_PEERS), folder.path());
        self.run_fdbcli(command, &folder.path().join("fdb.cluster"), script).await
    }

    async fn run_fdbcli(&self, mut command: Command, cluster_file: &Path, script: &str) -> Result<String, String> {
        let traces = self.trace_folder()?;
        command.args(["--log", "--log-group", clients::OWN_LOG_GROUP, "--log-dir"]).arg(traces.path());
        let output = cli::run(command, cluster_file, script, SHORT).await?;
        if !output.status.success() {
            return Err(format!("fdbcli failed: {}", String::from_utf8_lossy(&output.stderr)));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }

    fn trace_folder(&self) -> Result<tempfile::TempDir, String> {
        tempfile::tempdir_in(self.settings.path(layout::TRACE_LOGS))
            .map_err(|error| format!("{}: {error}", layout::TRACE_LOGS))
    }
}

fn version_in(output: &str) -> Result<i64, String> {
    times::present_version(output).ok_or_else(|| "fdbcli gave no version".into())
}

fn not_after_now(point: Point) -> Point {
    Point { epoch_seconds: point.epoch_seconds.map(|second| second.min(Timestamp::now().as_second())), ..point }
}

fn unless_missing(outcome: Result<String, String>) -> Result<Option<String>, String> {
    outcome.map(Some).or_else(|words| if words.contains(MISSING) { Ok(None) } else { Err(words) })
}

/// These programs tell the database their log group only while they trace. Without ours, they would hold up an upgrade.
fn trace_to(command: &mut Command, folder: &Path) {
    command.args(["--log", "--loggroup", clients::OWN_LOG_GROUP, "--logdir"]).arg(folder);
}

pub fn failure_words(output: &Output) -> String {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let errors = Vec::from_iter(stderr.lines().filter_map(|line| line.strip_prefix("ERROR: ")).take(3));
    match (output.status.signal(), stderr.lines().next()) {
        (Some(9), _) => "it was killed by SIGKILL, as happens when memory runs out".into(),
        _ if !errors.is_empty() => redact(&errors.join("; ")),
        (_, first) => redact(&format!("{} ({})", first.unwrap_or("it ended"), output.status)),
    }
}
