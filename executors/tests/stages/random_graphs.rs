//! Random graphs against a plain model, which sorts all that reaches a node and knows no watermark.
//! `INORDER_SHAPES` sets how many.

use std::cell::Cell;
use std::collections::BTreeMap;

use inorder_executors::dataflow::{Dataflow, Description, Edge, Event, Inputs, Output, Staging};
use inorder_executors::graph::{JoinKey, JoinWindow, Node, Window, aggregate};
use inorder_executors::{Executor, built_ins};
use inorder_stm::stream::{self, Emitted, Source};
use inorder_stm::{Context, Job, Map, Operator, Owner, Partitioned, Reject, State};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;
use serde::{Deserialize, Serialize};

use crate::{setup, simulated};

const KEYS: u8 = 4;
const INPUTS: [&str; 3] = ["first", "second", "prices"];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Tick {
    time: i64,
    /// A window's result stands just before its end.
    is_raw: bool,
    key: u8,
    value: u64,
}

impl Tick {
    /// Depends on the order of the values.
    fn with(self, values: impl IntoIterator<Item = u64>) -> Self {
        let blend = |a: u64, b: u64| (a.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ b).rotate_left(23);
        let value = values.into_iter().fold(self.value, blend);
        Self { value, ..self }
    }

    fn of_window(key: u8, end: i64, values: impl IntoIterator<Item = u64>) -> Self {
        Self {
            time: end,
            is_raw: false,
            key,
            value: 1,
        }
        .with(values)
    }

    fn place(&self) -> (i64, bool) {
        (self.time, self.is_raw)
    }
}

/// Folds each key's values, and rejects some after it has written.
struct Fold(Map<u8, u64>);

impl Operator for Fold {
    type Event = Tick;
    type Output = Tick;

    fn process(&self, tick: &Tick, cx: &mut impl Context<Tick>) -> Result<(), Reject> {
        let folded = tick.with(self.0.get(cx, &tick.key).map(|old| *old));
        self.0.put(cx, &tick.key, folded.value);
        cx.emit(folded);
        (!folded.value.is_multiple_of(5))
            .then_some(())
            .ok_or(Reject)
    }

    fn owner(&self, tick: &Tick) -> Option<Owner<'_>> {
        Some(self.0.owner(&tick.key))
    }
}

/// An edge, and what the model says that it carries for each key.
#[derive(Clone)]
struct Both<'g>(Edge<'g, Tick>, Vec<Vec<Tick>>);

impl<'g> Both<'g> {
    fn then(&self, edge: Edge<'g, Tick>, model: impl Fn(usize, &[Tick]) -> Vec<Tick>) -> Self {
        Self(
            edge,
            self.1
                .iter()
                .enumerate()
                .map(|(key, ticks)| model(key, ticks))
                .collect(),
        )
    }

    fn windowed(&self, name: &str, window: Window<Tick>) -> Edge<'g, Tick> {
        let list = aggregate::custom(|tick: &Tick| vec![tick.value], |a, b| [&a[..], b].concat());
        let is_summed = name.ends_with("sum");
        (self.0.window(name, window, |tick| tick.key, list)).map(
            &format!("{name} result"),
            move |window| {
                let mut values = window.value.clone();
                values.sort_by_key(|value| is_summed.then_some(*value));
                Tick::of_window(window.key, window.end, values)
            },
        )
    }

    /// One whose name ends in `sum` takes no notice of the order of its values.
    fn time_window(&self, name: &str, rng: &mut Rng) -> Self {
        let (size, slide) = (rng.random_range(1..20), rng.random_range(2..12));
        let window = Window::time(size as u64, |tick: &Tick| tick.time).sliding(slide as u64);
        let window = window.lateness(*[0, 0, 7].choose(rng).unwrap());
        self.then(self.windowed(name, window), |key, ticks| {
            let mut windows = BTreeMap::<i64, Vec<u64>>::new();
            for tick in ticks {
                for start in (tick.time - size + 1..=tick.time).filter(|start| start % slide == 0) {
                    windows.entry(start + size).or_default().push(tick.value);
                }
            }
            let result = |(end, mut values): (i64, Vec<u64>)| {
                values.sort_by_key(|value| name.ends_with("sum").then_some(*value));
                Tick::of_window(key as u8, end, values)
            };
            windows.into_iter().map(result).collect()
        })
    }

    fn grow(&self, name: &str, (other, prices): (&Self, &Self), rng: &mut Rng) -> Self {
        let (edge, span, flat) = (self.0, rng.random_range(1..25), &format!("{name} result"));
        let keys = || {
            [(); 2]
                .map(|()| JoinKey::new(|tick: &Tick| tick.key, |tick| tick.time))
                .into()
        };
        match rng.random_range(0..10) {
            0 => {
                let copies = |tick: &Tick| vec![tick.with([1]); (tick.value % 3) as usize];
                self.then(edge.flat_map(name, copies), |_, ticks| {
                    ticks.iter().flat_map(copies).collect()
                })
            }
            1 => self.then(
                edge.operator(name, |schema| Fold(schema.map(name))),
                |_, ticks| {
                    let mut old = None;
                    let fold = |tick: &Tick| {
                        Some(tick.with(old))
                            .filter(|new| new.value % 5 > 0)
                            .inspect(|new| old = Some(new.value))
                    };
                    ticks.iter().filter_map(fold).collect()
                },
            ),
            9 => {
                let both = |earlier: &Tick, later: &Tick| later.with([earlier.value]);
                let pairs = Window::count(2).sliding(1);
                let pairs = edge.window(
                    name,
                    pairs,
                    |tick| tick.key,
                    aggregate::custom(|tick| *tick, both),
                );
                self.then(pairs.map(flat, |pair| pair.value), |_, ticks| {
                    ticks
                        .windows(2)
                        .map(|pair| both(&pair[0], &pair[1]))
                        .collect()
                })
            }
            2 | 3 => self.time_window(name, rng),
            4 => {
                let window = Window::session(span as u64, |tick: &Tick| tick.time);
                self.then(self.windowed(name, window), |key, ticks| {
                    let result = |run: &[Tick]| {
                        Tick::of_window(
                            key as u8,
                            run[run.len() - 1].time + span,
                            run.iter().map(|tick| tick.value),
                        )
                    };
                    ticks
                        .chunk_by(|a, b| b.time - a.time <= span)
                        .map(result)
                        .collect()
                })
            }
            5 => self.then(
                edge.merge(name, [other.0], |tick| tick.time, 0),
                |key, ticks| {
                    let mut both = [ticks, &other.1[key]].concat();
                    both.sort_by_key(Tick::place);
                    both
                },
            ),
            6 | 7 => {
                let right = match rng.random_bool(0.5) {
                    true => prices.time_window(&format!("{name} prices"), rng),
                    false => prices.clone(),
                };
                let priced =
                    |left: &Tick, right: Option<&Tick>| left.with(right.map(|right| right.value));
                let joined = edge.join_latest(name, right.0, span as u64, keys());
                self.then(
                    joined.map(flat, move |pair| priced(&pair.0, pair.1.as_ref())),
                    |key, ticks| {
                        let as_of = |left: &Tick| {
                            let latest = right.1[key]
                                .iter()
                                .rfind(|right| right.place() <= left.place());
                            priced(left, latest.filter(|right| left.time - right.time <= span))
                        };
                        ticks.iter().map(as_of).collect()
                    },
                )
            }
            _ => {
                let tumbles = rng.random_bool(0.5);
                let window =
                    [JoinWindow::within, JoinWindow::tumbling][usize::from(tumbles)](span as u64);
                let meet = |a: i64, b: i64| {
                    if tumbles {
                        a.div_euclid(span) == b.div_euclid(span)
                    } else {
                        (a - b).abs() <= span
                    }
                };
                let joined = edge
                    .join(name, other.0, window, keys())
                    .map(flat, |(left, right)| left.with([right.value]));
                let pairs = self.then(joined, |key, ticks| {
                    let pairs = ticks
                        .iter()
                        .flat_map(|left| other.1[key].iter().map(move |right| (left, right)));
                    let pairs = pairs.filter(|(left, right)| meet(left.time, right.time));
                    pairs
                        .map(|(left, right)| left.with([right.value]))
                        .collect()
                });
                pairs.time_window(&format!("{name} sum"), rng)
            }
        }
    }
}

/// With leaps in time, and ties between keys.
fn traces(rng: &mut Rng) -> [Vec<Tick>; 3] {
    let (mut traces, mut time) = <([Vec<Tick>; 3], i64)>::default();
    for _ in 0..60 {
        time += *[1, 1, 1, 2, 3, 40].choose(rng).unwrap();
        for key in 0..KEYS {
            let tick = Tick {
                time: time - 100,
                is_raw: true,
                key,
                value: rng.random(),
            };
            traces
                .get_mut(rng.random_range(0..6))
                .into_iter()
                .for_each(|trace| trace.push(tick));
        }
    }
    traces
}

/// The graph, and what each of its outputs must give.
fn graph(seed: u64, traces: &[Vec<Tick>; 3]) -> (Dataflow, Vec<Vec<Vec<Tick>>>) {
    let (graph, rng) = (Description::new(), &mut Rng::seed_from_u64(seed));
    let input = |(name, trace): (&&str, &Vec<Tick>)| {
        let of_key = |key| {
            trace
                .iter()
                .copied()
                .filter(|tick| tick.key == key)
                .collect()
        };
        Both(
            graph.timed_input(name, |tick: &Tick| tick.time),
            (0..KEYS).map(of_key).collect(),
        )
    };
    let mut edges = Vec::from_iter(INPUTS.iter().zip(traces).map(input));
    let prices = edges.remove(2);
    for node in 0..rng.random_range(2..7) {
        let [first, other] = [(); 2].map(|()| edges.choose(rng).unwrap());
        edges.push(first.grow(&format!("n{node}"), (other, &prices), rng));
    }
    edges.push(prices);
    (edges.iter().enumerate()).for_each(|(number, edge)| edge.0.output(&number.to_string()));
    let expected = edges.into_iter().map(|edge| edge.1).collect();
    (graph.build().unwrap(), expected)
}

/// Each input pauses at random.
fn paused<'a>(dataflow: &'a Dataflow, traces: &'a [Vec<Tick>; 3], seed: u64) -> impl Source<Event> {
    (INPUTS.iter().zip(traces)).fold(
        Inputs::new(dataflow).without_clock(),
        |inputs, (name, trace)| {
            let (input, mut rest) = (dataflow.input(name).unwrap(), trace.iter());
            let mut rng = Rng::seed_from_u64(seed ^ trace.len() as u64);
            inputs.feed(true, move |events, _| {
                let count = rng.random_range(0..3) * rng.random_range(0..9);
                events.extend(rest.by_ref().take(count).map(|tick| input.event(*tick)));
                Ok(rest.len() > 0)
            })
        },
    )
}

fn run(
    dataflow: &Dataflow,
    source: impl Source<Event>,
    execute: &dyn Fn(&Job<'_>, &mut State),
) -> (Vec<Emitted<Output>>, u64) {
    let (mut outputs, mut state) = (Vec::new(), dataflow.schema().state());
    let job = Job::new(
        dataflow,
        source,
        stream::compared(&mut outputs, stream::debug_text),
    );
    execute(&job, &mut state);
    drop(job);
    assert_eq!(dataflow.late(&state), 0, "{:#?}", dataflow.outline());
    (outputs, state.digest())
}

#[test]
fn random_graphs_give_what_a_plain_model_does_in_every_way() {
    let mut executors = built_ins();
    executors.retain(|executor| executor.preserves_order() && executor.can_simulate());
    let (mut results, aborts, owned) = (0, Cell::new(0), Cell::new(0));
    let shapes = std::env::var("INORDER_SHAPES").map_or(60, |shapes| shapes.parse().unwrap());
    // In the last, a left value comes before the right window of the same end has closed.
    for seed in (0..shapes).chain([936]) {
        let rng = &mut Rng::seed_from_u64(!seed);
        let traces = traces(rng);
        let alone = traces
            .clone()
            .map(|trace| Vec::from_iter(trace.into_iter().filter(|tick| tick.key == 0)));
        let (dataflow, expected) = graph(seed, &traces);
        let plainly = |job: &Job<'_>, state: &mut State| drop(job.run(state).unwrap());
        let whole = run(&dataflow, paused(&dataflow, &traces, 0), &plainly);
        let of_one_key = run(&dataflow, paused(&dataflow, &alone, 0), &plainly);
        for (outputs, keys) in [(&whole.0, KEYS), (&of_one_key.0, 1)] {
            for (number, key) in
                (0..expected.len()).flat_map(|number| (0..keys).map(move |key| (number, key)))
            {
                let own = outputs
                    .iter()
                    .filter(|output| dataflow.name_of(&output.value) == number.to_string());
                let ticks = own
                    .map(|output| *output.value.get::<Tick>().unwrap())
                    .filter(|tick| tick.key == key);
                assert_eq!(
                    Vec::from_iter(ticks),
                    expected[number][key as usize],
                    "seed {seed}, output {number} of {:#?}",
                    dataflow.outline()
                );
                results += expected[number][key as usize].len();
            }
        }

        let executor: &dyn Executor = &*executors[seed as usize % executors.len()];
        let mut setup = setup(executor, 3);
        for (name, value) in [
            ("crashes", "3"),
            ("crash_after", "25"),
            ("checkpoint_interval", "100us"),
        ] {
            _ = setup.params.set(name, value);
        }
        let folded = |job: &Job<'_>, state: &mut State| {
            aborts.update(|sum| {
                sum + simulated(|| executor.run(job, state, &setup))
                    .unwrap()
                    .aborts
            })
        };
        let owners = |job: &Job<'_>, state: &mut State| {
            let report = Partitioned
                .run(job, state, &crate::setup(&Partitioned, 3))
                .unwrap();
            owned.update(|sum| sum + report.counters["owned_events"]);
        };
        let staged = |job: &Job<'_>, state: &mut State| {
            let staging = || {
                Staging::new(&dataflow, 2)
                    .place(Node::named("n1").threads(2).capacity(1))
                    .unwrap()
            };
            let first = Node::named("n0").executor(executor, crate::setup(executor, 2));
            let staging = || staging().place(first).unwrap_or_else(|_| staging());
            simulated(|| staging().run(job, state)).unwrap();
        };
        for (way, execute) in [
            ("folded", &folded as &dyn Fn(&Job<'_>, &mut State)),
            ("staged", &staged),
            ("owned", &owners),
        ] {
            let found = run(&dataflow, paused(&dataflow, &traces, seed + 1), execute);
            assert!(found == whole, "seed {seed}, {way} on {}", executor.name());
        }
    }
    assert!(
        results > 10_000 && aborts.get() > 0 && owned.get() > 500,
        "{results} results"
    );
}
