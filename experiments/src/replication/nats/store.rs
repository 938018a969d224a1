//! A job's three streams. Every write states what it expects to follow, so a retry, a second
//! replica or a deposed primary can never add a message twice or out of place.

use std::fmt::Display;
use std::ops::Range;
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::{DeliverPolicy, push::OrderedConfig};
use async_nats::jetstream::context::{
    CreateStreamErrorKind, DeleteStreamErrorKind, GetStreamErrorKind, PublishErrorKind,
};
use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::{Config, RawMessageError, RawMessageErrorKind, Stream};
use async_nats::jetstream::{Context, ErrorCode};
use futures_util::StreamExt;
use inorder_stm::BoxError;
use tokio::sync::mpsc::Sender;
use tokio::time::{sleep, timeout};

use crate::error::{Error, Result};

/// Half of a server's usual limit for a message.
pub(super) const PART_BYTES: usize = 512 << 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// A consumer that is silent for this long may have died with its server.
const SILENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Input,
    Output,
    /// The last message of each subject: the definition, the lease and the checkpoint.
    State,
}

impl Kind {
    const ALL: [Self; 3] = [Self::Input, Self::Output, Self::State];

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

pub(super) enum Update {
    /// An input and its position, ahead of the final order.
    Guess(u64, Vec<u8>),
    Next(Vec<u8>),
    /// The next message has been trimmed.
    Gap,
    Failed(Error),
}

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
    jetstream: Context,
    patience: Duration,
}

fn found(
    answer: Result<StreamMessage, RawMessageError>,
) -> Result<Option<StreamMessage>, BoxError> {
    match answer.as_ref().map_err(RawMessageError::kind) {
        Err(RawMessageErrorKind::NoMessageFound) => Ok(None),
        Err(RawMessageErrorKind::JetStream(error))
            if error.error_code() == ErrorCode::STREAM_NOT_FOUND =>
        {
            Ok(None)
        }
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
        format!("inorder.{}.{}", self.job, kind.name())
    }

    fn key(&self, key: &str) -> String {
        format!("{}.{key}", self.subject(Kind::State))
    }

    async fn stream(&self, kind: Kind) -> Result<Stream<()>, BoxError> {
        Ok(self.jetstream.get_stream_no_info(self.name(kind)).await?)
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
                Err(cause)
                    if failing_since.get_or_insert_with(Instant::now).elapsed()
                        >= self.patience =>
                {
                    return Err(self.failure(format!("cannot {action}: {cause}")));
                }
                Err(_) => sleep(RETRY_PAUSE).await,
            }
        }
    }

    pub async fn create(&self, copies: usize) -> Result<()> {
        for kind in Kind::ALL {
            let (subject, max_messages_per_subject) = match kind {
                Kind::State => (self.key(">"), 1),
                _ => (self.subject(kind), -1),
            };
            let config = Config {
                name: self.name(kind),
                subjects: vec![subject],
                max_messages_per_subject,
                num_replicas: copies,
                ..Config::default()
            };
            let create = || async {
                let Err(error) = self.jetstream.create_stream(&config).await else {
                    return Ok(Ok(()));
                };
                let lasting = [
                    ErrorCode::STREAM_NAME_EXIST,
                    ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED,
                    ErrorCode::STREAM_SUBJECT_OVERLAP,
                ];
                match error.kind() {
                    CreateStreamErrorKind::JetStream(cause)
                        if lasting.contains(&cause.error_code()) =>
                    {
                        Ok(Err(cause))
                    }
                    _ => Err(error.into()),
                }
            };
            let created = self.retry("create its streams", create).await?;
            created.map_err(|cause| {
                self.refusal(format!(
                    "its streams cannot be made with --copies {copies}: {cause}"
                ))
            })?;
        }
        Ok(())
    }

    pub async fn remove(&self) -> Result<()> {
        let mut removed = false;
        for kind in Kind::ALL {
            let delete = || async {
                let Err(error) = self.jetstream.delete_stream(self.name(kind)).await else {
                    return Ok(true);
                };
                match error.kind() {
                    DeleteStreamErrorKind::JetStream(cause)
                        if cause.error_code() == ErrorCode::STREAM_NOT_FOUND =>
                    {
                        Ok(false)
                    }
                    _ => Err(error.into()),
                }
            };
            removed |= self.retry("delete its streams", delete).await?;
        }
        if removed {
            Ok(())
        } else {
            Err(self.refusal("the servers have no such job"))
        }
    }

    /// The sequence numbers that a stream holds. They start at 1.
    pub async fn span(&self, kind: Kind) -> Result<Range<u64>> {
        let state = self
            .retry("look at a stream", || async {
                Ok(self.stream(kind).await?.get_info().await?.state)
            })
            .await?;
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
            let stream = self.stream(kind).await?;
            match found(stream.get_raw_message(sequence).await)? {
                Some(stored) if stored.payload == bytes => Ok(Appended::Same),
                Some(_) => Ok(Appended::Other),
                None if stream.get_info().await?.state.first_sequence > sequence => {
                    Ok(Appended::Same)
                }
                None => {
                    Err(format!("the servers have lost messages before number {sequence}").into())
                }
            }
        };
        self.retry("publish", compare).await
    }

    /// Whether any key has ever been set.
    pub async fn has_state(&self) -> Result<bool> {
        let look = || async {
            match self.jetstream.get_stream(self.name(Kind::State)).await {
                Ok(stream) => Ok(stream.cached_info().state.last_sequence > 0),
                Err(error) => match error.kind() {
                    GetStreamErrorKind::JetStream(cause)
                        if cause.error_code() == ErrorCode::STREAM_NOT_FOUND =>
                    {
                        Ok(false)
                    }
                    _ => Err(error.into()),
                },
            }
        };
        self.retry("read its state", look).await
    }

    /// A key's revision and value. Call it only after [`Store::has_state`] has said yes:
    /// nats-server 2.9.10 crashes if asked for a message of a stream that it is still creating.
    pub async fn get(&self, key: &str) -> Result<Option<(u64, Vec<u8>)>> {
        let get = || async {
            found(
                self.stream(Kind::State)
                    .await?
                    .get_last_raw_message_by_subject(&self.key(key))
                    .await,
            )
        };
        Ok(self
            .retry("read its state", get)
            .await?
            .map(|message| (message.sequence, message.payload.into())))
    }

    /// Compare-and-swap: the new revision, if the key was at `revision`, where 0 means absent.
    pub async fn swap(&self, key: &str, revision: u64, bytes: &[u8]) -> Result<Option<u64>> {
        self.publish(
            self.key(key),
            PublishMessage::build().expected_last_subject_sequence(revision),
            bytes,
        )
        .await
    }

    /// Sets a key whatever it held, and returns its revision.
    pub async fn put(&self, key: &str, bytes: &[u8]) -> Result<u64> {
        Ok(self
            .publish(self.key(key), PublishMessage::build(), bytes)
            .await?
            .unwrap_or(0))
    }

    /// Deletes the input before one message, and the parts of checkpoints before another.
    ///
    /// Message `input` must exist. A purge that empties a stream can take a new, acknowledged
    /// message with it (<https://github.com/nats-io/nats-server/pull/8400>).
    pub async fn trim(&self, input: u64, parts: u64) -> Result<()> {
        let trim = || async {
            // To a server, "before 1" means everything.
            if input > 1 {
                self.stream(Kind::Input)
                    .await?
                    .purge()
                    .sequence(input)
                    .await?;
            }
            self.stream(Kind::State)
                .await?
                .purge()
                .filter(self.key("part.>"))
                .sequence(parts)
                .await?;
            Ok(())
        };
        self.retry("trim its streams", trim).await
    }

    /// Optimistic delivery: a plain subscription sees each input before the servers have agreed on it.
    pub async fn guess(self, updates: Sender<Update>) {
        let Ok(mut messages) = self
            .jetstream
            .client()
            .subscribe(self.subject(Kind::Input))
            .await
        else {
            return;
        };
        while let Some(message) = messages.next().await {
            let expected = message
                .headers
                .as_ref()
                .and_then(|headers| headers.get(async_nats::header::NATS_EXPECTED_LAST_SEQUENCE));
            if let Some(position) = expected.and_then(|value| value.as_str().parse().ok()) {
                // A busy replica has no use for a guess.
                drop(updates.try_send(Update::Guess(position, message.payload.into())));
            }
        }
    }

    /// Sends a stream's messages from number `next` on, each once and in order.
    pub async fn follow(self, kind: Kind, mut next: u64, updates: Sender<Update>) {
        let last = loop {
            match self.follow_one_consumer(kind, &mut next, &updates).await {
                Ok(true) => sleep(RETRY_PAUSE).await,
                Ok(false) => break Update::Gap,
                Err(error) => break Update::Failed(error),
            }
        };
        drop(updates.send(last).await);
    }

    /// Returns whether another consumer could go on.
    async fn follow_one_consumer(
        &self,
        kind: Kind,
        next: &mut u64,
        updates: &Sender<Update>,
    ) -> Result<bool> {
        let deliver_policy = DeliverPolicy::ByStartSequence {
            start_sequence: *next,
        };
        let subscribe = || async {
            let config = OrderedConfig {
                deliver_subject: self.jetstream.client().new_inbox(),
                deliver_policy,
                ..OrderedConfig::default()
            };
            Ok(self
                .stream(kind)
                .await?
                .create_consumer(config)
                .await?
                .messages()
                .await?)
        };
        let mut messages = Box::pin(self.retry("follow a stream", subscribe).await?);
        let mut overdue = false;
        loop {
            match timeout(SILENCE, messages.next()).await {
                Ok(Some(Ok(message))) => match message.info().map(|info| info.stream_sequence) {
                    Ok(sequence) if sequence == *next => {
                        drop(
                            updates
                                .send(Update::Next(message.message.payload.into()))
                                .await,
                        );
                        (*next, overdue) = (*next + 1, false);
                    }
                    Ok(sequence) if sequence < *next => {}
                    _ => break,
                },
                Ok(_) => break,
                Err(_) if overdue => break,
                Err(_) => overdue = self.span(kind).await?.end > *next,
            }
        }
        Ok(self.span(kind).await?.start <= *next)
    }
}
