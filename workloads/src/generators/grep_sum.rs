use inorder_stm::params::ParamError;
use inorder_stm::{Array, Context, Hints, Operator, Reject, Schema, Work};
use rand::RngExt;

use super::{Generator, KeyLaw, MAX_KEYS, WORK, skew};
use crate::{Instance, Plan};

inorder_stm::params! { PARAMS = [
    KEYS = integer("keys", "10000", 1..=MAX_KEYS, "how many records there are"),
    skew("0.6"),
    READ_SHARE = real("read_share", "0.5", 0.0..=1.0, "the share of events that sum and don't write"),
    WORK,
] }

pub(super) const WORKLOAD: Generator = Generator {
    name: "grep-sum",
    help: "sums ten records, or overwrites ten",
    params: PARAMS,
    event_cost: None,
    generate,
};

fn generate(plan: &Plan) -> Result<Instance, ParamError> {
    let (law, read_share) = (KeyLaw::of(plan), READ_SHARE.get(&plan.params));
    let mut schema = Schema::new();
    let operator = Records {
        records: schema.array("records", law.keys(), 1),
        work: plan.work(WORK.param.name),
    };
    Instance::generate(plan, schema, operator, |_, rng| Event {
        keys: std::array::from_fn(|_| law.draw(rng)),
        overwrite: Some(rng.random()).filter(|_| !rng.random_bool(read_share)),
    })
}

struct Event {
    keys: [u32; 10],
    overwrite: Option<u32>,
}

struct Records {
    records: Array<u64>,
    work: Work,
}

impl Operator for Records {
    type Event = Event;
    /// The sum or the value written, after the work.
    type Output = u64;

    #[inline]
    fn process(&self, event: &Event, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let keys = event.keys.iter().map(|&key| key as usize);
        let input = match event.overwrite {
            Some(value) => value.into(),
            None => keys
                .clone()
                .map(|key| *self.records.get(cx, key))
                .fold(0, u64::wrapping_add),
        };
        let result = cx.work(self.work, input);
        if event.overwrite.is_some() {
            keys.for_each(|key| self.records.put(cx, key, result));
        }
        cx.emit(result);
        Ok(())
    }

    fn rejects_before_writing(&self) -> bool {
        true
    }

    #[inline]
    fn hints(&self, event: &Event, hints: &mut Hints) -> bool {
        for &key in &event.keys {
            match event.overwrite {
                Some(_) => self.records.hint_write(hints, key as usize),
                None => self.records.hint_read(hints, key as usize),
            }
        }
        true
    }
}

#[test]
fn a_sum_sees_earlier_overwrites() {
    let mut schema = Schema::new();
    let operator = Records {
        records: schema.array("records", 20, 1),
        work: Work::default(),
    };
    let event = |first: u32, overwrite| Event {
        keys: std::array::from_fn(|at| first + at as u32),
        overwrite,
    };
    let events = [event(0, None), event(7, Some(100)), event(0, None)];
    assert_eq!(
        super::outputs_of(&operator, &schema, &events),
        [10, 100, 307]
    );
}
