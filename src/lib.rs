//! A TLS-first Kubernetes operator for FoundationDB. `docs/architecture.md` shows how the parts fit.

pub mod agent;
pub mod api;
pub mod backup;
pub mod cluster;
pub mod dns;
pub mod exposition;
pub mod fdb;
pub mod http;
pub mod operator;
pub mod plugin;
pub mod pod_client;
pub mod problem;
pub mod protocol;
pub mod reconcile;
pub mod runtime;
pub mod terminal;
pub mod tls;
