//! What the record holds for a site: a resource whose database others may run too.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::fdb::Version;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SiteRecord {
    /// The other sites, each with since when the database has listed none of its processes. `None` until it has told.
    pub others: Option<BTreeMap<String, Option<Timestamp>>>,
    /// Set before the lock is asked for, and until it has been released.
    pub lock: Option<LockRecord>,
    /// When it last gave the lock up to another site, with work of its own left.
    pub gave_way_at: Option<Timestamp>,
    /// Since when some coordinator has not answered.
    pub coordinator_silent_since: Option<Timestamp>,
    /// Since when every site has been known to be leaving, and whether that was by deletion.
    pub all_leaving: Option<(Timestamp, bool)>,
    /// The highest revision of `failover` that the database has had. No recovery is forced for one up to this.
    pub failover_revision: i64,
    /// The ID of the connection string that was reduced to this site's coordinators, after the loss of its quorum.
    pub reduced_id: Option<String>,
    /// The later minor version that the sites are committed to, until it is the running one.
    pub upgrade: Option<Version>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LockRecord {
    /// When the database last granted it. `None` before that, and once the site has done with it.
    pub granted_at: Option<Timestamp>,
}
