use serde::{Deserialize, Serialize};

/// The classes that members can have, in the order of their names.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::EnumIter,
    strum::EnumCount,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ProcessClass {
    Backup,
    ClusterController,
    CommitProxy,
    Coordinator,
    DataDistributor,
    GrvProxy,
    Log,
    Master,
    Proxy,
    Ratekeeper,
    Resolution,
    Router,
    Stateless,
    Storage,
    Transaction,
    Unset,
}

impl ProcessClass {
    /// Whether members of this class have a volume.
    pub fn is_stateful(self) -> bool {
        self.holds_data() || self == Self::Coordinator
    }

    /// Whether FoundationDB will put logs and storage servers on the volumes of this class.
    pub fn holds_data(self) -> bool {
        matches!(self, Self::Storage | Self::Log | Self::Transaction)
    }
}
