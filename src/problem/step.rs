use serde::{Deserialize, Serialize};

/// What was being done. The names are public: they appear in status and in metrics.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::EnumIter,
)]
pub enum Step {
    StartOperator,
    Observe,
    ValidateSpec,
    LoadOperatorTls,
    TakeOver,
    HandBack,
    WriteRecord,
    CopyRecord,
    IssueCertificates,
    LoadClusterTls,
    RotateTls,
    AdmitOperator,
    CreateService,
    CreateVolumes,
    CreatePods,
    ContactAgents,
    ResolveNames,
    ChooseCoordinators,
    JoinDatabase,
    SendOrders,
    StartAgent,
    LoadPodTls,
    StartProcesses,
    RestartProcesses,
    StopProcesses,
    ConfigureDatabase,
    ChangeCoordinators,
    PublishClients,
    CheckDatabase,
    RemoveMembers,
    GrowVolumes,
    ApplyChanges,
    UpgradeVersion,
    UpdatePods,
    GuardPods,
    EndMaintenance,
    DeleteData,
    WriteStatus,
    /// Sent by an agent of a later release.
    #[serde(other)]
    Unknown,
}
