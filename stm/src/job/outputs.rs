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

impl<T: Send + 'static> AnyQueue for VecDeque<Emitted<T>> {
    fn move_front(&mut self, count: usize, to: Option<&mut Outputs>) {
        match to.map(Outputs::queue) {
            Some(to) if to.is_empty() && count == self.len() => std::mem::swap(self, to),
            Some(to) => to.extend(self.drain(..count)),
            None => drop(self.drain(..count)),
        }
    }

    fn clear(&mut self) {
        VecDeque::clear(self);
    }

    fn len(&self) -> usize {
        VecDeque::len(self)
    }
}

impl Outputs {
    pub(super) fn new<T: Send + 'static>() -> Self {
        Self {
            queue: Box::new(VecDeque::<Emitted<T>>::new()),
            encoded: Vec::new(),
        }
    }

    /// The number of outputs.
    pub fn count(&self) -> usize {
        self.queue.len()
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

    #[inline]
    fn queue<T: 'static>(&mut self) -> &mut VecDeque<Emitted<T>> {
        let queue = &mut *self.queue as &mut dyn Any;
        queue.downcast_mut().expect("outputs of another job")
    }

    /// Lends the outputs as a vector, which is faster to push to. A queue that is only ever
    /// appended to converts both ways without moving anything.
    #[inline]
    pub(super) fn with_vec<T: 'static, R>(
        &mut self,
        act: impl FnOnce(&mut Vec<Emitted<T>>, &mut Vec<u8>) -> R,
    ) -> R {
        let mut vec = Vec::from(std::mem::take(self.queue()));
        let result = act(&mut vec, &mut self.encoded);
        *self.queue() = vec.into();
        result
    }
}
