//! Each change, with the checks that make it safe.

use std::collections::BTreeSet;
use std::time::Duration;

use fdb_operator::fdb::admin::{Answer, Arguments};
use fdb_operator::fdb::{Configuration, ConnectionString, Coordinator, DatabaseStatus, cli};
use foundationdb::options::TransactionOption;
use foundationdb::{FdbError, FdbResult, Transaction};

const STATUS: &[u8] = b"\xff\xff/status/json";
const COORDINATORS: &[u8] = b"\xff/coordinators";
const SET_COORDINATORS: &[u8] = b"\xff\xff/configuration/coordinators/processes";

const TRANSACTION_TIMEOUT_MS: i32 = 15_000;
const CONFIGURE_TIMEOUT: Duration = Duration::from_secs(25);

pub struct Database {
    handle: foundationdb::Database,
    arguments: Arguments,
}

impl Database {
    pub fn open(arguments: Arguments) -> FdbResult<Self> {
        Ok(Self { handle: foundationdb::Database::from_path(&arguments.cluster_file.to_string_lossy())?, arguments })
    }

    pub async fn create(&self, configuration: &Configuration) -> Result<Answer, String> {
        let status = self.status().await?;
        if status.available {
            return Ok(Answer::Done);
        }
        if !status.quorum_reachable {
            let silent = status.unreachable_coordinators.join(", ");
            return Ok(Answer::NotYet(format!("no quorum of coordinators answers yet; silent: {silent}")));
        }
        // FoundationDB accepts a configuration that it cannot meet, and is then unavailable.
        if let Some(shortfall) = configuration.shortfall(status.classes_and_zones()) {
            return Ok(Answer::NotYet(format!("by the database's own list, {shortfall}")));
        }
        let command = format!("configure new {}", configuration.arguments().ok_or("no such storage engine")?);
        let fdbcli = tokio::process::Command::new(&self.arguments.fdbcli);
        let output = cli::run(fdbcli, &self.arguments.cluster_file, &command, CONFIGURE_TIMEOUT).await?;
        if output.succeeded || output.words().contains("Database already exists") {
            return Ok(Answer::Done);
        }
        Err(format!("`{command}` failed: {}", output.words()))
    }

    pub async fn check_created(&self) -> Result<Answer, String> {
        Ok(if self.status().await?.available {
            Answer::Done
        } else {
            Answer::NotYet("there is no database yet".into())
        })
    }

    pub async fn set_coordinators(&self, wanted: &[Coordinator]) -> Result<Answer, String> {
        if !self.status().await?.available {
            return Ok(Answer::NotYet("the database is not available".into()));
        }
        if self.has_coordinators(wanted).await? {
            return Ok(Answer::Done);
        }
        let addresses: Vec<String> = wanted.iter().map(ToString::to_string).collect();
        let transaction = self.transaction().map_err(describe)?;
        transaction.set(SET_COORDINATORS, addresses.join(",").as_bytes());
        // A change that succeeds reports "may or may not have committed", so only reading back tells.
        let complaint = match transaction.commit().await {
            Ok(_) => "the change was not kept".into(),
            Err(error) => error.to_string(),
        };
        if self.has_coordinators(wanted).await? { Ok(Answer::Done) } else { Err(complaint) }
    }

    async fn has_coordinators(&self, wanted: &[Coordinator]) -> Result<bool, String> {
        let current: ConnectionString = String::from_utf8_lossy(&self.read(COORDINATORS).await?).parse()?;
        Ok(current.coordinators.iter().collect::<BTreeSet<_>>() == wanted.iter().collect())
    }

    async fn status(&self) -> Result<DatabaseStatus, String> {
        DatabaseStatus::parse(&self.read(STATUS).await?).map_err(|error| format!("status cannot be parsed: {error}"))
    }

    async fn read(&self, key: &[u8]) -> Result<Vec<u8>, String> {
        let mut transaction = self.transaction().map_err(describe)?;
        loop {
            match transaction.get(key, false).await {
                Ok(value) => return Ok(value.map(|value| value.to_vec()).unwrap_or_default()),
                // The timeout outlives each retry, and ends the loop.
                Err(error) => transaction = transaction.on_error(error).await.map_err(describe)?,
            }
            allow_system_keys(&transaction).map_err(describe)?;
        }
    }

    fn transaction(&self) -> FdbResult<Transaction> {
        let transaction = self.handle.create_trx()?;
        transaction.set_option(TransactionOption::Timeout(TRANSACTION_TIMEOUT_MS))?;
        allow_system_keys(&transaction)?;
        Ok(transaction)
    }
}

fn allow_system_keys(transaction: &Transaction) -> FdbResult<()> {
    use TransactionOption::{LockAware, PrioritySystemImmediate, ReadSystemKeys, SpecialKeySpaceEnableWrites};
    [ReadSystemKeys, LockAware, PrioritySystemImmediate, SpecialKeySpaceEnableWrites]
        .into_iter()
        .try_for_each(|option| transaction.set_option(option))
}

fn describe(error: FdbError) -> String {
    format!("{error} (error {})", error.code())
}
