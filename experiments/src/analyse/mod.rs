//! From rows to means, intervals, verdicts and warnings.

pub mod changes;
pub mod claims;
pub mod precision;
pub mod stats;
pub mod summary;
pub mod warnings;
