//! Where backups are kept, and what `fdbbackup` and `fdbrestore` say of them.

mod description;
mod encryption;
pub mod files;
mod location;
mod parts;
mod peers;
mod restore;
mod sample;
mod status;
pub mod times;
mod unserved;

pub use description::{Cut, Description};
pub use encryption::{Format, KEY_BYTES, can_encrypt};
pub use location::{Account, Keys, Location, NOTES, redact};
pub use peers::peer_rules;
pub use restore::{RestoreProgress, RestoreState};
pub use sample::Sample;
pub use status::{BackupProgress, Point, Run, RunState, agent_versions, recent_errors};
pub use unserved::{Lookup, Unserved};

/// Escapes a database key for FoundationDB's programs.
pub fn escape(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect()
}

/// The keys that `getrangekeys` has printed.
pub fn keys_in(output: &str) -> impl Iterator<Item = Vec<u8>> {
    output.lines().filter_map(|line| unescape(line.trim_end().strip_prefix('`')?.strip_suffix('\'')?))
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
