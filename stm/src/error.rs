use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

/// An error of a source or a sink.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a run stopped early.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The source failed. An executor that keeps order has delivered all earlier outputs.
    #[error(transparent)]
    Source(BoxError),
    /// The sink failed.
    #[error(transparent)]
    Sink(BoxError),
    /// The operator panicked on a state that a sequential run reaches too.
    #[error("the operator panicked on event {event}: {message}")]
    Panic {
        /// The event's number.
        event: u64,
        /// The panic's message and place.
        message: String,
    },
    /// An event touched a key that its hints left out, under an executor that relies on them.
    #[error("event {event} made an access that its hints leave out: {access}")]
    FalseHint {
        /// The event's number.
        event: u64,
        /// The access and its key.
        access: String,
    },
    /// The executor cannot run this operator, for the given reason.
    #[error("unsupported: {0}")]
    Unsupported(String),
    /// [`Job::cancel`](crate::Job::cancel) was called.
    #[error("the run was cancelled")]
    Cancelled,
    /// A thread could not start, or panicked outside the operator.
    #[error("a worker failed: {0}")]
    Worker(String),
    /// Replicas gave different results for the same events.
    #[error("{0}")]
    Diverged(String),
    /// A log could not be kept.
    #[error("{0}")]
    Storage(String),
    /// A checkpoint could not be written, or does not fit the schema.
    #[error("bad checkpoint: {0}")]
    Checkpoint(String),
}

/// The payload that unwinds an event which broke its hints, with the access that did.
pub(crate) struct FalseHint(pub(crate) String);

impl Error {
    /// Why an event that ran in place unwound.
    pub(crate) fn of_unwinding(event: u64, payload: Box<dyn Any + Send>) -> Self {
        match payload.downcast() {
            Ok(hint) => {
                let FalseHint(access) = *hint;
                Self::FalseHint { event, access }
            }
            Err(payload) => {
                let message = describe_panic(&*payload);
                Self::Panic { event, message }
            }
        }
    }
}

thread_local! {
    /// A count, not a flag: simulated workers share one thread and leave in any order.
    static CONTAINING: Cell<usize> = const { Cell::new(0) };
    static PANIC_PLACE: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs `body`, and returns its panic without printing it.
#[inline]
pub(crate) fn contain<R>(body: impl FnOnce() -> R) -> Result<R, Box<dyn Any + Send>> {
    static HOOK: Once = Once::new();
    HOOK.call_once(install_quiet_hook);
    CONTAINING.set(CONTAINING.get() + 1);
    let result = panic::catch_unwind(AssertUnwindSafe(body));
    CONTAINING.set(CONTAINING.get() - 1);
    result
}

fn install_quiet_hook() {
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if CONTAINING.get() == 0 {
            previous(info);
        } else {
            PANIC_PLACE.set(info.location().map(ToString::to_string));
        }
    }));
}

pub(crate) fn describe_panic(payload: &(dyn Any + Send)) -> String {
    let message = (payload.downcast_ref::<String>().map(String::as_str))
        .or_else(|| payload.downcast_ref::<&str>().copied())
        .unwrap_or("no message");
    match PANIC_PLACE.take() {
        Some(place) => format!("{message} (at {place})"),
        None => message.to_owned(),
    }
}
