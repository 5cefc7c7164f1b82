//! Carries out one backup or restore task at a time, whether or not the operator stays to hear the outcome.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::Shared;
use super::access::{Access, wrong_key};
use super::part::{Label, Part};
use super::store::NAME_FIELD;
use super::tools::{LONG, MEDIUM, SHORT, Tools};
use crate::fdb::backup::{Cut, Description, Format, Run};
use crate::problem::{Problem, Reason};
use crate::protocol::backup::{Finished, Task};

const LONGEST_CATCH_UP: SignedDuration = SignedDuration::from_secs(180);

pub fn begin(shared: &Arc<Shared>, task: Task, orders: u64) {
    let tools = shared.tools.borrow().clone().filter(|tools| tools.orders.generation == orders);
    let Some(tools) = tools.filter(|_| shared.report.borrow().busy_with.is_none()) else { return };
    shared.report.send_modify(|report| report.busy_with = Some(task.clone()));
    let shared = shared.clone();
    tokio::spawn(async move {
        let failure = Performer { shared: &shared, tools: &tools, task: &task }.perform().await.err();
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

pub struct Performer<'a> {
    pub(super) shared: &'a Shared,
    pub tools: &'a Tools,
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
            Task::Erase => self.access()?.part.erase().await,
            Task::Restore(request) => self.restore(request).await,
            Task::Sample { name, ranges } => self.sample(name, ranges).await,
            Task::Compare(name) => self.compare(name).await,
            Task::AbortRestore => {
                self.tools.fdbrestore(&["abort"], SHORT).await.map(drop).map_err(|words| self.failed(words))
            }
        }
    }

    pub fn problem(&self, reason: Reason, cause: impl std::fmt::Display) -> Problem {
        Problem::new(self.task.step(), reason, cause)
    }

    pub fn failed(&self, words: impl std::fmt::Display) -> Problem {
        self.problem(Reason::BackupCommandFailed, format!("could not {}: {words}", self.task))
            .help("It is tried again.")
    }

    pub fn access(&self) -> Result<&Access, Problem> {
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

    pub async fn describe(&self) -> Result<Option<Description>, Problem> {
        self.tools.describe(&self.access()?.location.url(), false).await.map_err(|words| self.failed(words))
    }

    pub fn check_encryption(&self, is_encrypted: bool) -> Result<(), Problem> {
        match &self.tools.orders.work.store {
            Some(store) if is_encrypted != store.encryption.is_some() => Err(wrong_key(store, is_encrypted)),
            _ => Ok(()),
        }
    }

    pub fn key_arguments(&self) -> Result<Vec<&str>, Problem> {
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
        if !access.part.client.has_backup().await? && self.describe().await?.is_none() {
            return Ok(());
        }
        let cause = format!("{} holds a backup that this database did not write", access.location.container());
        let help = "Its data has not been touched. Choose another backupName; to get that data back, use a FoundationDBRestore.";
        Err(self.problem(Reason::StoreInUse, cause).field(NAME_FIELD).help(help))
    }

    /// A restore prefers a later part, and would miss what is written here.
    async fn check_is_last(&self, part: &Part) -> Result<(), Problem> {
        let [last, _, ..] = &part.with_later().await?[..] else { return Ok(()) };
        let cause = format!("{} holds a backup that goes on in {}", part.location().container(), last.location().name);
        Err(self.problem(Reason::StoreInUse, cause).field(NAME_FIELD).help("Choose another backupName."))
    }

    fn check_can_add_to(&self, format: Format) -> Result<(), Problem> {
        let version = self.tools.orders.database.version;
        if format.suits(version) {
            return Ok(());
        }
        let cause =
            format!("{} is encrypted in a format that {version} does not write", self.access()?.location.container());
        Err(self.problem(Reason::EncryptionFormatDiffers, cause).field(NAME_FIELD).help("Choose another backupName."))
    }

    /// Any agent takes any task, and one of an earlier patch version can still connect.
    async fn check_agents_write(&self, format: Format) -> Result<(), Problem> {
        let protocol = self.tools.orders.database.version.protocol();
        let versions = self.tools.agent_versions().await.map_err(|words| self.failed(words))?;
        let Some(other) = versions.into_iter().find(|one| one.protocol() == protocol && !format.suits(*one)) else {
            return Ok(());
        };
        let cause = format!("the database lists a backup agent of version {other}, which encrypts in another format");
        let help =
            "The backup starts two minutes after that agent has gone. If it stays, give it the cluster's version.";
        Err(self.problem(Reason::EncryptionFormatDiffers, cause).help(help))
    }

    async fn start(&self, after: Option<&String>, snapshot_seconds: i64, is_one_time: bool) -> Result<(), Problem> {
        let (access, last) = (self.access()?, self.run().await?);
        if last.as_ref().map(|run| &run.id) != after {
            return Ok(());
        }
        let (part, database) = (Part::read(access.part.client.clone()).await?, &self.tools.orders.database);
        let wrote_there = last.as_ref().is_some_and(|run| run.container == access.location.container());
        let own_label = part.label.as_ref().filter(|found| found.cluster_id == database.cluster_id);
        self.check_is_last(&part).await?;
        if !wrote_there && own_label.is_none() {
            self.check_is_free(access).await?;
        } else if let Some(format) = part.format().await? {
            self.check_encryption(true)?;
            self.check_can_add_to(format)?;
        } else if let Some(description) = self.describe().await?.filter(|description| description.latest.is_some()) {
            self.check_encryption(description.is_encrypted)?;
        }
        let format = access.key.as_ref().map(|_| Format::of(database.version));
        if let Some(format) = format {
            self.check_agents_write(format).await?;
        }
        let continues = match part.label.as_ref().and_then(|found| found.continues.clone()) {
            None if self.tools.orders.work.is_continuation => part.previous_writer().await?,
            found => found,
        };
        part.client.ensure_bucket().await?;
        let (cluster_id, key_check) = (database.cluster_id.clone(), access.key_check());
        part.write_label(&Label { cluster_id, key_check, format, continues }).await?;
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
            self.check_encryption(self.describe().await?.unwrap_or_default().is_encrypted)?;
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
        self.fdbbackup(&arguments, LONG).await?;
        // This part now covers the whole time that is kept.
        self.access()?.part.expire_earlier().await
    }
}
