use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Fields;
use crate::error::{At, Error, Result};
use crate::machine::Machine;
use crate::measures::Measures;

pub const FORMAT: u32 = 1;

/// `manifest.json`: all that is needed to read an experiment's rows, and to make them again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub experiment: String,
    /// The command that repeats it.
    pub command: String,
    pub quick: bool,
    pub seed: u64,
    pub repeats: u32,
    #[serde(flatten)]
    pub provenance: Provenance,
    pub calibration: Fields,
    /// The calibrations of any further shards that were merged in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub merged_calibrations: Vec<Fields>,
    /// The experiment file's text.
    pub spec: String,
    /// The file that `plot --spec` has since taken figures and claims from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub redrawn_spec: Option<String>,
    /// Units and directions of the fields that are not built in.
    #[serde(default, skip_serializing_if = "Measures::is_empty")]
    pub measures: Measures,
    /// Every planned point, of all shards.
    pub points: Vec<Fields>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    pub version: String,
    pub build: Build,
    pub machine: Machine,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    /// A hash of the executable, so that any change to the code shows, committed or not.
    pub id: String,
    pub rustc: String,
    pub target: String,
    pub opt_level: String,
    pub debug: bool,
}

impl Provenance {
    pub fn here() -> Result<Self> {
        let program = std::env::current_exe().and_then(fs::read);
        let program = program
            .map_err(|error| Error::Failed(format!("this program cannot read itself: {error}")))?;
        let build = Build {
            id: format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&program)),
            rustc: env!("INORDER_RUSTC").to_owned(),
            target: env!("INORDER_TARGET").to_owned(),
            opt_level: env!("INORDER_OPT_LEVEL").to_owned(),
            debug: cfg!(debug_assertions),
        };
        Ok(Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            build,
            machine: Machine::this(),
        })
    }
}

impl Manifest {
    pub fn read(path: &Path) -> Result<Self> {
        read_versioned(path)
    }

    /// Why rows made under `self` must not stand beside rows made under `other`.
    pub fn difference_from(&self, other: &Self) -> Option<String> {
        let facts = |manifest: &Self| {
            [
                ("build", manifest.provenance.build.id.clone()),
                ("machine", manifest.provenance.machine.model()),
                (
                    "length",
                    if manifest.quick { "--quick" } else { "full" }.to_owned(),
                ),
                ("seed", manifest.seed.to_string()),
            ]
        };
        let differing = facts(self)
            .into_iter()
            .zip(facts(other))
            .find(|(own, others)| own != others);
        differing.map(|((fact, own), (_, others))| format!("another {fact} ({own}, not {others})"))
    }
}

/// Reads a JSON object whose `format` is this version's.
pub fn read_versioned<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let text = fs::read_to_string(path).at(path)?;
    match serde_json::from_str::<Versioned>(&text).at(path)?.format {
        FORMAT => serde_json::from_str(&text).at(path),
        other => Err(Error::input(
            path.display(),
            format!("it has format {other}, and this version reads format {FORMAT}"),
        )),
    }
}
