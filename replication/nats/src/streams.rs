//! A job's streams: their names, and creating, finding, trimming and removing them.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use async_nats::jetstream::context::{
    CreateStreamErrorKind, DeleteStreamErrorKind, GetStreamErrorKind,
};
use async_nats::jetstream::stream::{self, Config, Info};
use async_nats::jetstream::{Context, ErrorCode};
use inorder_executors::recovery::Cause;
use inorder_executors::recovery::broker::Stream;
use inorder_stm::BoxError;

/// The state stream gives the others their token, so it is the first to come and the last to go.
const STATE_FIRST: [Stream; 3] = [Stream::State, Stream::Input, Stream::Output];

/// Errors that are a [`Cause`] last. Any other may pass.
pub(crate) type Answer<T> = Result<T, BoxError>;

pub(crate) struct Streams {
    pub job: String,
    /// In every subject, so that what is left of a removed job cannot write to the next of its name.
    token: OnceLock<String>,
    /// Relaxed: one caller's attempts set and read it.
    removed_any: AtomicBool,
}

/// A word for a subject, which no other call gives in any process.
pub(crate) fn unique_name(client: &async_nats::Client) -> String {
    client.new_inbox().replace('.', "_")
}

fn suffix(stream: Stream) -> String {
    match stream {
        Stream::Input => "in".to_owned(),
        Stream::Output => "out".to_owned(),
        Stream::Journal(group) => format!("log{group}"),
        _ => "state".to_owned(),
    }
}

impl Streams {
    pub fn new(job: &str) -> Self {
        Self {
            job: job.to_owned(),
            token: OnceLock::new(),
            removed_any: AtomicBool::new(false),
        }
    }

    fn name(&self, stream: Stream) -> String {
        format!("inorder_{}_{}", self.job, suffix(stream))
    }

    pub fn subject(&self, stream: Stream) -> String {
        let token = self.token.get().map_or("", String::as_str);
        let keys = if stream == Stream::State { ".>" } else { "" };
        format!("inorder.{}.{token}.{}{keys}", self.job, suffix(stream))
    }

    pub fn key(&self, key: &str) -> String {
        self.subject(Stream::State).replace('>', key)
    }

    pub fn topic(&self, topic: &str) -> String {
        let token = self.token.get().map_or("", String::as_str);
        format!("inorder.{}.{token}.topic.{topic}", self.job)
    }

    /// It makes no request.
    pub async fn handle(&self, context: &Context, stream: Stream) -> Answer<stream::Stream<()>> {
        Ok(context.get_stream_no_info(self.name(stream)).await?)
    }

    pub async fn info(&self, context: &Context, stream: Stream) -> Answer<Info> {
        let info = self.handle(context, stream).await?.get_info().await?;
        if self.token.get().is_some() && info.config.subjects != [self.subject(stream)] {
            return Err(Cause::Replaced.into());
        }
        Ok(info)
    }

    /// The stream, just seen to be this job's. One that is being made for the next job of this
    /// name must not be asked for a message, which crashes nats-server 2.9.10.
    pub async fn own(&self, context: &Context, stream: Stream) -> Answer<stream::Stream<()>> {
        self.info(context, stream).await?;
        self.handle(context, stream).await
    }

    /// It asks for no message, for the same reason.
    pub async fn attach(&self, context: &Context) -> Answer<bool> {
        let defined = self
            .existing(context)
            .await?
            .filter(|(_, written)| *written);
        Ok(defined
            .map(|(token, _)| self.token.get_or_init(|| token))
            .is_some())
    }

    /// The token in the state stream's subject, and whether anything has been written there.
    async fn existing(&self, context: &Context) -> Answer<Option<(String, bool)>> {
        let stream = match context.get_stream(self.name(Stream::State)).await {
            Ok(stream) => stream,
            Err(error) => {
                return match error.kind() {
                    GetStreamErrorKind::JetStream(cause)
                        if cause.error_code() == ErrorCode::STREAM_NOT_FOUND =>
                    {
                        Ok(None)
                    }
                    GetStreamErrorKind::JetStream(cause) => Err(cause.into()),
                    _ => Err(error.into()),
                };
            }
        };
        let info = stream.cached_info();
        let token = (info.config.subjects.first()).and_then(|subject| subject.split('.').nth(2));
        Ok(token.map(|token| (token.to_owned(), info.state.last_sequence > 0)))
    }

    pub async fn create(&self, context: &Context, copies: usize) -> Answer<()> {
        if self.token.get().is_none() && self.existing(context).await?.is_none() {
            // Of two first feeds only one makes the state stream, and both take its token.
            let subject = format!(
                "inorder.{}.{}.state.>",
                self.job,
                unique_name(&context.client())
            );
            let made = self
                .create_one(context, Stream::State, subject, copies)
                .await;
            if made.is_err() && self.existing(context).await?.is_none() {
                return made;
            }
        }
        let (token, _) =
            (self.existing(context).await?).ok_or("the job's state stream is not there yet")?;
        self.token.get_or_init(|| token);
        for stream in STATE_FIRST {
            self.create_one(context, stream, self.subject(stream), copies)
                .await?;
        }
        Ok(())
    }

    /// In order, and removed in reverse, so that those that exist always start at 0.
    pub async fn create_journals(
        &self,
        context: &Context,
        count: usize,
        copies: usize,
    ) -> Answer<()> {
        for journal in (self.journals(context).await?..count).map(Stream::Journal) {
            self.create_one(context, journal, self.subject(journal), copies)
                .await?;
        }
        Ok(())
    }

    async fn journals(&self, context: &Context) -> Answer<usize> {
        let mut count = 0;
        loop {
            match context.get_stream(self.name(Stream::Journal(count))).await {
                Ok(_) => count += 1,
                Err(error) => {
                    return match error.kind() {
                        GetStreamErrorKind::JetStream(cause)
                            if cause.error_code() == ErrorCode::STREAM_NOT_FOUND =>
                        {
                            Ok(count)
                        }
                        GetStreamErrorKind::JetStream(cause) => Err(cause.into()),
                        _ => Err(error.into()),
                    };
                }
            }
        }
    }

    /// It succeeds too if the stream is there just so.
    async fn create_one(
        &self,
        context: &Context,
        stream: Stream,
        subject: String,
        copies: usize,
    ) -> Answer<()> {
        let config = Config {
            name: self.name(stream),
            subjects: vec![subject],
            max_messages_per_subject: if stream == Stream::State { 1 } else { -1 },
            num_replicas: copies,
            ..Config::default()
        };
        let Err(error) = context.create_stream(&config).await else {
            return Ok(());
        };
        let lasting = [
            ErrorCode::STREAM_NAME_EXIST,
            ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED,
            ErrorCode::STREAM_SUBJECT_OVERLAP,
        ];
        Err(match error.kind() {
            CreateStreamErrorKind::JetStream(cause) if lasting.contains(&cause.error_code()) => {
                Cause::Copies {
                    copies,
                    answer: cause.to_string(),
                }
                .into()
            }
            CreateStreamErrorKind::JetStream(cause) => cause.into(),
            _ => error.into(),
        })
    }

    pub async fn remove(&self, context: &Context) -> Answer<bool> {
        let journals = (0..self.journals(context).await?).map(Stream::Journal);
        for stream in STATE_FIRST.into_iter().chain(journals).rev() {
            match context.delete_stream(self.name(stream)).await {
                Ok(_) => self.removed_any.store(true, Ordering::Relaxed),
                Err(error) => match error.kind() {
                    DeleteStreamErrorKind::JetStream(cause)
                        if cause.error_code() == ErrorCode::STREAM_NOT_FOUND => {}
                    DeleteStreamErrorKind::JetStream(cause) => return Err(cause.into()),
                    _ => return Err(error.into()),
                },
            }
        }
        Ok(self.removed_any.load(Ordering::Relaxed))
    }

    pub async fn trim(&self, context: &Context, input: u64, parts: u64) -> Answer<bool> {
        if !self.trim_stream(context, Stream::Input, input).await? {
            return Ok(false);
        }
        let state = self.handle(context, Stream::State).await?;
        state
            .purge()
            .filter(self.key("part.>"))
            .sequence(parts)
            .await?;
        Ok(true)
    }

    /// Message `before` must exist. A purge that empties a stream can take a new, acknowledged
    /// message with it (<https://github.com/nats-io/nats-server/pull/8400>).
    pub async fn trim_stream(
        &self,
        context: &Context,
        stream: Stream,
        before: u64,
    ) -> Answer<bool> {
        // After a restart these replay any purge of a replicated stream as a purge of all of it
        // (https://github.com/nats-io/nats-server/issues/4196).
        let is_old = !context.client().is_server_compatible(2, 10, 0);
        if self.info(context, stream).await?.config.num_replicas > 1 && is_old {
            return Ok(false);
        }
        // To a server, "before 1" means everything.
        if before > 1 {
            self.handle(context, stream)
                .await?
                .purge()
                .sequence(before)
                .await?;
        }
        Ok(true)
    }
}
