//! An operator as a plain loop over each parcel, on whichever thread brings it.

use inorder_stm::drive::Worker;
use inorder_stm::stream::{Emitted, Pull, Request, Source, for_each};
use inorder_stm::{BoxError, Error, Job, Operator, Report, State};

use super::Events;
use crate::graph::parcel::Parcel;

pub(super) struct InLine<T> {
    node: u64,
    worker: Worker,
    /// The latest events, kept since the end-of-stream call takes its clock from them.
    latest: Events<Vec<T>>,
}

struct Lend<'e, T>(&'e Events<Vec<T>>);

impl<'e, T: Send + Sync> Source<T> for Lend<'e, T> {
    type Batch = Events<&'e [T]>;

    fn pull(&mut self, batch: &mut Self::Batch, _: Request) -> Result<Pull, BoxError> {
        (batch.values, batch.first, batch.clock_ns) =
            (&self.0.values, self.0.first, self.0.clock_ns);
        Ok(Pull::Ready)
    }
}

impl<T: Send + Sync> InLine<T> {
    pub fn new(node: u64) -> Self {
        Self {
            node,
            worker: Worker::default(),
            latest: Events::default(),
        }
    }

    pub fn report(&self) -> Report {
        self.worker.report.clone()
    }

    pub fn run<O: Operator<Event = T>>(
        &mut self,
        operator: &O,
        state: &mut State,
        parcel: Parcel<T>,
    ) -> Result<Parcel<O::Output>, Error> {
        let Parcel {
            label,
            origins,
            values,
        } = parcel;
        let (mut emitted, count) = (Parcel::new(label, 0), values.len());
        if count > 0 {
            self.latest.first += self.latest.values.len() as u64;
            (self.latest.values, self.latest.clock_ns) = (values, label.clock_ns);
        } else if !label.last {
            return Ok(emitted);
        }
        let first = self.latest.first;
        let sink = for_each(|output: Emitted<O::Output>| {
            let origin = origins.get((output.event - first) as usize);
            emitted.push(origin.copied().unwrap_or(u64::MAX), output.value);
            Ok(())
        });
        let job = Job::new(operator, Lend(&self.latest), sink).with_seed(0, self.node);
        let (mut chunk, mut outputs) = (job.chunk(), job.outputs());
        chunk.fill(usize::MAX);
        let ran = chunk.run(0..count, state, &mut self.worker, &mut outputs);
        job.deliver(&chunk, &mut outputs, ran)?;
        if label.last {
            job.finish(state)?;
        }
        drop(chunk);
        drop(job);
        Ok(emitted)
    }
}
