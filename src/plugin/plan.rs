//! `kubectl fdb plan`: runs the operator's planner on a manifest, and changes nothing.

use std::process::{ExitCode, Stdio};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::api::DynamicObject;
use miette::{IntoDiagnostic, Result, miette};
use serde::Serialize;
use serde_json::Value;

use super::kubectl::{Kubectl, output_of};
use super::output::{self, Output};
use super::resource::Seen;
use crate::api::status::ProblemStatus;
use crate::cluster::member::list;
use crate::cluster::observe::Reader;
use crate::cluster::plan::forecast::{self, Effect, Forecast};
use crate::cluster::snapshot::{Database, Settings, Snapshot};
use crate::fdb::DatabaseStatus;
use crate::problem::{Problem, Step};
use crate::protocol::Access;

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("manifests").required(true))]
pub struct Options {
    /// A manifest or a folder of them, or `-` for standard input. Secrets and ConfigMaps in it count too.
    #[arg(long, short, value_name = "FILE", group = "manifests", value_hint = clap::ValueHint::AnyPath)]
    filename: Vec<String>,
    /// A kustomization.
    #[arg(long, short, value_name = "FOLDER", group = "manifests", value_hint = clap::ValueHint::DirPath)]
    kustomize: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct View {
    cluster: String,
    effects: Vec<Effect>,
    problems: Vec<ProblemStatus>,
    notes: Vec<String>,
}

pub async fn run(kubectl: &Kubectl, options: &Options) -> Result<ExitCode> {
    let objects = dry_run(kubectl, options).await?;
    let mut views = Vec::new();
    for object in objects.iter().filter(|object| object["kind"] == "FoundationDBCluster") {
        views.push(look_ahead(kubectl, &serde_json::from_value(object.clone()).into_diagnostic()?, &objects).await?);
    }
    if views.is_empty() {
        return Err(miette!("there is no FoundationDBCluster in what was given, and only those are planned"));
    }
    let is_job = |object: &Value| object["kind"] == "FoundationDBBackup" || object["kind"] == "FoundationDBRestore";
    if let Some(last) = views.last_mut().filter(|_| objects.iter().any(is_job)) {
        last.notes.push("The backups and restores were checked against their schema only.".into());
    }
    options.output.print(&views, || views.iter().map(View::text).collect::<String>() + "Nothing was changed.")?;
    Ok(if views.iter().flat_map(|view| &view.problems).any(output::is_error) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

/// The objects as `kubectl apply` would leave them: merged with what is stored, and past the schema and admission.
async fn dry_run(kubectl: &Kubectl, options: &Options) -> Result<Vec<Value>> {
    let mut command = kubectl.command();
    command.args(["apply", "--dry-run=server", "--output=json"]).stdin(Stdio::inherit());
    command.args(options.filename.iter().map(|file| format!("--filename={file}")));
    command.args(options.kustomize.iter().map(|folder| format!("--kustomize={folder}")));
    let printed = output_of(&mut command).await.map_err(|words| miette!("`kubectl apply` would fail: {words}"))?;
    objects_in(&printed)
}

/// The objects in what kubectl printed as JSON, which may be several documents or a List.
pub fn objects_in(printed: &[u8]) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for document in serde_json::Deserializer::from_slice(printed).into_iter::<Value>() {
        let document = document.into_diagnostic()?;
        objects.extend(document["items"].as_array().cloned().unwrap_or_else(|| vec![document]));
    }
    Ok(objects)
}

fn take_given(snapshot: &mut Snapshot, objects: &[Value]) {
    let namespace = snapshot.names().namespace.clone();
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind).cloned();
    for secret in of_kind("Secret").flat_map(serde_json::from_value::<Secret>) {
        snapshot.secrets.insert((secret.namespace().unwrap_or_default(), secret.name_any()), secret);
    }
    let maps = of_kind("ConfigMap").flat_map(serde_json::from_value::<ConfigMap>);
    snapshot
        .config_maps
        .extend(maps.filter(|map| map.namespace().as_ref() == Some(&namespace)).map(|map| (map.name_any(), map)));
}

async fn look_ahead(kubectl: &Kubectl, object: &DynamicObject, given: &[Value]) -> Result<View> {
    let (seen, client, mut notes) = (Seen::of(kubectl, object).await?, kubectl.reader(), Vec::new());
    let reader = Reader { client: &client, names: seen.names().clone(), note: &drop };
    let settings = Settings { tls_by_default: true, ..Settings::default() };
    let mut snapshot = Snapshot::new(seen.cluster.clone(), settings, Timestamp::now(), "0".repeat(32));
    snapshot.pods = seen.pods.clone();
    if reader.read(&mut snapshot).await.is_err() {
        // The owner of one namespace may not see the others, nor nodes and storage classes.
        snapshot.settings.is_confined = true;
        reader.read(&mut snapshot).await?;
        notes.push(
            "You cannot read other namespaces, nodes or storage classes, so what rests on them may be wrong.".into(),
        );
    }
    take_given(&mut snapshot, given);
    let before = snapshot.readable_record().cloned();
    if snapshot.record.is_none() && seen.cluster.status.process_groups.is_some() {
        return Err(miette!(
            help = "For a cluster of the official operator, run `fdb-operator preflight`.",
            "{} has no record of this operator's",
            seen.names()
        ));
    }
    let access = snapshot.document::<Access>(&seen.names().agent());
    snapshot.operator.key =
        Some(access.and_then(|access| access.list.operator_keys.first().cloned()).unwrap_or_default());
    forecast::assume_reports(&mut snapshot);
    if before.is_some() && !seen.hosts().is_empty() {
        let status = seen
            .ask_database(kubectl)
            .await
            .and_then(|output| DatabaseStatus::parse(&output).map_err(|why| miette!("{why}")));
        notes.extend(
            status.as_ref().err().map(|error| format!("What rests on the database's status is left out, as {error}")),
        );
        snapshot.database = status.map_or(Database::Awaited, |status| Database::Status(status.into()));
    }
    for _ in 0..forecast::MOST_STEPS {
        let source = |snapshot: &Snapshot| snapshot.readable_record().map(|record| record.tls.source.clone());
        let earlier = source(&snapshot);
        if !forecast::advance(&mut snapshot) {
            break;
        } else if source(&snapshot) != earlier {
            reader.read_objects(&mut snapshot).await?;
            take_given(&mut snapshot, given);
        }
    }
    // The operator's own files cannot be seen from here.
    let is_hand_wired = snapshot.readable_record().is_some_and(|record| record.tls.is_hand_wired());
    notes.extend(is_hand_wired.then(|| "The operator's own TLS files are not checked.".into()));
    let Forecast { effects, problems } = forecast::describe(before.as_ref(), &snapshot);
    let is_of_pod = |problem: &Problem| problem.step == Step::CreatePods;
    notes.extend(
        problems
            .iter()
            .any(is_of_pod)
            .then(|| "Pods' problems are shown as they are now, and this edit may end them.".into()),
    );
    let problems = problems
        .iter()
        .filter(|problem| !matches!(problem.step, Step::LoadOperatorTls | Step::RetainVolumes))
        .map(output::as_status)
        .collect();
    Ok(View { cluster: seen.names().to_string(), effects, problems, notes })
}

impl View {
    fn text(&self) -> String {
        let reports: String = self.problems.iter().map(|problem| output::report(&self.cluster, problem)).collect();
        let effects = self.effects.iter().map(|effect| match effect.members.len() {
            0 => format!("{}: {}", effect.kind, effect.description),
            _ => format!("{} {}: {}", effect.kind, list(&effect.members), effect.description),
        });
        let outcome = match self.effects.is_empty() {
            true => format!("{}: nothing would be restarted or moved.\n", self.cluster),
            false => format!("{}: the operator would\n{}", self.cluster, crate::terminal::bullets(effects)),
        };
        reports + &outcome + &self.notes.iter().map(|note| format!("{note}\n")).collect::<String>()
    }
}
