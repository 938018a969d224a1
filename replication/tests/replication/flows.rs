//! Trees of operators whose outputs depend on their clocks and on how their inputs interleave.

use std::collections::BTreeMap;
use std::sync::Arc;

use inorder_replication::run_racing;
use inorder_stages::dataflow::Description;
use inorder_stm::{Context, Map, Operator, Reject, Report, Schema, Speculative, Work};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::storms::{pick, simulated};
use crate::support::{
    PASSIVE_KINDS, Watcher, assert_happened, configured, executor_storms, paced, passive_settings,
};

/// An event, and what each operator on its way did with it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Token {
    source: usize,
    number: u64,
    trail: Vec<Visit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Visit {
    operator: u64,
    key: u64,
    clock_ns: u64,
    history: u64,
}

/// Folds each token and its clock into one key's history. A decision that is lost or changed
/// after a final output therefore breaks every later history of that key.
struct Historian {
    name: u64,
    keys: u64,
    work: Work,
    histories: Map<u64, u64>,
}

fn fold(history: u64, token: &Token, visits: usize, clock_ns: u64) -> u64 {
    let upstream = (token.trail[..visits].last()).map_or(0, |visit| visit.history);
    let source = token.source as u64;
    let words = [history, source, token.number, upstream, clock_ns];
    xxh3_64(words.map(u64::to_le_bytes).as_flattened())
}

impl Operator for Historian {
    type Event = Token;
    type Output = Token;

    fn process(&self, token: &Token, cx: &mut impl Context<Token>) -> Result<(), Reject> {
        let (key, clock_ns) = (token.number * 2 + token.source as u64, cx.clock_ns());
        let key = key % self.keys;
        let before = self.histories.get(cx, &key).map_or(0, |old| *old);
        let history = fold(before, token, token.trail.len(), clock_ns);
        cx.work(self.work, history);
        self.histories.put(cx, &key, history);
        let mut token = token.clone();
        token.trail.push(Visit {
            operator: self.name,
            key,
            clock_ns,
            history,
        });
        cx.emit(token);
        Ok(())
    }
}

/// Whether one run without failures gives these outputs: each source's events once and in order,
/// and every history following from the one before.
fn explained(outputs: &[Token], sources: usize, events: u64) -> bool {
    let (mut next, mut histories) = (vec![0; sources], BTreeMap::new());
    let consistent = outputs.iter().all(|token| {
        next[token.source] += 1;
        next[token.source] == token.number + 1
            && token.trail.iter().enumerate().all(|(visits, visit)| {
                let before = histories.insert((visit.operator, visit.key), visit.history);
                visit.history == fold(before.unwrap_or(0), token, visits, visit.clock_ns)
            })
    });
    consistent && next.iter().all(|&count| count == events)
}

struct Shape {
    /// Each operator takes the one before, and so many new sources.
    joins: &'static [usize],
    keys: u64,
    steps: u64,
    events: u64,
    gap_ns: u64,
}

fn run(shape: &Shape, threads: usize, settings: &str) -> (Report, Vec<Token>) {
    let sources = shape.joins.iter().sum();
    let graph = Description::new();
    let names = Vec::from_iter((0..sources).map(|source| format!("source {source}")));
    let (mut last, mut unused) = (None, names.iter());
    for (number, &joins) in (0..).zip(shape.joins) {
        let name = &number.to_string();
        let fresh = unused.by_ref().take(joins).map(|name| graph.input(name));
        let mut inputs = last.into_iter().chain(fresh);
        let first = inputs.next().unwrap();
        let all = first
            .union(&format!("before {name}"), inputs)
            .in_group(name);
        let historian = |schema: &mut Schema| Historian {
            name: number,
            keys: shape.keys,
            work: Work::from_steps(shape.steps),
            histories: schema.map(name),
        };
        last = Some(all.operator(name, historian).with_own_clock());
    }
    last.unwrap().output("out");
    let dataflow = graph.build().unwrap();
    let tokens = Vec::from_iter(names.iter().enumerate().map(|(source, name)| {
        let input = dataflow.input(name).unwrap();
        let token = |number| Token {
            source,
            number,
            trail: Vec::new(),
        };
        Vec::from_iter((0..shape.events).map(|number| input.event(token(number))))
    }));
    let paced = tokens.iter().map(|tokens| paced(tokens, shape.gap_ns));
    let feeds = names.iter().map(String::as_str).zip(paced);
    let ((_, setup), mut sink) = (configured("passive", threads, settings), Watcher::new());
    let report = run_racing(&dataflow, feeds, &mut sink, Arc::new(Speculative), &setup).unwrap();
    let values = sink.outputs.iter().map(|output| &output.value);
    let outputs = Vec::from_iter(values.filter_map(|value| value.get().cloned()));
    let is_explained = explained(&outputs, sources, shape.events);
    assert!(is_explained, "a final output is lost, repeated or wrong");
    assert!(sink.foreseen == sink.outputs, "others were announced");
    (report, outputs)
}

#[test]
fn recovery_is_precise_in_any_storm() {
    executor_storms(200, &format!("{PASSIVE_KINDS}, reused"), |rng, storm| {
        let shape = Shape {
            joins: pick(rng, &[&[2], &[1, 0, 0], &[2, 0, 1], &[1, 1, 1, 0]]),
            keys: pick(rng, &[1, 4, 64]),
            steps: pick(rng, &[0, 20_000, 300_000]),
            events: 30,
            gap_ns: pick(rng, &[0, 1_000_000, 4_000_000]),
        };
        let settings = passive_settings(rng, storm);
        run(&shape, pick(rng, &[1, 2, 4]), &settings).0
    });
}

const UNION: Shape = Shape {
    joins: &[1, 1],
    keys: 2,
    steps: 0,
    events: 40,
    gap_ns: 1_000_000,
};

#[test]
fn real_threads_and_files_recover_too() {
    let settings = "storm=100ms crashes=3 crash_after=10 log_latency=2ms checkpoint_interval=10ms";
    assert_happened(&run(&UNION, 2, settings).0, &["failovers", "log_syncs"]);
}

/// The two sources use different keys, and only the first passes the operator that crashes.
#[test]
fn a_revocation_redoes_only_what_depended_on_it() {
    let (report, _) = simulated(|| run(&UNION, 1, "crashes=1 crash_after=20 log_latency=5ms"));
    let [rollbacks, reused] = ["rollbacks", "reused"].map(|name| report.counters[name]);
    assert!(reused >= 10, "{report:?}");
    assert_eq!(report.aborts, rollbacks - reused);
    // Only the 5 ms of unlogged events are lost.
    assert!((5..=6).contains(&report.aborts), "{report:?}");
}

#[test]
fn the_checker_sees_a_lost_a_repeated_and_a_restamped_output() {
    let (_, outputs) = simulated(|| run(&UNION, 1, ""));
    let damages: [fn(&mut Vec<Token>); 3] = [
        |outputs| drop(outputs.remove(9)),
        |outputs| outputs.insert(9, outputs[9].clone()),
        |outputs| outputs[9].trail[0].clock_ns += 1,
    ];
    for damage in damages {
        let mut damaged = outputs.clone();
        damage(&mut damaged);
        assert!(!explained(&damaged, 2, UNION.events));
    }
}
