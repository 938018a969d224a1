use std::collections::HashSet;

use hdrhistogram::Histogram;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::{Fields, Status, Value, latency};

/// What one run of a [`Trial`](crate::Trial) found.
///
/// ```
/// let mut outcome = inorder::Outcome::ok();
/// outcome.fields.set("throughput", 2.5e6);
/// outcome.add_series("queue_length", [(0.0, 3.0), (0.1, 40.0)]);
/// assert!(outcome.is_ok());
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The measurements, each a column of `runs.csv`. The text in `warning` is shown to the user, after
    /// "3 of 10 points", each of its lines as one warning.
    pub fields: Fields,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub(crate) histograms: IndexMap<String, Vec<(f64, u64)>>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub(crate) series: IndexMap<String, Vec<(f64, f64)>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) timings: Option<Box<StoredTimings>>,
}

impl Outcome {
    /// A run that went well, with no measurements yet.
    pub fn ok() -> Self {
        Self {
            fields: Fields::new().with("status", Status::Ok.name()),
            histograms: IndexMap::new(),
            series: IndexMap::new(),
            timings: None,
        }
    }

    /// A run that cannot be made with these settings. It is recorded, and is no failure.
    pub fn unsupported(reason: impl ToString) -> Self {
        Self::failed(Status::Unsupported.name(), reason)
    }

    /// A run that went wrong. It enters no mean, and makes the command exit with status 1.
    pub fn failed(status: &str, reason: impl ToString) -> Self {
        let mut outcome = Self::ok();
        outcome.fail(status, reason);
        outcome
    }

    /// Marks the run as failed, and keeps its measurements as evidence.
    pub fn fail(&mut self, status: &str, reason: impl ToString) {
        self.fields.set("status", status);
        self.fields.set("reason", reason.to_string());
    }

    /// Whether the run went well.
    pub fn is_ok(&self) -> bool {
        self.status() == Status::Ok
    }

    /// Keeps a histogram, as each bucket's highest value and its count, for `distribution` figures.
    pub fn add_histogram(&mut self, name: &str, buckets: impl IntoIterator<Item = (f64, u64)>) {
        let finite = buckets.into_iter().filter(|(value, _)| value.is_finite());
        self.histograms.insert(name.to_owned(), finite.collect());
    }

    /// Keeps latencies in nanoseconds as the histogram `latency_us`, and as the fields
    /// `latency_p50_us`, `latency_p90_us`, `latency_p99_us`, `latency_p999_us` and `latency_max_us`.
    pub fn add_latency(&mut self, histogram_ns: &Histogram<u64>) {
        latency::add_latency(&mut self.fields, histogram_ns);
        self.add_histogram("latency_us", latency::buckets_us(histogram_ns));
    }

    /// Keeps a time series, as seconds since the start and a value, for `time` figures.
    pub fn add_series(&mut self, name: &str, samples: impl IntoIterator<Item = (f64, f64)>) {
        let finite = samples
            .into_iter()
            .filter(|(time, value)| time.is_finite() && value.is_finite());
        self.series.insert(name.to_owned(), finite.collect());
    }

    /// How the run ended.
    pub fn status(&self) -> Status<'_> {
        Status::named(self.fields.text("status").unwrap_or("unknown"))
    }

    pub(crate) fn is_failure(&self) -> bool {
        self.status().is_failure()
    }
}

/// The field that names the build which made a row.
pub(crate) const BUILD: &str = "build";
pub(crate) const RUN_ORDER: &str = "run_order";
pub(crate) const OVERLOADED: &str = "overloaded";
/// The setting that tells a changed workload's points from its earlier ones.
pub(crate) const REVISION: &str = "revision";
/// The setting that says how a workload is simulated. Points of the older method have none.
pub(crate) const SIMULATOR: &str = "simulator";
pub(crate) const SIMULATION_ERROR: &str = "simulation_error";
pub(crate) const SIMULATION_OFF: &str = "simulation_off";

/// All that a simulated run took from its host, from which it can be made again exactly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredTimings {
    /// Those of its slices, in Base64.
    pub slices: String,
    /// Shards that were calibrated apart may share a folder.
    pub calibration: Fields,
    /// Its fields that other runs gave, or the host.
    #[serde(default)]
    pub taken: Fields,
    /// Those of its baseline, if that has no row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Box<Self>>,
}

/// One run: a line of `runs.jsonl`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Row {
    pub point: Fields,
    pub repeat: u32,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// What the experiment file computes from the rest. It is no part of the record.
    #[serde(skip)]
    pub derived: Fields,
    /// Whether its latency is left out, once the point's other runs and its experiment are known.
    #[serde(skip)]
    pub is_spoilt: Option<bool>,
}

impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        self.point == other.point && self.repeat == other.repeat && self.outcome == other.outcome
    }
}

impl Row {
    pub fn new(point: Fields, repeat: u32, outcome: Outcome) -> Self {
        Self {
            point,
            repeat,
            outcome,
            derived: Fields::new(),
            is_spoilt: None,
        }
    }

    /// Equal for runs of one point in one repeat.
    pub fn slot(&self) -> (String, u32) {
        (self.point.key(), self.repeat)
    }

    pub fn build(&self) -> &str {
        self.outcome.fields.text(BUILD).unwrap_or_default()
    }

    /// Whether they are equal but for their places in their sweeps, as a simulation and its repeat are.
    pub fn repeats(&self, other: &Self) -> bool {
        let unplaced = |row: &Self| {
            let mut row = row.clone();
            row.outcome.fields.remove(RUN_ORDER);
            row
        };
        self == other || unplaced(self) == unplaced(other)
    }

    /// A derived field, a measurement, or else a setting.
    pub fn get(&self, name: &str) -> Option<&Value> {
        (self.derived.get(name))
            .or_else(|| self.outcome.fields.get(name))
            .or_else(|| self.point.setting(name))
    }

    /// The names of its measurements and derived fields.
    pub fn measured(&self) -> impl Iterator<Item = &str> {
        self.outcome.fields.names().chain(self.derived.names())
    }

    /// The number that means and claims take.
    pub fn number(&self, name: &str) -> Option<f64> {
        self.get(name).filter(|_| !self.withholds(name))?.number()
    }

    pub fn is_overloaded(&self) -> bool {
        self.get(OVERLOADED) == Some(&Value::Flag(true))
    }

    /// Whether its latency, or that of another run of its point, only tells how long the run was.
    pub fn is_spoilt(&self) -> bool {
        self.is_spoilt.unwrap_or_else(|| self.is_overloaded())
    }

    /// Whether `name` is such a latency.
    pub fn withholds(&self, name: &str) -> bool {
        let is_measured = || {
            self.outcome.fields.get(name).is_some() || self.outcome.histograms.contains_key(name)
        };
        name.contains("latency") && self.is_spoilt() && is_measured()
    }

    /// Whether a paced run fell behind, for a trial that doesn't say.
    pub fn seems_overloaded(&self) -> Option<bool> {
        const KEPT_UP: f64 = 0.95;
        let field = |name| self.outcome.fields.number(name);
        let rate = self.point.number("rate").filter(|&rate| rate > 0.0)?;
        let (throughput, p90) = (field("throughput")?, field("latency_p90_us")?);
        // It may only have stalled, or ended late. A backlog that grows evenly puts p90 at 1.8 times the
        // median, and at 0.9 of the time by which the run overran.
        let overrun_us = |events| 1e6 * (events / throughput - events / rate);
        let grows = (1.3..3.0).contains(&(p90 / field("latency_p50_us")?))
            && (self.number("events"))
                .is_none_or(|all| (0.8..1.04).contains(&(p90 / overrun_us(all))));
        Some(grows && throughput < KEPT_UP * rate)
    }

    /// Settings and measurements together, as tables hold them.
    pub fn flat(&self) -> Fields {
        let mut all = self.point.clone().with("repeat", u64::from(self.repeat));
        all.extend(&self.outcome.fields);
        all.extend(&self.derived);
        // A trial's own setting of that name keeps its column.
        if let Some(setting) = self.point.get(BUILD) {
            all.set(BUILD, setting.clone());
        }
        all.iter()
            .map(|(name, value)| (name, value.plain()))
            .collect()
    }
}

/// One overloaded run spoils its whole point: the runs that kept up are the lucky ones, and their mean
/// would be too low.
pub(crate) fn spoil_overloaded_points(rows: &mut [Row], studies_overload: bool) {
    let overloaded = (rows.iter()).filter(|row| row.outcome.is_ok() && row.is_overloaded());
    let points = HashSet::<_>::from_iter(overloaded.map(|row| row.point.key()));
    for row in rows {
        let is_overloaded = row.is_overloaded() || points.contains(&row.point.key());
        row.is_spoilt = Some(is_overloaded && !studies_overload);
    }
}

/// Whether a point runs in virtual time.
pub(crate) fn is_simulated(point: &Fields) -> bool {
    point.text("mode") == Some("simulated")
}

/// Whether it is a simulation whose real code is timed, so that nothing may run beside it.
pub(crate) fn is_timed(point: &Fields) -> bool {
    is_simulated(point) && point.text(SIMULATOR) == Some("timed")
}

/// How a workload was simulated, if its code was free.
pub(crate) fn untimed_method(point: &Fields) -> Option<&'static str> {
    let is_untimed = is_simulated(point) && point.get("workload").is_some() && !is_timed(point);
    is_untimed.then(|| {
        point
            .get(SIMULATOR)
            .map_or("older method", |_| "fixed clock")
    })
}

/// The share of its highest rate that a point asks for, if it gives no number.
pub(crate) fn share_of_highest_rate(point: &Fields) -> Option<f64> {
    match point.get("rate")?.to_string().trim() {
        "max" => Some(1.0),
        text => Some(text.strip_suffix('%')?.trim().parse::<f64>().ok()? / 100.0),
    }
}
