//! Reads the database's status, through one client for as long as that works.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{mpsc, watch};

use super::console::Console;
use super::settings::Settings;
use super::supervisor::Event;
use crate::fdb::backup::{Lookup, Unserved};
use crate::fdb::figures::Figures;
use crate::fdb::sites::Sites;
use crate::fdb::{DatabaseStatus, cli};
use crate::protocol::layout;

/// Where the database does not answer, a new client takes the first 3 s of it.
const TIMEOUT: Duration = Duration::from_secs(15);
/// A database that starts no transaction takes half a minute to say why, and one that has lost a region nearly 20 s.
const TIMEOUT_WHILE_SILENT: Duration = Duration::from_secs(45);
const WHILE_HEALTHY: Duration = Duration::from_secs(5);
const WHILE_CHANGING: Duration = Duration::from_secs(1);
const WHILE_AWAITED: Duration = Duration::from_millis(200);
/// The pause before the first poll after a change. One that meets a restarting process blocks all polls for seconds.
const AFTER_A_CHANGE: Duration = Duration::from_millis(800);
/// The time between lookups of backups that no agent serves.
const LOOKUP_INTERVAL: Duration = Duration::from_secs(60);
/// Short, as the status that was just read waits for the lookup.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn poll(
    settings: Settings,
    programs: PathBuf,
    is_site: bool,
    events: mpsc::Sender<Event>,
    mut changed_at: watch::Receiver<Option<Timestamp>>,
) {
    let (mut was_available, mut timeout) = (false, TIMEOUT);
    let mut reader =
        Reader { settings, programs, is_site, client: None, unserved: Unserved::default(), looked_up: Instant::now() };
    loop {
        let (status, figures) = match reader.read(timeout).await {
            Ok((status, figures)) => (Ok(status), figures),
            Err(error) => (Err(error), None),
        };
        let available = status.as_ref().is_ok_and(|status| status.available);
        let pause = if status.as_ref().is_ok_and(|status| status.healthy) { WHILE_HEALTHY } else { WHILE_CHANGING };
        let is_slow =
            status.as_ref().map_or(!was_available, |status| status.is_out_of_space || is_site && !status.available);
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

struct Reader {
    settings: Settings,
    programs: PathBuf,
    is_site: bool,
    /// The open client, with a digest of the files that it was opened on.
    client: Option<(Console, String)>,
    unserved: Unserved,
    /// When a backup agent was last seen or a lookup made. So an agent that is about to start is not missed.
    looked_up: Instant,
}

impl Reader {
    /// A client is kept only while it finds the database available: a new one rereads the cluster file and DNS.
    async fn read(&mut self, patience: Duration) -> Result<(DatabaseStatus, Option<Box<Figures>>), String> {
        let files = self.digest_of_files();
        let kept = self.client.take().filter(|(_, opened_on)| *opened_on == files);
        let reading = async {
            let mut console = match kept {
                Some((console, _)) => console,
                None => Console::open(&self.settings, &self.programs).await?,
            };
            console.status().await.map(|(status, text)| (console, status, text))
        };
        let late = |_| format!("`status json` gave no answer in {} s", patience.as_secs());
        let (console, status, text) = tokio::time::timeout(patience, reading).await.map_err(late)??;
        self.client = status.available.then_some((console, files));
        match Lookup::after(text.as_bytes()) {
            None => (self.unserved, self.looked_up) = (Unserved::default(), Instant::now()),
            Some(lookup) if self.looked_up.elapsed() >= LOOKUP_INTERVAL => self.look_up(&lookup).await,
            Some(_) => {}
        }
        let sites =
            if self.is_site { self.ask(&Sites::command()).await.map(|words| Sites::parse(&words)) } else { None };
        Ok((DatabaseStatus { unserved: self.unserved, sites, ..status }, Figures::parse(text.as_bytes()).map(Box::new)))
    }

    /// An open connection is never checked again, so only a new client shows whether new TLS files work.
    fn digest_of_files(&self) -> String {
        let tls = cli::TLS_FILE_NAMES.map(|name| self.settings.path(layout::RUN_TLS).join(name));
        let files = tls.into_iter().chain([self.settings.path(layout::RUN_CLUSTER_FILE)]);
        crate::tls::digest(String::from_iter(files.filter_map(|file| std::fs::read_to_string(file).ok())))
    }

    async fn look_up(&mut self, lookup: &Lookup) {
        if self.client.is_some() {
            self.looked_up = Instant::now();
            self.unserved = self.ask(&lookup.command()).await.map_or(self.unserved, |words| Unserved::parse(&words));
        }
    }

    /// `None` if there is no open client, or the command fails or is slow.
    async fn ask(&mut self, command: &str) -> Option<String> {
        let (mut console, files) = self.client.take()?;
        let answer = tokio::time::timeout(LOOKUP_TIMEOUT, console.run(command)).await.ok()?;
        self.client = Some((console, files));
        answer.ok()
    }
}
