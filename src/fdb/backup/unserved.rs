//! Finds a backup or a restore that no backup agent serves. Only the agents put those into `status json`.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::escape;
use super::times::OPTIONS;

/// A key here makes the commit proxies keep a copy of every change, until an agent takes it away.
const LOG_RANGES: &[u8] = b"\xff/logRanges/";
/// A restore keeps its settings here under its ID, which is also that of its lock.
const RESTORES: &[u8] = b"\xff\x02/restore-agent/uid->config/";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unserved {
    pub backup: bool,
    pub restore: bool,
}

/// What to look up in a database that has no agent.
pub struct Lookup {
    lock: Option<Vec<u8>>,
}

impl Lookup {
    /// `None` if the status lists an agent, or does not say.
    pub fn after(status: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Document {
            cluster: Cluster,
        }

        #[derive(Deserialize)]
        struct Cluster {
            layers: Map<String, Value>,
            #[serde(default)]
            database_lock_state: Value,
        }

        let Document { cluster } = crate::fdb::status::document::parse(status).ok()?;
        let has_agent = |layer: &str| {
            let instances = cluster.layers.get(layer).and_then(|layer| layer["instances"].as_object());
            instances.is_some_and(|instances| !instances.is_empty())
        };
        // `dr_agent` takes changes away too.
        if cluster.layers.get("_valid")? != true || ["backup", "dr_backup"].into_iter().any(has_agent) {
            return None;
        }
        // An ID is printed as two numbers, and stored with the low byte of each first.
        let printed = cluster.database_lock_state["lock_uid"].as_str().and_then(|id| hex::decode(id).ok());
        Some(Self { lock: printed.map(|id| id.chunks(8).flat_map(|half| half.iter().rev().copied()).collect()) })
    }

    pub fn command(&self) -> String {
        let restore = self.lock.as_ref().map(|lock| [RESTORES, lock].concat());
        let first_under = |prefix: &[u8]| format!(r"; getrangekeys {0} {0}\xff\xff 1", escape(prefix));
        let reads = String::from_iter([LOG_RANGES].into_iter().chain(restore.as_deref()).map(first_under));
        format!("{OPTIONS}{reads}")
    }
}

impl Unserved {
    /// Parses the output of [`Lookup::command`].
    pub fn parse(output: &str) -> Self {
        let has = |prefix| super::keys_in(output).any(|key| key.starts_with(prefix));
        Self { backup: has(LOG_RANGES), restore: has(RESTORES) }
    }
}
