use std::time::Duration;

/// How the processes of a job run. They need not agree.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The threads of a primary's engine.
    pub threads: usize,
    /// Whether outputs leave a group before they are final.
    pub speculate: bool,
    /// Added before each write of a group's log, to model a slower one.
    pub log_latency: Duration,
    /// How long a standby waits for its primary to renew the lease.
    pub lease: Duration,
    /// Whether a job may end without the values that came too late for a window or a join.
    pub drops_late: bool,
    /// How often the feed asks for a checkpoint.
    pub checkpoint_interval: Duration,
    /// The most events in one of the feed's batches.
    pub batch: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            threads: 1,
            speculate: true,
            log_latency: Duration::ZERO,
            lease: Duration::from_secs(2),
            drops_late: false,
            checkpoint_interval: Duration::from_secs(1),
            batch: 1000,
        }
    }
}
