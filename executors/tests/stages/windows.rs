use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use inorder_executors::dataflow::{Description, Inputs, Output};
use inorder_executors::graph::{Aggregate, Window, Windowed, Windows, aggregate, filter, map};
use inorder_executors::{Executor, built_in, built_ins};
use inorder_stm::{Compose, Engine, Job, Operator, Schema, State, stream};
use proptest::prelude::*;

use crate::setup;

/// Key, time and source.
type Event = (u8, i64, usize);
type Row<V> = (u8, i64, i64, V);

/// Lists a window's events, so that a missing, repeated or misplaced one shows.
fn listing() -> impl Aggregate<Event, Output = Vec<i64>> {
    aggregate::custom(|event: &Event| vec![event.1], |a, b| [&a[..], b].concat())
}

fn outputs<O: Operator<Output: std::fmt::Debug>>(
    executor: &dyn Executor,
    operator: &O,
    state: &mut State,
    events: &[O::Event],
) -> Vec<O::Output> {
    let mut outputs = Vec::new();
    executor
        .run(
            &Job::new(
                operator,
                stream::slice(events),
                stream::compared(&mut outputs, stream::debug_text),
            ),
            state,
            &setup(executor, 3),
        )
        .unwrap();
    outputs.into_iter().map(|output| output.value).collect()
}

fn rows_on<A: Aggregate<Event, Output: std::fmt::Debug>>(
    executor: &dyn Executor,
    window: Window<Event>,
    aggregate: A,
    events: &[Event],
) -> (Vec<Row<A::Output>>, u64) {
    let mut schema = Schema::new();
    let windows = Windows::new(&mut schema, "w", window, |event| event.0, aggregate).unwrap();
    let mut state = schema.state();
    let results = outputs(executor, &windows, &mut state, events).into_iter();
    (
        results
            .map(|row| (row.key, row.start, row.end, row.value))
            .collect(),
        windows.late(&state),
    )
}

fn by_time(size: u64) -> Window<Event> {
    Window::time(size, |event: &Event| event.1)
}

fn any_events() -> impl Strategy<Value = Vec<Event>> {
    prop::collection::vec((0..3u8, -4..9i64, 0..2usize), 0..60).prop_map(|mut events| {
        let mut time = -40;
        for event in &mut events {
            time += event.1;
            event.1 = time;
        }
        events
    })
}

fn ordered(index: prop::sample::Index, but: &[&str]) -> Box<dyn Executor> {
    let mut executors: Vec<_> = built_ins()
        .into_iter()
        .filter(|executor| executor.preserves_order() && !but.contains(&executor.name()))
        .collect();
    executors.swap_remove(index.index(executors.len()))
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(150))]

    #[test]
    fn count_windows_match_their_definition(events in any_events(), size in 1..8usize, slide in 1..8usize, executor: prop::sample::Index) {
        let (mut seen, mut expected) = (BTreeMap::<u8, Vec<i64>>::new(), Vec::new());
        for event in &events {
            let times = seen.entry(event.0).or_default();
            times.push(event.1);
            if let Some(start) = times.len().checked_sub(size).filter(|start| start % slide == 0) {
                expected.push((event.0, start as i64, times.len() as i64, times[start..].to_vec()));
            }
        }
        let window = Window::count(size as u64).sliding(slide as u64);
        prop_assert_eq!(rows_on(&*ordered(executor, &[]), window, listing(), &events), (expected, 0));
    }

    #[test]
    fn time_windows_match_their_definition(
        events in any_events(), size in 1..13i64, slide in 1..13i64, lateness in 0..5i64, idle_panes in 0..4i64, executor: prop::sample::Index,
    ) {
        let pane = (1..=size).rfind(|pane| size % pane == 0 && slide % pane == 0).unwrap();
        let (mut latest, mut late, mut windows) = ([-1000; 2], 0, BTreeMap::<_, Vec<i64>>::new());
        for &(key, time, source) in &events {
            latest[source] = time.max(latest[source]);
            let watermark = latest[0].min(latest[1]).max(latest[0].max(latest[1]) - idle_panes * pane) - lateness;
            let starts = || (time - size + 1..=time).filter(|start| start % slide == 0);
            late += u64::from(starts().any(|start| start + size <= watermark));
            for start in starts().filter(|start| start + size > watermark) {
                let times = windows.entry((start, key)).or_default();
                times.push(time);
                times.sort_by_key(|time| time.div_euclid(pane));
            }
        }
        let expected = windows.into_iter().map(|((start, key), times)| (key, start, start + size, times)).collect();
        let window = by_time(size as u64).sliding(slide as u64).lateness(lateness as u64);
        let window = window.sources(2, |event| event.2, (idle_panes * pane) as u64);
        prop_assert_eq!(rows_on(&*ordered(executor, &[]), window, listing(), &events), (expected, late));
    }

    #[test]
    fn on_a_graph_s_time_a_late_value_misses_only_the_windows_that_have_closed(
        events in any_events(), size in 1..13i64, slide in 1..13i64, lateness in 0..5i64, executor: prop::sample::Index,
    ) {
        let pane = (1..=size).rfind(|pane| size % pane == 0 && slide % pane == 0).unwrap();
        let (mut latest, mut late, mut windows) = (-1000, 0, BTreeMap::<_, Vec<i64>>::new());
        for &(key, time, source) in &events {
            latest = time.max(latest);
            let starts = || (time - size + 1..=time).filter(|start| source == 0 && start % slide == 0);
            late += u64::from(starts().any(|start| start + size <= latest - lateness));
            for start in starts().filter(|start| start + size > latest - lateness) {
                let times = windows.entry((start, key)).or_default();
                times.push(time);
                times.sort_by_key(|time| time.div_euclid(pane));
            }
        }
        let graph = Description::new();
        let kept = graph.timed_input("in", |event: &Event| event.1).filter("kept", |event| event.2 == 0);
        let window = by_time(size as u64).sliding(slide as u64).lateness(lateness as u64);
        kept.window("window", window, |event| event.0, listing()).output("out");
        let dataflow = graph.build().unwrap();
        let (input, mut admission) = (dataflow.input::<Event>("in").unwrap(), dataflow.admission());
        let mut events = Vec::from_iter(events.iter().map(|event| input.event(*event)));
        events.iter_mut().for_each(|event| admission.admit(event));
        let mut state = dataflow.schema().state();
        let found = outputs(&*ordered(executor, &[]), &dataflow, &mut state, &events);
        let found = found.iter().filter_map(|output| output.get::<Windowed<u8, Vec<i64>>>());
        let found = Vec::from_iter(found.map(|row| ((row.start, row.key), row.value.clone())));
        prop_assert_eq!((found, dataflow.late(&state)), (Vec::from_iter(windows), late));
    }

    #[test]
    fn sessions_match_their_definition_in_any_order_within_the_lateness(events in any_events(), gap in 1..30i64) {
        let mut sorted = events.clone();
        sorted.sort();
        let sessions = sorted.chunk_by(|a, b| a.0 == b.0 && b.1 - a.1 <= gap);
        let mut expected = Vec::from_iter(sessions.map(|run| (run[0].0, run[0].1, run[run.len() - 1].1 + gap, run.len() as u64)));
        expected.sort_by_key(|row| (row.2, row.0));
        let window = Window::session(gap as u64, |event: &Event| event.1).lateness(60);
        prop_assert_eq!(rows_on(&*built_in("sequential").unwrap(), window, aggregate::count(), &events), (expected, 0));
    }
}

#[test]
fn the_built_in_aggregates() {
    fn one<A: Aggregate<Event, Output: std::fmt::Debug>>(aggregate: A) -> A::Output {
        let events = [0, 4, -1, 9].map(|time| (0, time, 0));
        rows_on(
            &*built_in("sequential").unwrap(),
            Window::count(4),
            aggregate,
            &events,
        )
        .0
        .remove(0)
        .3
    }
    let nan_first = |event: &Event| {
        if event.1 == 0 {
            f64::NAN
        } else {
            event.1 as f64
        }
    };
    assert_eq!(
        (
            one(aggregate::count()),
            one(aggregate::sum(|event: &Event| event.1))
        ),
        (4, 12)
    );
    assert_eq!(one(aggregate::top(3, |event: &Event| event.1)), [9, 4, 0]);
    assert_eq!(one(aggregate::mean(|event: &Event| event.1 as f64)), 3.0);
    assert_eq!(
        (
            one(aggregate::min(nan_first)),
            one(aggregate::max(nan_first))
        ),
        (-1.0, 9.0)
    );
}

#[test]
fn a_sliding_window_costs_the_same_whatever_its_size_also_under_speculation() {
    let events: Vec<Event> = (0..8000).map(|time| ((time % 2) as u8, time, 0)).collect();
    for size in [4, 2000] {
        for (threads, most) in [(1, 5), (4, 40)] {
            for window in [Window::count(size), by_time(2 * size)] {
                let (combines, mut schema) = (AtomicU64::new(0), Schema::new());
                let max = aggregate::custom(
                    |event: &Event| event.1,
                    |a, b| {
                        combines.fetch_add(1, Relaxed);
                        *a.max(b)
                    },
                );
                let windows =
                    Windows::new(&mut schema, "w", window.sliding(2), |event| event.0, max)
                        .unwrap();
                let job = Job::new(&windows, stream::slice(&events), Vec::new());
                let mut engine = Engine::new(threads)
                    .always_speculate(threads > 1)
                    .horizon(4);
                let report = crate::simulated(|| engine.run(&job, &mut schema.state())).unwrap();
                assert!(threads == 1 || report.aborts > 0);
                assert!(
                    combines.load(Relaxed) <= most * 8000,
                    "{combines:?} for {size} on {threads}"
                );
            }
        }
    }
}

#[test]
fn one_value_with_a_time_of_its_own_does_not_keep_later_windows_open() {
    let graph = Description::new();
    let window = Window::time(10, |&time: &i64| time - i64::from(time == 3));
    (graph.timed_input("in", |time: &i64| *time).window(
        "window",
        window,
        |_| (),
        aggregate::count(),
    ))
    .output("out");
    let (dataflow, mut outputs) = (graph.build().unwrap(), Vec::new());
    let inputs = Inputs::new(&dataflow).values(dataflow.input("in").unwrap(), 1..=25_i64);
    Job::new(&dataflow, inputs, &mut outputs)
        .run(&mut dataflow.schema().state())
        .unwrap();
    assert_eq!(
        Vec::from_iter(outputs.iter().map(|output| output.event)),
        [10, 20, u64::MAX]
    );
}

#[test]
fn a_window_of_very_many_slides_streams_its_results_or_fails_clearly() {
    const SIZE: i64 = 100_500;
    let keyed_by = |key: fn(&i64) -> i64| {
        let (graph, window) = (
            Description::new(),
            Window::time(SIZE as u64, |time: &i64| *time),
        );
        let times = graph.timed_input("in", |time: &i64| *time);
        (times.window("window", window.sliding(1), key, aggregate::count())).output("out");
        graph.build().unwrap()
    };
    let dataflow = keyed_by(|_| 0);
    let inputs = Inputs::new(&dataflow).values(dataflow.input("in").unwrap(), [0, 3000_i64]);
    let mut held = Vec::new();
    let sink = stream::for_each(|output: stream::Emitted<Output>| {
        let window: &Windowed<i64, u64> = output.value.get().unwrap();
        let (end, row) = (
            held.len() as i64 + 1,
            output.value.event().unwrap_or(output.event),
        );
        assert_eq!(
            (window.end, window.value),
            (end, 1 + u64::from((3001..=SIZE).contains(&end)))
        );
        assert_eq!(row, if end <= 3000 { 2 } else { u64::MAX });
        held.push(output.event);
        Ok(())
    });
    Job::new(&dataflow, inputs, sink)
        .run(&mut dataflow.schema().state())
        .unwrap();
    assert!(
        held.len() as i64 == SIZE + 3000 && held.chunk_by(u64::eq).all(|step| step.len() <= 256)
    );
    // A leap is refused only once it has over a million results.
    let dataflow = keyed_by(|time| *time);
    let leap = |keys: i64| {
        let inputs = Inputs::new(&dataflow).values(dataflow.input("in").unwrap(), 0..keys);
        Job::new(&dataflow, inputs.without_steps(), Vec::new()).run(&mut dataflow.schema().state())
    };
    leap(1).unwrap();
    assert!(leap(11).unwrap_err().to_string().contains("over 100,000"));
}

#[test]
fn a_checkpoint_of_a_long_window_holds_what_a_late_value_needs() {
    let events =
        Vec::from_iter((0..600).map(|time| (0, time - 40 * i64::from(time % 50 == 49), 0)));
    let mut schema = Schema::new();
    let windows = Windows::new(
        &mut schema,
        "w",
        by_time(150).sliding(1),
        |event| event.0,
        listing(),
    )
    .unwrap();
    let sequential = &*built_in("sequential").unwrap();
    let expected = outputs(sequential, &windows, &mut schema.state(), &events);
    let mut state = schema.state();
    let job = Job::new(&windows, stream::slice(&events[..348]), Vec::new());
    job.run_while(&|| true, |part| part.run(&mut state))
        .unwrap();
    let restored = &mut schema.restore(&state.checkpoint().unwrap()).unwrap();
    assert_eq!(restored.digest(), state.digest());
    assert_eq!(
        outputs(sequential, &windows, restored, &events[348..]),
        expected[347..]
    );
}

#[test]
fn closed_windows_leave_no_state_behind() {
    let left = |events: i64| {
        let mut schema = Schema::new();
        let windows = Windows::new(
            &mut schema,
            "w",
            Window::time(9, |time: &i64| *time).sliding(3),
            |time| *time,
            aggregate::count(),
        );
        let mut state = schema.state();
        outputs(
            &*built_in("sequential").unwrap(),
            &windows.unwrap(),
            &mut state,
            &Vec::from_iter(0..events),
        );
        state.checkpoint().unwrap().len()
    };
    assert_eq!(left(2000), left(20_000));
}

#[test]
fn extreme_times_and_sizes_work_or_fail_clearly() {
    let events = [(0, -(1 << 62), 0), (0, 1 << 62, 0)];
    let window = by_time(1 << 60).sliding(1 << 59).lateness(1 << 60);
    assert_eq!(
        rows_on(
            &*built_in("sequential").unwrap(),
            window,
            aggregate::count(),
            &events
        )
        .0
        .len(),
        4
    );
    let cases = [
        (by_time(0), "at least 1"),
        (by_time(5).sliding(0), "at least 1"),
        (by_time(u64::MAX), "at most 2^60"),
        (by_time(5).sources(0, |_| 0, 1), "1 to 1,024 sources"),
        (by_time(5).sources(2, |_| 2, 1), "none numbered 2"),
        (Window::count(5).lateness(1), "no lateness"),
        (by_time(5), "the time 9223372036854775807 is beyond"),
    ];
    for (window, cause) in cases {
        let mut schema = Schema::new();
        let events = [(
            0,
            if cause.contains("beyond") {
                i64::MAX
            } else {
                0
            },
            0,
        )];
        let error = match Windows::new(
            &mut schema,
            "w",
            window,
            |event| event.0,
            aggregate::count(),
        ) {
            Ok(windows) => Job::new(&windows, stream::slice(&events), Vec::new())
                .run(&mut schema.state())
                .unwrap_err()
                .to_string(),
            Err(bad) => bad.to_string(),
        };
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_graph_composed_into_one_operator_gives_the_described_graph_s_outputs() {
    let events: Vec<Event> = (0..500).map(|time| ((time % 3) as u8, time, 0)).collect();
    let sum = || aggregate::sum(|event: &Event| event.1);
    let graph = Description::new();
    let kept = (graph.input::<Event>("in")).filter("kept", |event| event.1 % 7 != 0);
    let [first, second] = [("time", by_time(20)), ("count", Window::count(5))]
        .map(|(name, window)| kept.window(name, window, |event| event.0, sum()));
    first
        .union("both", [second])
        .map("value", |row| row.value)
        .output("out");
    let dataflow = graph.build().unwrap();
    let input = dataflow.input::<Event>("in").unwrap();
    let admitted = Vec::from_iter(events.iter().map(|event| input.event(*event)));
    let staged = outputs(
        &*built_in("sequential").unwrap(),
        &dataflow,
        &mut dataflow.schema().state(),
        &admitted,
    );
    let staged = Vec::from_iter(staged.iter().map(|output| *output.get::<i64>().unwrap()));

    let mut schema = Schema::new();
    let [first, second] =
        [("time", by_time(20)), ("count", Window::count(5))].map(|(name, window)| {
            Windows::new(&mut schema, name, window, |event: &Event| event.0, sum()).unwrap()
        });
    let value = map(|row: &Windowed<u8, i64>| row.value);
    let composed = filter(|event: &Event| event.1 % 7 != 0)
        .then(first.union(second))
        .then(value);
    assert!(staged.len() > 100);
    for name in ["sequential", "speculative-basic", "block-stm"] {
        assert_eq!(
            outputs(
                &*built_in(name).unwrap(),
                &composed,
                &mut schema.state(),
                &events
            ),
            staged
        );
    }
}
