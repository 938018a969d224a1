//! From a description to a graph that can run, or to what is wrong with it.

use std::collections::HashMap;

use inorder_stm::Schema;

use super::error::{GraphError, MAX_NODES};
use super::folded::Dataflow;
use super::vertex::{Role, Vertex, topological_order};

#[derive(Default)]
pub(super) struct Draft {
    pub nodes: Vec<Vertex>,
    pub schema: Schema,
    pub seed: u64,
    /// The first that was made.
    pub mistake: Option<GraphError>,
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
