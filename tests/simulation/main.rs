//! The real planner and `fdb-admin`'s real checks, against models, on simulated time.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod model {
    pub mod agent;
    pub mod database;
    pub mod kubernetes;
    pub mod operator;
    pub mod rules;
    pub mod world;
}

mod lifecycle;
mod operations;
mod seeds;
mod support;
