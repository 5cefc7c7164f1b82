use serde::{Deserialize, Serialize};

/// Why a step failed. The names are public, and `docs/errors.md` explains each.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::EnumIter,
)]
pub enum Reason {
    // The manifest.
    InvalidSpec,
    FieldRefused,
    FieldNotSupported,
    ChangeNotApplied,
    VersionNotSupported,

    // Finding TLS files.
    SecretMissing,
    ConfigMapMissing,
    VariableUnset,
    VariableEmpty,
    FileMissing,
    FileUnreadable,

    // Reading TLS files.
    FileEmpty,
    FileTooLarge,
    InvalidPem,
    PemIgnored,
    FilesSwapped,
    KeyEncrypted,
    WrongPassword,

    // Validating TLS files.
    KeyMismatch,
    KeyNotSupported,
    WeakCryptography,
    ChainOrder,
    UntrustedCertificate,
    InvalidChain,
    CertificateExpired,
    CertificateNotYetValid,
    CertificateExpiring,
    WrongUsage,
    PeerRulesInvalid,
    PeerRulesReject,
    PeerRulesPermissive,

    // Issuing and rotating certificates.
    IssueFailed,
    CannotIssue,
    CertManagerMissing,
    CertificateNotIssued,
    NamespaceNotOptedIn,

    // Who gets in.
    ClientsRefused,
    NotRevocable,
    IssuerShared,
    OperatorTlsNotLent,

    // Kubernetes.
    ApiError,
    WrongCrd,
    ManagedByAnother,
    ObjectRefused,
    ObjectNotOwned,
    BudgetUnfit,
    PodUnschedulable,
    ImageUnavailable,
    WrongImageVersion,
    ContainerFailing,
    ContainerNotReady,
    PodFailed,
    PodStuck,
    NodeLabelMissing,
    DnsFailed,
    AddressUnusable,

    // Stored state.
    CannotTakeOver,
    CannotHandBack,
    RecordMissing,
    RecordUnreadable,
    CopyOfAnother,
    BeingDeleted,
    VolumeBeingDeleted,
    VolumesMissing,
    VolumesReleased,
    VolumesUnprotected,
    VolumeEmpty,
    VolumeLeftOver,
    Recreated,
    ForeignData,
    DiskNearlyFull,

    // Agents and processes.
    AgentUnreachable,
    AgentFailed,
    MemberLate,
    ProcessExited,
    ProcessMissing,
    ServerWarning,
    TraceFolderUnwritable,
    OptionsRejected,
    MemberExcluded,
    NoSuchMember,

    // The database.
    NotEnoughFaultDomains,
    FewerFaultDomains,
    ClientMissing,
    ClientsCannotFollow,
    StagingFailed,
    AdminFailed,
    DatabaseRefused,
    CoordinatorsNotSpread,
    DatabaseUnavailable,

    // Regions and sites.
    RegionAway,
    CannotFailOver,
    SitesNotLinked,
    SiteAway,
    NeededByDatabase,

    // Backups and restores.
    ClusterMissing,
    CredentialsInvalid,
    SecretInManifest,
    StoreUnreachable,
    StoreUntrusted,
    StoreRefused,
    StoreNotVerified,
    StoreInUse,
    EncryptionKeyWrong,
    EncryptionFormatDiffers,
    BackupContinued,
    BackupConflict,
    BackupCommandFailed,
    BackupStalled,
    NotRestorable,
    BackupDamaged,
    VerificationFailed,
    TimesNotSaved,
    DestinationNotEmpty,
    RestoreFailing,
    RestoreAborted,
    RestoredBefore,
    NotRestoredAgain,
    BackupUnserved,
    RestoreUnserved,

    // Found by `kubectl fdb doctor`.
    OperatorNotRunning,
    StatusStale,
    LongWait,
    BackupPaused,
    CoordinatorUnreachable,
    HandshakeFailed,
    ClusterFileInvalid,
    ClusterFileDiffers,
    LibraryMismatch,

    InternalError,
    /// Sent by an agent of a later release.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Blocks `Ready`.
    Error,
    Warning,
}

impl Reason {
    pub fn severity(self) -> Severity {
        match self {
            Self::FieldNotSupported
            | Self::PemIgnored
            | Self::CertificateExpiring
            | Self::PeerRulesPermissive
            | Self::ClientsRefused
            | Self::NotRevocable
            | Self::IssuerShared
            | Self::ClusterFileDiffers
            | Self::Recreated
            | Self::BeingDeleted
            | Self::VolumesUnprotected
            | Self::VolumeLeftOver
            | Self::ContainerNotReady
            | Self::TraceFolderUnwritable
            | Self::PodStuck
            | Self::BudgetUnfit
            | Self::DiskNearlyFull
            | Self::MemberExcluded
            | Self::NoSuchMember
            | Self::CoordinatorsNotSpread
            | Self::FewerFaultDomains
            | Self::RegionAway
            | Self::CannotFailOver
            | Self::SitesNotLinked
            | Self::SiteAway
            | Self::SecretInManifest
            | Self::StoreNotVerified
            | Self::TimesNotSaved
            | Self::BackupContinued
            | Self::NotRestoredAgain
            | Self::VerificationFailed
            | Self::BackupUnserved
            | Self::RestoreUnserved
            | Self::LongWait
            | Self::BackupPaused
            | Self::ServerWarning => Severity::Warning,
            _ => Severity::Error,
        }
    }
}
