//! Publishing a job's input so that each event lands once, however often the feed is run.

use std::sync::Arc;

use inorder_stm::stream::Stamp;
use serde::Serialize;

use super::requests::{Appended, Session};
use crate::recovery::broker::{Fault, Read, Stream};
use crate::recovery::packet::{OVERHEAD_BYTES, Packet};
use crate::recovery::{Cause, Result};

/// Gathers a job's events into messages, and publishes those that the servers lack.
/// [`RemoteJob`](super::RemoteJob) has an example.
///
/// Every feed of a job must push the same events in the same order, but may cut them into
/// messages anywhere. So a feed never counts messages to find its place. It looks at the last one
/// stored, which is never trimmed, and carries on after that one's last event.
pub struct Feed {
    session: Arc<Session>,
    batch: usize,
    /// The number of the next message.
    next: u64,
    pending: Vec<Packet>,
    pending_events: usize,
    pending_bytes: usize,
    skipping: Skipping,
}

/// Which of the events still to be pushed are stored already.
#[derive(Clone, Copy, PartialEq)]
enum Skipping {
    None,
    /// Up to the one of this number.
    Through(u64),
    All,
}

impl Feed {
    pub(super) fn resume(session: Arc<Session>, batch: usize) -> Result<Self> {
        let is_begun = session.span(Stream::Input)?.end > 1;
        let mut feed = Self {
            session,
            batch,
            next: 1,
            pending: Vec::new(),
            pending_events: 0,
            pending_bytes: 0,
            skipping: Skipping::None,
        };
        if is_begun {
            feed.catch_up()?;
        }
        Ok(feed)
    }

    /// Adds an event. No two may have the same number.
    pub fn push(&mut self, stamp: Stamp, event: &impl Serialize) -> Result<()> {
        let packet = Packet::of(stamp, event);
        self.add(packet.map_err(|cause| self.session.error(Cause::unusable(cause)))?)
    }

    /// Adds the events of a packet, as a replay makes them. They stay in one message, so a feed
    /// that may be run again pushes packets of one event.
    pub fn push_packet(&mut self, packet: &[u8]) -> Result<()> {
        self.add(self.parse(packet)?)
    }

    /// Publishes the events that wait for their message to fill.
    pub fn flush(&mut self) -> Result<()> {
        while !self.pending.is_empty() {
            if self.publish(&Packet::join(&self.pending))? {
                self.drop_pending(self.pending.len());
            }
        }
        Ok(())
    }

    /// Ends the input.
    pub fn end(mut self) -> Result<()> {
        self.flush()?;
        while self.skipping == Skipping::None && !self.publish(&[])? {}
        match self.skipping {
            Skipping::Through(event) => Err(self.session.error(Cause::Unusable(format!(
                "its input holds an event {event} that this feed doesn't have in that place"
            )))),
            Skipping::None | Skipping::All => Ok(()),
        }
    }

    fn add(&mut self, packet: Packet) -> Result<()> {
        let bytes = packet.size_in_bytes();
        if self.pending_bytes + bytes + OVERHEAD_BYTES > self.session.part_bytes() {
            self.flush()?;
        }
        match self.skipping {
            Skipping::None => {
                self.pending_events += packet.len();
                self.pending_bytes += bytes;
                self.pending.push(packet);
            }
            Skipping::Through(event) if packet.last_event() == Some(event) => {
                self.skipping = Skipping::None
            }
            Skipping::Through(_) | Skipping::All => {}
        }
        if self.pending_events >= self.batch {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// Returns whether the next message is these bytes. If not, another feed's is there, such as
    /// the last of a killed one, and this feed has caught up with it.
    fn publish(&mut self, bytes: &[u8]) -> Result<bool> {
        let appended = self.session.append(Stream::Input, self.next, bytes)?;
        let is_ours = matches!(appended, Appended::New | Appended::Same);
        match is_ours {
            true => self.next += 1,
            false => self.catch_up()?,
        }
        Ok(is_ours)
    }

    /// Moves past the last stored message. That is `next` or a later one, so its last event is
    /// pending or yet to be pushed.
    fn catch_up(&mut self) -> Result<()> {
        let (number, bytes) =
            self.session
                .request("find the end of its input", |broker, limit| {
                    let last = self.next.max(broker.span(Stream::Input, limit)?.end - 1);
                    let stored = broker.read(Read::Numbered(Stream::Input, last), limit)?;
                    stored.ok_or_else(|| Fault::Passing(format!("message {last} cannot be read")))
                })?;
        self.next = number + 1;
        let last_event = (!bytes.is_empty())
            .then(|| self.parse(&bytes))
            .transpose()?
            .and_then(|packet| packet.last_event());
        let found = self
            .pending
            .iter()
            .position(|packet| packet.last_event() == last_event);
        self.drop_pending(found.map_or(self.pending.len(), |index| index + 1));
        if found.is_none() {
            self.skipping = last_event.map_or(Skipping::All, Skipping::Through);
        }
        Ok(())
    }

    fn drop_pending(&mut self, packets: usize) {
        for packet in self.pending.drain(..packets) {
            self.pending_events -= packet.len();
            self.pending_bytes -= packet.size_in_bytes();
        }
    }

    fn parse(&self, packet: &[u8]) -> Result<Packet> {
        let parsed = Packet::parse(packet).filter(|packet| packet.len() > 0);
        parsed.ok_or_else(|| {
            self.session.error(Cause::unusable(
                "a message of its input is no packet of events",
            ))
        })
    }
}
