//! The trial `cluster`: a chain of operators as real processes on NATS.

#[cfg(feature = "nats")]
mod run;

use std::time::Duration;

use super::declared::{Declared, require};
use crate::{BadSetting, Fields};

inorder_stm::params! { PARAMS = [
    OPERATORS = integer("operators", "3", 1..=32, "the chain's length; each is a process"),
    SPECULATE = flag("speculate", true, "send outputs on before they are final"),
    LOG_LATENCY = duration("log_latency", "0", "1s", "added before each write of an operator's log"),
    EVENTS = integer("events", "500", 1..=10_000_000, "how many are timed"),
    RATE = real("rate", "500", 0.0..=1e7, "events a second; 0 is as fast as they are taken"),
    KILL = flag("kill", false, "give each operator a standby, and kill the middle one's primary after a third of the events"),
    LEASE = duration("lease", "2s", "10s", "how long a standby waits for its primary to renew the lease"),
    CHECKPOINT_INTERVAL = duration("checkpoint_interval", "1s", "1h", "the time from one checkpoint to the next"),
    SERVERS = text("servers", "own", "NATS addresses with spaces between them, or `own` to start a server on loopback"),
] }

pub(super) const TRIAL: Declared = Declared {
    name: "cluster",
    help: "the graph `chain` under passive replication, with a process for each operator, on NATS",
    params: PARAMS,
    measures: &[
        "latency_us",
        "throughput",
        "seconds",
        "processes",
        "outputs_match",
        "failovers",
        "revocations",
        "worst_latency_ms",
    ],
    refine,
    expected_time: |point| {
        let rate = point.number("rate").filter(|rate| *rate > 0.0);
        let events = point.number("events").unwrap_or_default();
        Duration::from_secs_f64(0.5 + events / rate.unwrap_or(100_000.0))
    },
    #[cfg(feature = "nats")]
    run: |bench| run::measure(&bench.params, bench.run.seed),
    #[cfg(not(feature = "nats"))]
    run: |_| {
        let reason = crate::features::lacking("the trial `cluster`", "nats");
        Ok(crate::Outcome::unsupported(reason))
    },
    ..Declared::USUAL
};

fn refine(_: &Fields, point: &mut Fields) -> Result<(), BadSetting> {
    let params = &point.params(PARAMS)?;
    let (rate, kills) = (RATE.get(params), KILL.get(params));
    let cause = "results record `servers`, so it takes no login; put a token in NATS_TOKEN";
    require(!SERVERS.get(params).contains('@'), "servers", cause)?;
    let is_usable = rate == 0.0 || rate >= 1.0;
    require(is_usable, "rate", "`rate` must be 0, or at least 1")?;
    require(!kills || rate > 0.0, "kill", "`kill` needs a `rate`")?;
    let is_usable = LEASE.get(params) >= Duration::from_millis(10);
    require(is_usable, "lease", "`lease` must be at least 10ms")
}
