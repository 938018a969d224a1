//! Puts finished chunks back in order, without making a fast worker wait for a slow one.

use std::collections::BTreeMap;

use inorder_stm::drive::{Chunk, Outputs};
use inorder_stm::runtime::{Lock, Signal};
use inorder_stm::{Error, Job};

pub(crate) struct Batch<'j> {
    pub(crate) chunk: Chunk<'j>,
    pub(crate) outputs: Outputs,
}

pub(crate) struct Outbox<'j, 'a> {
    job: &'j Job<'a>,
    /// How far ahead of the next delivery a batch may be left.
    reach: u64,
    backlog: Lock<Backlog<'j>>,
    moved_on: Signal,
}

#[derive(Default)]
struct Backlog<'j> {
    next: u64,
    waiting: BTreeMap<u64, (Batch<'j>, Result<(), Error>)>,
    spare: Vec<Batch<'j>>,
    closed: bool,
}

impl<'j, 'a> Outbox<'j, 'a> {
    pub(crate) fn new(job: &'j Job<'a>, threads: usize) -> Self {
        Self {
            job,
            reach: 8 * threads as u64,
            backlog: Lock::default(),
            moved_on: Signal::default(),
        }
    }

    pub(crate) fn empty_batch(&self) -> Batch<'j> {
        Batch {
            chunk: self.job.chunk(),
            outputs: self.job.outputs(),
        }
    }

    /// Delivers the batch now, or leaves it for whoever finishes the one before. Returns an empty
    /// batch.
    pub(crate) fn send(
        &self,
        mut batch: Batch<'j>,
        ran: Result<(), Error>,
    ) -> Result<Batch<'j>, Error> {
        self.job.encode(&mut batch.outputs);
        let ticket = batch.chunk.ticket();
        let mut backlog = self.moved_on.wait_for(|| {
            Some(self.backlog.lock())
                .filter(|backlog| backlog.closed || ticket < backlog.next + self.reach)
        });
        if backlog.closed {
            return Err(Error::Cancelled);
        }
        if ticket != backlog.next {
            backlog.waiting.insert(ticket, (batch, ran));
            return Ok(backlog.spare.pop().unwrap_or_else(|| self.empty_batch()));
        }
        self.job.deliver(&batch.chunk, &mut batch.outputs, ran)?;
        let backlog = &mut *backlog;
        backlog.next += 1;
        while let Some((mut later, ran)) = backlog.waiting.remove(&backlog.next) {
            self.job.deliver(&later.chunk, &mut later.outputs, ran)?;
            backlog.spare.push(later);
            backlog.next += 1;
        }
        self.moved_on.notify();
        Ok(batch)
    }

    pub(crate) fn close(&self) {
        self.backlog.lock().closed = true;
        self.moved_on.notify();
    }
}
