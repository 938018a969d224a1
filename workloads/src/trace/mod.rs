//! Reads traces: CSV, TSV and JSON Lines, as people save them.
//!
//! Where a file could mean two things it is refused, or read one way with a warning. Either
//! [`Message`] gives the place, the cause and the [`Remedy`] that settles it.

mod cells;
mod compression;
mod cutter;
mod error;
mod findings;
mod foreign;
mod header;
mod input;
mod json;
mod key;
mod layout;
mod mapping;
mod message;
mod misfit;
mod number;
mod opening;
#[cfg(any(test, fuzzing))]
pub mod oracles;
mod reader;
mod records;
mod row;
mod time;
mod time_advice;

pub use error::TraceError;
pub use input::Trace;
pub use key::Key;
pub use message::{Message, Remedy};
pub use number::Decimal;
pub use row::{BadRow, Row};
pub use time::{Time, TimeUnit, UnknownTimeUnit};

pub(crate) use findings::Findings;
pub(crate) use header::Expected;
pub(crate) use layout::Layout;
pub(crate) use mapping::Wanted;
pub(crate) use message::{delimiter_name, shell_word};
pub(crate) use number::{Literal, write_fixed};
pub(crate) use reader::{Reader, Supply};
pub(crate) use records::{Reading, Records};
pub(crate) use row::MAX_FIELDS;
pub(crate) use time::TimeSyntax;
pub(crate) use time_advice::TimesSeen;
