//! Passive and active replication.
//!
//! The executors `passive` and `active` replicate any job within one process, and `passive` cuts
//! a [`Dataflow`](crate::dataflow::Dataflow) at its stateful nodes. [`processes`] runs each part of
//! one in a process of its own. [`Flow`] replicates a tree of operators that take their inputs as
//! they come, [`Replica`] is an active replica for any source of a total order, and [`Log`] is the
//! file format of all that is stored.

mod active;
pub(crate) mod engine;
mod faults;
mod link;
mod log;
mod network;
mod passive;
mod tentative;
mod upstream;

use std::sync::{Arc, LazyLock};

use inorder_stm::Executor;
use inorder_stm::params::Typed;

use active::Active;
use engine::Engines;
use passive::Passive;

pub use active::Replica;
pub use log::{Log, LogError};
pub use passive::{Flow, processes};

const SPECULATE: Typed<bool> = Typed::flag(
    "speculate",
    true,
    "work on input, and send outputs on, before they are final",
);

pub(crate) fn executors() -> Vec<Box<dyn Executor>> {
    static BUILT_IN: LazyLock<(Passive, Active)> = LazyLock::new(|| {
        let engines = Engines::built_in();
        (Passive::new(engines.clone()), Active::new(engines.clone()))
    });
    let (passive, active) = BUILT_IN.clone();
    vec![Box::new(passive), Box::new(active)]
}

/// `passive` and `active`, whose parameter `engine` chooses among those of `engines` that keep
/// order, and `speculative`. Their declarations stay in memory for good, so call it once.
///
/// ```
/// use inorder_executors::{built_in, replication};
/// use inorder_stm::params::Params;
///
/// let [passive, _active] = replication::on_engines([built_in("block-stm").unwrap().into()]);
/// let mut params = Params::new(passive.params());
/// assert!(params.set("engine", "block-stm").is_ok());
/// assert!(params.set("engine", "sequential").is_err());
/// ```
pub fn on_engines(engines: impl IntoIterator<Item = Arc<dyn Executor>>) -> [Box<dyn Executor>; 2] {
    let engines = Engines::new(engines);
    [
        Box::new(Passive::new(engines.clone())),
        Box::new(Active::new(engines)),
    ]
}
