//! The tables, and what they are loaded with.
//!
//! Districts are numbered across all warehouses, and everything counts from 0. Columns that no
//! transaction here reads or changes are left out, and so are the initial orders.

use inorder_stm::{Access, Array, Map, OrderedMap, Schema};
use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use super::super::load_rng;

pub(super) const DISTRICTS: u32 = 10;
/// What each customer has paid, and so owes less, at the start.
pub(super) const OPENING_PAYMENT: u64 = 1_000;

/// The database's size, and the parts of its contents that the events' generator needs too.
#[derive(Clone, Copy)]
pub(super) struct Population {
    pub(super) warehouses: u32,
    pub(super) items: u32,
    /// In each district.
    pub(super) customers: u32,
    surnames: u32,
    seed: u64,
}

impl Population {
    pub(super) fn new(warehouses: u32, items: u32, seed: u64) -> Self {
        let surnames = items.div_ceil(100);
        Self {
            warehouses,
            items,
            customers: 3 * surnames,
            surnames,
            seed,
        }
    }

    pub(super) fn districts(&self) -> u32 {
        self.warehouses * DISTRICTS
    }

    /// TPC-C's NURand, below `bound`. The OR makes numbers with many low bits set frequent, and the
    /// constant, which the seed fixes, moves them.
    fn skewed(&self, rng: &mut impl Rng, mask: u32, bound: u32) -> u32 {
        let constant = load_rng(self.seed, mask.into()).random_range(0..=mask);
        ((rng.random_range(0..=mask) | rng.random_range(0..bound)) + constant) % bound
    }

    pub(super) fn draw_item(&self, rng: &mut impl Rng) -> u32 {
        self.skewed(rng, 8191, self.items)
    }

    pub(super) fn draw_customer(&self, rng: &mut impl Rng) -> u32 {
        self.skewed(rng, 1023, self.customers)
    }

    pub(super) fn draw_surname(&self, rng: &mut impl Rng) -> u32 {
        self.skewed(rng, 255, self.surnames)
    }

    /// The first third of a district's customers have one surname each, so that all occur.
    pub(super) fn family_of(&self, district: u32, customer: u32) -> Family {
        let stream = u64::from(district + 1) << 32 | u64::from(customer);
        let surname = match customer < self.surnames {
            true => customer,
            false => self.draw_surname(&mut load_rng(self.seed, stream)),
        };
        Family { district, surname }
    }
}

/// The customers of one district and surname. A Payment by surname can hint no less than these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Family {
    pub(super) district: u32,
    pub(super) surname: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Name {
    pub(super) surname: u32,
    pub(super) first_name: u32,
    pub(super) customer: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Customer {
    pub(super) discount: u32,
    pub(super) balance: i64,
    pub(super) paid: u64,
    pub(super) payments: u32,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Stock {
    pub(super) quantity: u32,
    pub(super) sold: u64,
    pub(super) orders: u32,
    pub(super) remote_orders: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) customer: u32,
    pub(super) lines: u8,
    pub(super) all_local: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct OrderLine {
    pub(super) item: u32,
    pub(super) warehouse: u32,
    pub(super) quantity: u32,
    pub(super) amount: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct History {
    pub(super) district: u32,
    pub(super) customer: (u32, u32),
    pub(super) amount: u32,
}

#[derive(Clone)]
pub(super) struct Database {
    pub(super) population: Population,
    pub(super) warehouse_tax: Array<u32>,
    pub(super) warehouse_total: Array<u64>,
    pub(super) district_tax: Array<u32>,
    pub(super) district_total: Array<u64>,
    pub(super) next_order: Array<u32>,
    pub(super) customers: Map<(Family, u32), Customer>,
    /// Each district's customers, in order of name.
    pub(super) names: OrderedMap<u32, Name, ()>,
    pub(super) prices: Array<u32>,
    pub(super) stock: Array<Stock>,
    /// These three are grouped by district, as an order's number is not known before it runs.
    pub(super) orders: Map<(u32, u32), Order>,
    pub(super) new_orders: Map<(u32, u32), ()>,
    pub(super) order_lines: Map<(u32, (u32, u8)), OrderLine>,
    /// By the Payment's number in the stream.
    pub(super) history: Map<u64, History>,
}

impl Database {
    pub(super) fn new(schema: &mut Schema, population: Population) -> Self {
        let warehouses = population.warehouses as usize;
        let districts = population.districts() as usize;
        let items = population.items as usize;
        let district_total = OPENING_PAYMENT * u64::from(population.customers);
        let warehouse_total = district_total * u64::from(DISTRICTS);
        let database = Self {
            population,
            warehouse_tax: schema.array("warehouse_tax", warehouses, 0),
            warehouse_total: schema.array("warehouse_total", warehouses, warehouse_total),
            district_tax: schema.array("district_tax", districts, 0),
            district_total: schema.array("district_total", districts, district_total),
            next_order: schema.array("next_order", districts, 0),
            customers: schema.grouped_map("customers"),
            names: OrderedMap::new(schema, "names"),
            prices: schema.array("prices", items, 0),
            stock: schema.array("stock", warehouses * items, Stock::default()),
            orders: schema.grouped_map("orders"),
            new_orders: schema.grouped_map("new_orders"),
            order_lines: schema.grouped_map("order_lines"),
            history: schema.map("history"),
        };
        let loaded = database.clone();
        schema.load(move |cx| loaded.load(cx));
        database
    }

    pub(super) fn stock_index(&self, warehouse: u32, item: u32) -> usize {
        warehouse as usize * self.population.items as usize + item as usize
    }

    fn load(&self, cx: &mut impl Access) {
        let population = self.population;
        let mut rng = load_rng(population.seed, 0);
        for item in 0..population.items {
            (self.prices).put(cx, item as usize, rng.random_range(100..=10_000));
        }
        for warehouse in 0..population.warehouses {
            (self.warehouse_tax).put(cx, warehouse as usize, rng.random_range(0..=2_000));
            for item in 0..population.items {
                let stock = Stock {
                    quantity: rng.random_range(10..=100),
                    ..Stock::default()
                };
                self.stock.put(cx, self.stock_index(warehouse, item), stock);
            }
        }
        for district in 0..population.districts() {
            (self.district_tax).put(cx, district as usize, rng.random_range(0..=2_000));
            for customer in 0..population.customers {
                let family = population.family_of(district, customer);
                let name = Name {
                    surname: family.surname,
                    first_name: rng.random(),
                    customer,
                };
                let row = Customer {
                    discount: rng.random_range(0..=5_000),
                    balance: -(OPENING_PAYMENT as i64),
                    paid: OPENING_PAYMENT,
                    payments: 1,
                };
                self.names.put(cx, &district, &name, ());
                self.customers.put(cx, &(family, customer), row);
            }
        }
    }
}
