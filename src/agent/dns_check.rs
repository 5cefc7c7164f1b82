//! Looks up the coordinators' names from this pod. To FoundationDB, a name that fails is only a silent coordinator.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::mpsc;

use super::supervisor::Event;
use crate::dns::{Fault, Resolver};

const PAUSE: Duration = Duration::from_secs(5);
const PAUSE_IN_A_SITE: Duration = Duration::from_secs(2);

/// `hosts` is given in a site.
pub async fn watch(
    resolv_conf: PathBuf,
    hosts: Option<PathBuf>,
    names: Vec<String>,
    own_ip: IpAddr,
    events: mpsc::Sender<Event>,
) {
    let resolver = Resolver::read(&resolv_conf);
    let mut earlier: Vec<Fault> = Vec::new();
    loop {
        let outcomes = join_all(names.iter().map(|name| resolver.look_up(name, own_ip))).await;
        let faults: Vec<Fault> = outcomes.into_iter().filter_map(Result::err).collect();
        if let Some(Err(error)) = hosts.as_ref().map(|path| super::hosts::update(path, &faults)) {
            tracing::warn!(%error, "/etc/hosts cannot be written, so names that hang will hold up fdbserver");
        }
        // One lost packet is no outage.
        let lasting = faults.iter().filter(|fault| earlier.iter().any(|other| other.name == fault.name));
        if events.send(Event::Dns(lasting.cloned().collect())).await.is_err() {
            return;
        }
        earlier = faults;
        tokio::time::sleep(if hosts.is_some() { PAUSE_IN_A_SITE } else { PAUSE }).await;
    }
}
