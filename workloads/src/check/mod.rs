//! What a run shows beyond the verdict of [`inorder_stm::audit`]: how far it strayed from the sequential
//! one, and how much its events depend on each other. Nothing here asks which executor ran it.

mod conflicts;
mod dependencies;
mod results;
mod violations;

pub use dependencies::Audit;
pub(crate) use dependencies::Dependencies;
pub use results::Comparison;
pub(crate) use results::{
    Fingerprint, Results, miscounted_outputs, reordered_outputs, wrong_outputs,
};
pub(crate) use violations::order_violations;
