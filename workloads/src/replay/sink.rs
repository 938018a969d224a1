//! Writes outputs as CSV, and counts what passes.

use std::io::{self, Write};
use std::sync::{Arc, OnceLock};

use hdrhistogram::Histogram;
use inorder_stm::stream::{Delivery, Encoder, Sink};
use inorder_stm::{BoxError, runtime};
use xxhash_rust::xxh3::Xxh3;

use super::reference::Prints;
use crate::check::Fingerprint;
use crate::trace::{Dues, Refusal};

pub(crate) struct Outlet<'a> {
    pub(super) out: &'a mut (dyn Write + Send),
    /// Whether someone may be waiting for each line.
    live: bool,
    pub(super) prints: Option<&'a mut Prints>,
    pub(super) latency: Option<(Dues, Histogram<u64>)>,
    pub(super) digest: Xxh3,
    pub(crate) events: u64,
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

pub(crate) struct CsvSink<'o, 'a, T> {
    pub(crate) encoder: &'o (dyn Fn() -> Encoder<T> + Sync),
    pub(crate) outlet: &'o mut Outlet<'a>,
    /// Set once rows that were parsed in parallel turn out to be refused.
    pub(crate) refusal: Arc<OnceLock<Refusal>>,
}

impl<T> Sink<T> for CsvSink<'_, '_, T> {
    fn encoder(&self) -> Option<Encoder<T>> {
        Some((self.encoder)())
    }

    fn deliver(&mut self, delivery: Delivery<'_, T>) -> Result<(), BoxError> {
        let (outlet, outputs) = (&mut *self.outlet, delivery.outputs.as_slice());
        let mut lines = Vec::new();
        if let Some(refusal) = self.refusal.get() {
            let above = outputs.partition_point(|output| output.event < refusal.row);
            if above < outputs.len() || outlet.events + delivery.events as u64 >= refusal.within {
                (self.encoder)()(&outputs[..above], &mut lines);
                outlet.write(&lines)?;
                return Err(refusal.error.clone());
            }
        }
        if let Some(prints) = &mut outlet.prints {
            let (encode, mut scratch) = ((self.encoder)(), Vec::new());
            for output in outputs {
                lines.clear();
                encode(std::slice::from_ref(output), &mut lines);
                prints.push(Fingerprint::of_value(output.event, &lines, &mut scratch))?;
            }
        }
        outlet.write(delivery.bytes)?;
        outlet.count(delivery.events);
        Ok(())
    }
}
