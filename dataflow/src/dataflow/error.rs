/// The most nodes in a graph.
pub const MAX_NODES: usize = 1024;

/// Why a graph cannot run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GraphError {
    /// The node of this name takes, by some way, its own values.
    #[error("node `{0}` is part of a cycle")]
    Cycle(String),
    /// Nothing that the node of this name emits can reach an output.
    #[error("node `{0}` leads to no output")]
    LeadsNowhere(String),
    /// No node has this name.
    #[error("the graph has no node `{0}`")]
    Unknown(String),
    /// A node, or its placement, makes no sense.
    #[error("node `{node}`: {cause}")]
    Invalid {
        /// Its name.
        node: String,
        /// What is wrong.
        cause: String,
    },
    /// It has no nodes, or more than [`MAX_NODES`].
    #[error("a graph has 1 to {MAX_NODES} nodes, not {0}")]
    Size(usize),
}

impl GraphError {
    pub(super) fn invalid(node: &str, cause: impl ToString) -> Self {
        Self::Invalid {
            node: node.to_owned(),
            cause: cause.to_string(),
        }
    }
}
