//! One experiment's folder, locked against every other writer.
//!
//! The lock is on a file outside the folder, since the log is replaced and the folder is
//! moved while it is held.

use std::fs::{self, TryLockError};
use std::path::{Path, PathBuf};

use inorder_executors::recovery::durable::{self, FolderLock};

use super::{LOG, Manifest, RowWriter, make_folder};
use crate::error::{At, Conflict, Result};
use crate::row::Row;

/// Holds a folder for each experiment, which stands for it in locking.
const LOCKS: &str = ".locks";
/// Where replaced results go, under the root.
const REPLACED: &str = ".replaced";
/// Where a redo's rows wait until they are complete, in the experiment's folder.
const DRAFT: &str = ".redo";

pub struct Folder {
    root: PathBuf,
    name: String,
    _lock: FolderLock,
}

impl Folder {
    /// Says, without writing, whether `root/name` holds results. A folder with files that no run
    /// wrote is refused, and so is one in use.
    pub fn check(root: &Path, name: &str) -> Result<bool> {
        let folder = root.join(name);
        let stand_in = root.join(LOCKS).join(name);
        if stand_in.exists() {
            durable::lock(&stand_in).map_err(|error| refusal(error).at(&folder))?;
        }
        holds_results(&folder)
    }

    pub fn lock(root: &Path, name: &str) -> Result<Self> {
        let folder = root.join(name);
        let stand_in = root.join(LOCKS).join(name);
        fs::create_dir_all(&stand_in).at(&stand_in)?;
        let lock = durable::lock(&stand_in).map_err(|error| refusal(error).at(&folder))?;
        holds_results(&folder)?;
        Ok(Self {
            root: root.to_owned(),
            name: name.to_owned(),
            _lock: lock,
        })
    }

    pub fn path(&self) -> PathBuf {
        self.root.join(&self.name)
    }

    pub fn draft_path(&self) -> PathBuf {
        self.path().join(DRAFT)
    }

    /// Makes `manifest` and `rows` the record. Any stored row that they lack must have been set aside.
    pub fn write(&self, manifest: &Manifest, rows: Vec<Row>) -> Result<RowWriter> {
        RowWriter::write(&self.path(), manifest, rows)
    }

    pub fn write_draft(&self, manifest: &Manifest, rows: Vec<Row>) -> Result<RowWriter> {
        RowWriter::write(&self.draft_path(), manifest, rows)
    }

    /// Moves the folder itself, or its draft, out of the way, and says where to.
    pub fn set_aside(&self, path: &Path) -> Result<PathBuf> {
        let free = self.free_place()?;
        fs::rename(path, &free).at(&free)?;
        for parent in [&free, path].map(Path::parent).into_iter().flatten() {
            durable::sync_folder(parent).at(parent)?;
        }
        Ok(free)
    }

    /// Copies `rows` to a result folder of their own, and says where that is.
    pub fn set_rows_aside(&self, manifest: &Manifest, rows: Vec<Row>) -> Result<PathBuf> {
        let free = self.free_place()?;
        RowWriter::write(&free, manifest, rows)?.write_table()?;
        Ok(free)
    }

    fn free_place(&self) -> Result<PathBuf> {
        let replaced = self.root.join(REPLACED);
        make_folder(&replaced)?;
        let mut places = (1..).map(|number| replaced.join(format!("{}-{number}", self.name)));
        Ok(places
            .find(|path| !path.exists())
            .expect("the numbers never run out"))
    }
}

fn holds_results(folder: &Path) -> Result<bool> {
    let has_log = folder.join(LOG).exists();
    if !has_log && folder.exists() && fs::read_dir(folder).at(folder)?.next().is_some() {
        return Err(Conflict::ForeignFiles.at(folder));
    }
    Ok(has_log)
}

/// A lock that cannot be had proves nothing about other runs, so it is never taken for success.
fn refusal(error: TryLockError) -> Conflict {
    match error {
        TryLockError::WouldBlock => Conflict::InUse,
        TryLockError::Error(error) => Conflict::CannotLock(error),
    }
}
