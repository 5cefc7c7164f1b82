//! When processes may start, and starting them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use super::Supervisor;
use crate::agent::command_line::{Launch, SEED_FILE};
use crate::agent::process::Process;
use crate::agent::{failed, programs, replace_file, trace, volume};
use crate::fdb::hand_over::{RUN_OPTION, run_id};
use crate::fdb::{HALL_OPTION, cli};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{MemberOrders, MemberState, NODE_LABEL_PREFIX, Start, layout, option_value, variable_in};

/// A marker in the memory volume, which tells a restarted container that this pod was already allowed to start.
const RELEASED_FILE: &str = "released";

fn variable_unset(name: &str) -> Problem {
    let cause = "a custom parameter reads it, and the container does not have it";
    Problem::new(Step::StartProcesses, Reason::VariableUnset, cause)
        .variable(name)
        .help("Set it in the pod template, or remove the parameter.")
}

impl Supervisor {
    fn member(&self) -> Option<&MemberOrders> {
        self.orders.get()?.members.get(&self.settings.member)
    }

    fn released_file(&self) -> PathBuf {
        self.settings.path(layout::RUN).join(RELEASED_FILE)
    }

    pub(super) fn zone(&self) -> Option<String> {
        if !self.settings.zone_from_orders {
            return Some(self.settings.zone.clone());
        }
        self.member()?.zone.as_ref().filter(|zone| zone.node == self.settings.node).map(|zone| zone.zone.clone())
    }

    fn variable(&self, name: &str) -> Option<String> {
        let labels =
            self.member().and_then(|member| member.labels.as_ref()).filter(|labels| labels.node == self.settings.node);
        labels.and_then(|labels| labels.values.get(name).cloned()).or_else(|| std::env::var(name).ok())
    }

    pub(super) fn hall(&self) -> Option<String> {
        let value = option_value(self.orders.get()?.arguments_of(self.member()?), HALL_OPTION)?;
        value.strip_prefix('$').map_or_else(|| Some(value.into()), |name| self.variable(name))
    }

    /// What a start would run, or why there can be none.
    pub(super) fn launch(&self) -> Result<Launch, String> {
        let (orders, member) = self.orders.get().zip(self.member()).ok_or("it has no orders")?;
        if member.state == MemberState::Stopped {
            return Err("its orders say stopped".into());
        }
        if let Some(obstacle) = &self.obstacle {
            return Err(obstacle.message());
        }
        if orders.connection_string.is_none() {
            return Err("its orders have no connection string".into());
        }
        if orders.transport.listeners.has(true) && self.tls.usable().is_none() {
            return Err("it has no TLS files that work".into());
        }
        let mut variables = orders.arguments_of(member).iter().filter_map(|option| variable_in(option));
        if variables.any(|name| name.starts_with(NODE_LABEL_PREFIX) && self.variable(name).is_none()) {
            return Err("its orders lack a label of this node".into());
        }
        Ok(Launch {
            ip: self.settings.server_ip().ok_or("it has no address")?,
            programs: self.programs.clone(),
            class: member.class,
            servers: member.servers,
            is_flat: member.servers == 1 && self.is_flat,
            zone: self.zone().ok_or("its orders have no zone for this node")?,
            transport: orders.transport.clone(),
            arguments: orders.arguments_of(member).to_vec(),
        })
    }

    pub(super) fn apply_orders(&mut self) {
        if self.member().is_some_and(|member| member.state == MemberState::Stopped) {
            self.start = None;
            let _ = std::fs::remove_file(self.released_file());
            self.processes.iter_mut().for_each(Process::stop);
        }
        self.processes.iter_mut().for_each(Process::retry_now);
        self.validate_tls();
        self.check_volume();
    }

    pub(super) fn check_volume(&mut self) {
        self.obstacle = self.find_obstacle().err();
        self.trace_fault = trace::check_folder(&self.settings.path(layout::TRACE_LOGS)).err();
    }

    fn find_obstacle(&mut self) -> Result<(), Problem> {
        if let Some(family) = self.settings.ip_family.filter(|_| self.settings.server_ip().is_none()) {
            let problem =
                Problem::new(Step::StartProcesses, Reason::AddressUnusable, format!("it has no {family} address"));
            return Err(problem
                .field("spec.routing.podIPFamily")
                .help("Remove it, or give pods addresses of that family."));
        }
        let Some(orders) = self.orders.get() else { return Ok(()) };
        let programs = programs::find(&self.settings, self.report.borrow().version.parse().ok(), orders.version)?;
        if programs != self.programs {
            (self.programs, self.poller, self.database) = (programs, None, None);
        }
        let data = self.settings.path(layout::DATA);
        (self.cluster_file, self.volume_version) = (None, None);
        volume::prepare(&data, orders, self.member(), !self.processes.iter().any(Process::is_alive))?;
        self.is_flat = volume::is_flat(&data)?;
        (self.cluster_file, self.volume_version) = (volume::cluster_file(&data), volume::version(&data));
        volume::check_version(&data, self.programs.version)?;
        if let Some(current) = orders.connection_string.as_ref().map(ToString::to_string) {
            let seed = self.settings.path(layout::RUN).join(SEED_FILE);
            if !std::fs::read_to_string(&seed).is_ok_and(|written| written == current) {
                for path in [self.settings.path(layout::RUN_CLUSTER_FILE), seed] {
                    replace_file(&path, current.as_bytes())
                        .map_err(|error| failed("it cannot be written", &error).file(path.display()))?;
                }
            }
        }
        // Unset variables are found here, so that no process is stopped for options that it could not start with.
        let options = self.member().map_or(&[][..], |member| orders.arguments_of(member));
        let mut variables = options.iter().filter_map(|option| variable_in(option));
        let unset = variables.find(|name| !name.starts_with(NODE_LABEL_PREFIX) && self.variable(name).is_none());
        unset.map_or(Ok(()), |name| Err(variable_unset(name)))
    }

    pub(super) fn resume_after_restart(&mut self) {
        if self.released_file().exists() {
            tracing::info!("this pod was released before the container restarted");
            self.start = Some(Start { at: Timestamp::now(), by_operator: false });
        }
    }

    pub(super) fn act_if_operator_is_silent(&mut self) {
        let silent = self.last_operator_contact.elapsed() >= Duration::from_secs(self.settings.operator_silence);
        let has_run = self.member().is_some_and(|member| {
            let uids = member.pod_uid.as_ref().zip(self.settings.pod_uid.as_ref());
            member.state == MemberState::Run && uids.is_none_or(|(ordered, own)| ordered == own)
        });
        if self.start.is_none() && silent && has_run && self.launch().is_ok() {
            tracing::info!("starting without word from the operator");
            let _ = self.begin(Start { at: Timestamp::now(), by_operator: false });
        }
        // Orders of a new minor version are final, and the other processes may be on it already.
        let mut runs = self.processes.iter().filter_map(|process| process.report.running.as_ref());
        if silent && runs.any(|running| !running.speaks(self.programs.version)) && self.restart().is_ok() {
            tracing::info!("restarting on the new version without word from the operator");
        }
    }

    pub(super) fn begin(&mut self, start: Start) -> Result<(), String> {
        if self.start.is_none() {
            self.launch()?;
            if let Err(error) = replace_file(&self.released_file(), b"") {
                tracing::warn!(%error, "a restarted container will wait for the operator");
            }
            self.start = Some(start);
        }
        Ok(())
    }

    pub(super) fn restart(&mut self) -> Result<(), String> {
        // Nothing is stopped that could not be started again.
        let launch = self.launch()?;
        let has_old_addresses = self
            .report
            .borrow()
            .has_old_addresses(self.orders.get().and_then(|orders| orders.connection_string.as_ref()));
        for process in &mut self.processes {
            if process.report.running.as_ref().is_some_and(|running| {
                has_old_addresses
                    || !running.follows(&launch.transport, &launch.arguments)
                    || !running.speaks(launch.programs.version)
            }) {
                process.stop();
                // The last polled status is about the processes from before the restart.
                (self.poller, self.database) = (None, None);
            }
        }
        Ok(())
    }

    pub(super) fn spawn_due(&mut self) {
        let servers = self.member().map_or(0, |member| member.servers);
        // The number of processes can still shrink until the first start.
        if self.start.is_none() && servers > 0 && !self.processes.iter().any(Process::is_alive) {
            self.processes.truncate(servers.into());
        }
        let missing = self.processes.len() as u16 + 1..=servers;
        self.processes.extend(missing.map(|number| Process::new(number, self.settings.port_offset)));
        // Wait for stopping processes, as the cluster file is replaced only while none runs.
        let is_stopping = self.processes.iter().any(Process::is_stopping);
        if self.start.is_none() || self.is_ending || is_stopping || !self.processes.iter().any(Process::is_due) {
            return;
        }
        self.check_volume();
        let Ok(launch) = self.launch() else { return };
        // A full volume must not keep its processes down.
        if let Err(problem) = volume::note_version(&self.settings.path(layout::DATA), launch.programs.version) {
            tracing::warn!("{problem}");
        }
        let read = launch.arguments.iter().filter_map(|option| variable_in(option));
        let variables: BTreeMap<&str, String> = read.filter_map(|name| Some((name, self.variable(name)?))).collect();
        for process in self.processes.iter_mut().filter(|process| process.is_due()) {
            match launch.command_line(&self.settings, process.number, |name| variables.get(name).cloned()) {
                Ok(arguments) => {
                    let mut command = tokio::process::Command::new(launch.programs.folder.join("fdbserver"));
                    process.run_id = run_id(&launch.zone, &self.settings.member, process.number, Timestamp::now());
                    command.args(arguments).arg(format!("{RUN_OPTION}{}", process.run_id));
                    cli::use_tls_files(&mut command, &self.settings.path(layout::RUN_TLS));
                    cli::skip_search_domains(&mut command);
                    process.spawn(command, &launch, self.tls.usable().cloned(), &self.events);
                }
                Err(variable) => self.obstacle = Some(variable_unset(&variable)),
            }
        }
    }
}
