//! Lends generated events to an executor, on schedule.

use inorder_stm::stream::{Batch, MAX_WAIT, Pull, Request, Source, Stamp};
use inorder_stm::{BoxError, runtime};

use super::schedule::Schedule;

pub(super) struct Lender<'a, E> {
    events: &'a [E],
    due: &'a [u64],
    pacing: Option<&'a Schedule>,
    early: &'a [usize],
    next: usize,
    /// The events still to come, if not all in their own order.
    selected: Option<&'a [u64]>,
    /// The schedule starts at the first pull, so that starting threads is no event's latency.
    pub(super) origin_ns: Option<u64>,
}

pub(super) struct Lent<'a, E> {
    events: &'a [E],
    due: &'a [u64],
    first: usize,
}

impl<'a, E> Lender<'a, E> {
    pub(super) fn new(events: &'a [E], schedule: Option<&'a Schedule>) -> Self {
        Self {
            events,
            due: schedule.map_or(&[], |schedule| &schedule.due),
            pacing: schedule,
            early: schedule.map_or(&[], |schedule| &schedule.early),
            next: 0,
            selected: None,
            origin_ns: None,
        }
    }

    /// The same events and clocks, with no waiting.
    pub(super) fn unpaced(self) -> Self {
        Self {
            pacing: None,
            ..self
        }
    }

    /// Only the events of these numbers, in this order.
    pub(super) fn only(self, numbers: &'a [u64]) -> Self {
        Self {
            selected: Some(numbers),
            ..self.unpaced()
        }
    }

    fn lend(&self, batch: &mut Lent<'a, E>, first: usize, count: usize) {
        *batch = Lent {
            events: &self.events[first..first + count],
            due: self.due,
            first,
        };
    }

    fn release(&mut self, batch: &mut Lent<'a, E>, count: usize) -> Pull {
        self.lend(batch, self.next, count);
        self.next += count;
        Pull::Ready
    }

    fn pull_paced(
        &mut self,
        batch: &mut Lent<'a, E>,
        request: Request,
        schedule: &Schedule,
    ) -> Pull {
        let origin = *self.origin_ns.get_or_insert_with(runtime::now);
        let mut now = runtime::now().saturating_sub(origin);
        let give_up = now + MAX_WAIT.as_nanos() as u64;
        let waiting = &schedule.released[self.next..];
        while self.early.first().is_some_and(|&event| event < self.next) {
            self.early = &self.early[1..];
        }
        let preview = self.early.first().copied().filter(|_| request.previews);
        let preview_at = preview.map_or(u64::MAX, |event| schedule.due[event]);
        let wake = waiting[0].min(preview_at).min(give_up);
        if wake > now {
            runtime::sleep_until(origin + wake);
            now = runtime::now().saturating_sub(origin);
        }
        let ready = waiting
            .iter()
            .take(request.max)
            .take_while(|&&at| at <= now);
        match (ready.count(), preview) {
            (0, Some(event)) if preview_at <= now => {
                self.early = &self.early[1..];
                self.lend(batch, event, 1);
                Pull::Early
            }
            (0, _) => Pull::Idle,
            (count, _) => self.release(batch, count),
        }
    }
}

impl<'a, E: Send + Sync> Source<E> for Lender<'a, E> {
    type Batch = Lent<'a, E>;

    fn pull(&mut self, batch: &mut Self::Batch, request: Request) -> Result<Pull, BoxError> {
        if let Some(numbers) = self.selected {
            let Some(&first) = numbers.first() else {
                return Ok(Pull::End);
            };
            let in_a_row = numbers
                .iter()
                .zip(first..self.events.len() as u64)
                .take(request.max);
            let count = in_a_row
                .take_while(|(number, next)| *number == next)
                .count();
            if count == 0 {
                return Err(format!("there is no event {first}").into());
            }
            self.selected = Some(&numbers[count..]);
            self.lend(batch, first as usize, count);
            return Ok(Pull::Ready);
        }
        Ok(match (self.events.len() - self.next, self.pacing) {
            (0, _) => Pull::End,
            (_, Some(schedule)) => self.pull_paced(batch, request, schedule),
            (left, None) => self.release(batch, left.min(request.max)),
        })
    }
}

impl<E> Default for Lent<'_, E> {
    fn default() -> Self {
        Self {
            events: &[],
            due: &[],
            first: 0,
        }
    }
}

impl<E: Send + Sync> Batch<E> for Lent<'_, E> {
    #[inline]
    fn events(&self) -> &[E] {
        self.events
    }

    /// The clock is the intended arrival, which every run of an instance agrees on.
    #[inline]
    fn stamp(&self, index: usize) -> Stamp {
        let event = self.first + index;
        Stamp::new(event as u64, self.due.get(event).copied().unwrap_or(0))
    }

    fn latest_clock_ns(&self) -> u64 {
        (self.events().len().checked_sub(1)).map_or(0, |last| self.stamp(last).clock_ns)
    }
}
