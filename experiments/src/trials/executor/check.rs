//! Sets a simulation beside a real run, on as many of its workers as this machine has cores.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use inorder_stm::Error;

use super::case::Case;
use super::{ExecutorTrial, search};
use crate::calibration::{self, COSTS};
use crate::row::{SIMULATION_ERROR, SIMULATION_OFF};
use crate::stats::Estimate;
use crate::{BadSetting, Fields, Outcome, Run, Status, machine};

const TRUSTED: std::ops::RangeInclusive<f64> = 0.75..=1.25;
/// The error is the median of so many pairs of runs. Each has the point's first events, or as many
/// of them as really take so long.
const PAIRS: usize = 3;
const LENGTH: Duration = Duration::from_millis(50);
/// Other programs may take this share of the cores before the user is told.
pub const BUSY: f64 = 0.15;
pub const BUSY_HOST: &str = "were simulated on a busy machine, or slept or waited for I/O, which is not charged: close other programs";

/// The fields that checks gave, by the point that was run. Repeats and larger teams share one.
#[derive(Default)]
pub struct Checked(Mutex<HashMap<String, Fields>>);

impl ExecutorTrial {
    pub(super) fn with_simulation_error(
        &self,
        mut outcome: Outcome,
        run: &Run,
    ) -> Result<Outcome, BadSetting> {
        let found = match &run.timings {
            Some(stored) => stored.taken.clone(),
            None => match self.check(run)? {
                Ok(found) => found.with("extrapolated", outcome.fields.flag("extrapolated")),
                Err(error) => {
                    outcome.fail(Status::Error.name(), format!("on real threads: {error}"));
                    return Ok(outcome);
                }
            },
        };
        let taken = &mut outcome.timings.get_or_insert_default().taken;
        taken.extend(&found);
        let mut taken = taken.clone();
        if let (Some(own), Some(busy)) = (outcome.fields.text("warning"), taken.text("warning")) {
            taken.set("warning", format!("{own}\n{busy}"));
        }
        taken.remove("max_rate");
        outcome.fields.extend(&taken);
        Ok(outcome)
    }

    fn check(&self, run: &Run) -> Result<Result<Fields, Error>, BadSetting> {
        let settings = self.settings(&run.point)?;
        let threads = settings.threads().min(machine::cores());
        let mut point = (run.point.clone().with("threads", threads))
            .with("events", settings.events())
            .with("disorder", 0.0);
        for name in ["rate", search::LATENCY_TARGET.name, "sample"] {
            point.remove(name);
        }
        let mut checked = self
            .checked
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = checked.get(&point.key()) {
            return Ok(Ok(found.clone()));
        }
        let is_busy = machine::busy_share() > BUSY;
        Ok(self.ratio(&point, run)?.map(|error| {
            let mut found = Fields::new()
                .with(SIMULATION_ERROR, error)
                .with(SIMULATION_OFF, !TRUSTED.contains(&error));
            if is_busy {
                found.set("warning", BUSY_HOST);
            }
            checked.insert(point.key(), found.clone());
            found
        }))
    }

    /// Simulated throughput over measured.
    fn ratio(&self, point: &Fields, run: &Run) -> Result<Result<f64, Error>, BadSetting> {
        let whole = self.settings(point)?;
        let calibration = calibration::for_a_check(point, &run.calibration);
        let run_of = |mode: &str, events: usize| {
            let mut point = point.clone().with("mode", mode).with("events", events);
            point.remove(COSTS);
            Run::new(point, run.seed, calibration.clone(), false)
        };
        let generate = |events| {
            let run = run_of("measured", events);
            Case::generate(&self.settings(&run.point)?, &run)
        };
        let seconds = |case: &Case, mode| {
            let run = run_of(mode, case.events());
            case.seconds(
                &self.settings(&run.point).expect("the point was resolved"),
                &run,
            )
        };
        // As many as take `LENGTH`, if so many take so long.
        let fitting = |events: usize, seconds: f64| {
            let fitting = (events as f64 * LENGTH.as_secs_f64() / seconds) as usize;
            fitting.max(8 * whole.threads()).min(whole.events())
        };
        let few = fitting(whole.events(), 16.0 * whole.expected_run().as_secs_f64());
        let events = match seconds(&generate(few)?, "measured") {
            Ok(seconds) => fitting(few, seconds),
            Err(error) => return Ok(Err(error)),
        };
        let case = generate(events)?;
        let pair = |_| Ok(seconds(&case, "measured")? / seconds(&case, "simulated")?);
        let ratios: Result<Vec<_>, _> = (0..PAIRS).map(pair).collect();
        Ok(ratios.map(|ratios| Estimate::of(&ratios).map_or(f64::NAN, |all| all.median)))
    }
}
