//! The single requests that a [`RemoteJob`](super::RemoteJob) makes of its servers. Implement
//! [`Broker`] to keep jobs on another kind of server.
//!
//! Little is asked of an answer. A request that gets none may still take effect, at any later
//! time. A refusal may be due to a message that is then dropped. A read may be a little stale.
//! Only an acknowledged or readable message must be kept.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::Cause;

/// Takes each message of a topic. It must not wait.
pub type Listener = Box<dyn Fn(&[u8]) + Send + Sync>;

/// One of a job's streams. Each numbers its messages from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Stream {
    /// Packets of events.
    Input,
    /// The output's bytes.
    Output,
    /// The last message of each key: the definition, the lease and the checkpoint.
    State,
    /// In the job of a graph, the decisions and checkpoints of the group of this number.
    Journal(usize),
}

/// Where a message goes, and on what condition.
#[derive(Clone, Copy, Debug)]
pub enum Write<'k> {
    /// To the stream, if its last message has this number.
    After(Stream, u64),
    /// To the key, whatever it holds.
    Put(&'k str),
    /// To the key, if its message has this number, where 0 means none. Two at once may both succeed.
    Swap(&'k str, u64),
    /// Like a swap from the first number, and only if the last message of any key has the second.
    /// Of two at once, one at most succeeds.
    SwapAfter(&'k str, u64, u64),
}

/// A message to read.
#[derive(Clone, Copy, Debug)]
pub enum Read<'k> {
    /// The stream's message of this number.
    Numbered(Stream, u64),
    /// The key's last message.
    Key(&'k str),
}

/// Why an attempt gave no result.
#[derive(Debug)]
#[non_exhaustive]
pub enum Fault {
    /// No answer came in time.
    Silence,
    /// An error that may pass, as while a cluster picks a leader.
    Passing(String),
    /// A stream or a message that should be there is not. A new leader may yet find it.
    Missing(String),
    /// An error that will not pass.
    Lasting(Cause),
}

/// The result of one attempt.
pub type Attempt<T> = Result<T, Fault>;

/// One process's connection to the servers of one job. Each call makes one attempt, and gives up
/// with [`Fault::Silence`] after `limit`.
pub trait Broker: Send + Sync {
    /// The job's name.
    fn job(&self) -> &str;

    /// Makes the streams of a job that has no key yet, each on so many servers. With 0 it chooses
    /// a number that survives the loss of one, if there are enough.
    fn create(&self, copies: usize, limit: Duration) -> Attempt<()>;

    /// Whether the job has a key. From then on, a later job of its name is [`Cause::Replaced`].
    fn attach(&self, limit: Duration) -> Attempt<bool>;

    /// Deletes the job's streams, and returns whether there were any.
    fn remove(&self, limit: Duration) -> Attempt<bool>;

    /// The numbers of the messages that a stream holds.
    fn span(&self, stream: Stream, limit: Duration) -> Attempt<Range<u64>>;

    /// The new message's number, or `None` if the condition didn't hold.
    fn write(&self, to: Write<'_>, bytes: &[u8], limit: Duration) -> Attempt<Option<u64>>;

    /// A message's number and bytes.
    fn read(&self, from: Read<'_>, limit: Duration) -> Attempt<Option<(u64, Vec<u8>)>>;

    /// Follows a stream from the message of this number or, if that is gone, from its first.
    fn subscribe(
        &self,
        stream: Stream,
        first: u64,
        guesses: bool,
        limit: Duration,
    ) -> Attempt<Box<dyn Subscription>>;

    /// Deletes the input before one message, which exists, and the keys that start with `part.`
    /// before another. Returns `false`, and deletes nothing, where that is unsafe.
    fn trim(&self, input: u64, parts: u64, limit: Duration) -> Attempt<bool>;

    /// The most bytes that [`Broker::write`] takes.
    fn max_message_bytes(&self) -> usize;

    /// A part of a key that no other call gives, in any process.
    fn unique_name(&self) -> String;

    /// Whether the connected server shows any sign of life.
    fn is_alive(&self, limit: Duration) -> bool;

    /// Moves to another server, if one can be reached.
    fn reconnect(&self);

    /// Whether keys can never be written again, so that no process could report a failure.
    fn is_sealed(&self, _limit: Duration) -> Attempt<bool> {
        Ok(false)
    }

    /// Makes so many journals where they are missing, after [`Broker::create`]. This and the
    /// methods below are needed only by graphs.
    fn create_journals(&self, _count: usize, _copies: usize, _limit: Duration) -> Attempt<()> {
        no_graphs()
    }

    /// Deletes a stream's messages before one that exists, where that is safe.
    fn trim_stream(&self, _stream: Stream, _before: u64, _limit: Duration) -> Attempt<()> {
        no_graphs()
    }

    /// Sends a message to whoever listens to the job's topic now. It may be lost or repeated.
    fn publish(&self, _topic: &str, _bytes: &[u8], _limit: Duration) -> Attempt<()> {
        no_graphs()
    }

    /// Gives `listener` a topic's messages until the result is dropped, across reconnections.
    fn listen(
        &self,
        _topic: &str,
        _listener: Arc<Listener>,
        _limit: Duration,
    ) -> Attempt<Box<dyn Send>> {
        no_graphs()
    }
}

fn no_graphs<T>() -> Attempt<T> {
    let cause = Cause::unusable("these servers cannot run a graph");
    Err(Fault::Lasting(cause))
}

/// Messages as they come. It may repeat some, and may fall silent for good.
pub trait Subscription: Send {
    /// `None` if there is nothing within `wait`.
    fn next(&mut self, wait: Duration) -> Option<Delivery>;
}

/// What a [`Subscription`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub enum Delivery {
    /// The stored message of this number.
    Stored(u64, Vec<u8>),
    /// A message that someone has sent to follow the one of this number.
    Guess(u64, Vec<u8>),
    /// Nothing more will come.
    Broken,
}
