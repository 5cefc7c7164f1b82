//! What the operator asks of `fdb-admin`: a line of JSON on its standard input, answered by one on its output.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Configuration, Coordinator};

/// Every request is safe to repeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    CreateDatabase(Configuration),
    /// Is done once someone else has created it.
    CheckCreated,
    SetCoordinators(Vec<Coordinator>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    Done,
    /// A safety check does not hold yet, and nothing was changed.
    NotYet(String),
    /// The change may have been made all the same.
    Failed(String),
}

/// Changes one FoundationDB database for fdb-operator, which starts it. TLS files come from FDB_TLS_*.
#[derive(Debug, clap::Parser)]
#[command(name = "fdb-admin", version)]
pub struct Arguments {
    #[arg(long)]
    pub cluster_file: PathBuf,
    #[arg(long)]
    pub fdbcli: PathBuf,
}
