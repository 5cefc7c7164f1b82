//! Copies programs between containers.

use std::path::Path;
use std::{fs, io};

use super::{failed, programs};
use crate::problem::Problem;
use crate::protocol::layout;

pub fn install_agent(folder: &Path) -> Result<(), Problem> {
    let target = folder.join("fdb-agent");
    (std::env::current_exe().and_then(|program| copy(&program, &target)))
        .map_err(|error| failed("the agent cannot be copied", &error).file(target.display()))?;
    let hosts = folder.join(layout::HOSTS_COPY);
    fs::write(&hosts, fs::read(layout::HOSTS).unwrap_or_default())
        .map_err(|error| failed("the list of hosts cannot be copied", &error).file(hosts.display()))
}

pub fn stage_programs(root: &Path, main_container_version: &str) -> Result<(), Problem> {
    let path = |path: &str| root.join(path.trim_start_matches('/'));
    let version = fs::read_to_string(path(layout::VERSION_FILE))
        .map_err(|error| failed("the image's version cannot be read", &error).file(layout::VERSION_FILE))?;
    if version.trim() == main_container_version {
        return Ok(());
    }
    let folder = path(layout::SHARED_BINARIES).join(layout::STAGED_FOLDER).join(version.trim());
    for program in programs::NAMES {
        let target = folder.join(program);
        (fs::create_dir_all(&folder).and_then(|()| copy(&path(layout::PROGRAMS).join(program), &target)))
            .map_err(|error| failed("it cannot be staged", &error).file(target.display()))?;
    }
    tracing::info!(folder = %folder.display(), "staged fdbserver and fdbcli");
    Ok(())
}

fn copy(source: &Path, target: &Path) -> io::Result<()> {
    let partial = target.with_extension("partial");
    fs::copy(source, &partial)?;
    fs::rename(partial, target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_another_version_is_staged() {
        let root = tempfile::tempdir().unwrap();
        for (file, content) in [("var/fdb/version", "7.4.6\n"), ("usr/bin/fdbserver", "s"), ("usr/bin/fdbcli", "c")] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        let staged = root.path().join("var/fdb/shared-binaries/bin/7.4.6/fdbserver");
        stage_programs(root.path(), "7.4.6").unwrap();
        assert!(!staged.exists());
        stage_programs(root.path(), "7.3.79").unwrap();
        assert_eq!(fs::read_to_string(staged).unwrap(), "s");
    }
}
