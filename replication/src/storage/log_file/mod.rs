//! A file of checksummed frames that survives a crash at any moment.
//!
//! Each frame is synced before the next is written, so only the last can be torn. The first is
//! put in place by a rename, so it never is.

#[cfg(any(test, fuzzing))]
pub mod oracle;
#[cfg(test)]
mod tests;

use std::io::{self, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::disk::{Disk, DiskFile, RealDisk};

const MAGIC: &[u8] = b"inorder log\n";
const FORMAT_VERSION: u32 = 1;
/// The payload's length in 8 bytes, its CRC-32, and the CRC-32 of those 12 bytes.
const FRAME_HEAD: usize = 16;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LogError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a log of inorder")]
    Foreign,
    #[error("its format version is {0}, and this program reads version {FORMAT_VERSION}")]
    Version(u32),
    /// A frame that no crash can have torn fails its checksum.
    #[error("it is corrupt at byte {0}")]
    Corrupt(usize),
}

/// An append-only file of frames, trimmed by writing it anew.
pub(crate) struct LogFile {
    disk: Arc<dyn Disk>,
    pub(super) path: PathBuf,
    /// Open at `len`, once it has been written.
    file: Option<Box<dyn DiskFile>>,
    /// The end of the last whole frame.
    len: u64,
    synced: u64,
}

impl LogFile {
    /// The log at `path`. Call [`LogFile::read`] or [`LogFile::rewrite`] before appending.
    pub fn at(path: &Path) -> Self {
        Self::on(Arc::new(RealDisk), path)
    }

    pub fn on(disk: Arc<dyn Disk>, path: &Path) -> Self {
        Self {
            disk,
            path: path.to_owned(),
            file: None,
            len: 0,
            synced: 0,
        }
    }

    /// The whole frames, without a torn tail; none if there is no file. It changes nothing.
    pub fn read(&mut self) -> Result<Vec<Vec<u8>>, LogError> {
        self.file = None;
        let (frames, len) = match self.disk.read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => (Vec::new(), 0),
            bytes => parse(&bytes?)?,
        };
        (self.len, self.synced) = (len as u64, len as u64);
        Ok(frames)
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.len
    }

    /// Adds a frame, over any torn tail. [`LogFile::sync`] must come before the next.
    pub fn append(&mut self, payload: &[u8]) -> io::Result<()> {
        let mut bytes = Vec::new();
        push_frame(&mut bytes, payload);
        // Taken, so that after a failed write the next one cuts off what that left.
        let mut file = self.file.take().map_or_else(|| self.open_at_end(), Ok)?;
        file.write_all(&bytes)?;
        self.file = Some(file);
        self.len += bytes.len() as u64;
        Ok(())
    }

    fn open_at_end(&self) -> io::Result<Box<dyn DiskFile>> {
        if !self.disk.exists(&self.path) {
            return Err(io::ErrorKind::NotFound.into());
        }
        let mut file = self.disk.open(&self.path)?;
        file.set_len(self.len)?;
        file.seek(SeekFrom::Start(self.len))?;
        // The frame before may have outlived a crash without ever being synced.
        file.sync()?;
        Ok(file)
    }

    /// Returns once all that was appended is on the disk.
    pub fn sync(&mut self) -> io::Result<()> {
        if let Some(file) = &mut self.file {
            file.sync()?;
        }
        self.synced = self.len;
        Ok(())
    }

    /// Replaces the log, durably. A crash leaves either the old one or the new.
    pub fn rewrite(&mut self, frames: &[&[u8]]) -> io::Result<()> {
        let mut bytes = [MAGIC, &FORMAT_VERSION.to_le_bytes()].concat();
        (frames.iter()).for_each(|payload| push_frame(&mut bytes, payload));
        self.file = None;
        let draft = self.path.with_extension("new");
        self.file = Some((self.disk).replace(&self.path, &draft, &mut &bytes[..], None)?);
        (self.len, self.synced) = (bytes.len() as u64, bytes.len() as u64);
        Ok(())
    }

    pub fn unsynced(&self) -> u64 {
        self.len - self.synced
    }

    /// Loses the last bytes that were not synced, as a power cut does.
    pub fn tear(&mut self, lost: u64) -> io::Result<()> {
        let file = self.file.as_mut().filter(|_| lost > 0);
        file.map_or(Ok(()), |file| file.set_len(self.len - lost))
    }
}

fn push_frame(bytes: &mut Vec<u8>, payload: &[u8]) {
    let start = bytes.len();
    bytes.extend((payload.len() as u64).to_le_bytes());
    bytes.extend(crc32fast::hash(payload).to_le_bytes());
    bytes.extend(crc32fast::hash(&bytes[start..]).to_le_bytes());
    bytes.extend(payload);
}

/// The payload's length and checksum, if `bytes` start with a sound head.
fn head(bytes: &[u8]) -> Option<(usize, u32)> {
    let (fields, check) = bytes.first_chunk::<FRAME_HEAD>()?.split_at(12);
    let len = u64::from_le_bytes(*fields.first_chunk()?);
    let sum = u32::from_le_bytes(*fields.last_chunk()?);
    (crc32fast::hash(fields).to_le_bytes() == check).then_some((len.try_into().ok()?, sum))
}

fn payload(bytes: &[u8]) -> Option<&[u8]> {
    let (len, sum) = head(bytes)?;
    (bytes[FRAME_HEAD..].get(..len)).filter(|payload| crc32fast::hash(payload) == sum)
}

fn parse(bytes: &[u8]) -> Result<(Vec<Vec<u8>>, usize), LogError> {
    let versioned = bytes
        .strip_prefix(MAGIC)
        .and_then(<[u8]>::split_first_chunk);
    let (version, mut rest) = versioned.ok_or(LogError::Foreign)?;

    if u32::from_le_bytes(*version) != FORMAT_VERSION {
        return Err(LogError::Version(u32::from_le_bytes(*version)));
    }
    let mut frames = Vec::new();
    while let Some(payload) = payload(rest) {
        frames.push(payload.to_vec());
        rest = &rest[FRAME_HEAD + payload.len()..];
    }
    let is_last = match head(rest) {
        Some((len, _)) => len >= rest.len() - FRAME_HEAD,
        None => !(1..rest.len()).any(|start| payload(&rest[start..]).is_some()),
    };
    let end = bytes.len() - rest.len();
    if is_last && !frames.is_empty() {
        Ok((frames, end))
    } else {
        Err(LogError::Corrupt(end))
    }
}
