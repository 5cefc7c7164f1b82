//! FoundationDB's own notions. Knows nothing of Kubernetes.

pub mod admin;
pub mod admin_pool;
mod class;
pub mod cli;
mod configuration;
mod connection_string;
mod status;
mod version;

pub use class::ProcessClass;
pub use configuration::{Configuration, Proxies, RedundancyMode, StorageEngine};
pub use connection_string::{ConnectionString, Coordinator, port};
pub use status::{DatabaseStatus, ListedProcess, LiveConfiguration};
pub use version::Version;
