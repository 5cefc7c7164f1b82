//! `exec` and `cli`.

use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::{ExitCode, Stdio};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use miette::{Result, miette};

use super::kubectl::{Kubectl, cannot_run};
use super::resource::{Choice, Seen, is_running};

#[derive(Debug, clap::Args)]
pub struct Options {
    #[command(flatten)]
    cluster: Choice,
    /// The member, by its ID or its pod's name. The default is one that works, and that holds no data if there is any.
    #[arg(long, short)]
    member: Option<String>,
    #[arg(last = true)]
    arguments: Vec<String>,
}

pub async fn command(kubectl: &Kubectl, options: Options) -> Result<ExitCode> {
    let seen = options.cluster.find(kubectl).await?;
    let shell = ["sh", "-c", "command -v bash >/dev/null && exec bash || exec sh"].map(String::from).into();
    let pod = choose(&seen, &options)?;
    become_kubectl(kubectl, pod, if options.arguments.is_empty() { shell } else { options.arguments })
}

pub async fn fdbcli(kubectl: &Kubectl, options: Options) -> Result<ExitCode> {
    let seen = options.cluster.find(kubectl).await?;
    let pod = choose(&seen, &options)?;
    become_kubectl(kubectl, pod, [vec![seen.fdbcli_in(pod)], options.arguments].concat())
}

fn choose<'a>(seen: &'a Seen, options: &Options) -> Result<&'a Pod> {
    let Some(name) = &options.member else { return seen.host() };
    let found = seen
        .members()
        .into_iter()
        .find_map(|(group, pod)| pod.filter(|pod| group.id() == name || pod.name_any() == *name));
    found.filter(|pod| is_running(pod)).ok_or_else(|| {
        miette!(help = "`kubectl fdb status` lists them.", "{} has no running member {name:?}", seen.names())
    })
}

/// Replaces this process with `kubectl exec`, so that signals, the terminal and the exit status are the command's.
fn become_kubectl(kubectl: &Kubectl, pod: &Pod, words: Vec<String>) -> Result<ExitCode> {
    let mut command = kubectl.enter(&pod.namespace().unwrap_or_default(), &pod.name_any());
    let has_terminal = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    command.arg("--stdin").args(has_terminal.then_some("--tty")).arg("--").args(words).stdin(Stdio::inherit());
    Err(miette!("{}", cannot_run(command.as_std_mut().exec())))
}
