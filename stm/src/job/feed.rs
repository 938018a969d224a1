//! An operator and its source, with their types erased.

use std::any::Any;
use std::ops::Range;

use crossbeam_utils::CachePadded;

use super::chunk::{AnyBatch, Pulled, Tickets};
use super::loops::{Events, Loop, Program};
use super::outputs::Outputs;
use crate::access::{AtOnce, Draws, DynContext, InPlace, Stamped, Worker};
use crate::error::{Error, contain};
use crate::hints::Hints;
use crate::operator::Operator;
use crate::owner::NO_OWNER;
use crate::runtime::Lock;
use crate::state::State;
use crate::stream::{Batch, Emitted, Pull, Request, Source, Stamp};
use crate::sync::{AtomicBool, Ordering};

pub(super) trait AnyFeed: Send + Sync {
    fn set_seed(&mut self, _seed: u64) {}
    fn cancel(&self);
    /// Whether it only lends a few chunks of another job.
    fn is_brief(&self) -> bool {
        false
    }
    fn operator(&self) -> Option<&dyn Any> {
        None
    }
    fn batch(&self) -> Box<dyn AnyBatch + '_>;
    fn outputs(&self) -> Outputs;
    /// Makes the end-of-stream call, if the stream is its own.
    fn finish(&self, _: &State, _clock_ns: u64, _: &mut Outputs) -> Result<(), Error> {
        Ok(())
    }
}

pub(super) struct Feed<'a, O, R> {
    program: Program<'a, O>,
    /// Relaxed: the flag carries no data, and a late sight of it costs one more chunk.
    cancelled: AtomicBool,
    intake: CachePadded<Lock<(R, Tickets)>>,
}

impl<'a, O, R> Feed<'a, O, R> {
    pub(super) fn new(operator: &'a O, source: R) -> Self {
        Self {
            program: Program { operator, seed: 0 },
            cancelled: AtomicBool::new(false),
            intake: CachePadded::new(Lock::new((source, Tickets::default()))),
        }
    }
}

impl<O: Operator, R: Source<O::Event>> AnyFeed for Feed<'_, O, R> {
    fn set_seed(&mut self, seed: u64) {
        self.program.seed = seed;
    }

    fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    fn operator(&self) -> Option<&dyn Any> {
        Some(self.program.operator.downcast()?.operator)
    }

    fn batch(&self) -> Box<dyn AnyBatch + '_> {
        Box::new(FeedBatch {
            feed: self,
            batch: R::Batch::default(),
            numbers: Vec::new(),
        })
    }

    fn outputs(&self) -> Outputs {
        Outputs::new::<O::Output>()
    }

    fn finish(&self, state: &State, clock_ns: u64, outputs: &mut Outputs) -> Result<(), Error> {
        let Program { operator, seed } = self.program;
        let stamp = Stamp::new(u64::MAX, clock_ns);
        let promise = operator.rejects_before_writing();
        run_once(state, stamp, seed, promise, &mut |cx| {
            let cx = DynContext::new(cx.layer, cx.stamp, cx.draws, cx.steps);
            for value in cx.run(|cx| operator.finish(cx)).unwrap_or_default() {
                outputs.typed().push(Emitted::new(stamp.event, value));
            }
        })
    }
}

/// Runs one event in place. It is no loop, and so not worth compiling for each operator.
fn run_once(
    state: &State,
    stamp: Stamp,
    seed: u64,
    rejects_before_writing: bool,
    body: &mut dyn FnMut(DynContext<'_, ()>),
) -> Result<(), Error> {
    let mut worker = Worker::default();
    let ran = contain(|| {
        let mut backend = InPlace::shared(state, None, &mut worker);
        if rejects_before_writing {
            backend.forgo_undo();
        }
        let mut draws = Draws::of_event(seed, stamp.event);
        body(DynContext::new(&mut backend, stamp, &mut draws, &mut 0));
        backend.settle();
    });
    (ran.inspect_err(|_| worker.undo_unwound(state)))
        .map_err(|payload| Error::of_unwinding(stamp.event, payload))
}

struct FeedBatch<'f, 'a, O: Operator, R: Source<O::Event>> {
    feed: &'f Feed<'a, O, R>,
    batch: R::Batch,
    /// Of its events.
    numbers: Vec<u64>,
}

impl<O: Operator, R: Source<O::Event>> Stamped for FeedBatch<'_, '_, O, R> {
    fn stamp(&self, index: usize) -> Stamp {
        self.batch.stamp(index)
    }
}

impl<O: Operator, R: Source<O::Event>> AnyBatch for FeedBatch<'_, '_, O, R> {
    fn pull(&mut self, request: Request) -> Pulled {
        let mut intake = self.feed.intake.lock();
        let (source, tickets) = &mut *intake;
        tickets.issue(if tickets.closed {
            Ok(Pull::End)
        } else if self.feed.cancelled.load(Ordering::Relaxed) {
            Err(Error::Cancelled)
        } else {
            source.pull(&mut self.batch, request).map_err(Error::Source)
        })
    }

    fn decode(&mut self) -> (usize, Result<(), Error>) {
        let result = self.batch.decode().map_err(Error::Source);
        let (batch, len) = (&self.batch, self.batch.events().len());
        self.numbers.clear();
        (self.numbers).extend((0..len).map(|index| batch.stamp(index).event));
        (len, result)
    }

    fn event(&self, index: usize) -> Option<&dyn Any> {
        let downcast = self.feed.program.operator.downcast()?;
        Some((downcast.event)(&self.batch.events()[index]))
    }

    fn runs_at_once(&self) -> bool {
        O::AT_ONCE
    }

    fn latest_clock_ns(&self) -> u64 {
        self.batch.latest_clock_ns()
    }

    fn size_in_bytes(&self) -> usize {
        self.batch.size_in_bytes()
    }

    fn numbers(&self) -> &[u64] {
        &self.numbers
    }

    fn owners(&self, range: Range<usize>, keys: &mut [u64]) {
        let operator = self.feed.program.operator;
        for (key, event) in keys.iter_mut().zip(&self.batch.events()[range]) {
            *key = operator.owner(event).map_or(NO_OWNER, |owner| owner.key);
        }
    }

    fn hints(&self, index: usize, hints: &mut Hints) -> bool {
        (self.feed.program.operator).hints(&self.batch.events()[index], hints)
    }

    fn run(&self, range: Range<usize>, how: Loop<'_>, outputs: &mut Outputs) -> u64 {
        let events = Events {
            batch: self,
            all: (self.batch.events(), &self.numbers),
            range,
        };
        let program = &self.feed.program;
        match how {
            Loop::Plain(backend, list, running) if O::AT_ONCE => program.run_at_once(
                events,
                (AtOnce::new(backend, list.is_none(), running), list),
                outputs,
            ),
            Loop::Plain(backend, list, running) => {
                program.run_in_place(events, (backend, list), outputs, running)
            }
            Loop::Shared(backend, list, running) => {
                program.run_in_place(events, (backend, list), outputs, running)
            }
            Loop::Speculative(backend, until) => program.speculate(events, backend, outputs, until),
        }
    }
}
