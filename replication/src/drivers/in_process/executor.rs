//! What `passive` and `active` share as executors: their engines, and most of their parameters.

use std::sync::Arc;

use inorder_stm::params::{Param, Typed};
use inorder_stm::{Error, Executor, Job, Report, Setup, Speculative, State};

use super::faults;

inorder_stm::params! { pub(super) PARAMS = [
    SPECULATE = flag("speculate", true, "work on input, and send outputs on, before they are final"),
] }
const ENGINE: &str = "engine";
const USUAL: &str = "speculative";
/// It gives up order, and is on offer to show replicas diverging.
const DIVERGING: &str = "fine-locks";

/// One kind of replication.
#[derive(Clone, Copy)]
pub(super) struct Scheme {
    pub name: &'static str,
    pub help: &'static str,
    pub params: &'static [Param],
    pub run: Run,
}

type Run = fn(&Job<'_>, &mut State, &Setup, &Arc<dyn Executor>) -> Result<Report, Error>;

/// The executor `passive` or `active`. [`on_engines`](crate::on_engines) makes both.
#[derive(Clone)]
pub struct Replicated {
    scheme: Scheme,
    /// What the parameter `engine` chooses from, the usual one first.
    engines: Vec<Arc<dyn Executor>>,
}

impl Replicated {
    /// The list of their names stays in memory for good, as a parameter's declaration must.
    pub(super) fn new(scheme: Scheme, mut engines: Vec<Arc<dyn Executor>>) -> Self {
        engines.retain(|engine| engine.preserves_order() || engine.name() == DIVERGING);
        if engines.iter().all(|engine| engine.name() != USUAL) {
            engines.push(Arc::new(Speculative));
        }
        engines.sort_by_key(|engine| engine.name() != USUAL);
        let names = Vec::from_iter(engines.iter().map(|engine| engine.name()));
        let help = "what each copy of the operator runs on, with that executor's defaults";
        let choice = Typed::choice(ENGINE, names.leak(), help).param;
        let params = [PARAMS, scheme.params, faults::PARAMS, &[choice]];
        let params = params.concat().leak();
        let scheme = Scheme { params, ..scheme };
        Self { scheme, engines }
    }
}

impl Executor for Replicated {
    fn name(&self) -> &'static str {
        self.scheme.name
    }

    fn help(&self) -> &'static str {
        self.scheme.help
    }

    fn preserves_order(&self) -> bool {
        true
    }

    fn params(&self) -> &'static [Param] {
        self.scheme.params
    }

    fn can_simulate(&self) -> bool {
        true
    }

    fn run(&self, job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
        let name = setup.params.get(ENGINE).map(ToString::to_string);
        let named = (self.engines.iter()).find(|engine| Some(engine.name()) == name.as_deref());
        (self.scheme.run)(job, state, setup, named.unwrap_or(&self.engines[0]))
    }
}
