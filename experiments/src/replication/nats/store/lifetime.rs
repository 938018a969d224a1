//! Creating, finding and removing a job's streams.

use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::context::{
    CreateStreamErrorKind, DeleteStreamErrorKind, GetStreamErrorKind,
};
use async_nats::jetstream::stream::Config;

use super::{Kind, Store};
use crate::error::Result;

/// The state stream gives the others their token, so it is the first to come and the last to go.
const STATE_FIRST: [Kind; 3] = [Kind::State, Kind::Input, Kind::Output];

impl Store {
    /// Whether the job has been defined. From then on, this store is that job's.
    ///
    /// It asks for no message: nats-server 2.9.10 crashes at that while it creates the stream.
    pub async fn attach(&self) -> Result<bool> {
        let defined = self.existing().await?.filter(|(_, written)| *written);
        Ok(defined
            .map(|(token, _)| self.token.get_or_init(|| token))
            .is_some())
    }

    /// The token in the state stream's subject, and whether anything has been written there.
    async fn existing(&self) -> Result<Option<(String, bool)>> {
        let look = || async {
            let stream = match self.jetstream.get_stream(self.name(Kind::State)).await {
                Ok(stream) => stream,
                Err(error) => {
                    return match error.kind() {
                        GetStreamErrorKind::JetStream(cause)
                            if cause.error_code() == ErrorCode::STREAM_NOT_FOUND =>
                        {
                            Ok(None)
                        }
                        _ => Err(error.into()),
                    };
                }
            };
            let info = stream.cached_info();
            let token = info
                .config
                .subjects
                .first()
                .and_then(|subject| subject.split('.').nth(2));
            Ok(token.map(|token| (token.to_owned(), info.state.last_sequence > 0)))
        };
        self.retry("read its state", look).await
    }

    pub async fn create(&self, copies: usize) -> Result<()> {
        let existing = self.existing().await?;
        self.token
            .get_or_init(|| existing.map_or_else(|| self.unique_name(), |(token, _)| token));
        for kind in STATE_FIRST {
            let max_messages_per_subject = if matches!(kind, Kind::State) { 1 } else { -1 };
            let config = Config {
                name: self.name(kind),
                subjects: vec![self.subject(kind)],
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
        for kind in STATE_FIRST.into_iter().rev() {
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
}
