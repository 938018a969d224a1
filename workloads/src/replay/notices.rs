//! What a user is told about a trace once it has been read. Every way of reading one tells this.

use std::time::Duration;

use super::Replayed;
use super::order::{Leader, Order};
use super::parser::Tally;
use crate::trace::{Layout, Message, Remedy, TimesSeen};

/// Something to know about a trace that was read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notice {
    /// Whether the trace may have been misread. Otherwise this counts rows that were left out or
    /// out of order.
    pub is_warning: bool,
    /// The place, the cause and the remedy.
    pub message: Message,
}

/// How a trace was read, as far as the wording depends on it.
pub(super) struct Circumstances<'a> {
    pub(super) layout: &'a Layout,
    pub(super) time_field: Option<usize>,
    pub(super) reordered: bool,
}

pub(super) fn notices(counts: &Replayed, tally: &Tally, how: &Circumstances<'_>) -> Vec<Notice> {
    let Replayed {
        title_rows,
        rows,
        skipped,
        ..
    } = counts;
    let file = how.layout.file();
    let mut warnings = tally.findings.doubts(how.layout);
    warnings.extend((*rows == 0).then(|| format!("{file} has no data rows").into()));
    warnings.extend(doubt_of_times(tally, how));
    if tally.order.runs_newest_first() {
        warnings.push(format!(
            "{file} runs newest first: reverse the order of its rows, as `awk 1 | tac` does, with any header left on top; sorting them by time would leave rows of equal time backwards"
        ).into());
    }
    let titles =
        (*title_rows > 0).then(|| format!("rows above the header, ignored: {title_rows}").into());
    let skips = (counts.first_skipped.as_ref()).map(|first| {
        Message::from(format!("skipped {skipped} of {rows} rows; the first is ")) + first.placed()
    });
    let tallies = [titles, skips, disorder(counts, &tally.order, how.reordered)];
    let notice = |is_warning| {
        move |message| Notice {
            is_warning,
            message,
        }
    };
    (warnings.into_iter().map(notice(true)))
        .chain(tallies.into_iter().flatten().map(notice(false)))
        .collect()
}

fn doubt_of_times(tally: &Tally, how: &Circumstances<'_>) -> Option<Message> {
    let span = tally.order.span?;
    how.layout.doubt_of_times(&TimesSeen {
        field: how.time_field?,
        samples: &tally.samples,
        earliest: span.earliest,
        latest: span.latest.time,
        longest_lag_ns: tally.order.longest_lag_ns,
    })
}

fn disorder(counts: &Replayed, order: &Order, reordered: bool) -> Option<Message> {
    let Replayed {
        rows,
        late,
        out_of_order,
        ..
    } = counts;
    let blame = |leader: Leader, behind: u64| {
        let Leader { row, time, .. } = leader;
        (behind > 0).then(|| {
            format!("event {row} moved time forward to {time}, ahead of {behind} of them").into()
        })
    };
    // Waiting that long would hide a wrong time, and not mend it.
    let caution = match order.longest_lag_ns > Duration::from_secs(12 * 3600).as_nanos() {
        true => "if a time is wrong or in another unit, mend its row; otherwise ",
        false => "",
    };
    let reorder = Message::from(caution) + Remedy::Reorder(rounded_up(order.longest_lag_ns));
    let parts: [Option<Message>; 4] = if *late > 0 {
        [
            Some(format!("{late} of {rows} rows came late and were left out").into()),
            order
                .first_late
                .map(|first| format!("the first is event {first}").into()),
            order
                .furthest_ahead
                .and_then(|leader| blame(leader, leader.late)),
            (*out_of_order > 0).then(|| reorder + " would wait for them all"),
        ]
    } else if *out_of_order > 0 && !reordered {
        let chief = order
            .furthest_ahead
            .filter(|leader| 2 * leader.out_of_order >= *out_of_order);
        [
            Some(format!("{out_of_order} of {rows} rows are out of time order, and took effect in file order").into()),
            None,
            chief.and_then(|leader| blame(leader, leader.out_of_order)),
            Some(reorder + " would sort them"),
        ]
    } else {
        return None;
    };
    Some(Message::joined(parts.into_iter().flatten(), "; "))
}

/// To a whole number of the largest unit that it reaches twice over.
fn rounded_up(nanos: u128) -> Option<Duration> {
    const SECOND: u128 = 1_000_000_000;
    let units = [
        86_400 * SECOND,
        3_600 * SECOND,
        60 * SECOND,
        SECOND,
        1_000_000,
        1_000,
    ];
    let unit = units
        .into_iter()
        .find(|unit| nanos >= 2 * unit)
        .unwrap_or(1);
    (nanos.next_multiple_of(unit).try_into().ok()).map(Duration::from_nanos)
}
