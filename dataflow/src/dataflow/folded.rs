//! A graph as one operator.

use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use inorder_stm::drive::{AtOnce, Subtransactions};
use inorder_stm::stream::{Emitted, Stamp};
use inorder_stm::{
    Context, Downcast, Hints, Map, Operator, Owner, Reject, Schema, State, StateValue,
};
use serde::{Serialize, Serializer};
use smallvec::SmallVec;

use super::cut::{self, Group};
use super::error::GraphError;
use super::evaluate::{Row, Sheet, Topology};
use super::value::{Value, ValueType};
use super::vertex::{Role, TimeOf, Vertex};
use crate::graph::time::{Date, Footprint, NO_TIME, Origin, Timing};

/// The most events that go through the nodes together.
const ROWS: usize = 1024;

/// A checked graph, and the [`Operator`] that takes each event through all of it. Its hints and
/// owners come from its nodes' keys. Clones share the graph. The [module](super) has an example.
#[derive(Clone)]
pub struct Dataflow {
    pub(super) topology: Arc<Topology>,
    groups: Arc<[Group]>,
    /// All nodes but the inputs and outputs.
    inner: Arc<[usize]>,
    pub(super) outputs: Arc<[usize]>,
    rejects_before_writing: bool,
    /// Of no state. It gives an owner to an event that touches nothing.
    nothing: Map<i64, ()>,
}

/// An event for one of a graph's inputs, from [`Input::event`].
#[derive(Clone)]
pub struct Event {
    pub(super) node: usize,
    /// A step of time has none.
    pub(super) value: Option<Value>,
    /// Its own, which takes effect once it is admitted.
    pub(super) time: i64,
    pub(super) timing: Timing,
}

/// Makes the events of one input.
pub struct Input<T> {
    node: usize,
    time: Option<TimeOf>,
    value: PhantomData<fn(T)>,
}

impl<T> fmt::Debug for Input<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Input({})", self.node)
    }
}

impl<T: StateValue> Input<T> {
    /// The event that brings `value` to this input.
    pub fn event(&self, value: T) -> Event {
        let value = Value::new(value);
        Event {
            node: self.node,
            time: self.time.as_ref().map_or(NO_TIME, |time| time(&value)),
            timing: Timing::NONE,
            value: Some(value),
        }
    }

    /// Whether its events have [times](super::Description::timed_input).
    pub fn is_timed(&self) -> bool {
        self.time.is_some()
    }
}

impl Event {
    /// Its value, if that is a `T`.
    pub fn get<T: 'static>(&self) -> Option<&T> {
        self.value.as_ref()?.get()
    }

    #[inline]
    pub(super) fn origin(&self, row: usize) -> Origin {
        Origin::new(Date::at(self.timing.time), row)
    }

    /// Becomes the sheet's next row.
    #[inline]
    pub(super) fn enter(&self, sheet: &mut Sheet, stamp: Stamp) {
        if let Some(value) = &self.value {
            sheet.columns[self.node].push(value, self.origin(sheet.rows.len()));
        }
        sheet.rows.push(Row::of(stamp, self.timing));
    }
}

/// A value of one of a graph's outputs. [`Dataflow::name_of`] says of which.
#[derive(Clone)]
pub struct Output {
    node: usize,
    value: Value,
    number: u64,
}

impl Output {
    #[inline]
    pub(super) fn emitted(row: &Row, node: usize, value: Value) -> Emitted<Self> {
        let number = row.timing.number;
        Emitted::new(
            row.stamp.event,
            Self {
                node,
                value,
                number,
            },
        )
    }

    /// Where [`Inputs`](super::Inputs) moves time in steps, those take numbers too. This is then the
    /// number that its event would have had without them, or [`u64::MAX`] after the last.
    pub fn event(&self) -> Option<u64> {
        (self.number > 0).then_some(self.number)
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
        static GRAPHS: AtomicU64 = AtomicU64::new(0);
        let having = |is: fn(&Role) -> bool| {
            (0..nodes.len())
                .filter(|&node| is(&nodes[node].role))
                .collect()
        };
        let inner = having(|role| matches!(role, Role::Stateless(_) | Role::Stateful(_)));
        let outputs = having(|role| matches!(role, Role::Output(_)));
        let topology = Arc::new(Topology {
            id: GRAPHS.fetch_add(1, Ordering::Relaxed),
            nodes,
            schema,
            seed,
        });
        let groups = cut::groups(&topology)?;
        Ok(Self {
            rejects_before_writing: groups.iter().all(Group::rejects_before_writing),
            groups: groups.into(),
            nothing: Schema::new().map(""),
            topology,
            inner,
            outputs,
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
        match role {
            Role::Input(time) if emits.id == wanted.id => Ok(Input {
                node,
                time: time.clone(),
                value: PhantomData,
            }),
            _ => Err(GraphError::invalid(
                name,
                format!("it is no input of {}", wanted.name),
            )),
        }
    }

    /// The names of its outputs, in the order in which each event's values come.
    pub fn output_names(&self) -> impl Iterator<Item = &str> {
        (self.outputs.iter()).map(|&node| &*self.topology.nodes[node].name)
    }

    /// The value that the output of this name would give, for a loop that is checked against the graph.
    pub fn output<T: StateValue>(&self, name: &str, value: T) -> Result<Output, GraphError> {
        let (node, value) = (self.node(name)?, Value::new(value));
        Ok(Output {
            node,
            value,
            number: 0,
        })
    }

    /// The name of the output that this value is of.
    pub fn name_of(&self, output: &Output) -> &str {
        &self.topology.nodes[output.node].name
    }

    /// The name of the input that this event is for.
    pub fn input_of(&self, event: &Event) -> &str {
        &self.topology.nodes[event.node].name
    }

    /// How many values have come too late for some of what its windows and joins gave.
    pub fn late(&self, state: &State) -> u64 {
        let timely = self
            .topology
            .nodes
            .iter()
            .filter_map(|node| node.role.timely());
        timely.map(|node| node.late(state)).sum()
    }

    /// The first node that this admitted event is sure to come too late for.
    pub(super) fn misses(&self, event: &Event) -> Option<&str> {
        let is_behind = event.timing.time < event.timing.since;
        let node = is_behind.then(|| self.foresee(event, &mut Footprint::default()))??;
        Some(&self.topology.nodes[node].name)
    }

    fn foresee<'g>(&'g self, event: &Event, footprint: &mut Footprint<'g, '_>) -> Option<usize> {
        self.topology.with_sheet(|sheet| {
            event.enter(sheet, Stamp::default());
            self.topology.foresee(&self.inner, sheet, footprint)
        })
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
            let time = if node.own_time { ", own time" } else { "" };
            let Vertex {
                name, kind, detail, ..
            } = node;
            let group = self.group_of(id);
            format!(
                "{name}: {kind}{detail}{of}{}; group {group}{clock}{time}",
                inputs.join(", ")
            )
        };
        nodes.iter().enumerate().map(line).collect()
    }

    /// The graph in Graphviz's DOT language.
    pub fn dot(&self) -> String {
        // Graphviz reads backslash escapes and HTML entities in a label.
        let escape =
            |text: &str| (text.replace('\\', "\\\\").replace('"', "\\\"")).replace('&', "&amp;");
        let mut dot = String::from("digraph {\n  rankdir=LR;\n  node [shape=box];\n");
        for (id, node) in self.topology.nodes.iter().enumerate() {
            let (name, group) = (escape(&node.name), escape(self.group_of(id)));
            dot += &format!(
                "  n{id} [label=\"{name}\\n{} (group {group})\"];\n",
                node.kind
            );
            dot.extend(
                node.inputs
                    .iter()
                    .map(|input| format!("  n{input} -> n{id};\n")),
            );
        }
        dot + "}\n"
    }

    fn pass(&self, event: Option<&Event>, cx: &mut impl Context<Output>) {
        let topology = &*self.topology;
        topology.with_sheet(|sheet| {
            match event {
                Some(event) => event.enter(sheet, Stamp::new(cx.event(), cx.clock_ns())),
                None => sheet.rows.push(Row::end(cx.clock_ns())),
            }
            Subtransactions::promising(self.rejects_before_writing, cx, |scope| {
                topology.evaluate(&self.inner, sheet, scope)
            });
            self.emit(sheet, |output| cx.emit(output.value));
        });
    }

    /// Takes a sheet's rows through one node after another. After a panic the earlier rows go on.
    fn pass_all(&self, sheet: &mut Sheet, cx: &mut AtOnce<'_>, outputs: &mut Vec<Emitted<Output>>) {
        let mut panic = None;
        for &node in &*self.inner {
            let (task, out) = sheet.task(&self.topology, node);
            if !task.rows.is_empty()
                && let Err(payload) =
                    catch_unwind(AssertUnwindSafe(|| task.step().run_at_once(&task, out, cx)))
            {
                let row = usize::from(out.next.row);
                cx.blame(sheet.rows[row].stamp.event);
                sheet.truncate(row);
                panic = Some(payload);
            }
        }
        self.emit(sheet, |output| outputs.push(output));
        if let Some(payload) = panic {
            resume_unwind(payload);
        }
    }

    /// Gives a sheet's outputs in their order.
    #[inline]
    pub(super) fn emit(&self, sheet: &Sheet, mut emit: impl FnMut(Emitted<Output>)) {
        let mut rests = SmallVec::<[_; 2]>::new();
        for &node in &*self.outputs {
            let column = &sheet.columns[self.topology.nodes[node].inputs[0]];
            rests.extend(column.shared().map(|all| (node, all, &column.runs[..])));
        }
        while let Some((node, all, rest)) = (rests.iter_mut().filter(|rest| !rest.2.is_empty()))
            .min_by_key(|rest| rest.2[0].origin.row)
        {
            let run = rest.split_off_first().expect("it has one");
            let row = &sheet.rows[usize::from(run.origin.row)];
            (run.start..run.end).for_each(|place| emit(Output::emitted(row, *node, all.at(place))));
        }
    }
}

impl Operator for Dataflow {
    type Event = Event;
    type Output = Output;

    const AT_ONCE: bool = true;

    fn process_all<'e>(
        &self,
        events: impl Iterator<Item = (&'e Event, Stamp)>,
        cx: &mut AtOnce<'_>,
        outputs: &mut Vec<Emitted<Output>>,
    ) {
        let mut events = events.peekable();
        while events.peek().is_some() {
            self.topology.with_sheet(|sheet| {
                (events.by_ref().take(ROWS)).for_each(|(event, stamp)| event.enter(sheet, stamp));
                self.pass_all(sheet, cx, outputs);
            });
        }
    }

    fn process(&self, event: &Event, cx: &mut impl Context<Output>) -> Result<(), Reject> {
        self.pass(Some(event), cx);
        Ok(())
    }

    fn hints(&self, event: &Event, hints: &mut Hints) -> bool {
        let (hints, owner) = (Some(hints), None);
        self.foresee(event, &mut Footprint { hints, owner });
        true
    }

    fn owner(&self, event: &Event) -> Option<Owner<'_>> {
        let mut footprint = Footprint::default();
        self.foresee(event, &mut footprint);
        (footprint.owner).unwrap_or_else(|| Some(self.nothing.owner(&event.time)))
    }

    fn rejects_before_writing(&self) -> bool {
        self.rejects_before_writing
    }

    fn finish(&self, cx: &mut impl Context<Output>) -> Result<(), Reject> {
        self.pass(None, cx);
        Ok(())
    }

    fn downcast(&self) -> Option<Downcast<'_, Event>> {
        Downcast::of(self)
    }
}
