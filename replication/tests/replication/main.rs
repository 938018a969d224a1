//! Replication under faults.

mod engines;
mod flows;
mod frames;
mod graphs;
mod jobs;
mod log;
mod processes;
#[path = "../storms/mod.rs"]
mod storms;
mod support;
