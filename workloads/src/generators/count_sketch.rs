use arrayvec::ArrayVec;
use inorder_stm::params::ParamError;
use inorder_stm::{Array, Context, Hints, Operator, Reject, Schema, Work};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Generator, KeyLaw, WORK, blend, skew};
use crate::{Instance, Plan};

const MAX_DEPTH: usize = 16;

inorder_stm::params! { PARAMS = [
    KEYS = integer("keys", "100000", 1..=1_000_000_000, "how many different items there are"),
    skew("0.6"),
    DEPTH = integer("depth", "5", 1..=MAX_DEPTH as u64, "rows of the sketch"),
    WIDTH = integer("width", "16384", 1..=1 << 23, "counters in each row"),
    WORK,
] }

pub(super) const WORKLOAD: Generator = Generator {
    name: "count-sketch",
    help: "counts an item in a count sketch, and estimates how often it has come",
    params: PARAMS,
    event_cost: None,
    generate,
};

fn generate(plan: &Plan) -> Result<Instance, ParamError> {
    let law = KeyLaw::of(plan);
    let [depth, width] = [DEPTH, WIDTH].map(|size| size.get(&plan.params) as usize);
    let mut schema = Schema::new();
    let sketch = Sketch::new(&mut schema, depth, width, plan.work(WORK.param.name));
    Instance::generate(plan, schema, sketch, |_, rng| law.draw(rng))
}

/// The operator of the `count-sketch` workload: it counts an item, and estimates its count.
pub struct Sketch {
    counters: Array<i64>,
    depth: usize,
    width: usize,
    work: Work,
}

impl Sketch {
    /// Declares `depth` rows of `width` counters. Each event also does `work`.
    ///
    /// # Panics
    /// Unless `depth` is from 1 to 16.
    pub fn new(schema: &mut Schema, depth: usize, width: usize, work: Work) -> Self {
        assert!(
            (1..=MAX_DEPTH).contains(&depth),
            "a sketch has 1 to 16 rows"
        );
        Self {
            counters: schema.array("counters", depth * width, 0),
            depth,
            width,
            work,
        }
    }

    /// The item's counter in each row, and the sign that it counts with there.
    fn places(&self, item: u32) -> impl Iterator<Item = (usize, i64)> {
        (0..self.depth).map(move |row| {
            let hash = xxh3_64_with_seed(&item.to_le_bytes(), row as u64);
            let column = ((hash >> 32) * self.width as u64) >> 32;
            (
                row * self.width + column as usize,
                1 - 2 * (hash & 1) as i64,
            )
        })
    }
}

impl Operator for Sketch {
    type Event = u32;
    /// The estimate, and the work's result.
    type Output = (i64, u64);

    #[inline]
    fn process(&self, &item: &u32, cx: &mut impl Context<Self::Output>) -> Result<(), Reject> {
        let mut estimates = ArrayVec::<i64, MAX_DEPTH>::new();
        for (place, sign) in self.places(item) {
            let count = *self.counters.get(cx, place) + sign;
            self.counters.put(cx, place, count);
            estimates.push(count * sign);
        }
        let result = cx.work(
            self.work,
            estimates
                .iter()
                .map(|&estimate| estimate as u64)
                .fold(0, blend),
        );
        estimates.sort_unstable();
        cx.emit((
            estimates[(self.depth - 1) / 2].midpoint(estimates[self.depth / 2]),
            result,
        ));
        Ok(())
    }

    #[inline]
    fn hints(&self, &item: &u32, hints: &mut Hints) -> bool {
        self.places(item)
            .for_each(|(place, _)| self.counters.hint_write(hints, place));
        true
    }
}

#[test]
fn a_roomy_sketch_counts_exactly() {
    let mut schema = Schema::new();
    let sketch = Sketch::new(&mut schema, 5, 1024, Work::default());
    let outputs = super::outputs_of(&sketch, &schema, &[7, 7, 9, 7, 9, 1]);
    assert_eq!(
        Vec::from_iter(outputs.iter().map(|output| output.0)),
        [1, 2, 1, 3, 2, 1]
    );
}
