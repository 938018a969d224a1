//! The text of a trace, from a file or a pipe.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use crate::error::{Counting, Origin, TraceError};
use crate::message::shell_word;
use crate::stored::Stored;
use crate::unpack::{Bytes, PIECE_BYTES, Pieces, pass_on, pieces, reader_died, unpacked};

/// An opened trace: CSV, TSV, JSON Lines, a JSON array or Parquet, perhaps compressed.
pub struct Trace {
    name: String,
    bytes: Source,
    /// Whether its rows are taken as they come. The copy of a pipe is still one.
    is_pipe: bool,
    has_path: bool,
}

enum Source {
    Stored(Stored),
    Stream(Bytes),
}

impl Trace {
    /// Opens a file, or standard input if the path is `-`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, TraceError> {
        let path = path.as_ref();
        if path == Path::new("-") {
            return Ok(Self::from_stream("standard input", io::stdin()));
        }
        let name = path.display().to_string();
        let failed = |error: io::Error| fault(&name, format!("cannot be opened: {error}"));
        let file = File::open(path).map_err(failed)?;
        match file.metadata().map_err(failed)? {
            metadata if metadata.is_file() => Ok(Self {
                has_path: true,
                ..Self::new(&name, Source::Stored(Stored::new(file, metadata.len())))
            }),
            metadata if metadata.is_dir() => Err(failed(io::ErrorKind::IsADirectory.into())),
            _ => Ok(Self::from_stream(&name, file)),
        }
    }

    /// A trace from a pipe, a socket or any other stream. Messages call it `name`.
    pub fn from_stream(name: &str, stream: impl Read + Send + 'static) -> Self {
        Self::new(name, Source::Stream(Box::new(stream)))
    }

    /// A trace that is in memory already. Messages call it `name`.
    pub fn from_bytes(name: &str, bytes: impl Into<Arc<[u8]>>) -> Self {
        let bytes = bytes.into();
        let len = bytes.len() as u64;
        Self::new(name, Source::Stored(Stored::new(Cursor::new(bytes), len)))
    }

    fn new(name: &str, bytes: Source) -> Self {
        Self {
            name: name.to_owned(),
            is_pipe: matches!(bytes, Source::Stream(_)),
            bytes,
            has_path: false,
        }
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is a stream, whose rows are taken as they come.
    pub fn is_pipe(&self) -> bool {
        self.is_pipe
    }

    /// The same trace once more. A stream is first copied to a temporary file.
    pub fn again(&mut self) -> Result<Self, TraceError> {
        let stored = match &mut self.bytes {
            Source::Stored(stored) => stored.clone(),
            Source::Stream(stream) => Stored::copy_of(stream).map_err(|error| {
                let cause = format!("cannot be kept for a second reading: {error}");
                fault(&self.name, cause)
            })?,
        };
        self.bytes = Source::Stored(stored.clone());
        Ok(Self {
            name: self.name.clone(),
            bytes: Source::Stored(stored),
            ..*self
        })
    }
}

fn fault(file: &str, cause: String) -> TraceError {
    Origin::new(file, Counting::Lines).error(None, cause)
}

/// UTF-8 text, a read at a time.
pub(crate) struct Input {
    pub(crate) origin: Origin,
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
    Pipe(Pieces),
}

impl Input {
    /// With `arrays`, a text that starts like a JSON array is one.
    pub(crate) fn new(trace: Trace, arrays: bool) -> Result<Self, TraceError> {
        let unreadable = |error| Origin::new(&trace.name, Counting::Lines).unreadable(None, &error);
        let (bytes, stored): (Bytes, _) = match trace.bytes {
            Source::Stream(stream) => (stream, None),
            Source::Stored(stored) => (Box::new(stored.clone()), Some(stored)),
        };
        let waits = stored.is_none();
        let unpacked = unpacked(bytes, stored, arrays).map_err(unreadable)?;
        Ok(Self {
            origin: Origin::new(&trace.name, unpacked.counting),
            feed: match waits {
                true => Feed::Pipe(pieces(|out| pass_on(unpacked.text, out)).map_err(unreadable)?),
                false => Feed::File(unpacked.text),
            },
            buffer: vec![0; PIECE_BYTES],
            path: trace.has_path.then(|| shell_word(&trace.name)),
            decompressor: unpacked.decompressor,
        })
    }

    /// A shell command that gives `filter` the bytes that are read here.
    pub(crate) fn through(&self, filter: &str) -> String {
        let from = self.path.as_ref().map(|path| format!(" < {path}"));
        let from = from.unwrap_or_default();
        match self.decompressor {
            Some(decompressor) => format!("{decompressor}{from} | {filter}"),
            None => format!("{filter}{from}"),
        }
    }

    /// The next piece, which is empty at the end; or `None` if a pipe is silent for `patience`.
    pub(crate) fn read(&mut self, patience: Duration) -> io::Result<Option<&[u8]>> {
        match &mut self.feed {
            Feed::File(text) => loop {
                match text.read(&mut self.buffer) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    read => return read.map(|length| Some(&self.buffer[..length])),
                }
            },
            Feed::Pipe(receiver) => match receiver.recv_timeout(patience) {
                Ok(read) => {
                    self.buffer = read?;
                    Ok(Some(&self.buffer))
                }
                Err(RecvTimeoutError::Timeout) => Ok(None),
                Err(RecvTimeoutError::Disconnected) => Err(reader_died()),
            },
        }
    }
}
