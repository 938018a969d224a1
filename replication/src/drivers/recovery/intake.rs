//! The two ways in which input reaches a working process.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use inorder_stm::drive::{Chunk, ChunkSizer};
use inorder_stm::runtime::{Lock, now};
use inorder_stm::{Error, Job, Report, State};

use super::ends::Ends;
use crate::protocol::active::replica::Replica;
use crate::protocol::batch::Computed;
use crate::protocol::engine::Engine;
use crate::storage::{Input, Position, Result};

/// The most packets that wait to be run, and the most that are guessed.
const QUEUED: usize = 64;
/// An idle process looks at its lease this often.
const IDLE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Advance {
    More,
    Ended,
    /// It can go on only from a checkpoint that covers so many inputs.
    Trimmed {
        needed: u64,
    },
}

impl Advance {
    fn after(has_ended: bool) -> Self {
        if has_ended { Self::Ended } else { Self::More }
    }
}

pub(super) trait Intake {
    /// Runs some input, and returns not long after the deadline.
    fn advance(&mut self, deadline_ns: u64) -> Result<Advance>;
    fn position(&self) -> Position;
    /// The state at that position.
    fn state(&mut self) -> &mut State;
    /// Makes the end-of-stream call.
    fn finish(&mut self) -> Result<Report, Error>;
}

/// The engine pulls from the job's source itself, so parsing and formatting stay parallel.
pub(super) struct OwnSource<'j, 's> {
    ends: &'j Ends<'s>,
    job: &'j Job<'j>,
    engine: Arc<Engine>,
    state: State,
    events: u64,
    report: Report,
}

impl<'j, 's> OwnSource<'j, 's> {
    /// Reads the earlier events again without running them. That rebuilds the source's own state,
    /// such as its counts and its reordering, and the job's clock.
    pub fn after(
        ends: &'j Ends<'s>,
        job: &'j Job<'j>,
        engine: Arc<Engine>,
        state: State,
        from: Position,
    ) -> Result<Self> {
        let (mut chunk, mut none) = (job.chunk(), job.outputs());
        let mut events = 0;
        while events < from.inputs
            && chunk.fill((from.inputs - events).min(ChunkSizer::MAX as u64) as usize)
        {
            events += chunk.len() as u64;
            job.deliver(&chunk, &mut none, Ok(()))
                .map_err(|error| ends.blame(error))?;
        }
        if events != from.inputs {
            let after = from.inputs;
            let cause = format!("it is after {after} events, and the input gave {events}");
            return Err(ends.blame(Error::Checkpoint(cause)));
        }
        ends.output.lock().streaming = true;
        Ok(Self {
            ends,
            job,
            engine,
            state,
            events,
            report: Report::default(),
        })
    }
}

impl Intake for OwnSource<'_, '_> {
    fn advance(&mut self, deadline_ns: u64) -> Result<Advance> {
        // One pull at least, so that no interval is too short to make progress.
        let first = Lock::new(true);
        let go_on = || now() < deadline_ns || std::mem::take(&mut *first.lock());
        let ran = (self.job).run_while(&go_on, |part| self.engine.run(part, &mut self.state));
        let ran = ran.map_err(|error| self.ends.blame(error))?;
        self.events += ran.events;
        self.report.merge(ran.report);
        Ok(Advance::after(ran.ended))
    }

    fn position(&self) -> Position {
        Position::new(self.events, 0)
    }

    fn state(&mut self) -> &mut State {
        &mut self.state
    }

    fn finish(&mut self) -> Result<Report, Error> {
        self.job.finish(&mut self.state)?;
        Ok(std::mem::take(&mut self.report))
    }
}

/// The store hands out packets, in an optimistic order and in the final one.
pub(super) struct Packets<'j, 's> {
    ends: &'j Ends<'s>,
    job: &'j Job<'j>,
    replica: Replica<'j>,
    position: Position,
    guesses: BTreeMap<u64, (Vec<u8>, Arc<Chunk<'j>>)>,
    /// The latest clock of each packet that is ordered and has not taken effect.
    clocks: VecDeque<u64>,
    busy: bool,
    ended: bool,
}

/// The replica's names for chunks. A final packet is named as guessed only if its bytes are the
/// guess's, so work on a guess is never kept for other events.
const GUESSED: u64 = 1;
const UNFORESEEN: u64 = 0;

impl<'j, 's> Packets<'j, 's> {
    pub fn new(
        ends: &'j Ends<'s>,
        job: &'j Job<'j>,
        engine: Arc<Engine>,
        state: State,
        position: Position,
    ) -> Self {
        Self {
            ends,
            job,
            replica: Replica::new(engine, job, state, position.inputs),
            position,
            guesses: BTreeMap::new(),
            clocks: VecDeque::new(),
            busy: true,
            ended: false,
        }
    }

    fn decode(&self, packet: Vec<u8>) -> Arc<Chunk<'j>> {
        *self.ends.packet.lock() = Some(packet);
        let mut chunk = self.job.chunk();
        chunk.fill(usize::MAX);
        Arc::new(chunk)
    }

    fn guess(&mut self, position: u64, packet: Vec<u8>) {
        let next = self.replica.ordered();
        let is_near = (next..next + QUEUED as u64).contains(&position);
        if is_near && !self.guesses.contains_key(&position) {
            let chunk = self.decode(packet.clone());
            self.replica.guess(position, GUESSED, Arc::clone(&chunk));
            self.guesses.insert(position, (packet, chunk));
        }
    }

    fn order(&mut self, packet: Vec<u8>) {
        let (name, chunk) = match self.guesses.remove(&self.replica.ordered()) {
            Some((guess, chunk)) if guess == packet => (GUESSED, chunk),
            _ => (UNFORESEEN, self.decode(packet)),
        };
        self.clocks.push_back(chunk.latest_clock_ns());
        self.replica.order(name, chunk);
    }
}

impl Intake for Packets<'_, '_> {
    fn advance(&mut self, _: u64) -> Result<Advance> {
        let mut wait = if self.busy { Duration::ZERO } else { IDLE };
        while !self.ended && self.clocks.len() < QUEUED {
            let input = self.ends.output.lock().store.receive(wait)?;
            wait = Duration::ZERO;
            match input {
                Input::Next(packet) => self.order(packet),
                Input::Guess(position, packet) => self.guess(position, packet),
                Input::Idle => break,
                Input::Trimmed => {
                    let needed = self.replica.ordered() + 1;
                    return Ok(Advance::Trimmed { needed });
                }
                Input::End => self.ended = true,
            }
        }
        let stepped = self.replica.step(&mut |position| {
            let clock_ns = self.clocks.pop_front().unwrap_or(0);
            self.position = Position::new(position + 1, self.position.clock_ns.max(clock_ns));
            let appended = self.ends.output.lock().append();
            appended.map_err(|error| Error::Sink(error.into()))
        });
        self.busy = stepped.map_err(|error| self.ends.blame(error))?;
        Ok(Advance::after(self.ended && !self.busy))
    }

    fn position(&self) -> Position {
        self.position
    }

    fn state(&mut self) -> &mut State {
        self.replica.state()
    }

    fn finish(&mut self) -> Result<Report, Error> {
        let ending = Computed::of_the_end(self.job, self.replica.state(), self.position.clock_ns);
        ending.deliver(self.job, &self.job.chunk())?;
        Ok(self.replica.report().clone())
    }
}
