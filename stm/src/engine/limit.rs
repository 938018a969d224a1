use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A handle through which a controller changes how many threads a running engine uses.
///
/// The engine follows within a few dozen chunks, and never exceeds its own thread count.
#[derive(Clone, Debug)]
pub struct WorkerLimit(Arc<AtomicUsize>);

impl WorkerLimit {
    /// A limit of `workers`.
    pub fn new(workers: usize) -> Self {
        Self(Arc::new(AtomicUsize::new(workers)))
    }

    /// Changes the limit.
    pub fn set(&self, workers: usize) {
        // Relaxed: the number carries no other data.
        self.0.store(workers, Ordering::Relaxed);
    }

    /// The limit, which is at least 1.
    pub fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed).max(1)
    }
}
