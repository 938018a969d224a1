//! The text of a trace, from a file or a pipe.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::error::TraceError;

const READ_BYTES: usize = 64 << 10;
const PIPED_READS_AHEAD: usize = 4;

type Bytes = Box<dyn Read + Send>;

/// An opened trace: CSV, TSV or JSON Lines, perhaps gzipped.
pub struct Trace {
    pub(crate) name: String,
    origin: Origin,
}

enum Origin {
    File(File),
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

    pub(crate) fn is_stream(&self) -> bool {
        matches!(self.origin, Origin::Stream(_))
    }

    /// Two traces, to be read one after the other. A stream is first copied to a temporary file.
    pub(crate) fn twice(self) -> Result<[Self; 2], TraceError> {
        let Self { name, origin } = self;
        let files = || {
            let file = match origin {
                Origin::File(file) => file,
                Origin::Stream(mut stream) => {
                    let mut copy = tempfile::tempfile()?;
                    io::copy(&mut stream, &mut copy)?;
                    copy
                }
            };
            io::Result::Ok([file.try_clone()?, file])
        };
        let files = files().map_err(|error| {
            TraceError::new(
                &name,
                None,
                format!("cannot be kept for a second reading: {error}"),
            )
        })?;
        Ok(files.map(|file| Self {
            name: name.clone(),
            origin: Origin::File(file),
        }))
    }
}

/// UTF-8 text, a read at a time.
pub(super) struct Input {
    feed: Feed,
    buffer: Vec<u8>,
}

enum Feed {
    File(Bytes),
    /// A thread does the waiting, so that workers can finish earlier rows and stop when told to.
    Pipe(Receiver<io::Result<Vec<u8>>>),
}

impl Input {
    pub(super) fn new(trace: Trace) -> io::Result<Self> {
        let mut buffer = vec![0; READ_BYTES];
        let mut text = match trace.origin {
            Origin::Stream(stream) => decoded(stream)?,
            Origin::File(mut file) => {
                file.rewind()?;
                return Ok(Self {
                    feed: Feed::File(decoded(Box::new(file))?),
                    buffer,
                });
            }
        };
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
        Ok(Self {
            feed: Feed::Pipe(receiver),
            buffer: Vec::new(),
        })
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

fn decoded(mut bytes: Bytes) -> io::Result<Bytes> {
    let mut magic = Vec::new();
    bytes.by_ref().take(2).read_to_end(&mut magic)?;
    let gzipped = magic == [0x1f, 0x8b];
    let bytes = Cursor::new(magic).chain(bytes);
    let bytes: Bytes = if gzipped {
        Box::new(MultiGzDecoder::new(bytes))
    } else {
        Box::new(bytes)
    };
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(Box::new(
        decoder.utf8_passthru(true).strip_bom(true).build(bytes),
    ))
}

fn read_some<'a>(text: &mut Bytes, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
    loop {
        match text.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            read => return read.map(|length| &buffer[..length]),
        }
    }
}
