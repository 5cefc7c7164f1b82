//! Which version the database had at which time. It notes that every 10 s, but a backup does not, and a restore must not
//! need the database that was lost. So its notes are copied to the store, a file a day.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{escape, unescape};

const PREFIX: &[u8] = b"\xff\x02/timeKeeper/map/";
const DAY_SECONDS: i64 = 86_400;
/// A time that is further than this past the last note is not covered by it.
const LONGEST_STEP_SECONDS: i64 = 15;

/// Versions, by the Unix second in which they were read.
pub type Times = BTreeMap<i64, i64>;

/// Days since 1970, in UTC.
pub fn day_of(time: Timestamp) -> i64 {
    time.as_second().div_euclid(DAY_SECONDS)
}

pub fn file_of(day: i64) -> String {
    format!("times-{}", Timestamp::from_second(day * DAY_SECONDS).unwrap_or_default().strftime("%F"))
}

/// For fdbcli.
pub fn command_for(day: i64) -> String {
    let key = |day: i64| {
        let second = u32::try_from(day * DAY_SECONDS).unwrap_or(u32::MAX).to_be_bytes();
        escape(&[PREFIX, &[0x18], &second].concat())
    };
    format!(
        "option on READ_SYSTEM_KEYS; option on READ_LOCK_AWARE; getrange {} {} {DAY_SECONDS}",
        key(day),
        key(day + 1)
    )
}

/// From the output of [`command_for`].
pub fn parse(output: &str) -> Times {
    let entry = |line: &str| {
        let bytes = unescape(line.strip_prefix('`')?)?;
        let (second, rest) = tuple_integer(bytes.strip_prefix(PREFIX)?)?;
        Some((second, tuple_integer(rest.strip_prefix(b"' is `")?)?.0))
    };
    output.lines().filter_map(entry).collect()
}

/// A whole number in the tuple layer's encoding, and what follows it.
fn tuple_integer(bytes: &[u8]) -> Option<(i64, &[u8])> {
    let (code, rest) = bytes.split_first()?;
    let (digits, rest) = rest.split_at_checked(code.checked_sub(0x14)?.into())?;
    let number = digits.iter().try_fold(0i64, |number, digit| number.checked_mul(256)?.checked_add((*digit).into()));
    Some((number?, rest))
}

/// The last version that is sure to hold no commit from after `time`. It is never one before `earliest`.
pub fn version_at(times: &Times, time: Timestamp, earliest: i64) -> Result<i64, String> {
    let times = Times::from_iter(
        times.iter().map(|(second, version)| (*second, *version)).filter(|(_, version)| *version >= earliest),
    );
    let wanted = time.as_second();
    let show = |second: &i64| Timestamp::from_second(*second).unwrap_or_default();
    match (times.range(..wanted).next_back(), times.range(wanted..).next()) {
        (Some((second, _)), None) if wanted.saturating_sub(*second) > LONGEST_STEP_SECONDS => {
            Err(format!("the backup's times end at {}", show(second)))
        }
        (Some((_, version)), _) => Ok(*version),
        (None, Some((second, _))) => {
            Err(format!("the earliest time that can be restored is {}", show(&second.saturating_add(1))))
        }
        (None, None) => Err("the store has no restorable time on that day".into()),
    }
}
