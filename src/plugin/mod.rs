//! `kubectl fdb`.

mod backup;
mod client_pods;
mod clients;
mod completion;
mod doctor;
mod edits;
mod exec;
mod flags;
mod get;
mod jobs;
mod kubectl;
mod link;
mod output;
mod plan;
mod recover;
mod regions;
mod resource;
mod status;
mod tls;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use miette::{IntoDiagnostic, Result};

use kubectl::Kubectl;

/// Looks into, and changes, the FoundationDB clusters of fdb-operator.
#[derive(Debug, Parser)]
#[command(name = "kubectl-fdb", bin_name = "kubectl fdb", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "As in kubectl")]
    flags: flags::Flags,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Show a cluster's problems, the work under way, and its members by zone and role.
    Status(status::Options),
    /// Explain all that is wrong, trying DNS and TLS from inside the pods. Exits with 1 on any error.
    Doctor(doctor::DoctorOptions),
    /// List what is wrong, a line each, without entering any pod. Exits with 1 on any error.
    Analyze(doctor::Options),
    /// Show a cluster's certificates, when they expire, and how far a rotation has come.
    Tls(tls::Options),
    /// List who is connected, and whom an upgrade or the next step of a CA change would leave behind.
    Clients(clients::Options),
    /// Show what a manifest would restart, move or refuse, and change nothing. Exits with 1 on any error.
    Plan(plan::Options),
    /// Run fdbcli, with the cluster file and TLS ready. Its arguments go after `--`.
    Cli(exec::Options),
    /// Run the command after `--`, or a shell, in one of a cluster's pods.
    Exec(exec::Options),
    /// Print one fact about a cluster.
    #[command(subcommand)]
    Get(get::What),
    /// Look into a store of backups.
    #[command(subcommand)]
    Backup(backup::Command),
    /// Replace members.
    #[command(subcommand)]
    Remove(edits::Remove),
    /// Replace the members that are on some nodes.
    Cordon(edits::Cordon),
    /// Restart members' processes. Their pods stay.
    Restart(edits::Restart),
    /// Give the sites of one database each other's roots, and its connection string.
    Link(link::Options),
    /// Make another region the active one, once it has caught up. Nothing is lost.
    Switchover {
        region: String,
        #[command(flatten)]
        options: regions::Options,
    },
    /// Give up a region's copy, as when it is gone and the other's logs fill up. No commit is lost.
    DropRegion {
        region: String,
        #[command(flatten)]
        options: regions::Options,
    },
    /// Force a database that is down to recover in its other region. This loses the latest commits.
    Failover {
        /// The region that is gone.
        #[arg(long, value_name = "REGION")]
        accept_data_loss_in: String,
        /// Most coordinators are gone for good too. Go on with only this site's.
        #[arg(long)]
        accept_lost_quorum: bool,
        #[command(flatten)]
        options: regions::Options,
    },
    /// End a switchover, drop or failover, so that the regions follow the manifests again.
    ResetRegions(regions::Options),
    /// Make a cluster's claims and record again from its retained volumes, as after its namespace was deleted.
    Recover(recover::Options),
    /// Give the retained volumes that have lost their claims their own reclaim policy back, which may destroy them.
    Discard(recover::Options),
    /// Print the versions of this plugin and of the operator.
    Version {
        /// Ask no Kubernetes.
        #[arg(long)]
        client_only: bool,
    },
    /// Print a script that completes `kubectl-fdb` in a shell, or `kubectl fdb` through kubectl.
    Completion { target: completion::Target },
}

pub fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args_os());
    if arguments.get(1).is_some_and(|first| first == completion::REQUEST) {
        completion::answer(&arguments[2..]);
        return ExitCode::SUCCESS;
    }
    let cli = Cli::parse_from(arguments);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().into_diagnostic();
    runtime.and_then(|runtime| runtime.block_on(cli.run())).unwrap_or_else(|error| {
        let _ = write!(std::io::stderr(), "{}", output::render(error.as_ref(), &std::io::stderr()));
        // Exit code 1 is kept for errors found in a cluster.
        ExitCode::from(2)
    })
}

impl Cli {
    async fn run(self) -> Result<ExitCode> {
        let kubectl = || Kubectl::new(&self.flags);
        match self.command {
            Command::Doctor(options) => return doctor::examine(&kubectl()?, &options).await,
            Command::Analyze(options) => return doctor::analyze(&kubectl()?, &options).await,
            Command::Plan(options) => return plan::run(&kubectl()?, &options).await,
            Command::Cli(options) => return exec::fdbcli(&kubectl()?, options).await,
            Command::Exec(options) => return exec::command(&kubectl()?, options).await,
            Command::Status(options) => status::run(&kubectl()?, &options).await?,
            Command::Tls(options) => tls::run(&kubectl()?, &options).await?,
            Command::Clients(options) => clients::run(&kubectl()?, &options).await?,
            Command::Get(what) => get::run(&kubectl()?, &what).await?,
            Command::Backup(command) => backup::run(&kubectl()?, command).await?,
            Command::Remove(what) => edits::remove(&kubectl()?, &what).await?,
            Command::Cordon(options) => edits::cordon(&kubectl()?, &options).await?,
            Command::Restart(options) => edits::restart(&kubectl()?, &options).await?,
            Command::Link(options) => link::run(&self.flags, &options).await?,
            Command::Switchover { region, options } => regions::switch_over(&kubectl()?, &region, &options).await?,
            Command::DropRegion { region, options } => regions::drop_region(&kubectl()?, &region, &options).await?,
            Command::Failover { accept_data_loss_in, accept_lost_quorum, options } => {
                regions::fail_over(&kubectl()?, &accept_data_loss_in, accept_lost_quorum, &options).await?
            }
            Command::ResetRegions(options) => regions::reset(&kubectl()?, &options).await?,
            Command::Recover(options) => recover::recover(&kubectl()?, &options).await?,
            Command::Discard(options) => recover::discard(&kubectl()?, &options).await?,
            Command::Completion { target } => completion::print(target),
            Command::Version { client_only } => {
                crate::terminal::say(format!("kubectl-fdb {}", env!("CARGO_PKG_VERSION")));
                if !client_only {
                    doctor::operator::print_images(&kubectl()?).await?;
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_collide() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
