//! Conservative ordering: each event queues for its hinted keys in input order, and runs when it
//! is at the front of every queue. Nothing is ever re-run.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use inorder_stm::runtime::{AtomicU64, Lock, Signal};
use inorder_stm::{Error, Job, Promise, Report, Setup, State};

use crate::batches::{BATCH, BatchSize};
use crate::stripes::{LockSets, STRIPES};
use crate::toolkit::{Protocol, ReorderBuffer, run_team};

/// A worker runs its batch in order, so one blocked event holds up the rest. Keep batches short.
const BATCH_NS: u64 = 4_000;
/// How many batches, for each worker, may be done before their turn to be delivered.
const REACH: u64 = 8;

pub(crate) const PROTOCOL: Protocol = Protocol::new(
    "ordered-locks",
    Promise::InputOrder,
    "a lock for each hinted key, granted in event order",
    run,
)
.with_hints()
.with_params(&[BATCH.param]);

fn run(job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
    let queues = Queues::new(STRIPES);
    // `None` once the run has failed.
    let (buffer, delivered) = (Lock::new(Some(ReorderBuffer::new(job))), Signal::default());
    let stop = || {
        queues.stop();
        *buffer.lock() = None;
        delivered.notify();
    };
    let report = run_team(job, setup, stop, |_, worker| {
        let (mut batch, mut outputs) = (Arc::new(job.chunk()), job.outputs());
        let (mut sets, mut places) = (LockSets::default(), Vec::new());
        let mut size = BatchSize::new(setup, BATCH_NS);
        while Arc::get_mut(&mut batch).is_some_and(|chunk| chunk.fill(size.get())) {
            let chunk = &*batch;
            let prepared = sets.prepare(chunk);
            places.clear();
            places.extend(sets.uses.iter().map(|used| Place {
                stripe: used.stripe(),
                writes: used.writes(),
                after: 0,
            }));
            queues.join(chunk.ticket(), &mut places)?;
            let mut ran = Ok(());
            size.timing(chunk.len(), || {
                sets.events().try_for_each(|(index, hints, span)| {
                    let places = &places[span];
                    queues.await_front(places)?;
                    // After a failure the keys are still passed on, or later events would hang.
                    if ran.is_ok() {
                        let range = index..index + 1;
                        ran = chunk.run_shared(range, state, Some(hints), worker, &mut outputs);
                    }
                    queues.leave(places);
                    Ok(())
                })
            })?;
            job.encode(&mut outputs);
            let ticket = chunk.ticket();
            let has_room = |buffer: &ReorderBuffer<'_, '_>| {
                ticket < buffer.delivered() + REACH * setup.threads as u64
            };
            let mut held = delivered
                .wait_for(|| Some(buffer.lock()).filter(|held| held.as_ref().is_none_or(has_room)));
            let buffer = held.as_mut().ok_or(Error::Cancelled)?;
            buffer.hand_in(batch, outputs, ran.and(prepared))?;
            (batch, outputs) = buffer.spare();
            if buffer.delivered() > ticket {
                delivered.notify();
            }
        }
        Ok(())
    })?;
    job.finish(state)?;
    Ok(report)
}

/// One event's place in one stripe's queue.
struct Place {
    stripe: usize,
    writes: bool,
    /// How many must have left the queue before this event may run.
    after: u64,
}

struct Queues {
    entrance: Lock<Entrance>,
    /// By stripe, how many events have left. Release on leaving and acquire on looking order the
    /// events' accesses to the state.
    left: Vec<AtomicU64>,
    stopped: AtomicU64,
    changed: Signal,
}

struct Entrance {
    next_ticket: u64,
    stripes: Vec<Joined>,
}

#[derive(Clone, Default)]
struct Joined {
    all: u64,
    up_to_last_writer: u64,
}

impl Queues {
    fn new(stripes: usize) -> Self {
        Self {
            entrance: Lock::new(Entrance {
                next_ticket: 0,
                stripes: vec![Joined::default(); stripes],
            }),
            left: (0..stripes).map(|_| AtomicU64::new(0)).collect(),
            stopped: AtomicU64::new(0),
            changed: Signal::default(),
        }
    }

    fn wait_for<T>(&self, mut ready: impl FnMut() -> Option<T>) -> Result<T, Error> {
        // The signal's line is busy, so it is not touched unless there is a wait.
        ready().map(Ok).unwrap_or_else(|| {
            self.changed.wait_for(|| match self.stopped.load(Relaxed) {
                0 => ready().map(Ok),
                _ => Some(Err(Error::Cancelled)),
            })
        })
    }

    /// Takes a batch's places, after all earlier batches have taken theirs.
    fn join(&self, ticket: u64, places: &mut [Place]) -> Result<(), Error> {
        let mut entrance =
            self.wait_for(|| Some(self.entrance.lock()).filter(|held| held.next_ticket == ticket))?;
        for place in &mut *places {
            let joined = &mut entrance.stripes[place.stripe];
            // Readers in a row run together. No later writer can leave before they all have.
            place.after = if place.writes {
                joined.all
            } else {
                joined.up_to_last_writer
            };
            joined.all += 1;
            if place.writes {
                joined.up_to_last_writer = joined.all;
            }
        }
        entrance.next_ticket += 1;
        drop(entrance);
        self.changed.notify();
        Ok(())
    }

    fn await_front(&self, places: &[Place]) -> Result<(), Error> {
        let at_front = |place: &Place| self.left[place.stripe].load(Acquire) >= place.after;
        self.wait_for(|| places.iter().all(at_front).then_some(()))
    }

    fn leave(&self, places: &[Place]) {
        for place in places {
            self.left[place.stripe].fetch_add(1, Release);
        }
        self.changed.notify();
    }

    fn stop(&self) {
        // Relaxed: the notification publishes it.
        self.stopped.store(1, Relaxed);
        self.changed.notify();
    }
}

#[cfg(all(test, loom))]
mod models {
    use loom::sync::Arc;

    use super::*;

    #[test]
    fn an_event_at_the_front_sees_the_write_of_the_one_before() {
        loom::model(|| {
            let shared = Arc::new((Queues::new(1), AtomicU64::new(0)));
            let event = |(queues, cell): &(Queues, AtomicU64), ticket| {
                let mut places = [Place {
                    stripe: 0,
                    writes: true,
                    after: 0,
                }];
                queues.join(ticket, &mut places).unwrap();
                queues.await_front(&places).unwrap();
                assert_eq!(cell.load(Relaxed), ticket);
                cell.store(ticket + 1, Relaxed);
                queues.leave(&places);
            };
            let theirs = Arc::clone(&shared);
            let first = loom::thread::spawn(move || event(&theirs, 0));
            event(&shared, 1);
            first.join().unwrap();
        });
    }
}
