//! Reads and writes keys of one database, each with a deadline.

use fdb_operator::fdb::admin::Answer;
use fdb_operator::fdb::changes::Outcome;
use foundationdb::options::{ConflictRangeType, TransactionOption};
use foundationdb::{FdbError, FdbResult, RangeOption, Transaction};
use futures::TryStreamExt;

const SPECIAL_KEYS_FAILURE: i32 = 2117;
/// The status of a database that is down takes 14 s.
const TRANSACTION_TIMEOUT_MS: i32 = 20_000;
/// Short, as a reconcile waits for it while the database may be stalled.
const COMMIT_TIMEOUT_MS: i32 = 4_000;
const UNUSED_KEY: &[u8] = b"fdb-operator/commit-check";

pub struct Connection(foundationdb::Database);

impl Connection {
    pub fn open(cluster_file: &std::path::Path) -> FdbResult<Self> {
        foundationdb::Database::from_path(&cluster_file.to_string_lossy()).map(Self)
    }

    pub async fn get(&self, key: &[u8]) -> Outcome<Vec<u8>> {
        self.get_if_set(key).await.map(Option::unwrap_or_default)
    }

    pub async fn get_if_set(&self, key: &[u8]) -> Outcome<Option<Vec<u8>>> {
        self.read(async |transaction| Ok(transaction.get(key, false).await?.map(|value| value.to_vec()))).await
    }

    /// The keys under `prefix`, without it, and their values.
    pub async fn under(&self, prefix: &[u8]) -> Outcome<Vec<(String, Vec<u8>)>> {
        let end = [prefix, b"\xff\xff"].concat();
        self.read(async |transaction| {
            let pairs = transaction.get_ranges_keyvalues(RangeOption::from((prefix, end.as_slice())), false);
            let name = |key: &[u8]| String::from_utf8_lossy(key.strip_prefix(prefix).unwrap_or(key)).into_owned();
            pairs.map_ok(|pair| (name(pair.key()), pair.value().to_vec())).try_collect().await
        })
        .await
    }

    async fn read<T>(&self, attempt: impl AsyncFn(&Transaction) -> FdbResult<T>) -> Outcome<T> {
        let mut transaction = self.transaction()?;
        loop {
            match attempt(&transaction).await {
                Ok(value) => return Ok(value),
                // The timeout outlives each retry, and ends the loop.
                Err(error) => transaction = transaction.on_error(error).await.map_err(failed)?,
            }
            allow_system_keys(&transaction)?;
        }
    }

    /// Commits `edit` with no retry: the checks that went before would be out of date for a second try.
    pub async fn change(&self, edit: impl FnOnce(&Transaction)) -> Outcome {
        let transaction = self.transaction()?;
        edit(&transaction);
        transaction.commit().await.map(drop).map_err(|error| not_changed(*error))
    }

    /// Sets or clears the key, only if it still has the value `old`.
    pub async fn replace(&self, key: &[u8], old: Option<&[u8]>, new: Option<&[u8]>) -> Outcome {
        let transaction = self.transaction()?;
        if transaction.get(key, false).await.map_err(not_changed)?.as_deref() != old {
            return Err(Answer::NotYet("another client was quicker".into()));
        }
        match new {
            Some(value) => transaction.set(key, value),
            None => transaction.clear(key),
        }
        transaction.commit().await.map(drop).map_err(|error| not_changed(*error))
    }

    /// Proves that commits work without writing: a conflict range alone takes a transaction through proxies and logs.
    pub async fn commit_nothing(&self) -> Outcome {
        let commit = async {
            let transaction = self.0.create_trx()?;
            transaction.set_option(TransactionOption::Timeout(COMMIT_TIMEOUT_MS))?;
            transaction.set_option(TransactionOption::LockAware)?;
            transaction.get_read_version().await?;
            transaction.add_conflict_range(UNUSED_KEY, &[UNUSED_KEY, b"\0"].concat(), ConflictRangeType::Write)?;
            transaction.commit().await.map(drop).map_err(|error| *error)
        };
        commit.await.map_err(|error: FdbError| Answer::NotYet(error.to_string()))
    }

    fn transaction(&self) -> Outcome<Transaction> {
        let transaction = self.0.create_trx().map_err(failed)?;
        transaction.set_option(TransactionOption::Timeout(TRANSACTION_TIMEOUT_MS)).map_err(failed)?;
        allow_system_keys(&transaction)?;
        Ok(transaction)
    }
}

fn allow_system_keys(transaction: &Transaction) -> Outcome {
    use TransactionOption::{AccessSystemKeys, LockAware, PrioritySystemImmediate, SpecialKeySpaceEnableWrites};
    [AccessSystemKeys, LockAware, PrioritySystemImmediate, SpecialKeySpaceEnableWrites]
        .into_iter()
        .try_for_each(|option| transaction.set_option(option))
        .map_err(failed)
}

fn not_changed(error: FdbError) -> Answer {
    match error.code() {
        SPECIAL_KEYS_FAILURE => Answer::Refused(format!("error {SPECIAL_KEYS_FAILURE}")),
        _ if error.is_retryable() => Answer::NotYet(error.to_string()),
        _ => failed(error),
    }
}

fn failed(error: FdbError) -> Answer {
    Answer::Failed(format!("{error} (error {})", error.code()))
}
