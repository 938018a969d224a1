//! Passive replication: checkpoints, a log of decisions, and a standby that takes over.

pub mod fed_job;
pub mod group;
pub mod node;
pub mod primary;
pub mod records;
