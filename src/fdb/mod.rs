//! FoundationDB's own notions. Knows nothing of Kubernetes.

pub mod admin;
pub mod admin_pool;
pub mod backup;
pub mod changes;
mod class;
pub mod cli;
pub mod client_folder;
pub mod clients;
mod configuration;
mod connection_string;
pub mod figures;
pub mod hand_over;
pub mod regions;
pub mod safety;
pub mod sites;
mod spread;
mod status;
pub mod tuning;
mod version;

pub use class::ProcessClass;
pub use configuration::{Configuration, Proxies, RedundancyMode, StorageEngine, StorageMigration};
pub use connection_string::{ConnectionString, Coordinator, IpFamily, host_for, port};
pub use spread::{HALL_OPTION, Place};
pub use status::{DataState, DatabaseStatus, ListedProcess, LiveConfiguration, command_digest, ip_of};
pub use version::Version;

/// The prefix that makes a member's ID into a locality that can be excluded.
pub const MEMBER_LOCALITY: &str = "locality_instance_id:";
/// Marks a process whose IP address is its node's, so that a client at that address may be anyone's.
pub const HOST_NETWORK_OPTION: &str = "--locality_network=host";
