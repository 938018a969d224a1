use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use inorder_executors::stage::{Queue, Sample, Stages, ThreadPool, WhenFull};
use inorder_stm::BoxError;
use inorder_stm::runtime::now;
use rand::RngExt;

use super::load::{Arrivals, block, deadline_ns};
use super::{Bench, Declared, MODE, check_times, mean, only_if_controlled, queued, threads};
use crate::Outcome;

inorder_stm::params! { PARAMS = [
    MODE,
    CONTROLLER = choice("controller", &["thread-pool", "no-thrashing-detection", "none"], "what sizes the pool"),
    DURATION = duration("duration", "60s", "1h", "how long events arrive"),
    THREADS = integer("first_threads", "1", 1..=20, "the threads that the pool starts with"),
    BACKLOG = integer("backlog", "0", 0..=100_000, "events that already wait at the start"),
    RATE = real("rate", "1000", 1.0..=1e6, "events offered a second"),
    ARRIVALS = choice("arrivals", &["random", "even"], "how events, and those among them that block, are spaced"),
    BLOCKING_SHARE = real("blocking_share", "0.15", 0.0..=1.0, "the share of events that block"),
    BLOCK = duration("block", "20ms", "1s", "how long they block"),
    KNEE = integer("knee", "20", 1..=20, "with k more threads than this blocked, each blocks 1 + k²/10 times as long"),
    PERIOD = duration("period", "2s", "1m", "between the controller's samples"),
    IDLE = duration("idle", "5s", "1m", "a thread retires after idling this long"),
] }

pub const TRIAL: Declared = Declared {
    name: "pool-controller",
    help: "a stage, some of whose events block",
    params: PARAMS,
    measures: &[
        "threads",
        "queue_length",
        "throughput",
        "settled_threads",
        "busy_threads",
        "settled_queue_length",
    ],
    refine: |_, point| {
        only_if_controlled(point, &[PERIOD.param.name, IDLE.param.name]);
        check_times(point, &[])
    },
    run,
    ..Declared::USUAL
};

fn run(bench: &Bench<'_>) -> Result<Outcome, BoxError> {
    let params = &bench.params;
    let queue = Queue::builder("blocking")
        .capacity(100_000)
        .batch(1)
        .when_full(WhenFull::Reject)
        .build();
    let (blocked, end_ns) = (AtomicUsize::new(0), deadline_ns(bench.duration()));
    let (time, knee) = (BLOCK.get(params), bench.count(KNEE));
    let mut stages = Stages::new();
    let pool = stages.resizable_pool(bench.count(THREADS), 20);
    stages.add(&queue, pool, |blocks: &mut Vec<bool>, _| {
        // What is left at the end is not measured, and need not be waited for.
        if blocks[0] && now() < end_ns {
            let excess = (blocked.fetch_add(1, Relaxed) + 1).saturating_sub(knee) as f64;
            block(time.mul_f64(1.0 + excess * excess / 10.0));
            blocked.fetch_sub(1, Relaxed);
        }
        Ok(())
    });
    let (rate, share) = (RATE.get(params), BLOCKING_SHARE.get(params));
    let mut arrivals = Arrivals::new(bench.run.seed, bench.duration(), |_| rate);
    arrivals.even = ARRIVALS.get(params) == "even";
    stages.source("load", |_| {
        let mut owed = 0.0;
        let mut send = |arrivals: &mut Arrivals<_>| {
            owed = owed % 1.0 + share;
            let blocks = match arrivals.even {
                true => owed >= 1.0,
                false => arrivals.rng.random_bool(share),
            };
            let _ = queue.try_send(blocks);
        };
        (0..bench.count(BACKLOG)).for_each(|_| send(&mut arrivals));
        while arrivals.wait(|_, arrivals| send(arrivals)) {}
        Ok(())
    });
    if CONTROLLER.get(params) != "none" {
        let mut controller = ThreadPool::default();
        (controller.period, controller.idle) = (PERIOD.get(params), IDLE.get(params));
        controller.detect_thrashing = CONTROLLER.get(params) == "thread-pool";
        stages.control(&queue, controller);
    }
    let samples = bench.sample(stages)?;

    let (mut outcome, settled) = (Outcome::ok(), bench.between(&samples, 0.66, 0.995));
    let busy = |sample: &Sample| sample.busy.div_duration_f64(sample.elapsed);
    let fields = &mut outcome.fields;
    fields.set("settled_threads", mean(settled, threads));
    fields.set("busy_threads", mean(settled, busy));
    fields.set("settled_queue_length", mean(settled, queued));
    fields.set("throughput", mean(settled, Sample::throughput));
    bench.add_series(&mut outcome, "threads", &samples, threads);
    bench.add_series(&mut outcome, "queue_length", &samples, queued);
    bench.add_series(&mut outcome, "throughput", &samples, Sample::throughput);
    Ok(outcome)
}
