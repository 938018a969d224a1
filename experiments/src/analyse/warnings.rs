use indexmap::{IndexMap, IndexSet};

use super::summary::Summary;
use crate::Fields;
use crate::calibration;
use crate::row::{Row, SIMULATOR, is_simulated, untimed_method};

/// An interval wider than this share of its mean, on either side, is noise.
const NOISY: f64 = 0.1;
/// Below this many seconds, starting threads is a visible part of a run.
const SHORT: f64 = 0.005;

/// Round trips that differ by this factor mean that threads move between near and far cores.
const UNSTEADY: f64 = 3.0;

pub const DEBUG_BUILD: &str =
    "this is a debug build, so its timings mean little: build it in release mode";

/// Reasons to doubt these results, each with its remedy.
pub fn warnings(summaries: &[Summary], cores: usize, calibration: &Fields) -> Vec<String> {
    let measured: Vec<_> = summaries
        .iter()
        .filter(|summary| !is_simulated(summary.point))
        .collect();
    let mut found = Vec::new();
    let mut warn = |applies: &dyn Fn(&Summary) -> Option<bool>, what: &str| {
        let matching = measured.iter().filter(|it| applies(it) == Some(true));
        if let (count @ 1.., all) = (matching.count(), measured.len()) {
            found.push(format!("{count} of {all} measured points {what}"));
        }
    };
    warn(
        &|summary| Some(summary.point.number("threads")? > cores as f64),
        &format!("use more threads than the {cores} cores here: use fewer, or simulate them"),
    );
    warn(
        &|summary| Some(summary.ok_rows().count() == 1),
        "have one run and so no interval: raise `repeats`",
    );
    warn(
        &|summary| {
            summary
                .estimate("throughput")
                .and_then(|rate| Some(rate.margin? > NOISY * rate.mean))
        },
        "are noisy, with a throughput interval wider than ±10%: close other programs, set `pin`, or raise `repeats` or `duration`",
    );
    warn(
        &|summary| Some(summary.estimate("seconds")?.mean < SHORT),
        "ran for under 5 ms, where starting threads counts: raise `events` or `duration`",
    );
    let parallel = measured
        .iter()
        .filter(|summary| summary.point.number("threads") > Some(1.0));
    let round_trips = parallel
        .flat_map(|summary| summary.ok_rows())
        .filter_map(|row| row.number("cache_line_round_trip_ns"));
    let (least, most) = round_trips.fold((f64::INFINITY, 0.0), |(least, most), ns| {
        (ns.min(least), ns.max(most))
    });
    if most > UNSTEADY * least {
        found.push(format!(
            "a cache-line round trip between cores took from {least} to {most} ns, which moves fine-grained results: set `pin`, or a machine that is not shared"
        ));
    }
    if summaries
        .iter()
        .any(|summary| calibration::needs_host_costs(summary.point))
    {
        found.extend(calibration::instability(calibration));
    }
    found.extend(of_any_mode(summaries));
    found
}

/// What runs say of themselves, and which points stayed too noisy.
fn of_any_mode(summaries: &[Summary]) -> impl Iterator<Item = String> {
    const IMPRECISE: &str =
        "did not reach the precision asked for: raise `max_repeats` or `duration`";
    const OVERLOADED: &str = "had overloaded runs, whose latency only tells their length, so these points have none: lower `rate`, or write `overload = true` in an experiment that is about that";
    const OFF: &str = "simulate over 25% off a real run on this machine's cores, and no claim is judged on them: measure them, or run them again on a quiet machine";
    const OLDER: &str = "were simulated by the older method, in which an operator's own code is free: run them again";
    let mut counts: IndexMap<&str, usize> = IndexMap::new();
    for summary in summaries {
        let own = (summary.ok_rows()).filter_map(|row| row.outcome.fields.text("warning"));
        let imprecise = (summary.precise == Some(false)).then_some(IMPRECISE);
        let overloaded = summary.ok_rows().any(Row::is_spoilt);
        let is_older =
            summary.point.get(SIMULATOR).is_none() && untimed_method(summary.point).is_some();
        for text in own
            .flat_map(str::lines)
            .chain(imprecise)
            .chain(overloaded.then_some(OVERLOADED))
            .chain(summary.is_off().then_some(OFF))
            .chain(is_older.then_some(OLDER))
            .collect::<IndexSet<_>>()
        {
            *counts.entry(text).or_default() += 1;
        }
    }
    (counts.into_iter())
        .map(|(text, count)| format!("{count} of {} points {text}", summaries.len()))
}
