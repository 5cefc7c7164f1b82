//! Keeps what is stored about a cluster: its record, the copies of that, and the last spec that worked.

pub mod copies;
pub mod deletion;
pub mod last_template;
pub mod last_valid;
pub mod leaving;
pub mod newest;
pub mod record;
pub mod record_copy;
pub mod restored;
pub mod separation;
pub mod survey;
pub mod takeover;
