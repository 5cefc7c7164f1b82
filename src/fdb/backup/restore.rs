//! Parses `fdbrestore status`, which has no JSON output.

use serde::{Deserialize, Serialize};

/// The names are public: they appear in a restore's `status.state`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum RestoreState {
    #[default]
    #[strum(to_string = "uninitialized", serialize = "unitialized")]
    Uninitialized,
    Queued,
    Starting,
    Running,
    Completed,
    Aborted,
    /// Our own state, which FoundationDB lacks: the destination was not empty.
    Refused,
    /// Our own state too: the database completed this restore earlier, and may no longer have its data.
    Cleared,
}

impl RestoreState {
    /// The database is locked while a restore is under way.
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Queued | Self::Starting | Self::Running)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RestoreProgress {
    pub state: RestoreState,
    pub blocks_done: i64,
    pub blocks: i64,
    pub bytes_written: i64,
    pub version: i64,
    /// The last error, if it is under two minutes old.
    pub error: Option<String>,
    /// The restore is complete, but the database has no key of those that it wrote, or has part of an aborted restore.
    pub is_undone: bool,
}

impl RestoreProgress {
    /// Whether the status of all tags has a restore that was aborted after it wrote something.
    pub fn lists_half_of_one(output: &str) -> bool {
        let mut all = output.split("Tag: ").filter_map(|one| Self::parse(one).ok());
        all.any(|one| one.state == RestoreState::Aborted && one.bytes_written > 0)
    }

    pub fn parse(output: &str) -> Result<Self, String> {
        const RECENT_SECONDS: i64 = 120;
        let field = |name: &str| output.split_once(&format!("  {name}: "))?.1.split_whitespace().next();
        let error = || {
            let (error, _) = output.split_once("  LastError: '")?.1.split_once("s ago.\n")?;
            let (words, age) = error.rsplit_once("' ")?;
            (age.parse::<i64>().ok()? < RECENT_SECONDS).then(|| super::redact(words))
        };
        let parse = || {
            let (done, all) = field("Blocks")?.split_once('/')?;
            Some(Self {
                state: field("State")?.parse().ok()?,
                blocks_done: done.parse().ok()?,
                blocks: all.parse().ok()?,
                bytes_written: field("BytesWritten")?.parse().ok()?,
                version: output.rsplit_once("  Version: ")?.1.split_whitespace().next()?.parse().ok()?,
                error: error(),
                is_undone: false,
            })
        };
        parse().ok_or_else(|| format!("its output cannot be parsed: {}", super::redact(output)))
    }
}
