//! Where the copies really are, and what status makes of that, with the lags of a real database.

use std::collections::{BTreeMap, BTreeSet};

use fdb_operator::fdb::*;
use fdb_operator::protocol::option_value;
use jiff::Timestamp;

use super::agent::Agent;
use super::kubernetes::bare;
use super::regions::Standby;
use super::sites::member_at;
use super::world::World;

pub const SHARDS: usize = 5;
/// A process that has died stays listed for this long.
const LISTED_SECONDS: i64 = 4;
/// Until then the data is called healthy without it, and nothing is copied.
const FAILURE_SECONDS: i64 = 60;
const RECOVERY_SECONDS: i64 = 3;
const POLL_LAG_SECONDS: i64 = 5;

/// After the name of a storage server whose volume is gone. The database still counts on it for a while.
pub const LOST: &str = " (lost)";

pub type Members = BTreeSet<String>;

#[derive(Clone, Debug)]
struct Seen {
    process: ListedProcess,
    run: String,
    servers: usize,
    since: Timestamp,
    at: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct Database {
    pub string: Option<ConnectionString>,
    /// Whose volumes have the coordinators' state, for each ID that the connection string has had.
    pub coordinators_by_id: BTreeMap<String, Members>,
    pub configuration: Option<Configuration>,
    /// Who holds a copy of each.
    pub shards: Vec<Members>,
    pub logs: Members,
    /// They are needed until the recovery that began at that time has finished.
    pub old_logs: Option<(Members, Timestamp)>,
    pub excluded: Members,
    /// They get no log, and keep their data.
    pub excluded_runs: BTreeSet<String>,
    pub maintenance: Option<(String, Timestamp)>,
    /// The keys that operators and tools share.
    pub keys: BTreeMap<Vec<u8>, Vec<u8>>,
    pub layout: regions::Layout,
    /// The region of `shards` and `logs`, once there are regions.
    pub active: Option<String>,
    pub standby: Option<Standby>,
    pub satellite_logs: Members,
    /// The regions whose loss somebody has accepted.
    pub forsaken_regions: BTreeSet<String>,
    /// The site that is cut off from the others.
    pub cut: Option<String>,
    /// The first of these sites can open no connection to the second.
    pub blocked: Option<(String, String)>,
    /// What each process of each site speaks.
    pub protocols: BTreeMap<String, (u32, u32)>,
    /// The members of all sites whose pods are not being deleted.
    pub staying: Members,
    /// The members that an operator has taken down while they served, and when.
    pub taken_down: BTreeMap<String, Timestamp>,
    /// The processes that can be reached now.
    pub up: Members,
    /// Each member as it was last seen, and when.
    seen: BTreeMap<String, Seen>,
    /// What most coordinators last spoke. A process of any other is not heard.
    pub protocol: Option<(u32, u32)>,
    pub clients: clients::Clients,
    /// For how long after a recovery it cannot say whether it has every copy.
    pub counting_seconds: i64,
    pub recovered_at: Option<Timestamp>,
    /// A storage server is some seconds behind.
    pub is_catching_up: bool,
    /// For how long a new process is listed without its localities.
    pub nameless_seconds: i64,
    /// For how long its storage server gives no figures.
    pub opening_seconds: i64,
    pub moves_nothing: bool,
    pub has_no_room: bool,
    pub is_hung: bool,
    /// Until then its status has no processes, as when collecting them takes too long.
    pub lists_nothing_until: Option<Timestamp>,
    pub is_at_rest: bool,
}

impl Database {
    pub fn holds_data(&self, member: &str) -> bool {
        self.all_shards()
            .chain([&self.logs, &self.satellite_logs])
            .chain(self.old_logs.iter().map(|(logs, _)| logs))
            .any(|holders| holders.contains(member))
    }

    pub fn lose_volume(&mut self, member: &str) {
        let lost = format!("{member}{LOST}");
        let of_standby = self.standby.iter_mut().flat_map(|standby| &mut standby.shards);
        for holders in self.shards.iter_mut().chain(of_standby).filter(|holders| holders.contains(member)) {
            holders.remove(member);
            holders.insert(lost.clone());
        }
        if let Some(last_seen) = self.seen.get(member).cloned() {
            self.seen.insert(lost, last_seen);
        }
        self.logs.remove(member);
        self.old_logs.iter_mut().for_each(|(logs, _)| logs.retain(|log| log != member));
    }

    pub fn coordinators(&self) -> BTreeSet<&str> {
        self.string.iter().flat_map(|string| &self.coordinators_by_id[&string.id]).map(String::as_str).collect()
    }

    pub fn under(&self, prefix: &[u8]) -> Vec<(String, Vec<u8>)> {
        let pairs = self.keys.iter().filter_map(|(key, value)| Some((key.strip_prefix(prefix)?, value.clone())));
        pairs.map(|(name, value)| (String::from_utf8_lossy(name).into(), value)).collect()
    }

    pub fn replicas(&self) -> usize {
        self.configuration.as_ref().map_or(1, |configuration| configuration.redundancy.replicas())
    }

    pub fn zone(&self, member: &str) -> &str {
        self.seen.get(member).map_or("", |seen| &seen.process.zone)
    }

    pub fn data_center(&self, member: &str) -> &str {
        self.seen.get(member).map_or("", |seen| &seen.process.data_center)
    }

    pub fn ever_seen(&self) -> impl Iterator<Item = &String> {
        self.seen.keys()
    }

    /// Whether every key could be read and a quorum would answer, with only these members.
    pub fn survives_on(&self, is_left: impl Fn(&str) -> bool) -> bool {
        let coordinators = self.coordinators();
        coordinators.iter().filter(|member| is_left(member)).count() > coordinators.len() / 2
            && self.shards.iter().chain([&self.logs]).all(|holders| holders.iter().any(|member| is_left(member)))
    }

    pub fn zones(&self, members: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<&str> {
        let mut zones = Vec::from_iter(members.into_iter().map(|member| self.zone(member.as_ref())));
        zones.sort_unstable();
        zones.dedup();
        zones
    }

    /// Their pods have come back in fewer zones, which stops the database.
    fn has_crowded_logs(&self) -> bool {
        self.zones(&self.logs).len() < self.logs.len()
    }

    /// Those of the first class before the others, which are a last resort.
    pub fn recruits(&self, classes: [&'static str; 2]) -> impl Iterator<Item = &String> {
        self.recruits_in(self.active.as_deref(), classes)
    }

    fn recruits_in<'a>(
        &'a self,
        place: Option<&'a str>,
        classes: [&'static str; 2],
    ) -> impl Iterator<Item = &'a String> {
        let of_class = move |class| {
            self.up.iter().filter(move |member| bare(member).starts_with(class) && !self.excluded.contains(*member))
        };
        classes
            .into_iter()
            .flat_map(of_class)
            .filter(move |member| place.is_none_or(|id| id == self.data_center(member)))
    }

    fn is_handing_over(&self, member: &str) -> bool {
        !self.excluded_runs.is_empty()
            && self.seen.get(member).is_some_and(|seen| self.excluded_runs.contains(&seen.run))
    }

    fn log_recruits<'a>(&'a self, place: Option<&'a str>) -> impl Iterator<Item = &'a String> {
        self.recruits_in(place, ["log", "storage"]).filter(|member| !self.is_handing_over(member))
    }

    pub fn recruit_logs(&self) -> Option<Members> {
        self.recruit_logs_in(self.active.as_deref(), &Members::new())
    }

    pub fn recruit_logs_in(&self, place: Option<&str>, taken: &Members) -> Option<Members> {
        let mut zones = BTreeSet::new();
        let spread =
            self.log_recruits(place).filter(|member| !taken.contains(*member) && zones.insert(self.zone(member)));
        Some(spread.take(self.replicas()).cloned().collect::<Members>()).filter(|logs| logs.len() == self.replicas())
    }

    /// Whether the database has yet to give up on it.
    pub fn counts(&self, member: &str, now: Timestamp) -> bool {
        self.maintenance.as_ref().is_some_and(|(zone, _)| zone == self.zone(member))
            || self.seen.get(member).is_some_and(|seen| now.duration_since(seen.at).as_secs() < FAILURE_SECONDS)
    }

    fn recover(&mut self, now: Timestamp) {
        let is_good = |member: &String| {
            self.up.contains(member) && !self.excluded.contains(member) && !self.is_handing_over(member)
        };
        if (self.has_crowded_logs() || self.logs.len() != self.replicas() || !self.logs.iter().all(is_good))
            && let Some(logs) = self.recruit_logs()
        {
            self.recovered_at = Some(now);
            let earlier = self.old_logs.take().into_iter().flat_map(|(logs, _)| logs);
            self.old_logs = Some((std::mem::replace(&mut self.logs, logs).into_iter().chain(earlier).collect(), now));
        }
        // Old logs are kept for any storage server that has not read them.
        let all_have_read = self.shards.iter().flatten().all(|member| self.up.contains(member));
        self.old_logs.take_if(|(_, since)| all_have_read && now.duration_since(*since).as_secs() >= RECOVERY_SECONDS);
    }

    /// One step for one shard. Returns whether there was any to take.
    pub fn move_data(&mut self, now: Timestamp) -> bool {
        for index in 0..self.shards.len() {
            let holders = &self.shards[index];
            let good: Vec<&String> =
                holders.iter().filter(|member| self.counts(member, now) && !self.excluded.contains(*member)).collect();
            let zones = self.zones(&good);
            if [zones.len(), holders.len()] == [self.replicas(); 2] {
                continue;
            }
            let load = |member: &&String| {
                (
                    !bare(member).starts_with("storage"),
                    self.shards.iter().filter(|shard| shard.contains(*member)).count(),
                )
            };
            let recruit =
                self.recruits(["storage", "log"]).filter(|member| !zones.contains(&self.zone(member))).min_by_key(load);
            let next: Members = match recruit {
                Some(recruit) if zones.len() < self.replicas() => holders.iter().chain([recruit]).cloned().collect(),
                _ if zones.len() >= self.replicas() && good.iter().all(|member| self.up.contains(*member)) => {
                    let mut taken = BTreeSet::new();
                    let spread = good.into_iter().filter(|member| taken.insert(self.zone(member)));
                    spread.take(self.replicas()).cloned().collect()
                }
                _ => continue,
            };
            if next != *holders {
                self.shards[index] = next;
                return true;
            }
        }
        false
    }
}

impl World {
    pub fn answers(&self, coordinator: &Coordinator) -> bool {
        if let Some(site) = &self.site {
            let member = member_at(&coordinator.host);
            return match self.is_cut_off() {
                true => sites::site_of(&member) == site.name && self.database.protocols.contains_key(&member),
                false => self.database.up.contains(&member),
            };
        }
        (!self.dns_is_down || coordinator.is_address())
            && self
                .agent_at(coordinator)
                .is_some_and(|agent| self.database.up.contains(&agent.report.member) && agent.listens(coordinator.tls))
    }

    pub fn members_at(&self, coordinators: &[Coordinator]) -> Members {
        let member = |one: &Coordinator| match one.ip() {
            Some(ip) => match self.agents.values().find(|agent| agent.ip == ip && agent.report.is_listening()) {
                Some(agent) => Some(agent.report.member.clone()),
                // One that is away at creation gets its state when it comes.
                None => Some(self.member_of(self.record.as_ref()?.addresses.get(&ip)?).into()),
            },
            None if self.site.is_some() => Some(member_at(&one.host)),
            None => Some(self.member_of(one.host.split_once('.').unwrap().0).into()),
        };
        coordinators.iter().filter_map(member).collect()
    }

    pub fn has_quorum(&self, string: &ConnectionString) -> bool {
        string.coordinators.iter().filter(|coordinator| self.answers(coordinator)).count()
            > string.coordinators.len() / 2
    }

    fn can_recover(&self) -> bool {
        let database = &self.database;
        database.string.as_ref().is_some_and(|string| self.has_quorum(string))
            && database.survives_on(|member| database.up.contains(member))
    }

    /// This knob does no harm on one process, and so passes its canary.
    pub fn is_stalled(&self) -> bool {
        let has_it =
            |agent: &&Agent| agent.report.running().any(|run| run.arguments.iter().any(|one| one == "--knob_stall=1"));
        self.agents.values().filter(has_it).count() > 1
    }

    pub fn is_available(&self) -> bool {
        let database = &self.database;
        !database.is_hung
            && !self.is_stalled()
            && self.can_recover()
            && database.logs.is_subset(&database.up)
            && !database.has_crowded_logs()
            && database.has_satellite_logs()
    }

    /// A full member has data, and the ratekeeper, which may be on any process, keeps the usual reserve.
    fn is_out_of_space(&self) -> bool {
        let is_full = |agent: &Agent| agent.report.low_on_space && self.database.holds_data(&agent.report.member);
        let keeps_reserve = |agent: &Agent| {
            agent.report.running().any(|run| !run.arguments.iter().any(|option| option.contains("min_available_space")))
        };
        self.agents.values().any(is_full) && self.agents.values().any(keeps_reserve)
    }

    fn choose_protocol(&mut self) -> Option<(u32, u32)> {
        let coordinators = &self.database.string.as_ref()?.coordinators;
        let spoken = || {
            coordinators.iter().filter_map(|one| match self.site {
                Some(_) => self.database.protocols.get(&member_at(&one.host)).copied(),
                None => self.agent_at(one)?.protocol(),
            })
        };
        let of_most =
            spoken().find(|protocol| spoken().filter(|other| other == protocol).count() > coordinators.len() / 2);
        self.database.protocol = of_most.or(self.database.protocol);
        self.database.protocol
    }

    pub fn note_processes(&mut self) {
        self.check_versions();
        let protocol = self.choose_protocol();
        self.pass_on_cluster_files();
        let (now, is_cut_off) = (self.true_time(), self.is_cut_off());
        let reachable = self.agents.iter().filter(|(pod, agent)| {
            agent.report.is_listening()
                && !is_cut_off
                && self.is_routed(pod, agent)
                && agent.file.as_ref().is_none_or(|file| self.finds_database(file))
                && protocol.is_none_or(|spoken| agent.protocol() == Some(spoken))
                && !agent.is_shut_out
                && !self.lost_nodes.contains_key(&agent.node)
        });
        let mut reachable = Vec::from_iter(reachable);
        reachable.sort_by_key(|(_, agent)| &agent.report.member);
        let Database { up, seen, .. } = &mut self.database;
        let members = reachable.iter().map(|(_, agent)| &agent.report.member);
        let is_own = |member: &String| self.site.as_ref().is_none_or(|site| sites::site_of(member) == site.name);
        if !members.clone().eq(up.iter().filter(|member| is_own(member))) {
            up.retain(|member| !is_own(member));
            up.extend(members.cloned());
        }
        let domain = self.site.as_ref().map_or("cluster.local", |site| &site.domain);
        for (pod, agent @ Agent { report, ip, .. }) in reachable {
            let (ip, digest) = (Some(*ip), &report.running().next().unwrap().command_digest);
            if let Some(known) = seen.get_mut(&report.member)
                && (known.process.ip, &known.process.command_digest, &known.process.zone) == (ip, digest, &report.zone)
            {
                known.at = now;
                continue;
            }
            let process = ListedProcess {
                member: report.member.clone(),
                class: bare(&report.member).rsplit_once('-').unwrap().0.into(),
                zone: report.zone.clone(),
                hall: report.hall.clone(),
                data_center: report
                    .running()
                    .find_map(|run| option_value(&run.arguments, "locality_dcid"))
                    .unwrap_or_default()
                    .into(),
                address: format!("{pod}.db.prod.svc.{domain}:4501").parse().ok(),
                ip,
                command_digest: digest.clone(),
                is_official: agent.is_monitor,
                ..ListedProcess::default()
            };
            seen.insert(
                report.member.clone(),
                Seen { process, run: agent.run_id().unwrap(), servers: report.processes.len(), since: now, at: now },
            );
        }
    }

    pub fn run_database(&mut self) {
        self.note_processes();
        self.run_roles();
        self.poll();
    }

    pub fn run_roles(&mut self) {
        let now = self.true_time();
        self.database.maintenance.take_if(|(_, until)| *until <= now);
        if self.database.string.as_ref().is_some_and(|string| self.database.active.is_some() && self.has_quorum(string))
        {
            self.database.choose_region(now);
        }
        if self.can_recover() {
            self.database.recover(now);
        }
        self.database.is_at_rest = self.is_available()
            && !self.database.moves_nothing
            && !self.is_out_of_space()
            && !self.database.move_data(now)
            && self.database.old_logs.is_none();
        if self.is_available() {
            self.database.is_at_rest &= !self.database.feed_standby(now);
        }
    }

    pub fn poll(&mut self) {
        self.polls.push_back((self.now, self.fresh_status()));
        while self.polls.len() > 1 && self.seconds_since(self.polls[0].0) > POLL_LAG_SECONDS {
            self.polls.pop_front();
        }
    }

    pub fn fresh_status(&self) -> DatabaseStatus {
        let (database, now) = (&self.database, self.true_time());
        let seconds_since = |time| now.duration_since(time).as_secs();
        let Some(string) = database.string.clone().or_else(|| self.record.as_ref()?.connection_string.clone()) else {
            return DatabaseStatus::default();
        };
        let silent = string.coordinators.iter().filter(|coordinator| !self.answers(coordinator));
        let coordinators = &database.coordinators();
        // A site that an upgrade has left behind learns only what the coordinators speak.
        let spoken = self.record.as_ref().map(|record| record.running_version.protocol());
        if self.site.is_some() && !self.is_cut_off() && database.protocol > spoken {
            return DatabaseStatus { latest_protocol: database.protocol, ..DatabaseStatus::default() };
        }
        let listed = database
            .seen
            .iter()
            .filter(|(member, seen)| seconds_since(seen.at) < LISTED_SECONDS && !member.ends_with(LOST));
        let processes = listed.flat_map(|(member, seen)| {
            let (age, stores) =
                (seconds_since(seen.since), database.all_shards().any(|holders| holders.contains(member)));
            (0..seen.servers).map(move |number| ListedProcess {
                member: if age < database.nameless_seconds { String::new() } else { member.clone() },
                excluded: database.excluded.contains(member) || database.is_handing_over(member),
                is_handing_over: database.is_handing_over(member),
                has_transaction_roles: number == 0 && database.logs.contains(member),
                storage_servers: (number == 0 && stores).into(),
                storage_is_open: number == 0 && stores && age >= database.opening_seconds,
                has_roles: number == 0 && (database.holds_data(member) || coordinators.contains(member.as_str())),
                ..seen.process.clone()
            })
        });
        let quorum_reachable = self.has_quorum(&string);
        let mut processes =
            Vec::from_iter(processes.filter(|_| quorum_reachable && database.lists_nothing_until < Some(now)));
        processes.sort_by_key(|process| !process.member.is_empty());
        let status = DatabaseStatus {
            quorum_reachable,
            lacks_process_details: processes.iter().any(|process| process.member.is_empty()),
            unreachable_coordinators: silent.map(ToString::to_string).collect(),
            processes,
            ..DatabaseStatus::default()
        };
        let Some(configuration) = database.configuration.as_ref().filter(|_| self.is_available()) else {
            return status;
        };

        let copies =
            |holders: &Members| database.zones(holders.iter().filter(|member| database.counts(member, now))).len();
        let is_counting = database.recovered_at.is_some_and(|at| seconds_since(at) < database.counting_seconds);
        // No news of the data is taken for good news.
        let fewest = if is_counting { database.replicas() } else { database.shards.iter().map(copies).min().unwrap() };
        let servers = status.processes.iter().filter(|process| process.storage_servers > 0);
        let census = servers.fold(configuration.redundancy.to_string(), |all, one| all + " " + &one.member + &one.zone);
        let spare_log_zones =
            database.zones(database.log_recruits(database.active.as_deref())).len().saturating_sub(database.replicas());
        let spare_coordinator_zones =
            if database.zones(coordinators).len() == coordinators.len() { coordinators.len() / 2 } else { 0 };
        let spare_replicas = (database.replicas() - 1).saturating_sub(database.maintenance.iter().count());
        let is_draining = database.all_shards().flatten().any(|member| database.excluded.contains(member));
        let is_site = self.record.as_ref().is_some_and(|record| record.site.is_some());
        let lists_the_dead = status.processes.iter().any(|process| !database.up.contains(&process.member));
        let has_ended = |run: &&String| {
            let is_listed = |seen: &Seen| seen.run == **run && seconds_since(seen.at) < LISTED_SECONDS;
            !status.lacks_process_details && !status.processes.is_empty() && !database.seen.values().any(is_listed)
        };
        database.with_standby(
            now,
            DatabaseStatus {
                ended_hand_overs: database.excluded_runs.iter().filter(has_ended).cloned().collect(),
                has_recruited_logs: true,
                available: !self.is_out_of_space(),
                is_out_of_space: self.is_out_of_space(),
                healthy: fewest >= database.replicas(),
                full_replication: true,
                fault_tolerance: [fewest.saturating_sub(1), spare_log_zones, spare_coordinator_zones, spare_replicas]
                    .into_iter()
                    .min()
                    .unwrap() as u32,
                data: match () {
                    () if is_counting => DataState::Unknown,
                    () if fewest == 0 => DataState::MissingData,
                    () if fewest < database.replicas() => DataState::Healing,
                    () if is_draining => DataState::Draining,
                    () => DataState::Healthy,
                },
                logs_are_whole: database.old_logs.is_none(),
                census: (!database.is_catching_up).then_some(census),
                doubts: lists_the_dead.then(|| "unreachable_processes".into()).into_iter().collect(),
                maintenance_zone: database.maintenance.clone().map(|(zone, _)| zone),
                excluded: database.excluded.clone(),
                connection_string: Some(string),
                active_region: database.active.clone(),
                sites: is_site.then(|| sites::Sites::from_keys(database.under(sites::PREFIX))),
                configuration: Some(LiveConfiguration {
                    redundancy_mode: Some(configuration.redundancy.to_string()),
                    storage_engine: configuration.engine.token(configuration.version).map(Into::into),
                    storage_migration_type: configuration.migration.map(|kind| kind.to_string()),
                    logs: Some(configuration.logs.into()),
                    usable_regions: Some(1),
                    regions: Some(database.layout.regions().to_vec()).filter(|regions| !regions.is_empty()),
                    ..LiveConfiguration::default()
                }),
                ..status
            },
        )
    }
}
