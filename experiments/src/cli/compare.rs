use std::collections::HashMap;
use std::path::PathBuf;

use clap::Args;
use indexmap::IndexSet;
use inorder_stm::measure::Better;

use crate::Fields;
use crate::analyse::summary::Summary;
use crate::error::{Error, Result, print, unknown};
use crate::measures::Measures;
use crate::report::Table;
use crate::results::Results;
use crate::store;
use crate::units::WriteUnit;
use crate::value::varying;

#[derive(Args)]
pub struct Compare {
    /// The earlier results
    #[arg(value_name = "BEFORE")]
    before: PathBuf,
    /// The later results
    #[arg(value_name = "AFTER")]
    after: PathBuf,
    /// What to compare [default: latency_p50_us for paced runs, and throughput for others]
    #[arg(long, value_name = "NAME")]
    field: Option<String>,
    /// A change counts only if its whole 95% interval lies beyond this many per cent
    #[arg(long, value_name = "PERCENT", default_value_t = 2.0, value_parser = percentage)]
    threshold: f64,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number
        .filter(|number| (0.0..=1000.0).contains(number))
        .ok_or("write a number from 0 to 1000")
}

/// What points are matched by. A later version may have settings that the earlier lacks, but a
/// missing `rate` is a value of its own.
fn shared_settings<'a>(old: &'a Results, new: &'a Results) -> Vec<&'a str> {
    let [old_names, new_names] = [old, new].map(|results| {
        let names = results.manifest.points.iter().flat_map(Fields::names);
        names.chain(["rate"]).collect::<IndexSet<_>>()
    });
    let ignored = Vec::from_iter(old_names.symmetric_difference(&new_names).copied());
    if !ignored.is_empty() {
        eprintln!(
            "warning: {}: settings that only one side has are ignored: {}",
            new.name(),
            ignored.join(", ")
        );
    }
    old_names.intersection(&new_names).copied().collect()
}

/// Names a setting of which the two have no value in common.
fn disjoint_setting(old: &Results, new: &Results, settings: &[&str]) -> Option<String> {
    let differs = |&&name: &&&str| {
        let [before, after] = [old, new].map(|results| {
            let points = results.manifest.points.iter();
            points
                .map(|point| point.describe(&[name]))
                .collect::<IndexSet<_>>()
        });
        before.is_disjoint(&after)
    };
    let name = settings.iter().find(differs)?;
    Some(format!(": in {}, `{name}` differs", new.name()))
}

impl Compare {
    pub fn execute(&self) -> Result<()> {
        let (before, after) = (
            store::load_all(&self.before)?,
            store::load_all(&self.after)?,
        );
        let measures: Vec<_> = after.iter().flat_map(Results::measures).collect();
        if let Some(field) = self
            .field
            .as_ref()
            .filter(|field| !measures.contains(field))
        {
            return Err(Error::input(
                "--field",
                unknown("field", field, measures.iter().map(String::as_str)),
            ));
        }
        let header = [
            "experiment",
            "point",
            "field",
            "before",
            "after",
            "change",
            "95% interval",
            "finding",
        ];
        let mut table = Table {
            header: header.map(str::to_owned).into(),
            lines: Vec::new(),
            settings: 3,
        };
        let count_points = |all: &[Results]| {
            all.iter()
                .map(|results| results.manifest.points.len())
                .sum::<usize>()
        };
        let mut mismatch = None;
        for new in &after {
            let Some(old) = before.iter().find(|old| old.name() == new.name()) else {
                continue;
            };
            let [old_machine, new_machine] =
                [old, new].map(|results| results.manifest.provenance.machine.model());
            if old_machine != new_machine {
                eprintln!(
                    "warning: {} ran on {old_machine} and then on {new_machine}, so changes may be the machine's",
                    new.name()
                );
            }
            let shared = shared_settings(old, new);
            mismatch = mismatch.or_else(|| disjoint_setting(old, new, &shared));
            let earlier: HashMap<_, _> = (old.summaries().into_iter())
                .map(|summary| (summary.point.describe(&shared), summary))
                .collect();
            let swept = varying(&new.manifest.points);
            for summary in new.summaries() {
                let cells = earlier
                    .get(&summary.point.describe(&shared))
                    .and_then(|earlier| self.cells(earlier, &summary, &new.manifest.measures));
                table.lines.extend(cells.map(|cells| {
                    [
                        vec![new.name().to_owned(), summary.point.describe(&swept)],
                        cells,
                    ]
                    .concat()
                }));
            }
        }
        if table.lines.is_empty() {
            return Err(Error::input(
                self.after.display(),
                format!(
                    "no point here has also run in {}{}",
                    self.before.display(),
                    mismatch.unwrap_or_default()
                ),
            ));
        }
        print(table.text())?;
        let left_out =
            (count_points(&before) + count_points(&after)).saturating_sub(2 * table.lines.len());
        if left_out > 0 {
            eprintln!("{left_out} points have no result on one side, and were not compared");
        }
        match table
            .lines
            .iter()
            .filter(|line| {
                line.last()
                    .is_some_and(|finding| finding.starts_with("regression"))
            })
            .count()
        {
            0 => Ok(()),
            count => Err(Error::Failed(format!(
                "{count} of {} points regressed",
                table.lines.len()
            ))),
        }
    }

    fn cells(&self, before: &Summary, after: &Summary, measures: &Measures) -> Option<Vec<String>> {
        let default =
            if after.point.get("rate").is_some() && before.estimate("latency_p50_us").is_some() {
                "latency_p50_us"
            } else {
                "throughput"
            };
        let field = self.field.as_deref().unwrap_or(default);
        let (old, unit) = (before.estimate(field)?, measures.get(field).unit);
        let start = [field.to_owned(), unit.brief(old.mean)];
        if let Some(failure) = after
            .failures()
            .next()
            .filter(|_| before.failures().next().is_none())
        {
            let rest = [
                "-",
                "-",
                "-",
                &format!("regression ({})", failure.outcome.status()),
            ]
            .map(str::to_owned);
            return Some([&start[..], &rest].concat());
        }
        let new = after.estimate(field)?;
        let allowance = old.mean.abs() * self.threshold / 100.0;
        let interval = new.difference_from(&old);
        let finding = match interval {
            None => "one run",
            Some((low, high)) if low <= allowance && high >= -allowance => "",
            Some((low, _)) => match (measures.get(field).better, low > allowance) {
                (Better::Neither, _) => "changed",
                (Better::Higher, true) | (Better::Lower, false) => "improvement",
                (Better::Higher, false) | (Better::Lower, true) => "regression",
            },
        };
        let change = |by: f64| {
            if old.mean == 0.0 {
                unit.brief(by)
            } else {
                format!("{:+.1}%", 100.0 * by / old.mean.abs())
            }
        };
        let interval = interval.map_or("-".to_owned(), |(low, high)| {
            format!("{} to {}", change(low), change(high))
        });
        Some(
            [
                &start[..],
                &[
                    unit.brief(new.mean),
                    change(new.mean - old.mean),
                    interval,
                    finding.to_owned(),
                ],
            ]
            .concat(),
        )
    }
}
