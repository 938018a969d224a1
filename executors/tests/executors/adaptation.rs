//! What the engine's tuning achieves, in virtual time so that no test depends on the host.

use inorder_stm::runtime::{Activity, now, record_timeline, sleep_until};
use inorder_stm::stream::{Batch, Consecutive, Pull, Stamp};
use inorder_stm::{
    Array, BoxError, Context, Engine, Hints, Job, Location, Operator, Owner, Predictor, Reject,
    Schema, Work, WorkerLimit, stream,
};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::support::{run, simulated};

/// Reads two cells, works, and writes both.
struct Pairs(Array<u64>, Work);

impl Operator for Pairs {
    type Event = [usize; 2];
    type Output = u64;

    fn process(&self, keys: &[usize; 2], cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let [first, second] = keys.map(|key| *self.0.get(cx, key));
        let result = cx.work(self.1, first ^ second);
        self.0.put(cx, keys[0], first + 1);
        self.0.put(cx, keys[1], second + 1);
        cx.emit(result);
        Ok(())
    }

    fn hints(&self, keys: &[usize; 2], hints: &mut Hints) -> bool {
        keys.iter().for_each(|&key| self.0.hint_write(hints, key));
        true
    }
}

fn pairs(work_ns: u64) -> (Schema, Pairs) {
    let mut schema = Schema::new();
    let cells = schema.array("cells", 10_000, 0);
    (schema, Pairs(cells, Work::from_steps(work_ns)))
}

fn events(count: usize, keys: usize) -> Vec<[usize; 2]> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(7);
    let pair = |_| {
        let first = rng.random_range(0..keys);
        [first, (first + rng.random_range(1..keys)) % keys]
    };
    (0..count).map(pair).collect()
}

fn speedup(line: &str, threads: usize, work_ns: u64, events: &[[usize; 2]]) -> f64 {
    let [reference, ran] = ["sequential", line]
        .map(|line| simulated(1, || run(line, threads, &pairs(work_ns), events)));
    assert_eq!(ran.outputs, reference.outputs);
    reference.elapsed_ns as f64 / ran.elapsed_ns as f64
}

#[test]
fn it_speeds_up_independent_events() {
    assert!(speedup("speculative", 2, 1_000, &events(40_000, 10_000)) > 1.8);
}

#[test]
fn it_stays_solo_where_speculation_cannot_pay() {
    for (work_ns, keys) in [(0, 10_000), (1_000, 2)] {
        let ran = simulated(1, || {
            run("speculative", 2, &pairs(work_ns), &events(100_000, keys))
        });
        assert!(ran.report().speculated < 2_000, "{:?}", ran.result);
    }
}

#[test]
fn it_follows_a_change_of_contention() {
    let phases = [events(5_000, 2), events(5_000, 10_000)].concat().repeat(2);
    // Run apart, the phases give 1 and 2, and so 4/3 together.
    assert!(speedup("speculative", 2, 10_000, &phases) > 4.0 / 3.0 * 0.9);
}

/// A batch whose decoding stalls for so long, as on cold caches and fresh pages.
#[derive(Default)]
struct Cold(Consecutive<Vec<[usize; 2]>>, u64);

impl Batch<[usize; 2]> for Cold {
    fn decode(&mut self) -> Result<(), BoxError> {
        if self.1 > 0 {
            sleep_until(now() + self.1);
        }
        Ok(())
    }

    fn events(&self) -> &[[usize; 2]] {
        &self.0.events
    }

    fn stamp(&self, index: usize) -> Stamp {
        self.0.stamp(index)
    }
}

#[test]
fn a_slow_start_does_not_keep_chunks_small() {
    for (work_ns, count) in [(300, 150_000), (3_000, 40_000)] {
        let events = events(count, 10_000);
        let [warm, cold] = [0, 100_000].map(|mut stall_ns| {
            let ((schema, operator), mut outputs, mut pulls) = (pairs(work_ns), Vec::new(), 0);
            let mut taken = 0;
            let source = stream::from_fn(|batch: &mut Cold, request| {
                let events = Vec::from_iter(events[taken..].iter().take(request.max).copied());
                let (first, given) = (Stamp::new(taken as u64 + 1, 0), events.len());
                *batch = Cold(Consecutive { events, first }, std::mem::take(&mut stall_ns));
                (taken, pulls) = (taken + given, pulls + 1);
                Ok(if given == 0 { Pull::End } else { Pull::Ready })
            });
            let job = Job::new(&operator, source, &mut outputs);
            simulated(1, || Engine::new(2).run(&job, &mut schema.state())).unwrap();
            drop(job);
            assert_eq!(outputs.len(), count);
            pulls
        });
        assert!(cold < count / 5, "{work_ns} ns: {cold}, and {warm} warm");
    }
}

#[test]
fn it_keeps_up_with_block_stm_on_many_workers() {
    for keys in [2, 10, 100, 1_000, 10_000] {
        let [ours, theirs] = ["speculative", "block-stm"]
            .map(|line| speedup(line, 32, 100_000, &events(6_000, keys)));
        assert!(ours > 0.95 * theirs, "{keys} keys: {ours} against {theirs}");
    }
}

#[test]
fn basic_speculation_is_about_as_fast_as_with_its_best_fixed_horizon() {
    for (keys, horizons) in [
        (100, [6, 8, 12]),
        (1_000, [16, 24, 32]),
        (10_000, [48, 64, 96]),
    ] {
        let events = events(1_500, keys);
        let with = |horizon| {
            let line = format!("speculative-basic horizon={horizon}");
            speedup(&line, 32, 100_000, &events)
        };
        let best = horizons.map(with).into_iter().fold(0.0, f64::max);
        let adaptive = with(0);
        assert!(adaptive > 0.85 * best, "{keys}: {adaptive} against {best}");
    }
}

/// With one lock for all reads, these stall near 10 and 23.
#[test]
fn forwarding_scales_to_many_workers_on_short_events() {
    for (keys, least) in [(100, 11.5), (10_000, 25.0)] {
        let events = events(5_000, keys);
        let found = speedup("speculative forwarding=on", 32, 10_000, &events);
        assert!(found > least, "{keys} keys: {found}");
    }
}

#[test]
fn predictors_save_work() {
    let wasted = |predictor| {
        let line = format!(
            "speculative speculation=always forwarding=on horizon=32 predictor={predictor}"
        );
        simulated(1, || run(&line, 8, &pairs(10_000), &events(3_000, 50)))
            .report()
            .wasted_work()
    };
    assert!(wasted("learned").max(wasted("hints")) < wasted("none") / 2.0);
}

#[test]
fn predictors_throttle_basic_speculation() {
    let ran = |predictor| {
        let line = format!("speculative-basic horizon=32 throttle={predictor}");
        simulated(1, || run(&line, 8, &pairs(10_000), &events(2_000, 50)))
    };
    let unthrottled = ran("none");
    assert_eq!(unthrottled.report().counters["held_back"], 0);
    for throttled in ["learned", "hints"].map(ran) {
        assert_eq!(throttled.outputs, unthrottled.outputs);
        assert!(throttled.report().counters["held_back"] > 0);
        assert!(throttled.report().wasted_work() < unthrottled.report().wasted_work() / 2.0);
        assert!(throttled.elapsed_ns < unthrottled.elapsed_ns);
    }
}

#[test]
fn a_predictor_rests_while_conflicts_are_rare_and_returns_with_them() {
    let held_back = |events: &[[usize; 2]]| {
        let ran = simulated(1, || {
            run(
                "speculative-basic horizon=8 throttle=hints",
                4,
                &pairs(10_000),
                events,
            )
        });
        ran.report().counters["held_back"]
    };
    let (calm, busy) = (events(8_000, 10_000), events(2_000, 20));
    // Only its first 256 events are looked at. All would give some 15 waits.
    assert!(held_back(&calm) <= 3 && held_back(&[calm, busy].concat()) > 500);
}

#[test]
fn a_simulation_repeats_exactly() {
    for line in ["speculative", "block-stm", "unordered-stm", "global-lock"] {
        let once = |seed| {
            let ran = simulated(seed, || run(line, 5, &pairs(5_000), &events(1_000, 40)));
            (ran.elapsed_ns, ran.outputs, ran.result.unwrap())
        };
        assert!(once(3) == once(3) && once(3).0 != once(4).0, "{line}");
    }
}

#[test]
fn a_limit_steers_a_running_engine() {
    let ((schema, operator), events, limit) =
        (pairs(10_000), events(6_000, 10_000), WorkerLimit::new(4));
    let sink = stream::for_each(|output| {
        limit.set([4, 1, 3][output.event as usize / 2_000]);
        Ok(())
    });
    let job = Job::new(&operator, stream::slice(&events), sink);
    let mut engine = Engine::new(4).steered_by(limit.clone());
    let (result, spans) = simulated(1, || {
        record_timeline(1 << 20, || engine.run(&job, &mut schema.state()))
    });
    result.unwrap();
    let workers_in = |events: std::ops::Range<u64>| {
        let running = spans.iter().filter(|span| span.activity != Activity::Wait);
        let workers =
            running.filter(|span| span.event.is_some_and(|event| events.contains(&event)));
        workers.map(|span| span.worker + 1).max()
    };
    assert_eq!(
        [1_000..2_000, 3_000..4_000, 5_000..6_000].map(workers_in),
        [Some(4), Some(1), Some(3)]
    );
}

/// Counts its key, with work in the event and in finding the key.
struct Keyed(Array<u64>, [Work; 2]);

impl Operator for Keyed {
    type Event = [usize; 2];
    type Output = u64;

    fn process(&self, &[key, _]: &[usize; 2], cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let count = self
            .0
            .update(cx, key, |count| std::mem::replace(count, *count + 1));
        let result = cx.work(self.1[0], count);
        cx.emit(result);
        Ok(())
    }

    fn owner(&self, &[key, _]: &[usize; 2]) -> Option<Owner<'_>> {
        self.1[1].run(0);
        Some(self.0.owner(key))
    }
}

#[test]
fn keys_that_are_costly_to_find_get_no_owners() {
    let owned = [0, 300].map(|key_ns| {
        let (schema, Pairs(cells, work)) = pairs(100);
        let keyed = (schema, Keyed(cells, [work, Work::from_steps(key_ns)]));
        let ran = simulated(1, || run("speculative", 2, &keyed, &events(50_000, 10_000)));
        ran.report()
            .counters
            .get("owned_events")
            .copied()
            .unwrap_or(0)
    });
    assert!(owned[0] > 25_000 && owned[1] == 0, "{owned:?}");
}

/// Counts its key, and works for as long as the event says.
struct Uneven(Array<u64>);

impl Operator for Uneven {
    type Event = (usize, u64);
    type Output = u64;

    fn process(&self, &(key, ns): &(usize, u64), cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let count = *self.0.get(cx, key);
        let result = cx.work(Work::from_steps(ns), count);
        self.0.put(cx, key, count + 1);
        cx.emit(result);
        Ok(())
    }
}

#[test]
fn a_few_cheap_events_do_not_pass_for_all() {
    for seed in 0..8 {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let event = |key| match key > 8 && rng.random_bool(0.5) {
            true => (key, 60_000),
            false => (key, 10_000),
        };
        let events: Vec<_> = (0..3_000).map(event).collect();
        let (schema, Pairs(cells, _)) = pairs(0);
        let ran = simulated(1, || {
            run("speculative", 2, &(schema, Uneven(cells)), &events)
        });
        let solo = ran.report().counters["solo_events"];
        assert!(solo < 150, "seed {seed}: {solo} events ran alone");
    }
}

/// Makes forwarding, and nothing else, cost what it does for an event of very many keys.
struct Slow;

impl Predictor for Slow {
    fn saw_read(&mut self, _: Location, _: bool) {
        Work::from_steps(50_000).run(0);
    }
}

#[test]
fn it_leaves_forwarding_that_costs_more_than_it_gains() {
    let ((schema, operator), events) = (pairs(100_000), events(20_000, 1_000));
    let [adaptive, on, off] = [None, Some(true), Some(false)].map(|forwarding| {
        let engine = Engine::new(16).predictor(Slow);
        let mut engine = forwarding.into_iter().fold(engine, Engine::forwarding);
        let job = Job::new(
            &operator,
            stream::slice(&events),
            stream::for_each(|_| Ok(())),
        );
        simulated(1, || engine.run(&job, &mut schema.state()).map(|_| now())).unwrap()
    });
    assert!(off * 4 < on && adaptive * 3 < on, "{adaptive}, {on}, {off}");
}
