//! How far a trace's times are from rising.

use crate::trace::Time;

#[derive(Default)]
pub(super) struct Order {
    /// Absent until a time was seen.
    pub(super) span: Option<Span>,
    /// Times below the latest before them.
    pub(super) out_of_order: u64,
    /// Those of them that are left out.
    pub(super) late: u64,
    pub(super) first_late: Option<u64>,
    /// The most that a time lay below the latest before it.
    pub(super) longest_lag_ns: u128,
    /// The event that made most others late, or else put most out of order.
    pub(super) furthest_ahead: Option<Leader>,
    /// Steps from one row's time to the next's.
    rises: u64,
    falls: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) first: Time,
    pub(super) earliest: Time,
    last: Time,
    pub(super) latest: Leader,
}

/// An event that moved time forward, and the rows that came behind it before another did.
#[derive(Clone, Copy)]
pub(super) struct Leader {
    pub(super) time: Time,
    pub(super) row: u64,
    pub(super) late: u64,
    pub(super) out_of_order: u64,
}

impl Order {
    /// Takes the next times in file order, each with its row. `is_late` gets one, and the latest.
    pub(super) fn extend(&mut self, times: &[(Time, u64)], is_late: &dyn Fn(Time, Time) -> bool) {
        let leader = |time, row| Leader {
            time,
            row,
            late: 0,
            out_of_order: 0,
        };
        let Some(&(first, row)) = times.first() else {
            return;
        };
        let mut span = self.span.unwrap_or(Span {
            first,
            earliest: first,
            last: first,
            latest: leader(first, row),
        });
        for &(time, row) in times {
            self.rises += u64::from(time > span.last);
            if time > span.latest.time {
                span.latest = leader(time, row);
            } else if time < span.latest.time {
                self.note_behind(time, row, is_late(time, span.latest.time), &mut span);
            }
            span.last = time;
        }
        self.span = Some(span);
    }

    fn note_behind(&mut self, time: Time, row: u64, late: bool, span: &mut Span) {
        self.falls += u64::from(time < span.last);
        self.out_of_order += 1;
        self.longest_lag_ns = self.longest_lag_ns.max(span.latest.time.nanos_after(time));
        span.earliest = span.earliest.min(time);
        span.latest.out_of_order += 1;
        if late {
            self.late += 1;
            self.first_late.get_or_insert(row);
            span.latest.late += 1;
        }
        let harm = |leader: Leader| (leader.late, leader.out_of_order);
        if self.furthest_ahead.map(harm) < Some(harm(span.latest)) {
            self.furthest_ahead = Some(span.latest);
        }
    }

    /// Shuffled times step down as often as up, and so don't count.
    pub(super) fn runs_newest_first(&self) -> bool {
        self.falls > 2 * self.rises && self.span.is_some_and(|span| span.last < span.first)
    }
}
