//! The executor inside a replicated operator.

use std::sync::{Arc, LazyLock};

use inorder_stm::drive::ChunkSizer;
use inorder_stm::params::{Param, Params, Typed};
use inorder_stm::runtime::{self, Lock};
use inorder_stm::{Error, Executor, Job, Report, Setup, State};

const USUAL: &str = "speculative";
/// It gives up order, and is on offer to show replicas diverging.
const DIVERGING: &str = "fine-locks";
/// About the work in one batch: enough to hide the protocols' cost for it.
const BATCH_NS: u64 = 200_000;
/// One run of the engine takes up to so many batches' work, which hides starting its threads.
const BATCHES_A_RUN: u64 = 48;

/// The executors that the parameter `engine` chooses from.
#[derive(Clone)]
pub(super) struct Engines {
    executors: Vec<Arc<dyn Executor>>,
    choice: Typed<&'static str>,
}

impl Engines {
    pub fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<Engines> =
            LazyLock::new(|| Engines::new(crate::unreplicated().into_iter().map(Arc::from)));
        &BUILT_IN
    }

    /// The list of their names stays in memory for good, as a parameter's declaration must.
    pub fn new(executors: impl IntoIterator<Item = Arc<dyn Executor>>) -> Self {
        let mut executors = Vec::from_iter(executors);
        executors.retain(|executor| executor.preserves_order() || executor.name() == DIVERGING);
        if executors.iter().all(|executor| executor.name() != USUAL) {
            executors.push(Arc::new(crate::speculative::Speculative));
        }
        executors.sort_by_key(|executor| executor.name() != USUAL);
        let names = Vec::from_iter(executors.iter().map(|executor| executor.name()));
        let help = "what each copy of the operator runs on, with that executor's defaults";
        Self {
            executors,
            choice: Typed::choice("engine", names.leak(), help),
        }
    }

    /// `others` and the parameter `engine`.
    pub fn params(&self, others: &[Param]) -> &'static [Param] {
        [others, &[self.choice.param]].concat().leak()
    }

    /// The one that `params` name. Parameters from before there was a choice get the usual one.
    pub fn chosen(&self, params: &Params) -> &Arc<dyn Executor> {
        let name = params.get(self.choice.param.name).map(ToString::to_string);
        let is_named = |executor: &&Arc<dyn Executor>| Some(executor.name()) == name.as_deref();
        self.executors
            .iter()
            .find(is_named)
            .unwrap_or(&self.executors[0])
    }
}

/// The executor that all copies of an operator use, and the batch size that suits their work.
pub(crate) struct Engine {
    executor: Arc<dyn Executor>,
    setup: Setup,
    sizer: Lock<ChunkSizer>,
}

impl Engine {
    pub fn usual(threads: usize) -> Result<Self, Error> {
        Self::with_defaults(&Engines::built_in().executors[0], threads)
    }

    pub fn with_defaults(executor: &Arc<dyn Executor>, threads: usize) -> Result<Self, Error> {
        let setup = Setup::new(threads, Params::new(executor.params()));
        Self::new(Arc::clone(executor), setup)
    }

    pub fn new(executor: Arc<dyn Executor>, setup: Setup) -> Result<Self, Error> {
        if !(1..=runtime::MAX_THREADS).contains(&setup.threads) {
            return Err(Error::Unsupported(format!(
                "a run takes 1 to {} threads, not {}",
                runtime::MAX_THREADS,
                setup.threads
            )));
        }
        if runtime::is_simulated() && !executor.can_simulate() {
            let name = executor.name();
            return Err(Error::Unsupported(format!(
                "{name} cannot run in a simulation"
            )));
        }
        Ok(Self {
            executor,
            setup,
            sizer: Lock::new(ChunkSizer::new(BATCH_NS)),
        })
    }

    /// Refuses an executor on which running the same events again could give another result.
    pub fn repeatable(self) -> Result<Self, Error> {
        if self.executor.preserves_order() {
            return Ok(self);
        }
        let name = self.executor.name();
        Err(Error::Unsupported(format!(
            "recovery runs events again, so its engine must keep their order, and {name} doesn't"
        )))
    }

    pub fn run(&self, job: &Job<'_>, state: &mut State) -> Result<Report, Error> {
        self.executor.run(job, state, &self.setup)
    }

    pub fn observe(&self, events: usize, elapsed_ns: u64) {
        self.sizer.lock().observe(events, elapsed_ns);
    }

    pub fn batch_size(&self) -> usize {
        self.sizer.lock().size()
    }

    pub fn threads(&self) -> usize {
        self.setup.threads.min(runtime::cores())
    }

    /// How many events to take on before looking at messages again.
    pub fn budget(&self, open: bool) -> u64 {
        let threads = self.threads() as u64;
        let batches = if open {
            threads
        } else {
            BATCHES_A_RUN.max(4 * threads)
        };
        self.batch_size() as u64 * batches
    }
}
