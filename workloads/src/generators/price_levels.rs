//! Buyers and sellers draw their limit prices from one range. Orders in its middle trade or wait
//! their turn, so levels there come and go. Bids in its lowest fifth and offers in its highest are
//! seldom reached, and are the book's depth.

use std::collections::BTreeMap;
use std::time::Duration;

use inorder_stm::params::{Param, ParamError, Params, Typed};
use inorder_stm::{Context, Hints, Operator, OrderedMap, Reject, Schema};
use rand::RngExt;

use super::{KeyLaw, MAX_RECORDS};
use crate::{HandLoop, Instance, Plan, Workload};

const KEYS: Typed<u64> = Typed::integer(
    "keys",
    "200",
    1..=MAX_RECORDS / 2,
    "how many symbols there are",
);
const DEPTH: Typed<u64> = Typed::integer(
    "depth",
    "200",
    1..=100_000,
    "about how many price levels each side of a book has",
);

const MAX_SIZE: u64 = 100;

pub(super) struct PriceLevels;

impl Workload for PriceLevels {
    fn name(&self) -> &'static str {
        "price-levels"
    }

    fn help(&self) -> &'static str {
        "matches an order against its symbol's price levels, and leaves the rest in the book"
    }

    fn own_params(&self) -> &'static [Param] {
        &[KEYS.param, DEPTH.param]
    }

    fn event_cost(&self, _: &Params) -> Duration {
        Duration::from_nanos(120)
    }

    fn generate(&self, plan: &Plan) -> Result<Instance, ParamError> {
        let (symbols, depth) = (KEYS.get(&plan.params), DEPTH.get(&plan.params));
        if symbols * depth * 2 > MAX_RECORDS {
            let expected = format!("at most {} with so many keys", MAX_RECORDS / 2 / symbols);
            return Err(plan.invalid(DEPTH.param.name, &expected));
        }
        let shape = Shape {
            symbols: symbols as u32,
            depth: depth as u32,
        };
        let mut schema = Schema::new();
        let levels = OrderedMap::new(&mut schema, "levels");
        let opening = levels.clone();
        schema.load(move |cx| {
            for level in shape.opening_levels() {
                opening.put(cx, &level.side(), &level.price, level.size);
            }
        });
        let law = KeyLaw::new(shape.symbols, 0.0);
        Instance::generate_with_loop(plan, schema, Books { levels, shape }, |_, rng| Order {
            symbol: law.draw(rng),
            buys: rng.random(),
            price: rng.random_range(0..shape.prices()),
            size: rng.random_range(1..=MAX_SIZE),
        })
    }
}

#[derive(Clone, Copy)]
struct Shape {
    symbols: u32,
    depth: u32,
}

impl Shape {
    fn prices(self) -> u32 {
        self.depth * 9 / 2
    }

    fn opening_levels(self) -> impl Iterator<Item = Order> {
        let levels = move |symbol| {
            let bids = (0..self.depth).map(|price| (true, price));
            let offers = (self.prices() - self.depth..self.prices()).map(|price| (false, price));
            bids.chain(offers).map(move |(buys, price)| Order {
                symbol,
                buys,
                price,
                size: MAX_SIZE,
            })
        };
        (0..self.symbols).flat_map(levels)
    }
}

#[derive(Clone, Copy)]
struct Order {
    symbol: u32,
    buys: bool,
    price: u32,
    size: u64,
}

impl Order {
    /// The side of the book that it would join. The other side differs in the lowest bit.
    #[inline]
    fn side(self) -> u32 {
        self.symbol * 2 + u32::from(self.buys)
    }

    #[inline]
    fn accepts(self, price: u32) -> bool {
        match self.buys {
            true => price <= self.price,
            false => price >= self.price,
        }
    }
}

/// Trades what is `left` of an order against a level, and returns whether the level remains.
#[inline(always)]
fn trade(left: &mut u64, level: &mut u64) -> bool {
    let traded = (*left).min(*level);
    *left -= traded;
    *level -= traded;
    *level > 0
}

struct Books {
    /// The size at each price of each side.
    levels: OrderedMap<u32, u32, u64>,
    shape: Shape,
}

impl Operator for Books {
    type Event = Order;
    type Output = u64;

    #[inline]
    fn process(&self, order: &Order, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let (own, other) = (order.side(), order.side() ^ 1);
        let mut left = order.size;
        while left > 0 {
            let best = match order.buys {
                true => self.levels.first_key(cx, &other),
                false => self.levels.last_key(cx, &other),
            };
            let Some(price) = best.filter(|&price| order.accepts(price)) else {
                (self.levels).upsert(cx, &own, &order.price, || 0, |level| *level += left);
                break;
            };
            (self.levels).update_or_remove(cx, &other, &price, |level| trade(&mut left, level));
        }
        cx.emit(order.size - left);
        Ok(())
    }

    fn hints(&self, order: &Order, hints: &mut Hints) -> bool {
        self.levels.hint_write(hints, &order.side());
        self.levels.hint_write(hints, &(order.side() ^ 1));
        true
    }

    fn rejects_before_writing(&self) -> bool {
        true
    }
}

impl HandLoop for Books {
    /// Each symbol's offers, then its bids.
    type Tables = foldhash::HashMap<u32, [BTreeMap<u32, u64>; 2]>;

    fn tables(&self) -> Self::Tables {
        let mut books = Self::Tables::default();
        for level in self.shape.opening_levels() {
            let book = books.entry(level.symbol).or_default();
            book[usize::from(level.buys)].insert(level.price, level.size);
        }
        books
    }

    fn run_by_hand(&self, books: &mut Self::Tables, orders: &[Order], outputs: &mut Vec<u64>) {
        for order in orders {
            let book = books.entry(order.symbol).or_default();
            let mut left = order.size;
            while left > 0 {
                let best = match order.buys {
                    true => book[0].first_entry(),
                    false => book[1].last_entry(),
                };
                let Some(mut level) = best.filter(|level| order.accepts(*level.key())) else {
                    *book[usize::from(order.buys)]
                        .entry(order.price)
                        .or_default() += left;
                    break;
                };
                if !trade(&mut left, level.get_mut()) {
                    level.remove();
                }
            }
            outputs.push(order.size - left);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn books_stay_about_as_deep_as_asked_while_they_trade() {
        use rand::SeedableRng;

        let shape = Shape {
            symbols: 1,
            depth: 200,
        };
        let levels = OrderedMap::new(&mut Schema::new(), "levels");
        let books = Books { levels, shape };
        let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        let order = |_| Order {
            symbol: 0,
            buys: rng.random(),
            price: rng.random_range(0..shape.prices()),
            size: rng.random_range(1..=MAX_SIZE),
        };
        let orders: Vec<_> = (0..50_000).map(order).collect();
        let (mut tables, mut traded) = (books.tables(), Vec::new());
        books.run_by_hand(&mut tables, &orders, &mut traded);
        assert!(
            tables[&0]
                .iter()
                .all(|side| (170..260).contains(&side.len()))
        );
        assert!(traded.iter().filter(|&&size| size > 0).count() > 10_000);
    }
}
