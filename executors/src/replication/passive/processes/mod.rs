//! A [`Dataflow`](crate::dataflow::Dataflow) as processes that share nothing but a [`Transport`].
//!
//! ```text
//! feed ─► input log ─► group ══► group ══► … ══► group ─► output log ─► read
//!                        │         │               │
//!                       log       log             log      ══► may be revoked
//! ```
//! Each group of nodes has a primary and any number of standbys, which all call [`serve`]. A
//! primary is the state machine of the executor `passive`: it logs its decisions and checkpoints,
//! and sends its outputs on before they are final.
//!
//! Only the logs matter for safety. An append names its place, so of two processes that both think
//! themselves primary, one fails at its next. Until then it can call final only what its successor
//! has read from the log too, and all else that it sends has a smaller tag than its successor's.
//! Heartbeats only say when a standby should try.

mod follow;
mod host;
mod input;
mod journal;
mod output;
mod wire;

use std::time::Duration;

use inorder_stm::Error;

pub use host::{Notice, serve};
pub use input::feed;
pub use output::{Lines, read};

/// Takes each message of a topic. It must not wait.
pub type Listener = Box<dyn Fn(&[u8]) + Send + Sync>;

/// Listens until it is dropped.
pub type Subscription = Box<dyn Send>;

/// Messages and durable logs for one job. Names of topics are letters and digits.
/// [`RemoteJob::define_graph`](crate::recovery::RemoteJob::define_graph) gives one on servers.
///
/// A method fails only once trying again is of no use. The process then ends, as in a crash.
pub trait Transport: Sync {
    /// The most bytes in a message, or in an entry of a log. It must be at least 1,024.
    fn max_bytes(&self) -> usize;

    /// Sends a message to whoever listens now. It may be lost.
    fn publish(&self, topic: &str, message: Vec<u8>) -> Result<(), Error>;

    /// Starts to listen.
    fn subscribe(&self, topic: &str, listener: Listener) -> Result<Subscription, Error>;

    /// Makes `entry` the log's entry of this `number`, from 1, if the log ends just before it.
    /// `true` means that the entry is durable, and that no other caller is told so of this number.
    fn append(&self, log: Log, number: u64, entry: &[u8]) -> Result<bool, Error>;

    /// An entry, unless it has not been written or has been trimmed.
    fn read(&self, log: Log, number: u64) -> Result<Option<Vec<u8>>, Error>;

    /// The number of the log's last entry, or 0.
    fn last(&self, log: Log) -> Result<u64, Error>;

    /// Allows the entries before `number` to be dropped.
    fn trim(&self, log: Log, number: u64) -> Result<(), Error>;
}

/// One of a job's logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Log {
    /// The batches of events.
    Input,
    /// The bytes of the final outputs.
    Output,
    /// The decisions and checkpoints of the group of this number.
    Journal(usize),
}

/// Room in a message for all but its payload.
const HEAD_BYTES: usize = 256;

/// How the processes of a job run. They need not agree.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The threads of a primary's engine.
    pub threads: usize,
    /// Whether outputs leave a group before they are final.
    pub speculate: bool,
    /// Added before each write of a group's log, to model a slower one.
    pub log_latency: Duration,
    /// How long a standby waits for a sign of its primary.
    pub lease: Duration,
    /// How often the feed asks for a checkpoint.
    pub checkpoint_interval: Duration,
    /// The most events in one of the feed's batches.
    pub batch: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            threads: 1,
            speculate: true,
            log_latency: Duration::ZERO,
            lease: Duration::from_secs(2),
            checkpoint_interval: Duration::from_secs(1),
            batch: 1000,
        }
    }
}

fn nanoseconds(span: Duration) -> u64 {
    // Centuries, and room to add it to the clock.
    span.as_nanos().min(1 << 62) as u64
}

fn unfit(what: &str, cause: impl std::fmt::Display) -> Error {
    Error::Storage(format!("{what} does not fit this job: {cause}"))
}

/// A record, and after it some bytes.
fn seal(record: &impl serde::Serialize, rest: &[u8]) -> Vec<u8> {
    let mut bytes = postcard::to_stdvec(record).expect("numbers and text serialise");
    bytes.extend_from_slice(rest);
    bytes
}

fn open<'b, T: serde::Deserialize<'b>>(
    what: &str,
    bytes: &'b [u8],
) -> Result<(T, &'b [u8]), Error> {
    postcard::take_from_bytes(bytes).map_err(|cause| unfit(what, cause))
}
