//! A phase of owners: each *lane* has some shards of the state, and runs their events in place.
//!
//! **Why the result is the sequential one.** An event touches only the key that it promised, or it
//! panics before the access. All events of a key go to one lane, which runs them in order. An event
//! with no key is a *barrier*: it runs alone, once every lane has come to it. So each event finds
//! its keys as all earlier events left them, and the merge restores the order of the outputs.

mod block;
mod board;
mod deal;

use std::sync::Arc;

use crossbeam_utils::CachePadded;

pub(super) use deal::{Deal, Ownership, Routes};

use super::Run;
use super::sample::Sample;
use super::tuner::Tuner;
use crate::access::Worker;
use crate::error::Error;
use crate::hints::Hints;
use crate::job::{Job, Reach};
use crate::owner::NO_OWNER;
use crate::runtime::{self, Lock, LockGuard, Signal, now};
use crate::state::{Lease, State};
use crate::stream::{Pull, Request};
use block::Block;
use board::{Board, Step, Task};

/// The tuner sees the keys of so many events of each block.
const SAMPLED_KEYS: usize = 256;
const UNSHARED: &str = "a lane lets go of a block before it reports";

struct Phase<'r, 'j, 'a, 's> {
    job: &'j Job<'a>,
    deal: Deal,
    lanes: usize,
    shards: Shards<'s>,
    desk: CachePadded<Lock<Desk<'r, 'j>>>,
    changed: CachePadded<Signal>,
}

enum Shards<'s> {
    /// By lane. Nobody waits for these locks: the board gives a lane to one worker at a time.
    Leased(Vec<CachePadded<Lock<Lease<'s>>>>),
    /// Accesses lock, and are checked against the hints of an event that promises no key.
    Hinted(&'s State),
}

struct Desk<'r, 'j> {
    board: Board<Arc<Block<'j>>>,
    spare: Vec<Arc<Block<'j>>>,
    tuner: &'r mut Tuner,
    /// Of the delivered events, those that a lane ran and those that ran alone.
    events: [u64; 2],
    ended: bool,
    stopped: bool,
    idle: usize,
}

#[derive(Default)]
struct Local {
    worker: Worker,
    hints: Hints,
}

pub(super) fn run(run: &mut Run<'_, '_>, state: &mut State) -> Result<(), Error> {
    let (deal, lanes, by_hints) = (
        run.tuner.deal(),
        run.tuner.workers(),
        run.tuner.routes_by_hints(),
    );
    let shards = match by_hints {
        true => Shards::Hinted(state),
        false => {
            let mut all = state.lease();
            let lease = |lane| Lock::new(all.split_off(shards_of(lane, &deal)));
            Shards::Leased((0..lanes).map(lease).map(CachePadded::new).collect())
        }
    };
    let desk = Desk {
        board: Board::new(lanes),
        spare: Vec::new(),
        tuner: &mut run.tuner,
        events: [0; 2],
        ended: false,
        stopped: false,
        idle: 0,
    };
    let phase = Phase {
        job: run.job,
        deal,
        lanes,
        shards,
        desk: CachePadded::new(Lock::new(desk)),
        changed: CachePadded::default(),
    };
    let stop = || {
        phase.job.cancel();
        phase.desk.lock().stopped = true;
        phase.changed.notify();
    };
    let workers = runtime::run_workers(lanes, stop, |me| phase.work(me))?;
    let Desk {
        board,
        events,
        ended,
        ..
    } = phase.desk.into_inner().into_inner();
    run.ended = ended;
    run.next_ticket += board.delivered();
    run.report.count("owned_events", events[0]);
    run.report.count("solo_events", events[1]);
    (workers.into_iter()).for_each(|worker| run.report.merge(worker.report));
    Ok(())
}

fn shards_of(lane: usize, deal: &Deal) -> u64 {
    let bits = deal
        .iter()
        .rev()
        .map(|&owner| u64::from(usize::from(owner) == lane));
    bits.fold(0, |shards, bit| shards << 1 | bit)
}

type AtDesk<'p, 'r, 'j> = LockGuard<'p, Desk<'r, 'j>>;

/// Each task ends at the desk, where the worker gets its next.
impl<'r, 'j> Phase<'r, 'j, '_, '_> {
    fn work(&self, me: usize) -> Result<Worker, Error> {
        let mut local = Local::default();
        let (mut desk, mut has_news) = (self.desk.lock(), false);
        loop {
            let is_closing = desk.ended || desk.tuner.phase_is_over();
            if desk.stopped || (is_closing && desk.board.is_drained()) {
                self.leave(desk, true);
                return Ok(local.worker);
            }
            let Some(task) = desk.board.next_task(me, !is_closing) else {
                // News for another lane is no task for this worker.
                if std::mem::take(&mut has_news) && desk.idle > 0 {
                    self.changed.notify();
                }
                // Read under the lock, so a wake-up that follows is not missed.
                let seen = self.changed.epoch();
                desk.idle += 1;
                drop(desk);
                self.changed.wait(seen);
                desk = self.desk.lock();
                desk.idle -= 1;
                continue;
            };
            let had_news = std::mem::replace(&mut has_news, true);
            desk = match task {
                Task::Pull => self.pull(desk, &mut local),
                Task::Share(lane, step, block) => {
                    let skips = desk.board.skips(step);
                    self.leave(desk, had_news);
                    let failed = !skips && self.run_share(lane, step, &block, &mut local);
                    drop(block);
                    let mut desk = self.desk.lock();
                    if failed {
                        desk.board.fail(step);
                    }
                    has_news = desk.board.ran_share(lane) || lane != me;
                    desk
                }
                Task::Barrier(step, block) => {
                    let skips = desk.board.skips((step.0, step.1 + 1));
                    self.leave(desk, had_news);
                    let failed = !skips && self.run_barrier(step, &block, &mut local.worker);
                    drop(block);
                    let mut desk = self.desk.lock();
                    if failed {
                        desk.board.fail(step);
                    }
                    desk.board.ran_barrier(step.0);
                    desk
                }
                Task::Merge(number, mut block) => {
                    self.leave(desk, had_news);
                    let own = Arc::get_mut(&mut block).expect(UNSHARED);
                    own.merge();
                    self.job.encode(own.merged.get_mut());
                    let mut desk = self.desk.lock();
                    desk.board.merged(number, block);
                    has_news = false;
                    desk
                }
                Task::Deliver(block) => {
                    self.leave(desk, had_news);
                    self.deliver(block)?
                }
            };
        }
    }

    /// Unlocks, and wakes those who wait if there may be a task for them.
    fn leave(&self, desk: AtDesk<'_, 'r, 'j>, has_news: bool) {
        let wakes = has_news && desk.idle > 0;
        drop(desk);
        if wakes {
            self.changed.notify();
        }
    }

    fn pull(&self, mut desk: AtDesk<'_, 'r, 'j>, local: &mut Local) -> AtDesk<'_, 'r, 'j> {
        let (size, least) = (desk.tuner.chunk_size(), desk.tuner.least_stretch());
        let spare = desk.spare.pop();
        // Its lane is anybody's from now on.
        self.leave(desk, true);
        let mut block = spare.unwrap_or_else(|| Arc::new(Block::new(self.job, self.lanes)));
        let own = Arc::get_mut(&mut block).expect(UNSHARED);
        let asked_at = now();
        let pull = own.chunk.pull(Request::up_to(size));
        own.pull_ns = now() - asked_at;
        let mut desk = self.desk.lock();
        desk.ended |= pull == Pull::End;
        let Some(number) = desk.board.pulled(pull == Pull::Ready) else {
            desk.spare.push(block);
            return desk;
        };
        self.leave(desk, true);
        own.chunk.decode();
        let by_hints = matches!(self.shards, Shards::Hinted(_));
        own.route(&self.deal, least, by_hints.then_some(&mut local.hints));
        let stretches = own.barriers.len() + 1;
        let mut desk = self.desk.lock();
        desk.board.routed(number, block, stretches);
        desk
    }

    /// Returns whether an event failed.
    fn run_share(
        &self,
        lane: usize,
        (_, stretch): Step,
        block: &Block<'_>,
        local: &mut Local,
    ) -> bool {
        let Local { worker, hints } = local;
        let (chunk, list) = (&block.chunk, block.list(lane, stretch));
        if list.is_empty() {
            return false;
        }
        runtime::note_buffer(list, false);
        let mut share = block.shares[lane].lock();
        let (outputs, start) = (&mut share.outputs, now());
        let ran = match &self.shards {
            Shards::Leased(leases) => chunk.run_leased(
                (0..chunk.len(), Some(list)),
                leases[lane].lock().reborrow(),
                worker,
                outputs,
            ),
            Shards::Hinted(state) => list.iter().try_for_each(|event| {
                let index = event.index as usize;
                let is_hinted = block.keys[index] == NO_OWNER && chunk.hints(index, hints);
                chunk.run_shared(
                    index..index + 1,
                    state,
                    is_hinted.then_some(hints),
                    worker,
                    outputs,
                )
            }),
        };
        share.run_ns += now() - start;
        share.failure = ran.err().map(|error| (chunk.index_at_fault(&error), error));
        share.failure.is_some()
    }

    fn run_barrier(&self, (_, stretch): Step, block: &Block<'_>, worker: &mut Worker) -> bool {
        let (chunk, range) = (&block.chunk, block.barriers[stretch].clone());
        let mut share = block.shares[self.lanes].lock();
        let (outputs, start) = (&mut share.outputs, now());
        let ran = match &self.shards {
            Shards::Hinted(state) => chunk.run_shared(range, state, None, worker, outputs),
            Shards::Leased(leases) => {
                let mut all = leases[0].lock().split_off(u64::MAX);
                (leases.iter()).for_each(|lease| all.join(lease.lock().split_off(u64::MAX)));
                let ran = chunk.run_in(range, None, Reach::Leased(all.reborrow()), worker, outputs);
                for (lane, lease) in leases.iter().enumerate() {
                    lease
                        .lock()
                        .join(all.split_off(shards_of(lane, &self.deal)));
                }
                ran
            }
        };
        share.run_ns += now() - start;
        share.failure = ran.err().map(|error| (chunk.index_at_fault(&error), error));
        share.failure.is_some()
    }

    fn deliver(&self, mut block: Arc<Block<'j>>) -> Result<AtDesk<'_, 'r, 'j>, Error> {
        let own = Arc::get_mut(&mut block).expect(UNSHARED);
        let failure = own.shares[self.lanes].get_mut().failure.take();
        let ran = failure.map_or(Ok(()), |(_, error)| Err(error));
        self.job.deliver(&own.chunk, own.merged.get_mut(), ran)?;
        let events = own.chunk.len();
        let alone: usize = own.barriers.iter().map(ExactSizeIterator::len).sum();
        let times = own
            .shares
            .iter_mut()
            .map(|share| std::mem::take(&mut share.get_mut().run_ns));
        let sample = Sample {
            chunks: 1,
            events: events as u32,
            timed_events: events as u32,
            operator_ns: times.sum(),
            timed_pulls: 1,
            pull_ns: own.pull_ns,
            ..Sample::default()
        };
        let mut desk = self.desk.lock();
        desk.events[0] += (events - alone) as u64;
        desk.events[1] += alone as u64;
        desk.tuner
            .observe_keys(&own.keys[..events.min(SAMPLED_KEYS)]);
        desk.tuner.observe_parallel(sample, now());
        desk.board.delivered_first();
        desk.spare.push(block);
        Ok(desk)
    }
}
