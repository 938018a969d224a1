//! A batch of events, and of their outputs.

use std::sync::Arc;

use inorder_stm::drive::{Chunk, Outputs};
use inorder_stm::runtime::Lock;
use inorder_stm::{Error, Job};

/// A batch of a job's events.
#[derive(Clone)]
pub(crate) struct Events<'j> {
    pub chunk: Arc<Chunk<'j>>,
    /// The latest clock so far, for the end-of-stream call.
    pub clock_ns: u64,
}

/// What running a batch gave. Messages share it, and it is delivered once.
#[derive(Clone)]
pub(crate) struct Computed(pub Arc<Lock<(Outputs, Result<(), Error>)>>);

impl Computed {
    pub fn new(outputs: Outputs, ran: Result<(), Error>) -> Self {
        Self(Arc::new(Lock::new((outputs, ran))))
    }

    /// Whether both come from the very same run.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn deliver(&self, job: &Job<'_>, chunk: &Chunk<'_>) -> Result<(), Error> {
        let (outputs, ran) = &mut *self.0.lock();
        job.deliver(chunk, outputs, std::mem::replace(ran, Ok(())))
    }
}
