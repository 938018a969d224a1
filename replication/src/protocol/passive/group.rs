//! Passive replication of a [`Dataflow`]: each of its groups is one operator.

use std::sync::Arc;

use inorder_stages::dataflow::Dataflow;
use inorder_stages::dataflow::cut::{self, Entry, Group, Slice};
use inorder_stm::drive::{Chunk, Outputs};
use inorder_stm::runtime::Lock;
use inorder_stm::{Error, Job, Schema, State};

use super::fed_job::{FedJob, index_of};
use super::primary::Logic;
use super::records::{Decision, Taken};
use crate::protocol::link::Mark;

/// What a group made of one batch. `S` is what the sink needs of the source's batch.
#[derive(Clone)]
pub(crate) struct GroupBatch<S> {
    pub slice: Arc<Slice>,
    pub source: S,
}

pub(crate) struct GroupLogic<'d> {
    pub group: &'d Group,
    schema: &'d Schema,
    /// A checkpoint of the state before the first event, unless that is a fresh one.
    initial: Option<&'d [u8]>,
    fed: FedJob<'d, cut::Arrival, Entry>,
    last_state: Lock<Option<State>>,
    ports: u64,
}

impl<'d> GroupLogic<'d> {
    pub fn new(dataflow: &'d Dataflow, group: &'d Group, initial: Option<&'d [u8]>) -> Self {
        Self {
            group,
            schema: dataflow.schema(),
            initial,
            fed: FedJob::new(group),
            last_state: Lock::new(None),
            ports: 1,
        }
    }

    /// For a group that takes one port's batch at a time, so that no two batches share a number.
    pub fn with_ports(mut self, ports: usize) -> Self {
        self.ports = ports as u64;
        self
    }

    fn arrivals(&self, decision: &Decision, slices: &[&Slice]) -> Vec<cut::Arrival> {
        (self.group).arrivals(slices, decision.clock_ns, decision.mark == Mark::End)
    }

    /// Its state once the end of the stream has passed.
    pub fn take_last_state(&self) -> Option<State> {
        self.last_state.lock().take()
    }
}

fn slices<S>(inputs: &[GroupBatch<S>]) -> Vec<&Slice> {
    inputs.iter().map(|input| &*input.slice).collect()
}

impl<'j, S: Clone> Logic<'j, GroupBatch<S>> for &'j GroupLogic<'_> {
    fn job(&self) -> &'j Job<'j> {
        &self.fed.job
    }

    fn state(&self, checkpoint: Option<&[u8]>) -> Result<State, Error> {
        match checkpoint.or(self.initial) {
            Some(bytes) => self.schema.restore(bytes),
            None => Ok(self.schema.state()),
        }
    }

    fn events(&self, decision: &Decision, inputs: &[GroupBatch<S>]) -> Arc<Chunk<'j>> {
        let arrivals = self.arrivals(decision, &slices(inputs));
        let Taken { port, position, .. } = decision.inputs[0];
        let batch = position * self.ports + port as u64;
        self.fed.chunk(arrivals.into(), batch, decision.clock_ns)
    }

    fn output(
        &self,
        decision: &Decision,
        inputs: &[GroupBatch<S>],
        outputs: Outputs,
        ran: Result<(), Error>,
    ) -> Result<GroupBatch<S>, Error> {
        let slices = slices(inputs);
        let entries = self.fed.values(outputs)?;
        let slice = match ran {
            Ok(()) => Slice::made_of(&slices, entries, None),
            Err(Error::Panic { event, message }) => {
                let arrivals = self.arrivals(decision, &slices);
                let panic = (&arrivals[index_of(event)], message);
                Slice::made_of(&slices, entries, Some(panic))
            }
            Err(error) => return Err(error),
        };
        Ok(GroupBatch {
            slice: Arc::new(slice),
            source: inputs[0].source.clone(),
        })
    }

    /// The end of the stream was the last batch's one event, so only the state is left to keep.
    fn finish(
        &self,
        _: &Decision,
        last: GroupBatch<S>,
        state: &mut State,
    ) -> Result<GroupBatch<S>, Error> {
        *self.last_state.lock() = Some(std::mem::replace(state, Schema::new().state()));
        Ok(last)
    }
}
