//! The typed ends of a job, behind the erased traits.

use std::ops::Range;

use crossbeam_utils::CachePadded;

use super::chunk::{AnyBatch, Pulled};
use super::loops::{Program, Ran, Until};
use super::outputs::Outputs;
use super::{AnyJob, Fingerprinter};
use crate::access::{Exclusive, InPlace, Shared, Speculative};
use crate::error::Error;
use crate::hints::Hints;
use crate::operator::Operator;
use crate::runtime::{Lock, LockGuard};
use crate::stream::{Batch, Delivery, Encoder, Notice, Pull, Request, Sink, Source, Stamp};
use crate::sync::{AtomicBool, Ordering};

pub(super) struct Typed<'a, O: Operator, R, W> {
    program: Program<'a, O>,
    encoder: Option<Encoder<O::Output>>,
    /// Relaxed: the flag carries no data, and a late sight of it costs one more chunk.
    cancelled: AtomicBool,
    intake: CachePadded<Lock<Intake<R>>>,
    outlet: CachePadded<Lock<Outlet<W>>>,
}

struct Intake<R> {
    source: R,
    next_ticket: u64,
    ended: bool,
}

struct Outlet<W> {
    sink: W,
    /// The latest clock of any delivered event, for the end-of-stream call.
    clock_ns: u64,
    /// After a failure nothing more is delivered.
    failed: bool,
    finished: bool,
}

impl<'a, O: Operator, R, W: Sink<O::Output>> Typed<'a, O, R, W> {
    pub(super) fn new(operator: &'a O, source: R, sink: W) -> Self {
        Self {
            program: Program { operator, seed: 0 },
            encoder: sink.encoder(),
            cancelled: AtomicBool::new(false),
            intake: CachePadded::new(Lock::new(Intake {
                source,
                next_ticket: 0,
                ended: false,
            })),
            outlet: CachePadded::new(Lock::new(Outlet {
                sink,
                clock_ns: 0,
                failed: false,
                finished: false,
            })),
        }
    }
}

impl<O: Operator, R: Source<O::Event>, W: Sink<O::Output>> AnyJob for Typed<'_, O, R, W> {
    fn set_seed(&mut self, seed: u64) {
        self.program.seed = seed;
    }

    fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    fn reflect(&self) -> Option<&dyn std::any::Any> {
        self.program.operator.reflect()
    }

    fn batch(&self) -> Box<dyn AnyBatch + '_> {
        Box::new(TypedBatch {
            job: self,
            batch: R::Batch::default(),
        })
    }

    fn outputs(&self) -> Outputs {
        Outputs::new::<O::Output>()
    }

    fn encodes(&self) -> bool {
        self.encoder.is_some()
    }

    fn encode(&self, outputs: &mut Outputs) {
        if let Some(encoder) = &self.encoder
            && outputs.encoded.is_empty()
        {
            outputs.with_vec(|outputs, bytes| encoder(outputs, bytes));
        }
    }

    fn deliver(
        &self,
        (events, clock_ns): (usize, u64),
        outputs: &mut Outputs,
        then: Result<(), Error>,
    ) -> Result<(), Error> {
        self.encode(outputs);
        let mut outlet = self.outlet.lock();
        // The sink's own state, which it only points to.
        LockGuard::fetch_lines(&outlet, 1);
        if outlet.failed {
            outputs.clear();
            return Err(Error::Cancelled);
        }
        let delivered = outputs.with_vec(|outputs, bytes| {
            let outputs = outputs.drain(..);
            outlet.sink.deliver(Delivery {
                events,
                outputs,
                bytes,
            })
        });
        outputs.encoded.clear();
        let result = delivered.map_err(Error::Sink).and(then);
        outlet.clock_ns = outlet.clock_ns.max(clock_ns);
        if result.is_err() {
            outlet.failed = true;
            self.cancel();
        }
        result
    }

    fn finish(&self, backend: InPlace<'_, Shared<'_>>) -> Result<(), Error> {
        let mut outlet = self.outlet.lock();
        if std::mem::replace(&mut outlet.finished, true) {
            return Err(Error::Unsupported("a job runs only once".to_owned()));
        }
        let clock_ns = outlet.clock_ns;
        drop(outlet);
        let mut outputs = self.outputs();
        let ran = self.finish_into(backend, clock_ns, &mut outputs);
        self.deliver((0, clock_ns), &mut outputs, ran)
    }

    fn finish_into(
        &self,
        backend: InPlace<'_, Shared<'_>>,
        clock_ns: u64,
        outputs: &mut Outputs,
    ) -> Result<(), Error> {
        outputs.with_vec(|outputs, _| self.program.finish(backend, outputs, clock_ns))
    }

    fn fingerprinter(&self) -> Option<Fingerprinter> {
        let witness = self.outlet.lock().sink.witness()?;
        Some(Box::new(move |outputs| {
            let mut bytes = Vec::new();
            outputs.with_vec(|outputs, _| witness(outputs, &mut bytes));
            xxhash_rust::xxh3::xxh3_64(&bytes)
        }))
    }

    fn foresee(&self, outputs: Option<&mut Outputs>, revoked: usize) {
        let sink = &mut self.outlet.lock().sink;
        match outputs {
            Some(outputs) => {
                outputs.with_vec(|outputs, _| sink.foresee(Notice::Speculative(outputs)))
            }
            None => sink.foresee(Notice::Revoked(revoked)),
        }
    }
}

struct TypedBatch<'j, 'a, O: Operator, R: Source<O::Event>, W> {
    job: &'j Typed<'a, O, R, W>,
    batch: R::Batch,
}

impl<O: Operator, R: Source<O::Event>, W: Send> AnyBatch for TypedBatch<'_, '_, O, R, W> {
    fn pull(&mut self, request: Request) -> Pulled {
        let mut intake = self.job.intake.lock();
        // The source's own state, which it only points to.
        LockGuard::fetch_lines(&intake, 1);
        let pull = if intake.ended {
            Ok(Pull::End)
        } else if self.job.cancelled.load(Ordering::Relaxed) {
            Err(Error::Cancelled)
        } else {
            (intake.source.pull(&mut self.batch, request)).map_err(Error::Source)
        };
        let ticket = intake.next_ticket;
        intake.next_ticket += u64::from(matches!(pull, Ok(Pull::Ready) | Err(_)));
        intake.ended = matches!(pull, Ok(Pull::End) | Err(_));
        Pulled { pull, ticket }
    }

    fn decode(&mut self) -> (usize, Result<(), Error>) {
        let result = self.batch.decode().map_err(Error::Source);
        (self.batch.events().len(), result)
    }

    fn stamp(&self, index: usize) -> Stamp {
        self.batch.stamp(index)
    }

    fn reflect(&self, index: usize) -> Option<&dyn std::any::Any> {
        O::reflect_event(&self.batch.events()[index])
    }

    fn latest_clock_ns(&self) -> u64 {
        self.batch.latest_clock_ns()
    }

    fn size_in_bytes(&self) -> usize {
        self.batch.size_in_bytes()
    }

    fn hints(&self, index: usize, hints: &mut Hints) -> bool {
        (self.job.program.operator).hints(&self.batch.events()[index], hints)
    }

    fn run_exclusive(
        &self,
        range: Range<usize>,
        backend: InPlace<'_, Exclusive<'_>>,
        outputs: &mut Outputs,
    ) -> Ran {
        let program = &self.job.program;
        outputs.with_vec(|outputs, _| program.run_in_place(&self.batch, range, backend, outputs))
    }

    fn run_shared(
        &self,
        range: Range<usize>,
        backend: InPlace<'_, Shared<'_>>,
        outputs: &mut Outputs,
    ) -> Ran {
        let program = &self.job.program;
        outputs.with_vec(|outputs, _| program.run_in_place(&self.batch, range, backend, outputs))
    }

    fn speculate(
        &self,
        range: Range<usize>,
        backend: Speculative<'_, '_>,
        outputs: &mut Outputs,
        until: Option<Until<'_>>,
    ) -> u64 {
        let program = &self.job.program;
        outputs.with_vec(|out, _| program.speculate(&self.batch, range, backend, out, until))
    }
}
