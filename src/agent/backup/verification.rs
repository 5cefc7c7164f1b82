//! The agent's two tasks in a verification. Neither writes to a database or to a file of FoundationDB's.

use jiff::Timestamp;

use super::inventory::Listing;
use super::tasks::Performer;
use crate::fdb::backup::{Sample, files};
use crate::problem::{Problem, Reason};

impl Performer<'_> {
    pub async fn sample(&self, name: &str, ranges: &[String]) -> Result<(), Problem> {
        self.check_files().await?;
        let shards = self.tools.fdbcli(&Sample::shards_script()).await.map_err(|words| self.failed(words))?;
        let (script, time) = (Sample::script(&Sample::ranges(ranges), &shards, name), Timestamp::now());
        let output = self.tools.fdbcli(&script).await.map_err(|words| self.failed(words))?;
        let sample = self.parse(script, &output, time)?;
        self.shared.report.send_modify(|report| report.sample = Some((name.into(), sample)));
        Ok(())
    }

    async fn check_files(&self) -> Result<(), Problem> {
        let (access, description) = (self.access()?, self.describe().await?.unwrap_or_default());
        let mut inventory = self.shared.inventory.lock().await;
        let Listing { known, present } = inventory.update(&access.part.client, description.expired_before()).await?;
        let mut damage = files::damage(&known, &present);
        if let Some((file, fault)) = damage.next() {
            let others = Some(damage.count())
                .filter(|count| *count > 0)
                .map(|count| format!(", and {count} more are missing or altered"));
            let problem = self.problem(Reason::BackupDamaged, format!("it {fault}{}", others.unwrap_or_default()));
            return Err(problem.file(format!("{}{file}", access.location.data_prefix())));
        }
        let window = description.earliest.zip(description.latest);
        let (earliest, latest) =
            window.ok_or_else(|| self.problem(Reason::BackupDamaged, "the store has no restorable point"))?;
        let Some((start, end)) = files::gap_in_logs(&present, earliest.version, latest.version) else { return Ok(()) };
        let problem = self.problem(Reason::BackupDamaged, format!("no log file has versions {start} to {end}"));
        Err(problem.file(format!("{}logs/*/log,{start},*", access.location.data_prefix())))
    }

    pub async fn compare(&self, name: &str) -> Result<(), Problem> {
        let ordered = self.tools.orders.work.verification.as_ref();
        let ordered = ordered.and_then(|ordered| ordered.sample.as_ref().zip(ordered.scratch.as_ref()));
        let ((_, sample), (cluster_file, bundle)) =
            ordered.filter(|((of, _), _)| of == name).ok_or_else(|| self.failed("its orders lack the sample"))?;
        let output =
            self.tools.fdbcli_on(cluster_file, bundle, &sample.script).await.map_err(|words| self.failed(words))?;
        match sample.differences(&self.parse(sample.script.clone(), &output, sample.time)?) {
            0 => Ok(()),
            count => {
                let (version, all) = (sample.version, sample.places.len());
                let cause = format!(
                    "restored to version {version}, it differs from the database in {count} of {all} sampled ranges"
                );
                Err(self.problem(Reason::BackupDamaged, cause))
            }
        }
    }

    fn parse(&self, script: String, output: &str, time: Timestamp) -> Result<Sample, Problem> {
        Sample::parse(script, output, time).ok_or_else(|| self.failed("fdbcli did not answer every read"))
    }
}
