use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::sync::Arc;

pub(super) const READ_BYTES: usize = 4096;
/// A connection whose handler lets more input than this pile up is closed.
const MOST_INPUT_BYTES: usize = 16 << 20;

/// What a connection has received and not yet used, and what it has yet to write.
#[derive(Debug, Default)]
pub struct Buffers {
    input: Vec<u8>,
    consumed: usize,
    output: Vec<u8>,
    /// Follows `output`.
    shared: Option<Arc<Vec<u8>>>,
    written: usize,
    /// Input was consumed or output written, which earns the peer a new deadline.
    pub(crate) progressed: bool,
}

impl Buffers {
    /// The bytes received and not yet consumed. Past 16 MiB of them, the connection is closed.
    pub fn input(&self) -> &[u8] {
        &self.input[self.consumed..]
    }

    /// Drops the first `length` bytes of the input, or all of it if there are fewer.
    pub fn consume(&mut self, length: usize) {
        self.consumed += length.min(self.input().len());
        self.progressed |= length > 0;
    }

    /// Adds a copy of `bytes` to the output.
    pub fn send(&mut self, bytes: &[u8]) {
        if let Some(shared) = self.shared.take() {
            self.output.extend_from_slice(&shared);
        }
        self.output.extend_from_slice(bytes);
    }

    /// Adds `bytes` to the output. They aren't copied if they stay the last of it.
    pub fn send_shared(&mut self, bytes: Arc<Vec<u8>>) {
        self.send(&[]);
        self.shared = Some(bytes);
    }

    /// Reads once.
    pub(crate) fn read_from(&mut self, mut stream: impl Read) -> io::Result<usize> {
        self.input.drain(..std::mem::take(&mut self.consumed));
        if self.input.len() >= MOST_INPUT_BYTES {
            return Err(ErrorKind::OutOfMemory.into());
        }
        let mut chunk = [0; READ_BYTES];
        loop {
            match stream.read(&mut chunk) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                read => return read.inspect(|&count| self.input.extend(&chunk[..count])),
            }
        }
    }

    /// Writes all of the output. After an error, a further call goes on where this one stopped.
    pub(crate) fn write_to(&mut self, mut stream: impl Write) -> io::Result<()> {
        let shared = self.shared.as_deref().map_or(&[][..], Vec::as_slice);
        while self.written < self.output.len() + shared.len() {
            let own = self.written.min(self.output.len());
            let parts = [&self.output[own..], &shared[self.written - own..]];
            match stream.write_vectored(&parts.map(IoSlice::new)) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(count) => (self.written, self.progressed) = (self.written + count, true),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.output.clear();
        (self.shared, self.written) = (None, 0);
        Ok(())
    }
}
