//! How long a sweep of workloads will take. Settings don't tell what an operator, its load phase or a
//! simulation of it costs, so a few runs are timed in short.

use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::Schedule;
use super::child::Child;
use crate::row::{is_simulated, is_timed};
use crate::trials::executor::ExecutorTrial;
use crate::{Fields, Run, Status, Trial, machine};

/// A run is cut short once its events take this long.
const ENOUGH: Duration = Duration::from_millis(40);
const MOST_PILOTS: usize = 24;

/// The time beyond [`Schedule::expected_time`], by as many of its runs as start within `budget`. None
/// goes on past `deadline`.
pub fn unexpected_time(
    schedule: &Schedule,
    trial: &ExecutorTrial,
    budget: Duration,
    deadline: Instant,
) -> Duration {
    let start = Instant::now();
    let mut points = Vec::from_iter(schedule.steps().map(|step| &step.point));
    points.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(0));
    let mut child = Child::new(trial.name());
    let sample = (points.iter().take(MOST_PILOTS)).take_while(|_| start.elapsed() < budget);
    let excesses =
        Vec::from_iter(sample.filter_map(|point| excess(point, trial, &mut child, deadline)));
    let mean = excesses.iter().sum::<f64>() / excesses.len().max(1) as f64;
    Duration::from_secs_f64((mean * points.len() as f64).max(0.0))
}

/// By how many seconds a run of `point` outlasts what its settings suggest.
fn excess(
    point: &Fields,
    trial: &ExecutorTrial,
    child: &mut Child,
    deadline: Instant,
) -> Option<f64> {
    let events = trial.settings(point).ok()?.events();
    let mut unpaced = point.clone().with("disorder", 0.0).with("events", events);
    unpaced.remove("rate");
    let mut calibration = Fields::new();
    trial.calibrate(std::slice::from_ref(point), &mut calibration);
    let mut time = |events: usize| {
        let (start, limit) = (
            Instant::now(),
            deadline.checked_duration_since(Instant::now())?,
        );
        let point = unpaced.clone().with("events", events);
        let run = Run::new(point, 0, calibration.clone(), true);
        let outcome = child.run(&run, limit).ok()?;
        (outcome.is_ok() || outcome.status() == Status::Timeout).then(|| start.elapsed())
    };
    let fixed = time(1)?;
    let (mut count, mut varying) = (1, Duration::ZERO);
    while count < events && varying < ENOUGH.max(fixed / 2) {
        let Some(taken) = time(events.min(8 * count)) else {
            break;
        };
        (count, varying) = (events.min(8 * count), taken.saturating_sub(fixed));
    }
    let taken = fixed.as_secs_f64() + varying.as_secs_f64() * events as f64 / count as f64;
    let [expected, of_one] =
        [point, &unpaced].map(|point| trial.expected_time(point).as_secs_f64());
    // A search makes several such runs, and those on the fixed clock run side by side.
    let runs = if point.text("rate").is_some() {
        expected / of_one
    } else {
        1.0
    };
    let lanes = if is_simulated(point) && !is_timed(point) {
        machine::cores()
    } else {
        1
    };
    Some((taken - of_one) * runs / lanes as f64)
}
