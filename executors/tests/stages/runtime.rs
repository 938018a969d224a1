use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use inorder_executors::stage::{Pool, Queue, Reason, StageError, Stages, WhenFull};
use inorder_stm::runtime::{Signal, now, sleep_until};

use crate::queues::balances;
use crate::{in_time, on_threads_and_simulated, simulated};

fn narrow(count: usize) -> Vec<Queue<u32>> {
    (0..count)
        .map(|stage| Queue::builder(&format!("s{stage}")).capacity(1).build())
        .collect()
}

/// Every stage doubles its events, so each handler meets a full queue.
fn doubling_chain(pools: impl FnOnce(&mut Stages<'_>) -> [Pool; 5]) {
    let (queues, mut outputs) = (narrow(5), Vec::new());
    let mut stages = Stages::new();
    let pools = pools(&mut stages);
    for (pair, pool) in queues.windows(2).zip(pools) {
        stages.add_serial(&pair[0], pool, |batch, cx| {
            Ok(cx.send_all(
                &pair[1],
                &mut batch.iter().flat_map(|n| [2 * n, 2 * n + 1]).collect(),
            )?)
        });
    }
    stages.add_serial(&queues[4], pools[4], |batch, _| {
        outputs.append(batch);
        Ok(())
    });
    stages.source("feed", |cx| {
        Ok(cx.send_all(&queues[0], &mut (0..20).collect())?)
    });
    let history = stages.run().unwrap();
    assert_eq!(outputs, Vec::from_iter(0..320));
    assert_eq!(
        Vec::from_iter(history.iter().map(|stage| stage.counts.completed)),
        [20, 40, 80, 160, 320]
    );
}

#[test]
fn five_stages_on_one_thread_with_queues_of_one_do_not_deadlock() {
    on_threads_and_simulated(|| doubling_chain(|stages| [stages.pool(1); 5]));
}

#[test]
fn nor_do_stages_that_alternate_between_pools() {
    on_threads_and_simulated(|| {
        doubling_chain(|stages| {
            let (shared, hosted) = (stages.pool(1), stages.hosted_pool(|| ()));
            [shared, stages.pool(1), shared, hosted, shared]
        });
    });
}

#[test]
fn shutdown_drains_a_cycle() {
    on_threads_and_simulated(|| {
        let [ping, pong] = ["ping", "pong"].map(|name| Queue::<u32>::builder(name).build());
        let mut stages = Stages::new();
        for (from, to) in [(&ping, &pong), (&pong, &ping)] {
            let pool = stages.pool(2);
            stages.add(from, pool, |batch, _| {
                Ok(batch
                    .iter()
                    .filter_map(|n| n.checked_sub(1))
                    .try_for_each(|n| to.try_send(n))?)
            });
        }
        stages.source("serve", |_| Ok(ping.send_all(&mut vec![199; 3])?));
        let history = stages.run().unwrap();
        assert_eq!(
            [history[0].counts.completed, history[1].counts.completed],
            [300, 300]
        );
        assert_eq!(ping.try_send(1).unwrap_err().reason, Reason::Closed);
    });
}

#[test]
fn a_host_is_woken_for_events_from_other_threads() {
    on_threads_and_simulated(|| {
        let (queues, bell, answered) = (narrow(2), Arc::new(Signal::default()), AtomicU64::new(0));
        let mut stages = Stages::new();
        let ring = Arc::clone(&bell);
        let (hosted, helpers) = (stages.hosted_pool(move || ring.notify()), stages.pool(1));
        stages.add(&queues[0], helpers, |batch, _| {
            Ok(queues[1].send_all(batch)?)
        });
        stages.add(&queues[1], hosted, |_, _| {
            answered.fetch_add(1, Relaxed);
            Ok(())
        });
        stages.source("loop", |cx| {
            for round in 1..=100 {
                cx.host(hosted, || queues[0].try_send(0))?;
                bell.wait_for(|| {
                    cx.host(hosted, || ());
                    (answered.load(Relaxed) == round).then_some(())
                });
            }
            Ok(())
        });
        assert_eq!(stages.run().unwrap()[1].counts.completed, 100);
    });
}

#[test]
fn a_panic_stops_everything_and_names_its_stage() {
    on_threads_and_simulated(|| {
        let queues = narrow(2);
        let mut stages = Stages::new();
        let pools = [stages.pool(2), stages.pool(1)];
        stages.add(&queues[0], pools[0], |batch, cx| {
            Ok(cx.send_all(&queues[1], batch)?)
        });
        stages.add(&queues[1], pools[1], |batch, _| {
            assert!(batch[0] < 50, "too large");
            Ok(())
        });
        stages.source("endless", |cx| {
            Ok((0..).try_for_each(|n| cx.send(&queues[0], n))?)
        });
        assert_eq!(
            stages.run().unwrap_err().to_string(),
            "stage `s1` panicked: too large"
        );
        assert!(queues.iter().all(|queue| balances(queue.counts())));
        assert_eq!(queues[1].counts().shed, 1);
    });
}

#[test]
fn a_bad_set_up_is_refused_and_releases_senders() {
    let mistakes: [fn(&mut Stages<'_>, &Queue<u32>); 4] = [
        |stages, _| _ = stages.pool(0),
        |stages, _| _ = stages.resizable_pool(1, usize::MAX),
        |stages, _| stages.control(&narrow(1)[0], inorder_executors::stage::Elastic::default()),
        |stages, queue| {
            let pool = stages.pool(1);
            stages.add(queue, pool, |_, _| Ok(()));
        },
    ];
    for mistake in mistakes {
        let (queue, mut stages) = (narrow(1).remove(0), Stages::new());
        let pool = stages.pool(1);
        stages.add(&queue, pool, |_, _| Ok(()));
        mistake(&mut stages, &queue);
        assert!(matches!(stages.run(), Err(StageError::Setup(_))));
        assert_eq!(queue.send(1).unwrap_err().reason, Reason::Closed);
    }
}

#[test]
fn at_ten_times_capacity_the_books_balance_and_few_events_are_alive() {
    type Event = (u64, Arc<()>);
    let rules: [fn() -> WhenFull<Event>; 4] = [
        || WhenFull::Block,
        || WhenFull::Reject,
        || WhenFull::DropOldest,
        || WhenFull::shed(|event: &(u64, _)| event.0 % 2 == 0, drop),
    ];
    for when_full in rules {
        let history = simulated(|| {
            let queue = Queue::builder("slow")
                .capacity(50)
                .batch(4)
                .when_full(when_full())
                .build();
            let mut stages = Stages::new();
            let pool = stages.pool(2);
            stages.add(&queue, pool, |batch, _| {
                sleep_until(now() + 2_000_000 * batch.len() as u64);
                Ok(())
            });
            stages.source("flood", |cx| {
                let alive = Arc::new(());
                for event in 0..10_000 {
                    sleep_until(event * 100_000);
                    let _ = cx.send(&queue, (event, Arc::clone(&alive)));
                    assert!(
                        Arc::strong_count(&alive) <= 1 + 50 + 2 * 4 && balances(queue.counts())
                    );
                }
                Ok(())
            });
            stages.sample_every(Duration::from_millis(100));
            stages.run().unwrap().remove(0)
        });
        let (counts, sample) = (history.counts, &history.samples[5]);
        assert_eq!(
            (
                counts.accepted + counts.rejected,
                counts.completed + counts.shed
            ),
            (10_000, counts.accepted)
        );
        assert!(
            (900.0..1100.0).contains(&sample.throughput()) && sample.counts.queued > 40,
            "{sample:?}"
        );
        assert!(
            (8..100).contains(&sample.p90.unwrap().as_millis()),
            "{sample:?}"
        );
    }
}

#[test]
fn a_long_run_keeps_a_bounded_history() {
    let samples = simulated(|| {
        let (queue, mut stages) = (narrow(1).remove(0), Stages::new());
        let pool = stages.pool(1);
        stages.add(&queue, pool, |_, _| Ok(()));
        stages.source("hour", |_| {
            sleep_until(3_600_000_000_000);
            Ok(())
        });
        stages.sample_every(Duration::from_millis(1));
        stages.run().unwrap().remove(0).samples
    });
    assert!(
        (2048..=4096).contains(&samples.len()) && samples[samples.len() - 1].at.as_secs() > 3590
    );
}

#[test]
fn no_wake_up_is_lost_between_racing_senders_and_sleepers() {
    in_time(|| {
        let (queues, sum) = (narrow(3), AtomicU64::new(0));
        let mut stages = Stages::new();
        let pool = stages.pool(3);
        for queue in &queues {
            stages.add(queue, pool, |batch, _| {
                sum.fetch_add(batch[0].into(), Relaxed);
                Ok(())
            });
            // Not through the worker, which would make up for a sleeping pool.
            stages.source("feed", |_| Ok((1..=2000).try_for_each(|n| queue.send(n))?));
        }
        stages.run().unwrap();
        assert_eq!(sum.into_inner(), 3 * 2001 * 1000);
    });
}
