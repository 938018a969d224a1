//! Described graphs under `passive`, with fan-out and fan-in.

use std::collections::BTreeMap;

use inorder_stages::dataflow::{Dataflow, Description, Edge, Event, Output};
use inorder_stm::stream::{self, Emitted};
use inorder_stm::{Array, Context, Error, Job, Operator, Reject, Report};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::storms::{pick, simulated};
use crate::support::{
    PASSIVE_KINDS, Watcher, configured, executor_storms, paced, passive_settings,
};

/// An event's number, and what each node on its way did with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Token(pub u64, pub Vec<Visit>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Visit {
    node: u8,
    clock_ns: u64,
    before: u64,
    after: u64,
}

/// Folds each token and its own clock into one history. If a branch missed a revocation, it keeps
/// a visit that the other branch has seen replaced.
struct Historian(u8, Array<u64>);

impl Operator for Historian {
    type Event = Token;
    type Output = Token;

    fn process(&self, token: &Token, cx: &mut impl Context<Token>) -> Result<(), Reject> {
        let before = *self.1.get(cx, 0);
        let upstream = token.1.last().map_or(0, |visit| visit.after);
        let clock_ns = cx.clock_ns();
        let words = [before, token.0, upstream, clock_ns];
        let after = xxh3_64(words.map(u64::to_le_bytes).as_flattened());
        self.1.put(cx, 0, after);
        let mut token = token.clone();
        token.1.push(Visit {
            node: self.0,
            clock_ns,
            before,
            after,
        });
        cx.emit(token);
        Ok(())
    }
}

fn historian(node: u8, tokens: Edge<'_, Token>) -> Edge<'_, Token> {
    let make = |schema: &mut inorder_stm::Schema| Historian(node, schema.array("history", 1, 0));
    tokens.operator(&node.to_string(), make).with_own_clock()
}

/// Node 0 feeds 1, 2 and 3. The first two meet again in 4, and the last leaves by its own output.
pub fn diamond() -> Dataflow {
    let graph = Description::new();
    let top = historian(0, graph.input("tokens"));
    let sides = historian(1, top).union("sides", [historian(2, top)]);
    historian(4, sides).output("joined");
    historian(3, top).output("aside");
    graph.build().unwrap()
}

pub fn tokens(dataflow: &Dataflow, count: u64) -> Vec<Event> {
    let input = dataflow.input("tokens").unwrap();
    Vec::from_iter((0..count).map(|number| input.event(Token(number, Vec::new()))))
}

/// Whether one run of the diamond without failures gives these outputs: three for each event in
/// order, on which all branches agree, and every history following from the one before.
pub fn explained(outputs: &[Token], events: u64) -> bool {
    let mut histories = BTreeMap::new();
    let is_explained = |(number, outputs): (u64, &[Token])| {
        let way = |token: &Token| Vec::from_iter(token.1.iter().map(|visit| visit.node));
        let top = outputs[0].1[0];
        let below = outputs.iter().flat_map(|token| &token.1[1..]);
        let follows =
            |visit: &Visit| histories.insert(visit.node, visit.after).unwrap_or(0) == visit.before;
        Vec::from_iter(outputs.iter().map(way)) == [vec![0, 1, 4], vec![0, 2, 4], vec![0, 3]]
            && outputs.iter().all(|it| it.0 == number && it.1[0] == top)
            && [&top].into_iter().chain(below).all(follows)
    };
    outputs.len() as u64 == 3 * events && (0..).zip(outputs.chunks(3)).all(is_explained)
}

fn run(gap_ns: u64, settings: &str) -> (Report, Vec<Token>) {
    let dataflow = diamond();
    let events = tokens(&dataflow, 30);
    let (passive, setup) = configured("passive", 1, settings);
    let mut watcher = Watcher::new();
    let job = Job::new(&dataflow, paced(&events, gap_ns), &mut watcher);
    let report = passive.run(&job, &mut dataflow.schema().state(), &setup);
    drop(job);
    let token = |output: &Emitted<Output>| output.value.get::<Token>().unwrap().clone();
    let outputs = Vec::from_iter(watcher.outputs.iter().map(token));
    assert!(explained(&outputs, 30), "lost, repeated or wrong outputs");
    assert!(watcher.foreseen == watcher.outputs, "others were announced");
    (report.unwrap(), outputs)
}

#[test]
fn fan_out_and_fan_in_recover_precisely_in_any_storm() {
    executor_storms(60, PASSIVE_KINDS, |rng, storm| {
        let settings = passive_settings(rng, storm);
        run(pick(rng, &[0, 1_000_000, 4_000_000]), &settings).0
    });
}

#[test]
fn a_revocation_goes_down_every_branch() {
    let settings = "crashes=1 crash_after=15 log_latency=5ms";
    let (report, mut outputs) = simulated(|| run(1_000_000, settings));
    // Five unlogged batches or more are taken back on each of the seven edges between groups, and
    // at the sink.
    assert!(report.counters["revocations"] >= 5 * 8, "{report:?}");
    outputs[20].1[0].clock_ns += 1;
    assert!(!explained(&outputs, 30), "a branch that disagrees passed");
}

#[test]
fn a_real_panic_in_one_branch_comes_after_all_earlier_outputs() {
    let graph = Description::new();
    let top = historian(0, graph.input("tokens"));
    historian(1, top).output("sound");
    let checked = historian(2, top).filter("check", |token| {
        assert_ne!(token.0, 17, "a bad token");
        true
    });
    checked.output("checked");
    let dataflow = graph.build().unwrap();
    let events = tokens(&dataflow, 30);
    for name in ["sequential", "passive"] {
        let (executor, setup) = configured(name, 1, "");
        let mut outputs = Vec::new();
        let job = Job::new(&dataflow, stream::slice(&events), &mut outputs);
        let failure = executor.run(&job, &mut dataflow.schema().state(), &setup);
        drop(job);
        let is_its_panic = matches!(failure, Err(Error::Panic { event: 17, .. }));
        assert!(is_its_panic, "{failure:?}");
        assert_eq!(outputs.len(), 2 * 17, "{name}");
    }
}
