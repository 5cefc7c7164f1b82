//! `remove process-groups`, `cordon` and `restart`: the commands that change something, after asking.

mod selection;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::Write;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use miette::{Result, miette};
use serde_json::json;

use super::kubectl::{Kubectl, failed};
use super::resource::{Seen, is_running};
use crate::api::status::ProcessGroup;
use crate::cluster::member::{list, node_name};
use crate::protocol::layout;
use crate::terminal::say;
use selection::{Chosen, Scope, Selection};

/// Kills a pod's fdbservers, and fails if there are none. It needs nothing of the image but a shell.
const END_SERVERS: &str = r#"ended=; for p in /proc/[0-9]*; do read -r name <"$p/comm" && [ "$name" = fdbserver ] && kill "${p#/proc/}" && kill -CONT "${p#/proc/}"; [ "$name" = fdbserver ] && ended=1; name=; done 2>/dev/null
[ -n "$ended" ] || { echo "no fdbserver is running" >&2; exit 1; }"#;

#[derive(Debug, clap::Args)]
pub struct Consent {
    /// Do not ask first.
    #[arg(long, short)]
    yes: bool,
    /// The official plugin's way to say that, with `--wait=false`.
    #[arg(long, short, default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    wait: bool,
}

#[derive(Debug, clap::Args)]
pub struct Removal {
    /// With `--exclusion=false`, members go undrained, and data that only they hold is lost.
    #[arg(long, short, default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    exclusion: bool,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Debug, clap::Subcommand)]
pub enum Remove {
    /// List members for removal in the spec. The operator gives each a successor, drains it and deletes it.
    ProcessGroups {
        #[command(flatten)]
        selection: Selection,
        /// Also every member that the database is missing.
        #[arg(long)]
        remove_all_failed: bool,
        #[command(flatten)]
        removal: Removal,
    },
}

#[derive(Debug, clap::Args)]
pub struct Cordon {
    #[arg(value_name = "NODE", required_unless_present = "node_selector")]
    nodes: Vec<String>,
    /// The nodes with these labels, such as `disk=old`.
    #[arg(long, value_name = "SELECTOR", conflicts_with = "nodes", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    node_selector: Option<String>,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    removal: Removal,
}

#[derive(Debug, clap::Args)]
pub struct Restart {
    #[command(flatten)]
    selection: Selection,
    /// Every member of the cluster.
    #[arg(long)]
    all_processes: bool,
    #[command(flatten)]
    consent: Consent,
}

impl Consent {
    /// Prints the question even if it is answered by a flag, as it may hold a warning.
    pub fn get(&self, question: &str) -> Result<()> {
        let _ = writeln!(std::io::stderr(), "{question}");
        if self.yes || !self.wait {
            return Ok(());
        }
        let _ = write!(std::io::stderr(), "Go on? [y/N] ");
        let mut answer = String::new();
        let _ = std::io::stdin().read_line(&mut answer);
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(miette!(help = "Answer y, or pass --yes.", "nothing was changed")),
        }
    }
}

pub async fn remove(kubectl: &Kubectl, what: &Remove) -> Result<()> {
    let Remove::ProcessGroups { selection, remove_all_failed, removal } = what;
    let clusters = selection.scope.clusters(kubectl).await?;
    let failed =
        remove_all_failed.then_some((|group| group.has_condition("MissingProcesses")) as fn(&ProcessGroup) -> bool);
    list_for_removal(kubectl, &selection.choose(&clusters, failed)?, removal, "").await
}

pub async fn cordon(kubectl: &Kubectl, options: &Cordon) -> Result<()> {
    let selector = ListParams::default().labels(options.node_selector.as_deref().unwrap_or_default());
    let mut nodes = match Api::<Node>::all(kubectl.reader()).list(&selector).await {
        Ok(found) => found.items,
        // Named nodes can be found by their pods.
        Err(_) if options.node_selector.is_none() => Vec::new(),
        Err(error) => return Err(failed("list nodes", error)),
    };
    nodes.retain(|node| options.nodes.is_empty() || options.nodes.contains(&node.name_any()));
    let names: BTreeSet<String> =
        options.nodes.iter().cloned().chain(nodes.iter().map(ResourceExt::name_any)).collect();
    let clusters = options.scope.clusters(kubectl).await?;
    let chosen =
        selection::filter(&clusters, |_, pod| pod.and_then(node_name).is_some_and(|node| names.contains(node)));
    let is_known = |name: &&String| {
        let mut pods = clusters.iter().flat_map(|seen| seen.pods.values());
        nodes.iter().any(|node| node.name_any() == **name) || pods.any(|pod| node_name(pod) == Some(name))
    };
    if let Some(unknown) = names.iter().find(|name| !is_known(name)) {
        return Err(miette!("there is no node {unknown:?} that you can see, so nothing was changed"));
    } else if names.is_empty() {
        return Err(miette!("no node has these labels"));
    }
    let open = nodes.iter().filter(|node| node.spec.as_ref().and_then(|spec| spec.unschedulable) != Some(true));
    let warning = match list(open.map(ResourceExt::name_any)).as_str() {
        "" => String::new(),
        open => format!("Successors may land on {open} again, unless you first run `kubectl cordon`.\n"),
    };
    list_for_removal(kubectl, &chosen, &options.removal, &warning).await
}

fn ids(chosen: &Chosen) -> Vec<String> {
    chosen.members.iter().map(|(group, _)| group.id().into()).collect()
}

async fn list_for_removal(kubectl: &Kubectl, chosen: &[Chosen<'_>], removal: &Removal, warning: &str) -> Result<()> {
    if chosen.is_empty() {
        say("No member matches, so nothing was changed.");
        return Ok(());
    }
    let (field, how) = match removal.exclusion {
        true => ("processGroupsToRemove", "replaced, drained and deleted"),
        false => {
            ("processGroupsToRemoveWithoutExclusion", "deleted WITHOUT draining, losing any data that only they hold")
        }
    };
    let _ = write!(std::io::stderr(), "{warning}");
    let lines =
        chosen.iter().map(|one| format!("Of {}, these will be {how}: {}.", one.seen.names(), ids(one).join(", ")));
    removal.consent.get(&lines.collect::<Vec<_>>().join("\n"))?;
    for one in chosen {
        let (cluster, names) = (&one.seen.cluster, one.seen.names());
        let spec = cluster.spec.clone()?;
        let listed = if removal.exclusion {
            spec.process_groups_to_remove
        } else {
            spec.process_groups_to_remove_without_exclusion
        };
        // Drop the IDs of members that have gone: the list's length is limited, and an ID is never used again.
        let kept = listed.into_iter().flatten().filter(|id| cluster.status.member(id).is_some());
        one.seen.set(kubectl, field, json!(BTreeSet::from_iter(kept.chain(ids(one))))).await?;
        say(format!("{names}: {} listed in spec.{field}. `kubectl fdb status --watch` follows it.", list(ids(one))));
    }
    Ok(())
}

fn restart_question(chosen: &Chosen) -> String {
    let zones = BTreeSet::from_iter(chosen.members.iter().map(|(group, _)| &group.fault_domain)).len() as i64;
    let spare = chosen.seen.cluster.status.health.as_ref().and_then(|health| health.fault_tolerance).unwrap_or(0);
    let risk = if zones > spare {
        " That is more zones than it can spare now, so it may be unavailable until they are back."
    } else {
        ""
    };
    format!("Of {}, these will restart together: {}.{risk}", chosen.seen.names(), ids(chosen).join(", "))
}

pub async fn restart(kubectl: &Kubectl, options: &Restart) -> Result<()> {
    let clusters = options.selection.scope.clusters(kubectl).await?;
    let all = options.all_processes.then_some((|_| true) as fn(&ProcessGroup) -> bool);
    let mut chosen = options.selection.choose(&clusters, all)?;
    if chosen.is_empty() {
        say("No member matches, so nothing was restarted.");
        return Ok(());
    }
    let question = chosen.iter().map(restart_question).collect::<Vec<_>>().join("\n");
    options.consent.get(&question)?;
    let mut failures = Vec::new();
    for Chosen { seen, members } in &mut chosen {
        members.sort_by_key(|(group, _)| {
            Reverse(group.id().rsplit('-').next().and_then(|index| index.parse::<u32>().ok()))
        });
        // Only one zone at a time can hand its roles over.
        let is_one_zone = members.iter().all(|(group, _)| group.fault_domain == members[0].0.fault_domain);
        let restarts = members
            .iter()
            .map(|(group, pod)| async { (group.id(), end_servers(kubectl, seen, *pod, is_one_zone).await) });
        let outcomes: Vec<_> = futures::stream::iter(restarts).buffered(32).collect().await;
        for (id, outcome) in outcomes {
            match outcome {
                Ok(roles) => say(format!("{}: {id} is restarting; {roles}.", seen.names())),
                Err(why) => failures.push(format!("{id} of {} was not restarted: {why}", seen.names())),
            }
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(miette!("{}", failures.join("\n"))) }
}

/// Returns what the agent says of the roles. In a pod whose agent cannot be asked, the servers are just killed.
async fn end_servers(kubectl: &Kubectl, seen: &Seen, pod: Option<&Pod>, hands_over: bool) -> Result<String, String> {
    let pod = pod.filter(|pod| is_running(pod)).ok_or("its pod is not running")?;
    let ask = format!("{}/fdb-agent restart{}", layout::AGENT, if hands_over { "" } else { " --at-once" });
    let script = format!("{ask} --help >/dev/null 2>&1 && exec {ask}\n{END_SERVERS}");
    let said = kubectl.exec(&seen.names().namespace, &pod.name_any(), &["sh", "-c", &script]).await;
    let said = said.map_err(|failure| failure.words)?;
    Ok(match String::from_utf8_lossy(&said).trim() {
        "" => "its roles were not handed over first, as its agent could not do that".into(),
        told => told.into(),
    })
}
