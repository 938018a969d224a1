//! From rows to means, intervals, verdicts and warnings.

pub mod claims;
pub mod precision;
pub mod summary;
pub mod warnings;
