//! An agent that speaks the real protocol over real TLS, and whose process does at once what it is told.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use fdb_operator::fdb::{ListedProcess, ProcessClass, command_digest};
use fdb_operator::http::{self, StatusCode};
use fdb_operator::protocol::{
    Command, Orders, ProcessReport, REPORT_PATH, Report, Running, ServedTls, Start, WATCH_SECONDS, Watch,
};
use jiff::Timestamp;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::Result;
use crate::database::Database;

/// As a real agent's, while a change is awaited.
const BETWEEN_POLLS: Duration = Duration::from_millis(200);

pub struct Agent {
    ip: IpAddr,
    database: Arc<Database>,
    state: watch::Sender<State>,
}

struct State {
    report: Report,
    orders: Orders,
}

impl Agent {
    pub fn new(member: &str, pod: &str, ip: IpAddr, database: Arc<Database>) -> Self {
        let report = Report {
            boot: ip.to_string(),
            member: member.into(),
            zone: pod.into(),
            staged: Some(Vec::new()),
            ..Report::default()
        };
        Self { ip, database, state: watch::Sender::new(State { report, orders: Orders::default() }) }
    }

    pub async fn serve(&self, stream: TcpStream) {
        let Ok(stream) = TlsAcceptor::from(self.database.server.clone()).accept(stream).await else { return };
        let route = |request| async move {
            let answer = self.answer(request).await;
            if self.database.is_hanging() {
                std::future::pending::<()>().await;
            }
            answer.unwrap_or_else(|error| http::response(StatusCode::BAD_REQUEST, error.to_string()))
        };
        http::answer_until(stream, route, std::future::pending()).await;
    }

    async fn answer(&self, request: http::Request) -> Result<http::Response> {
        let is_watch = request.uri().path() == REPORT_PATH;
        let body = http::read_body(request.into_body()).await?;
        if is_watch {
            let news = self.await_news(serde_json::from_slice(&body)?);
            let _ = tokio::time::timeout(Duration::from_secs(WATCH_SECONDS), news).await;
        } else {
            let command = serde_json::from_slice(&body)?;
            self.change(|state| self.obey(state, command));
        }
        Ok(http::response(StatusCode::OK, serde_json::to_vec(&self.state.borrow().report)?))
    }

    fn change(&self, edit: impl FnOnce(&mut State)) {
        self.state.send_if_modified(|state| {
            let before = state.report.clone();
            edit(state);
            let is_news = state.report != before;
            state.report.revision += u64::from(is_news);
            is_news
        });
    }

    async fn await_news(&self, Watch { seen, poll_database, .. }: Watch) {
        let poll = async {
            let mut processes = self.database.processes.subscribe();
            loop {
                self.change(|state| {
                    state.report.database = poll_database.then(|| Ok(self.database.status(&state.orders)))
                });
                if !poll_database || processes.changed().await.is_err() {
                    return std::future::pending::<()>().await;
                }
                tokio::time::sleep(BETWEEN_POLLS).await;
            }
        };
        let mut state = self.state.subscribe();
        let news = async {
            drop(state.wait_for(|State { report, .. }| seen != Some((report.boot.clone(), report.revision))).await)
        };
        futures::future::select(std::pin::pin!(poll), std::pin::pin!(news)).await;
    }

    fn obey(&self, State { report, orders }: &mut State, command: Command) {
        match command {
            Command::Access(access) => report.generations.access = access.list.generation,
            Command::Orders(new) => {
                report.generations.orders = new.generation;
                report.version = new.version.map(|version| version.to_string()).unwrap_or_default();
                *orders = new;
            }
            Command::Tls(tls) => {
                report.generations.tls = tls.generation;
                report.tls = tls.bundle.leaf().map(|leaf| ServedTls {
                    digest: ServedTls::digest_of(&tls.bundle),
                    serial: leaf.serial,
                    key_fingerprint: leaf.key_fingerprint,
                    expires: leaf.not_after,
                });
            }
            Command::Start(at) => {
                report.start.get_or_insert(Start { at, by_operator: true });
                self.run(report, orders);
            }
            Command::Restart => self.run(report, orders),
        }
        report.can_start = orders.connection_string.is_some() && report.tls.is_some();
    }

    fn run(&self, report: &mut Report, orders: &Orders) {
        let Some(own) = orders.members.get(&report.member) else { return };
        let arguments = orders.arguments_of(own).to_vec();
        let listed = ListedProcess {
            member: report.member.clone(),
            class: own.class.to_string(),
            zone: report.zone.clone(),
            ip: Some(self.ip),
            command_digest: command_digest(&arguments.join(" ")),
            has_roles: true,
            storage_servers: (own.class == ProcessClass::Storage).into(),
            ..ListedProcess::default()
        };
        let running = Running {
            arguments,
            command_digest: listed.command_digest.clone(),
            version: orders.version,
            transport: orders.transport.clone(),
            since: Timestamp::now(),
            listening: true,
            fits_in_memory: true,
            stable: true,
            tls: report.tls.clone(),
        };
        report.processes = vec![ProcessReport { running: Some(running), ..ProcessReport::default() }];
        self.database.processes.send_modify(|processes| drop(processes.insert(report.member.clone(), listed)));
    }
}
