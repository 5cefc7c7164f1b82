//! Plays the kubelets, DNS, agents and databases of any number of clusters, for the real operator and API server.
//!
//! Every pod address must lead to this machine. Each line of standard input names a cluster whose agents then hang.

mod agent;
mod database;

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use fdb_operator::cluster::names::{CLUSTER_ID_LABEL, CLUSTER_LABEL, MEMBER_LABEL, Names, label};
use fdb_operator::cluster::snapshot::text_entries;
use fdb_operator::http;
use fdb_operator::protocol::{AGENT_PORT, Access, Document};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};
use serde_json::json;
use simple_dns::{CLASS, Packet, ResourceRecord, rdata::RData};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::RwLock;

use agent::Agent;
use database::Database;

type Result<T> = std::result::Result<T, http::Error>;

/// Where the lab's DNS would be.
const RESOLVER: &str = "10.200.0.1:53";
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 244, 0, 1);

#[derive(Default)]
struct Fleet {
    agents: HashMap<IpAddr, Arc<Agent>>,
    /// By pod name, which must differ across namespaces.
    addresses: HashMap<String, Ipv4Addr>,
    /// By cluster ID.
    databases: HashMap<String, Arc<Database>>,
    pods_made: u32,
}

type Shared = Arc<RwLock<Fleet>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let (client, fleet) = (fdb_operator::reconcile::kube_calls::connect().await?, Shared::default());
    tokio::try_join!(run_pods(client, &fleet), serve_agents(&fleet), serve_dns(&fleet), take_hangs(&fleet)).map(drop)
}

async fn run_pods(client: Client, fleet: &Shared) -> Result<()> {
    let pods = Api::<PartialObjectMeta<Pod>>::all(client.clone());
    let mut events = watcher::watcher(pods, watcher::Config::default().labels(CLUSTER_LABEL)).default_backoff().boxed();
    while let Some(event) = events.next().await {
        let outcome = match event {
            Ok(Event::Apply(pod) | Event::InitApply(pod)) => start_pod(&client, fleet, &pod.metadata).await,
            Ok(Event::Delete(pod)) => {
                let mut fleet = fleet.write().await;
                let address = fleet.addresses.remove(&pod.metadata.name.unwrap_or_default());
                address.map(|address| fleet.agents.remove(&address.into()));
                Ok(())
            }
            other => other.map(drop).map_err(Into::into),
        };
        outcome.unwrap_or_else(|error| eprintln!("fleet: {error}"));
    }
    Ok(())
}

async fn start_pod(client: &Client, fleet: &Shared, pod: &ObjectMeta) -> Result<()> {
    let (name, names) = pod.name.clone().zip(Names::owner_of(pod)).ok_or("a pod has no cluster")?;
    let (id, member) = label(pod, CLUSTER_ID_LABEL).zip(label(pod, MEMBER_LABEL)).ok_or("a pod lacks labels")?;
    if fleet.read().await.addresses.contains_key(&name) {
        return Ok(());
    }
    let known = fleet.read().await.databases.get(id).cloned();
    let database = match known {
        Some(database) => database,
        None => {
            let secret = Api::<Secret>::namespaced(client.clone(), &names.namespace).get(&names.agent()).await?;
            let access = Access::from_entries(&text_entries(&secret)).ok_or("the agents have no identity")?;
            Arc::new(Database::new(names.cluster.clone(), &access)?)
        }
    };
    let mut fleet = fleet.write().await;
    let address = Ipv4Addr::from(FIRST_ADDRESS.to_bits() + fleet.pods_made);
    fleet.pods_made += 1;
    fleet.databases.insert(id.into(), database.clone());
    fleet.addresses.insert(name.clone(), address);
    fleet.agents.insert(address.into(), Agent::new(member, &name, address.into(), database).into());
    drop(fleet);

    let running = |name| json!({"name": name, "image": "any", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}});
    let containers = ["foundationdb", "foundationdb-kubernetes-sidecar"].map(running);
    let status = json!({"status": {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}], "containerStatuses": containers}});
    let pods = Api::<Pod>::namespaced(client.clone(), &names.namespace);
    Ok(pods.patch_status(&name, &PatchParams::default(), &Patch::Merge(status)).await.map(drop)?)
}

async fn serve_agents(fleet: &Shared) -> Result<()> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::UNSPECIFIED, AGENT_PORT).into())?;
    // A new operator calls every agent at once.
    let listener: TcpListener = socket.listen(4096)?;
    http::accept_forever(listener, |stream| {
        let fleet = fleet.clone();
        async move {
            let Ok(address) = stream.local_addr() else { return };
            let agent = fleet.read().await.agents.get(&address.ip()).cloned();
            if let Some(agent) = agent {
                agent.serve(stream).await;
            }
        }
    })
    .await;
    Ok(())
}

async fn serve_dns(fleet: &Shared) -> Result<()> {
    let (socket, mut buffer) = (UdpSocket::bind(RESOLVER).await?, [0; 512]);
    loop {
        let (length, peer) = socket.recv_from(&mut buffer).await?;
        let mut reply = Packet::parse(&buffer[..length])?.into_reply();
        let name = reply.questions.first().ok_or("a query has no question")?.qname.clone();
        let address = fleet.read().await.addresses.get(name.to_string().split('.').next().unwrap_or_default()).copied();
        reply.answers.extend(address.map(|address| ResourceRecord::new(name, CLASS::IN, 5, RData::A(address.into()))));
        socket.send_to(&reply.build_bytes_vec()?, peer).await?;
    }
}

async fn take_hangs(fleet: &Shared) -> Result<()> {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Some(cluster) = lines.next_line().await? {
        fleet.read().await.databases.values().filter(|one| one.cluster == cluster).for_each(|one| one.hang());
    }
    Err("standard input has ended".into())
}
