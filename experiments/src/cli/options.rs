//! Flags that several commands share.

use std::path::PathBuf;

use clap::Args;
use indexmap::IndexSet;
use inorder_stm::params::Params;
use serde::{Deserialize, Serialize};

use crate::calibration::{self, COSTS};
use crate::error::{Error, Result};
use crate::fields::qualified;
use crate::runner::plan::Plan;
use crate::spec::{Filter, Levels, Setting, Source, Sweep};
use crate::store::{FORMAT, read_versioned};
use crate::{Fields, Registry};

/// How to measure, for `bench` and `run`.
#[derive(Args)]
pub struct Measuring {
    /// Sets a parameter, or sweeps it over several values; EXECUTOR.NAME is for that executor alone
    #[arg(long, value_name = "NAME=VALUE[,VALUE…]", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// How often to run each point [default: 5]
    #[arg(long, value_name = "N")]
    repeats: Option<String>,
    /// Repeats each point further, until its 95% interval is within this share of its mean, as in 2%
    #[arg(long, value_name = "PERCENT")]
    precision: Option<String>,
    /// The most repeats that a precision may ask for [default: 30]
    #[arg(long, value_name = "N")]
    max_repeats: Option<String>,
    /// The first repeat's seed; each further repeat adds 1 [default: 1]
    #[arg(long, value_name = "N")]
    seed: Option<String>,
    /// Runs on virtual workers in virtual time
    #[arg(long)]
    pub simulate: bool,
    /// Pins each worker thread to a core
    #[arg(long)]
    pub pin: bool,
    /// Gives up on a run after this long [default: a minute, plus 50 times its expected length]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// Reuses the calibration in a manifest.json, or in the output of `calibrate`
    #[arg(long, value_name = "FILE")]
    pub calibration: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct CalibrationFile {
    format: u32,
    calibration: Fields,
}

pub fn calibration_file(calibration: &Fields) -> String {
    let file = CalibrationFile {
        format: FORMAT,
        calibration: calibration.clone(),
    };
    serde_json::to_string_pretty(&file).expect("fields are plain data") + "\n"
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

/// Sets each of the `NAME=VALUE` of `--set`, none twice.
pub fn assign(params: &mut Params, assignments: &[(String, String)]) -> Result<()> {
    for (at, (name, value)) in assignments.iter().enumerate() {
        if assignments[..at].iter().any(|(earlier, _)| earlier == name) {
            return Err(Error::input("--set", format!("`{name}` is set twice")));
        }
        (params.set(name, value)).map_err(|cause| Error::input("--set", cause))?;
    }
    Ok(())
}

/// Adds a flag's comma-separated values to `sweep`.
pub fn add(sweep: &mut Sweep, name: &str, flag: &str, values: &str) -> Result<()> {
    let levels = Vec::from_iter(values.split(',').map(|level| level.trim().to_owned()));
    let is_thousands =
        |level: &String| level.len() == 3 && level.starts_with('0') && level.parse::<u32>().is_ok();
    if levels[1..].iter().any(is_thousands) {
        let cause =
            format!("in `{values}`, commas separate values; write 1000 or 1_000 for a thousand");
        return Err(Error::input(flag, cause));
    }
    let setting = Setting {
        levels,
        place: flag.to_owned(),
        source: Source::Command,
    };
    if sweep.insert(name.to_owned(), setting).is_some() {
        let cause = format!("`{name}` is set twice; to sweep it, give one list with commas");
        return Err(Error::input(flag, cause));
    }
    Ok(())
}

/// The points that the `NAME=VALUE[,VALUE…]` of a flag choose.
pub fn filter(flag: &str, assignments: &[(String, String)]) -> Result<Filter> {
    let mut sweep = Sweep::new();
    (assignments.iter()).try_for_each(|(name, values)| add(&mut sweep, name, flag, values))?;
    let levels = |(name, setting): (_, Setting)| (name, Levels(setting.levels));
    Ok(sweep.into_iter().map(levels).collect())
}

/// A setting that was meant for one executor may cripple another that has one of the same name.
pub fn warn_of_shared_names<'a>(
    settings: impl IntoIterator<Item = (&'a String, &'a Setting)>,
    plan: &Plan,
    registry: &Registry,
) {
    let executors = IndexSet::<_>::from_iter(plan.points.iter().flat_map(|it| it.text("executor")));
    let mut said = IndexSet::new();
    for (name, setting) in settings {
        if let Some((owner, bare)) =
            qualified(name).filter(|_| plan.takes(name) && executors.len() > 1)
            && let Ok(executor) = registry.executor_trial.executor(owner)
            && executor.params().iter().all(|param| param.name != bare)
            && said.insert(name)
        {
            eprintln!(
                "warning: {}: `{bare}` is not {owner}'s own parameter, so it runs under other conditions than its rivals: say so in a figure's `labels`",
                setting.place
            );
        }
        let is_reached = |executor: &&str| {
            let executor_of = registry.executor_trial.executor(executor);
            let declared = executor_of.map_or(&[][..], |executor| executor.params());
            declared.iter().any(|param| param.name == name)
                && !plan.given.contains(&format!("{executor}.{name}"))
        };
        let reached: Vec<_> = executors.iter().copied().filter(is_reached).collect();
        if reached.len() > 1 && said.insert(name) {
            eprintln!(
                "warning: {}: `{name}` reaches {}; write `{}.{name}` to set it for one alone",
                setting.place,
                reached.join(" and "),
                reached[0]
            );
        }
    }
}

/// Says so if a calibration's costs were given, and the simulations name others.
pub fn warn_of_unused_costs(given: &Fields, plan: &Plan) {
    let named = plan.points.iter().find_map(|point| point.text(COSTS));
    if let Some(named) = named.filter(|_| {
        calibration::has_costs(given) && !plan.points.iter().any(calibration::needs_host_costs)
    }) {
        eprintln!(
            "warning: --calibration: its costs are not used, since `{COSTS}` is {named}; leave `{COSTS}` out"
        );
    }
}

impl Measuring {
    /// Adds every setting that these flags give.
    pub fn add_to(&self, sweep: &mut Sweep) -> Result<()> {
        for (name, values) in &self.set {
            add(sweep, name, "--set", values)?;
        }
        let flags = [
            ("repeats", "--repeats", self.repeats.as_deref()),
            ("precision", "--precision", self.precision.as_deref()),
            ("max_repeats", "--max-repeats", self.max_repeats.as_deref()),
            ("seed", "--seed", self.seed.as_deref()),
            ("timeout", "--timeout", self.timeout.as_deref()),
            ("mode", "--simulate", self.simulate.then_some("simulated")),
            ("pin", "--pin", self.pin.then_some("true")),
        ];
        flags.into_iter().try_for_each(|(name, flag, value)| {
            value.map_or(Ok(()), |value| add(sweep, name, flag, value))
        })
    }

    /// The calibration that was given, or an empty one.
    pub fn calibration(&self) -> Result<Fields> {
        let Some(path) = &self.calibration else {
            return Ok(Fields::new());
        };
        let calibration = read_versioned::<CalibrationFile>(path)?.calibration;
        calibration::check_calibration(&calibration)
            .map_err(|cause| Error::input(path.display(), cause))?;
        Ok(calibration)
    }
}

pub fn duration(text: &str) -> Result<std::time::Duration, &'static str> {
    let duration = inorder_stm::params::parse_duration(text);
    duration.ok_or("write a duration with its unit, such as 500ms or 6s")
}
