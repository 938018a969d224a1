//! The builder of a graph.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;

use inorder_stm::{Operator, Schema, StateKey, StateValue};

use super::check::{self, Draft};
use super::error::GraphError;
use super::folded::Dataflow;
use super::steps::{BuiltIn, Custom, Stateless, union};
use super::value::{Value, ValueType};
use super::vertex::{Role, Vertex};
use crate::graph::combine::{LatestJoin, Merge, WindowJoin};
use crate::graph::time::{NO_TIME, Timely};
use crate::graph::{Aggregate, JoinKey, JoinWindow, Window, Windowed, Windows};

/// A graph while it is being described. The [module](super) has an example.
///
/// Every node has a name of its own, by which it is placed, drawn and blamed.
#[derive(Default)]
pub struct Description(RefCell<Draft>);

/// The values that one node emits. Each method adds a node that takes them, and an edge may be
/// used any number of times.
#[must_use = "a node must lead to an output"]
pub struct Edge<'g, T> {
    graph: &'g Description,
    node: usize,
    value: PhantomData<fn() -> T>,
}

impl<T> Clone for Edge<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Edge<'_, T> {}

impl Description {
    /// A graph with no nodes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Seeds the random numbers of all its operators. A job's own seed does not reach them.
    pub fn set_seed(&self, seed: u64) {
        self.0.borrow_mut().seed = seed;
    }

    /// Where events enter that have no time.
    pub fn input<T: StateValue>(&self, name: &str) -> Edge<'_, T> {
        self.add(name, "input", Vec::new(), |_| Role::Input(None))
    }

    /// Where events enter that tell the whole graph [the time](super#event-time). All inputs count it
    /// in one unit.
    pub fn timed_input<T: StateValue>(
        &self,
        name: &str,
        time: impl Fn(&T) -> i64 + Send + Sync + 'static,
    ) -> Edge<'_, T> {
        let time = Arc::new(move |value: &Value| value.get().map_or(NO_TIME, &time));
        self.add(name, "input", Vec::new(), |_| Role::Input(Some(time)))
    }

    /// The node of this name, which another part of the description adds, earlier or later.
    pub fn named<T: StateValue>(&self, name: &str) -> Edge<'_, T> {
        self.add(name, "reference", Vec::new(), |_| Role::Reference)
    }

    /// Checks the graph. It must have no cycle, and each node must lead to an output.
    pub fn build(self) -> Result<Dataflow, GraphError> {
        check::build(self.0.into_inner())
    }

    fn add<T: StateValue>(
        &self,
        name: &str,
        kind: &'static str,
        inputs: Vec<usize>,
        role: impl FnOnce(&mut Schema) -> Role,
    ) -> Edge<'_, T> {
        let mut schema = std::mem::take(&mut self.0.borrow_mut().schema);
        let first_table = schema.table_count();
        let role = role(&mut schema);
        let mut draft = self.0.borrow_mut();
        draft.nodes.push(Vertex {
            name: name.to_owned(),
            kind,
            detail: String::new(),
            inputs,
            role,
            emits: ValueType::of::<T>(),
            tables: first_table..schema.table_count(),
            group: None,
            own_clock: false,
            own_time: false,
            ports: Vec::new(),
            seeds: false,
            rank: 0,
        });
        draft.schema = schema;
        Edge {
            graph: self,
            node: draft.nodes.len() - 1,
            value: PhantomData,
        }
    }

    fn refuse(&self, node: &str, cause: impl ToString) {
        let mistake = || GraphError::invalid(node, cause);
        self.0.borrow_mut().mistake.get_or_insert_with(mistake);
    }
}

impl<'g, T: StateValue> Edge<'g, T> {
    /// Puts the node that emits these values in a group. Under passive replication a group's nodes
    /// share one process and one log. Otherwise each stateful node starts a group of its own.
    pub fn in_group(self, group: &str) -> Self {
        self.graph.0.borrow_mut().nodes[self.node].group = Some(group.to_owned());
        self
    }

    /// Under passive replication, lets the node that emits these values read the clock of its own
    /// process, as its log records it. Outputs that depend on that clock differ from run to run.
    pub fn with_own_clock(self) -> Self {
        self.graph.0.borrow_mut().nodes[self.node].own_clock = true;
        self
    }

    /// Makes the window, join or merge that emits these values go by the times that it reads from its
    /// own values, even where those are [the graph's](super#event-time).
    pub fn by_own_time(self) -> Self {
        let (name, is_timely) = {
            let node = &mut self.graph.0.borrow_mut().nodes[self.node];
            node.own_time = true;
            (node.name.clone(), node.role.timely().is_some())
        };
        if !is_timely {
            (self.graph).refuse(
                &name,
                "only a window, a join or a merge goes by its own time",
            );
        }
        self
    }

    /// Makes these values an output of the graph.
    pub fn output(self, name: &str) {
        let role = Role::Output(Box::new(union::<T>()));
        let _ = (self.graph).add::<T>(name, "output", vec![self.node], |_| role);
    }

    fn detailed(self, detail: String) -> Self {
        self.graph.0.borrow_mut().nodes[self.node].detail = format!(" ({detail})");
        self
    }

    fn node_for<U>(self, name: &str, other: Edge<'g, U>) -> usize {
        if std::ptr::eq(self.graph, other.graph) {
            return other.node;
        }
        self.graph.refuse(name, "it takes an edge of another graph");
        self.node
    }

    fn with_others(self, name: &str, others: impl IntoIterator<Item = Self>) -> Vec<usize> {
        let others = others.into_iter().map(|other| self.node_for(name, other));
        std::iter::once(self.node).chain(others).collect()
    }

    fn stateless<U: StateValue>(
        self,
        name: &str,
        kind: &'static str,
        expand: impl Fn(&[T], &mut Vec<U>) + Send + Sync + 'static,
    ) -> Edge<'g, U> {
        let role = Role::Stateless(Box::new(Stateless(expand, PhantomData)));
        self.graph.add(name, kind, vec![self.node], |_| role)
    }

    /// Keeps the values that `keep` picks.
    pub fn filter(self, name: &str, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.stateless(name, "filter", move |values, out| {
            out.extend(values.iter().filter(|value| keep(value)).cloned());
        })
    }

    /// Turns each value into one.
    pub fn map<U: StateValue>(
        self,
        name: &str,
        convert: impl Fn(&T) -> U + Send + Sync + 'static,
    ) -> Edge<'g, U> {
        self.stateless(name, "map", move |values, out| {
            out.extend(values.iter().map(&convert))
        })
    }

    /// Turns each value into any number.
    pub fn flat_map<I: IntoIterator<Item: StateValue>>(
        self,
        name: &str,
        expand: impl Fn(&T) -> I + Send + Sync + 'static,
    ) -> Edge<'g, I::Item> {
        self.stateless(name, "flat-map", move |values, out| {
            values.iter().for_each(|value| out.extend(expand(value)));
        })
    }

    /// The values of this edge and of `others`, in the order of the input events that they came of.
    pub fn union(self, name: &str, others: impl IntoIterator<Item = Self>) -> Self {
        let role = Role::Stateless(Box::new(union::<T>()));
        (self.graph).add(name, "union", self.with_others(name, others), |_| role)
    }

    /// Runs the operator that `make` returns, after it has declared its tables. Its outputs have
    /// the time of its event, and its hints and its owner become the graph's.
    pub fn operator<O>(self, name: &str, make: impl FnOnce(&mut Schema) -> O) -> Edge<'g, O::Output>
    where
        O: Operator<Event = T, Output: StateValue> + Send + 'static,
    {
        self.graph.add(name, "operator", vec![self.node], |schema| {
            Role::Stateful(Box::new(Custom(schema.in_lanes(make))))
        })
    }

    /// Aggregates each key's values over windows: see [`Windows`].
    pub fn window<K, A>(
        self,
        name: &str,
        window: Window<T>,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
        aggregate: A,
    ) -> Edge<'g, Windowed<K, A::Output>>
    where
        K: StateKey + Ord,
        A: Aggregate<T, Output: StateValue> + 'static,
    {
        let detail = window.outline();
        let is_timed = window.is_timed();
        let declare = |schema: &mut Schema| Windows::new(schema, name, window, key, aggregate);
        let edge = self.graph.add(name, "window", vec![self.node], |schema| {
            // A barrier's hints must cover the keys of a count window too.
            let windows = if is_timed {
                declare(schema)
            } else {
                schema.in_lanes(declare)
            };
            (windows.inspect_err(|bad| self.graph.refuse(name, bad)))
                .map_or(Role::Reference, built_in)
        });
        edge.detailed(detail)
    }

    /// Merges this edge and `others` in order of `time`, and of input where times are equal.
    ///
    /// Values that are dated by [the graph's time](super#event-time) wait only for a port that lags
    /// behind it, and `idle` doesn't apply. One with a time of its own waits until every port has
    /// reached that, or some port is more than `idle` past it. A time below its port's latest then
    /// counts as the latest, and what comes from further behind is passed on at once. The run fails
    /// if values of both kinds meet, unless the merge goes [`by_own_time`](Self::by_own_time).
    pub fn merge(
        self,
        name: &str,
        others: impl IntoIterator<Item = Self>,
        time: impl Fn(&T) -> i64 + Send + Sync + 'static,
        idle: u64,
    ) -> Self {
        let inputs = self.with_others(name, others);
        let count = inputs.len();
        let edge = self.graph.add(name, "merge", inputs, |schema| {
            built_in(Merge::new(schema, name, count, time, idle))
        });
        edge.detailed(format!("idle {idle}"))
    }

    /// Pairs each value with each of `right` that has an equal key and a time in its `window`. A
    /// pair is emitted when its second half comes.
    ///
    /// Time is cut into panes as long as the window. A value whose pane the watermark, less the
    /// window's lateness, has passed is counted as late, and meets only the panes that are still kept.
    pub fn join<R: StateValue, K: StateKey + Ord>(
        self,
        name: &str,
        right: Edge<'g, R>,
        window: JoinWindow,
        keys: (JoinKey<T, K>, JoinKey<R, K>),
    ) -> Edge<'g, (T, R)> {
        if let Some(mistake) = window.mistake() {
            self.graph.refuse(name, mistake);
        }
        let inputs = vec![self.node, self.node_for(name, right)];
        let edge = self.graph.add(name, "join", inputs, |schema| {
            built_in(WindowJoin::new(schema, name, window, keys))
        });
        edge.detailed(window.outline())
    }

    /// Pairs each value with the one that its key had in `right` as of its time: the latest that is
    /// not after it, and at most `max_age` before it. One of equal time counts if it came first. A
    /// window's result that is dated by its end gets the latest before that. A key keeps its last
    /// million values at most, and a left value that needs an older one is late.
    pub fn join_latest<R: StateValue, K: StateKey + Ord>(
        self,
        name: &str,
        right: Edge<'g, R>,
        max_age: u64,
        keys: (JoinKey<T, K>, JoinKey<R, K>),
    ) -> Edge<'g, (T, Option<R>)> {
        let inputs = vec![self.node, self.node_for(name, right)];
        let edge = self.graph.add(name, "join-latest", inputs, |schema| {
            built_in(LatestJoin::new(schema, name, max_age, keys))
        });
        edge.detailed(format!("age {max_age}"))
    }
}

fn built_in(node: impl Timely) -> Role {
    Role::Stateful(Box::new(BuiltIn(node)))
}
