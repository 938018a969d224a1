//! Where events enter a graph, and get their one order.

use std::sync::Arc;

use inorder_stm::BoxError;
use inorder_stm::runtime::{Lock, now};

use super::parcel::{Done, Label, Parcel, Port, Push};
use super::{Graph, Stream};
use crate::channel::Subscription;
use crate::stage::{Queue, Worker};

/// Events that an iterator gives for one parcel.
const PARCEL: usize = 256;

#[derive(Default)]
pub(super) struct Admission<'a> {
    next: Label,
    ended: usize,
    /// For each input, the way to send an empty parcel from it.
    blanks: Vec<Push<'a, Label>>,
}

struct Inlet<'a, T> {
    index: usize,
    port: Arc<Port<'a, T>>,
    admission: Arc<Lock<Admission<'a>>>,
}

impl<T> Inlet<'_, T> {
    fn admit(&self, values: Vec<T>, cx: &Worker<'_>) -> Done {
        let mut admission = self.admission.lock();
        let first = admission.next.admitted;
        admission.next.admitted += values.len() as u64;
        let label = Label {
            clock_ns: now(),
            ..admission.next
        };
        admission.next.ticket += 1;
        let others = admission
            .blanks
            .iter()
            .enumerate()
            .filter(|(index, _)| *index != self.index);
        others
            .into_iter()
            .try_for_each(|(_, blank)| blank(label, cx))?;
        let origins = (first..label.admitted).collect();
        self.port.push(
            Parcel {
                label,
                origins,
                values,
            },
            cx,
        )
    }

    fn end(&self, cx: &Worker<'_>) -> Done {
        let mut admission = self.admission.lock();
        admission.ended += 1;
        // A failed run must not look like a whole one to the windows and sinks.
        if admission.ended < admission.blanks.len() || cx.failed() {
            return Ok(());
        }
        let label = Label {
            last: true,
            ..admission.next
        };
        (admission.blanks.iter()).try_for_each(|blank| blank(label, cx))
    }
}

impl<'a> Graph<'a> {
    fn inlet<T: Send + Sync + 'static>(&self, name: &str) -> (Inlet<'a, T>, Stream<'_, 'a, T>) {
        let mut wiring = self.0.borrow_mut();
        let (stream, port) = Stream::new(self, wiring.draw(name, "input".to_owned(), &[]));
        let (port, admission) = (Arc::new(port), Arc::clone(&wiring.admission));
        let (blank, blanks) = (Arc::clone(&port), &mut wiring.admission.lock().blanks);
        blanks.push(Box::new(move |label, cx| {
            blank.push(Parcel::new(label, 0), cx)
        }));
        (
            Inlet {
                index: blanks.len() - 1,
                port,
                admission,
            },
            stream,
        )
    }

    /// An input of events that are at hand. For events that arrive over time, use
    /// [`Graph::input`] or [`Graph::feed`].
    pub fn source<I>(&self, name: &str, events: I) -> Stream<'_, 'a, I::Item>
    where
        I: IntoIterator<Item: Send + Sync + 'static, IntoIter: Send + 'a>,
    {
        let mut events = events.into_iter();
        self.feed(name, move |batch| {
            batch.extend(events.by_ref().take(PARCEL));
            Ok(batch.len() == PARCEL)
        })
    }

    /// An input that calls `fill` on a thread of its own, until it returns `false`. It should add
    /// the events that are there, and with none wait no longer than about 50 ms.
    pub fn feed<T: Send + Sync + 'static>(
        &self,
        name: &str,
        mut fill: impl FnMut(&mut Vec<T>) -> Result<bool, BoxError> + Send + 'a,
    ) -> Stream<'_, 'a, T> {
        let (inlet, stream) = self.inlet(name);
        self.0.borrow_mut().stages.source(name, move |cx| {
            let mut more = true;
            while more && !cx.failed() {
                let mut events = Vec::new();
                more = fill(&mut events)?;
                if !events.is_empty() {
                    inlet.admit(events, cx)?;
                }
            }
            inlet.end(cx)
        });
        stream
    }

    /// An input that takes what is sent to `queue`, until that is closed. The queue's policies and
    /// [controllers](Graph::control) decide what an overloaded graph turns away.
    pub fn input<T: Send + Sync + 'static>(&self, queue: &Queue<T>) -> Stream<'_, 'a, T> {
        let (inlet, stream) = self.inlet(queue.name());
        let stages = &mut self.0.borrow_mut().stages;
        let (pool, inlet) = (stages.pool(1), Arc::new(inlet));
        let (closing, watched) = (Arc::clone(&inlet), queue.clone());
        stages.add_serial(queue, pool, move |batch, cx| {
            inlet.admit(std::mem::take(batch), cx)
        });
        stages.source(queue.name(), move |cx| {
            watched.wait_until_finished(|| cx.failed());
            closing.end(cx)
        });
        stream
    }

    /// An input that takes a subscription's events, until its channel closes.
    pub fn subscribe<T: Send + Sync + 'static>(
        &self,
        subscription: &Subscription<T>,
    ) -> Stream<'_, 'a, T> {
        self.input(subscription.queue())
    }
}
