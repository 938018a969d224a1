use std::hint::black_box;

use inorder_stm::params::{Param, ParamError, Params};
use inorder_stm::stream::Emitted;
use inorder_stm::{Calibration, Context, Hints, Map, Operator, Reject, Schema, Work};
use serde::{Deserialize, Serialize};

use crate::generators::blend;
use crate::replay::{Field, Line, RowOperator};
use crate::trace::{BadRow, Key, Row};

inorder_stm::params! { PARAMS = [
    WORK = duration("work", "100us", "1s", "computation in the average event; a replay, which knows no average, gives it to each"),
] }

const READS: usize = 0;
const WRITES: usize = 1;
const ADDS: usize = 2;
const COST: usize = 3;

pub(super) struct AccessSets {
    values: Map<Key, u64>,
    work: Work,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Transaction {
    reads: Vec<Key>,
    writes: Vec<Key>,
    adds: Vec<Key>,
    cost: f64,
    /// Its share of the work, once the mean cost is known.
    work: Option<Work>,
}

impl Operator for AccessSets {
    type Event = Transaction;
    /// A hash of all that it read.
    type Output = u64;

    fn process(&self, event: &Transaction, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let mut digest = cx.event();
        for key in &event.reads {
            digest = blend(digest, self.values.get(cx, key).map_or(0, |value| *value));
        }
        // Results don't depend on the work, so they are the same on every machine.
        black_box(cx.work(event.work.unwrap_or(self.work), digest));
        // Values leave room for 2^47 adds, so that none overflows.
        for (place, key) in (1..).zip(&event.writes) {
            self.values.put(cx, key, blend(digest, place) >> 1);
        }
        for key in &event.adds {
            self.values
                .add(cx, key, 1 + (blend(digest, 0) >> 48) as i64);
        }
        cx.emit(digest);
        Ok(())
    }

    fn hints(&self, event: &Transaction, hints: &mut Hints) -> bool {
        (event.reads.iter()).for_each(|key| self.values.hint_read(hints, key));
        (event.writes.iter().chain(&event.adds)).for_each(|key| self.values.hint_write(hints, key));
        true
    }
}

impl RowOperator for AccessSets {
    const NAME: &str = "access-sets";
    const HELP: &str = "repeats recorded reads, writes and adds, such as a block's transactions";
    const FIELDS: &[Field] = &[
        Field::required("reads"),
        Field::required("writes"),
        Field::optional("adds"),
        Field::optional("cost"),
    ];
    const PARAMS: &[Param] = PARAMS;
    const HEADER: &str = "event,digest";

    fn new(params: &Params, schema: &mut Schema) -> Result<Self, ParamError> {
        Ok(Self {
            values: schema.map("values"),
            work: Calibration::host().work(WORK.get(params)),
        })
    }

    fn read(&self, row: &Row<'_>) -> Result<Transaction, BadRow> {
        let cost = if row.has(COST) { row.float(COST)? } else { 1.0 };
        if cost < 0.0 {
            return Err(row.refuse(COST, "is a negative cost"));
        }
        Ok(Transaction {
            reads: row.keys(READS)?,
            writes: row.keys(WRITES)?,
            adds: row.keys(ADDS)?,
            cost,
            work: None,
        })
    }

    fn write(&self, output: &Emitted<u64>, line: &mut Line<'_>) {
        // The prefix keeps a spreadsheet from rounding it.
        (line.count(output.event)).plain(format_args!("{:#018x}", output.value));
    }

    fn spread_work(events: &mut [Transaction], mean: Work) -> bool {
        let mean_cost = events.iter().map(|event| event.cost).sum::<f64>() / events.len() as f64;
        for event in events {
            let share = match mean_cost > 0.0 {
                true => event.cost / mean_cost,
                false => 1.0,
            };
            let steps = (share * mean.steps() as f64).round();
            event.work = Some(Work::from_steps(steps as u64));
        }
        true
    }
}
