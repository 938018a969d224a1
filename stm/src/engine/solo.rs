//! The plain loop, with an eye on whether several workers would do better.

use super::Run;
use super::in_flight::{InFlight, Local};
use super::probe::Probe;
use super::sample::Sample;
use crate::error::Error;
use crate::job::ChunkSizer;
use crate::runtime::now;
use crate::state::State;
use crate::stream::Pull;

/// Chunks of the largest size can be so quick that timing each would show.
const TIMED_ONE_IN: u64 = 8;
/// The tuner sees the keys of so many events of a timed chunk.
const SAMPLED_KEYS: usize = 32;
/// A source that gives as many events as this had them ready.
const FEW_EVENTS: usize = 32;

pub(super) fn run(run: &mut Run<'_, '_>, state: &mut State) -> Result<(), Error> {
    let mut flight = InFlight::new(run.job);
    let mut local = Local::default();
    local.worker.runs_in_place = true;
    let mut sizer = ChunkSizer::default();
    let mut probe = Probe::default();
    let mut probing = false;
    let (mut keys, mut least_pull_ns) = (Vec::new(), u64::MAX);
    while !run.tuner.phase_is_over() {
        let size = run.settings.chunk.unwrap_or(sizer.size());
        let size = if probing {
            size.min(probe.missing())
        } else {
            size
        };
        let timed =
            probing || size < ChunkSizer::MAX || run.next_ticket.is_multiple_of(TIMED_ONE_IN);
        let clock = || if timed { now() } else { 0 };
        let asked_at = clock();
        let pull = flight.chunk.pull(run.previews.request(size));
        if matches!(pull, Pull::Early | Pull::Idle) {
            run.tuner.waited(now());
        }
        match pull {
            Pull::Ready => run.next_ticket += 1,
            Pull::Early => {
                (run.previews).run(run.job, &mut flight.chunk, state, &mut local.worker);
                continue;
            }
            Pull::Idle => continue,
            Pull::End => {
                run.ended = true;
                break;
            }
        }
        let pulled_at = clock();
        flight.chunk.decode();
        run.previews.claim(&flight.chunk, &mut flight.previews);
        let events = flight.chunk.len();
        let decoded_at = clock();

        let plain = flight.previews.is_empty() && !probing;
        local.events += events as u64;
        if plain {
            let ran =
                (flight.chunk).run(0..events, state, &mut local.worker, &mut flight.committed);
            flight.failure = ran.err();
        } else {
            flight.forget_attempts();
            let mut found = None;
            if flight.previews.is_empty() {
                let into = (&mut flight.transaction, &mut flight.tentative);
                (flight.chunk).speculate(0..events, state, None, &mut local.worker, into);
                found = probe.observe(&flight.transaction);
            }
            flight.commit(state, &mut local);
            if probing {
                run.tuner.observe_probing(events, now() - decoded_at);
            }
            if let Some((conflicts, accesses)) = found {
                run.tuner.probed(conflicts, accesses);
                probing = false;
            }
        }

        if !(timed && plain) {
            flight.deliver(run.job)?;
            continue;
        }
        let ran_at = now();
        run.job.encode(&mut flight.committed);
        let encoded_at = if run.job.encodes() { now() } else { ran_at };
        flight.deliver(run.job)?;
        let delivered_at = now();
        sizer.observe(events, ran_at - decoded_at);
        let mut pull_ns = pulled_at - asked_at;
        let is_unusual = events < size || pull_ns > least_pull_ns.saturating_mul(2 * events as u64);
        least_pull_ns = least_pull_ns.min(pull_ns / events.max(1) as u64);
        // A source that is as slow for every full chunk is working, unless it takes far too long.
        let slow_one_in = if is_unusual { 8 } else { 2 };
        if events < FEW_EVENTS && pull_ns * slow_one_in > delivered_at - pulled_at {
            run.tuner.waited(delivered_at);
            pull_ns = 0;
        }
        if run.tuner.wants_keys(delivered_at) {
            let keys = flight.chunk.owners(0..events.min(SAMPLED_KEYS), &mut keys);
            run.tuner.sampled_keys(keys, delivered_at..now());
        }
        (run.tuner).observe_job(state.lease().outgrows_cache(0), flight.chunk.runs_at_once());
        let sample = Sample {
            timed_events: events as u32,
            operator_ns: ran_at - decoded_at,
            stateless_ns: (decoded_at - pulled_at) + (encoded_at - ran_at),
            pull_ns: pull_ns + (delivered_at - encoded_at),
            ..Sample::default()
        };
        run.tuner.observe_solo(sample, delivered_at);
        probing = run.tuner.wants_probe(delivered_at);
    }
    run.report.count("solo_events", local.events);
    run.report.merge(local.worker.report);
    run.abort_keys.merge(local.abort_keys);
    Ok(())
}
