//! Reading a log as it grows. Its writer announces each entry once it is durable, which saves a
//! round trip, and the log makes up for any announcement that is lost.

use std::collections::BTreeMap;
use std::sync::Arc;

use inorder_stm::Error;
use inorder_stm::runtime::now;

use super::{Log, Subscription, Transport, open, seal};
use crate::replication::network::Mailbox;

const POLL_NS: u64 = 100_000_000;
/// The most announcements that are kept.
const AHEAD: usize = 64;

fn topic(log: Log) -> String {
    let name = if log == Log::Input { "input" } else { "output" };
    name.to_owned()
}

/// Appends an entry, and announces it.
pub(super) fn append(
    transport: &dyn Transport,
    log: Log,
    number: u64,
    entry: &[u8],
) -> Result<bool, Error> {
    let appended = transport.append(log, number, entry)?;
    if appended {
        transport.publish(&topic(log), seal(&number, entry))?;
    }
    Ok(appended)
}

/// The log's last entry, and its number.
pub(super) fn last(transport: &dyn Transport, log: Log) -> Result<Option<(u64, Vec<u8>)>, Error> {
    let mut missing = 0;
    loop {
        let number = transport.last(log)?;
        if number == 0 {
            return Ok(None);
        } else if let Some(entry) = transport.read(log, number)? {
            return Ok(Some((number, entry)));
        } else if std::mem::replace(&mut missing, number) == number {
            // A trim spares the last entry, so one that is gone must have a successor.
            return Err(Error::Storage(format!(
                "the log `{log:?}` has lost entry {number}"
            )));
        }
    }
}

pub(super) struct Follower<'b> {
    transport: &'b dyn Transport,
    log: Log,
    next: u64,
    announcements: Arc<Mailbox<Vec<u8>>>,
    heard: BTreeMap<u64, Vec<u8>>,
    /// When to ask the log itself.
    poll_at_ns: u64,
    _subscription: Subscription,
}

impl<'b> Follower<'b> {
    pub fn new(transport: &'b dyn Transport, log: Log, first: u64) -> Result<Self, Error> {
        let announcements = Arc::new(Mailbox::default());
        let mailbox = Arc::clone(&announcements);
        let listener = move |message: &[u8]| {
            if mailbox.len() < AHEAD {
                mailbox.post(0, message.to_vec());
            }
        };
        Ok(Self {
            transport,
            log,
            next: first,
            announcements,
            heard: BTreeMap::new(),
            poll_at_ns: 0,
            _subscription: transport.subscribe(&topic(log), Box::new(listener))?,
        })
    }

    /// The next entry, unless none comes for a tenth of a second.
    pub fn next(&mut self) -> Result<Option<Vec<u8>>, Error> {
        while !self.heard.contains_key(&self.next) {
            let deadline_ns = if self.heard.is_empty() {
                self.poll_at_ns
            } else {
                0
            };
            let messages = self.announcements.receive(deadline_ns).unwrap_or_default();
            if messages.is_empty() {
                return self.poll();
            }
            for message in messages {
                let (number, entry) = open::<u64>("an announcement", &message)?;
                if number >= self.next && self.heard.len() < AHEAD {
                    self.heard.insert(number, entry.to_vec());
                }
            }
        }
        self.poll_at_ns = now() + POLL_NS;
        self.next += 1;
        Ok(self.heard.remove(&(self.next - 1)))
    }

    fn poll(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let entry = self.transport.read(self.log, self.next)?;
        if entry.is_some() {
            self.next += 1;
            self.poll_at_ns = 0;
        } else {
            self.heard.clear();
            self.poll_at_ns = now() + POLL_NS;
        }
        Ok(entry)
    }
}
