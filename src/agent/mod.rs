//! `fdb-agent`, PID 1 of a database container: starts fdbserver when told, supervises it, and reports to the operator.

pub mod backup;
mod check;
mod command_line;
mod console;
mod dns_check;
mod documents;
mod examine;
mod hand_over;
mod hand_wired;
mod handshake;
mod hosts;
mod listening;
mod name_service;
mod process;
mod programs;
mod refusals;
mod restart_requests;
mod server;
mod settings;
mod stage;
mod status_poller;
mod supervisor;
mod tls_files;
mod trace;
mod volume;

use std::io;
use std::path::{Path, PathBuf};

use crate::problem::{Problem, Reason, Step};
use crate::protocol::layout;
use crate::runtime::{self, LogFormat, OwnedTask};
pub use settings::Settings;

/// Supervises fdbserver in a pod made by fdb-operator.
#[derive(Debug, clap::Parser)]
#[command(name = "fdb-agent", version)]
pub enum Cli {
    /// Run this pod's processes.
    Run(Box<Settings>),
    /// Run the agent of a backup or a restore.
    Backup(backup::Settings),
    /// Try DNS, TCP and TLS to each coordinator from this pod, and print the outcome as JSON.
    Check(Box<Settings>),
    /// Examine the application whose processes this container can see, and print the outcome as JSON.
    Examine {
        /// The pod's address.
        ip: std::net::IpAddr,
    },
    /// Have this pod's agent hand its processes' roles over and restart them.
    Restart {
        #[arg(long, default_value = layout::RUN_RESTART_SOCKET)]
        socket: PathBuf,
        /// Skip the hand-over, as other zones restart too.
        #[arg(long)]
        at_once: bool,
    },
    /// Copy this program into a folder.
    Install { folder: PathBuf },
    /// Put this image's programs in the shared volume if it has another version than the main container, then idle.
    Stage {
        #[arg(long)]
        main_container_version: String,
    },
}

impl Cli {
    pub async fn run(self) -> Result<(), Problem> {
        runtime::start_logging(LogFormat::Text);
        name_service::use_built_in_sources();
        crate::tls::seed_random_numbers();
        let shutdown = runtime::shutdown_signal().map_err(|error| failed("signals cannot be caught", &error))?;
        match self {
            Self::Run(settings) => supervise(*settings, shutdown).await,
            Self::Backup(settings) => backup::run(settings, shutdown).await,
            Self::Check(settings) => {
                crate::terminal::say(serde_json::json!(check::coordinators(&settings).await));
                Ok(())
            }
            Self::Examine { ip } => {
                crate::terminal::say(serde_json::json!(examine::run(ip).await));
                Ok(())
            }
            Self::Restart { socket, at_once } => {
                restart_requests::ask(&socket, at_once).await.map(crate::terminal::say)
            }
            Self::Install { folder } => stage::install_agent(&folder),
            Self::Stage { main_container_version } => {
                stage::stage_programs(Path::new("/"), &main_container_version)?;
                shutdown.await;
                Ok(())
            }
        }
    }
}

async fn supervise(settings: Settings, shutdown: impl Future<Output = ()>) -> Result<(), Problem> {
    let bind = |port: u16| server::bind(settings.ip, port.saturating_add(settings.port_offset));
    let (operator, kubelet) = (bind(settings.port).await?, bind(settings.readiness_port).await?);
    let socket = settings.path(layout::RUN_RESTART_SOCKET);
    let (supervisor, handle) = supervisor::Supervisor::new(settings)?;
    let _tasks = [
        OwnedTask::spawn(restart_requests::serve(socket, handle.events.clone())),
        OwnedTask::spawn(server::serve_operator(operator, handle.clone())),
        OwnedTask::spawn(server::serve_readiness(kubelet, move || handle.report.borrow().is_ready())),
    ];
    supervisor.run(shutdown).await;
    Ok(())
}

fn failed(what: &str, error: &io::Error) -> Problem {
    Problem::new(Step::StartAgent, Reason::AgentFailed, format!("{what}: {error}"))
}

/// Writes `content` so that a reader sees all of it or none, and only the owner and group can.
fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    use std::io::Write;
    use std::os::unix::fs::PermissionsExt;

    let folder = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o660)).tempfile_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    std::fs::File::open(folder)?.sync_all()
}
