//! Guards the data volume. A storage server that meets a new database deletes its own files.

use std::path::Path;
use std::{fs, io};

use crate::fdb::{ConnectionString, Version};
use crate::problem::{Problem, Reason, Step};
use crate::protocol::{LOW_SPACE_PERCENT, MemberOrders, Orders};

pub const CLUSTER_FILE: &str = "fdb.cluster";
const OWNER_FILE: &str = "cluster-id";
/// Holds the latest minor version that has run on the volume, as one of its releases.
const VERSION_FILE: &str = "fdb-version";
/// fdbserver writes it into its folder before it joins.
const PROCESS_ID_FILE: &str = "processId";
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

fn is_marked(data: &Path, cluster_id: &str) -> bool {
    fs::read_to_string(data.join(OWNER_FILE)).is_ok_and(|owner| owner.trim() == cluster_id)
}

fn write(data: &Path, name: &str, content: &str) -> Result<(), Problem> {
    super::replace_file(&data.join(name), content.as_bytes()).map_err(|error| unusable(&data.join(name), &error))
}

/// Marks the volume with our cluster ID. If `idle` (no process runs), also replaces a cluster file that names retired
/// coordinators, or names the present ones at old addresses.
pub fn prepare(data: &Path, orders: &Orders, member: Option<&MemberOrders>, idle: bool) -> Result<(), Problem> {
    let kept = cluster_file(data);
    let strings = kept.as_ref().zip(orders.connection_string.as_ref());
    let is_known = strings.is_some_and(|(kept, current)| kept.id == current.id || orders.superseded.contains(&kept.id));
    // A connection string's ID changes with the coordinators, so only the description can be compared.
    let is_inherited = member.is_some_and(|member| member.is_inherited)
        && strings.is_some_and(|(kept, current)| kept.description == current.description);
    if orders.separated_from.as_ref().is_some_and(|original| is_marked(data, original)) {
        if kept.is_some() && !is_known {
            return Err(newer_than_record(data));
        }
    } else if !is_inherited {
        check(data, &orders.cluster_id)?;
    }
    if idle && member.is_some_and(|member| member.has_data) {
        check_has_run(data)?;
    }
    if let Some((_, current)) = strings.filter(|(kept, current)| idle && is_known && kept != current) {
        write(data, CLUSTER_FILE, &current.to_string())?;
    }
    if !is_marked(data, &orders.cluster_id) {
        if find_data(data, true).is_ok_and(|found| found.is_none()) {
            let _ = fs::remove_file(data.join(VERSION_FILE));
        }
        write(data, OWNER_FILE, &orders.cluster_id)?;
    }
    Ok(())
}

/// For a copied volume whose cluster file the operator does not know: it would lead a process to the original database.
fn newer_than_record(data: &Path) -> Problem {
    let cause = "the volume was copied after the record, and names coordinators of the original that the record lacks";
    Problem::new(Step::StartProcesses, Reason::ForeignData, cause)
        .file(data.join(CLUSTER_FILE).display())
        .help("Make the copy again, with the objects and the volumes from one moment.")
}

/// Refuses a used volume that has become empty: on one, a coordinator would answer that there is no database.
fn check_has_run(data: &Path) -> Result<(), Problem> {
    for folder in [data.join("1"), data.into()] {
        if folder.join(PROCESS_ID_FILE).try_exists().map_err(|error| unusable(&folder, &error))? {
            return Ok(());
        }
    }
    let cause = "the database has used this member's volume, and it is now empty, so the member is held";
    Err(Problem::new(Step::StartProcesses, Reason::VolumeEmpty, cause).file(data.display()).help(
        "Bring its volume back and delete the pod. Or wait: if the database can do without it, it is filled again.",
    ))
}

pub fn version(data: &Path) -> Option<Version> {
    fs::read_to_string(data.join(VERSION_FILE)).ok()?.trim().parse().ok()
}

/// Refuses a program of an earlier minor version than the volume's last, which may have changed the files' format.
pub fn check_version(data: &Path, program: Option<Version>) -> Result<(), Problem> {
    let Some((last, program)) = version(data).zip(program).filter(|(last, next)| last.protocol() > next.protocol())
    else {
        return Ok(());
    };
    let cause = format!("FoundationDB {last} has run on the volume, so {program} may not");
    Err(Problem::new(Step::StartProcesses, Reason::WrongImageVersion, cause)
        .file(data.join(VERSION_FILE).display())
        .help(format!("Set spec.version to {last}.")))
}

/// Notes the program's version on the volume, if it is of a later minor version. Call it before the program starts.
pub fn note_version(data: &Path, program: Option<Version>) -> Result<(), Problem> {
    match program.filter(|next| version(data).is_none_or(|last| last.protocol() < next.protocol())) {
        Some(next) => write(data, VERSION_FILE, &next.to_string()),
        None => Ok(()),
    }
}

/// Whether the data is at the top of the volume, where the official split image keeps that of a pod's only process.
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
