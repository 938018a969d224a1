//! The publishers and subscribers of one type.

use std::any::Any;
use std::sync::Arc;

use inorder_stm::runtime::Lock;

use super::ChannelError;
use crate::stage::{Queue, Reason, Refused, WhenFull};

/// What happens when a subscriber's queue is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenSlow {
    /// Publishers wait, and nothing is lost.
    PushBack,
    /// The new event is lost.
    LoseNewest,
    /// The event that has waited longest is lost.
    LoseOldest,
}

/// What a subscriber wants.
#[must_use]
pub struct Interest<T> {
    when_slow: WhenSlow,
    capacity: usize,
    wants: Box<dyn Fn(&T) -> bool + Send + Sync>,
}

impl<T> Interest<T> {
    /// Every event, with room for 1,024 to wait.
    pub fn new(when_slow: WhenSlow) -> Self {
        Self {
            when_slow,
            capacity: 1024,
            wants: Box::new(|_| true),
        }
    }

    /// The most events that may wait, at least one.
    pub fn capacity(self, capacity: usize) -> Self {
        Self { capacity, ..self }
    }

    /// Only the events that `wants` picks. It runs on the publisher's thread, and must not publish.
    pub fn only(self, wants: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        Self {
            wants: Box::new(wants),
            ..self
        }
    }
}

struct Subscriber<T> {
    interest: Interest<T>,
    queue: Queue<T>,
}

type Subscribers<T> = Arc<Vec<Arc<Subscriber<T>>>>;

pub(super) struct Topic<T: Send + 'static> {
    /// `None` once closed. Publishers work on a snapshot, so one that waits stops nobody joining.
    subscribers: Lock<Option<Subscribers<T>>>,
    /// Held for a whole publication, which gives all subscribers one order.
    publishing: Lock<()>,
}

pub(super) trait AnyTopic: Any + Send + Sync {
    fn close(&self);
}

impl<T: Send + 'static> AnyTopic for Topic<T> {
    fn close(&self) {
        let subscribers = self.subscribers.lock().take().unwrap_or_default();
        subscribers
            .iter()
            .for_each(|subscriber| subscriber.queue.close());
    }
}

impl<T: Send + 'static> Default for Topic<T> {
    fn default() -> Self {
        Self {
            subscribers: Lock::new(Some(Arc::default())),
            publishing: Lock::default(),
        }
    }
}

impl<T: Send + 'static> Drop for Topic<T> {
    fn drop(&mut self) {
        self.close();
    }
}

impl<T: Send + 'static> Topic<T> {
    pub fn subscribe(self: &Arc<Self>, name: &str, interest: Interest<T>) -> Subscription<T> {
        let when_full = match interest.when_slow {
            WhenSlow::PushBack => WhenFull::Block,
            WhenSlow::LoseNewest => WhenFull::Reject,
            WhenSlow::LoseOldest => WhenFull::DropOldest,
        };
        let queue = Queue::builder(name)
            .capacity(interest.capacity)
            .when_full(when_full)
            .stand_in(interest.when_slow == WhenSlow::PushBack)
            .build();
        let subscriber = Arc::new(Subscriber {
            interest,
            queue: queue.clone(),
        });
        match &mut *self.subscribers.lock() {
            Some(subscribers) => Arc::make_mut(subscribers).push(Arc::clone(&subscriber)),
            None => queue.close(),
        }
        Subscription {
            subscriber,
            topic: Arc::downgrade(self),
        }
    }
}

/// A producer's end of a [`Channel`](super::Channel).
#[derive(Clone)]
pub struct Publisher<T: Send + 'static>(pub(super) Arc<Topic<T>>);

impl<T: Clone + Send + 'static> Publisher<T> {
    /// Gives a copy to each subscriber that wants it, waiting for those that push back.
    pub fn publish(&self, event: T) -> Result<(), ChannelError> {
        let _turn = self.0.publishing.lock();
        let subscribers = || {
            self.0
                .subscribers
                .lock()
                .clone()
                .ok_or(ChannelError::Closed)
        };
        for subscriber in subscribers()?
            .iter()
            .filter(|subscriber| (subscriber.interest.wants)(&event))
        {
            // The queue counts what it loses. If it is closed, either it or the channel is gone.
            if let Err(Refused {
                reason: Reason::Closed,
                ..
            }) = subscriber.queue.send(event.clone())
            {
                subscribers()?;
            }
        }
        Ok(())
    }
}

/// A consumer's end of a [`Channel`](super::Channel). Drop it to leave.
pub struct Subscription<T: Send + 'static> {
    subscriber: Arc<Subscriber<T>>,
    topic: std::sync::Weak<Topic<T>>,
}

impl<T: Send + 'static> Subscription<T> {
    /// Waits for the next event. `None` means that no more will come.
    pub fn recv(&self) -> Option<T> {
        self.queue().recv()
    }

    /// The events, as they come.
    pub fn iter(&self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| self.recv())
    }

    /// How many wanted events were lost because this consumer was slow.
    pub fn lost(&self) -> u64 {
        let counts = self.queue().counts();
        match self.subscriber.interest.when_slow {
            WhenSlow::PushBack => 0,
            _ => counts.rejected + counts.shed,
        }
    }

    /// The queue in which events wait: to take them in batches or with a deadline, or to make a
    /// stage of it, in any pool.
    pub fn queue(&self) -> &Queue<T> {
        &self.subscriber.queue
    }
}

impl<T: Send + 'static> Drop for Subscription<T> {
    fn drop(&mut self) {
        if let Some(topic) = self.topic.upgrade()
            && let Some(subscribers) = &mut *topic.subscribers.lock()
        {
            Arc::make_mut(subscribers).retain(|other| !Arc::ptr_eq(other, &self.subscriber));
        }
        // Releases a publisher that waits for this consumer.
        self.queue().close();
    }
}
