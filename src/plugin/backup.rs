//! `kubectl fdb backup list`: what a store holds. It calls the store from here, so no cluster needs to run.

use std::process::Stdio;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::DynamicObject;
use miette::{IntoDiagnostic, Result, miette};

use super::kubectl::{Kubectl, failed, output_of};
use super::output::{self, Output};
use crate::agent::backup::catalog::{self, Entry};
use crate::backup::desired;
use crate::backup::job::{Job, Kind};
use crate::backup::snapshot::Snapshot;
use crate::cluster::names::is_name;
use crate::problem::Problem;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Show each backup in a store's bucket, and the times and versions that can be restored.
    List(List),
}

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("store").required(true))]
pub struct List {
    /// A FoundationDBBackup, whose store is listed.
    #[arg(group = "store")]
    name: Option<String>,
    /// In place of that, a manifest with a backup, a restore or a cluster's restoreFrom. It is not applied.
    #[arg(long, short, value_name = "FILE", group = "store", value_hint = clap::ValueHint::AnyPath)]
    filename: Option<String>,
    /// Connect here in place of the store's own address, as to a `kubectl port-forward`.
    #[arg(long, value_name = "HOST:PORT")]
    connect_to: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(kubectl: &Kubectl, Command::List(options): Command) -> Result<()> {
    let job = find_job(kubectl, &options).await?;
    job.spec.as_ref().map_err(Problem::clone)?;
    let mut problems = Vec::new();
    let spec = desired::store(&job, None, &mut problems);
    problems.into_iter().find(Problem::is_error).map_or(Ok(()), Err)?;
    let spec = spec.ok_or_else(|| miette!("{} names no store", job.id))?;

    let secrets = Api::<Secret>::namespaced(kubectl.reader(), &job.id.namespace);
    let mut snapshot = Snapshot::new(job, Default::default(), Timestamp::now());
    for name in spec.credentials.iter().chain(spec.ca.as_ref().map(|ca| &ca.name)).filter(|name| is_name(name)) {
        let found = secrets.get_opt(name).await.map_err(|error| failed(&format!("read Secret {name}"), error))?;
        snapshot.secrets.extend(found.map(|secret| (name.clone(), secret)));
    }
    let store = crate::backup::plan::store::load(&snapshot, &spec, None)
        .map_err(|problems| miette!("{}", Vec::from_iter(problems.iter().map(Problem::to_string)).join("\n")))?;
    let entries = catalog::read(&store, options.connect_to).await.map_err(|problem| match problem.reason {
        crate::problem::Reason::StoreUnreachable => {
            problem.help("If only pods can reach the store, run `kubectl port-forward` and pass --connect-to.")
        }
        _ => problem,
    })?;
    options.output.print(&entries, || match entries.is_empty() {
        true => format!("Bucket {} has no backup, or does not exist.", store.location.bucket),
        false => table(&entries),
    })
}

async fn find_job(kubectl: &Kubectl, options: &List) -> Result<Job> {
    let mut command = kubectl.command();
    match &options.filename {
        Some(file) => command
            .args(["create", "--dry-run=client", "--validate=false", "--output=json", &format!("--filename={file}")])
            .stdin(Stdio::inherit()),
        None => command.args(["get", "foundationdbbackups", "--output=json", "--"]).args(&options.name),
    };
    for mut object in super::plan::objects_in(&output_of(&mut command).await.into_diagnostic()?)? {
        let kind = match object["kind"].as_str() {
            Some("FoundationDBBackup") => Kind::Backup,
            Some("FoundationDBRestore") => Kind::Restore,
            Some("FoundationDBCluster") if object["spec"]["restoreFrom"].is_object() => {
                object["spec"] = object["spec"]["restoreFrom"].take();
                object["spec"]["destinationClusterName"] = "".into();
                Kind::Restore
            }
            _ => continue,
        };
        let mut object: DynamicObject = serde_json::from_value(object).into_diagnostic()?;
        object.metadata.namespace.get_or_insert(kubectl.namespace.clone());
        return Ok(Job::parse(kind, &object));
    }
    Err(miette!("there is no FoundationDBBackup, FoundationDBRestore or cluster with restoreFrom in what was given"))
}

fn table(entries: &[Entry]) -> String {
    let text = |time: Option<Timestamp>| time.map(|time| time.to_string()).unwrap_or_default();
    let rows = entries.iter().flat_map(|entry| {
        let mut windows = Vec::from_iter(entry.windows.iter().map(|window| {
            [
                text(window.first_time),
                text(window.last_time),
                format!("{} to {}", window.first_version, window.last_version),
            ]
        }));
        if windows.is_empty() {
            windows.push([String::new(), String::new(), "none can be restored".into()]);
        }
        let readers = entry.readers.as_ref().map_or("no".into(), |readers| format!("read by {readers}"));
        let rest = [readers, entry.continues.clone().unwrap_or_default(), entry.cluster_id.clone().unwrap_or_default()];
        windows
            .into_iter()
            .map(move |window| [entry.name.clone()].into_iter().chain(window).chain(rest.clone()).collect())
    });
    output::table(&["NAME", "FROM", "TO", "VERSIONS", "ENCRYPTED", "CONTINUES", "CLUSTER ID"], rows)
}
