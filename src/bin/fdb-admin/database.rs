//! The bare operations on a real database, by special keys where there are any. The checks are in `fdb::changes`.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use fdb_operator::fdb::admin::Answer::{Failed, NotYet, Refused};
use fdb_operator::fdb::admin::Arguments;
use fdb_operator::fdb::changes::{Database, Outcome};
use fdb_operator::fdb::hand_over::RUN_LOCALITY;
use fdb_operator::fdb::regions::{Layout, is_plain_id};
use fdb_operator::fdb::sites::probes::Unreachable;
use fdb_operator::fdb::{
    Configuration, ConnectionString, Coordinator, DatabaseStatus, MEMBER_LOCALITY, cli, clients, ip_of,
};
use foundationdb::FdbResult;

use crate::connection::Connection;

const STATUS: &[u8] = b"\xff\xff/status/json";
const WORKERS: &[u8] = b"\xff\xff/worker_interfaces/";
const COORDINATORS: &[u8] = b"\xff/coordinators";
const SET_COORDINATORS: &[u8] = b"\xff\xff/configuration/coordinators/processes";
const EXCLUDED: &[u8] = b"\xff\xff/management/excluded_locality/";
const STILL_DRAINING: &[u8] = b"\xff\xff/management/in_progress_exclusion/";
const MAINTENANCE: &[u8] = b"\xff\xff/management/maintenance/";
const STORAGE_SERVERS: &[u8] = b"\xff/serverList/";
/// Which changes are logged for backups and for disaster recovery, that log, and the agents' tasks and settings.
const BACKUP_STATE: [&[u8]; 6] = [
    b"\xff/logRanges/",
    b"\xff\x02/blog/",
    b"\xff\x02/sharedLogRangesConfig/",
    b"\xff\x02/backup-agent/",
    b"\xff\x02/backupStarted",
    b"\xff\x02/backupstatus/",
];
const UNREADABLE_ID: &str = "a data centre's ID has a character that fdbcli would misread";
const FDBCLI_TIMEOUT: Duration = Duration::from_secs(25);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const WORKERS_PATIENCE: Duration = Duration::from_secs(8);

pub struct RealDatabase {
    connection: Connection,
    arguments: Arguments,
    standby: Cell<Option<cli::Standby>>,
}

impl RealDatabase {
    pub fn open(arguments: Arguments) -> FdbResult<Self> {
        let start =
            || cli::Standby::start(tokio::process::Command::new(&arguments.fdbcli), &arguments.cluster_file).ok();
        let standby = arguments.creating.then(start).flatten().into();
        Ok(Self { connection: Connection::open(&arguments.cluster_file)?, arguments, standby })
    }

    async fn fdbcli(&self, command: &str) -> Outcome<std::process::Output> {
        let fdbcli = tokio::process::Command::new(&self.arguments.fdbcli);
        cli::run(fdbcli, &self.arguments.cluster_file, command, FDBCLI_TIMEOUT).await.map_err(Failed)
    }

    async fn command(&self, command: &str) -> Outcome {
        match self.fdbcli(command).await? {
            output if output.status.success() => Ok(()),
            output => Err(complaint(cli::words(&output))),
        }
    }
}

fn arguments(configuration: &Configuration) -> Outcome<String> {
    configuration.arguments().ok_or_else(|| Failed("there is no such storage engine".into()))
}

impl Database for RealDatabase {
    async fn status(&self) -> Outcome<DatabaseStatus> {
        DatabaseStatus::parse(&self.connection.get(STATUS).await?)
            .map_err(|error| Failed(format!("status cannot be parsed: {error}")))
    }

    async fn wait_for_workers(&self, are_enough: impl Fn(&[IpAddr]) -> bool) -> bool {
        let listed = async {
            loop {
                let workers = self.connection.under(WORKERS).await.unwrap_or_default();
                if are_enough(&Vec::from_iter(workers.iter().filter_map(|(address, _)| ip_of(address)))) {
                    return;
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::time::timeout(WORKERS_PATIENCE, listed).await.is_ok()
    }

    async fn clients(&self) -> Outcome<clients::Clients> {
        clients::parse(&self.connection.get(STATUS).await?)
            .map_err(|why| NotYet(format!("the database's list of clients is incomplete: {why}")))
    }

    async fn connection_string(&self) -> Outcome<ConnectionString> {
        String::from_utf8_lossy(&self.connection.get(COORDINATORS).await?).parse().map_err(Failed)
    }

    async fn still_draining(&self) -> Outcome<Vec<String>> {
        Ok(self.connection.under(STILL_DRAINING).await?.into_iter().map(|(address, _)| address).collect())
    }

    async fn storage_servers(&self) -> Outcome<usize> {
        Ok(self.connection.under(STORAGE_SERVERS).await?.len())
    }

    async fn first_with_storage<'a>(&self, members: &[&'a String]) -> Outcome<Option<&'a String>> {
        let servers = self.connection.under(STORAGE_SERVERS).await?;
        Ok(members.iter().copied().find(|member| servers.iter().any(|(_, entry)| has_locality(entry, member))))
    }

    async fn storage_servers_with(&self, locality: &str) -> Outcome<usize> {
        let servers = self.connection.under(STORAGE_SERVERS).await?;
        Ok(servers.iter().filter(|(_, entry)| has_locality(entry, locality)).count())
    }

    async fn commit(&self) -> Outcome {
        self.connection.commit_nothing().await
    }

    async fn forget_backups(&self) -> Outcome {
        let clear = |change: &foundationdb::Transaction| {
            for prefix in BACKUP_STATE {
                let mut end = prefix.to_vec();
                end.last_mut().into_iter().for_each(|last| *last += 1);
                change.clear_range(prefix, &end);
            }
        };
        self.connection.change(clear).await
    }

    async fn create(&self, configuration: &Configuration) -> Outcome {
        let command = format!("configure new {}", arguments(configuration)?);
        if let Some(standby) = self.standby.take()
            && standby.run(&command, FDBCLI_TIMEOUT).await.map_err(Failed)?.contains("Database created")
        {
            return Ok(());
        }
        let output = self.fdbcli(&command).await?;
        if output.status.success() || cli::words(&output).contains("Database already exists") {
            return Ok(());
        }
        Err(Failed(format!("`configure new` failed: {}", cli::words(&output))))
    }

    async fn configure(&self, configuration: &Configuration) -> Outcome {
        self.command(&format!("configure {}", arguments(configuration)?)).await
    }

    async fn configure_regions(&self, layout: &Layout, force: bool) -> Outcome {
        let arguments = layout.arguments().ok_or_else(|| Refused(UNREADABLE_ID.into()))?;
        self.command(&format!("configure {}{arguments}", if force { "FORCE " } else { "" })).await
    }

    async fn probe(&self, Coordinator { host, port, .. }: &Coordinator) -> Result<(), Unreachable> {
        let found = tokio::time::timeout(PROBE_TIMEOUT, tokio::net::lookup_host(format!("{host}:{port}"))).await;
        let addresses = Vec::from_iter(found.ok().and_then(Result::ok).ok_or(Unreachable::Name)?);
        match tokio::time::timeout(PROBE_TIMEOUT, tokio::net::TcpStream::connect(addresses.as_slice())).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) if error.kind() == std::io::ErrorKind::ConnectionRefused => Ok(()),
            _ => Err(Unreachable::Route),
        }
    }

    async fn force_recovery(&self, data_center: &str) -> Outcome {
        if !is_plain_id(data_center) {
            return Err(Refused(UNREADABLE_ID.into()));
        }
        self.command(&format!("force_recovery_with_data_loss {data_center}")).await
    }

    async fn set_coordinators(&self, coordinators: &[Coordinator]) -> Outcome {
        let addresses: Vec<String> = coordinators.iter().map(ToString::to_string).collect();
        self.connection.change(|change| change.set(SET_COORDINATORS, addresses.join(",").as_bytes())).await
    }

    /// Uses fdbcli. The special key would do, but the `foundationdb` crate cannot read the message of a refusal.
    async fn exclude(&self, members: &[String]) -> Outcome {
        if !members.iter().flat_map(|member| member.chars()).all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
            return Err(Failed("a member's ID has a character that fdbcli would misread".into()));
        }
        let localities: Vec<String> = members.iter().map(|member| format!("{MEMBER_LOCALITY}{member}")).collect();
        let words = cli::words(&self.fdbcli(&format!("exclude no_wait {}", localities.join(" "))).await?);
        let excluded = self.connection.under(EXCLUDED).await?;
        let is_done = localities.iter().all(|wanted| excluded.iter().any(|(locality, _)| locality == wanted));
        if is_done { Ok(()) } else { Err(complaint(words)) }
    }

    async fn include(&self, members: &[String]) -> Outcome {
        let key = |member: &String| [EXCLUDED, MEMBER_LOCALITY.as_bytes(), member.as_bytes()].concat();
        self.connection.change(|change| members.iter().for_each(|member| change.clear(&key(member)))).await
    }

    async fn include_runs(&self, runs: &BTreeSet<String>) -> Outcome {
        let key = |run: &String| [EXCLUDED, RUN_LOCALITY.as_bytes(), run.as_bytes()].concat();
        self.connection.change(|change| runs.iter().for_each(|run| change.clear(&key(run)))).await
    }

    async fn set_maintenance(&self, zone: &str, seconds: Option<u32>) -> Outcome {
        let key = [MAINTENANCE, zone.as_bytes()].concat();
        let edit = |change: &foundationdb::Transaction| match seconds {
            Some(seconds) => change.set(&key, seconds.to_string().as_bytes()),
            None => change.clear(&key),
        };
        self.connection.change(edit).await
    }

    async fn read(&self, key: &[u8]) -> Outcome<Option<Vec<u8>>> {
        self.connection.get_if_set(key).await
    }

    async fn under(&self, prefix: &[u8]) -> Outcome<Vec<(String, Vec<u8>)>> {
        self.connection.under(prefix).await
    }

    async fn replace(&self, key: &[u8], old: Option<&[u8]>, new: Option<&[u8]>) -> Outcome {
        self.connection.replace(key, old, new).await
    }
}

/// A storage server's entry is binary, and has each of its localities as a string with its length before it.
fn has_locality(entry: &[u8], value: &str) -> bool {
    let value = [&(value.len() as u32).to_le_bytes(), value.as_bytes()].concat();
    entry.windows(value.len()).any(|window| window == value)
}

/// Keeps only the first line of fdbcli's error: the others advise using force.
fn complaint(words: String) -> fdb_operator::fdb::admin::Answer {
    match words.find("ERROR").and_then(|start| words[start..].lines().next()) {
        Some(line) if line.contains("Could not calculate") || line.contains("unavailable") => NotYet(line.into()),
        Some(line) => Refused(line.into()),
        None => Failed(words),
    }
}
