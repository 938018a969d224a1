use crate::stage::Controller;
use inorder_stm::{Executor, Setup};

/// Where and how one node of a graph runs: see [`Stream::on`](super::Stream::on).
///
/// By default a node is a stage on the graph's shared pool, and handles one parcel at a time.
#[derive(Default)]
#[must_use]
pub struct Node<'a> {
    pub(crate) name: Option<String>,
    pub(crate) placement: Placement<'a>,
    pub(crate) capacity: Option<usize>,
}

#[derive(Default)]
pub(crate) enum Placement<'a> {
    #[default]
    Shared,
    Fused,
    /// The most threads, and what steers their number.
    Threads(usize, Option<Box<dyn Controller + 'a>>),
    Executor(&'a dyn Executor, Setup),
}

impl<'a> Node<'a> {
    /// A node whose errors, samples and drawing carry this name.
    pub fn named(name: &str) -> Self {
        Self {
            name: Some(name.to_owned()),
            ..Self::default()
        }
    }

    /// No queue: the node runs on the thread of the one before it.
    pub fn fused(self) -> Self {
        Self {
            placement: Placement::Fused,
            ..self
        }
    }

    /// Threads of its own. A stateless node runs as that many copies, and a stateful one on the
    /// speculative engine. Both keep order.
    pub fn threads(self, threads: usize) -> Self {
        Self {
            placement: Placement::Threads(threads, None),
            ..self
        }
    }

    /// Like [`Node::threads`], starting from one thread, with `controller` choosing how many.
    pub fn steered(self, max_threads: usize, controller: impl Controller + 'a) -> Self {
        Self {
            placement: Placement::Threads(max_threads, Some(Box::new(controller))),
            ..self
        }
    }

    /// Runs a stateful node on this executor, which brings its own threads.
    pub fn executor(self, executor: &'a dyn Executor, setup: Setup) -> Self {
        Self {
            placement: Placement::Executor(executor, setup),
            ..self
        }
    }

    /// The most parcels that may wait for the node: 64 unless set. A parcel holds what came of
    /// one batch of input. A full queue holds the nodes before it back.
    pub fn capacity(self, parcels: usize) -> Self {
        Self {
            capacity: Some(parcels),
            ..self
        }
    }
}
