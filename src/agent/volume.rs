//! Guards the data volume. A storage server that meets a new database deletes its own files.

use std::path::Path;
use std::{fs, io};

use crate::fdb::ConnectionString;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{LOW_SPACE_PERCENT, Orders};

pub const CLUSTER_FILE: &str = "fdb.cluster";
const OWNER_FILE: &str = "cluster-id";
const DATA_PREFIXES: [&str; 5] = ["storage-", "log-", "log2-", "logqueue-", "coordination-"];

/// Refuses a volume that holds FoundationDB files and was not marked by this cluster.
fn check(data: &Path, cluster_id: &str) -> Result<(), Problem> {
    let owner = match fs::read_to_string(data.join(OWNER_FILE)) {
        Ok(owner) if owner.trim() == cluster_id => return Ok(()),
        Ok(owner) => format!("cluster ID {}", owner.trim()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => "an unknown cluster".into(),
        Err(error) => return Err(unusable(&data.join(OWNER_FILE), &error)),
    };
    match find_data(data, true).map_err(|error| unusable(data, &error))? {
        None => Ok(()),
        Some(file) => {
            let cause = format!("the volume holds FoundationDB data of {owner}, which a start here could erase");
            Err(Problem::new(Step::StartProcesses, Reason::ForeignData, cause)
                .file(file)
                .help("Bind this member's claim to an empty volume."))
        }
    }
}

pub fn cluster_file(data: &Path) -> Option<ConnectionString> {
    fs::read_to_string(data.join(CLUSTER_FILE)).ok()?.lines().find_map(|line| line.parse().ok())
}

/// Marks the volume as ours. While it is `idle`, also replaces a cluster file that names retired coordinators, or
/// addresses that they have left.
pub fn prepare(data: &Path, orders: &Orders, is_inherited: bool, idle: bool) -> Result<(), Problem> {
    let kept = cluster_file(data);
    // The ID changes with the coordinators, so only the description can be compared.
    let is_of_this_database = kept
        .as_ref()
        .zip(orders.connection_string.as_ref())
        .is_some_and(|(kept, current)| kept.description == current.description);
    if !(is_inherited && is_of_this_database) {
        check(data, &orders.cluster_id)?;
    }
    let write = |name: &str, content: &str| {
        super::replace_file(&data.join(name), content.as_bytes()).map_err(|error| unusable(&data.join(name), &error))
    };
    if !fs::read_to_string(data.join(OWNER_FILE)).is_ok_and(|owner| owner.trim() == orders.cluster_id) {
        write(OWNER_FILE, &orders.cluster_id)?;
    }
    match (kept, &orders.connection_string) {
        (Some(kept), Some(current))
            if idle && (orders.superseded.contains(&kept.id) || kept.is_readdressed_in(current)) =>
        {
            write(CLUSTER_FILE, &current.to_string())
        }
        _ => Ok(()),
    }
}

/// Whether the data is at the top, where the split image keeps that of a pod's only process.
pub fn is_flat(data: &Path) -> Result<bool, Problem> {
    let has_data = |folder: &Path| {
        let is_data = |entry: fs::DirEntry| {
            DATA_PREFIXES.iter().any(|prefix| entry.file_name().to_string_lossy().starts_with(prefix))
        };
        match fs::read_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            entries => entries.map(|entries| entries.flatten().any(is_data)).map_err(|error| unusable(folder, &error)),
        }
    };
    Ok(has_data(data)? && !has_data(&data.join("1"))?)
}

/// Blocks that are reserved for root count as neither used nor free, as with `df`.
pub fn is_low_on_space(data: &Path) -> bool {
    nix::sys::statvfs::statvfs(data).is_ok_and(|volume| {
        let (used, free) =
            (u128::from(volume.blocks().saturating_sub(volume.blocks_free())), u128::from(volume.blocks_available()));
        free * 100 < (used + free) * u128::from(LOW_SPACE_PERCENT)
    })
}

fn find_data(folder: &Path, top: bool) -> io::Result<Option<String>> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name == CLUSTER_FILE || DATA_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            return Ok(Some(entry.path().display().to_string()));
        }
        // Each process has a folder named by its number, or elsewhere by its port.
        if top
            && name.parse::<u16>().is_ok()
            && entry.file_type()?.is_dir()
            && let Some(found) = find_data(&entry.path(), false)?
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

fn unusable(path: &Path, error: &io::Error) -> Problem {
    Problem::new(Step::StartProcesses, Reason::AgentFailed, format!("the data volume cannot be used: {error}"))
        .file(path.display())
        .help("Check that it has room, and that the pod's user or fsGroup may write to it.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layout_is_where_the_data_is() {
        let data = tempfile::tempdir().unwrap();
        fs::create_dir(data.path().join("1")).unwrap();
        for (file, expected) in [(CLUSTER_FILE, false), ("storage-a.sqlite", true), ("1/storage-b.sqlite", false)] {
            fs::write(data.path().join(file), "").unwrap();
            assert_eq!(is_flat(data.path()).unwrap(), expected, "with {file}");
        }
    }
}
