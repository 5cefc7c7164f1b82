//! Chooses who polls the database: an agent as a rule, and otherwise `fdb-admin`.

use std::collections::BTreeMap;

use crate::cluster::context::Context;
use crate::cluster::member::is_live;
use crate::cluster::plan::{hand_wired_identity, working_spec};
use crate::cluster::record::{Record, Takeover};
use crate::cluster::snapshot::{Database, Snapshot};
use crate::fdb::admin::{Answer, Request};
use crate::fdb::admin_pool::Target;
use crate::pod_client::Agents;
use crate::protocol::{ActiveTls, Report};

pub async fn poll(context: &Context, snapshot: &Snapshot, record: &Record, agents: &mut Agents) -> Database {
    let is_moving = record.takeover == Some(Takeover::Moving);
    let target = (is_moving || is_staged(snapshot, record)).then(|| target(snapshot, record)).flatten();
    // Before an upgrade no agent polls: each poll counts as a client for minutes, crowding real ones off the list.
    let is_counting_clients = target.is_some() && is_staged(snapshot, record);
    let nobody = BTreeMap::new();
    let polled = agents.database(if is_counting_clients { &nobody } else { &snapshot.agents });
    let has_no_agent = is_moving && matches!(polled, Database::NotPolled);
    let Some(target) = target.filter(|_| is_counting_clients || has_no_agent) else { return polled };
    match context.admins.ask(&snapshot.names().to_string(), &target, &Request::Status).await {
        Answer::Status(status) => Database::Status(status),
        Answer::Refused(why) | Answer::Failed(why) => Database::Unreadable(why),
        Answer::NotYet(_) | Answer::Done => Database::Awaited,
    }
}

/// Whether a later minor version is wanted, and some pod already has its programs.
fn is_staged(snapshot: &Snapshot, record: &Record) -> bool {
    let wanted = snapshot.cluster.desired.as_ref().map(|desired| desired.version);
    let wanted = record.site.as_ref().and_then(|site| site.upgrade).or(wanted);
    let later = wanted.filter(|wanted| wanted.protocol() > record.running_version.protocol());
    later.is_some_and(|later| snapshot.agents.values().flatten().any(|report: &Report| report.has_version(later)))
}

fn target(snapshot: &Snapshot, record: &Record) -> Option<Target> {
    if snapshot.missing_client.is_some() || !snapshot.pods.values().any(is_live) {
        return None;
    }
    let tls = match record.tls.in_use() {
        true if record.tls.is_hand_wired() => {
            Some(hand_wired_identity(snapshot, &*working_spec(snapshot, &mut Vec::new())?).ok()?)
        }
        true => Some(snapshot.document::<ActiveTls>(&snapshot.names().active_tls())?.split().0),
        false => None,
    };
    Some(Target { version: record.running_version, connection_string: snapshot.admin_connection_string(record)?, tls })
}
