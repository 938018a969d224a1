//! Jobs that stand for a part of another job, so that any executor can run just that part.

use std::ops::Range;

use super::chunk::{AnyBatch, Chunk, Pulled};
use super::loops::{Ran, Until};
use super::{AnyJob, Fingerprinter, Job, Outputs};
use crate::access::{Exclusive, InPlace, Shared, Speculative, Worker};
use crate::error::Error;
use crate::hints::Hints;
use crate::report::Report;
use crate::runtime::Lock;
use crate::state::State;
use crate::stream::{Pull, Request, Stamp};

/// What [`Job::run_while`] did.
#[derive(Debug)]
#[non_exhaustive]
pub struct Stint {
    /// The executor's report.
    pub report: Report,
    /// How many events it ran.
    pub events: u64,
    /// Whether the source has ended.
    pub ended: bool,
}

/// What replication needs: to run events again, on several states, and deliver their outputs later.
impl Job<'_> {
    /// Has `execute` run decoded chunks of this job, and returns each one's outputs instead of
    /// delivering them. After a failure the last outputs are those of the chunk at fault.
    pub fn run_chunks(
        &self,
        chunks: &[&Chunk<'_>],
        execute: impl FnOnce(&Job<'_>) -> Result<Report, Error>,
    ) -> (Vec<Outputs>, Result<Report, Error>) {
        let (intake, kept) = (Lock::default(), Lock::new(Kept::default()));
        let part = Part::Chunks(chunks, &kept);
        let result = execute(&Job(Box::new(Relay {
            whole: &*self.0,
            part,
            intake: &intake,
        })));
        let Kept {
            mut outputs,
            failed,
            ..
        } = kept.into_inner();
        if !failed {
            let count = if result.is_ok() {
                chunks.len()
            } else {
                outputs.len().max(1)
            };
            outputs.resize_with(count, || self.outputs());
        }
        (outputs, result)
    }

    /// Has `execute` run the job for as long as `go_on` agrees, which is asked before each pull.
    /// It makes no end-of-stream call.
    pub fn run_while(
        &self,
        go_on: &(dyn Fn() -> bool + Sync),
        execute: impl FnOnce(&Job<'_>) -> Result<Report, Error>,
    ) -> Result<Stint, Error> {
        let (intake, events) = (Lock::default(), Lock::new(0));
        let part = Part::While(go_on, &events);
        let report = execute(&Job(Box::new(Relay {
            whole: &*self.0,
            part,
            intake: &intake,
        })))?;
        Ok(Stint {
            report,
            events: events.into_inner(),
            ended: intake.into_inner().source_ended,
        })
    }

    /// Makes the end-of-stream call at the given clock, and adds its outputs to `outputs`.
    pub fn finish_into(
        &self,
        state: &mut State,
        clock_ns: u64,
        outputs: &mut Outputs,
    ) -> Result<(), Error> {
        let (tables, mut worker) = (&*state.tables, Worker::default());
        let backend = InPlace::new(
            &state.words,
            Shared {
                tables,
                hints: None,
            },
            &mut worker,
        );
        self.0.finish_into(backend, clock_ns, outputs)
    }

    /// A hash of outputs, from [`Sink::witness`](crate::stream::Sink::witness).
    pub fn fingerprinter(&self) -> Option<Fingerprinter> {
        self.0.fingerprinter()
    }

    /// Shows the sink outputs that are not yet final.
    pub fn announce(&self, outputs: &mut Outputs) {
        self.0.foresee(Some(outputs), 0);
    }

    /// Withdraws the last `outputs` that were announced, as
    /// [`Notice::Revoked`](crate::stream::Notice::Revoked).
    pub fn revoke(&self, outputs: usize) {
        self.0.foresee(None, outputs);
    }
}

struct Relay<'r> {
    whole: &'r (dyn AnyJob + 'r),
    part: Part<'r>,
    intake: &'r Lock<Intake>,
}

enum Part<'r> {
    Chunks(&'r [&'r Chunk<'r>], &'r Lock<Kept>),
    /// With the count of delivered events.
    While(&'r (dyn Fn() -> bool + Sync), &'r Lock<u64>),
}

#[derive(Default)]
struct Intake {
    next_ticket: u64,
    /// The next event to lend: its chunk, and its place there.
    next: (usize, usize),
    closed: bool,
    source_ended: bool,
}

#[derive(Default)]
struct Kept {
    outputs: Vec<Outputs>,
    /// Events of the last chunk in `outputs` that are yet to be delivered.
    awaited: isize,
    failed: bool,
}

impl AnyJob for Relay<'_> {
    fn set_seed(&mut self, _: u64) {}

    fn cancel(&self) {
        match self.part {
            Part::Chunks(..) => self.intake.lock().closed = true,
            Part::While(..) => self.whole.cancel(),
        }
    }

    fn batch(&self) -> Box<dyn AnyBatch + '_> {
        let own = matches!(self.part, Part::While(..)).then(|| self.whole.batch());
        Box::new(RelayBatch {
            relay: self,
            own,
            chunk: 0,
            lent: 0..0,
        })
    }

    fn outputs(&self) -> Outputs {
        self.whole.outputs()
    }

    fn encodes(&self) -> bool {
        matches!(self.part, Part::While(..)) && self.whole.encodes()
    }

    fn encode(&self, outputs: &mut Outputs) {
        if self.encodes() {
            self.whole.encode(outputs);
        }
    }

    fn deliver(
        &self,
        (events, clock_ns): (usize, u64),
        outputs: &mut Outputs,
        then: Result<(), Error>,
    ) -> Result<(), Error> {
        let (chunks, kept) = match self.part {
            Part::Chunks(chunks, kept) => (chunks, kept),
            Part::While(_, delivered) => {
                *delivered.lock() += events as u64;
                return self.whole.deliver((events, clock_ns), outputs, then);
            }
        };
        let mut kept = kept.lock();
        if kept.failed {
            outputs.clear();
            return Err(Error::Cancelled);
        }
        while kept.awaited <= 0 && kept.outputs.len() < chunks.len() {
            kept.awaited += chunks[kept.outputs.len()].len() as isize;
            kept.outputs.push(self.outputs());
        }
        kept.awaited -= events as isize;
        if let Some(last) = kept.outputs.last_mut() {
            outputs.move_front(outputs.count(), last);
        }
        kept.failed = then.is_err();
        drop(kept);
        then.inspect_err(|_| self.cancel())
    }

    fn finish(&self, _: InPlace<'_, Shared<'_>>) -> Result<(), Error> {
        Ok(())
    }

    fn finish_into(
        &self,
        _: InPlace<'_, Shared<'_>>,
        _: u64,
        _: &mut Outputs,
    ) -> Result<(), Error> {
        Ok(())
    }

    fn fingerprinter(&self) -> Option<Fingerprinter> {
        self.whole.fingerprinter()
    }

    fn foresee(&self, _: Option<&mut Outputs>, _: usize) {}
}

/// A batch of the whole job's source, or some events of one of its chunks.
struct RelayBatch<'b, 'r> {
    relay: &'b Relay<'r>,
    own: Option<Box<dyn AnyBatch + 'b>>,
    chunk: usize,
    lent: Range<usize>,
}

impl RelayBatch<'_, '_> {
    fn inner(&self) -> &dyn AnyBatch {
        match (&self.own, &self.relay.part) {
            (Some(own), _) => &**own,
            (None, Part::Chunks(chunks, _)) => &*chunks[self.chunk].batch,
            (None, Part::While(..)) => unreachable!("it has a batch of its own"),
        }
    }

    fn shifted(&self, range: Range<usize>) -> Range<usize> {
        self.lent.start + range.start..self.lent.start + range.end
    }
}

impl AnyBatch for RelayBatch<'_, '_> {
    fn pull(&mut self, request: Request) -> Pulled {
        let mut intake = self.relay.intake.lock();
        let pull = match (&self.relay.part, &mut self.own) {
            _ if intake.closed => Ok(Pull::End),
            (Part::While(go_on, _), Some(own)) if go_on() => {
                let pull = own.pull(request).pull;
                intake.source_ended = matches!(pull, Ok(Pull::End));
                pull
            }
            (Part::While(..), _) => Ok(Pull::End),
            (Part::Chunks(chunks, _), _) => {
                let (mut chunk, mut first) = intake.next;
                while chunks.get(chunk).is_some_and(|chunk| first == chunk.len()) {
                    (chunk, first) = (chunk + 1, 0);
                }
                Ok(chunks.get(chunk).map_or(Pull::End, |whole| {
                    (self.chunk, self.lent) = (
                        chunk,
                        first..whole.len().min(first.saturating_add(request.max)),
                    );
                    intake.next = (chunk, self.lent.end);
                    Pull::Ready
                }))
            }
        };
        let ticket = intake.next_ticket;
        intake.next_ticket += u64::from(matches!(pull, Ok(Pull::Ready) | Err(_)));
        intake.closed = matches!(pull, Ok(Pull::End) | Err(_));
        Pulled { pull, ticket }
    }

    fn decode(&mut self) -> (usize, Result<(), Error>) {
        (self.own.as_mut()).map_or((self.lent.len(), Ok(())), |own| own.decode())
    }

    fn stamp(&self, index: usize) -> Stamp {
        self.inner().stamp(self.lent.start + index)
    }

    fn latest_clock_ns(&self) -> u64 {
        // Lent events make no end-of-stream call, which is all that this clock is for.
        self.own.as_ref().map_or(0, |own| own.latest_clock_ns())
    }

    fn size_in_bytes(&self) -> usize {
        self.own.as_ref().map_or(0, |own| own.size_in_bytes())
    }

    fn hints(&self, index: usize, hints: &mut Hints) -> bool {
        self.inner().hints(self.lent.start + index, hints)
    }

    fn run_exclusive(
        &self,
        range: Range<usize>,
        backend: InPlace<'_, Exclusive<'_>>,
        outputs: &mut Outputs,
    ) -> Ran {
        self.inner()
            .run_exclusive(self.shifted(range), backend, outputs)
    }

    fn run_shared(
        &self,
        range: Range<usize>,
        backend: InPlace<'_, Shared<'_>>,
        outputs: &mut Outputs,
    ) -> Ran {
        self.inner()
            .run_shared(self.shifted(range), backend, outputs)
    }

    fn speculate(
        &self,
        range: Range<usize>,
        backend: Speculative<'_, '_>,
        outputs: &mut Outputs,
        until: Option<Until<'_>>,
    ) -> u64 {
        self.inner()
            .speculate(self.shifted(range), backend, outputs, until)
    }
}
