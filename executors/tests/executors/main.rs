//! Every executor against the sequential run.

mod adaptation;
mod faults;
mod outsiders;
mod properties;
#[cfg(shuttle)]
mod schedules;
mod soak;
mod support;
