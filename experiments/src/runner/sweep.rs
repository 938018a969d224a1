use std::collections::{HashSet, VecDeque};
use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;

use super::Timings;
use super::child::Child;
use super::schedule::{Batch, Schedule, Shard, Step};
use crate::error::Result;
use crate::row::{BUILD, RUN_ORDER, Row, is_simulated, is_timed};
use crate::runner::plan::Plan;
use crate::{Fields, Outcome, Run, Trial};

/// Without a `timeout`, a run gets this long, plus `SLOWDOWN` times what it is expected to take.
const LEAST_TIMEOUT: Duration = Duration::from_secs(60);
const SLOWDOWN: u32 = 50;

/// Makes a plan's runs.
pub struct Sweeper<'a> {
    pub name: &'a str,
    pub trial: &'a dyn Trial,
    pub plan: &'a Plan,
    pub shard: Option<Shard>,
    pub calibration: &'a Fields,
    pub build: &'a str,
    /// If given, timed simulations are repeated from these.
    pub timings: Option<&'a Timings>,
}

impl Sweeper<'_> {
    /// Makes the runs that `done` lacks, and gives their rows. Each is shown to `keep` as soon as
    /// it and its baseline have run.
    pub fn run(
        &self,
        done: Vec<Row>,
        keep: impl FnMut(&Row) -> Result<()> + Send,
    ) -> Result<Vec<Row>> {
        let style =
            ProgressStyle::with_template("{prefix} [{bar:30}] {pos}/{len} runs, {eta} left");
        let progress = ProgressBar::new(0)
            .with_style(style.expect("the template is valid").progress_chars("=> "))
            .with_prefix(self.name.to_owned())
            .with_finish(ProgressFinish::AndClear);
        let mut next = Some(Schedule::new(self.plan, self.trial, &done, self.shard));
        let earlier = done.len();
        let shared = Mutex::new((done, keep));
        let lock = || shared.lock().expect("keeping a row doesn't panic");
        let keep = |row| {
            let (rows, keep) = &mut *lock();
            progress.inc(1);
            progress.suspend(|| keep(&row)).map(|()| rows.push(row))
        };
        let mut child = Child::new(self.trial.name());
        let mut failed_warm_ups = HashSet::new();
        while let Some(schedule) = next {
            progress.inc_length(schedule.recorded_runs() as u64);
            let is_untimed = |step: &Step| is_simulated(&step.point) && !is_timed(&step.point);
            let (untimed, timed): (Vec<_>, Vec<_>) =
                (schedule.batches.iter()).partition(|batch| batch.steps.iter().all(is_untimed));
            for batch in timed {
                if !child.is_running() {
                    self.warm_up(&mut child, batch, &mut failed_warm_ups)?;
                }
                self.run_batch(&mut child, batch, &progress, &keep)?;
            }
            // The fixed clock doesn't care what else is running.
            untimed.into_iter().par_bridge().try_for_each_init(
                || Child::new(self.trial.name()),
                |child, batch| self.run_batch(child, batch, &progress, &keep),
            )?;
            next = Schedule::further(self.plan, self.trial, &lock().0, self.shard);
        }
        Ok(lock().0.split_off(earlier))
    }

    /// A point that failed at warming up is not tried at it again.
    fn warm_up(
        &self,
        child: &mut Child,
        batch: &Batch,
        failed: &mut HashSet<String>,
    ) -> Result<()> {
        for Step { point, .. } in &batch.steps {
            if !failed.contains(&point.key())
                && self.attempt(child, point, batch, false)?.is_failure()
            {
                failed.insert(point.key());
            }
        }
        Ok(())
    }

    fn run_batch(
        &self,
        child: &mut Child,
        batch: &Batch,
        progress: &ProgressBar,
        keep: &dyn Fn(Row) -> Result<()>,
    ) -> Result<()> {
        let mut to_run = VecDeque::from(batch.steps.clone());
        // The baseline and its throughput, if it has run in the process that is now alive.
        let mut baseline: Option<(Step, f64)> = None;
        let mut baseline_timings = None;
        let mut waiting = Vec::new();
        let throughput = |run: &Outcome| run.fields.number("throughput").filter(|_| run.is_ok());
        while let Some(step) = to_run.pop_front() {
            let outcome = self.attempt(child, &step.point, batch, step.recorded)?;
            if step.is_baseline {
                baseline = throughput(&outcome).map(|throughput| (step.clone(), throughput));
                baseline_timings = outcome.timings.clone().filter(|_| !step.recorded);
                if !step.recorded && outcome.is_failure() {
                    let reason = outcome.fields.text("reason").unwrap_or_default();
                    progress.suspend(|| {
                        eprintln!(
                            "warning: a baseline failed, so its runs have no speed-up: {reason}"
                        )
                    });
                }
            } else if outcome.is_failure() {
                // It took the process with it, and a speed-up's two runs share one. So whichever
                // of the two came first runs again.
                keep(self.row(batch, step, outcome))?;
                to_run.extend(waiting.drain(..).map(|(step, _)| step));
                if let Some((step, _)) = baseline.take().filter(|_| !to_run.is_empty()) {
                    to_run.push_back(Step {
                        recorded: false,
                        ..step
                    });
                }
                continue;
            }
            if step.recorded {
                waiting.push((step, outcome));
            }
            if to_run.iter().any(|step| step.is_baseline) {
                continue;
            }
            for (step, mut outcome) in waiting.drain(..) {
                if let (Some(own), Some((_, baseline))) = (throughput(&outcome), &baseline) {
                    outcome.fields.set("speedup", own / baseline);
                    if let Some(timings) = &mut outcome.timings {
                        timings.baseline.clone_from(&baseline_timings);
                    }
                }
                keep(self.row(batch, step, outcome))?;
            }
        }
        Ok(())
    }

    fn row(&self, batch: &Batch, step: Step, mut outcome: Outcome) -> Row {
        outcome.fields.set("seed", self.seed(batch));
        outcome.fields.set(RUN_ORDER, step.order);
        outcome.fields.set(BUILD, self.build);
        Row::new(step.point, batch.repeat, outcome)
    }

    fn seed(&self, batch: &Batch) -> u64 {
        self.plan.seed.wrapping_add(batch.repeat.into())
    }

    fn attempt(
        &self,
        child: &mut Child,
        point: &Fields,
        batch: &Batch,
        recorded: bool,
    ) -> Result<Outcome> {
        let allowance = self.trial.expected_time(point).saturating_mul(SLOWDOWN);
        let by_default = LEAST_TIMEOUT.saturating_add(Duration::from_secs(allowance.as_secs()));
        let limit = self.plan.timeout.unwrap_or(by_default);
        let mut run = Run::new(
            point.clone(),
            self.seed(batch),
            self.calibration.clone(),
            recorded,
        );
        if let Some(timings) = self.timings.filter(|_| is_timed(point)) {
            let stored = match timings.get(point, batch.repeat) {
                Ok(stored) => stored,
                Err(outcome) => return Ok(*outcome),
            };
            (run.calibration, run.timings) = (stored.calibration.clone(), Some(stored.clone()));
        }
        child.run(&run, limit)
    }
}
