//! A phase of speculation, or a pipeline: what each worker does with the tasks that it gets.

use crossbeam_utils::CachePadded;

use super::dispatcher::{Dispatcher, Locked, Supplies};
use super::in_flight::{InFlight, Local};
use super::model::Strategy;
use super::predictor::Need;
use super::previews::Previews;
use super::sample::Sample;
use super::scheduler::{Scheduler, Task};
use super::tuner::TIMED_ONE_IN;
use super::version_table::{Blocker, Footprint, StaleReads, VersionTable};
use super::{Run, Settings};
use crate::access::{Outcome, Overlay, Seen};
use crate::error::Error;
use crate::hints::Hints;
use crate::job::{Job, Until};
use crate::runtime::{self, Activity};
use crate::state::{KeyRef, State};
use crate::stream::Pull;

/// Each report moves the tuner's memory to another core, so a worker makes one only after so many
/// chunks.
const CHUNKS_A_REPORT: u32 = 8;

type Flight<'r> = Box<InFlight<'r>>;

pub(super) fn run(run: &mut Run<'_, '_>, strategy: Strategy, state: &State) -> Result<(), Error> {
    let workers = run.tuner.workers();
    let throttled =
        strategy == Strategy::Chunks && run.settings.throttles && run.settings.chunk == Some(1);
    let uses_hints = (strategy == Strategy::Forwarding || throttled)
        && run.versions.begin_phase(run.settings.threads);
    let phase = Phase {
        dispatcher: Dispatcher::new(workers, Scheduler::new(run.next_ticket), &mut run.tuner),
        versions: &run.versions,
        job: run.job,
        previews: &run.previews,
        settings: run.settings,
        state,
        strategy,
        throttled,
        need: CachePadded::default(),
        uses_hints,
    };
    let stop = || {
        phase.job.cancel();
        phase.dispatcher.stop();
    };
    let locals = runtime::run_workers(workers, stop, |me| PhaseWorker::new(&phase, me).work())?;
    let queue = phase.dispatcher.close();
    run.ended = queue.ended;
    run.next_ticket = queue.scheduler.turn();
    for local in locals {
        run.report.merge(local.worker.report);
        run.abort_keys.merge(local.abort_keys);
        run.report.count("held_back", local.held_back);
        let is_piped = strategy == Strategy::Pipeline;
        run.report.count(
            if is_piped {
                "pipelined_events"
            } else {
                "speculative_events"
            },
            local.events,
        );
    }
    Ok(())
}

/// What the workers share.
struct Phase<'r, 'a, 'p> {
    dispatcher: Dispatcher<'r, Flight<'r>>,
    versions: &'r VersionTable<'p>,
    job: &'r Job<'a>,
    state: &'r State,
    previews: &'r Previews,
    settings: Settings,
    strategy: Strategy,
    /// Events go through the version table, but publish no write. So all that they find there is
    /// what the predictor expects, and they wait for its commit.
    throttled: bool,
    need: CachePadded<Need>,
    uses_hints: bool,
}

/// One worker. Each of its tasks ends with the dispatcher locked, where it gets the next.
struct PhaseWorker<'c, 'r, 'a, 'p> {
    phase: &'c Phase<'r, 'a, 'p>,
    me: usize,
    local: Local,
    hints: Hints,
    supplies: Supplies<Flight<'r>>,
    /// Not yet reported.
    stale: StaleReads,
    sample: Sample,
    pulls: u32,
}

type Queue<'c, 'r> = Locked<'c, 'r, Flight<'r>>;

impl<'c, 'r, 'a, 'p> PhaseWorker<'c, 'r, 'a, 'p> {
    fn new(phase: &'c Phase<'r, 'a, 'p>, me: usize) -> Self {
        Self {
            phase,
            me,
            local: Local::default(),
            hints: Hints::default(),
            supplies: Supplies {
                spare: None,
                followers: Vec::new(),
                chunk_size: 1,
                turn: 0,
            },
            stale: Vec::new(),
            sample: Sample::default(),
            pulls: 0,
        }
    }

    fn work(mut self) -> Result<Local, Error> {
        let Phase {
            dispatcher, job, ..
        } = self.phase;
        // Longer chunks share the cost of the lock among their events already.
        let single = |flight: &Flight<'_>| flight.chunk.len() == 1 && !job.encodes();
        let mut queue = dispatcher.lock();
        while let Some(task) = dispatcher.next_task(self.me, queue, &mut self.supplies, single) {
            queue = match task {
                Task::Pull => self.pull()?,
                Task::Redo(flight) => self.redo(flight),
                Task::Commit(flight) => self.commit(flight, false)?,
                Task::Deliver(mut flight) => {
                    flight.deliver(job)?;
                    let mut queue = dispatcher.lock();
                    queue.scheduler.delivered();
                    self.recycle(flight, &mut queue);
                    queue
                }
            };
        }
        Ok(self.local)
    }

    fn recycle(&mut self, flight: Flight<'r>, queue: &mut Queue<'c, 'r>) {
        match self.supplies.spare {
            None => self.supplies.spare = Some(flight),
            Some(_) => queue.spare.push(flight),
        }
    }

    fn pull(&mut self) -> Result<Queue<'c, 'r>, Error> {
        let Phase {
            dispatcher,
            job,
            state,
            previews,
            strategy,
            ..
        } = self.phase;
        let mut flight = (self.supplies.spare.take()).unwrap_or_else(|| InFlight::new(job));
        let timed = self.pulls.is_multiple_of(TIMED_ONE_IN);
        self.pulls = self.pulls.wrapping_add(1);
        let clock = || if timed { runtime::now() } else { 0 };
        flight.forget_attempts();
        // Before the pull, so that nobody waits for this chunk meanwhile.
        self.phase.versions.forget(&mut flight.footprint);
        let asked_at = clock();
        let pull = flight
            .chunk
            .pull(previews.request(self.supplies.chunk_size));
        let pulled_at = clock();
        self.sample.pull_ns += pulled_at - asked_at;
        self.sample.timed_pulls += u32::from(timed);
        if pull != Pull::Ready {
            if pull == Pull::Early {
                previews.run(job, &mut flight.chunk, state, &mut self.local.worker);
            }
            let mut queue = dispatcher.lock();
            queue.ended |= pull == Pull::End;
            queue.scheduler.pulled_nothing();
            self.recycle(flight, &mut queue);
            return Ok(queue);
        }
        flight.chunk.decode();
        previews.claim(&flight.chunk, &mut flight.previews);
        self.sample.stateless_ns += clock() - pulled_at;

        let ticket = flight.chunk.ticket();
        flight.lead = 0;
        runtime::note_buffer(&*flight, true);
        if flight.previews.is_empty() && !flight.chunk.is_empty() {
            match strategy {
                _ if self.phase.throttled && self.phase.need.is_felt() => {
                    return Ok(self.forward_first(flight, timed));
                }
                Strategy::Forwarding => return Ok(self.forward_first(flight, timed)),
                Strategy::Chunks => self.speculate(&mut flight, timed),
                _ => {}
            }
        }
        if dispatcher.turn() == ticket {
            return self.commit(flight, timed && *strategy == Strategy::Chunks);
        }
        let mut queue = dispatcher.lock();
        queue.scheduler.ready(ticket, flight);
        Ok(queue)
    }

    /// Runs the chunk's events until its turn comes, after which they need no transaction.
    fn speculate(&mut self, flight: &mut InFlight<'_>, timed: bool) {
        let Phase {
            dispatcher,
            state,
            settings,
            ..
        } = self.phase;
        let ticket = flight.chunk.ticket();
        flight.lead = ticket - dispatcher.turn();
        let early = flight.lead > 0;
        if !early && settings.oldest_runs_in_place {
            return;
        }
        let start = timed.then(runtime::now);
        let until = Until(&dispatcher.turn, ticket);
        let into = (&mut flight.transaction, &mut flight.tentative);
        (flight.chunk).speculate_until(until, state, &mut self.local.worker, into);
        let attempts = flight.transaction.attempts();
        self.note_time(start, attempts);
        self.local.worker.report.speculated += if early { attempts as u64 } else { 0 };
    }

    fn note_time(&mut self, start: Option<u64>, events: usize) {
        if let Some(start) = start {
            self.sample.operator_ns += runtime::now() - start;
            self.sample.timed_events += events as u32;
        }
    }

    fn note_commit(&mut self, flight: &InFlight<'_>, aborts: usize) {
        let events = flight.chunk.len();
        if self.phase.throttled {
            self.phase.need.note_commit(flight.chunk.ticket(), aborts);
        }
        self.local.events += events as u64;
        self.sample.chunks += 1;
        self.sample.events += events as u32;
        self.sample.aborts += aborts as u32;
        self.sample.leads += flight.lead * events as u64;
    }

    /// It must be this chunk's turn.
    fn commit(&mut self, mut flight: Flight<'r>, timed: bool) -> Result<Queue<'c, 'r>, Error> {
        let Phase {
            dispatcher,
            versions,
            job,
            state,
            ..
        } = self.phase;
        runtime::note_buffer(&*flight, true);
        let all_in_place = flight.transaction.attempts() == 0 && flight.previews.is_empty();
        let start = (timed && all_in_place).then(runtime::now);
        let aborts = flight.commit(state, &mut self.local);
        self.note_time(start, flight.chunk.len());
        self.note_commit(&flight, aborts);
        if aborts > 0 {
            versions.withdraw(&mut flight.footprint, &mut self.stale);
            if let Some(location) = self.local.culprit.filter(|_| self.phase.throttled) {
                versions.note_conflict(location);
            }
        }
        if job.encodes() {
            // A failed chunk keeps the turn: no event may run on what it left half done.
            if flight.failure.is_none() {
                dispatcher.unlock(self.pass_turn(1));
            }
            job.encode(&mut flight.committed);
            let mut queue = dispatcher.lock();
            queue.scheduler.encoded(flight.chunk.ticket(), flight);
            return Ok(queue);
        }
        flight.deliver(job)?;

        let mut followers = std::mem::take(&mut self.supplies.followers);
        let followed = self.commit_followers(&mut followers)?;
        let mut queue = self.pass_turn(1 + followed);
        let mut rest = followers.drain(..);
        for done in std::iter::once(flight).chain(rest.by_ref().take(followed)) {
            queue.scheduler.delivered();
            self.recycle(done, &mut queue);
        }
        rest.for_each(|flight| queue.scheduler.give_back(flight.chunk.ticket(), flight));
        self.supplies.followers = followers;
        Ok(queue)
    }

    /// Commits and delivers chunks for as long as none has to run, and returns how many. One that
    /// has to would keep the room of those before it from workers that could use it meanwhile.
    fn commit_followers(&mut self, followers: &mut [Flight<'r>]) -> Result<usize, Error> {
        let Phase { job, state, .. } = self.phase;
        for (done, flight) in followers.iter_mut().enumerate() {
            runtime::note_buffer(&**flight, true);
            if !flight.commit_if_it_stands(state, &mut self.local) {
                return Ok(done);
            }
            self.note_commit(flight, 0);
            flight.deliver(job)?;
        }
        Ok(followers.len())
    }

    fn pass_turn(&mut self, commits: usize) -> Queue<'c, 'r> {
        let sample =
            (self.sample.chunks >= CHUNKS_A_REPORT).then(|| std::mem::take(&mut self.sample));
        let mut queue = self.phase.dispatcher.pass_turn(commits, sample);
        self.report_stale(&mut queue);
        queue
    }

    fn report_stale(&mut self, queue: &mut Queue<'c, 'r>) {
        for (ticket, location) in self.stale.drain(..) {
            queue.scheduler.invalidate(ticket);
            self.local.abort_keys.add(location, 1);
        }
    }

    fn forward_first(&mut self, mut flight: Flight<'r>, timed: bool) -> Queue<'c, 'r> {
        let Phase {
            dispatcher,
            versions,
            uses_hints,
            ..
        } = self.phase;
        let ticket = flight.chunk.ticket();
        flight.lead = ticket - dispatcher.turn();
        self.local.worker.report.speculated += u64::from(flight.lead > 0);
        flight.footprint.ticket = ticket;
        if *uses_hints && flight.chunk.hints(0, &mut self.hints) {
            let blocker = versions.announce(
                &mut flight.footprint,
                self.hints.as_slice(),
                self.supplies.turn,
            );
            if blocker.is_some() {
                return self.report_attempt(flight, blocker);
            }
        }
        self.forward(flight, timed)
    }

    fn redo(&mut self, mut flight: Flight<'r>) -> Queue<'c, 'r> {
        let Phase {
            dispatcher,
            versions,
            ..
        } = self.phase;
        runtime::note_buffer(&*flight, true);
        if flight.transaction.attempts() > 0 {
            drop(flight.chunk.span(Activity::Abort, &(0..1)));
            self.local.abort(&flight.transaction, 0, None);
            // An attempt that only met a wait has wasted little, and says nothing of the horizon.
            self.sample.aborts += u32::from(flight.transaction.outcome(0) == Outcome::Finished);
            flight.forget_attempts();
        }
        let blocker = versions.retract(&mut flight.footprint, self.supplies.turn, &mut self.stale);
        if blocker.is_some() {
            return self.report_attempt(flight, blocker);
        }
        if !self.stale.is_empty() {
            // At once, so that they in turn retract their writes before more events read them.
            let mut queue = dispatcher.lock();
            self.report_stale(&mut queue);
            dispatcher.unlock(queue);
        }
        self.forward(flight, false)
    }

    /// Makes an attempt that reads through the version table.
    fn forward(&mut self, mut flight: Flight<'r>, timed: bool) -> Queue<'c, 'r> {
        let Phase {
            versions, state, ..
        } = self.phase;
        let InFlight {
            chunk,
            transaction,
            tentative,
            footprint,
            ..
        } = &mut *flight;
        let mut view = View {
            versions,
            footprint,
            turn: self.supplies.turn,
            blocker: None,
        };
        let start = timed.then(runtime::now);
        chunk.speculate(
            0..1,
            state,
            Some(&mut view),
            &mut self.local.worker,
            (transaction, tentative),
        );
        let blocker = view.blocker;
        if blocker.is_none() {
            self.note_time(start, 1);
            match self.phase.throttled {
                true => versions.note_attempt(footprint, transaction),
                false => versions.publish(footprint, transaction, &mut self.stale),
            }
        }
        self.report_attempt(flight, blocker)
    }

    fn report_attempt(&mut self, flight: Flight<'r>, blocker: Option<Blocker>) -> Queue<'c, 'r> {
        let ticket = flight.chunk.ticket();
        self.local.held_back += u64::from(blocker.is_some());
        if self.phase.throttled && blocker.is_some() {
            self.phase.need.note_conflict();
        }
        let mut queue = self.phase.dispatcher.lock();
        self.report_stale(&mut queue);
        match blocker {
            Some(blocker) => queue.scheduler.blocked(ticket, flight, blocker),
            None if self.phase.throttled => queue.scheduler.ready(ticket, flight),
            None => queue.scheduler.attempted(ticket, flight),
        }
        queue
    }
}

/// The version table as one attempt sees it.
struct View<'v, 'p> {
    versions: &'v VersionTable<'p>,
    footprint: &'v mut Footprint,
    turn: u64,
    blocker: Option<Blocker>,
}

impl Overlay for View<'_, '_> {
    fn read(&mut self, key: KeyRef<'_>) -> Seen {
        match self.versions.read(self.footprint, key, self.turn) {
            Ok(version) => version.map_or(Seen::State, Seen::Version),
            Err(blocker) => {
                self.blocker = Some(blocker);
                Seen::Interrupt
            }
        }
    }

    /// The event then runs in place, in its turn.
    fn may_continue(&mut self) -> bool {
        false
    }

    fn defers_adds(&self) -> bool {
        true
    }
}
