//! From rows to means, intervals, verdicts and warnings.

pub mod claims;
pub mod stats;
pub mod summary;
pub mod warnings;
