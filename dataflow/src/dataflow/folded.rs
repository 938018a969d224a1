//! A graph as one operator.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use inorder_stm::drive::Subtransactions;
use inorder_stm::stream::Stamp;
use inorder_stm::{Context, Downcast, Operator, Reject, Schema, State, StateValue};
use serde::{Serialize, Serializer};

use super::cut::{self, Group};
use super::error::GraphError;
use super::evaluate::{Pass, Topology};
use super::value::{Item, Value, ValueType};
use super::vertex::{Role, Vertex};
use crate::graph::dot;

/// A checked graph, and the [`Operator`] that takes each event through all of it. It gives no
/// hints. Clones share the graph. The [module](super) has an example.
#[derive(Clone)]
pub struct Dataflow {
    pub(super) topology: Arc<Topology>,
    groups: Arc<[Group]>,
}

/// An event for one of a graph's inputs, from [`Input::event`].
#[derive(Clone)]
pub struct Event(pub(super) Item);

/// Makes the events of one input.
#[derive(Debug)]
pub struct Input<T> {
    node: usize,
    value: PhantomData<fn(T)>,
}

impl<T: StateValue> Input<T> {
    /// The event that brings `value` to this input.
    pub fn event(&self, value: T) -> Event {
        Event(Item {
            node: self.node,
            lineage: 0,
            value: Value::new(value),
        })
    }
}

impl Event {
    /// Its value, if that is a `T`.
    pub fn get<T: 'static>(&self) -> Option<&T> {
        self.0.value.get()
    }
}

/// A value of one of a graph's outputs. [`Dataflow::name_of`] says of which.
#[derive(Clone)]
pub struct Output {
    node: usize,
    value: Value,
}

impl Output {
    pub(super) fn new(item: Item) -> Self {
        Self {
            node: item.node,
            value: item.value,
        }
    }

    /// Its value, if that is a `T`.
    pub fn get<T: 'static>(&self) -> Option<&T> {
        self.value.get()
    }

    fn encoded(&self) -> postcard::Result<(usize, Vec<u8>)> {
        let mut bytes = Vec::new();
        self.value.encode(&mut bytes)?;
        Ok((self.node, bytes))
    }
}

impl Serialize for Output {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.encoded().map_err(serde::ser::Error::custom)?).serialize(serializer)
    }
}

/// Outputs are equal if they have the same name and serialise alike.
impl PartialEq for Output {
    fn eq(&self, other: &Self) -> bool {
        (self.encoded()).is_ok_and(|own| Ok(own) == other.encoded())
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Output({:?})", self.encoded())
    }
}

impl Dataflow {
    pub(super) fn new(nodes: Vec<Vertex>, schema: Schema, seed: u64) -> Result<Self, GraphError> {
        let topology = Arc::new(Topology {
            nodes,
            schema,
            seed,
        });
        Ok(Self {
            groups: cut::groups(&topology)?.into(),
            topology,
        })
    }

    /// The tables of all its nodes.
    pub fn schema(&self) -> &Schema {
        &self.topology.schema
    }

    pub(super) fn node(&self, name: &str) -> Result<usize, GraphError> {
        (self.topology.nodes.iter())
            .position(|node| node.name == name)
            .ok_or_else(|| GraphError::Unknown(name.to_owned()))
    }

    /// The input of this name and type.
    pub fn input<T: StateValue>(&self, name: &str) -> Result<Input<T>, GraphError> {
        let node = self.node(name)?;
        let Vertex { role, emits, .. } = &self.topology.nodes[node];
        let wanted = ValueType::of::<T>();
        if !matches!(role, Role::Input) || emits.id != wanted.id {
            let cause = format!("it is no input of {}", wanted.name);
            return Err(GraphError::invalid(name, cause));
        }
        Ok(Input {
            node,
            value: PhantomData,
        })
    }

    /// The names of its outputs, in the order in which each event's values come.
    pub fn output_names(&self) -> impl Iterator<Item = &str> {
        let is_output = |node: &&Vertex| matches!(node.role, Role::Output);
        (self.topology.nodes.iter().filter(is_output)).map(|node| &*node.name)
    }

    /// The name of the output that this value is of.
    pub fn name_of(&self, output: &Output) -> &str {
        &self.topology.nodes[output.node].name
    }

    /// The name of the input that this event is for.
    pub fn input_of(&self, event: &Event) -> &str {
        &self.topology.nodes[event.0.node].name
    }

    /// How many values its windows and joins have left out of `state` because they came too late.
    pub fn late(&self, state: &State) -> u64 {
        let late = |node: &Vertex| match &node.role {
            Role::Stateful(operator) => operator.late(state),
            _ => 0,
        };
        self.topology.nodes.iter().map(late).sum()
    }

    /// The names of the groups that passive replication cuts it into, each after those that feed it.
    pub fn group_names(&self) -> Vec<&str> {
        self.groups.iter().map(Group::name).collect()
    }

    #[doc(hidden)]
    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    fn group_of(&self, node: usize) -> &str {
        let group = self.groups.iter().find(|group| group.holds(node));
        group.map_or("", Group::name)
    }

    /// A line for each node, with its kind, windows, inputs and group. It tells a changed graph from the one
    /// that a stored job was made with, as far as anything but the code of its operators can.
    pub fn outline(&self) -> Vec<String> {
        let nodes = &self.topology.nodes;
        let line = |(id, node): (usize, &Vertex)| {
            let inputs = Vec::from_iter(node.inputs.iter().map(|&input| &*nodes[input].name));
            let of = if inputs.is_empty() { "" } else { " of " };
            let clock = if node.own_clock { ", own clock" } else { "" };
            let Vertex {
                name, kind, detail, ..
            } = node;
            let group = self.group_of(id);
            format!(
                "{name}: {kind}{detail}{of}{}; group {group}{clock}",
                inputs.join(", ")
            )
        };
        nodes.iter().enumerate().map(line).collect()
    }

    /// The graph in Graphviz's DOT language.
    pub fn dot(&self) -> String {
        dot(self.topology.nodes.iter().enumerate().map(|(id, node)| {
            let detail = format!("{} (group {})", node.kind, self.group_of(id));
            (&*node.name, detail, &*node.inputs)
        }))
    }

    fn pass(&self, pass: Pass, imported: &[Item], cx: &mut impl Context<Output>) {
        let Topology { nodes, .. } = &*self.topology;
        let emitted = Subtransactions::scope(cx, |scope| {
            (self.topology).evaluate(0..nodes.len(), scope, pass, imported)
        });
        (emitted.into_iter())
            .filter(|item| matches!(nodes[item.node].role, Role::Output))
            .for_each(|item| cx.emit(Output::new(item)));
    }
}

impl Operator for Dataflow {
    type Event = Event;
    type Output = Output;

    fn process(&self, event: &Event, cx: &mut impl Context<Output>) -> Result<(), Reject> {
        let pass = Pass::of(Stamp::new(cx.event(), cx.clock_ns()));
        self.pass(pass, std::slice::from_ref(&event.0), cx);
        Ok(())
    }

    fn finish(&self, cx: &mut impl Context<Output>) -> Result<(), Reject> {
        self.pass(Pass::end(cx.clock_ns()), &[], cx);
        Ok(())
    }

    fn downcast(&self) -> Option<Downcast<'_, Event>> {
        Downcast::of(self)
    }
}
