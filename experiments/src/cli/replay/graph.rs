//! `inorder replay` of a graph, over one trace for each of its inputs.

use std::io::{self, BufWriter};
use std::path::Path;

use inorder_executors::{Executor, Setup};
use inorder_stm::{Job, State};
use inorder_workloads::graphs::{Application, GraphReplayed};

use super::{Replay, WRITE_BYTES, write_stats};
use crate::Registry;
use crate::cli::destination::Destination;
use crate::cli::graph::Inputs;
use crate::cli::identity::is_rereadable;
use crate::cli::state_dir::StateDir;
use crate::error::{Error, Result};
use crate::machine::Usage;

impl Replay {
    pub(super) fn of_graph(
        &self,
        registry: &Registry,
        application: &'static dyn Application,
        executor: &dyn Executor,
    ) -> Result<()> {
        if self.pace.is_some() {
            return Err(Error::input(
                "--pace",
                "a graph is replayed at full speed; bench --rate paces one",
            ));
        }
        let files = [std::slice::from_ref(&self.file), &self.more_files].concat();
        let mut inputs = Inputs::new(application, &files, &self.reading, executor.params())?;
        inputs.reorder(self.reorder, self.reorder_buffer);
        let setup = Setup::new(self.threads()?, inputs.params.clone());
        let mut taken = Vec::from_iter(inputs.paths().into_iter().map(Path::to_owned));
        let mut state = inputs.state();
        let mut output = None;
        let mut stats = None;
        let mut expected = None;
        let (replayed, usage) = if let Some(paths) =
            self.state_dir.as_deref().zip(self.output.as_deref())
        {
            Usage::of(|| {
                self.resumable_graph(registry, &inputs, paths, (executor, &setup), &mut state)
            })
        } else {
            let path = self.output.as_deref().unwrap_or(Path::new("-"));
            let output = output.insert(Destination::new(path, &mut taken)?);
            stats = (self
                .stats
                .as_deref()
                .map(|path| Destination::new(path, &mut taken)))
            .transpose()?;
            expected = self
                .check
                .then(|| sequential_digests(&inputs))
                .transpose()?;
            let mut execute = |job: &Job<'_>, state: &mut State| executor.run(job, state, &setup);
            Usage::of(|| {
                inputs.run(
                    &mut BufWriter::with_capacity(WRITE_BYTES, output),
                    &mut state,
                    &mut execute,
                )
            })
        };
        let replayed = replayed?;
        inputs.report(&replayed, &state);
        let mut fields = self.fields(executor, &setup, &replayed.total, &state);
        let mut wrong = false;
        if let Some((outputs, last_state)) = expected {
            let outputs_match = outputs == replayed.total.output_digest;
            let state_matches = last_state == state.digest();
            fields.set("outputs_match", outputs_match);
            fields.set("state_matches", state_matches);
            let exact = outputs_match && state_matches;
            let verdict = if exact {
                "and the final state equal"
            } else {
                "or the final state differ from"
            };
            eprintln!("check: the outputs {verdict} the sequential run's");
            wrong = executor.preserves_order() && !exact;
        }
        output
            .filter(|_| !wrong)
            .map(Destination::keep)
            .transpose()?;
        if let Some(path) = &self.stats {
            let stats = stats.map_or_else(|| Destination::new(path, &mut Vec::new()), Ok)?;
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

    fn resumable_graph(
        &self,
        registry: &Registry,
        inputs: &Inputs,
        paths: (&Path, &Path),
        (executor, setup): (&dyn Executor, &Setup),
        state: &mut State,
    ) -> Result<GraphReplayed> {
        let files = inputs.paths();
        let state_dir = StateDir::new(paths, &files, self.stats.as_deref());
        inputs.open(|opened| {
            let settings = state_dir.settings(registry, executor, setup)?;
            let recovery = state_dir.open(&inputs.identity()?)?;
            let mut whole = None;
            let total = state_dir.run(&recovery, &settings, |out, execute| {
                Ok(whole.insert(opened.run(out, state, execute)?).total.clone())
            })?;
            let mut whole = whole.expect("the run succeeded");
            whole.total = total;
            Ok(whole)
        })
    }
}

/// Of the outputs, and of the final state.
fn sequential_digests(inputs: &Inputs) -> Result<(u64, u64)> {
    let is_pipe = |path: &&Path| !is_rereadable(path) && (path.exists() || path.as_os_str() == "-");
    if let Some(pipe) = inputs.paths().into_iter().find(is_pipe) {
        let cause = format!(
            "a graph's inputs are read twice, so {} must be a file",
            pipe.display()
        );
        return Err(Error::input("--check", cause));
    }
    let mut state = inputs.state();
    let replayed = inputs.run(&mut io::sink(), &mut state, &mut |job, state| {
        job.run(state)
    })?;
    Ok((replayed.total.output_digest, state.digest()))
}
