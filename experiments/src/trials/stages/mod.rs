//! Trials of stages, their controllers and operator graphs.

mod batch;
mod elastic;
mod fusion;
mod load;
mod overload;
mod pipeline;
mod pool;
mod users;

use std::time::Duration;

use inorder_executors::stage::{Sample, StageError, Stages};
use inorder_stm::params::Typed;

use super::declared::{self, Bench, Declared, require};
use crate::{BadSetting, Fields, Outcome};

pub(super) const TRIALS: [Declared; 6] = [
    pool::TRIAL,
    batch::TRIAL,
    overload::TRIAL,
    fusion::TRIAL,
    elastic::TRIAL,
    pipeline::TRIAL,
];

const MODE: Typed<&str> = Typed::choice(
    "mode",
    &["simulated", "measured"],
    "the same stages in virtual or in real time",
);
/// A warm-up is not measured, so it need not last as long as a controller takes to settle.
const LONGEST_WARM_UP: Duration = Duration::from_secs(1);
/// Samples in a time series.
const SAMPLES: u32 = 120;

impl Bench<'_> {
    fn duration(&self) -> Duration {
        match self.run.recorded {
            true => declared::duration(&self.run.point),
            false => declared::duration(&self.run.point).min(LONGEST_WARM_UP),
        }
    }

    fn sample_period(&self) -> Duration {
        self.duration() / SAMPLES
    }

    /// Runs the stages, and returns the first one's samples.
    fn sample(&self, mut stages: Stages<'_>) -> Result<Vec<Sample>, StageError> {
        stages.sample_every(self.sample_period());
        Ok(stages.run()?.remove(0).samples)
    }

    /// The samples that end between two shares of the duration.
    fn between<'s>(&self, samples: &'s [Sample], from: f64, to: f64) -> &'s [Sample] {
        let time = |share| self.duration().mul_f64(share);
        let until = |share| samples.partition_point(|sample| sample.at <= time(share));
        &samples[until(from)..until(to)]
    }

    fn add_series(
        &self,
        outcome: &mut Outcome,
        name: &str,
        samples: &[Sample],
        of: impl Fn(&Sample) -> f64,
    ) {
        // On a grid, so that repeats can be averaged although real samples come a little late.
        let (period, mut rest) = (self.sample_period(), samples);
        let mut series = Vec::new();
        for at in (1..SAMPLES).map(|tick| period * tick) {
            rest = &rest[rest.partition_point(|sample| sample.at < at)..];
            series.extend(rest.first().map(|sample| (at.as_secs_f64(), of(sample))));
        }
        outcome.add_series(name, series);
    }
}

/// The mean over time.
fn mean(samples: &[Sample], of: impl Fn(&Sample) -> f64) -> f64 {
    let seconds = |sample: &Sample| sample.elapsed.as_secs_f64();
    let weighted = samples.iter().map(|sample| of(sample) * seconds(sample));
    weighted.sum::<f64>() / samples.iter().map(seconds).sum::<f64>()
}

fn queued(sample: &Sample) -> f64 {
    sample.counts.queued as f64
}

fn threads(sample: &Sample) -> f64 {
    sample.threads as f64
}

/// Refuses too short a run, and a duration of 0 for each of `names`.
fn check_times(point: &Fields, names: &[&str]) -> Result<(), BadSetting> {
    let is_long_enough = declared::duration(point) >= Duration::from_millis(20);
    let cause = "`duration` must be at least 20ms";
    require(is_long_enough, "duration", cause)?;
    names.iter().try_for_each(|name| {
        let is_positive = point.duration(name) != Some(Duration::ZERO);
        require(is_positive, name, &format!("`{name}` must be more than 0"))
    })
}

/// Drops `names` if the point has no controller.
fn only_if_controlled(point: &mut Fields, names: &[&str]) {
    if point.text("controller") == Some("none") {
        names.iter().for_each(|name| point.remove(name));
    }
}
