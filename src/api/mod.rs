//! The resource types. The CRDs in `crds/` are generated from them.

pub mod automation;
pub mod backup;
pub mod cert_manager;
pub mod cluster;
pub mod database;
pub mod processes;
pub mod reference;
pub mod restore;
pub mod schema;
pub mod sites;
pub mod status;
pub mod store;
pub mod support;
pub mod tls;
pub mod verification;

pub use cluster::{ClusterSpec, FoundationDBCluster};
pub use status::ClusterStatus;
