//! The operator's side of the agent protocol.

mod agents;
mod call;
mod connection;
mod identity;

use jiff::Timestamp;

use crate::protocol::Report;
pub use agents::{Agents, Database, LatestFigures, Peer};
pub use call::Credentials;
pub use identity::{HOW_TO_MOUNT, IdentityKind, OperatorIdentity, OperatorTls};

/// The last word from an agent.
pub type Contact = Result<Report, Silence>;

#[derive(Clone, Debug, PartialEq)]
pub struct Silence {
    pub since: Timestamp,
    pub error: String,
}
