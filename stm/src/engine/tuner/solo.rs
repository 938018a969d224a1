//! When to leave the plain loop, and when to sample conflicts in it.

use std::ops::Range;

use super::estimate::trend;
use super::{LONGEST_REST_NS, Tuner, WARM_UP_NS};
use crate::engine::model::{Accesses, Conflicts, Model, Strategy};
use crate::engine::sample::Sample;

/// One thread keeps up if it has had to wait for its source within this time, or so many events.
const BACKLOG: (u64, f64) = (1_000_000, 8.0);
/// A probe costs a few microseconds, or far more if its events copy large values.
const PROBE_INTERVAL_NS: u64 = 1_000_000;
const PROBE_INTERVAL_IN_COSTS: f64 = 200.0;
/// Finding the keys of a graph's events can take longer than running them. So once this many are
/// known, samples are so many times their cost apart.
const KEYS_AT_ANY_COST: u32 = 256;
const KEYS_INTERVAL_IN_COSTS: u64 = 100;
/// With fewer, a sample's time is mostly the clock's.
const LEAST_TIMED_KEYS: usize = 8;
/// The first events run on cold caches, so no strategy rests on less than this.
const FIRST_LOOK_NS: u64 = 50_000;

impl Tuner {
    /// Whether the solo loop should sample conflicts now.
    pub(in crate::engine) fn wants_probe(&self, now_ns: u64) -> bool {
        now_ns >= self.next_probe_ns && !self.keeps_up(now_ns)
    }

    /// The plain loop had no event to run.
    pub(in crate::engine) fn waited(&mut self, now_ns: u64) {
        self.waited_ns = Some(now_ns);
    }

    fn keeps_up(&self, now_ns: u64) -> bool {
        let backlog_ns = BACKLOG.0.max((BACKLOG.1 * self.solo_ns) as u64);
        // A model checker's clock says nothing of load, and it is there to see phases change.
        !crate::sync::MODEL_CHECKED
            && (self.waited_ns)
                .is_some_and(|waited_ns| now_ns.saturating_sub(waited_ns) < backlog_ns)
    }

    /// Takes in the keys that some consecutive events promise.
    pub(in crate::engine) fn observe_keys(&mut self, keys: &[u64]) {
        self.routes.observe(keys);
    }

    pub(in crate::engine) fn wants_keys(&self, now_ns: u64) -> bool {
        now_ns >= self.next_keys_ns || self.routes.events() < KEYS_AT_ANY_COST
    }

    /// Like [`Self::observe_keys`], with the time that finding them took.
    pub(in crate::engine) fn sampled_keys(&mut self, keys: &[u64], time_ns: Range<u64>) {
        self.observe_keys(keys);
        let elapsed_ns = time_ns.end - time_ns.start;
        self.next_keys_ns = time_ns.end + KEYS_INTERVAL_IN_COSTS * elapsed_ns;
        if keys.len() >= LEAST_TIMED_KEYS {
            let (key_ns, known) = (elapsed_ns as f64 / keys.len() as f64, self.model.key_ns);
            self.model.key_ns = Some(known.map_or(key_ns, |known| trend(known, key_ns)));
        }
    }

    pub(in crate::engine) fn observe_job(&mut self, outgrows_cache: bool, runs_at_once: bool) {
        self.outgrows_cache = outgrows_cache;
        self.model.runs_at_once = runs_at_once;
    }

    pub(in crate::engine) fn observe_probing(&mut self, events: usize, elapsed_ns: u64) {
        // Among costly events, the difference would be their own variation.
        if self.events_are_cheap() {
            self.probe_ns += elapsed_ns as f64 - events as f64 * self.model.operator_ns;
        }
    }

    pub(in crate::engine) fn probed(&mut self, conflicts: Conflicts, accesses: Accesses) {
        self.model.conflicts = conflicts;
        self.model.accesses = accesses;
        self.has_probed = true;
        self.next_probe_ns = u64::MAX;
    }

    /// Takes in a timed chunk of the solo loop. Its `pull_ns` includes its delivery, and no wait.
    pub(in crate::engine) fn observe_solo(&mut self, sample: Sample, now_ns: u64) {
        if self.allowed_workers() != self.workers {
            self.next_strategy = Some(Strategy::Solo);
            return;
        }
        self.epoch.add(sample);
        let Sample {
            operator_ns,
            stateless_ns,
            ..
        } = self.epoch;
        if operator_ns + stateless_ns < FIRST_LOOK_NS || self.workers == 1 {
            return;
        }
        let epoch = std::mem::take(&mut self.epoch);
        let (Some(operator_ns), Some(stateless_ns)) =
            (epoch.per_event(operator_ns), epoch.per_event(stateless_ns))
        else {
            return;
        };
        let revised = self.evidence.weigh(epoch.timed_events);
        self.model.operator_ns = revised(self.model.operator_ns, operator_ns);
        self.model.stateless_ns = revised(self.model.stateless_ns, stateless_ns);
        self.solo_ns =
            self.solo_evidence.weigh(epoch.timed_events)(self.solo_ns, operator_ns + stateless_ns);
        let serial_ns = epoch.per_event(epoch.pull_ns).unwrap_or(0.0);
        self.serial_ns = 0.75 * self.serial_ns + 0.25 * serial_ns.min(self.serial_ns * 4.0 + 4.0);
        let warming = self.events_are_cheap() && now_ns - self.phase_start_ns < WARM_UP_NS;
        if self.doubts_solo_cost && !self.solo_evidence.is_enough() {
            return;
        }
        if warming || self.next_probe_ns != u64::MAX || self.keeps_up(now_ns) {
            return;
        }
        self.model.ownership = self.routes.ownership(self.workers);
        let at_best = Model {
            conflicts: Conflicts::default(),
            accesses: Accesses {
                are_summable: true,
                ..Accesses::default()
            },
            ..self.model
        };
        let may_gain = self.best_strategy(&at_best, now_ns) != Strategy::Solo;
        // Whether cheap events gain depends on how many keys they touch, unless they have owners.
        let is_owned = self.best_strategy(&self.model, now_ns) == Strategy::Owners;
        if self.events_are_cheap() && may_gain && !self.has_probed && !is_owned {
            self.next_probe_ns = now_ns;
            return;
        }
        if now_ns >= self.rest_until_ns {
            self.next_strategy = Some(self.best_strategy(&self.model, now_ns))
                .filter(|&best| best != Strategy::Solo);
        }
        if !self.phase_is_over() && may_gain {
            let earned_ns = (std::mem::take(&mut self.probe_ns) * PROBE_INTERVAL_IN_COSTS) as u64;
            let interval_ns = earned_ns.clamp(PROBE_INTERVAL_NS, LONGEST_REST_NS);
            self.next_probe_ns = (now_ns + interval_ns).max(self.rest_until_ns);
        }
    }
}
