//! The state stream as a key-value store.

use async_nats::jetstream::message::PublishMessage;

use super::{Kind, Store, found};
use crate::error::Result;

const SWAP_ATTEMPTS: usize = 10;

impl Store {
    pub(super) fn key(&self, key: &str) -> String {
        self.subject(Kind::State).replace('>', key)
    }

    /// A key's revision and value.
    pub async fn get(&self, key: &str) -> Result<Option<(u64, Vec<u8>)>> {
        let get = || async {
            found(
                self.own_stream(Kind::State)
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
    /// An older cluster compares before it orders, so there two swaps at once may both succeed.
    pub async fn swap(&self, key: &str, revision: u64, bytes: &[u8]) -> Result<Option<u64>> {
        self.publish(
            self.key(key),
            PublishMessage::build().expected_last_subject_sequence(revision),
            bytes,
        )
        .await
    }

    /// A swap that at most one party wins, since it also expects the whole stream to be unchanged.
    /// It may fail while other keys are busy.
    pub async fn swap_exclusively(&self, key: &str, revision: u64, bytes: &[u8]) -> Result<bool> {
        for _ in 0..SWAP_ATTEMPTS {
            let last = self.span(Kind::State).await?.end - 1;
            if self.get(key).await?.unwrap_or_default().0 != revision {
                break;
            }
            let message = PublishMessage::build().expected_last_sequence(last);
            if self.publish(self.key(key), message, bytes).await?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Sets a key whatever it held, and returns its revision.
    pub async fn put(&self, key: &str, bytes: &[u8]) -> Result<u64> {
        Ok(self
            .publish(self.key(key), PublishMessage::build(), bytes)
            .await?
            .unwrap_or(0))
    }
}
