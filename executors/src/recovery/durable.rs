//! Replacing files and locking folders, in ways that hold through a power cut and on NFS.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{Disk, DiskFile, RealDisk};

pub(super) const LOCK_FILE: &str = ".inorder-lock";

/// Makes `bytes` the contents of the file at `path`. After a crash at any moment the file is
/// either as it was or whole.
///
/// ```
/// use inorder_executors::recovery::durable;
///
/// let folder = tempfile::tempdir()?;
/// let _held = durable::lock(folder.path())?;
/// durable::replace(&folder.path().join("runs.csv"), b"seed\n1\n")?;
/// assert!(durable::lock(folder.path()).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = folder_of(path);
    let mut draft = (tempfile::Builder::new()
        .prefix(".inorder-")
        .suffix(".partial"))
    .make_in(folder, |path| File::create_new(path))?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    sync_folder(folder)
}

/// Makes the names in a folder durable, as a new or renamed file needs.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    // Elsewhere a folder cannot be opened as a file.
    if cfg!(unix) {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

fn folder_of(path: &Path) -> &Path {
    let named = path.parent().filter(|folder| *folder != Path::new(""));
    named.unwrap_or(Path::new("."))
}

/// Keeps other runs out of a folder until it is dropped.
pub struct FolderLock {
    disk: Arc<dyn Disk>,
    file: Box<dyn DiskFile>,
    /// The lock file, if this lock made it.
    made: Option<PathBuf>,
    _folder: Option<Box<dyn DiskFile>>,
}

impl std::fmt::Debug for FolderLock {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FolderLock").finish_non_exhaustive()
    }
}

/// Takes a folder for this process alone. [`TryLockError::WouldBlock`] means that another has it.
///
/// The lock is on a file in the folder that is open for writing, the only kind that NFS honours
/// across hosts. The folder itself is locked too, because that is what version 0.1 looks at.
pub fn lock(folder: &Path) -> Result<FolderLock, TryLockError> {
    lock_on(Arc::new(RealDisk), folder)
}

pub(super) fn lock_on(disk: Arc<dyn Disk>, folder: &Path) -> Result<FolderLock, TryLockError> {
    let mut itself = disk.open_folder(folder);
    if let Some(Err(TryLockError::WouldBlock)) = itself.as_mut().map(|folder| folder.try_lock()) {
        return Err(TryLockError::WouldBlock);
    }
    let path = folder.join(LOCK_FILE);
    let existed = disk.exists(&path);
    let mut file = disk.open(&path).map_err(TryLockError::Error)?;
    file.try_lock()?;
    // The last holder may have removed this file between our opening and our locking it.
    if !file.is_at(&path) {
        return Err(TryLockError::WouldBlock);
    }
    Ok(FolderLock {
        disk,
        file,
        made: (!existed).then_some(path),
        _folder: itself,
    })
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // The folder may have been moved, and the path now be another run's lock file.
        if let Some(path) = self.made.as_ref().filter(|path| self.file.is_at(path)) {
            drop(self.disk.remove(path));
        }
    }
}
