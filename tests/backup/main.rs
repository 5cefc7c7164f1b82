//! Backups and restores, with no Kubernetes and no database.
#![allow(clippy::unwrap_used, clippy::panic)]

mod notions;
mod plans;
mod scene;
