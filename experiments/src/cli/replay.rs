//! `inorder replay`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use inorder_executors::recovery::Folder;
use inorder_executors::{Executor, Setup};
use inorder_stm::params::{Param, Params};
use inorder_stm::{Job, State};
use inorder_workloads::replay::{ReplayError, Replayed};

use super::destination::Destination;
use super::inputs::{Inputs, report};
use super::reading::Reading;
use super::state_dir::StateDir;
use crate::error::{At, Error, Result};
use crate::machine::{self, Usage};
use crate::trials::executor::fields;
use crate::trials::executor::settings::THREADS;
use crate::{Fields, Registry};

const WRITE_BYTES: usize = 64 << 10;

#[derive(Args)]
pub struct Replay {
    /// CSV, TSV, JSON or Parquet, perhaps compressed; - is standard input. A graph takes one for each input, in their order or as INPUT=FILE
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    reading: Reading,
    /// The executor
    #[arg(long, value_name = "E", default_value = "speculative")]
    executor: String,
    /// Threads, reading and writing included
    #[arg(long, value_name = "N", default_value = "cores")]
    threads: String,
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
            ReplayError::Trace(fault) => Self::input(fault.place(), fault.message()),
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
        // A name that both have is the operator's.
        let name = &self.reading.operator;
        let own = (registry.find_graph(name).map(|graph| graph.params()))
            .or_else(|| Some(registry.find_operator(name)?.params()));
        let is_free = |param: &&Param| own.into_iter().flatten().all(|own| own.name != param.name);
        let others = Vec::from_iter(executor.params().iter().filter(is_free).copied());
        let inputs = Inputs::new(registry, &self.files, &self.reading, &others, self.pace)?;
        if self.pace.is_some() && inputs.graph().is_some() {
            let cause = "a graph is replayed at full speed; bench --rate paces one";
            return Err(Error::input("--pace", cause));
        }
        let (settings, mut params) = (inputs.params.clone(), Params::new(executor.params()));
        for (name, value) in &self.reading.set {
            if others.iter().any(|param| param.name == name) {
                (params.set(name, value)).map_err(|cause| Error::input("--set", cause))?;
            }
        }
        let setup = Setup::new(self.threads()?, params);
        let mut state = inputs.state();
        let mut taken = Vec::from_iter(inputs.paths().into_iter().map(Path::to_owned));
        let (mut output, mut stats) = (None, None);
        let (replayed, usage) = match self.state_dir.as_deref().zip(self.output.as_deref()) {
            Some(paths) => Usage::of(|| {
                self.resumable(registry, inputs, paths, (executor, &setup), &mut state)
            }),
            None => {
                let traces = inputs.traces()?;
                let path = self.output.as_deref().unwrap_or(Path::new("-"));
                let output = output.insert(Destination::new(path, &mut taken)?);
                let stats_path = self.stats.as_deref();
                stats = (stats_path.map(|path| Destination::new(path, &mut taken))).transpose()?;
                let opened = match self.check {
                    true => inputs.replay.open_checked(traces),
                    false => inputs.replay.open_all(traces),
                }?;
                let out = &mut BufWriter::with_capacity(WRITE_BYTES, output);
                let execute =
                    &mut |job: &Job<'_>, state: &mut State| executor.run(job, state, &setup);
                Usage::of(|| Ok(opened.under(executor).run(out, &mut state, execute)?))
            }
        };
        let replayed = replayed?;
        self.tell(&replayed);
        let wrong = executor.preserves_order()
            && replayed.comparison.is_some_and(|found| !found.is_exact());
        (output.filter(|_| !wrong)).map_or(Ok(()), Destination::keep)?;
        if let Some(path) = &self.stats {
            let stats = stats.map_or_else(|| Destination::new(path, &mut Vec::new()), Ok)?;
            let fields = self.fields(executor, (&setup, &settings), &replayed, &state)?;
            write_stats(fields, wrong, usage, stats, path)?;
        }
        if wrong {
            let name = executor.name();
            let cause = format!("{name} promises the sequential result and gave another");
            return Err(Error::Failed(cause));
        }
        Ok(())
    }

    /// A run with `--state-dir`, which writes its output in place.
    fn resumable(
        &self,
        registry: &Registry,
        inputs: Inputs,
        paths: (&Path, &Path),
        (executor, setup): (&dyn Executor, &Setup),
        state: &mut State,
    ) -> Result<Replayed> {
        let inputs = inputs.for_job(|| Ok(Folder::identity(paths.0)))?;
        // An earlier version of a graph may have other tables.
        *state = inputs.state();
        let files = inputs.paths();
        let state_dir = StateDir::new(paths, &files, self.stats.as_deref());
        let traces = inputs.traces()?;
        let settings = state_dir.settings(registry, executor, setup)?;
        let opened = inputs.replay.open_all(traces)?;
        let recovery = state_dir.open(&inputs.identity()?)?;
        state_dir.run(&recovery, &settings, |out, execute| {
            opened.run(out, state, execute)
        })
    }

    fn threads(&self) -> Result<usize> {
        if self.threads == "cores" {
            return Ok(machine::cores());
        }
        let mut params = Params::new([&THREADS]);
        (params.set(THREADS.name, &self.threads))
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
                ["differs", "matches"][usize::from(found.state_matches)]
            ),
            None => {}
        }
    }

    fn fields(
        &self,
        executor: &dyn Executor,
        (setup, settings): (&Setup, &Params),
        replayed: &Replayed,
        state: &State,
    ) -> Result<Fields> {
        let mut all = Fields::new()
            .with("format", u64::from(crate::store::FORMAT))
            .with("trace", self.files[0].display().to_string())
            .with("workload", &*self.reading.operator)
            .with("operator", &*self.reading.operator)
            .with("executor", executor.name())
            .with("threads", setup.threads);
        all.extend(&settings.iter().collect());
        if let Some(lateness) = self.reading.stated()?.reorder {
            all.set("reorder", lateness);
        }
        if let Some(speed) = self.pace {
            all.set("pace", speed);
        }
        all.set("mode", "measured");
        fields::add_speed(&mut all, replayed.events, replayed.seconds);
        all.set("rows", replayed.rows);
        all.set("skipped_rows", replayed.skipped);
        all.set("out_of_order", replayed.out_of_order);
        all.set("late", replayed.late);
        if let Some(histogram) = &replayed.latency_ns
            && executor.preserves_order()
        {
            crate::latency::add_latency(&mut all, histogram);
        }
        fields::add_report(&mut all, &replayed.report, replayed.events);
        match &replayed.comparison {
            Some(comparison) => fields::add_comparison(&mut all, comparison),
            None => fields::add_digests(&mut all, replayed.output_digest, state.digest()),
        }
        Ok(all)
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
    if let Some(bytes) = machine::peak_memory_bytes() {
        fields.set("peak_memory_bytes", bytes);
    }
    let plain = Fields::from_iter(fields.iter().map(|(name, value)| (name, value.plain())));
    writeln!(stats, "{}", plain.json()).at(path)?;
    stats.keep()
}
