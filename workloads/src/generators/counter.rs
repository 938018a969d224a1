use inorder_stm::params::{Param, ParamError, Typed};
use inorder_stm::{Array, Context, Hints, Operator, Reject, Schema, Work};

use super::{KeyLaw, MAX_KEYS, WORK, blend};
use crate::{Instance, Plan, Workload};

const KEYS: Typed<u64> = Typed::integer("keys", "10000", 1..=MAX_KEYS, "how many cells there are");
const COMMUTATIVE: Typed<bool> = Typed::flag(
    "commutative",
    true,
    "increment by a commutative add, not by a read and a write",
);

const PARAMS: &[Param] = &[KEYS.param, WORK, COMMUTATIVE.param];

pub(super) struct Counter;

impl Workload for Counter {
    fn name(&self) -> &'static str {
        "counter"
    }

    fn help(&self) -> &'static str {
        "works on one cell, and increments a counter that all events share"
    }

    fn own_params(&self) -> &'static [Param] {
        PARAMS
    }

    fn generate(&self, plan: &Plan) -> Result<Instance, ParamError> {
        let law = KeyLaw::new(KEYS.get(&plan.params) as u32, 0.0);
        let mut schema = Schema::new();
        let operator = Counting {
            cells: schema.array("cells", law.keys(), 0),
            counter: schema.array("counter", 1, 0),
            work: plan.work(WORK.name),
            commutative: COMMUTATIVE.get(&plan.params),
        };
        Instance::generate(plan, schema, operator, |_, rng| law.draw(rng))
    }
}

struct Counting {
    cells: Array<u64>,
    counter: Array<u64>,
    work: Work,
    commutative: bool,
}

impl Operator for Counting {
    type Event = u32;
    type Output = u64;

    #[inline]
    fn process(&self, &key: &u32, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        // Read before the work, as the speed-up bound assumes of every read.
        let count = (!self.commutative).then(|| *self.counter.get(cx, 0));
        let input = blend(*self.cells.get(cx, key as usize), !cx.event());
        let result = cx.work(self.work, input);
        self.cells.put(cx, key as usize, result);
        match count {
            Some(count) => self.counter.put(cx, 0, count + 1),
            None => self.counter.add(cx, 0, 1),
        }
        cx.emit(result);
        Ok(())
    }

    #[inline]
    fn hints(&self, &key: &u32, hints: &mut Hints) -> bool {
        self.cells.hint_write(hints, key as usize);
        self.counter.hint_write(hints, 0);
        true
    }
}
