//! Interchangeable ways to run one stream operator.
//!
//! Each is an [`Executor`]. Yours can be too: write it with [`inorder_stm::drive`] and
//! [`inorder_stm::runtime`], and test it with [`conformance`].

mod block_stm;
pub mod channel;
pub mod conformance;
mod executor;
mod fine_locks;
mod global_lock;
pub mod graph;
mod ordered_locks;
mod outbox;
mod partitioned;
pub mod replication;
mod sequential;
pub mod server;
mod speculative;
pub mod stage;
mod unordered_stm;
mod workers;

pub use executor::{Executor, Setup};

/// Every built-in executor, `sequential` first.
pub fn built_ins() -> Vec<Box<dyn Executor>> {
    let mut executors: Vec<Box<dyn Executor>> = vec![
        Box::new(sequential::Sequential),
        Box::new(global_lock::GlobalLock),
        Box::new(fine_locks::FineLocks),
        Box::new(ordered_locks::OrderedLocks),
        Box::new(partitioned::Partitioned),
        Box::new(speculative::Speculative),
        Box::new(speculative::SpeculativeBasic),
        Box::new(block_stm::BlockStm),
        Box::new(unordered_stm::UnorderedStm),
    ];
    executors.extend(replication::executors());
    executors
}

/// The built-in executor of this name.
pub fn built_in(name: &str) -> Option<Box<dyn Executor>> {
    (built_ins().into_iter()).find(|executor| executor.name() == name)
}
