//! An operator whose events are little programs, so that random events make a random operator.

use std::hash::{Hash, Hasher};

use inorder_stm::{Array, Context, Hints, Map, Operator, Queues, Reject, Schema, Work};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Table {
    Words,
    Signed,
    Floats,
    Pairs,
    Named,
    Lists,
    Queues,
}

impl Table {
    pub(super) const ALL: [Self; 7] = [
        Self::Words,
        Self::Signed,
        Self::Floats,
        Self::Pairs,
        Self::Named,
        Self::Lists,
        Self::Queues,
    ];
}

/// A key, or one of two that the values read so far choose between.
#[derive(Clone, Copy, Debug)]
pub(super) struct At(pub(super) Table, pub(super) [usize; 2]);

/// Each step reads or changes an accumulator, which starts at the event's number.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Get(At),
    Put(At),
    Remove(At),
    Add(At, i64),
    /// A write that the hints leave out.
    Sneak(At),
    SkipNextOneIn(u64),
    RejectOneIn(u64),
    Emit,
    Draw,
    /// Works and offers the core, so that events overlap even where there is only one.
    Dawdle,
    Panic,
}

/// Pairs of these keys share a hash, which no executor may mistake for being equal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Colliding(usize);

impl Hash for Colliding {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.0 / 2).hash(hasher);
    }
}

pub(super) struct Interpreter {
    words: Array<u64>,
    signed: Array<i64>,
    floats: Array<f64>,
    pairs: Array<(u8, u64)>,
    named: Map<String, u64>,
    lists: Map<Colliding, Vec<u64>>,
    queues: Queues<usize, u64>,
    hinted: bool,
}

fn stir(accumulator: u64, value: u64) -> u64 {
    (accumulator ^ value)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15)
        .rotate_left(23)
        ^ 1
}

impl Interpreter {
    pub(super) fn new(schema: &mut Schema, keys: usize, hinted: bool) -> Self {
        Self {
            words: schema.array("words", keys, 1),
            signed: schema.array("signed", keys, 0),
            floats: schema.array("floats", keys, 0.0),
            pairs: schema.array("pairs", keys, (0, 0)),
            named: schema.map("named"),
            lists: schema.map("lists"),
            queues: Queues::new(schema, "queues"),
            hinted,
        }
    }

    fn get(&self, cx: &mut impl Context<u64>, table: Table, key: usize) -> u64 {
        match table {
            Table::Words => *self.words.get(cx, key),
            Table::Signed => self.signed.get(cx, key).cast_unsigned(),
            Table::Floats => self.floats.get(cx, key).to_bits(),
            Table::Pairs => self.pairs.get(cx, key).1,
            Table::Named => self
                .named
                .get(cx, &key.to_string())
                .map_or(7, |value| *value),
            Table::Lists => (self.lists.get(cx, &Colliding(key)))
                .map_or(7, |list| list.iter().copied().fold(0, stir)),
            Table::Queues => self.queues.front(cx, &key).map_or(7, |value| *value),
        }
    }

    fn put(&self, cx: &mut impl Context<u64>, table: Table, key: usize, value: u64) {
        match table {
            Table::Words => self.words.put(cx, key, value),
            // Few values, so that a cell often comes back to one that it had.
            Table::Signed => self.signed.put(cx, key, value as i64 % 3),
            Table::Floats => self
                .floats
                .put(cx, key, [0.0, -0.0, f64::NAN][value as usize % 3]),
            Table::Pairs => self.pairs.put(cx, key, (1, value)),
            Table::Named => self.named.put(cx, &key.to_string(), value),
            Table::Lists => (self.lists).put(cx, &Colliding(key), vec![value; value as usize % 4]),
            Table::Queues if self.queues.len(cx, &key) < 4 => {
                self.queues.push_back(cx, &key, value)
            }
            Table::Queues => drop(self.queues.pop_back(cx, &key)),
        }
    }

    fn remove(&self, cx: &mut impl Context<u64>, table: Table, key: usize) {
        match table {
            Table::Words => self.words.remove(cx, key),
            Table::Signed => self.signed.remove(cx, key),
            Table::Floats => self.floats.remove(cx, key),
            Table::Pairs => self.pairs.remove(cx, key),
            Table::Named => self.named.remove(cx, &key.to_string()),
            Table::Lists => self.lists.remove(cx, &Colliding(key)),
            Table::Queues => drop(self.queues.pop_front(cx, &key)),
        }
    }

    fn add(&self, cx: &mut impl Context<u64>, table: Table, key: usize, amount: i64) {
        match table {
            Table::Words => self.words.add(cx, key, amount),
            Table::Signed => self.signed.add(cx, key, amount),
            Table::Named => self.named.add(cx, &key.to_string(), amount),
            _ => self.put(cx, table, key, amount.cast_unsigned()),
        }
    }

    fn hint(&self, hints: &mut Hints, table: Table, key: usize, writes: bool) {
        macro_rules! hint {
            ($table:expr, $key:expr) => {
                match writes {
                    true => $table.hint_write(hints, $key),
                    false => $table.hint_read(hints, $key),
                }
            };
        }
        match table {
            Table::Words => hint!(self.words, key),
            Table::Signed => hint!(self.signed, key),
            Table::Floats => hint!(self.floats, key),
            Table::Pairs => hint!(self.pairs, key),
            Table::Named => hint!(self.named, &key.to_string()),
            Table::Lists => hint!(self.lists, &Colliding(key)),
            Table::Queues => self.queues.hint_write(hints, &key),
        }
    }
}

impl Operator for Interpreter {
    type Event = Vec<Step>;
    type Output = u64;

    fn process(&self, script: &Vec<Step>, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let mut value = cx.event();
        let mut steps = script.iter();
        while let Some(&step) = steps.next() {
            let pick = |keys: [usize; 2]| keys[(value >> 9) as usize % 2];
            match step {
                Step::Get(At(table, keys)) => value = stir(value, self.get(cx, table, pick(keys))),
                Step::Put(At(table, keys)) | Step::Sneak(At(table, keys)) => {
                    self.put(cx, table, pick(keys), value);
                }
                Step::Remove(At(table, keys)) => self.remove(cx, table, pick(keys)),
                Step::Add(At(table, keys), amount) => self.add(cx, table, pick(keys), amount),
                Step::SkipNextOneIn(odds) if value.is_multiple_of(odds) => drop(steps.next()),
                Step::RejectOneIn(odds) if value.is_multiple_of(odds) => return Err(Reject),
                Step::SkipNextOneIn(_) | Step::RejectOneIn(_) => {}
                Step::Emit => cx.emit(value),
                Step::Draw => value = stir(value, cx.random() ^ cx.clock_ns()),
                Step::Dawdle => {
                    // Its result differs between real and simulated runs, so it is left unused.
                    cx.work(Work::from_steps(500), value);
                    if !inorder_stm::runtime::is_simulated() && value.is_multiple_of(16) {
                        std::thread::yield_now();
                    }
                }
                Step::Panic => panic!("as scripted"),
            }
        }
        Ok(())
    }

    fn hints(&self, script: &Vec<Step>, hints: &mut Hints) -> bool {
        for step in script {
            let (At(table, keys), writes) = match *step {
                Step::Get(at) => (at, false),
                Step::Put(at) | Step::Remove(at) | Step::Add(at, _) => (at, true),
                _ => continue,
            };
            (keys.into_iter()).for_each(|key| self.hint(hints, table, key, writes));
        }
        self.hinted
    }

    fn finish(&self, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let last = self.get(cx, Table::Words, 0);
        cx.emit(last);
        Ok(())
    }
}
