//! `inorder replica run`.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use inorder_executors::replication::Replica;
use inorder_stm::drive::Chunk;
use inorder_stm::runtime::{Lock, MAX_THREADS};
use inorder_stm::{Job, Report, Schema, State};
use inorder_workloads::replay::Replay;

use super::Definition;
use super::checkpoint::Checkpoint;
use super::connect::Connection;
use super::lease::Lease;
use super::store::{Appended, Kind, PART_BYTES, RETRY_PAUSE, Store, Update};
use crate::cli::reading::duration;
use crate::error::{Error, Result};
use crate::{Registry, machine};

/// The most messages that wait in each queue.
const QUEUED: usize = 64;
/// An idle primary looks at its lease this often.
const IDLE: Duration = Duration::from_millis(50);
/// Work between checkpoints lasts at least this many times as long as the last one took.
const WORK_PER_CHECKPOINT: u32 = 4;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mode {
    /// Every replica works, and their outputs are compared
    Active,
    /// The holder of a lease works, and the others stand by
    Passive,
}

#[derive(Args)]
pub(super) struct Serve {
    /// How the job's replicas share it
    #[arg(long, value_enum)]
    mode: Mode,
    /// Threads of this replica's engine [default: all cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS as i64))]
    threads: Option<u16>,
    /// Whether to start on an input before the servers have agreed on its place
    #[arg(long, value_name = "true|false", default_value_t = true, action = clap::ArgAction::Set)]
    speculate: bool,
    /// The time from one checkpoint to the next
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = duration)]
    checkpoint_interval: Duration,
    /// How long a silent primary keeps its place
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = duration)]
    lease: Duration,
    #[command(flatten)]
    connection: Connection,
}

/// The job's sink, from which each chunk's lines are taken.
struct Lines<'a>(&'a Lock<Vec<u8>>);

impl Write for Lines<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Serve {
    pub fn execute(&self, registry: &Registry) -> Result<()> {
        if self.lease < Duration::from_millis(10) {
            return Err(Error::input("--lease", "write at least 10ms"));
        }
        self.connection.open(|store| {
            let replay = store
                .runtime
                .block_on(Definition::wait_for(store))?
                .replay(registry, store)?;
            let (packet, lines, mut served) = (Lock::new(None), Lock::default(), Ok(()));
            let mut execute = |job: &Job<'_>, _: &mut State| {
                served = Server {
                    options: self,
                    store,
                    job,
                    replay: &replay,
                    packet: &packet,
                    lines: &lines,
                }
                .serve();
                Ok(Report::default())
            };
            replay.run_packets(
                &mut || packet.lock().take(),
                &mut Lines(&lines),
                &mut Schema::new().state(),
                &mut execute,
            )?;
            served
        })
    }
}

struct Server<'s> {
    options: &'s Serve,
    store: &'s Store,
    job: &'s Job<'s>,
    replay: &'s Replay,
    /// What the job's source gives next.
    packet: &'s Lock<Option<Vec<u8>>>,
    lines: &'s Lock<Vec<u8>>,
}

enum Ending {
    Finished,
    Deposed,
    /// The input that it needs next has been trimmed, so there is a later checkpoint.
    Behind(u64),
}

impl<'s> Server<'s> {
    fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.store.runtime.block_on(future)
    }

    fn serve(&self) -> Result<()> {
        let (mut lease, mut needed) = (None, 0);
        loop {
            if self.options.mode == Mode::Passive && lease.is_none() {
                eprintln!("standing by");
                lease = self.wait(Lease::acquire(self.store, self.options.lease))?;
                if lease.is_none() {
                    return Ok(());
                }
                eprintln!("became the primary");
            }
            let (checkpoint, state) = self.load(needed)?;
            eprintln!("starting after input message {}", checkpoint.inputs);
            match self.session(checkpoint, state, lease.as_ref())? {
                Ending::Finished => return self.wait(Lease::end_job(self.store)),
                Ending::Behind(ordered) => needed = ordered + 1,
                Ending::Deposed => {
                    eprintln!("lost the lease");
                    lease = None;
                }
            }
        }
    }

    /// The latest checkpoint, which must cover so many inputs.
    fn load(&self, inputs: u64) -> Result<(Checkpoint, State)> {
        let start = Instant::now();
        loop {
            let (checkpoint, state) =
                self.wait(Checkpoint::load(self.store, self.replay.schema()))?;
            if checkpoint.inputs >= inputs {
                return Ok((checkpoint, state));
            }
            // A cluster's new leader may answer before it has caught up.
            if start.elapsed() >= self.store.patience {
                return Err(self
                    .store
                    .failure("input that no checkpoint covers has been deleted"));
            }
            std::thread::sleep(RETRY_PAUSE);
        }
    }

    fn decode(&self, packet: Vec<u8>) -> Arc<Chunk<'s>> {
        *self.packet.lock() = Some(packet);
        let mut chunk = self.job.chunk();
        chunk.fill(usize::MAX);
        Arc::new(chunk)
    }

    /// Works from a checkpoint on.
    fn session(&self, mut at: Checkpoint, state: State, lease: Option<&Lease>) -> Result<Ending> {
        let Self {
            options,
            store,
            job,
            ..
        } = *self;
        let (sender, mut updates) = tokio::sync::mpsc::channel(QUEUED);
        let _guessing = options
            .speculate
            .then(|| store.spawn(store.clone().guess(sender.clone())));
        let _following = store.spawn(store.clone().follow(Kind::Input, at.inputs + 1, sender));
        let threads = options.threads.map_or_else(machine::cores, usize::from);
        let mut replica =
            Replica::new(job, state, at.inputs, threads).map_err(|cause| store.failure(cause))?;
        self.lines.lock().clear();
        // A guess has the name 1. A final input has it too only if its bytes are the same.
        let (mut guesses, mut clocks) = (BTreeMap::new(), VecDeque::new());
        let (mut busy, mut ended, mut repeated) = (true, false, 0);
        let (mut saved, mut saved_at, mut saving_took) =
            (at.inputs, Instant::now(), Duration::ZERO);
        while !ended || busy {
            while !ended && clocks.len() < QUEUED {
                let idle = !std::mem::replace(&mut busy, true);
                let update = if idle {
                    self.wait(async { tokio::time::timeout(IDLE, updates.recv()).await })
                        .ok()
                        .flatten()
                } else {
                    updates.try_recv().ok()
                };
                match update {
                    None => break,
                    Some(Update::Failed(error)) => return Err(error),
                    Some(Update::Gap) => return Ok(Ending::Behind(replica.ordered())),
                    Some(Update::Guess(position, packet)) => {
                        let near = (replica.ordered()..replica.ordered() + QUEUED as u64)
                            .contains(&position);
                        if near && !packet.is_empty() && !guesses.contains_key(&position) {
                            let chunk = self.decode(packet.clone());
                            replica.guess(position, 1, Arc::clone(&chunk));
                            guesses.insert(position, (packet, chunk));
                        }
                    }
                    Some(Update::Next(packet)) if packet.is_empty() => ended = true,
                    Some(Update::Next(packet)) => {
                        let guessed = guesses
                            .remove(&replica.ordered())
                            .filter(|(guess, _)| *guess == packet);
                        let (name, chunk) = guessed
                            .map_or_else(|| (0, self.decode(packet)), |(_, chunk)| (1, chunk));
                        clocks.push_back(chunk.latest_clock_ns());
                        replica.order(name, chunk);
                    }
                }
            }
            if lease.is_some_and(Lease::is_lost) {
                return Ok(Ending::Deposed);
            }
            let mut failure = None;
            let stepped = replica.step(&mut |position| {
                (at.inputs, at.clock_ns) = (
                    position + 1,
                    at.clock_ns.max(clocks.pop_front().unwrap_or(0)),
                );
                repeated += self.publish_lines(&mut at.outputs).map_err(|error| {
                    failure = Some(error);
                    inorder_stm::Error::Cancelled
                })?;
                Ok(())
            });
            busy = stepped.map_err(|cause| failure.unwrap_or_else(|| store.failure(cause)))?;
            if at.inputs > saved
                && saved_at.elapsed()
                    >= options
                        .checkpoint_interval
                        .max(WORK_PER_CHECKPOINT * saving_took)
            {
                let start = Instant::now();
                self.wait(at.clone().save(store, replica.state()))?;
                (saved, saved_at, saving_took) = (at.inputs, Instant::now(), start.elapsed());
            }
        }
        let mut outputs = job.outputs();
        let ran = job.finish_into(replica.state(), at.clock_ns, &mut outputs);
        job.deliver(&job.chunk(), &mut outputs, ran)
            .map_err(|cause| store.failure(cause))?;
        repeated += self.publish_lines(&mut at.outputs)? + self.publish(&mut at.outputs, &[])?;
        eprintln!(
            "finished: {} events started ahead of the final order, {repeated} output messages were there already",
            replica.report().speculated
        );
        if let late @ 1.. = self.replay.late(replica.state()) {
            eprintln!(
                "{late} events came late and were left out; --reorder on the feed would wait for them"
            );
        }
        Ok(Ending::Finished)
    }

    /// Returns how many of the messages were there already.
    fn publish_lines(&self, outputs: &mut u64) -> Result<u64> {
        let lines = std::mem::take(&mut *self.lines.lock());
        lines
            .chunks(PART_BYTES)
            .map(|part| self.publish(outputs, part))
            .sum()
    }

    fn publish(&self, outputs: &mut u64, bytes: &[u8]) -> Result<u64> {
        *outputs += 1;
        match self.wait(self.store.append(Kind::Output, *outputs, bytes))? {
            Appended::Other => Err(self.store.failure(format!("replicas diverged: this one's output message {outputs} differs from the one that is published"))),
            appended => Ok((appended == Appended::Same).into()),
        }
    }
}
