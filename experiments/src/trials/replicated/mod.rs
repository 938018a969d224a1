//! The trial `replicated`: a workload under an executor, watched through a crash or a divergence.

mod union;

use std::sync::Arc;
use std::time::Duration;

use inorder_executors::Executor;
use inorder_stm::BoxError;
use inorder_stm::measure::Measure;
use inorder_workloads::Timed;

use crate::trials::declared::require;
use crate::trials::executor::{ExecutorTrial, fields};
use crate::trials::pacing::add_series;
use crate::{BadSetting, Fields, Outcome, Run, Trial, calibration};

const DIVERGENT_SHARE: &str = "divergent_batch_share";

pub(super) struct Replicated(ExecutorTrial);

impl Replicated {
    pub fn new(trial: &ExecutorTrial) -> Self {
        Self(trial.twin())
    }

    fn passive(&self) -> &dyn Executor {
        self.0.executor("passive").expect("it is built in")
    }

    fn try_run(&self, run: &Run) -> Result<Outcome, BoxError> {
        if union::is_named_by(&run.point) {
            let engine = run.point.text("engine").unwrap_or("speculative");
            let engine = (self.0.executors.iter()).find(|known| known.name() == engine);
            let engine = engine.ok_or("the point names no engine of this program")?;
            return union::run(&run.point, self.passive(), Arc::clone(engine));
        }
        let settings = self.0.settings(&run.point)?;
        let work = calibration::work(&run.calibration);
        let plan = settings.plan(settings.events(), run.seed, work)?;
        let (instance, setup) = (settings.workload.generate(&plan)?, settings.setup()?);
        let every_delivery = settings.sample().map(|_| Duration::from_nanos(1));
        let timed = instance.timed(every_delivery, &mut |job, state| {
            settings.executor.run(job, state, &setup)
        })?;
        let mut outcome = fields::of_timed(&timed, None);
        if let Some((interval, rate)) = settings.sample().zip(plan.rate) {
            let deliveries = since_the_first_arrival(&timed, rate);
            add_series(&mut outcome, deliveries, (timed.events, rate), interval);
        }
        let count = |name| timed.report.counters.get(name).map(|&count| count as f64);
        if let Some((divergent, compared)) =
            count("divergent_batches").zip(count("compared_batches"))
        {
            let share = divergent / compared.max(1.0);
            outcome.fields.set(DIVERGENT_SHARE, share);
        }
        if !timed.comparison.is_exact() && run.point.text("engine") != Some("fine-locks") {
            let reason = "it promises the sequential result, and gave another";
            outcome.fail("wrong", reason);
        }
        Ok(outcome)
    }
}

/// Deliveries are timed from the executor's start, and arrivals from its first pull. The least
/// latency, which the histogram has, ties the two clocks together.
fn since_the_first_arrival(timed: &Timed, rate: f64) -> impl Iterator<Item = (f64, u64)> {
    let lags =
        (timed.series.iter()).map(|point| point.seconds - (point.events as f64 - 1.0) / rate);
    let least_ns = (timed.latency_ns.as_ref()).map_or(0, |latencies| latencies.min());
    let origin = lags.fold(f64::INFINITY, f64::min) - least_ns as f64 / 1e9;
    (timed.series.iter()).map(move |point| (point.seconds - origin, point.events))
}

impl Trial for Replicated {
    fn name(&self) -> &str {
        "replicated"
    }

    fn help(&self) -> &str {
        "a measured run of a workload under an executor, with latency over time and divergence; it also has the workload `union`"
    }

    fn resolve(&self, given: &Fields) -> Result<Fields, BadSetting> {
        let is_measured = given.text("mode") != Some("simulated");
        require(is_measured, "mode", "this trial is always measured")?;
        if union::is_named_by(given) {
            return union::resolve(given, self.passive());
        }
        let mut point = self.0.resolve(given)?;
        let cause = "this trial takes a number as its `rate`";
        require(point.text("rate").is_none(), "rate", cause)?;
        let steady = point.get("rate").is_some() && point.text("arrivals") == Some("constant");
        let is_sampled = self.0.settings(&point)?.sample().is_some();
        let cause = "latency over time needs a rate and constant arrivals";
        require(steady || !is_sampled, "sample", cause)?;
        for unused in ["pin", "audit", "audit_events"] {
            point.remove(unused);
        }
        Ok(point)
    }

    fn declared_measures(&self) -> Vec<Measure> {
        self.0.declared_measures()
    }

    fn run(&self, run: &Run) -> Outcome {
        self.try_run(run)
            .unwrap_or_else(|cause| Outcome::failed("error", cause))
    }

    fn optional_settings(&self) -> &[&str] {
        self.0.optional_settings()
    }

    fn calibrate(&self, points: &[Fields], known: &mut Fields) {
        self.0.calibrate(points, known);
    }

    fn expected_time(&self, point: &Fields) -> Duration {
        match union::is_named_by(point) {
            true => union::expected_time(point),
            false => self.0.expected_time(point),
        }
    }
}
