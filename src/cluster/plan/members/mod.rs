//! Decides who belongs to the cluster, and takes out those who leave.

pub mod membership;
pub mod removal;
