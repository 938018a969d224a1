//! Deleting what a checkpoint covers, clear of the ways in which a purge can delete more.

use super::{Kind, Store};
use crate::error::Result;

impl Store {
    /// Deletes the input before one message, and the parts of checkpoints before another.
    /// Returns `false`, and deletes nothing, on servers where that is unsafe.
    ///
    /// Message `input` must exist. A purge that empties a stream can take a new, acknowledged
    /// message with it (<https://github.com/nats-io/nats-server/pull/8400>).
    pub async fn trim(&self, input: u64, parts: u64) -> Result<bool> {
        let trim = || async {
            // After a restart these replay any purge of a replicated stream as a purge of all of it
            // (https://github.com/nats-io/nats-server/issues/4196).
            let old_server = !self.jetstream.client().is_server_compatible(2, 10, 0);
            if self.info(Kind::Input).await?.config.num_replicas > 1 && old_server {
                return Ok(false);
            }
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
            Ok(true)
        };
        self.retry("trim its streams", trim).await
    }
}
