//! Every executor against the sequential run.

mod adaptation;
mod faults;
mod flawed;
mod operators;
mod outsiders;
mod promises;
mod properties;
#[cfg(shuttle)]
mod schedules;
mod soak;
mod support;
