//! Writes outputs as CSV, and counts what passes.

use std::io::{self, Write};
use std::sync::Arc;

use hdrhistogram::Histogram;
use inorder_stm::stream::{Delivery, Encoder, Sink};
use inorder_stm::{BoxError, runtime};
use xxhash_rust::xxh3::Xxh3;

use super::reference::Prints;
use super::sequencer::Dues;
use super::{Line, RowOperator};
use crate::check::Fingerprint;

pub(super) struct Outlet<'a> {
    pub(super) out: &'a mut (dyn Write + Send),
    /// Whether someone may be waiting for each line.
    live: bool,
    pub(super) prints: Option<&'a mut Prints>,
    pub(super) latency: Option<(Dues, Histogram<u64>)>,
    pub(super) digest: Xxh3,
    pub(super) events: u64,
}

impl<'a> Outlet<'a> {
    /// Writes the header.
    pub(super) fn new(
        out: &'a mut (dyn Write + Send),
        live: bool,
        header: &str,
    ) -> io::Result<Self> {
        let mut outlet = Self {
            out,
            live,
            prints: None,
            latency: None,
            digest: Xxh3::new(),
            events: 0,
        };
        outlet.write(format!("{header}\n").as_bytes())?;
        Ok(outlet)
    }

    fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        self.digest.update(lines);
        self.out.write_all(lines)?;
        if self.live { self.out.flush() } else { Ok(()) }
    }

    fn count(&mut self, events: usize) {
        self.events += events as u64;
        if let Some((dues, histogram)) = &mut self.latency {
            let (mut dues, now) = (dues.lock(), runtime::now());
            for due in (0..events).map_while(|_| dues.pop_front()) {
                histogram.saturating_record(now.saturating_sub(due));
            }
        }
    }
}

pub(super) struct CsvSink<'o, 'a, O> {
    pub(super) operator: &'o Arc<O>,
    pub(super) outlet: &'o mut Outlet<'a>,
}

impl<O: RowOperator> Sink<O::Output> for CsvSink<'_, '_, O> {
    fn encoder(&self) -> Option<Encoder<O::Output>> {
        let operator = Arc::clone(self.operator);
        Some(Box::new(move |outputs, bytes| {
            for output in outputs {
                Line::append(bytes, |line| operator.write(output, line));
            }
        }))
    }

    fn deliver(&mut self, delivery: Delivery<'_, O::Output>) -> Result<(), BoxError> {
        let (outlet, outputs) = (&mut *self.outlet, delivery.outputs.as_slice());
        if let Some(prints) = &mut outlet.prints {
            let mut scratch = Vec::new();
            outputs
                .iter()
                .try_for_each(|output| prints.push(Fingerprint::of(output, &mut scratch)))?;
        }
        outlet.write(delivery.bytes)?;
        outlet.count(delivery.events);
        Ok(())
    }
}
