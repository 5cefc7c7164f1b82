//! Digests of some keys at one version, by which a restored database is compared with its source.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{escape, times, unescape};
use crate::tls::digest;

/// The database keeps the first key of each shard here.
const SHARDS: &[u8] = b"\xff/keyServers/";
const MOST_SHARDS: usize = 50_000;
const MOST_PLACES: usize = 16;
/// All are read in one transaction, which has 5 s, and a value can have 100 KB.
const MOST_KEYS: usize = 512;
/// A key can have 10 KB, and fdbcli's whole script must fit in one argument.
const LONGEST_START: usize = 256;

pub type KeyRange = (Vec<u8>, Vec<u8>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub time: Timestamp,
    pub version: i64,
    /// The fdbcli script that read the keys. It quotes keys, so it must stay out of status and logs.
    pub script: String,
    /// For each place that was read, the number of keys and a digest of them and their values.
    pub places: Vec<(usize, String)>,
}

impl Sample {
    /// Decodes ranges that are each `start end`. With none, it is the range of all keys.
    pub fn ranges(escaped: &[String]) -> Vec<KeyRange> {
        let decode = |range: &String| range.split_once(' ').and_then(|(start, end)| unescape(start).zip(unescape(end)));
        if escaped.is_empty() { vec![(Vec::new(), vec![0xff])] } else { escaped.iter().filter_map(decode).collect() }
    }

    /// The fdbcli script that lists the shards.
    pub fn shards_script() -> String {
        let prefix = escape(SHARDS);
        format!(r"option on READ_SYSTEM_KEYS; getrangekeys {prefix} {prefix}\xff {MOST_SHARDS}")
    }

    /// The script that reads from the starts of some ranges and shards. Another `seed` chooses others.
    pub fn script(ranges: &[KeyRange], shards_output: &str, seed: &str) -> String {
        let key_in = |line: &str| {
            unescape(line.strip_prefix('`')?.strip_suffix('\'')?)?.strip_prefix(SHARDS).map(<[u8]>::to_vec)
        };
        let shards = shards_output.lines().filter_map(key_in).filter_map(|mut start| {
            start.truncate(LONGEST_START);
            let (_, end) = ranges.iter().find(|(first, end)| *first < start && start < *end)?;
            Some((start, end.clone()))
        });
        let mut places = Vec::from_iter(ranges.iter().cloned().chain(shards));
        places.sort_by_cached_key(|(start, _)| digest([seed.as_bytes(), start].concat()));
        places.dedup();
        places.truncate(MOST_PLACES);
        let limit = MOST_KEYS / places.len().max(1);
        let reads =
            places.iter().map(|(start, end)| format!(r#"; getrange "{}" {} {limit}"#, escape(start), escape(end)));
        format!("begin; getversion{}", String::from_iter(reads))
    }

    /// From the output of `script`. `None` unless it has the version and an answer to every read.
    pub fn parse(script: String, output: &str, time: Timestamp) -> Option<Self> {
        let answers = output.split("\nRange limited to ").skip(1);
        let places = Vec::from_iter(answers.map(|answer| {
            let pairs = Vec::from_iter(answer.lines().filter(|line| line.starts_with('`')));
            (pairs.len(), digest(pairs.join("\n")))
        }));
        let version = times::present_version(output)?;
        (places.len() == script.matches("; getrange ").count()).then_some(Self { time, version, script, places })
    }

    pub fn keys(&self) -> usize {
        self.places.iter().map(|(keys, _)| keys).sum()
    }

    /// In how many places `other`, from the same script, has other keys or values.
    pub fn differences(&self, other: &Self) -> usize {
        self.places.iter().zip(&other.places).filter(|(own, theirs)| own != theirs).count()
    }
}
