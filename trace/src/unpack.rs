//! Turns the formats in which traces are published into lines of UTF-8.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufRead, BufReader, BufWriter, Cursor, Read, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};

use bzip2::read::MultiBzDecoder;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::GzDecoder;
use lzma_rust2::XzReader;
use ruzstd::decoding::StreamingDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use serde::Deserializer as _;
use serde::de::{Error as _, SeqAccess, Visitor};
use serde_json::value::RawValue;
use zip::ZipArchive;

use crate::cutter::MAX_RECORD_BYTES;
use crate::error::{Counting, excerpt};
use crate::stored::Stored;

/// For a decompressor's window. The strongest presets of xz and zstd need 65 and 128 MiB.
const MAX_WINDOW_BYTES: u32 = 256 << 20;
pub(crate) const PIECE_BYTES: usize = 64 << 10;
const PIECES_AHEAD: usize = 4;

pub(crate) type Bytes = Box<dyn Read + Send>;
pub(crate) type Pieces = Receiver<io::Result<Vec<u8>>>;

#[derive(Clone, Copy)]
enum Packing {
    Gzip,
    Bzip2,
    Xz,
    Zstd,
    Zip,
    Parquet,
}

/// How each kind of file starts. `?` stands for any byte.
const MAGIC: [(&[u8], Packing); 7] = [
    (b"\x1f\x8b", Packing::Gzip),
    (b"BZh?1AY&SY", Packing::Bzip2),
    (b"\xfd7zXZ\0", Packing::Xz),
    (b"\x28\xb5\x2f\xfd", Packing::Zstd),
    (b"\x50\x2a\x4d\x18", Packing::Zstd),
    (b"PK\x03\x04", Packing::Zip),
    (b"PAR1\x15", Packing::Parquet),
];

pub(crate) struct Unpacked {
    pub(crate) text: Bytes,
    /// A command that undoes the compression.
    pub(crate) decompressor: Option<&'static str>,
    pub(crate) counting: Counting,
}

/// `stored` holds the same bytes, if they can be read again. Formats with an index need that.
pub(crate) fn unpacked(bytes: Bytes, stored: Option<Stored>, arrays: bool) -> io::Result<Unpacked> {
    let (packing, bytes) = sniffed(bytes, |start| {
        let fits = |(magic, _): &&(&[u8], _)| {
            (magic.iter().zip(start)).all(|(expected, byte)| expected == byte || *expected == b'?')
        };
        match MAGIC.iter().find(fits) {
            Some((magic, packing)) => (magic.len() == start.len()).then_some(Some(*packing)),
            None => Some(None),
        }
    })?;
    let whole = |bytes| stored.map_or_else(|| Stored::copy_of(bytes), Ok);
    let buffered = |bytes| BufReader::with_capacity(PIECE_BYTES, bytes);
    let (bytes, decompressor): (Bytes, _) = match packing.flatten() {
        None => (bytes, None),
        Some(Packing::Gzip) => (
            produced(move |out| gzip(buffered(bytes), out))?,
            Some("gzip -dc"),
        ),
        Some(Packing::Bzip2) => (Box::new(MultiBzDecoder::new(bytes)), Some("bzip2 -dc")),
        Some(Packing::Xz) => {
            let xz = XzReader::new_mem_limit(buffered(bytes), true, MAX_WINDOW_BYTES >> 10);
            (Box::new(xz), Some("xz -dc"))
        }
        Some(Packing::Zstd) => (
            produced(move |out| zstd(buffered(bytes), out))?,
            Some("zstd -dc"),
        ),
        Some(Packing::Zip) => {
            let archive = whole(bytes)?;
            (produced(|out| zip(archive, out))?, Some("funzip"))
        }
        #[cfg(feature = "parquet")]
        Some(Packing::Parquet) => {
            let file = whole(bytes)?;
            return Ok(Unpacked {
                text: produced(|out| crate::parquet::write_as_csv(file, out))?,
                decompressor: None,
                counting: Counting::Rows,
            });
        }
        #[cfg(not(feature = "parquet"))]
        Some(Packing::Parquet) => {
            return Err(io::Error::other(
                "it is Parquet, which this build leaves out: add `--features full`, or only `parquet`, where you build or install inorder",
            ));
        }
    };
    let mut decoder = DecodeReaderBytesBuilder::new();
    let text = Box::new(decoder.utf8_passthru(true).strip_bom(true).build(bytes));
    let (is_array, text) = sniffed(text, |start| match start.trim_ascii_start() {
        _ if !arrays || start.len() > 1000 => Some(false),
        [] => None,
        [b'[', inside @ ..] => {
            (inside.trim_ascii_start().first()).map(|next| b"[{]".contains(next))
        }
        _ => Some(false),
    })?;
    let (text, counting) = match is_array {
        Some(true) => (produced(|out| json_array(text, out))?, Counting::Elements),
        _ => (text, Counting::Lines),
    };
    Ok(Unpacked {
        text,
        decompressor,
        counting,
    })
}

/// What `judge` makes of the shortest start that decides it, and all the bytes again. It reads a
/// byte at a time, since a pipe may hold no more than a short header for a long while.
fn sniffed<T>(
    mut bytes: Bytes,
    judge: impl Fn(&[u8]) -> Option<T>,
) -> io::Result<(Option<T>, Bytes)> {
    let mut start = Vec::new();
    while judge(&start).is_none() && bytes.by_ref().take(1).read_to_end(&mut start)? == 1 {}
    Ok((judge(&start), Box::new(Cursor::new(start).chain(bytes))))
}

/// What `produce` writes, on a thread of its own. An empty piece ends it.
pub(crate) fn pieces(
    produce: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
) -> io::Result<Pieces> {
    struct Sender(SyncSender<io::Result<Vec<u8>>>);
    impl Write for Sender {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
            match piece.is_empty() || self.0.send(Ok(piece.to_vec())).is_ok() {
                true => Ok(piece.len()),
                false => Err(io::ErrorKind::BrokenPipe.into()),
            }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let (sender, receiver) = mpsc::sync_channel(PIECES_AHEAD);
    let mut sender = Sender(sender);
    std::thread::Builder::new()
        .name("trace-input".into())
        .spawn(move || {
            let ended = produce(&mut sender).map(|()| Vec::new());
            drop(sender.0.send(ended));
        })?;
    Ok(receiver)
}

pub(crate) fn reader_died() -> io::Error {
    io::Error::other("it is damaged, or its reader stopped")
}

/// Like [`pieces`], as bytes.
fn produced(
    produce: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
) -> io::Result<Bytes> {
    struct Produced(Option<Pieces>, Cursor<Vec<u8>>);
    impl Read for Produced {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            if let (Some(pieces), []) = (&self.0, self.1.fill_buf()?) {
                self.1 = Cursor::new(pieces.recv().map_err(|_| reader_died())??);
                self.0.take_if(|_| self.1.get_ref().is_empty());
            }
            self.1.read(buffer)
        }
    }
    Ok(Box::new(Produced(
        Some(pieces(produce)?),
        Cursor::default(),
    )))
}

/// Copies in large pieces, and holds nothing back.
pub(crate) fn pass_on(bytes: impl Read, out: &mut dyn Write) -> io::Result<()> {
    io::copy(&mut BufReader::with_capacity(PIECE_BYTES, bytes), out).map(drop)
}

/// Every member, and none of the zeros with which tapes and downloads pad them.
fn gzip(mut bytes: impl BufRead, out: &mut dyn Write) -> io::Result<()> {
    loop {
        let ahead = bytes.fill_buf()?;
        match ahead.iter().take_while(|byte| **byte == 0).count() {
            _ if ahead.is_empty() => return Ok(()),
            0 => pass_on(GzDecoder::new(&mut bytes), out)?,
            zeros => bytes.consume(zeros),
        }
    }
}

fn zstd(mut bytes: impl BufRead, out: &mut dyn Write) -> io::Result<()> {
    use {FrameDecoderError::ReadFrameHeaderError as InHeader, ReadFrameHeaderError::SkipFrame};
    while !bytes.fill_buf()?.is_empty() {
        match StreamingDecoder::new_with_max_window_size(&mut bytes, MAX_WINDOW_BYTES.into()) {
            Ok(mut frame) => {
                pass_on(&mut frame, out)?;
                // The decoder leaves this comparison to its caller.
                let stored = frame.decoder.get_checksum_from_data();
                if stored.is_some() && stored != frame.decoder.get_calculated_checksum() {
                    return Err(io::Error::other("its checksum is wrong"));
                }
            }
            Err(InHeader(SkipFrame { length, .. })) => {
                pass_on(bytes.by_ref().take(length.into()), &mut io::sink())?;
            }
            Err(error) => return Err(io::Error::other(error)),
        }
    }
    Ok(())
}

fn zip(archive: Stored, out: &mut dyn Write) -> io::Result<()> {
    let mut archive = ZipArchive::new(archive)?;
    let names = archive.file_names().map(|name| name.map(String::from));
    let mut names = names.collect::<Result<Vec<_>, _>>()?;
    names.retain(|name| {
        !(name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store"))
    });
    let is_of_office = |name: &String| name == "[Content_Types].xml" || name == "mimetype";
    match &names[..] {
        [only] => {
            let refusal = |error| {
                io::Error::other(format!("{error}: pipe in the output of `unzip -p ARCHIVE`"))
            };
            pass_on(archive.by_name(only).map_err(refusal)?, out)
        }
        _ if names.iter().any(is_of_office) => Err(io::Error::other(
            "it is a workbook, such as .xlsx: save its sheet as CSV",
        )),
        _ => Err(io::Error::other(format!(
            "it is a zip archive of {} files, {}: pipe in the output of `unzip -p ARCHIVE MEMBER`",
            names.len(),
            excerpt(names.join(" ").as_bytes())
        ))),
    }
}

/// A line for each element: an object as it is, and an array as cells.
fn json_array(text: Bytes, out: &mut dyn Write) -> io::Result<()> {
    /// Counts the bytes of one element, which is held in memory.
    struct Limited<'a>(Bytes, &'a Cell<usize>);
    impl Read for Limited<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            if self.1.get() > MAX_RECORD_BYTES {
                return Err(io::Error::other("an element is over the limit of 16 MiB"));
            }
            (self.0.read(buffer)).inspect(|read| self.1.set(self.1.get() + read))
        }
    }

    struct Elements<'a, W>(W, &'a Cell<usize>);
    impl<'de, W: Write> Visitor<'de> for Elements<'_, W> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an array")
        }

        fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<(), A::Error> {
            while let Some(element) = elements.next_element::<Box<RawValue>>()? {
                self.1.set(0);
                let line = crate::json::as_line(&element).map_err(A::Error::custom)?;
                writeln!(self.0, "{line}").map_err(A::Error::custom)?;
            }
            Ok(())
        }
    }

    let (held, mut out) = (Cell::new(0), BufWriter::with_capacity(PIECE_BYTES, out));
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(Limited(text, &held)));
    json.deserialize_seq(Elements(&mut out, &held))?;
    json.end()?;
    out.flush()
}
