use std::hint::black_box;
use std::time::Duration;

use inorder_executors::stage::{Batching, Queue, Sample, Stages};
use inorder_stm::params::Typed;
use inorder_stm::runtime::now;
use inorder_stm::{BoxError, Work};

use super::load::{deadline_ns, saturate};
use super::{Bench, MODE, StageTrial, mean, only_if_controlled, positive};
use crate::Outcome;

const CONTROLLER: Typed<&str> =
    Typed::choice("controller", &["batching", "none"], "what sizes the batch");
const DURATION: Typed<Duration> =
    Typed::duration("duration", "150s", "1h", "how long the stage is kept busy");
const BATCH: Typed<u64> = Typed::integer(
    "batch",
    "1000",
    1..=100_000,
    "the batch size, or the largest",
);
const BEST_BATCH: Typed<u64> = Typed::integer(
    "best_batch",
    "200",
    1..=100_000,
    "the smallest batch with full throughput",
);
const WORK: Typed<Duration> = Typed::duration(
    "work",
    "100us",
    "10ms",
    "what an event costs in a full batch",
);
const PERIOD: Typed<Duration> =
    Typed::duration("period", "1s", "1m", "between the controller's samples");

pub const TRIAL: StageTrial = StageTrial {
    name: "batch-controller",
    help: "a saturated stage, for which a batch costs no less than a full one of the best size",
    params: &[
        MODE,
        CONTROLLER.param,
        DURATION.param,
        BATCH.param,
        BEST_BATCH.param,
        WORK.param,
        PERIOD.param,
    ],
    measures: &["batch_size", "throughput", "settled_batch_size"],
    refine: |_, point| {
        only_if_controlled(point, &["period"]);
        positive(point, &["work"])
    },
    run,
};

fn run(bench: &Bench<'_>) -> Result<Outcome, BoxError> {
    let (batch, best, steps) = (
        bench.count(BATCH),
        bench.count(BEST_BATCH),
        bench.work(WORK).steps(),
    );
    let queue = Queue::builder("batched")
        .capacity(4 * batch)
        .batch(batch)
        .build();
    let end_ns = deadline_ns(bench.duration);
    let mut stages = Stages::new();
    let pool = stages.pool(1);
    stages.add(&queue, pool, |events, _| {
        if now() < end_ns {
            black_box(Work::from_steps(steps * events.len().max(best) as u64).run(events[0]));
        }
        Ok(())
    });
    saturate(&mut stages, &queue, batch as u64, end_ns);
    if CONTROLLER.get(&bench.params) == "batching" {
        let mut controller = Batching::default();
        controller.period = PERIOD.get(&bench.params);
        stages.control(&queue, controller);
    }
    stages.sample_every(bench.sample_period());
    let samples = stages.run()?.remove(0).samples;

    let (mut outcome, settled) = (Outcome::ok(), bench.between(&samples, 0.5, 0.995));
    let size = |sample: &Sample| sample.batch as f64;
    outcome
        .fields
        .set("settled_batch_size", mean(settled, size));
    outcome
        .fields
        .set("throughput", mean(settled, Sample::throughput));
    bench.add_series(&mut outcome, "batch_size", &samples, size);
    bench.add_series(&mut outcome, "throughput", &samples, Sample::throughput);
    Ok(outcome)
}
