//! Plain subscriptions, for messages that are not stored.

use std::sync::Arc;

use async_nats::Client;
use futures_util::StreamExt;
use inorder_replication::recovery::broker::Listener;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use crate::streams::Answer;

/// Listens until it is dropped.
pub(crate) struct Topic(AbortHandle);

impl Drop for Topic {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Topic {
    /// It moves to each new client that a change of server brings.
    pub async fn listen(
        mut clients: watch::Receiver<Client>,
        subject: String,
        listener: Arc<Listener>,
    ) -> Answer<Self> {
        let client = clients.borrow_and_update().clone();
        let mut messages = client.subscribe(subject.clone()).await?;
        let task = tokio::spawn(async move {
            loop {
                tokio::select! {
                    Some(message) = messages.next() => listener(&message.payload),
                    changed = clients.changed() => {
                        let Ok(()) = changed else { return };
                        let client = clients.borrow_and_update().clone();
                        if let Ok(fresh) = client.subscribe(subject.clone()).await {
                            messages = fresh;
                        }
                    }
                }
            }
        });
        Ok(Self(task.abort_handle()))
    }
}
