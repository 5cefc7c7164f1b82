//! `get`.

use std::time::Duration;

use miette::{Result, miette};
use serde::Serialize;

use super::kubectl::Kubectl;
use super::output::{self, Output};
use super::resource::{Choice, Seen};
use crate::fdb::figures::Figures;
use crate::problem::Problem;
use crate::terminal::say;

#[derive(Debug, clap::Subcommand)]
pub enum What {
    /// The arguments of fdbcli's `configure` that the spec asks for.
    Configuration(Choice),
    /// The content of the cluster file.
    ConnectionString(Choice),
    /// What each excluded process still holds, until none holds anything.
    ExclusionStatus {
        #[command(flatten)]
        cluster: Choice,
        /// The pause between two looks. With 0s it looks once.
        #[arg(long, default_value = "1m", value_parser = parse_duration)]
        interval: Duration,
        /// Leave out the processes that hold nothing.
        #[arg(long, default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        ignore_fully_excluded: bool,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Excluded {
    process: String,
    roles: Vec<String>,
    stored_bytes: f64,
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration: jiff::SignedDuration = text.parse().map_err(|_| "it must look like 30s or 5m")?;
    duration.try_into().map_err(|_| "it cannot be negative".into())
}

pub async fn run(kubectl: &Kubectl, what: &What) -> Result<()> {
    match what {
        What::Configuration(choice) => {
            let cluster = choice.find(kubectl).await?.cluster;
            let faults = Vec::from_iter(cluster.spec_problems.iter().map(Problem::message)).join(" ");
            say(cluster
                .desired
                .and_then(|desired| desired.configuration.arguments())
                .ok_or_else(|| miette!("the spec is not valid: {faults}"))?);
        }
        What::ConnectionString(choice) => {
            let cluster = choice.find(kubectl).await?.cluster;
            say(cluster
                .status
                .connection_string
                .ok_or_else(|| miette!("the database of {} has not been created yet", cluster.names))?);
        }
        What::ExclusionStatus { cluster, interval, ignore_fully_excluded, output } => loop {
            let mut excluded = excluded(kubectl, &cluster.find(kubectl).await?).await?;
            let is_done = excluded.iter().all(|one| one.roles.is_empty());
            excluded.retain(|one| !ignore_fully_excluded || !one.roles.is_empty());
            let row = |one: &Excluded| vec![one.process.clone(), one.roles.join(","), output::bytes(one.stored_bytes)];
            output.print(&excluded, || match excluded.is_empty() {
                true => "No excluded process that runs holds anything. One that is down may still.".into(),
                false => output::table(&["PROCESS", "ROLES", "STORED"], excluded.iter().map(row)),
            })?;
            if is_done || interval.is_zero() {
                break;
            }
            tokio::time::sleep(*interval).await;
        },
    }
    Ok(())
}

async fn excluded(kubectl: &Kubectl, seen: &Seen) -> Result<Vec<Excluded>> {
    let output = seen.ask_database(kubectl).await?;
    let is_available = crate::fdb::DatabaseStatus::parse(&output).is_ok_and(|status| status.available);
    let figures =
        Figures::parse(&output).filter(|_| is_available).ok_or_else(|| miette!("the database is not available"))?;
    let excluded = figures.processes.into_iter().filter(|process| process.values.get("excluded") == Some(&1.0));
    Ok(excluded
        .map(|one| Excluded {
            stored_bytes: one.values.get("stored_bytes").copied().unwrap_or(0.0),
            process: one.id,
            roles: one.roles,
        })
        .collect())
}
