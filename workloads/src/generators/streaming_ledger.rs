use inorder_stm::params::ParamError;
use inorder_stm::{Array, Context, Hints, Operator, Reject, Schema, Work};
use rand::RngExt;

use super::{Generator, KeyLaw, MAX_KEYS, WORK, blend, skew};
use crate::{Instance, Plan};

inorder_stm::params! { PARAMS = [
    KEYS = integer("keys", "10000", 2..=MAX_KEYS, "how many accounts there are, and how many assets"),
    skew("0.6"),
    WORK,
] }

pub(super) const WORKLOAD: Generator = Generator {
    name: "streaming-ledger",
    help: "deposits to an account and an asset, or transfers between two of each",
    params: PARAMS,
    event_cost: None,
    generate,
};

fn generate(plan: &Plan) -> Result<Instance, ParamError> {
    let law = KeyLaw::of(plan);
    let mut schema = Schema::new();
    let operator = Ledger::new(&mut schema, law.keys(), plan.work(WORK.param.name));
    Instance::generate(plan, schema, operator, |_, rng| {
        let transfer = rng.random_bool(0.5);
        std::array::from_fn(|_| {
            let (to, from) = law.draw_pair(rng);
            Leg {
                from: transfer.then_some(from),
                to,
                amount: rng.random_range(1..=1_000),
            }
        })
    })
}

/// What happens in one of the two ledger. A deposit has no sender.
#[derive(Clone, Copy)]
struct Leg {
    from: Option<u32>,
    to: u32,
    amount: u32,
}

struct Ledger {
    ledger: [Array<u64>; 2],
    work: Work,
}

impl Ledger {
    fn new(schema: &mut Schema, keys: usize, work: Work) -> Self {
        Self {
            ledger: ["accounts", "assets"].map(|name| schema.array(name, keys, 1_000)),
            work,
        }
    }
}

impl Operator for Ledger {
    type Event = [Leg; 2];
    /// Whether both legs were covered, the receivers' balances, and the work's result.
    type Output = (bool, [u64; 2], u64);

    #[inline]
    fn process(&self, legs: &[Leg; 2], cx: &mut impl Context<Self::Output>) -> Result<(), Reject> {
        let mut receivers = [0, 1].map(|book| *self.ledger[book].get(cx, legs[book].to as usize));
        let senders = [0, 1].map(|book| {
            legs[book]
                .from
                .map(|from| *self.ledger[book].get(cx, from as usize))
        });
        let result = cx.work(
            self.work,
            senders
                .into_iter()
                .flatten()
                .chain(receivers)
                .fold(0, blend),
        );
        let covered =
            (0..2).all(|book| senders[book].is_none_or(|held| held >= legs[book].amount.into()));
        if covered {
            for (book, leg) in legs.iter().enumerate() {
                if let Some((from, held)) = leg.from.zip(senders[book]) {
                    self.ledger[book].put(cx, from as usize, held - u64::from(leg.amount));
                }
                receivers[book] += u64::from(leg.amount);
                self.ledger[book].put(cx, leg.to as usize, receivers[book]);
            }
        }
        cx.emit((covered, receivers, result));
        Ok(())
    }

    #[inline]
    fn hints(&self, legs: &[Leg; 2], hints: &mut Hints) -> bool {
        for (book, leg) in self.ledger.iter().zip(legs) {
            leg.from
                .into_iter()
                .chain([leg.to])
                .for_each(|key| book.hint_write(hints, key as usize));
        }
        true
    }
}

#[test]
fn a_transfer_moves_both_legs_or_neither() {
    let mut schema = Schema::new();
    let ledger = Ledger::new(&mut schema, 2, Work::default());
    let legs = |from, to, amounts: [u32; 2]| amounts.map(|amount| Leg { from, to, amount });
    let events = [
        legs(Some(0), 1, [5, 1_001]),
        legs(None, 0, [2, 1]),
        legs(Some(0), 1, [5, 1_001]),
        legs(None, 0, [1, 1]),
    ];
    let outputs = super::outputs_of(&ledger, &schema, &events);
    assert_eq!(
        Vec::from_iter(outputs.iter().map(|output| (output.0, output.1))),
        [
            (false, [1_000, 1_000]),
            (true, [1_002, 1_001]),
            (true, [1_005, 2_001]),
            (true, [998, 1])
        ]
    );
}
