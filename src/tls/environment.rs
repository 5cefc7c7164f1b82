//! TLS files named by FoundationDB's `FDB_TLS_*` variables.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{Accepted, Files, Hidden, Input, MAX_FILE_BYTES, validate};
use crate::problem::{Problem, Reason, Step};

pub const CERTIFICATE_FILE: &str = "FDB_TLS_CERTIFICATE_FILE";
pub const KEY_FILE: &str = "FDB_TLS_KEY_FILE";
pub const CA_FILE: &str = "FDB_TLS_CA_FILE";
pub const PASSWORD: &str = "FDB_TLS_PASSWORD";
pub const VERIFY_PEERS: &str = "FDB_TLS_VERIFY_PEERS";

/// In the order of [`Variables::paths`].
pub const FILE_VARIABLES: [(Input, &str); 3] =
    [(Input::Certificate, CERTIFICATE_FILE), (Input::Key, KEY_FILE), (Input::Ca, CA_FILE)];

#[derive(Clone, Debug, Default)]
pub struct Variables {
    /// Certificate, key and CA.
    pub paths: [Option<PathBuf>; 3],
    pub password: Option<Hidden>,
    pub client_only: bool,
}

/// The outcome of loading the files. `accepted` is `None` unless they work, and `problems` includes warnings.
#[derive(Clone, Debug, Default)]
pub struct Loaded {
    pub accepted: Option<Accepted>,
    pub problems: Vec<Problem>,
}

impl Variables {
    pub fn from_environment() -> Self {
        Self {
            paths: FILE_VARIABLES.map(|(_, variable)| std::env::var_os(variable).map(PathBuf::from)),
            password: std::env::var(PASSWORD).ok().map(Hidden),
            client_only: false,
        }
    }

    pub fn any_set(&self) -> bool {
        self.paths.iter().any(Option::is_some)
    }

    pub fn load(&self, step: Step, rules: &str, now: Timestamp) -> Loaded {
        let read_all = || [0, 1, 2].map(|index| self.read(step, index));
        // The kubelet may swap the folder between two reads.
        let mut contents = read_all();
        let again = read_all();
        if again != contents {
            contents = read_all();
        }
        let [certificate, key, ca] = contents.each_ref().map(|content| content.as_deref().ok());
        let password = self.password.as_ref().map(|password| password.0.as_bytes());
        let verdict = validate(Files { certificate, key, ca, password, client_only: self.client_only }, rules, now);

        let mut problems: Vec<Problem> = contents.iter().filter_map(|content| content.clone().err()).collect();
        problems.extend(verdict.findings.iter().map(|finding| {
            let source = FILE_VARIABLES.iter().zip(&self.paths).find(|((input, _), _)| *input == finding.input);
            match source {
                Some(((_, variable), Some(path))) => finding.problem(step).variable(variable).file(path.display()),
                _ => finding.problem(step).field("spec.mainContainer.peerVerificationRules"),
            }
        }));
        Loaded { accepted: verdict.accepted, problems }
    }

    fn read(&self, step: Step, index: usize) -> Result<Vec<u8>, Problem> {
        let problem = |reason, cause: &str| Problem::new(step, reason, cause).variable(FILE_VARIABLES[index].1);
        match &self.paths[index] {
            None => Err(problem(Reason::VariableUnset, "it is not set, and all three FDB_TLS_*_FILE must be")),
            Some(path) if path.as_os_str().is_empty() => {
                Err(problem(Reason::VariableEmpty, "it is set to an empty string, so it names no file"))
            }
            Some(path) => read_bounded(path).map_err(|error| {
                let (reason, cause) = explain_read_error(path, &error);
                problem(reason, &cause).file(path.display())
            }),
        }
    }
}

/// Reads one byte more than validation accepts, so that a huge or endless file is refused at once.
pub fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn explain_read_error(path: &Path, error: &io::Error) -> (Reason, String) {
    if error.kind() != io::ErrorKind::NotFound {
        return (Reason::FileUnreadable, format!("it cannot be read: {error}"));
    }
    let Some(entries) = path.parent().and_then(|folder| folder.read_dir().ok()) else {
        return (Reason::FileMissing, "there is no such file".into());
    };
    let mut names: Vec<String> = entries.flatten().map(|entry| entry.file_name().to_string_lossy().into()).collect();
    let is_kubelet_mount = names.iter().any(|name| name == "..data");
    names.retain(|name| !name.starts_with(".."));
    names.sort();
    match (is_kubelet_mount, names.is_empty()) {
        (true, true) => (Reason::SecretMissing, "the Secret mounted at this folder does not exist, or is empty".into()),
        (true, false) => (Reason::FileMissing, format!("the mounted Secret has only {}", names.join(", "))),
        (false, _) => (Reason::FileMissing, "there is no such file".into()),
    }
}
