//! Looks over a file's times, much faster than its rows are parsed, to see whether they rise.

use std::cmp::Ordering;
use std::time::Duration;

use crate::layout::Layout;
use crate::source::{Source, Supply};
use crate::{Records, Row};

/// An unreadable time is passed over, and a fault ends the look. Both are reported later.
pub(crate) fn is_in_order(source: &mut Source, layout: &Layout, field: usize) -> bool {
    // Only the time's cells are needed, and no row's shape.
    let mut layout = layout.clone();
    let times = &layout.times;
    let is_plain = times.format.is_none() && times.usual.is_empty();
    let column = layout.table_mut().and_then(|table| {
        table.picks.retain(|pick| pick.field == field);
        table.widths = None;
        let pick = table.picks.first().filter(|_| is_plain)?;
        Some((table.dialect, pick.index))
    });
    let (mut records, mut latest) = (Records::default(), None);
    while source.pull(&mut records, 1024, Duration::MAX) == Ok(Supply::Rows) {
        let mut row = Row::new(&layout);
        let mut time_at = |at| {
            row.split(records.get(at)).ok()?;
            row.time_to_order(field).ok()
        };
        // The text of the latest time, how much of it orders as text, and its row if it is unparsed.
        let (mut above, mut ordered, mut unparsed) = (&[][..], 0, None);
        for at in 0..records.len() {
            let cell = column.and_then(|(dialect, index)| {
                let mut cells = dialect.cells(records.get(at).0);
                cells.pass(index);
                cells.next_unquoted()
            });
            let text = cell.unwrap_or_default();
            if at + 1 < records.len() && plainly_follows(above, text, ordered) {
                (above, unparsed) = (text, Some(at));
                continue;
            }
            match unparsed.take().map(&mut time_at) {
                // It hides the times above it, so take no risk.
                Some(None) => return false,
                Some(time) => latest = time,
                None => {}
            }
            match time_at(at) {
                None => {}
                time if time < latest => return false,
                time => (latest, above, ordered) = (time, text, ordered_bytes(text)),
            }
        }
    }
    true
}

/// How much of a number or an ISO time stands before any sign, exponent or offset.
fn ordered_bytes(time: &[u8]) -> usize {
    let is_plain = |(at, byte): &(usize, &u8)| {
        byte.is_ascii_digit() || b".:T ".contains(byte) || (**byte == b'-' && matches!(at, 4 | 7))
    };
    time.iter().enumerate().take_while(is_plain).count()
}

/// Whether two times differ only in digits among their first bytes, and the second is no earlier.
#[inline]
fn plainly_follows(above: &[u8], time: &[u8], ordered: usize) -> bool {
    if ordered == 0 || above.len() != time.len() {
        return false;
    }
    let ((above, its_end), (time, end)) = (above.split_at(ordered), time.split_at(ordered));
    // Digits share their upper four bits with each other, and of a time's marks only with `:`.
    let (mut has_other_marks, mut order) = (false, Ordering::Equal);
    let mut compare = |above: u64, time: u64| {
        has_other_marks |= (above ^ time) & u64::from_be_bytes([0xf0; 8]) != 0;
        order = order.then(above.cmp(&time));
    };
    let word = |bytes: &[u8; 8]| u64::from_be_bytes(*bytes);
    match above.last_chunk().zip(time.last_chunk()) {
        Some(last) => {
            let pairs = above.as_chunks().0.iter().zip(time.as_chunks().0);
            (pairs.chain([last])).for_each(|(above, time)| compare(word(above), word(time)));
        }
        None => {
            (above.iter().zip(time)).for_each(|(&above, &time)| compare(above.into(), time.into()))
        }
    }
    !has_other_marks && order.is_le() && its_end.iter().eq(end)
}
