//! The applications that are connected, by the `clients` of `status json`. They come and go, so they are not polled.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::status::{document, ip_of};
use super::{DatabaseStatus, Version};

/// Of `fdb-admin`, as of the official operator's clients.
pub const OWN_LOG_GROUP: &str = "fdb-kubernetes-operator";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Client {
    pub ip: IpAddr,
    pub log_group: String,
    /// Of the libraries that it has loaded.
    pub newest: Version,
}

/// One that has gone stays until the next recovery, or for up to 10 minutes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Clients {
    /// Each coordinator names only 20 for each version.
    pub named: Vec<Client>,
    /// The versions that have more.
    pub unnamed: Vec<Version>,
}

pub fn parse(status: &[u8]) -> Result<Clients, String> {
    let mut clients = Clients::default();
    for listed in document::parse(status)?.cluster.clients.supported_versions {
        let Some(newest) = listed.client_version.split('-').next().and_then(|text| text.parse().ok()) else { continue };
        clients.unnamed.extend((listed.max_protocol_count > listed.max_protocol_clients.len()).then_some(newest));
        let samples = listed.max_protocol_clients.into_iter();
        clients.named.extend(
            samples.filter_map(|one| Some(Client { ip: ip_of(&one.address)?, log_group: one.log_group, newest })),
        );
    }
    Ok(clients)
}

/// Those that have no library for `version`. What runs in a database pod is no application.
pub fn left_behind(
    clients: &[Client],
    version: Version,
    ignored_groups: &[String],
    status: &DatabaseStatus,
) -> BTreeSet<String> {
    let matters = |client: &&Client| {
        client.log_group != OWN_LOG_GROUP
            && !ignored_groups.contains(&client.log_group)
            && status.processes.iter().all(|process| process.ip != Some(client.ip))
    };
    let behind = clients.iter().filter(|client| client.newest.protocol() < version.protocol()).filter(matters);
    behind.map(|Client { ip, log_group, newest }| format!("{ip} (log group {log_group:.64}, up to {newest})")).collect()
}
