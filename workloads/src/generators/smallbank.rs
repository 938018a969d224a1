//! SmallBank, with BenchBase's mix and amounts. Money is in cents.

use inorder_stm::params::ParamError;
use inorder_stm::{Array, Context, Hints, Operator, Owner, Reject, Schema, State, Work};
use rand::{Rng, RngExt};

use super::{Generator, KeyLaw, MAX_KEYS, NO_WORK, blend, load_rng, skew};
use crate::{Instance, Plan};

inorder_stm::params! { PARAMS = [
    KEYS = integer("keys", "100000", 2..=MAX_KEYS, "how many customers there are"),
    skew("0"),
    NO_WORK,
] }

const DEPOSIT: i64 = 130;
const PAYMENT: i64 = 500;
const WITHDRAWAL: i64 = 2_020;
const CHEQUE: i64 = 500;
const OVERDRAFT_FEE: i64 = 100;

pub(super) const WORKLOAD: Generator = Generator {
    name: "smallbank",
    help: "SmallBank: six short transactions on savings and checking accounts",
    params: PARAMS,
    event_cost: None,
    generate,
};

fn generate(plan: &Plan) -> Result<Instance, ParamError> {
    let law = KeyLaw::of(plan);
    let mut schema = Schema::new();
    let work = plan.work_of(NO_WORK.get(&plan.params));
    let bank = Bank::new(&mut schema, law.keys(), plan.seed, work);
    let auditor = bank.clone();
    let instance = Instance::generate(plan, schema, bank, |_, rng| Event::draw(&law, rng))?;
    Ok(instance.with_invariant(move |state| auditor.no_savings_overdrawn(state)))
}

#[derive(Clone, Copy, Debug)]
enum Event {
    Amalgamate { from: u32, to: u32 },
    Balance(u32),
    DepositChecking(u32),
    SendPayment { from: u32, to: u32 },
    TransactSavings(u32),
    WriteCheck(u32),
}

impl Event {
    fn draw(law: &KeyLaw, rng: &mut impl Rng) -> Self {
        let (from, to) = law.draw_pair(rng);
        match rng.random_range(0..100) {
            0..15 => Self::Amalgamate { from, to },
            15..30 => Self::Balance(from),
            30..45 => Self::DepositChecking(from),
            45..70 => Self::SendPayment { from, to },
            70..85 => Self::TransactSavings(from),
            _ => Self::WriteCheck(from),
        }
    }

    /// The same event, with each name replaced by its customer's number.
    #[inline]
    fn look_up(mut self, mut number_of: impl FnMut(u32) -> u32) -> Self {
        match &mut self {
            Self::Amalgamate { from, to } | Self::SendPayment { from, to } => {
                (*from, *to) = (number_of(*from), number_of(*to));
            }
            Self::Balance(of)
            | Self::DepositChecking(of)
            | Self::TransactSavings(of)
            | Self::WriteCheck(of) => *of = number_of(*of),
        }
        self
    }
}

#[derive(Clone)]
struct Bank {
    customers: usize,
    /// For each name, the number of the customer's rows in the other two tables.
    accounts: Array<u64>,
    savings: Array<i64>,
    checking: Array<i64>,
    work: Work,
}

impl Bank {
    fn new(schema: &mut Schema, customers: usize, seed: u64, work: Work) -> Self {
        let bank = Self {
            customers,
            accounts: schema.array("accounts", customers, 0),
            savings: schema.array("savings", customers, 0),
            checking: schema.array("checking", customers, 0),
            work,
        };
        let accounts = bank.accounts.clone();
        let tables = [bank.savings.clone(), bank.checking.clone()];
        schema.load(move |cx| {
            let mut rng = load_rng(seed, 0);
            (0..customers).for_each(|name| accounts.put(cx, name, name as u64));
            for table in &tables {
                for customer in 0..customers {
                    table.put(cx, customer, rng.random_range(1_000_000..=5_000_000));
                }
            }
        });
        bank
    }

    fn no_savings_overdrawn(&self, state: &State) -> Result<(), String> {
        match (0..self.customers).find(|&customer| *self.savings.peek(state, customer) < 0) {
            Some(customer) => Err(format!("customer {customer}'s savings are below 0")),
            None => Ok(()),
        }
    }
}

impl Operator for Bank {
    type Event = Event;
    /// The balance or the total that the event came to, and the work's result.
    type Output = (i64, u64);

    #[inline]
    fn process(&self, &event: &Event, cx: &mut impl Context<Self::Output>) -> Result<(), Reject> {
        let Self {
            savings, checking, ..
        } = self;
        let event = event.look_up(|name| *self.accounts.get(cx, name as usize) as u32);
        let get = |cx: &mut _, table: &Array<i64>, customer: u32| *table.get(cx, customer as usize);
        let seen = match event {
            Event::Amalgamate { from, to } => [
                get(cx, savings, from) + get(cx, checking, from),
                get(cx, checking, to),
            ],
            Event::Balance(of) | Event::WriteCheck(of) => {
                [get(cx, savings, of), get(cx, checking, of)]
            }
            Event::DepositChecking(of) => [0, get(cx, checking, of)],
            Event::SendPayment { from, to } => [get(cx, checking, from), get(cx, checking, to)],
            Event::TransactSavings(of) => [get(cx, savings, of), 0],
        };
        let result = cx.work(self.work, blend(seen[0] as u64, seen[1] as u64));
        let mut put = |table: &Array<i64>, customer: u32, balance| {
            table.put(cx, customer as usize, balance);
            balance
        };
        let balance = match (event, seen) {
            (Event::Amalgamate { from, to }, [funds, received]) => {
                put(savings, from, 0);
                put(checking, from, 0);
                put(checking, to, received + funds)
            }
            (Event::Balance(_), [saved, held]) => saved + held,
            (Event::DepositChecking(of), [_, held]) => put(checking, of, held + DEPOSIT),
            (Event::SendPayment { from, to }, [held, received]) if held >= PAYMENT => {
                put(checking, to, received + PAYMENT);
                put(checking, from, held - PAYMENT)
            }
            (Event::TransactSavings(of), [saved, _]) if saved >= WITHDRAWAL => {
                put(savings, of, saved - WITHDRAWAL)
            }
            (Event::SendPayment { .. } | Event::TransactSavings(_), _) => return Err(Reject),
            (Event::WriteCheck(of), [saved, held]) => {
                let fee = if saved + held < CHEQUE {
                    OVERDRAFT_FEE
                } else {
                    0
                };
                put(checking, of, held - CHEQUE - fee)
            }
        };
        cx.emit((balance, result));
        Ok(())
    }

    /// As its hints do, this relies on customers being numbered in order of name.
    #[inline]
    fn owner(&self, event: &Event) -> Option<Owner<'_>> {
        match *event {
            Event::Amalgamate { .. } | Event::SendPayment { .. } => None,
            Event::Balance(of)
            | Event::DepositChecking(of)
            | Event::TransactSavings(of)
            | Event::WriteCheck(of) => Some(self.accounts.owner(of as usize)),
        }
    }

    #[inline]
    fn hints(&self, &event: &Event, hints: &mut Hints) -> bool {
        let Self {
            savings, checking, ..
        } = self;
        // A hint cannot read the state, but customers are numbered in order of name.
        let event = event.look_up(|name| {
            self.accounts.hint_read(hints, name as usize);
            name
        });
        match event {
            Event::Amalgamate { from, to } => {
                savings.hint_write(hints, from as usize);
                checking.hint_write(hints, from as usize);
                checking.hint_write(hints, to as usize);
            }
            Event::Balance(of) => {
                savings.hint_read(hints, of as usize);
                checking.hint_read(hints, of as usize);
            }
            Event::DepositChecking(of) => checking.hint_write(hints, of as usize),
            Event::SendPayment { from, to } => {
                checking.hint_write(hints, from as usize);
                checking.hint_write(hints, to as usize);
            }
            Event::TransactSavings(of) => savings.hint_write(hints, of as usize),
            Event::WriteCheck(of) => {
                savings.hint_read(hints, of as usize);
                checking.hint_write(hints, of as usize);
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use inorder_stm::{Job, stream};

    use super::*;

    fn total(bank: &Bank, state: &State) -> i64 {
        let of =
            |customer| *bank.savings.peek(state, customer) + *bank.checking.peek(state, customer);
        (0..bank.customers).map(of).sum()
    }

    #[test]
    fn an_emptied_account_refuses_payments_and_pays_a_fee_for_a_cheque() {
        let mut schema = Schema::new();
        let bank = Bank::new(&mut schema, 2, 1, Work::default());
        let opening = total(&bank, &schema.state());
        assert!((4_000_000..=20_000_000).contains(&opening));
        let events = [
            Event::Amalgamate { from: 0, to: 1 },
            Event::Balance(1),
            Event::SendPayment { from: 0, to: 1 },
            Event::TransactSavings(0),
            Event::DepositChecking(0),
            Event::WriteCheck(0),
            Event::SendPayment { from: 1, to: 0 },
            Event::Balance(0),
        ];
        let outputs = super::super::outputs_of(&bank, &schema, &events);
        let [_, all, deposited, overdrawn, _, last] = outputs[..] else {
            panic!("two events are refused: {outputs:?}");
        };
        assert_eq!(
            [all.0, deposited.0, overdrawn.0, last.0],
            [opening, 130, -470, 30]
        );
    }

    #[test]
    fn money_enters_and_leaves_only_by_deposits_withdrawals_and_cheques() {
        let mut schema = Schema::new();
        let bank = Bank::new(&mut schema, 50, 1, Work::default());
        let (law, mut rng) = (KeyLaw::new(50, 0.0), load_rng(2, 0));
        let events = Vec::from_iter((0..5_000).map(|_| Event::draw(&law, &mut rng)));
        let (mut state, mut outputs) = (schema.state(), Vec::new());
        let opening = total(&bank, &state);
        let job = Job::new(&bank, stream::slice(&events), &mut outputs);
        job.run(&mut state).unwrap();
        drop(job);
        let (mut flow, mut cheques) = (0, 0);
        for output in &outputs {
            match events[output.event as usize] {
                Event::DepositChecking(_) => flow += DEPOSIT,
                Event::TransactSavings(_) => flow -= WITHDRAWAL,
                Event::WriteCheck(_) => cheques += 1,
                _ => {}
            }
        }
        let fees = opening + flow - cheques * CHEQUE - total(&bank, &state);
        assert!(fees % OVERDRAFT_FEE == 0 && (1..cheques).contains(&(fees / OVERDRAFT_FEE)));
        assert!((680..820).contains(&cheques) && outputs.len() < events.len());
        assert_eq!(bank.no_savings_overdrawn(&state), Ok(()));
    }
}
