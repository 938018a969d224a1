//! What runs the protocols: on workers of one process, and in processes that can die.

pub mod in_process;
mod mailbox;
pub mod processes;
pub mod recovery;
