//! An operator on an executor, which pulls from the node's queue in chunks of its own choosing.

use std::collections::VecDeque;

use inorder_stm::runtime::{Lock, now};
use inorder_stm::stream::{Delivery, MAX_WAIT, Pull, Request, Sink, Source, compared};
use inorder_stm::{BoxError, Error, Job, Operator, Report};

use super::Events;
use crate::graph::parcel::{Done, Parcel, Port};
use crate::stage::{Queue, Reason, Worker};

pub(super) fn run<O: Operator<Event: 'static>>(
    operator: &O,
    queue: &Queue<Parcel<O::Event>>,
    outlet: &Port<'_, O::Output>,
    cx: &Worker<'_>,
    execute: impl FnOnce(Job<'_>) -> Result<Report, Error>,
) -> Result<Report, Error> {
    let emit = |parcel| outlet.push(parcel, cx);
    let packer = Lock::new(Packer {
        open: VecDeque::new(),
        delivered: 0,
        emit: &emit,
    });
    let unpacker = Unpacker {
        queue,
        packer: &packer,
        events: VecDeque::new(),
        received: 0,
        ended: false,
    };
    let sink = PackerSink(&packer);
    let report = execute(match outlet.witness.get() {
        Some(&witness) => Job::new(operator, unpacker, compared(sink, witness)),
        None => Job::new(operator, unpacker, sink),
    })?;
    let rest = packer.into_inner().open;
    (rest.into_iter().try_for_each(|open| emit(open.outputs))).map_err(Error::Sink)?;
    Ok(report)
}

/// Gathers outputs into one parcel for each that came in.
struct Packer<'p, U> {
    open: VecDeque<Open<U>>,
    delivered: u64,
    emit: &'p (dyn Fn(Parcel<U>) -> Done + Sync),
}

struct Open<U> {
    /// The number of the parcel's first event, and the origin of each.
    first: u64,
    origins: Vec<u64>,
    outputs: Parcel<U>,
}

impl<U> Open<U> {
    fn end(&self) -> u64 {
        self.first + self.origins.len() as u64
    }
}

impl<U> Packer<'_, U> {
    /// The last parcel stays open for the end-of-stream call.
    fn flush(&mut self) -> Done {
        let delivered = self.delivered;
        let complete = |open: &mut Open<U>| open.end() <= delivered && !open.outputs.label.last;
        while let Some(open) = self.open.pop_front_if(complete) {
            (self.emit)(open.outputs)?;
        }
        Ok(())
    }
}

struct PackerSink<'s, 'p, U>(&'s Lock<Packer<'p, U>>);

impl<U: Send> Sink<U> for PackerSink<'_, '_, U> {
    fn deliver(&mut self, delivery: Delivery<'_, U>) -> Result<(), BoxError> {
        let mut packer = self.0.lock();
        for output in delivery.outputs {
            // An executor that loses order may be late for a parcel; then the oldest one serves.
            let last = packer
                .open
                .len()
                .checked_sub(1)
                .ok_or("an output of no event")?;
            let index = packer
                .open
                .partition_point(|open| open.end() <= output.event);
            let open = &mut packer.open[index.min(last)];
            let origin = open
                .origins
                .get(output.event.saturating_sub(open.first) as usize);
            (open.outputs).push(origin.copied().unwrap_or(u64::MAX), output.value);
        }
        packer.delivered += delivery.events as u64;
        packer.flush()
    }
}

struct Unpacker<'s, 'p, T, U> {
    queue: &'s Queue<Parcel<T>>,
    packer: &'s Lock<Packer<'p, U>>,
    /// Received and not yet pulled, each with its clock.
    events: VecDeque<(T, u64)>,
    received: u64,
    ended: bool,
}

impl<T: Send + Sync + 'static, U: Send> Source<T> for Unpacker<'_, '_, T, U> {
    type Batch = Events<Vec<T>>;

    fn pull(&mut self, batch: &mut Self::Batch, request: Request) -> Result<Pull, BoxError> {
        /// The most parcels for one pull, so that empty ones cannot keep it going.
        const PARCELS: usize = 64;
        let mut parcels = Vec::new();
        for round in 0..PARCELS {
            if self.ended || self.events.len() >= request.max {
                break;
            }
            let waits = round == 0 && self.events.is_empty();
            let deadline_ns = if waits {
                now() + MAX_WAIT.as_nanos() as u64
            } else {
                0
            };
            if !self.queue.recv_into(&mut parcels, 1, deadline_ns) {
                return Err(Reason::Closed.into());
            }
            let Some(Parcel {
                label,
                origins,
                values,
            }) = parcels.pop()
            else {
                break;
            };
            let first = self.received;
            (self.received, self.ended) = (first + values.len() as u64, label.last);
            (self.events).extend(values.into_iter().map(|value| (value, label.clock_ns)));
            let mut packer = self.packer.lock();
            packer.open.push_back(Open {
                first,
                origins,
                outputs: Parcel::new(label, 0),
            });
            packer.flush()?;
        }
        let count = request.max.min(self.events.len());
        batch.first = self.received - self.events.len() as u64;
        batch.values.clear();
        batch.clocks_ns.clear();
        for (value, clock_ns) in self.events.drain(..count) {
            batch.values.push(value);
            batch.clocks_ns.push(clock_ns);
        }
        Ok(match count {
            0 if self.ended => Pull::End,
            0 => Pull::Idle,
            _ => Pull::Ready,
        })
    }
}
