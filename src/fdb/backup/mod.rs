//! Where backups are kept, and what `fdbbackup` and `fdbrestore` say of them.

mod description;
mod location;
mod restore;
mod status;
pub mod times;

pub use description::{Cut, Description};
pub use location::{Account, Keys, Location, redact};
pub use restore::{RestoreProgress, RestoreState};
pub use status::{BackupProgress, Point, Run, RunState, recent_errors};

use super::Version;

/// FoundationDB reads this many bytes of an encryption key's file.
pub const KEY_BYTES: usize = 32;

/// Whether `version` can encrypt backups. Earlier ones accept a key, but do not record that the backup needs it.
pub fn can_encrypt(version: Version) -> bool {
    match version.protocol() {
        (7, 3) => version.patch >= 73,
        (7, 4) => version.patch >= 6,
        series => series > (7, 4),
    }
}

/// Escapes a database key for FoundationDB's programs.
pub fn escape(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect()
}

/// Decodes a database key as FoundationDB's programs print it.
pub fn unescape(text: &str) -> Option<Vec<u8>> {
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::new());
    loop {
        let (byte, length) = match rest {
            [] => return Some(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', b'x', high, low, ..] => (*hex::decode([*high, *low]).ok()?.first()?, 4),
            [b'\\', ..] => return None,
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
