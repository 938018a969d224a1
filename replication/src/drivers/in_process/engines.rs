//! The parameters that `passive` and `active` share, and the engines that one of them names.

use std::sync::Arc;

use inorder_stm::params::{Param, Params, Typed};
use inorder_stm::{Executor, Speculative};

pub(super) const SPECULATE: Typed<bool> = Typed::flag(
    "speculate",
    true,
    "work on input, and send outputs on, before they are final",
);
pub(super) const ENGINE: &str = "engine";
const USUAL: &str = "speculative";
/// It gives up order, and is on offer to show replicas diverging.
const DIVERGING: &str = "fine-locks";

/// The executors that the parameter `engine` chooses from.
#[derive(Clone)]
pub(super) struct Engines {
    executors: Vec<Arc<dyn Executor>>,
    choice: Typed<&'static str>,
}

impl Engines {
    /// The list of their names stays in memory for good, as a parameter's declaration must.
    pub fn new(executors: impl IntoIterator<Item = Arc<dyn Executor>>) -> Self {
        let mut executors = Vec::from_iter(executors);
        executors.retain(|executor| executor.preserves_order() || executor.name() == DIVERGING);
        if executors.iter().all(|executor| executor.name() != USUAL) {
            executors.push(Arc::new(Speculative));
        }
        executors.sort_by_key(|executor| executor.name() != USUAL);
        let names = Vec::from_iter(executors.iter().map(|executor| executor.name()));
        let help = "what each copy of the operator runs on, with that executor's defaults";
        Self {
            executors,
            choice: Typed::choice(ENGINE, names.leak(), help),
        }
    }

    /// `others` and the parameter `engine`.
    pub fn params(&self, others: &[Param]) -> &'static [Param] {
        [others, &[self.choice.param]].concat().leak()
    }

    /// The one that `params` name. If they name none, it is the usual one.
    pub fn chosen(&self, params: &Params) -> &Arc<dyn Executor> {
        let name = params.get(ENGINE).map(ToString::to_string);
        let is_named = |executor: &&Arc<dyn Executor>| Some(executor.name()) == name.as_deref();
        self.executors
            .iter()
            .find(is_named)
            .unwrap_or(&self.executors[0])
    }
}
