//! Picks each phase's plan, chunk size and horizon from what was measured. Time is passed in.

use super::model::{Conflicts, Model, Plan};
use super::{Settings, WorkerLimit};

/// The least and the most that a chunk is taken to cost. Between cores on different dies it costs
/// several times what it does on one, and a virtual machine's cores move.
const HAND_OVER_NS: (f64, f64) = (400.0, 2500.0);
/// A pull fetches about a fifth of the cache lines that a chunk does.
const HAND_OVER_IN_PULLS: f64 = 5.0;
/// A plan must promise to be this much faster than a simpler one.
const MARGIN: f64 = 1.05;
/// A crew is judged on stretches at least this long.
const EPOCH_NS: u64 = 200_000;
/// One slow epoch may be a descheduled thread.
const SLOW_EPOCHS_TO_LEAVE: u32 = 3;
/// A crew that lasted this many epochs was no mistake.
const LASTING_EPOCHS: u32 = 16;
const SHORTEST_REST_NS: u64 = 250_000;
const LONGEST_REST_NS: u64 = 64_000_000;
/// A probe costs a few microseconds.
const PROBE_INTERVAL_NS: u64 = 1_000_000;
/// A plan that cannot see conflicts stops for a probe after so long, and so many events a worker.
const BLIND_PHASE: (u64, u64) = (100_000_000, 6_400);
/// The first events run on cold caches, so no plan rests on less than this.
const FIRST_LOOK_NS: u64 = 50_000;

/// Of a crew's chunks. It is odd, so that workers who take turns are all timed.
pub(super) const TIMED_ONE_IN: u32 = 7;

/// What happened to some chunks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub(super) chunks: u32,
    pub(super) events: u32,
    pub(super) aborts: u32,
    /// The times below are of this many events. Reading the clock for all would cost too much.
    pub(super) timed_events: u32,
    pub(super) stateless_ns: u64,
    pub(super) operator_ns: u64,
    pub(super) timed_pulls: u32,
    pub(super) pull_ns: u64,
}

impl Tally {
    pub(super) fn add(&mut self, other: Tally) {
        self.chunks += other.chunks;
        self.events += other.events;
        self.aborts += other.aborts;
        self.timed_events += other.timed_events;
        self.timed_pulls += other.timed_pulls;
        self.pull_ns += other.pull_ns;
        self.stateless_ns += other.stateless_ns;
        self.operator_ns += other.operator_ns;
    }

    fn per_event(&self, ns: u64) -> Option<f64> {
        (self.timed_events > 0).then(|| ns as f64 / f64::from(self.timed_events))
    }
}

pub(super) struct Tuner {
    settings: Settings,
    limit: WorkerLimit,
    /// Of this phase.
    workers: usize,
    model: Model,
    plan: Plan,
    /// Set once this phase should end.
    next_plan: Option<Plan>,
    chunk_size: usize,
    horizon: usize,
    /// The plain loop's cost, as last measured.
    solo_ns: f64,
    epoch: Tally,
    epoch_start_ns: u64,
    phase_start_ns: u64,
    phase_events: u64,
    epochs: u32,
    slow_epochs: u32,
    /// How long to stay solo after a crew has lost. It grows while crews keep losing.
    rest_ns: u64,
    rest_until_ns: u64,
    /// When to look at conflicts again, while solo.
    next_probe_ns: u64,
}

impl Tuner {
    pub(super) fn new(settings: Settings, limit: WorkerLimit) -> Self {
        let plan = match (settings.always_speculate, settings.forwarding) {
            (false, _) => Plan::Solo,
            (true, Some(true)) => Plan::Forwarding,
            (true, _) => Plan::Chunks,
        };
        Self {
            settings,
            limit,
            workers: settings.threads,
            model: Model {
                workers: settings.threads as f64,
                operator_ns: f64::INFINITY,
                stateless_ns: 0.0,
                hand_over_ns: HAND_OVER_NS.0,
                conflicts: Conflicts::default(),
            },
            plan,
            next_plan: None,
            chunk_size: 1,
            horizon: 1,
            solo_ns: f64::INFINITY,
            epoch: Tally::default(),
            epoch_start_ns: 0,
            phase_start_ns: 0,
            phase_events: 0,
            epochs: 0,
            slow_epochs: 0,
            rest_ns: SHORTEST_REST_NS,
            rest_until_ns: 0,
            next_probe_ns: u64::MAX,
        }
    }

    pub(super) fn begin_phase(&mut self, now_ns: u64) -> Plan {
        self.plan = self.next_plan.take().unwrap_or(self.plan);
        self.workers = self.allowed_workers();
        self.model.workers = self.workers as f64;
        self.chunk_size = self.model.chunk_size(self.plan);
        self.horizon = self.horizon_range().0 * 2;
        (self.epoch, self.epoch_start_ns) = (Tally::default(), now_ns);
        (self.phase_events, self.phase_start_ns) = (0, now_ns);
        (self.epochs, self.slow_epochs) = (0, 0);
        self.plan
    }

    pub(super) fn phase_is_over(&self) -> bool {
        self.next_plan.is_some()
    }

    pub(super) fn workers(&self) -> usize {
        self.workers
    }

    fn allowed_workers(&self) -> usize {
        self.limit.get().min(self.settings.threads)
    }

    pub(super) fn chunk_size(&self) -> usize {
        match (self.plan, self.settings.chunk) {
            (Plan::Forwarding, _) | (_, None) => self.chunk_size,
            (_, Some(fixed)) => fixed,
        }
    }

    pub(super) fn horizon(&self) -> usize {
        self.settings.horizon.unwrap_or(self.horizon)
    }

    fn horizon_range(&self) -> (usize, usize) {
        let workers = self.workers;
        match self.plan {
            // Blocked events take up room but no worker.
            Plan::Forwarding => (4 * workers, 16 * workers),
            _ => (workers, 8 * workers),
        }
    }

    fn best_plan(&self, model: &Model) -> Plan {
        let Settings {
            always_speculate: always,
            forwarding,
            chunk,
            ..
        } = self.settings;
        let allowed = [
            (Plan::Solo, !always),
            (Plan::Pipeline, !always),
            (Plan::Chunks, forwarding != Some(true)),
            (
                Plan::Forwarding,
                forwarding.unwrap_or(chunk.is_none_or(|events| events == 1)),
            ),
        ];
        let plans = allowed
            .into_iter()
            .filter_map(|(plan, allowed)| allowed.then_some(plan));
        let better = |plan, than| model.cost_ns(plan) * MARGIN < model.cost_ns(than);
        (plans.reduce(|best, plan| if better(plan, best) { plan } else { best }))
            .unwrap_or(self.plan)
    }

    /// Whether the solo loop should sample conflicts now.
    pub(super) fn wants_probe(&self, now_ns: u64) -> bool {
        now_ns >= self.next_probe_ns
    }

    pub(super) fn probed(&mut self, conflicts: Conflicts) {
        self.model.conflicts = conflicts;
        self.next_probe_ns = u64::MAX;
    }

    /// Takes in a timed chunk of the solo loop.
    pub(super) fn observe_solo(&mut self, tally: Tally, now_ns: u64) {
        if self.allowed_workers() != self.workers {
            self.next_plan = Some(Plan::Solo);
            return;
        }
        self.epoch.add(tally);
        let Tally {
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
        // Noise only ever adds time, so a fall is believed at once and a rise by degrees.
        let trend = |old: f64, new: f64| new.min(old * 1.5 + 1.0);
        self.model.operator_ns = trend(self.model.operator_ns, operator_ns);
        self.model.stateless_ns = match self.solo_ns.is_finite() {
            true => trend(self.model.stateless_ns, stateless_ns),
            false => stateless_ns,
        };
        self.solo_ns = self.model.cost_ns(Plan::Solo);
        if self.next_probe_ns != u64::MAX {
            return;
        }
        if now_ns >= self.rest_until_ns {
            self.next_plan = Some(self.best_plan(&self.model)).filter(|&best| best != Plan::Solo);
        }
        let without_conflicts = Model {
            conflicts: Conflicts::default(),
            ..self.model
        };
        if !self.phase_is_over() && self.best_plan(&without_conflicts) != Plan::Solo {
            self.next_probe_ns = (now_ns + PROBE_INTERVAL_NS).max(self.rest_until_ns);
        }
    }

    /// Takes in some of a crew's chunks.
    pub(super) fn observe_crew(&mut self, tally: Tally, now_ns: u64) {
        self.epoch.add(tally);
        let long_enough = self.epoch.chunks as usize >= 8 * self.workers
            && now_ns - self.epoch_start_ns >= EPOCH_NS;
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

        // A crew that waits for its source is as fast as it can be, and keeps queues short.
        let starved =
            epoch.pull_ns * 4 > elapsed_ns * self.workers as u64 / u64::from(TIMED_ONE_IN);
        let solo_ns = self.solo_ns.min(self.model.cost_ns(Plan::Solo));
        let slow = match starved {
            true => abort_share > 0.5 || self.best_plan(&self.model) == Plan::Solo,
            false => elapsed_ns as f64 / events > solo_ns * 0.98,
        };
        self.slow_epochs = if slow { self.slow_epochs + 1 } else { 0 };
        // A descheduled thread explains slowness, but not aborts.
        let hopeless = slow && abort_share > 0.7;
        if (hopeless || self.slow_epochs >= SLOW_EPOCHS_TO_LEAVE) && !self.settings.always_speculate
        {
            return self.rest(now_ns);
        }
        let best = self.best_plan(&self.model);
        let much_better = self.model.cost_ns(best) * 1.15 < self.model.cost_ns(self.plan);
        if much_better && best != Plan::Solo && self.epochs > 1 {
            self.next_plan = Some(best);
        } else if self.allowed_workers() != self.workers {
            self.next_plan = Some(self.plan);
        } else if self.conflicts_are_stale(now_ns) {
            (self.next_plan, self.next_probe_ns) = (Some(Plan::Solo), now_ns);
        }
    }

    fn conflicts_are_stale(&self, now_ns: u64) -> bool {
        matches!(self.plan, Plan::Pipeline | Plan::Forwarding)
            && !self.settings.always_speculate
            && now_ns - self.phase_start_ns >= BLIND_PHASE.0
            && self.phase_events >= BLIND_PHASE.1 * self.workers as u64
    }

    fn learn(&mut self, epoch: &Tally, abort_share: f64) {
        if let Some(operator_ns) = epoch.per_event(epoch.operator_ns)
            && self.plan != Plan::Pipeline
        {
            self.model.operator_ns = operator_ns.min(self.model.operator_ns * 1.5 + 1.0);
        }
        if epoch.timed_pulls > 0 {
            let seen = HAND_OVER_IN_PULLS * epoch.pull_ns as f64 / f64::from(epoch.timed_pulls);
            let seen = seen.clamp(HAND_OVER_NS.0, HAND_OVER_NS.1);
            self.model.hand_over_ns = 0.75 * self.model.hand_over_ns + 0.25 * seen;
        }
        if self.plan == Plan::Chunks {
            let size = f64::from(epoch.events.max(1)) / f64::from(epoch.chunks);
            let per_pair = -(1.0 - abort_share.min(0.95)).ln() / self.model.exposure(size);
            let smoothed = 0.75 * self.model.conflicts.per_pair + 0.25 * per_pair;
            self.model.conflicts = Conflicts::at_random(smoothed.clamp(1e-9, 1.0));
        }
    }

    fn resize(&mut self, abort_share: f64) {
        self.chunk_size = self.model.chunk_size(self.plan).min(self.chunk_size * 2);
        let (least, most) = self.horizon_range();
        if abort_share > 0.25 {
            self.horizon = (self.horizon * 3 / 4).max(least);
        } else if abort_share < 0.1 {
            self.horizon = (self.horizon + self.workers).min(most);
        }
    }

    fn rest(&mut self, now_ns: u64) {
        self.rest_ns = match self.epochs >= LASTING_EPOCHS {
            true => SHORTEST_REST_NS,
            false => (self.rest_ns * 4).min(LONGEST_REST_NS),
        };
        self.rest_until_ns = now_ns + self.rest_ns;
        self.next_probe_ns = self.rest_until_ns;
        // Only a crew can measure it, so it must not keep the next crew from starting.
        self.model.hand_over_ns = HAND_OVER_NS.0;
        self.next_plan = Some(Plan::Solo);
    }
}
