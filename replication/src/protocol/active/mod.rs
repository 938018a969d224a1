//! Active replication: multi-threaded replicas in one total order, and a voter.

pub mod differences;
pub mod downstream;
pub mod parties;
pub mod replica;
pub mod vote;
