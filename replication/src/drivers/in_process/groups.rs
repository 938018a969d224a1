//! A graph under `passive`, with an operator for each of its groups.

use std::sync::Arc;

use inorder_stages::dataflow::cut::Slice;
use inorder_stages::dataflow::{Dataflow, Event};
use inorder_stm::{Error, Executor, Job, Report, Setup, State};

use super::cluster::{self, Arrival, Member, Origin};
use super::faults::Faults;
use super::upstream::tap_job;
use crate::protocol::batch::Events;
use crate::protocol::passive::group::{GroupBatch, GroupLogic};

pub(super) fn run(
    dataflow: &Dataflow,
    job: &Job<'_>,
    state: &mut State,
    (setup, faults): (&Setup, &Faults),
    engine: &Arc<dyn Executor>,
) -> Result<Report, Error> {
    let initial = state.checkpoint()?;
    let logic = |group| GroupLogic::new(dataflow, group, Some(&initial));
    let logics = Vec::from_iter(dataflow.groups().iter().map(logic));
    let borrowed = Vec::from_iter(&logics);
    let members = Vec::from_iter(borrowed.iter().map(|logic| Member {
        logic,
        inputs: match logic.group.inputs() {
            [] => vec![Origin::Source(0)],
            groups => groups.iter().copied().map(Origin::Operator).collect(),
        },
        lockstep: true,
    }));
    let tap = tap_job(job, |events, last| GroupBatch {
        slice: Arc::new(match last {
            true => Slice::end(events.clock_ns),
            false => Slice::of_events(events.chunk.events::<Event>()),
        }),
        source: events,
    });
    let outputs = |slice: &Slice| {
        let mut outputs = job.outputs();
        slice.outputs().for_each(|output| outputs.push(output));
        outputs
    };
    let gate = &mut |arrival: Arrival<'_, GroupBatch<Events<'_>>>| {
        match arrival {
            Arrival::Speculative(batch) => job.announce(&mut outputs(&batch.slice)),
            Arrival::Revoked(batch) => job.revoke(batch.slice.outputs().len()),
            Arrival::Final(GroupBatch { slice, source }) => {
                job.deliver(&source.chunk, &mut outputs(slice), slice.ending())?;
            }
        }
        Ok(())
    };
    let report = cluster::run(vec![tap], &members, gate, (setup, faults), engine)?;
    for logic in &logics {
        let last_state = logic.take_last_state();
        let mut last_state = last_state.expect("the end of the stream passed every group");
        (logic.group.tables()).for_each(|tables| state.swap_tables(&mut last_state, tables));
    }
    Ok(report)
}
