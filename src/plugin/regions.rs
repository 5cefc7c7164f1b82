//! `switchover`, `drop-region`, `failover` and `reset-regions`. Each sets `spec.failover` in one site.

use std::time::Duration;

use jiff::SignedDuration;
use miette::{IntoDiagnostic, Result, miette};
use serde_json::json;

use super::edits::Consent;
use super::kubectl::Kubectl;
use super::output;
use super::resource::{Seen, is_running};
use crate::api::ClusterStatus;
use crate::api::sites::{RegionState, RegionStatus};
use crate::fdb::DatabaseStatus;
use crate::fdb::figures::Figures;
use crate::fdb::regions::Failover;
use crate::terminal::say;

const PAUSE: Duration = Duration::from_secs(1);
/// A region counts as current with 5 s of lag, and status tells of an outage after two polls of up to 15 s.
const UNSEEN_LAG: SignedDuration = SignedDuration::from_secs(45);

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Any site that works. It may be left out where the namespace has only one cluster.
    #[arg(long, short = 'c', value_name = "CLUSTER")]
    fdb_cluster: Option<String>,
    /// Say what would happen, and change nothing.
    #[arg(long)]
    dry_run: bool,
    /// How long to follow it. The operator goes on after that.
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = super::get::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    consent: Consent,
}

/// The named region and the other one, as the site last saw them.
fn pair<'a>(seen: &'a Seen, id: &str) -> Result<[&'a RegionStatus; 2]> {
    if !seen.pods.values().any(is_running) {
        let help = "Name a site that runs, with --namespace and --fdb-cluster.";
        return Err(miette!(help = help, "{} runs no process, so it does not know the database's state", seen.names()));
    }
    match seen.cluster.status.regions.as_deref().unwrap_or_default() {
        [named, other] | [other, named] if named.data_center == id => Ok([named, other]),
        [first, second] => {
            Err(miette!("there is no region {id:?}; there are {} and {}", first.data_center, second.data_center))
        }
        _ => Err(miette!("{} has not seen a database with two regions", seen.names())),
    }
}

fn has_state(status: &ClusterStatus, id: &str, state: RegionState) -> bool {
    status.regions.iter().flatten().any(|region| region.data_center == id && region.state == state)
}

pub async fn switch_over(kubectl: &Kubectl, id: &str, options: &Options) -> Result<()> {
    let seen = Seen::find(kubectl, options.fdb_cluster.as_deref()).await?;
    let [named, other] = pair(&seen, id)?;
    let live = DatabaseStatus::parse(&seen.ask_database(kubectl).await?)
        .map_err(|why| miette!("status cannot be parsed: {why}"))?;
    let help = "If the active region is lost, see `kubectl fdb failover`.";
    live.check_available().map_err(|why| miette!(help = help, "{why}"))?;
    let outlook = match (named.state, live.check_can_take_over(id)) {
        (RegionState::Active, _) => format!("{id} is active already, and will stay so while it works."),
        (RegionState::Unused, _) => {
            let help = match seen.cluster.status.failover.as_ref().is_some_and(|it| it.drop_region.is_some()) {
                true => "It was dropped. `kubectl fdb reset-regions` fills it again.",
                false => {
                    "It is filled once every site has usable_regions: 2. `kubectl fdb status` shows how far that is."
                }
            };
            return Err(miette!(help = help, "{id} has no copy of the data"));
        }
        (_, Ok(())) => format!(
            "{id} can take over from {} now. Commits pause for some seconds, and none is lost.",
            other.data_center
        ),
        (_, Err(why)) if options.dry_run => return Err(miette!("{id} could not take over now: {why}")),
        (_, Err(why)) => format!("{id} will take over once it can; for now {why}."),
    };
    let failover = Failover { active_region: Some(id.into()), ..Failover::default() };
    order(kubectl, seen, options, &outlook, failover, |status| has_state(status, id, RegionState::Active)).await
}

pub async fn drop_region(kubectl: &Kubectl, id: &str, options: &Options) -> Result<()> {
    let seen = Seen::find(kubectl, options.fdb_cluster.as_deref()).await?;
    let kept = check_other_has_copy(&seen, id)?;
    if !seen.cluster.status.is("Available") {
        let help = "If it does not come back by itself within a minute, see `kubectl fdb failover`.";
        return Err(miette!(help = help, "the database is not available, so nothing was changed"));
    }
    let outlook = format!("The copy in {id} will be given up, and {kept} will have the only one. No commit is lost.");
    let failover = Failover { drop_region: Some(id.into()), ..Failover::default() };
    order(kubectl, seen, options, &outlook, failover, |status| is_dropped(status, id)).await
}

fn check_other_has_copy(seen: &Seen, id: &str) -> Result<String> {
    let [_, kept] = pair(seen, id)?;
    match kept.has_copy {
        true if kept.state == RegionState::Away && seen.cluster.status.is("Available") => {
            let help = "Name the region that is lost, not the one to keep.";
            Err(miette!(help = help, "{} is away, and {id} serves, so nothing was changed", kept.data_center))
        }
        true => Ok(kept.data_center.clone()),
        false => Err(miette!("{id} has the only copy of the data, so nothing was changed")),
    }
}

fn is_dropped(status: &ClusterStatus, id: &str) -> bool {
    status.is("Available")
        && status.regions.iter().flatten().all(|it| it.data_center != id || it.state == RegionState::Unused)
}

pub async fn fail_over(kubectl: &Kubectl, lost: &str, has_lost_quorum: bool, options: &Options) -> Result<()> {
    let seen = Seen::find(kubectl, options.fdb_cluster.as_deref()).await?;
    let (kept, [_, standby]) = (check_other_has_copy(&seen, lost)?, pair(&seen, lost)?);
    let Some(down) = seen.cluster.status.condition("Available").filter(|available| available.status != "True") else {
        let help = format!("To give {lost} up with no loss, run `kubectl fdb drop-region {lost}`.");
        return Err(miette!(help = help, "the database is available, so nothing was changed"));
    };
    let last_current = standby.behind_since.as_ref().unwrap_or(&down.last_transition_time).0;
    let since = last_current.checked_sub(UNSEEN_LAG).into_diagnostic()?;
    // A site that was itself down has seen nothing of that time.
    let mut starts = seen.cluster.status.process_groups.iter().flatten().filter_map(|group| group.started_at.as_ref());
    let at_risk = match starts.any(|start| start.0 < since) {
        true => format!("Any commit since {since:.0}"),
        false => format!(
            "This site was down too, and cannot tell how far behind {kept} is. Any commit that has not reached it"
        ),
    };
    let without_quorum = match has_lost_quorum {
        true => {
            " Only this site's coordinators will be kept. IF THE OTHER SITES STILL RUN, THERE WILL BE TWO DATABASES."
        }
        false => "",
    };
    let outlook = format!(
        "The database will recover in {kept}, and {lost} will be given up. {at_risk} MAY BE LOST, \
         and cannot be had back once {lost} returns.{without_quorum}"
    );
    let failover = Failover {
        drop_region: Some(lost.into()),
        accept_data_loss_in: Some(lost.into()),
        accept_lost_quorum: has_lost_quorum.then_some(true),
        ..Failover::default()
    };
    let id = |status: &ClusterStatus| Some(status.connection_string.as_ref()?.split_once('@')?.0.to_owned());
    let earlier = id(&seen.cluster.status).filter(|_| has_lost_quorum);
    order(kubectl, seen, options, &outlook, failover, |status| is_dropped(status, lost) && id(status) != earlier).await
}

pub async fn reset(kubectl: &Kubectl, options: &Options) -> Result<()> {
    let seen = Seen::find(kubectl, options.fdb_cluster.as_deref()).await?;
    let outlook = "The regions will follow the manifests again. One that was dropped is filled anew, and the one with the \
        highest priority then becomes active.";
    order(kubectl, seen, options, outlook, Failover::default(), |_| true).await?;
    say(
        "Filling a region takes as long as copying the data. Until `kubectl fdb status` shows it as Standby, it has no copy.",
    );
    Ok(())
}

/// Sets `spec.failover` under the next revision, and follows status until the database has it and `is_done`.
async fn order(
    kubectl: &Kubectl,
    seen: Seen,
    options: &Options,
    outlook: &str,
    mut failover: Failover,
    is_done: impl Fn(&ClusterStatus) -> bool,
) -> Result<()> {
    let (cluster, names) = (&seen.cluster, seen.names());
    let earlier = [cluster.spec.clone()?.failover, cluster.status.failover.clone()];
    failover.revision = earlier.into_iter().flatten().map(|it| it.revision).max().unwrap_or(0).saturating_add(1);
    if options.dry_run {
        say(format!("{outlook}\nThis would set spec.failover to {}.", json!(failover)));
        return Ok(());
    }
    options.consent.get(outlook)?;
    let generation = seen.set(kubectl, "failover", json!(failover)).await?;
    say(format!("{names}: spec.failover is now {}.", json!(failover)));

    let follow = async {
        let mut shown = Vec::new();
        loop {
            let status = Seen::find(kubectl, Some(&names.cluster)).await?.cluster.status;
            match &status.failover {
                Some(in_force) if *in_force == failover && is_done(&status) => return Ok(()),
                Some(other) if *other != failover && other.revision >= failover.revision => {
                    return Err(miette!("another site's failover has come first: {}", json!(other)));
                }
                _ if status.observed_generation < generation => {}
                _ => {
                    let waits = status.waiting_for.iter().flatten().map(|wait| wait.message.clone());
                    let news = Vec::from_iter(waits.chain(status.problems.iter().flatten().map(output::line)));
                    news.iter().filter(|line| !shown.contains(*line)).for_each(say);
                    shown = news;
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    };
    let help =
        "The operator goes on with it. `kubectl fdb status --watch` follows it, and a later command replaces it.";
    tokio::time::timeout(options.timeout, follow).await.map_err(|_| miette!(help = help, "it is not done yet"))??;
    say("Done.");
    Ok(())
}

/// For `status`: a line for each region and site.
pub fn describe(status: &ClusterStatus, figures: &Figures) -> Vec<String> {
    let mut lines = Vec::from_iter(status.regions.iter().flatten().map(|region| {
        let detail = match (region.state, figures.database.get("region_lag_seconds")) {
            (RegionState::Standby, Some(lag)) => format!(", {:.1} s behind", lag.max(0.0).abs()),
            (RegionState::Away, _) => {
                hours_of_room(figures).map(|hours| format!(", and the logs' disks last {hours}")).unwrap_or_default()
            }
            _ => String::new(),
        };
        format!("region {}: {}{detail}; its loss would cost {}", region.data_center, region.state, region.if_lost)
    }));
    lines.extend(status.sites.iter().flatten().map(|site| {
        let place = site.data_center.as_ref().map(|id| format!(" in {id}")).unwrap_or_default();
        let name = crate::fdb::sites::called(&site.name);
        format!("{name}{place}: {}, {} processes, {} coordinators", site.state, site.processes, site.coordinators)
    }));
    if !lines.is_empty() && !status.is("Available") {
        lines.insert(0, "as this site last saw them, before it lost the database:".into());
    }
    lines.extend(status.failover.iter().map(|failover| format!("failover in force: {}", json!(failover))));
    lines
}

fn hours_of_room(figures: &Figures) -> Option<String> {
    Some(match figures.log_room_seconds()? / 3600.0 {
        hours if hours < 168.0 => format!("about {hours:.1} hours at the present rate of writes"),
        _ => "over 168 hours at the present rate of writes".into(),
    })
}
