//! Result folders: one for each experiment, under a root that holds the report.

mod folder;
mod log;
mod manifest;
pub mod results;
mod resume;
pub mod table;

use std::fs;
use std::path::{Path, PathBuf};

pub use folder::Folder;
use inorder_executors::recovery::durable;
pub use log::RowWriter;
pub use manifest::{FORMAT, Manifest, Provenance, read_versioned};
pub use resume::{Keep, resume};

use crate::error::{At, Error, Result};
use crate::font::Font;
use crate::spec::Spec;
use crate::store::results::Results;

pub const MANIFEST: &str = "manifest.json";
pub const LOG: &str = "runs.jsonl";
pub const RUNS: &str = "runs.csv";

/// A reader sees the old file or the new, never a part of one, also after a power cut.
pub fn write_atomically(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    durable::replace(path, contents.as_ref()).at(path)
}

/// Makes a folder and any above it, so that they outlast a power cut.
pub fn make_folder(path: &Path) -> Result<()> {
    let whole = std::path::absolute(path).at(path)?;
    let missing = whole
        .ancestors()
        .take_while(|folder| !folder.exists())
        .count();
    fs::create_dir_all(path).at(path)?;
    (whole.ancestors().skip(1).take(missing))
        .try_for_each(|parent| durable::sync_folder(parent).at(parent))
}

pub fn load(folder: &Path) -> Result<Results> {
    let path = folder.join(MANIFEST);
    let manifest = Manifest::read(&path)?;
    let text = manifest.redrawn_spec.as_ref().unwrap_or(&manifest.spec);
    let origin = format!("the spec in {}", path.display());
    let mut spec = Spec::parse(&manifest.experiment, &origin, text)?;
    // The rows stay readable without a font, and the figure that lacks one warns.
    let kept = |name: String| Some((name.clone(), Font::read(&font_path(folder, &name)).ok()?));
    spec.fonts = spec.font_names().into_iter().filter_map(kept).collect();
    let (rows, _) = log::read(folder, &manifest)?;
    Ok(Results::new(spec, manifest, rows))
}

/// Copies the experiment's fonts beside its rows, so that the folder can be drawn again anywhere.
pub fn keep_fonts(folder: &Path, spec: &Spec) -> Result<()> {
    spec.fonts
        .iter()
        .try_for_each(|(name, font)| write_atomically(&font_path(folder, name), font.bytes()))
}

/// The name is a path that someone else may have written, so only its hash is used.
fn font_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!(
        "font-{:016x}",
        xxhash_rust::xxh3::xxh3_64(name.as_bytes())
    ))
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

/// The results in `folder`, if it has any rows.
pub fn existing(folder: &Path) -> Result<Option<Results>> {
    let has_bytes = fs::metadata(folder.join(LOG)).is_ok_and(|log| log.len() > 0);
    let results = has_bytes.then(|| load(folder)).transpose()?;
    Ok(results.filter(|results| !results.rows.is_empty()))
}
