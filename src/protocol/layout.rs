//! Where things are in a database pod. The operator mounts them there and the agent looks there.

pub const DATA: &str = "/var/fdb/data";
pub const TRACE_LOGS: &str = "/var/log/fdb-trace-logs";
pub const SHARED_BINARIES: &str = "/var/fdb/shared-binaries";
/// In that volume. It holds a folder for each version.
pub const STAGED_FOLDER: &str = "bin";
pub const VERSION_FILE: &str = "/var/fdb/version";
pub const PROGRAMS: &str = "/usr/bin";

/// Holds `fdb-agent`, put there by the init container.
pub const AGENT: &str = "/var/fdb/agent/bin";
/// In a site's pods, the file `HOSTS_COPY` of that volume is mounted here.
pub const HOSTS: &str = "/etc/hosts";
pub const HOSTS_COPY: &str = "hosts";
pub const ORDERS: &str = "/var/fdb/agent/orders";
pub const ACTIVE_TLS: &str = "/var/fdb/agent/tls-active";
pub const ACCESS: &str = "/var/fdb/agent/access";
/// In memory: it outlives the container but not the pod, and no key reaches a disk.
pub const RUN: &str = "/var/fdb/agent/run";
pub const RUN_TLS: &str = "/var/fdb/agent/run/tls";
pub const RUN_CLUSTER_FILE: &str = "/var/fdb/agent/run/fdb.cluster";
/// Where `fdb-agent restart` reaches the running agent.
pub const RUN_RESTART_SOCKET: &str = "/var/fdb/agent/run/restart.sock";
/// In the pod of a backup or a restore.
pub const RUN_CREDENTIALS: &str = "/var/fdb/agent/run/blob-credentials.json";
