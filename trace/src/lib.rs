//! Reads event traces as people save and publish them.
//!
//! An ordinary file gives the clean file's rows, in order of time. One that could mean two things
//! is refused, and the [`Message`] gives the place, the cause and the [`Remedy`] for each reading.
//!
//! ```text
//! Trace ─► unpack ─► cut into records ─► [sort] ─► [pace, reorder] ─► Records ─► Row
//!                      └► survey: how this file spells numbers and dates     └► tally, in file order
//! ```
//!
//! A [`Reader`] does the serial steps. Any thread can then parse its [`Records`].

#[cfg(feature = "parquet")]
mod arrow_schema;
mod cells;
mod clock;
mod counts;
mod cutter;
mod dates;
mod doubts;
mod error;
mod field;
mod foreign;
mod header;
mod input;
mod json;
mod key;
mod layout;
mod mapping;
mod message;
mod number;
mod opening;
#[cfg(any(test, fuzzing))]
pub mod oracles;
mod order;
#[cfg(feature = "parquet")]
mod parquet;
mod parser;
mod reader;
mod reading;
mod records;
mod row;
mod separators;
mod sequencer;
mod signs;
mod sort;
mod sortedness;
mod source;
mod spellings;
mod stored;
mod survey;
mod tally;
mod time;
mod unpack;
mod zone;

pub use error::TraceError;
pub use field::Field;
pub use input::Trace;
pub use key::Key;
pub use mapping::Mapping;
pub use message::{Message, Remedy};
pub use number::{Decimal, Literal, NumberError, write_fixed};
pub use parser::Consumer;
pub use reader::Reader;
pub use reading::{Keys, Late, Order, Reading};
pub use records::Records;
pub use row::{BadRow, Row};
pub use sequencer::Dues;
pub use tally::{Refusal, Summary};
pub use time::{Time, TimeUnit};
pub use zone::Zone;
