//! A parallel phase: what each worker does with the tasks that it gets.

use super::board::{Blocker, Board};
use super::desk::{Desk, Visit};
use super::model::Plan;
use super::parcel::{Hand, Parcel};
use super::previews::Previews;
use super::scheduler::{Scheduler, Task};
use super::tuner::{TIMED_ONE_IN, Tally};
use super::{Run, Settings};
use crate::access::{Outcome, Overlay, Seen};
use crate::error::Error;
use crate::hints::Hints;
use crate::job::{Job, Until};
use crate::runtime::{self, Activity};
use crate::state::{KeyRef, State};
use crate::stream::Pull;

/// Each report moves the tuner's memory to another core.
const CHUNKS_A_REPORT: u32 = 8;

type Boxed<'r> = Box<Parcel<'r>>;

pub(super) fn run(run: &mut Run<'_, '_>, plan: Plan, state: &State) -> Result<(), Error> {
    let workers = run.tuner.workers();
    let uses_hints = run.predictor.uses_hints();
    let board = (plan == Plan::Forwarding).then(|| Board::new(run.predictor, run.next_ticket));
    let scheduler = Scheduler::new(run.next_ticket, board);
    let crew = Crew {
        desk: Desk::new(workers, scheduler, &mut run.tuner),
        job: run.job,
        previews: &run.previews,
        settings: run.settings,
        state,
        plan,
        uses_hints,
    };
    let stop = || {
        crew.job.cancel();
        crew.desk.stop();
    };
    let hands = runtime::run_workers(workers, stop, |me| Member::new(&crew).work(me))?;
    let books = crew.desk.close();
    (run.ended, run.next_ticket) = (books.ended, books.scheduler.turn());
    if let Some(board) = books.scheduler.board {
        run.blame.merge(board.blame);
    }
    for hand in hands {
        run.report.merge(hand.worker.report);
        run.blame.merge(hand.blame);
    }
    Ok(())
}

struct Crew<'r, 'a> {
    desk: Desk<'r, Boxed<'r>>,
    job: &'r Job<'a>,
    state: &'r State,
    previews: &'r Previews,
    settings: Settings,
    plan: Plan,
    uses_hints: bool,
}

/// One worker. Each of its tasks ends at the desk, where it gets the next in the same visit.
struct Member<'c, 'r, 'a> {
    crew: &'c Crew<'r, 'a>,
    hand: Hand,
    hints: Hints,
    /// Kept here, where it stays in this core's cache.
    spare: Option<Boxed<'r>>,
    /// Not yet reported.
    tally: Tally,
    pulls: u32,
}

type AtDesk<'c, 'r> = Visit<'c, 'r, Boxed<'r>>;
type Done<'c, 'r> = Result<AtDesk<'c, 'r>, Error>;

impl<'c, 'r, 'a> Member<'c, 'r, 'a> {
    fn new(crew: &'c Crew<'r, 'a>) -> Self {
        Self {
            crew,
            hand: Hand::default(),
            hints: Hints::default(),
            spare: None,
            tally: Tally::default(),
            pulls: 0,
        }
    }

    fn work(mut self, me: usize) -> Result<Hand, Error> {
        let Crew { desk, job, .. } = self.crew;
        let mut visit = desk.visit();
        while let Some((task, size)) = desk.next_task(me, visit) {
            visit = match task {
                Task::Pull => self.pull(size)?,
                Task::Redo(parcel) => self.forward(parcel, false),
                Task::Commit(parcel) => self.commit(parcel)?,
                Task::Deliver(mut parcel) => {
                    parcel.deliver(job)?;
                    let mut visit = desk.visit();
                    visit.scheduler.delivered();
                    self.recycle(parcel, visit)
                }
            };
        }
        Ok(self.hand)
    }

    fn recycle(&mut self, parcel: Boxed<'r>, mut visit: AtDesk<'c, 'r>) -> AtDesk<'c, 'r> {
        match self.spare {
            None => self.spare = Some(parcel),
            Some(_) => visit.spare.push(parcel),
        }
        visit
    }

    fn pull(&mut self, size: usize) -> Done<'c, 'r> {
        let Crew {
            desk,
            job,
            state,
            previews,
            plan,
            ..
        } = self.crew;
        let mut parcel = (self.spare.take())
            .or_else(|| desk.visit().spare.pop())
            .unwrap_or_else(|| Parcel::new(job));
        let timed = self.pulls.is_multiple_of(TIMED_ONE_IN);
        self.pulls = self.pulls.wrapping_add(1);
        let clock = || if timed { runtime::now() } else { 0 };
        parcel.forget_attempts();
        let asked_at = clock();
        let pull = parcel.chunk.pull(previews.request(size));
        let pulled_at = clock();
        self.tally.pull_ns += pulled_at - asked_at;
        self.tally.timed_pulls += u32::from(timed);
        if pull != Pull::Ready {
            if pull == Pull::Early {
                previews.run(job, &mut parcel.chunk, state, &mut self.hand.worker);
            }
            let mut visit = desk.visit();
            visit.ended |= pull == Pull::End;
            visit.scheduler.pulled_nothing();
            return Ok(self.recycle(parcel, visit));
        }
        parcel.chunk.decode();
        previews.claim(&parcel.chunk, &mut parcel.previews);
        self.tally.stateless_ns += clock() - pulled_at;

        let ticket = parcel.chunk.ticket();
        if *plan != Plan::Pipeline && parcel.previews.is_empty() && !parcel.chunk.is_empty() {
            if *plan == Plan::Forwarding {
                return Ok(self.forward_first(parcel, timed));
            }
            self.speculate(&mut parcel, timed);
        }
        if desk.is_turn(ticket) {
            return self.commit_timed(parcel, timed && *plan == Plan::Chunks);
        }
        let mut visit = desk.visit();
        visit.scheduler.ready(ticket, parcel);
        Ok(visit)
    }

    /// Runs the chunk's events until its turn comes, after which they need no transaction.
    fn speculate(&mut self, parcel: &mut Parcel<'_>, timed: bool) {
        let Crew {
            desk,
            state,
            settings,
            ..
        } = self.crew;
        let ticket = parcel.chunk.ticket();
        let early = !desk.is_turn(ticket);
        if !early && settings.oldest_runs_in_place {
            return;
        }
        let start = timed.then(runtime::now);
        let into = (&mut parcel.transaction, &mut parcel.tentative);
        (parcel.chunk).speculate_until(
            Until(&desk.turn, ticket),
            state,
            &mut self.hand.worker,
            into,
        );
        let attempts = parcel.transaction.attempts();
        self.note_time(start, attempts);
        self.hand.worker.report.speculated += if early { attempts as u64 } else { 0 };
    }

    fn note_time(&mut self, start: Option<u64>, events: usize) {
        if let Some(start) = start {
            self.tally.operator_ns += runtime::now() - start;
            self.tally.timed_events += events as u32;
        }
    }

    fn commit(&mut self, parcel: Boxed<'r>) -> Done<'c, 'r> {
        self.commit_timed(parcel, false)
    }

    fn commit_timed(&mut self, mut parcel: Boxed<'r>, timed: bool) -> Done<'c, 'r> {
        let Crew {
            desk, job, state, ..
        } = self.crew;
        let (ticket, events) = (parcel.chunk.ticket(), parcel.chunk.len());
        let all_in_place = parcel.transaction.attempts() == 0 && parcel.previews.is_empty();
        let start = (timed && all_in_place).then(runtime::now);
        let aborts = parcel.commit(state, &mut self.hand) as u32;
        self.note_time(start, events);
        self.tally.add(Tally {
            chunks: 1,
            events: events as u32,
            aborts,
            ..Tally::default()
        });
        let tally = (self.tally.chunks >= CHUNKS_A_REPORT).then(|| std::mem::take(&mut self.tally));
        if !job.encodes() {
            parcel.deliver(job)?;
            let mut visit = desk.pass_turn(tally, aborts > 0);
            visit.scheduler.delivered();
            return Ok(self.recycle(parcel, visit));
        }
        // A failed chunk keeps the turn: no event may run on what it left half done.
        if parcel.failure.is_none() {
            desk.leave(desk.pass_turn(tally, aborts > 0));
        }
        job.encode(&mut parcel.committed);
        let mut visit = desk.visit();
        visit.scheduler.encoded(ticket, parcel);
        Ok(visit)
    }

    fn forward_first(&mut self, parcel: Boxed<'r>, timed: bool) -> AtDesk<'c, 'r> {
        let (desk, ticket) = (&self.crew.desk, parcel.chunk.ticket());
        self.hand.worker.report.speculated += u64::from(!desk.is_turn(ticket));
        if self.crew.uses_hints && parcel.chunk.hints(0, &mut self.hints) {
            let mut visit = desk.visit();
            let board = visit.scheduler.board.as_mut().expect(NO_BOARD);
            board.announce(ticket, self.hints.as_slice());
            if let Err(blocker) = board.begin(ticket) {
                visit.scheduler.blocked(ticket, parcel, blocker);
                return visit;
            }
        }
        self.forward(parcel, timed)
    }

    /// Makes an attempt through the board.
    fn forward(&mut self, mut parcel: Boxed<'r>, timed: bool) -> AtDesk<'c, 'r> {
        let Crew { desk, state, .. } = self.crew;
        let ticket = parcel.chunk.ticket();
        if parcel.transaction.attempts() > 0 {
            drop(parcel.chunk.span(Activity::Abort, &(0..1)));
            self.hand.worker.count_abort(parcel.transaction.effort(0));
            // An attempt that only met a wait has wasted little, and says nothing of the horizon.
            self.tally.aborts += u32::from(parcel.transaction.outcome(0) == Outcome::Finished);
            parcel.forget_attempts();
        }
        let mut view = BoardView {
            desk,
            ticket,
            blocker: None,
        };
        let start = timed.then(runtime::now);
        let into = (&mut parcel.transaction, &mut parcel.tentative);
        (parcel.chunk).speculate(0..1, state, Some(&mut view), &mut self.hand.worker, into);
        self.note_time(start.filter(|_| view.blocker.is_none()), 1);
        let mut visit = desk.visit();
        if let Some(blocker) = view.blocker {
            visit.scheduler.blocked(ticket, parcel, blocker);
        } else {
            let board = visit.scheduler.board.as_mut().expect(NO_BOARD);
            let settled = board.publish(ticket, &parcel.transaction);
            visit.scheduler.published(ticket, parcel, settled);
        }
        visit
    }
}

const NO_BOARD: &str = "a forwarding phase has a board";

struct BoardView<'c, 'r> {
    desk: &'c Desk<'r, Boxed<'r>>,
    ticket: u64,
    blocker: Option<Blocker>,
}

impl Overlay for BoardView<'_, '_> {
    fn read(&mut self, key: KeyRef<'_>) -> Seen {
        let mut visit = self.desk.visit();
        match (visit.scheduler.board.as_mut().expect(NO_BOARD)).read(self.ticket, key) {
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
