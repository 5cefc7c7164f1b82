//! The resource types. The CRD in `crds/` is generated from them.

pub mod automation;
pub mod cert_manager;
pub mod cluster;
pub mod database;
pub mod processes;
pub mod schema;
pub mod status;
pub mod support;
pub mod tls;

pub use cluster::{ClusterSpec, FoundationDBCluster};
pub use status::ClusterStatus;
