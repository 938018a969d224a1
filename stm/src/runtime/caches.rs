//! Which simulated workers have a line of the state in their caches.

use super::Cost;

/// One MiB in lines of 64 bytes: a core's own cache.
const LINES: usize = 1 << 14;

/// One direct-mapped table for all workers, who mostly use the same state.
pub(super) struct Caches(Vec<Line>);

#[derive(Clone, Copy, Default)]
struct Line {
    number: u64,
    /// A bit for each worker, modulo 64. None if the place was never used.
    holders: u64,
}

impl Caches {
    pub(super) fn new() -> Self {
        Self(vec![Line::default(); LINES])
    }

    /// Notes an access, and says what the worker waits for. A store waits for nothing, and a state
    /// that fits is in the caches from its loading.
    pub(super) fn access(&mut self, number: u64, worker: usize, write: bool) -> Option<Cost> {
        let (line, me) = (&mut self.0[number as usize % LINES], 1 << (worker % 64));
        let wait = match *line {
            Line { holders: 0, .. } => None,
            Line { number: other, .. } if other != number => Some(Cost::Miss),
            Line { holders, .. } => (holders & me == 0).then_some(Cost::HandOver),
        };
        let kept = if write || line.number != number {
            0
        } else {
            line.holders
        };
        *line = Line {
            number,
            holders: kept | me,
        };
        wait.filter(|_| !write)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_waits_for_a_line_that_was_written_elsewhere_or_evicted() {
        let mut caches = Caches::new();
        assert_eq!(caches.access(5, 0, false), None);
        assert_eq!(caches.access(5, 1, true), None);
        assert_eq!(caches.access(5, 0, false), Some(Cost::HandOver));
        assert_eq!(caches.access(5, 0, false), None);
        assert_eq!(caches.access(5, 1, false), None);
        assert_eq!(caches.access(5 + LINES as u64, 0, false), Some(Cost::Miss));
        assert_eq!(caches.access(5, 1, false), Some(Cost::Miss));
    }
}
