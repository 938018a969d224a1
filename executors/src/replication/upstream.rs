//! The end that admits a source's events, and keeps them until they are covered.

use std::sync::Arc;

use inorder_stm::drive::{Chunk, Outputs};
use inorder_stm::runtime::{Lock, Signal, now};
use inorder_stm::stream::{Pull, Request};
use inorder_stm::{Error, Job, Report};

use super::faults::ADMITTED;
use super::link::{Ack, Batch, Feed, Mark, Outlet, Place, RETAINED};
use super::workbench::Engine;

/// What a source gave: a payload, how many events it holds, and whether it is the last.
pub(super) type Admitted<P> = Option<(P, usize, bool)>;
/// Takes up to so many events from a source, and may wait a little.
pub(super) type Tap<'a, P> = Box<dyn FnMut(usize) -> Result<Admitted<P>, Error> + Send + 'a>;

pub(super) struct Upstream<'a, P> {
    tap: Lock<Tap<'a, P>>,
    /// `None` once the run is over.
    outlet: Lock<Option<Outlet<P>>>,
    room: Signal,
}

impl<'a, P: Clone> Upstream<'a, P> {
    pub fn new(tap: Tap<'a, P>) -> Self {
        let outlet = Lock::new(Some(Outlet::new(Place::default(), false)));
        Self {
            tap: Lock::new(tap),
            outlet,
            room: Signal::default(),
        }
    }

    /// Admits events until the source or the run ends, and gives each batch to `send`.
    pub fn pump(
        &self,
        engine: &Engine,
        barrier_ns: u64,
        mut send: impl FnMut(u64, Batch<P>, Feed<P>),
    ) -> Result<Report, Error> {
        let (mut tap, mut admitted) = (self.tap.lock(), 0);
        let (mut after_barrier, mut barrier_at_ns) = (0, now());
        let has_room = |outlet: &Outlet<P>| {
            outlet.room() > 0 && outlet.held.end() - outlet.held.start() < RETAINED
        };
        while self.room.wait_for(|| {
            self.outlet
                .lock()
                .as_ref()
                .map_or(Some(false), |outlet| has_room(outlet).then_some(true))
        }) {
            let Some((payload, events, last)) = tap(engine.batch_size())? else {
                continue;
            };
            let mut guard = self.outlet.lock();
            let Some(outlet) = guard.as_mut() else { break };
            let position = outlet.held.end();
            let due =
                now() - barrier_at_ns >= barrier_ns || position - after_barrier >= RETAINED / 2;
            // One checkpoint at a time, so that slow ones don't pile up.
            let mark = match (last, due && outlet.covered >= after_barrier) {
                (true, _) => Mark::End,
                (false, true) => Mark::Barrier,
                (false, false) => Mark::Plain,
            };
            if mark == Mark::Barrier {
                (after_barrier, barrier_at_ns) = (position + 1, now());
            }
            let batch = Batch {
                tag: position + 1,
                mark,
                events: admitted..admitted + events as u64,
                payload,
            };
            admitted = batch.events.end;
            outlet.held.push(batch.clone());
            outlet.held.settled = position + 1;
            let feed = outlet.news().expect("a batch was added");
            drop(guard);
            send(position, batch, feed);
            if last {
                break;
            }
        }
        let mut report = Report::default();
        report.counters.insert(ADMITTED, admitted);
        Ok(report)
    }

    pub fn acknowledged(&self, ack: Ack) -> Option<Feed<P>> {
        let again = self.outlet.lock().as_mut()?.acknowledged(ack);
        self.room.notify();
        again
    }

    pub fn close(&self) {
        *self.outlet.lock() = None;
        self.room.notify();
    }
}

/// A batch of a job's events.
#[derive(Clone)]
pub(super) struct Events<'j> {
    pub chunk: Arc<Chunk<'j>>,
    /// The latest clock so far, for the end-of-stream call.
    pub clock_ns: u64,
}

pub(super) fn tap_job<'j, P>(
    job: &'j Job<'j>,
    wrap: impl Fn(Events<'j>) -> P + Send + 'j,
) -> Tap<'j, P> {
    let mut clock_ns = 0;
    Box::new(move |max| {
        let mut chunk = job.chunk();
        let pull = chunk.pull(Request::up_to(max));
        chunk.decode();
        clock_ns = clock_ns.max(chunk.latest_clock_ns());
        let events = chunk.len();
        Ok((pull != Pull::Idle).then(|| {
            (
                wrap(Events {
                    chunk: Arc::new(chunk),
                    clock_ns,
                }),
                events,
                pull == Pull::End,
            )
        }))
    })
}

/// What running a batch gave. Messages share it, and it is delivered once.
#[derive(Clone)]
pub(super) struct Computed(pub Arc<Lock<(Outputs, Result<(), Error>)>>);

impl Computed {
    pub fn new(outputs: Outputs, ran: Result<(), Error>) -> Self {
        Self(Arc::new(Lock::new((outputs, ran))))
    }

    pub fn deliver(&self, job: &Job<'_>, chunk: &Chunk<'_>) -> Result<(), Error> {
        let (outputs, ran) = &mut *self.0.lock();
        job.deliver(chunk, outputs, std::mem::replace(ran, Ok(())))
    }
}
