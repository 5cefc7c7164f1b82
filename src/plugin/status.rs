//! `status`.

use std::io::IsTerminal;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use miette::Result;
use serde::Serialize;

use super::jobs::{self, Job, JobView};
use super::kubectl::Kubectl;
use super::output::{self, Format, Output};
use super::resource::{Choice, Seen};
use crate::api::ClusterStatus;
use crate::api::status::{ProblemStatus, ProcessGroup, WaitStatus};
use crate::cluster::member;
use crate::fdb::figures::Figures;
use crate::reconcile::WaitReason;
use crate::terminal::{bullets, try_to_say};

const PAUSE: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Debug, clap::Args)]
pub struct Options {
    #[command(flatten)]
    cluster: Choice,
    /// Show it again whenever it changes, until interrupted.
    #[arg(long, short)]
    watch: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct View {
    cluster: String,
    ready: bool,
    available: bool,
    summary: String,
    problems: Vec<ProblemStatus>,
    waiting_for: Vec<WaitStatus>,
    progress: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    regions_and_sites: Vec<String>,
    backups_and_restores: Vec<JobView>,
    members: Vec<MemberView>,
    notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct MemberView {
    zone: String,
    id: String,
    state: String,
    roles: Vec<String>,
    restarts: i64,
    node: String,
    pod: String,
    addresses: Vec<String>,
    last_exit: String,
}

pub async fn run(kubectl: &Kubectl, options: &Options) -> Result<()> {
    let mut shown: Option<String> = None;
    loop {
        let text = match look(kubectl, options).await {
            Ok(view) => options.output.text(&view, || view.text(options.output.format))?,
            // A watch outlasts a restart of the API server.
            Err(error) if shown.is_some() => {
                options.output.text(&serde_json::json!({"error": error.to_string()}), || error.to_string())?
            }
            Err(error) => return Err(error),
        };
        let heading = match options.output.format {
            Format::Text | Format::Wide if options.watch && std::io::stdout().is_terminal() => CLEAR_SCREEN.into(),
            Format::Text | Format::Wide if options.watch => format!("--- {:.0}\n", Timestamp::now()),
            _ => String::new(),
        };
        let has_reader = shown.as_ref() == Some(&text) || try_to_say(format!("{heading}{text}")).is_ok();
        if !options.watch || !has_reader {
            return Ok(());
        }
        shown = Some(text);
        tokio::time::sleep(PAUSE).await;
    }
}

async fn look(kubectl: &Kubectl, options: &Options) -> Result<View> {
    let seen = options.cluster.find(kubectl).await?;
    let (status, (jobs, mut notes)) = (&seen.cluster.status, jobs::list(kubectl, Some(&kubectl.namespace)).await);
    if status.observed_generation != seen.cluster.metadata.generation {
        notes.push("The operator has yet to see the latest spec. If that lasts, run `kubectl fdb doctor`.".into());
    }
    let mut figures = Figures::default();
    if status.is("Available") {
        match seen.ask_database(kubectl).await {
            Ok(output) => figures = Figures::parse(&output).unwrap_or_default(),
            Err(error) => notes.push(format!("Roles are not shown, as {error}")),
        }
    }
    let mut members =
        Vec::from_iter(seen.members().into_iter().map(|(group, pod)| MemberView::new(group, pod, &figures)));
    // By length first, so that 10 follows 9.
    members.sort_by_key(|one| {
        (one.zone.clone(), one.id.trim_end_matches(char::is_numeric).to_owned(), one.id.len(), one.id.clone())
    });
    Ok(View {
        cluster: seen.names().to_string(),
        ready: seen.cluster.was_ready(),
        available: status.is("Available"),
        summary: summary(status),
        problems: status.problems.clone().unwrap_or_default(),
        waiting_for: status.waiting_for.clone().unwrap_or_default(),
        progress: progress(&seen, &figures),
        regions_and_sites: super::regions::describe(status, &figures),
        backups_and_restores: jobs.iter().filter(|job| job.cluster() == seen.names().cluster).map(Job::view).collect(),
        members,
        notes,
    })
}

fn summary(status: &ClusterStatus) -> String {
    let condition = |kind| {
        let found = status.condition(kind)?;
        Some(if found.status == "True" { String::from(kind) } else { format!("not {kind} ({})", found.reason) })
    };
    let mode = status.database_configuration.as_ref().and_then(|configuration| configuration.redundancy_mode);
    let spare = status.health.as_ref().and_then(|health| health.fault_tolerance);
    let is_counting = spare == Some(0) && status.health.iter().any(|it| it.data_state.as_deref() == Some("Unknown"));
    let parts = [
        condition("Ready").or(Some("no status yet".into())),
        condition("Available"),
        status.members.as_ref().map(|members| format!("{members} members")),
        status.running_version.as_ref().map(|version| format!("version {version}")),
        status.tls.as_ref().map(|tls| format!("TLS {}", tls.mode)),
        mode.map(|mode| format!("{mode} redundancy")),
        spare.map(|zones| format!("can lose {zones} zone{}", if zones == 1 { "" } else { "s" })),
        is_counting.then(|| "as it is still counting its copies".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn progress(seen: &Seen, figures: &Figures) -> Vec<String> {
    let (status, mut lines) = (&seen.cluster.status, Vec::new());
    let began = |reason: WaitReason| {
        status.waiting_for.iter().flatten().find(|wait| wait.reason == reason.to_string())?.since.as_ref()
    };
    if let Some(startup) = &status.startup {
        lines.push(format!("members: {} started, and {} to come", startup.started, startup.waiting.len()));
    }
    if let Some(began) = began(WaitReason::UpdatingPods) {
        let fresh = seen.pods.values().filter(|pod| pod.metadata.creation_timestamp.as_ref() >= Some(began)).count();
        lines.push(format!("{fresh} of the cluster's {} pods have been recreated", seen.members().len()));
    }
    for (group, _) in seen.members().into_iter().filter(|(group, _)| group.removal_cause.is_some()) {
        let stored = figures.of_member(group.id()).filter_map(|process| process.values.get("stored_bytes")).copied();
        lines.extend(
            stored.reduce(|a, b| a + b).map(|bytes| format!("{} still holds {}", group.id(), output::bytes(bytes))),
        );
    }
    lines.extend(
        figures
            .bytes_to_move()
            .filter(|bytes| *bytes > 0.0)
            .map(|bytes| format!("the database has {} to move", output::bytes(bytes))),
    );
    lines
}

impl MemberView {
    fn new(group: &ProcessGroup, pod: Option<&Pod>, figures: &Figures) -> Self {
        let state = match pod {
            None => "NoPod",
            Some(pod) if pod.metadata.deletion_timestamp.is_some() => "Terminating",
            Some(pod) if member::phase(pod) != "Running" => member::phase(pod),
            _ if group.ready == Some(true) => "Ready",
            _ if group.has_condition("MissingProcesses") => "Missing",
            _ => "NotReady",
        };
        let roles = std::collections::BTreeSet::from_iter(
            figures.of_member(group.id()).flat_map(|process| process.roles.clone()),
        );
        Self {
            zone: group.fault_domain.clone().unwrap_or_default(),
            id: group.id().into(),
            state: group.removal_cause.as_ref().map_or(state.into(), |cause| format!("{state},Leaving({cause})")),
            roles: roles.into_iter().collect(),
            restarts: group.restarts.unwrap_or(0),
            node: pod.and_then(member::node_name).unwrap_or_default().into(),
            pod: pod.map(ResourceExt::name_any).unwrap_or_default(),
            addresses: group.addresses.clone().unwrap_or_default(),
            last_exit: group.last_exit.clone().unwrap_or_default(),
        }
    }

    fn row(&self) -> Vec<String> {
        let Self { zone, id, state, roles, restarts, node, pod, addresses, last_exit } = self;
        [zone, id, state, &restarts.to_string(), node, &roles.join(","), pod, &addresses.join(","), last_exit]
            .map(String::clone)
            .into()
    }
}

impl View {
    fn text(&self, format: Format) -> String {
        let section = |title: &str, lines: Vec<String>| {
            if lines.is_empty() { String::new() } else { format!("{title}:\n{}\n", bullets(lines)) }
        };
        let waits = self.waiting_for.iter().map(|wait| {
            let since = wait.since.as_ref().map(|since| format!(" since {}", since.0)).unwrap_or_default();
            format!("{}{since}: {}", wait.reason, wait.message)
        });
        let header = ["ZONE", "MEMBER", "STATE", "RESTARTS", "NODE", "ROLES", "POD", "ADDRESS", "LAST EXIT"];
        let header = if format == Format::Wide { &header[..] } else { &header[..6] };
        [
            format!("{}: {}\n\n", self.cluster, self.summary),
            section("Problems", self.problems.iter().map(output::line).collect()),
            section("Under way", waits.chain(self.progress.clone()).collect()),
            section("Regions and sites", self.regions_and_sites.clone()),
            section("Backups and restores", self.backups_and_restores.iter().map(JobView::line).collect()),
            if self.members.is_empty() {
                String::new()
            } else {
                output::table(header, self.members.iter().map(MemberView::row))
            },
            self.notes.iter().map(|note| format!("\n{note}")).collect(),
        ]
        .concat()
    }
}
