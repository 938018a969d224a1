//! The trial `cluster`: a chain of operators as real processes on NATS.

#[cfg(feature = "nats")]
mod run;

use std::time::Duration;

use inorder_stm::measure::Measure;
use inorder_stm::params::Param;

use crate::{BadSetting, Fields, Outcome, Run, Trial, named_measures};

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

const MEASURES: &[&str] = &[
    "latency_us",
    "throughput",
    "seconds",
    "processes",
    "outputs_match",
    "failovers",
    "revocations",
    "worst_latency_ms",
];

pub(super) struct Cluster;

impl Trial for Cluster {
    fn name(&self) -> &str {
        "cluster"
    }

    fn help(&self) -> &str {
        "the graph `chain` under passive replication, with a process for each operator, on NATS"
    }

    fn params(&self) -> Vec<Param> {
        PARAMS.to_vec()
    }

    fn resolve(&self, given: &Fields) -> Result<Fields, BadSetting> {
        let point = given.resolve(PARAMS)?;
        let params = point.params(PARAMS)?;
        let rate = RATE.get(&params);
        let (param, cause) = if SERVERS.get(&params).contains('@') {
            let cause = "results record `servers`, so it takes no login; put a token in NATS_TOKEN";
            (SERVERS.param, cause)
        } else if rate > 0.0 && rate < 1.0 {
            (RATE.param, "`rate` must be 0, or at least 1")
        } else if KILL.get(&params) && rate == 0.0 {
            (KILL.param, "`kill` needs a `rate`")
        } else if LEASE.get(&params) < Duration::from_millis(10) {
            (LEASE.param, "`lease` must be at least 10ms")
        } else {
            return Ok(point);
        };
        Err(BadSetting::new(param.name, cause))
    }

    fn declared_measures(&self) -> Vec<Measure> {
        named_measures(MEASURES)
    }

    fn expected_time(&self, point: &Fields) -> Duration {
        let rate = point.number("rate").filter(|rate| *rate > 0.0);
        let events = point.number("events").unwrap_or_default();
        Duration::from_secs_f64(0.5 + events / rate.unwrap_or(100_000.0))
    }

    #[cfg(feature = "nats")]
    fn run(&self, run: &Run) -> Outcome {
        let attempt = || run::measure(&run.point.params(PARAMS)?, run.seed);
        attempt().unwrap_or_else(|cause| Outcome::failed("error", cause))
    }

    #[cfg(not(feature = "nats"))]
    fn run(&self, _: &Run) -> Outcome {
        Outcome::unsupported(crate::features::lacking("the trial `cluster`", "nats"))
    }
}
