//! State machines. They do no I/O, so real threads and the simulator drive the same code.

pub mod active;
pub mod batch;
pub mod engine;
pub mod link;
pub mod passive;
pub mod tentative;
