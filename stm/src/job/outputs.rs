use std::any::Any;
use std::collections::VecDeque;

use crate::stream::Emitted;

/// A queue of one job's outputs, from [`Job::outputs`](crate::Job::outputs).
pub struct Outputs {
    queue: Box<dyn AnyQueue>,
    /// The outputs as the sink's encoder wrote them, if it has run.
    pub(super) encoded: Vec<u8>,
}

trait AnyQueue: Any + Send {
    fn move_front(&mut self, count: usize, to: Option<&mut Outputs>);
    fn clear(&mut self);
    fn len(&self) -> usize;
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
            self.filling = std::mem::take(&mut self.draining).into();
        }
        &mut self.filling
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
        match to.map(|to| downcast::<T>(&mut *to.queue)) {
            Some(to) if AnyQueue::len(to) == 0 && count == self.len() => std::mem::swap(self, to),
            Some(to) => to.filling().extend(self.draining().drain(..count)),
            None => drop(self.draining().drain(..count)),
        }
    }

    fn clear(&mut self) {
        self.filling.clear();
        self.draining.clear();
    }

    fn len(&self) -> usize {
        self.filling.len() + self.draining.len()
    }
}

#[inline]
fn downcast<T: 'static>(queue: &mut dyn AnyQueue) -> &mut Queue<T> {
    (queue as &mut dyn Any)
        .downcast_mut()
        .expect("outputs of another job")
}

impl Outputs {
    pub(super) fn new<T: Send + 'static>() -> Self {
        Self {
            queue: Box::new(Queue::<T> {
                filling: Vec::new(),
                draining: VecDeque::new(),
            }),
            encoded: Vec::new(),
        }
    }

    /// The number of outputs.
    pub fn count(&self) -> usize {
        self.queue.len()
    }

    /// Adds an output, which must be of the job's type.
    #[doc(hidden)]
    pub fn push<T: 'static>(&mut self, output: Emitted<T>) {
        self.with_vec(|outputs, _| outputs.push(output));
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

    /// Lends the outputs, and their encoding.
    #[inline]
    pub(super) fn with_vec<T: 'static, R>(
        &mut self,
        act: impl FnOnce(&mut Vec<Emitted<T>>, &mut Vec<u8>) -> R,
    ) -> R {
        act(downcast(&mut *self.queue).filling(), &mut self.encoded)
    }
}
