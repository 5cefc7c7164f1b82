//! Runs one fdbcli command.

use std::io;
use std::path::Path;
use std::process::{Output, Stdio};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::tls::environment;

/// The names of the three TLS files, in a Secret and in a folder alike.
pub const TLS_FILE_NAMES: [&str; 3] = ["tls.crt", "tls.key", "ca.crt"];

/// Points a FoundationDB program at the TLS files in `folder`, whatever our own environment says.
pub fn use_tls_files(command: &mut Command, folder: &Path) {
    for ((_, variable), name) in environment::FILE_VARIABLES.into_iter().zip(TLS_FILE_NAMES) {
        command.env(variable, folder.join(name));
    }
    command.env_remove(environment::PASSWORD);
}

/// Our host names are fully qualified. Without this, a failed lookup would be retried under every search domain.
pub fn skip_search_domains(command: &mut Command) {
    command.env("LOCALDOMAIN", ".");
}

/// All that fdbcli printed, on either stream.
pub fn words(output: &Output) -> String {
    format!("{} {}", String::from_utf8_lossy(&output.stdout).trim(), String::from_utf8_lossy(&output.stderr).trim())
}

pub fn for_database<'a>(fdbcli: &'a mut Command, cluster_file: &Path) -> &'a mut Command {
    skip_search_domains(fdbcli);
    fdbcli.arg("-C").arg(cluster_file).kill_on_drop(true)
}

pub async fn run(mut fdbcli: Command, cluster_file: &Path, command: &str, timeout: Duration) -> Result<Output, String> {
    for_database(&mut fdbcli, cluster_file).args(["--timeout", &timeout.as_secs().to_string(), "--exec", command]);
    let running = fdbcli.stdin(Stdio::null()).output();
    // fdbcli's own clock starts only once it has loaded.
    within(timeout + Duration::from_secs(15), running).await
}

async fn within(timeout: Duration, running: impl Future<Output = io::Result<Output>>) -> Result<Output, String> {
    let ended = tokio::time::timeout(timeout, running).await.map_err(|_| "fdbcli hung and was killed")?;
    ended.map_err(|error| format!("fdbcli cannot be run: {error}"))
}

/// An fdbcli started ahead of its command. Where there is no database, fdbcli spends its first 3 s looking for one.
pub struct Standby(Child);

impl Standby {
    pub fn start(mut fdbcli: Command, cluster_file: &Path) -> io::Result<Self> {
        for_database(&mut fdbcli, cluster_file).arg("--no-status");
        // fdbcli writes a history file in `HOME`.
        fdbcli.env("HOME", cluster_file.parent().unwrap_or(cluster_file));
        fdbcli.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map(Self)
    }

    /// Returns fdbcli's output, as its exit status does not tell whether the command worked.
    pub async fn run(mut self, command: &str, timeout: Duration) -> Result<String, String> {
        if let Some(mut input) = self.0.stdin.take() {
            let _ = input.write_all(format!("{command}\n").as_bytes()).await;
        }
        Ok(words(&within(timeout, self.0.wait_with_output()).await?))
    }
}
