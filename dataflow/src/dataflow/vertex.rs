//! One node of a described graph.

use std::ops::Range;
use std::sync::Arc;

use super::steps::Step;
use super::value::{Value, ValueType};
use crate::graph::time::{Pace, Paced};

pub(super) struct Vertex {
    pub name: String,
    pub kind: &'static str,
    /// The lengths of its windows, by which its state is to be read.
    pub detail: String,
    /// The node at each of its ports.
    pub inputs: Vec<usize>,
    pub role: Role,
    pub emits: ValueType,
    /// Its tables in the graph's schema.
    pub tables: Range<usize>,
    pub group: Option<String>,
    pub own_clock: bool,
    /// Whether it ignores its values' dates.
    pub own_time: bool,
    /// Of the edge at each port.
    pub ports: Vec<Pace>,
    /// Whether its values' lineage can reach an operator, whose random numbers it seeds.
    pub seeds: bool,
    /// Of an input: its place among events of equal time.
    pub rank: usize,
}

pub(super) type TimeOf = Arc<dyn Fn(&Value) -> i64 + Send + Sync>;

pub(super) enum Role {
    Input(Option<TimeOf>),
    Output(Box<dyn Step>),
    /// Stands for the node of its name, until the graph is built.
    Reference,
    Stateless(Box<dyn Step>),
    Stateful(Box<dyn Step>),
}

impl Role {
    #[inline]
    pub fn step(&self) -> Option<&dyn Step> {
        match self {
            Self::Output(step) | Self::Stateless(step) | Self::Stateful(step) => Some(&**step),
            Self::Input(_) | Self::Reference => None,
        }
    }

    pub fn timely(&self) -> Option<&dyn Paced> {
        self.step()?.as_timely()
    }

    pub fn is_stateful(&self) -> bool {
        matches!(self, Self::Stateful(_))
    }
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
