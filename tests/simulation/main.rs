//! The real planner and `fdb-admin`'s real checks, against models, on simulated time.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod model {
    pub mod accidents;
    pub mod agent;
    pub mod api;
    pub mod backups;
    pub mod connection;
    pub mod database;
    pub mod effects;
    pub mod hand_over;
    pub mod installations;
    pub mod kubernetes;
    pub mod network;
    pub mod official;
    pub mod operator;
    pub mod regions;
    pub mod rules;
    pub mod sites;
    pub mod storage;
    pub mod view;
    pub mod world;
}

mod addresses;
mod admission;
mod disasters;
mod fields;
mod forecasts;
mod full_disks;
mod gate;
mod halls;
mod hand_over;
mod harmful_edits;
mod lifecycle;
mod mistakes;
mod moving;
mod operations;
mod partial_status;
mod placement;
mod platforms;
mod regions;
mod rewiring;
mod rolling;
mod seeds;
mod sites;
mod support;
mod takeover;
mod upgrades;

// Seeds spend much of their time allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
