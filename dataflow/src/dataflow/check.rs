//! From a description to a graph that can run, or to what is wrong with it.

use std::collections::HashMap;

use super::describe::Draft;
use super::folded::Dataflow;
use super::vertex::{Role, Vertex};

/// The most nodes in a graph.
pub const MAX_NODES: usize = 1024;

/// Why a graph cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GraphError {
    /// The node of this name takes, by some way, its own values.
    #[error("node `{0}` is part of a cycle")]
    Cycle(String),
    /// Nothing that the node of this name emits can reach an output.
    #[error("node `{0}` leads to no output")]
    LeadsNowhere(String),
    /// No node has this name.
    #[error("the graph has no node `{0}`")]
    Unknown(String),
    /// A node, or its placement, makes no sense.
    #[error("node `{node}`: {cause}")]
    Invalid {
        /// Its name.
        node: String,
        /// What is wrong.
        cause: String,
    },
    /// It has no nodes, or more than [`MAX_NODES`].
    #[error("a graph has 1 to {MAX_NODES} nodes, not {0}")]
    Size(usize),
}

impl GraphError {
    pub(super) fn invalid(node: &str, cause: impl ToString) -> Self {
        Self::Invalid {
            node: node.to_owned(),
            cause: cause.to_string(),
        }
    }
}

pub(super) fn build(mut draft: Draft) -> Result<Dataflow, GraphError> {
    draft.mistake.take().map_or(Ok(()), Err)?;
    let is_real = |node: &Vertex| !matches!(node.role, Role::Reference);
    let size = draft.nodes.iter().filter(|node| is_real(node)).count();
    if !(1..=MAX_NODES).contains(&size) {
        return Err(GraphError::Size(size));
    }
    resolve_references(&mut draft.nodes)?;
    let nodes = &draft.nodes;
    let mut order = topological_order(nodes.len(), |node| &nodes[node].inputs)
        .map_err(|node| GraphError::Cycle(nodes[node].name.clone()))?;
    order.retain(|&node| is_real(&nodes[node]));

    let mut useful: Vec<_> = (nodes.iter().map(|node| matches!(node.role, Role::Output))).collect();
    for &node in order.iter().rev() {
        if !useful[node] {
            return Err(GraphError::LeadsNowhere(nodes[node].name.clone()));
        }
        (nodes[node].inputs.iter()).for_each(|&input| useful[input] = true);
    }

    let mut places = vec![usize::MAX; nodes.len()];
    (order.iter().enumerate()).for_each(|(place, &node)| places[node] = place);
    let mut placed: Vec<_> = places.iter().copied().zip(draft.nodes).collect();
    placed.sort_by_key(|(place, _)| *place);
    let sorted = placed.into_iter().take(size).map(|(_, mut node)| {
        (node.inputs.iter_mut()).for_each(|input| *input = places[*input]);
        node
    });
    Dataflow::new(sorted.collect(), draft.schema, draft.seed)
}

fn resolve_references(nodes: &mut [Vertex]) -> Result<(), GraphError> {
    let mut by_name = HashMap::new();
    for (id, node) in nodes.iter().enumerate() {
        if node.name.is_empty() || node.name.contains(char::is_control) {
            let name = node.name.escape_debug().to_string();
            return Err(GraphError::invalid(&name, "a name is one line of text"));
        } else if !matches!(node.role, Role::Reference) && by_name.insert(&node.name, id).is_some()
        {
            return Err(GraphError::invalid(&node.name, "two nodes have this name"));
        }
    }
    let target_of = |node: &Vertex| {
        let id =
            *(by_name.get(&node.name)).ok_or_else(|| GraphError::Unknown(node.name.clone()))?;
        let (wanted, emitted) = (node.emits, nodes[id].emits);
        let cause = if wanted.id != emitted.id {
            format!("it emits {}, and is taken as {}", emitted.name, wanted.name)
        } else if matches!(node.role, Role::Reference) && (node.group.is_some() || node.own_clock) {
            "its group and its clock are set where it is added".to_owned()
        } else {
            return Ok(id);
        };
        Err(GraphError::invalid(&node.name, cause))
    };
    let targets = nodes.iter().map(target_of).collect::<Result<Vec<_>, _>>()?;
    for input in nodes.iter_mut().flat_map(|node| &mut node.inputs) {
        *input = targets[*input];
    }
    Ok(())
}

/// Each of `0..count` after its inputs, and otherwise in order. The error is one on a cycle.
pub(super) fn topological_order<'a>(
    count: usize,
    inputs: impl Fn(usize) -> &'a [usize],
) -> Result<Vec<usize>, usize> {
    let mut entered = vec![false; count];
    let mut placed = vec![false; count];
    let mut order = Vec::new();
    for root in 0..count {
        let mut path = Vec::from_iter((!placed[root]).then_some(root));
        while let Some(&node) = path.last() {
            entered[node] = true;
            match inputs(node).iter().find(|&&input| !placed[input]) {
                Some(&input) if entered[input] => return Err(input),
                Some(&input) => path.push(input),
                None => {
                    placed[node] = true;
                    order.extend(path.pop());
                }
            }
        }
    }
    Ok(order)
}
