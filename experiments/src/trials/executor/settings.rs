//! From a point's fields to what a workload and an executor need.

use std::time::Duration;

use inorder_executors::{Executor, Setup};
use inorder_stm::Calibration;
use inorder_stm::params::{Param, ParamError};
use inorder_stm::runtime::MAX_THREADS;
use inorder_workloads::{MAX_EVENTS, Plan, Workload};

use super::{ExecutorTrial, search};
use crate::calibration::{COSTS_PARAM, MOST_SIMULATED_WORKERS};
use crate::error::find_named;
use crate::row::{REVISION, SIMULATOR, is_simulated, share_of_highest_rate};
use crate::trials::declared::require;
use crate::{BadSetting, Fields, machine};

const FEWEST_SIZED_EVENTS: f64 = 20.0;
const MOST_SIZED_EVENTS: f64 = 1e7;

pub const THREADS: Param = Param::integer(
    "threads",
    "1",
    1..=MAX_THREADS as u64,
    "threads in one engine, feeding and draining included",
);

/// Settings whose absence means something, and what.
pub const UNSET: [(Param, &str); 4] = [
    (THREADS, "cores"),
    (
        Param::integer("events", "1", 1..=MAX_EVENTS as u64, "events in a run"),
        "by duration",
    ),
    (
        Param::real(
            "rate",
            "1",
            0.01..=1e10,
            "events offered a second, `max` for the highest that is sustained, or a share of that such as 50%; latency is measured only with a rate",
        ),
        "unpaced",
    ),
    (search::LATENCY_TARGET, "none"),
];

inorder_stm::params! { pub OF_A_RUN = [
    MODE = choice("mode", &["measured", "simulated"], "real threads and time, or virtual ones"),
    DURATION = duration("duration", "200ms", "1h", "without `events`, about how long a sequential or paced run lasts"),
    PIN = flag("pin", false, "pins each worker thread to a core"),
    AUDIT = flag("audit", true, "makes a second, untimed run that counts order violations"),
    AUDIT_EVENTS = integer("audit_events", "100000", 1..=10_000_000, "the audit covers at most this many events, from the first"),
    SAMPLE = duration("sample", "0", "1h", "records throughput over time at this interval; 0 doesn't"),
] }

pub const OF_A_SIMULATION: [Param; 2] = [
    COSTS_PARAM,
    Param::choice(
        SIMULATOR,
        &["timed", "fixed"],
        "whether a simulation times the real code; on the fixed clock, which is for tests, that is free",
    ),
];

/// A point, with its names looked up.
pub struct Settings<'a> {
    pub workload: &'static dyn Workload,
    pub executor: &'a dyn Executor,
    pub point: &'a Fields,
}

impl ExecutorTrial {
    pub fn executor(&self, name: &str) -> Result<&dyn Executor, String> {
        let all = self.executors.iter().map(AsRef::as_ref);
        find_named("executor", name, all, |it| it.name())
    }

    pub fn workload(&self, name: &str) -> Result<&'static dyn Workload, String> {
        let all = self.workloads.iter().copied();
        find_named("workload", name, all, |it| it.name())
    }

    pub fn settings<'a>(&'a self, point: &'a Fields) -> Result<Settings<'a>, BadSetting> {
        let name = |of: &str| {
            (point.text(of)).ok_or_else(|| BadSetting::new(of, format!("no {of} is named")))
        };
        let at = |name| move |cause| BadSetting::new(name, cause);
        Ok(Settings {
            workload: self.workload(name("workload")?).map_err(at("workload"))?,
            executor: self.executor(name("executor")?).map_err(at("executor"))?,
            point,
        })
    }
}

impl Settings<'_> {
    /// The typed point that these settings, given as text, stand for.
    pub fn resolve(&self) -> Result<Fields, BadSetting> {
        let mut point = Fields::new()
            .with("workload", self.workload.name())
            .with("executor", self.executor.name());
        point.set("threads", machine::cores());
        self.refuse_clashing_defaults()?;
        let share = share_of_highest_rate(self.point);
        // A search reads the last two itself, and only a search has a target.
        let given = UNSET[..if share.is_some() { 2 } else { 3 }]
            .iter()
            .map(|(param, _)| param)
            .filter(|param| self.point.get(param.name).is_some());
        for declared in [
            &self.workload.params(),
            self.executor.params(),
            &Vec::from_iter(given.copied()),
            OF_A_RUN,
        ] {
            point.extend(&self.point.resolve(declared).map_err(with_other_rates)?);
        }
        if let Some(share) = share {
            point.extend(&search::resolve(self.point, share)?);
        }
        if let revision @ 2.. = self.workload.revision() {
            point.set(REVISION, revision);
        }
        // A workload or executor from outside may have a parameter of that name.
        for param in OF_A_SIMULATION {
            if is_simulated(&point) && point.get(param.name).is_none() {
                point.extend(&self.point.resolve(&[param])?);
            }
        }
        let params = self.point.params(&self.workload.params())?;
        if let Some(survey) = self.workload.survey(&params)? {
            let asked = (point.number("events")).map_or(usize::MAX, |events| events as usize);
            point.set("events", asked.min(survey.events));
            // In the point, so that runs on a changed file are never taken for earlier ones.
            point.set("trace_digest", format!("{:#018x}", survey.digest));
        }
        let resolved = Settings {
            point: &point,
            ..*self
        };
        let fits = !is_simulated(&point) || resolved.threads() <= MOST_SIMULATED_WORKERS;
        let cause = format!("a simulation has at most {MOST_SIMULATED_WORKERS} workers");
        require(fits, "threads", &cause)?;
        let fits = |interval: Duration| resolved.expected_run() <= interval.saturating_mul(100_000);
        let cause = "a run holds at most 100000 samples; sample less often";
        require(resolved.sample().is_none_or(fits), "sample", cause)?;
        // Only the workload knows which of its parameters don't go together.
        let mut plan = resolved.plan(1, 0, Calibration::from_steps_per_us(1000.0))?;
        plan.rate = plan.rate.or(share);
        self.workload.generate(&plan)?;
        Ok(point)
    }

    /// A point has one value for each name, so the executor's default would change the events.
    fn refuse_clashing_defaults(&self) -> Result<(), BadSetting> {
        let (ours, theirs) = (self.workload.params(), self.executor.params());
        let clashes = |param: &&Param| {
            self.point.get(param.name).is_none()
                && (theirs.iter()).any(|it| it.name == param.name && it.default != param.default)
        };
        ours.iter().find(clashes).map_or(Ok(()), |param| {
            let (name, workload, executor) = (param.name, self.workload.name(), self.executor.name());
            let cause = format!("`{name}` is a parameter of both {workload} and {executor}, with two defaults: rename one, or set it");
            Err(BadSetting::new("executor", cause))
        })
    }

    pub fn plan(
        &self,
        events: usize,
        seed: u64,
        calibration: Calibration,
    ) -> Result<Plan, ParamError> {
        let mut plan = Plan::new(self.workload, events);
        plan.params = self.point.params(&self.workload.params())?;
        (plan.seed, plan.rate, plan.calibration) =
            (seed, self.point.number("rate"), Some(calibration));
        Ok(plan)
    }

    pub fn setup(&self) -> Result<Setup, ParamError> {
        let params = self.point.params(self.executor.params())?;
        Ok(Setup::new(self.threads(), params))
    }

    /// The same point under `sequential`.
    pub fn baseline(&self) -> Fields {
        let mut baseline = self.point.clone().with("executor", "sequential");
        let shared = [&self.workload.params(), OF_A_RUN].concat();
        let own = (self.executor.params().iter())
            .filter(|param| shared.iter().all(|other| other.name != param.name));
        own.for_each(|param| baseline.remove(param.name));
        baseline
    }

    pub fn count(&self, name: &str) -> usize {
        self.point.number(name).unwrap_or(0.0) as usize
    }

    fn duration(&self, name: &str) -> Duration {
        self.point.duration(name).unwrap_or_default()
    }

    pub fn threads(&self) -> usize {
        self.count("threads")
    }

    pub fn sample(&self) -> Option<Duration> {
        Some(self.duration("sample")).filter(|interval| !interval.is_zero())
    }

    fn seconds_an_event(&self) -> f64 {
        let busy = || {
            let params = self.point.params(&self.workload.params());
            let own = params.map(|params| self.workload.event_cost(&params));
            (self.duration("work") + own.unwrap_or_default()).as_secs_f64()
        };
        self.point.number("rate").map_or_else(busy, f64::recip)
    }

    /// A run is sized from its settings alone, so that a command always means the same events.
    pub fn events(&self) -> usize {
        if self.point.get("events").is_some() {
            return self.count("events");
        }
        let events = (self.duration("duration").as_secs_f64() / self.seconds_an_event())
            .clamp(FEWEST_SIZED_EVENTS, MOST_SIZED_EVENTS);
        let step = 10_f64.powf(events.log10().floor() - 1.0);
        ((events / step).round() * step) as usize
    }

    /// About how long the events take on one thread, or to arrive.
    pub fn expected_run(&self) -> Duration {
        let each = (self.seconds_an_event()).max(self.duration("work").as_secs_f64());
        Duration::from_secs_f64(self.events() as f64 * each)
    }
}

/// The parameter knows only of numbers.
fn with_other_rates(mut bad: BadSetting) -> BadSetting {
    if bad.name == "rate" {
        bad.cause += "; it may also be `max`, or a share of that such as 50%";
    }
    bad
}
