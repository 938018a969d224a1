//! Mailboxes between workers, real or simulated.

use std::collections::BTreeMap;

use inorder_stm::runtime::{Lock, Signal, now};

/// Messages for one worker, each due at its own time.
pub(super) struct Mailbox<M> {
    queue: Lock<Queue<M>>,
    signal: Signal,
}

struct Queue<M> {
    /// By when each is due, and then in the order of sending.
    messages: BTreeMap<(u64, u64), M>,
    sent: u64,
    closed: bool,
}

impl<M> Default for Mailbox<M> {
    fn default() -> Self {
        Self {
            queue: Lock::new(Queue {
                messages: BTreeMap::new(),
                sent: 0,
                closed: false,
            }),
            signal: Signal::default(),
        }
    }
}

impl<M> Mailbox<M> {
    pub fn len(&self) -> usize {
        self.queue.lock().messages.len()
    }

    pub fn post(&self, delay_ns: u64, message: M) {
        let mut queue = self.queue.lock();
        queue.sent += 1;
        let key = (now() + delay_ns, queue.sent);
        queue.messages.insert(key, message);
        let first = queue.messages.keys().next() == Some(&key);
        drop(queue);
        if first {
            self.signal.notify();
        }
    }

    /// The messages that are due, waiting for one until the deadline. `None` once closed.
    pub fn receive(&self, deadline_ns: u64) -> Option<Vec<M>> {
        loop {
            let seen = self.signal.epoch();
            let mut queue = self.queue.lock();
            if queue.closed {
                return None;
            }
            let now = now();
            let next_ns = (queue.messages.keys().next()).map_or(u64::MAX, |&(due_ns, _)| due_ns);
            if next_ns.min(deadline_ns) <= now {
                let later = queue.messages.split_off(&(now + 1, 0));
                let due = std::mem::replace(&mut queue.messages, later);
                return Some(due.into_values().collect());
            }
            drop(queue);
            self.signal.wait_until(seen, next_ns.min(deadline_ns));
        }
    }

    pub fn close(&self) {
        self.queue.lock().closed = true;
        self.signal.notify();
    }
}
