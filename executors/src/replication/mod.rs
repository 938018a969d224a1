//! Passive and active replication.

pub(crate) fn executors() -> Vec<Box<dyn crate::Executor>> {
    Vec::new()
}
