//! Flags that several commands share.

use std::path::PathBuf;

use clap::Args;
use serde::{Deserialize, Serialize};

use crate::Fields;
use crate::error::{Error, Result};
use crate::plan::{Setting, Sweep};
use crate::store::{FORMAT, read_versioned};

/// How to measure, for `bench` and `run`.
#[derive(Args)]
pub struct Measuring {
    /// Sets a parameter, or sweeps it over several values
    #[arg(long, value_name = "NAME=VALUE[,VALUE…]", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// How often to run each point [default: 5]
    #[arg(long, value_name = "N")]
    repeats: Option<String>,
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
    calibration: Option<PathBuf>,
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

/// Adds a flag's comma-separated values to `sweep`.
pub fn add(sweep: &mut Sweep, name: &str, flag: &str, values: &str) -> Result<()> {
    let levels: Vec<_> = values
        .split(',')
        .map(|level| level.trim().to_owned())
        .collect();
    let is_thousands =
        |level: &String| level.len() == 3 && level.starts_with('0') && level.parse::<u32>().is_ok();
    if levels[1..].iter().any(is_thousands) {
        return Err(Error::input(
            flag,
            format!("in `{values}`, commas separate values; write 1000 or 1_000 for a thousand"),
        ));
    }
    match sweep.insert(
        name.to_owned(),
        Setting {
            levels,
            place: flag.to_owned(),
            optional: false,
        },
    ) {
        Some(_) => Err(Error::input(
            flag,
            format!("`{name}` is set twice; to sweep it, give one list with commas"),
        )),
        None => Ok(()),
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
        crate::trials::executor::check_calibration(&calibration)
            .map_err(|cause| Error::input(path.display(), cause))?;
        Ok(calibration)
    }
}
