//! The data files of a backup. FoundationDB writes each once, and keeps no checksum of it.

use std::collections::BTreeMap;

/// The store's ETag of each file, by its path within the backup.
pub type Files = BTreeMap<String, String>;

/// The numbers in a data file's name, such as `log,10,20,<ID>,<block size>`, up to the first that is none.
fn versions(file: &str) -> impl Iterator<Item = i64> {
    file.rsplit('/').next().unwrap_or_default().split(',').skip(1).map_while(|number| number.parse().ok())
}

/// The first version that a file has. `None` if it is no data file, such as a property.
pub fn first_version(file: &str) -> Option<i64> {
    versions(file).next()
}

/// The files of `known` that `present` lacks or has with other content, each with which of the two.
pub fn damage<'a>(known: &'a Files, present: &'a Files) -> impl Iterator<Item = (&'a String, &'static str)> {
    known.iter().filter_map(|(file, tag)| match present.get(file) {
        None => Some((file, "is missing from the store")),
        Some(found) => (found != tag).then_some((file, "has been altered since it was written")),
    })
}

/// For each data file in `folder`, its first version and its last, which for a log is the first that it lacks.
fn spans(files: &Files, folder: &str) -> Vec<(i64, i64)> {
    let span = |file: &String| {
        let mut versions = versions(file);
        versions.next().zip(versions.next()).filter(|_| file.starts_with(folder))
    };
    let mut spans = Vec::from_iter(files.keys().filter_map(span));
    spans.sort();
    spans
}

/// Joins sorted spans that touch or overlap.
fn joined(spans: Vec<(i64, i64)>) -> Vec<(i64, i64)> {
    let mut whole: Vec<(i64, i64)> = Vec::new();
    for (start, end) in spans {
        match whole.last_mut() {
            Some((_, reached)) if start <= *reached => *reached = end.max(*reached),
            _ => whole.push((start, end)),
        }
    }
    whole
}

/// The first versions from `start` to `end` that no log file has.
pub fn gap_in_logs(files: &Files, start: i64, end: i64) -> Option<(i64, i64)> {
    let logs = joined(spans(files, "logs/"));
    let reached = logs.iter().find(|(first, next)| (*first..=*next).contains(&start)).map_or(start, |(_, next)| *next);
    let resumed = logs.iter().map(|(first, _)| *first).find(|first| *first > reached);
    (reached < end).then(|| (reached, resumed.unwrap_or(end).min(end)))
}

/// The first and last version of each window that can be restored: from a snapshot's end, as far as its logs go.
pub fn windows(files: &Files, expired_before: i64) -> Vec<(i64, i64)> {
    let logs = joined(spans(files, "logs/"));
    let window = |(start, end): (i64, i64)| match logs.iter().find(|(first, next)| *first <= start && end < *next) {
        Some((_, next)) => Some((end, next - 1)),
        // A snapshot that was taken at one version needs no log.
        None => (start == end).then_some((end, end)),
    };
    let mut windows = Vec::from_iter(
        spans(files, "snapshots/").into_iter().filter(|(start, _)| *start >= expired_before).filter_map(window),
    );
    windows.sort();
    joined(windows)
}
