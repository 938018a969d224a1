//! Random graphs, randomly placed, against an evaluation that knows no stages and no parcels.

use inorder_executors::graph::{Graph, Node, Stream, Window, aggregate};
use inorder_executors::{Executor, built_ins};
use inorder_stm::stream::debug_text;
use inorder_stm::{Array, Context, Hints, Operator, Reject, Schema};
use proptest::prelude::*;

use crate::{in_time, setup, simulated};

#[derive(Clone, Debug)]
enum Kind {
    Filter(u64),
    Map(u64),
    FlatMap,
    Tally,
    Window(usize),
    Split(Vec<Step>, Vec<Step>),
    Fork(Vec<Step>, Vec<Step>),
}

/// A node, and a number that chooses its place.
type Step = (Kind, usize);

fn any_steps(depth: u32) -> BoxedStrategy<Vec<Step>> {
    let plain = prop_oneof![
        (1..5u64).prop_map(Kind::Filter),
        (1..9u64).prop_map(Kind::Map),
        Just(Kind::FlatMap),
        Just(Kind::Tally),
        (1..4usize).prop_map(Kind::Window),
    ];
    let kind = match depth {
        0 => plain.boxed(),
        _ => {
            let sides = (any_steps(depth - 1), any_steps(depth - 1), any::<bool>());
            prop_oneof![2 => plain, 1 => sides.prop_map(|(a, b, forks)| if forks { Kind::Fork(a, b) } else { Kind::Split(a, b) })].boxed()
        }
    };
    prop::collection::vec((kind, 0..1000usize), depth as usize / 2..4).boxed()
}

fn blend(a: u64, b: u64) -> u64 {
    a.wrapping_mul(31).wrapping_add(b) % 1_000_003
}

/// Depends on order and on event numbers, rejects some events, and has the last word.
struct Tally(Array<u64>);

impl Operator for Tally {
    type Event = u64;
    type Output = u64;

    fn process(&self, &value: &u64, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let total = blend(*self.0.get(cx, value as usize % 4), value + cx.event());
        self.0.put(cx, value as usize % 4, total);
        cx.emit(total);
        if total.is_multiple_of(5) {
            Err(Reject)
        } else {
            Ok(())
        }
    }

    fn hints(&self, &value: &u64, hints: &mut Hints) -> bool {
        self.0.hint_write(hints, value as usize % 4);
        true
    }

    fn finish(&self, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let total = *self.0.get(cx, 0);
        cx.emit(total);
        Ok(())
    }
}

/// Each value goes with the number of the input event that it came of.
fn evaluate(steps: &[Step], mut events: Vec<(usize, u64)>) -> Vec<(usize, u64)> {
    for (kind, _) in steps {
        let all = events.into_iter();
        let union = |first: &[Step], second: &[Step], (a, b)| {
            let mut both = [evaluate(first, a), evaluate(second, b)].concat();
            both.sort_by_key(|event| event.0);
            both
        };
        events = match kind {
            Kind::Filter(by) => all.filter(|event| event.1 % by != 0).collect(),
            Kind::Map(by) => all
                .map(|(origin, value)| (origin, blend(value, *by)))
                .collect(),
            Kind::FlatMap => all
                .flat_map(|(origin, value)| {
                    (value..value + value % 3).map(move |value| (origin, value))
                })
                .collect(),
            Kind::Tally => {
                let (mut totals, mut outputs) = ([0; 4], Vec::new());
                for (number, (origin, value)) in all.enumerate() {
                    let total = blend(totals[value as usize % 4], value + number as u64);
                    if !total.is_multiple_of(5) {
                        totals[value as usize % 4] = total;
                        outputs.push((origin, total));
                    }
                }
                [outputs, vec![(usize::MAX, totals[0])]].concat()
            }
            Kind::Window(size) => {
                let mut seen = [Vec::new(), Vec::new()];
                let sum = |(origin, value): (usize, u64)| {
                    let seen = &mut seen[value as usize % 2];
                    seen.push(value);
                    Some((origin, seen[seen.len().checked_sub(*size)?..].iter().sum()))
                };
                all.filter_map(sum).collect()
            }
            Kind::Split(first, second) => {
                union(first, second, all.partition(|event| event.1 % 2 == 0))
            }
            Kind::Fork(first, second) => {
                union(first, second, (all.clone().collect(), all.collect()))
            }
        };
    }
    events
}

fn build<'g, 'a>(
    steps: &[Step],
    mut stream: Stream<'g, 'a, u64>,
    executors: &'a [Box<dyn Executor>],
) -> Stream<'g, 'a, u64> {
    for (kind, choice) in steps {
        let stateful = matches!(kind, Kind::Tally | Kind::Window(_));
        let node = || {
            let node = Node::default().capacity(1 + choice % 2);
            match choice / 2 % 5 {
                0 => node.fused(),
                1 => node,
                3 | 4 if stateful => {
                    let executor = &*executors[choice / 10 % executors.len()];
                    node.executor(executor, setup(executor, 2))
                }
                _ => node.threads(3),
            }
        };
        let placed = stream.on(node());
        let union = |first, second, (a, b)| {
            build(first, a, executors)
                .on(node())
                .union(build(second, b, executors))
        };
        stream = match *kind {
            Kind::Filter(by) => placed.filter(move |value| value % by != 0),
            Kind::Map(by) => placed.map(move |value| blend(value, by)),
            Kind::FlatMap => placed.flat_map(|value| value..value + value % 3),
            Kind::Tally => {
                let mut schema = Schema::new();
                placed
                    .operator(Tally(schema.array("totals", 4, 0)), schema.state())
                    .compared(debug_text)
            }
            Kind::Window(size) => (placed.window(
                Window::count(size as u64).sliding(1),
                |value| value % 2,
                aggregate::sum(|value: &u64| *value),
            ))
            .compared(debug_text)
            .map(|sum| sum.value),
            Kind::Split(ref first, ref second) => {
                union(first, second, placed.split(|value| value % 2 == 0))
            }
            Kind::Fork(ref first, ref second) => union(first, second, placed.fork()),
        };
    }
    stream
}

/// With no threads, it is the sequential graph.
fn run(
    steps: &[Step],
    batches: &[Vec<u64>],
    threads: usize,
    executors: &[Box<dyn Executor>],
) -> Vec<u64> {
    let (mut outputs, mut batches) = (Vec::new(), batches.iter());
    let graph = if threads == 0 {
        Graph::sequential()
    } else {
        Graph::with_threads(threads)
    };
    let input = graph.feed("in", |events| {
        Ok(batches.next().map(|batch| events.extend(batch)).is_some())
    });
    build(steps, input, executors).for_each(|value| outputs.push(value));
    for stage in graph.run().unwrap().stages {
        assert_eq!(
            stage.counts.accepted, stage.counts.completed,
            "{}",
            stage.name
        );
    }
    outputs
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    #[test]
    fn a_graph_gives_its_sequential_evaluation(
        steps in any_steps(2),
        batches in prop::collection::vec(prop::collection::vec(0..100u64, 0..8), 0..20),
        threads in 1..4usize,
    ) {
        let expected = evaluate(&steps, batches.concat().into_iter().enumerate().collect());
        let expected: Vec<_> = expected.into_iter().map(|event| event.1).collect();
        let executors: Vec<_> = built_ins().into_iter().filter(|executor| executor.preserves_order()).collect();
        prop_assert_eq!(&run(&steps, &batches, 0, &executors), &expected);
        prop_assert_eq!(&simulated(|| run(&steps, &batches, threads, &executors)), &expected);
        prop_assert_eq!(in_time(move || run(&steps, &batches, threads, &executors)), expected);
    }
}
