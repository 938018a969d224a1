use std::sync::Arc;

use inorder_stm::Error;
use inorder_stm::runtime::{Lock, Signal};

/// A barrier, at which the last worker to arrive can exchange one round's work for the next's.
#[derive(Debug)]
pub struct Rounds<T> {
    workers: usize,
    gate: Lock<Gate<T>>,
    opened: Signal,
}

#[derive(Debug)]
struct Gate<T> {
    work: Option<Arc<T>>,
    openings: u64,
    arrived: usize,
    stopped: bool,
}

impl<T> Rounds<T> {
    /// For this many workers, each of which must make the same calls in the same order.
    pub fn new(workers: usize) -> Self {
        Self {
            workers,
            gate: Lock::new(Gate {
                work: None,
                openings: 0,
                arrived: 0,
                stopped: false,
            }),
            opened: Signal::default(),
        }
    }

    /// Waits for all workers, and returns the next round's work. The last to arrive makes it with
    /// `exchange`, which gets the finished round's if every worker has dropped its handle.
    pub fn next(
        &self,
        exchange: impl FnOnce(Option<T>) -> Result<Option<T>, Error>,
    ) -> Result<Option<Arc<T>>, Error> {
        let alone = || {
            let finished = self.gate.lock().work.take();
            let next = exchange(finished.and_then(Arc::into_inner))?.map(Arc::new);
            self.gate.lock().work = next;
            Ok(())
        };
        self.meet(alone, |gate| gate.work.clone())
    }

    /// Waits for all workers, within a round. Each then sees what all wrote before.
    pub fn barrier(&self) -> Result<(), Error> {
        self.meet(|| Ok(()), |_| ())
    }

    fn meet<R>(
        &self,
        alone: impl FnOnce() -> Result<(), Error>,
        take: impl Fn(&Gate<T>) -> R,
    ) -> Result<R, Error> {
        let mut gate = self.gate.lock();
        let (seen, openings) = (self.opened.epoch(), gate.openings);
        gate.arrived += 1;
        if gate.stopped {
            return Err(Error::Cancelled);
        }
        let last = gate.arrived == self.workers;
        drop(gate);
        if last {
            alone()?;
            let mut gate = self.gate.lock();
            (gate.openings, gate.arrived) = (openings + 1, 0);
            drop(gate);
            self.opened.notify();
        } else {
            self.opened.wait(seen);
        }
        self.opened.wait_for(|| match &*self.gate.lock() {
            Gate { stopped: true, .. } => Some(Err(Error::Cancelled)),
            gate => (gate.openings > openings).then(|| Ok(take(gate))),
        })
    }

    /// Ends every wait here, now and later, with [`Error::Cancelled`]. `halt` gets the present
    /// round's work, to end the waits within it.
    pub fn stop(&self, halt: impl FnOnce(&T)) {
        let mut gate = self.gate.lock();
        gate.stopped = true;
        if let Some(work) = &gate.work {
            halt(work);
        }
        drop(gate);
        self.opened.notify();
    }
}
