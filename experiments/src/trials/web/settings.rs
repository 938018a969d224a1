//! The settings of the trial `web`.

pub const MOST_RATE: f64 = 1e6;

inorder_stm::params! { pub PARAMS = [
    MODEL = choice("model", &["staged", "threads", "pool", "event-loop"], "the server model, whose own parameters are settings too"),
    CLIENTS = integer("clients", "64", 0..=20_000, "closed-loop clients"),
    THINK = duration("think", "0", "1m", "a client's pause between an answer and its next request"),
    REFUSED_PAUSE = duration("refused_pause", "0", "1m", "a client's pause after a 503, if that is longer than `think`"),
    SPIKE_CLIENTS = integer("spike_clients", "0", 0..=20_000, "further clients, who join within `refused_pause` of the warm-up's end"),
    RECONNECT = integer("reconnect", "0", 0..=1_000_000, "a client connects anew after this many requests; 0 never does"),
    COSTLY_SHARE = real("costly_share", "0", 0.0..=1.0, "the share of clients' requests that go to /_work"),
    MISS_SHARE = real("miss_share", "0", 0.0..=1.0, "the share of requests for files that bypass the page cache"),
    STATIC_RATE = real("static_rate", "0", 0.0..=MOST_RATE, "open-loop requests for files a second, each on a new connection"),
    COSTLY_LOAD = real("costly_load", "0", 0.0..=1000.0, "open-loop requests for /_work, as a multiple of what the server's cores can compute"),
    FILES = integer("files", "300", 1..=1_000_000, "files to serve"),
    FILE_BYTES = integer("file_bytes", "8192", 0..=64 << 20, "their median size"),
    SIZE_SPREAD = real("size_spread", "1", 0.0..=4.0, "the standard deviation of a size's natural logarithm"),
    SKEW = real("skew", "0.8", 0.0..=4.0, "the Zipf exponent of their popularity"),
    WARM_UP = duration("warm_up", "100ms", "1h", "load before measuring starts"),
    SETTLE = duration("settle", "0", "1h", "time between the warm-up's end, when a spike starts, and measuring"),
    DURATION = duration("duration", "1s", "1h", "how long to measure"),
    SAMPLE = duration("sample", "0", "1h", "records time series at this interval; 0 doesn't"),
    ISOLATE = flag("isolate", true, "keeps one core for the generator and the others for the server, on Linux"),
] }
