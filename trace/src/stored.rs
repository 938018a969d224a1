//! Bytes that can be read again, by several readers at once.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use parking_lot::Mutex;

trait Seekable: Read + Seek + Send {}

impl<T: Read + Seek + Send> Seekable for T {}

/// A file or a buffer, and a place in it. Each clone has a place of its own.
#[derive(Clone)]
pub(crate) struct Stored {
    bytes: Arc<Mutex<dyn Seekable>>,
    /// When it was opened.
    pub(crate) len: u64,
    at: u64,
}

impl Stored {
    pub(crate) fn new(bytes: impl Read + Seek + Send + 'static, len: u64) -> Self {
        Self {
            bytes: Arc::new(Mutex::new(bytes)),
            len,
            at: 0,
        }
    }

    /// A copy of a stream, in a temporary file.
    pub(crate) fn copy_of(mut stream: impl Read) -> io::Result<Self> {
        let mut file = temporary_file()?;
        let len = io::copy(&mut stream, &mut file)?;
        Ok(Self::new(file, len))
    }

    pub(crate) fn from(&self, at: u64) -> Self {
        Self { at, ..self.clone() }
    }
}

pub(crate) fn temporary_file() -> io::Result<File> {
    tempfile::tempfile().map_err(in_temporary_file)
}

pub(crate) fn in_temporary_file(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let folder = folder.display();
    io::Error::other(format!(
        "a temporary file in {folder}: {error}; TMPDIR names another folder"
    ))
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut bytes = self.bytes.lock();
        bytes.seek(SeekFrom::Start(self.at))?;
        let read = bytes.read(buffer)?;
        if read == 0 && !buffer.is_empty() && self.at < self.len {
            return Err(io::Error::other("it was cut short while it was being read"));
        }
        self.at += read as u64;
        Ok(read)
    }
}

impl Seek for Stored {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(by) => self.len.checked_add_signed(by),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}
