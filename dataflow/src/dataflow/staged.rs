//! A described graph on stages: each of its nodes becomes a node of a [`Graph`].

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};

use inorder_stm::drive::{Chunk, Outputs, Subtransactions};
use inorder_stm::runtime::{Lock, MAX_THREADS};
use inorder_stm::stream::{Emitted, Pull, Request, Stamp};
use inorder_stm::{Context, Error, Job, Operator, Reject, Report, State};

use super::error::GraphError;
use super::evaluate::{Pass, Topology};
use super::folded::{Dataflow, Event, Output};
use super::value::Item;
use super::vertex::Role;
use crate::graph::{Graph, GraphRun, Node, Placement, Stream};
use crate::stage::StageError;

/// Events in a parcel.
const PARCEL: usize = 256;

/// Runs a job of a [`Dataflow`] with each node as a stage, placed as a [`Node`] says. By default a
/// stateful node is a stage on a shared pool, and a stateless one is fused.
///
/// ```
/// use inorder_stages::dataflow::{Description, Staging};
/// use inorder_stages::graph::Node;
/// use inorder_stm::{Job, stream};
///
/// let graph = Description::new();
/// graph.input::<u64>("numbers").map("square", |number| number * number).output("squares");
/// let dataflow = graph.build()?;
///
/// let events = [dataflow.input::<u64>("numbers")?.event(7)];
/// let mut outputs = Vec::new();
/// Staging::new(&dataflow, 2)
///     .place(Node::named("square").threads(2))?
///     .run(&Job::new(&dataflow, stream::slice(&events), &mut outputs), &mut dataflow.schema().state())?;
/// assert_eq!(outputs[0].value.get::<u64>(), Some(&49));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Staging<'a> {
    dataflow: &'a Dataflow,
    threads: usize,
    placements: Vec<Option<Node<'a>>>,
}

/// An item, with what its next node must know of it.
#[derive(Clone)]
struct Message {
    stamp: Stamp,
    port: usize,
    item: Item,
}

impl<'a> Staging<'a> {
    /// With a shared pool of this many threads.
    pub fn new(dataflow: &'a Dataflow, threads: usize) -> Self {
        Self {
            dataflow,
            threads,
            placements: dataflow.topology.nodes.iter().map(|_| None).collect(),
        }
    }

    /// Places the node that `node` [names](Node::named).
    pub fn place(mut self, node: Node<'a>) -> Result<Self, GraphError> {
        let name = node.name.clone().unwrap_or_default();
        let id = self.dataflow.node(&name)?;
        let threads = match &node.placement {
            Placement::Threads(threads, _) => *threads,
            Placement::Executor(_, setup) => setup.threads,
            Placement::Shared | Placement::Fused => 1,
        };
        let cause = match (&self.dataflow.topology.nodes[id].role, &node.placement) {
            _ if self.placements[id].is_some() => "it is placed twice".to_owned(),
            _ if node.capacity == Some(0) => "its queue needs room for a parcel".to_owned(),
            _ if !(1..=MAX_THREADS).contains(&threads) => {
                format!("it takes 1 to {MAX_THREADS} threads, not {threads}")
            }
            (Role::Input | Role::Output, _) => "an input or an output is no stage".to_owned(),
            (Role::Stateless(_), Placement::Executor(..)) => {
                "it has no state, so it takes no executor".to_owned()
            }
            (_, Placement::Executor(executor, _)) if !executor.preserves_order() => {
                format!("{} does not keep order", executor.name())
            }
            _ => {
                self.placements[id] = Some(node);
                return Ok(self);
            }
        };
        Err(GraphError::invalid(&name, cause))
    }

    /// Runs the job to its end, as an executor would, and adds up the reports of its nodes.
    pub fn run(self, job: &Job<'_>, state: &mut State) -> Result<Report, Error> {
        let mut total = Report::default();
        let operators = self.run_observed(job, state)?.operators;
        (operators.into_iter()).for_each(|(_, report)| total.merge(report));
        Ok(total)
    }

    /// Like [`Staging::run`], and returns what each stage did.
    pub fn run_observed(self, job: &Job<'_>, state: &mut State) -> Result<GraphRun, Error> {
        let topology = &*self.dataflow.topology;
        if !(job.operator::<Dataflow>()).is_some_and(|own| std::ptr::eq(&*own.topology, topology)) {
            return Err(Error::Unsupported("the job is not this graph's".to_owned()));
        }
        let is_stateful = |&node: &usize| matches!(topology.nodes[node].role, Role::Stateful(_));
        let stateful = Vec::from_iter((0..topology.nodes.len()).filter(is_stateful));
        let mut states = Vec::from_iter(stateful.iter().map(|_| topology.schema.state()));
        let mut exchange = |states: &mut [State]| {
            for (&node, own) in stateful.iter().zip(states) {
                own.swap_tables(state, topology.nodes[node].tables.clone());
            }
        };
        exchange(&mut states);
        let ends = Ends::new(job);
        let graph = Graph::with_threads(self.threads);
        let events = graph.feed("source", |events| Ok(ends.admit(events)));
        wire(
            topology,
            events,
            self.placements,
            &mut states,
            &ends.clock_ns,
        )
        .tap(|message| ends.gather(message))
        .progress(|admitted| ends.deliver_through(admitted))
        .for_each(drop);
        let ran = graph.run();
        exchange(&mut states);
        ends.finish(ran)
    }
}

/// Adds every node of the topology, and returns the union of its outputs.
fn wire<'g, 'a, 'p: 'a>(
    topology: &'a Topology,
    events: Stream<'g, 'a, Message>,
    placements: Vec<Option<Node<'p>>>,
    states: &'a mut [State],
    clock_ns: &'a AtomicU64,
) -> Stream<'g, 'a, Message> {
    let nodes = &topology.nodes;
    let copies = |mut stream: Stream<'g, 'a, Message>, count: usize| {
        let mut copies = Vec::new();
        for _ in 1..count {
            let (copy, rest) = stream.fork();
            copies.push(copy);
            stream = rest;
        }
        copies.push(stream);
        copies
    };
    let union = |first: Stream<'g, 'a, Message>, second| first.fused().union(second);
    let inputs = nodes.iter().filter(|node| matches!(node.role, Role::Input));
    let mut sources = copies(events, inputs.count());
    let mut states = states.iter_mut();
    let mut untaken: Vec<Vec<Stream<'g, 'a, Message>>> = Vec::new();
    let mut outputs = Vec::new();
    for (node, (vertex, placement)) in nodes.iter().zip(placements).enumerate() {
        let ports = vertex.inputs.iter().enumerate().map(|(port, &from)| {
            let stream = untaken[from].pop().expect("there is a copy for each port");
            stream
                .fused()
                .map(move |message| Message { port, ..message })
        });
        let named = Node::named(&vertex.name);
        let placement: Option<Node<'a>> = placement;
        let stream = match (ports.reduce(union), &vertex.role) {
            (None, _) => (sources
                .pop()
                .expect("there is a copy for each input")
                .fused())
            .filter(move |message| message.item.node == node),
            (Some(taken), Role::Stateful(_)) => {
                let stage = StatefulStage {
                    topology,
                    node,
                    clock_ns,
                };
                let state = states.next().expect("there is one for each stateful node");
                taken
                    .on(placement.unwrap_or(named))
                    .operator(stage, state)
                    .compared(|carried, bytes| {
                        // A value that cannot be serialised fails wherever it must be stored.
                        _ = carried.item.value.encode(bytes)
                    })
            }
            (Some(taken), _) => (taken.on(placement.unwrap_or(named.fused())))
                .flat_map(move |message| message.step(topology, node, None)),
        };
        let takers = nodes.iter().flat_map(|other| &other.inputs);
        let takers = takers.filter(|&&input| input == node).count();
        let is_output = matches!(vertex.role, Role::Output);
        let mut streams = copies(stream, takers + usize::from(is_output));
        outputs.extend(streams.pop_if(|_| is_output));
        untaken.push(streams);
    }
    outputs.into_iter().reduce(union).expect("it has an output")
}

impl Message {
    fn step(
        &self,
        topology: &Topology,
        node: usize,
        scope: Option<&mut Subtransactions<'_>>,
    ) -> Vec<Self> {
        let mut emitted = Vec::new();
        let input = Some((self.port, &self.item));
        topology.step(node, scope, Pass::of(self.stamp), input, &mut emitted);
        Self::all(self.stamp, emitted)
    }

    fn all(stamp: Stamp, items: Vec<Item>) -> Vec<Self> {
        let message = |item| Self {
            stamp,
            port: 0,
            item,
        };
        items.into_iter().map(message).collect()
    }
}

struct StatefulStage<'a> {
    topology: &'a Topology,
    node: usize,
    clock_ns: &'a AtomicU64,
}

impl Operator for StatefulStage<'_> {
    type Event = Message;
    type Output = Message;

    fn process(&self, message: &Message, cx: &mut impl Context<Message>) -> Result<(), Reject> {
        let outputs = Subtransactions::scope(cx, |scope| {
            message.step(self.topology, self.node, Some(scope))
        });
        outputs.into_iter().for_each(|output| cx.emit(output));
        Ok(())
    }

    fn finish(&self, cx: &mut impl Context<Message>) -> Result<(), Reject> {
        let pass = Pass::end(self.clock_ns.load(Ordering::Relaxed));
        let emitted = Subtransactions::scope(cx, |scope| {
            (self.topology).evaluate([self.node].into_iter(), scope, pass, &[])
        });
        (Message::all(pass.stamp, emitted).into_iter()).for_each(|output| cx.emit(output));
        Ok(())
    }
}

/// The job's source and sink, as the two ends of the graph.
struct Ends<'j> {
    job: &'j Job<'j>,
    /// The latest of any event. Relaxed: the queues order its last change before the end's parcel.
    clock_ns: AtomicU64,
    /// Admitted and not yet delivered. The graph's queues bound them.
    chunks: Lock<VecDeque<Chunk<'j>>>,
    sink: Lock<Gathered>,
}

struct Gathered {
    /// Of the parcel that has just come through.
    outputs: Outputs,
    at_end: Outputs,
    delivered: u64,
    result: Result<(), Error>,
}

impl<'j> Ends<'j> {
    fn new(job: &'j Job<'j>) -> Self {
        Self {
            job,
            clock_ns: AtomicU64::new(0),
            chunks: Lock::default(),
            sink: Lock::new(Gathered {
                outputs: job.outputs(),
                at_end: job.outputs(),
                delivered: 0,
                result: Ok(()),
            }),
        }
    }

    /// One chunk becomes one parcel. Returns whether more may come.
    fn admit(&self, events: &mut Vec<Message>) -> bool {
        let mut chunk = self.job.chunk();
        let pull = chunk.pull(Request::up_to(PARCEL));
        if pull == Pull::Ready {
            chunk.decode();
            (self.clock_ns).fetch_max(chunk.latest_clock_ns(), Ordering::Relaxed);
            events.extend(chunk.events::<Event>().map(|(event, stamp)| Message {
                stamp,
                port: 0,
                item: event.0.clone(),
            }));
            self.chunks.lock().push_back(chunk);
        }
        pull != Pull::End
    }

    fn gather(&self, message: &Message) {
        let mut sink = self.sink.lock();
        let output = Emitted::new(message.stamp.event, Output::new(message.item.clone()));
        match output.event {
            u64::MAX => sink.at_end.push(output),
            _ => sink.outputs.push(output),
        }
    }

    fn deliver_through(&self, admitted: u64) {
        let sink = &mut *self.sink.lock();
        loop {
            let is_through =
                |chunk: &mut Chunk<'_>| sink.delivered + chunk.len() as u64 <= admitted;
            let Some(chunk) = self.chunks.lock().pop_front_if(is_through) else {
                return;
            };
            sink.delivered += chunk.len() as u64;
            let mut none = self.job.outputs();
            let outputs = if chunk.is_empty() {
                &mut none
            } else {
                &mut sink.outputs
            };
            // A failure cancels the job, which ends the source and so the graph.
            let delivered = self.job.deliver(&chunk, outputs, Ok(()));
            sink.result = std::mem::replace(&mut sink.result, Ok(())).and(delivered);
        }
    }

    fn finish(self, ran: Result<GraphRun, StageError>) -> Result<GraphRun, Error> {
        let mut sink = self.sink.into_inner();
        sink.result?;
        let run = ran.map_err(|error| match &error {
            StageError::Setup(_) => Error::Unsupported(error.to_string()),
            StageError::Failed { stage, cause } => match cause.downcast_ref() {
                Some(Error::Unsupported(reason)) => {
                    Error::Unsupported(format!("node `{stage}`: {reason}"))
                }
                _ => Error::Worker(error.to_string()),
            },
            StageError::Panic { .. } => Error::Worker(error.to_string()),
        })?;
        (self.job).deliver(&self.job.chunk(), &mut sink.at_end, Ok(()))?;
        Ok(run)
    }
}
