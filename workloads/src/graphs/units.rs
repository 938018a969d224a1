//! The cells that the built-in graphs share. Their times are milliseconds since the Unix epoch.

use std::time::Duration;

use crate::replay::Line;
use crate::trace::{BadRow, Row};

pub(super) fn milliseconds(span: Duration) -> u64 {
    span.as_millis() as u64
}

pub(super) fn read_time(row: &Row<'_>, field: usize) -> Result<i64, BadRow> {
    let time = row.time(field)?.nanos().div_euclid(1_000_000);
    match i64::try_from(time) {
        Ok(time) if time.unsigned_abs() < 1 << 60 => Ok(time),
        _ => row.read(field, |_| Err("is too far from 1970")),
    }
}

/// In seconds.
pub(super) fn write_time<'l, 'o>(line: &'l mut Line<'o>, time: i64) -> &'l mut Line<'o> {
    let sign = if time < 0 { "-" } else { "" };
    let size = time.unsigned_abs();
    line.plain(format_args!("{sign}{}.{:03}", size / 1000, size % 1000))
}

/// A count of units of 10^-`scale`, small enough for sums and products of a few.
pub(super) fn read_units(row: &Row<'_>, field: usize, scale: u32) -> Result<u64, BadRow> {
    let limit = 10u64.pow(15);
    let units = row.float(field)? * 10f64.powi(scale as i32);
    match units.round() {
        whole if !(0.0..limit as f64).contains(&whole) => {
            let most = limit / 10u64.pow(scale);
            row.read(field, |_| Err(format!("is not from 0 to {most}")))
        }
        whole if (whole - units).abs() > 1e-3 + whole * 1e-15 => row.read(field, |_| {
            Err(format!("has more than {scale} decimal places"))
        }),
        whole => Ok(whole as u64),
    }
}
