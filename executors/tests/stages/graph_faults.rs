//! Graphs on stages, with live inputs, slow nodes and failures.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use inorder_executors::built_ins;
use inorder_executors::dataflow::{Dataflow, Description, Edge, GraphRun, Inputs, Output, Staging};
use inorder_executors::graph::{Node, Window, Windowed, aggregate, map};
use inorder_executors::stage::{Elastic, Queue};
use inorder_stm::runtime::{now, sleep_until};
use inorder_stm::stream::{self, Emitted};
use inorder_stm::{Array, BoxError, Context, Error, Job, Operator, Reject};

use crate::{in_time, setup, simulated};

fn graph(nodes: impl for<'g> FnOnce(Edge<'g, u64>) -> Edge<'g, u64>) -> Dataflow {
    let graph = Description::new();
    nodes(graph.input("in")).output("out");
    graph.build().unwrap()
}

fn run<'a>(
    (dataflow, inputs): (&'a Dataflow, Inputs<'_>),
    nodes: impl IntoIterator<Item = Node<'a>>,
    mut take: impl FnMut(u64) -> Result<(), BoxError> + Send,
) -> Result<GraphRun, Error> {
    let staging = Staging::new(dataflow, 2).sample_every(Duration::from_millis(200));
    let staging = nodes.into_iter().try_fold(staging, Staging::place).unwrap();
    let sink = stream::for_each(|output: Emitted<Output>| take(*output.value.get().unwrap()));
    staging.run_observed(
        &Job::new(dataflow, inputs, sink),
        &mut dataflow.schema().state(),
    )
}

/// One event a parcel.
fn singly<'a>(
    dataflow: &'a Dataflow,
    mut numbers: impl Iterator<Item = u64> + Send + 'a,
) -> (&'a Dataflow, Inputs<'a>) {
    let input = dataflow.input("in").unwrap();
    let inputs = Inputs::new(dataflow).feed(false, move |events, _| {
        events.extend(numbers.next().map(|number| input.event(number)));
        Ok(!events.is_empty())
    });
    (dataflow, inputs)
}

fn slowly(number: &u64) -> u64 {
    sleep_until(now() + 4_000_000);
    *number
}

#[test]
fn a_silent_input_is_waited_for_unless_it_may_be_passed_over() {
    let graph = Description::new();
    let [busy, quiet] = ["busy", "quiet"].map(|name| graph.timed_input(name, |time: &i64| *time));
    let window = Window::time(10, |time: &i64| *time);
    (busy
        .union("both", [quiet])
        .window("counts", window, |_| (), aggregate::count()))
    .output("out");
    let dataflow = graph.build().unwrap();
    for (idle, expected, late) in [
        (Duration::MAX, [2, 2, 1], 0),
        (Duration::from_secs(1), [1, 1, 1], 2),
    ] {
        let (mut outputs, mut state) = (Vec::new(), dataflow.schema().state());
        let quiet = dataflow.input("quiet").unwrap();
        let overtaken = simulated(|| {
            let speaks_at_ns = now() + 3_000_000_000;
            let inputs = Inputs::new(&dataflow)
                .idle(idle)
                .values(dataflow.input("busy").unwrap(), [1_i64, 15, 45]);
            let mut inputs = inputs.feed(true, |events, patience| {
                sleep_until(now() + patience.as_nanos() as u64);
                events.extend(
                    [2_i64, 16]
                        .iter()
                        .filter(|_| now() > speaks_at_ns)
                        .map(|time| quiet.event(*time)),
                );
                Ok(events.is_empty())
            });
            Job::new(&dataflow, &mut inputs, &mut outputs)
                .run(&mut state)
                .unwrap();
            inputs.overtaken()
        });
        let counts = outputs
            .iter()
            .map(|output| output.value.get::<Windowed<(), u64>>().unwrap().value);
        assert_eq!(
            (Vec::from_iter(counts), dataflow.late(&state), overtaken),
            (expected.into(), late, late)
        );
    }
}

#[test]
fn a_failure_anywhere_stops_an_endless_graph_after_all_earlier_outputs() {
    in_time(|| {
        let executors = built_ins();
        let ordered = executors
            .iter()
            .filter(|executor| executor.preserves_order());
        for executor in ordered.map(Some).chain([None]) {
            for culprit in ["in", "copies", "stateful", "sink"] {
                let check = move |place: &'static str| {
                    move |&number: &u64| {
                        assert!(place != culprit || number != 700, "bad event");
                        number
                    }
                };
                let fails = move |place, number| match place == culprit && number == 700 {
                    true => Err(BoxError::from(format!("`{place}`: bad event"))),
                    false => Ok(()),
                };
                let dataflow = graph(|input| {
                    input
                        .map("copies", check("copies"))
                        .operator("stateful", |_| map(check("stateful")))
                });
                let (input, mut numbers) = (dataflow.input("in").unwrap(), 0_u64..);
                let inputs = Inputs::new(&dataflow).feed(false, |events, _| {
                    for number in numbers.by_ref().take(64) {
                        fails("in", number)?;
                        events.push_back(input.event(number));
                    }
                    Ok(true)
                });
                let mut stateful = Node::named("stateful").capacity(1);
                if let Some(executor) = executor {
                    stateful = stateful.executor(&**executor, setup(&**executor, 2));
                }
                let (nodes, mut seen) = (
                    [Node::named("copies").threads(3).capacity(1), stateful],
                    Vec::new(),
                );
                let ran = run((&dataflow, inputs), nodes, |number| {
                    fails("sink", number).map(|()| seen.push(number))
                });
                let (error, name) = (
                    ran.unwrap_err().to_string(),
                    executor.map(|executor| executor.name()),
                );
                assert!(
                    error.contains(&format!("`{culprit}`")) && error.contains("bad event"),
                    "{name:?}: {error}"
                );
                assert!(
                    seen.into_iter().eq(0..700),
                    "{name:?} lost outputs to `{culprit}`"
                );
            }
        }
    });
}

#[test]
fn every_executor_passes_each_event_on_without_waiting_for_more() {
    in_time(|| {
        let dataflow = graph(|input| input.operator("next", |_| map(|number: &u64| number + 1)));
        for executor in built_ins() {
            let (queue, mut seen) = (Queue::builder("in").build(), Vec::new());
            queue.send(0_u64).unwrap();
            let inputs = Inputs::new(&dataflow).queue(dataflow.input("in").unwrap(), &queue);
            let node = Node::named("next").executor(&*executor, setup(&*executor, 2));
            let take = |number| {
                seen.push(number);
                if number < 5 {
                    queue.send(number)?
                } else {
                    queue.close()
                }
                Ok(())
            };
            run((&dataflow, inputs), [node.in_any_order()], take).unwrap();
            assert_eq!(seen, [1, 2, 3, 4, 5], "{}", executor.name());
        }
    });
}

#[test]
fn copies_work_side_by_side_and_a_controller_finds_how_many() {
    let (mut seen, mut elastic) = (Vec::new(), Elastic::default());
    elastic.period = Duration::from_millis(200);
    let dataflow = graph(|input| input.map("slow", slowly));
    let take = |number| {
        seen.push(number);
        Ok(())
    };
    let run = simulated(|| {
        run(
            singly(&dataflow, 0..2000),
            [Node::named("slow").steered(4, elastic)],
            take,
        )
    })
    .unwrap();
    let samples = &run.stages[0].samples;
    assert!(samples[0].throughput() < 260.0 && samples[6].throughput() > 950.0);
    assert!(seen.into_iter().eq(0..2000));
    assert_eq!(
        (samples[6].threads, run.operators[0].1.counters["emitted"]),
        (4, 2000)
    );
}

#[test]
fn a_slow_branch_holds_the_input_back() {
    let (fed, mut most_in_flight) = (AtomicU64::new(0), 0);
    let dataflow = graph(|input| input.union("both", [input.map("slow", slowly)]));
    let numbers = (0..300).inspect(|&number| fed.store(number, Relaxed));
    let take = |done| {
        most_in_flight = most_in_flight.max(fed.load(Relaxed) - done);
        Ok(())
    };
    simulated(|| {
        run(
            singly(&dataflow, numbers),
            [Node::named("slow").capacity(4)],
            take,
        )
    })
    .unwrap();
    assert!((4..16).contains(&most_in_flight), "{most_in_flight}");
}

#[test]
fn the_end_of_the_stream_has_the_last_event_s_clock_wherever_the_node_runs() {
    struct Clocks;
    impl Operator for Clocks {
        type Event = u64;
        type Output = u64;

        fn process(&self, _: &u64, cx: &mut impl Context<u64>) -> Result<(), Reject> {
            self.finish(cx)
        }

        fn finish(&self, cx: &mut impl Context<u64>) -> Result<(), Reject> {
            cx.emit(cx.clock_ns());
            Ok(())
        }
    }
    let dataflow = graph(|input| input.operator("clocks", |_| Clocks));
    for node in [Node::named("clocks"), Node::named("clocks").threads(2)] {
        let (start, mut clocks) = (now(), Vec::new());
        let take = |clock| {
            clocks.push(clock);
            Ok(())
        };
        run(singly(&dataflow, 0..1), [node], take).unwrap();
        assert!(
            clocks.len() == 2 && clocks[0] > start && clocks[0] == clocks[1],
            "{clocks:?}"
        );
    }
}

#[test]
fn the_drawing_has_every_edge_and_keeps_names_as_text() {
    let dataflow = graph(|input| input.union("a \"b\" \\N &lt;", [input]));
    let expected = r#"digraph {
  rankdir=LR;
  node [shape=box];
  n0 [label="in\ninput (group outputs)"];
  n1 [label="a \"b\" \\N &amp;lt;\nunion (group outputs)"];
  n0 -> n1;
  n0 -> n1;
  n2 [label="out\noutput (group outputs)"];
  n1 -> n2;
}
"#;
    assert_eq!(dataflow.dot(), expected);
}

/// Writes and then rejects, whatever it promises.
struct Undoing(Array<u64>, bool);

impl Operator for Undoing {
    type Event = u64;
    type Output = u64;

    fn process(&self, &number: &u64, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        self.0.put(cx, 0, number);
        Err(Reject)
    }

    fn rejects_before_writing(&self) -> bool {
        self.1
    }
}

#[test]
fn a_node_is_held_to_its_own_promise_under_every_executor() {
    let dataflow = graph(|input| {
        (input.operator("promises", |schema| Undoing(schema.array("a", 1, 0), true)))
            .operator("doesn't", |schema| Undoing(schema.array("b", 1, 0), false))
    });
    for executor in built_ins() {
        let job = Job::new(
            &dataflow,
            singly(&dataflow, 0..3).1,
            stream::compared(Vec::new(), stream::debug_text),
        );
        let ran = executor.run(&job, &mut dataflow.schema().state(), &setup(&*executor, 2));
        let said = ran.unwrap_err().to_string();
        assert!(
            said.contains("promises to reject before"),
            "{}: {said}",
            executor.name()
        );
    }
}

#[test]
fn a_batch_closes_few_of_a_long_window_s_slides() {
    let graph = Description::new();
    let window = Window::time(5_000, |time: &i64| *time).sliding(1);
    let times = graph.timed_input("times", |time: &i64| *time);
    times
        .window("long", window, |_| (), aggregate::count())
        .output("out");
    let dataflow = graph.build().unwrap();
    let times = (0..50_i64).map(|row| row * 200);
    let inputs = Inputs::new(&dataflow).values(dataflow.input("times").unwrap(), times);
    let job = Job::new(&dataflow, inputs, Vec::new());
    let (mut chunk, mut sizes) = (job.chunk(), Vec::new());
    while chunk.fill(1_000) {
        sizes.push(chunk.len());
    }
    assert_eq!(sizes.iter().max(), Some(&2));
}
