//! Replication under faults. `INORDER_SEEDS=10000` sets how many storms each simulation runs.

mod engines;
mod flows;
mod frames;
mod graphs;
mod jobs;
mod log;
mod processes;
mod support;
