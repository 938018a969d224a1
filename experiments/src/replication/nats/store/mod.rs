//! A job's three streams. Every write states what it expects to follow, so a retry, a second
//! replica or a deposed primary can never add a message twice or out of place.

mod follow;
mod keys;
mod lifetime;
mod trim;

use std::fmt::Display;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_nats::jetstream::Context;
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::{Info, RawMessageError, RawMessageErrorKind, Stream};
use futures_util::future::join;
use inorder_stm::BoxError;
use tokio::time::{sleep, timeout};

use crate::error::{Error, Result};
pub(super) use follow::Update;

/// Half of a server's usual limit for a message.
pub(super) const PART_BYTES: usize = 512 << 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Input,
    Output,
    /// The last message of each subject: the definition, the lease and the checkpoint.
    State,
}

impl Kind {
    fn name(self) -> &'static str {
        ["in", "out", "state"][self as usize]
    }
}

#[derive(PartialEq)]
pub(super) enum Appended {
    New,
    /// The same bytes were there already, or have been trimmed.
    Same,
    Other,
}

#[derive(Debug, thiserror::Error)]
#[error("it has been removed, and another job has taken its name")]
struct Replaced;

/// Ends a task when dropped.
pub(super) struct Task(tokio::task::AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

#[derive(Clone)]
pub(super) struct Store {
    pub job: String,
    pub runtime: tokio::runtime::Handle,
    pub patience: Duration,
    jetstream: Context,
    /// In every subject, so that what is left of a removed job cannot write to the next of its name.
    token: Arc<OnceLock<String>>,
}

fn found(
    answer: Result<StreamMessage, RawMessageError>,
) -> Result<Option<StreamMessage>, BoxError> {
    match answer.as_ref().map_err(RawMessageError::kind) {
        Err(RawMessageErrorKind::NoMessageFound) => Ok(None),
        _ => Ok(Some(answer?)),
    }
}

impl Store {
    pub fn new(
        mut jetstream: Context,
        runtime: tokio::runtime::Handle,
        job: &str,
        patience: Duration,
    ) -> Self {
        jetstream.set_timeout(REQUEST_TIMEOUT);
        Self {
            job: job.to_owned(),
            runtime,
            jetstream,
            patience,
            token: Arc::default(),
        }
    }

    pub fn refusal(&self, cause: impl Display) -> Error {
        Error::input(format!("job `{}`", self.job), cause)
    }

    pub fn failure(&self, cause: impl Display) -> Error {
        Error::Failed(format!("job `{}`: {cause}", self.job))
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> Task {
        Task(self.runtime.spawn(task).abort_handle())
    }

    /// A token for a subject, which no other call gives in any process.
    pub fn unique_name(&self) -> String {
        self.jetstream.client().new_inbox().replace('.', "_")
    }

    fn name(&self, kind: Kind) -> String {
        format!("inorder_{}_{}", self.job, kind.name())
    }

    fn subject(&self, kind: Kind) -> String {
        let token = self.token.get().map_or("", String::as_str);
        let keys = if matches!(kind, Kind::State) {
            ".>"
        } else {
            ""
        };
        format!("inorder.{}.{token}.{}{keys}", self.job, kind.name())
    }

    async fn stream(&self, kind: Kind) -> Result<Stream<()>, BoxError> {
        Ok(self.jetstream.get_stream_no_info(self.name(kind)).await?)
    }

    async fn info(&self, kind: Kind) -> Result<Info, BoxError> {
        let info = self.stream(kind).await?.get_info().await?;
        if self.token.get().is_some() && info.config.subjects != [self.subject(kind)] {
            return Err(Replaced.into());
        }
        Ok(info)
    }

    /// The stream, just seen to be this job's. One that is being made for the next job of this
    /// name must not be asked for a message, which crashes nats-server 2.9.10.
    async fn own_stream(&self, kind: Kind) -> Result<Stream<()>, BoxError> {
        self.info(kind).await?;
        self.stream(kind).await
    }

    /// A cluster answers nothing while it picks a new leader.
    async fn retry<T, F: Future<Output = Result<T, BoxError>>>(
        &self,
        action: &str,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let mut failing_since = None;
        loop {
            match timeout(REQUEST_TIMEOUT, attempt())
                .await
                .unwrap_or_else(|_| Err("JetStream does not answer".into()))
            {
                Ok(value) => return Ok(value),
                Err(cause) if cause.is::<Replaced>() => return Err(self.failure(cause)),
                Err(cause)
                    if failing_since.get_or_insert_with(Instant::now).elapsed()
                        >= self.patience =>
                {
                    return Err(self.failure(format!("cannot {action}: {cause}")));
                }
                Err(_) => {
                    let look = timeout(RETRY_PAUSE, self.info(Kind::State));
                    if let (Ok(Err(cause)), ()) = join(look, sleep(RETRY_PAUSE)).await
                        && cause.is::<Replaced>()
                    {
                        return Err(self.failure(cause));
                    }
                }
            }
        }
    }

    /// The sequence numbers that a stream holds. They start at 1.
    pub async fn span(&self, kind: Kind) -> Result<Range<u64>> {
        let state = self
            .retry("look at a stream", || self.info(kind))
            .await?
            .state;
        Ok(state.first_sequence..state.last_sequence + 1)
    }

    /// The message's sequence number, or `None` if the stream was not as it expected.
    async fn publish(
        &self,
        subject: String,
        message: PublishMessage,
        bytes: &[u8],
    ) -> Result<Option<u64>> {
        let message = message.payload(bytes.to_vec().into());
        let publish = || async {
            match async {
                self.jetstream
                    .send_publish(subject.clone(), message.clone())
                    .await?
                    .await
            }
            .await
            {
                Ok(ack) => Ok(Ok(Some(ack.sequence))),
                Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => Ok(Ok(None)),
                Err(error) if error.kind() == PublishErrorKind::MaxPayloadExceeded => Ok(Err(())),
                Err(error) => Err(error.into()),
            }
        };
        let too_large = |()| {
            self.refusal(format!("a message of {} bytes exceeds the server's max_payload; raise that, or lower --batch", bytes.len()))
        };
        self.retry("publish", publish).await?.map_err(too_large)
    }

    /// Makes `bytes` the message of this sequence number, unless there is one.
    pub async fn append(&self, kind: Kind, sequence: u64, bytes: &[u8]) -> Result<Appended> {
        let message = PublishMessage::build().expected_last_sequence(sequence - 1);
        if self
            .publish(self.subject(kind), message, bytes)
            .await?
            .is_some()
        {
            return Ok(Appended::New);
        }
        let compare = || async {
            let stream = self.own_stream(kind).await?;
            match found(stream.get_raw_message(sequence).await)? {
                Some(stored) if stored.payload == bytes => Ok(Appended::Same),
                Some(_) => Ok(Appended::Other),
                None if self.info(kind).await?.state.first_sequence > sequence => {
                    Ok(Appended::Same)
                }
                None => {
                    Err(format!("the servers have lost messages before number {sequence}").into())
                }
            }
        };
        self.retry("publish", compare).await
    }
}
