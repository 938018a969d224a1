//! `replay --state-dir`: a job that survives the death of its process.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use inorder_executors::recovery::{
    self, Cause, Folder, Identity, InputWatch, Milestone, Recovery, RecoveryError, Settings,
};
use inorder_executors::{Executor, Setup};
use inorder_stm::params::{Params, Value};
use inorder_stm::{Job, State};
use inorder_workloads::Execute;
use inorder_workloads::replay::{ReplayError, Replayed};

use super::destination::Destination;
use super::identity::is_rereadable;
use crate::Registry;
use crate::error::{At, Error, Result};

const ENGINE: &str = "engine";
const INTERVAL: &str = "checkpoint_interval";
/// The parameters of `passive` that mean something for one operator in a process that can die.
const HONOURED: [&str; 3] = [ENGINE, INTERVAL, "speculate"];

/// The files of one crash-safe replay.
pub struct StateDir<'a> {
    folder: &'a Path,
    inputs: &'a [&'a Path],
    output: &'a Path,
    stats: Option<&'a Path>,
    watch: InputWatch,
}

impl<'a> StateDir<'a> {
    /// Call it before the first byte of an input is read.
    pub fn new(
        (folder, output): (&'a Path, &'a Path),
        inputs: &'a [&'a Path],
        stats: Option<&'a Path>,
    ) -> Self {
        let watch = InputWatch::new(inputs);
        Self {
            folder,
            inputs,
            output,
            stats,
            watch,
        }
    }

    /// How to run, unless the command line is one that cannot be resumed.
    pub fn settings(
        &self,
        registry: &Registry,
        executor: &dyn Executor,
        setup: &Setup,
    ) -> Result<Settings> {
        let refuse = |cause: &str| Err(Error::input("--state-dir", cause));
        let engine = setup.params.get(ENGINE).map(Value::to_string);
        let engine = (registry.executors().into_iter())
            .find(|known| Some(known.name()) == engine.as_deref());
        let Some(engine) = engine.filter(|_| executor.name() == "passive") else {
            let name = executor.name();
            return refuse(&match executor.preserves_order() && name != "active" {
                true => format!(
                    "it needs --executor passive; add --set {ENGINE}={name} to keep that engine"
                ),
                false => "it needs --executor passive".to_owned(),
            });
        };
        let defaults = Params::new(executor.params());
        let is_changed = |&(name, usual): &(&str, &Value)| {
            !HONOURED.contains(&name) && setup.params.get(name) != Some(usual)
        };
        if let Some((name, _)) = defaults.iter().find(is_changed) {
            return refuse(&format!(
                "`{name}` is for runs within one process, and doesn't go with it"
            ));
        }
        if !engine.preserves_order() {
            let name = engine.name();
            return refuse(&format!("its engine must keep order, and {name} doesn't"));
        }
        if !self.inputs.iter().all(|input| is_rereadable(input)) {
            return refuse("the input must be a file, which can be read again after a crash");
        }
        if self.output == Path::new("-") || self.output.exists() && !self.output.is_file() {
            return refuse("--output must be a file, which can be cut back after a crash");
        }
        let mut settings = Settings::on(Arc::clone(&engine), setup.threads);
        if let Some(&Value::Duration(interval)) = setup.params.get(INTERVAL) {
            settings.checkpoint_interval = interval;
        }
        Ok(settings)
    }

    /// Takes the folder and the output. Every refusal comes before the first change.
    pub fn open(&self, identity: &Identity) -> Result<Recovery<'static>> {
        std::fs::create_dir_all(self.folder).at(self.folder)?;
        let mut taken = Folder::files(self.folder);
        taken.extend(self.inputs.iter().map(|input| input.to_path_buf()));
        // Only tried for now, since a draft would outlive a crash.
        for path in [self.output].into_iter().chain(self.stats) {
            Destination::new(path, &mut taken)?;
        }
        let store = Folder::open(self.folder, identity, self.output, self.inputs);
        // The folder watches them from here on.
        self.watch.check()?;
        Ok(Recovery::new(store.map_err(|error| self.advise(error))?))
    }

    /// The advice names the log alone, since the folder may hold the only copy of a file.
    fn advise(&self, error: RecoveryError) -> Error {
        let afresh = match error.cause {
            Cause::AnotherJob { .. } => "; remove it to start afresh",
            Cause::OutputChanged { .. } => "",
            _ => return error.into(),
        };
        let kept = Folder::kept_outputs(self.folder);
        let keep = (kept.first().map(|copy| copy.display()))
            .map(|copy| format!(", but keep {copy}, which holds a file that the output replaced"));
        let cause = format!("{}{afresh}{}", error.cause, keep.unwrap_or_default());
        Error::input(error.place, cause)
    }

    pub fn run(
        &self,
        recovery: &Recovery<'_>,
        settings: &Settings,
        replay: impl FnOnce(&mut (dyn Write + Send), &mut Execute<'_>) -> Result<Replayed, ReplayError>,
    ) -> Result<Replayed> {
        let hear = &mut |milestone| match milestone {
            Milestone::Starting(events @ 1..) => eprintln!("resuming after {events} events"),
            Milestone::Note(note) => eprintln!("{note}"),
            _ => {}
        };
        let mut failure = None;
        let mut execute = |job: &Job<'_>, state: &mut State| {
            let report = recovery.run(job, state, settings, hear).map_err(|error| {
                failure = Some(error);
                inorder_stm::Error::Cancelled
            });
            report.map(Option::unwrap_or_default)
        };
        let replayed = replay(&mut recovery.output(), &mut execute);
        failure.map_or(Ok(()), Err)?;
        let mut replayed = replayed?;
        // This process wrote only the end of it.
        (_, replayed.output_digest) = std::fs::File::open(self.output)
            .and_then(recovery::digest)
            .at(self.output)?;
        Ok(replayed)
    }
}
