//! Adds up the time that workers spend in each kind of span, without slowing them.
//!
//! Reading the clock takes as long as a cheap event, so a real thread times a random one in
//! `stride` of its spans and counts it `stride` times. Waits are too uneven for that, but a waiter
//! reads the clock anyway: what it sees is added exactly, and only the rest of a wait is sampled.
//! Simulated workers that take turns time every span.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::activity::{Activity, skip_next};
use super::shares::{Profile, Times};
use super::{is_simulated, now, simulator, timeline};
use crate::hash::mix;
use crate::sync::MODEL_CHECKED;

/// Timing a span costs about 100 ns, so this makes it a quarter of one per cent.
const SAMPLE_INTERVAL_NS: u64 = 40_000;
const LONGEST_STRIDE: u64 = 1024;

/// The profiles of real runs that are under way in this process.
static UNDER_WAY: Mutex<Vec<Arc<Profiler>>> = Mutex::new(Vec::new());
/// Their number, so that threads outside any profile share no lock. Relaxed: the lock decides.
static UNDER_WAY_COUNT: AtomicUsize = AtomicUsize::new(0);

fn change_under_way(change: impl FnOnce(&mut Vec<Arc<Profiler>>)) {
    let mut profilers = UNDER_WAY.lock();
    change(&mut profilers);
    UNDER_WAY_COUNT.store(profilers.len(), Relaxed);
}

thread_local! {
    static SAMPLER: RefCell<Option<Sampler>> = const { RefCell::new(None) };
    /// All the waiting that this thread has timed.
    static WAITED_NS: Cell<u64> = const { Cell::new(0) };
}

pub(super) struct Profiler {
    /// What two readings of the clock add to the time between them.
    clock_ns: u64,
    /// `None` once the run is over.
    threads: Mutex<Option<Vec<Arc<Mutex<Times>>>>>,
}

/// One thread's part in a profile. In a simulation it serves all workers.
struct Sampler {
    profiler: Arc<Profiler>,
    times: Arc<Mutex<Times>>,
    /// The spans being timed, innermost last, for each simulated worker or for the one thread.
    open: Vec<Vec<TimedSpan>>,
    stride: u64,
    to_skip: u64,
    last_sample_ns: u64,
    random: u64,
    /// How much of [`WAITED_NS`] is in `times`.
    counted_wait_ns: u64,
    /// For a thread that the runtime did not start, how far its presence has been counted.
    stray_until_ns: Option<u64>,
}

struct TimedSpan {
    /// How many spans it stands for; 0 if it is timed only to be taken out of the one around it.
    weight: u64,
    waited_before_ns: u64,
    nested_ns: u64,
    interrupted: bool,
}

impl Sampler {
    fn join(profiler: Arc<Profiler>) -> Option<Self> {
        let times = Arc::default();
        profiler.threads.lock().as_mut()?.push(Arc::clone(&times));
        Some(Self {
            profiler,
            times,
            open: Vec::new(),
            stride: 1,
            to_skip: 0,
            last_sample_ns: now(),
            random: now(),
            counted_wait_ns: WAITED_NS.get(),
            stray_until_ns: None,
        })
    }

    /// An executor may start threads by other means. With one run under way they can only be its.
    fn adopt_stray() -> Option<Self> {
        if is_simulated() || UNDER_WAY_COUNT.load(Relaxed) != 1 {
            return None;
        }
        let only = match &UNDER_WAY.lock()[..] {
            [only] => Arc::clone(only),
            _ => return None,
        };
        let mut sampler = Self::join(only)?;
        sampler.stray_until_ns = Some(now());
        sampler.times.lock().stray = true;
        Some(sampler)
    }

    fn open_spans(&mut self) -> &mut Vec<TimedSpan> {
        let worker = match is_simulated() {
            true => simulator::current_worker(),
            false => 0,
        };
        if self.open.len() <= worker {
            self.open.resize_with(worker + 1, Vec::new);
        }
        &mut self.open[worker]
    }

    fn open_span(&mut self) {
        let weight = match self.to_skip.checked_sub(1) {
            Some(left) => {
                self.to_skip = left;
                0
            }
            None => self.take_sample(),
        };
        self.open_spans().push(TimedSpan {
            weight,
            waited_before_ns: WAITED_NS.get(),
            nested_ns: 0,
            interrupted: false,
        });
    }

    /// Returns this sample's weight, and draws the gap to the next. A fixed gap could fall in
    /// step with a cycle of spans, and miss one kind altogether.
    fn take_sample(&mut self) -> u64 {
        let weight = self.stride;
        self.random = mix(self.random);
        if simulator::interleaves() || timeline::is_recording() {
            self.stride = 1;
        } else {
            let now_ns = now();
            let elapsed_ns = now_ns - std::mem::replace(&mut self.last_sample_ns, now_ns);
            let fitting = (weight * SAMPLE_INTERVAL_NS / elapsed_ns.max(1)).min(2 * weight);
            self.stride = (weight + fitting).div_ceil(2).clamp(1, LONGEST_STRIDE);
            self.to_skip = self.random % (2 * self.stride - 1);
        }
        weight
    }

    fn close_span(&mut self, activity: Activity, start_ns: u64, end_ns: u64) {
        let clock_ns = self.profiler.clock_ns;
        let open = self.open_spans();
        let Some(timed) = open.pop() else {
            return;
        };
        let waited_ns = WAITED_NS.get() - timed.waited_before_ns;
        let inside_ns = (end_ns - start_ns).saturating_sub(waited_ns);
        match open.last_mut() {
            Some(outer) => outer.nested_ns += inside_ns + 2 * clock_ns,
            None => skip_next(std::mem::take(&mut self.to_skip) as u32),
        }
        let activity = match timed.interrupted {
            true => Activity::Abort,
            false => activity,
        };
        let own_ns = inside_ns.saturating_sub(timed.nested_ns + clock_ns);
        let present_ns = (self.stray_until_ns.as_mut())
            .map_or(0, |until_ns| end_ns - std::mem::replace(until_ns, end_ns));
        self.count(|times| {
            times.add(activity, own_ns * timed.weight);
            times.present_ns += present_ns;
        });
    }

    fn count(&mut self, change: impl FnOnce(&mut Times)) {
        let waited_ns = WAITED_NS.get();
        let mut times = self.times.lock();
        times.timed_wait_ns += waited_ns - std::mem::replace(&mut self.counted_wait_ns, waited_ns);
        change(&mut times);
    }
}

fn with_sampler(act: impl FnOnce(&mut Sampler)) {
    SAMPLER.with_borrow_mut(|sampler| sampler.as_mut().map(act));
}

/// Returns whether the span is being timed, in which case [`close_span`] must follow.
pub(super) fn open_span() -> bool {
    SAMPLER.with_borrow_mut(|sampler| {
        let is_left_over = |sampler: &mut Sampler| {
            sampler.stray_until_ns.is_some()
                && (is_simulated() || sampler.profiler.threads.lock().is_none())
        };
        sampler.take_if(is_left_over);
        if sampler.is_none() {
            *sampler = Sampler::adopt_stray();
        }
        sampler.as_mut().map(Sampler::open_span).is_some()
    })
}

pub(super) fn close_span(activity: Activity, start_ns: u64, end_ns: u64) {
    with_sampler(|sampler| sampler.close_span(activity, start_ns, end_ns));
}

/// Counts the running execution's time as thrown away. Its effort would not tell: it has mostly
/// done no work yet, and unwinding takes long.
pub(crate) fn note_interruption() {
    with_sampler(|sampler| {
        if let Some(execution) = sampler.open_spans().last_mut() {
            execution.interrupted = true;
        }
    });
}

/// Counts a stretch of a real wait, which the waiter has timed itself.
#[inline]
pub(super) fn add_wait(waited_ns: u64) {
    WAITED_NS.set(WAITED_NS.get() + waited_ns);
}

/// Runs a call that puts a real thread to sleep, and counts its time as waiting.
pub(super) fn blocked<R>(sleep: impl FnOnce() -> R) -> R {
    if MODEL_CHECKED {
        return sleep();
    }
    let start_ns = now();
    let result = sleep();
    add_wait(now() - start_ns);
    result
}

/// Runs a simulated wait. A worker whose spans are sampled counts it as a real one does.
pub(super) fn simulated_wait(wait: impl FnOnce()) {
    match simulator::interleaves() {
        true => wait(),
        false => blocked(wait),
    }
}

/// Runs `body`, and counts its time as a worker's.
pub(super) fn present<R>(body: impl FnOnce() -> R) -> R {
    let start_ns = now();
    let result = body();
    with_sampler(|sampler| sampler.count(|times| times.present_ns += now() - start_ns));
    result
}

/// Runs simulated workers, the first of which takes the caller's place meanwhile.
pub(super) fn standing_aside<R>(team: impl FnOnce() -> R) -> R {
    let start_ns = now();
    let result = team();
    with_sampler(|sampler| {
        let absent_ns = now() - start_ns;
        if let Some(outer) = sampler.open_spans().last_mut() {
            outer.nested_ns += absent_ns;
        }
        sampler.count(|times| times.absent_ns += absent_ns);
    });
    result
}

/// The profile that this thread is part of, for the threads that it starts.
pub(super) fn profiler() -> Option<Arc<Profiler>> {
    SAMPLER.with_borrow(|sampler| Some(Arc::clone(&sampler.as_ref()?.profiler)))
}

/// Runs `body` with this thread as a worker of `profiler`.
pub(super) fn within<R>(profiler: Option<Arc<Profiler>>, body: impl FnOnce() -> R) -> R {
    struct Restore(Option<Sampler>);
    impl Drop for Restore {
        fn drop(&mut self) {
            SAMPLER.set(self.0.take());
        }
    }
    let Some(profiler) = profiler else {
        return body();
    };
    let _restore = Restore(SAMPLER.replace(Sampler::join(profiler)));
    skip_next(0);
    present(body)
}

fn clock_ns() -> u64 {
    let mut gaps = [0; 9].map(|_| {
        let before = now();
        now() - before
    });
    gaps.sort_unstable();
    gaps[gaps.len() / 2]
}

/// Runs `body`, and finds where the time of its workers went. To profile a simulation, call this
/// inside it.
///
/// ```
/// use inorder_stm::runtime::{Activity, Costs, profile, run_workers, simulate, span};
/// use inorder_stm::{Report, Work};
///
/// let (_, profile) = simulate(Costs::default(), 1, || profile(|| {
///     run_workers(2, || (), |_| {
///         let _span = span(Activity::Run, || None);
///         Ok(Work::from_steps(10_000_000).run(0))
///     })
/// }));
/// // Two of four workers had anything to do.
/// assert!((profile.shares(4, &Report::default()).useful - 0.5).abs() < 0.01);
/// ```
pub fn profile<R>(body: impl FnOnce() -> R) -> (R, Profile) {
    struct UnderWay(Arc<Profiler>);
    impl Drop for UnderWay {
        fn drop(&mut self) {
            change_under_way(|all| all.retain(|other| !Arc::ptr_eq(other, &self.0)));
            *self.0.threads.lock() = None;
        }
    }
    let run = UnderWay(Arc::new(Profiler {
        clock_ns: if is_simulated() { 0 } else { clock_ns() },
        threads: Mutex::new(Some(Vec::new())),
    }));
    let start_ns = now();
    let result = within(Some(Arc::clone(&run.0)), || {
        // Only now, so that the caller is the profile's first thread.
        if !is_simulated() {
            change_under_way(|all| all.push(Arc::clone(&run.0)));
        }
        body()
    });
    let elapsed_ns = now() - start_ns;
    let threads = run.0.threads.lock().take().unwrap_or_default();
    let threads = threads.iter().map(|times| *times.lock()).collect();
    (result, Profile::new(elapsed_ns, threads))
}
