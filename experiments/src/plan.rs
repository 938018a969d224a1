//! From lists of settings to the points that will run.

use std::str::FromStr;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use inorder_stm::params::parse_duration;

use crate::error::{Error, Result, unknown};
use crate::trials::executor::settings::MOST_SIMULATED_WORKERS;
use crate::{Fields, Trial};

const MOST_POINTS: usize = 100_000;
const MOST_REPEATS: u32 = 1_000;
const DEFAULT_REPEATS: u32 = 5;
const DEFAULT_SEED: u64 = 1;
/// Settings of a whole sweep, which no trial sees.
const OF_THE_SWEEP: [&str; 4] = ["repeats", "seed", "timeout", "part"];

#[derive(Clone, Debug)]
pub struct Setting {
    pub levels: Vec<String>,
    /// Where it was given, for messages.
    pub place: String,
    /// Given to several experiments, of which some may lack it.
    pub optional: bool,
}

/// Settings, of which every combination runs.
pub type Sweep = IndexMap<String, Setting>;

#[derive(Clone, Debug)]
pub struct Plan {
    pub points: Vec<Fields>,
    pub repeats: u32,
    pub seed: u64,
    pub timeout: Option<Duration>,
}

impl Plan {
    /// `origin` names the sweeps' source, for a fault that lies in no one setting.
    pub fn new(sweeps: &[Sweep], trial: &dyn Trial, cores: usize, origin: &str) -> Result<Self> {
        let mut points = IndexMap::new();
        let mut applied = IndexSet::new();
        let mut size = 0_usize;
        for sweep in sweeps {
            let simulates = (sweep.get("mode"))
                .is_some_and(|mode| mode.levels.iter().any(|mode| mode == "simulated"));
            let cores = if simulates {
                cores.min(MOST_SIMULATED_WORKERS)
            } else {
                cores
            };
            let axes: Vec<_> = (sweep.iter())
                .filter(|(name, _)| !OF_THE_SWEEP.contains(&name.as_str()))
                .map(|(name, setting)| {
                    (
                        name,
                        setting
                            .levels
                            .iter()
                            .flat_map(|level| expand(level, cores))
                            .collect::<Vec<_>>(),
                    )
                })
                .collect();
            let combinations = axes.iter().fold(1_usize, |count, (_, levels)| {
                count.saturating_mul(levels.len())
            });
            size = size.saturating_add(combinations);
            if size > MOST_POINTS {
                return Err(Error::input(
                    origin,
                    format!("the sweep has more than {MOST_POINTS} points"),
                ));
            }
            for mut rest in 0..combinations {
                let mut given = Fields::new();
                for (name, levels) in axes.iter().rev() {
                    given.set(name, levels[rest % levels.len()].as_str());
                    rest /= levels.len();
                }
                let mut point = trial.resolve(&given).map_err(|bad| {
                    Error::input(
                        sweep
                            .get(&bad.name)
                            .map_or(origin, |setting| &setting.place),
                        bad,
                    )
                })?;
                applied.extend(point.names().map(str::to_owned));
                if let Some(part) = sweep.get("part") {
                    point.set("part", part.levels[0].as_str());
                }
                points.entry(point.key()).or_insert(point);
            }
        }
        let is_known =
            |name: &String| applied.contains(name) || OF_THE_SWEEP.contains(&name.as_str());
        if let Some((name, setting)) = sweeps
            .iter()
            .flatten()
            .find(|(name, setting)| !setting.optional && !is_known(name))
        {
            let known = applied
                .iter()
                .map(String::as_str)
                .chain(trial.optional_settings().iter().copied())
                .chain(OF_THE_SWEEP);
            return Err(Error::input(
                &setting.place,
                unknown("parameter", name, known),
            ));
        }
        let timeout = single(sweeps, "timeout", |text| {
            let limit = parse_duration(text).filter(|limit| !limit.is_zero());
            limit.ok_or_else(|| {
                format!("`{text}` is not a duration above 0 with its unit, such as 30s")
            })
        })?;
        Ok(Self {
            points: points.into_values().collect(),
            repeats: single(sweeps, "repeats", |text| whole(text, 1, MOST_REPEATS))?
                .unwrap_or(DEFAULT_REPEATS),
            seed: single(sweeps, "seed", |text| whole(text, 0, u64::MAX))?.unwrap_or(DEFAULT_SEED),
            timeout,
        })
    }

    /// Whether the setting `name` has any effect here.
    pub fn takes(&self, name: &str) -> bool {
        OF_THE_SWEEP.contains(&name) || self.points.iter().any(|point| point.get(name).is_some())
    }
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
