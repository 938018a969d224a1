//! Controllers steering the real stages, in virtual time and with the papers' constants.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use inorder_executors::stage::{
    Backlog, Batching, Controller, Elastic, Knobs, Queue, ResponseTime, Sample, Stages, ThreadPool,
    WhenFull,
};
use inorder_stm::runtime::{now, sleep_until};

use crate::simulated;

const MS: u64 = 1_000_000;
const SECOND: Duration = Duration::from_secs(1);

/// A stage with events numbered from 0, of two classes, odd ones being less important.
struct Scene {
    seconds: u64,
    threads: (usize, usize),
    batch: usize,
    /// By second.
    rate: fn(u64) -> u64,
    /// By batch, and the number of batches in hand.
    milliseconds: fn(&[u64], u64) -> f64,
}

impl Scene {
    /// A sample for each second, and the events rejected in each class.
    fn play(&self, controller: impl Controller) -> (Vec<Sample>, [u64; 2]) {
        let queue = Queue::builder("stage")
            .capacity(3000)
            .batch(self.batch)
            .when_full(WhenFull::Reject);
        let queue = queue.classes(2, |event: &u64| *event as usize % 2).build();
        let (inside, mut rejected) = (AtomicU64::new(0), [0; 2]);
        let mut stages = Stages::new();
        let pool = stages.resizable_pool(self.threads.0, self.threads.1);
        stages.add(&queue, pool, |batch, _| {
            let milliseconds = (self.milliseconds)(batch, inside.fetch_add(1, Relaxed) + 1);
            sleep_until(now() + (milliseconds * 1e6) as u64);
            inside.fetch_sub(1, Relaxed);
            Ok(())
        });
        stages.source("load", |_| {
            let (mut event, mut at) = (0, 0);
            while at < self.seconds * 1000 * MS {
                at += 1000 * MS / (self.rate)(at / (1000 * MS));
                sleep_until(at);
                rejected[event as usize % 2] += u64::from(queue.try_send(event).is_err());
                event += 1;
            }
            Ok(())
        });
        stages.control(&queue, controller);
        stages.sample_every(SECOND);
        let mut samples = simulated(|| stages.run()).unwrap().remove(0).samples;
        samples.truncate(self.seconds as usize);
        (samples, rejected)
    }
}

fn mean(samples: &[Sample], of: fn(&Sample) -> f64) -> f64 {
    samples.iter().map(of).sum::<f64>() / samples.len() as f64
}

#[test]
fn the_pool_grows_to_the_load_and_shrinks_after_it() {
    let scene = Scene {
        seconds: 45,
        threads: (1, 20),
        batch: 1,
        rate: |second| if second < 20 { 1000 } else { 10 },
        milliseconds: |batch, _| if batch[0] % 20 < 3 { 20.0 } else { 0.0 },
    };
    let (samples, _) = scene.play(ThreadPool::default());
    assert!((3..=6).contains(&samples[18].threads) && samples[18].counts.queued < 100);
    assert_eq!(samples[43].threads, 1);
}

#[test]
fn thrashing_is_detected() {
    let scene = Scene {
        seconds: 50,
        threads: (1, 20),
        batch: 1,
        rate: |_| 500,
        milliseconds: |_, inside| 10.0 * (1.0 + 0.2 * (inside.saturating_sub(4) as f64).powi(2)),
    };
    let mut blind = ThreadPool::default();
    blind.detect_thrashing = false;
    let [watchful, blind] =
        [ThreadPool::default(), blind].map(|controller| scene.play(controller).0);
    assert_eq!(blind[48].threads, 20);
    assert!(
        watchful.iter().all(|sample| sample.threads <= 9)
            && mean(&watchful[20..], Sample::throughput) > 300.0
    );
}

#[test]
fn batches_shrink_to_about_the_knee() {
    let scene = Scene {
        seconds: 120,
        threads: (1, 1),
        batch: 100,
        rate: |_| 2500,
        milliseconds: |batch, _| 0.5 * batch.len().max(20) as f64,
    };
    let (samples, _) = scene.play(Batching::default());
    assert!((14.0..28.0).contains(&mean(&samples[60..], |sample| sample.batch as f64)));
    assert!(mean(&samples[60..], Sample::throughput) > 1700.0);
}

const SPIKE: Scene = Scene {
    seconds: 40,
    threads: (4, 4),
    batch: 1,
    rate: |second| if (5..30).contains(&second) { 1000 } else { 50 },
    milliseconds: |_, _| 40.0,
};

#[test]
fn a_bounded_backlog_meets_its_target_through_a_spike() {
    let (samples, rejected) = SPIKE.play(Backlog::new(SECOND));
    assert!(
        samples
            .iter()
            .all(|sample| sample.p90.unwrap() < SECOND.mul_f64(1.1))
    );
    assert!(mean(&samples[6..30], Sample::throughput) > 99.0);
    assert!(
        samples[..4]
            .iter()
            .chain(&samples[33..])
            .all(|sample| sample.counts.rejected == 0)
    );
    assert!(rejected[0] + 2000 < rejected[1], "{rejected:?}");
}

#[test]
fn the_backlog_is_bounded_before_anything_has_completed() {
    let scene = Scene {
        seconds: 2,
        rate: |_| 1000,
        milliseconds: |_, _| 3000.0,
        ..SPIKE
    };
    assert_eq!(scene.play(Backlog::new(SECOND)).0[1].counts.queued, 64);
}

#[test]
fn token_buckets_come_back_to_the_target_and_favour_the_first_class() {
    let (samples, rejected) = SPIKE.play(ResponseTime::new(SECOND));
    assert!(
        samples[20..]
            .iter()
            .all(|sample| sample.p90 < Some(SECOND.mul_f64(1.5)))
    );
    assert!(
        samples[6..30]
            .iter()
            .all(|sample| sample.counts.completed > 0)
    );
    assert!(rejected[0] < rejected[1], "{rejected:?}");
}

#[test]
fn elastic_parallelism_follows_the_best_size_down_and_up() {
    let scene = Scene {
        seconds: 90,
        threads: (1, 16),
        batch: 1,
        rate: |_| 900,
        milliseconds: |_, inside| {
            let best = [6, 2, 8][(now() / (30_000 * MS)).min(2) as usize];
            10.0 * (inside as f64 / f64::from(best)).max(1.0).powf(1.2)
        },
    };
    let (samples, _) = scene.play(Elastic::default());
    let settled =
        |from: usize| mean(&samples[from..from + 9], |sample| sample.threads as f64).round();
    assert_eq!([20, 50, 80].map(settled), [6.0, 2.0, 8.0]);
}

#[test]
fn a_controller_cannot_wedge_a_stage_and_its_panic_is_reported() {
    struct Wild(u32);
    impl Controller for Wild {
        fn period(&self) -> Duration {
            Duration::ZERO
        }

        fn step(&mut self, _: &Sample, knobs: &mut Knobs) {
            (knobs.threads, knobs.batch) = [(0, 0), (usize::MAX, usize::MAX)][self.0 as usize % 2];
            knobs.gates.clear();
            self.0 = self.0.checked_sub(1).expect("out of steps");
        }
    }
    let scene = Scene {
        seconds: 1,
        threads: (1, 3),
        batch: 1,
        rate: |_| 100,
        milliseconds: |_, _| 1.0,
    };
    assert_eq!(scene.play(Wild(u32::MAX)).1, [0, 0]);
    let panic = std::panic::catch_unwind(|| scene.play(Wild(5))).unwrap_err();
    assert!(
        panic
            .downcast_ref::<String>()
            .unwrap()
            .contains(r#"Panic { stage: "stage", message: "out of steps" }"#)
    );
}
