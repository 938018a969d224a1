//! An outside crate's graph, whose shape is drawn from a parameter.

use inorder::executors::dataflow::{Dataflow, Edge, GraphError};
use inorder::executors::graph::{JoinKey, JoinWindow, Window, aggregate};
use inorder::rand::{RngExt, SeedableRng};
use inorder::stm::params::{Param, Params, Typed};
use inorder::stm::{Context, Map, Operator, Reject};
use inorder::workloads::graphs::{Application, Builder, FromRow, Generator, ToLine};
use inorder::workloads::replay::{Field, Line};
use inorder::workloads::trace::{BadRow, Row};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

const SHAPE: Typed<u64> = Typed::integer("shape", "0", 0..=u64::MAX, "seeds the graph");
const FLAW: Typed<&str> = Typed::choice("flaw", &["none", "cycle", "dead-end"], "spoils it");
/// Stands for an edit of the graph's code between two runs.
pub const EDITED: &str = "INORDER_TEST_EDITED_GRAPH";

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Tick {
    time: i64,
    key: u64,
    value: u64,
}

impl Tick {
    fn with(self, value: u64) -> Self {
        let value = self.value.wrapping_mul(31).wrapping_add(value);
        Self { value, ..self }
    }
}

impl ToLine for Tick {
    const FIELDS: &[Field] = &[
        Field::required("at"),
        Field::required("key"),
        Field::required("value"),
    ];

    fn write(&self, line: &mut Line<'_>) {
        line.plain(self.time).count(self.key).count(self.value);
    }
}

impl FromRow for Tick {
    fn read(row: &Row<'_>) -> Result<Self, BadRow> {
        Ok(Self {
            time: row.units(0, 0)? as i64,
            key: row.units(1, 0)? as u64,
            value: row.units(2, 0)? as u64,
        })
    }

    fn time(&self) -> i64 {
        self.time
    }
}

/// Uses all that a context offers, and rejects some values after it has written.
struct Moody(Map<u64, u64>);

impl Operator for Moody {
    type Event = Tick;
    type Output = Tick;

    fn process(&self, tick: &Tick, cx: &mut impl Context<Tick>) -> Result<(), Reject> {
        let old = self.0.get(cx, &tick.key).map_or(0, |old| *old);
        let new = tick.with(old).with(cx.random()).with(cx.event());
        self.0.put(cx, &tick.key, new.value);
        cx.emit(new);
        (!new.value.is_multiple_of(7)).then_some(()).ok_or(Reject)
    }
}

fn keys() -> (JoinKey<Tick, u64>, JoinKey<Tick, u64>) {
    let key = || JoinKey::new(|tick: &Tick| tick.key, |tick| tick.time);
    (key(), key())
}

fn add<'g>(kind: u64, name: &str, first: Edge<'g, Tick>, second: Edge<'g, Tick>) -> Edge<'g, Tick> {
    let flat = format!("{name}-flat");
    let windowed = |window| {
        let sum = aggregate::custom(
            |tick: &Tick| *tick,
            |earlier, later| Tick {
                value: earlier.value ^ later.value,
                ..*later
            },
        );
        (first.window(name, window, |tick| tick.key, sum)).map(&flat, |window| window.value)
    };
    match kind {
        0 => first.operator(name, |schema| Moody(schema.map("moods"))),
        1 => first.merge(name, [second], |tick| tick.time, 20),
        2 => windowed(
            Window::time(12, |tick: &Tick| tick.time)
                .sliding(4)
                .lateness(3),
        ),
        3 => (first.join(name, second, JoinWindow::within(2).lateness(30), keys()))
            .flat_map(&flat, |(left, right)| {
                Some(left.with(right.value)).filter(|tick| tick.value % 3 > 0)
            }),
        4 => (first.join_latest(name, second, 15, keys())).map(&flat, |(left, right)| {
            left.with(right.map_or(0, |right| right.value))
        }),
        5 => first.union(name, [second]),
        6 => windowed(Window::count(2)),
        _ => first.flat_map(name, |tick| vec![tick.with(1); (tick.value % 3) as usize]),
    }
}

pub struct Tangle;

impl Application for Tangle {
    fn name(&self) -> &'static str {
        "tangle"
    }

    fn help(&self) -> &'static str {
        "a random graph"
    }

    fn params(&self) -> &'static [Param] {
        &[SHAPE.param, FLAW.param]
    }

    /// Node `n0` has state. Every shape has fan-out, a merge, a window and both joins.
    fn describe(&self, graph: &Builder<'_>) {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(SHAPE.get(graph.params()));
        let mut edges = vec![graph.input::<Tick>("left"), graph.input("right")];
        let mut is_taken = vec![false; 2];
        // A window's result has the time of its last tick, and not that of its end.
        let mut lags = vec![false; 2];
        let turn = rng.random_range(0..4);
        for node in 0..rng.random_range(5..9) {
            let kind = match node {
                0 => 0,
                1..=4 => 1 + (node + turn) % 4,
                _ => rng.random_range(0..8),
            };
            let [first, second] = [(); 2].map(|()| rng.random_range(0..edges.len()));
            is_taken[first] = true;
            let takes_second = matches!(kind, 1 | 3..=5);
            is_taken[second] |= takes_second;
            let lag = kind == 2 || lags[first] || takes_second && lags[second];
            let edge = add(kind, &format!("n{node}"), edges[first], edges[second]);
            edges.push(if kind == 1 && lag {
                edge.by_own_time()
            } else {
                edge
            });
            lags.push(lag);
            is_taken.push(false);
        }
        is_taken[2] = false;
        if std::env::var_os(EDITED).is_some() {
            edges[2] = edges[2].filter("edit", |_| true);
        }
        for (index, &edge) in edges
            .iter()
            .enumerate()
            .filter(|(index, _)| !is_taken[*index])
        {
            graph.output(&format!("out{index}"), edge);
        }
        match FLAW.get(graph.params()) {
            "cycle" => graph.output("looped", edges[0].union("loop", [graph.named("loop")])),
            "dead-end" => _ = edges[0].filter("idle", |_| true),
            _ => {}
        }
    }

    fn generator(&self, dataflow: &Dataflow, _: &Params) -> Result<Generator, GraphError> {
        let inputs = [dataflow.input("left")?, dataflow.input("right")?];
        Ok(Box::new(move |number, rng| {
            inputs[rng.random_range(0..2)].event(Tick {
                time: number as i64,
                key: rng.random_range(0..4),
                value: rng.random_range(0..1000),
            })
        }))
    }
}
