//! From a description to a graph that can run, or to what is wrong with it.

use std::collections::HashMap;

use inorder_stm::Schema;

use super::error::{GraphError, MAX_NODES};
use super::folded::Dataflow;
use super::vertex::{Role, Vertex, topological_order};
use crate::graph::time::Pace;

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

    let mut useful: Vec<_> = (nodes
        .iter()
        .map(|node| matches!(node.role, Role::Output(_))))
    .collect();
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
    let mut nodes = Vec::from_iter(sorted);
    find_paces(&mut nodes);
    find_seeds(&mut nodes);
    rank_inputs(&mut nodes);
    Dataflow::new(nodes, draft.schema, draft.seed)
}

fn find_paces(nodes: &mut [Vertex]) {
    let mut paces: Vec<Pace> = Vec::new();
    for node in nodes {
        node.ports = node.inputs.iter().map(|&input| paces[input]).collect();
        let together = node.ports.iter().copied().reduce(|a, b| Pace {
            is_derived: a.is_derived || b.is_derived,
            is_stepped: a.is_stepped && b.is_stepped,
            is_irregular: a.is_irregular || b.is_irregular,
            may_lead: a.may_lead || b.may_lead,
            has_ends: a.has_ends && b.has_ends,
            slack: a.slack.max(b.slack),
            reach: a.reach.max(b.reach),
        });
        let together = together.unwrap_or_default();
        paces.push(
            node.role
                .timely()
                .map_or(together, |node| node.pace(together)),
        );
    }
}

fn find_seeds(nodes: &mut [Vertex]) {
    for node in (0..nodes.len()).rev() {
        nodes[node].seeds |= nodes[node].role.is_stateful() && nodes[node].role.timely().is_none();
        for input in nodes[node].inputs.clone() {
            nodes[input].seeds |= nodes[node].seeds;
        }
    }
}

/// A merge takes values of equal time by port, and passes on at once what comes in order. So where
/// its ports go straight back to inputs, those take their turns in the order of the ports.
fn rank_inputs(nodes: &mut [Vertex]) {
    (nodes.iter_mut().enumerate()).for_each(|(rank, node)| node.rank = rank);
    for merge in (0..nodes.len()).rev() {
        let source = |&(mut node): &usize| {
            while let [input] = nodes[node].inputs[..] {
                node = input;
            }
            nodes[node].inputs.is_empty().then_some(node)
        };
        let ports = nodes[merge]
            .inputs
            .iter()
            .filter(|_| nodes[merge].kind == "merge");
        let inputs = Vec::from_iter(ports.filter_map(source));
        let mut ranks = Vec::from_iter(inputs.iter().map(|&input| nodes[input].rank));
        ranks.sort_unstable();
        (inputs.into_iter().zip(ranks)).for_each(|(input, rank)| nodes[input].rank = rank);
    }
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
