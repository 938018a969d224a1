//! The events, and the odds by which they are drawn.

use rand::{Rng, RngExt};

use super::super::KeyLaw;
use super::database::{DISTRICTS, Family, Population};

pub(super) enum Event {
    NewOrder(NewOrder),
    Payment(Payment),
}

pub(super) struct NewOrder {
    /// The order goes to the customer's district.
    pub(super) family: Family,
    pub(super) customer: u32,
    pub(super) lines: Vec<Line>,
}

#[derive(Clone, Copy)]
pub(super) struct Line {
    pub(super) item: u32,
    pub(super) warehouse: u32,
    pub(super) quantity: u32,
}

pub(super) struct Payment {
    pub(super) number: u64,
    /// Where it is paid in.
    pub(super) district: u32,
    pub(super) family: Family,
    /// `None` for the middle one of the family, by first name.
    pub(super) customer: Option<u32>,
    pub(super) amount: u32,
}

pub(super) struct Terminal {
    pub(super) population: Population,
    pub(super) warehouses: KeyLaw,
    pub(super) payment_share: f64,
}

impl Terminal {
    pub(super) fn draw(&self, number: u64, rng: &mut impl Rng) -> Event {
        let home = self.warehouses.draw(rng);
        let district = home * DISTRICTS + rng.random_range(0..DISTRICTS);
        match rng.random_bool(self.payment_share) {
            true => Event::Payment(self.payment(number, district, rng)),
            false => Event::NewOrder(self.new_order(district, rng)),
        }
    }

    /// Another warehouse with these odds, if there is one, and otherwise `home`.
    fn warehouse(&self, home: u32, remote_odds: f64, rng: &mut impl Rng) -> u32 {
        let all = self.population.warehouses;
        match all > 1 && rng.random_bool(remote_odds) {
            true => (home + rng.random_range(1..all)) % all,
            false => home,
        }
    }

    fn new_order(&self, district: u32, rng: &mut impl Rng) -> NewOrder {
        let customer = self.population.draw_customer(rng);
        let mut lines = Vec::from_iter((0..rng.random_range(5..=15)).map(|_| Line {
            item: self.population.draw_item(rng),
            warehouse: self.warehouse(district / DISTRICTS, 0.01, rng),
            quantity: rng.random_range(1..=10),
        }));
        if let Some(last) = lines.last_mut().filter(|_| rng.random_bool(0.01)) {
            last.item = self.population.items;
        }
        NewOrder {
            family: self.population.family_of(district, customer),
            customer,
            lines,
        }
    }

    fn payment(&self, number: u64, district: u32, rng: &mut impl Rng) -> Payment {
        let home = district / DISTRICTS;
        let lives_in = match self.warehouse(home, 0.15, rng) {
            warehouse if warehouse == home => district,
            remote => remote * DISTRICTS + rng.random_range(0..DISTRICTS),
        };
        let customer = (!rng.random_bool(0.6)).then(|| self.population.draw_customer(rng));
        let family = match customer {
            Some(customer) => self.population.family_of(lives_in, customer),
            None => Family {
                district: lives_in,
                surname: self.population.draw_surname(rng),
            },
        };
        Payment {
            number,
            district,
            family,
            customer,
            amount: rng.random_range(100..=500_000),
        }
    }
}
