use std::fmt;

/// Why a queue did not take an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Reason {
    /// There is no room.
    #[error("the queue is full")]
    Full,
    /// A controller's [`Gate`](super::Gate) turned it away.
    #[error("admission control turned the event away")]
    NotAdmitted,
    /// The queue was closed, or its stages have stopped.
    #[error("the queue is closed")]
    Closed,
}

/// An event that a queue handed back.
#[derive(thiserror::Error)]
#[error("{reason}")]
#[non_exhaustive]
pub struct Refused<T> {
    /// The event.
    pub event: T,
    /// Why.
    pub reason: Reason,
}

impl<T> fmt::Debug for Refused<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Refused({:?})", self.reason)
    }
}
