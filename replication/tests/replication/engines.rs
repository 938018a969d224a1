//! What runs inside a replicated operator, and how much input is kept for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use inorder_executors::{Executor, Setup, built_in, built_ins};
use inorder_stages::graph::{Graph, Node};
use inorder_stm::runtime::{Costs, simulate};
use inorder_stm::{
    Array, Context, Error, Hints, Job, Operator, Reject, Report, Schema, State, stream,
};

use crate::support::{configured, settings_of};

struct Totals(Array<u64>);

impl Operator for Totals {
    type Event = u64;
    type Output = u64;

    fn process(&self, &number: &u64, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let cell = number as usize % 7;
        let total = self.0.get(cx, cell).wrapping_mul(31).wrapping_add(number);
        self.0.put(cx, cell, total);
        cx.emit(total);
        Ok(())
    }

    fn hints(&self, &number: &u64, hints: &mut Hints) -> bool {
        self.0.hint_write(hints, number as usize % 7);
        true
    }
}

/// Runs so many events in a simulation, and checks that the outputs are the sequential ones.
fn run(executor: &dyn Executor, events: u64, settings: &str) -> Result<Report, Error> {
    let mut schema = Schema::new();
    let totals = Totals(schema.array("totals", 7, 0));
    let events = Vec::from_iter(0..events);
    let [mut expected, mut outputs] = [Vec::new(), Vec::new()];
    Job::new(&totals, stream::slice(&events), &mut expected).run(&mut schema.state())?;
    let report = simulate(Costs::default(), 0, || {
        let job = Job::new(
            &totals,
            stream::slice(&events),
            stream::compared(&mut outputs, stream::debug_text),
        );
        executor.run(
            &job,
            &mut schema.state(),
            &settings_of(executor, 2, settings),
        )
    })?;
    assert!(outputs == expected, "{} {settings}", executor.name());
    Ok(report)
}

struct Counting(Arc<AtomicU64>);

impl Executor for Counting {
    fn name(&self) -> &'static str {
        "counting"
    }
    fn help(&self) -> &'static str {
        "the plain loop, which counts its runs"
    }
    fn preserves_order(&self) -> bool {
        true
    }
    fn can_simulate(&self) -> bool {
        true
    }
    fn run(&self, job: &Job<'_>, state: &mut State, _: &Setup) -> Result<Report, Error> {
        self.0.fetch_add(1, Ordering::Relaxed);
        job.run(state)
    }
}

#[test]
fn every_executor_that_keeps_order_can_be_the_engine() {
    let replicated = ["passive", "active"];
    let engines = built_ins()
        .into_iter()
        .filter(|engine| engine.preserves_order() && !replicated.contains(&engine.name()));
    for engine in engines {
        for name in replicated {
            let settings = format!(
                "engine={} crashes=2 crash_after=300 speculate=false",
                engine.name()
            );
            let report = run(&*built_in(name).unwrap(), 3000, &settings).unwrap();
            assert!(report.counters["failovers"] > 0, "{name} {settings}");
        }
    }
    let unordered = run(&*built_in("passive").unwrap(), 10, "engine=fine-locks");
    assert!(
        matches!(unordered, Err(Error::Unsupported(cause)) if cause.contains("keep their order"))
    );
}

#[test]
fn an_outside_executor_can_be_the_engine() {
    let runs = Arc::new(AtomicU64::new(0));
    let outside: Arc<dyn Executor> = Arc::new(Counting(Arc::clone(&runs)));
    for executor in inorder_replication::on_engines([outside]) {
        run(&executor, 500, "engine=counting speculate=false").unwrap();
        assert!(runs.swap(0, Ordering::Relaxed) > 0);
    }
}

#[test]
fn passive_keeps_no_more_input_than_its_bound_and_one_batch() {
    let passive = built_in("passive").unwrap();
    let kept = |bound: u64| {
        let settings =
            format!("retained_bytes={bound} checkpoint_interval=1h crashes=2 crash_after=30000");
        run(&*passive, 100_000, &settings).unwrap().counters["peak_retained_bytes"]
    };
    let batch = 1024 * size_of::<u64>() as u64;
    assert_eq!(kept(1_000_000_000), 800_000);
    for bound in [1, 50_000] {
        assert!(kept(bound) <= bound + batch, "{bound}");
    }
}

/// Each run of an event gives another output, and there is no state to give that away.
struct Fickle(AtomicU64);

impl Operator for Fickle {
    type Event = ();
    type Output = u64;

    fn process(&self, (): &(), cx: &mut impl Context<u64>) -> Result<(), Reject> {
        cx.emit(self.0.fetch_add(1, Ordering::Relaxed));
        Ok(())
    }
}

#[test]
fn outputs_that_differ_only_in_value_never_pass_for_equal() {
    let (active, setup) = configured("active", 1, "");
    let fickle = || Fickle(AtomicU64::new(0));
    let operator = fickle();
    let run = |job: Job<'_>| active.run(&job, &mut Schema::new().state(), &setup);
    let plain = run(Job::new(&operator, stream::slice(&[()]), Vec::new()));
    assert!(matches!(plain, Err(Error::Unsupported(_))), "{plain:?}");
    let sink = stream::compared(Vec::new(), stream::debug_text);
    let compared = run(Job::new(&operator, stream::slice(&[()]), sink));
    assert!(matches!(compared, Err(Error::Diverged(_))), "{compared:?}");

    let graph = Graph::new();
    let events = graph
        .source("in", [()])
        .on(Node::default().executor(&*active, setup.clone()));
    let outputs = events.operator(fickle(), Schema::new().state());
    outputs.compared(stream::debug_text).for_each(drop);
    assert!(graph.run().unwrap_err().to_string().contains("diverged"));
}
