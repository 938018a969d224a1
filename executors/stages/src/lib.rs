//! Applications as [stages](stage) with queues and controllers, [graphs](graph) of operators that
//! run on them, and a publish-subscribe [`channel`].

pub mod channel;
pub mod graph;
pub mod stage;
