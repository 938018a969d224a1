//! Picks each phase's strategy, chunk size and horizon from what was measured. Time is passed in.

mod estimate;
mod parallel;
mod solo;

use super::Settings;
use super::horizon::RepairRate;
use super::limit::WorkerLimit;
use super::model::{Accesses, BARRIER_NS, Conflicts, Model, Strategy};
use super::owners::{Deal, Routes};
use super::sample::Sample;
use crate::state::SHARDS;
use estimate::Evidence;

/// The least and the most that a chunk is taken to cost. Between cores on different dies it costs
/// several times what it does on one, and a virtual machine's cores move.
const HAND_OVER_NS: (f64, f64) = (400.0, 2500.0);
/// A strategy must promise to be this much faster than a simpler one.
const MARGIN: f64 = 1.05;
const SHORTEST_REST_NS: u64 = 250_000;
const LONGEST_REST_NS: u64 = 64_000_000;
/// Events cheaper than this take longer to warm the caches than they do to run, and tables are
/// still growing at first. So their cost in the plain loop is measured again and again.
const CHEAP_EVENT_NS: f64 = 2_000.0;
/// On a state that outgrows the cache, the first events cost several times what later ones do.
const COLD_START_FACTOR: f64 = 4.0;
/// How long cheap events run solo before anything is decided.
const WARM_UP_NS: u64 = 500_000;
/// The least and the most that they run in parallel before the next measurement.
const CHEAP_PHASE_NS: (u64, u64) = (4_000_000, 256_000_000);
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
    solo_evidence: Evidence,
    /// A parallel phase was ended on a `solo_ns` of too few events.
    doubts_solo_cost: bool,
    /// Behind the model's cost of the operator, from phases of any kind.
    evidence: Evidence,
    outgrows_cache: bool,
    /// What pulling and delivering add to that.
    serial_ns: f64,
    /// When the plain loop last had nothing to do.
    waited_ns: Option<u64>,
    routes: Routes,
    deal: Deal,
    /// By strategy: until when others go first, as it fell short of the model.
    shunned_until_ns: [u64; Strategy::Forwarding as usize + 1],
    epoch: Sample,
    epoch_start_ns: u64,
    phase_start_ns: u64,
    phase_events: u64,
    /// What the phase has left for its end to do.
    debt_ns: f64,
    epochs: u32,
    /// In a row: slower than the plain loop, and far slower than the model.
    slow_epochs: u32,
    poor_epochs: u32,
    /// How long to stay solo after a parallel phase has lost. It grows while they keep losing.
    rest_ns: u64,
    rest_until_ns: u64,
    /// How long a parallel phase may now run on a doubtful `solo_ns`. It grows while they win.
    cheap_phase_ns: u64,
    /// When to look at conflicts again, while solo.
    next_probe_ns: u64,
    next_keys_ns: u64,
    has_probed: bool,
    /// What the latest probe has taken beyond its events' time in the plain loop.
    probe_ns: f64,
}

impl Tuner {
    pub(super) fn new(settings: Settings, limit: WorkerLimit) -> Self {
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
                ownership: None,
                key_ns: None,
                runs_at_once: false,
            },
            strategy: settings.forced().unwrap_or(Strategy::Solo),
            next_strategy: None,
            chunk_size: 1,
            horizon: 1,
            repairs: RepairRate::default(),
            solo_ns: f64::INFINITY,
            solo_evidence: Evidence::default(),
            doubts_solo_cost: false,
            evidence: Evidence::default(),
            outgrows_cache: false,
            serial_ns: 0.0,
            waited_ns: None,
            routes: Routes::default(),
            deal: [0; SHARDS],
            shunned_until_ns: Default::default(),
            debt_ns: 0.0,
            epoch: Sample::default(),
            epoch_start_ns: 0,
            phase_start_ns: 0,
            phase_events: 0,
            epochs: 0,
            slow_epochs: 0,
            poor_epochs: 0,
            rest_ns: SHORTEST_REST_NS,
            rest_until_ns: 0,
            cheap_phase_ns: CHEAP_PHASE_NS.0,
            next_probe_ns: u64::MAX,
            next_keys_ns: 0,
            has_probed: false,
            probe_ns: 0.0,
        }
    }

    pub(super) fn begin_phase(&mut self, now_ns: u64) -> Strategy {
        self.strategy = self.next_strategy.take().unwrap_or(self.strategy);
        self.workers = self.allowed_workers();
        self.model.workers = self.workers as f64;
        if self.strategy == Strategy::Owners {
            self.deal = self.routes.deal(self.workers);
        }
        self.chunk_size = self.model.chunk_size(self.strategy);
        self.repairs = RepairRate::default();
        self.horizon = 8 * self.workers;
        self.follow_repairs();
        self.epoch = Sample::default();
        self.epoch_start_ns = now_ns;
        self.phase_start_ns = now_ns;
        (self.phase_events, self.debt_ns) = (0, 0.0);
        self.epochs = 0;
        (self.slow_epochs, self.poor_epochs) = (0, 0);
        self.strategy
    }

    pub(super) fn phase_is_over(&self) -> bool {
        self.next_strategy.is_some()
    }

    pub(super) fn restart_phase(&mut self) {
        self.next_strategy.get_or_insert(self.strategy);
    }

    pub(super) fn workers(&self) -> usize {
        match self.strategy {
            Strategy::Owners => self.workers.min(SHARDS),
            _ => self.workers,
        }
    }

    pub(super) fn deal(&self) -> Deal {
        self.deal
    }

    pub(super) fn routes_by_hints(&self) -> bool {
        self.settings.routes_by_hints
    }

    /// The fewest events between two barriers that are worth running side by side.
    pub(super) fn least_stretch(&self) -> usize {
        ((2.0 * BARRIER_NS / self.model.operator_ns) as usize).max(2)
    }

    fn events_are_cheap(&self) -> bool {
        self.solo_ns
            < CHEAP_EVENT_NS
                * if self.outgrows_cache {
                    COLD_START_FACTOR
                } else {
                    1.0
                }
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

    fn best_strategy(&self, model: &Model, now_ns: u64) -> Strategy {
        let Settings {
            always_speculate: always,
            forwarding,
            chunk,
            owners,
            sums,
            ..
        } = self.settings;
        if let Some(forced @ (Strategy::Owners | Strategy::Sums)) = self.settings.forced() {
            return forced;
        }
        let is_free = !always && forwarding != Some(true);
        let allowed = [
            (Strategy::Solo, !always),
            (Strategy::Pipeline, !always),
            (Strategy::Owners, is_free && owners.is_none()),
            (Strategy::Sums, is_free && sums.is_none()),
            (Strategy::Chunks, forwarding != Some(true)),
            (
                Strategy::Forwarding,
                forwarding.unwrap_or(chunk.is_none_or(|events| events == 1)),
            ),
        ];
        let strategies = allowed
            .into_iter()
            .filter_map(|(strategy, allowed)| allowed.then_some(strategy))
            .filter(|&strategy| now_ns >= self.shunned_until_ns[strategy as usize]);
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
}
