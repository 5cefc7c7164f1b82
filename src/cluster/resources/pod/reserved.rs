//! The names and paths in a pod that are the operator's. A template that takes one would displace the data, the
//! operator's own files or a process's identity.

use std::path::{Component, Path, PathBuf};

use k8s_openapi::api::core::v1::{Container, EnvVar, PodSpec, Volume, VolumeMount};

use super::containers::INSTALLER_CONTAINER;
use super::volumes::{DATA, SHARED_BINARIES};
use crate::cluster::desired::invalid;
use crate::problem::Problem;
use crate::protocol::layout;

const PROGRAMS: [&str; 5] = ["fdbserver", "fdbcli", "fdbbackup", "fdbrestore", "backup_agent"];

/// What the operator reserves in one kind of pod.
pub struct Reserved {
    pub containers: Vec<ReservedContainer>,
    /// The data is on a claim, and not in a folder that goes with the pod.
    pub has_claim: bool,
    /// If true, a template's mount replaces ours of the same name. If false, it replaces ours of the same path.
    pub mounts_win_by_name: bool,
}

pub struct ReservedContainer {
    pub name: &'static str,
    pub mounts: Vec<VolumeMount>,
    pub variables: Vec<Identity>,
}

/// A variable that says who or where a process is.
pub struct Identity {
    pub variable: &'static str,
    /// The pod's field that we take it from. A template may do the same, so as to use it in another variable.
    pub field: Option<String>,
    pub help: &'static str,
}

impl Identity {
    pub fn new(variable: &'static str, field: Option<&str>) -> Self {
        Self { variable, field: field.map(Into::into), help: "Remove it, or give it another name." }
    }

    fn is_changed_by(&self, theirs: &EnvVar) -> bool {
        let field = theirs.value_from.as_ref().and_then(|source| source.field_ref.as_ref());
        theirs.name == self.variable && field.is_none_or(|field| Some(&field.field_path) != self.field.as_ref())
    }
}

impl Reserved {
    /// `path` is that of the pod's spec in the manifest.
    pub fn check(&self, pod: &PodSpec, path: &str) -> Vec<Problem> {
        let mut problems = self.check_container_names(pod, path);
        for volume in pod.volumes.iter().flatten() {
            problems.extend(self.check_volume(volume, &format!("{path}.volumes[{}]", volume.name)));
        }
        for ours in &self.containers {
            for theirs in pod.containers.iter().filter(|container| container.name == ours.name) {
                let path = format!("{path}.containers[{}]", ours.name);
                problems.extend(self.check_mounts(ours, theirs, &path));
                problems.extend(check_variables(ours, theirs, &path));
            }
        }
        problems
    }

    fn check_container_names(&self, pod: &PodSpec, path: &str) -> Vec<Problem> {
        let count = |list: &[Container], name: &str| list.iter().filter(|container| container.name == name).count();
        let (containers, init_containers) = (&pod.containers, pod.init_containers.as_deref().unwrap_or_default());
        // A template has one entry among its containers to adjust each of ours, and none for the installer.
        let allowed = self.containers.iter().map(|ours| (ours.name, 1)).chain([(INSTALLER_CONTAINER, 0)]);
        let places = allowed.flat_map(|(name, most)| {
            [
                ("containers", name, count(containers, name) > most),
                ("initContainers", name, count(init_containers, name) > 0),
            ]
        });
        let problem = |(list, name, _)| {
            invalid(&format!("{path}.{list}[{name}].name"), "the pod has another container of this name")
                .help("Give it another name.")
        };
        places.filter(|(.., is_taken)| *is_taken).map(problem).collect()
    }

    fn check_volume(&self, volume: &Volume, path: &str) -> Option<Problem> {
        let mut mounts = self.containers.iter().flat_map(|container| &container.mounts);
        let ours = mounts.find(|mount| mount.name == volume.name)?;
        // Kubernetes makes an emptyDir of a volume with no source.
        let is_scratch = volume.empty_dir.is_some()
            || volume.ephemeral.is_some()
            || *volume == Volume { name: volume.name.clone(), ..Volume::default() };
        let needs_only_scratch = volume.name == SHARED_BINARIES || volume.name == DATA && !self.has_claim;
        if ours.mount_path == layout::TRACE_LOGS || needs_only_scratch && is_scratch {
            return None;
        }
        Some(self.displacing(path, &ours.mount_path))
    }

    fn check_mounts(&self, ours: &ReservedContainer, theirs: &Container, path: &str) -> Vec<Problem> {
        let mounts = theirs.volume_mounts.as_deref().unwrap_or_default();
        let mut problems = Vec::new();
        for mount in mounts {
            let field = format!("{path}.volumeMounts[{}]", mount.name);
            if ours.mounts.iter().any(|own| self.stands_in(mount, own)) {
                continue;
            }
            let is_left_out = |own: &&VolumeMount| {
                self.mounts_win_by_name
                    && own.name == mount.name
                    && !mounts.iter().any(|other| self.stands_in(other, own))
            };
            let left_out = ours.mounts.iter().find(is_left_out).map(|own| own.mount_path.clone());
            let displaced = ours.hidden_by(&mount.mount_path).or(left_out);
            problems.extend(displaced.map(|place| self.displacing(&field, &place)));
        }
        for device in theirs.volume_devices.iter().flatten() {
            let field = format!("{path}.volumeDevices[{}]", device.name);
            problems.extend(ours.hidden_by(&device.device_path).map(|place| self.displacing(&field, &place)));
        }
        problems
    }

    /// Whether the template's mount takes the place of ours, and does the same work.
    fn stands_in(&self, theirs: &VolumeMount, ours: &VolumeMount) -> bool {
        let is_in_place = match self.mounts_win_by_name {
            true => theirs.name == ours.name && cleaned(&theirs.mount_path) == Path::new(&ours.mount_path),
            false => theirs.mount_path == ours.mount_path,
        };
        let is_same_volume = theirs.name == ours.name && is_whole(theirs);
        is_in_place
            && (theirs.read_only != Some(true) || ours.read_only == Some(true))
            && (is_same_volume || ours.mount_path == layout::TRACE_LOGS)
    }

    fn displacing(&self, field: &str, place: &str) -> Problem {
        match place {
            layout::DATA if self.has_claim => invalid(field, format!("it would take the place of the data in {place}"))
                .help("Remove it, or give it another name and path. The data's volume is set by volumeClaimTemplate.")
                .help("Members that already have their data elsewhere are then replaced, and their data is copied."),
            layout::TRACE_LOGS => invalid(field, format!("it would leave no folder for trace files at {place}")).help(
                "To keep them on a volume of your own, give that volume the name of the one that is mounted there.",
            ),
            _ => invalid(field, format!("it would take the place of {place}, which the operator needs"))
                .help("Remove it, or give it another name and path."),
        }
    }
}

impl ReservedContainer {
    /// The path of ours that a mount at `path` would hide, whole or in part.
    fn hidden_by(&self, path: &str) -> Option<String> {
        let path = cleaned(path);
        // A mount above one of ours hides nothing, as the deeper one is made later.
        let mut folders = self.mounts.iter().map(|mount| mount.mount_path.clone());
        let folder = folders.find(|folder| match folder.as_str() {
            layout::TRACE_LOGS => path == Path::new(folder),
            _ => path.starts_with(folder),
        });
        let programs = PROGRAMS.map(|name| format!("{}/{name}", layout::PROGRAMS));
        let mut in_image = [layout::VERSION_FILE.to_owned()].into_iter().chain(programs);
        folder.or_else(|| in_image.find(|file| Path::new(file).starts_with(&path)))
    }
}

fn check_variables(ours: &ReservedContainer, theirs: &Container, path: &str) -> Vec<Problem> {
    let is_changed = |own: &&Identity| theirs.env.iter().flatten().any(|variable| own.is_changed_by(variable));
    let problem = |own: &Identity| {
        invalid(&format!("{path}.env[{}]", own.variable), "it says who or where a process is, so the operator sets it")
            .help(own.help)
    };
    ours.variables.iter().filter(is_changed).map(problem).collect()
}

/// Whether the mount is of the top of its volume, with no subPath.
pub(super) fn is_whole(mount: &VolumeMount) -> bool {
    [&mount.sub_path, &mount.sub_path_expr].iter().all(|path| path.as_deref().is_none_or(str::is_empty))
}

/// The absolute path with `.` and `..` resolved, as the container runtime reads it.
pub fn cleaned(path: &str) -> PathBuf {
    let mut cleaned = PathBuf::from("/");
    for component in Path::new(path).components() {
        match component {
            Component::Normal(name) => cleaned.push(name),
            Component::ParentDir => _ = cleaned.pop(),
            _ => {}
        }
    }
    cleaned
}
