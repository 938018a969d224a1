//! A trace, or the packets that another process made of it, as a source of events.

use std::sync::Arc;

use inorder_stm::stream::{Batch, Pull, Request, Source, Stamp};
use inorder_stm::{BoxError, StateValue};

use super::{ReplayError, RowOperator};
use crate::trace::{Reader, Records, TraceError};

const PACKET_FORMAT: u32 = 1;

pub(crate) enum Supply<'a> {
    Trace(&'a mut Reader),
    /// One packet's events a pull, however many were asked for.
    Packets(&'a mut (dyn FnMut() -> Option<Vec<u8>> + Send)),
}

pub(super) struct TraceSource<'o, 's, O>(pub &'o Arc<O>, pub Supply<'s>);

/// Rows leave the source as text, and are parsed in parallel.
pub(super) struct Rows<O: RowOperator> {
    records: Records,
    operator: Option<Arc<O>>,
    pub(super) events: Vec<O::Event>,
    stamps: Vec<Stamp>,
}

type Take<'a, O> = dyn FnMut(&mut Rows<O>) -> Result<(), ReplayError> + 'a;

impl<O: RowOperator> TraceSource<'_, '_, O> {
    /// Hands up to `most` events to `take`, `step` at a time, on this thread. Returns how many.
    pub(super) fn drain(
        mut self,
        most: usize,
        step: usize,
        take: &mut Take<'_, O>,
    ) -> Result<usize, ReplayError> {
        let (mut rows, mut count) = (Rows::default(), 0);
        while count < most {
            let pull = self.pull(&mut rows, Request::up_to(step.min(most - count)));
            if pull.map_err(inorder_stm::Error::Source)? == Pull::End {
                break;
            }
            let parsed = rows.parse();
            count += rows.events.len();
            if !rows.events.is_empty() {
                take(&mut rows)?;
            }
            parsed?;
        }
        Ok(count)
    }
}

impl<O: RowOperator> Source<O::Event> for TraceSource<'_, '_, O> {
    type Batch = Rows<O>;

    fn pull(&mut self, rows: &mut Rows<O>, request: Request) -> Result<Pull, BoxError> {
        rows.events.clear();
        rows.stamps.clear();
        match &mut self.1 {
            Supply::Trace(reader) => {
                rows.operator.get_or_insert_with(|| Arc::clone(self.0));
                Ok(reader.pull(&mut rows.records, request)?)
            }
            Supply::Packets(next) => {
                let Some(packet) = next() else {
                    return Ok(Pull::End);
                };
                (rows.stamps, rows.events) = unpack(&packet).ok_or_else(|| {
                    let name = O::NAME;
                    format!("a packet does not hold events of `{name}` in format {PACKET_FORMAT}")
                })?;
                Ok(Pull::Ready)
            }
        }
    }
}

fn unpack<E: StateValue>(packet: &[u8]) -> Option<(Vec<Stamp>, Vec<E>)> {
    match postcard::take_from_bytes::<(u32, Vec<(u64, u64)>, Vec<E>)>(packet) {
        Ok(((PACKET_FORMAT, stamps, events), [])) if stamps.len() == events.len() => {
            let stamp = |(event, clock_ns)| Stamp::new(event, clock_ns);
            Some((stamps.into_iter().map(stamp).collect(), events))
        }
        _ => None,
    }
}

impl<O: RowOperator> Rows<O> {
    pub(super) fn packet(&self) -> Vec<u8> {
        let stamps = Vec::from_iter(self.stamps.iter().map(|at| (at.event, at.clock_ns)));
        postcard::to_stdvec(&(PACKET_FORMAT, stamps, &self.events))
            .expect("an operator's events must serialise")
    }

    fn parse(&mut self) -> Result<(), TraceError> {
        let Some(operator) = &self.operator else {
            return Ok(());
        };
        let parsed = self.records.parse(&mut |row| {
            self.events.push(operator.read(row)?);
            self.stamps.push(Stamp::new(row.number(), row.clock_ns()));
            Ok(())
        });
        parsed.map_err(|refusal| {
            self.stamps.retain(|stamp| stamp.event < refusal.row);
            self.events.truncate(self.stamps.len());
            *refusal.error
        })
    }
}

impl<O: RowOperator> Default for Rows<O> {
    fn default() -> Self {
        Self {
            records: Records::default(),
            operator: None,
            events: Vec::new(),
            stamps: Vec::new(),
        }
    }
}

impl<O: RowOperator> Batch<O::Event> for Rows<O> {
    fn decode(&mut self) -> Result<(), BoxError> {
        Ok(self.parse()?)
    }

    #[inline]
    fn events(&self) -> &[O::Event] {
        &self.events
    }

    #[inline]
    fn stamp(&self, index: usize) -> Stamp {
        self.stamps[index]
    }

    fn size_in_bytes(&self) -> usize {
        // Whatever the events own on the heap was in the text, so that counts twice.
        2 * self.records.size_in_bytes()
            + self.events.capacity() * size_of::<O::Event>()
            + self.stamps.capacity() * size_of::<Stamp>()
    }
}
