//! An fdbcli that stays open for many commands. Coordinators remember every client for ten minutes, and a new one takes
//! some tenths of a second to connect.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::fcntl::OFlag;
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};

use super::settings::Settings;
use crate::fdb::{DatabaseStatus, cli, clients};
use crate::protocol::layout;

const PROMPT: &[u8] = b"\nfdb> ";

/// Dropping it ends fdbcli. A call that is cancelled leaves it unusable.
pub struct Console {
    input: PtyMaster,
    output: Receiver,
    _fdbcli: Child,
}

impl Console {
    /// Where the database does not answer, this takes 3 s and still succeeds.
    pub async fn open(settings: &Settings, programs: &Path) -> Result<Self, String> {
        let mut console = Self::spawn(settings, programs).map_err(|error| format!("fdbcli cannot be run: {error}"))?;
        console.read_to_prompt().await?;
        Ok(console)
    }

    fn spawn(settings: &Settings, programs: &Path) -> io::Result<Self> {
        // fdbcli prints a prompt and flushes its output only if its input is a terminal.
        let input = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
        grantpt(&input).and_then(|()| unlockpt(&input))?;
        let terminal = OpenOptions::new().read(true).custom_flags(OFlag::O_NOCTTY.bits()).open(ptsname_r(&input)?)?;
        let mut mode = tcgetattr(&terminal)?;
        cfmakeraw(&mut mode);
        tcsetattr(&terminal, SetArg::TCSANOW, &mode)?;
        let (output, both_streams) = io::pipe()?;

        let mut fdbcli = Command::new(programs.join("fdbcli"));
        cli::for_database(&mut fdbcli, &settings.path(layout::RUN_CLUSTER_FILE)).arg("--no-status");
        cli::use_tls_files(&mut fdbcli, &settings.path(layout::RUN_TLS));
        // Turns line editing off, and gives the history file a folder that can be written.
        fdbcli.env("TERM", "dumb").env("HOME", settings.path(layout::RUN));
        // With this set, every client would leave a trace file behind.
        fdbcli.env_remove("FDB_NETWORK_OPTION_TRACE_ENABLE");
        // Marks fdbcli as ours. With Services, its address is no process's, and it would be taken for an application.
        fdbcli.env("FDB_NETWORK_OPTION_TRACE_LOG_GROUP", clients::OWN_LOG_GROUP);
        let child = fdbcli.stdin(terminal).stdout(both_streams.try_clone()?).stderr(both_streams).spawn()?;
        Ok(Self { input, output: Receiver::from_owned_fd(output.into())?, _fdbcli: child })
    }

    /// Runs one line of under 4,096 bytes, and returns all that it printed. Fails if any of that is an error.
    pub async fn run(&mut self, line: &str) -> Result<String, String> {
        writeln!(self.input, "{line}").map_err(|error| format!("fdbcli takes no input: {error}"))?;
        let words = self.read_to_prompt().await?;
        match words.lines().find(|line| line.starts_with("ERROR")) {
            Some(error) => Err(error.into()),
            None => Ok(words),
        }
    }

    /// The summary of `status json`, and its text.
    pub async fn status(&mut self) -> Result<(DatabaseStatus, String), String> {
        let text = self.run("status json").await.map_err(|error| format!("`status json` failed: {error}"))?;
        let status = DatabaseStatus::parse(text.as_bytes());
        Ok((status.map_err(|error| format!("the output of `status json` cannot be parsed: {error}"))?, text))
    }

    async fn read_to_prompt(&mut self) -> Result<String, String> {
        let mut bytes = vec![b'\n'];
        while !bytes.ends_with(PROMPT) {
            if !self.output.read_buf(&mut bytes).await.is_ok_and(|count| count > 0) {
                return Err(format!("fdbcli ended: {:.300}", String::from_utf8_lossy(&bytes).trim()));
            }
        }
        Ok(String::from_utf8_lossy(&bytes[..bytes.len() - PROMPT.len()]).into())
    }
}
