use std::time::Duration;

use inorder_stm::measure::Measure;
use inorder_stm::params::Param;
use serde::{Deserialize, Serialize};

use crate::row::StoredTimings;
use crate::{BadSetting, Fields, Outcome};

/// A kind of thing to measure, named by `trial = "…"` in an experiment file.
///
/// The harness sweeps its settings, repeats it in a child process, and stores, judges and draws
/// what it returns. The built-in kind, `executor`, runs a workload under an executor.
///
/// ```
/// use inorder::stm::measure::{Better, Measure, Unit};
/// use inorder::stm::params::Param;
/// use inorder::{Outcome, Registry, Run, Trial};
///
/// struct Sorting;
///
/// impl Trial for Sorting {
///     fn name(&self) -> &str {
///         "sorting"
///     }
///
///     fn params(&self) -> Vec<Param> {
///         vec![Param::integer("length", "1000", 1..=1_000_000, "how many numbers to sort")]
///     }
///
///     fn declared_measures(&self) -> Vec<Measure> {
///         vec![Measure::new("seconds", Unit::Seconds, Better::Lower, "the time to sort them")]
///     }
///
///     fn run(&self, run: &Run) -> Outcome {
///         let mut numbers: Vec<_> = (0..run.point.number("length").unwrap() as u64).rev().collect();
///         let start = std::time::Instant::now();
///         std::hint::black_box(&mut numbers).sort();
///         let mut outcome = Outcome::ok();
///         outcome.fields.set("seconds", start.elapsed().as_secs_f64());
///         outcome
///     }
/// }
///
/// let registry = Registry::builtin().trial(Sorting);
/// ```
pub trait Trial: Send + Sync {
    /// The name that experiment files use.
    fn name(&self) -> &str;

    /// What it measures, in a line for `list`.
    fn help(&self) -> &str {
        ""
    }

    /// Its settings, for `list` and the default [`resolve`](Self::resolve).
    fn params(&self) -> Vec<Param> {
        Vec::new()
    }

    /// Turns settings, given as text, into a point: checked, typed, and with defaults filled in.
    ///
    /// Leave out a setting that doesn't apply to this point. Points that then coincide run once,
    /// and a setting that applies to no point is reported as unknown. A point whose `mode` is
    /// `simulated` is marked so everywhere, and may run beside others.
    fn resolve(&self, given: &Fields) -> Result<Fields, BadSetting> {
        given.resolve(&self.params())
    }

    /// Every field, histogram and time series that a run may return, each with its unit and its better
    /// direction. A figure or claim that names another is refused before the sweep.
    /// [`named_measures`](crate::named_measures) declares built-in ones.
    fn declared_measures(&self) -> Vec<Measure> {
        Vec::new()
    }

    /// Makes one run.
    fn run(&self, run: &Run) -> Outcome;

    /// Settings that have no default, to suggest for a misspelt name.
    fn optional_settings(&self) -> &[&str] {
        &[]
    }

    /// The point over whose `throughput` this one's `speedup` is taken. Points that share a
    /// baseline run next to it, with the same seed.
    fn baseline(&self, _point: &Fields) -> Option<Fields> {
        None
    }

    /// Measures the constants of this machine that runs of `points` depend on and `known` lacks.
    /// They are recorded, and reused when a sweep resumes.
    fn calibrate(&self, _points: &[Fields], _known: &mut Fields) {}

    /// Roughly how long a run takes, for `--dry-run` and the default time limit.
    fn expected_time(&self, _point: &Fields) -> Duration {
        Duration::from_secs(1)
    }
}

/// One run for a [`Trial`] to make.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Run {
    /// The settings, as [`Trial::resolve`] returned them.
    pub point: Fields,
    /// The seed of this repeat.
    pub seed: u64,
    /// What [`Trial::calibrate`] found.
    pub calibration: Fields,
    /// False for a warm-up or an unlisted baseline, of which only status and throughput are used.
    pub recorded: bool,
    /// Those of the stored run that this one is to repeat.
    pub(crate) timings: Option<StoredTimings>,
}

impl Run {
    pub(crate) fn new(point: Fields, seed: u64, calibration: Fields, recorded: bool) -> Self {
        Self {
            point,
            seed,
            calibration,
            recorded,
            timings: None,
        }
    }
}

/// The names of a trial's declared measures.
pub(crate) fn measure_names(trial: &dyn Trial) -> Vec<&'static str> {
    Vec::from_iter(trial.declared_measures().iter().map(|measure| measure.name))
}
