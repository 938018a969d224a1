use indexmap::{IndexMap, IndexSet};

use crate::row::{OVERLOADED, Row, SIMULATION_OFF};
use crate::stats::Estimate;
use crate::{Fields, Status};

/// Fields that say which run a row is, so that their mean would be nonsense.
const IDENTIFIERS: [&str; 3] = ["seed", "run_order", "extrapolated"];

/// The repeats of one point.
#[derive(Clone, Debug)]
pub struct Summary<'a> {
    pub point: &'a Fields,
    pub rows: Vec<&'a Row>,
    /// Whether it reached the sweep's precision, if there is one.
    pub precise: Option<bool>,
}

/// What a point is marked for, wherever it is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Doubts {
    pub overloaded: bool,
    pub off: bool,
}

impl Doubts {
    pub fn any(self) -> bool {
        self.overloaded || self.off
    }

    /// Given the sign of each.
    pub fn written(self, [overloaded, off]: [&str; 2]) -> String {
        String::from_iter(
            self.overloaded
                .then_some(overloaded)
                .into_iter()
                .chain(self.off.then_some(off)),
        )
    }

    pub fn add_to(self, line: Fields) -> Fields {
        line.with(OVERLOADED, self.overloaded)
            .with(SIMULATION_OFF, self.off)
    }
}

/// Groups rows by point, in the order of `planned`, with each point's runs in order of repeat.
pub fn summarise<'a>(planned: &'a [Fields], rows: &'a [Row]) -> Vec<Summary<'a>> {
    let empty = |point| Summary {
        point,
        rows: Vec::new(),
        precise: None,
    };
    let mut summaries: IndexMap<_, _> = planned
        .iter()
        .map(|point| (point.key(), empty(point)))
        .collect();
    for row in rows {
        summaries
            .entry(row.point.key())
            .or_insert_with(|| empty(&row.point))
            .rows
            .push(row);
    }
    summaries
        .values_mut()
        .for_each(|summary| summary.rows.sort_by_key(|row| row.repeat));
    summaries.into_values().collect()
}

/// The mean of `field` over one repeat of these points, if it went well at them all.
pub fn mean_in_repeat(summaries: &[&Summary], repeat: u32, field: &str) -> Option<f64> {
    let value = |summary: &&Summary| {
        summary
            .ok_rows()
            .find(|row| row.repeat == repeat)?
            .number(field)
    };
    Some(summaries.iter().map(value).sum::<Option<f64>>()? / summaries.len() as f64)
}

/// Seven significant digits, which is more than any run can tell. A whole number stays exact.
fn shortened(value: f64) -> f64 {
    if value.fract() == 0.0 {
        value
    } else {
        format!("{value:.6e}").parse().unwrap_or(value)
    }
}

impl<'a> Summary<'a> {
    pub fn ok_rows(&self) -> impl Iterator<Item = &'a Row> {
        self.rows.iter().copied().filter(|row| row.outcome.is_ok())
    }

    pub fn failures(&self) -> impl Iterator<Item = &'a Row> {
        self.rows
            .iter()
            .copied()
            .filter(|row| row.outcome.is_failure())
    }

    /// `Ok` if every run was, or else the status of one that was not. `None` before any run.
    pub fn status(&self) -> Option<Status<'a>> {
        let statuses = self.rows.iter().map(|row| row.outcome.status());
        statuses.min_by_key(|&status| status == Status::Ok)
    }

    pub fn is_unsupported(&self) -> bool {
        self.status() == Some(Status::Unsupported)
    }

    pub fn samples(&self, field: &str) -> Vec<f64> {
        self.ok_rows().filter_map(|row| row.number(field)).collect()
    }

    pub fn estimate(&self, field: &str) -> Option<Estimate> {
        self.estimate_from(&self.samples(field))
    }

    /// An estimate from one sample for each of this point's runs.
    pub fn estimate_from(&self, samples: &[f64]) -> Option<Estimate> {
        match self.precise {
            Some(_) => Estimate::stopped(samples),
            None => Estimate::of(samples),
        }
    }

    /// The field that grades it: latency if it is paced, since its throughput is then the rate.
    pub fn headline(&self) -> &'static str {
        const LATENCY: &str = "latency_p50_us";
        if self.point.text("rate") == Some("max") {
            return "max_rate";
        }
        let is_paced = self.point.get("rate").is_some();
        match is_paced && self.ok_rows().any(|row| row.number(LATENCY).is_some()) {
            true => LATENCY,
            false => "throughput",
        }
    }

    pub fn is_overloaded(&self) -> bool {
        self.ok_rows().any(Row::is_overloaded)
    }

    /// Whether its simulation is too far from a real run to be trusted.
    pub fn is_off(&self) -> bool {
        (self.ok_rows()).any(|row| row.outcome.fields.flag(SIMULATION_OFF))
    }

    pub fn doubts(&self) -> Doubts {
        Doubts {
            overloaded: self.is_overloaded(),
            off: self.is_off(),
        }
    }

    pub fn is_extrapolated(&self) -> bool {
        self.rows
            .iter()
            .any(|row| row.outcome.fields.flag("extrapolated"))
    }

    /// A line of `summary.csv`.
    pub fn flat(&self) -> Fields {
        let mut line: Fields = self
            .point
            .iter()
            .map(|(name, value)| (name, value.plain()))
            .collect();
        line.set("extrapolated", self.is_extrapolated());
        line.set("status", self.status().map_or("missing", Status::name));
        line.set("runs", self.ok_rows().count());
        line.set("failed_runs", self.failures().count());
        if let Some(precise) = self.precise {
            line.set("precision_reached", precise);
        }
        let measured: IndexSet<_> = self.ok_rows().flat_map(|row| row.measured()).collect();
        for field in measured
            .into_iter()
            .filter(|field| !IDENTIFIERS.contains(field))
        {
            let Some(estimate) = self.estimate(field) else {
                continue;
            };
            let (low, high) = estimate.interval().unzip();
            for (name, value) in [
                ("mean", Some(estimate.mean)),
                ("median", Some(estimate.median)),
                ("low", low),
                ("high", high),
            ] {
                line.set(
                    &format!("{field}_{name}"),
                    value.map_or(f64::NAN, shortened),
                );
            }
        }
        line
    }
}
