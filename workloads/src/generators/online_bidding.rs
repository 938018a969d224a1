use inorder_stm::params::ParamError;
use inorder_stm::{Array, Context, Hints, Operator, Owner, Reject, Schema, Work};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{Generator, KeyLaw, MAX_RECORDS, WORK, blend, skew};
use crate::{Instance, Plan};

inorder_stm::params! { PARAMS = [
    KEYS = integer("keys", "10000", 1..=MAX_RECORDS, "how many items are on sale"),
    skew("0.6"),
    WORK,
] }

const ITEMS_IN_A_LIST: usize = 20;

pub(super) const WORKLOAD: Generator = Generator {
    name: "online-bidding",
    help: "bids for an item, or alters the prices or tops up the stock of twenty",
    params: PARAMS,
    event_cost: None,
    generate,
};

fn generate(plan: &Plan) -> Result<Instance, ParamError> {
    let law = KeyLaw::of(plan);
    let mut schema = Schema::new();
    let shop = Shop::new(&mut schema, law.keys(), plan.work(WORK.param.name));
    Instance::generate(plan, schema, shop, |_, rng| {
        let kind = rng.random_range(0..8);
        let mut list = |most: u32| {
            (0..ITEMS_IN_A_LIST)
                .map(|_| (law.draw(rng), rng.random_range(1..=most)))
                .collect()
        };
        match kind {
            0 => Event::Alter(list(100)),
            1 => Event::TopUp(list(3)),
            _ => Event::Bid {
                item: law.draw(rng),
                price: rng.random_range(1..=100),
                quantity: rng.random_range(1..=30),
            },
        }
    })
}

enum Event {
    Bid {
        item: u32,
        price: u32,
        quantity: u32,
    },
    /// Items and their new prices.
    Alter(Box<[(u32, u32)]>),
    /// Items and their added stock.
    TopUp(Box<[(u32, u32)]>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Item {
    price: u32,
    stock: u64,
}

struct Shop {
    items: Array<Item>,
    work: Work,
}

impl Shop {
    fn new(schema: &mut Schema, items: usize, work: Work) -> Self {
        Self {
            items: schema.array(
                "items",
                items,
                Item {
                    price: 50,
                    stock: 20,
                },
            ),
            work,
        }
    }
}

impl Operator for Shop {
    type Event = Event;
    /// Whether the request was granted, and the work's result.
    type Output = (bool, u64);

    #[inline]
    fn process(&self, event: &Event, cx: &mut impl Context<Self::Output>) -> Result<(), Reject> {
        let mut seen = 0;
        let mut update = |key: u32, change: &dyn Fn(Item) -> Option<Item>| {
            let item = *self.items.get(cx, key as usize);
            seen = blend(blend(seen, item.price.into()), item.stock);
            change(item)
                .map(|changed| self.items.put(cx, key as usize, changed))
                .is_some()
        };
        let granted = match *event {
            Event::Bid {
                item,
                price,
                quantity,
            } => update(item, &|item| {
                let stock = item.stock.checked_sub(quantity.into())?;
                (price >= item.price).then_some(Item { stock, ..item })
            }),
            Event::Alter(ref list) => list
                .iter()
                .all(|&(key, price)| update(key, &|item| Some(Item { price, ..item }))),
            Event::TopUp(ref list) => list.iter().all(|&(key, more)| {
                update(key, &|item| {
                    Some(Item {
                        stock: item.stock + u64::from(more),
                        ..item
                    })
                })
            }),
        };
        let result = cx.work(self.work, seen);
        cx.emit((granted, result));
        Ok(())
    }

    #[inline]
    fn owner(&self, event: &Event) -> Option<Owner<'_>> {
        match *event {
            Event::Bid { item, .. } => Some(self.items.owner(item as usize)),
            Event::Alter(_) | Event::TopUp(_) => None,
        }
    }

    fn rejects_before_writing(&self) -> bool {
        true
    }

    #[inline]
    fn hints(&self, event: &Event, hints: &mut Hints) -> bool {
        match event {
            Event::Bid { item, .. } => self.items.hint_write(hints, *item as usize),
            Event::Alter(list) | Event::TopUp(list) => {
                list.iter()
                    .for_each(|&(item, _)| self.items.hint_write(hints, item as usize));
            }
        }
        true
    }
}

#[test]
fn a_bid_needs_the_price_and_the_stock() {
    let mut schema = Schema::new();
    let shop = Shop::new(&mut schema, 1, Work::default());
    let bid = |price, quantity| Event::Bid {
        item: 0,
        price,
        quantity,
    };
    let events = [
        bid(49, 1),
        bid(50, 20),
        bid(50, 1),
        Event::TopUp([(0, 2)].into()),
        Event::Alter([(0, 10)].into()),
        bid(10, 2),
    ];
    let outputs = super::outputs_of(&shop, &schema, &events);
    assert_eq!(
        Vec::from_iter(outputs.iter().map(|output| output.0)),
        [false, true, false, true, true, true]
    );
}
