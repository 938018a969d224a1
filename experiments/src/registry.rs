use inorder_executors::Executor;
use inorder_workloads::Workload;
use inorder_workloads::replay::{self, ReplayOperator, RowOperator};

use crate::Trial;
use crate::error::unknown;
use crate::spec::builtin::{BUILTINS, Builtin};
use crate::trials::executor::ExecutorTrial;

/// All that the command line can run. An addition replaces any earlier one of the same name.
///
/// ```no_run
/// const MINE: &str = r#"
///     format = 1
///     workload = "transfers"
///     executors = ["speculative"]
///     sweep = { keys = [10, 1000] }
/// "#;
///
/// fn main() -> std::process::ExitCode {
///     inorder::Registry::builtin().experiment("paper", "contention", MINE).main()
/// }
/// ```
#[must_use]
pub struct Registry {
    pub(crate) executor_trial: ExecutorTrial,
    pub(crate) experiments: Vec<Builtin>,
    pub(crate) operators: Vec<ReplayOperator>,
    pub(crate) trials: Vec<Box<dyn Trial>>,
}

impl Registry {
    /// The workloads, executors and experiments that come with inorder.
    pub fn builtin() -> Self {
        let mut registry = Self {
            executor_trial: ExecutorTrial::builtin(),
            experiments: BUILTINS.to_vec(),
            operators: Vec::new(),
            trials: Vec::new(),
        };
        crate::trials::register(&mut registry);
        replay::operators()
            .into_iter()
            .fold(registry, Self::erased_operator)
    }

    /// Adds a workload, which every executor can then run.
    pub fn workload(mut self, workload: impl Workload + 'static) -> Self {
        self.executor_trial
            .workloads
            .retain(|other| other.name() != workload.name());
        self.executor_trial
            .workloads
            .push(Box::leak(Box::new(workload)));
        self
    }

    /// Adds an operator for `replay`, and a workload of the same name that reads a trace.
    pub fn operator<O: RowOperator>(self) -> Self {
        self.erased_operator(ReplayOperator::of::<O>())
    }

    fn erased_operator(mut self, operator: ReplayOperator) -> Self {
        self.operators
            .retain(|other| other.name() != operator.name());
        self.operators.push(operator);
        self.workload(operator.workload())
    }

    /// Adds an executor, for `bench`, `run` and `replay`.
    pub fn executor(mut self, executor: impl Executor + 'static) -> Self {
        self.executor_trial
            .executors
            .retain(|other| other.name() != executor.name());
        self.executor_trial.executors.push(Box::new(executor));
        self
    }

    /// Adds a kind of trial, for experiment files to name.
    pub fn trial(mut self, trial: impl Trial + 'static) -> Self {
        self.add_trial(trial);
        self
    }

    /// Adds an experiment file, which `run` then knows by `name` and as one of `group`.
    pub fn experiment(
        mut self,
        group: &'static str,
        name: &'static str,
        text: &'static str,
    ) -> Self {
        self.experiments.retain(|other| other.name != name);
        self.experiments.push(Builtin { name, group, text });
        self
    }

    pub(crate) fn add_trial(&mut self, trial: impl Trial + 'static) {
        self.trials.insert(0, Box::new(trial));
    }

    pub(crate) fn find_trial(&self, name: &str) -> Result<&dyn Trial, String> {
        let all = || {
            self.trials
                .iter()
                .map(Box::as_ref)
                .chain([&self.executor_trial as &dyn Trial])
        };
        all()
            .find(|trial| trial.name() == name)
            .ok_or_else(|| unknown("trial", name, all().map(Trial::name)))
    }
}
