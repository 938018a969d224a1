//! YCSB as papers on transactions use it: one event reads or updates several rows of one table.

use std::time::Duration;

use inorder_stm::params::ParamError;
use inorder_stm::{Array, Context, Hints, Operator, Owner, Reject, Schema, Work};
use rand::{Rng, RngExt};
use rand_distr::Zipf;
use serde::{Deserialize, Serialize};

use super::{Generator, KeyLaw, MAX_RECORDS, NO_WORK, blend, skew};
use crate::{Instance, Plan};

inorder_stm::params! { PARAMS = [
    KEYS = integer("keys", "100000", 1..=MAX_RECORDS, "how many rows there are"),
    skew("0"),
    LAW = choice("law", &["zipf", "scrambled"], "a Zipf law over the rows, as papers on transactions use, or YCSB's own: one over 10^10 ranks, hashed onto the rows"),
    ROWS = integer("rows", "10", 1..=100, "different rows that an event touches, or all if there are fewer"),
    READ_SHARE = real("read_share", "0.8", 0.0..=1.0, "the share of those that it only reads"),
    UPDATE = choice("update", &["field", "row", "blind-field"], "an update reads the row and changes one field, overwrites the row unread, or overwrites one field"),
    FIELD_BYTES = integer("field_bytes", "8", 1..=1024, "the size of each of a row's 10 fields, rounded up to a multiple of 8"),
    NO_WORK,
] }

const FIELDS: usize = 10;
const MAX_TABLE_BYTES: usize = 16 << 30;
/// A prime above any number of keys, so that multiplying by it permutes them.
const SCATTER: u64 = 2_654_435_761;
/// The ranks of YCSB's scrambled law, however many rows there are.
const SCRAMBLED_RANKS: f64 = 1e10;
/// A steep law hardly ever gives a tenth different rank. After so many draws, the next free is taken.
const REDRAWS: usize = 100;

pub(super) const WORKLOAD: Generator = Generator {
    name: "ycsb",
    help: "YCSB in transactions: reads or updates several rows of one table",
    params: PARAMS,
    event_cost: Some(|params| {
        let row_ns = 100 + FIELD_BYTES.get(params) * FIELDS as u64 / 4;
        Duration::from_nanos(ROWS.get(params) * row_ns)
    }),
    generate,
};

fn generate(plan: &Plan) -> Result<Instance, ParamError> {
    let params = &plan.params;
    let law = KeyLaw::of(plan);
    let field_words = FIELD_BYTES.get(params).div_ceil(8) as usize;
    if law.keys() * FIELDS * field_words * 8 > MAX_TABLE_BYTES {
        return Err(plan.invalid("field_bytes", "small enough for a table of at most 16 GiB"));
    }
    let mut schema = Schema::new();
    let table = UserTable {
        rows: load(&mut schema, law.keys(), field_words),
        field_words,
        update: match UPDATE.get(params) {
            "field" => Update::Field,
            "row" => Update::Row,
            _ => Update::BlindField,
        },
        work: plan.work_of(NO_WORK.get(params)),
    };
    let rows = law.keys().min(ROWS.get(params) as usize);
    let read_share = READ_SHARE.get(params);
    let scrambled = (LAW.get(params) == "scrambled").then(|| params.real("skew"));
    let popularity = Popularity::new(law, scrambled);
    Instance::generate(plan, schema, table, |_, rng| {
        draw(&popularity, rows, read_share, rng)
    })
}

/// Draws rows so that the frequent ones lie apart.
struct Popularity {
    law: KeyLaw,
    scrambled: Option<Zipf<f64>>,
}

impl Popularity {
    fn new(law: KeyLaw, scrambled_skew: Option<f64>) -> Self {
        let scrambled = scrambled_skew.and_then(|skew| Zipf::new(SCRAMBLED_RANKS, skew).ok());
        Self { law, scrambled }
    }

    fn row_of(&self, rank: u64) -> u32 {
        (rank * SCATTER % self.law.keys() as u64) as u32
    }

    fn draw(&self, rng: &mut impl Rng) -> u32 {
        self.row_of(match self.scrambled {
            Some(ranks) => blend(0, rng.sample(ranks) as u64) >> 32,
            None => self.law.draw(rng).into(),
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Update {
    Field,
    Row,
    BlindField,
}

#[derive(Clone, Copy)]
struct Request {
    key: u32,
    /// The field to update, if any.
    update: Option<u8>,
}

fn draw(law: &Popularity, rows: usize, read_share: f64, rng: &mut impl Rng) -> Vec<Request> {
    let mut requests: Vec<Request> = Vec::with_capacity(rows);
    while requests.len() < rows {
        let drawn = std::iter::repeat_with(|| law.draw(rng)).take(REDRAWS);
        let key = (drawn.chain((0..).map(|rank| law.row_of(rank))))
            .find(|&key| requests.iter().all(|request| request.key != key))
            .expect("there are at least as many keys as rows");
        let update = (!rng.random_bool(read_share)).then(|| rng.random_range(0..FIELDS as u8));
        requests.push(Request { key, update });
    }
    requests
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Row {
    /// How many updates it has had since it was last written whole.
    version: u64,
    words: Vec<u64>,
}

impl Row {
    fn new(seed: u64, field_words: usize) -> Self {
        let words = (0..FIELDS * field_words).map(|place| blend(seed, place as u64));
        Self {
            version: 0,
            words: words.collect(),
        }
    }

    fn checksum(&self) -> u64 {
        (self.words.iter()).fold(self.version, |sum, word| sum.wrapping_add(*word))
    }
}

fn load(schema: &mut Schema, keys: usize, field_words: usize) -> Array<Row> {
    let rows = schema.array("rows", keys, Row::default());
    let loaded = rows.clone();
    schema.load(move |cx| {
        (0..keys).for_each(|key| loaded.put(cx, key, Row::new(key as u64, field_words)));
    });
    rows
}

struct UserTable {
    rows: Array<Row>,
    field_words: usize,
    update: Update,
    work: Work,
}

impl Operator for UserTable {
    type Event = Vec<Request>;
    /// The work's result, on a hash of all that it read.
    type Output = u64;

    fn process(&self, requests: &Vec<Request>, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let mut digest = cx.event();
        for request in requests {
            let key = request.key as usize;
            let seen = match request.update.map(usize::from) {
                None => self.rows.read(cx, key, Row::checksum),
                Some(_) if self.update == Update::Row => {
                    self.rows.put(cx, key, Row::new(digest, self.field_words));
                    0
                }
                Some(field) => self.rows.update(cx, key, |row| {
                    let seen = if self.update == Update::Field {
                        row.checksum()
                    } else {
                        0
                    };
                    row.version += 1;
                    row.words[field * self.field_words..][..self.field_words].fill(digest);
                    seen
                }),
            };
            digest = blend(digest, seen);
        }
        let result = cx.work(self.work, digest);
        cx.emit(result);
        Ok(())
    }

    fn rejects_before_writing(&self) -> bool {
        true
    }

    fn owner(&self, requests: &Vec<Request>) -> Option<Owner<'_>> {
        (requests.len() == 1).then(|| self.rows.owner(requests[0].key as usize))
    }

    fn hints(&self, requests: &Vec<Request>, hints: &mut Hints) -> bool {
        for request in requests {
            match request.update {
                Some(_) => self.rows.hint_write(hints, request.key as usize),
                None => self.rows.hint_read(hints, request.key as usize),
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use inorder_stm::{Job, stream};

    use super::super::load_rng;
    use super::*;

    #[test]
    fn each_row_has_had_exactly_the_updates_that_named_it() {
        let (law, mut rng) = (Popularity::new(KeyLaw::new(50, 0.99), None), load_rng(1, 0));
        let events = Vec::from_iter((0..1_000).map(|_| draw(&law, 10, 0.8, &mut rng)));
        let mut schema = Schema::new();
        let table = UserTable {
            rows: load(&mut schema, 50, 2),
            field_words: 2,
            update: Update::Field,
            work: Work::default(),
        };
        let mut state = schema.state();
        (Job::new(&table, stream::slice(&events), Vec::new()).run(&mut state)).unwrap();
        let mut updates = [0; 50];
        for request in events.iter().flatten() {
            updates[request.key as usize] += u64::from(request.update.is_some());
        }
        let versions: [_; 50] = std::array::from_fn(|key| table.rows.peek(&state, key).version);
        assert_eq!(versions, updates);
        assert!((1_850..2_150).contains(&updates.iter().sum::<u64>()));
        // The second most frequent row is not the first one's neighbour.
        assert!(updates[(SCATTER % 50) as usize] > 2 * updates[1]);
    }

    #[test]
    fn the_hottest_row_gets_its_share_under_each_law() {
        // One over the sum of n^-0.99, up to 100,000 and up to 10^10.
        for (scrambled, expected) in [(None, 0.078), (Some(0.99), 0.038)] {
            let law = Popularity::new(KeyLaw::new(100_000, 0.99), scrambled);
            let (mut rng, mut shares) = (load_rng(1, 0), vec![0.0; 100_000]);
            (0..50_000).for_each(|_| shares[law.draw(&mut rng) as usize] += 2e-5);
            assert!((shares.into_iter().fold(0.0, f64::max) - expected).abs() < 0.004);
        }
    }

    #[test]
    fn rows_differ_even_under_the_steepest_law() {
        let law = Popularity::new(KeyLaw::new(100, 4.0), None);
        let requests = draw(&law, 100, 0.5, &mut load_rng(1, 0));
        let mut keys = Vec::from_iter(requests.iter().map(|request| request.key));
        keys.sort_unstable();
        assert_eq!(keys, Vec::from_iter(0..100));
    }
}
