//! One reconcile of a cluster: observe, plan, act, report. Only `observe`, `act` and `reconcile` around them do I/O.

pub mod act;
pub mod action;
pub mod admission;
pub mod context;
pub mod desired;
pub mod effects;
pub mod handback;
pub mod member;
pub mod metrics;
pub mod names;
pub mod observe;
pub mod official;
pub mod own_identity;
pub mod pace;
pub mod plan;
pub mod pod_cache;
pub mod pod_policy;
pub mod reconcile;
pub mod record;
pub mod recovery;
pub mod report;
pub mod resources;
pub mod site_record;
pub mod snapshot;
pub mod turns;
pub mod user_ids;
