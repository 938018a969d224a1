//! Reading a stream's messages, each once and in order, through subscriptions that break.

use std::sync::Arc;
use std::time::Duration;

use inorder_stm::runtime::now;

use super::breakage;
use super::session::{Session, missing, pause};
use crate::storage::broker::{Delivery, Read, Stream, Subscription};
use crate::storage::{Cause, Input, Result};

/// A subscription that is silent for this long may have died with its server.
const SILENCE_NS: u64 = 1_000_000_000;

pub(crate) struct Follower {
    session: Arc<Session>,
    stream: Stream,
    next: u64,
    guesses: bool,
    subscription: Option<Box<dyn Subscription>>,
    heard_ns: u64,
    /// The stream was seen to hold the next message, which has not come.
    overdue: bool,
}

impl Follower {
    pub fn new(session: Arc<Session>, stream: Stream, next: u64, guesses: bool) -> Self {
        Self {
            session,
            stream,
            next,
            guesses,
            subscription: None,
            heard_ns: 0,
            overdue: false,
        }
    }

    /// Like [`Follower::next`], where no checkpoint could stand in for a deleted message.
    pub fn next_untrimmed(&mut self, wait: Duration) -> Result<Input> {
        let lost = match self.stream {
            Stream::Output => "some of its output has been deleted",
            _ => "input that no checkpoint covers has been deleted",
        };
        match self.next(wait)? {
            Input::Trimmed => Err(self.session.error(Cause::Lost(lost))),
            other => Ok(other),
        }
    }

    /// An empty message is [`Input::End`]. At the end of a broken job's stream, waiting fails.
    pub fn next(&mut self, wait: Duration) -> Result<Input> {
        loop {
            let subscription = match &mut self.subscription {
                Some(subscription) => subscription,
                None => {
                    let fresh = self.session.request("follow a stream", |broker, limit| {
                        broker.subscribe(self.stream, self.next, self.guesses, limit)
                    })?;
                    self.heard();
                    self.subscription.insert(fresh)
                }
            };
            let delivery = subscription.next(wait);
            // Guesses come another way, so they are no sign that stored messages still do.
            let is_silent = now() >= self.heard_ns + SILENCE_NS;
            match delivery {
                Some(Delivery::Stored(number, bytes)) if number == self.next => {
                    self.next += 1;
                    self.heard();
                    return Ok(if bytes.is_empty() {
                        Input::End
                    } else {
                        Input::Next(bytes)
                    });
                }
                Some(Delivery::Stored(number, _)) if number < self.next => continue,
                Some(Delivery::Guess(_, bytes)) if bytes.is_empty() => continue,
                Some(Delivery::Guess(position, bytes)) if !is_silent => {
                    return Ok(Input::Guess(position, bytes));
                }
                None if wait.is_zero() || !is_silent => return Ok(Input::Idle),
                None | Some(Delivery::Guess(..)) if !self.overdue => {
                    // Asked first: the report comes after the last message that its writer sent.
                    let broken = breakage::heed(&self.session, self.stream == Stream::Input);
                    self.overdue = self.session.span_to(self.stream, self.next)?.end > self.next;
                    if !self.overdue && !wait.is_zero() {
                        broken?;
                    }
                    self.heard_ns = now();
                    return Ok(Input::Idle);
                }
                _ => {}
            }
            self.subscription = None;
            if self.is_trimmed()? {
                return Ok(Input::Trimmed);
            }
            pause();
        }
    }

    /// Whether the next message has been trimmed. It fails if that is lost from among others.
    fn is_trimmed(&self) -> Result<bool> {
        let (stream, next) = (self.stream, self.next);
        self.session.request("look at a stream", |broker, limit| {
            let span = broker.span(stream, limit)?;
            match span.contains(&next)
                && broker.read(Read::Numbered(stream, next), limit)?.is_none()
            {
                true => Err(missing(stream, next)),
                false => Ok(span.start > next),
            }
        })
    }

    fn heard(&mut self) {
        self.heard_ns = now();
        self.overdue = false;
    }
}
