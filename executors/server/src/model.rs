use inorder_stm::params::Param;

/// How a [`Server`](super::Server) maps connections to threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Model {
    /// A thread for each connection.
    Threads,
    /// A bounded pool of threads, each with one connection. The rest wait to be accepted.
    Pool,
    /// One thread with a state machine for each connection, and helpers for what blocks.
    EventLoop,
    /// Stages joined by queues, with controllers that size pools and shed load.
    Staged,
}

#[rustfmt::skip]
const OF_THE_SERVICE: &[Param] = &[
    Param::integer("cache_mb", "200", 0..=1 << 20, "the page cache's size in MiB"),
    Param::duration("cache_age", "1s", "365d", "how long a cached file is served before it is read again"),
    Param::duration("disk_delay", "0", "1s", "a sleep added to each read of a file, to model a disk"),
    Param::duration("cpu", "1ms", "1m", "computation in each request for /_work"),
    Param::duration("block", "0", "1m", "a sleep in each request for /_work"),
    Param::duration("client_timeout", "30s", "1d", "how long a client may take to send a request, or to take more of an answer; 0 is for ever"),
    Param::integer("backlog", "4096", 1..=1 << 20, "connections that may wait to be accepted; the system may cap it"),
];

#[rustfmt::skip]
mod own {
    use super::Param;

    pub const CONNECTIONS: Param = Param::integer("connections", "10000", 1..=1_000_000, "open connections at most; further ones get 503");
    pub const STACK: Param = Param::integer("stack_kb", "256", 128..=1 << 20, "each thread's stack in KiB");
    pub const WORKERS: Param = Param::integer("workers", "150", 1..=10_000, "threads in the pool");
    pub const HELPERS: Param = Param::integer("helpers", "32", 1..=500, "threads at most for file reads, and as many for /_work");
    pub const OFFLOAD: Param = Param::flag("offload", true, "runs /_work on helpers; without, it blocks the loop");
    pub const SHED: Param = Param::flag("shed", true, "answers overload with 503; without, requests queue");
    pub const ADMISSION: Param = Param::choice("admission", &["backlog", "response-time"], "the controller that admits requests for /_work: a bound on the backlog, or SEDA's token bucket");
    pub const TARGET: Param = Param::duration("target", "1s", "1m", "the 90th percentile of /_work's response time that admission control aims at");
    pub const QUEUE: Param = Param::integer("queue", "1024", 1..=1_000_000, "requests that may wait for the file stage, or the work stage, before it sheds");
}

impl Model {
    /// Every model.
    pub const ALL: &[Self] = &[Self::Threads, Self::Pool, Self::EventLoop, Self::Staged];

    /// The model of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|model| model.name() == name)
    }

    /// Its name on the command line and in results.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Threads => "threads",
            Self::Pool => "pool",
            Self::EventLoop => "event-loop",
            Self::Staged => "staged",
        }
    }

    /// What it does, in one line.
    pub fn help(self) -> &'static str {
        match self {
            Self::Threads => "a thread for each connection",
            Self::Pool => "a bounded pool; the other connections wait to be accepted",
            Self::EventLoop => "one thread for all sockets, and helpers for what blocks",
            Self::Staged => "stages and controllers; sheds overload with 503",
        }
    }

    /// The service's parameters, then the model's own.
    pub fn params(self) -> Vec<Param> {
        use own::*;
        let own: &[Param] = match self {
            Self::Threads => &[CONNECTIONS, STACK],
            Self::Pool => &[WORKERS, STACK],
            Self::EventLoop => &[CONNECTIONS, HELPERS, OFFLOAD],
            Self::Staged => &[CONNECTIONS, HELPERS, SHED, ADMISSION, TARGET, QUEUE],
        };
        [OF_THE_SERVICE, own].concat()
    }
}
