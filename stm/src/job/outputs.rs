use std::any::Any;
use std::collections::VecDeque;

use crate::runtime;
use crate::state::Tagged;
use crate::stream::Emitted;

/// A queue of one job's outputs, from [`Job::outputs`](crate::Job::outputs).
pub struct Outputs {
    queue: Tagged<dyn AnyQueue>,
    /// The outputs as the sink's encoder wrote them, if it has run.
    pub(super) encoded: Vec<u8>,
}

trait AnyQueue: Any + Send {
    fn move_front(&mut self, count: usize, to: Option<&mut Outputs>);
    fn merge(&mut self, shares: &mut [&mut Outputs], runners: &[u8], events: &[u64]);
    fn drop_last_of(&mut self, event: u64);
    fn clear(&mut self);
    fn len(&self) -> usize;
    fn note(&mut self, first: usize, write: bool);
}

/// A vector is the faster to push to, and a deque to take from. They convert without copying, and
/// at most one of the two holds anything.
struct Queue<T> {
    filling: Vec<Emitted<T>>,
    draining: VecDeque<Emitted<T>>,
}

impl<T> Queue<T> {
    #[inline]
    fn filling(&mut self) -> &mut Vec<Emitted<T>> {
        if self.draining.capacity() > 0 {
            self.stop_draining();
        }
        &mut self.filling
    }

    #[inline(never)]
    fn stop_draining(&mut self) {
        self.filling = std::mem::take(&mut self.draining).into();
    }

    fn draining(&mut self) -> &mut VecDeque<Emitted<T>> {
        if self.filling.capacity() > 0 {
            self.draining = std::mem::take(&mut self.filling).into();
        }
        &mut self.draining
    }
}

impl<T: Send + 'static> AnyQueue for Queue<T> {
    fn move_front(&mut self, count: usize, to: Option<&mut Outputs>) {
        match to.map(|to| downcast::<T>(&mut to.queue)) {
            Some(to) if AnyQueue::len(to) == 0 && count == self.len() => std::mem::swap(self, to),
            Some(to) => {
                let front = self.draining().as_slices().0;
                runtime::note_buffer(&front[..count.min(front.len())], false);
                to.filling().extend(self.draining().drain(..count));
            }
            None => drop(self.draining().drain(..count)),
        }
    }

    fn merge(&mut self, shares: &mut [&mut Outputs], runners: &[u8], events: &[u64]) {
        let mut shares = Vec::from_iter(shares.iter_mut().map(|share| share.typed().drain(..)));
        let mut merged = std::mem::take(self.filling());
        for (&runner, &event) in runners.iter().zip(events) {
            let share = &mut shares[usize::from(runner)];
            while share
                .as_slice()
                .first()
                .is_some_and(|next| next.event == event)
                && let Some(output) = share.next()
            {
                merged.push(output);
            }
        }
        self.filling = merged;
    }

    fn drop_last_of(&mut self, event: u64) {
        while self.filling().pop_if(|last| last.event == event).is_some() {}
    }

    fn clear(&mut self) {
        self.filling.clear();
        self.draining.clear();
    }

    fn len(&self) -> usize {
        self.filling.len() + self.draining.len()
    }

    fn note(&mut self, first: usize, write: bool) {
        let all = [&*self.filling, self.draining.as_slices().0];
        for outputs in all.into_iter().filter_map(|all| all.get(first..)) {
            runtime::note_buffer(outputs, write);
        }
    }
}

#[inline]
fn downcast<T: 'static>(queue: &mut Tagged<dyn AnyQueue>) -> &mut Queue<T> {
    queue.downcast_mut().expect("outputs of another job")
}

impl Outputs {
    pub(super) fn new<T: Send + 'static>() -> Self {
        Self {
            queue: Tagged::new(Box::new(Queue::<T> {
                filling: Vec::new(),
                draining: VecDeque::new(),
            })),
            encoded: Vec::new(),
        }
    }

    /// The number of outputs.
    pub fn count(&self) -> usize {
        self.queue.len()
    }

    /// Adds an output, for an executor that makes them in a way of its own.
    ///
    /// # Panics
    /// If it is not of the job's type.
    pub fn push<T: 'static>(&mut self, output: Emitted<T>) {
        self.typed().push(output);
    }

    /// Moves the first `count` outputs to the back of `to`.
    pub fn move_front(&mut self, count: usize, to: &mut Outputs) {
        if count > 0 {
            self.queue.move_front(count, Some(to));
        }
    }

    /// Drops the first `count` outputs.
    pub fn drop_front(&mut self, count: usize) {
        if count > 0 {
            self.queue.move_front(count, None);
        }
    }

    /// Drops all outputs.
    pub fn clear(&mut self) {
        self.queue.clear();
        self.encoded.clear();
    }

    /// Takes each event's outputs from the share of its runner, and drops what is left of those.
    pub(crate) fn merge(&mut self, shares: &mut [&mut Outputs], runners: &[u8], events: &[u64]) {
        shares.iter_mut().for_each(|share| share.note(0, false));
        self.queue.merge(shares, runners, events);
        self.note(0, true);
    }

    /// Tells a simulation of a pass over the outputs from `first` on.
    #[inline]
    pub(super) fn note(&mut self, first: usize, write: bool) {
        if runtime::watches_memory() {
            self.queue.note(first, write);
        }
    }

    /// Drops the last outputs, as far as they are of `event`.
    pub(super) fn drop_last_of(&mut self, event: u64) {
        self.queue.drop_last_of(event);
    }

    /// Has `encoder` write the outputs, unless it has.
    pub(super) fn encode(&mut self, encoder: &dyn Fn(&mut Self, &mut Vec<u8>)) {
        if self.encoded.is_empty() {
            let mut bytes = std::mem::take(&mut self.encoded);
            encoder(self, &mut bytes);
            self.encoded = bytes;
        }
    }

    /// The outputs, which must be of this type.
    #[inline]
    pub(super) fn typed<T: 'static>(&mut self) -> &mut Vec<Emitted<T>> {
        downcast(&mut self.queue).filling()
    }
}
