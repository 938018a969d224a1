//! The one definition of what a graph computes. Every way of running one calls this, on all of
//! its nodes or on some.

use inorder_stm::Schema;
use inorder_stm::drive::Subtransactions;
use inorder_stm::stream::Stamp;

use super::value::{Item, Value};
use super::vertex::{Role, Vertex};

/// A checked graph. A node's number is greater than those of its inputs.
pub(super) struct Topology {
    pub nodes: Vec<Vertex>,
    pub schema: Schema,
    pub seed: u64,
}

/// One input event, or the end of the stream, on its way through the graph.
#[derive(Clone, Copy)]
pub(super) struct Pass {
    pub stamp: Stamp,
    /// The logged clock of the process, under passive replication.
    pub own_clock_ns: Option<u64>,
    pub is_end: bool,
}

impl Pass {
    pub fn of(stamp: Stamp) -> Self {
        Self {
            stamp,
            own_clock_ns: None,
            is_end: false,
        }
    }

    pub fn end(clock_ns: u64) -> Self {
        Self {
            is_end: true,
            ..Self::of(Stamp::new(u64::MAX, clock_ns))
        }
    }
}

/// Mixes by SplitMix64's finaliser, which is the same in every build and on every platform.
fn mix(hash: u64, more: u64) -> u64 {
    let mut bits = (hash.rotate_left(29) ^ more).wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// The items of one node, among items in order of node.
pub(super) fn emitted_by(items: &[Item], node: usize) -> std::ops::Range<usize> {
    items.partition_point(|item| item.node < node)..items.partition_point(|item| item.node <= node)
}

impl Topology {
    /// Takes a pass through `nodes`, and returns all that they emit. Like it, `imported` is in
    /// order of node, and holds what the nodes before them emitted.
    pub fn evaluate(
        &self,
        nodes: impl Iterator<Item = usize>,
        scope: &mut Subtransactions<'_>,
        pass: Pass,
        imported: &[Item],
    ) -> Vec<Item> {
        let mut emitted = Vec::new();
        for node in nodes {
            for (port, &from) in self.nodes[node].inputs.iter().enumerate() {
                for item in &imported[emitted_by(imported, from)] {
                    self.step(node, Some(scope), pass, Some((port, item)), &mut emitted);
                }
                for place in emitted_by(&emitted, from) {
                    let item = emitted[place].clone();
                    self.step(node, Some(scope), pass, Some((port, &item)), &mut emitted);
                }
            }
            if pass.is_end {
                self.step(node, Some(scope), pass, None, &mut emitted);
            }
        }
        emitted
    }

    /// One node's handling of the item at a port or, without one, of the end of the stream. Only a
    /// stateful node needs a scope of subtransactions.
    pub fn step(
        &self,
        node: usize,
        scope: Option<&mut Subtransactions<'_>>,
        pass: Pass,
        input: Option<(usize, &Item)>,
        emitted: &mut Vec<Item>,
    ) {
        let vertex = &self.nodes[node];
        let (port, parent) =
            input.map_or((u32::MAX as usize, 0), |(port, item)| (port, item.lineage));
        let step = mix(parent, (node as u64) << 32 | port as u64);
        let first = emitted.len();
        let emit = &mut |value: Value| {
            let lineage = step.wrapping_add((emitted.len() - first) as u64);
            emitted.push(Item {
                node,
                lineage,
                value,
            });
        };
        let input = input.map(|(port, item)| (port, &item.value));
        match (&vertex.role, input) {
            (Role::Stateful(operator), _) => {
                let own_clock_ns = pass.own_clock_ns.filter(|_| vertex.own_clock);
                let clock_ns = own_clock_ns.unwrap_or(pass.stamp.clock_ns);
                let stamp = Stamp::new(pass.stamp.event, clock_ns);
                let seed = mix(mix(self.seed, pass.stamp.event), step);
                operator.step(scope.expect("it has state"), (stamp, seed), input, emit);
            }
            (Role::Stateless(expand), Some((_, value))) => expand(value, emit),
            (Role::Output, Some((_, value))) => emit(value.clone()),
            _ => {}
        }
    }
}
