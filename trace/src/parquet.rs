//! Parquet, as the CSV that holds the same values exactly.

use std::io::{self, BufReader, BufWriter, Read, Write};

use ethnum::I256;
use jiff::Timestamp;
use parquet::basic::Compression::{BROTLI, LZO};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::Result;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use crate::arrow_schema::durations;
use crate::stored::Stored;
use crate::unpack::PIECE_BYTES;
use crate::write_fixed;

/// A page of each column is in memory at once, and a page may be the column's whole row group.
const MAX_ROW_GROUP_BYTES: i64 = 2 << 30;
const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

impl Length for Stored {
    fn len(&self) -> u64 {
        self.len
    }
}

impl ChunkReader for Stored {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(BufReader::new(self.from(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<bytes::Bytes> {
        let mut bytes = Vec::new();
        match (self.from(start).take(length as u64)).read_to_end(&mut bytes)? == length {
            true => Ok(bytes.into()),
            false => Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
        }
    }
}

/// Columns of lists are left out. A member of a struct is named by its path. Durations are in seconds.
pub(crate) fn write_as_csv(file: Stored, out: &mut dyn Write) -> io::Result<()> {
    let file = SerializedFileReader::new(file)?;
    let schema = file.metadata().file_metadata().schema_descr_ptr();
    let notes = file.metadata().file_metadata().key_value_metadata();
    let mut notes = notes.into_iter().flatten();
    let arrow = notes.find(|note| note.key == "ARROW:schema");
    let durations = (arrow.and_then(|note| durations(note.value.as_ref()?))).unwrap_or_default();
    let meaning = |column: &ColumnDescriptor| {
        let path = column.path().string();
        let duration = durations.iter().find(|(name, _)| *name == path);
        duration.map_or_else(|| meaning(column), |&(_, places)| Meaning::Decimal(places))
    };
    let is_flat = |at: &usize| schema.column(*at).max_rep_level() == 0;
    let flat = Vec::from_iter((0..schema.num_columns()).filter(is_flat));
    let mut out = BufWriter::with_capacity(PIECE_BYTES, out);
    let mut line = Vec::new();
    let mut end = |line: &mut Vec<u8>| {
        line.pop();
        line.push(b'\n');
        out.write_all(line).map(|()| line.clear())
    };
    for &at in &flat {
        quoted(&mut line, schema.column(at).path().string().as_bytes());
        line.push(b',');
    }
    end(&mut line)?;
    for group in 0..file.num_row_groups() {
        let group = file.get_row_group(group)?;
        if (group.metadata().columns().iter())
            .any(|column| matches!(column.compression(), BROTLI(_) | LZO))
        {
            return Err(io::Error::other(
                "it is compressed with Brotli or LZO: write it again with Snappy, zstd, gzip or LZ4",
            ));
        }
        let size = |at: &usize| group.metadata().column(*at).uncompressed_size();
        if flat.iter().map(size).fold(0, i64::saturating_add) > MAX_ROW_GROUP_BYTES {
            let cause = "a row group unpacks to more than the limit of 2 GiB: write smaller ones";
            return Err(io::Error::other(cause));
        }
        let column = |&at: &usize| {
            let (column, reader) = (schema.column(at), group.get_column_reader(at)?);
            Ok(cells(reader, meaning(&column), column.max_def_level()))
        };
        let mut columns = flat.iter().map(column).collect::<Result<Vec<_>>>()?;
        for _ in 0..group.metadata().num_rows() {
            for write_next in &mut columns {
                write_next(&mut line)?;
                line.push(b',');
            }
            end(&mut line)?;
        }
    }
    out.flush()
}

type Cells = Box<dyn FnMut(&mut Vec<u8>) -> io::Result<()>>;

/// What a column's integers or bytes stand for.
#[derive(Clone, Copy)]
enum Meaning {
    Plain,
    Unsigned,
    Decimal(usize),
    Date,
    /// Nanoseconds in its unit, and whether it is in UTC and not on some local clock.
    Instant(i128, bool),
    TimeOfDay(i128),
    Uuid,
}

fn meaning(column: &ColumnDescriptor) -> Meaning {
    use ConvertedType::*;
    let nanos = |unit: &TimeUnit| match unit {
        TimeUnit::MILLIS => 1_000_000,
        TimeUnit::MICROS => 1_000,
        TimeUnit::NANOS => 1,
    };
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(of)), _) => {
            Meaning::Instant(nanos(&of.unit), of.is_adjusted_to_u_t_c)
        }
        (Some(LogicalType::Time(of)), _) => Meaning::TimeOfDay(nanos(&of.unit)),
        (Some(LogicalType::Uuid), _) => Meaning::Uuid,
        (_, TIMESTAMP_MILLIS) => Meaning::Instant(1_000_000, true),
        (_, TIMESTAMP_MICROS) => Meaning::Instant(1_000, true),
        (_, TIME_MILLIS) => Meaning::TimeOfDay(1_000_000),
        (_, TIME_MICROS) => Meaning::TimeOfDay(1_000),
        (_, DATE) => Meaning::Date,
        (_, DECIMAL) => Meaning::Decimal(column.type_scale().clamp(0, 100) as usize),
        (_, UINT_32 | UINT_64) => Meaning::Unsigned,
        _ => Meaning::Plain,
    }
}

fn cells(reader: ColumnReader, meaning: Meaning, level: i16) -> Cells {
    use ColumnReader::*;
    let either = move |out: &mut Vec<u8>, signed: i64, unsigned: u64| match meaning {
        Meaning::Unsigned => write!(out, "{unsigned}"),
        _ => integer(out, signed.into(), meaning),
    };
    match reader {
        BoolColumnReader(r) => each(r, level, |out, value| write!(out, "{value}")),
        FloatColumnReader(r) => each(r, level, |out, value| write!(out, "{value}")),
        DoubleColumnReader(r) => each(r, level, |out, value| write!(out, "{value}")),
        Int32ColumnReader(r) => each(r, level, move |out, &value| {
            either(out, value.into(), value.cast_unsigned().into())
        }),
        Int64ColumnReader(r) => each(r, level, move |out, &value| {
            either(out, value, value.cast_unsigned())
        }),
        Int96ColumnReader(r) => each(r, level, |out, value| {
            let micros = value.to_micros();
            let nanos = value.to_nanos().wrapping_sub(micros.wrapping_mul(1000));
            let nanos = i128::from(micros) * 1000 + i128::from(nanos);
            integer(out, nanos, Meaning::Instant(1, true))
        }),
        ByteArrayColumnReader(r) => each(r, level, move |out, value| {
            bytes(out, value.data(), meaning)
        }),
        FixedLenByteArrayColumnReader(r) => each(r, level, move |out, value| {
            bytes(out, value.data(), meaning)
        }),
    }
}

/// A value is there if its level is `defined`. Otherwise the cell stays empty.
fn each<T: DataType>(
    mut reader: ColumnReaderImpl<T>,
    defined: i16,
    write: impl Fn(&mut Vec<u8>, &T::T) -> io::Result<()> + 'static,
) -> Cells {
    const BATCH: usize = 256;
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    Box::new(move |out| {
        if levels.is_empty() {
            let (rows, ..) = reader.read_records(BATCH, Some(&mut levels), None, &mut values)?;
            levels.resize(rows, defined);
            levels.reverse();
            values.reverse();
        }
        let too_few = || io::Error::other("a column has too few values");
        match levels.pop().ok_or_else(too_few)? == defined {
            true => write(out, &values.pop().ok_or_else(too_few)?),
            false => Ok(()),
        }
    })
}

fn integer(out: &mut Vec<u8>, value: i128, meaning: Meaning) -> io::Result<()> {
    let (unit, layout) = match meaning {
        Meaning::Decimal(places) => return decimal(out, value.into(), places),
        Meaning::Date => (DAY, "%F"),
        Meaning::Instant(unit, true) => (unit, "%FT%T%.fZ"),
        Meaning::Instant(unit, false) => (unit, "%FT%T%.f"),
        Meaning::TimeOfDay(unit) => (unit, "%T%.f"),
        _ => return write!(out, "{value}"),
    };
    let nanos = value * unit;
    let second = i64::try_from(nanos.div_euclid(SECOND)).unwrap_or(i64::MAX);
    match Timestamp::new(second, nanos.rem_euclid(SECOND) as i32) {
        Ok(instant) => write!(out, "{}", instant.strftime(layout)),
        Err(_) => write!(out, "outside the calendar"),
    }
}

fn decimal(out: &mut Vec<u8>, units: I256, places: usize) -> io::Result<()> {
    out.extend(units.is_negative().then_some(b'-'));
    write_fixed(out, &units.unsigned_abs().to_string(), places);
    Ok(())
}

fn bytes(out: &mut Vec<u8>, value: &[u8], meaning: Meaning) -> io::Result<()> {
    match (meaning, value) {
        (Meaning::Decimal(places), [first, rest @ ..]) if rest.len() < 32 => {
            let append = |units: I256, byte: &u8| units << 8 | I256::from(*byte);
            let units = rest.iter().fold(first.cast_signed().into(), append);
            decimal(out, units, places)
        }
        (Meaning::Plain, _) if str::from_utf8(value).is_ok() && !value.contains(&0) => {
            quoted(out, value);
            Ok(())
        }
        _ => {
            out.extend(b"0x");
            value.iter().try_for_each(|byte| write!(out, "{byte:02x}"))
        }
    }
}

fn quoted(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    for &byte in text {
        out.extend((byte == b'"').then_some(byte));
        out.push(byte);
    }
    out.push(b'"');
}

#[test]
fn every_kind_of_column_is_written_exactly() {
    use parquet::data_type::{ByteArrayType, DoubleType, Int32Type, Int64Type};
    use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};

    fn write<T: DataType>(
        group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
        values: &[T::T],
        levels: [Option<&[i16]>; 2],
    ) {
        let mut column = group.next_column().unwrap().unwrap();
        let writer = column.typed::<T>();
        writer.write_batch(values, levels[0], levels[1]).unwrap();
        column.close().unwrap();
    }
    let schema = "message trades {
        required int64 time (TIMESTAMP(NANOS, true)); required int32 day (DATE); repeated int32 list;
        optional binary key (UTF8); required binary price (DECIMAL(20, 2)); required double size;
        required int64 id (UINT_64);
    }";
    let schema = parquet::schema::parser::parse_message_type(schema).unwrap();
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    for _ in 0..2 {
        let mut group = file.next_row_group().unwrap();
        write::<Int64Type>(&mut group, &[1_700_000_000_000_000_001, -1], [None; 2]);
        write::<Int32Type>(&mut group, &[1, -1], [None; 2]);
        write::<Int32Type>(&mut group, &[], [Some(&[0, 0]); 2]);
        write::<ByteArrayType>(&mut group, &["a,\"b".into()], [Some(&[0, 1]), None]);
        let prices = [vec![1, 0].into(), vec![0xff].into()];
        write::<ByteArrayType>(&mut group, &prices, [None; 2]);
        write::<DoubleType>(&mut group, &[0.1, 3.0], [None; 2]);
        write::<Int64Type>(&mut group, &[7, -1], [None; 2]);
        group.close().unwrap();
    }
    let mut csv = Vec::new();
    let file = Stored::copy_of(&file.into_inner().unwrap()[..]).unwrap();
    write_as_csv(file, &mut csv).unwrap();
    let rows = "2023-11-14T22:13:20.000000001Z,1970-01-02,,2.56,0.1,7\n\
        1969-12-31T23:59:59.999999999Z,1969-12-31,\"a,\"\"b\",-0.01,3,18446744073709551615\n";
    let header = r#""time","day","key","price","size","id""#;
    let expected = format!("{header}\n{rows}{rows}");
    assert_eq!(str::from_utf8(&csv).unwrap(), expected);
}
