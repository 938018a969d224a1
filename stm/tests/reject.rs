//! A rejected event or subtransaction takes back its own writes, and no others.

use std::collections::BTreeMap;

use inorder_stm::audit::Audited;
use inorder_stm::drive::{Subtransactions, Worker};
use inorder_stm::{
    Array, Context, Engine, Error, Job, Map, Operator, Reject, Schema, State, stream,
};

/// Two tables. An event appends its number to one entry of each table that it names.
struct Journals([Map<(), Vec<u64>>; 2]);

struct Entry {
    tables: &'static [usize],
    rejected: bool,
}

impl Operator for Journals {
    type Event = Entry;
    type Output = ();

    fn process(&self, entry: &Entry, cx: &mut impl Context<()>) -> Result<(), Reject> {
        for journal in entry.tables.iter().map(|&table| &self.0[table]) {
            let mut events = journal.get(cx, &()).map_or(Vec::new(), |old| old.to_vec());
            events.push(cx.event());
            journal.put(cx, &(), events);
        }
        if entry.rejected { Err(Reject) } else { Ok(()) }
    }
}

#[test]
fn earlier_writes_outlast_a_rejection_in_the_same_table_or_another() {
    let entries = [
        (&[0][..], false),
        (&[1], true),
        (&[1, 0], false),
        (&[0, 1, 0], true),
        (&[1], true),
        (&[1], false),
    ]
    .map(|(tables, rejected)| Entry { tables, rejected });
    let mut schema = Schema::new();
    let journals = Journals([schema.map("first"), schema.map("second")]);
    let mut state = schema.state();
    Job::new(&journals, stream::slice(&entries), &mut Vec::new())
        .run(&mut state)
        .unwrap();
    let kept = (journals.0).map(|journal| journal.peek(&state, &()).unwrap().to_vec());
    assert_eq!(kept, [[0, 2], [2, 5]]);
}

enum Op {
    /// Adds to a cell and to a key. Some amounts overflow.
    Add(usize, i64),
    Put(usize, i64),
    Remove(usize),
    Reject,
    Panic,
    Subtransaction(Vec<Op>),
}

struct Script(Array<i64>, Map<usize, i64>);

impl Operator for Script {
    type Event = Vec<Op>;
    type Output = (i64, Option<i64>);

    fn process(&self, ops: &Vec<Op>, cx: &mut impl Context<Self::Output>) -> Result<(), Reject> {
        for op in ops {
            match *op {
                Op::Add(key, amount) => {
                    _ = (self.0.add(cx, key, amount), self.1.add(cx, &key, amount))
                }
                Op::Put(key, value) => {
                    _ = (self.0.put(cx, key, value), self.1.put(cx, &key, value))
                }
                Op::Remove(key) => {
                    let seen = (*self.0.get(cx, key), self.1.take(cx, &key).map(|old| *old));
                    cx.emit(seen);
                }
                Op::Reject => return Err(Reject),
                Op::Panic => panic!("as scripted"),
                Op::Subtransaction(ref ops) => {
                    let outputs = Subtransactions::scope(cx, |scope| {
                        scope.run(stream::Stamp::default(), 0, |cx| self.process(ops, cx))
                    });
                    outputs.into_iter().for_each(|output| cx.emit(output));
                }
            }
        }
        Ok(())
    }
}

type Model = ([i64; 3], BTreeMap<usize, i64>, Vec<(i64, Option<i64>)>);

/// Works on a copy, which is kept unless the ops are rejected.
fn model(ops: &[Op], kept: &mut Model) {
    let (mut copy, mut rejected) = (kept.clone(), false);
    for op in ops {
        match *op {
            Op::Add(key, amount) => {
                for value in [&mut copy.0[key], copy.1.entry(key).or_default()] {
                    rejected |= value.checked_add(amount).is_none();
                    *value = value.wrapping_add(amount);
                }
            }
            Op::Put(key, value) => copy.0[key] = *copy.1.entry(key).insert_entry(value).get(),
            Op::Remove(key) => copy.2.push((copy.0[key], copy.1.remove(&key))),
            Op::Reject | Op::Panic => return,
            Op::Subtransaction(ref ops) => model(ops, &mut copy),
        }
    }
    if !rejected {
        *kept = copy;
    }
}

fn random_ops(luck: &mut u64, depth: u32) -> Vec<Op> {
    let op = |_| {
        *luck = luck.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let (key, value) = ((*luck >> 20) as usize % 3, (*luck >> 40) as i64);
        match *luck >> 60 {
            0 => Op::Reject,
            1 => Op::Add(key, i64::MAX),
            2..4 => Op::Add(key, value),
            4..7 => Op::Remove(key),
            7..12 if depth > 0 => Op::Subtransaction(random_ops(luck, depth - 1)),
            _ => Op::Put(key, value),
        }
    };
    (0..4).map(op).collect()
}

fn script() -> (Schema, Script) {
    let mut schema = Schema::new();
    let script = Script(schema.array("cells", 3, 0), schema.map("keys"));
    (schema, script)
}

#[test]
fn nested_subtransactions_stand_or_fall_alone_on_every_backend_and_under_the_audit() {
    let (mut luck, mut expected) = (1, Model::default());
    let events = Vec::from_iter((0..3000).map(|_| random_ops(&mut luck, 2)));
    events.iter().for_each(|ops| model(ops, &mut expected));
    assert!(expected.2.len() > 1000);

    let shared = || Engine::new(2).always_speculate(true);
    let engines = [|| Engine::new(1), shared, || Engine::basic(2).chunk(3)];
    for engine in engines {
        let ((mut schema, script), mut outputs, mut records) = (script(), Vec::new(), Vec::new());
        let run = |job: Job<'_>, mut state: State| engine().run(&job, &mut state).unwrap();
        run(
            Job::new(&script, stream::slice(&events), &mut outputs),
            schema.state(),
        );
        assert!(outputs.iter().map(|output| &output.value).eq(&expected.2));
        let audited = Audited::new(&script, &mut schema);
        run(
            Job::new(&audited, stream::slice(&events), &mut records),
            schema.state(),
        );
        assert!((records.iter().flat_map(|record| &record.value.outputs)).eq(&expected.2));
    }
}

#[test]
fn a_panic_leaves_no_write_in_a_state_that_others_go_on_using() {
    let (schema, script) = script();
    let events = [vec![
        Op::Put(0, 5),
        Op::Add(1, 7),
        Op::Put(0, 9),
        Op::Remove(1),
        Op::Panic,
    ]];
    let job = Job::new(&script, stream::slice(&events), Vec::new());
    let (mut chunk, mut outputs, state) = (job.chunk(), job.outputs(), schema.state());
    chunk.fill(1);
    let ran = chunk.run_shared(0..1, &state, None, &mut Worker::default(), &mut outputs);
    assert!(matches!(ran, Err(Error::Panic { event: 0, .. })));
    assert_eq!(
        (state.digest(), outputs.count()),
        (schema.state().digest(), 0)
    );
}
