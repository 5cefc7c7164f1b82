//! The agent's one owner of state. Everything else sends it events and reads its report.

mod launch;
mod planned_stop;
mod reload;

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot, watch};

use super::documents::Newest;
use super::hand_wired::HandWiredFiles;
use super::process::Process;
use super::programs::{self, Programs};
use super::refusals::Refusals;
use super::settings::Settings;
use super::tls_files::TlsFiles;
use super::trace::TraceFollower;
use super::{dns_check, failed, listening, status_poller, volume};
use crate::dns;
use crate::fdb::figures::Figures;
use crate::fdb::{ConnectionString, DatabaseStatus, Version};
use crate::problem::Problem;
use crate::protocol::{
    Access, ActiveTls, Command, Generations, Orders, Report, ServedTls, Staged, Start, WATCH_SECONDS, layout,
};
use crate::runtime::{Orphans, OwnedTask};
use crate::tls::Bundle;
use crate::tls::pinned::Identity;
use planned_stop::RestartAnswer;

const TICK: Duration = Duration::from_secs(1);

pub enum Event {
    Command(Box<Command>, oneshot::Sender<Result<(), String>>),
    Watched {
        poll_database: bool,
        changed_at: Option<Timestamp>,
    },
    Stderr(u16, String),
    Exited(u16, Option<ExitStatus>),
    /// The outcome of a handshake with a process that has reloaded: the files that it serves, if they are the new ones.
    Checked(u16, Option<ServedTls>),
    Database(Box<Result<DatabaseStatus, String>>, Option<Box<Figures>>),
    Dns(Vec<dns::Fault>),
    Staged(Vec<Staged>),
    RestartRequested {
        at_once: bool,
        answer: RestartAnswer,
    },
    /// The hand-over has ended. The error says why the roles were not moved.
    HandedOver(Result<(), String>),
}

#[derive(Clone)]
pub struct Handle {
    pub events: mpsc::Sender<Event>,
    pub report: watch::Receiver<Report>,
    pub figures: watch::Receiver<Option<Box<Figures>>>,
    pub server_config: watch::Receiver<Option<Arc<rustls::ServerConfig>>>,
}

pub struct Supervisor {
    settings: Settings,
    orders: Newest<Orders>,
    delivered_tls: Newest<ActiveTls>,
    access: Newest<Access>,
    tls: TlsFiles,
    hand_wired: HandWiredFiles,
    /// The hand-wired files, while the orders ask for them.
    mounted_tls: Option<Box<Bundle>>,
    trace: TraceFollower,
    refusals: Refusals,
    processes: Vec<Process>,
    start: Option<Start>,
    /// Why processes cannot be started, TLS files aside.
    obstacle: Option<Problem>,
    trace_fault: Option<Problem>,
    programs: Programs,
    staged: Vec<Staged>,
    _staging_watch: OwnedTask,
    last_operator_contact: Instant,
    last_validated: Instant,
    last_reload_request: Instant,
    hand_over: Option<OwnedTask>,
    restart_answers: Vec<RestartAnswer>,
    /// The container is ending, so no process is started again.
    is_ending: bool,
    /// With whether it polls for a site.
    poller: Option<(OwnedTask, bool)>,
    poll_until: Instant,
    changed_at: watch::Sender<Option<Timestamp>>,
    database: Option<Result<DatabaseStatus, String>>,
    /// The task that looks up the coordinators' names, with those names.
    dns_check: Option<(Vec<String>, bool, OwnedTask)>,
    dns_faults: Vec<dns::Fault>,
    low_on_space: bool,
    /// The data is at the top of the volume, as the official operator's split image leaves it.
    is_flat: bool,
    cluster_file: Option<ConnectionString>,
    volume_version: Option<Version>,
    orphans: Orphans,
    events: mpsc::Sender<Event>,
    inbox: mpsc::Receiver<Event>,
    report: watch::Sender<Report>,
    figures: watch::Sender<Option<Box<Figures>>>,
    server_config: watch::Sender<Option<Arc<rustls::ServerConfig>>>,
}

impl Supervisor {
    pub fn new(settings: Settings) -> Result<(Self, Handle), Problem> {
        let run = settings.path(layout::RUN);
        let tls = TlsFiles::open(settings.path(layout::RUN_TLS))
            .map_err(|error| failed("the memory volume cannot be written", &error).file(run.display()))?;
        let (events, inbox) = mpsc::channel(64);
        let now = Instant::now();
        let mut supervisor = Self {
            orders: Newest::open(settings.path(layout::ORDERS), &run),
            delivered_tls: Newest::open(settings.path(layout::ACTIVE_TLS), &run),
            access: Newest::open(settings.path(layout::ACCESS), &run),
            tls,
            hand_wired: HandWiredFiles::default(),
            mounted_tls: None,
            refusals: Refusals::default(),
            trace: TraceFollower::new(
                settings.path(layout::TRACE_LOGS),
                settings.public_ip.or(settings.server_ip()).unwrap_or(settings.ip),
            ),
            processes: Vec::new(),
            start: None,
            obstacle: None,
            trace_fault: None,
            programs: Programs::default(),
            staged: Vec::new(),
            _staging_watch: OwnedTask::spawn(programs::watch_staged(settings.clone(), events.clone())),
            last_operator_contact: now,
            last_validated: now,
            last_reload_request: now,
            hand_over: None,
            restart_answers: Vec::new(),
            is_ending: false,
            poller: None,
            poll_until: now,
            changed_at: watch::Sender::new(None),
            database: None,
            dns_check: None,
            dns_faults: Vec::new(),
            low_on_space: false,
            is_flat: false,
            cluster_file: None,
            volume_version: None,
            orphans: Orphans::default(),
            events: events.clone(),
            inbox,
            report: watch::Sender::new(Report {
                boot: format!("{:x}", Timestamp::now().as_nanosecond()),
                agent_version: env!("CARGO_PKG_VERSION").into(),
                version: std::fs::read_to_string(settings.path(layout::VERSION_FILE)).unwrap_or_default().trim().into(),
                member: settings.member.clone(),
                ..Report::default()
            }),
            figures: watch::Sender::new(None),
            server_config: watch::Sender::new(None),
            settings,
        };
        supervisor.apply_access();
        supervisor.apply_orders();
        supervisor.resume_after_restart();
        supervisor.advance();
        let (report, server_config) = (supervisor.report.subscribe(), supervisor.server_config.subscribe());
        let figures = supervisor.figures.subscribe();
        Ok((supervisor, Handle { events, report, figures, server_config }))
    }

    pub async fn run(mut self, shutdown: impl Future<Output = ()>) {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        tokio::pin!(shutdown);
        while !self.is_ending || self.processes.iter().any(Process::is_alive) {
            let next_look = self.processes.iter().filter_map(Process::next_look).min();
            tokio::select! {
                () = &mut shutdown, if !self.is_ending => {
                    tracing::info!("shutting down");
                    self.is_ending = true;
                    self.begin_planned_stop();
                }
                Some(event) = self.inbox.recv() => self.handle(event),
                _ = ticks.tick() => self.tick(),
                () = tokio::time::sleep(next_look.unwrap_or_default()), if next_look.is_some() => {}
            }
            self.advance();
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Command(command, answer) => {
                self.last_operator_contact = Instant::now();
                let outcome = self.obey(*command);
                // The caller's answer is the report, which must already show the command's effect.
                self.advance();
                let _ = answer.send(outcome);
            }
            Event::Watched { poll_database, changed_at } => {
                self.changed_at.send_if_modified(|known| std::mem::replace(known, changed_at) != changed_at);
                self.last_operator_contact = Instant::now();
                if poll_database {
                    self.poll_until = self.last_operator_contact + Duration::from_secs(3 * WATCH_SECONDS);
                }
            }
            Event::Stderr(number, line) => self.process(number).into_iter().for_each(|process| process.said(&line)),
            Event::Exited(number, status) => {
                self.process(number).into_iter().for_each(|process| process.exited(status));
                if self.hand_over.is_some() {
                    self.finish_planned_stop(Err("a process ended meanwhile".into()));
                }
            }
            Event::Checked(number, served) => self.checked(number, served),
            Event::Database(status, figures) => {
                self.database = self.poller.is_some().then_some(*status);
                self.figures.send_replace(figures);
            }
            Event::RestartRequested { at_once, answer } => self.restart_on_request(at_once, answer),
            Event::HandedOver(outcome) => self.finish_planned_stop(outcome),
            Event::Dns(faults) => self.dns_faults = faults,
            Event::Staged(staged) => {
                self.staged = staged;
                self.check_volume();
            }
        }
    }

    fn obey(&mut self, command: Command) -> Result<(), String> {
        match command {
            Command::Orders(orders) => self.orders.offer(orders).then(|| self.apply_orders()),
            Command::Tls(tls) => self.delivered_tls.offer(tls).then(|| self.validate_tls()),
            Command::Access(access) => self.access.offer(access).then(|| self.apply_access()),
            Command::Start(at) => return self.begin(Start { at, by_operator: true }),
            Command::Restart => return self.restart(),
        };
        Ok(())
    }

    fn tick(&mut self) {
        if self.access.read_mount() {
            self.apply_access();
        }
        if self.orders.read_mount() {
            self.apply_orders();
        }
        // TLS files also expire, or become valid, with no change to them.
        if self.delivered_tls.read_mount() || self.last_validated.elapsed() >= reload::VALIDATE_EVERY {
            self.validate_tls();
            self.check_volume();
        }
        self.low_on_space = volume::is_low_on_space(&self.settings.path(layout::DATA));
        self.follow_trace();
        self.chase_reloads();
        self.act_if_operator_is_silent();
        self.orphans.reap_one();
    }

    /// Brings processes and the poller in line with the state, then publishes it.
    fn advance(&mut self) {
        self.spawn_due();
        let ports = if self.processes.iter().any(Process::may_have_begun_listening) {
            listening::ports(self.settings.server_ip().unwrap_or(self.settings.ip))
        } else {
            Default::default()
        };
        self.processes.iter_mut().for_each(|process| process.check(&ports));

        let is_site = self.orders.get().is_some_and(|orders| orders.is_site);
        // With files that cannot work, every poll would be a failed handshake from a database pod's address.
        if Instant::now() >= self.poll_until || self.launch().is_err() {
            (self.poller, self.database) = (None, None);
        } else if self.poller.as_ref().is_none_or(|(_, for_site)| *for_site != is_site) {
            let poll = status_poller::poll(
                self.settings.clone(),
                self.programs.folder.clone(),
                is_site,
                self.events.clone(),
                self.changed_at.subscribe(),
            );
            self.poller = Some((OwnedTask::spawn(poll), is_site));
        }
        self.follow_coordinator_names();
        self.publish();
    }

    fn follow_coordinator_names(&mut self) {
        let coordinators =
            self.orders.get().and_then(|orders| orders.connection_string.as_ref()).map(|string| &string.coordinators);
        // Before the start their pods may have no names yet, and a resolver would remember the miss for fdbserver too.
        let named = coordinators.into_iter().flatten().filter(|one| !one.is_address() && self.start.is_some());
        let names: Vec<String> = named.map(|coordinator| coordinator.host.clone()).collect();
        let is_site = self.orders.get().is_some_and(|orders| orders.is_site);
        if self.dns_check.as_ref().is_none_or(|(followed, was_site, _)| (followed, *was_site) != (&names, is_site)) {
            let check = dns_check::watch(
                self.settings.path(dns::RESOLV_CONF),
                is_site.then(|| self.settings.path(crate::protocol::layout::HOSTS)),
                names.clone(),
                self.settings.server_ip().unwrap_or(self.settings.ip),
                self.events.clone(),
            );
            self.dns_check = Some((names, is_site, OwnedTask::spawn(check)));
        }
    }

    fn publish(&self) {
        let previous = self.report.borrow().clone();
        let mut report = Report {
            zone: self.zone().unwrap_or_default(),
            hall: self.hall().unwrap_or_default(),
            cluster_file: self.cluster_file.clone(),
            volume_version: self.volume_version,
            generations: Generations {
                orders: self.orders.generation(),
                tls: self.delivered_tls.generation(),
                access: self.access.generation(),
            },
            start: self.start,
            staged: Some(self.staged.clone()),
            processes: self.processes.iter().map(|process| process.report.clone()).collect(),
            tls: self.tls.usable().cloned(),
            hand_wired: self.hand_wired.report(self.tls.installed().0),
            mounted_tls: self.mounted_tls.clone(),
            refused: self.refusals.summary.clone(),
            can_start: self.launch().is_ok(),
            problems: self.tls.problems().iter().chain(&self.obstacle).chain(&self.trace_fault).cloned().collect(),
            database: self.database.clone(),
            dns_faults: self.dns_faults.clone(),
            low_on_space: self.low_on_space,
            ..previous.clone()
        };
        if report != previous {
            for problem in report.problems.iter().filter(|problem| !previous.problems.contains(problem)) {
                tracing::warn!(reason = %problem.reason, "{problem}");
            }
            report.revision += 1;
            self.report.send_replace(report);
        }
    }

    fn process(&mut self, number: u16) -> Option<&mut Process> {
        self.processes.iter_mut().find(|process| process.number == number)
    }

    fn apply_access(&mut self) {
        let Some(access) = self.access.get() else { return };
        match Identity::new(&access.identity).and_then(|identity| identity.server(&access.list.operator_keys)) {
            Ok(config) => drop(self.server_config.send_replace(Some(config))),
            Err(error) => {
                tracing::error!(folder = layout::ACCESS, %error, "the agent's own certificate cannot be used")
            }
        }
    }
}
