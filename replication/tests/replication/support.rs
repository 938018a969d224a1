use std::ops::Range;

use inorder_executors::{Executor, Setup, built_in};
use inorder_stm::params::Params;
use inorder_stm::stream::{Batch, Delivery, Emitted, Notice, Pull, Request, Sink, Source, Stamp};
use inorder_stm::{BoxError, Report, runtime};
use rand::RngExt;

use crate::storms::{Rng, pick, storms};

pub const STORM_NS: u64 = 150_000_000;
/// After the storm a run must end within this long.
pub const HEALING_NS: u64 = 1_000_000_000;

pub fn configured(name: &str, threads: usize, settings: &str) -> (Box<dyn Executor>, Setup) {
    let executor = built_in(name).unwrap();
    let setup = settings_of(&*executor, threads, settings);
    (executor, setup)
}

/// `settings` is like `crashes=1 speculate=false`.
pub fn settings_of(executor: &dyn Executor, threads: usize, settings: &str) -> Setup {
    let mut params = Params::new(executor.params());
    for (name, value) in settings
        .split_whitespace()
        .map(|setting| setting.split_once('=').unwrap())
    {
        params.set(name, value).unwrap();
    }
    Setup::new(threads, params)
}

/// Like [`storms`], for an executor. `run` gets the storm's settings.
pub fn executor_storms(usual: u64, expected: &[&str], run: impl Fn(&mut Rng, &str) -> Report) {
    storms(usual, expected, |seed, rng| {
        let (speculate, detection) = (rng.random_ratio(3, 4), pick(rng, &["0", "1ms", "10ms"]));
        let storm = format!(
            "storm={STORM_NS}ns fault_seed={seed} speculate={speculate} detection={detection}"
        );
        let report = run(rng, &storm);
        assert!(
            runtime::now() < STORM_NS + HEALING_NS,
            "no progress after healing"
        );
        report.counters.into_iter().collect()
    });
}

/// So that no pass is vacuous.
pub fn assert_happened(report: &Report, counters: &[&str]) {
    for counter in counters {
        assert!(report.counters[counter] > 0, "no {counter}");
    }
}

/// A sink that keeps the final outputs, and those that were announced and not revoked.
pub struct Watcher<T> {
    pub outputs: Vec<Emitted<T>>,
    pub foreseen: Vec<Emitted<T>>,
    pub first_at_ns: Option<u64>,
}

impl<T> Watcher<T> {
    pub fn new() -> Self {
        Self {
            outputs: Vec::new(),
            foreseen: Vec::new(),
            first_at_ns: None,
        }
    }
}

impl<T: Clone + Send> Sink<T> for Watcher<T> {
    fn deliver(&mut self, delivery: Delivery<'_, T>) -> Result<(), BoxError> {
        self.first_at_ns.get_or_insert_with(runtime::now);
        self.outputs.deliver(delivery)
    }

    fn foresee(&mut self, notice: Notice<'_, Emitted<T>>) {
        match notice {
            Notice::Speculative(outputs) => self.foreseen.extend_from_slice(outputs),
            Notice::Revoked(count) => self.foreseen.truncate(self.foreseen.len() - count),
            _ => unreachable!(),
        }
    }
}

/// Gives one event in each gap. An event's clock is its number.
pub struct Paced<'a, E> {
    events: &'a [E],
    gap_ns: u64,
    next: usize,
    start_ns: Option<u64>,
}

pub fn paced<E>(events: &[E], gap_ns: u64) -> Paced<'_, E> {
    Paced {
        events,
        gap_ns,
        next: 0,
        start_ns: None,
    }
}

pub struct Part<'a, E>(&'a [E], Range<usize>);

impl<E> Default for Part<'_, E> {
    fn default() -> Self {
        Self(&[], 0..0)
    }
}

impl<E: Send + Sync> Batch<E> for Part<'_, E> {
    fn events(&self) -> &[E] {
        &self.0[self.1.clone()]
    }

    fn stamp(&self, index: usize) -> Stamp {
        let event = (self.1.start + index) as u64;
        Stamp::new(event, event)
    }
}

impl<'a, E: Send + Sync> Source<E> for Paced<'a, E> {
    type Batch = Part<'a, E>;

    fn pull(&mut self, batch: &mut Part<'a, E>, request: Request) -> Result<Pull, BoxError> {
        if self.next == self.events.len() {
            return Ok(Pull::End);
        }
        let start_ns = *self.start_ns.get_or_insert_with(runtime::now);
        runtime::sleep_until(start_ns + self.next as u64 * self.gap_ns);
        let due = (runtime::now() - start_ns)
            .checked_div(self.gap_ns)
            .map_or(usize::MAX, |gaps| gaps as usize + 1);
        *batch = Part(
            self.events,
            self.next..due.min(self.next + request.max).min(self.events.len()),
        );
        self.next = batch.1.end;
        Ok(Pull::Ready)
    }
}
