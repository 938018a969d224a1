//! What the built-in graphs share: whole numbers, and their parameter `work`.

use std::hint::black_box;
use std::marker::PhantomData;
use std::time::Duration;

use inorder_stages::dataflow::Edge;
use inorder_stm::params::Typed;
use inorder_stm::{Context, Hints, Map, Operator, Owner, Reject, StateKey, Work};

use super::{Builder, HandRun, ToLine};
use crate::trace::{BadRow, Row};

pub(super) const WORK: Typed<Duration> = Typed::duration(
    "work",
    "0",
    "1s",
    "computation for each event, in a keyed node",
);

pub(super) fn read_whole(row: &Row<'_>, field: usize) -> Result<u64, BadRow> {
    u64::try_from(row.units(field, 0)?).map_err(|_| row.refuse(field, "is 2^64 or more"))
}

/// Adds the output, and with any `work` a node beside it that computes on the key of each event.
pub(super) fn output_with_work<'g, T: ToLine, K: StateKey>(
    graph: &'g Builder<'_>,
    (name, mut values): (&str, Edge<'g, T>),
    keys: impl FnOnce() -> Edge<'g, K>,
) {
    let duration = WORK.get(graph.params());
    if !duration.is_zero() {
        let nothing = keys().operator("work", |schema| Busy {
            counts: schema.map("work"),
            work: graph.work(duration),
            output: PhantomData,
        });
        values = values.union("after work", [nothing]);
    }
    graph.output(name, values);
}

/// Times a hand-written loop, and with it the same work.
pub(super) fn time_with_work(run: &mut HandRun<'_>, body: impl FnOnce()) {
    let duration = WORK.get(run.params());
    let (work, events) = (
        run.work(duration),
        run.events().len() as u64 * u64::from(!duration.is_zero()),
    );
    run.time(|| {
        (0..events).for_each(|event| _ = black_box(work.run(event)));
        body();
    });
}

struct Busy<K, T> {
    counts: Map<K, u64>,
    work: Work,
    output: PhantomData<fn() -> T>,
}

impl<K: StateKey, T: Send + 'static> Operator for Busy<K, T> {
    type Event = K;
    type Output = T;

    fn process(&self, key: &K, cx: &mut impl Context<T>) -> Result<(), Reject> {
        let count = self.counts.get(cx, key).map_or(0, |count| *count);
        black_box(cx.work(self.work, count));
        self.counts.put(cx, key, count + 1);
        Ok(())
    }

    fn owner(&self, key: &K) -> Option<Owner<'_>> {
        Some(self.counts.owner(key))
    }

    fn hints(&self, key: &K, hints: &mut Hints) -> bool {
        self.counts.hint_write(hints, key);
        true
    }

    fn rejects_before_writing(&self) -> bool {
        true
    }
}
