//! Names the formats that are not read here, and says how to turn each into one that is.

use serde::de::IgnoredAny;

use crate::input::Input;
use crate::{Message, Remedy};

/// How much of a file's start tells its format.
pub(crate) const START_BYTES: usize = 1024;

enum WayOut {
    /// A command that reads the format on its standard input, and prints text.
    Filter(&'static str),
    Words(&'static str),
}

use WayOut::{Filter, Words};

const EXPORT: WayOut = Words("export it as CSV or JSON Lines, and give that file or pipe it in");

/// Where a signature stands, its bytes, and what it marks.
#[rustfmt::skip]
const BINARY: &[(usize, &[u8], &str, WayOut)] = &[
    (0, b"\x28\xb5\x2f\xfd", "compressed with zstd once more", Filter("zstd -dc")),
    (0, b"\x04\x22\x4d\x18", "compressed with lz4", Filter("lz4 -dc")),
    (0, b"\x1f\x9d", "compressed with compress (.Z)", Filter("gzip -dc")),
    (0, b"\x1f\x8b", "compressed with gzip once more", Filter("gzip -dc")),
    (0, b"\x5d\0\0", "compressed with lzma", Filter("xz --format=lzma -dc")),
    (0, b"LZIP", "compressed with lzip", Filter("lzip -dc")),
    (0, b"\xff\x06\0\0sNaPpY", "compressed with Snappy", Words("decompress it, and give that file or pipe it in")),
    (257, b"ustar", "a tar archive", Filter("tar -xOf -")),
    (0, b"PK\x03\x04", "a zip archive or a workbook, packed once more", Words("unpack it, and give that file")),
    (0, b"7z\xbc\xaf\x27\x1c", "a 7z archive", Words("pipe in the output of `7z x -so ARCHIVE MEMBER`")),
    (0, b"Rar!\x1a\x07", "a RAR archive", Words("unpack it, and give that file or pipe it in")),
    (0, b"\xd0\xcf\x11\xe0", "an Excel workbook (.xls) or another Office file", EXPORT),
    (0, b"PAR1", "a Parquet file, packed once more", Words("unpack it, and give that file")),
    (0, b"SQLite format 3", "an SQLite database", Words("pipe in the output of `sqlite3 -csv -header FILE 'SELECT * FROM TABLE'`")),
    (0, b"ARROW1", "an Arrow (Feather) file", EXPORT),
    (0, b"Obj\x01", "an Avro file", EXPORT),
    (0, b"ORC", "an ORC file", EXPORT),
    (0, b"\x89HDF", "an HDF5 file", EXPORT),
    (0, b"\x93NUMPY", "a NumPy array", EXPORT),
    (0, b"\xd4\xc3\xb2\xa1", "a packet capture (pcap)", EXPORT),
    (0, b"\xa1\xb2\xc3\xd4", "a packet capture (pcap)", EXPORT),
    (0, b"\x4d\x3c\xb2\xa1", "a packet capture (pcap)", EXPORT),
    (0, b"\n\r\r\n", "a packet capture (pcapng)", EXPORT),
];

#[rustfmt::skip]
const TEXT: &[(&[u8], &str, WayOut)] = &[
    (b"<?xml", "XML", EXPORT),
    (b"<!doctype html", "a web page", Words("download the file that it shows")),
    (b"<html", "a web page", Words("download the file that it shows")),
    (b"version https://git-lfs", "a pointer of Git LFS", Words("fetch the file with `git lfs pull`")),
];

fn refusal(what: &str, way_out: &WayOut, input: &Input) -> Message {
    Message::from(format!("is {what}: "))
        + match way_out {
            Filter(filter) => Remedy::Convert(input.through(filter)).into(),
            Words(words) => Message::from(*words),
        }
}

fn is_control(byte: &u8) -> bool {
    *byte < b'\t'
}

/// For a file that starts like a known binary format. A header may start with `ORC` too, so the
/// signature alone is not enough.
pub(crate) fn binary(start: &[u8], input: &Input) -> Option<Message> {
    let has = |at: usize, magic| start.get(at..).is_some_and(|rest| rest.starts_with(magic));
    let (.., what, way_out) = BINARY.iter().find(|(at, magic, ..)| has(*at, magic))?;
    (start.iter().any(is_control)).then(|| refusal(what, way_out, input))
}

/// For a line with more control characters than a text has by accident.
pub(crate) fn not_text(line: &[u8], input: &Input) -> Option<Message> {
    if !line.contains(&0) || line.iter().filter(|byte| is_control(byte)).count() < 3 {
        return None;
    }
    let zeros = |first| (line.iter().skip(first).step_by(2)).all(|byte| *byte == 0);
    let unmarked = "UTF-16 without a byte order mark";
    Some(match (zeros(0), zeros(1)) {
        (false, true) => refusal(unmarked, &Filter("iconv -f UTF-16LE -t UTF-8"), input),
        (true, false) => refusal(unmarked, &Filter("iconv -f UTF-16BE -t UTF-8"), input),
        _ => "is not text: save it as CSV, TSV or JSON Lines in UTF-8".into(),
    })
}

/// For a file in which no header was found.
pub(crate) fn not_a_table(start: &[u8], input: &Input) -> Option<Message> {
    let lower = start.trim_ascii_start().to_ascii_lowercase();
    let known = TEXT.iter().find(|(magic, ..)| lower.starts_with(magic));
    (known.map(|(_, what, way_out)| refusal(what, way_out, input)))
        .or_else(|| not_text(start, input))
}

/// For a line that is, or starts, JSON other than an object a line. A title or a log's line may
/// start with a bracket too, but does not go on as JSON.
pub(crate) fn other_json(line: &[u8], input: &Input) -> Option<Message> {
    let line = line.trim_ascii();
    let whole = match serde_json::from_slice::<IgnoredAny>(line) {
        Ok(_) => true,
        Err(error) if error.is_eof() => false,
        Err(_) => return None,
    };
    let inside = line.get(1..).unwrap_or_default().trim_ascii_start();
    let (what, filter) = match (line.first()?, inside.first()) {
        (b'{', None) => (
            "JSON with an object over several lines (if a member NAME holds the rows, `.NAME[]` takes them out)",
            "jq -c .",
        ),
        (b'[', _) if !whole => ("a JSON array, but not of objects or arrays", "jq -r '.[]'"),
        (b'[', _) if line.contains(&b',') => (
            "a JSON array a line, not JSON Lines of objects",
            "jq -r @csv",
        ),
        _ => return None,
    };
    Some(
        refusal(what, &Filter(filter), input)
            + " (before version 1.7, jq rounds numbers to 17 digits)",
    )
}
