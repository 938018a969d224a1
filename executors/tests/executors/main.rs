//! Every executor against the sequential run.

mod adaptation;
mod faults;
mod flawed;
mod operators;
mod outsiders;
mod owners;
mod promises;
mod properties;
mod protocols;
#[cfg(shuttle)]
mod schedules;
mod shares;
mod soak;
mod support;
mod timed;
