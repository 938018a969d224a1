//! The kinds of compression that are undone on the way in.

use std::io::{self, BufReader, Cursor, Read};

use bzip2::read::MultiBzDecoder;
use flate2::read::MultiGzDecoder;
use lzma_rust2::XzReader;

/// The strongest preset of `xz` needs 65 MiB.
const MAX_XZ_MEMORY_KIB: u32 = 256 << 10;

pub(super) type Bytes = Box<dyn Read + Send>;

struct Compression {
    /// How its files start. `?` stands for any byte.
    magic: &'static [u8],
    command: &'static str,
    decoder: fn(Bytes) -> Bytes,
}

const COMPRESSIONS: [Compression; 3] = [
    Compression {
        magic: b"\x1f\x8b",
        command: "gzip -dc",
        decoder: |bytes| Box::new(MultiGzDecoder::new(bytes)),
    },
    Compression {
        magic: b"BZh?1AY&SY",
        command: "bzip2 -dc",
        decoder: |bytes| Box::new(MultiBzDecoder::new(bytes)),
    },
    Compression {
        magic: b"\xfd7zXZ\0",
        command: "xz -dc",
        decoder: |bytes| {
            Box::new(XzReader::new_mem_limit(
                BufReader::new(bytes),
                true,
                MAX_XZ_MEMORY_KIB,
            ))
        },
    },
];

/// The plain bytes, and the command that would have given them if they were compressed.
pub(super) fn decompressed(mut bytes: Bytes) -> io::Result<(Bytes, Option<&'static str>)> {
    let mut start = Vec::new();
    // A byte at a time, since a pipe may hold no more than a short header for a long while.
    let found = loop {
        let fits = |kind: &&Compression| {
            let mut pairs = kind.magic.iter().zip(&start);
            pairs.all(|(expected, byte)| expected == byte || *expected == b'?')
        };
        match COMPRESSIONS.iter().find(fits) {
            Some(kind) if kind.magic.len() == start.len() => break Some(kind),
            Some(_) if bytes.by_ref().take(1).read_to_end(&mut start)? == 1 => {}
            _ => break None,
        }
    };
    let bytes = Box::new(Cursor::new(start).chain(bytes));
    Ok(match found {
        Some(kind) => ((kind.decoder)(bytes), Some(kind.command)),
        None => (bytes, None),
    })
}
