//! Every executor against its promises, through the public API alone.

mod adaptation;
mod faults;
mod outsiders;
mod properties;
mod support;
