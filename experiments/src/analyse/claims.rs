use std::fmt;

use super::summary::{Summary, mean_in_repeat};
use crate::fields::varying;
use crate::row::{SIMULATION_ERROR, is_simulated};
use crate::spec::{Basis, Check, Claim, Partners, Quantifier, Scope};
use crate::units::rounded;

const FEWEST_FOR_MEDIAN: usize = 3;

/// Ordered from worst to best, so that "all of" is the least and "any of" the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Fails,
    Inconclusive,
    Holds,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Fails => "fails",
            Self::Inconclusive => "inconclusive",
            Self::Holds => "holds",
        })
    }
}

pub struct Judgement<'a> {
    pub claim: &'a Claim,
    pub verdict: Verdict,
    /// Each guard's and check's verdict, and the point that decided it.
    pub evidence: Vec<(Verdict, String)>,
    pub simulated: bool,
    pub measured: bool,
    pub extrapolated: bool,
}

impl Judgement<'_> {
    pub fn mode(&self) -> &'static str {
        Self::mode_of(self.measured, self.simulated)
    }

    pub fn all_evidence(&self) -> String {
        Vec::from_iter(self.evidence.iter().map(|(_, text)| text.as_str())).join("; ")
    }

    pub fn mode_of(measured: bool, simulated: bool) -> &'static str {
        match (measured, simulated) {
            (true, true) => "measured and simulated",
            (false, true) => "simulated",
            (_, false) => "measured",
        }
    }
}

/// `summaries` holds every planned point, also those with no runs yet.
pub fn judge<'a>(
    claim: &'a Claim,
    summaries: &[Summary],
    repeats: usize,
    scope: Scope,
) -> Judgement<'a> {
    let mut used = Vec::new();
    let mut judged = |checks: &[Check]| -> Vec<_> {
        let judge = |check| judge_check(check, summaries, repeats, scope, &mut used);
        checks.iter().map(judge).collect()
    };
    let guards = judged(&claim.guards);
    let mut evidence = judged(&claim.checks);
    let worst = |all: &[(Verdict, String)]| all.iter().map(|(verdict, _)| *verdict).min();
    // Runs in which the mechanism was idle say nothing for the claim, and nothing against it.
    let verdict = match worst(&guards) {
        None | Some(Verdict::Holds) => worst(&evidence).unwrap_or(Verdict::Inconclusive),
        Some(_) => Verdict::Inconclusive,
    };
    evidence.extend((guards.into_iter()).map(|(verdict, text)| (verdict, format!("guard {text}"))));
    Judgement {
        claim,
        verdict,
        evidence,
        simulated: used.iter().any(|summary| is_simulated(summary.point)),
        measured: used.iter().any(|summary| !is_simulated(summary.point)),
        extrapolated: used.iter().any(|summary| summary.is_extrapolated()),
    }
}

struct AtPoint {
    verdict: Verdict,
    /// How far the point is on the right side of the limit, to pick the point worth quoting.
    slack: f64,
    text: String,
}

fn judge_check<'s, 'r>(
    check: &Check,
    summaries: &'s [Summary<'r>],
    repeats: usize,
    scope: Scope,
    used: &mut Vec<&'s Summary<'r>>,
) -> (Verdict, String) {
    let chosen: Vec<_> = summaries
        .iter()
        .filter(|summary| {
            check.filter.accepts(summary.point, scope.cores) && !summary.is_unsupported()
        })
        .collect();
    let swept = varying(chosen.iter().map(|summary| summary.point));
    let points = summaries.iter().map(|summary| summary.point);
    let mut index = (check.other()).map(|other| Partners::new(other, points, scope));
    let findings = chosen.iter().map(|&summary| {
        let partners =
            (index.as_mut()).map_or(Vec::new(), |index| index.among(summary.point, summaries));
        used.extend([&summary].into_iter().chain(&partners));
        let mut finding = judge_point(check, summary, &partners, repeats);
        if !swept.is_empty() {
            finding.text += &format!(" at {}", summary.point.describe(&swept));
        }
        finding
    });
    let by_strength =
        |a: &AtPoint, b: &AtPoint| a.verdict.cmp(&b.verdict).then(a.slack.total_cmp(&b.slack));
    let (deciding, rank) = match check.quantifier {
        Quantifier::Every => (findings.min_by(by_strength), "worst"),
        Quantifier::Some => (findings.max_by(by_strength), "best"),
    };
    let Some(AtPoint { verdict, text, .. }) = deciding else {
        return (
            Verdict::Inconclusive,
            format!("{check}: no such point can run"),
        );
    };
    let among = match chosen.len() {
        1 => String::new(),
        count => format!("{rank} of {count} points "),
    };
    (verdict, format!("{check}: {verdict}, {among}{text}"))
}

/// One digit more than tables have, since a limit may be that near.
fn significant(value: f64) -> String {
    rounded(value, 4)
}

fn judge_point(check: &Check, summary: &Summary, partners: &[&Summary], repeats: usize) -> AtPoint {
    let any = |is: fn(&Summary) -> bool| is(summary) || partners.iter().any(|other| is(other));
    let undecided = |text: &str| AtPoint {
        verdict: Verdict::Inconclusive,
        slack: f64::MIN,
        text: text.to_owned(),
    };
    if check.field != SIMULATION_ERROR && any(|summary| summary.is_off()) {
        return undecided("not judged, as the simulation is over 25% off");
    }
    // A wrong result is no speed, but it is evidence against a claim about every run.
    let samples: Vec<f64> = (summary.rows.iter())
        .filter(|row| row.outcome.is_ok() || check.basis == Basis::Runs)
        .filter_map(|row| {
            let value = row.number(&check.field)?;
            if check.other().is_none() {
                return Some(value);
            }
            let other = mean_in_repeat(partners, row.repeat, &check.field)?;
            Some(check.combine(value, other)).filter(|sample| sample.is_finite())
        })
        .collect();
    let Some(estimate) = summary.estimate_from(&samples) else {
        return undecided(match any(|summary| summary.is_overloaded()) {
            true => "no value, as runs were overloaded",
            false => "no value",
        });
    };
    let condition = check.condition;
    let centre = if check.basis == Basis::Median {
        estimate.median
    } else {
        estimate.mean
    };
    let (mut verdict, spread) = match (check.basis, estimate.interval()) {
        (Basis::Runs, _) => {
            let met = samples
                .iter()
                .filter(|&&sample| condition.accepts(sample))
                .count();
            let verdict = if met == samples.len() {
                Verdict::Holds
            } else {
                Verdict::Fails
            };
            (verdict, format!("met in {met} of {} runs", samples.len()))
        }
        (Basis::Median, _) => {
            let verdict = match condition.accepts(centre) {
                _ if samples.len() < FEWEST_FOR_MEDIAN => Verdict::Inconclusive,
                true => Verdict::Holds,
                false => Verdict::Fails,
            };
            let [least, most] = <[f64; 2]>::from(estimate.range).map(significant);
            (
                verdict,
                format!("median of {} runs, from {least} to {most}", samples.len()),
            )
        }
        (Basis::Interval, None) => (Verdict::Inconclusive, "one run, so no interval".to_owned()),
        (Basis::Interval, Some((low, high))) => {
            let verdict = match (condition.accepts(low), condition.accepts(high)) {
                (true, true) => Verdict::Holds,
                (false, false) if !(low..=high).contains(&condition.limit) || low == high => {
                    Verdict::Fails
                }
                _ => Verdict::Inconclusive,
            };
            (
                verdict,
                format!("95% interval {} to {}", significant(low), significant(high)),
            )
        }
    };
    let mut text = format!("{} ({spread})", significant(centre));
    // One run can refute a claim about every run. Nothing else is decided on a part of them.
    let refuted = check.basis == Basis::Runs && verdict == Verdict::Fails;
    // Under a precision, points have different numbers of repeats, and a ratio takes those in common.
    let in_common = (partners.iter()).fold(summary.rows.len(), |least, partner| {
        least.min(partner.rows.len())
    });
    if !refuted && (samples.len() < in_common.max(repeats) || summary.failures().next().is_some()) {
        verdict = Verdict::Inconclusive;
        text += ", with runs that failed, are missing or gave no value";
    }
    AtPoint {
        verdict,
        slack: condition.slack(centre),
        text,
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Fails, Holds, Inconclusive};
    use super::*;
    use crate::analyse::summary::summarise;
    use crate::row::Row;
    use crate::{Fields, Outcome};

    fn runs(executor: &str, keys: u64, samples: &[f64]) -> Vec<Row> {
        let row = |(&sample, repeat)| {
            let mut outcome = Outcome::ok();
            outcome.fields.set("y", sample);
            Row::new(
                Fields::new().with("executor", executor).with("keys", keys),
                repeat,
                outcome,
            )
        };
        samples.iter().zip(0..).map(row).collect()
    }

    fn verdict(check: &str, rows: &[Row]) -> Verdict {
        let claim = toml::from_str(&format!(
            "id = 'C'\ntext = ''\n[[check]]\nfield = 'y'\n{check}"
        ))
        .unwrap();
        let repeats = rows
            .iter()
            .map(|row| row.repeat as usize + 1)
            .max()
            .unwrap();
        judge(
            &claim,
            &summarise(&[], rows),
            repeats,
            Scope {
                cores: 2,
                per_executor: &[],
            },
        )
        .verdict
    }

    #[test]
    fn the_whole_interval_decides() {
        let rows = runs("a", 1, &[1.9, 2.0, 2.1]);
        assert_eq!(verdict("is = '> 1.7'", &rows), Holds);
        assert_eq!(verdict("is = '> 1.9'", &rows), Inconclusive);
        assert_eq!(verdict("is = '> 2.3'", &rows), Fails);
        assert_eq!(verdict("is = '<= 2.3'", &rows), Holds);
        assert_eq!(verdict("is = '> 1'", &rows[..1]), Inconclusive);
        assert_eq!(verdict("is = '> 0'", &runs("a", 1, &[0.0, 0.0])), Fails);
    }

    #[test]
    fn every_point_must_hold_unless_some_is_asked() {
        let rows = [runs("a", 1, &[1.0, 1.0]), runs("a", 2, &[3.0, 3.0])].concat();
        assert_eq!(verdict("is = '> 2'", &rows), Fails);
        assert_eq!(verdict("is = '> 2'\nfor = 'some'", &rows), Holds);
        assert_eq!(verdict("is = '> 2'\nwhere = { keys = 2 }", &rows), Holds);
        assert_eq!(
            verdict("is = '> 2'\nwhere = { keys = 3 }", &rows),
            Inconclusive
        );
    }

    #[test]
    fn ratios_pair_runs_of_the_same_repeat_and_settings() {
        let rows = [
            runs("b", 2, &[9.0, 9.0]),
            runs("a", 1, &[2.0, 200.0]),
            runs("b", 1, &[1.0, 100.0]),
        ]
        .concat();
        let ratio = "where = { executor = 'a' }\nover = { executor = 'b' }\n";
        assert_eq!(verdict(&format!("{ratio}is = '> 1.99'"), &rows), Holds);
        assert_eq!(verdict(&format!("{ratio}is = '> 2.01'"), &rows), Fails);
    }

    #[test]
    fn a_median_ignores_an_outlier_and_minus_subtracts() {
        let rows = [
            runs("a", 1, &[12.0, 13.0, 900.0]),
            runs("b", 1, &[10.0, 10.0, 10.0]),
        ]
        .concat();
        let gap = "where.executor = 'a'\nminus.executor = 'b'\nby = 'median'\n";
        assert_eq!(verdict(&format!("{gap}is = '== 3'"), &rows), Holds);
        assert_eq!(verdict(&format!("{gap}is = '< 3'"), &rows), Fails);
        assert_eq!(
            verdict("is = '> 0'\nby = 'median'", &rows[..2]),
            Inconclusive
        );
    }

    #[test]
    fn a_guard_that_does_not_hold_leaves_any_verdict_open() {
        let rows = runs("a", 1, &[2.0, 2.0]);
        let guarded = |check: &str, guard: &str| {
            verdict(
                &format!("is = '{check}'\n[[guard]]\nfield = 'y'\nis = '{guard}'"),
                &rows,
            )
        };
        assert_eq!(guarded("> 1", "> 0"), Holds);
        assert_eq!(guarded("> 3", "> 0"), Fails);
        assert_eq!(guarded("> 1", "> 5"), Inconclusive);
        assert_eq!(guarded("> 3", "> 5"), Inconclusive);
    }

    #[test]
    fn a_point_with_missing_runs_supports_nothing() {
        let rows = [runs("a", 1, &[1.0, 1.0]), runs("a", 2, &[1.0, 1.0, 1.0])].concat();
        assert_eq!(verdict("is = '== 1'\nby = 'runs'", &rows), Inconclusive);
    }

    #[test]
    fn a_list_in_over_divides_by_the_mean() {
        let rows = [
            runs("a", 1, &[6.0]),
            runs("b", 1, &[1.0]),
            runs("c", 1, &[3.0]),
        ]
        .concat();
        assert_eq!(
            verdict(
                "where.executor = 'a'\nover.executor = ['b', 'c']\nis = '== 3'\nby = 'runs'",
                &rows
            ),
            Holds
        );
    }

    #[test]
    fn a_failed_run_can_refute_a_claim_but_never_support_it() {
        let mut rows = runs("a", 1, &[0.0, 0.0, 5.0]);
        rows[2].outcome.fail("wrong", "outputs differ");
        assert_eq!(verdict("is = '== 0'\nby = 'runs'", &rows), Fails);
        assert_eq!(verdict("is = '< 1'", &rows), Inconclusive);
        assert_eq!(verdict("is = '< 9'\nby = 'runs'", &rows), Inconclusive);
    }
}
