//! Nodes that run an [`Operator`].

mod driven;
mod in_line;

use std::borrow::BorrowMut;
use std::sync::Arc;

use inorder_stm::runtime::{Lock, is_simulated};
use inorder_stm::stream::{Batch, Stamp, Witness};
use inorder_stm::{
    BoxError, Engine, Error, Job, Operator, Report, Schema, State, StateKey, WorkerLimit,
};

use super::node::{Node, Placement};
use super::parcel::Parcel;
use super::wiring::sender;
use super::{Aggregate, Stream, Window, Windowed, Windows};
use crate::stage::StageError;
use in_line::InLine;

type Execute<'a> = Box<dyn FnOnce(&Job<'_>, &mut State) -> Result<Report, Error> + Send + 'a>;

impl<'g, 'a, T: Send + Sync + 'static> Stream<'g, 'a, T> {
    /// A node that runs `operator` on `state`. Pass `&mut` the state to keep it.
    ///
    /// The operator's events are numbered from 0 as they reach it, and their clock is
    /// [`now`](inorder_stm::runtime::now) at the admission of the input event that they came of.
    pub fn operator<O>(
        self,
        operator: O,
        state: impl BorrowMut<State> + Send + 'a,
    ) -> Stream<'g, 'a, O::Output>
    where
        O: Operator<Event = T, Output: Sync> + Send + 'a,
    {
        self.stateful("operator", operator, state, |_, _, _| ())
    }

    /// A node that aggregates each key's events over windows: see [`Windows`].
    pub fn window<K, A>(
        self,
        window: Window<T>,
        key: impl Fn(&T) -> K + Send + Sync + 'a,
        aggregate: A,
    ) -> Stream<'g, 'a, Windowed<K, A::Output>>
    where
        K: StateKey + Ord,
        A: Aggregate<T> + 'a,
    {
        let mut schema = Schema::new();
        match Windows::new(&mut schema, "window", window, key, aggregate) {
            Ok(windows) => self.stateful(
                "window",
                windows,
                schema.state(),
                |windows, state, report| {
                    report.counters.insert("late", windows.late(state));
                },
            ),
            Err(bad) => {
                self.graph.0.borrow_mut().stages.refuse(bad.to_string());
                self.flat_map(|_| None)
            }
        }
    }

    /// Says how to compare the outputs of the node before, which it needs to run on `active`.
    /// [`debug_text`](inorder_stm::stream::debug_text) serves for most.
    pub fn compared(self, witness: Witness<T>) -> Self {
        self.port.witness.get_or_init(|| witness);
        self
    }

    pub(super) fn stateful<O>(
        mut self,
        kind: &str,
        operator: O,
        mut state: impl BorrowMut<State> + Send + 'a,
        annotate: fn(&O, &State, &mut Report),
    ) -> Stream<'g, 'a, O::Output>
    where
        O: Operator<Event = T, Output: Sync> + Send + 'a,
    {
        let mut site = self.site(kind, Node::default());
        let (stream, outlet) = Stream::new(self.graph, site.id);
        let (id, name, failing) = (site.id as u64, site.name.clone(), site.name.clone());
        let reports = Arc::clone(&self.graph.0.borrow().reports);
        let conclude = move |operator: &O, state: &State, mut report| {
            annotate(operator, state, &mut report);
            reports.lock().push((name.clone(), report));
        };
        let blame = move |error| -> BoxError {
            match error {
                // The fault is a later node's.
                Error::Sink(cause) => cause,
                error => Box::new(StageError::Failed {
                    stage: failing.clone(),
                    cause: Box::new(error),
                }),
            }
        };
        let limit = WorkerLimit::new(1);
        let (threads, controller, execute): (_, _, Execute<'a>) =
            match std::mem::take(&mut site.placement) {
                Placement::Executor(executor, setup) => {
                    limit.set(setup.threads);
                    if is_simulated() && !executor.can_simulate() {
                        let mistake = format!("{} cannot run in a simulation", executor.name());
                        self.graph.0.borrow_mut().stages.refuse(mistake);
                    }
                    (
                        setup.threads,
                        None,
                        Box::new(move |job, state| executor.run(job, state, &setup)),
                    )
                }
                Placement::Threads(threads @ 2.., controller) => {
                    limit.set(if controller.is_some() { 1 } else { threads });
                    let limit = limit.clone();
                    let run = move |job: &Job<'_>, state: &mut State| {
                        Engine::new(threads).steered_by(limit).run(job, state)
                    };
                    (threads, controller, Box::new(run))
                }
                placement => {
                    site.placement = placement;
                    let node = Lock::new((operator, state, InLine::new(id)));
                    self.attach(site, false, move |parcel, cx| {
                        let (operator, state, in_line) = &mut *node.lock();
                        let state: &mut State = (*state).borrow_mut();
                        let outputs = in_line.run(operator, state, parcel).map_err(&blame)?;
                        if outputs.label.last {
                            conclude(operator, state, in_line.report());
                        }
                        outlet.push(outputs, cx)
                    });
                    return stream;
                }
            };
        let stages = &mut self.graph.0.borrow_mut().stages;
        let queue = site.queue(1, Parcel::weight);
        stages.watch(&queue, limit, threads);
        if let Some(controller) = controller {
            stages.control(&queue, controller);
        }
        self.port.connect(sender(queue.clone()));
        stages.source(&site.name, move |cx| {
            let state = state.borrow_mut();
            let run = |job: Job<'_>| execute(&job.with_seed(0, id), state);
            let report = driven::run(&operator, &queue, &outlet, cx, run).map_err(blame)?;
            conclude(&operator, state, report);
            Ok(())
        });
        stream
    }
}

/// Consecutive events of a node, and the clock of each or of all.
struct Events<C> {
    values: C,
    first: u64,
    clocks_ns: Vec<u64>,
    clock_ns: u64,
}

impl<C: Default> Default for Events<C> {
    fn default() -> Self {
        Self {
            values: C::default(),
            first: 0,
            clocks_ns: Vec::new(),
            clock_ns: 0,
        }
    }
}

impl<T, C: AsRef<[T]> + Default + Send + Sync> Batch<T> for Events<C> {
    #[inline]
    fn events(&self) -> &[T] {
        self.values.as_ref()
    }

    #[inline]
    fn stamp(&self, index: usize) -> Stamp {
        let clock_ns = self.clocks_ns.get(index).copied();
        Stamp::new(self.first + index as u64, clock_ns.unwrap_or(self.clock_ns))
    }
}
