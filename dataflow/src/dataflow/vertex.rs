//! One node of a described graph.

use std::ops::Range;

use inorder_stm::drive::Subtransactions;
use inorder_stm::stream::Stamp;
use inorder_stm::{Operator, State, StateValue};

use super::value::{Value, ValueType};

pub(super) type Emit<'e> = dyn FnMut(Value) + 'e;
pub(super) type Expand = Box<dyn Fn(&Value, &mut Emit<'_>) + Send + Sync>;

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
}

pub(super) enum Role {
    Input,
    Output,
    /// Stands for the node of its name, until the graph is built.
    Reference,
    Stateless(Expand),
    Stateful(Box<dyn AnyOperator>),
}

pub(super) trait AnyOperator: Send + Sync {
    /// Without a port and its value, this is the end-of-stream call.
    fn step(
        &self,
        scope: &mut Subtransactions<'_>,
        stamp_and_seed: (Stamp, u64),
        input: Option<(usize, &Value)>,
        emit: &mut Emit<'_>,
    );
    fn late(&self, state: &State) -> u64;
}

pub(super) struct NodeOperator<O: Operator> {
    pub operator: O,
    /// Makes an event of a port and its value. Without it, the value is the event.
    pub convert: Option<fn(usize, &Value) -> O::Event>,
    pub late: fn(&O, &State) -> u64,
}

impl<O: Operator> NodeOperator<O> {
    pub fn new(operator: O) -> Self {
        Self {
            operator,
            convert: None,
            late: |_, _| 0,
        }
    }
}

impl<O: Operator<Event: 'static, Output: StateValue> + Send> AnyOperator for NodeOperator<O> {
    fn step(
        &self,
        scope: &mut Subtransactions<'_>,
        (stamp, seed): (Stamp, u64),
        input: Option<(usize, &Value)>,
        emit: &mut Emit<'_>,
    ) {
        let converted = (input.zip(self.convert)).map(|((port, value), make)| make(port, value));
        let event = (converted.as_ref()).or_else(|| input.map(|(_, value)| value.typed()));
        let outputs = scope.run(stamp, seed, |cx| match event {
            Some(event) => self.operator.process(event, cx),
            None => self.operator.finish(cx),
        });
        outputs
            .into_iter()
            .for_each(|output| emit(Value::new(output)));
    }

    fn late(&self, state: &State) -> u64 {
        (self.late)(&self.operator, state)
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
