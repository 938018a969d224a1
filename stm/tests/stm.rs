//! State, containers, parameters and the runtime. The engine's tests are with the executors'.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use inorder_stm::drive::{Transaction, Worker};
use inorder_stm::params::{Param, Params, parse_duration};
use inorder_stm::runtime::{self, Costs, Signal};
use inorder_stm::{
    Array, Context, Error, Job, Map, Operator, Queues, Reject, Schema, State, Timers, stream,
};

#[derive(Clone, Copy)]
enum Op {
    Name(u64),
    Forget(u64),
    PutTwice,
    Push(u64),
    PopFront,
    PopBack,
    SetTimer(u64),
    PopDue(u64),
}

struct Tables {
    floats: Array<f64>,
    names: Map<String, Vec<u64>>,
    queues: Queues<u8, u64>,
    timers: Timers<u64, u64>,
}

fn tables() -> (Schema, Tables) {
    let mut schema = Schema::new();
    let tables = Tables {
        floats: schema.array("floats", 3, f64::NAN),
        names: schema.map("names"),
        queues: Queues::new(&mut schema, "queues"),
        timers: Timers::new(&mut schema, "timers"),
    };
    (schema, tables)
}

impl Operator for Tables {
    type Event = Op;
    type Output = Option<u64>;

    fn process(&self, &op: &Op, cx: &mut impl Context<Option<u64>>) -> Result<(), Reject> {
        let mut popped = None;
        match op {
            Op::Name(key) => self.names.put(cx, &key.to_string(), vec![key; 3]),
            Op::Forget(key) => self.names.remove(cx, &key.to_string()),
            Op::PutTwice => [1.0, -0.0]
                .into_iter()
                .for_each(|value| self.floats.put(cx, 1, value)),
            Op::Push(value) => self.queues.push_back(cx, &0, value),
            Op::PopFront => popped = self.queues.pop_front(cx, &0).map(|value| *value),
            Op::PopBack => popped = self.queues.pop_back(cx, &0).map(|value| *value),
            Op::SetTimer(time) => self.timers.set(cx, time, cx.event()),
            Op::PopDue(now) => popped = self.timers.pop_due(cx, &now).map(|timer| timer.1),
        }
        cx.emit(popped);
        Ok(())
    }
}

fn run(ops: &[Op]) -> (State, Vec<Option<u64>>) {
    let (schema, operator) = tables();
    let (mut state, mut outputs) = (schema.state(), Vec::new());
    Job::new(&operator, stream::slice(ops), &mut outputs)
        .run(&mut state)
        .unwrap();
    (
        state,
        outputs.into_iter().map(|output| output.value).collect(),
    )
}

#[test]
fn queues_and_timers_behave_like_the_standard_collections() {
    let (mut queue, mut timers) = (VecDeque::new(), BTreeSet::new());
    let (mut ops, mut expected) = (Vec::new(), Vec::new());
    for event in 0..5000u64 {
        let luck = event
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(29)
            .wrapping_mul(0xbf58_476d)
            >> 32;
        let time = luck / 8 % 20;
        let op = [
            Op::Push(event),
            Op::Push(event),
            Op::PopFront,
            Op::PopBack,
            Op::SetTimer(time),
            Op::PopDue(time),
        ][luck as usize % 6];
        match op {
            Op::Push(value) => queue.push_back(value),
            Op::SetTimer(time) => assert!(timers.insert((time, event))),
            _ => {}
        }
        expected.push(match op {
            Op::PopFront => queue.pop_front(),
            Op::PopBack => queue.pop_back(),
            Op::PopDue(now) if timers.first().is_some_and(|&(time, _)| time <= now) => {
                timers.pop_first().map(|(_, set_by)| set_by)
            }
            _ => None,
        });
        ops.push(op);
    }
    assert!(expected.iter().flatten().count() > 1000);
    assert_eq!(run(&ops).1, expected);
}

#[test]
fn a_digest_depends_on_contents_alone() {
    let digest = |ops: &[Op]| run(ops).0.digest();
    let two = digest(&[Op::Name(1), Op::Name(2)]);
    assert_eq!(
        two,
        digest(&[Op::Name(3), Op::Name(2), Op::Name(1), Op::Forget(3)])
    );
    assert_ne!(two, digest(&[Op::Name(1), Op::Name(3)]));
    assert_ne!(two, digest(&[Op::Name(1), Op::Name(2), Op::PutTwice]));
}

#[test]
fn a_checkpoint_restores_whole_or_is_refused() {
    let (state, _) = run(&[Op::Name(1), Op::PutTwice, Op::Push(4), Op::SetTimer(9)]);
    let (bytes, (schema, operator)) = (state.checkpoint().unwrap(), tables());
    let restored = schema.restore(&bytes).unwrap();
    assert_eq!(restored.digest(), state.digest());
    assert_eq!(
        *operator.names.peek(&restored, &"1".to_owned()).unwrap(),
        [1, 1, 1]
    );
    assert!(operator.floats.peek(&restored, 1).is_sign_negative());

    let refused =
        |schema: &Schema, bytes: &[u8]| matches!(schema.restore(bytes), Err(Error::Checkpoint(_)));
    assert!((0..bytes.len()).all(|cut| refused(&schema, &bytes[..cut])));
    assert!(refused(&Schema::new(), &bytes));
    assert!(refused(&schema, &[&[99], &bytes[1..]].concat()));
}

/// An executor that published the first of two writes would let others validate against it.
#[test]
fn a_transaction_lists_only_the_last_write_of_a_key() {
    let (schema, operator) = tables();
    let job = Job::new(&operator, stream::slice(&[Op::PutTwice; 2]), Vec::new());
    let (mut chunk, mut log, state) = (job.chunk(), Transaction::default(), schema.state());
    assert!(chunk.fill(2));
    chunk.speculate(
        0..2,
        &state,
        None,
        &mut Worker::default(),
        (&mut log, &mut job.outputs()),
    );
    for attempt in 0..2 {
        let [(key, version)] = &log.writes(attempt).collect::<Vec<_>>()[..] else {
            panic!("attempt {attempt} must list one write");
        };
        state.install(*key, version);
        assert_eq!(*operator.floats.peek(&state, 1), 0.0);
    }
}

#[test]
fn durations_are_read_exactly() {
    for (text, nanos) in [
        ("0", 0),
        ("100ns", 100),
        ("1µs", 1000),
        (" 2.5 MS", 2_500_000),
        ("10min", 600_000_000_000),
    ] {
        assert_eq!(
            parse_duration(text),
            Some(Duration::from_nanos(nanos)),
            "{text}"
        );
    }
    for text in [
        "",
        "5",
        "ms",
        "-1s",
        "0.5ns",
        "1.2.3s",
        "99999999999h",
        "1 fortnight",
        "1M",
    ] {
        assert_eq!(parse_duration(text), None, "{text}");
    }
}

#[test]
fn a_bad_parameter_is_explained_and_changes_nothing() {
    let mut params = Params::new(&[
        Param::integer("keys", "2", 1..=10_000, ""),
        Param::real("skew", "0", 0.0..=2.0, ""),
    ]);
    params.set("keys", "1e4").unwrap();
    let mut refusal = |name, text| params.set(name, text).unwrap_err().to_string();
    assert_eq!(
        refusal("keys", "10_001"),
        "`keys` must be an integer from 1 to 10000, not `10_001`"
    );
    assert_eq!(
        refusal("skew", "NaN"),
        "`skew` must be a number from 0 to 2, not `NaN`"
    );
    assert_eq!(
        refusal("Kyes", "1"),
        "no parameter is named `Kyes`; the nearest is `keys`"
    );
    assert_eq!(params.integer("keys"), 10_000);
}

#[test]
fn no_wait_ends_before_its_deadline() {
    let wait = || {
        let deadline = runtime::now() + 300_000;
        runtime::sleep_until(deadline);
        assert!(runtime::now() >= deadline);
        Signal::default().wait_until(0, deadline + 300_000);
        assert!(runtime::now() >= deadline + 300_000);
    };
    wait();
    runtime::simulate(Costs::default(), 1, wait);
}

#[test]
fn a_simulated_notification_pays_for_its_update_and_for_a_line_that_a_waiter_spins_on() {
    let notifying_ns = |workers| {
        let signal = Signal::default();
        let work = |worker| {
            runtime::sleep_until([100_000, 90_000][worker]);
            let start = runtime::now();
            match worker {
                0 => signal.notify(),
                _ => signal.wait(0),
            }
            Ok(runtime::now() - start)
        };
        let run = || runtime::run_workers(workers, || (), work);
        runtime::simulate(Costs::default(), 1, run).unwrap()[0] as f64
    };
    let costs = Costs::default();
    assert_eq!(notifying_ns(1), costs.lock_ns / 2.0);
    assert_eq!(notifying_ns(2), costs.lock_ns / 2.0 + costs.hand_over_ns);
}
