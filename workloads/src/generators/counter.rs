use inorder_stm::params::ParamError;
use inorder_stm::{Array, Context, Hints, Operator, Reject, Schema, Work};

use super::{Generator, KeyLaw, MAX_KEYS, WORK, blend};
use crate::{Instance, Plan};

inorder_stm::params! { PARAMS = [
    KEYS = integer("keys", "10000", 1..=MAX_KEYS, "how many cells there are"),
    WORK,
    COMMUTATIVE = flag("commutative", true, "increment by a commutative add, not by a read and a write"),
] }

pub(super) const WORKLOAD: Generator = Generator {
    name: "counter",
    help: "works on one cell, and increments a counter that all events share",
    params: PARAMS,
    event_cost: None,
    generate,
};

fn generate(plan: &Plan) -> Result<Instance, ParamError> {
    let law = KeyLaw::new(KEYS.get(&plan.params) as u32, 0.0);
    let mut schema = Schema::new();
    let operator = Counting {
        cells: schema.array("cells", law.keys(), 0),
        counter: schema.array("counter", 1, 0),
        work: plan.work(WORK.param.name),
        commutative: COMMUTATIVE.get(&plan.params),
    };
    Instance::generate(plan, schema, operator, |_, rng| law.draw(rng))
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
