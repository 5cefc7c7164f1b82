//! Restarts and recreates what is serving, as far as the gate permits.

pub mod budget;
pub mod count;
pub mod hand_over;
pub mod maintenance;
pub mod options;
pub mod other_budgets;
pub mod probation;
pub mod restart;
pub mod roll;
pub mod transport;
pub mod upgrade;
