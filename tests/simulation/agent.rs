//! An agent and its one process.

use fdb_operator::protocol::*;
use fdb_operator::tls::{Bundle, judge};
use jiff::Timestamp;
use serde_json::Value;

use crate::world::Fault;

#[derive(Clone)]
pub struct Agent {
    pub pod_uid: String,
    pub report: Report,
    /// The files that its process has loaded.
    pub loaded: Option<Bundle>,
    installed: Option<(Bundle, Timestamp)>,
    orders: Orders,
}

impl Agent {
    /// With nothing in its mounts, as if the kubelet were behind.
    pub fn boot(pod: &Value) -> Self {
        let member = pod["metadata"]["labels"]["foundationdb.org/fdb-process-group-id"].as_str().unwrap();
        let report = Report {
            member: member.into(),
            zone: member.into(),
            processes: vec![ProcessReport::default()],
            ..Report::default()
        };
        Self {
            pod_uid: pod["metadata"]["uid"].as_str().unwrap().into(),
            report,
            loaded: None,
            installed: None,
            orders: Orders::default(),
        }
    }

    pub fn listens(&self, tls: bool) -> bool {
        self.report.running().any(|running| running.listening && running.transport.listeners.has(tls))
    }

    pub fn obey(&mut self, command: &Command, now: Timestamp) {
        match command {
            Command::Access(access) => self.report.generations.access = access.list.generation,
            Command::Orders(orders) => {
                (self.report.generations.orders, self.orders) = (orders.generation, orders.clone())
            }
            Command::Tls(active) => {
                let accepted =
                    judge(active.bundle.files(), "", now).accepted.expect("rule 5: it was handed files that fail");
                (self.report.generations.tls, self.report.tls) = (active.generation, Some(ServedTls::of(&accepted)));
                self.installed = Some((active.bundle.clone(), now));
            }
            Command::Start(at) => {
                assert!(self.report.can_start, "it was told to start before it could");
                self.report.start = Some(Start { at: *at, by_operator: true });
                self.spawn(now);
            }
            Command::Restart => self.spawn(now),
        }
        let is_stopped =
            self.orders.members.get(&self.report.member).is_none_or(|member| member.state == MemberState::Stopped);
        let has_files = self.installed.is_some() || !self.orders.transport.listeners.has(true);
        self.report.can_start = !is_stopped && has_files && self.orders.connection_string.is_some();
        if is_stopped {
            (self.report.start, self.report.processes[0].running, self.loaded) = (None, None, None);
        }
    }

    fn spawn(&mut self, now: Timestamp) {
        let uses_tls = self.orders.transport.listeners.has(true);
        self.loaded = self.installed.clone().map(|(bundle, _)| bundle).filter(|_| uses_tls);
        self.report.processes[0].running = Some(Running {
            arguments: self.orders.arguments[&self.orders.members[&self.report.member].class].clone(),
            transport: self.orders.transport.clone(),
            since: now,
            tls: self.report.tls.clone().filter(|_| uses_tls),
            ..Running::default()
        });
    }

    pub fn advance(&mut self, now: Timestamp, fault: Option<Fault>) {
        let process = &mut self.report.processes[0];
        let Some(running) = &mut process.running else {
            if self.report.start.is_some() && fault.is_none() {
                self.spawn(now);
            }
            return;
        };
        let age = now.duration_since(running.since).as_secs();
        if fault == Some(Fault::Hanging) {
            return;
        }
        // Like fdbserver, it listens before it opens its data.
        if fault == Some(Fault::Crashing) && running.listening {
            process.last_exit =
                Some(Exit { at: now, how: "exited with code 1".into(), stderr: String::new(), early: true });
            (process.running, self.loaded) = (None, None);
            return;
        }
        (running.listening, running.stable) = (age >= 1, age >= 30);
        // Each process notices new files in its own time.
        let delay = 1 + self.report.member.bytes().map(i64::from).sum::<i64>() % 4;
        if let Some((bundle, _)) = self
            .installed
            .as_ref()
            .filter(|(_, at)| running.tls.is_some() && now.duration_since(*at).as_secs() >= delay)
        {
            (running.tls, self.loaded) = (self.report.tls.clone(), Some(bundle.clone()));
        }
    }
}
