//! Keeps a long poll open to each of a cluster's agents, so that any change in a report wakes the reconciler at once.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::watch;

use super::{Contact, Credentials, Silence};
use crate::fdb::DatabaseStatus;
use crate::fdb::figures::Figures;
use crate::protocol::{COMMAND_PATH, Command, REPORT_PATH, Report, WATCH_SECONDS, Watch};
use crate::runtime::OwnedTask;

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// A reconcile gives a new pod's first call this long, so that a new operator does not take silence for an outage.
const FIRST_CALL_WAIT: Duration = Duration::from_secs(2);
/// How long a new poller has to deliver a status. Longer than one poll and one pause between reconciles.
const FIRST_STATUS_WAIT: Duration = Duration::from_secs(100);
/// How long after the last action the database is polled often.
const EAGER_FOR: Duration = Duration::from_secs(45);

type Wake = Arc<dyn Fn() + Send + Sync>;
/// What the polling agent has last said of the database.
#[derive(Clone, Debug, Default)]
pub enum Database {
    /// There is no running process to ask from.
    #[default]
    NotPolled,
    /// An agent has been asked, and has not answered yet.
    Awaited,
    Unreadable(String),
    Status(Box<DatabaseStatus>),
}

/// The polling agent's last figures, and their time. The metrics read them directly, so that they wake no reconcile.
pub type LatestFigures = Arc<watch::Sender<Option<(Instant, Box<Figures>)>>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Peer {
    pub pod_uid: String,
    pub address: SocketAddr,
    /// The member that should answer. An agent that answers for any other has inherited the address.
    pub member: Option<String>,
    /// Whether to prefer this pod as the poller. Polling costs memory and CPU, which a pod with no data can best spare.
    pub prefers_polling: bool,
}

pub struct Agents {
    links: BTreeMap<String, Link>,
    credentials: Arc<Credentials>,
    poller: Option<(String, Instant)>,
    changed_at: Option<Timestamp>,
    pub figures: LatestFigures,
    wake: Wake,
}

struct Link {
    line: Arc<Line>,
    _task: OwnedTask,
}

struct Line {
    peer: Peer,
    settings: watch::Sender<LineSettings>,
    contact: watch::Sender<Option<Contact>>,
    figures: LatestFigures,
    wake: Wake,
}

#[derive(Clone, Default, PartialEq)]
struct LineSettings {
    credentials: Arc<Credentials>,
    poll_database: bool,
    changed_at: Option<Timestamp>,
}

impl Agents {
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            links: BTreeMap::new(),
            credentials: Arc::default(),
            poller: None,
            changed_at: None,
            figures: LatestFigures::default(),
            wake: Arc::new(wake),
        }
    }

    /// Follows exactly `peers`, by pod name, and returns what each last said. An address is forgotten with its pod.
    pub async fn follow(
        &mut self,
        peers: BTreeMap<String, Peer>,
        credentials: &Credentials,
    ) -> BTreeMap<String, Contact> {
        self.links.retain(|pod, link| peers.get(pod) == Some(&link.line.peer));
        if *self.credentials != *credentials {
            self.credentials = credentials.clone().into();
        }
        let credentials = &self.credentials;
        let mut first_calls = Vec::new();
        for (pod, peer) in peers {
            let link = self.links.entry(pod).or_insert_with(|| {
                let settings =
                    watch::Sender::new(LineSettings { credentials: credentials.clone(), ..LineSettings::default() });
                let line = Arc::new(Line {
                    peer,
                    settings,
                    contact: watch::Sender::new(None),
                    figures: self.figures.clone(),
                    wake: self.wake.clone(),
                });
                first_calls.push(line.contact.subscribe());
                Link { _task: OwnedTask::spawn(line.clone().listen()), line }
            });
            link.line.set(|settings| settings.credentials.clone_from(credentials));
        }
        let all_answered = async {
            for mut contact in first_calls {
                let _ = contact.wait_for(Option::is_some).await;
            }
        };
        let _ = tokio::time::timeout(FIRST_CALL_WAIT, all_answered).await;
        self.links.iter().filter_map(|(pod, link)| Some((pod.clone(), link.line.contact.borrow().clone()?))).collect()
    }

    pub fn would_forget_any(&self, peers: &BTreeMap<String, Peer>) -> bool {
        self.links.iter().any(|(pod, link)| peers.get(pod) != Some(&link.line.peer))
    }

    pub fn forget_all(&mut self) {
        self.links.clear();
    }

    /// Has one agent poll the database, and returns what it last saw.
    pub fn database(&mut self, contacts: &BTreeMap<String, Contact>) -> Database {
        let able = || {
            let reports = contacts.iter().filter_map(|(pod, contact)| Some((pod, contact.as_ref().ok()?)));
            reports.filter(|(_, report)| report.can_start && report.start.is_some())
        };
        let current = self.poller.as_ref().map(|(pod, _)| pod.clone());
        let prefers = |pod: &String| self.links.get(pod).is_some_and(|link| link.line.peer.prefers_polling);
        let chosen = able()
            .max_by_key(|(pod, report)| (Some(*pod) == current.as_ref(), report.database.is_some(), prefers(pod)));
        for (pod, link) in &self.links {
            let polls = chosen.is_some_and(|(chosen, _)| chosen == pod);
            link.line.set(|settings| {
                (settings.poll_database, settings.changed_at) = (polls, self.changed_at.filter(|_| polls))
            });
        }
        let Some((pod, report)) = chosen else {
            self.poller = None;
            return Database::NotPolled;
        };
        let unanswered_since =
            self.poller.take().filter(|(was, _)| was == pod && report.database.is_none()).map(|(_, since)| since);
        let (_, since) = self.poller.insert((pod.clone(), unanswered_since.unwrap_or_else(Instant::now)));
        match report.database.clone() {
            Some(Ok(status)) => Database::Status(status.into()),
            Some(Err(error)) => Database::Unreadable(error),
            None if since.elapsed() < FIRST_STATUS_WAIT => Database::Awaited,
            None => Database::Unreadable(format!("the agent in {pod} has not reported it")),
        }
    }

    /// Speeds up polls while an action's effect is awaited, when the usual pause would be most of the wait.
    pub fn pace_polls(&mut self, has_acted: bool, is_waiting: bool) {
        self.changed_at = if has_acted { Some(Timestamp::now()) } else { self.changed_at.filter(|_| is_waiting) };
        if let Some(link) = self.poller.as_ref().and_then(|(pod, _)| self.links.get(pod)) {
            link.line.set(|settings| settings.changed_at = self.changed_at);
        }
    }

    /// Waits for the pod's processes to listen. False once it is clear that they will not, or that it cannot be known.
    pub async fn wait_until_listening(&self, pod: &str) -> bool {
        let Some(link) = self.links.get(pod) else { return false };
        let verdict = |contact: &Option<Contact>| match contact {
            Some(Ok(report)) if report.can_start && report.failure().is_none() => report.is_listening().then_some(true),
            _ => Some(false),
        };
        let mut contact = link.line.contact.subscribe();
        contact
            .wait_for(|contact| verdict(contact).is_some())
            .await
            .is_ok_and(|contact| verdict(&contact) == Some(true))
    }

    pub async fn send(&self, pod: &str, commands: &[Command]) -> Result<(), String> {
        let line = &self.links.get(pod).ok_or("the pod is gone")?.line;
        let credentials = line.settings.borrow().credentials.clone();
        for command in commands {
            line.note(credentials.call(line.peer.address, COMMAND_PATH, command, CALL_TIMEOUT).await)?;
        }
        Ok(())
    }
}

impl Line {
    fn set(&self, change: impl FnOnce(&mut LineSettings)) {
        self.settings.send_if_modified(|settings| {
            let before = settings.clone();
            change(settings);
            *settings != before
        });
    }

    async fn listen(self: Arc<Self>) {
        let mut settings = self.settings.subscribe();
        let (mut failures, mut connection) = (0, None);
        loop {
            let LineSettings { credentials, poll_database, changed_at } = settings.borrow_and_update().clone();
            let seen =
                self.contact.borrow().iter().flatten().next().map(|report| (report.boot.clone(), report.revision));
            let changed_at = changed_at.filter(|at| Timestamp::now().duration_since(*at).unsigned_abs() < EAGER_FOR);
            let watch = Watch { seen, poll_database, changed_at };
            let deadline = CALL_TIMEOUT + Duration::from_secs(if watch.seen.is_some() { WATCH_SECONDS } else { 0 });
            let round = async {
                let heard = self
                    .note(credentials.ask_on(&mut connection, self.peer.address, REPORT_PATH, &watch, deadline).await);
                failures = if heard.is_ok() { 0 } else { failures + 1 };
                // Retry quickly at first, as a new pod's agent is about to listen. Even a success gets a pause, which
                // bounds what a chattering agent can cost.
                tokio::time::sleep(Duration::from_millis(match failures {
                    0 => 20,
                    1..=100 => 100,
                    _ => 2000,
                }))
                .await;
            };
            tokio::select! {
                () = round => {}
                // The credentials may have changed, so the agent must pass a new handshake.
                _ = settings.changed() => connection = None,
            }
        }
    }

    /// Keeps the outcome of a call, unless a later report is already here.
    fn note(&self, outcome: Result<Report, String>) -> Result<(), String> {
        let mut outcome = outcome.and_then(|report| match &self.peer.member {
            Some(member) if *member != report.member => Err(format!("member {} answers at its address", report.member)),
            _ => Ok(report),
        });
        if let Some(figures) = outcome.as_mut().ok().and_then(|report| report.figures.take())
            && self.settings.borrow().poll_database
        {
            self.figures.send_replace(Some((Instant::now(), figures)));
        }
        let result = outcome.as_ref().map(drop).map_err(Clone::clone);
        let is_first = self.contact.borrow().is_none();
        let is_news = self.contact.send_if_modified(|contact| {
            match (&mut *contact, outcome) {
                (Some(Ok(known)), Ok(report)) if known.boot == report.boot && known.revision >= report.revision => {
                    return false;
                }
                (Some(Err(silence)), Err(error)) => {
                    silence.error = error;
                    return false;
                }
                (_, Err(error)) => *contact = Some(Err(Silence { since: Timestamp::now(), error })),
                (_, Ok(mut report)) => {
                    // A report is kept for every pod, and parsing leaves the `Vec` room for four.
                    report.processes.shrink_to_fit();
                    *contact = Some(Ok(report));
                }
            }
            true
        });
        // A reconcile that still awaits the first call is about to read its result, and needs no waking.
        if is_news && !(is_first && self.contact.receiver_count() > 0) {
            (self.wake)();
        }
        result
    }
}
