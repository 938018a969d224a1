//! Feeds, replicas and a reader of one job, on servers that fail.

use std::time::Duration;

use inorder_executors::recovery::{
    Cause, Identity, Milestone, Recovery, RecoveryError, RemoteJob, Settings, SimulatedServers,
};
use inorder_stm::Job;
use inorder_stm::runtime::{Costs, Lock, Signal, now, run_workers, simulate, sleep_until};
use inorder_stm::stream::Stamp;
use rand::{RngExt, SeedableRng};

use crate::support::{Chains, Counts, Rng, case, lines, pick, settings, storms};

/// Long enough for all of a storm's faults to strike one request.
const PATIENCE: Duration = Duration::from_secs(3600);
/// A job that has not ended by then never will.
const STUCK_NS: u64 = 7200 * 1_000_000_000;

fn identity(version: u32) -> Identity {
    Identity::new("chains", version)
}

/// Each run of a feed cuts its messages elsewhere, as one does that follows a clock.
fn feed(
    remote: &RemoteJob,
    events: &[u64],
    batch: u32,
    rng: &mut Rng,
) -> Result<(), RecoveryError> {
    let mut feed = remote.feed(&identity(1), "", batch, 3)?;
    for (number, event) in (0..).zip(events) {
        feed.push(Stamp::new(number, 0), event)?;
        if rng.random_ratio(1, 8) {
            feed.flush()?;
            sleep_until(now() + rng.random_range(0..20_000_000));
        }
    }
    feed.end()
}

fn replica(
    remote: &RemoteJob,
    settings: &Settings,
    count: &(dyn Fn(&'static str, u64) + Sync),
) -> Result<(), RecoveryError> {
    let recovery = Recovery::new(remote.join(&identity(1))?);
    let (chains, schema) = Chains::new();
    let job = Job::new(&chains, recovery.source(), lines(recovery.output()));
    let hear = &mut |milestone| match milestone {
        Milestone::Starting(1..) => count("resumption", 1),
        Milestone::Deposed => count("deposed primary", 1),
        _ => {}
    };
    if let Some(report) = recovery.run(&job, &mut schema.state(), settings, hear)? {
        count("speculated event", report.speculated);
        count("compared output", report.counters["repeated_messages"]);
    }
    Ok(())
}

#[test]
fn a_remote_job_is_exact_in_any_storm() {
    let kinds = [
        "kill",
        "pause",
        "lost request",
        "lost answer",
        "late request",
        "no leader",
        "stalled leader",
        "dropped proposal",
        "refusal for a proposal",
        "stale read",
        "stopped server",
        "slow link",
        "full message",
        "dead subscription",
        "repeated delivery",
        "trimmed input",
        "resumed feed",
        "resumption",
        "deposed primary",
        "speculated event",
        "compared output",
        "changed operator",
    ];
    storms(&kinds, |seed, rng| {
        let (events, expected) = case(rng);
        let servers = SimulatedServers::new(seed, pick(rng, &[2, 8, 20]));
        let (feeds, replicas) = (pick(rng, &[1, 1, 1, 2]), pick(rng, &[1, 2, 3]));
        let batch = pick(rng, &[3, 8, 100]);
        let lease = rng.random_bool(0.5).then_some(Duration::from_secs(2));
        let counts = Lock::new(Counts::new());
        let count = |kind, more| *counts.lock().entry(kind).or_default() += more;
        let process = |worker: usize, rng: &mut Rng| {
            let remote = RemoteJob::new(servers.connect(), PATIENCE);
            if worker == 0 {
                match remote
                    .join(&identity(2))
                    .err()
                    .expect("another version joined")
                {
                    error if matches!(error.cause, Cause::AnotherJob { .. }) => {
                        count("changed operator", 1)
                    }
                    error => return Err(error),
                }
                let output = remote.output().collect::<Result<Vec<_>, _>>()?.concat();
                assert!(output == expected, "the output is not the sequential one");
                Ok(())
            } else if worker <= feeds {
                feed(&remote, &events, batch, rng).inspect_err(|_| count("resumed feed", 1))
            } else {
                let mut settings = settings(rng);
                settings.lease = lease;
                replica(&remote, &settings, &count)
            }
        };
        let processes = 1 + feeds + replicas;
        let finished = Signal::default();
        // Denial ends the others when one has failed.
        let ended = run_workers(
            processes + 1,
            || servers.deny(),
            |worker| {
                if worker == processes {
                    while finished.epoch() < processes as u64 {
                        assert!(now() < STUCK_NS, "no progress");
                        finished.wait_until(finished.epoch(), STUCK_NS);
                    }
                    return Ok(());
                }
                let mut rng = Rng::seed_from_u64(seed ^ (worker as u64) << 48);
                while let Err(error) = process(worker, &mut rng) {
                    match error.cause {
                        Cause::Killed => {}
                        Cause::Denied(_) => return Err(inorder_stm::Error::Cancelled),
                        _ => panic!("{error}"),
                    }
                }
                finished.notify();
                Ok(())
            },
        );
        ended.unwrap();
        let mut counts = counts.into_inner();
        counts.extend(servers.faults());
        counts
    });
}

#[test]
fn a_denial_is_not_retried() {
    simulate(Costs::default(), 0, || {
        let servers = SimulatedServers::new(0, 0);
        servers.deny();
        let error = RemoteJob::new(servers.connect(), PATIENCE)
            .definition(|| ())
            .unwrap_err();
        assert!(matches!(error.cause, Cause::Denied(_)) && now() < 10_000_000);
    });
}

#[test]
fn a_feed_of_other_events_is_refused() {
    simulate(Costs::default(), 0, || {
        let remote = RemoteJob::new(SimulatedServers::new(0, 0).connect(), PATIENCE);
        let mut first = remote.feed(&identity(1), "", 1, 1).unwrap();
        first.push(Stamp::new(7, 0), &1u64).unwrap();
        let error = feed(&remote, &[1, 2], 1, &mut Rng::seed_from_u64(0)).unwrap_err();
        assert!(error.to_string().contains("event 7"), "{error}");
    });
}
