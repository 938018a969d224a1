//! The parameters of the service, and then those that only some models have.

use std::time::Duration;

use inorder_stm::params::Typed;

pub use declared::*;

#[rustfmt::skip]
mod declared {
    use super::{Duration, Typed};

    pub const CACHE_MB: Typed<u64> = Typed::integer("cache_mb", "200", 0..=1 << 20, "the page cache's size in MiB");
    pub const CACHE_AGE: Typed<Duration> = Typed::duration("cache_age", "1s", "365d", "how long a cached file is served before it is read again");
    pub const DISK_DELAY: Typed<Duration> = Typed::duration("disk_delay", "0", "1s", "a sleep added to each read of a file, to model a disk");
    /// The parameter `cpu`: the computation in each request for [`WORK_ROUTE`](crate::WORK_ROUTE).
    pub const CPU: Typed<Duration> = Typed::duration("cpu", "1ms", "1m", "computation in each request for /_work");
    pub const BLOCK: Typed<Duration> = Typed::duration("block", "0", "1m", "a sleep in each request for /_work");
    pub const CLIENT_TIMEOUT: Typed<Duration> = Typed::duration("client_timeout", "30s", "1d", "how long a client may take to send a request, or to take more of an answer; 0 is for ever");
    /// The parameter `backlog`: how many connections may wait to be accepted.
    pub const BACKLOG: Typed<u64> = Typed::integer("backlog", "4096", 1..=1 << 20, "connections that may wait to be accepted; the system may cap it");

    pub const CONNECTIONS: Typed<u64> = Typed::integer("connections", "10000", 1..=1_000_000, "open connections at most; further ones get 503");
    pub const STACK_KB: Typed<u64> = Typed::integer("stack_kb", "256", 128..=1 << 20, "each thread's stack in KiB");
    pub const WORKERS: Typed<u64> = Typed::integer("workers", "150", 1..=10_000, "threads in the pool");
    pub const HELPERS: Typed<u64> = Typed::integer("helpers", "32", 1..=500, "threads at most for file reads, and as many for /_work");
    pub const OFFLOAD: Typed<bool> = Typed::flag("offload", true, "runs /_work on helpers; without, it blocks the loop");
    pub const SHED: Typed<bool> = Typed::flag("shed", true, "answers overload with 503; without, requests queue");
    pub const ADMISSION: Typed<&str> = Typed::choice("admission", &["backlog", "response-time", "scaled-response-time"], "the controller that admits requests for /_work: a bound on the backlog, SEDA's token bucket, or that with its clock sped up by 1s over `target`");
    pub const TARGET: Typed<Duration> = Typed::duration("target", "1s", "1m", "the 90th percentile of /_work's response time that admission control aims at");
    pub const QUEUE: Typed<u64> = Typed::integer("queue", "1024", 1..=1_000_000, "requests that may wait for the file stage, or the work stage, before it sheds");
}
