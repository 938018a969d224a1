//! Reading a stream, in the optimistic order and in the final one.

use std::time::Duration;

use async_nats::jetstream::consumer::{DeliverPolicy, push::OrderedConfig};
use futures_util::StreamExt;
use tokio::sync::mpsc::Sender;
use tokio::time::{sleep, timeout};

use super::{Kind, RETRY_PAUSE, Store};
use crate::error::{Error, Result};

/// A consumer that is silent for this long may have died with its server.
const SILENCE: Duration = Duration::from_secs(1);

pub(crate) enum Update {
    /// An input and its position, ahead of the final order.
    Guess(u64, Vec<u8>),
    Next(Vec<u8>),
    /// The next message has been trimmed.
    Gap,
    Failed(Error),
}

impl Store {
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
        let (subject, mut overdue) = (self.subject(kind), false);
        loop {
            match timeout(SILENCE, messages.next()).await {
                Ok(Some(Ok(message))) if *message.subject != *subject => break,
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
