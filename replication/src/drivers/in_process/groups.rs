//! A graph under `passive`, with an operator for each of its groups.

use std::sync::Arc;

use inorder_stages::dataflow::cut::Slice;
use inorder_stages::dataflow::{Dataflow, Event, Output};
use inorder_stm::stream::{self, Sink, Source};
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
    let ports = dataflow.groups().iter().map(|group| match group.inputs() {
        [] => vec![Origin::Source(0)],
        groups => groups.iter().copied().map(Origin::Operator).collect(),
    });
    let wiring = (dataflow, ports.collect(), true);
    let jobs = (std::slice::from_ref(job), job);
    run_wired(wiring, jobs, state, (setup, faults), engine)
}

/// Runs a graph under passive replication with a source for each input, and the parameters of
/// `passive`. Each group takes its sources and the groups before it as they come, and logs that
/// order. So the outputs differ from run to run, and a recovery repeats those that were final.
///
/// The groups must form a tree. To have two edges race, put their union in the group that takes it.
///
/// ```
/// use inorder_replication::{on_engines, run_racing};
/// use inorder_stages::dataflow::Description;
/// use inorder_stm::{Executor, Setup, Speculative, params::Params, stream};
///
/// let graph = Description::new();
/// graph.input::<u8>("left").union("both", [graph.input("right")]).output("out");
/// let dataflow = graph.build()?;
/// let events = [[dataflow.input("left")?.event(1_u8)], [dataflow.input("right")?.event(2_u8)]];
/// let sources = [("left", stream::slice(&events[0])), ("right", stream::slice(&events[1]))];
/// let (setup, mut outputs) = (Setup::new(1, Params::new(on_engines([])[0].params())), Vec::new());
/// run_racing(&dataflow, sources, &mut outputs, std::sync::Arc::new(Speculative), &setup)?;
/// assert_eq!(outputs.len(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn run_racing<'n>(
    dataflow: &Dataflow,
    sources: impl IntoIterator<Item = (&'n str, impl Source<Event>)>,
    sink: impl Sink<Output>,
    engine: Arc<dyn Executor>,
    setup: &Setup,
) -> Result<Report, Error> {
    let job = |(name, source)| (name, Job::new(dataflow, source, Vec::new()));
    let (names, sources): (Vec<_>, Vec<_>) = sources.into_iter().map(job).unzip();
    let mut ports = Vec::new();
    for group in dataflow.groups() {
        let (groups, inputs) = group.feeders(dataflow.groups());
        let mut origins = Vec::from_iter(groups.into_iter().map(Origin::Operator));
        for input in inputs {
            let lacking = || Error::Unsupported(format!("input `{input}` has no source"));
            let source = names.iter().position(|name| *name == input);
            origins.push(Origin::Source(source.ok_or_else(lacking)?));
        }
        ports.push(origins);
    }
    // Each but the last feeds some group, so in a tree there are no more links than that.
    if ports.concat().len() != names.len() + ports.len() - 1 {
        let cause = "each source and each group must feed just one group";
        return Err(Error::Unsupported(cause.to_owned()));
    }
    let sink = Job::new(dataflow, stream::slice(&[]), sink);
    let (faults, state) = (Faults::new(&setup.params), &mut dataflow.schema().state());
    let wiring = (dataflow, ports, false);
    run_wired(wiring, (&sources, &sink), state, (setup, &faults), &engine)
}

fn run_wired(
    (dataflow, ports, lockstep): (&Dataflow, Vec<Vec<Origin>>, bool),
    (sources, job): (&[Job<'_>], &Job<'_>),
    state: &mut State,
    (setup, faults): (&Setup, &Faults),
    engine: &Arc<dyn Executor>,
) -> Result<Report, Error> {
    let initial = state.checkpoint()?;
    let logic = |(group, ports): (_, &Vec<_>)| {
        GroupLogic::new(dataflow, group, Some(&initial)).with_ports(ports.len())
    };
    let logics = Vec::from_iter(dataflow.groups().iter().zip(&ports).map(logic));
    let borrowed = Vec::from_iter(&logics);
    let members = Vec::from_iter(borrowed.iter().zip(ports).map(|(logic, inputs)| Member {
        logic,
        inputs,
        lockstep,
    }));
    let tap = |source| {
        tap_job(source, |events, last| GroupBatch {
            slice: Arc::new(match last {
                true => Slice::end(events.clock_ns),
                false => Slice::of_events(events.chunk.events::<Event>()),
            }),
            source: events,
        })
    };
    let outputs = |slice: &Slice| {
        let mut outputs = job.outputs();
        slice.outputs().for_each(|output| outputs.push(output));
        outputs
    };
    let gate = &mut |arrival: Arrival<'_, GroupBatch<Events<'_>>>| {
        match arrival {
            Arrival::Speculative(batch) => job.announce(&mut outputs(&batch.slice)),
            Arrival::Revoked(batch) => job.revoke(batch.slice.outputs().count()),
            Arrival::Final(GroupBatch { slice, source }) => {
                job.deliver(&source.chunk, &mut outputs(slice), slice.ending())?;
            }
        }
        Ok(())
    };
    let taps = sources.iter().map(tap).collect();
    let report = cluster::run(taps, &members, gate, (setup, faults), engine)?;
    for logic in &logics {
        let last_state = logic.take_last_state();
        let mut last_state = last_state.expect("the end of the stream passed every group");
        (logic.group.tables()).for_each(|tables| state.swap_tables(&mut last_state, tables));
    }
    Ok(report)
}
