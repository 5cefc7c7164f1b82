//! An agent. Its processes all fare alike.

use std::net::IpAddr;

use fdb_operator::cluster::names::{ZONE_LABEL_ANNOTATION, annotation};
use fdb_operator::dns::{self, Failure};
use fdb_operator::fdb::{ConnectionString, HALL_OPTION, Version};
use fdb_operator::problem::{Problem, Reason, Step};
use fdb_operator::protocol::*;
use fdb_operator::tls::{Bundle, validate};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;

use super::kubernetes::{spec, version_in};
use super::world::Fault;

/// The zone of every pod that takes its zone from a label of its node.
pub const ONE_RACK: &str = "r1";

#[derive(Clone)]
pub struct Agent {
    pub pod_uid: Option<String>,
    pub node: String,
    pub pod_ip: IpAddr,
    /// What it advertises.
    pub ip: IpAddr,
    /// The cluster file on its volume.
    pub file: Option<ConnectionString>,
    pub has_unsaved_file: bool,
    pub report: Report,
    pub spawns: u32,
    pub handing_over_since: Option<Timestamp>,
    /// It runs, and reaches no other process.
    pub is_shut_out: bool,
    /// It is the official monitor, which the operator can neither hear nor command.
    pub is_monitor: bool,
    /// The files that its process has loaded.
    pub loaded: Option<Bundle>,
    /// The hand-wired files that its pod mounts. They never change.
    pub mounted: Option<Bundle>,
    /// Its `FDB_TLS_VERIFY_PEERS`.
    pub own_rules: String,
    delivered: Option<Bundle>,
    installed: Option<(Bundle, Timestamp)>,
    orders: Orders,
    image: Version,
    variables: Vec<String>,
}

impl Agent {
    /// With nothing in its mounts, as if the kubelet were behind.
    pub fn boot(pod: &Pod, pod_ip: IpAddr, file: Option<ConnectionString>) -> Self {
        let (node, main) = (spec(pod).node_name.as_ref().unwrap(), &spec(pod).containers[0]);
        let member =
            main.env.iter().flatten().find(|one| one.name == "FDB_INSTANCE_ID").unwrap().value.as_ref().unwrap();
        let public_ip = main.args.iter().flatten().find_map(|one| one.strip_prefix("--public-ip=")?.parse().ok());
        let has_zone_label = annotation(&pod.metadata, ZONE_LABEL_ANNOTATION).is_some();
        let image = version_in(main).unwrap();
        let report = Report {
            version: image.to_string(),
            staged: Some(Vec::new()),
            member: member.into(),
            cluster_file: file.clone(),
            zone: if has_zone_label { ONE_RACK.into() } else { node.into() },
            processes: vec![ProcessReport::default()],
            ..Report::default()
        };
        Self {
            pod_uid: pod.metadata.uid.clone(),
            node: node.into(),
            pod_ip,
            ip: public_ip.unwrap_or(pod_ip),
            file,
            has_unsaved_file: false,
            spawns: 0,
            handing_over_since: None,
            is_monitor: false,
            is_shut_out: spec(pod).dns_policy.as_deref() == Some("Default"),
            report,
            loaded: None,
            mounted: None,
            own_rules: String::new(),
            delivered: None,
            installed: None,
            orders: Orders::default(),
            image,
            variables: main.env.iter().flatten().map(|one| one.name.clone()).collect(),
        }
    }

    /// Returns whether the second container runs.
    pub fn stage(&mut self, version: Option<Version>) -> bool {
        if let Some(version) = version.filter(|version| !self.report.has_version(*version)) {
            self.report.staged.iter_mut().for_each(|staged| staged.push(Staged { version, fault: None }));
            self.validate_start();
        }
        version.is_some()
    }

    /// What a start would run.
    fn program(&self) -> Option<Version> {
        let staged = self.report.staged.iter().flatten().map(|staged| staged.version);
        [self.image]
            .into_iter()
            .chain(staged)
            .find(|own| self.orders.version.is_some_and(|wanted| wanted.protocol() == own.protocol()))
    }

    pub fn keep(&mut self, file: Option<ConnectionString>) {
        self.report.cluster_file.clone_from(&file);
        (self.file, self.has_unsaved_file) = (file, true);
    }

    /// Only while nothing runs.
    fn mend_file(&mut self) {
        let is_outdated = |kept: &ConnectionString| {
            self.orders.superseded.contains(&kept.id)
                || self.report.has_old_addresses(self.orders.connection_string.as_ref())
        };
        if self.file.as_ref().is_some_and(is_outdated) && self.report.running().next().is_none() {
            self.keep(self.orders.connection_string.clone());
        }
    }

    /// Absent while its orders lack the label.
    fn hall(&self) -> Option<String> {
        let own = self.orders.members.get(&self.report.member)?;
        let value = option_value(self.arguments(), HALL_OPTION).unwrap_or_default();
        let labels = own.labels.as_ref().filter(|labels| labels.node == self.node);
        value.strip_prefix('$').map_or(Some(value.into()), |name| labels?.values.get(name).cloned())
    }

    fn obstacle(&self) -> Option<Problem> {
        let own = self.orders.members.get(&self.report.member)?;
        let problem = |reason| Problem::new(Step::StartProcesses, reason, "it is held");
        let mut read = self.arguments().iter().filter_map(|option| variable_in(option));
        let is_unset =
            |name: &&str| !name.starts_with(NODE_LABEL_PREFIX) && !self.variables.iter().any(|own| own == name);
        if own.has_data && self.file.is_none() {
            Some(problem(Reason::VolumeEmpty))
        } else if self
            .program()
            .zip(self.report.volume_version)
            .is_some_and(|(next, last)| next.protocol() < last.protocol())
        {
            Some(problem(Reason::WrongImageVersion))
        } else {
            let unset = read.find(is_unset)?;
            let is_running = self.report.running().next().is_some();
            let is_new =
                self.orders.earlier_arguments.get(&own.class).is_some_and(|earlier| !earlier.concat().contains(unset));
            assert!(
                own.arguments.is_some() || !is_running || !is_new,
                "rule 13: {} is given options that read {unset}",
                self.report.member
            );
            Some(problem(Reason::VariableUnset).variable(unset))
        }
    }

    fn validate_start(&mut self) {
        self.mend_file();
        self.report.problems = Vec::from_iter(self.obstacle());
        let hall = self.hall();
        self.report.hall = hall.clone().unwrap_or_default();
        let is_meant =
            self.orders.members.get(&self.report.member).is_some_and(|own| own.state != MemberState::Stopped);
        let has_files = self.installed.is_some() || !self.orders.transport.listeners.has(true);
        self.report.can_start = is_meant
            && has_files
            && self.report.problems.is_empty()
            && hall.is_some()
            && self.orders.connection_string.is_some()
            && self.program().is_some();
    }

    pub fn may_hand_over(&self) -> bool {
        self.orders.may_hand_over && !self.is_monitor
    }

    pub fn protocol(&self) -> Option<(u32, u32)> {
        self.report.running().next()?.version.map(Version::protocol)
    }

    pub fn listens(&self, tls: bool) -> bool {
        self.report.running().any(|running| running.listening && running.transport.listeners.has(tls))
    }

    pub fn obey(&mut self, command: &Command, now: Timestamp) {
        assert!(!self.is_monitor, "a pod with no agent is sent a command");
        match command {
            Command::Orders(orders) if orders.generation <= self.orders.generation => {}
            Command::Tls(active) if active.generation <= self.report.generations.tls => {}
            Command::Access(access) => self.report.generations.access = access.list.generation,
            Command::Orders(orders) => {
                (self.report.generations.orders, self.orders) = (orders.generation, orders.clone())
            }
            Command::Tls(active) => {
                (self.report.generations.tls, self.delivered) = (active.generation, Some(active.bundle.clone()))
            }
            Command::Start(_) | Command::Restart if !self.report.can_start => {}
            Command::Start(_) if self.report.start.is_some() => {}
            Command::Start(at) => {
                self.report.start = Some(Start { at: *at, by_operator: true });
                self.spawn(now);
            }
            Command::Restart => {
                if self.report.running().any(|run| {
                    !run.follows(&self.orders.transport, self.arguments())
                        || !run.speaks(self.orders.version)
                        || self.report.has_old_addresses(self.orders.connection_string.as_ref())
                }) {
                    self.end_run(now, "was stopped as planned", "", false);
                    self.spawn(now);
                }
            }
        }
        self.install_tls(now);
        let own = self.orders.members.get(&self.report.member);
        let is_stopped = own.is_some_and(|member| member.state == MemberState::Stopped);
        self.validate_start();
        if is_stopped {
            (self.report.start, self.report.processes[0].running, self.loaded) = (None, None, None);
        }
        self.align_processes();
    }

    fn install_tls(&mut self, now: Timestamp) {
        let is_hand_wired = self.orders.tls_from == Some(TlsFrom::HandWired);
        let offered = if is_hand_wired { &self.mounted } else { &self.delivered };
        if let Some(bundle) = offered.as_ref().filter(|new| self.installed.as_ref().is_none_or(|(old, _)| old != *new))
        {
            let accepted = validate(bundle.files(), "", now).accepted.expect("rule 5: it was handed files that fail");
            (self.report.tls, self.installed) = (Some(ServedTls::of(&accepted)), Some((bundle.clone(), now)));
        }
        self.report.mounted_tls = self.mounted.clone().filter(|_| self.orders.shares_mounted_tls).map(Box::new);
        self.report.hand_wired =
            self.mounted.clone().filter(|_| is_hand_wired).map(|Bundle { certificate, ca, .. }| HandWired {
                certificate,
                mounted_roots: fdb_operator::tls::digest(&ca),
                ca,
                peer_rules: self.own_rules.clone(),
                ..HandWired::default()
            });
    }

    fn align_processes(&mut self) {
        let count = self.report.processes.len();
        if let Some(own) = self.orders.members.get(&self.report.member).filter(|own| own.servers > 1 || count > 1) {
            self.report.processes = vec![self.report.processes[0].clone(); own.servers.into()];
        }
    }

    fn arguments(&self) -> &[String] {
        self.orders.arguments_of(&self.orders.members[&self.report.member])
    }

    pub fn kill(&mut self, now: Timestamp, stderr: &str) {
        self.end_run(now, "exited with code 1", stderr, true);
    }

    fn end_run(&mut self, now: Timestamp, how: &str, stderr: &str, is_failure: bool) {
        let process = &mut self.report.processes[0];
        if let Some(Running { arguments, stable, .. }) = process.running.take() {
            process.last_exit =
                Some(Exit { at: now, how: how.into(), stderr: stderr.into(), early: is_failure && !stable, arguments });
            self.loaded = None;
        }
        self.align_processes();
    }

    fn spawn(&mut self, now: Timestamp) {
        self.spawns += 1;
        self.mend_file();
        if self.file.is_none() {
            self.keep(self.orders.connection_string.clone());
        }
        if self.report.volume_version.map(Version::protocol) < self.program().map(Version::protocol) {
            (self.report.volume_version, self.has_unsaved_file) = (self.program(), true);
        }
        let uses_tls = self.orders.transport.listeners.has(true);
        self.loaded = self.installed.clone().map(|(bundle, _)| bundle).filter(|_| uses_tls);
        self.report.processes[0].running = Some(Running {
            arguments: self.arguments().to_vec(),
            command_digest: format!("{} {} {}", self.report.member, now.as_millisecond(), self.spawns),
            version: self.program(),
            transport: self.orders.transport.clone(),
            since: now,
            tls: self.report.tls.clone().filter(|_| uses_tls),
            ..Running::default()
        });
    }

    pub fn advance(&mut self, now: Timestamp, fault: Option<Fault>, dns_is_down: bool) {
        self.advance_first(now, fault, dns_is_down);
        self.align_processes();
    }

    fn advance_first(&mut self, now: Timestamp, fault: Option<Fault>, dns_is_down: bool) {
        let coordinators = self
            .orders
            .connection_string
            .iter()
            .flat_map(|string| &string.coordinators)
            .filter(|one| dns_is_down && !one.is_address());
        let resolver = ([10, 96, 0, 10], 53).into();
        self.report.dns_faults = coordinators
            .map(|one| dns::Fault { name: one.host.clone(), resolver, failure: Failure::TimedOut })
            .collect();
        let process = &mut self.report.processes[0];
        let Some(running) = &mut process.running else {
            if self.report.start.is_some() && self.report.can_start && fault.is_none() {
                self.spawn(now);
            }
            return;
        };
        let age = now.duration_since(running.since).as_secs();
        if fault == Some(Fault::Hanging) {
            return;
        }
        if running.arguments.iter().any(|argument| argument.starts_with("--no_such")) {
            return self.kill(now, "ERROR: unknown option");
        }
        // Like fdbserver, it listens before it opens its data.
        if fault == Some(Fault::Crashing) && running.listening {
            return self.kill(now, "");
        }
        // The memory check is slower than the real one, so that several passes fall before it.
        (running.listening, running.fits_in_memory, running.stable) = (age >= 1, age >= 10, age >= 30);
        if age >= 8 && running.arguments.iter().any(|argument| argument == "--memory=16MiB") {
            return self.kill(now, "ERROR: Out of memory");
        }
        // Each process notices new files in its own time.
        let delay = 1 + self.report.member.bytes().map(i64::from).sum::<i64>() % 4;
        if let Some((bundle, _)) = self.installed.as_ref().filter(|(_, at)| {
            running.tls.is_some() && running.tls != self.report.tls && now.duration_since(*at).as_secs() >= delay
        }) {
            (running.tls, self.loaded) = (self.report.tls.clone(), Some(bundle.clone()));
        }
    }
}
