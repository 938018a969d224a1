//! Which input event was the last to contribute to each output, for event-time latency.
//!
//! It is worked out in a run of its own, beside the state, so that a timed run pays nothing for it.

use std::collections::{BTreeMap, HashMap};

use inorder_stm::drive::Subtransactions;
use inorder_stm::runtime::Lock;
use inorder_stm::stream::{self, Stamp};
use inorder_stm::{Context, Error, Job, Operator, Reject};

use super::evaluate::{Taken, Task};
use super::folded::{Dataflow, Event};
use super::value::Column;
use crate::graph::time::{Run, Side, Timely};

/// For each node, key and time, the last event behind a value that the node has taken.
#[derive(Default)]
pub(super) struct Causes(HashMap<(usize, u64), BTreeMap<i64, u32>>);

impl Causes {
    /// Corrects the causes of what a node has just emitted, which are those of its steps' values.
    pub fn trace<N: Timely>(&mut self, node: &N, task: &Task<'_>, out: &mut Column) {
        for Taken {
            port,
            places,
            origin,
            ..
        } in task.steps(false)
        {
            let values = match port {
                0 => Side::Left(&task.input(port).values()[places]),
                _ => Side::Right(&task.input(port).values()[places]),
            };
            for (key, time) in values.each().filter_map(|value| node.filed_under(value)) {
                let last = self
                    .0
                    .entry((task.node, key))
                    .or_default()
                    .entry(time)
                    .or_default();
                *last = origin.cause.max(*last);
            }
        }
        let mut runs = Vec::from_iter(out.singly());
        for (output, Run { origin, .. }) in out.values().iter().zip(&mut runs) {
            let parts = node.made_of(output).into_iter().flatten();
            let causes =
                parts.filter_map(|(key, times)| Some(self.0.get(&(task.node, key))?.range(times)));
            origin.cause =
                (causes.flatten().map(|(_, cause)| *cause).max()).unwrap_or(origin.cause);
        }
        out.runs = runs;
    }
}

/// It runs sequentially, so its causes may lie outside the state.
struct Tracer<'d> {
    dataflow: &'d Dataflow,
    clocks_ns: &'d [u64],
    causes: Lock<Causes>,
}

impl Operator for Tracer<'_> {
    type Event = Event;
    type Output = usize;

    fn process(&self, event: &Event, cx: &mut impl Context<usize>) -> Result<(), Reject> {
        let (topology, number) = (&*self.dataflow.topology, cx.event());
        topology.with_sheet(|sheet| {
            event.enter(sheet, Stamp::new(number, self.clocks_ns[number as usize]));
            sheet.columns[event.node].runs[0].origin.cause = number as u32;
            Subtransactions::scope(cx, |scope| {
                for node in (0..topology.nodes.len())
                    .filter(|&node| topology.nodes[node].role.step().is_some())
                {
                    topology.evaluate(&[node], sheet, scope);
                    let (task, out) = sheet.task(topology, node);
                    task.step().trace(&task, out, &mut self.causes.lock());
                }
            });
            let runs =
                (self.dataflow.outputs.iter()).flat_map(|&node| sheet.columns[node].singly());
            runs.for_each(|run| cx.emit(run.origin.cause as usize));
        });
        Ok(())
    }
}

impl Dataflow {
    /// For each output of these events, the place among them of the last that contributed to it: for
    /// a window's result its key's last value there, and not the event that closed it. The events are
    /// numbered from 0 and have these clocks. What the end of the stream gives is left out.
    pub fn causes(&self, events: &[Event], clocks_ns: &[u64]) -> Result<Vec<usize>, Error> {
        let tracer = Tracer {
            dataflow: self,
            clocks_ns,
            causes: Lock::default(),
        };
        let mut causes = Vec::new();
        Job::new(&tracer, stream::slice(events), &mut causes).run(&mut self.schema().state())?;
        Ok(causes.into_iter().map(|cause| cause.value).collect())
    }
}
