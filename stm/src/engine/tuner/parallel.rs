//! Whether a parallel phase pays, and what it teaches the model.

use super::{
    CHEAP_EVENT_NS, CHEAP_PHASE_NS, HAND_OVER_NS, LONGEST_REST_NS, SHORTEST_REST_NS, Tuner,
    WARM_UP_NS,
};
use crate::engine::model::{Conflicts, FOLD_NS, Model, Strategy};
use crate::engine::sample::Sample;

/// A pull fetches about a fifth of the cache lines that a chunk does.
const HAND_OVER_IN_PULLS: f64 = 5.0;
/// A parallel phase is judged on stretches at least this long.
const EPOCH_NS: u64 = 200_000;
/// One slow epoch may be a descheduled thread.
const SLOW_EPOCHS_TO_LEAVE: u32 = 3;
/// A parallel phase that lasted this many epochs was no mistake.
const LASTING_EPOCHS: u32 = 16;
/// Private sums start slowly, as every key is new. They may lose so much, or more if at most this
/// share of their adds meet a new key, within so long.
const SUMS_GRACE: (f64, f64, u64) = (3e6, 0.75, 60_000_000);
/// So that trying in vain costs a few hundredths of the time.
const REST_IN_LOSSES: u64 = 30;
/// A strategy that cannot see conflicts stops for a probe after so long, and so many events a worker.
const BLIND_PHASE: (u64, u64) = (100_000_000, 6_400);
/// A speed-up of this much for each worker shows that the plain loop's cost is out of date.
const IMPOSSIBLE_GAIN: f64 = 1.5;

impl Tuner {
    /// Takes in some of a parallel phase's chunks.
    pub(in crate::engine) fn observe_parallel(&mut self, sample: Sample, now_ns: u64) {
        self.epoch.add(sample);
        self.repairs.observe(&sample);
        self.follow_repairs();
        let chunks = if self.strategy == Strategy::Owners {
            16
        } else {
            8 * self.workers
        };
        if self.model.operator_ns.is_infinite()
            && matches!(self.strategy, Strategy::Owners | Strategy::Sums)
        {
            self.learn(&sample, 0.0);
        }
        let long_enough =
            self.epoch.chunks as usize >= chunks && now_ns - self.epoch_start_ns >= EPOCH_NS;
        if long_enough && !self.phase_is_over() {
            self.review_epoch(now_ns);
        }
    }

    fn review_epoch(&mut self, now_ns: u64) {
        let epoch = std::mem::take(&mut self.epoch);
        let elapsed_ns = now_ns - std::mem::replace(&mut self.epoch_start_ns, now_ns);
        self.epochs = self.epochs.saturating_add(1);
        self.phase_events += u64::from(epoch.events);
        let events = f64::from(epoch.events.max(1));
        let abort_share = f64::from(epoch.aborts) / events;
        self.learn(&epoch, abort_share);
        self.resize(abort_share);

        let debt_ns = f64::from(epoch.new_keys) * FOLD_NS;
        self.debt_ns += debt_ns;
        let event_ns = (elapsed_ns as f64 + debt_ns) / events;
        let is_adaptive = self.settings.forced().is_none();

        // Workers that wait for their source are slow too: one thread would keep up.
        let solo_ns = self.solo_ns.min(self.model.cost_ns(Strategy::Solo)) + self.serial_ns;
        let slow = event_ns > solo_ns * 0.98;
        self.slow_epochs = if slow { self.slow_epochs + 1 } else { 0 };
        let age_ns = now_ns - self.phase_start_ns;
        let phase_ns = age_ns as f64 + self.debt_ns;
        let lost_ns = phase_ns - self.phase_events as f64 * solo_ns;
        let pull_ns = epoch.pull_ns as f64 / f64::from(epoch.timed_pulls.max(1));
        let starved =
            pull_ns * f64::from(epoch.chunks) / events > 2.0 * self.serial_ns + event_ns / 2.0;
        let new_share = f64::from(epoch.new_keys) / events / self.model.adds();
        let is_warming = lost_ns < SUMS_GRACE.0 || (0.01..SUMS_GRACE.1).contains(&new_share);
        let has_grace = self.strategy == Strategy::Sums && is_warming && age_ns < SUMS_GRACE.2;
        // A pause of the source spoils the phase's mean, and a descheduled thread the epoch's.
        let least_ns = event_ns.min(phase_ns / self.phase_events as f64);
        let is_poor = !starved && self.falls_short(least_ns - self.serial_ns, solo_ns);
        self.poor_epochs = if is_poor { self.poor_epochs + 1 } else { 0 };
        if is_adaptive && self.poor_epochs >= SLOW_EPOCHS_TO_LEAVE {
            let cost_ns = (age_ns / 4).max(lost_ns as u64);
            match self.strategy == Strategy::Owners || self.knows_the_plain_loop() {
                true => self.shun(now_ns + cost_ns * REST_IN_LOSSES),
                false => self.doubts_solo_cost = true,
            }
            self.next_probe_ns = now_ns;
            return self.retreat();
        }
        // A descheduled thread explains slowness, but not aborts.
        let hopeless = slow && abort_share > 0.7;
        if is_adaptive && (hopeless || (self.slow_epochs >= SLOW_EPOCHS_TO_LEAVE && !has_grace)) {
            if starved && !hopeless {
                self.waited(now_ns);
                self.next_strategy = Some(Strategy::Solo);
                return;
            }
            if !hopeless && !self.solo_evidence.is_enough() {
                self.doubts_solo_cost = true;
                return self.retreat();
            }
            // Conflicts pass, and a probe sees when. Nothing shows when overheads have.
            return self.rest(
                now_ns,
                if abort_share > 0.25 {
                    0
                } else {
                    lost_ns as u64
                },
            );
        }
        let best = self.best_strategy(&self.model, now_ns);
        let much_better = self.model.cost_ns(best) * 1.15 < self.model.cost_ns(self.strategy);
        if much_better && best != Strategy::Solo && self.epochs > 1 {
            self.next_strategy = Some(best);
        } else if self.allowed_workers() != self.workers || self.needs_new_lanes() {
            self.restart_phase();
        } else if is_adaptive && self.conflicts_are_stale(now_ns) {
            self.next_strategy = Some(Strategy::Solo);
            self.next_probe_ns = now_ns;
        } else if is_adaptive && self.solo_cost_is_stale(now_ns, event_ns) {
            self.cheap_phase_ns = (self.cheap_phase_ns * 8).min(CHEAP_PHASE_NS.1);
            self.next_strategy = Some(Strategy::Solo);
        }
    }

    /// Hints serve only until it is clear that the events promise their keys.
    fn needs_new_lanes(&mut self) -> bool {
        let by_hints = &mut self.settings.routes_by_hints;
        (self.strategy == Strategy::Owners && self.model.ownership.is_some())
            && (std::mem::take(by_hints) || self.routes.have_outgrown(&self.deal, self.workers))
    }

    /// Until then its cost is that of a few cold events, and the model's conflicts may be a guess.
    fn knows_the_plain_loop(&self) -> bool {
        self.has_probed && self.solo_evidence.is_enough()
    }

    /// Whether the phase is far slower than the model says, and another strategy is worth a try.
    fn falls_short(&self, event_ns: f64, solo_ns: f64) -> bool {
        let is_poor = match self.strategy {
            // The deal counts events, and so cannot see that one key's take far longer than the others'.
            Strategy::Owners => {
                self.epochs >= LASTING_EPOCHS
                    && event_ns > 1.5 * self.model.cost_ns(Strategy::Chunks)
            }
            // The version table costs an event of many keys far more than the model's usual one.
            Strategy::Forwarding if self.settings.forwarding.is_none() => {
                let without_table = Model {
                    operator_ns: self.model.operator_ns.min(solo_ns),
                    ..self.model
                };
                let least_gain = if self.knows_the_plain_loop() {
                    1.5
                } else {
                    3.0
                };
                event_ns * least_gain > solo_ns
                    && event_ns > without_table.cost_ns(Strategy::Chunks)
            }
            _ => false,
        };
        is_poor && event_ns > 1.5 * self.model.cost_ns(self.strategy)
    }

    /// A phase of private sums is over, perhaps because events turned out to do more than add.
    pub(in crate::engine) fn folded(&mut self, fell_back: bool, now_ns: u64) {
        if fell_back && self.settings.forced().is_none() {
            let solo_ns = self.phase_events as f64 * self.solo_ns;
            self.rest(
                now_ns,
                ((now_ns - self.phase_start_ns) as f64 - solo_ns) as u64,
            );
        }
    }

    /// A clear win needs no second look, but an impossible one does. A first look that met a page
    /// fault takes cheap events for costly ones, and would keep their chunks tiny for good.
    fn solo_cost_is_stale(&self, now_ns: u64, event_ns: f64) -> bool {
        // Only the plain loop and owners fetch ahead, and what that saves depends on the moment.
        let is_steady = !self.outgrows_cache || self.strategy == Strategy::Owners;
        let is_clear =
            is_steady && self.solo_ns > CHEAP_EVENT_NS / 4.0 && event_ns * 1.5 < self.solo_ns;
        let is_impossible = event_ns * self.workers as f64 * IMPOSSIBLE_GAIN < self.solo_ns;
        (is_impossible || (self.events_are_cheap() && !is_clear))
            && self.strategy != Strategy::Sums
            && now_ns - self.phase_start_ns >= self.cheap_phase_ns
    }

    fn conflicts_are_stale(&self, now_ns: u64) -> bool {
        matches!(self.strategy, Strategy::Pipeline | Strategy::Forwarding)
            && now_ns - self.phase_start_ns >= BLIND_PHASE.0
            && self.phase_events >= BLIND_PHASE.1 * self.workers as u64
    }

    fn learn(&mut self, epoch: &Sample, abort_share: f64) {
        if let Some(operator_ns) = epoch.per_event(epoch.operator_ns)
            && self.strategy != Strategy::Pipeline
        {
            let overhead_ns = match self.strategy {
                Strategy::Sums => self.model.summing_ns(),
                _ => 0.0,
            };
            let operator_ns = (operator_ns - overhead_ns).max(1.0);
            self.model.operator_ns =
                self.evidence.weigh(epoch.timed_events)(self.model.operator_ns, operator_ns);
        }
        if self.strategy == Strategy::Owners {
            self.model.ownership = self.routes.ownership(self.workers);
        }
        if epoch.timed_pulls > 0 {
            let seen = HAND_OVER_IN_PULLS * epoch.pull_ns as f64 / f64::from(epoch.timed_pulls);
            let seen = seen.clamp(HAND_OVER_NS.0, HAND_OVER_NS.1);
            self.model.hand_over_ns = 0.75 * self.model.hand_over_ns + 0.25 * seen;
        }
        if self.strategy == Strategy::Chunks {
            let size = f64::from(epoch.events.max(1)) / f64::from(epoch.chunks);
            let lead = (epoch.leads as f64 / f64::from(epoch.events.max(1))).max(1.0);
            let per_pair = -(1.0 - abort_share.min(0.95)).ln() / (size * lead);
            let smoothed = 0.75 * self.model.conflicts.per_pair + 0.25 * per_pair;
            self.model.conflicts = Conflicts::at_random(smoothed.clamp(1e-9, 1.0));
        }
    }

    fn resize(&mut self, abort_share: f64) {
        let growth = if matches!(self.strategy, Strategy::Owners | Strategy::Sums) {
            32
        } else {
            2
        };
        self.chunk_size = (self.model.chunk_size(self.strategy)).min(self.chunk_size * growth);
        if self.strategy != Strategy::Forwarding {
            return;
        }
        // Blocked events take up room but no worker, and repairs run in parallel.
        let (least, most) = (4 * self.workers, 16 * self.workers);
        if abort_share > 0.25 {
            self.horizon = (self.horizon * 3 / 4).max(least);
        } else if abort_share < 0.1 {
            self.horizon = (self.horizon + self.workers).min(most);
        }
    }

    fn rest(&mut self, now_ns: u64, lost_ns: u64) {
        self.rest_ns = match self.epochs >= LASTING_EPOCHS {
            true => SHORTEST_REST_NS,
            false => (self.rest_ns * 4).min(LONGEST_REST_NS),
        };
        self.cheap_phase_ns = CHEAP_PHASE_NS.0;
        let earned_ns = (lost_ns.saturating_mul(REST_IN_LOSSES)).min(4 * LONGEST_REST_NS);
        self.rest_until_ns = now_ns + self.rest_ns.max(earned_ns);
        self.next_probe_ns = self.rest_until_ns;
        if matches!(self.strategy, Strategy::Owners | Strategy::Sums)
            && self.epochs < LASTING_EPOCHS
        {
            self.shun(self.rest_until_ns + 2 * WARM_UP_NS);
        }
        self.retreat();
    }

    fn shun(&mut self, until_ns: u64) {
        self.shunned_until_ns[self.strategy as usize] = until_ns;
    }

    fn retreat(&mut self) {
        // Only a parallel phase can measure it, so it must not keep the next one from starting.
        self.model.hand_over_ns = HAND_OVER_NS.0;
        self.next_strategy = Some(Strategy::Solo);
    }
}
