//! Carries out one backup or restore task at a time, whether or not the operator stays to hear the outcome.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::Shared;
use super::access::{Access, LABEL_FILE, Label, wrong_key};
use super::store::NAME_FIELD;
use super::tools::{LONG, MEDIUM, SHORT, Tools, unless_missing};
use crate::fdb::backup::{Cut, Description, RestoreState, Run, times};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::backup::{Finished, RestoreRequest, Task};

const LONGEST_CATCH_UP: SignedDuration = SignedDuration::from_secs(180);

pub fn begin(shared: &Arc<Shared>, task: Task, orders: u64) {
    let tools = shared.tools.borrow().clone().filter(|tools| tools.orders.generation == orders);
    let Some(tools) = tools.filter(|_| shared.report.borrow().busy_with.is_none()) else { return };
    shared.report.send_modify(|report| report.busy_with = Some(task.clone()));
    let shared = shared.clone();
    tokio::spawn(async move {
        let failure = Performer { tools: &tools, task: &task }.perform().await.err();
        match &failure {
            None => tracing::info!("done: {task}"),
            Some(problem) => tracing::warn!("{problem}"),
        }
        let progress = if task == Task::Erase { None } else { Some(tools.progress().await) };
        shared.store_changed.notify_one();
        shared.report.send_modify(|report| {
            (report.busy_with, report.progress) = (None, progress.or(report.progress.take()));
            report.last_task = Some(Finished { task, orders, at: Timestamp::now(), failure });
        });
    });
}

struct Performer<'a> {
    tools: &'a Tools,
    task: &'a Task,
}

impl Performer<'_> {
    async fn perform(&self) -> Result<(), Problem> {
        match self.task {
            Task::Start { after, snapshot_seconds, is_one_time } => {
                self.start(after.as_ref(), *snapshot_seconds, *is_one_time).await
            }
            Task::Modify { snapshot_seconds } => self.modify(*snapshot_seconds).await,
            Task::Stop(id) | Task::Abort(id) => {
                match self.run().await?.filter(|run| run.id == *id && run.is_under_way()) {
                    Some(_) if matches!(self.task, Task::Abort(_)) => self.end(false).await,
                    Some(_) => {
                        self.catch_up().await?;
                        self.end(true).await
                    }
                    None => Ok(()),
                }
            }
            Task::Pause => self.fdbbackup(&["pause"], SHORT).await,
            Task::Resume => self.fdbbackup(&["resume"], SHORT).await,
            Task::Expire(cut) => self.expire(cut).await,
            Task::Erase => self.erase().await,
            Task::Restore(request) => self.restore(request).await,
            Task::AbortRestore => {
                self.tools.fdbrestore(&["abort"], SHORT).await.map(drop).map_err(|words| self.failed(words))
            }
        }
    }

    fn problem(&self, reason: Reason, cause: impl std::fmt::Display) -> Problem {
        Problem::new(self.task.step(), reason, cause)
    }

    fn failed(&self, words: impl std::fmt::Display) -> Problem {
        self.problem(Reason::BackupCommandFailed, format!("could not {}: {words}", self.task))
            .help("It is tried again.")
    }

    fn access(&self) -> Result<&Access, Problem> {
        self.tools.access.as_ref().ok_or_else(|| self.failed("the store has not passed its checks"))
    }

    async fn fdbbackup(&self, arguments: &[&str], timeout: Duration) -> Result<(), Problem> {
        self.tools.fdbbackup(arguments, timeout).await.map(drop).map_err(|words| self.failed(words))
    }

    async fn run(&self) -> Result<Option<Run>, Problem> {
        Ok(self.tools.backup_progress().await.map_err(|words| self.failed(words))?.run)
    }

    /// The tag's backup, if it is under way in the store of the orders.
    async fn own_run(&self) -> Result<Option<Run>, Problem> {
        let container = self.access()?.location.container();
        Ok(self.run().await?.filter(|run| run.is_under_way() && run.container == container))
    }

    async fn describe(&self) -> Result<Option<Description>, Problem> {
        self.tools.describe(&self.access()?.location.url(), false).await.map_err(|words| self.failed(words))
    }

    fn check_encryption(&self, description: &Description) -> Result<(), Problem> {
        match &self.tools.orders.work.store {
            Some(store) if description.is_encrypted != store.encryption.is_some() => {
                Err(wrong_key(store, description.is_encrypted))
            }
            _ => Ok(()),
        }
    }

    fn key_arguments(&self) -> Result<Vec<&str>, Problem> {
        let key = self.access()?.key.iter();
        Ok(key.flat_map(|key| ["--encryption-key-file", key.path.to_str().unwrap_or_default()]).collect())
    }

    /// Waits for the latest changes to reach the store, as `discontinue` drops those that have not.
    async fn catch_up(&self) -> Result<(), Problem> {
        let began = Timestamp::now();
        let goal = self.tools.present_version().await.map_err(|words| self.failed(words))?;
        while Timestamp::now().duration_since(began) < LONGEST_CATCH_UP {
            let progress = self.tools.backup_progress().await.map_err(|words| self.failed(words))?;
            let reached = progress.run.and_then(|run| run.restorable);
            if progress.is_paused || reached.is_none_or(|reached| reached.version >= goal) {
                break;
            }
            tokio::time::sleep(Duration::from_secs(3)).await;
        }
        Ok(())
    }

    async fn end(&self, is_gentle: bool) -> Result<(), Problem> {
        self.fdbbackup(&[if is_gentle { "discontinue" } else { "abort" }, "-t", self.tools.tag()], SHORT).await
    }

    async fn check_is_free(&self, access: &Access) -> Result<(), Problem> {
        // `describe` writes what it finds into the backup, so the store is asked first.
        let is_known = match &access.client {
            Some(client) => client.has_backup().await?,
            None => false,
        };
        if !is_known && self.describe().await?.is_none() {
            return Ok(());
        }
        let cause = format!("{} holds a backup that this database did not write", access.location.container());
        let help = "Its data has not been touched. Choose another backupName; to get that data back, use a FoundationDBRestore.";
        Err(self.problem(Reason::StoreInUse, cause).field(NAME_FIELD).help(help))
    }

    async fn start(&self, after: Option<&String>, snapshot_seconds: i64, is_one_time: bool) -> Result<(), Problem> {
        let (access, last) = (self.access()?, self.run().await?);
        if last.as_ref().map(|run| &run.id) != after {
            return Ok(());
        }
        let label = Label { cluster_id: self.tools.orders.database.cluster_id.clone(), key_check: access.key_check() };
        let wrote_there = last.as_ref().is_some_and(|run| run.container == access.location.container());
        if !wrote_there && access.label.as_ref().is_none_or(|found| found.cluster_id != label.cluster_id) {
            self.check_is_free(access).await?;
        } else if let Some(description) = self.describe().await?.filter(|description| description.latest.is_some()) {
            self.check_encryption(&description)?;
        }
        if let Some(client) = &access.client {
            client.ensure_bucket().await?;
            client.write_note(LABEL_FILE, &label).await?;
        }
        // Not `modify`: pointed at the new store, the old backup would call itself restorable with half a snapshot.
        if let Some(old) = last.filter(Run::is_under_way) {
            self.end(old.restorable.is_some()).await?;
        }
        let (url, seconds) = (access.location.url(), snapshot_seconds.to_string());
        let mut arguments = vec!["start", "-t", self.tools.tag(), "-d", &url, "-s", &seconds];
        arguments.extend((!is_one_time).then_some("-z").into_iter().chain(self.key_arguments()?));
        self.fdbbackup(&arguments, MEDIUM).await
    }

    async fn modify(&self, snapshot_seconds: i64) -> Result<(), Problem> {
        let Some(run) = self.own_run().await? else { return Ok(()) };
        let (url, seconds) = (self.access()?.location.url(), snapshot_seconds.to_string());
        let mut arguments = vec!["modify", "-t", self.tools.tag(), "--verify-uid", &run.id, "-s", &seconds];
        // Otherwise a shorter period would wait for the present snapshot, which can take days.
        if run.restorable.is_some() && run.snapshot_seconds.is_some_and(|present| present > snapshot_seconds) {
            arguments.extend(["--active-snapshot-interval", &seconds]);
        }
        if run.url_digest != crate::tls::digest(&url) {
            // With a new URL, FoundationDB uses the given key or none, however the existing files are encrypted.
            self.check_encryption(&self.describe().await?.unwrap_or_default())?;
            arguments.extend(["-d", &url].into_iter().chain(self.key_arguments()?));
        }
        self.fdbbackup(&arguments, MEDIUM).await
    }

    /// Without `--force`, FoundationDB also refuses unless the snapshot that stays can be restored.
    async fn expire(&self, cut: &Cut) -> Result<(), Problem> {
        if self.own_run().await?.is_none() {
            return Ok(());
        }
        let (url, start, end) = (self.access()?.location.url(), cut.start.to_string(), cut.end.to_string());
        let arguments = ["expire", "-d", &url, "--expire-before-version", &start, "--restorable-after-version", &end];
        self.fdbbackup(&arguments, LONG).await
    }

    async fn erase(&self) -> Result<(), Problem> {
        let url = self.access()?.location.url();
        unless_missing(self.tools.fdbbackup(&["delete", "-d", &url], LONG).await)
            .map(drop)
            .map_err(|words| self.failed(words))
    }

    async fn restore(&self, request: &RestoreRequest) -> Result<(), Problem> {
        let location = &self.access()?.location;
        if self.tools.progress().await.map_err(|words| self.failed(words))?.restore.state != RestoreState::Uninitialized
        {
            return Ok(());
        }
        let unfit = |what: &str| {
            self.problem(Reason::NotRestorable, format!("{} {what}", location.container())).field(NAME_FIELD)
        };
        let description = self.describe().await?.ok_or_else(|| {
            unfit("holds no backup")
                .help("Check the bucket and backupName, which is the restore's own name unless set.")
        })?;
        let (earliest, latest) =
            description.earliest.zip(description.latest).ok_or_else(|| unfit("has no complete snapshot yet"))?;
        self.check_encryption(&description)?;
        let (version, field) = match (request.version, request.time) {
            (_, Some(time)) => (self.version_at(time, earliest.version).await?, "spec.pointInTime"),
            (version, None) => (version.unwrap_or(latest.version), "spec.backupVersion"),
        };
        let (url, target) = (location.url(), version.to_string());
        let mut arguments = vec!["start", "-r", &url, "-v", &target];
        arguments.extend(request.ranges.iter().flat_map(|range| ["-k", range]).chain(self.key_arguments()?));
        self.tools.fdbrestore(&arguments, LONG).await.map(drop).map_err(|words| {
            if words.contains("non-empty") {
                self.problem(Reason::DestinationNotEmpty, words)
            } else if words.contains("is not possible") {
                let cause = format!(
                    "version {version} cannot be restored; the backup has versions {} to {}",
                    earliest.version, latest.version
                );
                self.problem(Reason::NotRestorable, cause).field(field).help("Choose a point between those, or remove the field for the latest. There is a gap wherever the backup was stopped.")
            } else {
                self.failed(words)
            }
        })
    }

    async fn version_at(&self, time: Timestamp, earliest: i64) -> Result<i64, Problem> {
        let (mut known, day) = (times::Times::new(), times::day_of(time));
        if let Some(client) = &self.access()?.client {
            for day in day - 1..=day + 1 {
                let note = client.read_note(&times::file_of(day)).await?;
                known.extend(
                    note.and_then(|bytes| serde_json::from_slice::<times::Times>(&bytes).ok()).unwrap_or_default(),
                );
            }
        }
        times::version_at(&known, time, earliest).map_err(|cause| {
            Problem::new(Step::Restore, Reason::NotRestorable, cause)
                .field("spec.pointInTime")
                .help("Choose another time, or give backupVersion, or neither for the latest point.")
        })
    }
}
