//! The `fdb-operator` program: its commands, and everything around the reconciles.

mod backup_controller;
mod check_tls;
mod controller;
mod handback;
mod leader;
mod manifest;
pub mod official_flags;
mod own_pod;
mod preflight;
mod probes;
mod run;

use std::io::Write;
use std::process::ExitCode;

use miette::IntoDiagnostic;

use crate::api::schema;

/// A TLS-first Kubernetes operator for FoundationDB.
#[derive(Debug, clap::Parser)]
#[command(name = "fdb-operator", version)]
pub enum Cli {
    /// Run the operator, in a pod.
    Run(Box<run::Options>),
    /// Print a custom resource definition.
    Crds {
        /// Which one to print.
        #[arg(value_enum, default_value_t)]
        kind: CrdKind,
        /// Print instead what the operator assumes of cert-manager's, for tests.
        #[arg(long, hide = true)]
        cert_manager: bool,
    },
    /// Print a reference of the resources' fields, as Markdown.
    Fields,
    /// Print all that installs the operator, for `kubectl apply -f -`.
    Manifest(manifest::Options),
    /// Say whether FoundationDB would work with these TLS files. The key's password comes from FDB_TLS_PASSWORD.
    ///
    /// Exits with 0 if it would, and 1 if it would not.
    CheckTls(check_tls::Options),
    /// Say what taking over the official operator's clusters would do, and what stands in the way. It changes nothing.
    ///
    /// Exits with 1 if any cluster cannot be taken over.
    Preflight(preflight::Options),
    /// Prepare a cluster for the official operator, and list the members that it will replace.
    Handback(handback::Options),
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum CrdKind {
    #[default]
    Clusters,
    Backups,
    Restores,
}

impl Cli {
    pub fn run(self) -> miette::Result<ExitCode> {
        match self {
            Self::Run(options) => block_on(run::run(*options))?,
            Self::Preflight(options) => return block_on(preflight::run(options)),
            Self::Handback(options) => return block_on(handback::run(options)),
            Self::Crds { kind, cert_manager } => {
                let ours = match kind {
                    CrdKind::Clusters => schema::cluster_crd,
                    CrdKind::Backups => schema::backup_crd,
                    CrdKind::Restores => schema::restore_crd,
                };
                let crds = if cert_manager { schema::cert_manager_crds() } else { ours().map(|crd| vec![crd]) };
                for crd in crds.into_diagnostic()? {
                    write!(std::io::stdout(), "---\n{}", serde_saphyr::to_string(&crd).into_diagnostic()?)
                        .into_diagnostic()?;
                }
            }
            Self::Fields => {
                write!(std::io::stdout(), "{}", crate::api::reference::markdown(&schema::all_crds().into_diagnostic()?))
                    .into_diagnostic()?
            }
            Self::Manifest(options) => manifest::run(&options)?,
            Self::CheckTls(options) => return check_tls::run(&options),
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn block_on<T>(work: impl Future<Output = Result<T, crate::problem::Problem>>) -> miette::Result<T> {
    crate::runtime::use_one_arena();
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().into_diagnostic()?;
    let outcome = runtime.block_on(work);
    // A name lookup can hang, and must not hold up the exit.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    Ok(outcome?)
}
