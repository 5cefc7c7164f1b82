//! Carries out the [hand-over](crate::fdb::hand_over) of this pod's processes. Whatever comes of it, they stop next.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use futures::FutureExt;
use futures::future::try_join;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::console::Console;
use super::settings::Settings;
use crate::fdb::DatabaseStatus;
use crate::fdb::backup::{escape, keys_in};
use crate::fdb::hand_over::{LONGEST_OUTAGE, RUN_LOCALITY, TO_MOVE, zone_prefix};

/// Short, as a database that is down may be waiting for this pod's successor.
const TO_CONNECT: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(200);

/// The exclusions are under this key and a slash. The database watches the key itself, to learn that they have changed.
const EXCLUSIONS: &str = r"\xff/conf/excluded_locality";
const OPTIONS: &str =
    "writemode on; option on ACCESS_SYSTEM_KEYS; option on LOCK_AWARE; option on PRIORITY_SYSTEM_IMMEDIATE";

pub struct HandOver {
    pub settings: Settings,
    pub programs: PathBuf,
    pub zone: String,
    pub runs: Vec<String>,
    pub command_digests: Vec<String>,
}

fn key(run: &str) -> String {
    format!("{EXCLUSIONS}/{RUN_LOCALITY}{}", escape(run.as_bytes()))
}

/// Says why, once the database has answered no read for [`LONGEST_OUTAGE`]. Status cannot tell this: with a
/// process down it is slow, and after a recovery it calls a database unavailable that commits.
async fn until_outage(mut probe: Console) -> String {
    let (read, mut answered) = (format!("get {EXCLUSIONS}"), Instant::now());
    let mut last = timeout(LONGEST_OUTAGE, probe.run(OPTIONS)).await.ok().and_then(Result::err);
    while let Ok(answer) = timeout_at(answered + LONGEST_OUTAGE, sleep(PAUSE).then(|()| probe.run(&read))).await {
        last = answer.err();
        if last.is_none() {
            answered = Instant::now();
        }
    }
    last.map_or("the database stopped answering".into(), |error| format!("the database cannot be read: {error}"))
}

impl HandOver {
    /// The error says why the roles were not moved.
    pub async fn run(self) -> Result<(), String> {
        let open = || Console::open(&self.settings, &self.programs);
        let (mut console, probe) =
            timeout(TO_CONNECT, try_join(open(), open())).await.map_err(|_| "the database did not answer")??;
        let deadline = Instant::now() + TO_MOVE;
        let hand_over = async {
            let excluded = timeout_at(deadline, self.exclude(&mut console)).await;
            excluded.map_err(|_| "the database did not take the exclusion")??;
            let moved = timeout_at(deadline, self.await_move(&mut console)).await;
            moved.map_err(|_| "the database did not move them in time")?
        };
        tokio::select! {
            outcome = hand_over => outcome,
            why = until_outage(probe) => Err(why),
        }
    }

    async fn await_move(&self, console: &mut Console) -> Result<(), String> {
        loop {
            let (status, _) = console.status().await?;
            if status.has_handed_over(&self.command_digests) {
                return Ok(());
            } else if !status.quorum_reachable {
                return status.check_available();
            }
            sleep(PAUSE).await;
        }
    }

    /// Excludes even a process with no role: for 4 s after it has stopped, a recovery could still choose it.
    async fn exclude(&self, console: &mut Console) -> Result<(), String> {
        console.run(OPTIONS).await?;
        loop {
            let (status, _) = console.status().await?;
            if status.has_handed_over(&self.command_digests) {
                return Ok(());
            }
            // Otherwise another pod of the zone may just have set off a recovery.
            if status.available && (status.has_recruited_logs || status.away_region().is_some())
                || !status.quorum_reachable
            {
                status.check_can_hand_over(&self.zone, &self.command_digests)?;
                // A transaction fails on a conflict or a recovery, and fdbcli then rolls it back.
                match self.try_to_exclude(console, &status).await {
                    Ok(outcome) => return outcome,
                    Err(error) => tracing::debug!(error, "the exclusion is tried again"),
                }
            }
            sleep(PAUSE).await;
        }
    }

    /// One transaction. It reads only the other zones' runs, so it conflicts with those zones and not with its own.
    async fn try_to_exclude(
        &self,
        console: &mut Console,
        status: &DatabaseStatus,
    ) -> Result<Result<(), String>, String> {
        let (first, own) = (key(""), key(&zone_prefix(&self.zone)));
        let read = format!(r"begin; getrangekeys {first} {own} 10000; getrangekeys {own}\xff {first}\xff 10000");
        let run_in = |key: Vec<u8>| Some(String::from_utf8_lossy(&key).split_once(RUN_LOCALITY)?.1.to_owned());
        let of_others: BTreeSet<String> = keys_in(&console.run(&read).await?).filter_map(run_in).collect();
        if let Err(why) = status.check_have_ended(&of_others) {
            if status.may_hide_ended_runs(&self.zone) {
                return console.run("rollback").await.and(Err(why));
            }
            return Ok(Err(why));
        }
        for ended in &of_others {
            console.run(&format!("clear {}", key(ended))).await?;
        }
        for run in &self.runs {
            console.run(&format!(r#"set {0} ""; set {EXCLUSIONS} {1}"#, key(run), escape(run.as_bytes()))).await?;
        }
        console.run("commit").await.map(|_| Ok(()))
    }
}
