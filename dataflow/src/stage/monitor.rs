//! The thread that samples stages, steps their controllers and notices when all has drained.

use std::sync::atomic::Ordering;
use std::time::Duration;

use inorder_stm::runtime::now;

use super::sample::quantile;
use super::statistics::{Counts, Window, keep_every_second};
use super::worker::{Stage, Worker};
use super::{Controller, Knobs, Pool, Sample, StageHistory};

const MAX_SAMPLES: usize = 4096;
/// No period is shorter, so that the monitor never takes a whole core.
const MIN_PERIOD: Duration = Duration::from_micros(100);

pub(super) struct Monitor<'a> {
    start_ns: u64,
    observers: Vec<Observer<'a>>,
}

struct Observer<'a> {
    stage: usize,
    /// Its places in the stage's windows and the pool's peaks.
    window: usize,
    peak: usize,
    period_ns: u64,
    last_ns: u64,
    /// The stage's totals when it last looked.
    counts: Counts,
    busy_ns: u64,
    /// Without a controller it keeps the samples.
    controller: Option<Box<dyn Controller + 'a>>,
    samples: Vec<Sample>,
}

impl<'a> Monitor<'a> {
    pub fn new(
        cx: &Worker<'_>,
        controllers: Vec<(usize, Box<dyn Controller + 'a>)>,
        sample_period: Option<Duration>,
    ) -> Self {
        let start_ns = now();
        let samplers = (0..cx.stages.len()).filter_map(|stage| Some((stage, sample_period?, None)));
        let controllers = (controllers.into_iter())
            .map(|(stage, controller)| (stage, controller.period(), Some(controller)));
        let observe = |(index, period, mut controller): (
            usize,
            Duration,
            Option<Box<dyn Controller + 'a>>,
        )| {
            let stage = &cx.stages[index];
            let (window, counts) = stage.queue.statistics(|statistics| {
                statistics.windows.push(Window::default());
                (statistics.windows.len() - 1, statistics.counts)
            });
            if let Some(controller) = &mut controller {
                steer(cx, stage, |knobs| controller.start(knobs));
            }
            Observer {
                stage: index,
                window,
                peak: stage.pool_state.add_observer(),
                period_ns: period
                    .max(MIN_PERIOD)
                    .as_nanos()
                    .try_into()
                    .unwrap_or(u64::MAX),
                last_ns: start_ns,
                counts,
                busy_ns: 0,
                controller,
                samples: Vec::new(),
            }
        };
        let observers = samplers.chain(controllers).map(observe).collect();
        Self {
            start_ns,
            observers,
        }
    }

    pub fn run(&mut self, cx: &Worker<'_>) {
        loop {
            let seen = cx.status.news.epoch();
            // Acquire: what the sources sent is in the queues.
            let sources_done = cx.status.sources_left.load(Ordering::Acquire) == 0;
            for (pool, pool_state) in cx.pool_states.iter().enumerate() {
                if sources_done && pool_state.host.is_some() {
                    cx.host(Pool(pool), || ());
                }
            }
            if cx.failed() || sources_done && is_drained(cx.stages) {
                return cx.stop();
            }
            let now_ns = now();
            for observer in &mut self.observers {
                if observer.due_ns() <= now_ns {
                    observer.look(cx, now_ns, self.start_ns);
                }
            }
            let next_ns = self.observers.iter().map(Observer::due_ns).min();
            cx.status.news.wait_until(seen, next_ns.unwrap_or(u64::MAX));
        }
    }

    pub fn history(self, stages: &[Stage<'_>]) -> Vec<StageHistory> {
        // Samplers come first, in the order of their stages. Controllers keep no samples.
        let mut samples = self.observers.into_iter().map(|observer| observer.samples);
        let history = |stage: &Stage<'_>| StageHistory {
            name: stage.name.clone(),
            counts: stage.queue.statistics(|statistics| statistics.counts),
            samples: samples.next().unwrap_or_default(),
        };
        stages.iter().map(history).collect()
    }
}

/// An event could slip behind one pass over the stages, but not without a second one noticing.
fn is_drained(stages: &[Stage<'_>]) -> bool {
    let entered_if_idle = |stage: &Stage<'_>| {
        (stage.queue).statistics(|statistics| statistics.is_idle().then_some(statistics.entered))
    };
    let pass = || stages.iter().map(entered_if_idle).sum::<Option<u64>>();
    pass().is_some_and(|entered| pass() == Some(entered))
}

fn steer(cx: &Worker<'_>, stage: &Stage<'_>, turn: impl FnOnce(&mut Knobs)) {
    let mut knobs = stage.queue.statistics(|statistics| Knobs {
        threads: stage.pool_state.size.get(),
        max_threads: stage.pool_state.max,
        batch: statistics.batch,
        gates: statistics
            .buckets
            .iter()
            .map(|bucket| bucket.gate)
            .collect(),
    });
    cx.guard(&stage.name, || {
        turn(&mut knobs);
        Ok(())
    });
    stage.queue.statistics(|statistics| {
        statistics.batch = knobs.batch.max(1);
        (statistics.buckets.iter_mut().zip(knobs.gates))
            .for_each(|(bucket, gate)| bucket.gate = gate);
    });
    stage.pool_state.resize(knobs.threads);
}

impl Observer<'_> {
    fn due_ns(&self) -> u64 {
        self.last_ns.saturating_add(self.period_ns)
    }

    fn look(&mut self, cx: &Worker<'_>, now_ns: u64, start_ns: u64) {
        let stage = &cx.stages[self.stage];
        let (counts, busy_ns, batch, window) = stage.queue.statistics(|statistics| {
            let window = std::mem::take(&mut statistics.windows[self.window]);
            (
                statistics.counts,
                statistics.busy_ns,
                statistics.batch,
                window,
            )
        });
        let mut times: Vec<_> = window.responses.iter().map(|&(_, ns)| ns).collect();
        let mut percentile = |share| quantile(&mut times, share).map(Duration::from_nanos);
        let mut sample = Sample {
            at: Duration::from_nanos(now_ns - start_ns),
            elapsed: Duration::from_nanos(now_ns - self.last_ns),
            counts: Counts {
                accepted: counts.accepted - self.counts.accepted,
                rejected: counts.rejected - self.counts.rejected,
                completed: counts.completed - self.counts.completed,
                shed: counts.shed - self.counts.shed,
                ..counts
            },
            threads: stage.pool_state.size.get(),
            peak_threads: stage.pool_state.take_peak(self.peak),
            batch,
            busy: Duration::from_nanos(busy_ns - self.busy_ns),
            p50: percentile(0.5),
            p90: percentile(0.9),
            p99: percentile(0.99),
            responses: Vec::new(),
        };
        (self.last_ns, self.counts, self.busy_ns) = (now_ns, counts, busy_ns);
        if let Some(controller) = &mut self.controller {
            sample.responses = window.responses;
            return steer(cx, stage, |knobs| controller.step(&sample, knobs));
        }
        if self.samples.len() == MAX_SAMPLES {
            keep_every_second(&mut self.samples);
            self.period_ns = self.period_ns.saturating_mul(2);
        }
        self.samples.push(sample);
    }
}
