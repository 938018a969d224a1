//! A trace as a source of events.

use std::sync::Arc;

use inorder_stm::BoxError;
use inorder_stm::stream::{Batch, MAX_WAIT, Pull, Request, Source, Stamp};

use super::parser::Parser;
use super::sequencer::Sequencer;
use super::{ReplayError, RowOperator};
use crate::trace::{Reader, Records, Supply, TraceError};

pub(super) struct TraceSource<O: RowOperator> {
    pub(super) reader: Reader,
    pub(super) parser: Arc<Parser<O>>,
    /// Without one, rows leave as text and are parsed in parallel.
    pub(super) sequencer: Option<Sequencer<O::Event>>,
}

pub(super) struct Rows<O: RowOperator> {
    records: Records,
    /// Set while `records` are still to be parsed.
    parser: Option<Arc<Parser<O>>>,
    pub(super) events: Events<O::Event>,
}

pub(super) struct Events<E> {
    pub(super) events: Vec<E>,
    pub(super) stamps: Vec<Stamp>,
}

impl<E> Events<E> {
    #[inline]
    pub(super) fn push(&mut self, event: E, stamp: Stamp) {
        self.events.push(event);
        self.stamps.push(stamp);
    }

    pub(super) fn len(&self) -> usize {
        self.events.len()
    }
}

type Take<'a, E> = dyn FnMut(&mut Events<E>) -> Result<(), ReplayError> + 'a;

impl<O: RowOperator> TraceSource<O> {
    /// Hands up to `count` events to `take`, `step` at a time, on this thread and at full speed.
    pub(super) fn drain(
        &mut self,
        mut count: usize,
        step: usize,
        take: &mut Take<'_, O::Event>,
    ) -> Result<(), ReplayError> {
        let mut rows = Rows::default();
        while count > 0 && self.next(&mut rows, Request::up_to(count.min(step)))? != Pull::End {
            let parsed = rows.parse();
            count -= rows.events.len();
            if rows.events.len() > 0 {
                take(&mut rows.events)?;
            }
            parsed?;
        }
        Ok(())
    }

    fn next(&mut self, rows: &mut Rows<O>, request: Request) -> Result<Pull, TraceError> {
        rows.events.events.clear();
        rows.events.stamps.clear();
        if let Some(sequencer) = &mut self.sequencer {
            return sequencer.pull(&mut self.reader, &self.parser, &mut rows.events, request);
        }
        let supply = self.reader.pull(&mut rows.records, request.max, MAX_WAIT)?;
        rows.parser = (supply == Supply::Rows).then(|| Arc::clone(&self.parser));
        Ok(match supply {
            Supply::Rows => Pull::Ready,
            Supply::Silent => Pull::Idle,
            Supply::Ended => Pull::End,
        })
    }
}

impl<O: RowOperator> Source<O::Event> for TraceSource<O> {
    type Batch = Rows<O>;

    fn pull(&mut self, rows: &mut Rows<O>, request: Request) -> Result<Pull, BoxError> {
        Ok(self.next(rows, request)?)
    }
}

impl<O: RowOperator> Rows<O> {
    fn parse(&mut self) -> Result<(), TraceError> {
        let Some(parser) = self.parser.take() else {
            return Ok(());
        };
        parser.parse(&self.records, |parsed| {
            self.events.push(parsed.event, Stamp::new(parsed.row, 0))
        })
    }
}

impl<O: RowOperator> Default for Rows<O> {
    fn default() -> Self {
        Self {
            records: Records::default(),
            parser: None,
            events: Events {
                events: Vec::new(),
                stamps: Vec::new(),
            },
        }
    }
}

impl<O: RowOperator> Batch<O::Event> for Rows<O> {
    fn decode(&mut self) -> Result<(), BoxError> {
        Ok(self.parse()?)
    }

    #[inline]
    fn events(&self) -> &[O::Event] {
        &self.events.events
    }

    #[inline]
    fn stamp(&self, index: usize) -> Stamp {
        self.events.stamps[index]
    }

    fn size_in_bytes(&self) -> usize {
        let Events { events, stamps } = &self.events;
        // Whatever the events own on the heap was in the text, so that counts twice.
        2 * self.records.size_in_bytes()
            + events.capacity() * size_of::<O::Event>()
            + stamps.capacity() * size_of::<Stamp>()
    }
}
