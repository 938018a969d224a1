//! From lists of settings to the points that will run.

use std::str::FromStr;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use inorder_stm::params::parse_duration;

use crate::analyse::precision::Precision;
use crate::calibration::{COSTS, MOST_SIMULATED_WORKERS};
use crate::error::{Error, Result, unknown};
use crate::fields::{CONTENDERS, qualified};
use crate::row::SIMULATOR;
use crate::spec::{Setting, Source, Sweep};
use crate::{Fields, Trial};

const MOST_POINTS: usize = 100_000;
const MOST_REPEATS: u32 = 1_000;
const DEFAULT_REPEATS: u32 = 5;
const DEFAULT_MOST_REPEATS: u32 = 30;
const DEFAULT_SEED: u64 = 1;
/// Settings of a whole sweep, which no trial sees.
const OF_THE_SWEEP: [&str; 4] = ["repeats", "seed", "timeout", "part"];
/// These are the sweep's too, unless the trial has a setting of the same name.
const OF_PRECISION: [&str; 3] = ["precision", "max_repeats", "precision_of"];

#[derive(Clone, Debug)]
pub struct Plan {
    pub points: Vec<Fields>,
    /// With a precision, the least number.
    pub repeats: u32,
    pub precision: Option<Precision>,
    pub seed: u64,
    pub timeout: Option<Duration>,
    /// The names that were given, as opposed to left at their defaults.
    pub given: Vec<String>,
    /// Each parameter of an executor that was given as `EXECUTOR.NAME`.
    pub per_executor: Vec<String>,
}

impl Plan {
    /// `origin` names the sweeps' source, for a fault that lies in no one setting.
    pub fn new(sweeps: &[Sweep], trial: &dyn Trial, cores: usize, origin: &str) -> Result<Self> {
        let mut room = MOST_POINTS;
        let mut points = IndexMap::new();
        for sweep in sweeps {
            let all = assignments(sweep, cores, &mut room).ok_or_else(|| {
                Error::input(
                    origin,
                    format!("the sweep has more than {MOST_POINTS} points"),
                )
            })?;
            for given in all {
                let mut point = trial.resolve(&given).map_err(|bad| {
                    let own = format!("{}.{}", given.contender().unwrap_or_default(), bad.name);
                    let setting = sweep.get(&own).or(sweep.get(&bad.name));
                    Error::input(setting.map_or(origin, |setting| &setting.place), bad)
                })?;
                if let Some(part) = sweep.get("part") {
                    point.set("part", part.levels[0].as_str());
                }
                points.entry(point.key()).or_insert(point);
            }
        }
        let timeout = single(sweeps, "timeout", |text| {
            let limit = parse_duration(text).filter(|limit| !limit.is_zero());
            limit.ok_or_else(|| {
                format!("`{text}` is not a duration above 0 with its unit, such as 30s")
            })
        })?;
        let given: IndexSet<_> = sweeps.iter().flat_map(Sweep::keys).cloned().collect();
        // One that the baseline shares, such as `work`, changes the task, and must still agree.
        let is_own = |(owner, bare): &(&str, &str)| {
            let point = points
                .values()
                .find(|point| point.contender() == Some(owner));
            let baseline = point.and_then(|point| trial.baseline(point));
            baseline.is_none_or(|baseline| baseline.get(bare).is_none())
        };
        let per_executor: IndexSet<_> = (given
            .iter()
            .filter_map(|name| qualified(name))
            .filter(is_own))
        .map(|(_, bare)| bare.to_owned())
        .collect();
        let mut plan = Self {
            points: points.into_values().collect(),
            repeats: single(sweeps, "repeats", |text| whole(text, 1, MOST_REPEATS))?
                .unwrap_or(DEFAULT_REPEATS),
            precision: None,
            seed: single(sweeps, "seed", |text| whole(text, 0, u64::MAX))?.unwrap_or(DEFAULT_SEED),
            timeout,
            given: Vec::from_iter(given),
            per_executor: Vec::from_iter(per_executor),
        };
        plan.precision = plan.read_precision(sweeps, trial)?;
        for (name, setting) in sweeps.iter().flatten() {
            plan.check_known(name, setting, trial)
                .map_err(|cause| Error::input(&setting.place, cause))?;
        }
        Ok(plan)
    }

    /// Whether the setting `name` has any effect here.
    pub fn takes(&self, name: &str) -> bool {
        OF_THE_SWEEP.contains(&name) || OF_PRECISION.contains(&name) || self.has(name)
    }

    fn has(&self, name: &str) -> bool {
        self.points
            .iter()
            .any(|point| point.setting(name).is_some())
    }

    fn check_known(&self, name: &str, setting: &Setting, trial: &dyn Trial) -> Result<(), String> {
        if setting.source == Source::Shared || self.takes(name) {
            return Ok(());
        }
        if [COSTS, SIMULATOR].contains(&name) && trial.optional_settings().contains(&name) {
            return Err(format!(
                "`{name}` is for simulations, and no point has `mode=simulated`"
            ));
        }
        if name == "latency_target" && trial.optional_settings().contains(&name) {
            return Err(format!(
                "`{name}` is for a `rate` of max or a share of it, and no point has one"
            ));
        }
        let contenders = || self.points.iter().filter_map(Fields::contender);
        let optional = trial.optional_settings().iter().copied();
        let Some((owner, bare)) = qualified(name).filter(|_| contenders().next().is_some()) else {
            let known = self.points.iter().flat_map(Fields::names).chain(optional);
            return Err(unknown(
                "parameter",
                name,
                known.chain(OF_THE_SWEEP).chain(OF_PRECISION),
            ));
        };
        if let Some(point) = (self.points.iter()).find(|point| point.contender() == Some(owner)) {
            return Err(format!(
                "{owner}: {}",
                unknown("parameter", bare, point.names().chain(optional))
            ));
        }
        let as_owner =
            self.points[0]
                .iter()
                .map(|(name, value)| match CONTENDERS.contains(&name) {
                    true => (name, owner.to_owned()),
                    false => (name, value.to_string()),
                });
        let mut given = Fields::from_iter(as_owner);
        given.set(bare, setting.levels[0].as_str());
        match trial
            .resolve(&given)
            .is_ok_and(|point| point.get(bare).is_some())
        {
            true if setting.source == Source::File => Ok(()),
            true => Err(format!(
                "`{name}` is for {owner}, which is not among the executors to run"
            )),
            false => Err(format!(
                "in `{name}`: {}",
                unknown("executor", owner, contenders())
            )),
        }
    }

    fn read_precision(&self, sweeps: &[Sweep], trial: &dyn Trial) -> Result<Option<Precision>> {
        let unless_taken = |name| if self.has(name) { &[] } else { sweeps };
        let share = single(unless_taken("precision"), "precision", |text| {
            let per_cent = text
                .strip_suffix('%')
                .and_then(|number| number.trim().parse().ok());
            match per_cent {
                Some(per_cent @ 0.001..=100.0) => Ok(Some(per_cent / 100.0)),
                _ if text == "off" => Ok(None),
                _ => Err(format!(
                    "`{text}` is neither `off` nor from 0.001% to 100%, with its sign"
                )),
            }
        })?;
        let Some(share) = share.flatten() else {
            return Ok(None);
        };
        let most_repeats = single(unless_taken("max_repeats"), "max_repeats", |text| {
            whole(text, self.repeats, MOST_REPEATS)
        })?;
        let measures = crate::trial::measure_names(trial);
        let measured = |field: &str| match measures.contains(&field) {
            true => Ok(field.to_owned()),
            false => Err(unknown("field", field, measures.iter().copied())),
        };
        let field = single(unless_taken("precision_of"), "precision_of", measured)?;
        if field.is_none() && measured("throughput").is_err() {
            let cause = "this trial has no throughput, so name a field in `precision_of`";
            return single(sweeps, "precision", |_| Err(cause.to_owned()));
        }
        Ok(Some(Precision {
            share,
            max_repeats: most_repeats.unwrap_or(DEFAULT_MOST_REPEATS.max(self.repeats)),
            field,
        }))
    }
}

type Axis<'a> = (&'a str, Vec<String>);

/// Every combination of a sweep's settings, as text. `None` if they exceed `room`, which they use up.
fn assignments(sweep: &Sweep, cores: usize, room: &mut usize) -> Option<Vec<Fields>> {
    let lists = |name: &str, level: &str| {
        (sweep.get(name)).is_some_and(|setting| setting.levels.iter().any(|own| own == level))
    };
    let cores = match lists("mode", "simulated") {
        true => cores.min(MOST_SIMULATED_WORKERS),
        false => cores,
    };
    let mut shared: Vec<Axis> = Vec::new();
    let mut by_owner: IndexMap<&str, Vec<Axis>> = IndexMap::new();
    for (name, setting) in sweep {
        let levels = (setting.levels.iter())
            .flat_map(|level| expand(level, cores))
            .collect();
        match qualified(name) {
            Some((owner, bare)) if CONTENDERS.iter().any(|kind| lists(kind, owner)) => {
                by_owner.entry(owner).or_default().push((bare, levels));
            }
            _ if OF_THE_SWEEP.contains(&name.as_str()) => {}
            _ => shared.push((name, levels)),
        }
    }
    let mut all = Vec::new();
    for base in combinations(&Fields::new(), &shared, *room)? {
        let own = base.contender().and_then(|owner| by_owner.get(owner));
        let more = combinations(&base, own.map_or(&[], Vec::as_slice), *room)?;
        *room -= more.len();
        all.extend(more);
    }
    Some(all)
}

/// `base` with each combination of `axes`, the last varying fastest. `None` if there are over `most`.
fn combinations(base: &Fields, axes: &[Axis], most: usize) -> Option<Vec<Fields>> {
    let count = (axes.iter()).try_fold(1_usize, |count, (_, levels)| {
        count.checked_mul(levels.len())
    });
    let combination = |mut rest: usize| {
        let mut given = base.clone();
        for (name, levels) in axes.iter().rev() {
            given.set(name, levels[rest % levels.len()].as_str());
            rest /= levels.len();
        }
        given
    };
    Some(
        (0..count.filter(|&count| count <= most)?)
            .map(combination)
            .collect(),
    )
}

/// `cores` stands for this machine's cores, and `1..cores` for 1, 2, 4 and so on up to them.
fn expand(level: &str, cores: usize) -> Vec<String> {
    match level {
        "cores" => vec![cores.to_string()],
        "1..cores" => {
            let powers = (0..)
                .map(|power| 1 << power)
                .take_while(|&count| count < cores);
            powers
                .chain([cores])
                .map(|count| count.to_string())
                .collect()
        }
        _ => vec![level.to_owned()],
    }
}

fn single<T>(
    sweeps: &[Sweep],
    name: &str,
    read: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>> {
    let Some(first) = sweeps.iter().find_map(|sweep| sweep.get(name)) else {
        return Ok(None);
    };
    let agree = sweeps.iter().all(|sweep| {
        sweep
            .get(name)
            .is_some_and(|setting| setting.levels == first.levels)
    });
    let value = match &first.levels[..] {
        [text] if agree => read(text),
        _ => Err("it takes one value for the whole sweep".to_owned()),
    };
    value
        .map(Some)
        .map_err(|cause| Error::input(&first.place, format!("`{name}`: {cause}")))
}

fn whole<T: FromStr + PartialOrd + std::fmt::Display>(
    text: &str,
    least: T,
    most: T,
) -> Result<T, String> {
    let number = text
        .parse()
        .ok()
        .filter(|number| *number >= least && *number <= most);
    number.ok_or_else(|| format!("`{text}` is not a whole number from {least} to {most}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_thread_sweep_ends_at_the_cores() {
        assert_eq!(super::expand("1..cores", 12), ["1", "2", "4", "8", "12"]);
        assert_eq!(super::expand("1..cores", 1), ["1"]);
    }
}
