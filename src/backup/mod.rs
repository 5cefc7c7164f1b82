//! One pass over one backup or restore, in the same stages as a cluster's. "Job" stands for either.

pub mod deployment;
pub mod desired;
mod displacement;
pub mod job;
pub mod metrics;
mod observe;
pub mod plan;
pub mod reconcile;
pub mod report;
pub mod snapshot;
pub mod tracking;
