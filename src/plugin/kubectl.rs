//! The way to Kubernetes: kube's client for the API, and kubectl itself for `exec` and `apply`.
//!
//! kube can enter a pod only by WebSocket, which needs `get` on `pods/exec` where many roles grant only `create`.
//! And only kubectl merges a manifest as `kubectl apply` will.

use std::process::Stdio;
use std::time::Duration;

use hyper::{Method, Request};
use kube::Client;
use miette::{Report, Result, miette};
use tokio::process::Command;

use super::flags::Flags;
use crate::cluster::resources::pod::MAIN_CONTAINER;
use crate::reconcile::Write;
use crate::reconcile::kube_calls::CallError;

/// A pod on a lost node never answers.
const EXEC_DEADLINE: Duration = Duration::from_secs(40);

pub struct Kubectl {
    flags: Vec<String>,
    /// Only for the commands that change something. The others take `reader`.
    pub client: Client,
    pub namespace: String,
}

/// A run of kubectl that did not succeed.
#[derive(Debug, thiserror::Error)]
#[error("{words}")]
pub struct Failure {
    /// For `exec`, the exit code of the command in the pod, if it ran.
    pub exit_code: Option<i32>,
    pub words: String,
}

impl Kubectl {
    pub fn new(flags: &Flags) -> Result<Self> {
        let client = Client::try_from(flags.config()?).map_err(|error| failed("use the kubeconfig", error))?;
        Ok(Self { flags: flags.arguments(), namespace: client.default_namespace().into(), client })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new("kubectl");
        command.args(&self.flags).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// A client that can only read, so that the operator's code changes nothing when `plan` runs it.
    pub fn reader(&self) -> Client {
        let client = self.client.clone();
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            let client = client.clone();
            async move {
                match *request.method() {
                    Method::GET => client.send(request).await,
                    _ => Err(kube::Error::Service("this client only reads".into())),
                }
            }
        });
        Client::new(service, &self.namespace)
    }

    pub async fn write(&self, write: &Write) -> Result<()> {
        let help = "What was done before it stays, and the command can be run again.";
        write.send(&self.client).await.map_err(|error| miette!(help = help, "could not {write}: {error}"))
    }

    /// `kubectl exec` in a database pod's main container, up to the `--`.
    pub fn enter(&self, namespace: &str, pod: &str) -> Command {
        let mut command = self.command();
        command.args(["exec", "--namespace", namespace, pod, "--container", MAIN_CONTAINER]);
        command
    }

    pub async fn exec(&self, namespace: &str, pod: &str, words: &[&str]) -> Result<Vec<u8>, Failure> {
        let ended =
            tokio::time::timeout(EXEC_DEADLINE, output_of(self.enter(namespace, pod).arg("--").args(words))).await;
        let words = format!("it gave no answer in {} s", EXEC_DEADLINE.as_secs());
        ended.unwrap_or(Err(Failure { exit_code: None, words }))
    }
}

pub fn cannot_run(error: std::io::Error) -> String {
    format!("kubectl cannot be run, and this plugin needs it on the PATH: {error}")
}

/// Runs kubectl, and returns its standard output, or its standard error if it failed.
pub async fn output_of(command: &mut Command) -> Result<Vec<u8>, Failure> {
    let output = command.output().await.map_err(|error| Failure { exit_code: None, words: cannot_run(error) })?;
    let words = match String::from_utf8_lossy(&output.stderr).trim() {
        _ if output.status.success() => return Ok(output.stdout),
        "" => format!("kubectl ended with {}", output.status),
        words => words.into(),
    };
    Err(Failure { exit_code: output.status.code(), words })
}

/// `what` completes "could not ...".
pub fn failed(what: &str, error: kube::Error) -> Report {
    miette!("could not {what}: {}", CallError::from(error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_reader_passes_on_nothing_but_reads() {
        let server =
            tower::service_fn(async |_| Ok::<_, kube::Error>(crate::http::response(hyper::StatusCode::OK, "")));
        let reader = Kubectl { flags: Vec::new(), client: Client::new(server, "db"), namespace: "db".into() }.reader();
        for method in [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
            let answer = reader.request_text(Request::builder().method(&method).body(Vec::new()).unwrap()).await;
            assert_eq!(answer.is_ok(), method == Method::GET, "{method}");
        }
    }
}
