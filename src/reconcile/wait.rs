//! What a resource is waiting for. Unlike a problem, it needs nobody to act.

use crate::problem::Step;

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub step: Step,
    pub reason: WaitReason,
    pub message: String,
}

/// The names are public: they are the reasons of the conditions `Ready` and `Progressing`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
pub enum WaitReason {
    Preparing,
    OfficialOperatorRunning,
    TakingOver,
    WaitingForCertificates,
    WaitingForPods,
    StartingProcesses,
    CreatingDatabase,
    ConfigureDisabled,
    WaitingForDatabase,
    SharingDatabase,
    WaitingForSites,
    WaitingForLock,
    FailingOver,
    ChangingRegions,
    ChangingTransport,
    ChangingOptions,
    ChangingCoordinators,
    Reconfiguring,
    Upgrading,
    MigratingStorage,
    RemovingMembers,
    DeletingMembers,
    GrowingVolumes,
    UpdatingPods,
    Deleting,
    RotatingTls,
    Stopping,
    Stopped,
    Skipped,

    // Of backups and restores.
    WaitingForCluster,
    StartingBackup,
    TakingFirstSnapshot,
    ChangingBackup,
    Paused,
    Expiring,
    Verifying,
    Restoring,
}

impl WaitReason {
    /// False for the waits that can take days, during which the cluster serves as it should.
    pub fn blocks_ready(self) -> bool {
        !matches!(
            self,
            Self::RotatingTls
                | Self::SharingDatabase
                | Self::WaitingForLock
                | Self::MigratingStorage
                | Self::DeletingMembers
                | Self::Expiring
                | Self::Verifying
        )
    }

    /// Whether the operator is working towards something, rather than resting as told.
    pub fn is_progress(self) -> bool {
        !matches!(self, Self::Stopped | Self::Paused | Self::Skipped | Self::ConfigureDisabled)
    }
}
