//! The times of a simulation's slices, in a form small enough to store.
//!
//! A run has millions of slices, so each is charged the *price* of its kind, and only changes of price
//! are stored. A price changes when one slice is far from it, or the slices since the last change are
//! together. What they were charged too little or too much is made up over the next ones, so the
//! charges of each kind add up to its measured time. The simulation runs on these charges from the
//! start, and so repeats exactly from them.

use serde::{Deserialize, Serialize};

/// How far a slice may be from its price. This doubles after so many changes, which bounds their number.
const FIRST_TOLERANCE_PS: i64 = 250_000;
const CHANGES_A_DOUBLING: usize = 400;
const DRIFT_IN_TOLERANCES: i64 = 4;
/// Where latency is measured, a slice that is this far off, and by a factor of two, is never averaged away.
const TAIL_PS: i64 = 2_000_000;
/// The unit of stored times.
const GRAIN_PS: i64 = 250;

/// What a [timed simulation](super::simulate_timed) needs to run again exactly, on any machine.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timings {
    changes: Vec<Change>,
    slices: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Change {
    /// Slices since the change before, this one included.
    after: u64,
    price: u64,
    owed: i64,
}

impl Timings {
    /// A few bytes for each change, and some thousands of those.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("they are plain numbers")
    }

    /// `None` unless [`Timings::to_bytes`] could have written them.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        const MOST: u64 = i64::MAX as u64 / GRAIN_PS as u64 / 1024;
        let is_sound = |change: &Change| change.price.max(change.owed.unsigned_abs()) < MOST;
        (postcard::from_bytes(bytes).ok()).filter(|all: &Self| all.changes.iter().all(is_sound))
    }
}

/// In picoseconds. A repeat uses only the first two.
#[derive(Default)]
struct Kind {
    price: i64,
    owed: i64,
    /// What was measured, and is neither charged nor owed.
    drift: i64,
    /// Of the slices since the price was set.
    total: i64,
    count: i64,
}

/// Charges slices, and writes their timings or reads them.
#[derive(Default)]
pub(super) struct Tariff {
    kinds: foldhash::HashMap<u64, Kind>,
    /// Of the slices so far.
    pub(super) timings: Timings,
    since_change: u64,
    /// Set once a worker has slept until a given time, as it does for paced arrivals.
    pub(super) keeps_tails: bool,
    stored: Timings,
}

impl Tariff {
    pub(super) fn repeating(stored: Timings) -> Self {
        Self {
            stored,
            ..Self::default()
        }
    }

    /// The picoseconds to charge for a slice. Without a measurement, the stored timings decide.
    pub(super) fn charge(&mut self, kind: u64, measured_ps: Option<i64>) -> u64 {
        let Timings { changes, slices } = &mut self.timings;
        let is_new = !self.kinds.contains_key(&kind);
        let kind = self.kinds.entry(kind).or_default();
        (*slices, self.since_change) = (*slices + 1, self.since_change + 1);
        let after = self.since_change;
        let change = match measured_ps {
            Some(ps) => {
                let doublings = (changes.len() / CHANGES_A_DOUBLING).min(32);
                let tolerance = FIRST_TOLERANCE_PS << doublings;
                let off = (ps - kind.price).abs();
                let is_tail = self.keeps_tails && off > TAIL_PS.max(ps.min(kind.price));
                kind.observe(ps, is_new || is_tail || off > tolerance, tolerance, after)
            }
            None => {
                (self.stored.changes.get(changes.len()).copied()).filter(|it| it.after == after)
            }
        };
        if let Some(change) = change {
            kind.price = change.price as i64 * GRAIN_PS;
            kind.owed = kind.owed.saturating_add(change.owed * GRAIN_PS);
            changes.push(change);
            self.since_change = 0;
        }
        // By degrees, so that no slice seems far faster or slower than it was.
        let paid = kind.owed.clamp(-kind.price / 8, kind.price / 8 + 1000);
        kind.owed -= paid;
        (kind.price + paid) as u64
    }
}

impl Kind {
    fn observe(
        &mut self,
        measured: i64,
        stands_out: bool,
        tolerance: i64,
        after: u64,
    ) -> Option<Change> {
        (self.total, self.count) = (self.total + measured, self.count + 1);
        if self.price == 0 {
            // Nothing can be taken off a free slice, so a kind that measures below 0 needs no change.
            self.drift = self.drift.max(-tolerance);
        }
        let price = if stands_out {
            measured
        } else if (self.drift + measured - self.price).abs() > DRIFT_IN_TOLERANCES * tolerance {
            self.total / self.count
        } else {
            self.drift += measured - self.price;
            return None;
        };
        let price = price.max(0) / GRAIN_PS;
        let drift = self.drift + measured - price * GRAIN_PS;
        (self.drift, self.total, self.count) = (drift % GRAIN_PS, 0, 0);
        Some(Change {
            after,
            price: price as u64,
            owed: drift / GRAIN_PS,
        })
    }
}

#[test]
fn charges_add_up_to_what_was_measured_and_repeat_from_a_few_bytes() {
    // Two noisy kinds. The second grows tenfold half-way, and is sometimes interrupted.
    let slice = |number: u64| {
        let noise = (crate::hash::mix(number) % 40_000) as i64 - 20_000;
        let mean = match number {
            _ if number.is_multiple_of(2) => 15_000,
            _ if number.is_multiple_of(10_001) => 20_000_000,
            ..500_000 => 200_000,
            _ => 2_000_000,
        };
        (number % 2, mean + noise)
    };
    let (slices, mut first) = (Vec::from_iter((0..1_000_000).map(slice)), Tariff::default());
    let charges = Vec::from_iter(
        slices
            .iter()
            .map(|&(kind, ps)| first.charge(kind, Some(ps))),
    );
    for kind in [0, 1] {
        let measured: i64 = slices.iter().skip(kind).step_by(2).map(|it| it.1).sum();
        let charged: u64 = charges.iter().skip(kind).step_by(2).sum();
        assert!((charged as f64 / measured as f64 - 1.0).abs() < 0.002);
    }
    let bytes = first.timings.to_bytes();
    assert!(bytes.len() < 10_000, "{}", bytes.len());
    let mut again = Tariff::repeating(Timings::from_bytes(&bytes).unwrap());
    assert!((slices.iter().map(|&(kind, _)| again.charge(kind, None))).eq(charges));
    assert_eq!(again.timings, first.timings);
}

#[test]
fn rare_slow_slices_stay_slow_however_many_there_are() {
    let mut tariff = Tariff {
        keeps_tails: true,
        ..Tariff::default()
    };
    let slice = |number: i64| {
        if number % 100 == 99 {
            50_000_000
        } else {
            1_000_000
        }
    };
    assert!(
        (0..500_000)
            .map(slice)
            .all(|ps| tariff.charge(0, Some(ps)) == ps as u64)
    );
}
