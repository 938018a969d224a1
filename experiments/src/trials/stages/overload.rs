use std::ops::Range;
use std::time::Duration;

use hdrhistogram::Histogram;
use inorder_executors::stage::{
    Backlog, LowestFirst, Queue, ResponseTime, Sample, Stages, WhenFull,
};
use inorder_stm::BoxError;
use inorder_stm::params::Typed;
use inorder_stm::runtime::{Lock, now};
use rand::RngExt;

use super::load::{Arrivals, block};
use super::{Bench, MODE, StageTrial, positive};
use crate::Outcome;

const POLICY: Typed<&str> = Typed::choice(
    "policy",
    &["backlog", "token-bucket", "shed-costly", "none"],
    "how the stage defends itself",
);
const DURATION: Typed<Duration> = Typed::duration(
    "duration",
    "120s",
    "1h",
    "the spike runs from a sixth of this to two thirds",
);
const TARGET: Typed<Duration> = Typed::duration(
    "target",
    "1s",
    "10s",
    "for the 90th percentile; service times scale with it",
);
const SPIKE_LOAD: Typed<f64> = Typed::real(
    "spike",
    "10",
    0.1..=100.0,
    "the spike's load over capacity; otherwise it is 0.5",
);
const URGENT_SHARE: Typed<f64> = Typed::real(
    "urgent_share",
    "0",
    0.0..=1.0,
    "the share of requests in a more important class",
);

pub const TRIAL: StageTrial = StageTrial {
    name: "overload",
    help: "a spike of cheap and costly requests on a stage that can serve 100 in the target time",
    params: &[
        MODE,
        POLICY.param,
        DURATION.param,
        TARGET.param,
        SPIKE_LOAD.param,
        URGENT_SHARE.param,
    ],
    measures: &[
        "latency_us",
        "response_p90_ms",
        "throughput",
        "rejections",
        "queue_length",
        "p90_over_target",
        "goodput_share",
        "rejected_share",
        "cheap_p90_ms",
        "cheap_rejected_share",
        "urgent_rejected_share",
        "ordinary_rejected_share",
        "urgent_over_ordinary",
    ],
    refine: |_, point| positive(point, &["target"]),
    run,
};

const THREADS: usize = 4;
/// Service times over the target. With a fifth costly, their mean is 0.04.
const CHEAP: f64 = 0.004;
const COSTLY: f64 = 0.184;
const COSTLY_SHARE: f64 = 0.2;
const SPIKE: Range<f64> = 1.0 / 6.0..2.0 / 3.0;

#[derive(Clone, Copy)]
struct Request {
    due_ns: u64,
    costly: bool,
    urgent: bool,
    in_spike: bool,
}

/// The requests that arrived in the spike: all, cheap, urgent and ordinary.
struct Tally {
    offered: [u64; 4],
    latencies_ns: [Histogram<u64>; 4],
    /// The service time of those answered within 1.5 times the target, before the spike's end.
    good: Duration,
}

impl Request {
    fn groups(self) -> impl Iterator<Item = usize> {
        let member = [true, !self.costly, self.urgent, !self.urgent];
        (0..4).filter(move |&group| self.in_spike && member[group])
    }
}

fn queue(policy: &str, classes: usize) -> Queue<Request> {
    let queue = Queue::builder("service")
        .batch(1)
        .born(|request: &Request| request.due_ns);
    let queue = queue.classes(classes, |request| usize::from(!request.urgent));
    match policy {
        "shed-costly" => (queue.capacity(100))
            .policy(LowestFirst::new(|request: &Request| request.costly))
            .when_full(WhenFull::shed(|request: &Request| request.costly, drop)),
        _ => queue.capacity(100_000).when_full(WhenFull::Reject),
    }
    .build()
}

fn run(bench: &Bench<'_>) -> Result<Outcome, BoxError> {
    let params = &bench.params;
    let (target, urgent_share, spike) = (
        TARGET.get(params),
        URGENT_SHARE.get(params),
        SPIKE_LOAD.get(params),
    );
    let capacity = THREADS as f64
        / target.as_secs_f64()
        / (COSTLY * COSTLY_SHARE + CHEAP * (1.0 - COSTLY_SHARE));
    let queue = queue(POLICY.get(params), if urgent_share > 0.0 { 2 } else { 1 });
    let empty = Histogram::new(3)?;
    let tally = Lock::new(Tally {
        offered: [0; 4],
        latencies_ns: [(); 4].map(|()| empty.clone()),
        good: Duration::ZERO,
    });
    let spike_end_ns = now() + bench.duration.mul_f64(SPIKE.end).as_nanos() as u64;

    let mut stages = Stages::new();
    let pool = stages.pool(THREADS);
    stages.add(&queue, pool, |requests, _| {
        let (request, start_ns) = (requests[0], now());
        block(target.mul_f64(if request.costly { COSTLY } else { CHEAP }));
        let (end_ns, mut tally) = (now(), tally.lock());
        let latency = Duration::from_nanos(end_ns - request.due_ns);
        (request.groups())
            .try_for_each(|group| tally.latencies_ns[group].record(latency.as_nanos() as u64))?;
        if request.in_spike && latency <= target.mul_f64(1.5) && end_ns <= spike_end_ns {
            tally.good += Duration::from_nanos(end_ns - start_ns);
        }
        Ok(())
    });
    let rate = |progress| {
        capacity
            * if SPIKE.contains(&progress) {
                spike
            } else {
                0.5
            }
    };
    let mut arrivals = Arrivals::new(bench.seed, bench.duration, rate);
    stages.source("load", |_| {
        while arrivals.wait(|due_ns, arrivals| {
            let [costly, urgent] =
                [COSTLY_SHARE, urgent_share].map(|share| arrivals.rng.random_bool(share));
            let request = Request {
                due_ns,
                costly,
                urgent,
                in_spike: SPIKE.contains(&arrivals.progress()),
            };
            let mut tally = tally.lock();
            request.groups().for_each(|group| tally.offered[group] += 1);
            drop(tally);
            let _ = queue.try_send(request);
        }) {}
        Ok(())
    });
    match POLICY.get(params) {
        "backlog" => stages.control(&queue, Backlog::new(target)),
        "token-bucket" => stages.control(
            &queue,
            ResponseTime::new(target).faster(1.0 / target.as_secs_f64()),
        ),
        _ => {}
    }
    stages.sample_every(bench.sample_period());
    let samples = stages.run()?.remove(0).samples;

    let (
        mut outcome,
        Tally {
            offered,
            latencies_ns,
            good,
        },
    ) = (Outcome::ok(), tally.into_inner());
    let p90 = |group: usize| latencies_ns[group].value_at_quantile(0.9) as f64 / 1e9;
    let rejected = |group: usize| 1.0 - latencies_ns[group].len() as f64 / offered[group] as f64;
    let spike_seconds = bench.duration.as_secs_f64() * (SPIKE.end - SPIKE.start);
    outcome.add_latency(&latencies_ns[0]);
    let fields = &mut outcome.fields;
    fields.set("p90_over_target", p90(0) / target.as_secs_f64());
    fields.set(
        "goodput_share",
        good.as_secs_f64() / (THREADS as f64 * spike_seconds),
    );
    fields.set("rejected_share", rejected(0));
    fields.set("cheap_p90_ms", p90(1) * 1e3);
    fields.set("cheap_rejected_share", rejected(1));
    if offered[2].min(offered[3]) > 0 {
        fields.set("urgent_rejected_share", rejected(2));
        fields.set("ordinary_rejected_share", rejected(3));
        fields.set("urgent_over_ordinary", rejected(2) / rejected(3));
    }
    let response = |sample: &Sample| sample.p90.map_or(f64::NAN, |p90| p90.as_secs_f64() * 1e3);
    bench.add_series(&mut outcome, "response_p90_ms", &samples, response);
    bench.add_series(&mut outcome, "throughput", &samples, Sample::throughput);
    bench.add_series(&mut outcome, "rejections", &samples, |sample| {
        sample.rate(sample.counts.rejected + sample.counts.shed)
    });
    bench.add_series(&mut outcome, "queue_length", &samples, |sample| {
        sample.counts.queued as f64
    });
    Ok(outcome)
}
