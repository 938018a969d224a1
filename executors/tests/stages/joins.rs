//! The merge and the joins on clocks of their own, against plain implementations. `random_graphs`
//! has them on the graph's time.

use inorder_executors::dataflow::{Dataflow, Description, Edge, Inputs};
use inorder_executors::graph::{JoinKey, JoinWindow, Window, aggregate};
use inorder_stm::{Context, Job, Operator, Reject, StateValue, stream};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// A time, a key, and a number that no other has.
type Tick = (i64, u8, u32);

fn keys() -> (JoinKey<Tick, u8>, JoinKey<Tick, u8>) {
    let key = || JoinKey::new(|tick: &Tick| tick.1, |tick| tick.0);
    (key(), key())
}

fn graph<T: StateValue>(
    node: impl for<'g> FnOnce(Edge<'g, Tick>, Edge<'g, Tick>) -> Edge<'g, T>,
) -> Dataflow {
    let graph = Description::new();
    node(graph.input("left"), graph.input("right")).output("out");
    graph.build().unwrap()
}

/// Each output with its event, and the size of the last checkpoint. `true` is the right input.
fn run<T: StateValue>(dataflow: &Dataflow, ticks: &[(bool, Tick)]) -> (Vec<(u64, T)>, usize) {
    let inputs = ["left", "right"].map(|name| dataflow.input(name).unwrap());
    let events = Vec::from_iter(
        ticks
            .iter()
            .map(|&(side, tick)| inputs[usize::from(side)].event(tick)),
    );
    let mut outputs = Vec::new();
    let mut state = dataflow.schema().state();
    (Job::new(dataflow, stream::slice(&events), &mut outputs).run(&mut state)).unwrap();
    let values = outputs
        .iter()
        .map(|output| (output.event, output.value.get::<T>().unwrap().clone()));
    (values.collect(), state.checkpoint().unwrap().len())
}

/// Times from below zero, each up to `disorder` early.
fn ticks(seed: u64, count: u32, disorder: i64) -> Vec<(bool, Tick)> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let tick = |number| {
        let time = i64::from(number / 2) - 40 - rng.random_range(0..=disorder);
        (rng.random_bool(0.5), (time, rng.random_range(0..4), number))
    };
    (0..count).map(tick).collect()
}

#[test]
fn a_merge_is_the_same_however_its_inputs_interleave() {
    let merge = graph(|left, right| left.merge("merge", [right], |tick| tick.0, 1000));
    for seed in 0..10 {
        let mut ticks = ticks(seed, 300, 0);
        let mut expected = ticks.clone();
        expected.sort_by_key(|&(side, tick)| (tick.0, side));
        let expected = Vec::from_iter(expected.iter().map(|(_, tick)| *tick));
        for order in 0..3 {
            let (outputs, _) = run::<Tick>(&merge, &ticks);
            assert!(outputs.iter().map(|(_, tick)| tick).eq(&expected));
            assert!(outputs[0].0 < u64::MAX, "nothing came before the end");
            ticks.sort_by_key(|&(side, _)| side == (order == 0));
        }
    }
}

#[test]
fn another_window_makes_another_outline() {
    let outline = |window| graph(|left, right| left.join("join", right, window, keys())).outline();
    let windows = [
        JoinWindow::tumbling(10),
        JoinWindow::tumbling(20),
        JoinWindow::within(10),
    ];
    assert_eq!(
        std::collections::BTreeSet::from(windows.map(outline)).len(),
        3
    );
}

#[test]
fn a_silent_input_holds_a_merge_back_by_no_more_than_its_idle_time() {
    let merge = graph(|left, right| left.merge("merge", [right], |tick| tick.0, 10));
    let mut ticks = Vec::from_iter((0..50).map(|time| (true, (time, 0, 0))));
    ticks.push((false, (3, 0, 1)));
    let (outputs, _) = run::<Tick>(&merge, &ticks);
    assert!(
        outputs[..39]
            .iter()
            .all(|&(event, tick)| event as i64 == tick.0 + 11)
    );
    assert_eq!(
        outputs[39],
        (50, (3, 0, 1)),
        "what comes from behind is passed on at once"
    );
    assert_eq!(outputs.len(), ticks.len());
}

#[test]
fn a_join_gives_the_pairs_of_a_nested_loop_and_forgets_old_panes() {
    for (seed, tumbles, length, lateness) in [
        (0, true, 7, 0),
        (1, false, 5, 0),
        (2, false, 0, 3),
        (3, true, 1, 9),
        (4, false, 6, 2),
    ] {
        let window =
            [JoinWindow::within, JoinWindow::tumbling][usize::from(tumbles)](length as u64);
        let window = window.lateness(lateness as u64);
        let join = graph(|left, right| left.join("join", right, window, keys()));
        let ticks = ticks(seed, 600, 8);
        let pane = |time: i64| time.div_euclid(i64::max(length, 1));
        let mut kept: Vec<(bool, Tick)> = Vec::new();
        let mut expected = Vec::new();
        for (event, &(side, tick)) in ticks.iter().enumerate() {
            let marks = ticks[..=event]
                .iter()
                .map(|(_, seen)| pane(seen.0 - lateness));
            let first_kept = marks.max().unwrap() - i64::from(!tumbles);
            kept.retain(|(_, other)| pane(other.0) >= first_kept);
            for &(_, other) in kept
                .iter()
                .filter(|(own, other)| *own != side && other.1 == tick.1)
            {
                if if tumbles {
                    pane(other.0) == pane(tick.0)
                } else {
                    (other.0 - tick.0).abs() <= length
                } {
                    expected.push((
                        event as u64,
                        if side { (other, tick) } else { (tick, other) },
                    ));
                }
            }
            kept.push((side, tick));
        }
        let (mut outputs, bytes) = run::<(Tick, Tick)>(&join, &ticks);
        outputs.sort();
        expected.sort();
        assert!(outputs == expected && !outputs.is_empty(), "seed {seed}");
        assert!(bytes < 2000, "{bytes} bytes are kept");
    }
}

#[test]
fn a_join_with_the_latest_finds_it_until_it_is_too_old() {
    let join = graph(|left, right| left.join_latest("join", right, 3, keys()));
    let mut ticks = ticks(7, 600, 0);
    let expected =
        ticks
            .iter()
            .enumerate()
            .filter(|(_, (side, _))| !side)
            .map(|(event, &(_, tick))| {
                let latest = ticks[..event]
                    .iter()
                    .rfind(|(side, other)| *side && other.1 == tick.1);
                (
                    event as u64,
                    (
                        tick,
                        latest
                            .map(|(_, other)| *other)
                            .filter(|other| tick.0 - other.0 <= 3),
                    ),
                )
            });
    let expected = Vec::from_iter(expected);
    assert!(
        expected.iter().any(|(_, pair)| pair.1.is_none())
            && expected.iter().any(|(_, pair)| pair.1.is_some())
    );
    assert_eq!(run::<(Tick, Option<Tick>)>(&join, &ticks).0, expected);

    ticks.iter_mut().for_each(|(_, tick)| tick.1 = tick.2 as u8);
    let (_, bytes) = run::<(Tick, Option<Tick>)>(&join, &ticks);
    assert!(bytes < 400, "{bytes} bytes are kept of 256 keys");
}

/// The right side runs far ahead, and the left is in another unit than its input's time.
#[test]
fn a_join_on_a_time_of_its_own_still_looks_back_and_never_ahead() {
    let graph = Description::new();
    let [left, right] = ["left", "right"]
        .map(|name| graph.timed_input(name, |tick: &Tick| 1000 * (i64::from(tick.2) + 1)));
    let last = aggregate::custom(|tick: &Tick| *tick, |_, later| *later);
    let windows = left.window(
        "window",
        Window::time(10, |tick: &Tick| tick.0),
        |tick| tick.1,
        last,
    );
    let ends = windows.map("ends", |window| (window.end, window.key, 0));
    ends.join_latest("join", right, 100, keys()).output("out");
    let dataflow = graph.build().unwrap();
    let arrivals = [
        ("left", 1),
        ("right", 4),
        ("right", 8),
        ("right", 30),
        ("left", 5),
        ("left", 41),
    ];
    let event = |((name, time), number)| {
        dataflow
            .input::<Tick>(name)
            .unwrap()
            .event((time, 0, number))
    };
    let (mut events, mut outputs) = (
        Vec::from_iter(arrivals.into_iter().zip(0..).map(event)),
        Vec::new(),
    );
    dataflow.admit_in_order(&mut events);
    let mut state = dataflow.schema().state();
    (Job::new(&dataflow, stream::slice(&events), &mut outputs).run(&mut state)).unwrap();
    let pairs = outputs
        .iter()
        .filter_map(|output| output.value.get::<(Tick, Option<Tick>)>());
    let times = Vec::from_iter(pairs.map(|(left, right)| (left.0, right.unwrap().0)));
    assert_eq!((times, dataflow.late(&state)), (vec![(10, 8), (50, 30)], 0));
}

/// The times of each left value and of what it got, the count of late ones, and the bytes that are kept.
fn as_of(
    left: impl for<'g> FnOnce(Edge<'g, Tick>) -> Edge<'g, Tick>,
    (lefts, rights): (Vec<i64>, Vec<i64>),
) -> (Vec<(i64, Option<i64>)>, u64, usize) {
    let graph = Description::new();
    let [own, right] = ["left", "right"].map(|name| graph.timed_input(name, |tick: &Tick| tick.0));
    let pairs = left(own).join_latest("join", right, u64::MAX, keys());
    (pairs.map("times", |(left, right)| {
        (left.0, right.map(|right| right.0))
    }))
    .output("out");
    let dataflow = graph.build().unwrap();
    let inputs = [("left", lefts), ("right", rights)].into_iter().fold(
        Inputs::new(&dataflow),
        |inputs, (name, times)| {
            inputs.values::<Tick>(
                dataflow.input(name).unwrap(),
                times.into_iter().map(|time| (time, 0, 0)),
            )
        },
    );
    let (mut state, mut outputs) = (dataflow.schema().state(), Vec::new());
    Job::new(&dataflow, inputs, &mut outputs)
        .run(&mut state)
        .unwrap();
    let times = outputs.iter().map(|output| *output.value.get().unwrap());
    (
        times.collect(),
        dataflow.late(&state),
        state.checkpoint().unwrap().len(),
    )
}

#[test]
fn a_join_finds_the_value_as_of_any_time_in_a_window_and_keeps_no_more() {
    for (back, lateness) in [(10, 0), (4, 0), (1, 0), (0, 3), (10, 3)] {
        let window = Window::time(10, |tick: &Tick| tick.0).lateness(lateness);
        let (times, late, bytes) = as_of(
            |left| {
                (left.window("window", window, |_| (), aggregate::count()))
                    .map("dated", move |window| (window.end - back, 0, 0))
            },
            (
                Vec::from_iter((0..2000).step_by(5)),
                Vec::from_iter((-3..2000).step_by(3)),
            ),
        );
        let expected = (1..=200)
            .map(|window| window * 10 - back)
            .map(|time| (time, Some((time - i64::from(back == 0)) / 3 * 3)));
        assert_eq!(
            (times, late),
            (Vec::from_iter(expected), 0),
            "{back} before the end"
        );
        assert!(bytes < 500, "{bytes} bytes are kept");
    }
}

#[test]
fn a_join_that_has_forgotten_a_value_says_so() {
    let (times, late, _) = as_of(
        |left| left.map("earlier", |tick| (tick.0 - 5, 0, 0)),
        (vec![8, 20], vec![1, 6, 12, 18]),
    );
    assert_eq!((times, late), (vec![(3, None), (15, Some(12))], 1));
}

#[test]
fn ties_on_the_graph_s_time_go_by_the_merge_s_ports() {
    let graph = Description::new();
    let [left, right] = ["left", "right"].map(|name| graph.timed_input(name, |tick: &Tick| tick.0));
    right.merge("merge", [left], |tick| tick.0, 0).output("out");
    let dataflow = graph.build().unwrap();
    let mut events = [("left", 0), ("right", 1)]
        .map(|(name, number)| dataflow.input::<Tick>(name).unwrap().event((5, 0, number)));
    dataflow.admit_in_order(&mut events);
    assert_eq!(dataflow.input_of(&events[0]), "right");
}

#[test]
fn a_join_keeps_a_million_values_of_a_key_at_most() {
    let window = Window::time(10, |tick: &Tick| tick.0).lateness(2_000_000);
    let (times, late, _) = as_of(
        |left| {
            (left.window("window", window, |_| (), aggregate::count()))
                .map("ends", |window| (window.end, 0, 0))
        },
        (vec![5], Vec::from_iter(1..=1_000_020)),
    );
    assert_eq!((times, late), (vec![(10, None)], 1));

    let (times, late, _) = as_of(
        |left| left.map("earlier", |tick| (tick.0 - 2_000_000, 0, 0)),
        (vec![0, 2_000_009, 2_000_010], Vec::from_iter(1..=1_000_010)),
    );
    assert_eq!(
        (times, late),
        (vec![(-2_000_000, None), (9, None), (10, Some(10))], 1)
    );
}

/// Each tick's key is how far its own time lags behind its input's.
fn merged(by_own_time: bool, inputs: [Vec<Tick>; 2]) -> Result<Vec<i64>, String> {
    let graph = Description::new();
    let [left, right] = ["left", "right"].map(|name| graph.timed_input(name, |tick: &Tick| tick.0));
    let own_time = |tick: &Tick| tick.0 - i64::from(tick.1);
    let merge = left.merge("both", [right], own_time, 1000);
    let merge = if by_own_time {
        merge.by_own_time()
    } else {
        merge
    };
    merge.map("times", own_time).output("out");
    let dataflow = graph.build().unwrap();
    let [lefts, rights] = inputs;
    let inputs = Inputs::new(&dataflow)
        .values(dataflow.input("left").unwrap(), lefts)
        .values(dataflow.input("right").unwrap(), rights);
    let mut outputs = Vec::new();
    (Job::new(&dataflow, inputs, &mut outputs).run(&mut dataflow.schema().state()))
        .map_err(|error| error.to_string())?;
    Ok(Vec::from_iter(
        outputs.iter().map(|output| *output.value.get().unwrap()),
    ))
}

#[test]
fn a_merge_of_two_kinds_of_time_is_in_order_or_says_how_to_be() {
    let ticks = |times: &[i64], lag| Vec::from_iter(times.iter().map(|&time| (time, lag, 0)));
    for (inputs, expected) in [
        ([ticks(&[10, 20], 0), ticks(&[23, 30], 5)], [10, 18, 20, 25]),
        ([ticks(&[12, 20], 0), ticks(&[11, 23], 5)], [6, 12, 18, 20]),
        (
            [vec![(10, 0, 0), (14, 3, 0)], vec![(12, 0, 0), (15, 2, 0)]],
            [10, 11, 12, 13],
        ),
    ] {
        assert_eq!(merged(true, inputs.clone()), Ok(expected.to_vec()));
        let refusal = merged(false, inputs).unwrap_err();
        assert!(
            refusal.contains("`both`") && refusal.contains("by_own_time"),
            "{refusal}"
        );
    }
    let from_zero = [vec![(0, 0, 0), (20, 18, 0)], ticks(&[10], 9)];
    assert_eq!(merged(false, from_zero), Ok(vec![0, 1, 2]));
    let through_zero = [vec![(-3, 2, 0), (0, 0, 0), (9, 4, 0)], ticks(&[4], 5)];
    assert_eq!(merged(false, through_zero), Ok(vec![-5, -1, 0, 5]));
}

struct Trailer;

impl Operator for Trailer {
    type Event = Tick;
    type Output = Tick;

    fn process(&self, tick: &Tick, cx: &mut impl Context<Tick>) -> Result<(), Reject> {
        cx.emit(*tick);
        Ok(())
    }

    fn finish(&self, cx: &mut impl Context<Tick>) -> Result<(), Reject> {
        self.process(&(99, 0, 0), cx)
    }
}

#[test]
fn a_merge_puts_last_what_an_operator_emits_as_it_finishes() {
    let graph = Description::new();
    let ticks = graph.timed_input("ticks", |tick: &Tick| tick.0);
    let ends = (ticks.window(
        "tens",
        Window::time(10, |tick: &Tick| tick.0),
        |_| (),
        aggregate::count(),
    ))
    .map("ends", |window| (window.end, 0, 0));
    (ticks
        .operator("trailer", |_| Trailer)
        .merge("both", [ends], |tick| tick.0, 0))
    .output("out");
    let dataflow = graph.build().unwrap();
    let ticks = [3_i64, 14].map(|time| (time, 0_u8, 0_u32));
    let inputs = Inputs::new(&dataflow).values(dataflow.input("ticks").unwrap(), ticks);
    let mut outputs = Vec::new();
    (Job::new(&dataflow, inputs, &mut outputs).run(&mut dataflow.schema().state())).unwrap();
    let times = outputs
        .iter()
        .map(|output| output.value.get::<Tick>().unwrap().0);
    assert_eq!(Vec::from_iter(times), [3, 10, 14, 20, 99]);
}

#[test]
fn only_a_node_that_reads_times_goes_by_its_own() {
    let merge = |own: bool| {
        graph(|left, right| {
            let merge = left.merge("merge", [right], |tick| tick.0, 0);
            if own { merge.by_own_time() } else { merge }
        })
    };
    assert_ne!(merge(true).outline(), merge(false).outline());
    let graph = Description::new();
    (graph.input::<u8>("in").map("same", |n| *n).by_own_time()).output("out");
    let refusal = graph.build().err().unwrap().to_string();
    assert!(refusal.contains("`same`"), "{refusal}");
}

#[test]
fn a_step_of_time_takes_no_event_s_number() {
    let graph = Description::new();
    let window = Window::time(4000, |time: &i64| *time).sliding(1);
    (graph.timed_input("times", |time: &i64| *time))
        .window("long", window, |_| (), aggregate::count())
        .output("out");
    let dataflow = graph.build().unwrap();
    let mut inputs = Inputs::new(&dataflow).values(dataflow.input("times").unwrap(), [1_i64, 3000]);
    let mut outputs = Vec::new();
    (Job::new(&dataflow, &mut inputs, &mut outputs).run(&mut dataflow.schema().state())).unwrap();
    let count = |event| {
        outputs
            .iter()
            .filter(|output| output.value.event().unwrap_or(output.event) == event)
            .count()
    };
    assert!(inputs.steps() > 10);
    assert_eq!(
        (count(2), count(u64::MAX), outputs.len()),
        (2999, 4000, 6999)
    );
}
