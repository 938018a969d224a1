//! The plain loop, with an eye on whether a crew would do better.

use super::Run;
use super::parcel::{Hand, Parcel};
use super::probe::Probe;
use super::tuner::Tally;
use crate::error::Error;
use crate::job::ChunkSizer;
use crate::runtime::now;
use crate::state::State;
use crate::stream::Pull;

/// Chunks of the largest size can be so quick that timing each would show.
const TIMED_ONE_IN: u64 = 8;

pub(super) fn run(run: &mut Run<'_, '_>, state: &mut State) -> Result<(), Error> {
    let (mut parcel, mut hand) = (Parcel::new(run.job), Hand::default());
    let (mut sizer, mut probe, mut probing) = (ChunkSizer::default(), Probe::default(), false);
    while !run.tuner.phase_is_over() {
        let size = run.settings.chunk.unwrap_or(sizer.size());
        let size = if probing {
            size.min(probe.missing())
        } else {
            size
        };
        match parcel.chunk.pull(run.previews.request(size)) {
            Pull::Ready => run.next_ticket += 1,
            Pull::Early => {
                (run.previews).run(run.job, &mut parcel.chunk, state, &mut hand.worker);
                continue;
            }
            Pull::Idle => continue,
            Pull::End => {
                run.ended = true;
                break;
            }
        }
        let timed = size < ChunkSizer::MAX || run.next_ticket.is_multiple_of(TIMED_ONE_IN);
        let clock = || if timed { now() } else { 0 };
        let pulled_at = clock();
        parcel.chunk.decode();
        run.previews.claim(&parcel.chunk, &mut parcel.previews);
        let (events, decoded_at) = (parcel.chunk.len(), clock());

        let plain = parcel.previews.is_empty() && !probing;
        if plain {
            let ran = (parcel.chunk).run(0..events, state, &mut hand.worker, &mut parcel.committed);
            parcel.failure = ran.err();
        } else {
            parcel.forget_attempts();
            if parcel.previews.is_empty() {
                let into = (&mut parcel.transaction, &mut parcel.tentative);
                (parcel.chunk).speculate(0..events, state, None, &mut hand.worker, into);
                if let Some(conflicts) = probe.observe(&parcel.transaction) {
                    run.tuner.probed(conflicts);
                    probing = false;
                }
            }
            parcel.commit(state, &mut hand);
        }

        if timed && plain {
            let ran_at = now();
            run.job.encode(&mut parcel.committed);
            let encoded_at = if run.job.encodes() { now() } else { ran_at };
            sizer.observe(events, ran_at - decoded_at);
            let tally = Tally {
                timed_events: events as u32,
                operator_ns: ran_at - decoded_at,
                stateless_ns: (decoded_at - pulled_at) + (encoded_at - ran_at),
                ..Tally::default()
            };
            run.tuner.observe_solo(tally, encoded_at);
            probing = run.tuner.wants_probe(encoded_at);
        }
        parcel.deliver(run.job)?;
    }
    run.report.merge(hand.worker.report);
    run.blame.merge(hand.blame);
    Ok(())
}
