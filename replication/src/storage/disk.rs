//! The single file operations that recovery makes, so that a simulation can fail each of them.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use same_file::Handle;

pub(crate) trait Disk: Send + Sync {
    /// For reading and writing, and made if it is missing.
    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;
    fn exists(&self, path: &Path) -> bool;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    /// Makes the name of the file or folder at `path` durable.
    fn sync_name(&self, path: &Path) -> io::Result<()>;

    /// Puts a new file at `path`, durably. A crash leaves the old one, or all of the new.
    fn replace(
        &self,
        path: &Path,
        draft: &Path,
        mut contents: &mut dyn Read,
        permissions_of: Option<&Path>,
    ) -> io::Result<Box<dyn DiskFile>> {
        // Never written in place: a draft that was left over may be a link to another file.
        match self.remove(draft) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let mut file = self.open(draft)?;
        permissions_of.map_or(Ok(()), |other| file.take_permissions_of(other))?;
        io::copy(&mut contents, &mut file)?;
        file.sync()?;
        self.rename(draft, path)?;
        self.sync_name(path)?;
        Ok(file)
    }
}

pub(crate) trait DiskFile: Read + Write + Seek + Send + Sync {
    fn set_len(&mut self, len: u64) -> io::Result<()>;
    fn sync(&mut self) -> io::Result<()>;
    fn take_permissions_of(&mut self, _other: &Path) -> io::Result<()> {
        Ok(())
    }
    /// Held until the file is dropped.
    fn try_lock(&mut self) -> Result<(), TryLockError>;
    /// Whether `path` leads to this very file, by any kind of link.
    fn is_at(&self, path: &Path) -> bool;
}

/// Makes the names in a folder durable, as a new or renamed file needs.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    // Elsewhere a folder cannot be opened as a file.
    #[cfg(unix)]
    match File::open(folder) {
        // One that may be entered and not listed can only be synced with everything else.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => rustix::fs::sync(),
        opened => opened?.sync_all()?,
    }
    Ok(())
}

pub(crate) struct RealDisk;

impl Disk for RealDisk {
    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(false);
        Ok(Box::new(options.open(path)?))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }

    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn sync_name(&self, path: &Path) -> io::Result<()> {
        (fs::canonicalize(path)?.parent()).map_or(Ok(()), sync_folder)
    }
}

impl DiskFile for File {
    fn set_len(&mut self, len: u64) -> io::Result<()> {
        File::set_len(self, len)
    }

    fn take_permissions_of(&mut self, other: &Path) -> io::Result<()> {
        self.set_permissions(fs::metadata(other)?.permissions())
    }

    /// A file's length counts as its data.
    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }

    fn try_lock(&mut self) -> Result<(), TryLockError> {
        File::try_lock(self)
    }

    fn is_at(&self, path: &Path) -> bool {
        let own = self.try_clone().and_then(Handle::from_file);
        // Opening a pipe to compare it would block.
        path.is_file()
            && own.is_ok_and(|own| Handle::from_path(path).is_ok_and(|named| named == own))
    }
}
