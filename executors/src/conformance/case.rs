//! A random operator and stream, from a seed.

use inorder_stm::stream::{Batch, Pull, Request, Source, Stamp};
use inorder_stm::{BoxError, Schema, runtime};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::script::{At, Interpreter, Step, TableKind};

/// One random test: an operator with state-dependent keys and branches, updates in place, ranges,
/// removes, adds that overflow, rejections, and several tables and outputs; and a stream for it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Case {
    /// Decides the operator and the stream, and the schedule too if simulated.
    pub seed: u64,
    /// The stream's length.
    pub events: usize,
    /// The executor's thread count.
    pub threads: usize,
    /// Whether to run in the simulator.
    pub simulated: bool,
}

impl Case {
    /// A case on real threads.
    pub fn new(seed: u64, events: usize, threads: usize) -> Self {
        Self {
            seed,
            events,
            threads,
            simulated: false,
        }
    }

    /// The same case in the simulator, or not.
    #[must_use]
    pub fn simulated(self, simulated: bool) -> Self {
        Self { simulated, ..self }
    }

    pub(super) fn build(self) -> (Schema, Interpreter, Vec<Vec<Step>>) {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(self.seed);
        let keys = *[1, 2, 5, 30, 300].choose(&mut rng).expect("not empty");
        let table_count = rng.random_range(1..=TableKind::ALL.len());
        let tables: Vec<_> = TableKind::ALL
            .sample(&mut rng, table_count)
            .copied()
            .collect();
        let (one_key_each, hinted) = (rng.random_ratio(1, 3), rng.random_ratio(7, 8));
        let longest = rng.random_range(3..=14);
        let mut script = |_| {
            let at = |rng: &mut Xoshiro256PlusPlus| {
                let table = *tables.choose(rng).expect("not empty");
                At(
                    table,
                    [rng.random_range(0..keys), rng.random_range(0..keys)],
                )
            };
            let At(table, [key, _]) = at(&mut rng);
            let mut steps = Vec::new();
            for _ in 0..rng.random_range(0..=longest) {
                let at = if one_key_each {
                    At(table, [key; 2])
                } else {
                    at(&mut rng)
                };
                steps.push(random_step(&mut rng, at));
            }
            steps.push(Step::Emit);
            steps
        };
        let mut events: Vec<_> = (0..self.events).map(&mut script).collect();
        let mut schema = Schema::new();
        let operator = Interpreter::new(&mut schema, keys, hinted);
        match rng.random_ratio(1, 4) {
            true => (schema, operator.rejecting_first(&mut events), events),
            false => (schema, operator, events),
        }
    }
}

fn random_step(rng: &mut Xoshiro256PlusPlus, at: At) -> Step {
    match rng.random_range(0..20) {
        0..=4 => Step::Get(at),
        5..=6 => Step::Update(at),
        7..=9 => Step::Put(at),
        10 => Step::Remove(at),
        11..=13 => Step::Add(
            at,
            *[1, 1, 2, -1, i64::MAX, i64::MIN]
                .choose(rng)
                .expect("not empty"),
        ),
        14 => Step::SkipNextOneIn(2),
        15 => Step::RejectOneIn(4),
        16 => Step::Emit,
        17 => Step::Draw,
        _ => Step::Dawdle,
    }
}

/// Lets all simulated workers start before the first event. A few events would otherwise be over
/// by then, and never overlap.
const GATHERING_NS: u64 = 40_000;

/// Hands out events in a given order and under their own numbers. Like a live source, it gives
/// short batches, has nothing at times, and previews later events.
pub(super) struct Fitful<'a, E> {
    events: &'a [E],
    order: Vec<usize>,
    released: usize,
    previewed: usize,
    /// How many events come before it fails.
    fails_after: usize,
    opens_ns: Option<u64>,
    rng: Xoshiro256PlusPlus,
}

impl<'a, E> Fitful<'a, E> {
    pub(super) fn new(events: &'a [E], seed: u64) -> Self {
        Self {
            events,
            order: (0..events.len()).collect(),
            released: 0,
            previewed: 0,
            fails_after: usize::MAX,
            opens_ns: None,
            rng: Xoshiro256PlusPlus::seed_from_u64(!seed),
        }
    }

    pub(super) fn in_order(self, order: &[u64]) -> Self {
        let order = order.iter().map(|&number| number as usize).collect();
        Self { order, ..self }
    }

    pub(super) fn failing_after(self, fails_after: usize) -> Self {
        Self {
            fails_after,
            ..self
        }
    }
}

pub(super) struct Picked<E>(Vec<E>, Vec<usize>);

impl<E> Default for Picked<E> {
    fn default() -> Self {
        Self(Vec::new(), Vec::new())
    }
}

impl<E: Send + Sync> Batch<E> for Picked<E> {
    fn events(&self) -> &[E] {
        &self.0
    }

    fn stamp(&self, index: usize) -> Stamp {
        let event = self.1[index] as u64;
        Stamp::new(event, event * 1000)
    }
}

impl<E: Clone + Send + Sync> Source<E> for Fitful<'_, E> {
    type Batch = Picked<E>;

    fn pull(&mut self, batch: &mut Picked<E>, request: Request) -> Result<Pull, BoxError> {
        if runtime::is_simulated() && self.released == 0 {
            runtime::sleep_until(*self.opens_ns.get_or_insert(runtime::now() + GATHERING_NS));
        }
        let end = self.order.len().min(self.fails_after);
        if self.released == self.fails_after {
            return Err("the source broke".into());
        }
        let early = self.previewed.max(self.released + 1);
        let (pull, places) = match self.rng.random_range(0..16) {
            _ if self.released == end => return Ok(Pull::End),
            0 => return Ok(Pull::Idle),
            1 if request.previews && early < end => {
                self.previewed = early + 1;
                (Pull::Early, early..early + 1)
            }
            luck => {
                let count = if luck < 5 {
                    self.rng.random_range(0..=request.max)
                } else {
                    request.max
                };
                let first = self.released;
                self.released = end.min(first + count);
                (Pull::Ready, first..self.released)
            }
        };
        batch.1 = self.order[places].to_vec();
        batch.0 = batch.1.iter().map(|&at| self.events[at].clone()).collect();
        Ok(pull)
    }
}
