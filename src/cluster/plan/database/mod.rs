//! Creates and configures the database, and chooses its coordinators.

pub mod addresses;
pub mod bootstrap;
pub mod coordinators;
pub mod create;
pub mod guest;
pub mod reconfigure;
