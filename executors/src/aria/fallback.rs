//! Runs a batch's losers in their order, under locks on the keys that each touched when it lost.
//!
//! An event that now touches another key has *strayed*, and is left without effect. Whether it
//! does depends only on what it read under its locks, so that too is the same on every run.

use inorder_stm::drive::{KeyRef, Outcome, Overlay, Seen, Transaction, Worker};
use inorder_stm::runtime::Activity;
use inorder_stm::{AbortCause, Error, Job, Location, State};
use smallvec::SmallVec;

use super::events::Loser;
use crate::toolkit::{Dealer, Placeholders, Precedence, Results};

pub(super) struct Fallback<'j> {
    losers: Vec<Loser<'j>>,
    /// For each loser, the earlier ones whose locks it needs.
    awaits: Vec<SmallVec<[usize; 4]>>,
    dealer: Dealer,
    released: Placeholders<()>,
}

impl<'j> Fallback<'j> {
    pub(super) fn plan(losers: Vec<Loser<'j>>) -> Self {
        let mut locks = Precedence::default();
        let join = |(place, loser): (usize, &Loser<'_>)| {
            let mut awaits = SmallVec::new();
            for &access in &loser.footprint {
                locks.add(place as u64, access, |earlier| {
                    awaits.push(earlier as usize)
                });
            }
            awaits
        };
        Self {
            awaits: losers.iter().enumerate().map(join).collect(),
            dealer: Dealer::new(losers.len()),
            released: Placeholders::new(losers.len()),
            losers,
        }
    }

    pub(super) fn stop(&self) {
        self.released.stop();
    }

    /// Returns this worker's results, and the events that strayed.
    pub(super) fn execute(
        &self,
        job: &Job<'_>,
        state: &State,
        worker: &mut Worker,
    ) -> Result<(Results, Vec<Loser<'j>>), Error> {
        let (mut log, mut outputs) = (Transaction::default(), job.outputs());
        let (mut results, mut strays) = (Results::new(job), Vec::new());
        for place in std::iter::from_fn(|| self.dealer.deal(1)).flatten() {
            for &earlier in &self.awaits[place] {
                self.released.wait(earlier)?;
            }
            let loser = &self.losers[place];
            let (chunk, range) = (&loser.chunk, loser.index..loser.index + 1);
            let mut locks = Locks {
                state,
                held: &loser.footprint,
                strayed: false,
            };
            log.clear();
            let into = (&mut log, &mut outputs);
            chunk.speculate(range.clone(), state, Some(&mut locks), worker, into);
            if locks.strayed || !log.writes(0).all(|(key, _)| locks.allow(key, true)) {
                drop(chunk.span(Activity::Abort, &range));
                let cause = match locks.strayed {
                    true => AbortCause::Interrupted,
                    false => AbortCause::StaleRead,
                };
                worker.report.count_abort(cause, log.effort(0));
                outputs.clear();
                strays.push(loser.clone());
            } else if log.outcome(0) == Outcome::Panicked {
                let (event, message) = (chunk.event(loser.index), log.panic_message().to_owned());
                results.fail(loser.position, Error::Panic { event, message });
            } else {
                let _span = chunk.span(Activity::Commit, &range);
                for (key, version) in log.writes(0) {
                    state.install(key, &version);
                }
                results.keep(loser.position, outputs.count(), &mut outputs);
            }
            self.released.fill(place, ());
        }
        Ok((results, strays))
    }
}

struct Locks<'a> {
    state: &'a State,
    held: &'a [(Location, bool)],
    strayed: bool,
}

impl Locks<'_> {
    fn allow(&self, key: KeyRef<'_>, write: bool) -> bool {
        let hinted = self.state.hinted_as(key);
        let place = (self.held).binary_search_by_key(&hinted, |&(location, _)| location);
        place.is_ok_and(|place| self.held[place].1 || !write)
    }
}

impl Overlay for Locks<'_> {
    fn read(&mut self, key: KeyRef<'_>) -> Seen {
        self.strayed |= !self.allow(key, false);
        match self.strayed {
            true => Seen::Interrupt,
            false => Seen::State,
        }
    }

    fn may_continue(&mut self) -> bool {
        true
    }
}
