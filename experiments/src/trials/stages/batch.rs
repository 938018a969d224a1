use std::hint::black_box;

use inorder_executors::stage::{Batching, Queue, Sample, Stages};
use inorder_stm::params::Param;
use inorder_stm::runtime::now;
use inorder_stm::{BoxError, Work};

use super::load::{deadline_ns, saturate};
use super::{Bench, MODE, StageTrial, mean, only_if_controlled, positive};
use crate::Outcome;

pub const TRIAL: StageTrial = StageTrial {
    name: "batch-controller",
    help: "a saturated stage, for which a batch costs no less than a full one of the best size",
    params: &[
        MODE,
        Param::choice("controller", &["batching", "none"], "what sizes the batch"),
        Param::duration("duration", "150s", "1h", "how long the stage is kept busy"),
        Param::integer(
            "batch",
            "1000",
            1..=100_000,
            "the batch size, or the largest",
        ),
        Param::integer(
            "best_batch",
            "200",
            1..=100_000,
            "the smallest batch with full throughput",
        ),
        Param::duration(
            "work",
            "100us",
            "10ms",
            "what an event costs in a full batch",
        ),
        Param::duration("period", "1s", "1m", "between the controller's samples"),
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
        bench.count("batch"),
        bench.count("best_batch"),
        bench.work("work").steps(),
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
    if bench.params.text("controller") == "batching" {
        let mut controller = Batching::default();
        controller.period = bench.params.duration("period");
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
