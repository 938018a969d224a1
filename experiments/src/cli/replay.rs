//! `inorder replay`.

mod graph;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use inorder_executors::{Executor, Setup};
use inorder_stm::params::Params;
use inorder_stm::{Job, State};
use inorder_workloads::replay::{self, Options, ReplayError, Replayed};
use inorder_workloads::trace::Trace;

use super::destination::Destination;
use super::identity;
use super::reading::{Reading, duration, report};
use super::state_dir::StateDir;
use crate::error::{At, Error, Result};
use crate::machine::{self, Usage};
use crate::trials::executor::fields;
use crate::trials::executor::settings::THREADS;
use crate::{Fields, Registry};

const WRITE_BYTES: usize = 64 << 10;

#[derive(Args)]
pub struct Replay {
    /// CSV, TSV or JSON Lines, perhaps compressed with gzip, bzip2 or xz; - is standard input
    file: PathBuf,
    /// For a graph, the traces of its other inputs. Any may be written INPUT=FILE
    more_files: Vec<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    /// The executor
    #[arg(long, value_name = "E", default_value = "speculative")]
    executor: String,
    /// Threads, reading and writing included
    #[arg(long, value_name = "N", default_value = "cores")]
    threads: String,
    /// Applies events in order of time, and leaves out those more than this behind the latest
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    reorder: Option<Duration>,
    /// The most events that may wait for their turn
    #[arg(long, value_name = "N", requires = "reorder", default_value_t = Options::REORDER_BUFFER)]
    reorder_buffer: usize,
    /// Admits each row at its time, or at its field `arrival` if mapped, SPEED times as fast as recorded
    #[arg(long, value_name = "SPEED", num_args = 0..=1, default_missing_value = "1")]
    pace: Option<f64>,
    /// Writes the outputs there, replacing the file only once the run has succeeded
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Writes the run's fields there, as one JSON object
    #[arg(long, value_name = "FILE")]
    stats: Option<PathBuf>,
    /// Keeps checkpoints there, so that the same command carries on after a crash; needs --executor passive
    #[arg(long, value_name = "DIR", requires = "output", conflicts_with_all = ["check", "pace"])]
    state_dir: Option<PathBuf>,
    /// Runs the sequential reference too, and compares
    #[arg(long)]
    check: bool,
}

impl From<ReplayError> for Error {
    fn from(error: ReplayError) -> Self {
        match error {
            ReplayError::Param(cause) => Self::input("replay", cause),
            ReplayError::Map(cause) => Self::input("--map", cause),
            ReplayError::Trace(fault) => Self::input(fault.place(), fault.cause),
            ReplayError::Run(inorder_stm::Error::Unsupported(cause)) => {
                Self::input("--executor", format!("unsupported: {cause}"))
            }
            ReplayError::Output(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {
                Self::OutputClosed
            }
            ReplayError::Output(cause) => {
                Self::Failed(format!("cannot write the outputs: {cause}"))
            }
            other => Self::Failed(other.to_string()),
        }
    }
}

impl Replay {
    pub fn execute(&self, registry: &Registry) -> Result<()> {
        let executor = (registry.executor_trial.executor(&self.executor))
            .map_err(|cause| Error::input("--executor", cause))?;
        if let Some(application) = registry.find_graph(&self.reading.operator) {
            return self.of_graph(registry, application, executor);
        } else if let Some(surplus) = self.more_files.first() {
            return Err(Error::input(
                surplus.display(),
                "only a graph takes several files",
            ));
        }
        let (operator, mut options) = self.reading.options(registry, executor.params())?;
        (options.reorder, options.reorder_buffer, options.pace) =
            (self.reorder, self.reorder_buffer, self.pace);
        let setup = Setup::new(self.threads()?, options.params.clone());
        if let Some(paths) = self.state_dir.as_deref().zip(self.output.as_deref()) {
            return self.resumable(registry, paths, executor, &setup, (&operator, options));
        }
        let replay = replay::Replay::new(&operator, options)?;

        let trace = Trace::open(&self.file).map_err(ReplayError::from)?;
        let mut taken = vec![self.file.clone()];
        let mut output =
            Destination::new(self.output.as_deref().unwrap_or(Path::new("-")), &mut taken)?;
        let stats = self
            .stats
            .as_deref()
            .map(|path| Destination::new(path, &mut taken))
            .transpose()?;
        let opened = if self.check {
            replay.open_checked(trace)?
        } else {
            replay.open(trace)?
        };

        let mut state = replay.schema().state();
        let mut execute = |job: &Job<'_>, state: &mut State| executor.run(job, state, &setup);
        let (replayed, usage) = Usage::of(|| {
            opened.run(
                &mut BufWriter::with_capacity(WRITE_BYTES, &mut output),
                &mut state,
                &mut execute,
            )
        });
        let replayed = replayed?;
        self.tell(&replayed);
        let wrong = executor.preserves_order()
            && replayed.comparison.is_some_and(|found| !found.is_exact());
        if !wrong {
            output.keep()?;
        }
        if let Some((stats, path)) = stats.zip(self.stats.as_deref()) {
            let fields = self.fields(executor, &setup, &replayed, &state);
            write_stats(fields, wrong, usage, stats, path)?;
        }
        match wrong {
            true => Err(Error::Failed(format!(
                "{} promises the sequential result and gave another",
                executor.name()
            ))),
            false => Ok(()),
        }
    }

    /// A run with `--state-dir`, which writes its output in place.
    fn resumable(
        &self,
        registry: &Registry,
        paths: (&Path, &Path),
        executor: &dyn Executor,
        setup: &Setup,
        (operator, options): (&replay::ReplayOperator, Options),
    ) -> Result<()> {
        let replay = replay::Replay::new(operator, options.clone())?;
        let inputs = [&*self.file];
        let state_dir = StateDir::new(paths, &inputs, self.stats.as_deref());
        let trace = Trace::open(&self.file).map_err(ReplayError::from)?;
        let settings = state_dir.settings(registry, executor, setup)?;
        let opened = replay.open(trace)?;
        let recovery = state_dir.open(&identity::of_replay(operator, &options, &self.file)?)?;
        let mut state = replay.schema().state();
        let (replayed, usage) = Usage::of(|| {
            state_dir.run(&recovery, &settings, |out, execute| {
                opened.run(out, &mut state, execute)
            })
        });
        let replayed = replayed?;
        self.tell(&replayed);
        let Some(path) = &self.stats else {
            return Ok(());
        };
        let fields = self.fields(executor, setup, &replayed, &state);
        write_stats(
            fields,
            false,
            usage,
            Destination::new(path, &mut Vec::new())?,
            path,
        )
    }

    fn threads(&self) -> Result<usize> {
        if self.threads == "cores" {
            return Ok(machine::cores());
        }
        let mut params = Params::new([&THREADS]);
        params
            .set(THREADS.name, &self.threads)
            .map_err(|cause| Error::input("--threads", cause))?;
        Ok(params.integer(THREADS.name) as usize)
    }

    /// Says what was left out, and what the check found.
    fn tell(&self, replayed: &Replayed) {
        report(replayed);
        match replayed.comparison {
            Some(found) if found.is_exact() => {
                eprintln!("check: the outputs and the final state equal the sequential run's")
            }
            Some(found) => eprintln!(
                "check: {} wrong and {} reordered outputs, and the final state {}",
                found.wrong_outputs,
                found.reordered_outputs,
                if found.state_matches {
                    "matches"
                } else {
                    "differs"
                }
            ),
            None => {}
        }
    }

    fn fields(
        &self,
        executor: &dyn Executor,
        setup: &Setup,
        replayed: &Replayed,
        state: &State,
    ) -> Fields {
        let mut all = Fields::new()
            .with("format", u64::from(crate::store::FORMAT))
            .with("trace", self.file.display().to_string())
            .with("workload", &*self.reading.operator)
            .with("operator", &*self.reading.operator)
            .with("executor", executor.name())
            .with("threads", setup.threads);
        setup
            .params
            .iter()
            .for_each(|(name, value)| all.set(name, value));
        self.reorder
            .into_iter()
            .for_each(|lateness| all.set("reorder", lateness));
        self.pace
            .into_iter()
            .for_each(|speed| all.set("pace", speed));
        all.set("mode", "measured");
        fields::add_speed(&mut all, replayed.events, replayed.seconds);
        all.set("rows", replayed.rows);
        all.set("skipped_rows", replayed.skipped);
        all.set("out_of_order", replayed.out_of_order);
        all.set("late", replayed.late);
        if let Some(histogram) = replayed
            .latency_ns
            .as_ref()
            .filter(|_| executor.preserves_order())
        {
            crate::latency::add_latency(&mut all, histogram);
        }
        fields::add_report(&mut all, &replayed.report, replayed.events);
        match &replayed.comparison {
            Some(comparison) => fields::add_comparison(&mut all, comparison),
            None => fields::add_digests(&mut all, replayed.output_digest, state.digest()),
        }
        all
    }
}

fn write_stats(
    mut fields: Fields,
    wrong: bool,
    usage: Option<Usage>,
    mut stats: Destination,
    path: &Path,
) -> Result<()> {
    fields.set("status", if wrong { "wrong" } else { "ok" });
    fields::add_usage(&mut fields, usage);
    if let Some(bytes) = peak_memory_bytes() {
        fields.set("peak_memory_bytes", bytes);
    }
    let plain = Fields::from_iter(fields.iter().map(|(name, value)| (name, value.plain())));
    writeln!(stats, "{}", plain.json()).at(path)?;
    stats.keep()
}

/// On Linux. `getrusage` would not do, as its peak includes that of the program that forked this one.
fn peak_memory_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(peak.trim_end_matches("kB").trim().parse::<u64>().ok()? * 1024)
}
