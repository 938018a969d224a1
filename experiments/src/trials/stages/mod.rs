//! Trials of stages, their controllers and operator graphs.

mod batch;
mod elastic;
mod fusion;
mod load;
mod overload;
mod pipeline;
mod pool;
mod users;

use std::sync::Arc;
use std::time::Duration;

use inorder_executors::Executor;
use inorder_executors::stage::{Sample, StageError};
use inorder_stm::measure::Measure;
use inorder_stm::params::{Param, Params, Typed};
use inorder_stm::runtime::{Costs, simulate};
use inorder_stm::{BoxError, Calibration, Work};

use crate::calibration;
use crate::error::find_named;
use crate::row::is_simulated;
use crate::{BadSetting, Fields, Outcome, Run, Trial, named_measures};

pub(super) fn trials(executors: &[Arc<dyn Executor>]) -> Vec<Box<dyn Trial>> {
    let all = [
        pool::TRIAL,
        batch::TRIAL,
        overload::TRIAL,
        fusion::TRIAL,
        elastic::TRIAL,
        pipeline::TRIAL,
    ];
    let register = |trial| {
        let executors = executors.to_vec();
        Box::new(Registered { trial, executors }) as _
    };
    all.map(register).into()
}

const MODE: Typed<&str> = Typed::choice(
    "mode",
    &["simulated", "measured"],
    "the same stages in virtual or in real time",
);
/// Reads the setting that each trial declares with a default and a help of its own.
const DURATION: Typed<Duration> = Typed::duration("duration", "0", "1h", "");
/// A warm-up is not measured, so it need not last as long as a controller takes to settle.
const LONGEST_WARM_UP: Duration = Duration::from_secs(1);
/// Samples in a time series.
const SAMPLES: u32 = 120;

struct StageTrial {
    name: &'static str,
    help: &'static str,
    /// `duration` is among them.
    params: &'static [Param],
    measures: &'static [&'static str],
    /// Checks what no single setting's range can, and drops those that don't apply.
    refine: fn(&Fields, &mut Fields) -> Result<(), BadSetting>,
    run: fn(&Bench<'_>) -> Result<Outcome, BoxError>,
}

/// A trial, and the executors that its setting `executor` may name, if it has one.
struct Registered {
    trial: StageTrial,
    executors: Vec<Arc<dyn Executor>>,
}

impl Registered {
    fn executor(&self, point: &Fields) -> Result<Option<&dyn Executor>, BadSetting> {
        let all = self.executors.iter().map(AsRef::as_ref);
        let found =
            (point.text("executor")).map(|name| find_named("executor", name, all, |it| it.name()));
        (found.transpose()).map_err(|cause| BadSetting::new("executor", cause))
    }
}

/// What a run of a stage trial is given.
struct Bench<'r> {
    executor: Option<&'r dyn Executor>,
    point: &'r Fields,
    params: Params,
    seed: u64,
    duration: Duration,
    calibration: Calibration,
}

impl Bench<'_> {
    fn work(&self, time: Typed<Duration>) -> Work {
        self.calibration.work(time.get(&self.params))
    }

    fn count(&self, count: Typed<u64>) -> usize {
        count.get(&self.params) as usize
    }

    fn sample_period(&self) -> Duration {
        self.duration / SAMPLES
    }

    /// The samples that end between two shares of the duration.
    fn between<'s>(&self, samples: &'s [Sample], from: f64, to: f64) -> &'s [Sample] {
        let until =
            |share| samples.partition_point(|sample| sample.at <= self.duration.mul_f64(share));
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
    samples
        .iter()
        .map(|sample| of(sample) * seconds(sample))
        .sum::<f64>()
        / samples.iter().map(seconds).sum::<f64>()
}

fn threads(sample: &Sample) -> f64 {
    sample.threads as f64
}

impl Trial for Registered {
    fn name(&self) -> &str {
        self.trial.name
    }

    fn help(&self) -> &str {
        self.trial.help
    }

    fn params(&self) -> Vec<Param> {
        self.trial.params.to_vec()
    }

    fn resolve(&self, given: &Fields) -> Result<Fields, BadSetting> {
        let mut point = given.resolve(self.trial.params)?;
        if DURATION.get(&point.params(self.trial.params)?) < Duration::from_millis(20) {
            return Err(BadSetting::new(
                DURATION.param.name,
                "`duration` must be at least 20ms",
            ));
        }
        (self.trial.refine)(given, &mut point)?;
        if let Some(executor) = self.executor(&point)? {
            point.extend(&given.resolve(executor.params())?);
        }
        Ok(point)
    }

    fn declared_measures(&self) -> Vec<Measure> {
        named_measures(self.trial.measures)
    }

    fn calibrate(&self, _: &[Fields], known: &mut Fields) {
        calibration::fill(known, false);
    }

    fn expected_time(&self, point: &Fields) -> Duration {
        let duration = point.duration(DURATION.param.name).unwrap_or_default();
        if is_simulated(point) {
            duration / 100
        } else {
            duration
        }
    }

    fn run(&self, run: &Run) -> Outcome {
        let simulated = is_simulated(&run.point);
        let attempt = || {
            let params = run.point.params(self.trial.params)?;
            let bench = Bench {
                executor: self.executor(&run.point)?,
                point: &run.point,
                seed: run.seed,
                duration: match run.recorded {
                    true => DURATION.get(&params),
                    false => DURATION.get(&params).min(LONGEST_WARM_UP),
                },
                // Fixed costs, a step being a nanosecond: a simulated figure is the same on any host.
                calibration: match simulated {
                    true => Calibration::from_steps_per_us(1000.0),
                    false => calibration::work(&run.calibration),
                },
                params,
            };
            match simulated {
                true => simulate(Costs::default(), run.seed, || (self.trial.run)(&bench)),
                false => (self.trial.run)(&bench),
            }
        };
        attempt().unwrap_or_else(|error| match refusal(&error) {
            Some(reason) => Outcome::unsupported(reason),
            None => Outcome::failed("error", error),
        })
    }
}

/// Why a node's executor cannot run its operator, if that is what stopped the stages.
fn refusal(error: &BoxError) -> Option<&str> {
    let StageError::Failed { cause, .. } = error.downcast_ref()? else {
        return None;
    };
    match cause.downcast_ref()? {
        inorder_stm::Error::Unsupported(reason) => Some(reason),
        _ => None,
    }
}

/// Refuses a duration of 0 for each of `names`.
fn positive(point: &Fields, names: &[&str]) -> Result<(), BadSetting> {
    match names
        .iter()
        .find(|name| point.duration(name) == Some(Duration::ZERO))
    {
        Some(name) => Err(BadSetting::new(
            name,
            format!("`{name}` must be more than 0"),
        )),
        None => Ok(()),
    }
}

/// Drops `names` if the point has no controller.
fn only_if_controlled(point: &mut Fields, names: &[&str]) {
    if point.text("controller") == Some("none") {
        names.iter().for_each(|name| point.remove(name));
    }
}
