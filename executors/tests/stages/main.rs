//! Stages, controllers, graphs, windows and the event channel.

mod channel;
mod controllers;
mod dataflows;
mod graph_faults;
mod joins;
mod queues;
mod random_graphs;
mod runtime;
mod windows;

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use inorder_executors::{Executor, Setup};
use inorder_stm::params::Params;
use inorder_stm::runtime::{Costs, simulate};

/// Turns a hang into a failure.
fn in_time<R: Send + 'static>(body: impl FnOnce() -> R + Send + 'static) -> R {
    let (sender, receiver) = channel();
    std::thread::spawn(move || sender.send(body()));
    match receiver.recv_timeout(Duration::from_secs(120)) {
        Ok(result) => result,
        Err(RecvTimeoutError::Timeout) => panic!("it hangs"),
        Err(RecvTimeoutError::Disconnected) => panic!("it panicked"),
    }
}

fn simulated<R>(body: impl FnOnce() -> R) -> R {
    simulate(Costs::default(), 1, body)
}

fn on_threads_and_simulated(body: fn()) {
    in_time(body);
    simulated(body);
}

fn setup(executor: &dyn Executor, threads: usize) -> Setup {
    Setup::new(threads, Params::new(executor.params()))
}
