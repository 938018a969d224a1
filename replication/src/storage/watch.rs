//! Noticing that a file changes while a job reads it.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Cause, RecoveryError, Result};

/// The length of each input file, and when it was last written. A job is known by its input's hash,
/// so one whose input is cut short, rewritten or extended must neither checkpoint nor end.
///
/// ```
/// let file = tempfile::NamedTempFile::new()?;
/// let watch = inorder_replication::recovery::InputWatch::new(&[file.path()]);
/// assert!(watch.check().is_ok());
/// std::fs::write(&file, "more")?;
/// assert!(watch.check().is_err());
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct InputWatch(Vec<(PathBuf, Version)>);

type Version = (u64, Option<SystemTime>);

fn version(path: &Path) -> Option<Version> {
    let file = path.metadata().ok().filter(|found| found.is_file())?;
    Some((file.len(), file.modified().ok()))
}

impl InputWatch {
    /// Watches those of `inputs` that are files.
    pub fn new(inputs: &[&Path]) -> Self {
        let watched = |path: &&Path| Some((path.to_path_buf(), version(path)?));
        Self(inputs.iter().filter_map(watched).collect())
    }

    /// Fails if any has changed. One that is deleted can still be read to its end.
    pub fn check(&self) -> Result<()> {
        let has_changed =
            |(path, then): &&(PathBuf, _)| version(path).is_some_and(|now| now != *then);
        self.0.iter().find(has_changed).map_or(Ok(()), |(path, _)| {
            Err(RecoveryError::new(path.display(), Cause::ChangedMeanwhile))
        })
    }
}
