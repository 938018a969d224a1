//! Applications as [stages](stage) with queues and controllers, [graphs](graph) of operators that
//! run on them, [dataflows](dataflow) that are described once and run in any way, and a publish-subscribe [`channel`].

pub mod channel;
pub mod dataflow;
pub mod graph;
pub mod stage;
