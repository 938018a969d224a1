//! Aria, after Lu, Yu, Cao and Madden, "Aria: A Fast and Practical Deterministic OLTP Database",
//! VLDB 2020.
//!
//! All events of a batch run on the state as the batch found it. Each then wins or loses by its
//! conflicts with lower-numbered ones alone, so no schedule changes the result. Losers head the next
//! batch, or run under ordered locks at once: the fallback.
//!
//! A batch is cut by count, never by timing. Since later events cannot change a verdict, a slow
//! source's events are still run and judged as they come, a *step* at a time. Only the writes and
//! the losers wait for the batch to fill.

mod events;
mod fallback;
mod reservations;
mod sequencer;
mod speculation;

use inorder_stm::measure::{Better, Measure, Unit};
use inorder_stm::runtime::Lock;
use inorder_stm::{Error, Job, Promise, Report, Setup, State};

use crate::toolkit::{Protocol, Rounds, run_team};
use sequencer::{Sequencer, Step};
use speculation::Speculator;

inorder_stm::params! { PARAMS = [
    BATCH = integer("batch", "256", 1..=1 << 20, "events in a batch, the last one's losers included"),
    REORDERING = flag("reordering", true, "commits an event with a stale read if it can be ordered before the writer"),
    FALLBACK = choice("fallback", &["auto", "true", "false"], "runs losers under ordered locks, not in the next batch; auto does if over a quarter lost"),
] }

const FALLBACK_EVENTS: Measure = Measure::new(
    "fallback_events",
    Unit::Plain,
    Better::Neither,
    "losers that ran under ordered locks",
);

pub(crate) const PROTOCOL: Protocol = Protocol::new(
    "aria",
    Promise::Deterministic,
    "Aria: runs a batch on one snapshot, and lets conflicts with lower numbers decide",
    run,
)
.with_params(PARAMS)
.with_measures(&[FALLBACK_EVENTS]);

fn run(job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
    let tolerated_losses = match FALLBACK.get(&setup.params) {
        "true" => 0.0,
        "false" => 1.0,
        _ => 0.25,
    };
    let (size, reordering) = (BATCH.get(&setup.params), REORDERING.get(&setup.params));
    let sequencer = Sequencer::new(job, size as usize, tolerated_losses, setup.threads);
    let (sequencer, rounds) = (Lock::new(sequencer), Rounds::new(setup.threads));
    let stop = || rounds.stop(Step::stop);
    let mut report = run_team(job, setup, stop, |me, worker| {
        let mut speculator = Speculator::new(job, me, setup.threads, reordering);
        while let Some(step) =
            rounds.next(|finished| sequencer.lock().next_step(finished, state, worker))?
        {
            let (results, losers) = match &*step {
                Step::Speculate(speculation) => {
                    speculator.execute(speculation, state, worker);
                    rounds.barrier()?;
                    speculator.reserve(speculation);
                    rounds.barrier()?;
                    speculator.commit(speculation, state, worker)
                }
                Step::FallBack(fallback) => fallback.execute(job, state, worker)?,
            };
            sequencer.lock().hand_in(results, losers);
        }
        Ok(())
    })?;
    let fallback_events = sequencer.into_inner().fallback_events;
    report
        .counters
        .insert(FALLBACK_EVENTS.name, fallback_events);
    job.finish(state)?;
    Ok(report)
}
