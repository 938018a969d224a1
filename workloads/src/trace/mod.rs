//! Reads traces: CSV, TSV and JSON Lines, as people save them.

mod cells;
mod cutter;
mod error;
mod header;
mod input;
mod json;
mod key;
mod layout;
mod message;
mod number;
mod reader;
mod row;
mod time;

pub use error::TraceError;
pub use input::Trace;
pub use key::Key;
pub use message::{Message, Remedy};
pub use number::Decimal;
pub use row::{BadRow, Row};
pub use time::{Time, TimeUnit, UnknownTimeUnit};

pub(crate) use header::{Expected, Wanted};
pub(crate) use layout::Layout;
pub(crate) use number::{Literal, write_fixed};
pub(crate) use reader::{Reader, Records, Supply};
pub(crate) use row::MAX_FIELDS;
pub(crate) use time::TimeSyntax;
