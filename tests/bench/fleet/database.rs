//! A database that is healthy on whichever processes run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fdb_operator::fdb::{DataState, DatabaseStatus, ListedProcess, LiveConfiguration};
use fdb_operator::protocol::{Access, Orders};
use fdb_operator::tls::pinned::Identity;
use tokio::sync::watch;

pub struct Database {
    pub cluster: String,
    /// What its agents admit. It never changes.
    pub server: Arc<rustls::ServerConfig>,
    /// By member.
    pub processes: watch::Sender<BTreeMap<String, ListedProcess>>,
    is_hanging: AtomicBool,
}

impl Database {
    pub fn new(cluster: String, access: &Access) -> crate::Result<Self> {
        let server = Identity::new(&access.identity)?.server(&access.list.operator_keys)?;
        Ok(Self { cluster, server, processes: Default::default(), is_hanging: false.into() })
    }

    pub fn hang(&self) {
        self.is_hanging.store(true, Ordering::Relaxed);
    }

    pub fn is_hanging(&self) -> bool {
        self.is_hanging.load(Ordering::Relaxed)
    }

    /// Its configuration is the one in the benchmark's manifest.
    pub fn status(&self, orders: &Orders) -> DatabaseStatus {
        let configuration = LiveConfiguration {
            redundancy_mode: Some("double".into()),
            storage_engine: Some("ssd-2".into()),
            logs: Some(2),
            commit_proxies: Some(1),
            grv_proxies: Some(1),
            resolvers: Some(1),
            ..LiveConfiguration::default()
        };
        DatabaseStatus {
            available: true,
            healthy: true,
            full_replication: true,
            fault_tolerance: 1,
            data: DataState::Healthy,
            logs_are_whole: true,
            quorum_reachable: true,
            connection_string: orders.connection_string.clone(),
            configuration: Some(configuration),
            processes: self.processes.borrow().values().cloned().collect(),
            ..DatabaseStatus::default()
        }
    }
}
