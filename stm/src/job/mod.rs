//! An operator joined to its source and sink, with their types erased.

mod chunk;
mod loops;
mod outputs;
mod relay;
mod sizer;
mod typed;

pub use chunk::Chunk;
pub(crate) use loops::Until;
pub use outputs::Outputs;
pub use relay::Stint;
pub use sizer::ChunkSizer;

use crate::access::{InPlace, Shared, Worker};
use crate::error::Error;
use crate::operator::Operator;
use crate::report::Report;
use crate::runtime;
use crate::state::State;
use crate::stream::{Sink, Source};
use crate::work::mix;

/// An operator, its source and its sink: what an executor runs, once.
///
/// Pass `&mut` a source or sink to keep it afterwards. [`Operator`] has an example.
pub struct Job<'a>(Box<dyn AnyJob + 'a>);

trait AnyJob: Send + Sync {
    fn set_seed(&mut self, seed: u64);
    fn cancel(&self);
    fn reflect(&self) -> Option<&dyn std::any::Any> {
        None
    }
    fn batch(&self) -> Box<dyn chunk::AnyBatch + '_>;
    fn outputs(&self) -> Outputs;
    fn encodes(&self) -> bool;
    fn encode(&self, outputs: &mut Outputs);
    fn deliver(
        &self,
        events_and_clock: (usize, u64),
        outputs: &mut Outputs,
        then: Result<(), Error>,
    ) -> Result<(), Error>;
    fn finish(&self, backend: InPlace<'_, Shared<'_>>) -> Result<(), Error>;
    fn finish_into(
        &self,
        backend: InPlace<'_, Shared<'_>>,
        clock_ns: u64,
        outputs: &mut Outputs,
    ) -> Result<(), Error>;
    fn fingerprinter(&self) -> Option<Fingerprinter>;
    /// Announces the outputs or, without any, revokes so many.
    fn foresee(&self, outputs: Option<&mut Outputs>, revoked: usize);
}

type Fingerprinter = Box<dyn Fn(&mut Outputs) -> u64 + Send + Sync>;

impl<'a> Job<'a> {
    /// Joins the three.
    pub fn new<O: Operator>(
        operator: &'a O,
        source: impl Source<O::Event> + 'a,
        sink: impl Sink<O::Output> + 'a,
    ) -> Self {
        Self(Box::new(typed::Typed::new(operator, source, sink)))
    }

    /// Seeds the operator's random numbers. `node` tells apart operators that share a seed.
    #[must_use]
    pub fn with_seed(mut self, seed: u64, node: u64) -> Self {
        self.0.set_seed(mix(mix(seed) ^ node));
        self
    }

    /// Runs the job on this thread, as a plain loop over plain memory.
    pub fn run(&self, state: &mut State) -> Result<Report, Error> {
        let (mut chunk, mut outputs) = (self.chunk(), self.outputs());
        let (mut worker, mut sizer) = (Worker::default(), ChunkSizer::default());
        while chunk.fill(sizer.size()) {
            let start = runtime::now();
            let ran = chunk.run(0..chunk.len(), state, &mut worker, &mut outputs);
            sizer.observe(chunk.len(), runtime::now() - start);
            self.deliver(&chunk, &mut outputs, ran)?;
        }
        self.finish(state)?;
        Ok(worker.report)
    }

    /// Ends the run with [`Error::Cancelled`], from any thread. An executor that keeps order first
    /// delivers the events that it has pulled.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// The operator, if it is an `O` that shows itself, as a graph does.
    #[doc(hidden)]
    pub fn operator<O: 'static>(&self) -> Option<&O> {
        self.0.reflect()?.downcast_ref()
    }

    /// An empty chunk, to pull this job's events into.
    pub fn chunk(&self) -> Chunk<'_> {
        Chunk::new(self.0.batch())
    }

    /// An empty queue for this job's outputs.
    pub fn outputs(&self) -> Outputs {
        self.0.outputs()
    }

    pub(crate) fn encodes(&self) -> bool {
        self.0.encodes()
    }

    /// Runs the sink's encoder ahead of [`Job::deliver`], which otherwise does. Add no outputs
    /// in between.
    pub fn encode(&self, outputs: &mut Outputs) {
        self.0.encode(outputs);
    }

    /// Empties a chunk's outputs into the sink, and then returns the first failure of: the sink,
    /// running the chunk (`ran`), the source. A failure cancels the job.
    pub fn deliver(
        &self,
        chunk: &Chunk<'_>,
        outputs: &mut Outputs,
        ran: Result<(), Error>,
    ) -> Result<(), Error> {
        let clock_ns = chunk.latest_clock_ns();
        let then = ran.and_then(|()| chunk.failure.lock().take().map_or(Ok(()), Err));
        self.0.deliver((chunk.len(), clock_ns), outputs, then)
    }

    /// Makes the operator's end-of-stream call and delivers its outputs. An executor's last step.
    pub fn finish(&self, state: &mut State) -> Result<(), Error> {
        let (tables, hints) = (&*state.tables, None);
        let mut worker = Worker::default();
        (self.0).finish(InPlace::new(
            &state.words,
            Shared { tables, hints },
            &mut worker,
        ))
    }
}
