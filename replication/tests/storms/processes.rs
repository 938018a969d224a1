//! Processes on simulated servers.

use std::time::Duration;

use inorder_replication::recovery::{Cause, RecoveryError, RemoteJob, SimulatedServers};
use inorder_stm::runtime::{Signal, now, run_workers};

/// Long enough for all of a storm's faults to strike one request.
pub const PATIENCE: Duration = Duration::from_secs(3600);

/// Runs so many processes, each again after every kill, until all have ended.
pub fn persist(
    servers: &SimulatedServers,
    (processes, deadline): (usize, Duration),
    process: impl Fn(usize, &RemoteJob) -> Result<(), RecoveryError> + Sync,
) {
    let (finished, stuck_ns) = (Signal::default(), deadline.as_nanos() as u64);
    let persist = |worker| {
        while worker == processes && finished.epoch() < processes as u64 {
            assert!(now() < stuck_ns, "no progress after healing");
            finished.wait_until(finished.epoch(), stuck_ns);
        }
        while worker < processes
            && let Err(error) = process(worker, &RemoteJob::new(servers.connect(), PATIENCE))
        {
            match error.cause {
                Cause::Killed => {}
                Cause::Denied(_) => return Err(inorder_stm::Error::Cancelled),
                _ => panic!("{error}"),
            }
        }
        finished.notify();
        Ok(())
    };
    // Denial ends the others when one has failed.
    run_workers(processes + 1, || servers.deny(), persist).unwrap();
}
