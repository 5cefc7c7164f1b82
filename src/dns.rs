//! A DNS client that asks the name servers directly, because the C library says neither which one failed nor how.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, TYPE};
use tokio::net::UdpSocket;

pub const RESOLV_CONF: &str = "/etc/resolv.conf";
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{name} does not resolve: resolver {resolver} {failure}")]
pub struct Fault {
    pub name: String,
    pub resolver: SocketAddr,
    pub failure: Failure,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Failure {
    #[error("knows no such name")]
    NoSuchName,
    #[error("reports a server failure, as with a failing upstream or a forwarding loop")]
    ServerFailure,
    #[error("gives no answer in time; it may be overloaded, cut off or in a forwarding loop")]
    TimedOut,
    #[error("cannot be asked: {0}")]
    Other(String),
}

/// For each name that DNS has given no verdict on, an address of its own in a range that is never routed. A name's last
/// address would not do, as another coordinator may have it by now, and would be counted twice.
pub fn dead_ends<'a>(faults: impl IntoIterator<Item = &'a Fault>) -> BTreeMap<&'a str, Ipv4Addr> {
    let unanswered = faults.into_iter().filter(|fault| fault.failure != Failure::NoSuchName);
    let names = BTreeSet::from_iter(unanswered.map(|fault| fault.name.as_str()));
    names.into_iter().zip((1..u8::MAX).map(|number| Ipv4Addr::new(192, 0, 2, number))).collect()
}

#[derive(Clone, Debug, Default)]
pub struct Resolver {
    servers: Vec<SocketAddr>,
    search: Vec<String>,
}

impl Resolver {
    /// If the file is missing there are no servers, and every lookup succeeds with no addresses.
    pub fn read(resolv_conf: &Path) -> Self {
        let (config, _) = resolv_conf::Config::parse_with_errors(&std::fs::read(resolv_conf).unwrap_or_default());
        Self {
            servers: config.nameservers.iter().map(|server| SocketAddr::new(server.into(), 53)).collect(),
            search: config.get_search().cloned().unwrap_or_default(),
        }
    }

    /// The Kubernetes cluster's DNS domain, from the `svc.<domain>` that the kubelet puts in every pod's search path.
    pub fn cluster_domain(&self) -> Option<String> {
        let domains = self.search.iter().filter_map(|domain| domain.strip_prefix("svc."));
        // In a namespace called `svc`, `svc.svc.<domain>` matches too, so take the shortest.
        domains.min_by_key(|domain| domain.len()).map(|domain| domain.trim_end_matches('.').to_lowercase())
    }

    /// The addresses of `name` in the family of `like`. As in the C library, "no such name" is final.
    pub async fn look_up(&self, name: &str, like: IpAddr) -> Result<Vec<IpAddr>, Fault> {
        let mut first = None;
        for resolver in self.servers.iter().copied() {
            let asked = tokio::time::timeout(TIMEOUT, ask(resolver, name, like)).await;
            match asked.unwrap_or(Err(Failure::TimedOut)) {
                Ok(addresses) => return Ok(addresses),
                Err(failure @ Failure::NoSuchName) => return Err(Fault { name: name.into(), resolver, failure }),
                Err(failure) => drop(first.get_or_insert(Fault { name: name.into(), resolver, failure })),
            }
        }
        first.map_or(Ok(Vec::new()), Err)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Other(error.kind().to_string())
    }
}

async fn ask(resolver: SocketAddr, name: &str, like: IpAddr) -> Result<Vec<IpAddr>, Failure> {
    let any: IpAddr = if resolver.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(resolver).await?;
    let mut query = Packet::new_query(socket.local_addr()?.port());
    query.set_flags(PacketFlag::RECURSION_DESIRED);
    let kind = if like.is_ipv4() { TYPE::A } else { TYPE::AAAA };
    let malformed = |error: simple_dns::SimpleDnsError| Failure::Other(error.to_string());
    query.questions.push(Question::new(Name::new(name).map_err(malformed)?, kind.into(), CLASS::IN.into(), false));
    socket.send(&query.build_bytes_vec().map_err(malformed)?).await?;

    let mut buffer = [0; 1500];
    let length = socket.recv(&mut buffer).await?;
    let answer = Packet::parse(&buffer[..length]).map_err(malformed)?;
    let addresses = answer.answers.iter().filter_map(|record| match &record.rdata {
        RData::A(record) => Some(Ipv4Addr::from(record.address).into()),
        RData::AAAA(record) => Some(Ipv6Addr::from(record.address).into()),
        _ => None,
    });
    match (answer.rcode(), addresses.collect::<Vec<IpAddr>>()) {
        (RCODE::NoError, addresses) if !addresses.is_empty() => Ok(addresses),
        (RCODE::NoError | RCODE::NameError, _) => Err(Failure::NoSuchName),
        (RCODE::ServerFailure, _) => Err(Failure::ServerFailure),
        // CoreDNS does this once too many queries are being forwarded.
        (RCODE::Refused, _) => {
            Err(Failure::Other("it refuses, as when it is overloaded or in a forwarding loop".into()))
        }
        (code, _) => Err(Failure::Other(format!("it answers {code:?}"))),
    }
}

#[cfg(test)]
mod tests {
    use simple_dns::ResourceRecord;

    use super::*;

    /// A server on loopback that answers one query with `code`, or not at all.
    async fn server(code: Option<RCODE>) -> SocketAddr {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let address = socket.local_addr().unwrap();
        tokio::spawn(async move {
            let mut buffer = [0; 512];
            let (length, peer) = socket.recv_from(&mut buffer).await.unwrap();
            let Some(code) = code else { return std::future::pending().await };
            let mut reply = Packet::parse(&buffer[..length]).unwrap().into_reply();
            *reply.rcode_mut() = code;
            let address = RData::A(Ipv4Addr::new(10, 0, 0, 7).into());
            reply.answers.push(ResourceRecord::new(reply.questions[0].qname.clone(), CLASS::IN, 5, address));
            socket.send_to(&reply.build_bytes_vec().unwrap(), peer).await.unwrap();
        });
        address
    }

    async fn look_up(servers: Vec<SocketAddr>) -> Result<Vec<IpAddr>, Fault> {
        Resolver { servers, search: Vec::new() }.look_up("a.db.svc.test", Ipv4Addr::LOCALHOST.into()).await
    }

    #[tokio::test]
    async fn each_failure_is_told_apart_with_its_resolver() {
        for (code, failure) in [
            (Some(RCODE::NameError), Failure::NoSuchName),
            (Some(RCODE::ServerFailure), Failure::ServerFailure),
            (None, Failure::TimedOut),
        ] {
            let resolver = server(code).await;
            assert_eq!(look_up(vec![resolver]).await, Err(Fault { name: "a.db.svc.test".into(), resolver, failure }));
        }
    }

    #[tokio::test]
    async fn the_next_resolver_stands_in_for_one_that_fails() {
        let servers = vec![server(Some(RCODE::ServerFailure)).await, server(Some(RCODE::NoError)).await];
        assert_eq!(look_up(servers).await, Ok(vec![[10, 0, 0, 7].into()]));
    }

    #[test]
    fn the_cluster_domain_comes_from_the_search_path() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "search svc.svc.corp.test svc.corp.test corp.test\noptions ndots:5 odd\n").unwrap();
        assert_eq!(Resolver::read(file.path()).cluster_domain().as_deref(), Some("corp.test"));
        assert_eq!(Resolver::read(Path::new("/nonexistent")).cluster_domain(), None);
    }
}
