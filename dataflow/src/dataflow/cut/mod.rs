//! A graph cut into groups of nodes, each of which is an operator. This is for replication.
//!
//! The first group holds all the inputs and the last all the outputs. So the source has one
//! consumer and the sink one producer, whatever fans out and in between them.

mod slice;

use std::ops::Range;
use std::sync::Arc;

use inorder_stm::drive::Subtransactions;
use inorder_stm::{Context, Operator, Reject};

use super::error::GraphError;
use super::evaluate::{Pass, Topology, emitted_by};
use super::value::Item;
use super::vertex::{Role, topological_order};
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
}

/// All that reaches a group of one input event.
pub struct Arrival {
    /// The event's place in its batch.
    row: u32,
    pass: Pass,
    items: Vec<Item>,
}

impl Group {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The groups that feed it. The source feeds the first.
    pub fn inputs(&self) -> &[usize] {
        &self.inputs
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
        let Arrival { row, pass, items } = arrival;
        let emitted = Subtransactions::scope(cx, |scope| {
            (self.topology).evaluate(self.nodes.iter().copied(), scope, *pass, items)
        });
        for &node in &self.exports {
            // An input's item is handed on as it came.
            for items in [items, &emitted] {
                for item in &items[emitted_by(items, node)] {
                    cx.emit(Entry {
                        row: *row,
                        stamp: pass.stamp,
                        item: item.clone(),
                    });
                }
            }
        }
        Ok(())
    }
}

/// Names the groups, and says which each node is in.
fn assign(topology: &Topology) -> Result<(Vec<String>, Vec<usize>), GraphError> {
    let mut names: Vec<String> = Vec::new();
    let mut group_of: Vec<usize> = Vec::new();
    for node in &topology.nodes {
        let own = matches!(node.role, Role::Stateful(_)).then_some(&node.name);
        let group = match node.group.as_ref().or(own) {
            Some(_) if matches!(node.role, Role::Input) => {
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
    let is_output = |&node: &usize| matches!(topology.nodes[node].role, Role::Output);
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
    let empty = |name| Group {
        topology: Arc::clone(topology),
        name,
        nodes: Vec::new(),
        inputs: Vec::new(),
        imports: Vec::new(),
        exports: Vec::new(),
    };
    let mut groups: Vec<_> = names.into_iter().map(empty).collect();
    for (id, node) in topology.nodes.iter().enumerate() {
        let own = group_of[id];
        groups[own].nodes.push(id);
        match node.role {
            Role::Input => groups[own].imports.push(id),
            Role::Output => groups[own].exports.push(id),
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
