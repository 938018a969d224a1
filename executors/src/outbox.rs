//! Puts finished chunks back in order, without making a fast worker wait for a slow one.

use std::collections::BTreeMap;

use inorder_stm::drive::{Chunk, Outputs};
use inorder_stm::runtime::{Lock, Signal};
use inorder_stm::{Error, Job};

pub(crate) struct Parcel<'j> {
    pub(crate) chunk: Chunk<'j>,
    pub(crate) outputs: Outputs,
}

pub(crate) struct Outbox<'j, 'a> {
    job: &'j Job<'a>,
    /// How far ahead of the next delivery a parcel may be left.
    reach: u64,
    shelf: Lock<Shelf<'j>>,
    moved_on: Signal,
}

#[derive(Default)]
struct Shelf<'j> {
    next: u64,
    waiting: BTreeMap<u64, (Parcel<'j>, Result<(), Error>)>,
    spare: Vec<Parcel<'j>>,
    closed: bool,
}

impl<'j, 'a> Outbox<'j, 'a> {
    pub(crate) fn new(job: &'j Job<'a>, threads: usize) -> Self {
        Self {
            job,
            reach: 8 * threads as u64,
            shelf: Lock::default(),
            moved_on: Signal::default(),
        }
    }

    pub(crate) fn new_parcel(&self) -> Parcel<'j> {
        Parcel {
            chunk: self.job.chunk(),
            outputs: self.job.outputs(),
        }
    }

    /// Delivers the parcel now, or leaves it for whoever finishes the one before. Returns an empty
    /// parcel.
    pub(crate) fn send(
        &self,
        mut parcel: Parcel<'j>,
        ran: Result<(), Error>,
    ) -> Result<Parcel<'j>, Error> {
        self.job.encode(&mut parcel.outputs);
        let ticket = parcel.chunk.ticket();
        let mut shelf = self.moved_on.wait_for(|| {
            Some(self.shelf.lock()).filter(|shelf| shelf.closed || ticket < shelf.next + self.reach)
        });
        if shelf.closed {
            return Err(Error::Cancelled);
        }
        if ticket != shelf.next {
            shelf.waiting.insert(ticket, (parcel, ran));
            return Ok(shelf.spare.pop().unwrap_or_else(|| self.new_parcel()));
        }
        self.job.deliver(&parcel.chunk, &mut parcel.outputs, ran)?;
        let shelf = &mut *shelf;
        shelf.next += 1;
        while let Some((mut later, ran)) = shelf.waiting.remove(&shelf.next) {
            self.job.deliver(&later.chunk, &mut later.outputs, ran)?;
            shelf.spare.push(later);
            shelf.next += 1;
        }
        self.moved_on.notify();
        Ok(parcel)
    }

    pub(crate) fn close(&self) {
        self.shelf.lock().closed = true;
        self.moved_on.notify();
    }
}
