//! Every call goes through kubectl, so its kubeconfig, flags, proxies and ways of logging in work as they do there.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::{Method, Request, Response, StatusCode};
use miette::{IntoDiagnostic, Report, Result, miette};
use serde_json::json;
use tokio::process::Command;

use crate::cluster::resources::pod::MAIN_CONTAINER;
use crate::reconcile::kube_calls::CallError;
use crate::reconcile::{Verb, Write};

/// A pod on a lost node never answers.
const EXEC_DEADLINE: Duration = Duration::from_secs(40);

#[derive(Debug, clap::Args)]
pub struct Flags {
    #[arg(long, short, global = true, value_parser = parse_name)]
    namespace: Option<String>,
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<String>,
    #[arg(long, global = true)]
    context: Option<String>,
    /// A cluster of the kubeconfig, not of FoundationDB.
    #[arg(long = "cluster", global = true, value_name = "NAME")]
    kube_cluster: Option<String>,
    #[arg(long, global = true)]
    user: Option<String>,
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,
    #[arg(long, short, global = true, value_name = "URL")]
    server: Option<String>,
    #[arg(long, global = true, hide_short_help = true)]
    token: Option<String>,
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    certificate_authority: Option<String>,
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    client_certificate: Option<String>,
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    client_key: Option<String>,
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    tls_server_name: Option<String>,
    #[arg(long, global = true, hide_short_help = true, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    insecure_skip_tls_verify: Option<String>,
    #[arg(long, global = true, hide_short_help = true, value_name = "DURATION")]
    request_timeout: Option<String>,
}

/// It goes into URLs.
pub fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    is_name.then(|| text.into()).ok_or("a name has only lower-case letters, digits and dashes")
}

impl Flags {
    fn arguments(&self) -> Vec<String> {
        let single = [
            ("namespace", &self.namespace),
            ("kubeconfig", &self.kubeconfig),
            ("context", &self.context),
            ("cluster", &self.kube_cluster),
            ("user", &self.user),
            ("as", &self.as_user),
            ("server", &self.server),
            ("token", &self.token),
            ("certificate-authority", &self.certificate_authority),
            ("client-certificate", &self.client_certificate),
            ("client-key", &self.client_key),
            ("tls-server-name", &self.tls_server_name),
            ("insecure-skip-tls-verify", &self.insecure_skip_tls_verify),
            ("request-timeout", &self.request_timeout),
        ];
        let given = single.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        given.chain(self.as_group.iter().map(|group| format!("--as-group={group}"))).collect()
    }
}

#[derive(Clone)]
pub struct Kubectl {
    flags: Arc<[String]>,
    pub namespace: String,
}

impl Kubectl {
    pub async fn new(flags: &Flags) -> Result<Self> {
        let mut kubectl =
            Self { flags: flags.arguments().into(), namespace: flags.namespace.clone().unwrap_or_default() };
        if kubectl.namespace.is_empty() {
            // It fails with no kubeconfig, as in a pod. Any other fault shows in the next call.
            let found =
                output_of(kubectl.command().args(["config", "view", "--minify", "-o=jsonpath={..namespace}"])).await;
            let own = || std::fs::read("/var/run/secrets/kubernetes.io/serviceaccount/namespace");
            let found = found.or_else(|_| own()).unwrap_or_default();
            kubectl.namespace = parse_name(String::from_utf8_lossy(&found).trim()).unwrap_or("default".into());
        }
        Ok(kubectl)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new("kubectl");
        command.args(self.flags.iter()).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// A client that can only read.
    pub fn reader(&self) -> kube::Client {
        let kubectl = self.clone();
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            let (kubectl, method, path) = (kubectl.clone(), request.method().clone(), request.uri().to_string());
            async move {
                if method != Method::GET {
                    return Err(crate::http::Error::from("this client only reads"));
                }
                answer(output_of(kubectl.command().args(["get", "--raw", &path])).await)
            }
        });
        kube::Client::new(service, &self.namespace)
    }

    /// Creates or patches an object.
    pub async fn write(&self, write: &Write) -> Result<()> {
        let mut body = write.body();
        let mut command = self.command();
        match write.verb {
            Verb::Create => {
                (body["apiVersion"], body["kind"]) = (json!(write.resource.api_version), json!(write.resource.kind));
                command.arg("create").arg("--filename")
            }
            _ => command.args(["patch", &write.resource.plural, &write.name, "--type=merge", "--patch-file"]),
        };
        let file = tempfile::NamedTempFile::new().into_diagnostic()?;
        std::fs::write(&file, body.to_string()).into_diagnostic()?;
        let help = "What was done before it stays, and the command can be run again.";
        output_of(command.arg(file.path()))
            .await
            .map(drop)
            .map_err(|words| miette!(help = help, "could not {write}: {words}"))
    }

    /// `kubectl exec` in a database pod's main container, up to the `--`.
    pub fn enter(&self, namespace: &str, pod: &str) -> Command {
        let mut command = self.command();
        command.args(["exec", "--namespace", namespace, pod, "--container", MAIN_CONTAINER]);
        command
    }

    pub async fn exec(&self, namespace: &str, pod: &str, words: &[&str]) -> Result<Vec<u8>, String> {
        let ended =
            tokio::time::timeout(EXEC_DEADLINE, output_of(self.enter(namespace, pod).arg("--").args(words))).await;
        ended.map_err(|_| format!("it gave no answer in {} s", EXEC_DEADLINE.as_secs()))?
    }
}

pub fn cannot_run(error: std::io::Error) -> String {
    format!("kubectl cannot be run, and this plugin needs it on the PATH: {error}")
}

/// What it printed, or else what it complained of.
pub async fn output_of(command: &mut Command) -> Result<Vec<u8>, String> {
    let output = command.output().await.map_err(cannot_run)?;
    match String::from_utf8_lossy(&output.stderr).trim() {
        _ if output.status.success() => Ok(output.stdout),
        "" => Err(format!("kubectl ended with {}", output.status)),
        words => Err(words.into()),
    }
}

fn answer(outcome: Result<Vec<u8>, String>) -> Result<Response<Full<Bytes>>, crate::http::Error> {
    let words = match outcome {
        Ok(body) => return Ok(crate::http::response(StatusCode::OK, body)),
        Err(words) => words,
    };
    let told = words.split_once("Error from server (").and_then(|(_, rest)| rest.split_once("): "));
    let (code, (reason, message)) = match told {
        Some(told @ ("NotFound", _)) => (StatusCode::NOT_FOUND, told),
        Some(told @ ("Forbidden", _)) => (StatusCode::FORBIDDEN, told),
        _ => return Err(words.into()),
    };
    let status = json!({"status": "Failure", "code": code.as_u16(), "reason": reason, "message": message});
    Ok(crate::http::response(code, status.to_string()))
}

/// `what` completes "could not ...".
pub fn failed(what: &str, error: kube::Error) -> Report {
    match error {
        kube::Error::Service(words) => miette!("could not {what}: {words}"),
        other => miette!("could not {what}: {}", CallError::from(other)),
    }
}
