//! The text of a trace, from a file or a pipe.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::compression::{Bytes, decompressed};
use super::error::TraceError;
use super::message::shell_word;

const READ_BYTES: usize = 64 << 10;
const PIPED_READS_AHEAD: usize = 4;

/// An opened trace: CSV, TSV or JSON Lines, perhaps compressed with gzip, bzip2 or xz.
pub struct Trace {
    pub(crate) name: String,
    origin: Origin,
}

enum Origin {
    File(File),
    Stream(Bytes),
    Memory(Arc<[u8]>),
}

impl Trace {
    /// Opens a file, or standard input if the path is `-`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, TraceError> {
        let path = path.as_ref();
        if path == Path::new("-") {
            return Ok(Self::from_stream("standard input", io::stdin()));
        }
        let name = path.display().to_string();
        let failed =
            |error: io::Error| TraceError::new(&name, None, format!("cannot be opened: {error}"));
        let file = File::open(path).map_err(failed)?;
        let origin = match file.metadata().map_err(failed)? {
            metadata if metadata.is_file() => Origin::File(file),
            metadata if metadata.is_dir() => {
                return Err(failed(io::ErrorKind::IsADirectory.into()));
            }
            _ => Origin::Stream(Box::new(file)),
        };
        Ok(Self { name, origin })
    }

    /// A trace from a pipe, a socket or any other stream. Messages call it `name`.
    pub fn from_stream(name: &str, stream: impl Read + Send + 'static) -> Self {
        Self {
            name: name.to_owned(),
            origin: Origin::Stream(Box::new(stream)),
        }
    }

    /// A trace that is in memory already. Messages call it `name`.
    pub fn from_bytes(name: &str, bytes: impl Into<Arc<[u8]>>) -> Self {
        Self {
            name: name.to_owned(),
            origin: Origin::Memory(bytes.into()),
        }
    }

    pub(crate) fn is_stream(&self) -> bool {
        matches!(self.origin, Origin::Stream(_))
    }

    /// Two traces, to be read one after the other. A stream is first copied to a temporary file.
    pub(crate) fn twice(self) -> Result<[Self; 2], TraceError> {
        let Self { name, origin } = self;
        let origins = || {
            let file = match origin {
                Origin::Memory(bytes) => return Ok([bytes.clone(), bytes].map(Origin::Memory)),
                Origin::File(file) => file,
                Origin::Stream(mut stream) => {
                    let mut copy = tempfile::tempfile()?;
                    io::copy(&mut stream, &mut copy)?;
                    copy
                }
            };
            io::Result::Ok([file.try_clone()?, file].map(Origin::File))
        };
        let origins = origins().map_err(|error| {
            TraceError::new(
                &name,
                None,
                format!("cannot be kept for a second reading: {error}"),
            )
        })?;
        Ok(origins.map(|origin| Self {
            name: name.clone(),
            origin,
        }))
    }
}

/// UTF-8 text, a read at a time.
pub(super) struct Input {
    feed: Feed,
    buffer: Vec<u8>,
    /// The file's name for a shell, if it has one.
    path: Option<String>,
    /// The command that undoes its compression.
    decompressor: Option<&'static str>,
}

enum Feed {
    File(Bytes),
    /// A thread does the waiting, so that workers can finish earlier rows and stop when told to.
    Pipe(Receiver<io::Result<Vec<u8>>>),
}

impl Input {
    pub(super) fn new(trace: Trace) -> io::Result<Self> {
        let waits = trace.is_stream();
        let path = matches!(trace.origin, Origin::File(_)).then(|| shell_word(&trace.name));
        let (bytes, decompressor) = decompressed(match trace.origin {
            Origin::Stream(stream) => stream,
            Origin::Memory(bytes) => Box::new(Cursor::new(bytes)),
            Origin::File(mut file) => {
                file.rewind()?;
                Box::new(file)
            }
        })?;
        let mut decoder = DecodeReaderBytesBuilder::new();
        let text = Box::new(decoder.utf8_passthru(true).strip_bom(true).build(bytes));
        Ok(Self {
            feed: if waits {
                Self::pipe(text)?
            } else {
                Feed::File(text)
            },
            buffer: vec![0; READ_BYTES],
            path,
            decompressor,
        })
    }

    /// A shell command that gives `filter` the bytes that are read here.
    pub(super) fn through(&self, filter: &str) -> String {
        let from = self.path.as_ref().map(|path| format!(" < {path}"));
        let from = from.unwrap_or_default();
        match self.decompressor {
            Some(decompressor) => format!("{decompressor}{from} | {filter}"),
            None => format!("{filter}{from}"),
        }
    }

    fn pipe(mut text: Bytes) -> io::Result<Feed> {
        let mut buffer = vec![0; READ_BYTES];
        let (sender, receiver) = mpsc::sync_channel(PIPED_READS_AHEAD);
        std::thread::Builder::new()
            .name("trace-pipe".into())
            .spawn(move || {
                loop {
                    let read = read_some(&mut text, &mut buffer).map(<[u8]>::to_vec);
                    let last = !read.as_ref().is_ok_and(|read| !read.is_empty());
                    if sender.send(read).is_err() || last {
                        return;
                    }
                }
            })?;
        Ok(Feed::Pipe(receiver))
    }

    /// The next piece, which is empty at the end; or `None` if a pipe is silent for `patience`.
    pub(super) fn read(&mut self, patience: Duration) -> io::Result<Option<&[u8]>> {
        match &mut self.feed {
            Feed::File(text) => read_some(text, &mut self.buffer).map(Some),
            Feed::Pipe(receiver) => match receiver.recv_timeout(patience) {
                Ok(read) => {
                    self.buffer = read?;
                    Ok(Some(&self.buffer))
                }
                Err(RecvTimeoutError::Timeout) => Ok(None),
                Err(RecvTimeoutError::Disconnected) => {
                    Err(io::Error::other("the stream's reader stopped"))
                }
            },
        }
    }
}

fn read_some<'a>(text: &mut Bytes, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
    loop {
        match text.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            read => return read.map(|length| &buffer[..length]),
        }
    }
}
