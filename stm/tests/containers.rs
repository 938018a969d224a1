//! Updates in place, ordered tables, queues and timers, against the standard collections.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use inorder_stm::drive::{Subtransactions, Transaction, Worker};
use inorder_stm::runtime::{Costs, simulate};
use inorder_stm::{
    Context, Engine, Error, Job, Map, Operator, OrderedMap, Queues, Reject, Schema, State, Timers,
    Work, stream,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug)]
enum Op {
    Put(u16),
    Remove(u16),
    /// Adds to a value, and removes it if that makes it even.
    Bump(u16),
    Sum(Bound<u16>, Bound<u16>),
    /// The last key below this one.
    Before(u16),
    Ends,
    Push,
    PopFront,
    PopBack,
    Index(u64),
    SetTimer(u16),
    PopTimer,
}

/// What to do in which group, and whether to reject the event afterwards.
type Event = (&'static str, Vec<Op>, bool);

struct Tables {
    /// Keys on the heap get small nodes, so a few thousand make a tall tree.
    ordered: OrderedMap<String, Box<u16>, u64, str>,
    queues: Queues<String, u64, str>,
    timers: Timers<u16, ()>,
}

fn tables() -> (Schema, Tables) {
    let mut schema = Schema::new();
    let tables = Tables {
        ordered: OrderedMap::new(&mut schema, "ordered").borrowed(),
        queues: Queues::new(&mut schema, "queues").borrowed(),
        timers: Timers::new(&mut schema, "timers"),
    };
    (schema, tables)
}

fn bump(value: &mut u64) -> bool {
    *value = *value * 3 / 2 % 1000;
    *value % 2 == 1
}

impl Operator for Tables {
    type Event = Event;
    type Output = Option<u64>;

    fn process(
        &self,
        (group, ops, rejected): &Event,
        cx: &mut impl Context<Option<u64>>,
    ) -> Result<(), Reject> {
        let Self {
            ordered,
            queues,
            timers,
        } = self;
        let event = cx.event();
        for &op in ops {
            let mut answer = None;
            match op {
                Op::Put(key) => ordered.put(cx, group, &key.into(), event),
                Op::Remove(key) => answer = ordered.remove(cx, group, &key.into()).map(|old| *old),
                Op::Bump(key) => ordered.update_or_remove(cx, group, &key.into(), bump),
                Op::Sum(low, high) => {
                    let mut range = ordered.range(group, (low.map(Box::new), high.map(Box::new)));
                    while let Some((key, value)) = range.next(cx) {
                        answer = Some(answer.unwrap_or(0) + u64::from(*key) * *value);
                    }
                }
                Op::Before(key) => {
                    answer = ordered
                        .range(group, ..Box::new(key))
                        .next_back(cx)
                        .map(|last| u64::from(*last.0))
                }
                Op::Ends => {
                    let ends = ordered.first(cx, group).zip(ordered.last(cx, group));
                    answer = ends.map(|(first, last)| *first.1 << 32 | *last.1);
                }
                Op::Push => queues.push_back(cx, group, event),
                Op::PopFront => answer = queues.pop_front(cx, group).map(|value| *value),
                Op::PopBack => answer = queues.pop_back(cx, group).map(|value| *value),
                Op::Index(index) => {
                    answer = queues
                        .get(cx, group, index)
                        .map(|value| *value + queues.len(cx, group))
                }
                Op::SetTimer(time) => timers.set(cx, time, ()),
                Op::PopTimer => answer = timers.pop(cx).map(|timer| timer.0.into()),
            }
            cx.emit(answer);
        }
        if *rejected { Err(Reject) } else { Ok(()) }
    }
}

#[derive(Default)]
struct Model {
    groups: BTreeMap<&'static str, (BTreeMap<u16, u64>, VecDeque<u64>)>,
    timers: std::collections::BinaryHeap<std::cmp::Reverse<u16>>,
}

impl Model {
    fn apply(&mut self, event: u64, group: &'static str, op: Op) -> Option<u64> {
        let (ordered, queue) = self.groups.entry(group).or_default();
        match op {
            Op::Put(key) => _ = ordered.insert(key, event),
            Op::Remove(key) => return ordered.remove(&key),
            Op::Bump(key) if ordered.get_mut(&key).map(bump) == Some(false) => {
                _ = ordered.remove(&key)
            }
            Op::Bump(_) => {}
            Op::Sum(low, high) => {
                let terms = ordered
                    .range((low, high))
                    .map(|(&key, value)| u64::from(key) * value);
                return terms.reduce(|sum, term| sum + term);
            }
            Op::Before(key) => return ordered.range(..key).next_back().map(|(&key, _)| key.into()),
            Op::Ends => {
                return Some(ordered.values().next()? << 32 | ordered.values().next_back()?);
            }
            Op::Push => queue.push_back(event),
            Op::PopFront => return queue.pop_front(),
            Op::PopBack => return queue.pop_back(),
            Op::Index(index) => return Some(queue.get(index as usize)? + queue.len() as u64),
            Op::SetTimer(time) => self.timers.push(std::cmp::Reverse(time)),
            Op::PopTimer => return self.timers.pop().map(|time| time.0.into()),
        }
        None
    }
}

/// Tables fill until trees have three levels and queues many segments, and then empty.
fn filling_and_emptying() -> Vec<Event> {
    const KEYS: u64 = 3000;
    let mut luck = 1_u64;
    let mut draw = move |below: u64| {
        luck = luck.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (luck >> 33) % below
    };
    let mut events = Vec::new();
    for event in 0..5000 {
        let filling = event < 2500;
        let op = |_| {
            let key = draw(KEYS) as u16;
            match draw(16) {
                0..5 if filling => Op::Put(key),
                5..8 if filling => Op::Push,
                8..10 if filling => Op::SetTimer(key / 4),
                0..5 => Op::Remove(key),
                5..7 | 10 => Op::PopFront,
                7 | 11 => Op::PopBack,
                8..10 => Op::PopTimer,
                12 => Op::Bump(key),
                13 => Op::Sum(Bound::Excluded(key), Bound::Included(key + 20)),
                14 => [Op::Before(key), Op::Ends][key as usize % 2],
                _ => Op::Index(u64::from(key) / 8),
            }
        };
        let ops = (0..4).map(op).collect();
        events.push((["a", "a", "a", "b"][draw(4) as usize], ops, draw(8) == 0));
    }
    for group in ["a", "b"] {
        let empty = |key| {
            [
                Op::Remove(key * 7 % KEYS as u16),
                Op::PopFront,
                Op::PopTimer,
                Op::Ends,
            ]
        };
        events.extend((0..KEYS as u16).map(|key| (group, empty(key).to_vec(), false)));
    }
    events
}

fn run(operator: &Tables, events: &[Event], state: &mut State) -> Vec<Option<u64>> {
    let mut outputs = Vec::new();
    (Job::new(operator, stream::slice(events), &mut outputs).run(state)).unwrap();
    outputs.into_iter().map(|output| output.value).collect()
}

#[test]
fn containers_behave_like_the_standard_collections_in_place_and_speculating() {
    let events = filling_and_emptying();
    let mut model = Model::default();
    let mut expected = Vec::new();
    for (number, (group, ops, rejected)) in (0..).zip(&events) {
        if !rejected {
            expected.extend(ops.iter().map(|&op| model.apply(number, group, op)));
        }
        if number == 2499 {
            assert!(model.groups["a"].0.len() > 13 * 13 * 6 && model.groups["a"].1.len() > 100);
        }
    }
    let (schema, operator) = tables();
    let mut state = schema.state();
    assert_eq!(run(&operator, &events, &mut state), expected);
    assert_eq!(state.digest(), schema.state().digest());

    let mut outputs = Vec::new();
    let job = Job::new(&operator, stream::slice(&events), &mut outputs);
    Engine::basic(2)
        .chunk(5)
        .run(&job, &mut schema.state())
        .unwrap();
    drop(job);
    assert!(outputs.iter().map(|output| output.value).eq(expected));
}

#[test]
fn a_restored_state_has_the_same_digest_and_goes_on_alike() {
    let events = filling_and_emptying();
    let (before, after) = events.split_at(3000);
    let (schema, operator) = tables();
    let mut state = schema.state();
    run(&operator, before, &mut state);
    let mut restored = schema.restore(&state.checkpoint().unwrap()).unwrap();
    assert_eq!(restored.digest(), state.digest());
    let after = &after[..500];
    assert_eq!(
        run(&operator, after, &mut restored),
        run(&operator, after, &mut state)
    );
    assert_eq!(restored.checkpoint().unwrap(), state.checkpoint().unwrap());
}

#[test]
fn an_audit_sees_the_same_after_a_restore() {
    let events = filling_and_emptying();
    let (mut schema, operator) = tables();
    let audited = inorder_stm::audit::Audited::new(&operator, &mut schema);
    let touches = |events: &[Event], state: &mut State| {
        let mut records = Vec::new();
        (Job::new(&audited, stream::slice(events), &mut records).run(state)).unwrap();
        Vec::from_iter(records.into_iter().map(|record| record.value.touches))
    };
    let mut state = schema.state();
    touches(&events[..400], &mut state);
    let mut restored = schema.restore(&state.checkpoint().unwrap()).unwrap();
    let after = &events[400..600];
    assert!(touches(after, &mut restored) == touches(after, &mut state));
}

/// Whether an attempt of `later` still commits after `earlier` has run, on 200 even keys.
fn stands_after(earlier: Op, later: Op) -> bool {
    let (schema, operator) = tables();
    let mut state = schema.state();
    let even_keys = (0..200).map(|key| Op::Put(key * 2)).collect();
    run(&operator, &[("a", even_keys, false)], &mut state);

    let later = [("a", vec![later], false)];
    let job = Job::new(&operator, stream::slice(&later), Vec::new());
    let (mut chunk, mut attempt, mut worker) =
        (job.chunk(), Transaction::default(), Worker::default());
    chunk.fill(1);
    chunk.speculate(
        0..1,
        &state,
        None,
        &mut worker,
        (&mut attempt, &mut job.outputs()),
    );
    run(&operator, &[("a", vec![earlier], false)], &mut state);
    attempt.commit(0, &state, &mut worker).is_ok()
}

#[test]
fn a_range_conflicts_with_an_earlier_insert_into_it_and_not_with_a_distant_one() {
    let sum = |low, high| Op::Sum(Bound::Included(low), Bound::Included(high));
    for key in (101..200).step_by(2) {
        assert!(!stands_after(Op::Put(key), sum(100, 200)), "{key}");
        assert!(!stands_after(Op::Put(key), sum(key, key)), "{key}");
        assert!(!stands_after(Op::Put(key), Op::Before(key + 1)), "{key}");
    }
    assert!(!stands_after(Op::Remove(150), sum(100, 200)));
    assert!(!stands_after(Op::Put(999), Op::Ends));
    assert!(stands_after(Op::Put(301), sum(100, 200)));
    assert!(stands_after(Op::Put(102), Op::Put(104)));
}

/// Counts its copies.
#[derive(Default, Serialize, Deserialize)]
struct Heavy(Vec<u64>);

static COPIES: AtomicUsize = AtomicUsize::new(0);

impl Clone for Heavy {
    fn clone(&self) -> Self {
        COPIES.fetch_add(1, Relaxed);
        Self(self.0.clone())
    }
}

/// An event appends its number three times, and is then rejected if it is `true`.
struct Appends<V> {
    lists: Map<String, V, str>,
    promises: bool,
}

impl<V: inorder_stm::StateValue + Default + AsMut<Vec<u64>>> Operator for Appends<V> {
    type Event = bool;
    type Output = ();

    fn process(&self, &rejected: &bool, cx: &mut impl Context<()>) -> Result<(), Reject> {
        let event = cx.event();
        for _ in 0..3 {
            (self.lists).upsert(cx, "list", V::default, |list| list.as_mut().push(event));
        }
        if rejected { Err(Reject) } else { Ok(()) }
    }

    fn rejects_before_writing(&self) -> bool {
        self.promises
    }
}

impl AsMut<Vec<u64>> for Heavy {
    fn as_mut(&mut self) -> &mut Vec<u64> {
        &mut self.0
    }
}

fn appends<V: inorder_stm::StateValue>(promises: bool) -> (State, Appends<V>) {
    let mut schema = Schema::new();
    let lists = schema.map("lists").borrowed();
    (schema.state(), Appends { lists, promises })
}

#[test]
fn an_update_copies_once_an_event_and_never_after_a_promise() {
    for (promises, copies) in [(false, 9), (true, 0)] {
        let (mut state, operator) = appends::<Heavy>(promises);
        (Job::new(&operator, stream::slice(&[false; 10]), Vec::new()).run(&mut state)).unwrap();
        assert_eq!(COPIES.swap(0, Relaxed), copies);
    }
}

#[test]
fn a_rejected_update_leaves_no_trace_and_an_earlier_read_keeps_its_value() {
    let (mut state, operator) = appends::<Vec<u64>>(false);
    let mut run = |events: &[bool]| {
        (Job::new(&operator, stream::slice(events), Vec::new()).run(&mut state)).unwrap();
        operator.lists.peek(&state, "list")
    };
    assert!(run(&[true]).is_none());
    let first = run(&[true, false, true]).unwrap();
    let second = run(&[true, true, false, true]).unwrap();
    assert_eq!(
        (&first[..], &second[..]),
        (&[1, 1, 1][..], &[1, 1, 1, 2, 2, 2][..])
    );
}

#[test]
fn a_broken_promise_is_a_panic_in_place_and_speculating() {
    for mut engine in [Engine::new(1), Engine::basic(2)] {
        let (mut state, operator) = appends::<Vec<u64>>(true);
        let job = Job::new(&operator, stream::slice(&[false, true, false]), Vec::new());
        let error = engine.run(&job, &mut state).unwrap_err();
        assert!(
            matches!(&error, Error::Panic { event: 1, message } if message.contains("promises")),
            "{error}"
        );
    }
}

#[test]
fn a_load_phase_fills_fresh_states_and_not_restored_ones() {
    let (mut schema, operator) = tables();
    let ordered = operator.ordered.clone();
    schema.load(move |cx| ordered.put(cx, "a", &1.into(), 7));
    let mut state = schema.state();
    let remove = [("a", vec![Op::Remove(1)], false)];
    assert_eq!(run(&operator, &remove, &mut state), [Some(7)]);
    let mut restored = schema.restore(&state.checkpoint().unwrap()).unwrap();
    assert_eq!(run(&operator, &remove, &mut restored), [None]);
}

/// All are equal, whatever they hold.
#[derive(Clone, Eq, Serialize, Deserialize)]
struct Tied(Box<u8>);

impl Ord for Tied {
    fn cmp(&self, _: &Self) -> std::cmp::Ordering {
        std::cmp::Ordering::Equal
    }
}

impl PartialOrd for Tied {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Tied {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[test]
fn equal_timers_fire_in_the_order_in_which_they_were_set_after_a_restore_too() {
    struct FireAll(Timers<u8, Tied>);
    impl Operator for FireAll {
        type Event = ();
        type Output = u8;
        fn process(&self, (): &(), cx: &mut impl Context<u8>) -> Result<(), Reject> {
            while let Some(timer) = self.0.pop(cx) {
                cx.emit(*timer.1.0);
            }
            Ok(())
        }
    }
    let mut schema = Schema::new();
    let timers = Timers::new(&mut schema, "timers");
    let operator = FireAll(timers.clone());
    schema.load(move |cx| (0..200).for_each(|number| timers.set(cx, 0, Tied(number.into()))));
    let mut state = schema
        .restore(&schema.state().checkpoint().unwrap())
        .unwrap();
    let mut fired = Vec::new();
    (Job::new(&operator, stream::slice(&[()]), &mut fired).run(&mut state)).unwrap();
    assert!(fired.iter().map(|timer| timer.value).eq(0..200));
}

/// Adds 1 in a step that stands and 10 in one that is rejected, and works inside its updates.
struct Steps(Map<(), u64>);

impl Operator for Steps {
    type Event = ();
    type Output = ();

    fn process(&self, (): &(), cx: &mut impl Context<()>) -> Result<(), Reject> {
        Subtransactions::scope(cx, |scope| {
            for (amount, ending) in [(1, Ok(())), (10, Err(Reject))] {
                scope.run::<()>(stream::Stamp::default(), 0, |cx| {
                    let work = |total: &mut u64| {
                        *total += amount;
                        Work::from_steps(1000).run(0);
                    };
                    self.0.upsert(cx, &(), || 0, work);
                    ending
                });
            }
        });
        Ok(())
    }

    fn rejects_before_writing(&self) -> bool {
        true
    }
}

#[test]
fn a_rejected_step_is_undone_under_a_promise_and_work_in_an_update_can_be_simulated() {
    for mut engine in [Engine::new(1), Engine::basic(4)] {
        let mut schema = Schema::new();
        let steps = Steps(schema.map("total"));
        let mut state = schema.state();
        let job = Job::new(&steps, stream::slice(&[(); 200]), Vec::new());
        simulate(Costs::default(), 1, || engine.run(&job, &mut state)).unwrap();
        assert_eq!(*steps.0.peek(&state, &()).unwrap(), 200);
    }
}
