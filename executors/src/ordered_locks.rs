//! Conservative ordering: each event queues for its hinted keys in input order, and runs when it
//! is at the front of every queue. Nothing is ever re-run.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use inorder_stm::drive::Chunk;
use inorder_stm::params::Param;
use inorder_stm::runtime::{AtomicU64, Cost, Lock, Signal, charge_many};
use inorder_stm::{Error, Hints, Job, Report, State};

use crate::outbox::{Outbox, Parcel};
use crate::workers::{
    BATCH, BatchSize, STRIPES, StripeUse, list_stripes, required_hints, run_team,
};
use crate::{Executor, Setup};

/// A worker runs its batch in order, so one blocked event holds up the rest. Keep batches short.
const BATCH_NS: u64 = 4_000;

pub(crate) struct OrderedLocks;

impl Executor for OrderedLocks {
    fn name(&self) -> &'static str {
        "ordered-locks"
    }

    fn help(&self) -> &'static str {
        "a lock for each hinted key, granted in event order"
    }

    fn preserves_order(&self) -> bool {
        true
    }

    fn params(&self) -> &'static [Param] {
        &[BATCH]
    }

    fn can_simulate(&self) -> bool {
        true
    }

    fn run(&self, job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
        let (queues, outbox) = (Queues::new(STRIPES), Outbox::new(job, setup.threads));
        let stop = || {
            queues.stop();
            outbox.close();
        };
        let report = run_team(job, setup, stop, |_, worker| {
            let (mut parcel, mut plan) = (outbox.new_parcel(), Plan::default());
            let mut size = BatchSize::new(setup, BATCH_NS);
            while parcel.chunk.fill(size.get()) {
                let Parcel { chunk, outputs } = &mut parcel;
                let planned = plan.prepare(chunk);
                queues.join(chunk.ticket(), &mut plan)?;
                let mut ran = Ok(());
                size.timing(chunk.len(), || {
                    plan.events()
                        .enumerate()
                        .try_for_each(|(index, (hints, places))| {
                            queues.await_front(places)?;
                            // After a failure the keys are still passed on, or later events would hang.
                            if ran.is_ok() {
                                let range = index..index + 1;
                                ran = chunk.run_shared(range, state, Some(hints), worker, outputs);
                            }
                            queues.leave(places);
                            Ok(())
                        })
                })?;
                parcel = outbox.send(parcel, ran.and(planned))?;
            }
            Ok(())
        })?;
        job.finish(state)?;
        Ok(report)
    }
}

/// One event's place in one stripe's queue.
struct Place {
    stripe: usize,
    writes: bool,
    /// How many must have left the queue before this event may run.
    after: u64,
}

/// A batch's hints and places.
#[derive(Default)]
struct Plan {
    hints: Vec<Hints>,
    places: Vec<Place>,
    /// Each event's stretch of `places`.
    spans: Vec<std::ops::Range<usize>>,
    stripes: Vec<StripeUse>,
}

impl Plan {
    /// Plans the events up to the first without hints.
    fn prepare(&mut self, chunk: &Chunk<'_>) -> Result<(), Error> {
        self.places.clear();
        self.spans.clear();
        (self.hints).resize_with(self.hints.len().max(chunk.len()), Hints::default);
        for (index, hints) in self.hints[..chunk.len()].iter_mut().enumerate() {
            required_hints(chunk, index, hints)?;
            list_stripes(hints, &mut self.stripes);
            let first = self.places.len();
            self.places.extend(self.stripes.iter().map(|used| Place {
                stripe: used.stripe(),
                writes: used.writes(),
                after: 0,
            }));
            self.spans.push(first..self.places.len());
        }
        Ok(())
    }

    fn events(&self) -> impl Iterator<Item = (&Hints, &[Place])> {
        let places = self.spans.iter().map(|span| &self.places[span.clone()]);
        self.hints.iter().zip(places)
    }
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

    /// Takes the plan's places, after all earlier batches have taken theirs.
    fn join(&self, ticket: u64, plan: &mut Plan) -> Result<(), Error> {
        let mut entrance =
            self.wait_for(|| Some(self.entrance.lock()).filter(|held| held.next_ticket == ticket))?;
        for place in &mut plan.places {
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
        charge_many(Cost::Validation, plan.places.len());
        entrance.next_ticket += 1;
        drop(entrance);
        self.changed.notify();
        Ok(())
    }

    fn await_front(&self, places: &[Place]) -> Result<(), Error> {
        charge_many(Cost::HandOver, places.len());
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
                let mut plan = Plan::default();
                plan.places.push(Place {
                    stripe: 0,
                    writes: true,
                    after: 0,
                });
                queues.join(ticket, &mut plan).unwrap();
                queues.await_front(&plan.places).unwrap();
                assert_eq!(cell.load(Relaxed), ticket);
                cell.store(ticket + 1, Relaxed);
                queues.leave(&plan.places);
            };
            let theirs = Arc::clone(&shared);
            let first = loom::thread::spawn(move || event(&theirs, 0));
            event(&shared, 1);
            first.join().unwrap();
        });
    }
}
