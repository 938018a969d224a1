//! A job whose events are handed to it, and whose outputs are handed back.

use std::sync::Arc;

use inorder_stm::drive::{Chunk, Outputs};
use inorder_stm::runtime::Lock;
use inorder_stm::stream::{self, Batch, Emitted, Pull, Request, Source, Stamp};
use inorder_stm::{BoxError, Error, Job, Operator};

/// An event's number holds its batch's number above this many bits of its index there.
const INDEX_BITS: u32 = 24;

pub(crate) struct FedJob<'a, E, T> {
    pub job: Job<'a>,
    intake: Arc<Lock<Stamped<E>>>,
    emitted: Arc<Lock<Vec<T>>>,
}

impl<'a, E: Send + Sync + 'static, T: Send + 'static> FedJob<'a, E, T> {
    pub fn new(operator: &'a impl Operator<Event = E, Output = T>) -> Self {
        let intake = Arc::<Lock<Stamped<E>>>::default();
        let emitted = Arc::<Lock<Vec<T>>>::default();
        let outputs = Arc::clone(&emitted);
        let sink = stream::for_each(move |output: Emitted<T>| {
            outputs.lock().push(output.value);
            Ok(())
        });
        Self {
            job: Job::new(operator, Intake(Arc::clone(&intake)), sink),
            intake,
            emitted,
        }
    }

    pub fn with_seed(self, node: u64) -> Self {
        Self {
            job: self.job.with_seed(0, node),
            ..self
        }
    }

    pub fn chunk(&self, events: Arc<[E]>, batch: u64, clock_ns: u64) -> Arc<Chunk<'_>> {
        *self.intake.lock() = Stamped(events, Stamp::new(batch << INDEX_BITS, clock_ns));
        let mut chunk = self.job.chunk();
        chunk.fill(usize::MAX);
        Arc::new(chunk)
    }

    pub fn values(&self, mut outputs: Outputs) -> Result<Vec<T>, Error> {
        self.job.deliver(&self.job.chunk(), &mut outputs, Ok(()))?;
        Ok(std::mem::take(&mut self.emitted.lock()))
    }
}

/// The place in its batch of the event of this number.
pub(crate) fn index_of(event: u64) -> usize {
    (event % (1 << INDEX_BITS)) as usize
}

/// Events, and the stamp of the first.
struct Stamped<E>(Arc<[E]>, Stamp);

impl<E> Default for Stamped<E> {
    fn default() -> Self {
        Self(Arc::default(), Stamp::default())
    }
}

impl<E: Send + Sync> Batch<E> for Stamped<E> {
    fn events(&self) -> &[E] {
        &self.0
    }

    fn stamp(&self, index: usize) -> Stamp {
        Stamp::new(self.1.event.wrapping_add(index as u64), self.1.clock_ns)
    }
}

struct Intake<E>(Arc<Lock<Stamped<E>>>);

impl<E: Send + Sync> Source<E> for Intake<E> {
    type Batch = Stamped<E>;

    fn pull(&mut self, batch: &mut Stamped<E>, _: Request) -> Result<Pull, BoxError> {
        *batch = std::mem::take(&mut self.0.lock());
        Ok(Pull::Ready)
    }
}
