//! Times *slices*: the real code that a simulated worker runs between two calls of the runtime.

use std::cell::Cell;
use std::panic::Location;
use std::time::{Duration, Instant};

use super::{caches, simulator};

/// A stretch as long as this may hold a spell in which the host ran something else.
const SUSPECT: Duration = Duration::from_micros(30);

/// Timing a slice costs so many times what it does in a tight loop, where the simulator's work between
/// slices has left the processor's predictions wrong. Both were chosen on `transfers` alone.
const AMONG_OTHERS: f64 = 1.1;
const AFTER_A_SWITCH: f64 = 1.4;

/// Where a slice starts or ends. Slices between the same two sites are of one *kind*.
#[derive(Clone, Copy)]
pub(super) struct Site(u32);

impl Site {
    pub(super) const CLOCK: Self = Self(0);
    pub(super) const WORK: Self = Self(1);
    pub(super) const WAIT: Self = Self(2);
    pub(super) const TEAM: Self = Self(3);
    pub(super) const SPAN: Self = Self(4);

    /// Made of what is the same in every build.
    pub(super) fn of(caller: &Location<'_>) -> Self {
        Self(caller.line() << 16 | caller.column() << 8)
    }

    /// Another site that belongs to this one.
    pub(super) fn and(self, number: u32) -> Self {
        Self(self.0 + number)
    }
}

thread_local! {
    /// Where and when the running slice began. There is none while the simulator itself runs.
    static RUNNING: Cell<Option<(Site, Instant)>> = const { Cell::new(None) };
}

/// Keeps what the simulator does off every worker's clock, until it is dropped.
#[must_use]
pub(super) struct Paused(Option<Site>);

impl Drop for Paused {
    #[inline]
    fn drop(&mut self) {
        if let Some(site) = self.0 {
            start_slice(site);
        }
    }
}

#[inline(never)]
pub(super) fn start_slice(site: Site) {
    RUNNING.set(Some((site, Instant::now())));
}

pub(super) fn drop_slice() {
    RUNNING.set(None);
}

/// Ends the running slice, if there is one, and charges it to its worker.
#[inline(never)]
pub(super) fn pause(site: Site) -> Paused {
    let Some((from, start)) = RUNNING.take() else {
        return Paused(None);
    };
    let end = Instant::now();
    simulator::end_slice(u64::from(from.0) << 32 | u64::from(site.0), start, end);
    Paused(Some(site))
}

/// Takes off a slice's time what its worker did not spend.
pub(super) struct Stopwatch {
    /// What an empty slice takes, and a note of what it touches.
    slice_ns: f64,
    note_ns: f64,
    latest_end: Instant,
    /// A moment, and this thread's processor time then.
    checked: (Instant, Duration),
    began: Instant,
    lost: Duration,
}

impl Stopwatch {
    pub(super) fn new() -> Self {
        const NOTES: u32 = 64;
        let slice_ns = usual_ns(|| ());
        caches::watch_memory(true);
        let noting_ns = usual_ns(|| (0..NOTES).for_each(|any| caches::note_line(&any, true)));
        caches::watch_memory(false);
        let now = Instant::now();
        Self {
            slice_ns,
            note_ns: (noting_ns - slice_ns) / f64::from(NOTES),
            latest_end: now,
            checked: (now, processor_time().unwrap_or_default()),
            began: now,
            lost: Duration::ZERO,
        }
    }

    /// It may be negative, as the clock's steps are coarser than the shortest slices.
    pub(super) fn own_ns(&mut self, start: Instant, end: Instant, was_resumed: bool) -> f64 {
        let mut taken = end - start;
        let paused = start - std::mem::replace(&mut self.latest_end, end);
        if taken.max(paused) > SUSPECT
            && let Some(used) = processor_time()
        {
            let (since, used_then) = std::mem::replace(&mut self.checked, (end, used));
            let lost = (end - since).saturating_sub(used - used_then);
            self.lost += lost;
            taken = taken.saturating_sub(lost.saturating_sub(paused));
        }
        let overheads = match (caches::watches_memory(), was_resumed) {
            (false, _) => 1.0,
            (true, false) => AMONG_OTHERS,
            (true, true) => AFTER_A_SWITCH,
        };
        taken.as_nanos() as f64
            - overheads * self.slice_ns
            - self.note_ns * caches::count_notes() as f64
    }

    /// The share of the time so far in which this thread did not run.
    pub(super) fn lost_share(&self) -> f64 {
        self.lost.div_duration_f64(self.began.elapsed())
    }
}

/// The mean time of a slice that runs `body`, without those that were interrupted.
fn usual_ns(body: impl Fn()) -> f64 {
    let mut times = [Duration::ZERO; 512].map(|_| {
        start_slice(Site::CLOCK);
        body();
        let taken = RUNNING.take().map(|(_, start)| start.elapsed());
        caches::drop_notes();
        taken.unwrap_or_default()
    });
    times.sort_unstable();
    let kept = &times[..times.len() * 15 / 16];
    kept.iter().sum::<Duration>().as_nanos() as f64 / kept.len() as f64
}

#[cfg(unix)]
fn processor_time() -> Option<Duration> {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    time.try_into().ok()
}

#[cfg(not(unix))]
fn processor_time() -> Option<Duration> {
    None
}
