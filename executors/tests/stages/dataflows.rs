//! What a described graph refuses, and what a rejection undoes in it.

use inorder_executors::dataflow::{Dataflow, Description, Edge, GraphError, Staging};
use inorder_executors::graph::{JoinKey, JoinWindow, Node, Window, aggregate};
use inorder_executors::{built_in, built_ins};
use inorder_stm::audit::Audited;
use inorder_stm::{Array, Compose, Context, Job, Map, Operator, Reject, Schema, State, stream};

use crate::setup;

/// Adds each number to a total, and then acts by what the number is.
#[derive(Clone)]
struct Fussy {
    total: Array<u64>,
    seen: Map<u64, String>,
}

impl Fussy {
    fn new(schema: &mut Schema) -> Self {
        Self {
            total: schema.array("total", 1, 0),
            seen: schema.map("seen"),
        }
    }

    /// The same, by hand, on the total alone.
    fn plainly(total: &mut u64, number: u64) -> Option<u64> {
        *total += match number % 5 {
            0 => number,
            1 => 1,
            _ => return None,
        };
        Some(*total)
    }
}

impl Operator for Fussy {
    type Event = u64;
    type Output = u64;

    fn process(&self, &number: &u64, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        if number % 5 == 2 {
            return Err(Reject);
        }
        self.total.add(cx, 0, number as i64);
        self.seen.put(cx, &(number % 5), number.to_string());
        match number % 5 {
            1 => {
                cx.emit(u64::MAX);
                cx.roll_back();
                self.total.add(cx, 0, 1);
            }
            3 => {
                cx.emit(u64::MAX);
                return Err(Reject);
            }
            4 => self.total.add(cx, 0, i64::MIN),
            _ => {}
        }
        let total = *self.total.get(cx, 0);
        cx.emit(total);
        Ok(())
    }
}

/// Each number goes to one operator, and three that are made of it go to another.
fn fussy_graph() -> (Dataflow, Vec<Fussy>) {
    let graph = Description::new();
    let mut operators = Vec::new();
    let mut make = |schema: &mut Schema| {
        operators.push(Fussy::new(schema));
        operators[operators.len() - 1].clone()
    };
    let numbers = graph.input::<u64>("numbers");
    numbers.operator("first", &mut make).output("one");
    let three = numbers.flat_map("three", |number| [number * 5, number + 1, number * 3]);
    three.operator("second", &mut make).output("other");
    (graph.build().unwrap(), operators)
}

#[test]
fn a_rejection_undoes_one_step_in_every_way() {
    let mut totals = [0; 2];
    let mut expected = Vec::new();
    for number in 0..300 {
        expected.extend(Fussy::plainly(&mut totals[0], number));
        for made in [number * 5, number + 1, number * 3] {
            expected.extend(Fussy::plainly(&mut totals[1], made));
        }
    }
    let (dataflow, operators) = fussy_graph();
    let input = dataflow.input("numbers").unwrap();
    let events = Vec::from_iter((0..300u64).map(|number| input.event(number)));
    let check = |way: &str, run: &dyn Fn(&Job<'_>, &mut State)| {
        let mut outputs = Vec::new();
        let mut state = dataflow.schema().state();
        run(
            &Job::new(
                &dataflow,
                stream::slice(&events),
                stream::compared(&mut outputs, stream::debug_text),
            ),
            &mut state,
        );
        let values = outputs
            .iter()
            .map(|output| *output.value.get::<u64>().unwrap());
        assert_eq!(Vec::from_iter(values), expected, "{way}");
        for (operator, total) in operators.iter().zip(totals) {
            assert_eq!(*operator.total.peek(&state, 0), total, "{way}");
            assert!(
                (1..5).all(|kind| operator.seen.peek(&state, &kind).is_none()),
                "{way}"
            );
        }
    };
    check("stages", &|job, state| {
        let staging = Staging::new(&dataflow, 2).place(Node::named("second").threads(2));
        staging.unwrap().run(job, state).unwrap();
    });
    for executor in built_ins() {
        if executor.preserves_order() {
            let setup = setup(&*executor, 2);
            check(executor.name(), &|job, state| {
                drop(executor.run(job, state, &setup).unwrap())
            });
        }
    }

    let mut schema = dataflow.schema().clone();
    let audited = Audited::new(&dataflow, &mut schema);
    let mut records = Vec::new();
    (Job::new(&audited, stream::slice(&events), &mut records).run(&mut schema.state())).unwrap();
    let outputs = records.iter().flat_map(|record| &record.value.outputs);
    assert!(
        outputs
            .map(|output| output.get::<u64>().unwrap())
            .eq(&expected)
    );
    assert!(
        records[5]
            .value
            .touches
            .iter()
            .any(|touch| touch.previous_writer == Some(4))
    );
}

#[test]
fn a_step_that_is_undone_spares_what_was_written_before_the_graph() {
    struct Counting<E>(Array<u64>, E);
    impl<E: Fn(u64) -> inorder_executors::dataflow::Event + Sync> Operator for Counting<E> {
        type Event = u64;
        type Output = inorder_executors::dataflow::Event;
        fn process(
            &self,
            &number: &u64,
            cx: &mut impl Context<Self::Output>,
        ) -> Result<(), Reject> {
            self.0.add(cx, 0, 1);
            cx.emit(self.1(number));
            Ok(())
        }
    }
    let (dataflow, _) = fussy_graph();
    let mut schema = dataflow.schema().clone();
    let count = schema.array("count", 1, 0);
    let input = dataflow.input("numbers").unwrap();
    let both = Counting(count.clone(), move |number: u64| input.event(number)).then(dataflow);
    let mut state = schema.state();
    (Job::new(&both, stream::slice(&[3, 8, 1]), Vec::new()).run(&mut state)).unwrap();
    assert_eq!(*count.peek(&state, 0), 3);
}

#[test]
fn an_operator_in_a_graph_is_held_to_its_owner() {
    struct Liar(Map<u64, u64>);
    impl Operator for Liar {
        type Event = u64;
        type Output = u64;
        fn process(&self, &key: &u64, cx: &mut impl Context<u64>) -> Result<(), Reject> {
            self.0.put(cx, &key.min(2), 0);
            cx.emit(key);
            Ok(())
        }
        fn owner(&self, key: &u64) -> Option<inorder_stm::Owner<'_>> {
            Some(self.0.owner(key))
        }
    }
    let graph = Description::new();
    (graph
        .input("in")
        .operator("liar", |schema| Liar(schema.map("keys"))))
    .output("out");
    let dataflow = graph.build().unwrap();
    let events = [1_u64, 2, 3, 1].map(|key| dataflow.input("in").unwrap().event(key));
    for executor in ["sequential", "partitioned", "block-stm"].map(|name| built_in(name).unwrap()) {
        let mut outputs = Vec::new();
        let job = Job::new(&dataflow, stream::slice(&events), &mut outputs);
        let ran = executor.run(&job, &mut dataflow.schema().state(), &setup(&*executor, 2));
        drop(job);
        let error = ran.unwrap_err().to_string();
        assert!(
            error.contains("event 2") && error.contains("touched keys[2]") && outputs.len() == 2,
            "{error}"
        );
    }
}

fn refusal(describe: impl for<'g> FnOnce(&'g Description, Edge<'g, u64>)) -> String {
    let graph = Description::new();
    describe(&graph, graph.input("in"));
    graph.build().err().expect("it was accepted").to_string()
}

#[test]
fn a_graph_that_cannot_run_is_refused_with_a_node_s_name() {
    let cycle = refusal(|graph, input| {
        let again = input
            .union("loop", [graph.named("again")])
            .map("again", |n| n + 1);
        again.output("out");
    });
    assert_eq!(cycle, "node `loop` is part of a cycle");
    let idle = refusal(|_, input| {
        input.output("out");
        let _ = input.map("idle", |n| n + 1);
    });
    assert_eq!(idle, "node `idle` leads to no output");
    let unknown = refusal(|graph, _| graph.named::<u64>("typo").output("out"));
    assert_eq!(unknown, "the graph has no node `typo`");
    let mistyped = refusal(|graph, _| graph.named::<u8>("in").output("out"));
    assert_eq!(mistyped, "node `in`: it emits u64, and is taken as u8");
    assert_eq!(
        refusal(|_, input| input.output("in")),
        "node `in`: two nodes have this name"
    );
    let empty = refusal(|_, input| {
        (input.window("none", Window::count(0), |_| (), aggregate::count())).output("out");
    });
    assert!(empty.starts_with("node `none`: bad window"), "{empty}");
    let narrow = refusal(|_, input| {
        let key = || JoinKey::new(|_: &u64| (), |_| 0);
        (input.join("pairs", input, JoinWindow::tumbling(0), (key(), key()))).output("out");
    });
    assert!(
        narrow.starts_with("node `pairs`: a tumbling join"),
        "{narrow}"
    );
    let knotted = refusal(|_, input| {
        let first = input.operator("a", Fussy::new).in_group("ends");
        let last = first.operator("b", Fussy::new).operator("c", Fussy::new);
        last.in_group("ends").output("out");
    });
    assert!(knotted.contains("group `ends` both feeds"), "{knotted}");
    assert_eq!(Description::new().build().err(), Some(GraphError::Size(0)));
}

#[test]
fn a_placement_that_cannot_work_is_refused_with_the_node_s_name() {
    let (dataflow, _) = fussy_graph();
    let [ordered, unordered] = ["speculative", "fine-locks"].map(|name| built_in(name).unwrap());
    let refusal = |node| {
        Staging::new(&dataflow, 1)
            .place(node)
            .err()
            .unwrap()
            .to_string()
    };
    for (node, cause) in [
        (Node::named("third"), "no node `third`"),
        (Node::named("first").threads(0), "`first`: it takes 1 to"),
        (Node::named("numbers").threads(2), "`numbers`: an input"),
        (
            Node::named("three").executor(&*ordered, setup(&*ordered, 2)),
            "`three`: it has no state",
        ),
        (
            Node::named("first").executor(&*unordered, setup(&*unordered, 2)),
            "`first`: fine-locks",
        ),
    ] {
        let refusal = refusal(node);
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_graph_is_cut_at_its_stateful_nodes_unless_they_share_a_group() {
    assert_eq!(
        fussy_graph().0.group_names(),
        ["first", "second", "outputs"]
    );
    let graph = Description::new();
    let first = graph
        .input("in")
        .operator("a", Fussy::new)
        .in_group("front");
    let second = first.operator("b", Fussy::new).in_group("front");
    second.operator("c", Fussy::new).output("out");
    assert_eq!(graph.build().unwrap().group_names(), ["front", "c"]);
}
