//! The built-in trial: a workload under an executor.

mod case;
mod check;
pub mod fields;
pub mod search;
pub mod settings;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use inorder_executors::Executor;
use inorder_stm::Error;
use inorder_stm::measure::Measure;
use inorder_stm::runtime::Span;
use inorder_workloads::Workload;

use case::Case;

use crate::measures::table::{OF_AN_EXECUTOR, OF_LATENCY, OF_REPLICATION};
use crate::row::{SIMULATOR, is_simulated, is_timed, share_of_highest_rate};
use crate::{BadSetting, Fields, Outcome, Run, Status, Trial, calibration};

/// About what simulating one event takes, and auditing one.
const SIMULATED_EVENT: Duration = Duration::from_micros(3);
const AUDITED_EVENT: Duration = Duration::from_nanos(500);

#[derive(Default)]
pub struct ExecutorTrial {
    pub workloads: Vec<&'static dyn Workload>,
    pub executors: Vec<Arc<dyn Executor>>,
    /// The latest case, by its baseline and seed.
    latest: Mutex<Option<((Fields, u64), Case)>>,
    found: search::Found,
    checked: check::Checked,
}

impl ExecutorTrial {
    pub fn builtin() -> Self {
        Self {
            workloads: inorder_workloads::workloads(),
            executors: Vec::from_iter(inorder_executors::built_ins().into_iter().map(Arc::from)),
            ..Self::default()
        }
    }

    /// Another trial of the same workloads and executors.
    pub fn twin(&self) -> Self {
        Self {
            workloads: self.workloads.clone(),
            executors: self.executors.clone(),
            ..Self::default()
        }
    }

    /// What each worker did in a run of `point`.
    pub fn timeline(
        &self,
        point: &Fields,
        seed: u64,
        calibration: &Fields,
        most_spans: usize,
    ) -> Result<Vec<Span>, String> {
        let calibration = calibration::of_point(point, calibration);
        let mut run = Run::new(point.clone(), seed, calibration, false);
        if let Some(share) = share_of_highest_rate(point) {
            let highest = self
                .highest_rate(&run)
                .map_err(|_| "no rate was sustained")?;
            run.point.set("rate", share * highest);
        }
        let settings = self.settings(&run.point).map_err(|bad| bad.to_string())?;
        let case = Case::generate(&settings, &run).map_err(|bad| bad.to_string())?;
        case.timeline(&settings, &run, most_spans)
            .map_err(|error| error.to_string())
    }

    fn run_once(&self, run: &Run) -> Outcome {
        self.try_run(run)
            .unwrap_or_else(|bad| Outcome::failed(Status::Error.name(), bad))
    }

    fn try_run(&self, run: &Run) -> Result<Outcome, BadSetting> {
        let settings = self.settings(&run.point)?;
        if is_simulated(&run.point) && !settings.executor.can_simulate() {
            return Ok(Outcome::unsupported(format!(
                "{} cannot run in a simulation",
                settings.executor.name()
            )));
        }
        let run = &Run {
            calibration: calibration::of_point(&run.point, &run.calibration),
            ..run.clone()
        };
        // A case keeps its reference run and its audit, and making those uses up a simulation's time
        // and random numbers. So a simulated run that shared one would depend on which came first.
        let is_reusable =
            |known: &(Fields, u64), key: &(Fields, u64)| known == key && !is_simulated(&run.point);
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (settings.baseline(), run.seed);
        // The old events are dropped first, so that two sets are never in memory.
        let case = match latest.take().filter(|(known, _)| is_reusable(known, &key)) {
            Some((_, case)) => case,
            None => Case::generate(&settings, run)?,
        };
        let ran = latest.insert((key, case)).1.run(&settings, run);
        Ok(match ran {
            Ok(outcome) if outcome.is_ok() && run.recorded && is_timed(&run.point) => {
                *latest = None;
                self.with_simulation_error(outcome, run)?
            }
            Ok(outcome) => outcome,
            Err(Error::Unsupported(reason)) => Outcome::unsupported(reason),
            Err(error) => Outcome::failed(Status::Error.name(), error),
        })
    }
}

impl Trial for ExecutorTrial {
    fn name(&self) -> &str {
        "executor"
    }

    fn resolve(&self, given: &Fields) -> Result<Fields, BadSetting> {
        self.settings(given)?.resolve()
    }

    fn declared_measures(&self) -> Vec<Measure> {
        let of_executors = self
            .executors
            .iter()
            .flat_map(|executor| executor.measures());
        let of_workloads = self
            .workloads
            .iter()
            .flat_map(|workload| workload.measures());
        // The built-in ones come last and so prevail: no executor redefines a measurement.
        (OF_REPLICATION.iter().chain(of_executors))
            .chain(of_workloads)
            .chain(OF_AN_EXECUTOR.iter().chain(OF_LATENCY))
            .copied()
            .collect()
    }

    fn run(&self, run: &Run) -> Outcome {
        match share_of_highest_rate(&run.point) {
            Some(share) => self
                .run_share(run, share)
                .unwrap_or_else(|stopped| *stopped),
            None => self.run_once(run),
        }
    }

    fn optional_settings(&self) -> &[&str] {
        &[
            "events",
            "rate",
            search::LATENCY_TARGET.name,
            calibration::COSTS,
            SIMULATOR,
        ]
    }

    fn baseline(&self, point: &Fields) -> Option<Fields> {
        Some(self.settings(point).ok()?.baseline())
    }

    fn calibrate(&self, points: &[Fields], known: &mut Fields) {
        calibration::fill_for(points, known);
    }

    fn expected_time(&self, point: &Fields) -> Duration {
        let Ok(settings) = self.settings(point) else {
            return Duration::ZERO;
        };
        let events = settings.events().max(1) as u32;
        let timed = if is_simulated(point) {
            SIMULATED_EVENT * events
        } else {
            settings.expected_run()
        };
        let audited = if settings.point.flag("audit") {
            events.min(settings.count("audit_events") as u32)
        } else {
            0
        };
        // The baseline stands for the reference run and the hand-written loop too, which each set
        // of events gets once.
        let runs = if settings.executor.name() == "sequential" {
            3
        } else {
            1
        };
        // Each run at a searched rate has events, and so a reference run, of its own.
        let runs = match point.text("rate") {
            Some("max") => 2 * (search::PROBES + 2),
            Some(_) => 2 + search::PROBES,
            None => runs,
        };
        timed * runs + (timed / events + AUDITED_EVENT) * audited
    }
}
