//! Whether a site that is about to join and the sites that run the database resolve and reach each other. A process that
//! registers and cannot be reached would be recruited all the same, and stall each recovery.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{PROBES, called, key};
use crate::fdb::Coordinator;
use crate::fdb::admin::Answer::NotYet;
use crate::fdb::changes::{Database, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unreachable {
    Name,
    Route,
}

impl Unreachable {
    fn describe(self, from: &str, Coordinator { host, port, .. }: &Coordinator) -> String {
        match self {
            Self::Name => format!("the operator of {from} cannot resolve {host}"),
            Self::Route => format!("the operator of {from} resolves {host}, and has no route to its port {port}"),
        }
    }
}

/// A joining site's request that the others try one of its pods.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub address: Coordinator,
    /// It rises each time that the sites are to try again.
    pub round: u64,
    /// By site: the last round that it has tried, and what failed then.
    pub answers: BTreeMap<String, (u64, Option<Unreachable>)>,
}

impl Probe {
    pub fn awaits(&self, site: &str) -> bool {
        self.answers.get(site).is_none_or(|(round, _)| *round != self.round)
    }
}

async fn load(database: &impl Database, key: &[u8]) -> Outcome<(Option<Vec<u8>>, Option<Probe>)> {
    let stored = database.read(key).await?;
    let probe = stored.as_ref().and_then(|value| serde_json::from_slice(value).ok());
    Ok((stored, probe))
}

/// What this site's operator finds of those of the addresses that it cannot reach.
pub(super) async fn faults<'a>(database: &impl Database, of: impl Iterator<Item = &'a Coordinator>) -> Vec<String> {
    let fault = async |address| Some(database.probe(address).await.err()?.describe("this site", address));
    join_all(of.map(fault)).await.into_iter().flatten().collect()
}

/// Succeeds once each of `sites` has reached the address, which is that of a pod of `newcomer`.
pub(super) async fn ask(database: &impl Database, newcomer: &str, address: &Coordinator, sites: &[&String]) -> Outcome {
    let key = key(&format!("{PROBES}{newcomer}"));
    let (stored, earlier) = load(database, &key).await?;
    let first = || Probe { address: address.clone(), round: 0, answers: BTreeMap::new() };
    let mut probe = earlier.filter(|earlier| earlier.address == *address).unwrap_or_else(first);
    let fault = sites.iter().find_map(|site| Some(probe.answers.get(*site)?.1?.describe(&called(site), address)));
    let awaited = sites.iter().find(|site| probe.awaits(site));
    probe.round = probe.round.wrapping_add(awaited.is_none().into());
    let why =
        fault.or(awaited.map(|site| format!("the operator of {} has yet to try to reach this one", called(site))));
    let next = why.is_some().then(|| json!(probe).to_string().into_bytes());
    if next != stored {
        database.replace(&key, stored.as_deref(), next.as_deref()).await?;
    }
    why.map_or(Ok(()), |why| Err(NotYet(why)))
}

pub(super) async fn answer(database: &impl Database, newcomer: &str, site: &str) -> Outcome {
    let key = key(&format!("{PROBES}{newcomer}"));
    let Some(asked) = load(database, &key).await?.1.filter(|probe| probe.awaits(site)) else { return Ok(()) };
    let fault = database.probe(&asked.address).await.err();
    // Another site may have answered meanwhile.
    let (stored, current) = load(database, &key).await?;
    let Some(mut probe) = current.filter(|current| current.address == asked.address) else { return Ok(()) };
    probe.answers.insert(site.into(), (asked.round, fault));
    database.replace(&key, stored.as_deref(), Some(json!(probe).to_string().as_bytes())).await
}
