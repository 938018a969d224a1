//! Noticing that a file changes while a job reads it.

use std::fs::Metadata;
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
pub struct InputWatch(Vec<(PathBuf, Option<Version>)>);

type Version = (u64, Option<SystemTime>);

fn version(path: &Path) -> Option<Version> {
    let is_file = |found: &Metadata| found.is_file() && path != Path::new("-");
    let file = path.metadata().ok().filter(is_file)?;
    Some((file.len(), file.modified().ok()))
}

impl InputWatch {
    /// Watches those of `inputs` that are files. Any other is live.
    pub fn new(inputs: &[&Path]) -> Self {
        let watched = |path: &&Path| (path.to_path_buf(), version(path));
        Self(inputs.iter().map(watched).collect())
    }

    /// Whether an input is one that cannot be read again, such as a pipe.
    pub fn is_live(&self) -> bool {
        self.0.iter().any(|(_, version)| version.is_none())
    }

    /// Fails if any has changed. One that is deleted can still be read to its end.
    pub fn check(&self) -> Result<()> {
        for (path, then) in &self.0 {
            if then.is_some() && version(path).is_some_and(|now| Some(now) != *then) {
                return Err(RecoveryError::new(path.display(), Cause::ChangedMeanwhile));
            }
        }
        Ok(())
    }
}
