//! The official operator's lock, with its keys and its encoding, so that both operators can share a database.

use foundationdb_tuple::{Element, pack, unpack};
use serde::{Deserialize, Serialize};

use super::called;
use crate::fdb::admin::Answer::{NotYet, Refused};
use crate::fdb::changes::{Database, Outcome};

pub const DEFAULT_PREFIX: &[u8] = b"\xff\x02/org.foundationdb.kubernetes-operator";

/// Where the official operator lists each site's unfinished work, with `synchronizationMode: global`.
const PENDING: [&str; 8] = [
    "pendingForRemoval",
    "pendingForExclusion",
    "pendingForInclusion",
    "pendingForRestart",
    "readyForExclusion",
    "readyForInclusion",
    "readyForRestart",
    "processAddresses",
];

/// A site, and the prefix of the official operator's keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claimant {
    pub site: String,
    pub key_prefix: Vec<u8>,
}

/// Times are in Unix seconds, by the holder's clock.
#[derive(Debug, PartialEq)]
pub struct Lock {
    pub holder: String,
    pub start: i64,
    pub end: i64,
}

impl Lock {
    pub fn encode(&self) -> Vec<u8> {
        pack(&(&self.holder, self.start, self.end))
    }

    pub fn decode(value: &[u8]) -> Option<Self> {
        match unpack::<Vec<Element>>(value).ok()?.as_slice() {
            [Element::String(holder), Element::Int(start), Element::Int(end), ..] => {
                Some(Self { holder: holder.to_string(), start: *start, end: *end })
            }
            _ => None,
        }
    }
}

impl Claimant {
    pub(super) fn key(&self, name: &str) -> Vec<u8> {
        [&self.key_prefix, b"/".as_slice(), name.as_bytes()].concat()
    }

    async fn is_barred(&self, database: &impl Database, site: &str) -> Outcome<bool> {
        Ok(database.read(&self.key(&format!("denyList/{site}"))).await?.is_some())
    }

    pub(super) async fn set_barred(&self, database: &impl Database, site: &str, is_barred: bool) -> Outcome {
        let key = self.key(&format!("denyList/{site}"));
        database.replace(&key, database.read(&key).await?.as_deref(), is_barred.then_some(site.as_bytes())).await
    }

    /// Clears what the official operator has listed for this site. Nobody else would, and the other sites wait for it.
    pub(super) async fn clear_pending(&self, database: &impl Database) -> Outcome {
        for list in PENDING.map(|list| self.key(&format!("{list}/{}/", self.site))) {
            for (member, value) in database.under(&list).await? {
                database.replace(&[&list, member.as_bytes()].concat(), Some(&value), None).await?;
            }
        }
        Ok(())
    }

    /// Takes or extends the lock. It is also taken from the sites in `away`, which can no longer release it.
    pub(super) async fn take(&self, database: &impl Database, now: i64, seconds: i64, away: &[String]) -> Outcome {
        let key = self.key("global");
        let stored = database.read(&key).await?;
        if self.is_barred(database, &self.site).await? {
            return Err(NotYet("this site is on the deny list".into()));
        }
        let mut start = now;
        if let Some(value) = stored.as_deref().filter(|value| !value.is_empty()) {
            let lock = Lock::decode(value).ok_or_else(|| Refused("the lock's key has another kind of value".into()))?;
            let is_free = lock.end < now || away.contains(&lock.holder);
            if lock.holder != self.site && !is_free && !self.is_barred(database, &lock.holder).await? {
                return Err(NotYet(format!("{} holds it", called(&lock.holder))));
            }
            start = lock.start.min(now);
        }
        let lock = Lock { holder: self.site.clone(), start, end: now.saturating_add(seconds) };
        database.replace(&key, stored.as_deref(), Some(&lock.encode())).await
    }

    pub(super) async fn release(&self, database: &impl Database) -> Outcome {
        let key = self.key("global");
        match database.read(&key).await? {
            Some(value) if Lock::decode(&value).is_some_and(|lock| lock.holder == self.site) => {
                database.replace(&key, Some(&value), None).await
            }
            _ => Ok(()),
        }
    }
}
