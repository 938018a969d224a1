//! What crosses a cut for one batch of input events.

use inorder_stm::stream::{Emitted, Stamp};
use inorder_stm::{BoxError, Error};
use serde::{Deserialize, Serialize};

use super::{Arrival, Group};
use crate::dataflow::evaluate::Pass;
use crate::dataflow::value::{Item, take};
use crate::dataflow::{Dataflow, Event, Output};

pub struct Entry {
    /// The place in its batch of the input event that it came of.
    pub(super) row: u32,
    pub(super) stamp: Stamp,
    pub(super) item: Item,
}

/// A real panic. It travels after the values of earlier events, so that those reach the sink.
#[derive(Clone, Serialize, Deserialize)]
struct Failure {
    row: u32,
    event: u64,
    message: String,
}

/// The values that one group made of one batch, in order of row and then of node.
#[derive(Default)]
pub struct Slice {
    entries: Vec<Entry>,
    /// In the batch that ends the stream, the latest clock of any event.
    end_clock_ns: Option<u64>,
    failure: Option<Failure>,
}

impl Slice {
    /// A batch of the source.
    pub fn of_events<'e>(events: impl Iterator<Item = (&'e Event, Stamp)>) -> Self {
        let entry = |(row, (event, stamp)): (u32, (&Event, Stamp))| Entry {
            row,
            stamp,
            item: event.0.clone(),
        };
        Self {
            entries: (0..).zip(events).map(entry).collect(),
            ..Self::default()
        }
    }

    /// The source's last batch.
    pub fn end(clock_ns: u64) -> Self {
        Self {
            end_clock_ns: Some(clock_ns),
            ..Self::default()
        }
    }

    /// What a group made of `inputs`. A panic comes with the arrival at fault.
    pub fn made_of(
        inputs: &[&Self],
        entries: Vec<Entry>,
        panic: Option<(&Arrival, String)>,
    ) -> Self {
        let own = panic.map(|(arrival, message)| Failure {
            row: arrival.row,
            event: arrival.pass.stamp.event,
            message,
        });
        Self {
            entries,
            end_clock_ns: inputs[0].end_clock_ns,
            failure: own.or_else(|| first_failure(inputs).cloned()),
        }
    }

    /// The last group's values, as the graph's outputs.
    pub fn outputs(&self) -> impl ExactSizeIterator<Item = Emitted<Output>> {
        let output =
            |entry: &Entry| Emitted::new(entry.stamp.event, Output::new(entry.item.clone()));
        self.entries.iter().map(output)
    }

    /// The failure that follows its values, if any.
    pub fn ending(&self) -> Result<(), Error> {
        self.failure.clone().map_or(Ok(()), |failure| {
            Err(Error::Panic {
                event: failure.event,
                message: failure.message,
            })
        })
    }

    pub fn encode(&self) -> Result<Vec<u8>, BoxError> {
        let mut bytes = postcard::to_stdvec(&(self.end_clock_ns, &self.failure))?;
        for Entry { row, stamp, item } in &self.entries {
            let head = (row, stamp.event, stamp.clock_ns, item.node, item.lineage);
            postcard::to_io(&head, &mut bytes)?;
            item.value.encode(&mut bytes)?;
        }
        Ok(bytes)
    }

    pub fn decode(dataflow: &Dataflow, mut bytes: &[u8]) -> Result<Self, BoxError> {
        let (end_clock_ns, failure) = take(&mut bytes)?;
        let mut entries = Vec::new();
        while !bytes.is_empty() {
            let (row, event, clock_ns, node, lineage): (_, _, _, usize, _) = take(&mut bytes)?;
            let vertex = (dataflow.topology.nodes.get(node)).ok_or("a value of an unknown node")?;
            let value = (vertex.emits.decode)(&mut bytes).map_err(|cause| {
                format!("a value of node `{}` does not fit: {cause}", vertex.name)
            })?;
            entries.push(Entry {
                row,
                stamp: Stamp::new(event, clock_ns),
                item: Item {
                    node,
                    lineage,
                    value,
                },
            });
        }
        Ok(Self {
            entries,
            end_clock_ns,
            failure,
        })
    }
}

fn first_failure<'s>(slices: &[&'s Slice]) -> Option<&'s Failure> {
    let failures = slices.iter().filter_map(|slice| slice.failure.as_ref());
    failures.min_by_key(|failure| failure.row)
}

impl Group {
    /// The group's events for one batch, given the slice of each of its inputs.
    pub fn arrivals(&self, inputs: &[&Slice], own_clock_ns: u64) -> Vec<Arrival> {
        let rows = first_failure(inputs).map_or(u32::MAX, |failure| failure.row);
        let mut entries: Vec<_> = (inputs.iter().flat_map(|slice| &slice.entries))
            .filter(|entry| {
                entry.row < rows && self.imports.binary_search(&entry.item.node).is_ok()
            })
            .collect();
        // Stable, so that a node's values stay in the order in which it emitted them.
        entries.sort_by_key(|entry| (entry.row, entry.item.node));
        let arrival = |row, pass, entries: &[&Entry]| Arrival {
            row,
            pass: Pass {
                own_clock_ns: Some(own_clock_ns),
                ..pass
            },
            items: entries.iter().map(|entry| entry.item.clone()).collect(),
        };
        match inputs[0].end_clock_ns {
            Some(_) if rows == 0 => Vec::new(),
            Some(clock_ns) => vec![arrival(0, Pass::end(clock_ns), &entries)],
            None => (entries.chunk_by(|a, b| a.row == b.row))
                .map(|row| arrival(row[0].row, Pass::of(row[0].stamp), row))
                .collect(),
        }
    }
}
