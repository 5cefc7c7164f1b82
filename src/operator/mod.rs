//! The `fdb-operator` program: its commands, and everything around the passes.

mod check_tls;
mod context;
mod controller;
pub mod events;
pub mod kube_calls;
mod leader;
mod metrics;
mod own_pod;
mod probes;
mod run;

use std::io::Write;
use std::process::ExitCode;

use crate::api::schema;
pub use context::{Context, Input};

/// A TLS-first Kubernetes operator for FoundationDB.
#[derive(Debug, clap::Parser)]
#[command(name = "fdb-operator", version)]
pub enum Cli {
    /// Run the operator, in a pod.
    Run(run::Options),
    /// Print the custom resource definitions.
    Crds {
        /// Print instead what the operator assumes of cert-manager's, for tests.
        #[arg(long, hide = true)]
        cert_manager: bool,
    },
    /// Say whether FoundationDB would work with these TLS files. The key's password comes from FDB_TLS_PASSWORD.
    ///
    /// Exits with 0 if it would, and 1 if it would not.
    CheckTls(check_tls::Options),
}

impl Cli {
    pub fn run(self) -> miette::Result<ExitCode> {
        use miette::IntoDiagnostic;
        match self {
            Self::Run(options) => {
                let runtime = tokio::runtime::Builder::new_multi_thread()
                    .worker_threads(2)
                    .enable_all()
                    .build()
                    .into_diagnostic()?;
                let outcome = runtime.block_on(run::run(options));
                // A name lookup can hang, and must not hold up the exit.
                runtime.shutdown_timeout(std::time::Duration::from_secs(1));
                outcome?;
            }
            Self::Crds { cert_manager } => {
                let crds =
                    if cert_manager { schema::cert_manager_crds() } else { schema::cluster_crd().map(|crd| vec![crd]) };
                for crd in crds.into_diagnostic()? {
                    write!(std::io::stdout(), "---\n{}", serde_saphyr::to_string(&crd).into_diagnostic()?)
                        .into_diagnostic()?;
                }
            }
            Self::CheckTls(options) => return check_tls::run(&options),
        }
        Ok(ExitCode::SUCCESS)
    }
}
