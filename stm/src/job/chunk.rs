use std::ops::Range;

use super::loops::{List, Loop, Until};
use super::outputs::Outputs;
use crate::access::{
    InPlace, Overlay, PrivateSums, Speculative, Stamped, Transaction, Watch, Worker,
};
use crate::error::{Error, contain};
use crate::hints::Hints;
use crate::owner::NO_OWNER;
use crate::runtime::{self, Activity, Cost};
use crate::state::{Lease, State};
use crate::stream::{Pull, Request, Stamp};
use crate::sync::Mutex;

/// Consecutive events of a job, with their type erased. Get one from
/// [`Job::chunk`](crate::Job::chunk), and fill it again and again.
///
/// A failure of the source travels in a chunk, after its events, and comes out of
/// [`Job::deliver`](crate::Job::deliver). So it is reported in its place in the stream.
pub struct Chunk<'j> {
    pub(super) batch: Box<dyn AnyBatch + 'j>,
    pub(super) failure: Mutex<Option<Error>>,
    ticket: u64,
    len: usize,
    decoded: bool,
}

/// How events that run in place reach the state.
pub(crate) enum Reach<'a> {
    Leased(Lease<'a>),
    /// Through its locks, and only within the hints if there are any.
    Shared(&'a State, Option<&'a Hints>),
}

pub(super) struct Pulled {
    pub(super) pull: Result<Pull, Error>,
    pub(super) ticket: u64,
}

/// Numbers the pulls of a source that give something to deliver: events, or a failure.
#[derive(Default)]
pub(super) struct Tickets {
    next: u64,
    /// Whether every further pull is to give the end.
    pub(super) closed: bool,
}

impl Tickets {
    #[inline]
    pub(super) fn issue(&mut self, pull: Result<Pull, Error>) -> Pulled {
        let ticket = self.next;
        self.next += u64::from(matches!(pull, Ok(Pull::Ready) | Err(_)));
        self.closed = matches!(pull, Ok(Pull::End) | Err(_));
        Pulled { pull, ticket }
    }
}

pub(super) trait AnyBatch: Stamped + Send + Sync {
    fn pull(&mut self, request: Request) -> Pulled;
    fn decode(&mut self) -> (usize, Result<(), Error>);
    fn event(&self, _index: usize) -> Option<&dyn std::any::Any> {
        None
    }
    fn runs_at_once(&self) -> bool {
        false
    }
    fn latest_clock_ns(&self) -> u64;
    fn size_in_bytes(&self) -> usize;
    fn numbers(&self) -> &[u64];
    fn owners(&self, range: Range<usize>, keys: &mut [u64]);
    fn hints(&self, index: usize, hints: &mut Hints) -> bool;
    /// Returns the steps of synthetic work, or the whole effort if it speculates.
    fn run(&self, range: Range<usize>, how: Loop<'_>, outputs: &mut Outputs) -> u64;
}

impl<'j> Chunk<'j> {
    pub(super) fn new(batch: Box<dyn AnyBatch + 'j>) -> Self {
        Self {
            batch,
            failure: Mutex::new(None),
            ticket: 0,
            len: 0,
            decoded: true,
        }
    }

    /// Takes the source's next events. It blocks for a while if there are none, and while another
    /// thread pulls. Call [`Chunk::decode`] next.
    pub fn pull(&mut self, request: Request) -> Pull {
        let Pulled { pull, ticket } = self.batch.pull(request);
        self.ticket = ticket;
        self.len = 0;
        self.decoded = !matches!(pull, Ok(Pull::Ready | Pull::Early));
        let answer = *pull.as_ref().unwrap_or(&Pull::Ready);
        *self.failure.get_mut() = pull.err();
        answer
    }

    /// About how much memory its events hold: see [`Batch::size_in_bytes`](crate::stream::Batch::size_in_bytes).
    pub fn size_in_bytes(&self) -> usize {
        self.batch.size_in_bytes()
    }

    /// Does the stateless part of reading the events. Until then the chunk counts as empty.
    pub fn decode(&mut self) {
        if !std::mem::replace(&mut self.decoded, true) {
            let (len, result) = self.batch.decode();
            self.len = len;
            if runtime::watches_memory() {
                runtime::note_buffer(self.numbers(), true);
            }
            *self.failure.get_mut() = result.err();
        }
    }

    /// Pulls until up to `max` events are there, and decodes them. `false` means the end.
    pub fn fill(&mut self, max: usize) -> bool {
        loop {
            match self.pull(Request::up_to(max)) {
                Pull::End => return false,
                Pull::Idle | Pull::Early => {}
                Pull::Ready => {
                    self.decode();
                    return true;
                }
            }
        }
    }

    /// How many chunks of the job were ready before this one.
    pub fn ticket(&self) -> u64 {
        self.ticket
    }

    /// The number of events.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no events, as when the source skipped them all.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The number of the event at `index`.
    pub fn event(&self, index: usize) -> u64 {
        self.batch.stamp(index).event
    }

    /// The events and their stamps, if the operator allows a [downcast](crate::Operator::downcast).
    ///
    /// # Panics
    /// If it doesn't, or its events are of another type.
    pub fn events<E: 'static>(&self) -> impl Iterator<Item = (&E, Stamp)> {
        (0..self.len).map(|index| {
            let event = (self.batch.event(index)).and_then(|event| event.downcast_ref());
            (
                event.expect("events of another type"),
                self.batch.stamp(index),
            )
        })
    }

    /// The latest clock of any event, or 0 without any.
    pub fn latest_clock_ns(&self) -> u64 {
        match self.len {
            0 => 0,
            _ => self.batch.latest_clock_ns(),
        }
    }

    /// Then finding an event's owner takes about as long as running it.
    pub(crate) fn runs_at_once(&self) -> bool {
        self.batch.runs_at_once()
    }

    /// Those of its events, from the first on.
    pub(crate) fn numbers(&self) -> &[u64] {
        if self.len == 0 {
            &[]
        } else {
            self.batch.numbers()
        }
    }

    /// The index of the event that running in place failed at.
    pub(crate) fn index_at_fault(&self, error: &Error) -> usize {
        let (Error::Panic { event, .. } | Error::FalseHint { event, .. }) = error else {
            return 0;
        };
        (self.numbers().iter().position(|number| number == event)).unwrap_or(0)
    }

    /// Replaces `keys` with those that these events promise.
    pub(crate) fn owners<'k>(&self, range: Range<usize>, keys: &'k mut Vec<u64>) -> &'k [u64] {
        keys.clear();
        keys.resize(range.len(), NO_OWNER);
        if !range.is_empty() {
            // After a panic the rest have no owner. The event then meets it again, in its turn.
            _ = contain(|| self.batch.owners(range, keys));
        }
        keys
    }

    /// Replaces `hints` with those of the event at `index`, and returns whether it has any.
    #[inline]
    pub fn hints(&self, index: usize, hints: &mut Hints) -> bool {
        hints.clear();
        let given = self.batch.hints(index, hints);
        hints.settle();
        given
    }

    /// Runs events on a state that no other thread touches: the plain loop.
    ///
    /// After an error `outputs` holds those of the events before the one at fault.
    pub fn run(
        &self,
        range: Range<usize>,
        state: &mut State,
        worker: &mut Worker,
        outputs: &mut Outputs,
    ) -> Result<(), Error> {
        if state.is_passed_around() {
            // The plain loop doesn't tell a simulation what it touches.
            return self.run_shared(range, state, None, worker, outputs);
        }
        self.run_leased((range, None), state.lease(), worker, outputs)
    }

    /// Like [`Chunk::run`], on a state that other threads use. Keeping them off these events' keys
    /// is the caller's job. An access outside `hints`, if given, is an [`Error::FalseHint`].
    #[inline]
    pub fn run_shared(
        &self,
        range: Range<usize>,
        state: &State,
        hints: Option<&Hints>,
        worker: &mut Worker,
        outputs: &mut Outputs,
    ) -> Result<(), Error> {
        self.run_in(range, None, Reach::Shared(state, hints), worker, outputs)
    }

    /// A list has at least one event, and each is confined to the key that it is listed with.
    #[inline(always)]
    pub(crate) fn run_in(
        &self,
        range: Range<usize>,
        list: List<'_>,
        reach: Reach<'_>,
        worker: &mut Worker,
        outputs: &mut Outputs,
    ) -> Result<(), Error> {
        let first = list.map_or(range.start, |list| range.start + list[0].index as usize);
        let _span = self.span(Activity::Run, &(first..range.end));
        let events = list.map_or(range.len(), <[_]>::len);
        let before = self.before_running(&range, events, outputs);
        worker.report.effort += match reach {
            Reach::Leased(lease) => {
                let backend = InPlace::leased(lease, worker);
                in_place(events, outputs, |outputs, running| {
                    (self.batch).run(range, Loop::Plain(backend, list, running), outputs)
                })
                .inspect_err(|_| worker.forget_unwound())?
            }
            Reach::Shared(state, hints) => {
                let watch = hints.map(|hints| Watch::new(state, hints));
                let backend = InPlace::shared(state, watch.as_ref(), worker);
                let ran = in_place(events, outputs, |outputs, running| {
                    (self.batch).run(range, Loop::Shared(backend, list, running), outputs)
                });
                ran.inspect_err(|_| worker.undo_unwound(state))?
            }
        };
        before.inspect(|&first| outputs.note(first, true));
        Ok(())
    }

    /// Tells a simulation that so many events of this range are to run, and gives the number of
    /// outputs so far if it wants to hear of the new ones.
    #[inline(always)]
    fn before_running(
        &self,
        range: &Range<usize>,
        events: usize,
        outputs: &Outputs,
    ) -> Option<usize> {
        runtime::charge_many(Cost::Call, events);
        runtime::watches_memory().then(|| {
            runtime::note_buffer(&self.numbers()[range.clone()], false);
            outputs.count()
        })
    }

    /// Runs events without changing the state, and adds an attempt to `transaction` for each. It
    /// stops after the first that does not finish, which leaves no writes and no outputs.
    pub fn speculate(
        &self,
        range: Range<usize>,
        state: &State,
        overlay: Option<&mut dyn Overlay>,
        worker: &mut Worker,
        into: (&mut Transaction, &mut Outputs),
    ) {
        let _span = self.span(Activity::Speculate, &range);
        let overlay = overlay.map(|overlay| overlay as &mut dyn Overlay);
        self.run_logged((range, None), state, (overlay, None), worker, into);
    }

    /// Like [`Chunk::speculate`] on all events, but stops early as `until` says.
    pub(crate) fn speculate_until(
        &self,
        until: Until<'_>,
        state: &State,
        worker: &mut Worker,
        into: (&mut Transaction, &mut Outputs),
    ) {
        let _span = self.span(Activity::Speculate, &(0..self.len));
        self.run_logged(
            (0..self.len, Some(until)),
            state,
            (None, None),
            worker,
            into,
        );
    }

    /// Like [`Chunk::speculate`] on all events, but their adds go to `sums`.
    pub(crate) fn sum(
        &self,
        state: &State,
        sums: &mut PrivateSums,
        worker: &mut Worker,
        into: (&mut Transaction, &mut Outputs),
    ) {
        let _span = self.span(Activity::Run, &(0..self.len));
        if self.len > 0 {
            self.run_logged((0..self.len, None), state, (None, Some(sums)), worker, into);
        }
    }

    #[inline(always)]
    fn run_logged<'a>(
        &self,
        (range, until): (Range<usize>, Option<Until<'a>>),
        state: &'a State,
        (overlay, sums): (Option<&'a mut dyn Overlay>, Option<&'a mut PrivateSums>),
        worker: &'a mut Worker,
        (transaction, outputs): (&'a mut Transaction, &mut Outputs),
    ) {
        let before = self.before_running(&range, range.len(), outputs);
        let attempts = transaction.attempts();
        let overlay = overlay.map(|overlay| overlay as &mut dyn Overlay);
        let mut backend = Speculative::new(state, transaction, overlay, &mut worker.tokens);
        if let Some(sums) = sums {
            backend = backend.adding_to(sums);
        }
        let how = Loop::Speculative(backend, until);
        worker.report.effort += self.batch.run(range, how, outputs);
        if let Some(first) = before {
            outputs.note(first, true);
            transaction.note(attempts..transaction.attempts(), true);
        }
    }

    /// Opens a span of the timeline, if one is being recorded, for these events.
    #[inline]
    pub fn span(&self, activity: Activity, range: &Range<usize>) -> Option<runtime::OpenSpan> {
        runtime::span(activity, || {
            (!range.is_empty()).then(|| self.event(range.start))
        })
    }
}

/// Has `run` run so many events in place, and returns the effort spent.
#[inline(always)]
fn in_place(
    events: usize,
    outputs: &mut Outputs,
    run: impl FnOnce(&mut Outputs, &mut u64) -> u64,
) -> Result<u64, Error> {
    let mut running = 0;
    match contain(|| run(outputs, &mut running)) {
        Ok(steps) => Ok(events as u64 + steps),
        Err(payload) => {
            outputs.drop_last_of(running);
            Err(Error::of_unwinding(running, payload))
        }
    }
}
