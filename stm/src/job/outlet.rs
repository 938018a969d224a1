//! A job's sink, with its type erased.

use std::marker::PhantomData;

use crossbeam_utils::CachePadded;

use super::outputs::Outputs;
use crate::error::{BoxError, Error};
use crate::runtime::Lock;
use crate::stream::{Delivery, Notice, Sink};

pub(super) trait AnyOutlet: Send + Sync {
    fn encoder(&self) -> Option<&Encoder>;
    /// Empties the outputs of so many events, and returns the sink's failure or else `then`.
    fn deliver(
        &self,
        events_and_clock: (usize, u64),
        outputs: &mut Outputs,
        then: Result<(), Error>,
    ) -> Result<(), Error>;
    /// The clock of the end-of-stream call, if it takes that call's outputs.
    fn close(&self) -> Result<Option<u64>, Error> {
        Ok(None)
    }
    fn witness(&self) -> Option<Encoder>;
    /// Announces the outputs or, without any, revokes so many.
    fn foresee(&self, _outputs: Option<&mut Outputs>, _revoked: usize) {}
}

/// A [`stream::Encoder`](crate::stream::Encoder) of any type of output.
pub(super) type Encoder = Box<dyn Fn(&mut Outputs, &mut Vec<u8>) + Send + Sync>;

fn erase<T: 'static>(encoder: crate::stream::Encoder<T>) -> Encoder {
    Box::new(move |outputs, bytes| encoder(outputs.typed(), bytes))
}

trait AnySink: Send {
    fn deliver(&mut self, events: usize, _: &mut Outputs, bytes: &[u8]) -> Result<(), BoxError>;
    fn witness(&self) -> Option<Encoder>;
    fn foresee(&mut self, outputs: Option<&mut Outputs>, revoked: usize);
}

/// On lines of its own, as the source is in another thread's hands meanwhile.
struct TypedSink<W, T>(CachePadded<W>, PhantomData<fn(T)>);

impl<W: Sink<T>, T: 'static> AnySink for TypedSink<W, T> {
    fn deliver(&mut self, events: usize, out: &mut Outputs, bytes: &[u8]) -> Result<(), BoxError> {
        (self.0).deliver(Delivery::new(events, out.typed().drain(..), bytes))
    }

    fn witness(&self) -> Option<Encoder> {
        self.0.witness().map(erase)
    }

    fn foresee(&mut self, outputs: Option<&mut Outputs>, revoked: usize) {
        self.0.foresee(match outputs {
            Some(outputs) => Notice::Speculative(outputs.typed()),
            None => Notice::Revoked(revoked),
        });
    }
}

pub(super) struct Outlet<'a> {
    encoder: Option<Encoder>,
    delivered: CachePadded<Lock<Delivered<'a>>>,
}

struct Delivered<'a> {
    sink: Box<dyn AnySink + 'a>,
    /// The latest clock of any delivered event, for the end-of-stream call.
    clock_ns: u64,
    /// After a failure nothing more is delivered.
    failed: bool,
    closed: bool,
}

impl<'a> Outlet<'a> {
    pub(super) fn of<T: 'static>(sink: impl Sink<T> + 'a) -> Self {
        let encoder = sink.encoder().map(erase);
        let delivered = CachePadded::new(Lock::new(Delivered {
            sink: Box::new(TypedSink(CachePadded::new(sink), PhantomData)),
            clock_ns: 0,
            failed: false,
            closed: false,
        }));
        Self { encoder, delivered }
    }
}

impl AnyOutlet for Outlet<'_> {
    fn encoder(&self) -> Option<&Encoder> {
        self.encoder.as_ref()
    }

    fn deliver(
        &self,
        (events, clock_ns): (usize, u64),
        outputs: &mut Outputs,
        then: Result<(), Error>,
    ) -> Result<(), Error> {
        let mut delivered = self.delivered.lock();
        if delivered.failed {
            outputs.clear();
            return Err(Error::Cancelled);
        }
        outputs.note(0, false);
        let mut bytes = std::mem::take(&mut outputs.encoded);
        let result = delivered.sink.deliver(events, outputs, &bytes);
        bytes.clear();
        outputs.encoded = bytes;
        let result = result.map_err(Error::Sink).and(then);
        delivered.clock_ns = delivered.clock_ns.max(clock_ns);
        delivered.failed = result.is_err();
        result
    }

    fn close(&self) -> Result<Option<u64>, Error> {
        let mut delivered = self.delivered.lock();
        if std::mem::replace(&mut delivered.closed, true) {
            return Err(Error::Unsupported("a job runs only once".to_owned()));
        }
        Ok(Some(delivered.clock_ns))
    }

    fn witness(&self) -> Option<Encoder> {
        self.delivered.lock().sink.witness()
    }

    fn foresee(&self, outputs: Option<&mut Outputs>, revoked: usize) {
        self.delivered.lock().sink.foresee(outputs, revoked);
    }
}
