//! The settings of the trial `web`.

use std::time::Duration;

use inorder_stm::params::{Param, Typed};

pub use declared::*;

pub const MOST_RATE: f64 = 1e6;

#[rustfmt::skip]
mod declared {
    use super::{Duration, MOST_RATE, Typed};

    pub const MODEL: Typed<&str> = Typed::choice("model", &["staged", "threads", "pool", "event-loop"], "the server model, whose own parameters are settings too");
    pub const CLIENTS: Typed<u64> = Typed::integer("clients", "64", 0..=20_000, "closed-loop clients");
    pub const THINK: Typed<Duration> = Typed::duration("think", "0", "1m", "a client's pause between an answer and its next request");
    pub const REFUSED_PAUSE: Typed<Duration> = Typed::duration("refused_pause", "0", "1m", "a client's pause after a 503, if that is longer than `think`");
    pub const SPIKE_CLIENTS: Typed<u64> = Typed::integer("spike_clients", "0", 0..=20_000, "further clients, who join within `refused_pause` of the warm-up's end");
    pub const RECONNECT: Typed<u64> = Typed::integer("reconnect", "0", 0..=1_000_000, "a client connects anew after this many requests; 0 never does");
    pub const COSTLY_SHARE: Typed<f64> = Typed::real("costly_share", "0", 0.0..=1.0, "the share of clients' requests that go to /_work");
    pub const MISS_SHARE: Typed<f64> = Typed::real("miss_share", "0", 0.0..=1.0, "the share of requests for files that bypass the page cache");
    pub const STATIC_RATE: Typed<f64> = Typed::real("static_rate", "0", 0.0..=MOST_RATE, "open-loop requests for files a second, each on a new connection");
    pub const COSTLY_LOAD: Typed<f64> = Typed::real("costly_load", "0", 0.0..=1000.0, "open-loop requests for /_work, as a multiple of what the server's cores can compute");
    pub const FILES: Typed<u64> = Typed::integer("files", "300", 1..=1_000_000, "files to serve");
    pub const FILE_BYTES: Typed<u64> = Typed::integer("file_bytes", "8192", 0..=64 << 20, "their median size");
    pub const SIZE_SPREAD: Typed<f64> = Typed::real("size_spread", "1", 0.0..=4.0, "the standard deviation of a size's natural logarithm");
    pub const SKEW: Typed<f64> = Typed::real("skew", "0.8", 0.0..=4.0, "the Zipf exponent of their popularity");
    pub const WARM_UP: Typed<Duration> = Typed::duration("warm_up", "100ms", "1h", "load before measuring starts");
    pub const SETTLE: Typed<Duration> = Typed::duration("settle", "0", "1h", "time between the warm-up's end, when a spike starts, and measuring");
    pub const DURATION: Typed<Duration> = Typed::duration("duration", "1s", "1h", "how long to measure");
    pub const SAMPLE: Typed<Duration> = Typed::duration("sample", "0", "1h", "records time series at this interval; 0 doesn't");
    pub const ISOLATE: Typed<bool> = Typed::flag("isolate", true, "keeps one core for the generator and the others for the server, on Linux");
}

pub const PARAMS: &[Param] = &[
    MODEL.param,
    CLIENTS.param,
    THINK.param,
    REFUSED_PAUSE.param,
    SPIKE_CLIENTS.param,
    RECONNECT.param,
    COSTLY_SHARE.param,
    MISS_SHARE.param,
    STATIC_RATE.param,
    COSTLY_LOAD.param,
    FILES.param,
    FILE_BYTES.param,
    SIZE_SPREAD.param,
    SKEW.param,
    WARM_UP.param,
    SETTLE.param,
    DURATION.param,
    SAMPLE.param,
    ISOLATE.param,
];
