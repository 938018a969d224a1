//! The one checker. It judges a run by what happened, and never asks which executor ran it.

mod accesses;
mod dependencies;
mod results;
mod serial;
mod violations;

pub(crate) use accesses::{Accesses, AuditedRun};
pub use dependencies::Audit;
pub(crate) use dependencies::Dependencies;
pub use results::Comparison;
pub(crate) use results::{
    Fingerprint, Results, miscounted_outputs, reordered_outputs, wrong_outputs,
};
pub(crate) use serial::Effects;
pub use serial::{SerialFault, Verdict};
