//! In the style of DORADD: Liu, Unal, Parkinson and Kogias, "Deterministic Parallel Execution in the
//! Era of Microsecond-Scale Computing", PPoPP 2025.
//!
//! One dispatcher turns hints into a graph of dependencies, in input order. Workers run the events
//! that wait for none, in place. There is no barrier, and no worker waits for a key.
//!
//! The dispatcher is a role, which a worker takes when ready events run short. A thread of its own
//! would leave only one of two threads to work.

mod graph;

use std::collections::VecDeque;
use std::sync::Arc;

use inorder_stm::drive::{Chunk, ChunkSizer, Worker};
use inorder_stm::runtime::{Lock, LockGuard, Signal, now};
use inorder_stm::{Error, Hints, Job, Promise, Report, Setup, State};

use crate::toolkit::{Precedence, Protocol, ReorderBuffer, Results, required_hints, run_team};
use graph::Graph;

inorder_stm::params! { PARAMS = [
    BATCH = integer("batch", "128", 1..=1 << 20, "the most events that are dispatched together; a batch never waits to fill"),
    IN_FLIGHT = integer("in_flight", "2048", 1..=1 << 20, "no batch is dispatched while this many events are in flight"),
] }

/// A worker takes ready events for about this long at a time, which hides the cost of taking them.
const TURN_NS: u64 = 20_000;

pub(crate) const PROTOCOL: Protocol = Protocol::new(
    "doradd",
    Promise::InputOrder,
    "in the style of DORADD: dispatches events into a dependency graph, and runs those that are ready",
    run,
)
.with_hints()
.with_params(PARAMS);

/// A batch, and the position of its first event.
type Batch<'j> = (Arc<Chunk<'j>>, u64);

struct Shared<'j, 'a> {
    graph: Graph,
    buffer: ReorderBuffer<'j, 'a>,
    /// Those with events in flight.
    batches: VecDeque<Batch<'j>>,
    /// `None` while a worker has the role, and once no more is to be dispatched.
    dispatcher: Option<Dispatcher>,
    ended: bool,
    stopped: bool,
}

#[derive(Default)]
struct Dispatcher {
    precedence: Precedence,
    edges: Vec<(u64, u64)>,
    /// Whether the source gave all that was last asked of it.
    has_backlog: bool,
    /// The worker that last had the role, and so has these tables in its cache.
    holder: usize,
    forgotten_before: u64,
}

struct Team<'j, 'a> {
    job: &'j Job<'a>,
    state: &'j State,
    threads: usize,
    batch: usize,
    most_in_flight: u64,
    shared: Lock<Shared<'j, 'a>>,
    changed: Signal,
}

type Held<'t, 'j, 'a> = LockGuard<'t, Shared<'j, 'a>>;

fn run(job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
    let team = Team {
        job,
        state,
        threads: setup.threads,
        batch: BATCH.get(&setup.params) as usize,
        most_in_flight: IN_FLIGHT.get(&setup.params),
        shared: Lock::new(Shared {
            graph: Graph::default(),
            buffer: ReorderBuffer::new(job),
            batches: VecDeque::new(),
            dispatcher: Some(Dispatcher::default()),
            ended: false,
            stopped: false,
        }),
        changed: Signal::default(),
    };
    let stop = || {
        team.shared.lock().stopped = true;
        team.changed.notify();
    };
    let report = run_team(job, setup, stop, |me, worker| team.work(me, worker))?;
    drop(team);
    job.finish(state)?;
    Ok(report)
}

/// What a worker keeps from one turn to the next.
struct Turn<'j> {
    size: ChunkSizer,
    events: Vec<u64>,
    batches: Vec<Batch<'j>>,
    hints: Hints,
}

impl<'j, 'a> Team<'j, 'a> {
    fn lock(&self) -> Held<'_, 'j, 'a> {
        self.shared.lock()
    }

    /// Every worker decides what to do under the lock, and whoever leaves work behind there says so.
    fn work(&self, me: usize, worker: &mut Worker) -> Result<(), Error> {
        let mut turn = Turn {
            size: ChunkSizer::new(TURN_NS),
            events: Vec::new(),
            batches: Vec::new(),
            hints: Hints::default(),
        };
        let mut shared = self.lock();
        while !shared.stopped {
            let (ready, has_room) = (shared.graph.ready.len(), self.has_room(&shared));
            // The source may block, so ready events are left behind only if others can take them.
            let is_due = |dispatcher: &mut Dispatcher| {
                let reserve = match dispatcher.has_backlog && dispatcher.holder == me {
                    true => 4 * (self.threads - 1),
                    false => 0,
                };
                has_room && ready <= reserve * turn.size.size()
            };
            if let Some(mut dispatcher) = shared.dispatcher.take_if(is_due) {
                dispatcher.holder = me;
                shared = self.dispatch(shared, dispatcher, &mut turn.hints);
            } else if ready > 0 {
                shared = self.take_turn(shared, &mut turn, worker);
            } else if shared.ended && shared.graph.in_flight().is_empty() {
                self.changed.notify();
                return Ok(());
            } else {
                let seen = self.changed.epoch();
                drop(shared);
                self.changed.wait(seen);
                shared = self.lock();
                continue;
            }
            (shared.buffer.deliver()).inspect_err(|_| shared.stopped = true)?;
        }
        Err(Error::Cancelled)
    }

    fn has_room(&self, shared: &Shared<'_, '_>) -> bool {
        let in_flight = shared.graph.in_flight();
        in_flight.end - in_flight.start < self.most_in_flight
    }

    fn leave(&self, shared: Held<'_, 'j, 'a>) {
        let has_work =
            !shared.graph.ready.is_empty() || shared.dispatcher.is_some() && self.has_room(&shared);
        drop(shared);
        if has_work {
            self.changed.notify();
        }
    }

    fn dispatch(
        &self,
        mut shared: Held<'_, 'j, 'a>,
        mut dispatcher: Dispatcher,
        hints: &mut Hints,
    ) -> Held<'_, 'j, 'a> {
        let (in_flight, (mut chunk, merged)) = (shared.graph.in_flight(), shared.buffer.spare());
        self.leave(shared);
        if !Arc::get_mut(&mut chunk).is_some_and(|chunk| chunk.fill(self.batch)) {
            let mut shared = self.lock();
            shared.ended = true;
            return shared;
        }
        let hinted = dispatcher.link(&chunk, &in_flight, hints);
        dispatcher.has_backlog = chunk.len() >= self.batch;

        let mut shared = self.lock();
        shared.buffer.push(Arc::clone(&chunk), merged);
        let count = hinted
            .as_ref()
            .err()
            .map_or(chunk.len(), |&(index, _)| index);
        shared.graph.extend(count, &dispatcher.edges);
        while (shared.batches)
            .pop_front_if(|(old, first)| *first + old.len() as u64 <= in_flight.start)
            .is_some()
        {}
        shared.batches.push_back((chunk, in_flight.end));
        match hinted {
            Ok(()) => shared.dispatcher = Some(dispatcher),
            Err((_, error)) => {
                let mut results = Results::new(self.job);
                results.fail(in_flight.end + count as u64, error);
                shared.buffer.settle(results);
            }
        }
        shared
    }

    fn take_turn(
        &self,
        mut shared: Held<'_, 'j, 'a>,
        turn: &mut Turn<'j>,
        worker: &mut Worker,
    ) -> Held<'_, 'j, 'a> {
        let (
            ready,
            Turn {
                events,
                batches,
                hints,
                size,
            },
        ) = (&mut shared.graph.ready, turn);
        events.extend(ready.drain(..ready.len().div_ceil(self.threads).min(size.size())));
        events.sort_unstable();
        for &event in &*events {
            if (batches.last()).is_none_or(|(chunk, first)| event >= first + chunk.len() as u64) {
                let after = shared.batches.partition_point(|&(_, first)| first <= event);
                batches.push(shared.batches[after - 1].clone());
            }
        }
        self.leave(shared);

        let (mut results, start_ns, taken) = (Results::new(self.job), now(), events.len());
        // An event that fails never finishes, so that none runs which depends on it.
        events.retain(|&event| {
            let (chunk, first) =
                &batches[batches.partition_point(|&(_, first)| first <= event) - 1];
            let (index, mut finished) = ((event - first) as usize, false);
            // Asking again is cheaper than fetching them from the dispatcher's core.
            chunk.hints(index, hints);
            results.run(event, |outputs| {
                (chunk.run_shared(index..index + 1, self.state, Some(hints), worker, outputs))
                    .inspect(|()| finished = true)
            });
            finished
        });
        size.observe(taken, now() - start_ns);
        batches.clear();

        let mut shared = self.lock();
        shared.buffer.settle(results);
        events
            .drain(..)
            .for_each(|event| shared.graph.finish(event));
        shared
    }
}

impl Dispatcher {
    /// Finds the edges into a batch, as far as its events have hints.
    fn link(
        &mut self,
        chunk: &Chunk<'_>,
        in_flight: &std::ops::Range<u64>,
        hints: &mut Hints,
    ) -> Result<(), (usize, Error)> {
        // Forgetting passes over all that is remembered, so it waits until half can go.
        if in_flight.start - self.forgotten_before > 256 + in_flight.end - in_flight.start {
            self.precedence.forget_before(in_flight.start);
            self.forgotten_before = in_flight.start;
        }
        self.edges.clear();
        for (index, event) in (0..chunk.len()).zip(in_flight.end..) {
            required_hints(chunk, index, hints).map_err(|error| (index, error))?;
            for hint in hints.as_slice() {
                let follows = |earlier| self.edges.push((earlier, event));
                (self.precedence).add(event, (hint.location, hint.writes), follows);
            }
        }
        Ok(())
    }
}
