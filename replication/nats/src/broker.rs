//! Single requests to JetStream, and what their failures mean.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_nats::jetstream::context::{PublishErrorKind, RequestError, RequestErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{Info, RawMessageErrorKind};
use async_nats::jetstream::{self, Context, ErrorCode};
use inorder_replication::recovery::Cause;
use inorder_replication::recovery::broker::{
    Attempt, Broker, Fault, Listener, Read, Stream, Subscription, Write,
};
use inorder_stm::BoxError;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::connection::Connection;
use crate::servers::{ConnectError, Servers, check_job_name};
use crate::streams::{Answer, Streams, code, find, unique_name};
use crate::subscription::Consumer;
use crate::topic::Topic;

/// A server's `max_payload` counts a message's headers too.
const HEADER_BYTES: usize = 128;
/// After a failure, the longest look at whether the job has been replaced.
const GLANCE: Duration = Duration::from_millis(100);
/// Refusals that only an administrator can lift. A full store is not among them, since the next
/// trim may make room, nor a limit on consumers, which expire.
const LASTING: [ErrorCode; 9] = [
    ErrorCode::MAXIMUM_STREAMS_LIMIT,
    ErrorCode::NO_LIMITS,
    ErrorCode::STREAM_HEADER_EXCEEDS_MAXIMUM,
    ErrorCode::STREAM_INVALID_CONFIG,
    ErrorCode::STREAM_MAX_BYTES_REQUIRED,
    ErrorCode::STREAM_MAX_STREAM_BYTES_EXCEEDED,
    ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM,
    ErrorCode::STREAM_SEALED,
    ErrorCode::STREAM_SUBJECT_OVERLAP,
];

impl Servers {
    /// Connects, for the job of this name.
    pub fn connect(&self, job: &str) -> Result<impl Broker + use<>, ConnectError> {
        check_job_name(job)?;
        let connection = Connection::open(self)?;
        Ok(JetStream {
            clients: watch::Sender::new(connection.client()),
            streams: Streams::new(job, self.urls.len(), context_of(&connection)),
            has_answered: AtomicBool::new(false),
            connection,
        })
    }
}

struct JetStream {
    /// The current client, for topics to follow.
    clients: watch::Sender<async_nats::Client>,
    streams: Streams,
    /// Relaxed: it carries no data.
    has_answered: AtomicBool,
    connection: Connection,
}

fn context_of(connection: &Connection) -> Context {
    let _inside = connection.runtime.enter();
    let mut context = jetstream::new(connection.client());
    // Each attempt has its own limit, which must be the first to run out.
    context.set_timeout(Duration::from_secs(86_400));
    context
}

impl JetStream {
    fn attempt<T>(&self, limit: Duration, request: impl Future<Output = Answer<T>>) -> Attempt<T> {
        self.connection.runtime.block_on(async {
            let answer = timeout(limit, request).await;
            if let Some(denial) = self.connection.denial.get() {
                return Err(Fault::Lasting(Cause::Denied(format!(
                    "the server denies this user a permission: {denial}"
                ))));
            }
            let fault = match answer {
                Ok(Ok(value)) => {
                    self.has_answered.store(true, Ordering::Relaxed);
                    return Ok(value);
                }
                Ok(Err(error)) => self.judge(error),
                Err(_) => Fault::Silence,
            };
            // Nothing listens on a removed job's subjects, which looks like a cluster with no leader.
            if matches!(fault, Fault::Passing(_) | Fault::Missing(_))
                && let Ok(Err(error)) = timeout(GLANCE, self.streams.info(Stream::State)).await
                && error.is::<Cause>()
            {
                return Err(self.judge(error));
            }
            Err(fault)
        })
    }

    fn info(&self, stream: Stream, limit: Duration) -> Attempt<Info> {
        self.attempt(limit, self.streams.info(stream))
    }

    fn judge(&self, error: BoxError) -> Fault {
        let error = match error.downcast::<Cause>() {
            Ok(cause) => return Fault::Lasting(*cause),
            Err(other) => other,
        };
        let code = code(&error);
        let is_unheard = find::<RequestError>(&error)
            .is_some_and(|error| error.kind() == RequestErrorKind::NoResponders);
        // A server without JetStream may route to others that have it, and a server that is
        // shutting down says that it has none. So only a first contact can show that it is off.
        let is_first_contact = !self.has_answered.load(Ordering::Relaxed);
        let has_jetstream = self.connection.client().server_info().jetstream;
        let denied = |cause: &str| Fault::Lasting(Cause::Denied(cause.to_owned()));
        if code == Some(ErrorCode::JETSTREAM_NOT_ENABLED_FOR_ACCOUNT) && is_first_contact {
            denied("JetStream is not enabled for this user's account")
        } else if (is_unheard || code == Some(ErrorCode::JETSTREAM_NOT_ENABLED))
            && is_first_contact
            && !has_jetstream
        {
            denied("JetStream is not enabled on the server; start it with -js")
        } else if code.is_some_and(|code| LASTING.contains(&code)) {
            Fault::Lasting(Cause::Refused(error.to_string()))
        } else if code == Some(ErrorCode::STREAM_NOT_FOUND) {
            Fault::Missing("it has been removed, or one of its streams has".to_owned())
        } else {
            Fault::Passing(error.to_string())
        }
    }
}

impl Broker for JetStream {
    fn job(&self) -> &str {
        &self.streams.job
    }

    fn create(&self, copies: usize, limit: Duration) -> Attempt<()> {
        self.attempt(limit, self.streams.create(copies))
    }

    fn attach(&self, limit: Duration) -> Attempt<bool> {
        self.attempt(limit, self.streams.attach())
    }

    fn remove(&self, limit: Duration) -> Attempt<bool> {
        self.attempt(limit, self.streams.remove())
    }

    fn span(&self, stream: Stream, limit: Duration) -> Attempt<Range<u64>> {
        let info = self.info(stream, limit)?;
        Ok(info.state.first_sequence..info.state.last_sequence + 1)
    }

    fn write(&self, to: Write<'_>, bytes: &[u8], limit: Duration) -> Attempt<Option<u64>> {
        let (streams, context) = (&self.streams, self.streams.context());
        let message = PublishMessage::build().payload(bytes.to_vec().into());
        let (subject, message) = match to {
            Write::After(stream, _) => (streams.subject(stream), message),
            Write::Put(key) => (streams.key(key), message),
            Write::Swap(key, revision) | Write::SwapAfter(key, revision, _) => (
                streams.key(key),
                message.expected_last_subject_sequence(revision),
            ),
        };
        let message = match to {
            Write::After(_, last) | Write::SwapAfter(.., last) => {
                message.expected_last_sequence(last)
            }
            Write::Put(_) | Write::Swap(..) => message,
        };
        self.attempt(limit, async {
            match async { context.send_publish(subject, message).await?.await }.await {
                Ok(ack) => Ok(Some(ack.sequence)),
                Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => Ok(None),
                Err(error) if error.kind() == PublishErrorKind::MaxPayloadExceeded => {
                    let (bytes, limit) = (bytes.len(), self.max_message_bytes());
                    Err(Cause::TooLarge { bytes, limit }.into())
                }
                Err(error) => Err(error.into()),
            }
        })
    }

    fn read(&self, from: Read<'_>, limit: Duration) -> Attempt<Option<(u64, Vec<u8>)>> {
        self.attempt(limit, async {
            let answer = match from {
                Read::Numbered(stream, number) => {
                    let stream = self.streams.own(stream).await?;
                    stream.get_raw_message(number).await
                }
                Read::Key(key) => {
                    let state = self.streams.own(Stream::State).await?;
                    let subject = self.streams.key(key);
                    state.get_last_raw_message_by_subject(&subject).await
                }
            };
            match answer {
                Ok(message) => Ok(Some((message.sequence, message.payload.into()))),
                Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
                Err(error) => Err(error.into()),
            }
        })
    }

    fn subscribe(
        &self,
        stream: Stream,
        first: u64,
        guesses: bool,
        limit: Duration,
    ) -> Attempt<Box<dyn Subscription>> {
        let start = async {
            // Only this request tells a stream that is gone from one without a leader.
            self.streams.info(stream).await?;
            Consumer::start(&self.streams, stream, first, guesses).await
        };
        Ok(Box::new(self.attempt(limit, start)?))
    }

    fn trim(&self, input: u64, parts: u64, limit: Duration) -> Attempt<bool> {
        self.attempt(limit, self.streams.trim(input, parts))
    }

    fn max_message_bytes(&self) -> usize {
        (self.connection.client().max_payload()).saturating_sub(HEADER_BYTES)
    }

    fn unique_name(&self) -> String {
        unique_name(&self.connection.client())
    }

    fn is_alive(&self, limit: Duration) -> bool {
        self.connection.is_alive(limit)
    }

    fn reconnect(&self) {
        self.connection.reconnect();
        self.streams.move_to(context_of(&self.connection));
        self.clients.send_replace(self.connection.client());
    }

    fn is_sealed(&self, limit: Duration) -> Attempt<bool> {
        Ok(self.info(Stream::State, limit)?.config.sealed)
    }

    fn create_journals(&self, count: usize, _: usize, limit: Duration) -> Attempt<()> {
        self.attempt(limit, self.streams.create_journals(count))
    }

    fn trim_stream(&self, stream: Stream, before: u64, limit: Duration) -> Attempt<()> {
        (self.attempt(limit, self.streams.trim_stream(stream, before))).map(drop)
    }

    fn publish(&self, topic: &str, bytes: &[u8], limit: Duration) -> Attempt<()> {
        let client = self.connection.client();
        let sent = client.publish(self.streams.topic(topic), bytes.to_vec().into());
        self.attempt(limit, async { Ok(sent.await?) })
    }

    fn listen(
        &self,
        topic: &str,
        listener: Arc<Listener>,
        limit: Duration,
    ) -> Attempt<Box<dyn Send>> {
        let subject = self.streams.topic(topic);
        let listen = Topic::listen(self.clients.subscribe(), subject, listener);
        Ok(Box::new(self.attempt(limit, listen)?))
    }
}
