use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use inorder_stm::runtime::{Lock, MAX_THREADS, run_workers};
use inorder_stm::{BoxError, WorkerLimit};

use super::monitor::Monitor;
use super::pool::{Host, Pool, PoolState};
use super::statistics::MAX_CLASSES;
use super::worker::{Serve, Stage, Status, Worker};
use super::{Controller, Queue, StageHistory};

/// Why stages stopped early, or could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StageError {
    /// A handler, source or controller panicked.
    #[error("stage `{stage}` panicked: {message}")]
    Panic {
        /// The stage's name.
        stage: String,
        /// The panic's message.
        message: String,
    },
    /// A handler or source returned an error.
    #[error("stage `{stage}` failed: {cause}")]
    Failed {
        /// The stage's name.
        stage: String,
        /// Its error.
        cause: BoxError,
    },
    /// The stages cannot run as they were set up.
    #[error("the stages cannot run: {0}")]
    Setup(String),
}

type Source<'a> = Box<dyn FnOnce(&Worker<'_>) -> Result<(), BoxError> + Send + 'a>;

/// Stages, their pools and the sources that feed them.
///
/// ```
/// use inorder_stages::stage::{Queue, Stages, ThreadPool};
///
/// let (lines, lengths) = (Queue::builder("measure").build(), Queue::builder("add").build());
/// let mut total = 0;
/// let mut stages = Stages::new();
/// let pool = stages.resizable_pool(1, 4);
/// stages.add(&lines, pool, |batch: &mut Vec<&str>, cx| {
///     Ok(cx.send_all(&lengths, &mut batch.iter().map(|line| line.len()).collect())?)
/// });
/// stages.add_serial(&lengths, pool, |batch, _| Ok(total += batch.iter().sum::<usize>()));
/// stages.control(&lines, ThreadPool::default());
/// stages.source("read", |cx| Ok(cx.send_all(&lines, &mut vec!["to", "be"])?));
/// let history = stages.run()?;
/// assert_eq!((total, history[0].counts.completed), (4, 2));
/// # Ok::<(), inorder_stages::stage::StageError>(())
/// ```
#[derive(Default)]
pub struct Stages<'a> {
    stages: Vec<Stage<'a>>,
    pool_states: Vec<Arc<PoolState>>,
    sources: Vec<(String, Lock<Option<Source<'a>>>)>,
    controllers: Vec<(usize, Box<dyn Controller + 'a>)>,
    sample_period: Option<Duration>,
    mistake: Option<String>,
}

impl<'a> Stages<'a> {
    /// No stages yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// A pool of a fixed size. Give it to one stage, or to several to share it.
    pub fn pool(&mut self, threads: usize) -> Pool {
        self.resizable_pool(threads, threads)
    }

    /// A pool that starts with `threads` threads, and that a controller may size from 1 to `max`.
    pub fn resizable_pool(&mut self, threads: usize, max: usize) -> Pool {
        if !(1..=max).contains(&threads) || max >= MAX_THREADS {
            self.refuse(format!(
                "a pool takes 1 to {} threads and starts with no more than its most, not {threads} of {max}",
                MAX_THREADS - 1
            ));
        }
        let max = max.clamp(1, MAX_THREADS);
        (self.pool_states).push(Arc::new(PoolState::new(
            WorkerLimit::new(threads),
            max,
            max,
        )));
        Pool(self.pool_states.len() - 1)
    }

    /// A pool with no threads, whose stages a source runs through [`Worker::host`], as an event loop
    /// would. `wake` is called when an event comes while it is not doing so.
    pub fn hosted_pool(&mut self, wake: impl Fn() + Send + Sync + 'static) -> Pool {
        let mut pool_state = PoolState::new(WorkerLimit::new(1), 1, 0);
        pool_state.host = Some(Host {
            wake: Box::new(wake),
            alerted: false.into(),
        });
        self.pool_states.push(Arc::new(pool_state));
        Pool(self.pool_states.len() - 1)
    }

    /// Makes a stage of `queue`. The pool's threads call `handler` side by side, so events may
    /// overtake each other. What it leaves in the batch is dropped.
    pub fn add<T: Send + 'static>(
        &mut self,
        queue: &Queue<T>,
        pool: Pool,
        handler: impl Fn(&mut Vec<T>, &Worker<'_>) -> Result<(), BoxError> + Send + Sync + 'a,
    ) {
        self.add_copies(queue, pool, usize::MAX, handler);
    }

    /// Makes a stage that handles one batch at a time, in the queue's order.
    pub fn add_serial<T: Send + 'static>(
        &mut self,
        queue: &Queue<T>,
        pool: Pool,
        handler: impl FnMut(&mut Vec<T>, &Worker<'_>) -> Result<(), BoxError> + Send + 'a,
    ) {
        let handler = Lock::new(handler);
        self.add_copies(queue, pool, 1, move |batch, cx| handler.lock()(batch, cx));
    }

    pub(crate) fn add_copies<T: Send + 'static>(
        &mut self,
        queue: &Queue<T>,
        pool: Pool,
        copies: usize,
        handler: impl Fn(&mut Vec<T>, &Worker<'_>) -> Result<(), BoxError> + Send + Sync + 'a,
    ) {
        let Some(pool_state) = self.pool_states.get(pool.0).cloned() else {
            return self.refuse(format!("the pool of `{}` is not theirs", queue.name()));
        };
        let own = queue.clone();
        let serve: Serve<'a> = Box::new(move |cx, stage, copies| {
            let Some((mut taken, more)) = own.begin(stage.pool_state.size.get(), copies) else {
                return false;
            };
            if more {
                stage.pool_state.wake_one();
            }
            let completed = cx.guard(&stage.name, || handler(&mut taken.events, cx));
            // In a shared pool this thread may now turn to another stage.
            if own.end(taken, completed) && stage.shares_pool {
                stage.pool_state.wake_one();
            }
            true
        });
        self.enrol(queue, Arc::clone(&pool_state), Some(serve));
        let queue = &self.stages[self.stages.len() - 1].queue;
        queue.statistics(|statistics| {
            (statistics.copies, statistics.pool_state) = (copies, Some(pool_state))
        });
    }

    /// Makes a stage of a queue that a source empties, with up to `max` threads of its own.
    pub(crate) fn watch<T: Send + 'static>(
        &mut self,
        queue: &Queue<T>,
        size: WorkerLimit,
        max: usize,
    ) {
        self.enrol(queue, Arc::new(PoolState::new(size, max.max(1), 0)), None);
    }

    fn enrol<T: Send + 'static>(
        &mut self,
        queue: &Queue<T>,
        pool_state: Arc<PoolState>,
        serve: Option<Serve<'a>>,
    ) {
        let (name, id) = (queue.name().to_owned(), queue.id());
        let mut shares_pool = pool_state.host.is_some();
        for other in &mut self.stages {
            if other.id == id {
                (self.mistake).get_or_insert(format!("the queue `{name}` has two handlers"));
            }
            if Arc::ptr_eq(&other.pool_state, &pool_state) {
                (other.shares_pool, shares_pool) = (true, true);
            }
        }
        let classes = queue.rules().classes;
        if !(1..=MAX_CLASSES).contains(&classes) {
            self.refuse(format!(
                "a queue takes 1 to {MAX_CLASSES} classes, and `{name}` has {classes}"
            ));
        }
        self.stages.push(Stage {
            name,
            id,
            queue: Box::new(queue.clone()),
            pool_state,
            shares_pool,
            has_stand_in: queue.rules().has_stand_in,
            serve,
        });
    }

    /// Runs `feed` on a thread of its own. The stages drain once all sources have returned.
    pub fn source(
        &mut self,
        name: &str,
        feed: impl FnOnce(&Worker<'_>) -> Result<(), BoxError> + Send + 'a,
    ) {
        (self.sources).push((name.to_owned(), Lock::new(Some(Box::new(feed)))));
    }

    /// Lets `controller` steer the stage of `queue`. A stage may have several.
    pub fn control<T: Send + 'static>(
        &mut self,
        queue: &Queue<T>,
        controller: impl Controller + 'a,
    ) {
        match self.stages.iter().position(|stage| stage.id == queue.id()) {
            Some(stage) => self.controllers.push((stage, Box::new(controller))),
            None => self.refuse(format!(
                "`{}` has a controller before it is a stage",
                queue.name()
            )),
        }
    }

    /// Samples every stage this often. Past 4,096 samples, half go and the period doubles.
    pub fn sample_every(&mut self, period: Duration) {
        self.sample_period = Some(period);
    }

    pub(crate) fn refuse(&mut self, mistake: String) {
        self.mistake.get_or_insert(mistake);
    }

    /// Runs until every source has returned and every queue is empty, and then closes the queues.
    /// Returns a history for each stage, in the order in which they were added.
    ///
    /// The first panic or error stops all stages, and is the result.
    pub fn run(self) -> Result<Vec<StageHistory>, StageError> {
        let status = Status::default();
        (status.sources_left).store(self.sources.len(), Ordering::Relaxed);
        let (stages, sources) = (&self.stages[..], &self.sources);
        let cx = Worker {
            stages,
            status: &status,
            pool_states: &self.pool_states,
        };
        if let Some(mistake) = self.mistake {
            cx.stop();
            return Err(StageError::Setup(mistake));
        }
        let in_use = |pool_state: &&Arc<PoolState>| {
            stages
                .iter()
                .any(|stage| Arc::ptr_eq(&stage.pool_state, pool_state))
        };
        let threads: Vec<_> = (self.pool_states.iter().filter(in_use))
            .flat_map(|pool_state| {
                (0..pool_state.bells.len()).map(move |thread| (pool_state, thread))
            })
            .collect();
        let needs_stand_in = |stage: &&Stage<'_>| stage.has_stand_in && stage.shares_pool;
        let stand_ins = Vec::from_iter(stages.iter().filter(needs_stand_in));
        let monitor = Lock::new(Monitor::new(&cx, self.controllers, self.sample_period));
        let ran = run_workers(
            1 + threads.len() + sources.len() + stand_ins.len(),
            || cx.stop(),
            |worker| {
                if worker == 0 {
                    monitor.lock().run(&cx);
                } else if let Some(&(pool_state, thread)) = threads.get(worker - 1) {
                    cx.work(pool_state, thread);
                } else if let Some((name, feed)) = sources.get(worker - 1 - threads.len()) {
                    let feed = feed.lock().take();
                    cx.guard(name, || feed.map_or(Ok(()), |feed| feed(&cx)));
                    status.sources_left.fetch_sub(1, Ordering::Release);
                    status.news.notify();
                } else {
                    cx.stand_in(stand_ins[worker - 1 - threads.len() - sources.len()]);
                }
                Ok(())
            },
        );
        cx.stop();
        if let Some(failure) = status.failure.lock().take() {
            return Err(failure);
        }
        ran.map_err(|error| StageError::Setup(error.to_string()))?;
        Ok(monitor.into_inner().history(stages))
    }
}
