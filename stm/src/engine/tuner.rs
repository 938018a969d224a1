//! Picks each phase's strategy, chunk size and horizon from what was measured. Time is passed in.

use super::Settings;
use super::horizon::RepairRate;
use super::limit::WorkerLimit;
use super::model::{Accesses, Conflicts, Model, Strategy};
use super::sample::Sample;

/// The least and the most that a chunk is taken to cost. Between cores on different dies it costs
/// several times what it does on one, and a virtual machine's cores move.
const HAND_OVER_NS: (f64, f64) = (400.0, 2500.0);
/// A pull fetches about a fifth of the cache lines that a chunk does.
const HAND_OVER_IN_PULLS: f64 = 5.0;
/// A strategy must promise to be this much faster than a simpler one.
const MARGIN: f64 = 1.05;
/// A parallel phase is judged on stretches at least this long.
const EPOCH_NS: u64 = 200_000;
/// One slow epoch may be a descheduled thread.
const SLOW_EPOCHS_TO_LEAVE: u32 = 3;
/// A parallel phase that lasted this many epochs was no mistake.
const LASTING_EPOCHS: u32 = 16;
const SHORTEST_REST_NS: u64 = 250_000;
const LONGEST_REST_NS: u64 = 64_000_000;
/// So that trying in vain costs a few hundredths of the time.
const REST_IN_LOSSES: u64 = 30;
/// A probe costs a few microseconds, or far more if its events copy large values.
const PROBE_INTERVAL_NS: u64 = 1_000_000;
const PROBE_INTERVAL_IN_COSTS: f64 = 200.0;
/// A strategy that cannot see conflicts stops for a probe after so long, and so many events a worker.
const BLIND_PHASE: (u64, u64) = (100_000_000, 6_400);
/// The first events run on cold caches, so no strategy rests on less than this.
const FIRST_LOOK_NS: u64 = 50_000;
/// Events cheaper than this take longer to warm the caches than they do to run, and tables are
/// still growing at first. So their cost in the plain loop is measured again and again.
const CHEAP_EVENT_NS: f64 = 2_000.0;
/// How long cheap events run solo before anything is decided.
const WARM_UP_NS: u64 = 500_000;
/// The least and the most that they run in parallel before the next measurement.
const CHEAP_PHASE_NS: (u64, u64) = (4_000_000, 256_000_000);
/// A speed-up of this much for each worker shows that the plain loop's cost is out of date.
const IMPOSSIBLE_GAIN: f64 = 1.5;

/// Of a parallel phase's chunks. It is odd, so that workers who take turns are all timed.
pub(super) const TIMED_ONE_IN: u32 = 7;

pub(super) struct Tuner {
    settings: Settings,
    limit: WorkerLimit,
    /// Of this phase.
    workers: usize,
    model: Model,
    strategy: Strategy,
    /// Set once this phase should end.
    next_strategy: Option<Strategy>,
    chunk_size: usize,
    horizon: usize,
    repairs: RepairRate,
    /// The plain loop's cost, as last measured.
    solo_ns: f64,
    epoch: Sample,
    epoch_start_ns: u64,
    phase_start_ns: u64,
    phase_events: u64,
    epochs: u32,
    slow_epochs: u32,
    /// How long to stay solo after a parallel phase has lost. It grows while they keep losing.
    rest_ns: u64,
    rest_until_ns: u64,
    /// How long a parallel phase may now run on a doubtful `solo_ns`. It grows while they win.
    cheap_phase_ns: u64,
    /// When to look at conflicts again, while solo.
    next_probe_ns: u64,
    has_probed: bool,
    /// What the latest probe has taken beyond its events' time in the plain loop.
    probe_ns: f64,
}

impl Tuner {
    pub(super) fn new(settings: Settings, limit: WorkerLimit) -> Self {
        let strategy = match (settings.always_speculate, settings.forwarding) {
            (false, _) => Strategy::Solo,
            (true, Some(true)) => Strategy::Forwarding,
            (true, _) => Strategy::Chunks,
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
                accesses: Accesses::default(),
            },
            strategy,
            next_strategy: None,
            chunk_size: 1,
            horizon: 1,
            repairs: RepairRate::default(),
            solo_ns: f64::INFINITY,
            epoch: Sample::default(),
            epoch_start_ns: 0,
            phase_start_ns: 0,
            phase_events: 0,
            epochs: 0,
            slow_epochs: 0,
            rest_ns: SHORTEST_REST_NS,
            rest_until_ns: 0,
            cheap_phase_ns: CHEAP_PHASE_NS.0,
            next_probe_ns: u64::MAX,
            has_probed: false,
            probe_ns: 0.0,
        }
    }

    pub(super) fn begin_phase(&mut self, now_ns: u64) -> Strategy {
        self.strategy = self.next_strategy.take().unwrap_or(self.strategy);
        self.workers = self.allowed_workers();
        self.model.workers = self.workers as f64;
        self.chunk_size = self.model.chunk_size(self.strategy);
        self.repairs = RepairRate::default();
        self.horizon = 8 * self.workers;
        self.follow_repairs();
        self.epoch = Sample::default();
        self.epoch_start_ns = now_ns;
        self.phase_start_ns = now_ns;
        self.phase_events = 0;
        self.epochs = 0;
        self.slow_epochs = 0;
        self.strategy
    }

    pub(super) fn phase_is_over(&self) -> bool {
        self.next_strategy.is_some()
    }

    pub(super) fn workers(&self) -> usize {
        self.workers
    }

    fn allowed_workers(&self) -> usize {
        self.limit.get().min(self.settings.threads)
    }

    pub(super) fn chunk_size(&self) -> usize {
        match (self.strategy, self.settings.chunk) {
            (Strategy::Forwarding, _) | (_, None) => self.chunk_size,
            (_, Some(fixed)) => fixed,
        }
    }

    pub(super) fn horizon(&self) -> usize {
        self.settings.horizon.unwrap_or(self.horizon)
    }

    fn follow_repairs(&mut self) {
        if self.strategy == Strategy::Chunks {
            self.horizon = self.repairs.best_horizon().clamp(2, 8 * self.workers);
        }
    }

    fn best_strategy(&self, model: &Model) -> Strategy {
        let Settings {
            always_speculate: always,
            forwarding,
            chunk,
            ..
        } = self.settings;
        let allowed = [
            (Strategy::Solo, !always),
            (Strategy::Pipeline, !always),
            (Strategy::Chunks, forwarding != Some(true)),
            (
                Strategy::Forwarding,
                forwarding.unwrap_or(chunk.is_none_or(|events| events == 1)),
            ),
        ];
        let strategies = allowed
            .into_iter()
            .filter_map(|(strategy, allowed)| allowed.then_some(strategy));
        let better = |strategy, than| model.cost_ns(strategy) * MARGIN < model.cost_ns(than);
        (strategies.reduce(|best, strategy| {
            if better(strategy, best) {
                strategy
            } else {
                best
            }
        }))
        .unwrap_or(self.strategy)
    }

    /// Whether the solo loop should sample conflicts now.
    pub(super) fn wants_probe(&self, now_ns: u64) -> bool {
        now_ns >= self.next_probe_ns
    }

    pub(super) fn observe_probing(&mut self, events: usize, elapsed_ns: u64) {
        // Among costly events, the difference would be their own variation.
        if self.solo_ns < CHEAP_EVENT_NS {
            self.probe_ns += elapsed_ns as f64 - events as f64 * self.model.operator_ns;
        }
    }

    pub(super) fn probed(&mut self, conflicts: Conflicts, accesses: Accesses) {
        self.model.conflicts = conflicts;
        self.model.accesses = accesses;
        self.has_probed = true;
        self.next_probe_ns = u64::MAX;
    }

    /// Takes in a timed chunk of the solo loop.
    pub(super) fn observe_solo(&mut self, sample: Sample, now_ns: u64) {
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
        // Noise only ever adds time, so a fall is believed at once and a rise by degrees.
        let trend = |old: f64, new: f64| new.min(old * 1.5 + 1.0);
        self.model.operator_ns = trend(self.model.operator_ns, operator_ns);
        self.model.stateless_ns = match self.solo_ns.is_finite() {
            true => trend(self.model.stateless_ns, stateless_ns),
            false => stateless_ns,
        };
        self.solo_ns = self.model.cost_ns(Strategy::Solo);
        let warming = self.solo_ns < CHEAP_EVENT_NS && now_ns - self.phase_start_ns < WARM_UP_NS;
        if warming || self.next_probe_ns != u64::MAX {
            return;
        }
        // Whether cheap events gain depends on how many keys they touch.
        if self.solo_ns < CHEAP_EVENT_NS && !self.has_probed {
            self.next_probe_ns = now_ns;
            return;
        }
        if now_ns >= self.rest_until_ns {
            self.next_strategy =
                Some(self.best_strategy(&self.model)).filter(|&best| best != Strategy::Solo);
        }
        let at_best = Model {
            conflicts: Conflicts::default(),
            accesses: Accesses::default(),
            ..self.model
        };
        if !self.phase_is_over() && self.best_strategy(&at_best) != Strategy::Solo {
            let earned_ns = (std::mem::take(&mut self.probe_ns) * PROBE_INTERVAL_IN_COSTS) as u64;
            let interval_ns = earned_ns.clamp(PROBE_INTERVAL_NS, LONGEST_REST_NS);
            self.next_probe_ns = (now_ns + interval_ns).max(self.rest_until_ns);
        }
    }

    /// Takes in some of a parallel phase's chunks.
    pub(super) fn observe_parallel(&mut self, sample: Sample, now_ns: u64) {
        self.epoch.add(sample);
        self.repairs.observe(&sample);
        self.follow_repairs();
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

        // Workers that wait for their source are as fast as they can be, and keep queues short.
        let starved =
            epoch.pull_ns * 4 > elapsed_ns * self.workers as u64 / u64::from(TIMED_ONE_IN);
        let solo_ns = self.solo_ns.min(self.model.cost_ns(Strategy::Solo));
        let slow = match starved {
            true => abort_share > 0.5 || self.best_strategy(&self.model) == Strategy::Solo,
            false => elapsed_ns as f64 / events > solo_ns * 0.98,
        };
        self.slow_epochs = if slow { self.slow_epochs + 1 } else { 0 };
        // A descheduled thread explains slowness, but not aborts.
        let hopeless = slow && abort_share > 0.7;
        if (hopeless || self.slow_epochs >= SLOW_EPOCHS_TO_LEAVE) && !self.settings.always_speculate
        {
            // Conflicts pass, and a probe sees when. Nothing shows when overheads have.
            let lost_ns =
                (now_ns - self.phase_start_ns) as f64 - self.phase_events as f64 * solo_ns;
            let blameless = starved || abort_share > 0.25;
            return self.rest(now_ns, if blameless { 0 } else { lost_ns as u64 });
        }
        let best = self.best_strategy(&self.model);
        let much_better = self.model.cost_ns(best) * 1.15 < self.model.cost_ns(self.strategy);
        if much_better && best != Strategy::Solo && self.epochs > 1 {
            self.next_strategy = Some(best);
        } else if self.allowed_workers() != self.workers {
            self.next_strategy = Some(self.strategy);
        } else if self.conflicts_are_stale(now_ns) {
            self.next_strategy = Some(Strategy::Solo);
            self.next_probe_ns = now_ns;
        } else if self.solo_cost_is_stale(now_ns, elapsed_ns as f64 / events) {
            self.cheap_phase_ns = (self.cheap_phase_ns * 8).min(CHEAP_PHASE_NS.1);
            self.next_strategy = Some(Strategy::Solo);
        }
    }

    /// A clear win needs no second look, but an impossible one does. A first look that met a page
    /// fault takes cheap events for costly ones, and would keep their chunks tiny for good.
    fn solo_cost_is_stale(&self, now_ns: u64, event_ns: f64) -> bool {
        let is_clear = self.solo_ns > CHEAP_EVENT_NS / 4.0 && event_ns * 1.5 < self.solo_ns;
        let is_impossible = event_ns * self.workers as f64 * IMPOSSIBLE_GAIN < self.solo_ns;
        (is_impossible || (self.solo_ns < CHEAP_EVENT_NS && !is_clear))
            && !self.settings.always_speculate
            && now_ns - self.phase_start_ns >= self.cheap_phase_ns
    }

    fn conflicts_are_stale(&self, now_ns: u64) -> bool {
        matches!(self.strategy, Strategy::Pipeline | Strategy::Forwarding)
            && !self.settings.always_speculate
            && now_ns - self.phase_start_ns >= BLIND_PHASE.0
            && self.phase_events >= BLIND_PHASE.1 * self.workers as u64
    }

    fn learn(&mut self, epoch: &Sample, abort_share: f64) {
        if let Some(operator_ns) = epoch.per_event(epoch.operator_ns)
            && self.strategy != Strategy::Pipeline
        {
            self.model.operator_ns = operator_ns.min(self.model.operator_ns * 1.5 + 1.0);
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
        self.chunk_size = self
            .model
            .chunk_size(self.strategy)
            .min(self.chunk_size * 2);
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
        let earned_ns = lost_ns.saturating_mul(REST_IN_LOSSES).min(LONGEST_REST_NS);
        self.rest_until_ns = now_ns + self.rest_ns.max(earned_ns);
        self.next_probe_ns = self.rest_until_ns;
        // Only a parallel phase can measure it, so it must not keep the next one from starting.
        self.model.hand_over_ns = HAND_OVER_NS.0;
        self.next_strategy = Some(Strategy::Solo);
    }
}
