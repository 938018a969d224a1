//! Mailboxes between workers, real or simulated.

use std::collections::BTreeMap;

use inorder_stm::runtime::{Lock, Signal, now};

use super::faults::Faults;

pub(super) struct Network<'f, M> {
    mailboxes: Vec<(Lock<Mailbox<M>>, Signal)>,
    pub faults: &'f Faults,
}

/// The protocols' windows bound it.
struct Mailbox<M> {
    /// By when each is due, and then in the order of sending.
    messages: BTreeMap<(u64, u64), M>,
    sent: u64,
    closed: bool,
}

impl<'f, M: Clone> Network<'f, M> {
    pub fn new(addresses: usize, faults: &'f Faults) -> Self {
        let mailbox = |_| {
            (
                Lock::new(Mailbox {
                    messages: BTreeMap::new(),
                    sent: 0,
                    closed: false,
                }),
                Signal::default(),
            )
        };
        Self {
            mailboxes: (0..addresses).map(mailbox).collect(),
            faults,
        }
    }

    /// Sends between machines, where a storm can strike.
    pub fn send(&self, (from, to): (usize, usize), delay_ns: u64, message: M) {
        let delays = self.faults.copies(from, to);
        for (more_ns, message) in delays
            .iter()
            .zip(std::iter::repeat_n(message, delays.len()))
        {
            self.post(to, delay_ns + more_ns, message);
        }
    }

    /// Sends within a machine: once, and in order.
    pub fn post(&self, to: usize, delay_ns: u64, message: M) {
        let (mailbox, signal) = &self.mailboxes[to];
        let mut mailbox = mailbox.lock();
        mailbox.sent += 1;
        let key = (now() + delay_ns, mailbox.sent);
        mailbox.messages.insert(key, message);
        let first = mailbox.messages.keys().next() == Some(&key);
        drop(mailbox);
        if first {
            signal.notify();
        }
    }

    /// The messages that are due, waiting for one until the deadline. `None` once closed.
    pub fn receive(&self, me: usize, deadline_ns: u64) -> Option<Vec<M>> {
        let (mailbox, signal) = &self.mailboxes[me];
        loop {
            let seen = signal.epoch();
            let mut mailbox = mailbox.lock();
            if mailbox.closed {
                return None;
            }
            let now = now();
            let next_ns = mailbox
                .messages
                .keys()
                .next()
                .map_or(u64::MAX, |&(due_ns, _)| due_ns);
            if next_ns.min(deadline_ns) <= now {
                let later = mailbox.messages.split_off(&(now + 1, 0));
                return Some(
                    std::mem::replace(&mut mailbox.messages, later)
                        .into_values()
                        .collect(),
                );
            }
            drop(mailbox);
            signal.wait_until(seen, next_ns.min(deadline_ns));
        }
    }

    /// Drops all that arrives for so long, as a dead machine does. `None` if the run ends first.
    pub fn stay_down(&self, me: usize, span_ns: u64) -> Option<()> {
        let until_ns = now() + span_ns;
        while now() < until_ns {
            self.receive(me, until_ns)?;
        }
        Some(())
    }

    pub fn close(&self) {
        for (mailbox, signal) in &self.mailboxes {
            mailbox.lock().closed = true;
            signal.notify();
        }
    }
}
