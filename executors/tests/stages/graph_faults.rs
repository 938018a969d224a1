use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::time::Duration;

use inorder_executors::built_ins;
use inorder_executors::graph::{Graph, Node, Window, aggregate, map};
use inorder_executors::stage::{Backlog, Elastic, Queue, WhenFull};
use inorder_stm::runtime::{now, sleep_until};
use inorder_stm::stream::debug_text;
use inorder_stm::{Context, Operator, Reject, Schema};

use crate::{in_time, setup, simulated};

#[test]
fn a_silent_source_stalls_no_window_and_a_slow_one_loses_nothing() {
    in_time(|| {
        let [busy, quiet] =
            ["busy", "quiet"].map(|name| Queue::<(usize, i64)>::builder(name).build());
        let (sender, closed) = channel();
        let graph = Graph::new();
        let window =
            Window::time(10, |event: &(usize, i64)| event.1).sources(2, |event| event.0, 30);
        let counts = graph
            .input(&busy)
            .union(graph.input(&quiet))
            .on(Node::named("counts"))
            .window(window, |_| (), aggregate::count());
        counts.for_each(move |count| sender.send((count.start, count.value)).unwrap());
        let (busy, quiet) = (busy.clone(), quiet.clone());
        let user = std::thread::spawn(move || {
            busy.send_all(&mut vec![(0, 1), (0, 15), (0, 45)]).unwrap();
            // Both inputs are still open, and the second has said nothing.
            assert_eq!(closed.recv().unwrap(), (0, 1));
            quiet.send_all(&mut vec![(1, 2), (1, 16)]).unwrap();
            [busy, quiet].iter().for_each(Queue::close);
            Vec::from_iter(closed)
        });
        let run = graph.run().unwrap();
        assert_eq!(user.join().unwrap(), [(10, 2), (40, 1)]);
        assert_eq!(
            (&*run.operators[0].0, run.operators[0].1.counters["late"]),
            ("counts", 1)
        );
    });
}

#[test]
fn a_failure_anywhere_stops_an_endless_graph_and_is_named() {
    in_time(|| {
        for executor in built_ins() {
            for culprit in ["in", "copies", "stateful", "sink"] {
                let check = move |place: &str, n: u64| {
                    assert!(place != culprit || n != 2000, "bad event");
                    n
                };
                let idle = Queue::builder("idle").build();
                let graph = Graph::new();
                (graph
                    .source("in", (0..).map(move |n| check("in", n)))
                    .union(graph.input(&idle)))
                .on(Node::named("copies").threads(3).capacity(1))
                .map(move |n| check("copies", n))
                .on(Node::named("stateful")
                    .executor(&*executor, setup(&*executor, 2))
                    .capacity(1))
                .operator(
                    map(move |&n: &u64| check("stateful", n)),
                    Schema::new().state(),
                )
                .compared(debug_text)
                .on(Node::named("sink").capacity(1))
                .try_for_each(move |n| {
                    if culprit == "sink" && n == 2000 {
                        Err("bad event".into())
                    } else {
                        Ok(())
                    }
                });
                let error = graph.run().unwrap_err().to_string();
                assert!(
                    error.contains(&format!("`{culprit}`")) && error.contains("bad event"),
                    "{}: {error}",
                    executor.name()
                );
            }
        }
    });
}

#[test]
fn every_executor_passes_each_event_on_without_waiting_for_more() {
    in_time(|| {
        for executor in built_ins() {
            let mut seen = Vec::new();
            let (input, graph) = (Queue::builder("in").build(), Graph::new());
            input.send(0).unwrap();
            (graph
                .input(&input)
                .on(Node::default().executor(&*executor, setup(&*executor, 2))))
            .operator(map(|n: &u32| n + 1), Schema::new().state())
            .compared(debug_text)
            .for_each(|n| {
                seen.push(n);
                if n < 5 {
                    input.send(n).unwrap()
                } else {
                    input.close()
                }
            });
            graph.run().unwrap();
            assert_eq!(seen, [1, 2, 3, 4, 5], "{}", executor.name());
        }
    });
}

#[test]
fn copies_work_side_by_side_and_a_controller_finds_how_many() {
    let (mut next, mut elastic) = (0, Elastic::default());
    elastic.period = Duration::from_millis(200);
    let run = simulated(|| {
        let (graph, mut events) = (Graph::new(), 0..2000);
        graph.sample_every(Duration::from_millis(200));
        (graph.feed("in", move |batch| {
            Ok(events.next().map(|event| batch.push(event)).is_some())
        }))
        .on(Node::named("slow").steered(4, elastic))
        .map(|event| {
            sleep_until(now() + 4_000_000);
            event
        })
        .for_each(|event| assert_eq!(event, std::mem::replace(&mut next, event + 1)));
        graph.run().unwrap()
    });
    let samples = &run.stages[0].samples;
    assert!(samples[0].throughput() < 260.0 && samples[6].throughput() > 950.0);
    assert_eq!((next, samples[6].threads), (2000, 4));
}

#[test]
fn a_slow_branch_holds_the_input_back() {
    let (fed, mut most_in_flight) = (AtomicU64::new(0), 0);
    simulated(|| {
        let graph = Graph::new();
        let input = graph.feed("in", |batch| {
            batch.push(());
            Ok(fed.fetch_add(1, Relaxed) < 1000)
        });
        let (fast, slow) = input.fork();
        let slow = slow
            .on(Node::default().capacity(4))
            .map(|()| sleep_until(now() + 1_000_000));
        fast.union(slow)
            .progress(|done| most_in_flight = most_in_flight.max(fed.load(Relaxed) - done))
            .for_each(drop);
        graph.run().unwrap();
    });
    assert!((4..16).contains(&most_in_flight), "{most_in_flight}");
}

#[test]
fn admission_control_at_an_input_answers_to_a_slow_node() {
    let run = simulated(|| {
        let input = Queue::builder("in")
            .capacity(100_000)
            .batch(1)
            .when_full(WhenFull::Reject)
            .build();
        let (graph, mut events) = (Graph::new(), 0..20_000);
        graph
            .input(&input)
            .on(Node::default().capacity(1))
            .for_each(|()| sleep_until(now() + 1_000_000));
        graph.control(&input, Backlog::new(Duration::from_millis(50)));
        graph.sample_every(Duration::from_millis(100));
        let flood = graph.feed::<()>("flood", |_| {
            sleep_until(now() + 100_000);
            let _ = input.try_send(());
            Ok(events.next().ok_or(()).map_err(|()| input.close()).is_ok())
        });
        drop(flood);
        graph.run().unwrap()
    });
    let sample = &run.stages[0].samples[15];
    assert!(
        sample.p90.unwrap().as_millis() <= 50 && sample.throughput() > 950.0,
        "{sample:?}"
    );
}

#[test]
fn the_end_of_the_stream_has_the_last_event_s_clock_wherever_the_node_runs() {
    struct Clocks;
    impl Operator for Clocks {
        type Event = u8;
        type Output = u64;

        fn process(&self, _: &u8, cx: &mut impl Context<u64>) -> Result<(), Reject> {
            self.finish(cx)
        }

        fn finish(&self, cx: &mut impl Context<u64>) -> Result<(), Reject> {
            cx.emit(cx.clock_ns());
            Ok(())
        }
    }
    for node in [Node::default(), Node::default().threads(2)] {
        let (graph, start) = (Graph::new(), now());
        let (sender, clocks) = channel();
        graph
            .source("in", [0])
            .on(node)
            .operator(Clocks, Schema::new().state())
            .for_each(move |clock| sender.send(clock).unwrap());
        graph.run().unwrap();
        let clocks = Vec::from_iter(clocks);
        assert!(
            clocks.len() == 2 && clocks[0] > start && clocks[0] == clocks[1],
            "{clocks:?}"
        );
    }
}

#[test]
fn misplaced_nodes_are_refused() {
    let executors = built_ins();
    let on_executor = || Node::named("x").executor(&*executors[0], setup(&*executors[0], 1));
    for (node, stateful, cause) in [
        (on_executor(), false, "takes no executor"),
        (Node::default().threads(0), false, "a pool takes 1 to"),
        (Node::default().threads(0), true, "a pool takes 1 to"),
    ] {
        let error = simulated(|| {
            let graph = Graph::new();
            let input = graph.source("in", [1]).on(node);
            if stateful {
                input.operator(map(|n: &i32| *n), Schema::new().state())
            } else {
                input.map(|n| n)
            }
            .for_each(drop);
            graph.run().unwrap_err().to_string()
        });
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn the_drawing_has_every_edge_and_keeps_names_as_text() {
    let graph = Graph::new();
    let (odd, even) = graph.source("a \"b\" \\N &lt;", [1]).split(|n| n % 2 == 1);
    odd.on(Node::named("twice").threads(2))
        .map(|n| 2 * n)
        .union(even)
        .for_each(drop);
    let expected = r#"digraph {
  rankdir=LR;
  node [shape=box];
  n0 [label="a \"b\" \\N &amp;lt;\ninput"];
  n1 [label="split-1\nsplit (fused)"];
  n0 -> n1;
  n2 [label="twice\nmap (threads: 2)"];
  n1 -> n2;
  n3 [label="union-3\nunion (shared pool)"];
  n2 -> n3;
  n1 -> n3;
  n4 [label="sink-4\nsink (fused)"];
  n3 -> n4;
}
"#;
    assert_eq!(graph.dot(), expected);
}
