//! Which versions of FoundationDB can read each other's encrypted backups.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::fdb::Version;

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

/// How a backup's files are encrypted. A version reads and writes one format, and does not notice another.
///
/// The text form is stored, in the bucket's `label.json` and in status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub enum Format {
    SmallBlocks,
    LargeBlocks,
    /// The format of a version whose source has not been compared with any other's.
    Unchecked(Version),
}

impl Format {
    /// The files of a backup in which FoundationDB notes that it is encrypted. Each format has its own.
    pub const PROPERTIES: [(&str, Self); 2] = [
        ("properties/encryption_metadata", Self::LargeBlocks),
        ("properties/file_level_encryption", Self::SmallBlocks),
    ];

    pub fn of(version: Version) -> Self {
        match (version.major, version.minor, version.patch, version.release_candidate) {
            (7, 3, 73..=77, None) | (7, 4, 6, None) => Self::SmallBlocks,
            (7, 3, 78..=79, None) => Self::LargeBlocks,
            _ => Self::Unchecked(version),
        }
    }

    /// Whether `version` can read and add to files of this format.
    pub fn suits(self, version: Version) -> bool {
        self.checked() == Self::of(version)
    }

    /// An earlier release may have stored as unchecked a version that this one knows.
    fn checked(self) -> Self {
        if let Self::Unchecked(version) = self { Self::of(version) } else { self }
    }

    /// The versions that [`Self::suits`], for a message.
    pub fn readers(self) -> String {
        match self.checked() {
            Self::SmallBlocks => "7.3.73 to 7.3.77, or 7.4.6".into(),
            Self::LargeBlocks => "7.3.78 or 7.3.79".into(),
            Self::Unchecked(version) => version.to_string(),
        }
    }

    /// Whether one of [`Self::PROPERTIES`] says that the backup is encrypted. A plain backup has the file too.
    pub fn is_declared_by(property: &[u8]) -> bool {
        serde_json::from_slice::<serde_json::Value>(property)
            .is_ok_and(|value| value == 1 || value["is_encryption_enabled"] == true)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SmallBlocks => f.write_str("4KiB"),
            Self::LargeBlocks => f.write_str("1MiB"),
            Self::Unchecked(version) => version.fmt(f),
        }
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "4KiB" => Ok(Self::SmallBlocks),
            "1MiB" => Ok(Self::LargeBlocks),
            version => version.parse().map(Self::Unchecked),
        }
    }
}
