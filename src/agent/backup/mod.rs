//! PID 1 of a backup's or a restore's pod. It supervises `backup_agent` and runs the commands, so that the store's
//! credentials, CA and encryption key are needed nowhere else.

mod access;
pub mod catalog;
mod inventory;
mod keeper;
mod lead;
mod part;
mod restore;
mod store;
mod tasks;
mod tools;
mod verification;
mod worker;

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{Mutex, Notify, watch};

use super::server;
use crate::http::{self, Request, Response, StatusCode};
use crate::problem::Problem;
use crate::protocol::backup::{Command, PATH, Report};
use crate::protocol::{AGENT_PORT, READINESS_PORT};
use crate::runtime::OwnedTask;
pub use store::NAME_FIELD;
use tools::Tools;

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    #[arg(long, env = "FDB_POD_IP")]
    ip: IpAddr,
    #[arg(long, env = "FDB_MACHINE_ID")]
    machine: String,
    #[arg(long, env = "FDB_ZONE_ID")]
    zone: String,
    /// Where the pod's files are.
    #[arg(long, default_value = "/")]
    root: PathBuf,
}

impl Settings {
    fn path(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }
}

#[derive(Default)]
struct Shared {
    report: watch::Sender<Report>,
    /// `None` while the agent lacks the files or the programs to reach the database.
    tools: watch::Sender<Option<Arc<Tools>>>,
    server_config: watch::Sender<Option<Arc<rustls::ServerConfig>>>,
    /// Makes the leading agent list the store's contents again.
    store_changed: Notify,
    inventory: Mutex<inventory::Inventory>,
}

pub async fn run(settings: Settings, shutdown: impl Future<Output = ()>) -> Result<(), Problem> {
    let (operator, kubelet) =
        (server::bind(settings.ip, AGENT_PORT).await?, server::bind(settings.ip, READINESS_PORT).await?);
    let shared = Arc::new(Shared::default());
    shared.report.send_modify(|report| report.knows_parts = true);
    let keeper = keeper::Keeper::new(settings)?;
    let (routed, probed) = (shared.clone(), shared.clone());
    let _tasks = [
        OwnedTask::spawn(server::serve_pinned(operator, shared.server_config.subscribe(), move |request| {
            route(request, routed.clone())
        })),
        OwnedTask::spawn(server::serve_readiness(kubelet, move || probed.report.borrow().is_ready)),
        OwnedTask::spawn(lead::poll(shared.clone())),
        OwnedTask::spawn(lead::keep_up(shared.clone())),
    ];
    tokio::select! {
        () = keeper.run(&shared) => {}
        () = shutdown => {}
    }
    Ok(())
}

async fn route(request: Request, shared: Arc<Shared>) -> Response {
    if request.uri().path() != PATH {
        return http::response(StatusCode::NOT_FOUND, "this agent has no such call");
    }
    match server::parse(request).await {
        Err((status, why)) => return http::response(status, why),
        Ok(Command::Report) => {}
        Ok(Command::Lead(leads)) => shared.report.send_modify(|report| report.leads = leads),
        Ok(Command::Run { task, orders }) => tasks::begin(&shared, task, orders),
    }
    http::response(StatusCode::OK, serde_json::to_vec(&*shared.report.borrow()).unwrap_or_default())
}
