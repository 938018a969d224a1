//! The state machine of one process of a recoverable job.
//!
//! ```text
//!             lease won                  checkpoint restored           input ended
//! Standby ─────────────────► Loading ───────────────────────► Working ─────────────► Done
//!  │  ▲                         ▲          input trimmed       │  │
//!  │  │                         └──────────────────────────────┘  │
//!  │  └───────────────────────── lease lost ──────────────────────┘
//!  └─ another has ended the job ─► Done
//! ```
//! Without a lease it starts at Loading. A crash in any phase is followed by a new process at the
//! start, so the machine keeps nothing that its store doesn't.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use inorder_stm::params::Params;
use inorder_stm::runtime::{Lock, now};
use inorder_stm::stream::{self, Pull, Source};
use inorder_stm::{Executor, Job, Report, Schema, Setup, Speculative, State};
use serde::de::DeserializeOwned;

use super::ends::{Ends, SinkWriter};
use super::intake::{Advance, Intake, OwnSource, Packets};
use crate::protocol::engine::Engine;
use crate::storage::packet::unpack;
use crate::storage::store::while_renewing;
use crate::storage::{Cause, Lease, Position, RecoveryError, Result, Store, nanoseconds};

/// Work between checkpoints lasts at least this many times as long as the last one took.
const WORK_PER_CHECKPOINT: u64 = 4;

/// How one process runs its job. Processes of one job may differ in all of it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// Any executor that keeps order: `speculative` unless set.
    pub engine: Arc<dyn Executor>,
    /// The engine's threads and parameters.
    pub setup: Setup,
    /// A second unless set. It is stretched if checkpoints would take over a fifth of the time.
    pub checkpoint_interval: Duration,
    /// With a term, only the holder of the lease works: passive replication. Without, all do.
    pub lease: Option<Duration>,
    /// Whether to start on a packet before its place is final. On unless set.
    pub speculate: bool,
}

impl Settings {
    /// The usual settings, on so many threads.
    pub fn new(threads: usize) -> Self {
        Self::on(Arc::new(Speculative), threads)
    }

    /// Like [`Settings::new`], on this engine with its defaults.
    pub fn on(engine: Arc<dyn Executor>, threads: usize) -> Self {
        Self {
            setup: Setup::new(threads, Params::new(engine.params())),
            engine,
            checkpoint_interval: Duration::from_secs(1),
            lease: None,
            speculate: true,
        }
    }
}

/// What a process is doing, for its user.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Milestone {
    /// It waits for the lease.
    StandingBy,
    /// It has won the lease.
    Primary,
    /// It has lost the lease.
    Deposed,
    /// It starts to work, after so many [inputs](Position::inputs).
    Starting(u64),
    /// A word from the store.
    Note(String),
}

/// Runs a job so that any number of crashes leave the output of a run with none.
///
/// The job's sink writes to [`Recovery::output`]. If the store holds the input, the job's source
/// is [`Recovery::source`]. Otherwise it is any that gives the same events in every run.
///
/// ```
/// use std::io::Write;
/// use inorder_replication::recovery::{Folder, Identity, Recovery, Settings};
/// use inorder_stm::stream::{self, Emitted};
/// use inorder_stm::{Array, Context, Job, Operator, Reject, Schema};
///
/// struct Total(Array<u64>);
/// impl Operator for Total {
///     type Event = u64;
///     type Output = u64;
///     fn process(&self, amount: &u64, cx: &mut impl Context<u64>) -> Result<(), Reject> {
///         let total = *self.0.get(cx, 0) + amount;
///         self.0.put(cx, 0, total);
///         Ok(cx.emit(total))
///     }
/// }
///
/// let place = tempfile::tempdir()?;
/// let (folder, output) = (place.path().join("state"), place.path().join("totals.txt"));
/// for resumed in [0, 3] {
///     let mut schema = Schema::new();
///     let total = Total(schema.array("total", 1, 0));
///     let recovery = Recovery::new(Folder::open(&folder, &Identity::new("total", 1), &output, &[])?);
///     let mut out = recovery.output();
///     let sink = stream::for_each(|total: Emitted<u64>| Ok(writeln!(out, "{}", total.value)?));
///     let job = Job::new(&total, stream::slice(&[1, 2, 3]), sink);
///     let report = recovery.run(&job, &mut schema.state(), &Settings::new(2), &mut |_| ())?;
///     assert_eq!(report.unwrap().counters["resumed_events"], resumed);
///     assert_eq!(std::fs::read_to_string(&output)?, "1\n3\n6\n");
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Recovery<'s> {
    ends: Ends<'s>,
    accept: Box<Accept<'s>>,
}

type Accept<'s> = dyn Fn(&State) -> Result<(), String> + Send + Sync + 's;

enum Phase {
    Standby(Duration),
    /// The checkpoint must cover so many inputs.
    Loading(u64),
    Working(Position),
    /// With a report, if this process came to the end itself.
    Done(Option<Report>),
}

impl<'s> Recovery<'s> {
    /// One process of the job in this store.
    pub fn new(store: impl Store + 's) -> Self {
        let (ends, accept) = (Ends::new(Box::new(store)), Box::new(|_: &State| Ok(())));
        Self { ends, accept }
    }

    /// Has `accept` judge the final state before the output is ended. Its refusal fails the job, for
    /// those who read the output too.
    #[must_use]
    pub fn accepting(
        mut self,
        accept: impl Fn(&State) -> Result<(), String> + Send + Sync + 's,
    ) -> Self {
        self.accept = Box::new(accept);
        self
    }

    /// Where the job's sink must write. What is written before [`Recovery::run`] is a header, which
    /// goes at the start of a new output unless the store holds the input.
    pub fn output(&self) -> impl Write + Send {
        SinkWriter(&self.ends.output)
    }

    /// The job's source, for a store that holds the input.
    pub fn source<E: DeserializeOwned + Send + Sync>(&self) -> impl Source<E> {
        stream::from_fn(|batch, _| {
            let Some(packet) = self.take_packet() else {
                return Ok(Pull::End);
            };
            *batch = unpack(&packet)?;
            Ok(Pull::Ready)
        })
    }

    /// The packet that a source of your own must give, whole, as its next batch.
    pub fn take_packet(&self) -> Option<Vec<u8>> {
        self.ends.packet.lock().take()
    }

    /// Runs the job to its end from the latest checkpoint or, without one, from `state`, and leaves
    /// the final state there. `None` if it stood by while another process ended the job.
    ///
    /// The report counts `checkpoints` and either `resumed_events` or `repeated_messages`.
    pub fn run(
        &self,
        job: &Job<'_>,
        state: &mut State,
        settings: &Settings,
        hear: &mut (dyn FnMut(Milestone) + Send),
    ) -> Result<Option<Report>> {
        let engine = Engine::new(Arc::clone(&settings.engine), settings.setup.clone());
        let blame = |error| self.ends.blame(error);
        let engine = Arc::new(engine.and_then(Engine::repeatable).map_err(blame)?);
        let holds_input = self.ends.output.lock().store.holds_input();
        // Only a process that shares its job can have to start over.
        let initial = holds_input.then(|| state.checkpoint()).transpose();
        let mut process = Process {
            ends: &self.ends,
            accept: &self.accept,
            job,
            schema: state.schema().clone(),
            initial: initial.map_err(blame)?,
            state,
            settings,
            engine,
            hear,
        };
        let mut lease = None;
        let mut phase = settings.lease.map_or(Phase::Loading(0), Phase::Standby);
        loop {
            let next = match phase {
                Phase::Standby(term) => process.stand_by(term, &mut lease),
                Phase::Loading(inputs) => process.load(inputs, &mut lease),
                Phase::Working(from) => {
                    process.while_leased(&mut lease, |process, held| process.work(from, held))
                }
                Phase::Done(report) => return Ok(report),
            };
            phase = next.inspect_err(|error| self.ends.output.lock().store.failed(error))?;
        }
    }
}

struct Process<'p, 's> {
    ends: &'p Ends<'s>,
    accept: &'p Accept<'s>,
    job: &'p Job<'p>,
    schema: Schema,
    initial: Option<Vec<u8>>,
    state: &'p mut State,
    settings: &'p Settings,
    engine: Arc<Engine>,
    hear: &'p mut (dyn FnMut(Milestone) + Send),
}

type Held = Option<Box<dyn Lease>>;

impl Process<'_, '_> {
    fn stand_by(&mut self, term: Duration, lease: &mut Held) -> Result<Phase> {
        (self.hear)(Milestone::StandingBy);
        *lease = self.ends.output.lock().store.lease(term)?;
        if lease.is_none() {
            return Ok(Phase::Done(None));
        }
        (self.hear)(Milestone::Primary);
        Ok(Phase::Loading(0))
    }

    /// Restoring a large state can outlast a term, so the lease is renewed here too.
    fn load(&mut self, inputs: u64, lease: &mut Held) -> Result<Phase> {
        self.while_leased(lease, |process, _| {
            let mut output = process.ends.output.lock();
            let checkpoint = output.store.load(inputs)?;
            let stored = checkpoint.as_ref().map(|(_, bytes)| bytes);
            if let Some(bytes) = stored.or(process.initial.as_ref()) {
                let unusable =
                    |cause| RecoveryError::new(output.store.place(), Cause::unusable(cause));
                *process.state = process.schema.restore(bytes).map_err(unusable)?;
                // The header, or outputs of a life that has ended.
                output.pending.clear();
            }
            output.store.resume(process.settings.speculate)?;
            drop(output);
            process.pass_on_notes();
            let position = checkpoint.map(|(position, _)| position).unwrap_or_default();
            (process.hear)(Milestone::Starting(position.inputs));
            Ok(Phase::Working(position))
        })
    }

    /// Runs `body`, which can ask whether the lease is still held, while a second worker renews it.
    fn while_leased(
        &mut self,
        lease: &mut Held,
        body: impl Fn(&mut Self, &dyn Fn() -> bool) -> Result<Phase> + Sync,
    ) -> Result<Phase> {
        let (Some(held), Some(term)) = (lease, self.settings.lease) else {
            return body(self, &|| true);
        };
        let (ends, lost) = (self.ends, Lock::new(false));
        let lose = || *lost.lock() = true;
        while_renewing((&mut **held, term), lose, || body(self, &|| !*lost.lock()))
            .map_err(|error| ends.blame(error))?
    }

    fn work(&mut self, from: Position, is_held: &dyn Fn() -> bool) -> Result<Phase> {
        let (ends, job, engine) = (self.ends, self.job, Arc::clone(&self.engine));
        let state = std::mem::take(self.state);
        let mut intake: Box<dyn Intake> = match self.initial {
            Some(_) => Box::new(Packets::new(ends, job, engine, state, from)),
            None => Box::new(OwnSource::after(ends, job, engine, state, from)?),
        };
        let interval_ns = nanoseconds(self.settings.checkpoint_interval);
        let (mut saved, mut checkpoints) = (from.inputs, 0);
        let mut due_ns = now() + interval_ns;
        loop {
            if let Some(term) = self.settings.lease.filter(|_| !is_held()) {
                (self.hear)(Milestone::Deposed);
                return Ok(Phase::Standby(term));
            }
            let advance = intake.advance(due_ns)?;
            if let Advance::Trimmed { needed } = advance {
                return Ok(Phase::Loading(needed));
            }
            // Without packets a last checkpoint spares a repeated run all of its work.
            let is_last = advance == Advance::Ended && self.initial.is_none();
            let position = intake.position();
            if is_last || position.inputs > saved && now() >= due_ns {
                let start_ns = now();
                self.checkpoint(position, intake.state())?;
                due_ns = now() + interval_ns.max(WORK_PER_CHECKPOINT * (now() - start_ns));
                saved = position.inputs;
                checkpoints += 1;
            }
            if advance == Advance::Ended {
                break;
            }
        }
        let mut report = intake.finish().map_err(|error| ends.blame(error))?;
        std::mem::swap(self.state, intake.state());
        ends.append_pending()?;
        let place = ends.output.lock().store.place();
        let refused = |cause| RecoveryError::new(place, Cause::Damaged(cause));
        (self.accept)(self.state).map_err(refused)?;
        ends.output.lock().store.close()?;
        self.pass_on_notes();
        report.counters.insert("checkpoints", checkpoints);
        report.counters.extend([match self.initial {
            Some(_) => ("repeated_messages", ends.output.lock().repeated),
            None => ("resumed_events", from.inputs),
        }]);
        Ok(Phase::Done(Some(report)))
    }

    /// The outputs go first: a checkpoint must never be ahead of them.
    fn checkpoint(&mut self, position: Position, state: &State) -> Result<()> {
        self.ends.append_pending()?;
        let mut output = self.ends.output.lock();
        let place = output.store.place();
        let failed = |error| RecoveryError::new(&place, Cause::Run(error));
        let state = &mut || state.checkpoint().map_err(failed);
        output.store.save(position, state)?;
        drop(output);
        self.pass_on_notes();
        Ok(())
    }

    fn pass_on_notes(&mut self) {
        let notes = self.ends.output.lock().store.take_notes();
        for note in notes {
            (self.hear)(Milestone::Note(note));
        }
    }
}
