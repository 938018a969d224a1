use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;

use super::child::Child;
use super::schedule::{Batch, Schedule};
use crate::error::Result;
use crate::plan::Plan;
use crate::row::{Row, is_simulated};
use crate::{Fields, Outcome, Run, Trial};

/// Without a `timeout`, a run gets this long, plus `SLOWDOWN` times what it is expected to take.
const LEAST_TIMEOUT: Duration = Duration::from_secs(60);
const SLOWDOWN: u32 = 50;

/// Carries out a schedule.
pub struct Sweeper<'a> {
    pub name: &'a str,
    pub trial: &'a dyn Trial,
    pub plan: &'a Plan,
    pub calibration: &'a Fields,
}

impl Sweeper<'_> {
    /// Hands each row to `keep` as soon as it and its baseline have run.
    pub fn run(
        &self,
        schedule: &Schedule,
        keep: &(dyn Fn(Row) -> Result<()> + Sync),
    ) -> Result<()> {
        let style =
            ProgressStyle::with_template("{prefix} [{bar:30}] {pos}/{len} runs, {eta} left");
        let progress = ProgressBar::new(schedule.steps().count() as u64)
            .with_style(style.expect("the template is valid").progress_chars("=> "))
            .with_prefix(self.name.to_owned())
            .with_finish(ProgressFinish::AndClear);
        let keep = |row| progress.suspend(|| keep(row));
        let (simulated, measured): (Vec<_>, Vec<_>) = schedule
            .batches
            .iter()
            .partition(|batch| batch.steps.iter().all(|step| is_simulated(&step.point)));

        let mut child = Child::new(self.trial.name());
        let mut failed_warm_ups = Vec::new();
        for batch in measured {
            // Every new process is warmed up, but a point that failed at it is not tried at it again.
            if !child.is_running() {
                for step in &batch.steps {
                    if !failed_warm_ups.contains(&&step.point)
                        && self
                            .attempt(&mut child, &step.point, batch, false)?
                            .is_failure()
                    {
                        failed_warm_ups.push(&step.point);
                    }
                }
            }
            self.run_batch(&mut child, batch, &progress, &keep)?;
        }
        drop(child);
        // Virtual time doesn't care what else is running.
        simulated.into_iter().par_bridge().try_for_each_init(
            || Child::new(self.trial.name()),
            |child, batch| self.run_batch(child, batch, &progress, &keep),
        )
    }

    fn run_batch(
        &self,
        child: &mut Child,
        batch: &Batch,
        progress: &ProgressBar,
        keep: &dyn Fn(Row) -> Result<()>,
    ) -> Result<()> {
        let mut awaits_baseline = batch.steps.iter().any(|step| step.is_baseline);
        let mut baseline = None;
        let mut waiting = Vec::new();
        for step in &batch.steps {
            let mut outcome = self.attempt(child, &step.point, batch, step.recorded)?;
            progress.inc(1);
            if step.is_baseline {
                awaits_baseline = false;
                baseline = outcome
                    .fields
                    .number("throughput")
                    .filter(|_| outcome.is_ok());
                if !step.recorded && outcome.is_failure() {
                    let reason = outcome.fields.text("reason").unwrap_or_default();
                    progress.suspend(|| {
                        eprintln!(
                            "warning: a baseline failed, so its runs have no speed-up: {reason}"
                        )
                    });
                }
            }
            if step.recorded {
                outcome.fields.set("seed", self.seed(batch));
                outcome.fields.set("run_order", step.order);
                waiting.push(Row {
                    point: step.point.clone(),
                    repeat: batch.repeat,
                    outcome,
                });
            }
            if awaits_baseline {
                continue;
            }
            for mut row in waiting.drain(..) {
                if let (Some(own), Some(baseline), true) =
                    (row.number("throughput"), baseline, row.outcome.is_ok())
                {
                    row.outcome.fields.set("speedup", own / baseline);
                }
                keep(row)?;
            }
        }
        Ok(())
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
        let allowance = || {
            Duration::from_secs(
                self.trial
                    .expected_time(point)
                    .saturating_mul(SLOWDOWN)
                    .as_secs(),
            )
        };
        let limit = self
            .plan
            .timeout
            .unwrap_or_else(|| LEAST_TIMEOUT.saturating_add(allowance()));
        let run = Run {
            point: point.clone(),
            seed: self.seed(batch),
            calibration: self.calibration.clone(),
            recorded,
        };
        child.run(&run, limit)
    }
}
