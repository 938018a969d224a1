//! A graph on stages. A *parcel* is a sheet of events, which visits the nodes in their order and
//! gains a column at each. So branches need no copies and no pairing, and nothing can overtake.

mod driven;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use inorder_stm::drive::{AtOnce, Chunk};
use inorder_stm::runtime::{Lock, MAX_THREADS, Signal, is_simulated, now};
use inorder_stm::stream::{self, Emitted, MAX_WAIT, Pull, Request, Stamp};
use inorder_stm::{
    BoxError, Context, Engine, Error, Job, Operator, Reject, Report, Schema, State, WorkerLimit,
};

use super::cut::Group;
use super::error::GraphError;
use super::evaluate::{Row, Sheet, Task, Topology};
use super::folded::{Dataflow, Event};
use super::value::Column;
use super::vertex::Role;
use crate::graph::time::erased;
use crate::graph::{Node, Placement};
use crate::stage::{Queue, Reason, StageError, StageHistory, Stages, Worker};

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
    sample_period: Option<Duration>,
}

/// What a graph did on stages.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GraphRun {
    /// One for each node with a queue, in the graph's order and counted in input events. Its batches
    /// and latencies are of parcels.
    pub stages: Vec<StageHistory>,
    /// The name and report of each node but the inputs and outputs, in the graph's order. Each has
    /// the counters `taken` and `emitted`, and a window or a join has `late`.
    pub operators: Vec<(String, Report)>,
}

struct Parcel {
    ticket: u64,
    sheet: Sheet,
    is_last: bool,
    /// A panic travels behind the rows before it, so that their outputs reach the sink.
    failure: Option<Error>,
}

impl Parcel {
    fn fail(&mut self, row: usize, node: &str, message: &str) {
        self.failure = Some(Error::Panic {
            event: self.sheet.rows[row].stamp.event,
            message: format!("node `{node}`: {message}"),
        });
        self.sheet.truncate(row);
    }
}

type Done = Result<(), BoxError>;
type Push<'r> = Box<dyn Fn(Parcel, &Worker<'_>) -> Done + Send + Sync + 'r>;

impl<'a> Staging<'a> {
    /// With a shared pool of this many threads.
    pub fn new(dataflow: &'a Dataflow, threads: usize) -> Self {
        Self {
            dataflow,
            threads,
            placements: dataflow.topology.nodes.iter().map(|_| None).collect(),
            sample_period: None,
        }
    }

    /// As [`Stages::sample_every`].
    pub fn sample_every(mut self, period: Duration) -> Self {
        self.sample_period = Some(period);
        self
    }

    /// Places the node that `node` [names](Node::named).
    pub fn place(mut self, node: Node<'a>) -> Result<Self, GraphError> {
        let name = node.name.clone();
        let id = self.dataflow.node(&name)?;
        let threads = match &node.placement {
            Placement::Threads(threads, _) => *threads,
            Placement::Executor(_, setup) => setup.threads,
            Placement::Shared | Placement::Fused => 1,
        };
        let cause = match (&self.dataflow.topology.nodes[id].role, &node.placement) {
            _ if self.placements[id].is_some() => "it is placed twice".to_owned(),
            _ if node.capacity == 0 => "its queue needs room for a parcel".to_owned(),
            _ if !(1..=MAX_THREADS).contains(&threads) => {
                format!("it takes 1 to {MAX_THREADS} threads, not {threads}")
            }
            (Role::Input(_) | Role::Output(_), _) => "an input or an output is no stage".to_owned(),
            (Role::Stateless(_), Placement::Executor(..)) => {
                "it has no state, so it takes no executor".to_owned()
            }
            (_, Placement::Executor(executor, _))
                if !executor.preserves_order() && !node.may_reorder =>
            {
                format!("{} does not keep order", executor.name())
            }
            (_, Placement::Executor(executor, _)) if is_simulated() && !executor.can_simulate() => {
                format!("{} cannot run in a simulation", executor.name())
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
        let nodes = &topology.nodes;
        let own_state = |node: &super::vertex::Vertex| match node.role.is_stateful() {
            true => Lock::new(topology.schema.state()),
            false => Lock::new(Schema::new().state()),
        };
        let run = Run {
            dataflow: self.dataflow,
            job,
            states: nodes.iter().map(own_state).collect(),
            reports: nodes.iter().map(|_| Lock::default()).collect(),
            chunks: Lock::default(),
            spare: Lock::default(),
            result: Lock::new(Ok(())),
        };
        let mut exchange = || {
            for (node, own) in nodes.iter().zip(&run.states) {
                own.lock().swap_tables(state, node.tables.clone());
            }
        };
        exchange();
        let ran = run.wire(self).run();
        exchange();
        run.result.into_inner()?;
        let mut stages = ran.map_err(|error| match &error {
            StageError::Setup(_) => Error::Unsupported(error.to_string()),
            StageError::Failed { stage, cause } => match cause.downcast_ref() {
                Some(Error::Unsupported(reason)) => {
                    Error::Unsupported(format!("node `{stage}`: {reason}"))
                }
                _ => Error::Worker(error.to_string()),
            },
            StageError::Panic { .. } => Error::Worker(error.to_string()),
        })?;
        stages.reverse();
        let is_inner = |role: &Role| matches!(role, Role::Stateless(_) | Role::Stateful(_));
        let reports = nodes
            .iter()
            .zip(run.reports)
            .filter(|(node, _)| is_inner(&node.role));
        let operators = reports.map(|(node, report)| {
            let mut report = report.into_inner();
            (report.counters).extend(node.role.timely().map(|node| ("late", node.late(state))));
            (node.name.clone(), report)
        });
        let operators = operators.collect();
        Ok(GraphRun { stages, operators })
    }
}

/// What the threads of one run share.
struct Run<'r, 'j> {
    dataflow: &'r Dataflow,
    job: &'r Job<'j>,
    states: Vec<Lock<State>>,
    reports: Vec<Lock<Report>>,
    /// One for each parcel that is under way. The queues bound them.
    chunks: Lock<VecDeque<Chunk<'r>>>,
    spare: Lock<Vec<Sheet>>,
    result: Lock<Result<(), Error>>,
}

impl<'r> Run<'r, '_> {
    fn topology(&self) -> &Topology {
        &self.dataflow.topology
    }

    /// From the sink back to the source.
    fn wire<'s>(&'s self, staging: Staging<'s>) -> Stages<'s> {
        let mut stages = Stages::new();
        let shared = stages.pool(staging.threads);
        staging
            .sample_period
            .inspect(|&period| stages.sample_every(period));
        let mut next: Push<'s> = Box::new(|parcel, _| self.deliver(parcel));
        for (id, placed) in staging.placements.into_iter().enumerate().rev() {
            let vertex = &self.topology().nodes[id];
            let Node {
                placement,
                capacity,
                ..
            } = match (placed, &vertex.role) {
                (Some(node), _) => node,
                (None, Role::Input(_) | Role::Output(_)) => continue,
                (None, Role::Stateful(_)) => Node::named(&vertex.name),
                (None, _) => Node::named(&vertex.name).fused(),
            };
            let builder = Queue::builder(&vertex.name).capacity(capacity).batch(1);
            let queue = builder
                .weight(|parcel: &Parcel| parcel.sheet.rows.len() as u64)
                .build();
            let counted = move |parcel: Parcel, cx: &Worker<'_>| {
                self.count(id, &parcel.sheet);
                next(parcel, cx)
            };
            let (limit, own) = (WorkerLimit::new(1), queue.clone());
            let mut controller = None;
            match placement {
                Placement::Fused => {
                    next = Box::new(move |parcel, cx| counted(self.work(id, parcel)?, cx));
                    continue;
                }
                Placement::Executor(executor, setup) => {
                    limit.set(setup.threads);
                    stages.watch(&queue, limit, setup.threads);
                    stages.source(&vertex.name, move |cx| {
                        let execute =
                            |job: &Job<'_>, state: &mut State| executor.run(job, state, &setup);
                        self.drive(id, &own, &|parcel| counted(parcel, cx), &execute)
                    });
                }
                Placement::Threads(threads @ 2.., steering) if vertex.role.is_stateful() => {
                    limit.set(if steering.is_some() { 1 } else { threads });
                    controller = steering;
                    stages.watch(&queue, limit.clone(), threads);
                    stages.source(&vertex.name, move |cx| {
                        let execute = |job: &Job<'_>, state: &mut State| {
                            Engine::new(threads)
                                .steered_by(limit.clone())
                                .run(job, state)
                        };
                        self.drive(id, &own, &|parcel| counted(parcel, cx), &execute)
                    });
                }
                placement => {
                    let (pool, copies) = match placement {
                        Placement::Threads(threads, None) => (stages.pool(threads), threads),
                        Placement::Threads(threads, steering) => {
                            controller = steering;
                            (stages.resizable_pool(1, threads), threads)
                        }
                        _ => (shared, 1),
                    };
                    let turns = Turns::default();
                    stages.add_copies(&queue, pool, copies, move |parcels, cx| {
                        parcels.drain(..).try_for_each(|parcel| {
                            let parcel = self.work(id, parcel)?;
                            turns.take(parcel.ticket, cx, || counted(parcel, cx))
                        })
                    });
                }
            }
            if let Some(controller) = controller {
                stages.control(&queue, controller);
            }
            next = Box::new(move |parcel, cx| {
                Ok(cx.send(&queue, parcel).map_err(|refused| refused.reason)?)
            });
        }
        stages.source("source", move |cx| self.admit(&next, cx));
        stages
    }

    /// One chunk becomes one parcel.
    fn admit(&self, next: &Push<'_>, cx: &Worker<'_>) -> Done {
        let (mut ticket, mut clock_ns, mut is_last) = (0, 0, false);
        while !is_last && !cx.failed() {
            let mut chunk = self.job.chunk();
            let pull = chunk.pull(Request::up_to(PARCEL));
            is_last = pull == Pull::End;
            if !is_last && pull != Pull::Ready {
                continue;
            }
            chunk.decode();
            assert!(
                chunk.len() <= u16::MAX.into(),
                "the source gave far more events than were asked for"
            );
            clock_ns = clock_ns.max(chunk.latest_clock_ns());
            let spare = self.spare.lock().pop();
            let mut sheet = spare.unwrap_or_else(|| self.topology().sheet());
            (chunk.events::<Event>()).for_each(|(event, stamp)| event.enter(&mut sheet, stamp));
            sheet.rows.extend(is_last.then(|| Row::end(clock_ns)));
            self.chunks.lock().push_back(chunk);
            let failure = None;
            next(
                Parcel {
                    ticket,
                    sheet,
                    is_last,
                    failure,
                },
                cx,
            )?;
            ticket += 1;
        }
        Ok(())
    }

    /// Runs a node on this thread.
    fn work(&self, node: usize, mut parcel: Parcel) -> Result<Parcel, Error> {
        if parcel.sheet.rows.is_empty() {
            return Ok(parcel);
        }
        let (task, out) = parcel.sheet.task(self.topology(), node);
        let whole = Whole(&task, Lock::new(out));
        let run = |state: &mut State| Job::new(&whole, stream::slice(&[()]), Vec::new()).run(state);
        let ran = match task.vertex.role.is_stateful() {
            true => run(&mut self.states[node].lock()),
            // Copies must not wait for each other.
            false => run(&mut Schema::new().state()),
        };
        let row = whole.1.into_inner().next.row as usize;
        match ran {
            Ok(report) => self.reports[node].lock().merge(report),
            Err(Error::Panic { message, .. }) => {
                parcel.fail(row, &self.topology().nodes[node].name, &message)
            }
            Err(error) => return Err(error),
        }
        Ok(parcel)
    }

    fn drive(
        &self,
        node: usize,
        queue: &Queue<Parcel>,
        emit: &(dyn Fn(Parcel) -> Done + Sync),
        execute: &dyn Fn(&Job<'_>, &mut State) -> Result<Report, Error>,
    ) -> Done {
        let group = Group::of_node(Arc::clone(&self.dataflow.topology), node);
        let report = driven::run(&group, queue, emit, |job| {
            execute(job, &mut self.states[node].lock())
        })?;
        self.reports[node].lock().merge(report);
        Ok(())
    }

    fn count(&self, node: usize, sheet: &Sheet) {
        let count = |node: &usize| u64::from(sheet.columns[*node].len());
        let taken = self.topology().nodes[node]
            .inputs
            .iter()
            .map(count)
            .sum::<u64>();
        let counters = &mut self.reports[node].lock().counters;
        *counters.entry("taken").or_default() += taken;
        *counters.entry("emitted").or_default() += count(&node);
    }

    fn deliver(&self, parcel: Parcel) -> Done {
        let Parcel {
            mut sheet, failure, ..
        } = parcel;
        let chunk = self.chunks.lock().pop_front().expect("each parcel has one");
        let mut outputs = self.job.outputs();
        self.dataflow.emit(&sheet, |output| outputs.push(output));
        sheet.truncate(0);
        self.spare.lock().push(sheet);
        let mut result = self.result.lock();
        if result.is_ok() {
            *result = self
                .job
                .deliver(&chunk, &mut outputs, failure.map_or(Ok(()), Err));
        }
        // The error itself is kept, and this one only stops the stages.
        Ok(result.as_ref().map(drop).map_err(|_| Reason::Closed)?)
    }
}

/// One node's task as the one event of a job, which is the one way that there is to reach a state.
struct Whole<'t>(&'t Task<'t>, Lock<&'t mut Column>);

impl Operator for Whole<'_> {
    type Event = ();
    type Output = ();

    const AT_ONCE: bool = true;

    fn process_all<'e>(
        &self,
        _: impl Iterator<Item = (&'e (), Stamp)>,
        cx: &mut AtOnce<'_>,
        _: &mut Vec<Emitted<()>>,
    ) {
        self.0.step().run_at_once(self.0, &mut self.1.lock(), cx);
    }

    fn process(&self, (): &(), cx: &mut impl Context<()>) -> Result<(), Reject> {
        self.0
            .step()
            .run_scoped(self.0, &mut self.1.lock(), &mut erased(cx));
        Ok(())
    }

    fn rejects_before_writing(&self) -> bool {
        self.0.step().rejects_before_writing()
    }
}

/// Lets copies emit in order of ticket. The signal's epoch is the ticket whose turn it is.
#[derive(Default)]
struct Turns(Signal);

impl Turns {
    fn take(&self, ticket: u64, cx: &Worker<'_>, emit: impl FnOnce() -> Done) -> Done {
        loop {
            match self.0.epoch() {
                turn if turn == ticket => break,
                _ if cx.failed() => return Err(Reason::Closed.into()),
                turn => self.0.wait_until(turn, now() + MAX_WAIT.as_nanos() as u64),
            }
        }
        emit().inspect(|()| self.0.notify())
    }
}
