//! What a running thread does, and what its handler may ask of the runtime.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use inorder_stm::BoxError;
use inorder_stm::runtime::{Lock, Signal};

use super::StageError;
use super::pool::{Pool, PoolState};
use super::queue::{AnyQueue, Queue};
use super::refusal::{Reason, Refused};

/// Handles one batch unless this many are in hand, and returns whether it did.
pub(super) type Serve<'a> = Box<dyn Fn(&Worker<'_>, &Stage<'_>, usize) -> bool + Send + Sync + 'a>;

pub(super) struct Stage<'a> {
    pub name: String,
    pub id: usize,
    pub queue: Box<dyn AnyQueue>,
    pub pool_state: Arc<PoolState>,
    pub shares_pool: bool,
    pub has_stand_in: bool,
    pub serve: Option<Serve<'a>>,
}

impl Stage<'_> {
    fn is_runnable(&self) -> bool {
        self.queue.statistics(|statistics| statistics.is_runnable())
    }
}

/// What the threads of one run share. The flags are relaxed: a signal or a lock always follows.
#[derive(Default)]
pub(super) struct Status {
    pub sources_left: AtomicUsize,
    pub stopped: AtomicBool,
    pub failure: Lock<Option<StageError>>,
    /// Wakes the monitor.
    pub news: Signal,
}

/// A handler's or a source's way to the runtime.
pub struct Worker<'r> {
    pub(super) stages: &'r [Stage<'r>],
    pub(super) status: &'r Status,
    pub(super) pool_states: &'r [Arc<PoolState>],
}

impl Worker<'_> {
    /// Like [`Queue::send`], but safe from deadlock where stages share threads: if the queue is
    /// full and no thread of its shared pool is on it, this thread handles a batch of it.
    pub fn send<T: Send + 'static>(&self, queue: &Queue<T>, event: T) -> Result<(), Refused<T>> {
        queue.send_with(event, Some(&|| self.help(queue.id())))
    }

    /// [`Queue::send_all`], in the manner of [`Worker::send`].
    pub fn send_all<T: Send + 'static>(
        &self,
        queue: &Queue<T>,
        events: &mut Vec<T>,
    ) -> Result<(), Reason> {
        queue.send_all_with(events, &|| self.help(queue.id()))
    }

    /// Whether the run has failed. A source must then return soon.
    pub fn failed(&self) -> bool {
        self.status.stopped.load(Ordering::Relaxed)
    }

    /// Calls `feed`, and then runs the stages of a [`Stages::hosted_pool`](super::Stages::hosted_pool)
    /// on this thread, a batch at each in turn, until all are empty. Events sent meanwhile wake nobody.
    pub fn host<R>(&self, pool: Pool, feed: impl FnOnce() -> R) -> R {
        let pool_state = &self.pool_states[pool.0];
        let stages =
            || (self.stages.iter()).filter(|stage| Arc::ptr_eq(&stage.pool_state, pool_state));
        let alert = |on| {
            pool_state
                .host
                .iter()
                .for_each(|host| host.alerted.store(on, Ordering::Relaxed))
        };
        alert(true);
        let fed = feed();
        loop {
            while stages()
                .filter(|stage| self.serve(stage, usize::MAX))
                .count()
                > 0
            {}
            alert(false);
            if self.failed() || !stages().any(Stage::is_runnable) {
                return fed;
            }
            alert(true);
        }
    }

    fn help(&self, id: usize) -> bool {
        (self.stages.iter().find(|stage| stage.id == id))
            .is_some_and(|stage| stage.shares_pool && self.serve(stage, 1))
    }

    /// The life of a thread that helps `stage` on behalf of the senders that wait for it.
    pub(super) fn stand_in(&self, stage: &Stage<'_>) {
        stage.queue.stand_in(&|| {
            // That may have been the run's last batch.
            if self.serve(stage, 1) {
                self.status.news.notify();
            }
        });
    }

    fn serve(&self, stage: &Stage<'_>, copies: usize) -> bool {
        !self.failed() && (stage.serve.as_ref()).is_some_and(|serve| serve(self, stage, copies))
    }

    /// The life of a pool's thread. It visits the pool's stages in turn, a batch at each.
    pub(super) fn work(&self, pool_state: &Arc<PoolState>, thread: usize) {
        let own = |stage: &&Stage<'_>| Arc::ptr_eq(&stage.pool_state, pool_state);
        let stages: Vec<_> = self.stages.iter().filter(own).collect();
        let (bell, mut was_awake) = (&pool_state.bells[thread], false);
        let mut turns = stages.iter().cycle();
        loop {
            let seen = bell.epoch();
            pool_state.turn_in(thread, std::mem::replace(&mut was_awake, true));
            if self.failed() {
                return;
            }
            // A sender may have come while this thread still counted as awake.
            if stages.iter().any(|stage| stage.is_runnable()) {
                pool_state.wake_one();
            } else if self.status.sources_left.load(Ordering::Relaxed) == 0 {
                self.status.news.notify();
            }
            bell.wait(seen);
            if self.failed() {
                return;
            }
            while (turns.by_ref().take(stages.len())).any(|stage| self.serve(stage, usize::MAX))
                && !pool_state.is_overstaffed()
            {}
        }
    }

    /// Runs the user's code, and stops the run if it fails. Returns whether it went well.
    pub(super) fn guard(&self, name: &str, body: impl FnOnce() -> Result<(), BoxError>) -> bool {
        let stage = || name.to_owned();
        let failure = match catch_unwind(AssertUnwindSafe(body)) {
            Ok(Ok(())) => return true,
            Ok(Err(cause)) => match cause.downcast() {
                Ok(named) => *named,
                Err(cause) => StageError::Failed {
                    stage: stage(),
                    cause,
                },
            },
            Err(payload) => StageError::Panic {
                stage: stage(),
                message: message(&*payload),
            },
        };
        // The first failure is the cause; the rest come of stopping.
        self.status.failure.lock().get_or_insert(failure);
        self.stop();
        false
    }

    pub(super) fn stop(&self) {
        self.status.stopped.store(true, Ordering::Relaxed);
        for stage in self.stages {
            stage.queue.close();
            stage.pool_state.bells.iter().for_each(Signal::notify);
        }
        self.status.news.notify();
    }
}

fn message(payload: &(dyn Any + Send)) -> String {
    (payload.downcast_ref::<String>().map(String::as_str))
        .or_else(|| payload.downcast_ref::<&str>().copied())
        .unwrap_or("no message")
        .to_owned()
}
