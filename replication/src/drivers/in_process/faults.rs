//! Injected faults: planned crashes, and seeded storms.

use std::time::Duration;

use inorder_stm::params::{Params, Typed};
use inorder_stm::runtime::{Lock, is_simulated, now};
use inorder_stm::{Error, Report};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use smallvec::{SmallVec, smallvec};

use crate::protocol::tentative::EVENT_RUNS;

inorder_stm::params! { pub(super) PARAMS = [
    CRASHES = integer("crashes", "0", 0..=1_000_000, "crashes to inject, in each copy of the operator in turn"),
    CRASH_AFTER = integer("crash_after", "100", 1..=1 << 40, "events from one injected crash to the next"),
    DETECTION = duration("detection", "10ms", "1m", "how long a crash goes unnoticed"),
    STORM = duration("storm", "0", "1h", "for so long: random crashes, torn logs, partitions, and lost, late and repeated messages"),
    FAULT_SEED = integer("fault_seed", "0", 0..=u64::MAX, "seeds storms and misordering"),
] }

/// Those of both kinds of replication that may never be counted.
const COUNTERS: &[&str] = &["failovers", "revocations", "rollbacks", "reused"];

/// With [`EVENT_RUNS`], it only serves to make `speculated` a mean over all copies and their re-runs.
pub(super) const ADMITTED: &str = "admitted";

/// A partition lasts this long, and the next may follow at once.
const PARTITION_NS: u64 = 15_000_000;
/// A simulated run that releases nothing for so long after a storm is stuck.
const PATIENCE_NS: u64 = 60_000_000_000;

pub(super) fn nanoseconds(params: &Params, param: Typed<Duration>) -> u64 {
    param.get(params).as_nanos() as u64
}

pub(super) struct Faults {
    pub detection_ns: u64,
    pub seed: u64,
    crashes: u64,
    crash_after: u64,
    /// 0 without a storm.
    storm_ends_ns: u64,
    storm: Lock<Storm>,
    /// How many recoveries have ended, and how long they took in all.
    recoveries: Lock<(u64, u64)>,
}

/// Each storm draws its own mix, so that some have one kind of fault alone.
struct Storm {
    rng: Xoshiro256PlusPlus,
    loss: f64,
    repetition: f64,
    partition: f64,
    crash: f64,
    delay_ns: u64,
    struck: u64,
}

impl Faults {
    pub fn new(params: &Params) -> Self {
        let seed = FAULT_SEED.get(params);
        let storm_ns = nanoseconds(params, STORM);
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut pick = |choices: &[f64]| *choices.choose(&mut rng).expect("not empty");
        let storm = Storm {
            loss: pick(&[0.0, 0.02, 0.2]),
            repetition: pick(&[0.0, 0.1, 0.5]),
            partition: pick(&[0.0, 0.0, 0.2]),
            crash: pick(&[0.002, 0.01, 0.04]),
            delay_ns: pick(&[0.0, 3e5, 3e6, 3e7]) as u64,
            rng,
            struck: 0,
        };
        Self {
            detection_ns: nanoseconds(params, DETECTION),
            seed,
            crashes: CRASHES.get(params),
            crash_after: CRASH_AFTER.get(params),
            storm_ends_ns: if storm_ns == 0 { 0 } else { now() + storm_ns },
            storm: Lock::new(storm),
            recoveries: Lock::default(),
        }
    }

    pub fn may_crash(&self) -> bool {
        self.crashes > 0 || self.storm_ends_ns > 0
    }

    fn in_storm<R>(&self, act: impl FnOnce(&mut Storm) -> R) -> Option<R> {
        (self.storm_ends_ns > 0 && now() < self.storm_ends_ns).then(|| act(&mut self.storm.lock()))
    }

    /// The delay of each copy of a message that arrives.
    pub fn copies(&self, from: usize, to: usize) -> SmallVec<[u64; 2]> {
        let copies = self.in_storm(|storm| {
            let link = (self.seed.rotate_left(32) ^ (now() / PARTITION_NS)) << 16
                | (from << 8 | to) as u64;
            let cut = Xoshiro256PlusPlus::seed_from_u64(link).random_bool(storm.partition);
            let copies = match cut || storm.rng.random_bool(storm.loss) {
                true => 0,
                false => 1 + usize::from(storm.rng.random_bool(storm.repetition)),
            };
            storm.struck += u64::from(copies != 1);
            let delay_ns = |_| storm.rng.random_range(0..=storm.delay_ns);
            (0..copies).map(delay_ns).collect()
        });
        copies.unwrap_or_else(|| smallvec![0])
    }

    /// A random number up to `most` in a storm, and otherwise 0.
    pub fn up_to(&self, most: u64) -> u64 {
        self.in_storm(|storm| storm.rng.random_range(0..=most))
            .unwrap_or(0)
    }

    /// Whether a storm crashes the caller at this step.
    pub fn strikes(&self) -> bool {
        self.in_storm(|storm| storm.rng.random_bool(storm.crash))
            .unwrap_or(false)
    }

    /// After how many events each planned crash of one of `copies` comes.
    pub fn plan(&self, copy: usize, copies: usize) -> impl Iterator<Item = u64> {
        (copy as u64..self.crashes)
            .step_by(copies)
            .map(|crash| (crash + 1).saturating_mul(self.crash_after))
    }

    pub fn recovered(&self, crashed_at_ns: u64) {
        let mut recoveries = self.recoveries.lock();
        recoveries.0 += 1;
        recoveries.1 += now().saturating_sub(crashed_at_ns);
    }

    /// Turns what would be an endless simulation into an error.
    pub fn check_progress(&self, last_release_ns: u64) -> Result<(), Error> {
        let stuck = is_simulated()
            && self.storm_ends_ns > 0
            && now() > self.storm_ends_ns.max(last_release_ns) + PATIENCE_NS;
        if stuck {
            let cause = "no output turned final for a minute after the storm";
            return Err(Error::Worker(cause.into()));
        }
        Ok(())
    }

    /// Adds up the workers' reports. Every counter in `names` is there, if only as 0.
    pub fn report(&self, names: &[&'static str], reports: Vec<Report>) -> Report {
        let mut total: Report = reports.into_iter().sum();
        (COUNTERS.iter().chain(names)).for_each(|name| total.count(name, 0));
        let [admitted, runs] =
            [ADMITTED, EVENT_RUNS].map(|name| total.counters.remove(name).unwrap_or(0));
        total.speculated =
            (total.speculated as f64 / runs.max(1) as f64 * admitted as f64).round() as u64;
        total.count("message_faults", self.storm.lock().struck);
        let (recoveries, spent_ns) = *self.recoveries.lock();
        if let Some(mean_ns) = spent_ns.checked_div(recoveries) {
            total.count("recovery_us", mean_ns.div_ceil(1000));
            total.count("recovery_ms", mean_ns.div_ceil(1_000_000));
        }
        total
    }
}
