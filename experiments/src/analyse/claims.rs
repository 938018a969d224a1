use std::fmt;

use super::summary::{Summary, mean_in_repeat};
use crate::fields::varying;
use crate::row::{SIMULATION_ERROR, is_simulated, is_timed};
use crate::spec::{Basis, Check, Claim, Partners, Quantifier, Scope};
use crate::units::rounded;

const FEWEST_FOR_MEDIAN: usize = 3;
/// A simulation's repeats agree far better than it does with a real run, so its ratios get this much slack.
const SIMULATED_DOUBT: f64 = 1.05;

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
    /// Why it doesn't hold, or nothing.
    pub kind: &'static str,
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
    let mut judged = |checks: &[Check], role| -> Vec<_> {
        let judge = |check| judge_check(check, role, summaries, repeats, scope, &mut used);
        checks.iter().map(judge).collect()
    };
    let guards = judged(&claim.guards, Role::Guard);
    let checks = judged(&claim.checks, Role::Check);
    let worst = |all: &[AtPoint]| all.iter().map(|found| found.verdict).min();
    let lacks_cores = scope.cores < claim.cores;
    // Runs in which the mechanism was idle say nothing for the claim, and nothing against it.
    let verdict = match worst(&guards) {
        None | Some(Verdict::Holds) if !lacks_cores => {
            worst(&checks).unwrap_or(Verdict::Inconclusive)
        }
        _ => Verdict::Inconclusive,
    };
    let is_untested = lacks_cores
        || worst(&guards) == Some(Verdict::Fails)
        || guards
            .iter()
            .chain(&checks)
            .any(|found| found.slack.is_none());
    let kind = match verdict {
        Verdict::Holds => "",
        Verdict::Fails if claim.dated => "no longer applies",
        Verdict::Fails => "refuted here",
        Verdict::Inconclusive if is_untested => "not testable on this machine",
        Verdict::Inconclusive => "too noisy",
    };
    let mut evidence = Vec::from_iter(checks.into_iter().map(|found| (found.verdict, found.text)));
    evidence.extend(lacks_cores.then(|| {
        (
            Verdict::Inconclusive,
            format!("it needs {} cores", claim.cores),
        )
    }));
    evidence
        .extend((guards.into_iter()).map(|found| (found.verdict, format!("guard {}", found.text))));
    Judgement {
        claim,
        verdict,
        kind,
        evidence,
        simulated: used.iter().any(|summary| is_simulated(summary.point)),
        measured: used.iter().any(|summary| !is_simulated(summary.point)),
        extrapolated: used.iter().any(|summary| summary.is_extrapolated()),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Guard,
    Check,
}

struct AtPoint {
    verdict: Verdict,
    /// How far the point is on the right side of the limit, to pick the point worth quoting.
    /// A point that gives nothing to judge has none.
    slack: Option<f64>,
    text: String,
}

impl AtPoint {
    fn untested(text: &str) -> Self {
        Self {
            verdict: Verdict::Inconclusive,
            slack: None,
            text: text.to_owned(),
        }
    }
}

fn judge_check<'s, 'r>(
    check: &Check,
    role: Role,
    summaries: &'s [Summary<'r>],
    repeats: usize,
    scope: Scope,
    used: &mut Vec<&'s Summary<'r>>,
) -> AtPoint {
    let chosen: Vec<_> = summaries
        .iter()
        .filter(|summary| {
            check.filter.accepts(summary.point, scope.cores) && !summary.is_unsupported()
        })
        .collect();
    let swept = varying(chosen.iter().map(|summary| summary.point));
    let points = summaries.iter().map(|summary| summary.point);
    let mut index = (check.other()).map(|other| Partners::new(other, points, scope));
    let findings = Vec::from_iter(chosen.iter().filter_map(|&summary| {
        let partners =
            (index.as_mut()).map_or(Vec::new(), |index| index.among(summary.point, summaries));
        let baseline = partners.first().copied().unwrap_or(summary);
        // A point with no value is judged, and so leaves the verdict open.
        let mut premises = check
            .given
            .iter()
            .map(|it| (it.condition, baseline.estimate(&it.field)));
        if premises.any(|(condition, found)| found.is_some_and(|it| !condition.accepts(it.median)))
        {
            return None;
        }
        used.extend([&summary].into_iter().chain(&partners));
        let is_off = summary.is_off() || partners.iter().any(|other| other.is_off());
        // A guard shows that the mechanism ran, which it does however far off the times are.
        let mut finding = match is_off && role == Role::Check && check.field != SIMULATION_ERROR {
            true => AtPoint::untested("not judged, as the simulation is over 25% off"),
            false => judge_point(check, summary, &partners, repeats),
        };
        if !swept.is_empty() {
            finding.text += &format!(" at {}", summary.point.describe(&swept));
        }
        Some(finding)
    }));
    let (count, findings) = (findings.len(), findings.into_iter());
    let slack = |point: &AtPoint| point.slack.unwrap_or(f64::MIN);
    let by_strength = |a: &AtPoint, b: &AtPoint| {
        a.verdict
            .cmp(&b.verdict)
            .then(slack(a).total_cmp(&slack(b)))
    };
    let (deciding, rank) = match check.quantifier {
        Quantifier::Every => (findings.min_by(by_strength), "worst"),
        Quantifier::Some => (findings.max_by(by_strength), "best"),
    };
    let Some(mut deciding) = deciding else {
        let cause = if chosen.is_empty() {
            "can run"
        } else {
            "is as given"
        };
        return AtPoint::untested(&format!("{check}: no such point {cause}"));
    };
    let among = match count {
        1 => String::new(),
        count => format!("{rank} of {count} points "),
    };
    deciding.text = format!("{check}: {}, {among}{}", deciding.verdict, deciding.text);
    deciding
}

/// One digit more than tables have, since a limit may be that near.
fn significant(value: f64) -> String {
    rounded(value, 4)
}

fn judge_point(check: &Check, summary: &Summary, partners: &[&Summary], repeats: usize) -> AtPoint {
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
    let is_log = check.basis == Basis::Log;
    let logs = samples
        .iter()
        .map(|sample| sample.ln())
        .filter(|log| log.is_finite());
    let samples = if is_log { logs.collect() } else { samples };
    let Some(estimate) = summary.estimate_from(&samples) else {
        let is_overloaded = summary.is_overloaded() || partners.iter().any(|it| it.is_overloaded());
        return AtPoint::untested(match is_overloaded {
            true => "no value, as runs were overloaded",
            false => "no value",
        });
    };
    let condition = check.condition;
    let doubt = if is_timed(summary.point) {
        SIMULATED_DOUBT
    } else {
        1.0
    };
    let (centre, interval) = match (check.basis, estimate.interval()) {
        (Basis::Median, interval) => (estimate.median, interval),
        (Basis::Log, ends) => (
            estimate.mean.exp(),
            ends.map(|(low, high)| (low.exp() / doubt, high.exp() * doubt)),
        ),
        (_, interval) => (estimate.mean, interval),
    };
    let (mut verdict, spread) = match (check.basis, interval) {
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
        (_, None) => (Verdict::Inconclusive, "one run, so no interval".to_owned()),
        (_, Some((low, high))) => {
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
        slack: Some(condition.slack(centre)),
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
    fn on_a_log_scale_a_ratio_is_never_below_zero() {
        let rows = runs("a", 1, &[2.0, 3.0, 4.0, 30.0, 5.0]);
        assert_eq!(verdict("is = '> 1'", &rows), Inconclusive);
        assert_eq!(verdict("is = '> 1'\nby = 'log'", &rows), Holds);
        assert_eq!(verdict("is = '> 20'\nby = 'log'", &rows), Fails);
    }

    #[test]
    fn only_points_whose_baseline_is_as_given_are_judged() {
        let rows = [("a", 1, 1.0), ("b", 1, 2.0), ("a", 2, 30.0), ("b", 2, 20.0)];
        let rows = rows
            .map(|(executor, keys, y)| runs(executor, keys, &[y, y]))
            .concat();
        let given = |premise| {
            let ratio = "where.executor = 'a'\nover.executor = 'b'\nis = '> 1'";
            verdict(
                &format!("{ratio}\ngiven = [{{ field = 'y', is = '{premise}' }}]"),
                &rows,
            )
        };
        assert_eq!(
            ["> 1.5", "> 2", "> 25"].map(given),
            [Fails, Holds, Inconclusive]
        );
    }

    #[test]
    fn a_verdict_that_is_not_holds_gives_its_kind() {
        let rows = runs("a", 1, &[1.9, 2.0, 2.1]);
        for (rest, limit, kind) in [
            ("", 1, ""),
            ("", 2, "too noisy"),
            ("", 3, "refuted here"),
            ("dated = true", 3, "no longer applies"),
            ("cores = 3", 1, "not testable on this machine"),
            (
                "guard = [{ field = 'y', is = '> 9' }]",
                1,
                "not testable on this machine",
            ),
        ] {
            let text = format!(
                "id = ''\ntext = ''\ncheck = [{{ field = 'y', is = '> {limit}' }}]\n{rest}"
            );
            let (claim, scope) = (
                toml::from_str(&text).unwrap(),
                Scope {
                    cores: 2,
                    per_executor: &[],
                },
            );
            assert_eq!(judge(&claim, &summarise(&[], &rows), 3, scope).kind, kind);
        }
    }

    #[test]
    fn a_simulation_that_is_off_hides_no_failure_at_another_point() {
        let mut rows = [runs("a", 1, &[2.0, 2.0]), runs("a", 2, &[2.0, 2.0])].concat();
        rows[0].outcome.fields.set(crate::row::SIMULATION_OFF, true);
        let guarded = |is| format!("is = '{is}'\n[[guard]]\nfield = 'y'\nis = '> 0'");
        assert_eq!(verdict(&guarded("> 3"), &rows), Fails);
        assert_eq!(verdict(&guarded("> 1"), &rows), Inconclusive);
        assert_eq!(verdict(&guarded("> 3"), &rows[..2]), Inconclusive);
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
