use std::cell::Cell;

/// What a worker spent some time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// Running events in place.
    Run,
    /// Running events into a transaction.
    Speculate,
    /// Waiting for a lock, a signal or an arrival.
    Wait,
    /// Throwing an execution away. It encloses the re-run, if that follows at once.
    Abort,
    /// Validating executions and making them take effect. It encloses their aborts.
    Commit,
}

thread_local! {
    /// How many more spans pass unobserved. Counting down is all that most spans cost, and they
    /// cost the same whether or not anything observes them.
    pub(super) static TO_SKIP: Cell<u32> = const { Cell::new(0) };
}

pub(super) fn skip_next(spans: u32) {
    TO_SKIP.set(spans);
}
