//! Looks over a file's times, much faster than its rows are parsed, to see whether they rise.

use std::time::Duration;

use crate::layout::Layout;
use crate::reader::STEP;
use crate::source::{Source, Supply};
use crate::{Records, Row};

/// An unreadable time is passed over, and a fault ends the look. Both are reported later.
pub(crate) fn is_in_order(source: &mut Source, layout: &Layout, field: usize) -> bool {
    // Only the time's cells are needed, and no row's shape.
    let mut layout = layout.clone();
    if let Some(table) = layout.table_mut() {
        table.picks.retain(|pick| pick.field == field);
        table.widths = None;
    }
    let times = &layout.times;
    let is_plain =
        times.format.is_none() && times.usual.is_empty() && layout.decimal_mark != Some(b',');
    let (mut records, mut latest, mut latest_text) = (Records::default(), None, Vec::new());
    while source.pull(&mut records, STEP, Duration::MAX) == Ok(Supply::Rows) {
        let (mut row, mut unparsed) = (Row::new(&layout), None);
        let time_at = |at| {
            let mut row = Row::new(&layout);
            (row.split(records.get(at))
                .and_then(|()| row.time_to_order(field)))
            .ok()
        };
        for at in 0..records.len() {
            let Some(text) = row
                .split(records.get(at))
                .ok()
                .and_then(|()| row.filled(field))
            else {
                continue;
            };
            if text == latest_text {
                continue;
            } else if is_plain && at + 1 < records.len() && plainly_rises(&latest_text, text) {
                unparsed = Some(at);
            } else {
                // A time that turns out to be unreadable hides those before it, so take no risk.
                if let Some(at) = unparsed.take() {
                    let Some(time) = time_at(at) else {
                        return false;
                    };
                    latest = Some(time);
                }
                match row.time_to_order(field) {
                    Ok(time) if Some(time) < latest => return false,
                    Ok(time) => latest = Some(time),
                    Err(_) => continue,
                }
            }
            latest_text.clear();
            latest_text.extend_from_slice(text);
        }
        if let Some(at) = unparsed {
            let Some(time) = time_at(at) else {
                return false;
            };
            latest = Some(time);
        }
    }
    true
}

/// Whether two numbers, or two times in ISO 8601, differ only in digits that make the second later.
#[inline]
fn plainly_rises(earlier: &[u8], later: &[u8]) -> bool {
    let same = earlier
        .iter()
        .zip(later)
        .take_while(|(a, b)| a == b)
        .count();
    let ([a, earlier_rest @ ..], [b, later_rest @ ..]) = (&earlier[same..], &later[same..]) else {
        return false;
    };
    let is_digits = |text: &[u8]| text.iter().all(u8::is_ascii_digit);
    let rises = earlier[0].is_ascii_digit() && a.is_ascii_digit() && b.is_ascii_digit() && a < b;
    // What stands before the difference has no exponent and no offset, and what follows it has the
    // same of both and as many whole digits.
    let start = &earlier[..same];
    let is_plain = |(at, byte): (usize, &u8)| {
        byte.is_ascii_digit() || b".:T ".contains(byte) || (*byte == b'-' && matches!(at, 4 | 7))
    };
    let [earlier_rest, later_rest] = [earlier_rest, later_rest].map(|rest| {
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let is_fraction = start.contains(&b'.');
        match &rest[digits..] {
            _ if is_fraction => (0, &rest[digits..]),
            [b'.', fraction @ ..] if is_digits(fraction) => (digits, &[][..]),
            ending => (digits, ending),
        }
    });
    rises && start.iter().enumerate().all(is_plain) && earlier_rest == later_rest
}
