//! Warns of a backup or a restore that is in the database, and that no backup agent serves.

use crate::cluster::plan::{Facts, Output};
use crate::problem::{Problem, Reason, Step};

pub fn check(facts: &Facts, out: &mut Output) {
    let Some(unserved) = facts.live().map(|live| live.unserved) else { return };
    if unserved.backup {
        let cause = "a backup is running with no backup agents, so every change piles up in the database";
        let help = "Mend its FoundationDBBackup. If that is gone, apply it again, with backupState: Stopped to end the backup.";
        out.problem(Problem::new(Step::CheckDatabase, Reason::BackupUnserved, cause).help(help));
    }
    if unserved.restore {
        let cause = "a restore with no backup agents keeps the database locked";
        let help = "Mend its FoundationDBRestore. If that is gone, apply it again as it was, and the restore goes on.";
        out.problem(Problem::new(Step::CheckDatabase, Reason::RestoreUnserved, cause).help(help));
    }
}
