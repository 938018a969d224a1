//! Finds the highest rate that a point sustains, for `rate = "max"` and shares of it.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use inorder_stm::params::Param;

use super::ExecutorTrial;
use crate::row::OVERLOADED;
use crate::{BadSetting, Fields, Outcome, Run};

pub const LATENCY_TARGET: Param = Param::duration(
    "latency_target",
    "0",
    "1h",
    "for a rate of `max` or a share of it, the p99 that a sustained rate must also keep",
);

/// The search ends when a rate that is sustained and one that is not are within this factor.
const RESOLUTION: f64 = 1.02;
/// It gives up this many times below or above the unpaced throughput.
const REACH: f64 = 50.0;
/// A rate so far above the throughput of every run only seemed to be sustained.
const CREDIBLE: f64 = 1.1;
const TOO_SHORT: &str = "overload doesn't show in so short a run: raise `events` or `duration`";
/// About how many runs it takes.
pub const PROBES: u32 = 6;

/// The rates that were found, by point and seed, so that all shares are of one search.
#[derive(Default)]
pub struct Found(Mutex<HashMap<(String, u64), f64>>);

/// The settings `rate` and `latency_target` of a point that asks for a share.
pub fn resolve(given: &Fields, share: f64) -> Result<Fields, BadSetting> {
    let rate = given.text("rate").unwrap_or_default().trim();
    if !(0.01..=100.0).contains(&share) {
        let cause = format!("`rate` must be from 1% to 10000% of the highest, not `{rate}`");
        return Err(BadSetting::new("rate", cause));
    }
    let mut point = Fields::new().with("rate", rate);
    if given.get(LATENCY_TARGET.name).is_some() {
        point.extend(&given.resolve(&[LATENCY_TARGET])?);
    }
    Ok(point)
}

/// Why a search has no result: a run that went wrong, or no rate that would do.
type Stopped = Box<Outcome>;

impl ExecutorTrial {
    /// Makes a run whose rate is a share of the highest.
    pub(super) fn run_share(&self, run: &Run, share: f64) -> Result<Outcome, Stopped> {
        let stored = (run.timings.as_ref()).and_then(|stored| stored.taken.number("max_rate"));
        let mut highest = stored.map_or_else(|| self.highest_rate(run), Ok)?;
        let mut outcome = self.run_at(run, share * highest, run.recorded)?;
        // What `max` reports must itself have been sustained.
        if run.point.text("rate") == Some("max") && !is_sustained(&run.point, &outcome) {
            let mut confirms = |rate| {
                outcome = self.run_at(run, rate, run.recorded)?;
                Ok(is_sustained(&run.point, &outcome))
            };
            if !confirms(highest)? {
                highest = descend(highest, &mut confirms)?.0;
            }
        }
        outcome.fields.set("max_rate", highest);
        if let Some(timings) = &mut outcome.timings {
            timings.taken.set("max_rate", highest);
        }
        outcome.fields.set("offered_rate", share * highest);
        Ok(outcome)
    }

    pub(super) fn highest_rate(&self, run: &Run) -> Result<f64, Stopped> {
        let mut unpaced = run.point.clone();
        unpaced.remove("rate");
        let key = (unpaced.key(), run.seed);
        let found = || self.found.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&rate) = found().get(&key) {
            return Ok(rate);
        }
        let start = self.attempt(run, unpaced.with("disorder", 0.0), false)?;
        let unpaced = start.fields.number("throughput").unwrap_or(1.0);
        let mut best = unpaced;
        let mut sustains = |rate| {
            // One stall of the machine can spoil a run, and none can save one.
            for _ in 0..2 {
                let outcome = self.run_at(run, rate, false)?;
                best = best.max(outcome.fields.number("throughput").unwrap_or(0.0));
                if is_sustained(&run.point, &outcome) {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let rate = highest(unpaced, &mut sustains)?;
        if rate > CREDIBLE * best {
            return Err(Outcome::unsupported(TOO_SHORT).into());
        }
        found().insert(key, rate);
        Ok(rate)
    }

    fn run_at(&self, run: &Run, rate: f64, recorded: bool) -> Result<Outcome, Stopped> {
        self.attempt(run, run.point.clone().with("rate", rate), recorded)
    }

    fn attempt(&self, run: &Run, point: Fields, recorded: bool) -> Result<Outcome, Stopped> {
        let outcome = self.run_once(&Run {
            point,
            recorded,
            ..run.clone()
        });
        if outcome.is_ok() {
            Ok(outcome)
        } else {
            Err(outcome.into())
        }
    }
}

fn is_sustained(point: &Fields, outcome: &Outcome) -> bool {
    let target_ns = point.number(LATENCY_TARGET.name).filter(|&ns| ns > 0.0);
    let p99_us = outcome.fields.number("latency_p99_us");
    !outcome.fields.flag(OVERLOADED)
        && (p99_us.zip(target_ns)).is_none_or(|(us, ns)| us * 1e3 <= ns)
}

type Probe<'p> = dyn FnMut(f64) -> Result<bool, Stopped> + 'p;

/// Steps away from `start` until the answer changes, and then halves the last step.
fn highest(start: f64, sustains: &mut Probe) -> Result<f64, Stopped> {
    let (mut low, mut high) = match sustains(start)? {
        false => descend(start, sustains)?,
        true => cross(start, RESOLUTION, &mut |rate| Ok(!sustains(rate)?))?
            .map(|(high, low)| (low, high))
            .ok_or_else(|| Outcome::unsupported(TOO_SHORT))?,
    };
    while high / low > RESOLUTION + 1e-9 {
        let middle = (low * high).sqrt();
        *(if sustains(middle)? {
            &mut low
        } else {
            &mut high
        }) = middle;
    }
    Ok(low)
}

fn descend(start: f64, sustains: &mut Probe) -> Result<(f64, f64), Stopped> {
    cross(start, RESOLUTION.recip(), sustains)?.ok_or_else(|| {
        let least = start / REACH;
        let cause = format!("no rate from {least:.0} to {start:.0} a second is sustained: raise any `latency_target`");
        Outcome::unsupported(cause).into()
    })
}

/// The first rate that passes, in steps that grow from the factor `step`, and the rate before it.
fn cross(start: f64, mut step: f64, passes: &mut Probe) -> Result<Option<(f64, f64)>, Stopped> {
    let mut before = start;
    while (1.0 / REACH..REACH).contains(&(before / start)) {
        if passes(before * step)? {
            return Ok(Some((before * step, before)));
        }
        (before, step) = (before * step, (step * step).clamp(0.5, 2.0));
    }
    Ok(None)
}

#[test]
fn a_search_ends_just_below_any_limit_within_reach() {
    for limit in [30.0, 700.0, 999.0, 1001.0, 9000.0] {
        let found = highest(1000.0, &mut |rate| Ok(rate <= limit)).unwrap();
        assert!((limit / RESOLUTION..=limit).contains(&found), "{found}");
    }
    assert!(
        highest(1000.0, &mut |_| Ok(false)).is_err() && highest(1.0, &mut |_| Ok(true)).is_err()
    );
}
