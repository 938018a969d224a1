//! Arrivals and latency.

use std::time::Duration;

use inorder_stm::drive::Worker;
use inorder_stm::runtime::{now, sleep_until};
use inorder_stm::{Engine, Job, State};
use inorder_workloads::Timed;

use crate::support::{instance, simulated};

/// Runs events singly, and tells `before` each one's number and how long ago the first was asked for.
fn watched(events: usize, settings: &str, mut before: impl FnMut(u64, u64)) -> Timed {
    let mut execute = |job: &Job<'_>, state: &mut State| {
        let (mut chunk, mut outputs, mut worker) = (job.chunk(), job.outputs(), Worker::default());
        let start = now();
        while chunk.fill(1) {
            before(chunk.event(0), now() - start);
            let ran = chunk.run(0..1, state, &mut worker, &mut outputs);
            job.deliver(&chunk, &mut outputs, ran)?;
        }
        Ok(worker.report)
    };
    let timed =
        instance("counter", events, settings).timed(Some(Duration::from_millis(100)), &mut execute);
    timed.unwrap()
}

fn quantile_ms(timed: &Timed, quantile: f64) -> f64 {
    let latencies_ns = timed.latency_ns.as_ref().unwrap();
    latencies_ns.value_at_quantile(quantile) as f64 / 1e6
}

#[test]
fn a_stall_counts_against_every_event_that_it_held_up() {
    let stall = |event, _| sleep_until(now() + if event == 500 { 200_000_000 } else { 0 });
    let timed = simulated(|| watched(2000, "rate=1000", stall));
    assert_eq!(timed.latency_ns.as_ref().unwrap().len(), 2000);
    assert!((179.0..182.0).contains(&quantile_ms(&timed, 0.99)));
    assert!(quantile_ms(&timed, 0.5) < 0.01);
    assert!(timed.series.iter().any(|point| point.throughput < 500.0));
}

#[test]
fn no_event_is_released_before_its_time() {
    // On the real clock, where sleeps are inexact.
    let timed = watched(200, "rate=10000", |event, at_ns| {
        assert!(at_ns >= event * 100_000)
    });
    assert_eq!(timed.latency_ns.unwrap().len(), 200);
}

#[test]
fn every_arrival_process_keeps_the_rate_and_has_its_own_spread() {
    // The gaps' variance over their squared mean; for bursts of n it is 2n − 1.
    for (arrivals, spread) in [("constant", 0.0), ("poisson", 1.0), ("bursty burst=4", 7.0)] {
        let (settings, mut times) = (format!("rate=1000 arrivals={arrivals}"), Vec::new());
        simulated(|| watched(10_000, &settings, |_, at_ns| times.push(at_ns as f64 / 1e6)));
        let mean = times[9999] / 9999.0;
        let deviation = |pair: &[f64]| ((pair[1] - pair[0]) / mean - 1.0).powi(2);
        let found = times.windows(2).map(deviation).sum::<f64>() / 9999.0;
        assert!((mean - 1.0).abs() < 0.06, "{arrivals}: {mean}");
        let tolerance = 0.001 + spread * 0.15;
        assert!((found - spread).abs() <= tolerance, "{arrivals}: {found}");
    }
}

#[test]
fn delays_count_as_latency_and_early_arrivals_are_worked_on() {
    let settings = "rate=25000 work=20us disorder=0.1 delay=1ms";
    let instance = instance("counter", 4000, settings);
    let [waiting, previewing] = [false, true].map(|previews| {
        let mut engine = Engine::new(1).previews(previews);
        simulated(|| instance.timed(None, &mut |job, state| engine.run(job, state))).unwrap()
    });
    assert!((340..460).contains(&waiting.out_of_order));
    assert!(quantile_ms(&waiting, 0.95) > 1.0);
    assert!(previewing.comparison.is_exact() && previewing.report.speculated > 2000);
    assert!(quantile_ms(&previewing, 0.5) < quantile_ms(&waiting, 0.5));
}
