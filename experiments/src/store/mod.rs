//! Result folders: one for each experiment, under a root that holds the report.

mod log;
mod manifest;
pub mod table;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

pub use log::Log;
pub use manifest::{FORMAT, Manifest, Provenance, read_versioned};

use crate::Fields;
use crate::error::{At, Error, Result};
use crate::results::Results;
use crate::spec::Spec;

pub const MANIFEST: &str = "manifest.json";
pub const LOG: &str = "runs.jsonl";
pub const RUNS: &str = "runs.csv";
/// Where `--fresh` moves old results, under the root.
const REPLACED: &str = ".replaced";

/// A reader sees the old file or the new, never a part of one.
pub fn write_atomically(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let draft = path.with_added_extension(format!("{}.part", std::process::id()));
    fs::write(&draft, contents)
        .and_then(|()| fs::rename(&draft, path))
        .at(path)
}

pub fn load(folder: &Path) -> Result<Results> {
    let path = folder.join(MANIFEST);
    let manifest = Manifest::read(&path)?;
    let text = manifest.redrawn_spec.as_ref().unwrap_or(&manifest.spec);
    let spec = Spec::parse(
        &manifest.experiment,
        &format!("the spec in {}", path.display()),
        text,
    )?;
    Ok(Results {
        spec,
        manifest,
        rows: log::read(folder)?.0,
    })
}

/// The experiments' folders under `root`, by name.
pub fn experiments_in(root: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(root)
        .at(root)?
        .map(|entry| entry.map(|entry| entry.path()));
    let mut folders = entries.collect::<Result<Vec<_>, _>>().at(root)?;
    folders.retain(|folder| folder.join(MANIFEST).is_file() && folder.join(LOG).is_file());
    folders.sort();
    Ok(folders)
}

/// Every experiment in `path`, which is a root or one experiment's folder.
pub fn load_all(path: &Path) -> Result<Vec<Results>> {
    let folders = if path.join(MANIFEST).is_file() {
        vec![path.to_owned()]
    } else {
        experiments_in(path)?
    };
    if folders.is_empty() {
        return Err(Error::input(
            path.display(),
            "no results here; give a folder that `inorder run` wrote",
        ));
    }
    folders.iter().map(|folder| load(folder)).collect()
}

/// Whether `folder` holds results. One with files that no run wrote is refused, and so is one in use.
pub fn check_folder(folder: &Path) -> Result<bool> {
    log::check_idle(folder)?;
    let holds_results = folder.join(LOG).exists();
    if !holds_results && folder.exists() && fs::read_dir(folder).at(folder)?.next().is_some() {
        return Err(Error::input(
            folder.display(),
            "it holds files that are not results; choose another --out",
        ));
    }
    Ok(holds_results)
}

/// The results in `folder`, if there are any.
pub fn existing(folder: &Path) -> Result<Option<Results>> {
    let has_rows = fs::metadata(folder.join(LOG)).is_ok_and(|log| log.len() > 0);
    has_rows.then(|| load(folder)).transpose()
}

/// Refuses to add rows made under `wanted` to `stored` ones that they would not belong with.
pub fn check_resumable(folder: &Path, stored: &Results, wanted: &Manifest) -> Result<()> {
    let planned: HashSet<_> = wanted.points.iter().map(Fields::key).collect();
    let stray = || {
        let row = stored
            .rows
            .iter()
            .find(|row| !planned.contains(&row.point.key()))?;
        let nearest = wanted
            .points
            .iter()
            .map(|point| crate::value::varying([point, &row.point]))
            .min_by_key(Vec::len)?;
        Some(match row.point.describe(&nearest).as_str() {
            "" => "other settings".to_owned(),
            settings => format!("other settings ({settings})"),
        })
    };
    let recalibrated = || {
        let differs = |(name, value): &(&str, _)| {
            stored
                .manifest
                .calibration
                .get(name)
                .is_some_and(|old| old != *value)
        };
        wanted
            .calibration
            .iter()
            .find(differs)
            .map(|(name, _)| format!("another calibration ({name})"))
    };
    match stored
        .manifest
        .difference_from(wanted)
        .or_else(stray)
        .or_else(recalibrated)
    {
        Some(difference) => Err(Error::input(
            folder.display(),
            format!(
                "it holds runs of {difference}; add --fresh to set them aside, or choose another --out"
            ),
        )),
        None => Ok(()),
    }
}

/// Moves an experiment's folder out of the way, and says where to.
pub fn set_aside(root: &Path, name: &str) -> Result<PathBuf> {
    let shelf = root.join(REPLACED);
    fs::create_dir_all(&shelf).at(&shelf)?;
    let free = (1..)
        .map(|number| shelf.join(format!("{name}-{number}")))
        .find(|path| !path.exists());
    let free = free.expect("the numbers never run out");
    fs::rename(root.join(name), &free).at(&free)?;
    Ok(free)
}
