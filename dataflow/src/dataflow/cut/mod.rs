//! A graph cut into groups of nodes, each of which is an operator. This is for replication.
//!
//! The first group holds all the inputs and the last all the outputs. So the source has one
//! consumer and the sink one producer, whatever fans out and in between them.

mod slice;

use std::ops::Range;
use std::sync::Arc;

use inorder_stm::drive::Subtransactions;
use inorder_stm::{Context, Hints, Operator, Reject};

use super::error::GraphError;
use super::evaluate::{Row, Sheet, Topology};
use super::value::Item;
use super::vertex::{Role, topological_order};
use crate::graph::time::{Footprint, Timing};
pub use slice::{Entry, Slice};

pub struct Group {
    topology: Arc<Topology>,
    name: String,
    nodes: Vec<usize>,
    /// The groups that feed it.
    inputs: Vec<usize>,
    /// The nodes whose items it takes from outside, and those whose items it sends on.
    imports: Vec<usize>,
    exports: Vec<usize>,
    rejects_before_writing: bool,
}

/// All that reaches a group of one input event.
pub struct Arrival {
    /// The event's place in its batch.
    pub(super) place: u32,
    row: Row,
    own_clock_ns: Option<u64>,
    items: Vec<Item>,
    /// Whether an entry without a value follows its others, as one must for a tick to travel on.
    echoes: bool,
}

impl Group {
    fn new(topology: Arc<Topology>, name: String) -> Self {
        Self {
            topology,
            name,
            nodes: Vec::new(),
            inputs: Vec::new(),
            imports: Vec::new(),
            exports: Vec::new(),
            rejects_before_writing: true,
        }
    }

    fn add(&mut self, node: usize) {
        let step = self.topology.nodes[node].role.step();
        self.rejects_before_writing &= step.is_none_or(|step| step.rejects_before_writing());
        self.nodes.push(node);
    }

    /// One node, as an operator for a stage's executor.
    pub(super) fn of_node(topology: Arc<Topology>, node: usize) -> Self {
        let vertex = &topology.nodes[node];
        let mut group = Self::new(Arc::clone(&topology), vertex.name.clone());
        group.add(node);
        (group.imports, group.exports) = (vertex.inputs.clone(), vec![node]);
        group.imports.sort_unstable();
        group.imports.dedup();
        group
    }

    /// The events of a group [of one node](Self::of_node). An operator's steps are independent of
    /// their rows, so each is an event of its own, and those of one row can run side by side.
    pub(super) fn unpack(&self, sheet: &Sheet) -> Vec<Arrival> {
        let is_operator = self.topology.nodes[self.nodes[0]].role.timely().is_none();
        let mut items = Vec::from_iter(self.imports.iter().flat_map(|&node| sheet.items(node)));
        items.sort_by_key(|item| item.origin.row);
        let (mut items, mut arrivals) = (items.into_iter().peekable(), Vec::new());
        for (place, &row) in (0..).zip(&sheet.rows) {
            let arrival = |row, items| Arrival {
                place,
                row,
                own_clock_ns: None,
                items,
                echoes: true,
            };
            let mut own = Vec::from_iter(std::iter::from_fn(|| {
                items.next_if(|item| u32::from(item.origin.row) == place)
            }));
            if is_operator {
                let step = Row::of(row.stamp, Timing::NONE);
                arrivals.extend(own.drain(..).map(|item| arrival(step, vec![item])));
            }
            if !own.is_empty() || row.is_end || row.timing.is_tick && !is_operator {
                arrivals.push(arrival(row, own));
            }
        }
        arrivals
    }

    fn with_sheet<R>(&self, arrival: &Arrival, body: impl FnOnce(&mut Sheet) -> R) -> R {
        self.topology.with_sheet(|sheet| {
            sheet.rows.push(arrival.row);
            sheet.own_clock_ns = arrival.own_clock_ns;
            arrival.items.iter().for_each(|item| sheet.add(item, 0));
            body(sheet)
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The groups that feed it. The source feeds the first.
    pub fn inputs(&self) -> &[usize] {
        &self.inputs
    }

    /// The groups and the inputs that feed it, if each input has a source of its own.
    pub fn feeders(&self, groups: &[Self]) -> (Vec<usize>, Vec<&str>) {
        let nodes = &self.topology.nodes;
        let is_taken = |import: &&usize| {
            self.nodes
                .iter()
                .any(|&node| nodes[node].inputs.contains(import))
        };
        let (inputs, others): (Vec<usize>, Vec<usize>) = (self.imports.iter().filter(is_taken))
            .partition(|&&node| nodes[node].inputs.is_empty());
        let feeds = |group: &usize| others.iter().any(|&node| groups[*group].holds(node));
        let names = inputs.into_iter().map(|node| &*nodes[node].name);
        ((0..groups.len()).filter(feeds).collect(), names.collect())
    }

    pub fn tables(&self) -> impl Iterator<Item = Range<usize>> {
        (self.nodes.iter()).map(|&node| self.topology.nodes[node].tables.clone())
    }

    pub(super) fn holds(&self, node: usize) -> bool {
        self.nodes.contains(&node)
    }
}

impl Operator for Group {
    type Event = Arrival;
    type Output = Entry;

    fn process(&self, arrival: &Arrival, cx: &mut impl Context<Entry>) -> Result<(), Reject> {
        let (place, row) = (arrival.place, arrival.row);
        self.with_sheet(arrival, |sheet| {
            Subtransactions::promising(self.rejects_before_writing, cx, |scope| {
                self.topology.evaluate(&self.nodes, sheet, scope)
            });
            let items = self
                .exports
                .iter()
                .flat_map(|&node| sheet.items(node))
                .map(Some);
            (items.chain(arrival.echoes.then_some(None)))
                .for_each(|item| cx.emit(Entry { place, row, item }));
        });
        Ok(())
    }

    fn hints(&self, arrival: &Arrival, hints: &mut Hints) -> bool {
        let (hints, owner) = (Some(hints), None);
        let footprint = &mut Footprint { hints, owner };
        self.with_sheet(arrival, |sheet| {
            self.topology.foresee(&self.nodes, sheet, footprint)
        });
        true
    }

    fn rejects_before_writing(&self) -> bool {
        self.rejects_before_writing
    }
}

/// Names the groups, and says which each node is in.
fn assign(topology: &Topology) -> Result<(Vec<String>, Vec<usize>), GraphError> {
    let mut names: Vec<String> = Vec::new();
    let mut group_of: Vec<usize> = Vec::new();
    for node in &topology.nodes {
        let own = node.role.is_stateful().then_some(&node.name);
        let group = match node.group.as_ref().or(own) {
            Some(_) if matches!(node.role, Role::Input(_)) => {
                let cause = "an input belongs to the first group";
                return Err(GraphError::invalid(&node.name, cause));
            }
            Some(name) if name.is_empty() || name.contains(char::is_control) => {
                let cause = "its group's name must be one line of text";
                return Err(GraphError::invalid(&node.name, cause));
            }
            Some(name) => (names.iter().position(|known| known == name)).unwrap_or_else(|| {
                names.push(name.clone());
                names.len() - 1
            }),
            None => (node.inputs.iter().map(|&input| group_of[input]).max()).unwrap_or(0),
        };
        group_of.push(group);
    }
    let is_output = |&node: &usize| matches!(topology.nodes[node].role, Role::Output(_));
    let outputs = Vec::from_iter((0..group_of.len()).filter(is_output));
    if names.is_empty() || (outputs.iter()).any(|&node| group_of[node] != group_of[outputs[0]]) {
        let mut name = "outputs".to_owned();
        while names.contains(&name) {
            name.push('+');
        }
        (outputs.iter()).for_each(|&node| group_of[node] = names.len());
        names.push(name);
    }
    Ok((names, group_of))
}

pub(super) fn groups(topology: &Arc<Topology>) -> Result<Vec<Group>, GraphError> {
    let (names, group_of) = assign(topology)?;
    let empty = |name| Group::new(Arc::clone(topology), name);
    let mut groups: Vec<_> = names.into_iter().map(empty).collect();
    for (id, node) in topology.nodes.iter().enumerate() {
        let own = group_of[id];
        groups[own].add(id);
        match node.role {
            Role::Input(_) => groups[own].imports.push(id),
            Role::Output(_) => groups[own].exports.push(id),
            _ => {}
        }
        for &input in node.inputs.iter().filter(|&&input| group_of[input] != own) {
            groups[group_of[input]].exports.push(input);
            groups[own].imports.push(input);
            groups[own].inputs.push(group_of[input]);
        }
    }
    for group in &mut groups {
        for list in [&mut group.inputs, &mut group.imports, &mut group.exports] {
            list.sort_unstable();
            list.dedup();
        }
    }
    // Every node descends from an input and leads to an output, so without a cycle the group of
    // the inputs comes first, and that of the outputs last.
    let order =
        topological_order(groups.len(), |group| &groups[group].inputs).map_err(|group| {
            let Group { name, nodes, .. } = &groups[group];
            let cause = format!("its group `{name}` both feeds another group and is fed by it");
            GraphError::invalid(&topology.nodes[nodes[nodes.len() - 1]].name, cause)
        })?;
    let mut places = vec![0; order.len()];
    (order.iter().enumerate()).for_each(|(place, &group)| places[group] = place);
    let mut placed: Vec<_> = places.iter().copied().zip(groups).collect();
    placed.sort_by_key(|(place, _)| *place);
    let renumbered = placed.into_iter().map(|(_, mut group)| {
        (group.inputs.iter_mut()).for_each(|input| *input = places[*input]);
        group
    });
    Ok(renumbered.collect())
}
