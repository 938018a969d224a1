//! What crosses a cut for one batch of input events.

use inorder_stm::stream::{Emitted, Stamp};
use inorder_stm::{BoxError, Error};
use serde::{Deserialize, Serialize};

use super::{Arrival, Group};
use crate::dataflow::evaluate::Row;
use crate::dataflow::value::{Item, take};
use crate::dataflow::{Dataflow, Event, MAX_NODES, Output};
use crate::graph::time::{Date, Origin, Timing};

/// Added to an entry's node if times follow it. Input logs of earlier releases have none.
const DATED: usize = 2 * MAX_NODES;
/// The node of an entry without a value.
const NO_NODE: usize = MAX_NODES;

pub struct Entry {
    /// The place in its batch of the input event that it came of.
    pub(super) place: u32,
    pub(super) row: Row,
    pub(in crate::dataflow) item: Option<Item>,
}

impl Entry {
    fn node(&self) -> usize {
        self.item.as_ref().map_or(NO_NODE, |item| item.node)
    }

    fn encode(&self, bytes: &mut Vec<u8>) -> postcard::Result<()> {
        let (Row { stamp, timing, .. }, item) = (self.row, self.item.as_ref());
        let (lineage, date) = item.map_or((0, Date::NONE), |item| {
            (item.origin.lineage, item.origin.date)
        });
        let head = (
            self.place,
            stamp.event,
            stamp.clock_ns,
            DATED + self.node(),
            lineage,
        );
        postcard::to_io(&(head, timing, date), &mut *bytes)?;
        item.map_or(Ok(()), |item| item.value.encode(bytes))
    }

    pub(in crate::dataflow) fn witness(&self, bytes: &mut Vec<u8>) {
        // A value that cannot be serialised fails wherever it must be stored.
        _ = self.encode(bytes);
    }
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
        let entry = |(place, (event, stamp)): (u32, (&Event, Stamp))| Entry {
            place,
            row: Row::of(stamp, event.timing),
            item: event.value.clone().map(|value| Item {
                node: event.node,
                origin: event.origin(0),
                value,
            }),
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
            row: arrival.place,
            event: arrival.row.stamp.event,
            message,
        });
        Self {
            entries,
            end_clock_ns: inputs[0].end_clock_ns,
            failure: own.or_else(|| first_failure(inputs).cloned()),
        }
    }

    /// The last group's values, as the graph's outputs.
    pub fn outputs(&self) -> impl Iterator<Item = Emitted<Output>> {
        let output = |entry: &Entry| {
            let Item { node, value, .. } = entry.item.clone()?;
            Some(Output::emitted(&entry.row, node, value))
        };
        self.entries.iter().filter_map(output)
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
        (self.entries.iter()).try_for_each(|entry| entry.encode(&mut bytes))?;
        Ok(bytes)
    }

    pub fn decode(dataflow: &Dataflow, mut bytes: &[u8]) -> Result<Self, BoxError> {
        let (end_clock_ns, failure) = take(&mut bytes)?;
        let mut entries = Vec::new();
        while !bytes.is_empty() {
            let (place, event, clock_ns, node, lineage): (_, _, _, usize, _) = take(&mut bytes)?;
            let (node, (timing, date)) = match node.checked_sub(DATED) {
                Some(node) => (node, take(&mut bytes)?),
                None => (node, (Timing::NONE, Date::NONE)),
            };
            let mut item = None;
            if node != NO_NODE {
                let vertex =
                    (dataflow.topology.nodes.get(node)).ok_or("a value of an unknown node")?;
                let value = (vertex.emits.decode)(&mut bytes).map_err(|cause| {
                    format!("a value of node `{}` does not fit: {cause}", vertex.name)
                })?;
                let origin = Origin {
                    lineage,
                    ..Origin::new(date, 0)
                };
                item = Some(Item {
                    node,
                    origin,
                    value,
                });
            }
            let row = Row::of(Stamp::new(event, clock_ns), timing);
            entries.push(Entry { place, row, item });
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
    /// The group's events for one batch, given the slice of each of its inputs. Where those race, the
    /// end of one is not yet the group's.
    pub fn arrivals(&self, inputs: &[&Slice], own_clock_ns: u64, is_end: bool) -> Vec<Arrival> {
        let rows = first_failure(inputs).map_or(u32::MAX, |failure| failure.row);
        let is_wanted = |node| node == NO_NODE || self.imports.binary_search(&node).is_ok();
        let mut entries: Vec<_> = (inputs.iter().flat_map(|slice| &slice.entries))
            .filter(|entry| entry.place < rows && is_wanted(entry.node()))
            .collect();
        // Stable, so that a node's values stay in the order in which it emitted them.
        entries.sort_by_key(|entry| entry.place);
        let arrival = |place, row: Row, entries: &[&Entry]| Arrival {
            place,
            row,
            own_clock_ns: Some(own_clock_ns),
            items: entries
                .iter()
                .filter_map(|entry| entry.item.clone())
                .collect(),
            echoes: row.timing.is_tick,
        };
        match inputs[0].end_clock_ns.filter(|_| is_end) {
            Some(_) if rows == 0 => Vec::new(),
            Some(clock_ns) => vec![arrival(0, Row::end(clock_ns), &entries)],
            None => (entries.chunk_by(|a, b| a.place == b.place))
                .map(|row| {
                    arrival(
                        row[0].place,
                        Row::of(row[0].row.stamp, row[0].row.timing),
                        row,
                    )
                })
                .collect(),
        }
    }
}
